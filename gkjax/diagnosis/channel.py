"""What the explanation search works on: one recorded signal, what it should be made of, and how it differs."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gkjax.core.result import Finding
from gkjax.diagnosis.verdict import Status

# The cost of a difference says how much of a coincidence it would be. The cheapest explanation is the simplest.
DISCRETE, GENERAL, BY_COLUMN = 1.0, 1.5, 0.125
SIGNIFICANT = 36.0  # in noise variances: six sigma
_LISTED = 6


class Difference(NamedTuple):
    """One way in which a recorded signal departs from the contract."""

    pattern: str
    text: str
    key: str = ""  # the last part of the contract's field that it concerns
    cost: float = DISCRETE
    columns: tuple[str, ...] = ()  # the joints or axes, where only some are affected
    size: float | None = None


class Origin(NamedTuple):
    """A signal that the recorded one may have been computed from, and what is wrong if it was."""

    values: np.ndarray  # (rows, columns)
    differences: tuple[Difference, ...] = ()
    added: np.ndarray | None = None  # added last, in place of the offset


@dataclass(frozen=True, eq=False)
class Channel:
    """The contract says: recorded = delay(filter(clip(gain * origins[0].values + offset)))."""

    labels: Sequence[str]
    recorded: np.ndarray
    expected: np.ndarray  # from the pipeline
    origins: Sequence[Origin]
    step: np.ndarray  # rows since the reset
    known: np.ndarray  # the rows to judge
    tolerance: np.ndarray  # broadcasts to `recorded`
    gain: np.ndarray
    offset: np.ndarray
    gain_slack: np.ndarray
    offset_slack: np.ndarray
    bounds: np.ndarray  # (2, columns)
    smoothing: float = 1.0
    delay: int = 0
    start: str = "repeat"  # how its delay line and filter begin an episode
    spatial: bool = False  # a 3-vector that a sensor's mounting can rotate
    noise: float = 0.0  # the stated half-width, before the gain

    def agrees(self, values: np.ndarray) -> bool:
        return bool((np.abs(self.recorded - values) <= self.tolerance)[self.known].all())


class Judge(NamedTuple):
    """Whether residuals are small enough: each within the tolerance, or as a whole no worse than the noise."""

    tolerance: np.ndarray  # (rows, columns)
    variance: np.ndarray | None = None  # (columns,)

    def fits(self, residual: np.ndarray, where: np.ndarray) -> np.ndarray:
        """One answer for each column."""
        exact = ~((np.abs(residual) > self.tolerance) & where).any(axis=0)
        if self.variance is None:
            return exact
        return exact | ((residual**2 * where).sum(axis=0) <= (where.sum(axis=0) + SIGNIFICANT) * self.variance)


@dataclass(frozen=True, eq=False)
class Check:
    """The outcome for one term of one boundary."""

    boundary: str
    term: str
    status: Status
    differences: Sequence[Difference] = ()
    findings: Sequence[Finding] = ()
    labels: Sequence[str] = ()
    expected: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    recorded: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))


def float_tolerance(recorded: np.ndarray, gain: np.ndarray) -> np.ndarray:
    """Well above what float32 loses in either pipeline, and well below what a policy can feel."""
    return 1e-4 * np.abs(gain) + 1e-5 * np.abs(recorded).max(axis=0) + 1e-9


def listed(items: Sequence[str]) -> str:
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more


def picked(labels: Sequence[str], chosen: np.ndarray) -> tuple[str, ...]:
    return tuple(label for label, yes in zip(labels, chosen) if yes)


def uniform(values: np.ndarray, within: float = 2e-3) -> bool:
    return bool(np.ptp(values) <= within * np.abs(values).max())
