"""Finding the simplest explanation of a recorded signal, or saying why there is none.

A signal is modelled as one chain, in which any stage may be wrong:

    source -> column order or rotation -> scale -> offset -> clip -> low-pass filter -> delay

`hypotheses` enumerates the discrete choices, and `linear_fits` fits the numbers. Of the chains that reproduce the
signal, the one whose mismatches cost least is named. Nothing is named where two different ones tie.
"""

import itertools
from typing import NamedTuple

import numpy as np

from gkjax.contract.pipeline import low_pass
from gkjax.core.findings import diagnosis as findings
from gkjax.core.findings import mismatches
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
from gkjax.diagnosis.verify.regression import FitCriterion, is_white_noise, mean_square
from gkjax.diagnosis.verify.signals import RecordedSignal, labels_where

MAX_COST = 7.0  # about five mistakes in one signal; with enough of them anything can be fitted
_MAX_COST_WITH_NOISE = 2.0  # under noise, one mistake is all that can be told from its neighbours
_NOISE_ALLOWANCE = 1.2  # a standard deviation of up to this many stated half-widths is the stated noise
_MAX_NOISE_SHARE = 0.8  # of the recorded variance; with more, the signal is lost in the noise


class Explanation(NamedTuple):
    """A set of mismatches that reproduces a recorded signal, with its fitted numbers and its total cost."""

    mismatches: tuple[Mismatch, ...]
    fit: LinearFit
    cost: float


def check_signal(boundary: str, term: str, signal: RecordedSignal) -> BoundaryCheck:
    """Check whether a signal is as the contract says, and if it is not, find out why."""
    if not signal.known.any():
        return BoundaryCheck(boundary, term, "open", findings=[findings.NO_EPISODE_START(term=term)])
    status: CheckStatus = "pass"
    wrong: list[Mismatch] = []
    notes: list[Finding] = []
    if not signal.matches(signal.expected):
        best, noise_variance = _search(signal)
        wrong = _conclude(signal, best, noise_variance)
        if noise_variance is not None:
            status, noise_finding = _judge_noise(boundary, term, signal, noise_variance)
            if not wrong or wrong[0].pattern != UNEXPLAINED:
                notes = [noise_finding]
        elif len(best) == 1:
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
    return _cheapest(signal, exact._replace(variance=variance), _MAX_COST_WITH_NOISE), variance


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
    usable = signal.known & (rows >= step) & (step[arrival_row] == delay)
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


def _noise_variance(signal: RecordedSignal, exact: FitCriterion) -> np.ndarray | None:
    """Return each column's variance, if what the closest simple fit leaves looks like sensor noise."""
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
