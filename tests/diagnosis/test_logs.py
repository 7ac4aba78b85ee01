"""A log's own defects are findings, and never causes."""

import numpy as np
import pytest

import gkjax
from gkjax import example
from gkjax.core.files import conf_dir
from tests.diagnosis import defects, harness
from tests.diagnosis.harness import message, named
from tests.support import codes


def arrays_of(path):
    with np.load(path) as file:
        return {key: file[key] for key in file.files if key != "meta"}, file["meta"]


def rl_lab(data, robot):
    return {"contract": data / f"{robot}_rl_lab/deploy.yaml", "policy": data / f"{robot}_rl_lab/policy.onnx"}


def noisy(arrays):
    return arrays | {"qvel": arrays["qvel"] + np.random.default_rng(0).normal(0, 0.05, arrays["qvel"].shape)}


def each(change):
    return lambda arrays: {
        key: change(values) if values.dtype.kind == "f" else values for key, values in arrays.items()
    }


def flagged_early(arrays):
    arrays.pop("episode_step", None)
    return arrays | {"reset": np.r_[True, arrays["reset"][2:], False]}


DEFECTS = {
    "LOG_STARTS_MID_RUN": lambda arrays: defects.rows_of(arrays, slice(10, None)),
    "LOG_ROWS_LOST": lambda arrays: defects.rows_of(arrays, np.delete(np.arange(len(arrays["obs"])), 200)),
    "LOG_ROWS_REPEATED": lambda arrays: defects.rows_of(arrays, np.sort(np.r_[: len(arrays["obs"]), 200])),
    "LOG_ROWS_LOST, every second": lambda arrays: defects.rows_of(arrays, slice(None, None, 2)),
    "LOG_RESETS": flagged_early,
    "LOG_PRECISION": each(lambda values: values.round(3)),
    "LOG_PRECISION, float16": each(lambda values: values.astype(np.float16)),
    "LOG_NOISE": noisy,
}


@pytest.mark.slow
@pytest.mark.parametrize("defect", DEFECTS)
def test_a_clean_log_with_a_defect_has_no_cause(defect, data, tmp_path):
    arrays, meta = arrays_of(data / "harness_logs/log00.npz")
    np.savez(tmp_path / "log.npz", meta=meta, **DEFECTS[defect](arrays))
    result = gkjax.verify(tmp_path / "log.npz", **rl_lab(data, "g1"))
    assert not result.causes and defect.partition(",")[0] in codes(result)
    assert result.verdict == ("UNDETERMINED" if "second" in defect else "PASS")


@pytest.mark.slow
def test_a_state_that_is_logged_late(data):
    result = gkjax.verify(data / "cases/go2_late_state_clean.npz", **rl_lab(data, "go2"))
    assert result.verdict == "PASS" and "about 2 ms after" in message(result, "LOG_SKEW")
    faulty = gkjax.verify(data / "cases/go2_late_state_gyro_twice.npz", **rl_lab(data, "go2"))
    assert named(faulty) == [("base_ang_vel", "frame")]


def test_a_csv_with_plain_headers_names_its_fault_but_cannot_vouch_for_its_joint_order(data):
    result = gkjax.verify(data / "cases/go2_gyro_twice.csv", **rl_lab(data, "go2"))
    assert named(result) == [("base_ang_vel", "frame")]
    assert {"LOG_COLUMNS", "LOG_JOINTS_UNCONFIRMED"} <= codes(result)
    scene = data / "go2_unitree_mujoco/scene.xml"
    with_scene = gkjax.verify(data / "cases/go2_gyro_twice.csv", scene=scene, **rl_lab(data, "go2"))
    assert "the scene's joints" in message(with_scene, "LOG_JOINT_ORDER")


def test_an_action_after_the_contracts_own_clip_passes(verify):
    plain = harness.network()
    arrays = harness.simulate(policy=lambda obs: np.clip(plain(obs), -1.5, 1.5))
    assert (np.abs(arrays["action"]) == 1.5).any()
    assert verify(arrays, policy=example.POLICY, set={"action": {"raw_clip": [-1.5, 1.5]}}).verdict == "PASS"
    assert named(verify(arrays, policy=example.POLICY)) == [("policy", "clip")]


def test_a_slow_simulator_and_two_controllers(data):
    slow = gkjax.verify(data / "cases/g1_slow_simulator.npz", **rl_lab(data, "g1"))
    assert slow.exit_code == 5 and "about 9.4 ms between rows, and not 20" in message(slow, "LOG_RATE")
    fought = gkjax.verify(data / "cases/g1_two_controllers.npz", **rl_lab(data, "g1"))
    assert fought.exit_code == 5 and len(fought.summary["falls_s"]) == 7 and "falls 7 times" in fought.headline
    assert {"LOG_FALLS", "LOG_TARGETS_NOT_FOLLOWED"} <= codes(fought) and not fought.causes


@pytest.mark.slow
def test_an_imu_on_another_body(data):
    keys = {"contract": data / "g1_rl_mjlab/deploy.yaml", "scene": data / "g1_unitree_mujoco/scene_29dof.xml"}
    result = gkjax.verify(data / "cases/mjlab_torso_imu.npz", **keys)
    assert named(result) == [("base_ang_vel", "frame"), ("projected_gravity", "frame")]
    assert all("torso_link" in cause.message for cause in result.causes)
    assert not gkjax.verify(data / "cases/mjlab_torso_imu.npz", set={"imu": "torso_link"}, **keys).causes


@pytest.mark.parametrize(
    ("robot", "log", "cause"),
    [
        ("go1", "go1_world_velocity", ("base_lin_vel", "frame")),
        ("g1", "playground_g1_interleaved", ("gait_phase", "permutation")),
    ],
)
def test_contracts_that_take_their_joints_and_imu_from_the_scene(robot, log, cause, data):
    keys = {
        "contract": conf_dir() / f"contracts/playground_{robot}.yaml",
        "scene": data / f"playground/{robot}_scene.xml",
    }
    assert named(gkjax.verify(data / f"cases/{log}.npz", **keys)) == [cause]


def test_observations_alone_show_a_wrong_gravity(data):
    result = gkjax.verify(data / "cases/go2_gravity_unscaled.obs_only.npz", contract=data / "go2_rl_lab/deploy.yaml")
    assert named(result) == [("projected_gravity", "scale"), ("projected_gravity", "sign")]
    assert "9.81" in result.causes[0].message and "record joint_pos" in message(result, "NOT_CHECKED")


def test_the_log_of_a_real_booster_t1(data):
    folder = data / "robot_logs/booster_t1"
    result = gkjax.verify(
        folder / "booster_obs_log.csv", contract=folder / "CMU_41_02.onnx", columns=folder / "columns.yaml"
    )
    assert named(result) == [("joint_vel_rel", "offset")] and "default pose subtracted" in result.causes[0].message
    assert result.summary["falls_s"] == [pytest.approx(2.1, abs=0.3)] and result.summary["boundaries"]["B"] == "pass"
    assert "1 row before" in message(result, "LOG_ROW_LAG")
    assert {"LOG_ROWS_EMPTY", "LOG_ACTION_DERIVED", "LOG_CLOCK", "LOG_IMU"} <= codes(result)


@pytest.mark.slow
@pytest.mark.parametrize("with_fault", [False, True])
def test_random_defects_give_no_cause_and_hide_few_faults(with_fault, tmp_path):
    grades = [defects.attempt(seed, tmp_path, with_fault)[0] for seed in range(16)]
    assert "misnamed" not in grades and grades.count("exact") >= 16 - 2 * with_fault


@pytest.mark.slow
@pytest.mark.parametrize(
    ("seed", "with_fault", "grade", "verdict"),
    [
        pytest.param(5465, False, "exact", "PASS", id="a row is lost just before an early reset flag"),
        pytest.param(7057, True, "exact", "CONTRACT", id="an episode's first row is lost"),
        pytest.param(7223, True, "exact", "CONTRACT", id="a larger gain magnifies the rounding"),
        pytest.param(12032, True, "abstained", "CONTRACT", id="a robot at rest hides the skew of its IMU"),
        pytest.param(7175, True, "missed", "UNDETERMINED", id="wrong gains under noise are no pass"),
        pytest.param(7261, True, "missed", "UNDETERMINED", id="nor under skew"),
    ],
)
def test_defects_that_coincide(seed, with_fault, grade, verdict, tmp_path):
    found, _, _, result = defects.attempt(seed, tmp_path, with_fault)
    assert (found, result.verdict) == (grade, verdict)


@pytest.mark.parametrize(("kind", "code"), [("degrees", "LOG_UNITS"), ("wrap", "LOG_WRAP"), ("no_flags", None)])
def test_units_wraps_and_unflagged_resets(kind, code, clean, tmp_path):
    keys = defects.save_table(tmp_path / "log.csv", defects.spoil(clean, {kind}, np.random.default_rng(0)))
    result = gkjax.verify(**keys, contract=example.CONTRACT)
    assert result.verdict == "PASS" and result.summary["episodes"] == 2
    assert {code for code in codes(result) if code.startswith("LOG_")} == {code} - {None}


def test_a_quaternion_in_another_order_than_the_log_says(clean, verify):
    qpos = clean["qpos"].copy()
    qpos[:, 3:7] = np.roll(qpos[:, 3:7], -1, axis=1)
    result = verify(clean | {"qpos": qpos})
    assert result.verdict == "PASS" and "xyzw" in message(result, "LOG_IMU")


def test_a_table_whose_whole_state_is_a_row_late_is_no_pass(tmp_path):
    late = {"delay": 1}
    arrays = harness.simulate(
        harness.wired(base_ang_vel=late, projected_gravity=late, joint_pos_rel=late, joint_vel_rel=late)
    )
    result = gkjax.verify(**defects.save_table(tmp_path / "log.csv", arrays), contract=example.CONTRACT)
    assert result.verdict == "UNDETERMINED" and "LOG_ROW_LAG" in codes(result) and not result.causes


def test_delays_on_some_joints_and_within_a_step(clean, verify):
    target = clean["target"].copy()
    target[1:, :2] = np.where(clean["reset"][1:, None], target[1:, :2], target[:-1, :2])
    late = verify({key: values for key, values in (clean | {"target": target}).items() if key != "effort"})
    assert named(late) == [("target", "delay")] and "left_hip_yaw_joint by 1" in late.causes[0].message
    result = verify(_logged_after(clean, 0.01))
    assert ("joint_pos_rel", "delay") in named(result) and {pattern for _, pattern in named(result)} <= {
        "delay",
        "unexplained",
    }


def _logged_after(arrays, seconds):
    """The state half a step after each observation, by interpolation: the policy then sees it that much late."""
    share = seconds / harness.DT * ~np.append(arrays["reset"][1:], True)[:, None]
    later = {key: arrays[key] + share * (np.roll(arrays[key], -1, axis=0) - arrays[key]) for key in ("qpos", "qvel")}
    later["qpos"][:, 3:7] /= np.linalg.norm(later["qpos"][:, 3:7], axis=1, keepdims=True)
    return {key: values for key, values in (arrays | later).items() if key != "effort"}


def test_wheels_and_held_joints(tmp_path):
    """The log is worked by hand: a hip that the policy moves, a neck that it holds, and a wheel."""
    contract = tmp_path / "cart.yaml"
    contract.write_text(
        "schema: gkjax/contract/v1\njoints: [neck, hip, wheel]\npolicy_dt: 0.02\ndefault_pose: [0.3, 0.5, 0]\n"
        "kp: [10, 20, 0]\nkd: [1, 0.5, 2]\n"
        "action: {scale: [1, 0.25, 5], joints: [hip, wheel], velocity_joints: [wheel]}\n"
        "terms: {joint_pos_rel: {joints: [hip]}, joint_vel_rel: null, last_action: null}\n"
    )
    time = 0.02 * np.arange(300)[:, None]
    position = np.c_[0.3 + 0.1 * np.sin(3 * time), 0.5 + 0.4 * np.sin(5 * time), 9 * time + np.sin(2 * time)]
    velocity = np.c_[0.3 * np.cos(3 * time), 2 * np.cos(5 * time), 9 + 2 * np.cos(2 * time)]
    action = np.random.default_rng(0).normal(size=(300, 2))
    target = np.c_[0 * time + 0.3, 0.5 + 0.25 * action[:, :1], 5 * action[:, 1:]]
    effort = np.array([10, 20, 0]) * (target - position) - [1, 0.5, 2] * (velocity - target * [0, 0, 1])
    obs = np.c_[position[:, 1] - 0.5, velocity, np.vstack([[0, 0], action[:-1]])]
    arrays = {
        "obs": obs,
        "action": action,
        "joint_pos": position,
        "joint_vel": velocity,
        "target": target,
        "effort": effort,
    }

    def verified(**changes):
        keys = defects.save_table(tmp_path / "log.csv", arrays | changes, ["neck", "hip", "wheel"])
        return gkjax.verify(**keys, contract=contract)

    assert verified().verdict == "PASS"
    assert ("target", "scale") in named(verified(target=target * [1, 1, 2]))
    assert ("target", "offset") in named(verified(target=target * [0, 1, 1]))
    assert named(verified(effort=effort * [1, 1, 1.5])) == [("kd", "scale")]


def test_a_golden_trace_in_which_the_robot_falls_is_no_pass(tmp_path):
    wiring = harness.Wiring(limit=harness.LIMIT * 0.15)
    path = harness.save(tmp_path / "log.npz", harness.simulate(wiring), kind="golden")
    result = gkjax.verify(path, contract=example.CONTRACT, policy=example.POLICY)
    assert result.verdict == "TASK_FAILURE_OBSERVED" and not result.causes
    assert result.summary["falls_s"]
