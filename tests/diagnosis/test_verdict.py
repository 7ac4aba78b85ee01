"""The table of verdicts."""

import dataclasses
import itertools
import typing

import pytest

from gkjax.diagnosis.verdict import Evidence, decide

GOLDEN = Evidence("golden", observations="pass", policy="pass", control="pass")
PHYSICS = {"nominal": "fail", "dynamics": "above_floor", "counterfactual_changes": True}
SHARED_FAILURE = {"nominal": "pass", "task": "fail", "task_fails_on_source": True}
NO_TRACE = {"reference": "none", "observations": "skipped", "policy": "skipped", "control": "skipped"}


@pytest.mark.parametrize(
    ("changes", "decision"),
    [
        ({"readable": False, "observations": "fail"}, ("INVALID_INPUT", "L0", 2)),
        ({"representable": False}, ("UNSUPPORTED", "L0", 6)),
        ({"observations": "fail", "excited": False}, ("CONTRACT", "L1", 1)),
        ({"policy": "fail"} | PHYSICS, ("CONTRACT", "L1", 1)),
        ({"control": "fail", "reference": "harness"}, ("CONTRACT", "L1", 1)),
        ({"excited": False}, ("UNDETERMINED", "L1", 5)),
        ({"observations": "open"}, ("UNDETERMINED", "L1", 5)),
        ({}, ("PASS", "L2", 0)),
        ({"policy": "skipped"}, ("PASS", "L1", 0)),
        ({"dynamics": "above_floor", "nominal": "pass", "task": "pass"}, ("PASS", "L2", 0)),
        ({"dynamics": "at_floor", "nominal": "pass"}, ("PASS", "L3", 0)),
        (SHARED_FAILURE | {"dynamics": "at_floor"}, ("POLICY_UNDER_TASK", "L3", 4)),
        (PHYSICS, ("PHYSICS", "L2", 3)),
        (PHYSICS | {"dynamics": "uncalibrated"}, ("UNDETERMINED", "L2", 5)),
        (PHYSICS | {"counterfactual_changes": False}, ("UNDETERMINED", "L2", 5)),
        (PHYSICS | {"reference": "harness"}, ("UNDETERMINED", "L1", 5)),
        ({"nominal": "open", "dynamics": "at_floor"}, ("UNDETERMINED", "L3", 5)),
        ({"nominal": "pass", "task": "open"}, ("UNDETERMINED", "L2", 5)),
        (NO_TRACE | {"nominal": "fail"}, ("UNDETERMINED", "L1", 5)),
        (SHARED_FAILURE | {"task_fails_on_source": False}, ("TASK_FAILURE_OBSERVED", "L1", 5)),
        (NO_TRACE | {"task": "fail"}, ("TASK_FAILURE_OBSERVED", "L1", 5)),
        ({"reference": "harness"}, ("PASS", "L1", 0)),
        ({"reference": "own", "dynamics": "at_floor"}, ("PASS", "L1", 0)),
        (NO_TRACE, ("PASS", "L1", 0)),
    ],
)
def test_each_row_of_the_table(changes, decision):
    assert decide(dataclasses.replace(GOLDEN, **changes)) == decision


@pytest.mark.slow
def test_no_evidence_gives_more_than_it_supports():
    choices = [typing.get_args(field.type) or (False, True) for field in dataclasses.fields(Evidence)]
    for evidence in itertools.starmap(Evidence, itertools.product(*choices)):
        verdict, level, _ = decide(evidence)
        assert level in ("L0", "L1") or (evidence.reference == "golden" and evidence.excited)
        assert verdict not in ("CONTRACT", "PHYSICS") or evidence.reference != "none"
        if verdict == "PHYSICS":
            assert (evidence.reference, evidence.nominal, evidence.dynamics) == ("golden", "fail", "above_floor")
            assert evidence.counterfactual_changes
