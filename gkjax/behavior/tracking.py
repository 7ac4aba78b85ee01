"""When a command counts as followed."""

import numpy as np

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
