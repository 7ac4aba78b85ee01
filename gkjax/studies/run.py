"""`run`: one command, or one clip, over many seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gkjax.core.findings.simulation import CONTRACT_NOT_EXCLUDED
from gkjax.core.result import NOT_STORED, STORED_IF_SET, STORED_INLINE, Study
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
    numbers = shard.take(range(seeds), "seeds")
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


def run_seeds(
    evaluator: Evaluator, template: Trial, seed: int, seeds: int, shard: Shard = WHOLE, variation: Variation = START
) -> Study[RunSummary]:
    """Run `template`, which has one constant command, on `seeds` seeds from the base `seed`."""
    outcomes = evaluator.run([variation.drawn(trial) for trial in seeded(template, seed, seeds, shard)], "Running")
    conduct = Conduct.of(outcomes, evaluator.env.contract.commands.stand_threshold)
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
    rows = tables.trial_rows(outcomes, conduct.columns())
    return Study("run", conduct.verdict(outcomes), summary, findings=findings, trials=rows)
