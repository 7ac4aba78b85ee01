"""The catalogue of findings: each one's code, severity, wording, and what to do next.

The entries are in this package's modules, one for each part of gkjax. Code that has something to tell the user calls
an entry with the facts, and never words a finding itself:

    from gkjax.core.findings.simulation import DIVERGED

    finding = DIVERGED(diverged=2, trials=64, first_s=0.3)
"""

import dataclasses
import functools
import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from gkjax.core.result import Finding


class Severity(StrEnum):
    """How much a finding weighs, from the most to the least."""

    FAILURE = "failure"  # it is a reason for a verdict other than a pass
    WARNING = "warning"  # it may matter, and changes no verdict
    NOTE = "note"  # it says how the study ran, or what was assumed


# A template for `str.format`, or a function of the same facts where a template cannot say it.
Wording = str | Callable[..., str]


@dataclass(frozen=True)
class FindingKind:
    """An entry of the catalogue. Call it with the facts that its wording needs to get a `Finding`.

    Attributes:
        code: The name by which programs know the finding. It never changes.
        severity: How much the finding weighs.
        meaning: One sentence on what the code means, for the reference in the manual.
        wording: The message, with a place for each fact.
        next_step: One sentence on what the user can do about it.
    """

    code: str
    severity: Severity
    meaning: str
    wording: Wording
    next_step: str

    def __call__(self, **facts: Any) -> Finding:
        """Return the finding, worded with these facts."""
        if isinstance(self.wording, str):
            return Finding(self.code, self.wording.format(**facts))
        return Finding(self.code, self.wording(**facts))

    def reworded(self, wording: Wording, next_step: str | None = None) -> "FindingKind":
        """Return an entry for the same code in another situation, which needs other words."""
        return dataclasses.replace(self, wording=wording, next_step=next_step or self.next_step)


def entries() -> list[FindingKind]:
    """Return every entry of the catalogue. A code appears once for each of its wordings."""
    found = []
    for part in pkgutil.iter_modules(__path__):
        module = importlib.import_module(f"{__name__}.{part.name}")
        found += [value for value in vars(module).values() if isinstance(value, FindingKind)]
    return list(dict.fromkeys(found))


@functools.cache
def catalogue() -> dict[str, FindingKind]:
    """Return the first entry for each code, in the order of the codes."""
    first: dict[str, FindingKind] = {}
    for entry in entries():
        first.setdefault(entry.code, entry)
    return dict(sorted(first.items()))


def severity_of(code: str) -> Severity:
    """Return how much a finding of this code weighs. One that the catalogue lacks is a warning."""
    return catalogue()[code].severity if code in catalogue() else Severity.WARNING


def next_step_of(code: str) -> str:
    """Return what to do about a finding of this code, or nothing if the catalogue lacks it."""
    return catalogue()[code].next_step if code in catalogue() else ""
