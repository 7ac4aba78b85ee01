"""Finding the simplest explanation of a recorded signal, or saying why there is none.

A signal is modelled as one chain, in which any stage may be wrong:

    source -> column order or rotation -> scale -> offset -> clip -> low-pass filter -> delay

`hypotheses` enumerates the discrete choices, and `linear_fits` fits the numbers. Of the chains that reproduce the
signal, the one whose mismatches cost least is named. Nothing is named where two different ones tie.
"""

import itertools
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gkjax.contract.pipeline import low_pass
from gkjax.core.findings import diagnosis as findings
from gkjax.core.findings import mismatches
from gkjax.core.findings.logs import LOGGED_NOISE, STEPS_LACKING
from gkjax.core.findings.mismatches import UNEXPLAINED, Mismatch
from gkjax.core.result import Finding
from gkjax.diagnosis.verdict import CheckStatus
from gkjax.diagnosis.verify.checks import BoundaryCheck
from gkjax.diagnosis.verify.hypotheses import Hypothesis, hypotheses
from gkjax.diagnosis.verify.linear_fits import (
    LinearFit,
    fit_lines,
    free_line_residual,
    name_mismatches,
    rounding_findings,
)
from gkjax.diagnosis.verify.regression import SIGNIFICANT, FitCriterion, is_white_noise, mean_square
from gkjax.diagnosis.verify.signals import RecordedSignal, labels_where

MAX_COST = 7.0  # about five mistakes in one signal; with enough of them anything can be fitted
_MAX_COST_WITH_NOISE = 2.0  # under noise, one mistake is all that can be told from its neighbours
_NOISE_ALLOWANCE = 1.2  # a standard deviation of up to this many stated half-widths is the stated noise
_MOST_PERSISTENCE = 0.25  # the correlation of noise from one row to the next
_ABOUT_AS_WELL = 1.8  # times the least squared error
_LONGEST_PART_DELAY = 4  # steps
_FEWEST_ROWS = 50
# The share of the squared error that may be left once two rows are mixed. A sensor's path between them is not straight.
_LEFT_BY_A_SENSOR = 0.45
_LEFT_BY_A_BLEND = 1e-3
_MAX_NOISE_SHARE = 0.8  # of the recorded variance; with more, the signal is lost in the noise


class Explanation(NamedTuple):
    """A set of mismatches that reproduces a recorded signal, with its fitted numbers and its total cost."""

    mismatches: tuple[Mismatch, ...]
    fit: LinearFit
    cost: float


def check_signal(boundary: str, term: str, signal: RecordedSignal) -> BoundaryCheck:
    """Check whether a signal is as the contract says, and if it is not, find out why."""
    if not signal.known.any():
        return BoundaryCheck(boundary, term, "open", findings=[STEPS_LACKING(term=term)])
    status: CheckStatus = "pass"
    wrong: list[Mismatch] = []
    notes: list[Finding] = []
    logged_noise = _logged_noise(signal)
    if logged_noise:
        notes = [LOGGED_NOISE(term=term, size=logged_noise)]
    elif not signal.matches(signal.expected):
        best, noise_variance = _search_loosely(signal) if signal.skew else _search(signal)
        wrong = _conclude(signal, best, noise_variance)
        if not best or noise_variance is not None:
            wrong = _late_within_a_step(signal) or wrong
        if noise_variance is not None and not signal.skew:
            status, noise_finding = _judge_noise(boundary, term, signal, noise_variance)
            if not wrong or (wrong[0].pattern != UNEXPLAINED and best and tuple(wrong) == best[0].mismatches):
                notes = [noise_finding]
        elif len(best) == 1 and noise_variance is None:
            notes = rounding_findings(term, signal, best[0].fit)
    return BoundaryCheck(
        boundary,
        term,
        "fail" if wrong else status,
        wrong,
        notes,
        signal.labels,
        expected=signal.expected[signal.known],
        recorded=signal.recorded[signal.known],
    )


def _logged_noise(signal: RecordedSignal) -> float | None:
    """Return the standard deviation of the noise in a signal's logged source, if that is all that differs.

    Noise that the policy saw is correlated with the observation, and noise that only the log has is not.
    """
    if not signal.from_sensor or signal.noise or signal.skew or signal.matches(signal.expected):
        return None
    noise = (signal.recorded - signal.expected)[signal.known]
    noisy = (np.abs(noise) > signal.tolerance).any(axis=0)
    noise = noise[:, noisy]
    seen = signal.recorded[signal.known][:, noisy]
    products = noise * (seen - seen.mean(axis=0))
    is_unrelated = (products.sum(axis=0) ** 2 < SIGNIFICANT / 2 * (products**2).sum(axis=0)).all()
    is_not_seen = abs(products.sum()) + 4 * np.sqrt((products**2).sum()) < (noise**2).sum()
    is_small = (noise**2).mean() < seen.var(axis=0).mean()
    if is_unrelated and is_not_seen and is_small and is_white_noise(noise, np.ones(noise.shape, bool)):
        return float(np.sqrt((noise**2).mean()) / np.abs(signal.stages.scale).mean())
    return None


def _search(signal: RecordedSignal) -> tuple[list[Explanation], np.ndarray | None]:
    """Return the cheapest explanations, and each column's noise variance if they hold only within noise.

    Noise that the trace states is looked for first. Other noise is considered only if nothing fits exactly.
    """
    exact = FitCriterion(np.broadcast_to(signal.tolerance, signal.recorded.shape))
    variance = _noise_variance(signal, exact) if signal.noise else None
    if variance is None:
        best = _cheapest(signal, exact, MAX_COST)
        if not best and not signal.noise:
            variance = _noise_variance(signal, exact)
        if variance is None:
            return best, None
    allowed = variance
    if not signal.noise:  # noise on the logged source would draw a fitted scale towards zero, and look like a filter
        spread = np.minimum(_step_variance(signal), signal.recorded.var(axis=0))
        allowed = variance / (1 - np.minimum(variance / (spread + 1e-18), 0.8))
    return _cheapest(signal, exact._replace(variance=allowed), _MAX_COST_WITH_NOISE), variance


def _step_variance(signal: RecordedSignal) -> np.ndarray:
    """Return the mean square of each column's change from one row to the next."""
    within = (signal.episode_step[1:] > 0)[:, None]
    return mean_square(np.diff(signal.recorded, axis=0), np.broadcast_to(within, signal.recorded[1:].shape))


def _search_loosely(signal: RecordedSignal) -> tuple[list[Explanation], np.ndarray | None]:
    """Search a signal whose source was logged at another moment, so that nothing can fit exactly.

    What the closest simple fit leaves must come from that, or be noise. An explanation must do about as well.
    """
    exact = FitCriterion(np.broadcast_to(signal.tolerance, signal.recorded.shape))
    if not signal.from_imu:  # a difference of positions is much like a velocity of another moment
        signal = replace(signal, sources=signal.sources[:1])
    closest = _closest_fit(signal, exact)
    if closest is None:
        return _cheapest(signal, exact, _MAX_COST_WITH_NOISE), None
    variance = mean_square(*closest)
    from_skew = signal.skew**2 * _step_variance(signal) + exact.tolerance.max(axis=0) ** 2
    residual = closest[0] * closest[1]
    persistence = (residual[1:] * residual[:-1]).sum(axis=0) / ((residual**2).sum(axis=0) + 1e-18)
    if np.mean((variance > from_skew) & (persistence > _MOST_PERSISTENCE)) > 0.5:
        return [], None
    loose = replace(signal, offset_slack=signal.offset_slack + np.sqrt(variance))
    criterion = exact._replace(variance=_ABOUT_AS_WELL * variance + 0.02 * from_skew)
    return _cheapest(loose, criterion, _MAX_COST_WITH_NOISE), variance


def _late_within_a_step(signal: RecordedSignal) -> list[Mismatch]:
    """Name a delay that is no whole number of steps, if the signal lies between two earlier values of the right one."""
    if signal.skew or signal.noise:
        return []
    for steps in range(_LONGEST_PART_DELAY):
        newer, has_newer = signal.rows_before(steps)
        older, has_older = signal.rows_before(steps + 1)
        previous, has_previous = signal.rows_before(1)
        rows = signal.known & has_newer & has_older & has_previous
        if rows.sum() < _FEWEST_ROWS:
            break
        left = (signal.recorded - signal.expected[newer])[rows]
        way = (signal.expected[older] - signal.expected[newer])[rows]
        late = np.abs(left).max(axis=0) > np.atleast_2d(signal.tolerance).max(axis=0)
        share = float((left * way)[:, late].sum() / ((way[:, late] ** 2).sum() + 1e-18))
        unexplained = ((left - share * way)[:, late] ** 2).sum()
        nearer_row = min((left[:, late] ** 2).sum(), ((left - way)[:, late] ** 2).sum())
        as_filter = (signal.recorded[previous] - signal.expected)[rows][:, late].reshape(-1, 1)
        by_filter = np.linalg.lstsq(as_filter, (signal.recorded - signal.expected)[rows][:, late].ravel())[1].sum()
        allowed = _LEFT_BY_A_SENSOR if signal.from_sensor else _LEFT_BY_A_BLEND
        if 0.05 < share < 0.95 and unexplained < min(allowed * nearer_row, by_filter):
            return [mismatches.part_step_delay(steps + share, () if late.all() else labels_where(signal.labels, late))]
    return []


def _cheapest(signal: RecordedSignal, criterion: FitCriterion, max_cost: float) -> list[Explanation]:
    """Return the explanations of the lowest cost that fit, with one for each distinct claim."""
    best: dict[tuple[object, ...], Explanation] = {}

    def cost_limit() -> float:
        return min((explanation.cost for explanation in best.values()), default=max_cost)

    for hypothesis in hypotheses(signal, cost_limit):
        for fit in fit_lines(signal, hypothesis, criterion):
            found = _all_mismatches(signal, hypothesis, fit, criterion)
            cost = sum(mismatch.cost for mismatch in found)
            if cost > cost_limit():
                continue
            if cost < cost_limit():
                best.clear()
            claim = _claim(hypothesis, found)
            if claim not in best or best[claim].fit.underdetermined:
                best[claim] = Explanation(tuple(found), fit, cost)
    return list(best.values())


def _claim(hypothesis: Hypothesis, found: list[Mismatch]) -> tuple[object, ...]:
    """Return a key that is equal for two explanations that blame the same things, whatever their fitted numbers."""
    source = tuple(mismatch.text for mismatch in hypothesis.source.mismatches)
    patterns = tuple(sorted(mismatch.pattern for mismatch in found))
    return source, hypothesis.delay, tuple(hypothesis.columns.tolist()), patterns


def _all_mismatches(
    signal: RecordedSignal, hypothesis: Hypothesis, fit: LinearFit, criterion: FitCriterion
) -> list[Mismatch]:
    """Return the mismatches of a hypothesis and its fit, with what the first rows of each episode add to them."""
    found = [*hypothesis.mismatches, *name_mismatches(signal, hypothesis, fit)]
    if hypothesis.delay <= 0 and hypothesis.smoothing == 1:
        return found
    start = _episode_start(signal, hypothesis, fit, criterion)
    if start is None:
        return found
    for index, mismatch in enumerate(found):
        if mismatch.key in ("delay_steps", "filter"):  # how a wrong delay or filter starts is no second mistake
            found[index] = mismatches.with_start(mismatch, start)
            return found
    if start != signal.start:
        found.append(mismatches.wrong_start(start))
    return found


def _episode_start(
    signal: RecordedSignal, hypothesis: Hypothesis, fit: LinearFit, criterion: FitCriterion
) -> str | None:
    """Find how a delay line or a filter begins an episode, from the first rows, which the fit could not use.

    Returns:
        `repeat`, `zero`, `rest` or `kept`; `other` if none of those fits; or None if the trace has no such rows.
    """
    delay = max(hypothesis.delay, 0)
    smoothing = hypothesis.smoothing
    step = signal.episode_step
    y = hypothesis.source.without_baseline(signal.recorded)
    rows = np.arange(len(y))
    arrival_row = np.clip(rows - step + delay, 0, rows[-1])  # where the episode's first value leaves the delay line
    usable = signal.known & (step[arrival_row] == delay) & (signal.rows_before(step)[0] == rows - step)
    waiting = usable & (step < delay)
    first_filtered = usable & (step == delay) & (smoothing < 1)
    starting = waiting | first_filtered
    if not starting.any():
        return None

    clip_levels = np.where(fit.clipped > 0, fit.levels, [[-np.inf], [np.inf]])
    unfiltered = np.clip(fit.predict(hypothesis.x), *clip_levels)
    previous_y = np.roll(y, 1, axis=0)
    zeros = np.zeros_like(y)
    initial_values = {"repeat": unfiltered[arrival_row], "zero": zeros, "rest": fit.predict(zeros), "kept": previous_y}
    after_first_episode = rows > step + delay  # what was kept from before the trace began is unknown

    for line_start, filter_start in itertools.product(initial_values, initial_values):
        first_output = low_pass(initial_values[filter_start], unfiltered, smoothing)
        first_output = np.clip(first_output, y.min(axis=0), y.max(axis=0))
        if line_start == "kept":
            line_output = low_pass(previous_y, unfiltered, smoothing)
        elif line_start == "repeat" and smoothing < 1:
            line_output = first_output[arrival_row]
        else:
            line_output = initial_values[line_start]
        judged = starting & after_first_episode if line_start == "kept" else starting
        residual = y - np.where(waiting[:, None], line_output, first_output)
        if judged.any() and criterion.accepts(residual, np.broadcast_to(judged[:, None], y.shape)).all():
            return line_start if delay else filter_start
    return "other"


def _closest_fit(signal: RecordedSignal, exact: FitCriterion) -> tuple[np.ndarray, np.ndarray] | None:
    """Return what the closest simple hypothesis leaves with any scale and offset, and the entries that it fits."""
    squared_tolerance = exact.tolerance.max(axis=0) ** 2
    closest = None
    least_error = np.inf
    for hypothesis in hypotheses(signal, lambda: _MAX_COST_WITH_NOISE):
        residual, where = free_line_residual(signal, hypothesis, exact)
        if 2 * where.sum() <= where.size:  # a fit to a minority of the entries says little
            continue
        error = float(np.log(mean_square(residual, where) + squared_tolerance).sum())
        if error < least_error:
            closest = (residual, where)
            least_error = error
    return closest


def _noise_variance(signal: RecordedSignal, exact: FitCriterion) -> np.ndarray | None:
    """Return each column's variance, if what the closest simple fit leaves looks like sensor noise."""
    squared_tolerance = exact.tolerance.max(axis=0) ** 2
    closest = _closest_fit(signal, exact)
    if closest is None:
        return None

    residual, where = closest
    variance = mean_square(residual, where)
    noisy = variance > squared_tolerance / 9  # three standard deviations pass the tolerance
    if noisy.any() and is_white_noise(residual[:, noisy], where[:, noisy]):
        return variance
    return None


def _judge_noise(boundary: str, term: str, signal: RecordedSignal, variance: np.ndarray) -> tuple[CheckStatus, Finding]:
    """Pass noise that the trace states, and leave the check open for any more."""
    scale = signal.stages.scale
    size = float((np.sqrt(variance) / np.where(scale == 0, np.inf, np.abs(scale))).max())
    if size <= _NOISE_ALLOWANCE * signal.noise:
        return "pass", findings.OBSERVATION_NOISE(term=term, size=size)
    unstated = findings.UNSTATED_OBSERVATION_NOISE if boundary == "A" else findings.UNSTATED_NOISE
    return "open", unstated(term=term, size=size)


def _conclude(signal: RecordedSignal, best: list[Explanation], noise_variance: np.ndarray | None) -> list[Mismatch]:
    """Return the mismatches of the single best explanation, if the trace bears it out, and `unexplained` otherwise."""
    if not best:
        return [_unexplained(signal, mismatches.NOTHING_FITS)]
    if len(best) > 1:
        return [_unexplained(signal, mismatches.explanations_tie([each.mismatches for each in best]))]
    (explanation,) = best
    lost_in_noise = False
    if noise_variance is not None:
        lost_in_noise = noise_variance.sum() > _MAX_NOISE_SHARE * signal.recorded.var(axis=0).sum()
    if explanation.mismatches and (explanation.fit.underdetermined or lost_in_noise):
        return [_unexplained(signal, mismatches.TOO_LITTLE_SIGNAL)]
    return list(explanation.mismatches)


def _unexplained(signal: RecordedSignal, reason: str) -> Mismatch:
    error = np.abs(signal.recorded - signal.expected) * signal.known[:, None]
    wrong = error > signal.tolerance
    worst_row, worst_column = np.unravel_index(error.argmax(), error.shape)
    return mismatches.unexplained(
        reason,
        columns=labels_where(signal.labels, wrong.any(axis=0)),
        wrong_rows=int(wrong.any(axis=1).sum()),
        rows=len(error),
        largest=float(error.max()),
        worst_column=signal.labels[worst_column],
        worst_row=int(worst_row),
    )
