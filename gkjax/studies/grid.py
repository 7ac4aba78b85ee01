"""`grid`: the same seeds in every cell of a full grid, or of a Sobol sample."""

import dataclasses
import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from gkjax.core.errors import InvalidInput
from gkjax.core.findings.simulation import CONTRACT_NOT_EXCLUDED
from gkjax.core.findings.studies import AXIS_WITHOUT_EFFECT
from gkjax.core.result import STORED_IF_SET, STORED_INLINE, Finding, Study
from gkjax.envs.legged.variation import START, Variation
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.shards import WHOLE, Shard
from gkjax.studies.conduct import Conduct, walk_findings
from gkjax.studies.crossings import CrossingCounts, crossing_counts
from gkjax.studies.motion import MotionSummary, motion_summary
from gkjax.studies.run import seeded, tracking_of

MAX_TRIALS = 1_000_000
Axes = Mapping[str, Sequence[float]]


@dataclass(frozen=True)
class GridCell:
    """What the seeds did at one value of each axis."""

    values: dict[str, float]
    counts: tables.FallCount = field(metadata=STORED_INLINE)
    conduct: Conduct = field(metadata=STORED_INLINE)
    achieved: list[float | None]  # vx, vy, wz
    command_ignored: bool  # most of the upright trials respond on none of the commanded axes
    motion: MotionSummary | None = field(default=None, metadata=STORED_IF_SET)
    terrain: CrossingCounts | None = field(default=None, metadata=STORED_IF_SET)


@dataclass(frozen=True)
class GridSummary:
    """What a grid showed."""

    totals: tables.Totals = field(metadata=STORED_INLINE)
    conduct: Conduct = field(metadata=STORED_INLINE)
    varied: Variation
    axes: Axes
    sampling: Literal["sobol", "full"]
    cells: list[GridCell]


def _sobol(axes: Axes, count: int, seed: int) -> list[Sequence[float]]:
    from scipy.stats import qmc

    for name, values in axes.items():
        if len(values) != 2 or values[0] >= values[1]:
            raise InvalidInput(f"axes.{name}: with sobol=, give a range as [low,high]")
    with warnings.catch_warnings(action="ignore"):  # a count that is no power of two is only less even
        points = qmc.Sobol(len(axes), rng=seed).random(count)
    return list(qmc.scale(points, *np.array(list(axes.values())).T).tolist())


def cells_of(axes: Axes, sobol: int | None, seed: int, seeds: int) -> list[dict[str, float]]:
    """Return the value of each axis in each cell: every combination, or `sobol` points within the ranges."""
    count = sobol or math.prod(map(len, axes.values()))
    if count * seeds > MAX_TRIALS:
        raise InvalidInput(f"axes: {count} cells of {seeds} seeds is over {MAX_TRIALS} trials; use fewer, or sobol=")
    for name, values in axes.items():
        if len(set(values)) < len(values):
            raise InvalidInput(f"axes.{name}: a value is listed twice; list each once")
    points = _sobol(axes, sobol, seed) if sobol else itertools.product(*axes.values())
    return [dict(zip(axes, point)) for point in points]


def _cell(evaluator: Evaluator, values: dict[str, float], outcomes: Sequence[Outcome]) -> GridCell:
    trial = outcomes[0].trial
    tracking = tracking_of(trial.schedule[0][1:], outcomes)
    conduct = Conduct.of(outcomes, evaluator.env.contract.commands.stand_threshold)
    shares = [own.tracked for own in tracking.values() if own.tracked is not None]
    inert = bool(conduct.astray) and max(shares, default=1) < 0.5
    achieved = [own.achieved for own in tracking.values()]
    motion = motion_summary(evaluator, outcomes)
    brief = motion and dataclasses.replace(motion, joints=[])
    return GridCell(values, tables.FallCount.of(outcomes), conduct, achieved, inert, brief, crossing_counts(outcomes))


def _without_effect(axes: Axes, outcomes: Sequence[Outcome]) -> list[Finding]:
    """An axis whose values all give the same motion tested nothing, and a pass on it would mislead."""
    findings = []
    for name in axes:
        ends: dict[object, list[bytes]] = {}
        for outcome in outcomes:
            others = tuple(value for key, value in outcome.trial.params.items() if key != name)
            ends.setdefault((outcome.trial.seed, others), []).append(outcome.displacement.tobytes())
        if all(len(group) > 1 and len(set(group)) == 1 for group in ends.values()):
            findings.append(AXIS_WITHOUT_EFFECT(axis=name))
    return findings


def run_grid(
    evaluator: Evaluator,
    template: Trial,
    axes: Axes,
    sobol: int | None,
    seed: int,
    seeds: int,
    shard: Shard = WHOLE,
    variation: Variation = START,
) -> Study[GridSummary]:
    """Run `template` on the same `seeds` seeds in every cell. A shard takes some seeds, or some cells if it must."""
    fixed_too = axes.keys() & template.params.keys()
    if fixed_too:
        raise InvalidInput(f"axes.{min(fixed_too)}: it is also fixed in params; keep one")
    by_seed = seeds >= shard.of
    points = (WHOLE if by_seed else shard).take(cells_of(axes, sobol, seed, seeds), "cells, and its seeds")
    trials = [variation.drawn(own) for own in seeded(template, seed, seeds, shard if by_seed else WHOLE)]
    each = len(trials)
    outcomes = evaluator.run([own.but(params=own.params | point) for point in points for own in trials], "Grid")
    cells = [_cell(evaluator, point, outcomes[i * each : (i + 1) * each]) for i, point in enumerate(points)]
    conduct = Conduct.counted(outcomes, [own for cell in cells for own in cell.conduct.judgements])
    summary = GridSummary(tables.Totals.of(outcomes), conduct, variation, axes, "sobol" if sobol else "full", cells)
    findings = walk_findings(evaluator, outcomes, conduct) + _without_effect(axes, outcomes)
    findings += tables.divergence(outcomes)
    if conduct.failed:
        findings.append(CONTRACT_NOT_EXCLUDED())
    rows = tables.trial_rows(outcomes, [{"cell": index // each, **own} for index, own in enumerate(conduct.columns())])
    return Study("grid", conduct.verdict(outcomes), summary, findings=findings, trials=rows)
