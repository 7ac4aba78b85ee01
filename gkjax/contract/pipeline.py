"""A contract compiled to arrays.

Only `Layout` is static. Term order, history layout and order, delays and joint maps are all index arrays,
so contracts that differ in any of them run side by side in one compiled program.
"""

import importlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.terms import JOINT_KINDS, OUTSIDE_KINDS
from gkjax.core import Array


@dataclass(frozen=True)
class Layout:
    """The shapes of a pipeline. A frame is the terms of `kinds`, side by side, at one step."""

    kinds: tuple[str, ...]
    widths: tuple[int, ...]
    frames: int  # kept for history and delay
    actions: int  # kept for delay
    action_width: int
    outside: tuple[tuple[str, str], ...] = ()  # (kind, the sensor's or the term's name) of values that are handed in

    @property
    def frame_width(self) -> int:
        return sum(self.widths)

    @property
    def sensors(self) -> tuple[str, ...]:
        return tuple(sorted({name for kind, name in self.outside if kind == "sensor"}))


class Arrays(NamedTuple):
    """The action's per-joint arrays are in the order of the signals."""

    joint_index: Array  # (joints,) where each policy joint is in the signals
    target_index: Array  # (joints,) the policy joint that drives each joint of the signals
    default_pose: Array  # (joints,)
    cycles_per_step: Array  # (terms,)
    zero_below: Array  # (terms,)
    pick: Array  # (frame,) a joint's place in the signals; for a clock, 1 where it is a cosine
    level: Array  # (frame,) a joint's zero, a clock's phase or a constant's value
    scale: Array  # (frame,)
    bounds: Array  # (2, frame) low and high, after scaling
    smoothing: Array  # (frame,)
    column: Array  # (obs,) the frame column that each observation reads
    age: Array  # (obs,) its place in the history, 0 for the newest
    lag: Array  # (obs,) its delay in steps
    zero_fill: Array  # () whether history from before the reset is zero, or repeats the first frame
    raw_bounds: Array  # (2,)
    action_lag: Array  # ()
    action_smoothing: Array  # ()
    action_index: Array  # (joints,) the action that moves each joint
    action_scale: Array  # (joints,) 0 where none does
    action_offset: Array  # (joints,)
    relative: Array  # (joints,)
    target_bounds: Array  # (2, joints)


_OPEN = (-np.inf, np.inf)


def frame_order(contract: Contract) -> list[str]:
    """The terms' names as a frame holds them: by kind, so that the contract's order is only an index."""
    return sorted(contract.terms, key=lambda name: (contract.terms[name].kind, name))


def slots(contract: Contract) -> list[tuple[str, int]]:
    """The observation from left to right, as (term, age) blocks. Age 0 is the newest frame."""
    step = -1 if contract.history.order == "oldest_first" else 1
    blocks = [(name, age) for name, term in contract.terms.items() for age in range(term.history)[::step]]
    if contract.history.layout == "frame_major":
        blocks.sort(key=lambda block: step * block[1])
    return sorted(blocks, key=lambda block: contract.terms[block[0]].group or "")


def term_bounds(contract: Contract, name: str) -> np.ndarray:
    """Clipping and then scaling is scaling and then clipping to the scaled bounds."""
    term = contract.terms[name]
    bounds = np.tile(np.array(term.clip or _OPEN)[:, None], term.width)
    return bounds if term.clip is None or contract.scale_first else np.sort(bounds * term.scale, axis=0)


def _observation_index(contract: Contract) -> np.ndarray:
    """(3, obs): the column, age and lag of each observation."""
    order = frame_order(contract)
    start = dict(zip(order, np.cumsum([0] + [contract.terms[name].width for name in order])))
    rows = [
        (start[name] + i, age, contract.terms[name].delay_steps)
        for name, age in slots(contract)
        for i in range(contract.terms[name].width)
    ]
    return np.array(rows, np.int32).T


def term_columns(contract: Contract, name: str, joints: Sequence[str]) -> list[tuple[int, float]]:
    """The `pick` and `level` of each of a term's columns, for signals in the order of `joints`."""
    term = contract.terms[name]
    if term.kind in JOINT_KINDS:
        pose = dict(zip(contract.joints, contract.default_pose))
        return [(joints.index(j), pose[j] * (term.kind == "joint_pos_rel")) for j in term.joints or contract.joints]
    if term.period:
        late = term.read_first * contract.policy_dt / term.period
        return [(int(wave == "cos"), phase - late) for wave, phase in term.waves]
    return [(0, value) for value in term.value or (0.0,) * term.width]


def _floats(values: Any) -> np.ndarray:
    return np.asarray(values, np.float32)


def _action_arrays(contract: Contract, joints: Sequence[str]) -> dict[str, np.ndarray]:
    action, order = contract.action, np.array([contract.joints.index(name) for name in joints], np.int32)
    column = {name: index for index, name in enumerate(contract.action_joints)}
    moved = np.array([name in column for name in joints])
    return {
        "target_index": order,
        "raw_bounds": _floats(action.raw_clip or _OPEN),
        "action_lag": np.asarray(action.delay_steps, np.int32),
        "action_smoothing": _floats(action.filter),
        "action_index": np.array([column.get(name, 0) for name in joints], np.int32),
        "action_scale": _floats(action.scale)[order] * moved,
        "action_offset": _floats(action.offset)[order],
        "relative": moved & action.relative,
        "target_bounds": _floats(action.clip or [_OPEN] * len(joints))[order].T,
    }


def compile_contract(contract: Contract, joints: Sequence[str] | None = None) -> tuple[Layout, Arrays]:
    """`joints` is the order of the signals and of the targets; it defaults to the contract's."""
    joints = list(joints or contract.joints)
    order = frame_order(contract)
    terms = [contract.terms[name] for name in order]
    column, age, lag = _observation_index(contract)
    pick, level = zip(*(pair for name in order for pair in term_columns(contract, name, joints)))
    layout = Layout(
        kinds=tuple(term.kind for term in terms),
        widths=tuple(term.width for term in terms),
        frames=int((age + lag).max()) + 1,
        actions=contract.action.delay_steps + 1,
        action_width=len(contract.action_joints),
        outside=tuple((t.kind, t.sensor or name) for name, t in zip(order, terms) if t.kind in OUTSIDE_KINDS),
    )
    return layout, Arrays(
        joint_index=np.array([joints.index(name) for name in contract.joints], np.int32),
        default_pose=_floats(contract.default_pose),
        cycles_per_step=_floats([contract.policy_dt / term.period if term.period else 0 for term in terms]),
        zero_below=_floats([term.zero_below or 0 for term in terms]),
        pick=np.array(pick, np.int32),
        level=_floats(level),
        scale=_floats([scale for term in terms for scale in term.scale]),
        bounds=_floats(np.hstack([term_bounds(contract, name) for name in order])),
        smoothing=_floats([term.filter for term in terms for _ in term.scale]),
        column=column,
        age=age,
        lag=lag,
        zero_fill=np.asarray(contract.history.fill == "zeros"),
        **_action_arrays(contract, joints),
    )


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


class Memory(NamedTuple):
    """What the pipeline carries from step to step. Both buffers hold the newest entry first."""

    step: Array  # () actions since the reset
    frames: Array  # (frames, frame)
    actions: Array  # (actions, action_width) after the raw clip
    smoothed: Array  # (action_width,) the action filter's output


def init(layout: Layout, library: str = "jax.numpy") -> Memory:
    """The memory at a reset: no frames yet, and previous actions of zero."""
    xp = importlib.import_module(library)
    return Memory(
        step=xp.zeros((), xp.int32),
        frames=xp.zeros((layout.frames, layout.frame_width), xp.float32),
        actions=xp.zeros((layout.actions, layout.action_width), xp.float32),
        smoothed=xp.zeros(layout.action_width, xp.float32),
    )


def push(buffer: Array, newest: Array) -> Array:
    """`buffer` with `newest` in front and its oldest entry gone."""
    return buffer.__array_namespace__().concatenate([newest[None], buffer[:-1]])


def _low_pass(previous: Array, value: Array, smoothing: Array) -> Array:
    return smoothing * value + (1 - smoothing) * previous


def _raw(layout: Layout, arrays: Arrays, memory: Memory, signals: Signals, outside: Sequence[Array]) -> Iterator[Array]:
    handed, start = iter(outside), 0
    for i, (kind, width) in enumerate(zip(layout.kinds, layout.widths)):
        own, start = slice(start, start + width), start + width
        clock = arrays.cycles_per_step[i], arrays.zero_below[i]
        context = Context(arrays.pick[own], arrays.level[own], memory.actions[0], memory.step, *clock)
        yield TERMS[kind](signals, context) if kind in TERMS else next(handed)


def observe(
    layout: Layout, arrays: Arrays, memory: Memory, signals: Signals, outside: Sequence[Array] = ()
) -> tuple[Memory, Array]:
    """The observation `(obs,)`. A filter starts from the first frame, and a delay line repeats it.

    `outside` holds the raw value of each of `layout.outside`.
    """
    xp = memory.frames.__array_namespace__()
    raw = list(_raw(layout, arrays, memory, signals, outside))
    frame = xp.clip(xp.concatenate(raw) * arrays.scale, *arrays.bounds)
    frame = _low_pass(memory.frames[0], frame, xp.where(memory.step == 0, 1, arrays.smoothing))
    frames = push(memory.frames, frame)
    obs = frames[xp.minimum(arrays.age + arrays.lag, memory.step), arrays.column]
    return memory._replace(frames=frames), xp.where(arrays.zero_fill & (arrays.age > memory.step), 0, obs)


def actuate(arrays: Arrays, memory: Memory, action: Array, joint_pos: Array) -> tuple[Memory, Array]:
    """The joint targets in rad. Like `joint_pos`, they are in the order of the signals."""
    xp = memory.actions.__array_namespace__()
    actions = push(memory.actions, xp.clip(action, *arrays.raw_bounds))
    smoothed = _low_pass(memory.smoothed, actions[arrays.action_lag], arrays.action_smoothing)
    offset = xp.where(arrays.relative, joint_pos, arrays.action_offset)
    target = xp.clip(offset + arrays.action_scale * smoothed[arrays.action_index], *arrays.target_bounds)
    return Memory(memory.step + 1, memory.frames, actions, smoothed), target
