"""`grid`: the same seeds in every cell of a full grid, or of a Sobol sample."""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gkjax.core.errors import InvalidInput
from gkjax.core.result import Finding, Result
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.shards import WHOLE, Shard
from gkjax.studies.run import ignored_axes, seeded, tracking_summary

MAX_TRIALS = 1_000_000
Axes = Mapping[str, Sequence[float]]


def _sobol(axes: Axes, count: int, seed: int) -> list[Sequence[float]]:
    from scipy.stats import qmc

    for name, values in axes.items():
        if len(values) != 2 or values[0] >= values[1]:
            raise InvalidInput(f"axes.{name}: with sobol=, give a range as [low,high]")
    with warnings.catch_warnings(action="ignore"):  # a count that is no power of two is only less even
        points = qmc.Sobol(len(axes), rng=seed).random(count)
    return list(qmc.scale(points, *np.array(list(axes.values())).T).tolist())


def cells_of(axes: Axes, sobol: int | None, seed: int, seeds: int) -> list[dict[str, float]]:
    if (count := sobol or math.prod(map(len, axes.values()))) * seeds > MAX_TRIALS:
        raise InvalidInput(f"axes: {count} cells of {seeds} seeds is over {MAX_TRIALS} trials; use fewer, or sobol=")
    for name, values in axes.items():
        if len(set(values)) < len(values):
            raise InvalidInput(f"axes.{name}: a value is listed twice; list each once")
    points = _sobol(axes, sobol, seed) if sobol else itertools.product(*axes.values())
    return [dict(zip(axes, point)) for point in points]


def _cell(evaluator: Evaluator, values: dict[str, float], outcomes: Sequence[Outcome]) -> dict[str, Any]:
    trial = outcomes[0].trial
    by_axis = tracking_summary(trial.schedule[0][1:], outcomes)
    return {
        "values": values,
        **tables.counts(outcomes),
        "achieved": [row["achieved"] for row in by_axis.values()],
        "command_ignored": ignored_axes(evaluator, trial, by_axis)[1],
    }


def _without_effect(axes: Axes, outcomes: Sequence[Outcome]) -> list[Finding]:
    """An axis whose values all give the same motion tested nothing, and a pass on it would mislead."""
    findings = []
    for name in axes:
        ends: dict[object, list[bytes]] = {}
        for outcome in outcomes:
            others = tuple(value for key, value in outcome.trial.params.items() if key != name)
            ends.setdefault((outcome.trial.seed, others), []).append(outcome.displacement.tobytes())
        if all(len(group) > 1 and len(set(group)) == 1 for group in ends.values()):
            findings.append(Finding("AXIS_WITHOUT_EFFECT", f"{name} changes nothing in this scene at these values"))
    return findings


def _headline(cells: Sequence[dict[str, Any]], seeds: int) -> str:
    falling, inert = [c for c in cells if c["falls"]], sum(c["command_ignored"] for c in cells)
    ignoring = f" It stays up but ignores the command in {inert}." if inert else ""
    if not falling:
        diverged = f" Simulations diverged in {n}." if (n := sum(bool(c["diverged"]) for c in cells)) else ""
        return f"The robot does not fall in any of the {len(cells)} cells, with {seeds} seeds each.{ignoring}{diverged}"
    worst = max(falling, key=lambda cell: cell["fall_rate"])
    where = ", ".join(f"{name} {value:.3g}" for name, value in worst["values"].items())
    most = f"most at {where} ({worst['falls']} of {seeds} seeds)"
    return f"The robot falls in {len(falling)} of {len(cells)} cells, {most}.{ignoring}"


def run_grid(
    evaluator: Evaluator, template: Trial, axes: Axes, sobol: int | None, seed: int, seeds: int, shard: Shard = WHOLE
) -> Result:
    if both := axes.keys() & template.params.keys():
        raise InvalidInput(f"axes.{min(both)}: it is also fixed in params; keep one")
    of_cells, of_seeds = (WHOLE, shard) if seeds >= shard.of else (shard, WHOLE)
    points = of_cells.take(cells_of(axes, sobol, seed, seeds), "cells, and its seeds")
    trials = seeded(template, seed, seeds, of_seeds)
    seeds = len(trials)
    outcomes = evaluator.run(
        [trial.model_copy(update={"params": template.params | point}) for point in points for trial in trials], "Grid"
    )
    cells = [_cell(evaluator, point, outcomes[i * seeds : (i + 1) * seeds]) for i, point in enumerate(points)]
    summary = tables.totals(outcomes) | {"axes": axes, "sampling": "sobol" if sobol else "full", "cells": cells}
    failed = any(cell["falls"] or cell["command_ignored"] for cell in cells)
    findings = _without_effect(axes, outcomes) + tables.divergence(outcomes) + [tables.SILENT_CONTRACT] * failed
    rows = tables.trial_rows(outcomes, [{"cell": i // seeds} for i in range(len(outcomes))])
    verdict = tables.verdict_of(failed, outcomes)
    return Result("grid", verdict, _headline(cells, seeds), summary=summary, findings=findings, trials=rows)
