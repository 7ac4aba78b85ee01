"""The short walk that compares a lowered MJX model with the native engine before a study."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gkjax.contract import Contract
from gkjax.envs.outcome import Outcome
from gkjax.envs.trial import Trial, steady

SEEDS = 8
SECONDS = 1.5
_ABSOLUTE_M, _RELATIVE = 0.01, 0.03
_YAW_RATE = 0.02  # rad/s; too small a solver budget shows first as a turn that nobody asked for


def walking_command(contract: Contract) -> tuple[float, float, float]:
    """Straight ahead at 0.5 m/s, or as near to it as the contract allows."""
    limits = contract.commands.limits or contract.commands.trained
    return (float(np.clip(0.5, *limits.vx)) if limits else 0.5, 0.0, 0.0)


def probe_trials(contract: Contract, template: Trial) -> list[Trial]:
    """The same for every study, so that the solver budget does not depend on which trials were asked for."""
    walk = steady(walking_command(contract))
    return [Trial(seed=seed, seconds=SECONDS, schedule=walk, changes=template.changes) for seed in range(SEEDS)]


@dataclass(frozen=True)
class Agreement:
    trials: int
    different_ends: int  # trials that stay upright on one engine only
    error_m: float  # the median distance between the end points of those that stay upright on both
    tolerance_m: float
    yaw_rate_error: float  # rad/s, the median over the same trials

    @property
    def holds(self) -> bool:
        """One odd trial is allowed: a policy that is about to fall does so at a chaotic moment."""
        return self.different_ends <= 1 and self.error_m <= self.tolerance_m and self.yaw_rate_error <= _YAW_RATE

    def __str__(self) -> str:
        return (
            f"{self.different_ends} of {self.trials} probe walks stay upright on one engine only, and the others "
            f"end {self.error_m * 1e3:.0f} mm apart ({self.tolerance_m * 1e3:.0f} mm allowed) "
            f"with yaw rates {self.yaw_rate_error:.3f} rad/s apart ({_YAW_RATE} allowed)"
        )


def compare(lowered: Sequence[Outcome], native: Sequence[Outcome]) -> Agreement:
    both = [(a, b) for a, b in zip(lowered, native) if a.upright and b.upright]
    errors = [math.dist(a.displacement, b.displacement) for a, b in both] or [0.0]
    turns = [abs(a.segments[0].velocity[2] - b.segments[0].velocity[2]) for a, b in both] or [0.0]
    return Agreement(
        trials=len(native),
        different_ends=sum(a.upright != b.upright for a, b in zip(lowered, native)),
        error_m=float(np.median(errors)),
        tolerance_m=_ABSOLUTE_M + _RELATIVE * float(np.median([b.distance_m for b in native])),
        yaw_rate_error=float(np.median(turns)),
    )
