"""`task`: a job over many seeds, reduced to one line for each segment."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gkjax.core.findings.simulation import CONTRACT_NOT_EXCLUDED
from gkjax.core.findings.studies import (
    COMMAND_OUT_OF_RANGE,
    LENGTH_ASSUMED,
    NOTHING_HELD,
    SEGMENTS_NOT_JUDGED,
    TASK_NOT_ATTRIBUTED,
)
from gkjax.core.result import STORED_IF_SET, STORED_INLINE, Finding, Study, Verdict
from gkjax.envs.legged.judge import FAILURES, Judgement, judge, tracking_error
from gkjax.envs.legged.task_files import TaskSpec, task_trials
from gkjax.envs.legged.variation import START, Variation
from gkjax.envs.trial import Outcome
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.shards import WHOLE, Shard
from gkjax.studies.conduct import ENDINGS, bad_action_findings, jitter_findings
from gkjax.studies.crossings import crossing_findings
from gkjax.studies.falls import FallTimes, TorqueUse, saturation

_TOUR_ENOUGH = 0.5  # of the waypoints' places


@dataclass(frozen=True)
class SegmentResult:
    """How one segment went, over all the seeds."""

    start_s: float
    end_s: float
    command: list[float] | None  # None on a tour, where a follower gives the commands
    achieved: list[float] | None
    judged: int  # on how many seeds
    failed: int
    kind: str | None  # the commonest failure
    kinds: dict[str, int]
    remarks: dict[str, int]


@dataclass(frozen=True)
class TourResult:
    """How many of a tour's waypoints were reached, as a mean over the seeds."""

    count: int
    reached: float
    reached_with_heading: float


@dataclass(frozen=True)
class TaskSummary:
    """What a task showed."""

    totals: tables.Totals = field(metadata=STORED_INLINE)
    varied: Variation
    segments: list[SegmentResult]
    held: tuple[str, ...]
    push_times_s: list[float]
    fall_time_s: FallTimes | None
    saturation: TorqueUse | None
    waypoints: TourResult | None = field(metadata=STORED_IF_SET)


def _segment(index: int, outcomes: Sequence[Outcome], judgements: Sequence[Judgement]) -> SegmentResult:
    trial = outcomes[0].trial
    start, end = trial.spans()[index]
    velocities = [
        outcome.segments[index].velocity
        for outcome, judgement in zip(outcomes, judgements)
        if judgement.judged and outcome.segments[index].judged_s and not set(ENDINGS) & set(judgement.failures)
    ]
    kinds = Counter(kind for judgement in judgements for kind in judgement.failures)
    return SegmentResult(
        start_s=start,
        end_s=end,
        command=None if trial.waypoints else list(trial.schedule[index][1:]),
        achieved=None if trial.waypoints else tables.mean(velocities),
        judged=sum(judgement.judged for judgement in judgements),
        failed=sum(bool(judgement.failures) for judgement in judgements),
        kind=max(FAILURES, key=lambda kind: kinds[kind]) if kinds else None,
        kinds=dict(kinds),
        remarks=dict(Counter(remark for judgement in judgements for remark in judgement.remarks)),
    )


def _places_reached(outcome: Outcome) -> int:
    return sum(segment.at_place for segment in outcome.segments)


def _tour(outcomes: Sequence[Outcome]) -> TourResult:
    poses = [sum(segment.at_pose for segment in outcome.segments) for outcome in outcomes]
    places = [_places_reached(outcome) for outcome in outcomes]
    return TourResult(len(outcomes[0].segments), tables.mean(places), tables.mean(poses))


def _about_the_task(evaluator: Evaluator, spec: TaskSpec, held: Sequence[str]) -> list[Finding]:
    findings = []
    if spec.schedule and spec.seconds is None:
        findings.append(LENGTH_ASSUMED(seconds=spec.length))
    if spec.hold and not held:
        findings.append(NOTHING_HELD())
    limits = evaluator.env.contract.commands.trained or evaluator.env.contract.commands.limits
    for at, *command in spec.schedule or ():
        if limits and not all(low <= value <= high for value, (low, high) in zip(command, limits.rows)):
            findings.append(COMMAND_OUT_OF_RANGE(at=at, command=command))
    return findings


def _own_columns(outcome: Outcome, judgements: Sequence[Judgement]) -> dict[str, Any]:
    columns: dict[str, Any] = {"failed_segments": sum(bool(judgement.failures) for judgement in judgements)}
    columns["tracking_error"] = tracking_error(outcome)
    if outcome.trial.waypoints:
        columns["waypoints_reached"] = _places_reached(outcome)
    return columns


def run_task(
    evaluator: Evaluator,
    spec: TaskSpec,
    params: dict[str, float],
    seed: int,
    seeds: int,
    shard: Shard = WHOLE,
    variation: Variation = START,
) -> Study[TaskSummary]:
    """Run a task on `seeds` seeds from the base `seed`, with the axes in `params` fixed."""
    trials = task_trials(evaluator.env.robot, spec, params, seed, shard.take(range(seeds), "seeds"))
    outcomes = evaluator.run([variation.drawn(trial) for trial in trials], "Running the task")
    judged = [judge(outcome, evaluator.env.contract.commands.stand_threshold) for outcome in outcomes]
    torque, findings = saturation(evaluator, outcomes)
    summary = TaskSummary(
        totals=tables.Totals.of(outcomes),
        varied=variation,
        segments=[_segment(index, outcomes, column) for index, column in enumerate(zip(*judged))],
        held=trials[0].held,
        push_times_s=sorted({push.at for push in trials[0].pushes}),
        fall_time_s=FallTimes.of(outcomes),
        saturation=torque,
        waypoints=_tour(outcomes) if spec.tour else None,
    )
    failed = any(segment.failed for segment in summary.segments)
    if summary.waypoints and not summary.totals.diverged:
        failed |= summary.waypoints.reached < _TOUR_ENOUGH * summary.waypoints.count
    verdict = tables.verdict_of(failed, outcomes)
    unjudged = [segment.start_s for segment in summary.segments if segment.judged < len(outcomes)]
    if verdict == Verdict.PASS and unjudged:
        verdict = Verdict.UNDETERMINED
        findings.append(SEGMENTS_NOT_JUDGED(starts=unjudged))
    findings += bad_action_findings(evaluator, outcomes) + jitter_findings(outcomes)
    findings += crossing_findings(evaluator.env, outcomes)
    findings += _about_the_task(evaluator, spec, summary.held) + tables.divergence(outcomes)
    if failed:
        findings += [CONTRACT_NOT_EXCLUDED(), TASK_NOT_ATTRIBUTED()]
    rows = tables.trial_rows(outcomes, [_own_columns(outcome, own) for outcome, own in zip(outcomes, judged)])
    return Study("task", verdict, summary, findings=findings, trials=rows)
