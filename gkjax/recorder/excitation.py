"""The motion that a recording must contain so that no mistake can hide in it, and a schedule that provides it."""

from typing import NamedTuple

import numpy as np

from gkjax.core import rotations

AXES = ("vx", "vy", "wz")
SCHEDULE = (  # (from time in s, vx in m/s, vy in m/s, wz in rad/s)
    (0.0, 0.0, 0.0, 0.0),
    (1.0, 0.05, 0.0, 0.0),
    (2.0, 0.5, 0.0, 0.0),
    (4.0, 0.7, 0.0, 0.2),
    (7.0, 0.3, 0.25, 0.0),
    (9.0, -0.3, 0.0, -0.15),
    (11.0, 0.4, -0.2, 0.1),
    (13.0, 0.0, 0.0, 0.0),
)
MIN_ROWS = 50
_MIN_COMMAND_CHANGE = 0.01  # m/s or rad/s
_WALKING_JOINT_SPEED = 0.3  # rad/s, of the fastest joint
_MIN_WALKING_ROWS = 25
_MIN_HEADING_CHANGE_RAD = np.radians(20)


class Gap(NamedTuple):
    """Something that a recording lacks.

    Attributes:
        advice: What to do in the next recording.
        required: Whether a trace with this gap cannot pass.
    """

    advice: str
    required: bool


def scheduled_command(seconds: float) -> tuple[float, float, float]:
    """Return the command (vx, vy, wz) of the recommended 14 s recording schedule, at a time from its start."""
    begun = [row for row in SCHEDULE if row[0] <= seconds]
    _, vx, vy, wz = begun[-1] if begun else SCHEDULE[0]
    return vx, vy, wz


def find_gaps(
    command: np.ndarray, quat: np.ndarray, joint_vel: np.ndarray, reset: np.ndarray, axes: tuple[str, ...] = AXES
) -> list[Gap]:
    """Return what some recorded rows lack.

    Args:
        command: The command on each row.
        quat: The base's orientation on each row, in wxyz order.
        joint_vel: The joint velocities on each row, in rad/s.
        reset: Whether an episode begins on each row.
        axes: The axes on which the robot can be commanded. The command need not change on the others.
    """
    if len(reset) < MIN_ROWS:
        return [Gap(f"record at least {MIN_ROWS} steps; there are {len(reset)}", required=True)]
    gaps = []

    spans = dict(zip(AXES, np.ptp(command, axis=0)))
    unchanged = ", ".join(axis for axis in AXES if axis in axes and spans[axis] < _MIN_COMMAND_CHANGE)
    if unchanged:
        gaps.append(Gap(f"change the command in {unchanged}, one axis at a time and to both signs", required=True))

    walking = np.abs(joint_vel).max(axis=1) > _WALKING_JOINT_SPEED
    if walking.sum() < _MIN_WALKING_ROWS:
        gaps.append(Gap("make the robot walk; its joints hardly move", required=True))

    _, _, heading = rotations.roll_pitch_yaw(quat)
    if np.ptp(np.unwrap(heading)) < _MIN_HEADING_CHANGE_RAD:
        gaps.append(Gap("turn by 20 degrees or more, so that a wrong frame stands out", required=False))

    if not reset[1:].any():
        gaps.append(Gap("reset once while walking, to show state that is kept across a reset", required=False))
    return gaps
