"""The nominal run: the trace's schedule in closed loop on the target and on the source, over paired seeds.

The reference is the source model, or the trace itself where the source does not run. A seed is lost if the target
first fails in an earlier segment than the reference. The run fails if a sign test finds too many seeds lost.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gkjax.core import stats
from gkjax.core.findings import transfer as findings
from gkjax.core.result import NOT_STORED, STORED_INLINE, Finding
from gkjax.diagnosis.transfer.schedule import MAX_SECONDS, ReferenceSchedule
from gkjax.envs.legged.judge import describe
from gkjax.envs.trial import Outcome, Trial, trial_seed
from gkjax.rollout import tables

ALPHA = 0.05
DECISIVE_SEEDS = math.ceil(-math.log2(ALPHA))  # the fewest lost seeds that a sign test can call significant
_MIN_FIRST_SEEDS = 8

RunTrials = Callable[[Sequence[Trial]], Sequence[Outcome]]
NominalStatus = Literal["pass", "fail", "open"]


@dataclass(frozen=True)
class NominalSegment:
    """One segment of the trace's schedule, and whether its tracking is judged."""

    start_s: float
    end_s: float
    command: list[float]
    judged: bool
    tracks: bool = field(default=False, metadata=NOT_STORED)

    @property
    def asked(self) -> str:
        """What the segment asks for, in words."""
        return "the clip" if self.tracks else describe(tuple(self.command))


@dataclass(frozen=True)
class FirstFailure:
    """On how many seeds the first failure is of one kind, in one segment."""

    segment: int
    kind: str
    seeds: int


@dataclass(frozen=True)
class ModelRuns:
    """The nominal trials on one model.

    Attributes:
        counts: The trials, falls and distance, as every study reports them.
        failed: The number of seeds that fail in some segment.
        first_failures: Where and how they first fail, the most common first.
        seeds: The number of seeds that ran.
    """

    counts: tables.FallCount = field(metadata=STORED_INLINE)
    failed: int
    first_failures: list[FirstFailure]
    seeds: int = field(metadata=NOT_STORED)


@dataclass(frozen=True)
class NominalSummary:
    """What the nominal run showed.

    Attributes:
        status: Whether the target keeps up with the reference.
        reference: What the target was compared with.
        seconds: The length of the schedule.
        lost: The number of seeds on which the target does worse than the reference.
        p: The one-sided p-value of that.
        segments: The schedule.
        target: The trials on the target.
        source: The trials on the source, if it ran.
    """

    status: NominalStatus
    reference: Literal["source", "trace"]
    seconds: float
    lost: int
    p: float
    segments: list[NominalSegment]
    target: ModelRuns
    source: ModelRuns | None

    def usual_failure(self, runs: ModelRuns) -> str:
        """Say where and how the target's or the source's runs most often fail first."""
        failure = runs.first_failures[0]
        segment = self.segments[failure.segment]
        return findings.failure_in_segment(failure.kind, segment.start_s, segment.asked)


@dataclass(frozen=True, eq=False)
class NominalRun:
    """The outcomes of the nominal run.

    Attributes:
        schedule: What was run, and which segments are judged.
        trials: One trial for each seed.
        target: The outcomes on the target. Seeds that could not change the status are left off the end.
        source: The outcomes on the source, or None where the trace is the reference.
    """

    schedule: ReferenceSchedule
    trials: list[Trial]
    target: Sequence[Outcome]
    source: Sequence[Outcome] | None

    @property
    def required(self) -> np.ndarray:
        """How many segments the reference gets through on each seed."""
        if self.source:
            return self.schedule.segments_passed(self.source)
        return np.full(len(self.trials), self.schedule.passed_by_trace)

    def lost(self, outcomes: Sequence[Outcome]) -> np.ndarray:
        """Return whether each of the first seeds' outcomes gets less far than the reference."""
        return np.asarray(self.schedule.segments_passed(outcomes) < self.required[: len(outcomes)])

    def p_worse(self, outcomes: Sequence[Outcome]) -> float:
        """Return the p-value that the first seeds' outcomes get less far than the reference."""
        return p_smaller(self.schedule.segments_passed(outcomes), self.required[: len(outcomes)])

    @property
    def status(self) -> NominalStatus:
        """`open` where the target is not shown to be worse, and yet most seeds fail before most of the walking."""
        if self.p_worse(self.target) < ALPHA:
            return "fail"
        schedule = self.schedule
        passed = int(np.median(schedule.segments_passed(self.target)))
        walked = schedule.judged_walking[:passed].sum()
        not_walked = schedule.judged_walking[passed:].sum()
        finishes = passed == schedule.segment_count
        walks_as_far_as_trace = passed >= schedule.passed_by_trace and walked > 0
        return "pass" if finishes or walks_as_far_as_trace or walked > not_walked else "open"

    def summary(self) -> NominalSummary:
        """Return the run as a result holds it."""
        trial = self.schedule.trial
        segments = [
            NominalSegment(start, end, command, bool(judged), self.schedule.tracks)
            for (start, end), (_, *command), judged in zip(trial.spans(), trial.schedule, self.schedule.judged)
        ]
        return NominalSummary(
            status=self.status,
            reference="source" if self.source else "trace",
            seconds=trial.seconds,
            lost=int(self.lost(self.target).sum()),
            p=self.p_worse(self.target),
            segments=segments,
            target=self._model_runs(self.target),
            source=self._model_runs(self.source) if self.source else None,
        )

    def findings(self) -> list[Finding]:
        """Return what limits the meaning of the run's status."""
        summary = self.summary()
        found = list(tables.divergence(self.target))
        if summary.source and summary.source.failed:
            how = summary.usual_failure(summary.source)
            found.append(findings.SOURCE_FAILS(failed=summary.source.failed, seeds=len(self.trials), how=how))
        if summary.status == "pass" and summary.lost:
            found.append(findings.TOO_FEW_SEEDS_LOST(lost=summary.lost, how=summary.usual_failure(summary.target)))
        if not self.schedule.judged_walking.any():
            found.append(findings.NO_WALK_JUDGED())
        if summary.seconds >= MAX_SECONDS:
            found.append(findings.NOMINAL_CUT(seconds=MAX_SECONDS))
        return found

    def _model_runs(self, outcomes: Sequence[Outcome]) -> ModelRuns:
        endings = Counter(self.schedule.first_failure(outcome) for outcome in outcomes)
        failures = [FirstFailure(segment, kind, seeds) for (segment, kind), seeds in endings.most_common() if kind]
        return ModelRuns(
            tables.FallCount.of(outcomes), sum(failure.seeds for failure in failures), failures, len(outcomes)
        )


def p_smaller(values: np.ndarray, reference: np.ndarray) -> float:
    """Return the p-value of a one-sided exact sign test that paired values are smaller than the reference's."""
    return stats.sign_test(int((values < reference).sum()), int((values > reference).sum()))


def run_until_decided(
    run: RunTrials, trials: Sequence[Trial], schedule: ReferenceSchedule, required: np.ndarray
) -> list[Outcome]:
    """Run trials in order, and stop once the seeds that are lost and those that are left cannot be significant.

    `required` is how many segments each seed must get through in order not to be lost.
    """
    enough_if_none_lost = len(trials) - DECISIVE_SEEDS + 1
    outcomes: list[Outcome] = []
    wanted = max(enough_if_none_lost, _MIN_FIRST_SEEDS)
    while len(outcomes) < min(wanted, len(trials)):
        outcomes += run(trials[len(outcomes) : wanted])
        lost = int((schedule.segments_passed(outcomes) < required[: len(outcomes)]).sum())
        wanted = enough_if_none_lost + lost
    return outcomes


def run_nominal(
    schedule: ReferenceSchedule, seed: int, seeds: int, on_target: RunTrials, on_source: RunTrials | None
) -> NominalRun:
    """Run the schedule on the target, and then on the source if there is one and the target fails often enough.

    A target that seldom fails cannot be significantly worse than the source, so the source need not run.
    """
    trials = [schedule.trial.but(seed=trial_seed(seed, index)) for index in range(seeds)]
    target = run_until_decided(on_target, trials, schedule, required=np.full(seeds, schedule.segment_count))
    failed = (schedule.segments_passed(target) < schedule.segment_count).sum()
    if on_source is None or failed < DECISIVE_SEEDS:
        return NominalRun(schedule, trials, target, None)
    source = on_source(trials)
    return NominalRun(schedule.tracked_by(source), trials, target, source)
