"""Boundary D and the fitted parameters, on golden traces of the bundled biped."""

import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest

import gkjax
from gkjax import InvalidInput, example
from gkjax.diagnosis.dynamics.equations import ground_normal
from tests.diagnosis import golden, harness
from tests.diagnosis.golden import joints
from tests.diagnosis.harness import message
from tests.support import codes, edited

ANKLES = ("left_ankle_pitch_joint", "right_ankle_pitch_joint")


def residual(trace, scene, **keys):
    return gkjax.residual(trace, scene, contract=example.CONTRACT, **keys)


def fitted(result):
    fits = result.summary["residual"]["fits"]["parameters"]
    return {(fit["parameter"], fit["element"]): fit["excess"] for fit in fits if fit["differs"]}


def test_the_same_model_is_at_the_floor_across_a_prefix(trace, tmp_path):
    result = residual(trace, example.SCENE, out=tmp_path)
    found = json.loads((tmp_path / "result.json").read_text())["summary"]["residual"]
    assert (result.verdict, found["status"], found["fits"]) == ("PASS", "at_floor", None)
    assert found["root"]["force"]["floor"] < 0.01  # the push alone is 14 N
    assert [len(chain["joints"]) for chain in found["chains"]] == [6, 6]


@pytest.mark.parametrize("change", [0.01, -0.002])
def test_ankle_armature_is_seen_and_fitted(trace, target, change):
    result = residual(trace, target(joints("ankle_pitch", armature=0.01 + change)))
    assert (result.verdict, result.causes) == ("UNDETERMINED", ())
    residuals = result.summary["residual"]["joints"]
    assert tuple(name for name, joint in residuals.items() if joint["clean"]["above"]) == ANKLES
    assert fitted(result) == pytest.approx({("armature", name): change for name in ANKLES}, rel=0.02)


def test_fits_need_no_source_and_no_contact_model(tmp_path, target):
    def robot(spec):
        joints("left_knee", damping=[0.35, 0, 0], frictionloss=0.2)(spec)
        spec.geom("floor").solref = (0.05, 1)
        for geom in spec.body("torso").geoms:
            geom.mass *= 1.2

    trace = golden.record(tmp_path / "trace", golden.variant(tmp_path / "robot.xml", robot), ship=False)
    result = residual(trace, example.SCENE)
    assert result.summary["residual"]["status"] == "uncalibrated" and "NO_SOURCE_MODEL" in codes(result)
    truth = {("damping", "left_knee_joint"): -0.3, ("friction", "left_knee_joint"): -0.2, ("mass", "torso"): -1.1}
    assert {key: fitted(result)[key] for key in truth} == pytest.approx(truth, rel=0.2)


@pytest.mark.slow
def test_outlying_rows_neither_raise_the_floor_nor_hide_a_change(tmp_path, target):
    trace = golden.record(tmp_path / "trace", example.SCENE, kicks=(70, 130, 200))
    assert residual(trace, example.SCENE).verdict == "PASS"
    result = residual(trace, target(joints("ankle_pitch", armature=0.008)))
    assert result.summary["residual"]["status"] == "above_floor"
    assert fitted(result) == pytest.approx({("armature", name): -0.002 for name in ANKLES}, rel=0.02)


def test_a_weak_motor_shows_on_loaded_rows(trace, tmp_path):
    result = residual(trace, edited(example.SCENE, tmp_path, ('"-40 40"', '"-5 5"')))
    knee = result.summary["residual"]["joints"]["left_knee_joint"]["loaded"]
    assert knee["above"] and knee["rms"] > 0.5


def test_a_missing_source_file_is_said(trace, tmp_path):
    result = residual(shutil.copytree(trace, tmp_path / "moved"), example.SCENE)
    assert result.summary["residual"]["status"] == "uncalibrated"
    assert "source.xml" in message(result, "NO_SOURCE_MODEL")


def test_a_trace_without_physics_steps_is_refused(clean, tmp_path):
    with pytest.raises(InvalidInput, match=r"log.npz: p/qpos: .* record p/qpos"):
        residual(harness.save(tmp_path / "log.npz", clean), example.SCENE)


def test_a_source_under_another_integrator_has_a_high_floor(tmp_path):
    result = residual(golden.record(tmp_path / "trace", example.SCENE, implicit=False), example.SCENE)
    assert (result.verdict, result.summary["residual"]["status"]) == ("UNDETERMINED", "uncalibrated")
    assert "under the drive native_implicit" in message(result, "FLOOR_HIGH")


def test_a_difference_that_no_parameter_holds_gives_a_poor_fit(trace, target):
    result = residual(trace, target(joints("hip_yaw", stiffness=[5, 0, 0], springref=0.5)))
    assert result.summary["residual"]["fits"]["explained"] < 0.9
    assert "take them as hints" in message(result, "FIT_POOR")
    assert "FIT_POOR" not in codes(residual(trace, target(joints("ankle_pitch", armature=0.02))))


def test_joints_that_never_slide_are_not_identified(trace, tmp_path):
    arrays = dict(np.load(trace / "golden.npz"))
    knee = harness.manifest()["state_layout"]["joint_names"].index("left_knee_joint")
    arrays["p/qvel"][:, 6 + knee] = 0
    np.savez(tmp_path / "log.npz", **arrays)
    result = residual(tmp_path / "log.npz", example.SCENE)
    unidentified = result.summary["residual"]["fits"]["not_identified"]
    assert {"parameter": "damping", "element": "left_knee_joint"} in unidentified
    assert "armature of left_knee_joint" in message(result, "NOT_IDENTIFIED")


def test_a_contact_lies_along_the_normal_of_the_ground():
    ramp = SimpleNamespace(height=lambda position: 0.75 * position[..., 0])
    positions = np.array([[0.0, 0.0, 1.0], [2.0, -1.0, 3.0]])
    assert ground_normal(ramp, positions) == pytest.approx(np.array([[-0.6, 0, 0.8]] * 2))


@pytest.mark.slow
def test_golden_traces(data):
    traces = data / "traces"
    scene = data / "g1_unitree_mujoco/scene_29dof.xml"
    heavy = gkjax.residual(traces / "mjlab_g1_a", traces / "targets/a_torso_plus15kg.xml")
    assert heavy.summary["residual"]["root"]["force"]["rms"] == pytest.approx(154, rel=0.05)
    assert fitted(heavy) == pytest.approx({("mass", "torso_link"): 15}, rel=1e-3)
    assert gkjax.residual(traces / "mjlab_g1_a", traces / "targets/a_floor_only_0p1.xml").verdict == "PASS"
    assert gkjax.residual(traces / "pybullet_g1", scene).summary["residual"]["status"] == "uncalibrated"
