"""A recorded signal beside what the contract says it should be. This is what the search for an explanation takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gkjax.contract.pipeline import Stages
from gkjax.core.findings.mismatches import Mismatch


class SignalSource(NamedTuple):
    """A raw signal that the recorded one may have been computed from.

    Attributes:
        values: The raw signal, `(rows, columns)`.
        mismatches: What is wrong if the recorded code used this source. The contract's own source has none.
        baseline: A signal that is added last, in place of the offset, as the joint position is to a relative action.
    """

    values: np.ndarray
    mismatches: tuple[Mismatch, ...] = ()
    baseline: np.ndarray | None = None

    def without_baseline(self, recorded: np.ndarray) -> np.ndarray:
        """Return the part of a recorded signal that comes from `values`."""
        return recorded if self.baseline is None else recorded - self.baseline


@dataclass(frozen=True, eq=False)
class RecordedSignal:
    """One observation term, the actions or the joint targets, as recorded and as the contract would compute them.

    Attributes:
        labels: The joint or axis of each column.
        recorded: What the trace holds, `(rows, columns)`.
        expected: What the contract gives for the same inputs.
        sources: The raw signals that it may have been computed from, with the contract's own first.
        stages: What the contract does to its own source.
        episode_step: The steps since the last reset, on each row.
        known: The rows that are judged.
        tolerance: The largest difference that is no mismatch. It broadcasts to `recorded`.
        scale_slack: How far each column's scale may be off because the config rounds it.
        offset_slack: The same for each column's offset.
        start: How the contract's delay line and filter begin an episode: `repeat` or `rest`.
        from_imu: Whether it is a vector that the mounting of a sensor can rotate.
        noise: The half-width of the noise that the trace says was added, before the scale.
        ticks: The policy steps since the first row, which jump where rows were lost. None is a step for each row.
        skew: How far it may be off because its source was logged at another moment, as a share of its change in a step.
        from_sensor: Whether its source goes on changing between rows, so that it can be late by a part of a step.
        default_pose: The default angle of each column's joint, if its columns are joints.
    """

    labels: Sequence[str]
    recorded: np.ndarray
    expected: np.ndarray
    sources: Sequence[SignalSource]
    stages: Stages
    episode_step: np.ndarray
    known: np.ndarray
    tolerance: np.ndarray
    scale_slack: np.ndarray
    offset_slack: np.ndarray
    start: str = "repeat"
    from_imu: bool = False
    noise: float = 0.0
    ticks: np.ndarray | None = None
    skew: float = 0.0
    from_sensor: bool = False
    default_pose: np.ndarray | None = None

    def rows_before(self, age: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
        """Return the row that is `age` steps before each row, and whether it was recorded in the same episode."""
        step = self.episode_step
        ticks = np.arange(len(step)) if self.ticks is None else self.ticks
        rows = np.minimum(np.searchsorted(ticks, ticks - age), len(step) - 1)
        return rows, (ticks[rows] == ticks - age) & (step[rows] == step - age) & self.known[rows]

    def matches(self, values: np.ndarray) -> bool:
        """Return whether `values` are within the tolerance of the recorded ones, on every row that is judged."""
        close = np.abs(self.recorded - values) <= self.tolerance
        return bool(close[self.known].all())


def float32_tolerance(recorded: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return a tolerance for each column that is well above float32's error, and well below what a policy feels."""
    return 1e-4 * np.abs(scale) + 1e-5 * np.abs(recorded).max(axis=0) + 1e-9


def rounding_tolerance(
    recorded: np.ndarray, expected: np.ndarray, own_error: np.ndarray | float, source_error: np.ndarray | float
) -> np.ndarray:
    """Return a tolerance for each column for the rounding of a signal and of its source, which is already scaled.

    A scale that is too large magnifies the source's rounding, and undoing a filter doubles the signal's own.
    """
    magnified = np.clip(recorded.std(axis=0) / (expected.std(axis=0) + 1e-12), 1, 100)
    return np.asarray(2.5 * own_error + 1.5 * magnified * source_error)


def labels_where(labels: Sequence[str], chosen: np.ndarray) -> tuple[str, ...]:
    """Return the labels of the columns where `chosen` is true."""
    return tuple(label for label, is_chosen in zip(labels, chosen) if is_chosen)


def all_alike(values: np.ndarray, within: float = 2e-3) -> bool:
    """Return whether the values agree to within a share of the largest."""
    return bool(np.ptp(values) <= within * np.abs(values).max())


def ratios(found: np.ndarray, stated: np.ndarray) -> np.ndarray:
    """Return `found / stated`, with NaN where `stated` is zero."""
    return found / np.where(stated == 0, np.nan, stated)
