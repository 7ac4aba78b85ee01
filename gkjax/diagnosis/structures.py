"""The discrete half of an explanation: which signal was read, when, through which filter, in which order."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gkjax.diagnosis import regression
from gkjax.diagnosis.channel import DISCRETE, GENERAL, Channel, Difference, Origin, listed, picked

MAX_DELAY = 64  # steps
_EVERY_DELAY_TO = 8  # beyond it, only the lag that matches best is tried
_MIN_ROWS = 24
_SMOOTHING = (0.005, 0.999)

Budget = Callable[[], float]  # the cost of the best explanation so far


@dataclass(frozen=True, eq=False)
class Structure:
    """What is left to explain is y = clip(gain * x + offset), column by column, on the entries in `where`."""

    x: np.ndarray
    y: np.ndarray  # the recorded signal, with the filter undone
    where: np.ndarray
    origin: Origin
    columns: np.ndarray  # the origin's column that each one reads
    delay: int
    differences: tuple[Difference, ...]
    smoothing: float = 1.0

    @property
    def cost(self) -> float:
        return sum(difference.cost for difference in self.differences)

    def plus(self, difference: Difference | None, **changes: object) -> "Structure":
        return replace(self, differences=self.differences + ((difference,) if difference else ()), **changes)  # type: ignore[arg-type]


def _steps(count: int) -> str:
    return f"{count} step" + "s" * (count != 1)


def _delay(channel: Channel, delay: int) -> Difference | None:
    if delay == channel.delay:
        return None
    text = f"is {_steps(delay)} late" if delay >= 0 else "is 1 step early, as when a row is logged after the step"
    stated = f" where the contract has {channel.delay}" if channel.delay else ""
    return Difference("delay", text + stated, "delay_steps", size=delay)


def _delays(channel: Channel) -> list[int]:
    def error(lag: int) -> float:
        return float(np.abs(channel.recorded[lag:] - channel.expected[:-lag]).mean())

    longer = range(_EVERY_DELAY_TO + 1, min(MAX_DELAY + 1, len(channel.step) // 2))
    return list(dict.fromkeys([channel.delay, *range(_EVERY_DELAY_TO + 1), -1, *sorted(longer, key=error)[:1]]))


def _holds(channel: Channel) -> Iterator[tuple[int, Difference | None]]:
    """Every how many steps the signal may have been refreshed."""
    yield 1, None
    changed = channel.step[1:][np.diff(channel.recorded, axis=0).any(axis=1)]
    if (every := int(np.gcd.reduce(changed))) > 1:
        yield every, Difference("rate", f"is refreshed only every {every} steps", size=every)
    elif len(changed) and not every:
        yield int(channel.step.max()) + 1, Difference("unfilled", "keeps its first value for the whole episode")


def _timings(channel: Channel) -> list[Structure]:
    found, rows, own = [], np.arange(len(channel.step)), np.arange(len(channel.labels))
    for origin, delay, (every, held) in itertools.product(channel.origins, _delays(channel), _holds(channel)):
        age = delay + channel.step % every
        read = np.clip(rows - age, 0, rows[-1])
        usable = channel.known & (channel.step[read] == channel.step - age)
        if usable.sum() >= _MIN_ROWS:
            y = channel.recorded if origin.added is None else channel.recorded - origin.added
            where = np.broadcast_to(usable[:, None], y.shape)
            start = Structure(origin.values[read], y, where, origin, own, delay, origin.differences)
            found.append(start.plus(_delay(channel, delay)).plus(held))
    return sorted(found, key=lambda structure: structure.cost)


def _filter(channel: Channel, smoothing: float) -> Difference | None:
    if smoothing == channel.smoothing:
        return None
    if smoothing == 1:
        return Difference("filter", f"is not filtered, and the contract has {channel.smoothing:g}", "filter", size=1.0)
    text = f"is low-pass filtered, y += {smoothing:.3g} (x - y) at each step"
    stated = f", where the contract has {channel.smoothing:g}" if channel.smoothing < 1 else ""
    return Difference("filter", text + stated, "filter", GENERAL, size=smoothing)


def _filterings(channel: Channel, timed: Structure, budget: Budget) -> Iterator[Structure]:
    y, before = timed.y, np.roll(timed.y, 1, axis=0)
    where = timed.where & np.roll(timed.where, 1, axis=0) & (channel.step > 0)[:, None]
    where[0] = False
    free = regression.interior(y, timed.where, 0.0)
    unclipped, rows = where & free & np.roll(free, 1, axis=0), where[:, 0]
    candidates = [channel.smoothing, 1.0]
    if timed.cost + GENERAL <= budget() and rows.sum() >= _MIN_ROWS:
        sides = timed.x[rows], y[rows], before[rows]
        fitted = [regression.smoothing_by_column(*sides, unclipped[rows])]
        fitted += [regression.smoothing_of_mix(*sides)] if len(channel.labels) <= 3 else []
        for value in fitted:
            if _SMOOTHING[0] < value < _SMOOTHING[1] and all(abs(value - other) > 1e-6 for other in candidates):
                candidates.append(value)
    for smoothing in dict.fromkeys(candidates):
        filtered = timed.plus(_filter(channel, smoothing))
        if smoothing == 1:
            yield filtered
            continue
        filtered = replace(filtered, y=(y - (1 - smoothing) * before) / smoothing, where=where, smoothing=smoothing)
        yield filtered
        if (timed.where & ~free).sum() > 3 * y.shape[1] and unclipped.sum(axis=0).min() >= _MIN_ROWS:
            yield filtered.plus(_late_clip(channel, y, timed.where), where=unclipped)


def _late_clip(channel: Channel, y: np.ndarray, where: np.ndarray) -> Difference | None:
    """A clip after the filter. The rows on its plateau, and those just after them, say nothing more."""
    levels = np.array(regression.extremes(y, where))
    flat = ((y == levels[:, None]) & where).sum(axis=1) > 2
    if np.allclose(levels[flat], channel.bounds[flat], atol=1e-4):
        return None
    items = [f"{channel.labels[j]} at {levels[side, j]:.4g}" for side, j in np.argwhere(flat)]
    columns = picked(channel.labels, flat.any(axis=0))
    return Difference("clip", f"is clipped after the filter: {listed(items)}", "clip", GENERAL + DISCRETE / 4, columns)


def _permutation(channel: Channel, columns: np.ndarray) -> Difference | None:
    moved, labels = columns != np.arange(len(columns)), channel.labels
    if not moved.any():
        return None
    pairs = listed([f"{labels[j]} holds {labels[columns[j]]}" for j in np.flatnonzero(moved).tolist()])
    text = f"has {moved.sum()} of {len(columns)} columns out of place: {pairs}"
    copies = len(columns) - len(set(columns.tolist()))
    return Difference("permutation", text, "joints", DISCRETE + bool(copies) * GENERAL, picked(labels, moved))


def _rotation(matrix: np.ndarray) -> Difference:
    angle = float(np.degrees(np.arccos(np.clip((np.trace(matrix) - 1) / 2, -1, 1))))
    axis = np.linalg.svd(matrix - np.eye(3))[2][-1]
    axis = axis * (np.sign(axis @ (matrix.T - matrix)[[1, 2, 0], [2, 0, 1]]) or 1)
    about = ", ".join(f"{round(value, 2) + 0.0:g}" for value in axis)
    text = f"is rotated by a fixed {angle:.3g} degrees about ({about}), as by a sensor that is mounted askew"
    return Difference("frame", text, cost=GENERAL + DISCRETE / 4, size=angle)


def _mixings(channel: Channel, filtered: Structure, budget: Budget) -> Iterator[Structure]:
    yield filtered
    if filtered.cost + DISCRETE > budget():
        return
    x, y, width = filtered.x, filtered.y, len(channel.labels)
    margin = np.atleast_2d(channel.tolerance).max(axis=0) / filtered.smoothing
    free = regression.interior(y, filtered.where, margin)
    orders = [tuple(regression.match_columns(x, y, free, margin).tolist())]
    for order in dict.fromkeys(orders + (list(itertools.permutations(range(width))) if width <= 3 else [])):
        if moved := _permutation(channel, columns := np.array(order)):
            yield filtered.plus(moved, x=x[:, columns], columns=columns)
    for intercept in (False, True) if channel.spatial and filtered.cost + GENERAL <= budget() else ():
        if (matrix := regression.fit_rotation(x, y, free, intercept)) is not None:
            yield filtered.plus(_rotation(matrix), x=x @ matrix.T)


def structures(channel: Channel, budget: Budget) -> Iterator[Structure]:
    """Every combination of the stages that could still beat the best explanation so far, or tie with it."""
    for timed in _timings(channel):
        if timed.cost > budget():
            return
        for filtered in _filterings(channel, timed, budget):
            yield from (mixed for mixed in _mixings(channel, filtered, budget) if mixed.cost <= budget())
