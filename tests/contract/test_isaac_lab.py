"""Isaac Lab's env.yaml."""

import pytest

import gkjax
from gkjax import InvalidInput, Unsupported
from gkjax.contract import Naming, Source, load_contract
from gkjax.contract.formats.isaac_lab_robot import breadth_first
from gkjax.contract.naming import parents_of
from gkjax.sim.scene import load_scene
from tests.contract.samples import CART, CONFIGS, NAMED, ORDER
from tests.support import answer, codes, edited

ENV = CONFIGS / "env.yaml"


def test_a_wheeled_robot_reads_as_worked_by_hand():
    contract = load_contract(ENV, load_scene(CART).naming())
    assert (contract.joints, contract.sources["joints"]) == (ORDER, Source.INFERRED)
    assert (contract.policy_dt, contract.sim_dt, contract.drive) == (0.02, 0.005, "native_implicit")
    assert (contract.kp, contract.kd) == ((40, 5, 40, 0, 0), (1.5, 1.5, 1.5, 0.5, 0.5))
    assert (contract.default_pose, contract.effort_limit) == ((0.3, 0, 0.3, 0, 0), (30, 30, 30, 8, 8))
    action = contract.action
    assert action.joints == ("left_hip", "right_hip", "right_wheel", "left_wheel")
    assert [action.scale[i] for i in (0, 2, 3, 4)] == [0.25, 1, 5, 5] and action.offset == contract.default_pose
    assert action.clip[2][0] == -1 and action.clip[0][0] < -1e6 and set(action.velocity_joints) == set(ORDER[3:])
    assert contract.layout() == (
        "base_ang_vel 3x2 + velocity_commands 3x2 + joint_pos_rel 2x2 + joint_vel_rel 5x2 + last_action 4x2 "
        "+ gait_phase 2x2"
    )
    terms = contract.terms
    assert (terms["joint_pos_rel"].joints, terms["joint_pos_rel"].clip) == (("right_hip", "left_hip"), None)
    assert terms["gait_phase"].read_first and contract.sources["terms.gait_phase.kind"] == Source.INFERRED
    assert (contract.commands.trained.vx, contract.commands.trained.wz) == ((-1, 2), (-0.1, 0.1))
    assert (contract.commands.limits.wz, contract.training.kick_mps) == ((-0.5, 0.5), 0.4)


def test_isaac_lab_3_on_newton_counts_depth_first(data):
    contract = load_contract(data / "field/isaac_lab_3/go2.env.yaml")
    assert contract.joints[:4] == ("FL_hip_joint", "FL_thigh_joint", "FL_calf_joint", "FR_hip_joint")
    assert (contract.effort_limit[:3], contract.velocity_limit[2]) == ((23.7, 23.7, 45.43), 15.7)
    assert (contract.imu, contract.training.simulator, len(contract.notes)) == ("root_com", "Newton", 1)
    humanoid = load_contract(data / "field/isaac_lab_3/h1.env.yaml")
    assert (humanoid.joints[4], humanoid.effort_limit[0], humanoid.notes) == ("left_ankle_joint", 300, ())


def test_isaac_lab_3_with_its_new_keys(data, tmp_path):
    source = data / "field/isaac_lab_3/go2_opts.env.yaml"
    contract = load_contract(source)
    assert (contract.joints[0], contract.default_pose[0], contract.sources["joints"]) == ("FR_hip_joint", -0.1, "file")
    delays = {name: term.delay_steps for name, term in contract.terms.items() if term.delay_steps}
    assert (contract.history.layout, contract.obs_width, delays) == ("frame_major", 144, {"joint_pos_rel": 2})
    drawn = load_contract(edited(source, tmp_path, ("delay_max_lag: 2", "delay_max_lag: 5")))
    assert "by 2 to 5 policy steps" in drawn.notes[1]


@pytest.mark.parametrize(("ordering", "second"), [("physx", "neck"), ("mjwarp", "left_wheel")])
def test_a_named_order_wins_over_the_back_end(tmp_path, ordering, second):
    path = edited(ENV, tmp_path, ("    actuators:", f"    joint_ordering: {ordering}\n    actuators:"))
    assert load_contract(path, load_scene(CART).naming()).joints[1] == second


@pytest.mark.parametrize(
    ("old", "new", "key"),
    [
        ("    actuators:", "    mirrored: true\n    actuators:", "scene.robot.mirrored"),
        ("stiffness: 0.0", "stiffness: 0.0\n        backlash: 0.1", "scene.robot.actuators.wheels.backlash"),
        ("  hips:\n    class_type", "  hips:\n    alpha: 0.5\n    class_type", "actions.hips.alpha"),
        ("{period: 0.5}", "{period: 0.5}, stride: 2", "observations.policy.clock.stride"),
    ],
)
def test_an_unknown_key_is_reported(tmp_path, old, new, key):
    assert load_contract(edited(ENV, tmp_path, (old, new)), NAMED).notes[-1].endswith(f"not applied: {key}")


def test_the_users_order_is_the_articulations():
    contract = load_contract(ENV, changes={"joints": ORDER[::-1]})
    assert (contract.kp, contract.sources["joints"]) == ((0, 0, 40, 5, 40), Source.USER)
    assert contract.action.joints == ("right_hip", "left_hip", "right_wheel", "left_wheel")


def test_an_order_that_the_actions_preserve_becomes_the_contracts(tmp_path):
    hips = ("[right_hip, left_hip]\n    scale", "[right_hip, left_hip, neck]\n    preserve_order: true\n    scale")
    contract = load_contract(edited(ENV, tmp_path, hips), NAMED)
    assert contract.joints == ("right_hip", "left_hip", "neck", "right_wheel", "left_wheel")
    assert (contract.kp, contract.action.scale, contract.action.joints) == ((40, 40, 5, 0, 0), (1, 0.25, 1, 5, 5), None)
    assert contract.terms["joint_vel_rel"].joints == ORDER


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "error", "cause"),
    [
        ("[.*_hip, neck]", "[.*_hip, tail]", InvalidInput, "hips.joint_names_expr: tail matches none"),
        ("neck: 5.0", ".*: 5.0", InvalidInput, "hips.stiffness: left_hip matches both"),
        ("neck: 5.0", "'((.|.)+(?=.*)(.|..)*){99}(': 5.0", InvalidInput, "hips.stiffness: cannot use the pattern"),
        ("neck: 5.0", "'(?:(?:.?){30}){30}(?<=[xy])': 5.0", InvalidInput, "hips.stiffness: .*(timed out|matches none)"),
        ("neck: 5.0", "'n{1000000}': 5.0", InvalidInput, "repeats too often"),
        ("stiffness: 0.0", "stiffness: null", InvalidInput, "kp: left_wheel has its gains in the USD"),
        ("scale: 0.05", "scale: [1, 2]", InvalidInput, "policy.joint_vel.scale: 2 values where 5"),
        ("JointVelocityAction", "JointEffortAction", Unsupported, "actions.wheels.class_type"),
        ("base_ang_vel\n", "depth_image\n", Unsupported, "policy.gyro: gkjax has no term for .*set.terms.gyro.kind"),
        ("params: {}", "modifiers: [{func: f}]", Unsupported, "policy.gyro: .*modifiers"),
        ("command_name: drive", "command_name: pose", Unsupported, "pose is not a velocity command"),
    ],
)
def test_refusals(tmp_path, old, new, error, cause):
    with pytest.raises(error, match=f"env.yaml: .*{cause}"):
        load_contract(edited(ENV, tmp_path, (old, new)), NAMED)


def test_the_user_can_say_what_an_unknown_term_is(tmp_path):
    path = edited(ENV, tmp_path, ("base_ang_vel\n", "height_scan\n"))
    terms = load_contract(path, NAMED, changes={"terms": {"gyro": {"kind": "custom", "width": 7}}}).terms
    assert (next(iter(terms)), terms["gyro"].scale, terms["gyro"].clip) == ("gyro", (0.25,) * 7, (-5, 5))


@pytest.mark.parametrize("robot", ["g1", "go2"])
def test_the_derived_order_is_the_one_that_isaac_lab_exported(robot, data):
    exported, parents = load_contract(data / f"{robot}_rl_lab/deploy.yaml", Naming(robot)).joints, parents_of(robot)
    assert tuple(breadth_first(parents, list(parents))) == exported


def test_the_h1s_config_fits_its_policy(data):
    result = gkjax.inspect(data / "isaac_lab/h1_env.yaml", policy=data / "isaac_lab/h1_policy.pt", robot="h1")
    contract = result.summary["contract"]
    assert (result.exit_code, result.summary["obs_width"], contract["sources"]["joints"]) == (0, 69, "inferred")
    assert [contract[key]["left_ankle_joint"] for key in ("kp", "kd", "default_pose")] == [20, 4, -0.52]


def test_the_g1_with_23_joints(data):
    contract = load_contract(data / "isaac_lab/g1_23dof_env.yaml")
    assert (len(contract.joints), contract.obs_width, contract.joints[5]) == (23, 81, "left_shoulder_pitch_joint")


def test_a_direct_workflow_file_gives_a_draft_that_can_be_finished(data, tmp_path):
    source = data / "isaac_lab/go2_direct_env.yaml"
    result = gkjax.inspect(source, out=tmp_path)
    assert (result.exit_code, list(result.summary["gaps"])) == (5, ["terms"])
    assert "holds no observation terms" in answer(result) and "CONTRACT_INCOMPLETE" in codes(result)
    with pytest.raises(InvalidInput, match=r"holds no observation terms.*gkjax inspect writes a draft"):
        load_contract(source)
    with pytest.raises(InvalidInput, match=r"contract.yaml: terms: the draft still has \?\?\?"):
        load_contract(tmp_path / "contract.yaml")
    contract = load_contract(edited(tmp_path / "contract.yaml", tmp_path, ("terms: ???", "terms: {last_action: }")))
    assert (contract.kp[0], contract.default_pose[-1], contract.sources["action.scale"]) == (25, -1.8, Source.INFERRED)
