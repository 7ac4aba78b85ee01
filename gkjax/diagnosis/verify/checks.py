"""The outcome of one check at a boundary, and the form in which a result holds it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gkjax.core.findings.mismatches import UNEXPLAINED, Mismatch
from gkjax.core.result import Finding
from gkjax.diagnosis.verdict import CheckStatus

_PLOTTED_ROWS = 300
_PLOTTED_DECIMALS = 6


@dataclass(frozen=True)
class MismatchSummary:
    """A mismatch without its wording: its pattern, the columns that it affects, and its number if it has one."""

    pattern: str
    columns: list[str]
    size: float | None


@dataclass(frozen=True)
class ComparedSeries:
    """The column that differs most, on the rows around its largest difference."""

    column: str
    first_row: int
    expected: list[float]
    recorded: list[float]


@dataclass(frozen=True)
class BoundarySummary:
    """One check as a result holds it. `max_error` is None if nothing was compared, and `series` unless it failed."""

    boundary: str
    term: str
    status: CheckStatus
    max_error: float | None
    differences: list[MismatchSummary]
    series: ComparedSeries | None


def _no_rows() -> np.ndarray:
    return np.zeros((0, 0))


@dataclass(frozen=True, eq=False)
class BoundaryCheck:
    """The outcome for one term at one boundary.

    Attributes:
        boundary: `B`, `A` or `C`.
        term: An observation term's name, or `history`, `policy`, `target`, `kp` or `kd`.
        status: Whether it agrees with the contract.
        mismatches: What is wrong, if it fails.
        findings: What else the user should know, such as why it was skipped.
        labels: The joint or axis of each column that was compared.
        expected: What the contract gives, `(rows, columns)`.
        recorded: What the trace holds on the same rows.
    """

    boundary: str
    term: str
    status: CheckStatus
    mismatches: Sequence[Mismatch] = ()
    findings: Sequence[Finding] = ()
    labels: Sequence[str] = ()
    expected: np.ndarray = field(default_factory=_no_rows)
    recorded: np.ndarray = field(default_factory=_no_rows)

    @property
    def unexplained(self) -> int:
        """How many of its mismatches have no named pattern."""
        return sum(mismatch.pattern == UNEXPLAINED for mismatch in self.mismatches)

    def summary(self) -> BoundarySummary:
        """Return the check without its whole arrays."""
        max_error = None
        series = None
        if self.recorded.size:
            error = np.abs(self.recorded - self.expected)
            max_error = float(error.max())
            if self.status == "fail":
                series = self._worst_series(error)
        differences = [MismatchSummary(each.pattern, list(each.columns), each.size) for each in self.mismatches]
        return BoundarySummary(self.boundary, self.term, self.status, max_error, differences, series)

    def _worst_series(self, error: np.ndarray) -> ComparedSeries:
        """Pick the worst column among those that a mismatch names, or among all if none does."""
        named = {label for mismatch in self.mismatches for label in mismatch.columns}
        eligible = [not named or label in named for label in self.labels]
        column = int(np.where(eligible, error.mean(axis=0), 0).argmax())

        centred_start = error[:, column].argmax() - _PLOTTED_ROWS // 2
        first_row = int(np.clip(centred_start, 0, max(len(error) - _PLOTTED_ROWS, 0)))
        rows = slice(first_row, first_row + _PLOTTED_ROWS)
        return ComparedSeries(
            column=self.labels[column],
            first_row=first_row,
            expected=self.expected[rows, column].round(_PLOTTED_DECIMALS).tolist(),
            recorded=self.recorded[rows, column].round(_PLOTTED_DECIMALS).tolist(),
        )
