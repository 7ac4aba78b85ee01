"""What `repair` and `doctor` say about a contract or a result, with no search."""

from types import SimpleNamespace

import pytest

from gkjax.contract import override
from gkjax.contract.compare import differing
from gkjax.core.result import Finding
from gkjax.diagnosis import doctor
from gkjax.diagnosis.repair import summary as study
from gkjax.diagnosis.repair.anatomy import anatomy_of
from gkjax.diagnosis.repair.edits import applied, possible_edits
from gkjax.diagnosis.repair.priors import WeightPriors, config_priors
from gkjax.diagnosis.repair.probes import Probe, ProbeScore, Symptom, failures
from gkjax.envs.legged import variation
from gkjax.envs.legged.setup import load_setup
from tests.support import walk


def clues(priors):
    assert all(prior.finding.code == "CONTRACT_CLUE" for prior in priors if prior.finding)
    return "; ".join(prior.finding.message for prior in priors if prior.finding)


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"kp.left_knee_joint": 10}, "kp differs between left and right on 1 pairs"),
        ({"default_pose.*_knee_joint": 9}, "outside the range of left_knee_joint"),
        ({"action.offset": 0}, "offset is not the default pose"),
        ({"kd": 20}, "kd is 0.58 of kp"),
        ({"terms.base_ang_vel.scale": -0.25}, "terms.base_ang_vel.scale is negative"),
        ({"policy_dt": 0.005}, "runs at 200 Hz"),
    ],
)
def test_an_unusual_contract_is_a_clue(evaluator, changes, told):
    contract = evaluator.env.contract
    anatomy = anatomy_of(evaluator.env.robot)
    assert clues(config_priors(contract, anatomy)) == ""
    assert told in clues(config_priors(override(contract, changes), anatomy))


def test_a_normaliser_contradicts_a_wrong_scale(data, g1):
    setup = load_setup(data / "g1_rl_mjlab/policy.onnx", data / "g1_rl_mjlab/deploy.yaml", g1[2])
    priors = WeightPriors(setup.policy)
    assert clues(priors(setup.contract)) == ""
    assert "saw joint_vel_rel" in clues(priors(override(setup.contract, {"terms.joint_vel_rel.scale": 0.05})))
    assert "did not see gravity" in clues(priors(override(setup.contract, {"terms.projected_gravity.scale": -1})))


def test_every_field_that_shapes_the_walk_has_an_edit(evaluator):
    odd = {"clip": [-9, 9], "filter": 0.9, "delay_steps": 1}
    changes = {f"terms.base_ang_vel.{key}": value for key, value in odd.items()}
    changes |= {f"action.{key}": value for key, value in odd.items()}
    changes |= {"imu": "torso", "terms.gait_phase.phases": [0, 0.3], "terms.gait_phase.zero_below": 0.2}
    contract = override(evaluator.env.contract, changes | {"history.length": 2})
    edited = set()
    for edit in possible_edits(contract, anatomy_of(evaluator.env.robot), ()):
        edited.update(field.rpartition(".")[2] for field in differing(contract, applied(contract, edit.values)))
    shaping = {field for field, _ in contract.fields() if not field.startswith(("commands.", "training."))}
    left = {field.rpartition(".")[2] for field in shaping} - edited
    of_the_robot = {"keyframe", "velocity_joints", "velocity_limit", "sim_dt"}
    assert left - {"head_start"} == of_the_robot | {"history"}  # another length of history does not fit the policy


def test_an_axis_is_only_ignored_if_it_is_on_both_sides():
    left, right = Probe((0.5, 0, 0.4), 0), Probe((0.5, 0, -0.4), 1)
    ignoring = ProbeScore(2.0, ignored=Symptom("dead zone", "wz", 0.4, 0.0))
    assert failures({left: ignoring, right: ProbeScore(0.1)}) == []
    assert failures({left: ignoring, right: ignoring}) == [left, right]


def record(walks, trials=20, **fields):
    falls = 0 if "symptom" in fields else trials - walks
    return study.WalkRecord(trials, falls, 0, 0.0, [0, 1], 1.0, walks, 0.9, [], **fields)


def found(status, **fields):
    usual = {"before": record(0), "search": study.SearchEffort(10, 1, False, 180)}
    summary = study.RepairSummary(status=status, **usual | fields)
    return {finding.code: finding.message for finding in study.findings_of(summary)}


@pytest.mark.parametrize(
    ("evidence", "step"),
    [
        ({}, "record a trace"),
        ({"search": study.SearchEffort(10, 1, True, 30)}, "raise budget_s from 30"),
        ({"lacks_normaliser": True}, "with its normaliser"),
        ({"clues": ["kp is odd"]}, "kp is odd"),
        ({"before": record(0, shakes=True)}, "action rate"),
        ({"before": record(0, bad_actions=20)}, "division by zero"),
        ({"before": record(0, symptom=Symptom("dead zone", "wz", 0.5, 0.0))}, "follows wz"),
    ],
)
def test_each_step_of_advice_needs_its_evidence(evidence, step):
    said = found("not_found", **evidence)
    assert step in said["NO_REPAIR_FOUND"] and ";" not in said["NO_REPAIR_FOUND"]
    assert ("OUT_OF_TIME" in said) == ("search" in evidence)


def test_a_repair_says_what_it_leaves_open():
    said = found(
        "repaired",
        edits=[study.RepairEdit("action", "scale the action by 0.25", study.SizeRange([0.83, 1.2], [0.3, 0.208]))],
        alternatives=["multiply kp by 0.5"],
        file=study.RepairedFile("repaired.yaml", False, ["imu"], ["action.scale"]),
    )
    assert "values from 0.208 to 0.3" in said["VALUES_ALIKE"]
    assert "multiply kp by 0.5" in said["OTHER_REPAIR"]
    assert "has no place for imu" in said["FORMAT_CHANGED"]
    assert "override of action.scale" in said["OVERRIDE_REPAIRED"]


def test_a_failed_search_names_the_closest_edit():
    said = found("not_found", closest=[study.ClosestEdit("swap kp and kd", 5, 6, 2)])
    assert "swap kp and kd (upright in 5 of 6" in said["CLOSEST_EDIT"]


def test_a_config_that_needs_no_repair_reports_its_rare_failures():
    assert found("not_needed", before=record(20)) == {}
    assert found("not_needed", before=record(19))["RARE_FAILURE"].startswith("1 trials failed")


@pytest.mark.parametrize(
    ("axis", "value", "thin"),
    [("friction", 0.6, True), ("friction", 0.3, False), ("action_latency_ms", 10, True), ("payload_kg", 1, False)],
)
def test_doctor_notes_a_margin_that_real_use_exceeds(axis, value, thin):
    margin = SimpleNamespace(axis=axis, inner=SimpleNamespace(value=value))
    advice = doctor._thin_margins(SimpleNamespace(summary=SimpleNamespace(margins=[margin])))
    assert [(each.code, each.serious) for each in advice] == [("THIN_MARGIN", False)] * thin


@pytest.mark.parametrize(
    ("found_codes", "has_obstacles", "step"),
    [([], False, "record a trace"), (["AXIS_NOT_FOLLOWED"], False, "train on that axis"), ([], True, "flat scene")],
)
def test_doctor_leads_with_a_study_that_fails_under_a_sound_config(found_codes, has_obstacles, step):
    passed = SimpleNamespace(exit_code=0)
    failed = SimpleNamespace(exit_code=5, findings=[Finding(code, "") for code in found_codes])
    assert doctor._failure([passed], str, has_obstacles) == []
    (advice,) = doctor._failure([passed, failed], lambda _: "It falls.", has_obstacles)
    assert (advice.code, advice.serious, advice.problem) == ("FAILS", True, "It falls") and step in advice.next


@pytest.mark.slow
@pytest.mark.parametrize(("friction", "alarm"), [((0.01, 0.02), True), ((0.01, 0.6), False)])
def test_a_rare_fall_under_typical_variation_is_a_note(evaluator, monkeypatch, friction, alarm):
    monkeypatch.setattr(variation, "TYPICAL", {"friction": friction})
    typical = doctor._typical(evaluator, walk(3.0), seed=0, seeds=16)
    assert typical.summary.totals.falls and bool(typical.exit_code) == alarm
    notes = [(advice.code, advice.serious) for advice in doctor._varied_failures(typical)]
    assert notes == ([] if alarm else [("FAILS_WHEN_VARIED", False)])
