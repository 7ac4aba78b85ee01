"""unitree_rl_gym's configs, ONNX metadata, and a deploy.yaml with groups and subsets: reading and writing back."""

import subprocess
import sys

import pytest
import yaml

import gkjax
from gkjax import InvalidInput, Unsupported
from gkjax.contract import Naming, Source, load_contract, override
from gkjax.contract.compare import differing
from gkjax.contract.pipeline import slots
from gkjax.contract.rewrite import Rewriter
from gkjax.sim.scene import load_scene
from tests.contract.samples import CART, CONFIGS, HOLOSOMA, MJLAB, MJLAB_TERMS, ORDER, exported
from tests.support import SAMPLES, answer, codes, edited

SCENE = load_scene(CART).naming()


def test_a_deploy_file_with_groups_subsets_and_wheels():
    contract = load_contract(CONFIGS / "deploy.yaml", SCENE)
    assert (contract.joints, contract.kp) == (ORDER, (40, 5, 40, 0, 0))
    assert contract.action.joints == ("left_hip", "right_hip", "right_wheel", "left_wheel")
    assert contract.action.velocity_joints == ("right_wheel", "left_wheel")
    assert contract.terms["joint_pos_rel"].joints == ("right_hip", "left_hip")
    assert contract.inputs == {"now": 7, "past": 12}
    past = [("joint_pos_rel", 1), ("last_action", 1), ("joint_pos_rel", 0), ("last_action", 0)]
    assert slots(contract) == [("base_ang_vel", 0), ("now_last_action", 0), *past]


def test_the_gym_config_follows_the_scenes_joint_order(tmp_path):
    scene = edited(
        CART,
        tmp_path,
        ('<position joint="neck" kp="5" kv="0.2"/>', ""),
        ("<actuator>", '<actuator><motor joint="neck"/>'),
    )
    contract = load_contract(CONFIGS / "gym_mujoco.yaml", load_scene(scene).naming())
    assert dict(zip(contract.joints, contract.kp)) == dict(zip(ORDER, (40, 5, 41, 1, 2)))
    assert (contract.policy_dt, contract.obs_width, contract.terms["gait_phase"].period) == (0.02, 26, 0.8)
    gkjax.inspect(CONFIGS / "gym_mujoco.yaml", out=tmp_path)  # with no scene, the joints are named later
    assert differing(load_contract(tmp_path / "contract.yaml", load_scene(scene).naming()), contract) == []


def test_a_forks_gym_config(tmp_path):
    source = CONFIGS / "gym_mujoco.yaml"
    result = gkjax.inspect(edited(source, tmp_path, ("num_obs: 26", "num_obs: 24\ngait_hz: 2")))
    assert result.summary["obs_width"] == 24 and "has not applied: gait_hz" in str(result.findings)
    assert list(gkjax.inspect(edited(source, tmp_path, ("num_obs: 26", "num_obs: 27"))).summary["gaps"]) == ["terms"]
    with pytest.raises(InvalidInput, match="kds: 4 values where 5"):
        load_contract(edited(source, tmp_path, ("kds: [1.5, ", "kds: [")))


def test_the_gym_config_for_the_robot_holds_the_joints_that_a_scene_has():
    contract = load_contract(CONFIGS / "gym_robot.yaml", Naming("h1"))
    legs = ("left_hip_yaw_joint", "left_ankle_joint")
    assert (contract.joints, contract.action.joints) == ((*legs, "torso_joint"), legs)
    assert (contract.kp, contract.action.offset, contract.obs_width) == ((70, 20, 90), (0.1, -0.2, 0.05), 17)
    assert contract.commands.limits.wz == (-1.2, 1.2)
    assert load_contract(CONFIGS / "gym_robot.yaml", Naming("h1", legs)).joints == legs


def test_mjlab_metadata_old_and_new(tmp_path):
    old = load_contract(exported(tmp_path, MJLAB))
    assert (old.joints, old.kd[0], old.action.scale) == (ORDER, 1.537, (0.25,) * 5)
    assert old.layout() == "base_ang_vel 3 + joint_pos_rel 5 + velocity_commands 3"
    assert old.sources["policy_dt"].assumed and old.sources["terms.base_ang_vel.scale"].assumed
    new = load_contract(exported(tmp_path, MJLAB | MJLAB_TERMS))
    gyro, _, command = new.terms.values()
    assert (gyro.scale[0], gyro.clip, gyro.history, command.scale, command.clip) == (
        0.25,
        (-5, 5),
        3,
        (2, 2, 0.5),
        None,
    )


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        ({"joint_damping": "1,2"}, InvalidInput, "joint_damping: 2 values where 5"),
        ({"joint_stiffness": "1,nan,1,1,1"}, InvalidInput, r"joint_stiffness\[1\]: should be a finite"),
        ({"joint_stiffness": "1.000", "joint_damping": "-0.000"}, InvalidInput, "kp, kd: .* plain motors"),
        ({"joint_names": "a,a,b,c,d"}, InvalidInput, "joint_names: joint a appears twice"),
        ({"command_names": "pose"}, Unsupported, "no term command .the commands are pose"),
    ],
)
def test_metadata_refusals(tmp_path, change, error, cause):
    with pytest.raises(error, match=f"policy.onnx: .*{cause}"):
        load_contract(exported(tmp_path, MJLAB | change))


def test_a_policy_that_states_little_gives_a_draft_that_keys_can_finish(tmp_path):
    result = gkjax.inspect(policy=exported(tmp_path, {}), scene=CART, out=tmp_path)
    assert "takes 11 observations and gives 5 actions" in answer(result) and len(result.summary["gaps"]) == 6
    policy = exported(tmp_path, HOLOSOMA, 2, 2)
    draft = yaml.safe_load(gkjax.inspect(policy).files["contract.yaml"])
    assert (draft["kp"], draft["policy_dt"], draft["action"]) == ({"a": 40.25, "b": 90}, "???", {"scale": "???"})
    rest = {"policy_dt": 0.01, "default_pose": 0.1, "action.scale": 2, "terms.last_action.scale": 3}
    contract = gkjax.inspect(policy=policy, set=rest).summary["contract"]
    assert (contract["action"]["offset"], contract["terms"]["last_action"]["scale"]) == (0.1, 3)


def test_mjlabs_linear_velocity_is_read_where_the_scene_senses_it(data, tmp_path):
    policy = exported(tmp_path, MJLAB | {"observation_names": "base_lin_vel"})
    scene = load_scene(data / "traces/mjlab_g1_a/model_xml/scene.xml").naming()
    assert load_contract(policy, scene).imu == "robot/imu_in_pelvis"
    assert load_contract(policy, SCENE).imu is None and "set.imu" in load_contract(policy, SCENE).notes[0]


def test_an_archive_that_is_no_policy_gives_no_draft():
    with pytest.raises(InvalidInput, match=r"trace_v1\.npz: not text"):
        gkjax.inspect(SAMPLES / "trace_v1.npz")
    with pytest.raises(Unsupported, match="a Stable-Baselines3 archive"):
        gkjax.inspect(policy=SAMPLES / "sb3/ppo.zip")


@pytest.mark.slow
def test_the_anymal_from_its_metadata_alone_and_without_jax(data, tmp_path):
    policies = [str(data / name) for name in ("onnx_exports/anymal_c_mjlab/policy.onnx", "h1_rl_gym/motion.pt")]
    result = gkjax.inspect(policy=policies[0])
    assert (result.exit_code, result.summary["obs_width"], result.summary["contract"]["kp"]) == (0, 48, 19.739)
    assert "inferred: policy_dt" in str(result.findings)
    calls = f"[main(['inspect', '--policy', policy, '--out', {str(tmp_path)!r}]) for policy in {policies}]"
    code = f"import sys; from gkjax.cli.main import main; assert {calls} == [0, 5]; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("deploy.yaml", {"action.scale.left_wheel": 7, "action.offset.right_hip": 0.2, "kd.neck": 3}),
        ("deploy.yaml", {"action.scale": 0.5, "action.clip": [-2, 2], "terms.now_last_action.scale": 1}),
        ("deploy.yaml", {"joints": ["right_hip", "neck", "left_hip", *ORDER[3:]]}),
        ("deploy.yaml", {"action.joints": ["right_hip", "left_hip", *ORDER[3:]]}),
        ("deploy.yaml", {"terms.joint_pos_rel.joints": ["left_hip", "right_hip"], "history.layout": "term_major"}),
        ("deploy.yaml", {"term_order": ["last_action", "joint_pos_rel", "base_ang_vel", "now_last_action"]}),
        ("gym_mujoco.yaml", {"kp.neck": 9, "default_pose.neck": 0.1, "policy_dt": 0.01, "action.scale": 0.5}),
        ("gym_mujoco.yaml", {"terms.joint_vel_rel.scale": 0.1, "terms.velocity_commands.scale": [1, 1, 2]}),
        ("gym_robot.yaml", {"kd.torso_joint": 8, "policy_dt": 0.04}),
        ("gym_robot.yaml", {"joints": ["left_ankle_joint", "left_hip_yaw_joint", "torso_joint"]}),
    ],
)
def test_an_edit_is_written_in_the_files_own_format(tmp_path, name, changes):
    naming = Naming("h1") if "robot" in name else SCENE
    before = load_contract(CONFIGS / name, naming)
    wanted = override(before, changes)
    file = Rewriter(CONFIGS / name, naming)(before, wanted)
    assert file.in_kind and file.after.splitlines()[0] == file.before.splitlines()[0] and file.after != file.before
    path = tmp_path / name
    path.write_text(file.after)
    assert differing(load_contract(path, naming), wanted) == []


@pytest.mark.parametrize("name", ["env.yaml", "gym_mujoco.yaml", "policy.onnx"])
def test_an_edit_that_a_format_cannot_hold_gives_a_gkjax_contract(tmp_path, name):
    source = exported(tmp_path, MJLAB) if name.endswith("onnx") else CONFIGS / name
    before = load_contract(source, SCENE)
    wanted = override(before, {"terms.base_ang_vel.delay_steps": 1})
    file = Rewriter(source, SCENE)(before, wanted)
    path = tmp_path / "repaired.yaml"
    path.write_text(file.after)
    assert not file.in_kind and load_contract(path, SCENE) == wanted


def test_a_policys_metadata_is_compared_with_the_config(tmp_path):
    config = tmp_path / "own.yaml"
    fields = {"schema": "gkjax/contract/v1", "joints": list(ORDER), "policy_dt": 0.01, "action": {"scale": 0.25}}
    fields |= {"default_pose": [0.3, 0, 0.3, 0, 0], "kp": [40, 5, 40, 0, 0], "kd": [1.5, 1.5, 1.7, 0.5, 0.5]}
    fields["terms"] = {"gyro": {"kind": "base_ang_vel"}, "joint_pos_rel": None, "velocity_commands": None}
    config.write_text(yaml.safe_dump(fields, sort_keys=False))
    policy = exported(tmp_path, MJLAB)
    result = gkjax.inspect(config, policy=policy)
    contract = result.summary["contract"]
    assert contract["conflicts"] == {"kd": "right_hip is 1.7 here, and 1.537 in policy.onnx"}
    assert (contract["kd"]["right_hip"], contract["sources"]["kd"]) == (1.7, "conflicting")
    assert "disagree on kd" in result.headline and "SOURCES_CONFLICT" in codes(result)
    assert not load_contract(config, policy=policy, changes={"kd.right_hip": 1.7}).conflicts
    swapped = exported(tmp_path, MJLAB | {"observation_names": "base_ang_vel,command,joint_pos"})
    assert load_contract(config, policy=swapped).sources["terms.joint_pos_rel.kind"] == Source.CONFLICTING
    assert "not compared" in load_contract(config, policy=exported(tmp_path, MJLAB | {"action_scale": "x"})).notes[0]


def test_a_second_config_fills_gaps_and_lends_its_order(tmp_path):
    contract = load_contract(
        exported(tmp_path, MJLAB), also=edited(CONFIGS / "env.yaml", tmp_path, ("0.005", "0.0025"))
    )
    assert (contract.policy_dt, contract.sources["policy_dt"], contract.effort_limit[-1]) == (0.01, Source.FILE, 8)
    assert contract.terms["base_ang_vel"].scale[0] == 0.25 and "kp" not in contract.conflicts
    assert {"action.joints", "action.scale", "terms.joint_pos_rel.kind"} <= contract.conflicts.keys()


def test_real_sources_disagree_only_where_they_differ(data):
    deploy, live = data / "g1_rl_mjlab/deploy.yaml", data / "traces/mjlab_g1_a/contract.live.yaml"
    result = gkjax.inspect(deploy, also=live)
    assert list(result.summary["contract"]["conflicts"]) == ["action.scale"] and "also" in result.manifest["inputs"]
    stale = load_contract(data / "g1_retrained/deploy.before_fix.yaml", also=data / "g1_retrained/deploy.yaml")
    assert list(stale.conflicts) == ["kp", "kd"]
    strangers = load_contract(data / "go2_rl_lab/deploy.yaml", also=data / "isaac_lab/h1_env.yaml")
    assert list(strangers.conflicts) == ["joints"] and strangers.sim_dt is None
