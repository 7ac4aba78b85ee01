"""`risk`: the probability that a trial fails under some ranges of disturbance, and the likeliest ways."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr

from gkjax.core import rare_events
from gkjax.core.findings import risk as findings
from gkjax.core.rare_events import Endings, Method, RareEstimate
from gkjax.core.result import NOT_STORED, STORED_IF_SET, STORED_INLINE, Finding, Study, Verdict
from gkjax.core.spool import SpooledRows
from gkjax.envs.legged.axes import PUSH_RANGES, PUSH_SIZES
from gkjax.envs.legged.judge import Judgement, judge_trial
from gkjax.envs.legged.variation import AxisRanges, Variation
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator

USUAL_BOUND = 0.01  # for a verdict where none was asked for
_LEAST_SHARE = 0.03  # of all failures, for a way of failing to be shown
_MOST_CONDITIONS = 4
_COVERED = 0.9  # of a way's failures, by each of its conditions
_TELLING = 0.7  # the share of its range that a condition may allow
_REPLAYED = 8
_MOST_CLUSTERED = 4000
_MOST_PLOTTED = 500


class Sampling(NamedTuple):
    """How a probability is to be estimated. The fields are those of `rare_events.estimate_probability`."""

    method: Method
    most: int
    precision: float
    seed: int


@dataclass(frozen=True)
class Condition:
    """Where an axis lies in nine of ten failures of one kind: `over` or `under` a value, or `between` it and `upto`."""

    axis: str
    side: str
    value: float
    upto: float | None = field(default=None, metadata=STORED_IF_SET)


@dataclass(frozen=True)
class WayToFail:
    """One cluster of failures.

    Attributes:
        share: Its share of all failures.
        conditions: What they have in common, the most telling first. With none, no range explains them.
        trial: The number in trials.csv of one that fails on the reference engine too, if one was found.
    """

    share: float
    conditions: list[Condition]
    trial: int | None


@dataclass(frozen=True)
class FailureRisk:
    """The probability that a trial fails. The fields not listed here are those of `RareEstimate`.

    Attributes:
        failures: How many of the trials failed. Under importance sampling that is no rate.
        diverged: How many could not be simulated. They count as failures.
        ways: The likeliest ways to fail.
        max_probability: The bound that was asked for, if any.
        points: Where some of the failures lie, by axis.
    """

    failure_probability: float | None
    ci95: tuple[float, float]
    trials: int
    method: str
    failures: int
    diverged: int
    effective_failures: float
    largest_share: float
    ways: list[WayToFail]
    max_probability: float | None = field(metadata=STORED_IF_SET)
    points: dict[str, np.ndarray] = field(metadata=NOT_STORED, repr=False)

    @property
    def bound(self) -> float:
        """The probability that the verdict is drawn at."""
        return self.max_probability or USUAL_BOUND

    @property
    def is_within(self) -> bool | None:
        """Whether the probability is shown to be within the bound, or beyond it. It is None if neither is."""
        if self.ci95[1] <= self.bound:
            return True
        return False if self.ci95[0] > self.bound and not self.diverged else None


def _conditions(points: np.ndarray, weights: np.ndarray, ranges: AxisRanges) -> list[Condition]:
    """Return what some failures have in common, given where they lie in the unit cube."""
    levels = [(1 - _COVERED) / 2, 1 - _COVERED, _COVERED, (1 + _COVERED) / 2]
    quantiles = np.quantile(points, levels, axis=0, weights=weights, method="inverted_cdf")
    found = []
    for (axis, (low, high)), (first, above, below, last) in zip(ranges.items(), quantiles.T):
        allowed, side, shares = min((1 - above, "over", [above]), (below, "under", [below]))
        if last - first < _TELLING * allowed:
            allowed, side, shares = last - first, "between", [first, last]
        by_chance = (_COVERED * allowed) ** (_COVERED * rare_events.effective_count(weights))
        if allowed < _TELLING and by_chance < 0.01 / len(ranges):
            values = [float(f"{low + share * (high - low):.3g}") for share in shares]
            found.append((allowed, Condition(axis, side, *values)))
    return [condition for _, condition in sorted(found, key=lambda pair: pair[0])[:_MOST_CONDITIONS]]


def with_the_push(ranges: AxisRanges, fixed: Collection[str]) -> AxisRanges:
    """Add the direction and the time of the push to the ranges, so that the search can steer them too.

    Otherwise each trial's seed draws them from the same ranges. Two pushes are left to that, to stay independent.
    """
    if not ranges or sum(name in ranges or name in fixed for name in PUSH_SIZES) != 1:
        return ranges
    return {**ranges, **{name: own for name, own in PUSH_RANGES.items() if name not in ranges and name not in fixed}}


class RiskSearch:
    """Runs the trials of one estimate, a round at a time, and keeps in memory only where each failure lay.

    Args:
        evaluator: What runs them.
        ranges: The axes that are drawn.
        trial_of: Gives the trial of a number, with a seed of its own, under some values of those axes.
        fails: Says whether an outcome is a failure.
        log: Is given the outcomes of each round with their stage and any weights, and returns their rows' numbers.
        label: What to call the work in the progress bar.
    """

    def __init__(
        self,
        evaluator: Evaluator[Any],
        ranges: AxisRanges,
        trial_of: Callable[[int, dict[str, float]], Trial],
        fails: Callable[[Outcome], bool],
        log: Callable[[Sequence[Outcome], str, np.ndarray | None], Sequence[int]],
        label: str = "Sampling",
    ) -> None:
        self._evaluator = evaluator
        self._ranges = ranges
        self._trial_of = trial_of
        self._fails = fails
        self._log = log
        self._label = label
        self._count = 0
        self._diverged = 0

    def _trials(self, numbers: Sequence[int], points: np.ndarray) -> list[Trial]:
        low, high = np.reshape(list(self._ranges.values()), (-1, 2)).T
        values = (low + points * (high - low)).tolist()
        return [self._trial_of(number, dict(zip(self._ranges, own))) for number, own in zip(numbers, values)]

    def _simulate(self, points: np.ndarray, weights: np.ndarray | None) -> Endings:
        trials = self._trials(range(self._count, self._count + len(points)), points)
        outcomes = self._evaluator.run(trials, f"{self._label}, from trial {self._count}")
        self._evaluator.release()
        stage = "search" if weights is None else "plain" if np.allclose(weights, 1) else "weighted"
        self._log(outcomes, stage, weights)
        self._count += len(points)
        self._diverged += sum(outcome.diverged for outcome in outcomes)
        failed = [outcome.diverged or self._fails(outcome) for outcome in outcomes]
        return Endings(np.array(failed), np.array([outcome.nearness for outcome in outcomes]))

    def _example(self, numbers: np.ndarray, scores: np.ndarray) -> int | None:
        """Return the row of the first of these failures that the reference engine shows too."""
        trials = self._trials(numbers[:_REPLAYED].tolist(), ndtr(scores[:_REPLAYED]))
        failures = [own for own in self._evaluator.run(trials, "Confirming natively", exact=True) if self._fails(own)]
        return self._log(failures[:1], "example", None)[0] if failures else None

    def _ways(self, estimate: RareEstimate, seed: int) -> list[WayToFail]:
        numbers, scores, weights = (
            own[-_MOST_CLUSTERED:] for own in (estimate.failures, estimate.scores, estimate.weights)
        )
        if not len(numbers):
            return []
        mixture = rare_events.fit_mixture(scores, weights, np.random.default_rng(seed))
        modes = mixture.log_parts(scores).argmax(axis=1)
        ways = []
        for mode in np.unique(modes):
            own = np.flatnonzero(modes == mode)
            share = float(weights[own].sum() / weights.sum())
            if share >= _LEAST_SHARE:
                centre = np.average(scores[own], axis=0, weights=weights[own])
                typical = own[np.argsort(np.linalg.norm(scores[own] - centre, axis=1), kind="stable")]
                conditions = _conditions(ndtr(scores[own]), weights[own], self._ranges) if self._ranges else []
                ways.append(WayToFail(share, conditions, self._example(numbers[typical], scores[typical])))
        return sorted(ways, key=lambda way: -way.share)

    def estimate(self, sampling: Sampling, bound: float | None) -> FailureRisk:
        """Run the trials, and return the probability with the ways to fail."""
        estimate = rare_events.estimate_probability(self._simulate, len(self._ranges), **sampling._asdict())
        shown = ndtr(estimate.scores[-_MOST_PLOTTED:]).T
        return FailureRisk(
            failure_probability=estimate.probability,
            ci95=estimate.ci95,
            trials=estimate.trials,
            method=estimate.method,
            failures=len(estimate.failures),
            diverged=self._diverged,
            effective_failures=estimate.effective_failures,
            largest_share=estimate.largest_share,
            ways=self._ways(estimate, sampling.seed),
            max_probability=bound,
            points={axis: low + own * (high - low) for (axis, (low, high)), own in zip(self._ranges.items(), shown)},
        )


def risk_findings(risk: FailureRisk, ranges: AxisRanges) -> list[Finding]:
    """Return the ways to fail, what to train with, and what the figure does not cover."""
    found = [findings.WAY_TO_FAIL(way=way) for way in risk.ways]
    if risk.failure_probability is None:
        found.insert(0, findings.ESTIMATE_WITHHELD(failures=risk.failures, effective=risk.effective_failures))
    elif risk.is_within is None:
        found.insert(0, findings.BOUND_UNDECIDED(bound=risk.bound, trials=risk.trials))
    if risk.diverged:
        found.append(findings.DIVERGED_COUNTED(count=risk.diverged))
    conditions = [own for way in risk.ways for own in way.conditions]
    ends = dict.fromkeys((own.axis, own.side) for own in conditions if own.upto is None and own.axis not in PUSH_RANGES)
    if ends:
        found.append(
            findings.WIDEN_IN_TRAINING(ends=[(axis, side, ranges[axis][side == "over"]) for axis, side in ends])
        )
    return [*found, findings.RISK_SCOPE(is_guided=risk.method == "importance")]


@dataclass(frozen=True)
class RiskSummary:
    """What `risk` found. `failure` says what counts as one, and `seconds` how long a trial is."""

    risk: FailureRisk = field(metadata=STORED_INLINE)
    varied: Variation
    failure: str
    seconds: float


def run_risk(
    evaluator: Evaluator,
    trial_of: Callable[[int, dict[str, float]], Trial],
    variation: Variation,
    failure: str,
    sampling: Sampling,
    bound: float | None,
) -> Study[RiskSummary]:
    """Estimate the probability of a `fall`, or of `any` failure. The arguments are as in `RiskSearch`."""
    rows = SpooledRows()
    unjudged = 0

    def judged(outcome: Outcome) -> Judgement:
        return judge_trial(outcome, evaluator.env.contract.commands.stand_threshold)

    def fails(outcome: Outcome) -> bool:
        nonlocal unjudged
        if failure == "fall" or not outcome.upright:
            return outcome.fell
        judgement = judged(outcome)
        unjudged += not (judgement.judged or judgement.failures)
        return bool(judgement.failures)

    def log(outcomes: Sequence[Outcome], stage: str, weights: np.ndarray | None) -> Sequence[int]:
        numbers = range(len(rows), len(rows) + len(outcomes))
        given = [None] * len(outcomes) if weights is None else weights.tolist()
        failed = [own.fell or (failure != "fall" and own.upright and bool(judged(own).failures)) for own in outcomes]
        own = [{"stage": stage, "weight": weight, "failed": flag} for weight, flag in zip(given, failed)]
        rows.extend(tables.trial_rows(outcomes, own, first=len(rows)))
        return numbers

    risk = RiskSearch(evaluator, variation.ranges, trial_of, fails, log).estimate(sampling, bound)
    found = risk_findings(risk, variation.ranges)
    verdict = {True: Verdict.PASS, False: Verdict.TASK_FAILURE_OBSERVED, None: Verdict.UNDETERMINED}[risk.is_within]
    if unjudged:
        found.append(findings.ONLY_FALLS_COUNTED(count=unjudged, trials=risk.trials))
    is_unsupported = unjudged > risk.trials / 2 or (risk.failure_probability is None and not bound)
    if verdict == Verdict.PASS and is_unsupported:
        verdict = Verdict.UNDETERMINED
    seconds = trial_of(0, {axis: high for axis, (_, high) in variation.ranges.items()}).seconds
    return Study("risk", verdict, RiskSummary(risk, variation, failure, seconds), findings=found, trials=rows)
