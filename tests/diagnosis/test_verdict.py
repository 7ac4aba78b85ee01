import dataclasses
import itertools
import typing

import pytest

from gkjax.diagnosis.verdict import Evidence, decide

GOLDEN = Evidence("golden", a="pass", b="pass", c="pass")
PHYSICS = {"nominal": "fail", "d": "above_floor", "counterfactual_changes": True}
SHARED_FAILURE = {"nominal": "pass", "task": "fail", "task_fails_on_source": True}
NO_TRACE = {"reference": "none", "a": "skipped", "b": "skipped", "c": "skipped"}


@pytest.mark.parametrize(
    ("changes", "decision"),
    [
        ({"readable": False, "a": "fail"}, ("INVALID_INPUT", "L0", 2)),
        ({"representable": False}, ("UNSUPPORTED", "L0", 6)),
        ({"a": "fail", "excited": False}, ("CONTRACT", "L1", 1)),
        ({"b": "fail"} | PHYSICS, ("CONTRACT", "L1", 1)),
        ({"c": "fail", "reference": "harness"}, ("CONTRACT", "L1", 1)),
        ({"excited": False}, ("UNDETERMINED", "L1", 5)),
        ({"a": "open"}, ("UNDETERMINED", "L1", 5)),
        ({}, ("PASS", "L2", 0)),
        ({"b": "skipped"}, ("PASS", "L1", 0)),
        ({"d": "above_floor", "nominal": "pass", "task": "pass"}, ("PASS", "L2", 0)),
        ({"d": "at_floor", "nominal": "pass"}, ("PASS", "L3", 0)),
        (SHARED_FAILURE | {"d": "at_floor"}, ("POLICY_UNDER_TASK", "L3", 4)),
        (PHYSICS, ("PHYSICS", "L2", 3)),
        (PHYSICS | {"d": "uncalibrated"}, ("UNDETERMINED", "L2", 5)),
        (PHYSICS | {"counterfactual_changes": False}, ("UNDETERMINED", "L2", 5)),
        (PHYSICS | {"reference": "harness"}, ("UNDETERMINED", "L1", 5)),
        ({"nominal": "open", "d": "at_floor"}, ("UNDETERMINED", "L3", 5)),
        ({"nominal": "pass", "task": "open"}, ("UNDETERMINED", "L2", 5)),
        (NO_TRACE | {"nominal": "fail"}, ("UNDETERMINED", "L1", 5)),
        (SHARED_FAILURE | {"task_fails_on_source": False}, ("TASK_FAILURE_OBSERVED", "L1", 5)),
        (NO_TRACE | {"task": "fail"}, ("TASK_FAILURE_OBSERVED", "L1", 5)),
        ({"reference": "harness"}, ("PASS", "L1", 0)),
        ({"reference": "own", "d": "at_floor"}, ("PASS", "L1", 0)),
        (NO_TRACE, ("PASS", "L1", 0)),
    ],
)
def test_each_row_of_the_table(changes, decision):
    assert decide(dataclasses.replace(GOLDEN, **changes)) == decision


def test_no_evidence_gives_more_than_it_supports():
    choices = [typing.get_args(field.type) or (False, True) for field in dataclasses.fields(Evidence)]
    for evidence in itertools.starmap(Evidence, itertools.product(*choices)):
        verdict, level, _ = decide(evidence)
        assert level in ("L0", "L1") or (evidence.reference == "golden" and evidence.excited)
        assert verdict not in ("CONTRACT", "PHYSICS") or evidence.reference != "none"
        if verdict == "PHYSICS":
            assert (evidence.reference, evidence.nominal, evidence.d) == ("golden", "fail", "above_floor")
            assert evidence.counterfactual_changes
