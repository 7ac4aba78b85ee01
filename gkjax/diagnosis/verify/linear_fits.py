"""The continuous half of an explanation: each column's scale, offset and clip levels, and how they are wrong."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from gkjax.core.findings import mismatches
from gkjax.core.findings.diagnosis import SIGNAL_ROUNDED
from gkjax.core.findings.mismatches import Mismatch
from gkjax.core.result import Finding
from gkjax.diagnosis.config_fields import differ_by_one_factor
from gkjax.diagnosis.verify.hypotheses import Hypothesis
from gkjax.diagnosis.verify.regression import ColumnMoments, FitCriterion, column_extremes, unclipped
from gkjax.diagnosis.verify.signals import RecordedSignal, all_alike, labels_where, ratios

_MIN_CLIPPED_VALUES = 3  # fewer could be any glitch
_NEAR = 2e-4  # two levels or scales that are this close are the same
_DISTINCT = 1e-4  # two values of a source that are this far apart are different

# What a column's scale may be: the contract's, its negative, or any number.
_STATED, _FLIPPED, _FITTED = range(3)
# The models of one column, from the simplest up: what its scale may be, and whether it has an offset of its own.
_SCALE_KINDS = np.array([_STATED, _FLIPPED, _FITTED, _STATED, _FLIPPED, _FITTED])
_OFFSET_FITTED = np.array([False, False, False, True, True, True])


class StatedLine(NamedTuple):
    """One way to apply the contract's own numbers to each column: y = scale * (x - offset_before) + offset_after.

    There are several, because a wrong scale may act before or after the offset, and columns that are in the wrong
    order may or may not take their numbers along.
    """

    scale: np.ndarray
    offset_before: np.ndarray
    offset_after: np.ndarray


class LinearFit(NamedTuple):
    """A line for each column that reproduces the recorded signal.

    Attributes:
        stated: The contract's numbers that it starts from.
        scale: Each column's scale.
        shift: Each column's offset beyond the contract's.
        scale_fitted: The columns that need a scale of their own.
        shift_fitted: The columns that need an offset of their own.
        levels: Each column's lowest and highest recorded value, as `(2, columns)`.
        clipped: How many values each of those levels cut.
        constant: The columns that never change.
        underdetermined: Whether some column has no more distinct values than fitted numbers.
    """

    stated: StatedLine
    scale: np.ndarray
    shift: np.ndarray
    scale_fitted: np.ndarray
    shift_fitted: np.ndarray
    levels: np.ndarray
    clipped: np.ndarray
    constant: np.ndarray
    underdetermined: bool

    def predict(self, x: np.ndarray | float) -> np.ndarray:
        """Return the value of each column's line, before any clip."""
        return self.scale * (x - self.stated.offset_before) + self.stated.offset_after + self.shift


def fit_lines(signal: RecordedSignal, hypothesis: Hypothesis, criterion: FitCriterion) -> Iterator[LinearFit]:
    """Yield every fit that reproduces the recorded signal under a hypothesis."""
    residual, where = free_line_residual(signal, hypothesis, criterion)
    if not criterion.accepts(residual, where).all():
        return
    for stated in _stated_lines(signal, hypothesis):
        for with_clip in (False, True):
            yield from _fits(signal, hypothesis, criterion, stated, with_clip)


def free_line_residual(
    signal: RecordedSignal, hypothesis: Hypothesis, criterion: FitCriterion
) -> tuple[np.ndarray, np.ndarray]:
    """Fit any scale and offset to the entries that no clip can have touched. Return the residual and those entries."""
    where = unclipped(hypothesis.y, hypothesis.where, _margin(hypothesis, criterion))
    scale, offset = ColumnMoments.of(hypothesis.x, hypothesis.y, where).fit_line(signal.stages.scale)
    return (hypothesis.y - scale * hypothesis.x - offset) * hypothesis.smoothing, where


def _margin(hypothesis: Hypothesis, criterion: FitCriterion) -> np.ndarray:
    """Return each column's tolerance on `hypothesis.y`, in which undoing the filter has magnified any error."""
    return criterion.tolerance.max(axis=0) / hypothesis.smoothing


def _stated_lines(signal: RecordedSignal, hypothesis: Hypothesis) -> list[StatedLine]:
    """Return the distinct ways to apply the contract's numbers."""
    stages = signal.stages
    zero = np.zeros(len(signal.labels))
    offset_after = stages.offset if hypothesis.source.baseline is None else zero
    offset_before = -offset_after / np.where(stages.scale == 0, 1, stages.scale)
    orders = (np.arange(len(zero)), hypothesis.columns)

    distinct = {}
    for scale_order, offset_order in itertools.product(orders, orders):
        scale = stages.scale[scale_order]
        scaled_last = StatedLine(scale, offset_before[offset_order], zero)
        scaled_first = StatedLine(scale, zero, offset_after[offset_order])
        for line in (scaled_last, scaled_first):
            key = (np.array(line) + 0.0).tobytes()  # adding 0 turns -0 into 0
            distinct[key] = line
    return list(distinct.values())


def _fits(
    signal: RecordedSignal, hypothesis: Hypothesis, criterion: FitCriterion, stated: StatedLine, with_clip: bool
) -> Iterator[LinearFit]:
    """Fit each model to each column, and yield the fits in which every column takes the simplest one that it can."""
    x = hypothesis.x - stated.offset_before
    y = hypothesis.y
    where = hypothesis.where
    margin = _margin(hypothesis, criterion)
    levels = column_extremes(y, where)
    usable = unclipped(y, where, margin) if with_clip else where
    # Without noise, every third row is left out of the fit, and so tests it.
    held_out = (np.arange(len(y)) % 3 == 2)[:, None] & (criterion.variance is None)
    moments = ColumnMoments.of(x, y - stated.offset_after, usable & ~held_out)

    shape = (len(_SCALE_KINDS), y.shape[1])
    scales = np.zeros(shape)
    shifts = np.zeros(shape)
    accepted = np.zeros(shape, bool)
    for model, (scale_kind, offset_fitted) in enumerate(zip(_SCALE_KINDS, _OFFSET_FITTED)):
        scales[model], shifts[model] = moments.fit_line(
            prior=-stated.scale if scale_kind == _FLIPPED else stated.scale,
            scale_range=np.inf if scale_kind == _FITTED else signal.scale_slack,
            offset_range=np.inf if offset_fitted else signal.offset_slack,
        )
        predicted = scales[model] * x + stated.offset_after + shifts[model]
        if with_clip:
            predicted = np.clip(predicted, *levels)
        accepted[model] = criterion.accepts((y - predicted) * hypothesis.smoothing, where)

    columns = np.arange(y.shape[1])
    constant = levels[1] - levels[0] <= margin
    for models in _simplest_models(accepted):
        scale = scales[models, columns]
        shift = shifts[models, columns]
        scale_fitted = _SCALE_KINDS[models] == _FITTED
        shift_fitted = _OFFSET_FITTED[models]
        predicted = scale * x + stated.offset_after + shift
        beyond_levels = np.array([predicted < levels[0] - margin, predicted > levels[1] + margin])
        clipped = (beyond_levels & where & with_clip).sum(axis=1)
        fitted_numbers = scale_fitted.astype(int) + shift_fitted
        too_few_values = (fitted_numbers > 0) & ~constant & (_distinct_values(x, usable) <= fitted_numbers)
        yield LinearFit(
            stated, scale, shift, scale_fitted, shift_fitted, levels, clipped, constant, bool(too_few_values.any())
        )


def _simplest_models(accepted: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the distinct choices of a model for each column, given which `(models, columns)` fit.

    Each model in turn is the most that a column may have. Each column then takes the simplest that fits it.
    """
    seen = set()
    for freest_scale, offset_allowed in zip(_SCALE_KINDS, _OFFSET_FITTED):
        permitted = (freest_scale >= _SCALE_KINDS) & (offset_allowed | ~_OFFSET_FITTED)
        possible = accepted & permitted[:, None]
        models = possible.argmax(axis=0)
        if possible.any(axis=0).all() and models.tobytes() not in seen:
            seen.add(models.tobytes())
            yield models


def _distinct_values(x: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Count the distinct values in each column."""
    in_order = np.sort(np.where(where, x, np.nan), axis=0)
    return where.any(axis=0) + (np.diff(in_order, axis=0) > _DISTINCT).sum(axis=0)


def name_mismatches(signal: RecordedSignal, hypothesis: Hypothesis, fit: LinearFit) -> list[Mismatch]:
    """Return how a fit departs from the contract, as the mistakes that a user would name."""
    stuck = _stuck_columns(hypothesis, fit)
    moving = ~stuck
    found = [
        _unfilled(signal, fit, stuck),
        _sign(signal, fit, moving),
        _scale(signal, fit, moving),
        _offset(signal, fit, moving),
        _clip(signal, fit, moving),
    ]
    return [mismatch for mismatch in found if mismatch is not None]


def scale_mismatch(labels: Sequence[str], found: np.ndarray, stated: np.ndarray, wrong: np.ndarray) -> Mismatch:
    """Return the mismatch of the scales that are `wrong`, as one factor on the whole signal where that is fair."""
    factors = ratios(found[wrong], stated[wrong])
    within = 0.1 if np.ptp(stated) else 2e-3  # unequal scales are rounded unequally, which spreads their factors
    if wrong.all() and all_alike(factors, within):
        return mismatches.common_scale(float(np.median(factors)), all_alike(factors), found, stated)
    columns = labels_where(labels, wrong)
    return mismatches.column_scales(columns, found[wrong], stated[wrong], factors, all_alike(factors))


def _stuck_columns(hypothesis: Hypothesis, fit: LinearFit) -> np.ndarray:
    """Return the columns that are constant where they should move, but not those that rest on a clip level."""
    level = fit.levels[0]
    is_zero = np.abs(level) < _NEAR
    cut = fit.clipped > 0
    cut_below, cut_above = cut

    clip_levels = np.abs(fit.levels[cut & ~fit.constant])
    at_anothers_clip = (np.abs(np.abs(level)[:, None] - clip_levels) < _NEAR).any(axis=1)
    cut_towards_zero = np.where(level > 0, cut_above & ~cut_below, cut_below & ~cut_above) & (np.abs(level) > _NEAR)
    source_moves = np.ptp(hypothesis.x[hypothesis.where.any(axis=1)], axis=0) > _NEAR
    suppressed = fit.scale_fitted | cut_below | cut_above
    return fit.constant & suppressed & (source_moves | is_zero) & ~at_anothers_clip & ~cut_towards_zero


def _unfilled(signal: RecordedSignal, fit: LinearFit, stuck: np.ndarray) -> Mismatch | None:
    if not stuck.any():
        return None
    columns = labels_where(signal.labels, stuck)
    values = fit.levels[0][stuck]
    whole_signal = bool(fit.constant.all())
    if np.abs(values).max() < _NEAR:
        return mismatches.always_zero(columns, whole_signal)
    return mismatches.never_changes(columns, values, whole_signal)


def _sign(signal: RecordedSignal, fit: LinearFit, moving: np.ndarray) -> Mismatch | None:
    flipped = moving & (fit.scale * fit.stated.scale < 0)
    if not flipped.any():
        return None
    return mismatches.opposite_sign(() if flipped.all() else labels_where(signal.labels, flipped))


def _scale(signal: RecordedSignal, fit: LinearFit, moving: np.ndarray) -> Mismatch | None:
    found = np.abs(fit.scale)
    stated = np.abs(fit.stated.scale)
    wrong = moving & (fit.scale_fitted | differ_by_one_factor(found, stated))
    return scale_mismatch(signal.labels, found, stated, wrong) if wrong.any() else None


def _offset(signal: RecordedSignal, fit: LinearFit, moving: np.ndarray) -> Mismatch | None:
    shifted = moving & fit.shift_fitted
    if not shifted.any():
        return None
    shifts = fit.shift[shifted]
    through_origin = np.abs(fit.predict(0.0)[~fit.constant]).max(initial=0) < _NEAR
    is_default_pose = bool(signal.stages.offset.any() and through_origin)
    if signal.default_pose is not None and not is_default_pose and np.count_nonzero(signal.default_pose) > 1:
        pose = signal.default_pose * fit.stated.scale
        for sign in (-1, 1):
            if (np.abs(fit.shift - sign * pose) <= 0.02 * np.abs(pose).max())[moving].all():
                return mismatches.default_pose_applied(labels_where(signal.labels, shifted), shifts, sign)
    return mismatches.offset(labels_where(signal.labels, shifted), shifts, all_alike(shifts), is_default_pose)


def _clip(signal: RecordedSignal, fit: LinearFit, moving: np.ndarray) -> Mismatch | None:
    """Name a clip that the contract lacks, or one of the contract's that the recorded values go beyond."""
    stages = signal.stages
    # The contract's levels count both as they stand and as a wrong scale or offset would move them.
    with np.errstate(invalid="ignore", divide="ignore"):
        moved_bounds = np.sort(fit.predict((stages.bounds - stages.offset) / stages.scale), axis=0)
    gap = fit.levels - np.array([stages.bounds, moved_bounds])  # (as stated or moved, low or high, columns)
    near = np.maximum(_NEAR * (1 + np.abs(fit.levels)), np.atleast_2d(signal.tolerance).min(axis=0))
    cut = (fit.clipped > 0) & moving
    at_other_level = (np.abs(gap) > near).all(axis=0)
    if (cut & at_other_level).any():
        return _unstated_clip(signal, fit, cut)

    outwards = np.array([[-1], [1]])
    beyond = (gap * outwards > near).all(axis=0) & moving
    if beyond.any():
        return mismatches.clip_missing(labels_where(signal.labels, beyond.any(axis=0)))
    return None


def _unstated_clip(signal: RecordedSignal, fit: LinearFit, cut: np.ndarray) -> Mismatch:
    """Name the clip that acts at the levels `cut`, as one level for all columns if there is one."""
    columns = labels_where(signal.labels, np.asarray(cut.any(axis=0)))
    count = int(fit.clipped[cut].sum())
    if count < _MIN_CLIPPED_VALUES:
        return mismatches.too_few_clipped(columns, count)
    levels = np.abs(fit.levels[cut])
    if all_alike(levels):
        return mismatches.common_clip(columns, float(levels[0]), count, before_scale=False)
    unscaled_levels = np.abs(ratios(fit.levels - fit.predict(0.0), fit.scale))[cut]
    if all_alike(unscaled_levels):
        return mismatches.common_clip(columns, float(unscaled_levels[0]), count, before_scale=True)
    found = [(signal.labels[column], fit.levels[side, column]) for side, column in np.argwhere(cut)]
    return mismatches.column_clips(columns, found)


def rounding_findings(term: str, signal: RecordedSignal, fit: LinearFit) -> list[Finding]:
    """Report the numbers that agree with the contract only within an export's rounding, the furthest first."""
    stated = fit.stated.scale
    error = np.abs(fit.scale - stated)
    relative_error = np.where(error <= signal.scale_slack, error / (np.abs(stated) + 1e-12), 0)
    scales = [
        (signal.labels[column], fit.scale[column], stated[column])
        for column in np.argsort(-relative_error)
        if relative_error[column] > _NEAR
    ]
    shifted = (np.abs(fit.shift) > _NEAR) & ~fit.shift_fitted & ~fit.constant
    offsets = list(zip(labels_where(signal.labels, shifted), fit.shift[shifted]))
    if not scales and not offsets:
        return []
    return [SIGNAL_ROUNDED(term=term, scales=scales, offsets=offsets)]
