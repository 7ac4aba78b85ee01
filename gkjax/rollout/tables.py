"""Legged outcomes as rows of trials.csv, and the counts that every study reports."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gkjax.core import stats
from gkjax.core.findings.simulation import CONTRACT_NOT_EXCLUDED, DIVERGED
from gkjax.core.result import Finding, Verdict
from gkjax.envs.legged.crossing import Crossing
from gkjax.envs.legged.judge import AXES
from gkjax.envs.legged.tracking import Following
from gkjax.envs.trial import Outcome

TRIAL_SCHEMA = "gkjax/trials/v1"
SILENT_CONTRACT = CONTRACT_NOT_EXCLUDED()


def _cells(outcome: Outcome) -> dict[str, Any]:
    trial = outcome.trial
    following = Following.within(outcome.observed)
    one_command = len(trial.schedule) == 1 and not trial.waypoints and not following
    row: dict[str, Any] = {"seed": trial.seed}
    if one_command:
        row |= {f"command_{axis}": value for axis, value in zip(AXES, trial.schedule[0][1:])}
    row |= trial.params
    row |= {
        "status": outcome.status,
        "fell": outcome.fell,
        "seconds": outcome.seconds,
        "distance_m": outcome.distance_m,
    }
    if one_command:
        row |= zip(AXES, outcome.segments[0].velocity.tolist())
    if following:
        row |= {"clip_from_s": following.from_s, "clip_to_s": following.to_s, "joint_error_rad": following.mean.joint}
        row |= {"body_error_m": following.body_error_m, "drift_m": following.drift_m}
    row["start_yaw_deg"] = math.degrees(outcome.start_yaw)
    row["progress_m"] = outcome.progress_m
    crossing = Crossing.within(outcome.observed)
    if crossing:
        row |= {"met_terrain": crossing.met, "stuck": bool(crossing.stuck_s)}
        row |= {"crossed": crossing.across} if crossing.on_course else {}
    row["jitter_rad"] = max(segment.jitter for segment in outcome.segments)
    return row | {"saturation": float(outcome.saturation.max()), "engine": outcome.engine}


def trial_rows(
    outcomes: Sequence[Outcome], extra: Sequence[dict[str, Any]] | None = None, first: int = 0
) -> list[dict[str, Any]]:
    """Return the rows of trials.csv. `extra` holds a study's own columns, and `setup` the whole trial for `replay`."""
    rows = []
    for number, outcome in enumerate(outcomes):
        own = extra[number] if extra else {}
        setup = outcome.trial.model_dump_json(exclude_defaults=True)
        rows.append({"trial": first + number, **own, **_cells(outcome), "schema": TRIAL_SCHEMA, "setup": setup})
    return rows


def mean(values: Sequence[Any]) -> Any:
    """Return the mean over the first axis as plain numbers, or None for no values."""
    return np.mean(values, axis=0).tolist() if len(values) else None


def independent(outcomes: Sequence[Outcome]) -> int:
    """Return how many of the trials are separate draws. Those that share a seed count once, and so do exact copies."""
    seeds = {outcome.trial.seed for outcome in outcomes}
    return min(len(seeds), len({outcome.fingerprint for outcome in outcomes}))


def rate_interval(events: int, outcomes: Sequence[Outcome]) -> list[float]:
    """Return the 95% interval for the rate of an event among these trials, which is as wide as their copies make it."""
    return list(stats.shared_interval(events, len(outcomes), independent(outcomes)))


@dataclass(frozen=True)
class FallCount:
    """How many of some trials fell. A diverged trial is not a fall, and is left out of the rate and the distance."""

    trials: int
    falls: int
    diverged: int
    fall_rate: float | None
    fall_rate_ci95: list[float]
    distance_m: float | None  # the mean

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "FallCount":
        """Count these outcomes."""
        sane = [outcome for outcome in outcomes if not outcome.diverged]
        falls = sum(outcome.fell for outcome in sane)
        return FallCount(
            trials=len(outcomes),
            falls=falls,
            diverged=len(outcomes) - len(sane),
            fall_rate=falls / len(sane) if sane else None,
            fall_rate_ci95=rate_interval(falls, sane),
            distance_m=mean([outcome.distance_m for outcome in sane]),
        )


@dataclass(frozen=True)
class Totals(FallCount):
    """The counts of a whole study, with the time that it simulated."""

    independent_trials: int
    sim_seconds: float

    @classmethod
    def of(cls, outcomes: Sequence[Outcome]) -> "Totals":
        """Count these outcomes."""
        simulated = round(sum(outcome.seconds for outcome in outcomes), 6)
        return cls(**vars(FallCount.of(outcomes)), independent_trials=independent(outcomes), sim_seconds=simulated)

    @classmethod
    def joined(cls, parts: Sequence["Totals"]) -> "Totals":
        """Add up the counts of trials that have different seeds."""
        summed = ("trials", "falls", "diverged", "independent_trials")
        trials, falls, diverged, draws = (sum(getattr(part, name) for part in parts) for name in summed)
        sane = trials - diverged
        distance = math.fsum((part.distance_m or 0) * (part.trials - part.diverged) for part in parts)
        return cls(
            trials=trials,
            falls=falls,
            diverged=diverged,
            fall_rate=falls / sane if sane else None,
            fall_rate_ci95=list(stats.shared_interval(falls, sane, min(draws, sane))),
            distance_m=distance / sane if sane else None,
            independent_trials=draws,
            sim_seconds=round(math.fsum(part.sim_seconds for part in parts), 6),
        )


def divergence(outcomes: Sequence[Outcome]) -> list[Finding]:
    """Return a finding if any of the simulations diverged."""
    times = [outcome.seconds for outcome in outcomes if outcome.diverged]
    return [DIVERGED(diverged=len(times), trials=len(outcomes), first_s=min(times))] if times else []


def verdict_of(failed: bool, outcomes: Sequence[Outcome]) -> Verdict:
    """Return the verdict of a study with no reference, which cannot pass over trials that it could not simulate."""
    if failed:
        return Verdict.TASK_FAILURE_OBSERVED
    return Verdict.UNDETERMINED if any(outcome.diverged for outcome in outcomes) else Verdict.PASS
