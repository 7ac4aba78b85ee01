"""When a command counts as followed."""

from typing import NamedTuple

import numpy as np

from gkjax.envs.outcome import Outcome, Segment

AXES = ("vx", "vy", "wz")
UNITS = ("m/s", "m/s", "rad/s")
TRACKED = 0.2  # of the command, with the right sign


def is_tracked(command: float, achieved: float) -> bool:
    return bool(achieved / command >= TRACKED)


def along(axis: int, value: float) -> tuple[float, float, float]:
    """The command with `value` on one axis."""
    vx, vy, wz = (value if i == axis else 0.0 for i in range(3))
    return vx, vy, wz


def stands_by_design(command: tuple[float, ...], threshold: float | None) -> bool:
    """Whether the policy was taught to stand at a command this small."""
    return bool(threshold and np.linalg.norm(command) < threshold)


def describe(command: tuple[float, ...]) -> str:
    parts = [f"{axis} {value:g} {unit}" for axis, value, unit in zip(AXES, command, UNITS) if value]
    return ", ".join(parts) or "standing"


SATURATED = 0.2  # share of the time at the torque limit
MIN_SEGMENT_S = 1.0
ENOUGH = 0.5  # of the command
OVERSHOOT = 1.25
DRIFT_MPS = 0.05
SIDEWAYS = (0.1, 0.1, 0.15)  # m/s, m/s and rad/s on an axis that was not commanded

FAILURES = ("fall", "wrong sign", "dead zone", "partial", "drift", "torque limit")


class Judgement(NamedTuple):
    judged: bool
    failures: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()  # reported, and no failure


def _following(command: np.ndarray, velocity: np.ndarray) -> tuple[list[str], list[str]]:
    asked = command != 0
    ratio = velocity[asked] / command[asked]
    failures = {
        "wrong sign": ratio <= -TRACKED,
        "dead zone": np.abs(ratio) < TRACKED,
        "partial": (ratio >= TRACKED) & (ratio < ENOUGH),
    }
    remarks = {"overshoot": ratio > OVERSHOOT, "uncommanded motion": (np.abs(velocity) > SIDEWAYS)[~asked]}
    return [kind for kind, hit in failures.items() if hit.any()], [kind for kind, hit in remarks.items() if hit.any()]


def judge_segment(command: tuple[float, ...] | None, segment: Segment, stand_threshold: float | None) -> Judgement:
    """A segment that the robot got through. `command` is None when a waypoint follower gave the commands."""
    failures: list[str] = []
    remarks: list[str] = []
    if command is not None and any(command) and not stands_by_design(command, stand_threshold):
        failures, remarks = _following(np.array(command), segment.velocity)
    elif command is not None:
        failures = ["drift"] * bool(np.linalg.norm(segment.velocity[:2]) >= DRIFT_MPS + np.linalg.norm(command[:2]))
        remarks = ["uncommanded motion"] * bool(abs(segment.velocity[2]) > SIDEWAYS[2])
        remarks += ["stands by design"] * any(command)
    failures += ["torque limit"] * bool(segment.saturation.max() > SATURATED)
    return Judgement(True, tuple(failures), tuple(remarks))


def judge(outcome: Outcome, stand_threshold: float | None) -> list[Judgement]:
    """A fall counts in the segment where it happened. Nothing after it, or after a divergence, is judged."""
    trial, judgements = outcome.trial, []
    for index, ((start, end), segment) in enumerate(zip(trial.spans(), outcome.segments)):
        cut_short = not outcome.upright and (outcome.seconds <= end + 1e-9 or index == len(trial.schedule) - 1)
        if cut_short and outcome.fell and outcome.seconds > start + 1e-9:
            judgements.append(Judgement(True, ("fall",)))
        elif cut_short or end - start < MIN_SEGMENT_S - 1e-9 or not segment.judged_s:
            judgements.append(Judgement(False))
        else:
            command = None if trial.waypoints else trial.schedule[index][1:]
            judgements.append(judge_segment(command, segment, stand_threshold))
    return judgements
