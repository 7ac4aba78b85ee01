"""The raw value of each kind of observation term."""

from collections.abc import Callable
from typing import Any, NamedTuple

Array = Any  # JAX or NumPy: the terms only index and do arithmetic, so a trace can use them without JAX


class Signals(NamedTuple):
    """Raw state at one instant, the same from either engine or from a trace row."""

    lin_vel: Array  # (3,) m/s, in the IMU's frame, like the next two
    ang_vel: Array  # (3,) rad/s
    gravity: Array  # (3,) unit vector
    joint_pos: Array  # (joints,) rad, in the order that the pipeline was compiled against
    joint_vel: Array  # (joints,) rad/s, in the same order
    command: Array  # (3,) vx and vy in m/s, wz in rad/s


class Context(NamedTuple):
    """What a term may read beside the signals."""

    pick: Array  # (columns,) a joint's place in the signals; for a clock, 1 where it is a cosine
    level: Array  # (columns,) a joint's zero in rad, a clock's phase in cycles, or a constant's value
    last_action: Array  # (action_width,)
    step: Array  # policy steps since the reset
    cycles_per_step: Array  # of this term's clock
    zero_below: Array  # this term's command threshold


def _gait_phase(signals: Signals, context: Context) -> Array:
    """Waves of a clock that is advanced before it is read."""
    xp = signals.command.__array_namespace__()
    cycles = xp.asarray((context.step + 1) * context.cycles_per_step)[..., None] + context.level
    angle = 2 * xp.pi * (cycles % 1)
    moving = xp.linalg.norm(signals.command, axis=-1, keepdims=True) >= context.zero_below
    return xp.where(context.pick == 1, xp.cos(angle), xp.sin(angle)) * moving


TERMS: dict[str, Callable[[Signals, Context], Array]] = {
    "base_lin_vel": lambda s, _: s.lin_vel,
    "base_ang_vel": lambda s, _: s.ang_vel,
    "projected_gravity": lambda s, _: s.gravity,
    "velocity_commands": lambda s, _: s.command,
    "joint_pos_rel": lambda s, c: s.joint_pos[..., c.pick] - c.level,
    "joint_pos": lambda s, c: s.joint_pos[..., c.pick],
    "joint_vel_rel": lambda s, c: s.joint_vel[..., c.pick],
    "constant": lambda s, c: c.level + 0 * s.command[..., :1],
    "last_action": lambda _, c: c.last_action,
    "gait_phase": _gait_phase,
}
