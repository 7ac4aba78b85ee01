"""The verdict: one pure function of the evidence."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from gkjax.core.result import EXIT_CODES, Verdict

# `open` was checked, and the trace can neither confirm nor refute it. `skipped` was not checked.
Status = Literal["pass", "fail", "open", "skipped"]


@dataclass(frozen=True)
class Evidence:
    reference: Literal["golden", "harness", "own", "none"]
    readable: bool = True
    representable: bool = True
    a: Status = "skipped"
    b: Status = "skipped"
    c: Status = "skipped"
    excited: bool = True
    d: Literal["at_floor", "above_floor", "uncalibrated", "skipped"] = "skipped"
    nominal: Status = "skipped"
    task: Status = "skipped"
    task_fails_on_source: bool = False  # in the same way as on the target
    counterfactual_changes: bool = False


class Decision(NamedTuple):
    verdict: Verdict
    level: str
    exit_code: int


def _level(evidence: Evidence) -> str:
    boundaries = {evidence.a, evidence.b, evidence.c}
    if evidence.reference != "golden" or boundaries != {"pass"} or not evidence.excited:
        return "L1"
    return "L3" if evidence.d == "at_floor" else "L2"


def _first_row(evidence: Evidence) -> tuple[Verdict, str]:
    if not evidence.readable:
        return Verdict.INVALID_INPUT, "L0"
    if not evidence.representable:
        return Verdict.UNSUPPORTED, "L0"
    level, boundaries = _level(evidence), (evidence.a, evidence.b, evidence.c)
    if evidence.reference != "none":
        if "fail" in boundaries:
            return Verdict.CONTRACT, level
        if "open" in boundaries or not evidence.excited:
            return Verdict.UNDETERMINED, level
    conformant = level != "L1"
    if evidence.nominal == "fail":
        physics = conformant and evidence.d == "above_floor" and evidence.counterfactual_changes
        return Verdict.PHYSICS if physics else Verdict.UNDETERMINED, level
    if "open" in (evidence.nominal, evidence.task):
        return Verdict.UNDETERMINED, level
    if evidence.task != "fail":
        return Verdict.PASS, level
    if conformant and evidence.nominal == "pass" and evidence.task_fails_on_source:
        return Verdict.POLICY_UNDER_TASK, level
    return Verdict.TASK_FAILURE_OBSERVED, "L1"


def decide(evidence: Evidence) -> Decision:
    """A golden trace counts as one only once A, B and C all pass on it; until then it is a harness log."""
    verdict, level = _first_row(evidence)
    return Decision(verdict, level, EXIT_CODES[verdict])
