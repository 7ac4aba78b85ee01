"""What a policy does. There is one module or folder for each command.

A study builds trials, runs them in an `Evaluator`, and reduces the outcomes to a `Study` with a typed summary. It words
nothing itself: its findings come from the catalogue, and `report` writes its headline.

This module joins several studies into one, as `demo` and `doctor` do.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from gkjax.core.result import NOT_STORED, STORED_INLINE, Result, Study, Verdict

PartT = TypeVar("PartT", Study[Any], Result)


@dataclass(frozen=True)
class Parts(Generic[PartT]):
    """The summary of a study that is made of others.

    Attributes:
        studies: Each part, under the name of its command.
        summaries: Each part's summary, which result.json stores under the same name.
    """

    studies: Mapping[str, PartT] = field(metadata=NOT_STORED)
    summaries: Mapping[str, Any] = field(metadata=STORED_INLINE)


def _weight(part: Study[Any] | Result) -> tuple[int, bool, bool]:
    """Order parts by how bad their verdict is. A failure that was seen weighs more than a lack of evidence."""
    return part.exit_code, part.verdict != Verdict.UNDETERMINED, bool(part.trials)


def _rows(parts: Sequence[PartT]) -> list[dict[str, Any]]:
    """Return the trials of all the parts, numbered anew, each with the name of its study."""
    rows: list[dict[str, Any]] = []
    for part in parts:
        for row in part.trials:
            rows.append({"trial": None, "study": part.command, **row} | {"trial": len(rows)})
    return rows


def joined(command: str, parts: Sequence[PartT]) -> Study[Parts[PartT]]:
    """Return several studies as one, whose verdict is the worst of theirs.

    Args:
        command: The name of the whole.
        parts: The studies, each of a different command, in the order in which they are reported.
    """
    worst = max(parts, key=_weight)
    summary = Parts({part.command: part for part in parts}, {part.command: part.summary for part in parts})
    return Study(
        command=command,
        verdict=worst.verdict,
        summary=summary,
        evidence=worst.evidence,
        findings=list(dict.fromkeys(finding for part in parts for finding in part.findings)),
        causes=worst.causes,
        manifest=worst.manifest,
        trials=_rows(parts),
        files={name: content for part in parts for name, content in part.files.items()},
    )
