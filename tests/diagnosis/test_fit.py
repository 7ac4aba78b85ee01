"""`fit`, against an independent harness with hidden parameters, and against a real robot."""

import mujoco
import numpy as np
import pytest

import gkjax
from gkjax import InvalidInput, Unsupported, example
from tests.diagnosis import defects, walker
from tests.diagnosis.harness import message
from tests.support import BIPED, codes

HIDDEN = walker.Hidden(action_latency_ms=13, motor_strength=0.9, payload_kg=1.0, armature=0.02, joint_damping=0.15)
KEYS = {"scene": example.SCENE, "contract": example.CONTRACT}
pytestmark = pytest.mark.xdist_group("fit")


@pytest.fixture(scope="module")
def walk():
    return walker.walk(*BIPED, HIDDEN, seed=0, seconds=14)


@pytest.fixture(scope="module")
def fitted(walk, tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit")
    return gkjax.fit(**defects.save_table(folder / "walk.csv", *walk), **KEYS, out=folder / "out"), folder / "out"


def values(result):
    return {entry["name"]: entry for entry in result.summary["parameters"]}


@pytest.mark.slow
def test_a_walk_without_odometry_gives_the_hidden_parameters(fitted):
    result, _ = fitted
    found = values(result)
    assert result.verdict == "PASS" and result.manifest["engine"] == "simd" and result.summary["support"] == "ground"
    assert found["action_latency_ms"]["value"] == pytest.approx(13, abs=3)
    assert found["motor_strength"]["value"] == pytest.approx(0.9, rel=0.05)
    assert sum(found[name]["ci95"][0] <= truth <= found[name]["ci95"][1] for name, truth in vars(HIDDEN).items()) >= 5
    assert result.summary["error"]["after"] < result.summary["error"]["before"] / 3
    assert result.summary["fitted_rows"][1] <= result.summary["judged_rows"][0] and "FIT_SUPPORT" in codes(result)


@pytest.mark.slow
def test_every_study_takes_the_twin_with_its_delay_and_strength(fitted):
    result, out = fitted
    found = {name: entry["value"] for name, entry in values(result).items()}
    twin, scene = (mujoco.MjModel.from_xml_path(str(path)) for path in (out / "twin.xml", example.SCENE))
    assert twin.dof_armature[6:].mean() == pytest.approx(found["armature"], rel=1e-4)
    assert twin.body_mass.sum() - scene.body_mass.sum() == pytest.approx(found["payload_kg"], abs=1e-3)
    keys = {"seeds": 1, "seconds": 1, "engine": "native"}

    def distance(**params):
        run = gkjax.run(*BIPED[:2], out / "twin.xml", params=params, **keys)
        assert "SCENE_AXES" in codes(run)
        return run.summary["distance_m"]

    stated = {name: round(found[name], 4) for name in ("action_latency_ms", "motor_strength")}
    assert distance() == distance(**stated) != distance(action_latency_ms=0)


@pytest.mark.long
def test_the_logged_fall_comes_back_on_the_twin_and_the_delay_is_named(tmp_path):
    late = walker.Hidden(action_latency_ms=62, armature=0.01, joint_damping=0.05, joint_friction=0.02)
    result = gkjax.fit(
        **walker.logged(tmp_path, *BIPED, hidden=late, seed=1, seconds=30), **KEYS, policy=example.POLICY
    )
    assert result.exit_code == 5 and result.causes[0].term == "action_latency_ms" and "comes back" in result.headline
    assert "FAILS_ON_TWIN" in codes(result) and result.summary["closed_loop"]["scene"]["failures"] == 0
    assert "ms of delay, and the policy takes" in message(result, "PAST_MARGIN")


@pytest.mark.long
def test_a_failure_that_the_fitted_differences_do_not_explain(walk, tmp_path):
    arrays, joints = walk
    shaken = arrays["target"].copy()
    shaken[-150:] += 0.2 * (-1) ** np.arange(150)[:, None]
    keys = defects.save_table(tmp_path / "walk.csv", arrays | {"target": shaken}, joints)
    result = gkjax.fit(**keys, **KEYS, policy=example.POLICY, rows=(0, 400))
    assert {"LOG_SHAKES", "FAILURE_NOT_REPRODUCED"} <= codes(result) and not result.causes and result.exit_code == 5


@pytest.mark.long
def test_a_log_of_another_robot_settles_nothing(walk, tmp_path):
    arrays, joints = walk
    scrambled = {"time": arrays["time"], "joint_pos": arrays["joint_pos"], "target": arrays["target"][::-1] + 0.3}
    result = gkjax.fit(**defects.save_table(tmp_path / "walk.csv", scrambled, joints), **KEYS, support="ground")
    assert result.verdict == "UNDETERMINED" and {"FIT_MISSES", "FIT_NO_IMU", "FIT_VELOCITIES"} <= codes(result)
    assert not any(entry["identified"] for entry in values(result).values())


@pytest.mark.long
def test_a_twin_that_is_worse_on_the_other_rows_says_so(walk, tmp_path):
    arrays, joints = walk
    plain, _ = walker.walk(
        *BIPED, walker.Hidden(armature=0.01, joint_damping=0.05, joint_friction=0), seed=0, seconds=14
    )
    both = {key: np.concatenate([arrays[key], plain[key]]) for key in arrays if key != "time"}
    result = gkjax.fit(**defects.save_table(tmp_path / "walk.csv", both, joints), **KEYS, dt=0.02, rows=(0, 700))
    assert "FIT_NO_BETTER" in codes(result)


@pytest.mark.long
def test_a_hung_go2(data, tmp_path):
    logs = data / "robot_logs/go2_hung"
    result = gkjax.fit(
        logs / "motor_response.csv", data / "go2_unitree_mujoco/scene.xml", columns=logs / "columns.yaml", out=tmp_path
    )
    assert result.summary["support"] == "hung" and result.summary["fitted_rows"][1] <= 6000
    assert {"LOG_VELOCITIES", "FIT_RATE"} <= codes(result) and "payload_kg" not in values(result)

    def error(scene, delay_ms=0.0, strength=1.0):
        """One open-loop replay of rows 6,000 to 11,000, on a fixed base."""
        spec = mujoco.MjSpec.from_file(str(scene))
        for part in [*spec.keys, spec.joints[0]]:
            spec.delete(part)
        spec.option.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
        spec.option.timestep = 0.001
        model = spec.compile()
        state = mujoco.MjData(model)
        table = np.loadtxt(logs / "motor_response.csv", delimiter=",", skiprows=1)
        state.qpos = table[6000, 1:13]
        errors = []
        for tick in range(6000 * 5, 11000 * 5):
            errors += [state.qpos - table[tick // 5, 1:13]] if tick % 5 == 0 else []
            *target, kp, kd = table[(tick - round(delay_ms)) // 5, 25:]
            state.qfrc_applied = strength * (kp * (target - state.qpos) - kd * state.qvel)
            mujoco.mj_step(model, state)
        return np.sqrt(np.mean(np.square(errors)))

    found = values(result)
    before = error(data / "go2_unitree_mujoco/scene.xml")
    after = error(tmp_path / "twin.xml", found["action_latency_ms"]["value"], found["motor_strength"]["value"])
    assert before == pytest.approx(0.035, abs=0.002) and after <= 0.027
    assert result.summary["error"] == pytest.approx({"before": before, "after": after}, abs=0.002)


def test_a_log_that_is_too_poor_says_what_to_record(walk, tmp_path):
    arrays, joints = walk

    def without(*names, rows=None):
        kept = {key: values[:rows] for key, values in arrays.items() if key not in names}
        return defects.save_table(tmp_path / "walk.csv", kept, joints)

    for log, keys, error, words in [
        ((), {"rows": (0, 9000)}, InvalidInput, "has 700 rows"),
        ((), {"rows": (0, 100)}, InvalidInput, "fit needs 3"),
        ((), {"dt": 0.02}, InvalidInput, "already give the time"),
        ((), {"contract": None}, InvalidInput, "does not hold the gains"),
        ((), {"contract": None, "policy": example.POLICY}, InvalidInput, "policy: it needs a config"),
        ((), {"engine": "mjx"}, Unsupported, "does not run on mjx"),
        (("time",), {}, InvalidInput, "imply about 0.02"),
        (("target",), {}, InvalidInput, "record the joint targets"),
    ]:
        with pytest.raises(error, match=words):
            gkjax.fit(**without(*log), **KEYS | keys)
