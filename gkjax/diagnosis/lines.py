"""The continuous half of an explanation: each column's gain, offset and clip levels."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gkjax.diagnosis.channel import Channel, Judge
from gkjax.diagnosis.regression import Moments, extremes, interior
from gkjax.diagnosis.structures import Structure

STATED, FLIPPED, FREE = range(3)  # what a column's gain may be
_MODES = ((STATED, False), (FLIPPED, False), (FREE, False), (STATED, True), (FLIPPED, True), (FREE, True))


class Binding(NamedTuple):
    """One reading of the contract's own numbers: y = gain * (x - pivot) + rest.

    A wrong gain may act before or after the offset, and a wrong order may or may not take the numbers along.
    """

    gain: np.ndarray
    pivot: np.ndarray
    rest: np.ndarray


class Line(NamedTuple):
    binding: Binding
    gain: np.ndarray
    shift: np.ndarray  # beyond the contract's offset
    gain_mode: np.ndarray
    shifted: np.ndarray  # the columns that need an offset of their own
    levels: np.ndarray  # (2, columns) the lowest and highest recorded values
    clipped: np.ndarray  # (2, columns) how many entries each level cut
    flat: np.ndarray  # the columns that never change
    thin: bool  # some column has no more distinct values than fitted numbers

    def at(self, x: np.ndarray | float) -> np.ndarray:
        return self.gain * (x - self.binding.pivot) + self.binding.rest + self.shift


def _bindings(channel: Channel, structure: Structure) -> list[Binding]:
    found, zero = {}, np.zeros(len(channel.labels))
    offset = channel.offset if structure.origin.added is None else zero
    pivot = -offset / np.where(channel.gain == 0, 1, channel.gain)
    for gains, offsets in itertools.product((np.arange(len(zero)), structure.columns), repeat=2):
        gain = channel.gain[gains]
        for binding in (Binding(gain, pivot[offsets], zero), Binding(gain, zero, offset[offsets])):
            found[(np.array(binding) + 0.0).tobytes()] = binding
    return list(found.values())


def _margin(structure: Structure, judge: Judge) -> np.ndarray:
    return judge.tolerance.max(axis=0) / structure.smoothing


def loose_residual(channel: Channel, structure: Structure, judge: Judge) -> tuple[np.ndarray, np.ndarray]:
    """What a free line leaves on the entries that no clip can have touched, and those entries."""
    free = interior(structure.y, structure.where, _margin(structure, judge))
    gain, offset = Moments.of(structure.x, structure.y, free).line(channel.gain, np.inf, np.inf)
    return (structure.y - gain * structure.x - offset) * structure.smoothing, free


def _distinct(x: np.ndarray, where: np.ndarray) -> np.ndarray:
    return where.any(axis=0) + (np.diff(np.sort(np.where(where, x, np.nan), axis=0), axis=0) > 1e-4).sum(axis=0)


def _lines(channel: Channel, structure: Structure, judge: Judge, binding: Binding, clip: bool) -> Iterator[Line]:
    """For each set of freedoms that is enough, the line on which every column takes the least it needs."""
    x, y, where, margin = structure.x - binding.pivot, structure.y, structure.where, _margin(structure, judge)
    levels = np.array(extremes(y, where))
    usable = interior(y, where, margin) if clip else where
    held_out = (np.arange(len(y)) % 3 == 2)[:, None] & (judge.variance is None)
    moments = Moments.of(x, y - binding.rest, usable & ~held_out)
    gains, shifts, fits = np.zeros((3, len(_MODES), y.shape[1]))
    for i, (mode, shifted) in enumerate(_MODES):
        prior = -binding.gain if mode == FLIPPED else binding.gain
        reach, slack = np.inf if mode == FREE else channel.gain_slack, np.inf if shifted else channel.offset_slack
        gains[i], shifts[i] = moments.line(prior, reach, slack)
        values = gains[i] * x + binding.rest + shifts[i]
        fits[i] = judge.fits((y - (np.clip(values, *levels) if clip else values)) * structure.smoothing, where)
    seen, columns = set(), np.arange(y.shape[1])
    for most, may_shift in _MODES:
        allowed = fits * np.array([mode <= most and shifted <= may_shift for mode, shifted in _MODES])[:, None]
        choice = allowed.argmax(axis=0)
        if allowed.any(axis=0).all() and choice.tobytes() not in seen:
            seen.add(choice.tobytes())
            gain, shift, (mode, own_offset) = (
                gains[choice, columns],
                shifts[choice, columns],
                np.array(_MODES)[choice].T,
            )
            values = gain * x + binding.rest + shift
            cut = np.array([values < levels[0] - margin, values > levels[1] + margin]) & where & clip
            flat, numbers = levels[1] - levels[0] <= margin, (mode == FREE) + own_offset
            thin = bool(((numbers > 0) & ~flat & (_distinct(x, usable) <= numbers)).any())
            yield Line(binding, gain, shift, mode, own_offset > 0, levels, cut.sum(axis=1), flat, thin)


def fit_lines(channel: Channel, structure: Structure, judge: Judge) -> Iterator[Line]:
    """Every line that reproduces the recorded signal. Without noise, a third of the rows is only tested on."""
    if judge.fits(*loose_residual(channel, structure, judge)).all():
        for binding, clip in itertools.product(_bindings(channel, structure), (False, True)):
            yield from _lines(channel, structure, judge, binding, clip)
