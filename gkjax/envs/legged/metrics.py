"""Running sums of a trial, reduced as it goes so that memory does not grow with its length."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from gkjax.core import Array

_AT_LIMIT = 0.999


class Sums(NamedTuple):
    """Over the judged steps of a segment. In a `Metrics` each has a leading axis of segments."""

    steps: Array  # ()
    velocity: Array  # (3,) vx, vy, wz in the base frame
    saturated: Array  # (joints,) share of each step spent at the torque limit
    action: Array  # (2, actions) the action and its square
    joint_speed: Array  # () mean over the joints
    switches: Array  # () foot contacts made or broken


class Metrics(NamedTuple):
    judged: Sums
    arrived: Array  # (segments, 2) at the waypoint's place; there with its heading too
    saturated: Array  # (joints,) as in Sums, over every step
    peak_torque: Array  # (joints,)
    target_range: Array  # (2, joints)
    touching: Array  # (soles,) at the last step


class Sample(NamedTuple):
    """What one control step adds."""

    velocity: Array  # (3,)
    torque: Array  # (substeps, joints)
    action: Array  # (actions,)
    target: Array  # (joints,)
    joint_vel: Array  # (joints,)
    touching: Array  # (soles,)
    arrived: Array  # (2,)


def empty(segments: int, joints: int, soles: int, actions: int) -> Metrics:
    def zeros(*shape: int) -> jax.Array:
        return jnp.zeros(shape, jnp.float32)

    shapes = ((), (3,), (joints,), (2, actions), (), ())
    return Metrics(
        judged=Sums(*(zeros(segments, *shape) for shape in shapes)),
        arrived=jnp.zeros((segments, 2), bool),
        saturated=zeros(joints),
        peak_torque=zeros(joints),
        target_range=zeros(2, joints) + jnp.array([[jnp.inf], [-jnp.inf]], jnp.float32),
        touching=jnp.zeros(soles, bool),
    )


def add(tally: Metrics, sample: Sample, torque_bounds: Array, segment: Array, judged: Array) -> Metrics:
    low, high = _AT_LIMIT * torque_bounds
    saturated = jnp.mean((sample.torque <= low) | (sample.torque >= high), axis=0, dtype=jnp.float32)
    step = Sums(
        steps=jnp.float32(1),
        velocity=sample.velocity,
        saturated=saturated,
        action=jnp.stack([sample.action, sample.action**2]),
        joint_speed=jnp.abs(sample.joint_vel).mean(),
        switches=jnp.sum(sample.touching != tally.touching, dtype=jnp.float32),
    )
    lowest, highest = tally.target_range
    return Metrics(
        judged=jax.tree.map(lambda total, new: total.at[segment].add(jnp.where(judged, new, 0)), tally.judged, step),
        arrived=tally.arrived.at[segment].max(sample.arrived),
        saturated=tally.saturated + saturated,
        peak_torque=jnp.maximum(tally.peak_torque, jnp.abs(sample.torque).max(axis=0)),
        target_range=jnp.stack([jnp.minimum(lowest, sample.target), jnp.maximum(highest, sample.target)]),
        touching=sample.touching,
    )
