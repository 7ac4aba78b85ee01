"""`run`: one command over many seeds."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gkjax.core.result import Finding, Result, Verdict
from gkjax.envs.legged import judge as tracking
from gkjax.envs.trial import Outcome, Trial, trial_seed
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.shards import WHOLE, Shard
from gkjax.studies.baseline import fall_timing, saturation

_JUDGED_FROM_S = 2.0  # a shorter run is all transient


def seeded(template: Trial, seed: int, seeds: int, shard: Shard = WHOLE) -> list[Trial]:
    """Copies of `template`. Trial 0 is noiseless, so that it can be compared with any other harness."""
    numbers = shard.take(range(seeds), "seeds")
    return [template.model_copy(update={"seed": trial_seed(seed, i), "noiseless": i == 0}) for i in numbers]


def tracking_summary(command: Sequence[float], outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """Over the second half of the trials that stayed upright."""
    achieved = [o.segments[0].velocity for o in outcomes if o.upright and o.segments[0].judged_s]
    result: dict[str, Any] = {}
    for i, (axis, wanted) in enumerate(zip(tracking.AXES, command)):
        values = [velocity[i] for velocity in achieved]
        result[axis] = {
            "command": wanted,
            "achieved": tables.mean(values),
            "std": float(np.std(values)) if values else None,
            "error": tables.mean([abs(value - wanted) for value in values]),
            "tracked": tables.mean([tracking.is_tracked(wanted, value) for value in values]) if wanted else None,
        }
    return result


def ignored_axes(evaluator: Evaluator, trial: Trial, by_axis: dict[str, Any]) -> tuple[list[str], bool]:
    """The commanded axes that most upright trials do not follow, and whether that is all of them."""
    command = trial.schedule[0][1:]
    if trial.seconds < _JUDGED_FROM_S or tracking.stands_by_design(
        command, evaluator.env.contract.commands.stand_threshold
    ):
        return [], False
    ignored = [axis for axis, row in by_axis.items() if row["tracked"] is not None and row["tracked"] < 0.5]
    return ignored, bool(ignored and len(ignored) == np.count_nonzero(command))


def _headline(trial: Trial, summary: dict[str, Any], inert: bool) -> str:
    sane, setting = summary["trials"] - summary["diverged"], tracking.describe(trial.schedule[0][1:])
    if not sane:
        return "Every simulation diverged, so nothing is known about the policy."
    if summary["falls"]:
        return f"The robot falls in {tables.share(summary['falls'], sane)} trials of {trial.seconds:g} s at {setting}."
    if inert:
        return f"The robot stays upright but does not follow the command ({setting})."
    bound = f"fall rate under {summary['fall_rate_ci95'][1]:.1%} at 95% confidence"
    trials = "its one trial" if sane == 1 else f"all {sane} trials"
    return f"The robot stays upright in {trials} of {trial.seconds:g} s at {setting} ({bound})."


def sweep(evaluator: Evaluator, template: Trial, seed: int, seeds: int, shard: Shard = WHOLE) -> Result:
    outcomes = evaluator.run(seeded(template, seed, seeds, shard), "Running")
    command = template.schedule[0][1:]
    summary = tables.totals(outcomes)
    summary["tracking"] = tracking_summary(command, outcomes)
    summary["saturation"], saturated = saturation(evaluator, outcomes)
    summary["fall_time_s"], timing = fall_timing(evaluator, outcomes)
    ignored, inert = ignored_axes(evaluator, template, summary["tracking"])
    findings = [
        Finding("COMMAND_IGNORED", f"{axis}: {row['achieved']:.3f} achieved for a command of {row['command']:g}")
        for axis, row in summary["tracking"].items()
        if axis in ignored
    ]
    findings += timing + saturated + tables.divergence(outcomes)
    verdict = tables.verdict_of(summary["falls"] > 0 or inert, outcomes)
    if verdict == Verdict.TASK_FAILURE_OBSERVED:
        findings.append(tables.SILENT_CONTRACT)
    headline = _headline(template, summary, inert)
    return Result("run", verdict, headline, summary=summary, findings=findings, trials=tables.trial_rows(outcomes))
