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

    def matches(self, values: np.ndarray) -> bool:
        """Return whether `values` are within the tolerance of the recorded ones, on every row that is judged."""
        close = np.abs(self.recorded - values) <= self.tolerance
        return bool(close[self.known].all())


def float32_tolerance(recorded: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """Return a tolerance for each column that is well above float32's error, and well below what a policy feels."""
    return 1e-4 * np.abs(scale) + 1e-5 * np.abs(recorded).max(axis=0) + 1e-9


def labels_where(labels: Sequence[str], chosen: np.ndarray) -> tuple[str, ...]:
    """Return the labels of the columns where `chosen` is true."""
    return tuple(label for label, is_chosen in zip(labels, chosen) if is_chosen)


def all_alike(values: np.ndarray, within: float = 2e-3) -> bool:
    """Return whether the values agree to within a share of the largest."""
    return bool(np.ptp(values) <= within * np.abs(values).max())


def ratios(found: np.ndarray, stated: np.ndarray) -> np.ndarray:
    """Return `found / stated`, with NaN where `stated` is zero."""
    return found / np.where(stated == 0, np.nan, stated)
