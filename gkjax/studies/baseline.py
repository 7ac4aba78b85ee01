"""Putting falls in context: torque limits, an unstable drive, and how long a robot with no policy lasts."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gkjax.core.result import Finding
from gkjax.envs.legged.judge import SATURATED
from gkjax.envs.trial import Outcome
from gkjax.rollout.evaluator import Evaluator
from gkjax.studies.stability import EXPLICIT_DRIVES, PD_LIMIT, trial_pd_margins

_BASELINE_SEEDS = 8
_BASELINE_S = 10.0


def saturation(evaluator: Evaluator, outcomes: Sequence[Outcome]) -> tuple[dict[str, Any] | None, list[Finding]]:
    """The joint that spends most time at its torque limit, and the highest torque of any."""
    if not (sane := [outcome for outcome in outcomes if outcome.status != "diverged"]):
        return None, []
    names = evaluator.env.robot.joint_names
    shares = np.average([o.saturation for o in sane], axis=0, weights=[o.seconds for o in sane])
    peaks = np.max([o.peak_torque for o in sane], axis=0)
    summary = {
        "share": float(shares.max()),
        "joint": names[shares.argmax()] if shares.any() else None,
        "peak_torque": float(peaks.max()),
        "peak_joint": names[peaks.argmax()],
    }
    worst = [f"{names[j]} {shares[j]:.0%}" for j in np.argsort(-shares, kind="stable") if shares[j] > SATURATED]
    return summary, [Finding("TORQUE_SATURATED", f"time at the torque limit: {', '.join(worst)}")] if worst else []


def fall_timing(evaluator: Evaluator, outcomes: Sequence[Outcome]) -> tuple[dict[str, Any] | None, list[Finding]]:
    """When the falls came, beside the same trials with zero actions.

    The comparison is left out where the drive is unstable or saturated: it would blame the policy wrongly.
    """
    if not (fallen := [outcome for outcome in outcomes if outcome.fell]):
        return None, []
    times, first = [outcome.seconds for outcome in fallen], fallen[0].trial
    summary: dict[str, Any] = {"first": min(times), "median": float(np.median(times)), "zero_action": None}
    drive = evaluator.env.shape(first).actuation.drive
    if drive in EXPLICIT_DRIVES and (margins := trial_pd_margins(evaluator, first)).max() >= PD_LIMIT:
        joint = evaluator.env.robot.joint_names[margins.argmax()]
        text = f"{drive} is unstable here: {joint} has a PD margin of {margins.max():.3g}"
        return summary, [
            Finding("PD_MARGIN_EXCEEDED", f"{text}, over {PD_LIMIT}; the falls say little about the policy")
        ]
    if first.zero_action or np.mean([outcome.saturation for outcome in fallen], axis=0).max() > SATURATED:
        return summary, []
    limp = {"zero_action": True, "seconds": min(first.seconds, _BASELINE_S)}
    baseline = evaluator.run(
        [o.trial.model_copy(update=limp) for o in fallen[:_BASELINE_SEEDS]], "Zero action", exact=True
    )
    beside = f"it stays up for {limp['seconds']:g} s"
    if sum(outcome.fell for outcome in baseline) > len(baseline) / 2:
        summary["zero_action"] = float(np.median([outcome.seconds for outcome in baseline]))
        beside = f"it falls at {summary['zero_action']:.3g} s"
    return summary, [
        Finding("FALL_TIME", f"the median fall comes at {summary['median']:.3g} s; with zero actions {beside}")
    ]
