"""The response to one constant command, from the noiseless start."""

import itertools
import math
from typing import Literal

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.model import Ranges
from gkjax.envs.legged.judge import is_tracked
from gkjax.envs.trial import Outcome, Segment, Trial, steady

SHORT_S, LONG_S = 4.5, 15.0  # each is judged on its last third
STEP = 0.01  # every swept command is a multiple of it
DEFAULT_RANGES = Ranges(vx=(-1, 1), vy=(-0.5, 0.5), wz=(-1, 1))
_STILL_ACTION_STD, _STILL_JOINT_SPEED = 0.02, 0.002
_CREEP = 0.02  # m/s or rad/s of sliding with no step taken, which could pass for a fifth of a tiny command

Response = Literal["tracked", "ignored", "opposed", "fell", "diverged"]


def command_ranges(contract: Contract) -> Ranges:
    return contract.commands.limits or contract.commands.trained or DEFAULT_RANGES


def constant(command: tuple[float, float, float], seconds: float = SHORT_S, **more: object) -> Trial:
    plain = {"noiseless": True, "seconds": seconds, "schedule": steady(command), "settle": 2 / 3, "contacts": True}
    return Trial.model_validate(plain | more)


def is_still(segment: Segment) -> bool:
    quiet = segment.action_std < _STILL_ACTION_STD and segment.joint_speed < _STILL_JOINT_SPEED
    return quiet and segment.contact_switches == 0


def response(outcome: Outcome, axis: int) -> Response:
    """A fall is a fall, and motion the wrong way is that: neither is a dead zone."""
    if not outcome.upright:
        return "fell" if outcome.fell else "diverged"
    command, achieved = outcome.trial.schedule[0][1 + axis], outcome.segments[0].velocity[axis]
    if command and not outcome.segments[0].contact_switches and abs(achieved) < _CREEP:
        return "ignored"
    if command == 0 or is_tracked(command, achieved):
        return "tracked"
    opposed = is_tracked(command, -achieved) and abs(achieved) > 5 * STEP
    return "opposed" if opposed else "ignored"


def spread(bounds: tuple[float, float], intervals: int, split: int = 1) -> list[float]:
    """About `intervals` steps across `bounds`, each cut in `split`, with both ends and zero among the values."""
    low, high = bounds
    stops = [low, 0.0, high] if low < 0 < high else [low, high]
    values = {low}
    for a, b in itertools.pairwise(stops):
        count = math.ceil(intervals * (b - a) / (high - low) - 1e-9) if b > a else 0
        values |= set(np.linspace(a, b, count * split + 1).tolist())
    return sorted({round(math.trunc(value / STEP + math.copysign(1e-6, value)) * STEP, 2) + 0.0 for value in values})
