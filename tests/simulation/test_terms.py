"""Terms beyond the usual ones, against plain MuJoCo."""

import jax.numpy as jnp
import mujoco
import numpy as np
import onnxruntime
import pytest

import gkjax
from gkjax.core.errors import InvalidInput
from gkjax.core.files import conf_dir
from gkjax.rollout.recording import record
from tests.contract.samples import CART, CONFIGS
from tests.policy.models import model, node, random, save
from tests.support import edited, open_evaluator, walk

pytestmark = pytest.mark.slow

CONTRACT = """
schema: gkjax/contract/v1
joints: [right_wheel, right_hip, left_wheel, left_hip]
keyframe: nodding
default_pose: scene
kp: scene
kd: scene
drive: scene
policy_dt: 0.02
imu: imu
action: {scale: [5, 0.2, 5, 0.2], velocity_joints: ["*_wheel"]}
terms:
  base_lin_vel:
  base_ang_vel:
  projected_gravity:
  shaking: {kind: sensor, sensor: shaking, scale: 0.1}
  height: {kind: constant, value: [0.7, 2], scale: 0.5}
  mine: {kind: custom, width: 2}
"""
ACTION = np.float32([1.2, -0.3, 0.8, 1])


def test_order_clock_and_imu_change_in_one_program(evaluator):
    names = list(evaluator.env.contract.terms)
    base, shin = (
        evaluator.env.robot.scene.model.body(i).name for i in (evaluator.env.robot.base, evaluator.env.robot.base + 3)
    )
    changes = [
        {"imu": base},
        {"imu": shin},
        {"imu": base, "term_order": tuple(names[::-1])},
        {"imu": base, "terms.gait_phase.columns": ["cos", "sin"], "terms.gait_phase.phases": [0.5]},
    ]
    trials = [walk(0.1, changes=change) for change in changes]
    assert len({evaluator.env.shape(trial) for trial in trials}) == 1
    plain, _, turned, clock = (record(evaluator, trial)[1].obs[0] for trial in trials)
    np.testing.assert_array_equal(turned[:6], plain[-6:])
    np.testing.assert_array_equal(turned[-9:], plain[:9])
    np.testing.assert_allclose(clock[-2:], -plain[-2:][::-1], atol=1e-6)
    with pytest.raises(InvalidInput, match="term_order: should list each of base_ang_vel"):
        evaluator.env.shape(walk(changes={"term_order": names[1:]}))


def mine(state):
    return jnp.array([state.time, state.joint_pos[1]])


def cart_files(folder):
    """The policy gives `ACTION` whatever it sees."""
    policy = model([node("Gemm", "obs,w,b", "actions")], {"w": 0 * random(16, 4), "b": ACTION}, {"obs": [1, 16]})
    (folder / "contract.yaml").write_text(CONTRACT)
    return save(policy, folder), folder / "contract.yaml", CART


def test_a_wheeled_robot_on_its_own_actuators_moves_and_senses_as_in_plain_mujoco(tmp_path):
    evaluator = open_evaluator(*cart_files(tmp_path), functions={"mine": mine})
    _, rows = record(evaluator, walk(0.5))
    plain = mujoco.MjModel.from_xml_path(str(CART))
    data, now = mujoco.MjData(plain), mujoco.MjData(plain)
    mujoco.mj_resetDataKeyframe(plain, data, 0)
    data.ctrl = [0.05 + 0.2, 4, 0.05 - 0.06, 6, 0.6]  # the first is past its ctrlrange; the neck keeps its keyframe
    for step in range(1, len(rows.obs)):
        mujoco.mj_step(plain, data, 10)
        now.qpos, now.qvel = data.qpos, data.qvel
        mujoco.mj_forward(plain, now)
        gravity = -now.site("imu").xmat[6:]
        expected = [*now.sensordata[:6], *gravity, *0.1 * data.sensordata[6:], 0.35, 1, step / 50, data.qpos[9]]
        np.testing.assert_allclose(rows.qpos[step], data.qpos, atol=1e-4)
        np.testing.assert_allclose(rows.obs[step], expected, atol=2e-3)
    assert data.qpos[0] > 0.05 and {"JOINTS_NOT_DRIVEN", "SENSORS_IDEAL"} <= {f.code for f in evaluator.findings()}


def test_the_centre_of_mass_and_the_heading_against_plain_mujoco(tmp_path):
    policy, contract, _ = cart_files(tmp_path)
    contract = edited(
        contract,
        tmp_path,
        ("imu: imu", "imu: root_com"),
        ("custom, width: 2}", "base_yaw}\n  last: {kind: constant, value: 0}"),
    )
    scene = edited(CART, tmp_path, ('mass="3"', 'mass="3" pos="0.1 0.05 0"'))
    _, rows = record(open_evaluator(policy, contract, scene), walk(0.5))
    plain = mujoco.MjModel.from_xml_path(str(scene))
    data = mujoco.MjData(plain)
    data.qpos, data.qvel = rows.qpos[-1], rows.qvel[-1]
    mujoco.mj_forward(plain, data)
    at_the_centre = np.zeros(6)
    mujoco.mj_objectVelocity(plain, data, mujoco.mjtObj.mjOBJ_BODY, 1, at_the_centre, 0)
    axes = data.xmat[1].reshape(3, 3)
    np.testing.assert_allclose(rows.obs[-1, :3], at_the_centre[3:] @ axes, atol=1e-4)
    assert abs(rows.obs[-1, 14]) > 0.02 and rows.obs[-1, 14] == pytest.approx(np.arctan2(axes[1, 0], axes[0, 0]), 1e-3)


@pytest.mark.parametrize("drive", ["explicit_zoh", "standin_implicit"])
def test_wheels_reach_their_speed_under_the_other_drives(tmp_path, drive):
    changes = {"drive": drive, "sim_dt": 0.004}
    evaluator = open_evaluator(*cart_files(tmp_path), functions={"mine": mine}, changes=changes)
    assert record(evaluator, walk(1))[1].qvel[-1, [7, 9]] == pytest.approx([4, 6], abs=0.3)


def test_only_the_command_names_a_function(tmp_path):
    policy, contract, scene = cart_files(tmp_path)
    (module := tmp_path / "my terms.py").write_text("def mine(state):\n    return state.gravity\n")
    with pytest.raises(InvalidInput, match=r"add functions\.mine=file\.py:function"):
        gkjax.run(policy, contract, scene)
    with pytest.raises(InvalidInput, match=r"it gives 3 values, and .* width of 2"):
        gkjax.run(policy, contract, scene, functions={"mine": f"{module}:mine"})
    with pytest.raises(InvalidInput, match=r"terms\.mine\.function: unknown key"):
        gkjax.run(policy, edited(contract, tmp_path, ("width: 2", f"width: 2, function: '{module}:mine'")), scene)


def test_groups_go_to_the_inputs_of_their_names(tmp_path):
    nodes = [node("MatMul", "past,a", "x"), node("MatMul", "now,b", "y"), node("Add", "x,y", "actions")]
    weights = {"a": 0.2 * random(12, 4), "b": 0.2 * random(7, 4)}
    policy = save(model(nodes, weights, {"past": [1, 12], "now": [1, 7]}), tmp_path)
    _, rows = record(open_evaluator(policy, CONFIGS / "deploy.yaml", CART), walk(0.1))
    hips = rows.qpos[:, [9, 7]] - 0.3
    feed = {
        "now": np.r_[0.25 * rows.qvel[3, 3:6], 2 * rows.action[2]],
        "past": np.r_[hips[2], rows.action[1], hips[3], rows.action[2]],
    }
    (action,) = onnxruntime.InferenceSession(policy).run(None, {k: np.float32([v]) for k, v in feed.items()})[0]
    np.testing.assert_allclose(rows.action[3], action, atol=1e-5)
    np.testing.assert_allclose(
        rows.target[3], [0.3 + 0.25 * action[0], 0, 0.3 + action[1], *5 * action[:1:-1]], atol=1e-5
    )
    with pytest.raises(InvalidInput, match="no input for the group then, only past"):
        gkjax.inspect(edited(CONFIGS / "deploy.yaml", tmp_path, ("  past:", "  then:")), policy=policy)


@pytest.mark.parametrize(
    ("policy", "config", "scene", "metres"),
    [
        ("h1_rl_gym/motion.pt", "h1_rl_gym/h1.yaml", "h1_rl_gym/scene.xml", 4.35),
        ("playground/g1_policy.onnx", conf_dir() / "contracts/playground_g1.yaml", "playground/g1_scene.xml", 5.79),
    ],
    ids=["h1", "g1"],
)
def test_the_walk_of_other_harnesses(data, policy, config, scene, metres):
    result = gkjax.run(data / policy, data / config, data / scene, seeds=1)
    assert (result.exit_code, result.summary["distance_m"]) == (0, pytest.approx(metres, rel=0.03))


def test_playgrounds_go1_fits_its_contract(data):
    files = {"policy": data / "playground/go1_policy.onnx", "scene": data / "playground/go1_scene.xml"}
    contract = gkjax.inspect(conf_dir() / "contracts/playground_go1.yaml", **files).summary["contract"]
    assert (contract["kp"], contract["default_pose"]["FR_calf_joint"]) == (35, -1.8)
