"""A contract compiled to arrays, and the pure functions that run it for one robot.

    layout, arrays = compile_contract(contract)
    memory = init(layout)
    memory, obs = observe(layout, arrays, memory, signals)
    memory, target = actuate(arrays, memory, action, signals.joint_pos)

Only the `Layout` is static. The order of the terms, the layout of the history, the delays and the joint maps are all
index arrays, so contracts that differ in any of them run side by side in one compiled program. The functions take
NumPy arrays or JAX arrays.

A frame is the value of every term at one policy step, side by side. The pipeline keeps the latest frames, and each
column of the observation is one look-up in them.
"""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gkjax.contract.model import Contract
from gkjax.contract.terms import COMMAND_AXES, JOINT_KINDS, Term
from gkjax.core import Array

_UNBOUNDED = (-np.inf, np.inf)


@dataclass(frozen=True)
class Layout:
    """The shapes of a pipeline. Contracts with equal layouts share a compiled program.

    Attributes:
        kinds: The kind of each term, in the order of a frame.
        widths: The width of each term, in the same order.
        frames: How many frames are kept, for the history and the delays.
        actions: How many actions are kept, for the delay.
        action_width: The width of one action.
        outside: The terms whose values are handed to `observe`, each as its kind with the sensor's or the term's name.
    """

    kinds: tuple[str, ...]
    widths: tuple[int, ...]
    frames: int
    actions: int
    action_width: int
    outside: tuple[tuple[str, str], ...] = ()

    @property
    def frame_width(self) -> int:
        """The number of columns in a frame."""
        return sum(self.widths)

    @property
    def sensors(self) -> tuple[str, ...]:
        """The names of the scene's sensors that the terms read."""
        return tuple(sorted({name for kind, name in self.outside if kind == "sensor"}))


class Arrays(NamedTuple):
    """The numbers of a pipeline. The per-joint arrays of the action are in the order of the signals' joints."""

    joint_index: Array  # (joints,) where each of the contract's joints is in the signals
    target_index: Array  # (joints,) where each of the signals' joints is in the contract
    default_pose: Array  # (joints,) in the contract's order
    cycles_per_step: Array  # (terms,) how far each clock advances in a policy step
    zero_below: Array  # (terms,) the norm of the command under which each clock is zero
    pick: Array  # (frame,) see `Context`
    level: Array  # (frame,) see `Context`
    standing: Array  # (frame,) see `Context`
    scale: Array  # (frame,)
    bounds: Array  # (2, frame) low and high, after scaling
    smoothing: Array  # (frame,) the gain of each column's low-pass filter
    column: Array  # (obs,) the column of a frame that each observation reads
    age: Array  # (obs,) how many policy steps old its frame is, 0 for the newest
    lag: Array  # (obs,) its delay in policy steps
    zero_fill: Array  # () whether history from before the reset is zero; otherwise it repeats the first frame
    raw_bounds: Array  # (2,) on the action
    action_lag: Array  # () in policy steps
    action_smoothing: Array  # () the gain of the action's low-pass filter
    action_index: Array  # (joints,) the action that moves each joint
    action_scale: Array  # (joints,) 0 at a joint that no action moves
    action_offset: Array  # (joints,)
    relative: Array  # (joints,) whether the joint's position stands in for its offset
    target_bounds: Array  # (2, joints)


class Signals(NamedTuple):
    """The robot's state at one instant, which is the same from every engine and from a row of a trace."""

    lin_vel: Array  # (3,) m/s, in the IMU's frame
    ang_vel: Array  # (3,) rad/s, in the IMU's frame
    gravity: Array  # (3,) a unit vector that points down, in the IMU's frame
    joint_pos: Array  # (joints,) rad, in the order that the pipeline was compiled for
    joint_vel: Array  # (joints,) rad/s, in the same order
    command: Array  # (3,) vx and vy in m/s, and wz in rad/s


class Context(NamedTuple):
    """What a term may read beside the signals."""

    pick: Array  # (columns,) a joint's or an axis's place in the signals; for a clock, 1 for a cosine, else 0
    level: Array  # (columns,) a joint's zero in rad, a clock's phase in cycles, or a constant's value
    last_action: Array  # (action_width,)
    step: Array  # () policy steps since the reset
    cycles_per_step: Array  # () of this term's clock
    zero_below: Array  # () this term's threshold on the norm of the command
    standing: Array = 0.0  # (columns,) a clock's value under that threshold


class Memory(NamedTuple):
    """What the pipeline carries from one step to the next. Both buffers hold the newest entry first."""

    step: Array  # () policy steps since the reset
    frames: Array  # (frames, frame)
    actions: Array  # (actions, action_width) after the raw clip
    smoothed: Array  # (action_width,) the output of the action's filter


class Stages(NamedTuple):
    """What a contract does to each column of one signal: a scale, an offset, a clip, a low-pass filter and a delay.

    `Arrays` is compiled from these numbers, and a diagnosis compares them with those that it fits to a trace.
    """

    scale: np.ndarray  # (columns,)
    offset: np.ndarray  # (columns,) added after the scale
    bounds: np.ndarray  # (2, columns) low and high, after the scale and the offset
    smoothing: float = 1.0  # the gain of the low-pass filter
    delay: int = 0  # in policy steps


def frame_order(contract: Contract) -> list[str]:
    """Return the terms' names in the order of a frame. It is by kind, so it does not depend on the contract's order."""
    return sorted(contract.terms, key=lambda name: (contract.terms[name].kind, name))


def slots(contract: Contract) -> list[tuple[str, int]]:
    """Return the blocks of the observation from left to right, each as a term's name and an age.

    The age counts the term's own frames from 0, the newest. `history.frames` may put them further apart in time.
    """
    oldest_first = contract.history.order == "oldest_first"
    blocks = []
    for name, term in contract.terms.items():
        blocks += [(name, age) for age in sorted(range(term.history), reverse=oldest_first)]
    # Both sorts are stable, so the terms keep their order within a frame and within a group.
    if contract.history.layout == "frame_major":
        blocks.sort(key=lambda block: block[1], reverse=oldest_first)
    blocks.sort(key=lambda block: contract.terms[block[0]].group or "")
    return blocks


def observation_columns(contract: Contract) -> dict[str, np.ndarray]:
    """Return where each term is in the observation, as `(age, width)` indices."""
    columns = {name: np.zeros((term.history, term.width), int) for name, term in contract.terms.items()}
    first = 0
    for name, age in slots(contract):
        width = contract.terms[name].width
        columns[name][age] = np.arange(first, first + width)
        first += width
    return columns


def term_bounds(contract: Contract, name: str) -> np.ndarray:
    """Return a term's low and high bounds after scaling, as a `(2, width)` array.

    To clip and then scale is the same as to scale and then clip to the scaled bounds, so the pipeline has one order.
    """
    term = contract.terms[name]
    bounds = np.tile(np.array(term.clip or _UNBOUNDED)[:, None], term.width)
    if term.clip is None or contract.scale_first:
        return bounds
    return np.sort(bounds * term.scale, axis=0)  # a negative scale swaps the two


def term_columns(contract: Contract, name: str, joints: Sequence[str]) -> list[tuple[int, float]]:
    """Return the `pick` and the `level` of each of a term's columns, for signals in the order of `joints`."""
    term = contract.terms[name]
    if term.kind in JOINT_KINDS:
        zeros = dict.fromkeys(contract.joints, 0.0)
        if term.kind == "joint_pos_rel":
            zeros = dict(zip(contract.joints, contract.default_pose))
        return [(joints.index(joint), zeros[joint]) for joint in term.joints or contract.joints]
    if term.period:
        ahead = term.steps_ahead * contract.policy_dt / term.period
        return [(int(wave == "cos"), phase + ahead) for wave, phase in term.waves]
    if term.axes:
        return [(COMMAND_AXES.index(axis), 0.0) for axis in term.axes]
    if term.value:
        return [(0, value) for value in term.value]
    return [(0, 0.0)] * term.width


def term_stages(contract: Contract, name: str) -> Stages:
    """Return the stages of an observation term. Only joint positions that are relative to a pose have an offset."""
    term = contract.terms[name]
    scale = np.array(term.scale)
    offset = np.zeros(term.width)
    if term.kind == "joint_pos_rel":
        offset = -scale * [pose for _, pose in term_columns(contract, name, contract.joints)]
    return Stages(scale, offset, term_bounds(contract, name), term.filter, term.delay_steps)


def action_stages(contract: Contract) -> Stages:
    """Return the stages that follow the raw clip of an action, with a column for each of the contract's joints."""
    action = contract.action
    bounds = np.array(action.clip or [_UNBOUNDED] * len(contract.joints)).T
    return Stages(np.array(action.scale), np.array(action.offset), bounds, action.filter, action.delay_steps)


def standing_values(term: Term) -> np.ndarray:
    """Return what each of a clock's columns holds while the command is under its `zero_below`."""
    if term.stand_phase is None:
        return np.zeros(term.width)
    angle = 2 * np.pi * term.stand_phase
    return np.array([np.cos(angle) if wave == "cos" else np.sin(angle) for wave, _ in term.waves])


def _floats(values: Any) -> np.ndarray:
    return np.asarray(values, np.float32)


def _ints(values: Any) -> np.ndarray:
    return np.asarray(values, np.int32)


def _frame_arrays(contract: Contract, joints: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the arrays that turn signals into a frame."""
    order = frame_order(contract)
    terms = [contract.terms[name] for name in order]
    stages = [term_stages(contract, name) for name in order]
    columns = []
    for name in order:
        columns += term_columns(contract, name, joints)
    return {
        "cycles_per_step": _floats([contract.policy_dt / term.period if term.period else 0 for term in terms]),
        "zero_below": _floats([term.zero_below or 0 for term in terms]),
        "pick": _ints([pick for pick, _ in columns]),
        "level": _floats([level for _, level in columns]),
        "standing": _floats(np.concatenate([standing_values(term) for term in terms])),
        "scale": _floats(np.concatenate([each.scale for each in stages])),
        "bounds": _floats(np.hstack([each.bounds for each in stages])),
        "smoothing": _floats(np.concatenate([[each.smoothing] * len(each.scale) for each in stages])),
    }


def _observation_arrays(contract: Contract) -> dict[str, np.ndarray]:
    """Return the arrays that pick the observation out of the latest frames."""
    first_column = {}
    frame_width = 0
    for name in frame_order(contract):
        first_column[name] = frame_width
        frame_width += contract.terms[name].width

    chosen = contract.history.frames or ()
    columns: list[int] = []
    ages = []
    lags = []
    for name, age in slots(contract):
        term = contract.terms[name]
        columns += range(first_column[name], first_column[name] + term.width)
        is_chosen = term.history > 1 and len(chosen) > 0
        ages += [chosen[age] if is_chosen else age] * term.width
        lags += [term.delay_steps] * term.width
    return {
        "column": _ints(columns),
        "age": _ints(ages),
        "lag": _ints(lags),
        "zero_fill": np.asarray(contract.history.fill == "zeros"),
    }


def _action_arrays(contract: Contract, joints: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the arrays that turn an action into joint targets."""
    action = contract.action
    stages = action_stages(contract)
    order = _ints([contract.joints.index(name) for name in joints])
    action_of_joint = {name: index for index, name in enumerate(contract.action_joints)}
    is_moved = np.array([name in action_of_joint for name in joints])
    return {
        "target_index": order,
        "raw_bounds": _floats(action.raw_clip or _UNBOUNDED),
        "action_lag": _ints(stages.delay),
        "action_smoothing": _floats(stages.smoothing),
        "action_index": _ints([action_of_joint.get(name, 0) for name in joints]),
        "action_scale": _floats(stages.scale)[order] * is_moved,
        "action_offset": _floats(stages.offset)[order],
        "relative": is_moved & action.relative,
        "target_bounds": _floats(stages.bounds)[:, order],
    }


def compile_contract(contract: Contract, joints: Sequence[str] | None = None) -> tuple[Layout, Arrays]:
    """Compile a contract to the shapes and the NumPy arrays that `observe` and `actuate` take.

    Args:
        contract: The contract.
        joints: The contract's joints in the order of the signals and of the targets. By default it is their own order.
    """
    joints = list(joints or contract.joints)
    arrays = Arrays(
        joint_index=_ints([joints.index(name) for name in contract.joints]),
        default_pose=_floats(contract.default_pose),
        **_frame_arrays(contract, joints),
        **_observation_arrays(contract),
        **_action_arrays(contract, joints),
    )
    terms = {name: contract.terms[name] for name in frame_order(contract)}
    layout = Layout(
        kinds=tuple(term.kind for term in terms.values()),
        widths=tuple(term.width for term in terms.values()),
        frames=int((arrays.age + arrays.lag).max()) + 1,
        actions=contract.action.delay_steps + 1,
        action_width=len(contract.action_joints),
        outside=tuple((term.kind, term.sensor or name) for name, term in terms.items() if term.kind not in TERMS),
    )
    return layout, arrays


def _gait_phase(signals: Signals, context: Context) -> Array:
    """Return the waves of a clock that is advanced before it is read. One that is read first has a lower `level`."""
    xp = signals.command.__array_namespace__()
    cycles = xp.asarray((context.step + 1) * context.cycles_per_step)[..., None] + context.level
    angle = 2 * xp.pi * (cycles % 1)
    is_moving = xp.linalg.norm(signals.command, axis=-1, keepdims=True) >= context.zero_below
    return xp.where(is_moving, xp.where(context.pick == 1, xp.cos(angle), xp.sin(angle)), context.standing)


def _roll_pitch(signals: Signals, context: Context) -> Array:
    """Return the angles of yaw, then pitch, then roll about the turned axes. Gravity fixes the last two."""
    xp = signals.gravity.__array_namespace__()
    x, y, z = (signals.gravity[..., axis] for axis in range(3))
    return xp.stack([xp.atan2(-y, -z), xp.atan2(x, xp.hypot(y, z))], axis=-1)


def _constant(signals: Signals, context: Context) -> Array:
    """Adding zeros gives the constant the leading axes of the signals."""
    return context.level + 0 * signals.command[..., :1]


# The raw value of each kind of term. Each function also takes signals with leading axes, such as a whole trace.
TERMS: dict[str, Callable[[Signals, Context], Array]] = {
    "base_lin_vel": lambda signals, _: signals.lin_vel,
    "base_ang_vel": lambda signals, _: signals.ang_vel,
    "projected_gravity": lambda signals, _: signals.gravity,
    "velocity_commands": lambda signals, _: signals.command,
    "command_part": lambda signals, context: signals.command[..., context.pick],
    "base_roll_pitch": _roll_pitch,
    "joint_pos_rel": lambda signals, context: signals.joint_pos[..., context.pick] - context.level,
    "joint_pos": lambda signals, context: signals.joint_pos[..., context.pick],
    "joint_vel_rel": lambda signals, context: signals.joint_vel[..., context.pick],
    "constant": _constant,
    "last_action": lambda _, context: context.last_action,
    "gait_phase": _gait_phase,
}


def init(layout: Layout, library: str = "jax.numpy") -> Memory:
    """Return the memory at a reset, with no frames yet and past actions of zero. `library` may also be "numpy"."""
    xp = importlib.import_module(library)
    return Memory(
        step=xp.zeros((), xp.int32),
        frames=xp.zeros((layout.frames, layout.frame_width), xp.float32),
        actions=xp.zeros((layout.actions, layout.action_width), xp.float32),
        smoothed=xp.zeros(layout.action_width, xp.float32),
    )


def push(buffer: Array, newest: Array) -> Array:
    """Return a buffer with `newest` in front, and without its oldest entry."""
    xp = buffer.__array_namespace__()
    return xp.concatenate([newest[None], buffer[:-1]])


def low_pass(previous: Array, value: Array, smoothing: Array) -> Array:
    """Return the next output of a first-order filter. A `smoothing` of 1 is no filter."""
    return smoothing * value + (1 - smoothing) * previous


def _raw_terms(
    layout: Layout, arrays: Arrays, memory: Memory, signals: Signals, outside: Sequence[Array]
) -> list[Array]:
    """Return the value of each term before it is scaled, in the order of a frame."""
    handed_in = iter(outside)
    values = []
    start = 0
    for index, (kind, width) in enumerate(zip(layout.kinds, layout.widths)):
        context = Context(
            pick=arrays.pick[start : start + width],
            level=arrays.level[start : start + width],
            last_action=memory.actions[0],
            step=memory.step,
            cycles_per_step=arrays.cycles_per_step[index],
            zero_below=arrays.zero_below[index],
            standing=arrays.standing[start : start + width],
        )
        values.append(TERMS[kind](signals, context) if kind in TERMS else next(handed_in))
        start += width
    return values


def observe(
    layout: Layout, arrays: Arrays, memory: Memory, signals: Signals, outside: Sequence[Array] = ()
) -> tuple[Memory, Array]:
    """Compute the policy's observation for the robot's current state.

    After a reset, a filter starts from the first frame, and a delayed term repeats that frame until it has older ones.

    Args:
        layout: From `compile_contract`.
        arrays: From `compile_contract`.
        memory: From `init`, or from the last call of `actuate`.
        signals: The robot's state.
        outside: The raw value of each term in `layout.outside`.

    Returns:
        The memory with the new frame, and the observation `(obs,)`.
    """
    xp = memory.frames.__array_namespace__()
    raw = xp.concatenate(_raw_terms(layout, arrays, memory, signals, outside))
    frame = xp.clip(raw * arrays.scale, *arrays.bounds)
    smoothing = xp.where(memory.step == 0, 1, arrays.smoothing)
    frames = push(memory.frames, low_pass(memory.frames[0], frame, smoothing))

    steps_back = xp.minimum(arrays.age + arrays.lag, memory.step)
    obs = frames[steps_back, arrays.column]
    is_before_reset = arrays.age > memory.step
    obs = xp.where(arrays.zero_fill & is_before_reset, 0, obs)
    return memory._replace(frames=frames), obs


def actuate(arrays: Arrays, memory: Memory, action: Array, joint_pos: Array) -> tuple[Memory, Array]:
    """Turn the policy's action into joint targets, and end the policy step.

    Returns:
        The memory for the next step, and the targets in rad. Like `joint_pos`, they are in the order of the signals.
    """
    xp = memory.actions.__array_namespace__()
    actions = push(memory.actions, xp.clip(action, *arrays.raw_bounds))
    smoothed = low_pass(memory.smoothed, actions[arrays.action_lag], arrays.action_smoothing)
    offset = xp.where(arrays.relative, joint_pos, arrays.action_offset)
    target = xp.clip(offset + arrays.action_scale * smoothed[arrays.action_index], *arrays.target_bounds)
    return Memory(memory.step + 1, memory.frames, actions, smoothed), target
