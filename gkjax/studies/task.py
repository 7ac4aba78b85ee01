"""A task over seeds, reduced to one line for each segment."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from gkjax.core.result import Finding, Result, Verdict
from gkjax.envs.legged import judge as tracking
from gkjax.envs.legged.judge import FAILURES, Judgement, judge
from gkjax.envs.legged.task_files import TaskSpec, task_trials
from gkjax.envs.trial import Outcome
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.shards import WHOLE, Shard
from gkjax.studies.baseline import saturation

_TOUR_ENOUGH = 0.5  # of the waypoints' places
_SAME_TASK = Finding(
    "TASK_NOT_ATTRIBUTED",
    "with no source model to run the same task on, the failure cannot be laid on the policy or on the physics",
)


def _segment(index: int, outcomes: Sequence[Outcome], judgements: Sequence[Judgement]) -> dict[str, Any]:
    trial = outcomes[0].trial
    start, end = trial.spans()[index]
    measured = [o.segments[index] for o, j in zip(outcomes, judgements) if j.judged and "fall" not in j.failures]
    kinds = Counter(kind for judgement in judgements for kind in judgement.failures)
    return {
        "start_s": start,
        "end_s": end,
        "command": None if trial.waypoints else list(trial.schedule[index][1:]),
        "achieved": None if trial.waypoints else tables.mean([segment.velocity for segment in measured]),
        "judged": sum(judgement.judged for judgement in judgements),
        "failed": sum(bool(judgement.failures) for judgement in judgements),
        "kind": max(FAILURES, key=lambda kind: kinds[kind]) if kinds else None,
        "kinds": dict(kinds),
        "remarks": dict(Counter(remark for judgement in judgements for remark in judgement.remarks)),
    }


def _waypoints(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return {
        "count": len(outcomes[0].segments),
        "reached": tables.mean([sum(s.at_place for s in o.segments) for o in outcomes]),
        "reached_with_heading": tables.mean([sum(s.at_pose for s in o.segments) for o in outcomes]),
    }


def _headline(summary: dict[str, Any], failed: bool) -> str:
    segments, parts = summary["segments"], []
    if tour := summary.get("waypoints"):
        parts.append(f"{tour['reached']:.3g} of {tour['count']} waypoints are reached on average")
    kinds = Counter(s["kind"] for s in segments if s["kind"] not in (None, "fall"))
    parts += [
        f"{count} {'segment fails' if count == 1 else 'segments fail'} as {kind}" for kind, count in kinds.items()
    ]
    if summary["falls"]:
        when = f"typically at {summary['fall_time_s']['median']:.3g} s"
        parts.append(f"the robot falls in {summary['falls']} of {summary['trials']} trials, {when}")
    if failed:
        return f"The task fails: {'; '.join(parts)}."
    judged = sum(bool(segment["judged"]) for segment in segments)
    if not judged or summary["diverged"]:
        return "The task could not be judged: " + (
            "simulations diverged." if summary["diverged"] else "no segment was long enough."
        )
    parts.append(f"{judged} of {len(segments)} segments were judged and pass on all {summary['trials']} seeds")
    return f"The task is done: {'; '.join(parts)}."


def _findings(evaluator: Evaluator, spec: TaskSpec, held: Sequence[str]) -> list[Finding]:
    findings = []
    if spec.schedule and spec.seconds is None:
        findings.append(Finding("LENGTH_ASSUMED", f"the task ends at {spec.length:g} s; set seconds to change that"))
    if spec.hold and not held:
        findings.append(Finding("NOTHING_HELD", "this robot has no arms to hold"))
    limits = evaluator.env.contract.commands.trained or evaluator.env.contract.commands.limits
    for row in spec.schedule or ():
        if limits and not all(low <= value <= high for value, (low, high) in zip(row[1:], limits.rows)):
            text = f"at {row[0]:g} s, {tracking.describe(row[1:])} is outside the contract's command range"
            findings.append(Finding("COMMAND_OUT_OF_RANGE", text))
    return findings


def run_task(
    evaluator: Evaluator, spec: TaskSpec, params: dict[str, float], seed: int, seeds: int, shard: Shard = WHOLE
) -> Result:
    outcomes = evaluator.run(
        task_trials(evaluator.env.robot, spec, params, seed, shard.take(range(seeds), "seeds")), "Running the task"
    )
    judged = [judge(outcome, evaluator.env.contract.commands.stand_threshold) for outcome in outcomes]
    segments = [_segment(index, outcomes, column) for index, column in enumerate(zip(*judged))]
    times, held = [outcome.seconds for outcome in outcomes if outcome.fell], outcomes[0].trial.held
    summary: dict[str, Any] = tables.totals(outcomes) | {
        "segments": segments,
        "held": held,
        "push_times_s": sorted({push.at for push in outcomes[0].trial.pushes}),
        "fall_time_s": {"first": min(times), "median": float(np.median(times))} if times else None,
    }
    summary["saturation"], findings = saturation(evaluator, outcomes)
    failed = any(segment["failed"] for segment in segments)
    if spec.tour:
        summary["waypoints"] = _waypoints(outcomes)
        failed |= not summary["diverged"] and summary["waypoints"]["reached"] < _TOUR_ENOUGH * spec.tour.count
    verdict = tables.verdict_of(failed, outcomes)
    if verdict == Verdict.PASS and not any(segment["judged"] for segment in segments):
        verdict = Verdict.UNDETERMINED
    findings += _findings(evaluator, spec, held) + tables.divergence(outcomes)
    findings += [tables.SILENT_CONTRACT, _SAME_TASK] * failed
    extra = [
        {"failed_segments": sum(bool(j.failures) for j in own)}
        | ({"waypoints_reached": sum(s.at_place for s in outcome.segments)} if spec.tour else {})
        for outcome, own in zip(outcomes, judged)
    ]
    rows = tables.trial_rows(outcomes, extra)
    return Result("task", verdict, _headline(summary, failed), summary=summary, findings=findings, trials=rows)
