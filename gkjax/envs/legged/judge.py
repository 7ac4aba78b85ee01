"""Judging whether a robot did what its velocity commands asked, segment by segment."""

from typing import NamedTuple

import numpy as np

from gkjax.core.findings.studies import describe as describe
from gkjax.envs.trial import Outcome, Segment

AXES = ("vx", "vy", "wz")
UNITS = ("m/s", "m/s", "rad/s")

TRACKED = 0.2  # of the command, with the right sign; less than that is ignoring it
ENOUGH = 0.5  # of the command, for a segment of a task to pass
OVERSHOOT = 1.25  # of the command
SATURATED = 0.2  # of the time at the torque limit
MIN_SEGMENT_S = 1.0
DRIFT_MPS = 0.05
SIDEWAYS = (0.1, 0.1, 0.15)  # m/s, m/s and rad/s on an axis that was not commanded

FAILURES = ("fall", "wrong sign", "dead zone", "partial", "drift", "torque limit")


def is_tracked(command: float, achieved: float) -> bool:
    """Say whether the robot responds to a command on one axis, which must not be zero."""
    return bool(achieved / command >= TRACKED)


def along(axis: int, value: float) -> tuple[float, float, float]:
    """Return the command that has `value` on one axis and zero on the others."""
    vx, vy, wz = (value if index == axis else 0.0 for index in range(3))
    return vx, vy, wz


def stands_by_design(command: tuple[float, ...], threshold: float | None) -> bool:
    """Say whether the policy was taught to stand at a command this small."""
    return bool(threshold and np.linalg.norm(command) < threshold)


class Judgement(NamedTuple):
    """How one segment of one trial went."""

    judged: bool
    failures: tuple[str, ...] = ()
    remarks: tuple[str, ...] = ()  # reported, and no failure


def _judge_following(command: np.ndarray, velocity: np.ndarray) -> tuple[list[str], list[str]]:
    asked = command != 0
    ratio = velocity[asked] / command[asked]
    failures = {
        "wrong sign": ratio <= -TRACKED,
        "dead zone": np.abs(ratio) < TRACKED,
        "partial": (ratio >= TRACKED) & (ratio < ENOUGH),
    }
    remarks = {"overshoot": ratio > OVERSHOOT, "uncommanded motion": (np.abs(velocity) > SIDEWAYS)[~asked]}
    return [kind for kind, hit in failures.items() if hit.any()], [kind for kind, hit in remarks.items() if hit.any()]


def _judge_standing(command: tuple[float, ...], velocity: np.ndarray) -> tuple[list[str], list[str]]:
    failures = []
    remarks = []
    if np.linalg.norm(velocity[:2]) >= DRIFT_MPS + np.linalg.norm(command[:2]):
        failures.append("drift")
    if abs(velocity[2]) > SIDEWAYS[2]:
        remarks.append("uncommanded motion")
    if any(command):
        remarks.append("stands by design")
    return failures, remarks


def judge_segment(command: tuple[float, ...] | None, segment: Segment, stand_threshold: float | None) -> Judgement:
    """Judge a segment that the robot got through. `command` is None when a waypoint follower gave the commands."""
    failures: list[str] = []
    remarks: list[str] = []
    if command is not None:
        if any(command) and not stands_by_design(command, stand_threshold):
            failures, remarks = _judge_following(np.array(command), segment.velocity)
        else:
            failures, remarks = _judge_standing(command, segment.velocity)
    if segment.saturation.max() > SATURATED:
        failures.append("torque limit")
    return Judgement(True, tuple(failures), tuple(remarks))


def judge(outcome: Outcome, stand_threshold: float | None) -> list[Judgement]:
    """Judge each segment. A fall counts where it happened, and nothing after a fall or a divergence is judged."""
    trial = outcome.trial
    judgements = []
    for index, ((start, end), segment) in enumerate(zip(trial.spans(), outcome.segments)):
        is_last = index == len(trial.schedule) - 1
        cut_short = not outcome.upright and (outcome.seconds <= end + 1e-9 or is_last)
        if cut_short and outcome.fell and outcome.seconds > start + 1e-9:
            judgements.append(Judgement(True, ("fall",)))
        elif cut_short or end - start < MIN_SEGMENT_S - 1e-9 or not segment.judged_s:
            judgements.append(Judgement(False))
        else:
            command = None if trial.waypoints else trial.schedule[index][1:]
            judgements.append(judge_segment(command, segment, stand_threshold))
    return judgements
