"""The pipeline's three pure functions, for one robot and one policy step.

They compute with the array library that holds the memory: JAX in a rollout, NumPy when a trace is replayed.
"""

import importlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from gkjax.pipeline.arrays import Array, Arrays, Layout
from gkjax.pipeline.terms import TERMS, Context, Signals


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
