"""What a command answers: a verdict, its evidence, and the numbers behind it.

A study returns a `Study`, whose summary is a typed dataclass. The `report` package words its headline and turns it
into the public `Result`, whose summary is the plain dict that result.json holds.
"""

import dataclasses
import importlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Generic, TypeVar

SummaryT = TypeVar("SummaryT", covariant=True)


class Verdict(StrEnum):
    """A command's answer in one word. Each verdict has an exit code."""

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
    """Something that the user should know. Programs should read `code`, which never changes, and people `message`."""

    code: str
    message: str


@dataclass(frozen=True)
class Cause:
    """A mistake that a diagnosis found: the boundary at which it shows, the term that it is in, and its pattern."""

    boundary: str
    term: str
    pattern: str
    message: str


# Give one of these as the `metadata` of a summary's field, to say how result.json stores the field.
NOT_STORED = {"stored": "never"}  # only the headline or the report needs it
STORED_IF_SET = {"stored": "if_set"}  # it is left out when it is None
STORED_INLINE = {"stored": "inline"}  # its own fields or keys stand beside those of its owner


def summary_data(value: Any) -> Any:
    """Turn a study's typed summary into the dicts and lists of `Result.summary`.

    A field's metadata may hold `key`, a name to store it under, beside one of the three markers above.
    """
    if dataclasses.is_dataclass(value):
        return _record_data(value)
    if isinstance(value, Mapping):
        return {key: summary_data(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(summary_data(item) for item in value)
    return value


def _record_data(record: Any) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for entry in dataclasses.fields(record):
        value = getattr(record, entry.name)
        stored = entry.metadata.get("stored")
        if stored == "never" or (stored and value is None):
            continue
        if stored == "inline":
            data.update(summary_data(value))
        else:
            data[entry.metadata.get("key", entry.name)] = summary_data(value)
    return data


@dataclass(frozen=True)
class Study(Generic[SummaryT]):
    """What a study found, before any of it is put into words. The fields mean what those of `Result` do."""

    command: str
    verdict: Verdict
    summary: SummaryT
    evidence: str = "L1"
    findings: Sequence[Finding] = ()
    causes: Sequence[Cause] = ()
    manifest: Mapping[str, Any] = field(default_factory=dict)
    trials: Sequence[Mapping[str, Any]] = field(default=(), repr=False)
    files: Mapping[str, bytes] = field(default_factory=dict, repr=False)

    @property
    def exit_code(self) -> int:
        """The exit code of the verdict."""
        return EXIT_CODES[self.verdict]


@dataclass(frozen=True)
class Picture:
    """The robot in one trial or log, as two SVG files: one that moves, and a row of stills for print."""

    title: str
    caption: str
    moving: str
    stills: str


@dataclass(frozen=True)
class Result:
    """A command's answer, as `result.json` holds it.

    `headline` is the answer in one sentence, and `remarks` are any further sentences that qualify it. `trials` has one
    row for each line of `trials.csv`. `files` holds the content of each further file, by its name.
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
    _study: Study[Any] | None = field(default=None, repr=False, compare=False)  # what the report is laid out from
    remarks: Sequence[str] = field(default=(), kw_only=True)
    _pictures: Iterable[Picture] = field(default=(), repr=False, compare=False, kw_only=True)

    @property
    def exit_code(self) -> int:
        """The code with which the command line exits for this verdict."""
        return EXIT_CODES[self.verdict]

    def _repr_html_(self) -> str:
        """Return the report, which a notebook shows in place of the result."""
        return importlib.import_module("gkjax.report.html").for_a_notebook(self)  # a later layer, so not at the top
