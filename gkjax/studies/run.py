"""`run`: one command, or one clip, over many seeds."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gkjax.core.findings.outputs import DETAIL_OF_ONE_BLOCK
from gkjax.core.findings.simulation import CONTRACT_NOT_EXCLUDED
from gkjax.core.result import NOT_STORED, STORED_IF_SET, STORED_INLINE, Study
from gkjax.core.spool import SpooledRows
from gkjax.envs.legged.judge import AXES, is_tracked
from gkjax.envs.legged.variation import START, Variation
from gkjax.envs.trial import Outcome, Trial, trial_seed
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.shards import WHOLE, Shard
from gkjax.studies.conduct import Conduct, mean_velocity, walk_findings
from gkjax.studies.crossings import CrossingCounts, crossing_counts
from gkjax.studies.falls import FallTiming, TorqueUse, fall_timing, saturation
from gkjax.studies.motion import MotionSummary, motion_summary, speed_findings

BLOCK = 16_384  # the most trials whose outcomes are in memory at once


@dataclass(frozen=True)
class AxisTracking:
    """How one axis of the command was followed, over the second half of the trials that stayed upright."""

    command: float
    achieved: float | None
    std: float | None
    error: float | None
    tracked: float | None  # the share of those trials that respond to it; None where the command is zero


@dataclass(frozen=True)
class RunSummary:
    """What one command did over many seeds."""

    totals: tables.Totals = field(metadata=STORED_INLINE)
    conduct: Conduct = field(metadata=STORED_INLINE)
    varied: Variation
    tracking: Mapping[str, AxisTracking]
    saturation: TorqueUse | None
    fall_time_s: FallTiming | None
    template: Trial = field(metadata=NOT_STORED)
    motion: MotionSummary | None = field(default=None, metadata=STORED_IF_SET)
    terrain: CrossingCounts | None = field(default=None, metadata=STORED_IF_SET)


def seeded(template: Trial, seed: int, seeds: int, shard: Shard = WHOLE) -> list[Trial]:
    """Return copies of `template`. Trial 0 is noiseless, so that it can be compared with any other harness."""
    return _of_numbers(template, seed, shard.take(range(seeds), "seeds"))


def _of_numbers(template: Trial, seed: int, numbers: Sequence[int]) -> list[Trial]:
    return [template.but(seed=trial_seed(seed, number), noiseless=number == 0) for number in numbers]


def tracking_of(command: Sequence[float], outcomes: Sequence[Outcome]) -> dict[str, AxisTracking]:
    """Return how each axis of a constant command was followed."""
    measured = [mean_velocity(own) for own in outcomes if own.upright]
    tracking = {}
    for index, (axis, wanted) in enumerate(zip(AXES, command)):
        values = [velocity[index] for velocity in measured]
        tracking[axis] = AxisTracking(
            command=wanted,
            achieved=tables.mean(values),
            std=float(np.std(values)) if values else None,
            error=tables.mean([abs(value - wanted) for value in values]),
            tracked=tables.mean([is_tracked(wanted, value) for value in values]) if wanted else None,
        )
    return tracking


def _run_block(
    evaluator: Evaluator, trials: Sequence[Trial], variation: Variation, first: int
) -> tuple[list[Outcome], Conduct, list[dict[str, Any]]]:
    outcomes = evaluator.run(
        [variation.drawn(trial) for trial in trials], f"Running, from trial {first}" if first else "Running"
    )
    conduct = Conduct.of(outcomes, evaluator.env.contract.commands.stand_threshold)
    return outcomes, conduct, tables.trial_rows(outcomes, conduct.columns(), first)


def _described(
    evaluator: Evaluator, template: Trial, variation: Variation, outcomes: Sequence[Outcome], conduct: Conduct
) -> Study[RunSummary]:
    torque, saturated = saturation(evaluator, outcomes)
    timing, about_falls = fall_timing(evaluator, outcomes)
    findings = walk_findings(evaluator, outcomes, conduct) + about_falls + saturated + tables.divergence(outcomes)
    if conduct.failed:
        findings.append(CONTRACT_NOT_EXCLUDED())
    motion = motion_summary(evaluator, outcomes)
    findings += speed_findings(motion)
    tracking = {} if evaluator.env.reference else tracking_of(template.schedule[0][1:], outcomes)
    totals = tables.Totals.of(outcomes)
    terrain = crossing_counts(outcomes)
    summary = RunSummary(totals, conduct, variation, tracking, torque, timing, template, motion, terrain)
    return Study("run", conduct.verdict(outcomes), summary, findings=findings)


def _run_in_blocks(
    evaluator: Evaluator, template: Trial, seed: int, numbers: Sequence[int], variation: Variation
) -> Study[RunSummary]:
    """Run too many seeds to keep all their outcomes. Every count is exact, and one block gives the detail."""
    rows = SpooledRows()
    totals = []
    conducts = []
    crossings = []
    detailed: Study[RunSummary] | None = None
    worst = (False, False, False, False)
    for first in range(0, len(numbers), BLOCK):
        trials = _of_numbers(template, seed, numbers[first : first + BLOCK])
        outcomes, conduct, own_rows = _run_block(evaluator, trials, variation, first)
        rows.extend(own_rows)
        totals.append(tables.Totals.of(outcomes))
        conducts.append(dataclasses.replace(conduct, judgements=()))
        crossings.append(crossing_counts(outcomes))
        troubles = (totals[-1].falls > 0, conduct.failed > 0, totals[-1].diverged > 0, conduct.not_judged > 0)
        if detailed is None or troubles > worst:
            detailed = _described(evaluator, template, variation, outcomes, conduct)
            worst = troubles
            note = DETAIL_OF_ONE_BLOCK(first=first, last=first + len(trials) - 1, trials=len(numbers))
        evaluator.release()
    assert detailed
    whole = tables.Totals.joined(totals)
    summary = dataclasses.replace(detailed.summary, totals=whole, conduct=Conduct.joined(conducts, whole))
    if summary.motion:
        summary = dataclasses.replace(
            summary, motion=dataclasses.replace(summary.motion, completed=1 - (whole.fall_rate or 0))
        )
    if summary.terrain:
        summary = dataclasses.replace(summary, terrain=CrossingCounts.joined(crossings, [own.trials for own in totals]))
    return dataclasses.replace(detailed, summary=summary, findings=[*detailed.findings, note], trials=rows)


def run_seeds(
    evaluator: Evaluator, template: Trial, seed: int, seeds: int, shard: Shard = WHOLE, variation: Variation = START
) -> Study[RunSummary]:
    """Run `template`, which has one constant command, on `seeds` seeds from the base `seed`."""
    numbers = shard.take(range(seeds), "seeds")
    if len(numbers) > BLOCK:
        return _run_in_blocks(evaluator, template, seed, numbers, variation)
    outcomes, conduct, rows = _run_block(evaluator, _of_numbers(template, seed, numbers), variation, 0)
    return dataclasses.replace(_described(evaluator, template, variation, outcomes, conduct), trials=rows)
