"""`verify scene=` on the biped, from a golden trace to its verdict."""

import json
import re
import shutil

import pytest

import gkjax
from gkjax import InvalidInput, example
from tests.diagnosis import golden
from tests.diagnosis.golden import friction, joints, payload
from tests.diagnosis.harness import message
from tests.support import codes, edited

pytestmark = pytest.mark.slow

FILES = {"policy": example.POLICY, "contract": example.CONTRACT}
BENT_KNEE = joints("left_knee", range=(2.2, 2.3))


def verify(trace, scene, **keys):
    return gkjax.verify(trace, scene=scene, **FILES | {"seeds": 6, "threads": 1} | keys)


def decided(result):
    return result.verdict, result.evidence, [cause.term for cause in result.causes]


def changed(result):
    return {(c["element"], c["field"]) for c in result.summary["counterfactual"]["remedy"]["changes"]}


def test_no_armature_is_narrowed_to_the_ankles_and_leads_high_friction(trace, target, tmp_path):
    """The high friction adds to the failure, and by chance on enough seeds to be named second."""
    scene = target(joints("", armature=0), friction(2))
    before = scene.read_bytes()
    out = tmp_path / "out"
    result = verify(trace, scene, out=out)
    assert decided(result)[:2] == ("PHYSICS", "L2") and (result.causes[0].term, result.exit_code) == ("armature", 3)
    assert changed(result) and all("ankle" in joint for joint, _ in changed(result))
    edge = json.loads((out / "result.json").read_text())["summary"]["counterfactual"]["remedy"]["threshold"]
    assert 0 <= edge["passes_at"] < edge["fails_at"] <= 1
    assert scene.read_bytes() == before
    assert decided(verify(trace, out / "patched.xml")) == ("PASS", "L2", [])
    assert gkjax.replay(out, len(result.trials) - 1, video="none").summary["reproduced"]


def test_two_changes_that_each_break_the_walk_are_both_named(trace, target):
    result = verify(trace, target(payload(25), friction(0.02)), seeds=7)
    assert decided(result) == ("PHYSICS", "L2", ["mass", "contact"])
    attempts = result.summary["counterfactual"]["attempts"]
    assert [(attempt["groups"], attempt["restores"]) for attempt in attempts] == [
        (["mass"], False),
        (["contact"], False),
        (["mass", "contact"], True),
    ]
    assert ("pack", "body_mass") in changed(result) and "patched.xml" in result.files


def test_weak_motors_are_named(trace, tmp_path):
    result = verify(trace, edited(example.SCENE, tmp_path, ('"-40 40"', '"-1 1"')))
    assert decided(result) == ("PHYSICS", "L2", ["effort"]) and "patched.xml" in result.files


def test_a_difference_that_cannot_be_swapped_is_stated_and_nothing_is_blamed(trace, target):
    def stilts(spec):
        for geom in (geom for geom in spec.geoms if "heel" in geom.name):
            geom.pos[0] = 0.09

    result = verify(trace, target(stilts, joints("hip_yaw", armature=0.012)))
    assert decided(result) == ("UNDETERMINED", "L2", []) and not result.files
    assert result.summary["models"]["not_swappable"] == ["the collision geometry of left_foot, right_foot"]
    assert "left_foot, right_foot" in message(result, "NOT_SWAPPABLE")


def test_a_task_in_the_dead_zone_is_the_policy_s(trace, tmp_path):
    task = tmp_path / "creep.yaml"
    task.write_text("{schedule: [[0, 0.05, 0, 0]], seconds: 2}")
    result = verify(trace, example.SCENE, schedule=task, set={"commands.stand_threshold": 0.01}, out=tmp_path)
    assert decided(result) == ("POLICY_UNDER_TASK", "L3", [])
    assert result.summary["task"]["source"]["segments"][0]["kind"] == "dead zone"


def test_a_task_that_only_the_target_fails_is_not_the_policy_s(trace, target, tmp_path):
    task = tmp_path / "stand.yaml"
    task.write_text("{schedule: [[0, 0, 0, 0], [6, 0, 0, 0]], seconds: 8}")

    def trap(spec):
        ball = spec.worldbody.add_body(pos=(0, 0, 0.9 + 4.905 * 5.5**2))  # it lands after the trace has ended
        ball.add_freejoint()
        ball.add_geom(size=[0.6], mass=500, conaffinity=1)

    result = verify(trace, target(trap), schedule=task)
    assert decided(result) == ("TASK_FAILURE_OBSERVED", "L1", []) and "CONTRACT_NOT_EXCLUDED" in codes(result)


def test_a_source_that_differs_only_in_its_drive_is_never_physics(tmp_path):
    result = verify(golden.record(tmp_path / "trace", example.SCENE, implicit=False), example.SCENE)
    assert decided(result) == ("PASS", "L2", []) and "FLOOR_HIGH" in codes(result)


def test_without_a_source_a_failure_stays_undetermined(tmp_path, target):
    result = verify(golden.record(tmp_path / "trace", example.SCENE, ship=False), target(BENT_KNEE), task="tour")
    assert "the task was not run" in message(result, "NOT_CHECKED")
    assert decided(result) == ("UNDETERMINED", "L2", []) and "NO_SOURCE_MODEL" in codes(result)
    assert result.summary["nominal"]["status"] == "fail"


def test_a_source_that_fails_too_shows_nothing(tmp_path, target):
    scene = target()
    trace = golden.record(tmp_path / "trace", scene)
    target(BENT_KNEE)  # the shipped model is not the one that was simulated
    result = verify(trace, scene)
    assert decided(result) == ("UNDETERMINED", "L2", [])
    assert "the source fails 6 of 6 seeds (fall" in message(result, "SOURCE_FAILS")


def test_a_harness_log_gives_a_counterfactual_and_no_cause(trace, target, tmp_path):
    log = shutil.copytree(trace, tmp_path / "log")
    manifest = json.loads((log / "manifest.json").read_text())
    manifest |= {"kind": "harness", "model": {"xml": str(trace.parent / "source.xml")}}
    (log / "manifest.json").write_text(json.dumps(manifest))
    result = verify(log, target(BENT_KNEE))
    assert decided(result) == ("UNDETERMINED", "L1", [])
    assert re.search("only a golden trace .* the range of left_knee_joint is", message(result, "COUNTERFACTUAL"))


def test_a_contract_error_comes_before_physics(trace, target):
    result = verify(trace, target(BENT_KNEE), set={"action.scale": 0.3})
    assert decided(result) == ("CONTRACT", "L1", ["target"]) and not result.trials
    assert "the scene was not judged" in message(result, "NOT_CHECKED")


def test_keys_that_need_each_other(trace):
    with pytest.raises(InvalidInput, match="add policy=PATH"):
        verify(trace, example.SCENE, policy=None, task="tour")
    with pytest.raises(InvalidInput, match="add scene=PATH"):
        verify(trace, None, task="tour")
    with pytest.raises(InvalidInput, match="seeds"):
        verify(trace, example.SCENE, seeds=4)
    assert "seeds, threads had no effect" in message(verify(trace, None), "KEY_UNUSED")


@pytest.mark.long
def test_the_heavy_torso(data):
    traces = data / "traces"
    scene = traces / "targets/a_torso_plus15kg.xml"
    policy = data / "g1_rl_mjlab/policy.onnx"
    result = gkjax.verify(traces / "mjlab_g1_a", policy=policy, scene=scene, seeds=5, threads=1)
    assert decided(result) == ("PHYSICS", "L2", ["mass"]) and "patched.xml" in result.files
    assert changed(result) == {("torso_link", "body_mass")} and "15 kg more" in result.causes[0].message
