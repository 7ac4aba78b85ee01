"""The raw value of each kind of observation term."""

from collections.abc import Callable
from typing import Any, NamedTuple

Array = Any  # JAX or NumPy: the terms only index and do arithmetic, so a trace can use them without JAX


class Signals(NamedTuple):
    """Raw state at one instant, the same from either engine or from a trace row."""

    lin_vel: Array  # (3,) m/s, base frame
    ang_vel: Array  # (3,) rad/s, base frame
    gravity: Array  # (3,) unit vector, base frame
    joint_pos: Array  # (joints,) rad, in the order that the pipeline was compiled against
    joint_vel: Array  # (joints,) rad/s, in the same order
    command: Array  # (3,) vx and vy in m/s, wz in rad/s


class Context(NamedTuple):
    """What a term may read beside the signals."""

    joint_index: Array  # (joints,) where each policy joint is in the signals
    default_pose: Array  # (joints,) rad
    last_action: Array  # (joints,)
    step: Array  # policy steps since the reset
    cycles_per_step: Array  # of this term's clock
    zero_below: Array  # this term's command threshold


def _gait_phase(signals: Signals, context: Context) -> Array:
    """(sin, cos) of a clock that is advanced before it is read."""
    xp = signals.command.__array_namespace__()
    angle = 2 * xp.pi * (((context.step + 1) * context.cycles_per_step) % 1)
    moving = xp.linalg.norm(signals.command, axis=-1, keepdims=True) >= context.zero_below
    return xp.stack([xp.sin(angle), xp.cos(angle)], axis=-1) * moving


TERMS: dict[str, Callable[[Signals, Context], Array]] = {
    "base_lin_vel": lambda s, _: s.lin_vel,
    "base_ang_vel": lambda s, _: s.ang_vel,
    "projected_gravity": lambda s, _: s.gravity,
    "velocity_commands": lambda s, _: s.command,
    "joint_pos_rel": lambda s, c: s.joint_pos[..., c.joint_index] - c.default_pose,
    "joint_vel_rel": lambda s, c: s.joint_vel[..., c.joint_index],
    "last_action": lambda _, c: c.last_action,
    "gait_phase": _gait_phase,
}
