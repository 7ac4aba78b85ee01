"""The pipeline's three pure functions, for one robot and one policy step."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from gkjax.pipeline.arrays import Arrays, Layout
from gkjax.pipeline.terms import TERMS, Context, Signals


class Memory(NamedTuple):
    """What the pipeline carries from step to step. Both buffers hold the newest entry first."""

    step: jax.Array  # () actions since the reset
    frames: jax.Array  # (frames, frame)
    actions: jax.Array  # (actions, joints) after the raw clip
    smoothed: jax.Array  # (joints,) the action filter's output


def init(layout: Layout) -> Memory:
    """The memory at a reset: no frames yet, and previous actions of zero."""
    return Memory(
        step=jnp.zeros((), jnp.int32),
        frames=jnp.zeros((layout.frames, layout.frame_width), jnp.float32),
        actions=jnp.zeros((layout.actions, layout.joints), jnp.float32),
        smoothed=jnp.zeros(layout.joints, jnp.float32),
    )


def push(buffer: jax.Array, newest: jax.Array) -> jax.Array:
    """`buffer` with `newest` in front and its oldest entry gone."""
    return jnp.concatenate([newest[None], buffer[:-1]])


def _low_pass(previous: jax.Array, value: jax.Array, smoothing: jax.Array) -> jax.Array:
    return smoothing * value + (1 - smoothing) * previous


def observe(layout: Layout, arrays: Arrays, memory: Memory, signals: Signals) -> tuple[Memory, jax.Array]:
    """The observation `(obs,)`. A filter starts from the first frame, and a delay line repeats it."""
    shared = (arrays.joint_index, arrays.default_pose, memory.actions[0], memory.step)
    raw = [
        TERMS[kind](signals, Context(*shared, arrays.cycles_per_step[i], arrays.zero_below[i]))
        for i, kind in enumerate(layout.kinds)
    ]
    frame = jnp.clip(jnp.concatenate(raw) * arrays.scale, *arrays.bounds)
    frame = _low_pass(memory.frames[0], frame, jnp.where(memory.step == 0, 1, arrays.smoothing))
    frames = push(memory.frames, frame)
    obs = frames[jnp.minimum(arrays.age + arrays.lag, memory.step), arrays.column]
    return memory._replace(frames=frames), jnp.where(arrays.zero_fill & (arrays.age > memory.step), 0, obs)


def actuate(arrays: Arrays, memory: Memory, action: jax.Array, joint_pos: jax.Array) -> tuple[Memory, jax.Array]:
    """The joint targets in rad. Like `joint_pos`, they are in the order of the signals."""
    actions = push(memory.actions, jnp.clip(action, *arrays.raw_bounds))
    smoothed = _low_pass(memory.smoothed, actions[arrays.action_lag], arrays.action_smoothing)
    offset = jnp.where(arrays.relative, joint_pos[arrays.joint_index], arrays.action_offset)
    target = jnp.clip(offset + arrays.action_scale * smoothed, *arrays.target_bounds)
    return Memory(memory.step + 1, memory.frames, actions, smoothed), target[arrays.target_index]
