"""Public robots on which `repair` or `doctor` could blame the wrong thing, each with the right answer."""

import mujoco
import numpy as np
import pytest

import gkjax
from gkjax import example
from gkjax.example import CONTRACT, SCENE
from tests.support import codes

pytestmark = [pytest.mark.slow, pytest.mark.long]

# Each case runs once, and so few trials take less time natively than compiling an engine for its scene would.
NATIVE = {"engine": "native"}


def changed(result):
    return {change["field"]: change["after"] for change in result.summary["changes"]}


def mjlab(data):
    return data / "g1_rl_mjlab/policy.onnx", data / "g1_rl_mjlab/deploy.yaml"


def test_a_scene_that_drops_the_robot_needs_no_repair(data):
    lite3 = data / "field/lite3"
    result = gkjax.repair(lite3 / "policy.onnx", lite3 / "contract.yaml", lite3 / "mjcf/Lite3.xml", **NATIVE)
    assert (result.exit_code, result.summary["status"]) == (0, "not_needed")
    assert "START_MOVED" in codes(result) and "CONTRACT_CLUE" not in codes(result)


def test_a_robot_that_starts_inside_the_floor_walks(data, g1):
    result = gkjax.run(*g1[:2], data / "cases/g1_sunk.xml", seeds=1, seconds=4, **NATIVE)
    assert result.exit_code == 0 and "START_MOVED" in codes(result)


def test_steps_are_blamed_for_a_humanoids_fall(data, g1):
    result = gkjax.repair(*g1[:2], data / "cases/g1_steps_up.xml", **NATIVE)
    assert (result.summary["status"], result.summary["search"]["contracts"]) == ("scene", 0)
    assert "walks on the bare floor, and fails at the box step0, 0.1 m high and 0.8 m ahead" in result.headline


def test_stairs_are_blamed_for_a_quadruped_that_is_stuck(data):
    folder = data / "field/rl_sar/go2/robot_lab"
    scene = data / "field/go2_obstacles/scene.xml"
    result = gkjax.repair(folder / "policy.pt", folder / "config.yaml", scene, **NATIVE)
    assert result.summary["status"] == "scene" and "NO_REPAIR_FOUND" not in codes(result)
    obstacle = result.summary["scene_controls"][0]["obstacle"]
    assert obstacle["bearing_deg"] == 0 and 1.1 <= obstacle["distance_m"] <= 2.2


def test_a_missing_armature_is_found_under_the_drive_of_a_plain_loop(data, g1):
    result = gkjax.repair(*g1[:2], data / "cases/g1_no_armature.xml", **NATIVE)
    assert (result.exit_code, result.summary["status"]) == (5, "scene")
    assert result.headline.startswith("Look at the scene: the scene has joints with an armature of 0")
    assert result.summary["own_loop"]["first_end_s"] < 1 and "OWN_LOOP_FAILS" in codes(result)


def test_a_scene_that_is_rooted_at_the_torso_gets_its_imu_moved(data):
    result = gkjax.repair(*mjlab(data), data / "cases/g1_torso_root.xml", **NATIVE)
    assert (result.summary["status"], changed(result)) == ("repaired", {"imu": "pelvis"})


def test_an_interleaved_clock_is_the_only_edit(data):
    folder = data / "playground"
    contract = data / "cases/playground_g1_interleaved.yaml"
    result = gkjax.repair(folder / "g1_policy.onnx", contract, folder / "g1_scene.xml", budget_s=900)
    assert changed(result) == {"terms.gait_phase.interleaved": False}


def test_a_stale_pose_is_fitted_and_only_called_a_help(data, go2):
    result = gkjax.repair(go2[0], data / "cases/go2_stale_pose.yaml", go2[2], budget_s=900)
    assert (result.summary["status"], set(changed(result))) == ("helps", {"default_pose", "action.offset"})
    assert "MAY_COMPENSATE" in codes(result) and "SCENE_SUSPECT" not in codes(result)
    pose = changed(result)["default_pose"]
    fitted = [pose[f"{leg}_{joint}_joint"] for joint in ("thigh", "calf") for leg in ("FL", "RL")]
    np.testing.assert_allclose(fitted, [0.8, 1.0, -1.5, -1.5], atol=0.3)


def test_an_export_without_its_normaliser_is_suspected_after_a_short_search(data, g1):
    result = gkjax.repair(data / "cases/mjlab_no_normaliser.onnx", mjlab(data)[1], g1[2], budget_s=900)
    search = result.summary["search"]
    assert (result.summary["status"], search["out_of_time"]) == ("not_found", False)
    assert search["contracts"] < 2000
    assert "with its normaliser" in next(f.message for f in result.findings if f.code == "NO_REPAIR_FOUND")


@pytest.mark.parametrize(
    ("policy", "told", "budget_s"),
    [
        ("biped_jitters", "shake", 900),
        ("biped_too_slow", "on vx it achieves", 900),
        ("biped_cannot_turn", "on wz it achieves", 0.01),
    ],  # no edit makes the last one turn
)
def test_doctor_names_a_policys_own_fault_and_repairs_nothing(data, policy, told, budget_s):
    result = gkjax.doctor(data / f"cases/{policy}.onnx", CONTRACT, SCENE, seeds=4, budget_s=budget_s)
    assert result.exit_code == 5 and told in result.headline
    assert result.summary["advice"][0]["code"] in ("EDIT_HELPS", "NO_REPAIR_FOUND")
    assert "policy_dt" not in [edit["term"] for edit in result.summary["repair"]["edits"]]


def test_torque_limits_that_the_config_contradicts_are_blamed_on_the_scene(tmp_path):
    spec = mujoco.MjSpec.from_file(str(example.SCENE))
    for actuator in spec.actuators:
        actuator.forcelimited = True
        actuator.forcerange = (-3, 3)
    scene = tmp_path / "weak.xml"
    scene.write_text(spec.to_xml())
    result = gkjax.repair(example.POLICY, example.CONTRACT, scene)
    assert (result.exit_code, result.summary["status"]) == (5, "scene")
    assert "a torque limit of 3 where the config states 20" in result.headline
