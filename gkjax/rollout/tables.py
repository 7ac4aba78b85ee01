"""Outcomes as rows of trials.csv, and the counts that every study reports."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gkjax.core import stats
from gkjax.core.result import Finding, Verdict
from gkjax.envs.legged.judge import AXES
from gkjax.envs.outcome import Outcome

TRIAL_SCHEMA = "gkjax/trials/v1"
SILENT_CONTRACT = Finding(
    "CONTRACT_NOT_EXCLUDED",
    "this was seen in gkjax's own runner with no reference trace, so a silent contract error is not excluded",
)


def _row(outcome: Outcome) -> dict[str, Any]:
    trial = outcome.trial
    row: dict[str, Any] = {"seed": trial.seed}
    if steady := len(trial.schedule) == 1 and not trial.waypoints:
        row |= {f"command_{axis}": value for axis, value in zip(AXES, trial.schedule[0][1:])}
    row |= trial.params
    row |= {
        "status": outcome.status,
        "fell": outcome.fell,
        "seconds": outcome.seconds,
        "distance_m": outcome.distance_m,
    }
    if steady:
        row |= zip(AXES, outcome.segments[0].velocity.tolist())
    return row | {"saturation": float(outcome.saturation.max()), "engine": outcome.engine}


def trial_rows(outcomes: Sequence[Outcome], extra: Sequence[dict[str, Any]] | None = None) -> list[dict[str, Any]]:
    """`extra` holds a study's own columns. `setup` is the whole trial, for `replay`."""
    return [
        {"trial": i, **(extra[i] if extra else {}), **_row(outcome)}
        | {"schema": TRIAL_SCHEMA, "setup": outcome.trial.model_dump_json(exclude_defaults=True)}
        for i, outcome in enumerate(outcomes)
    ]


def mean(values: Sequence[Any]) -> Any:
    """Over the first axis, or None for no values."""
    return np.mean(values, axis=0).tolist() if len(values) else None


def counts(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    """A diverged trial is not a fall, and is left out of the rate and the distance."""
    sane = [outcome for outcome in outcomes if outcome.status != "diverged"]
    falls = sum(outcome.fell for outcome in sane)
    return {
        "trials": len(outcomes),
        "falls": falls,
        "diverged": len(outcomes) - len(sane),
        "fall_rate": falls / len(sane) if sane else None,
        "fall_rate_ci95": list(stats.interval(falls, len(sane))),
        "distance_m": mean([outcome.distance_m for outcome in sane]),
    }


def totals(outcomes: Sequence[Outcome]) -> dict[str, Any]:
    return counts(outcomes) | {"sim_seconds": round(sum(outcome.seconds for outcome in outcomes), 6)}


def divergence(outcomes: Sequence[Outcome]) -> list[Finding]:
    if not (diverged := [outcome for outcome in outcomes if outcome.status == "diverged"]):
        return []
    first = min(outcome.seconds for outcome in diverged)
    text = f"{len(diverged)} of {len(outcomes)} simulations diverged, the first after {first:g} s"
    return [Finding("DIVERGED", f"{text}; they are not counted as falls. Try a smaller step or an implicit drive")]


def verdict_of(failed: bool, outcomes: Sequence[Outcome]) -> Verdict:
    """A study with no reference can observe a failure, and cannot pass over trials that it could not simulate."""
    if failed:
        return Verdict.TASK_FAILURE_OBSERVED
    return Verdict.UNDETERMINED if any(outcome.status == "diverged" for outcome in outcomes) else Verdict.PASS


def share(events: int, trials: int) -> str:
    """Such as `3 of 64 (95% interval 1.0% to 13.1%)`."""
    low, high = stats.interval(events, trials)
    return f"{events} of {trials} (95% interval {low:.1%} to {high:.1%})"
