"""Putting falls in context: torque limits, an unstable drive, and how long a robot with no policy lasts."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gkjax.core.findings.simulation import CONTRACT_LIMITS_UNUSED
from gkjax.core.findings.studies import FALL_TIME, FALL_TIME_STANDS_LIMP, PD_MARGIN_EXCEEDED, TORQUE_SATURATED, some
from gkjax.core.result import Finding
from gkjax.envs.legged.judge import SATURATED
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout.evaluator import Evaluator
from gkjax.studies.stability import PD_LIMIT, LinearizedPlant

_BASELINE_SEEDS = 8
_BASELINE_S = 10.0


@dataclass(frozen=True)
class TorqueUse:
    """The joint that spends most time at its torque limit, and the highest torque of any joint."""

    share: float
    joint: str | None
    peak_torque: float  # N m
    peak_joint: str


@dataclass(frozen=True)
class FallTimes:
    """When the falls came, in s."""

    first: float
    median: float

    @staticmethod
    def of(outcomes: Sequence[Outcome]) -> "FallTimes | None":
        """Return the times of the falls among these outcomes, or None if there are none."""
        times = [outcome.seconds for outcome in outcomes if outcome.fell]
        return FallTimes(min(times), float(np.median(times))) if times else None


@dataclass(frozen=True)
class FallTiming(FallTimes):
    """When the falls came, beside when the same trials fall with zero actions."""

    zero_action: float | None = None


def saturation(evaluator: Evaluator, outcomes: Sequence[Outcome]) -> tuple[TorqueUse | None, list[Finding]]:
    """Return how the joints used their torque, with a finding if some are often at their limit."""
    sane = [outcome for outcome in outcomes if not outcome.diverged]
    if not sane:
        return None, []
    names = evaluator.env.robot.joint_names
    shares = np.average([outcome.saturation for outcome in sane], axis=0, weights=[own.seconds for own in sane])
    peaks = np.max([outcome.peak_torque for outcome in sane], axis=0)
    use = TorqueUse(
        share=float(shares.max()),
        joint=names[shares.argmax()] if shares.any() else None,
        peak_torque=float(peaks.max()),
        peak_joint=names[peaks.argmax()],
    )
    worst = {names[joint]: shares[joint] for joint in np.argsort(-shares, kind="stable") if shares[joint] > SATURATED}
    findings = [TORQUE_SATURATED(shares=worst)] if worst else []
    setup = evaluator.env.setup
    if setup.limits == "scene" and setup.contract.effort_limit is not None:
        over = [name for name, peak, limit in zip(names, peaks, setup.contract.effort_limit) if peak > 1.001 * limit]
        if over:
            findings.append(CONTRACT_LIMITS_UNUSED(joints=some(over)))
    return use, findings


def _unstable_drive(evaluator: Evaluator, trial: Trial) -> Finding | None:
    plant = LinearizedPlant.of(evaluator, trial)
    if not plant.actuated.explicit:
        return None
    margins = plant.pd_margins([evaluator.env.robot.start])
    if margins.max() < PD_LIMIT:
        return None
    joint = evaluator.env.robot.joint_names[margins.argmax()]
    return PD_MARGIN_EXCEEDED(drive=plant.actuated.drive, joint=joint, margin=margins.max(), limit=PD_LIMIT)


def fall_timing(evaluator: Evaluator, outcomes: Sequence[Outcome]) -> tuple[FallTiming | None, list[Finding]]:
    """Return when the falls came, beside the same trials with zero actions.

    The comparison is left out where the drive is unstable or saturated, since it would blame the policy wrongly.
    """
    times = FallTimes.of(outcomes)
    if times is None:
        return None, []
    timing = FallTiming(times.first, times.median)
    fallen = [outcome for outcome in outcomes if outcome.fell and not outcome.bad_action]
    if not fallen:
        return timing, []
    first = fallen[0].trial
    unstable = _unstable_drive(evaluator, first)
    if unstable:
        return timing, [unstable]
    if first.zero_action or np.mean([outcome.saturation for outcome in fallen], axis=0).max() > SATURATED:
        return timing, []
    seconds = min(first.seconds, _BASELINE_S)
    limp = [outcome.trial.but(zero_action=True, seconds=seconds) for outcome in fallen[:_BASELINE_SEEDS]]
    baseline = evaluator.run(limp, "Zero action", exact=evaluator.is_rough)
    if sum(outcome.fell for outcome in baseline) <= len(baseline) / 2:
        return timing, [FALL_TIME_STANDS_LIMP(median=times.median, seconds=seconds)]
    lasts = float(np.median([outcome.seconds for outcome in baseline]))
    return FallTiming(times.first, times.median, lasts), [FALL_TIME(median=times.median, zero_action=lasts)]
