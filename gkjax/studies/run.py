"""`run`: one command over many seeds."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gkjax.core.findings.simulation import CONTRACT_NOT_EXCLUDED
from gkjax.core.findings.studies import COMMAND_IGNORED
from gkjax.core.result import NOT_STORED, STORED_INLINE, Study
from gkjax.envs.legged.judge import AXES, is_tracked, stands_by_design
from gkjax.envs.trial import Outcome, Trial, trial_seed
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.shards import WHOLE, Shard
from gkjax.studies.falls import FallTiming, TorqueUse, fall_timing, saturation

_JUDGED_FROM_S = 2.0  # a shorter run is all transient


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
    tracking: Mapping[str, AxisTracking]
    saturation: TorqueUse | None
    fall_time_s: FallTiming | None
    template: Trial = field(metadata=NOT_STORED)
    inert: bool = field(metadata=NOT_STORED)  # it ignores every axis that was commanded


def seeded(template: Trial, seed: int, seeds: int, shard: Shard = WHOLE) -> list[Trial]:
    """Return copies of `template`. Trial 0 is noiseless, so that it can be compared with any other harness."""
    numbers = shard.take(range(seeds), "seeds")
    return [template.but(seed=trial_seed(seed, number), noiseless=number == 0) for number in numbers]


def tracking_of(command: Sequence[float], outcomes: Sequence[Outcome]) -> dict[str, AxisTracking]:
    """Return how each axis of a constant command was followed."""
    measured = [own.segments[0].velocity for own in outcomes if own.upright and own.segments[0].judged_s]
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


def ignored_axes(evaluator: Evaluator, trial: Trial, tracking: Mapping[str, AxisTracking]) -> tuple[list[str], bool]:
    """Return the commanded axes that most upright trials do not follow, and whether that is all of them."""
    command = trial.schedule[0][1:]
    if trial.seconds < _JUDGED_FROM_S or stands_by_design(command, evaluator.env.contract.commands.stand_threshold):
        return [], False
    ignored = [axis for axis, own in tracking.items() if own.tracked is not None and own.tracked < 0.5]
    return ignored, bool(ignored and len(ignored) == np.count_nonzero(command))


def run_seeds(evaluator: Evaluator, template: Trial, seed: int, seeds: int, shard: Shard = WHOLE) -> Study[RunSummary]:
    """Run `template`, which has one constant command, on `seeds` seeds from the base `seed`."""
    outcomes = evaluator.run(seeded(template, seed, seeds, shard), "Running")
    totals = tables.Totals.of(outcomes)
    tracking = tracking_of(template.schedule[0][1:], outcomes)
    torque, saturated = saturation(evaluator, outcomes)
    timing, about_falls = fall_timing(evaluator, outcomes)
    ignored, inert = ignored_axes(evaluator, template, tracking)
    findings = [COMMAND_IGNORED(axis=axis, **vars(tracking[axis])) for axis in ignored]
    findings += about_falls + saturated + tables.divergence(outcomes)
    failed = totals.falls > 0 or inert
    if failed:
        findings.append(CONTRACT_NOT_EXCLUDED())
    summary = RunSummary(totals, tracking, torque, timing, template, inert)
    verdict = tables.verdict_of(failed, outcomes)
    return Study("run", verdict, summary, findings=findings, trials=tables.trial_rows(outcomes))
