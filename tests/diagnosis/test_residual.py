import json
import shutil

import pytest

import gkjax
from gkjax import InvalidInput, example
from tests.diagnosis import golden, harness
from tests.diagnosis.golden import joints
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
def test_ankle_armature_is_seen_and_fitted(trace, target, tmp_path, change):
    result = residual(trace, target(joints("ankle_pitch", armature=0.01 + change)), out=tmp_path)
    assert (result.verdict, result.causes) == ("UNDETERMINED", ())
    assert [name for name, joint in result.summary["residual"]["joints"].items() if joint["clean"]["above"]] == [
        *ANKLES
    ]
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
    assert "source.xml" in result.findings[0].message


def test_a_trace_without_physics_steps_is_refused(clean, tmp_path):
    with pytest.raises(InvalidInput, match=r"log.npz: p/qpos: .* record p/qpos"):
        residual(harness.save(tmp_path / "log.npz", clean), example.SCENE)


def test_golden_traces(data):
    traces, scene = data / "traces", data / "g1_unitree_mujoco/scene_29dof.xml"
    heavy = gkjax.residual(traces / "mjlab_g1_a", traces / "targets/a_torso_plus15kg.xml")
    assert heavy.summary["residual"]["root"]["force"]["rms"] == pytest.approx(154, rel=0.05)
    assert fitted(heavy) == pytest.approx({("mass", "torso_link"): 15}, rel=1e-3)
    assert gkjax.residual(traces / "mjlab_g1_a", traces / "targets/a_floor_only_0p1.xml").verdict == "PASS"
    assert gkjax.residual(traces / "pybullet_g1", scene).summary["residual"]["status"] == "uncalibrated"
