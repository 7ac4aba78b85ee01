"""The discrete half of an explanation: which source was read, when, through which filter, and in which order.

Each stage of the search takes a hypothesis and yields its variations: first the source and the timing, then the
filter, then the order or rotation of the columns. A variation is skipped once it costs more than the best
explanation so far. `linear_fits` then fits the numbers that are left.
"""

import dataclasses
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from gkjax.core.findings import mismatches
from gkjax.core.findings.mismatches import DISCRETE_COST, FITTED_COST, Mismatch
from gkjax.diagnosis.verify import regression
from gkjax.diagnosis.verify.signals import RecordedSignal, SignalSource, labels_where

MAX_DELAY_STEPS = 64
_SHORT_DELAY_STEPS = 8  # every delay up to this is tried; of the longer ones, only the one that matches best
_MIN_ROWS = 24
_CLEARLY_LATE = 0.2  # of the squared error at the stated delay
_MIN_SMOOTHING = 0.005
_MAX_SMOOTHING = 0.999
_MAX_NARROW_WIDTH = 3  # with so few columns, every order and any mixing of them is tried
_MAX_CLOCK_WIDTH = 8
_MIN_PLATEAU_ROWS = 3

# Returns the cost of the best explanation so far, which falls as the search goes on.
CostLimit = Callable[[], float]


@dataclass(frozen=True, eq=False)
class Hypothesis:
    """A choice for each discrete stage. What is left to explain is y = clip(scale * x + offset), column by column.

    Attributes:
        x: The source, delayed and with its columns arranged as the hypothesis says.
        y: The recorded signal, with the filter undone.
        where: The entries on which that equation must hold.
        source: The raw signal that was read.
        columns: The source's column that each recorded column reads.
        delay: The delay in steps.
        mismatches: How these choices depart from the contract.
        smoothing: The low-pass filter's share of the new value, which is 1 for no filter.
    """

    x: np.ndarray
    y: np.ndarray
    where: np.ndarray
    source: SignalSource
    columns: np.ndarray
    delay: int
    mismatches: tuple[Mismatch, ...]
    smoothing: float = 1.0

    @property
    def cost(self) -> float:
        """The total cost of its mismatches."""
        return sum(mismatch.cost for mismatch in self.mismatches)

    def varied(self, mismatch: Mismatch | None, **changes: Any) -> "Hypothesis":
        """Return a copy with these changes, and with one more mismatch unless that is None."""
        found = self.mismatches if mismatch is None else (*self.mismatches, mismatch)
        return dataclasses.replace(self, mismatches=found, **changes)


def hypotheses(signal: RecordedSignal, cost_limit: CostLimit) -> Iterator[Hypothesis]:
    """Yield every hypothesis that could still beat the best explanation so far, or tie with it."""
    for timed in _timings(signal):
        if timed.cost > cost_limit():
            return
        for filtered in _filters(signal, timed, cost_limit):
            for arranged in _arrangements(signal, filtered, cost_limit):
                if arranged.cost <= cost_limit():
                    yield arranged


def _timings(signal: RecordedSignal) -> list[Hypothesis]:
    """Return each source under each delay and refresh period, the cheapest first."""
    step = signal.episode_step
    columns = np.arange(len(signal.labels))
    found = []
    for source, delay, (period, held) in itertools.product(signal.sources, _delays(signal), _refresh_periods(signal)):
        read_row, same_episode = signal.rows_before(delay + step % period)
        usable = signal.known & same_episode
        if usable.sum() < _MIN_ROWS:
            continue
        y = source.without_baseline(signal.recorded)
        where = np.broadcast_to(usable[:, None], y.shape)
        late = None if delay == signal.stages.delay else mismatches.delay(delay, signal.stages.delay)
        hypothesis = Hypothesis(source.values[read_row], y, where, source, columns, delay, source.mismatches)
        found.append(hypothesis.varied(late).varied(held))
    found += _delayed_by_column(signal)
    return sorted(found, key=lambda hypothesis: hypothesis.cost)


def _delayed_by_column(signal: RecordedSignal) -> Iterator[Hypothesis]:
    """Yield the contract's source with a delay for each column, if some columns clearly have another than the rest."""
    source = signal.sources[0]
    y = source.without_baseline(signal.recorded)
    read_rows, recorded = map(np.array, zip(*map(signal.rows_before, range(_SHORT_DELAY_STEPS + 1))))
    where = np.broadcast_to((signal.known & recorded.all(axis=0))[:, None], y.shape)
    stated = signal.stages.delay
    if where[:, 0].sum() < _MIN_ROWS or stated > _SHORT_DELAY_STEPS:
        return
    errors = np.array([np.diag(regression.pairwise_errors(source.values[rows], y, where)) for rows in read_rows])
    delays = np.where(errors.min(axis=0) < _CLEARLY_LATE * errors[stated], errors.argmin(axis=0), stated)
    if np.ptp(delays):
        columns = np.arange(len(delays))
        late = mismatches.column_delays(labels_where(signal.labels, delays != stated), delays[delays != stated])
        yield Hypothesis(source.values[read_rows[delays].T, columns], y, where, source, columns, 0, (late,))


def _delays(signal: RecordedSignal) -> list[int]:
    """Return the delays to try, with the contract's first. A delay of -1 is a row that was logged after its step."""

    def mean_error(delay: int) -> float:
        return float(np.abs(signal.recorded[delay:] - signal.expected[:-delay]).mean())

    delays = [signal.stages.delay, *range(_SHORT_DELAY_STEPS + 1), -1]
    long_delays = range(_SHORT_DELAY_STEPS + 1, min(MAX_DELAY_STEPS + 1, len(signal.recorded) // 2))
    if long_delays:
        delays.append(min(long_delays, key=mean_error))
    return list(dict.fromkeys(delays))


def _refresh_periods(signal: RecordedSignal) -> Iterator[tuple[int, Mismatch | None]]:
    """Yield each number of steps that the signal may be held for, from the steps on which it changes."""
    yield 1, None
    changes = np.diff(signal.recorded, axis=0).any(axis=1)
    change_steps = signal.episode_step[1:][changes & (signal.rows_before(1)[1] | (signal.episode_step == 0))[1:]]
    if not signal.rows_before(1)[1].any():
        return
    period = int(np.gcd.reduce(change_steps))
    if period > 1:
        yield period, mismatches.refreshed_every(period)
    elif period == 0 and len(change_steps):  # it changes only at resets
        yield int(signal.episode_step.max()) + 1, mismatches.NEVER_REFRESHED


def _filters(signal: RecordedSignal, timed: Hypothesis, cost_limit: CostLimit) -> Iterator[Hypothesis]:
    """Yield the hypothesis under the contract's filter, under none, and under any that can be fitted."""
    y = timed.y
    previous_y = np.roll(y, 1, axis=0)
    # Undoing a filter takes the row before, so that row must be usable too and in the same episode.
    where = timed.where & np.roll(timed.where, 1, axis=0) & signal.rows_before(1)[1][:, None]
    where[0] = False
    unclipped = regression.unclipped(y, timed.where, 0.0)
    both_unclipped = where & unclipped & np.roll(unclipped, 1, axis=0)

    stated = signal.stages.smoothing
    smoothings = [stated, 1.0]
    rows = where[:, 0]
    if timed.cost + FITTED_COST <= cost_limit() and rows.sum() >= _MIN_ROWS:
        for estimate in _estimate_smoothings(timed.x[rows], y[rows], previous_y[rows], both_unclipped[rows]):
            is_new = all(abs(estimate - other) > 1e-6 for other in smoothings)
            if is_new and _MIN_SMOOTHING < estimate < _MAX_SMOOTHING / (1 + signal.skew):  # skew mimics a mild filter
                smoothings.append(estimate)

    for smoothing in dict.fromkeys(smoothings):
        mismatch = None if smoothing == stated else mismatches.low_pass_filter(smoothing, stated)
        if smoothing == 1:
            yield timed.varied(mismatch)
            continue
        unfiltered = (y - (1 - smoothing) * previous_y) / smoothing
        filtered = timed.varied(mismatch, y=unfiltered, where=where, smoothing=smoothing)
        yield filtered
        # After a filter, a plateau can only come from a later clip. Its rows and the next ones then say nothing.
        has_plateau = (timed.where & ~unclipped).sum() > _MIN_PLATEAU_ROWS * y.shape[1]
        if has_plateau and both_unclipped.sum(axis=0).min() >= _MIN_ROWS:
            yield filtered.varied(_clip_after_filter(signal, timed), where=both_unclipped)


def _estimate_smoothings(x: np.ndarray, y: np.ndarray, previous_y: np.ndarray, where: np.ndarray) -> list[float]:
    estimates = [regression.smoothing_by_column(x, y, previous_y, where)]
    if y.shape[1] <= _MAX_NARROW_WIDTH:
        estimates.append(regression.smoothing_of_mix(x, y, previous_y))
    return estimates


def _clip_after_filter(signal: RecordedSignal, timed: Hypothesis) -> Mismatch | None:
    """Return the mismatch of a clip that follows the filter, or None if its levels are the contract's."""
    levels = regression.column_extremes(timed.y, timed.where)
    at_level = (timed.y == levels[:, None]) & timed.where
    plateau = at_level.sum(axis=1) >= _MIN_PLATEAU_ROWS
    if np.allclose(levels[plateau], signal.stages.bounds[plateau], atol=1e-4):
        return None
    found = [(signal.labels[column], levels[side, column]) for side, column in np.argwhere(plateau)]
    return mismatches.column_clips(labels_where(signal.labels, plateau.any(axis=0)), found, after_filter=True)


def _arrangements(signal: RecordedSignal, filtered: Hypothesis, cost_limit: CostLimit) -> Iterator[Hypothesis]:
    """Yield the hypothesis with its columns in place, in other orders, and rotated."""
    yield filtered
    if filtered.cost + DISCRETE_COST > cost_limit():
        return
    x = filtered.x
    y = filtered.y
    margin = np.atleast_2d(signal.tolerance).max(axis=0) / filtered.smoothing
    unclipped = regression.unclipped(y, filtered.where, margin)

    in_place = tuple(range(len(signal.labels)))
    orders = [tuple(regression.match_columns(x, y, unclipped, margin).tolist())]
    if len(in_place) <= _MAX_NARROW_WIDTH:
        orders += itertools.permutations(in_place)
    elif len(in_place) <= _MAX_CLOCK_WIDTH:  # a clock's waves are each other's negatives, so any line fits several
        gaps = np.abs(y[:, :, None] - (x * signal.stages.scale)[:, None]) * filtered.where[:, :, None]
        orders.append(tuple(gaps.sum(axis=0).argmin(axis=1).tolist()))
    for order in dict.fromkeys(orders):
        if order != in_place:
            columns = np.array(order)
            yield filtered.varied(mismatches.permutation(signal.labels, columns), x=x[:, columns], columns=columns)

    if signal.from_imu and filtered.cost + FITTED_COST <= cost_limit():
        for with_offset in (False, True):
            rotation = regression.fit_rotation(x, y, unclipped, with_offset)
            if rotation is not None:
                yield filtered.varied(mismatches.fixed_rotation(*_angle_and_axis(rotation)), x=x @ rotation.T)


def _angle_and_axis(rotation: np.ndarray) -> tuple[float, np.ndarray]:
    """Return a rotation matrix's angle in degrees, and the unit axis that it turns vectors about."""
    cosine = np.clip((np.trace(rotation) - 1) / 2, -1, 1)
    axis = np.linalg.svd(rotation - np.eye(3))[2][-1]  # the direction that it leaves unchanged
    skew = (rotation.T - rotation)[[1, 2, 0], [2, 0, 1]]
    if axis @ skew < 0:
        axis = -axis
    return float(np.degrees(np.arccos(cosine))), axis
