"""What a recording must contain before a mistake cannot hide in it, and a schedule that provides it."""

from typing import NamedTuple

import numpy as np

from gkjax.core import rotations

AXES = ("vx", "vy", "wz")
SCHEDULE = (  # (t, vx, vy, wz)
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
_COMMAND_CHANGE = 0.01  # m/s or rad/s
_WALKING_SPEED = 0.3  # rad/s, of the fastest joint
_WALKING_ROWS = 25
_HEADING = np.radians(20)


class Gap(NamedTuple):
    """Something to record next. Without a `required` one, a trace cannot pass."""

    advice: str
    required: bool


def scheduled_command(seconds: float) -> tuple[float, float, float]:
    """The command (vx, vy, wz) of the recommended 14 s recording schedule at a time from its start."""
    _, vx, vy, wz = max((row for row in SCHEDULE if row[0] <= seconds), default=SCHEDULE[0])
    return vx, vy, wz


def find_gaps(
    command: np.ndarray, quat: np.ndarray, joint_vel: np.ndarray, reset: np.ndarray, axes: tuple[str, ...] = AXES
) -> list[Gap]:
    """What these rows lack. `quat` is in wxyz order, and `axes` are those that the robot can be commanded on."""
    if len(reset) < MIN_ROWS:
        return [Gap(f"record at least {MIN_ROWS} steps; there are {len(reset)}", True)]
    gaps = []
    if flat := [axis for axis, span in zip(AXES, np.ptp(command, axis=0)) if span < _COMMAND_CHANGE and axis in axes]:
        gaps.append(Gap(f"change the command in {', '.join(flat)}, one axis at a time and to both signs", True))
    if (np.abs(joint_vel).max(axis=1) > _WALKING_SPEED).sum() < _WALKING_ROWS:
        gaps.append(Gap("make the robot walk; its joints hardly move", True))
    if np.ptp(np.unwrap(rotations.roll_pitch_yaw(quat)[2])) < _HEADING:
        gaps.append(Gap("turn by 20 degrees or more, so that a wrong frame stands out", False))
    if not reset[1:].any():
        gaps.append(Gap("reset once while walking, to show state that is kept across a reset", False))
    return gaps
