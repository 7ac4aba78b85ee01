"""What a command answers: a verdict, its evidence, and the numbers behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any


class Verdict(StrEnum):
    PASS = "PASS"
    CONTRACT = "CONTRACT"
    INVALID_INPUT = "INVALID_INPUT"
    PHYSICS = "PHYSICS"
    POLICY_UNDER_TASK = "POLICY_UNDER_TASK"
    UNDETERMINED = "UNDETERMINED"
    TASK_FAILURE_OBSERVED = "TASK_FAILURE_OBSERVED"
    UNSUPPORTED = "UNSUPPORTED"
    FAIL = "FAIL"
    INCONCLUSIVE = "INCONCLUSIVE"
    UNFINISHED = "UNFINISHED"  # a job of a sweep crashed or was killed


EXIT_BUG = 70
EXIT_CODES = {
    Verdict.PASS: 0,
    Verdict.CONTRACT: 1,
    Verdict.INVALID_INPUT: 2,
    Verdict.PHYSICS: 3,
    Verdict.POLICY_UNDER_TASK: 4,
    Verdict.UNDETERMINED: 5,
    Verdict.TASK_FAILURE_OBSERVED: 5,
    Verdict.UNSUPPORTED: 6,
    Verdict.FAIL: 1,
    Verdict.INCONCLUSIVE: 5,
    Verdict.UNFINISHED: EXIT_BUG,
}
RESULT_SCHEMA = "gkjax/result/v1"


@dataclass(frozen=True)
class Finding:
    """Something that the user should know. `code` is stable; `message` is for people."""

    code: str
    message: str


@dataclass(frozen=True)
class Cause:
    """A named mistake: at which boundary, in which term, of which pattern."""

    boundary: str
    term: str
    pattern: str
    message: str


@dataclass(frozen=True)
class Result:
    """A command's answer, as `result.json` holds it.

    `trials` has one row for each line of `trials.csv`. `files` maps the name of each further file that
    the command writes to its content.
    """

    command: str
    verdict: Verdict
    headline: str
    evidence: str = "L1"
    summary: Mapping[str, Any] = field(default_factory=dict)
    findings: Sequence[Finding] = ()
    causes: Sequence[Cause] = ()
    manifest: Mapping[str, Any] = field(default_factory=dict)
    trials: Sequence[Mapping[str, Any]] = field(default=(), repr=False)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def exit_code(self) -> int:
        return EXIT_CODES[self.verdict]
