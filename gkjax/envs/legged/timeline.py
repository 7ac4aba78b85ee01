"""What happens when in a trial: its segments, the joints that are held, the pushes, and which steps are judged.

Times are in control steps. The `*_of` functions build the arrays on the host, and the methods read them in JAX.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core import Array, names, rotations
from gkjax.core.errors import InvalidInput, suggest
from gkjax.envs.trial import Push, Trial
from gkjax.sim.robot import Robot

AFTER_PUSH_S = 2.0  # the time after a push that is not judged
_HELD_RAMP_S = 1.0
_NEVER = 2**30  # the start of a segment or a push that is only padding


def step_at(seconds: float, dt: float) -> int:
    """Return the first control step that starts at or after a time."""
    return math.ceil(seconds / dt - 1e-6)


class Segments(NamedTuple):
    """The segments of a trial's schedule."""

    start: Array  # (segments,)
    judged_from: Array  # (segments,)
    held: Array  # (joints,) whether the joint is taken away from the policy
    held_pose: Array  # (segments, joints) rad

    def at(self, step: jax.Array) -> jax.Array:
        """Return the segment that a step lies in."""
        return jnp.maximum(jnp.sum(self.start <= step) - 1, 0)

    def hold(self, step: jax.Array, dt: float, target: jax.Array) -> jax.Array:
        """Return `target` with the held joints taken over. They ramp to each segment's pose."""
        segment = self.at(step)
        before = self.held_pose[jnp.maximum(segment - 1, 0)]
        ramp = jnp.minimum((step - self.start[segment]) * dt / _HELD_RAMP_S, 1)
        return jnp.where(self.held, before + ramp * (self.held_pose[segment] - before), target)


class Pushes(NamedTuple):
    """The pushes of a trial."""

    start: Array  # (pushes,) with fractions of a step
    end: Array  # (pushes,)
    force: Array  # (pushes, 3)
    kick: Array  # (pushes, 3)
    body: Array  # (pushes,)
    world: Array  # (pushes,) whether the vectors are in the world's axes, and not along the heading
    speed: Array  # (pushes,) m/s that each would add to the speed of the whole robot

    def speed_at(self, step: jax.Array) -> jax.Array:
        """Return the speed that is added by the pushes which begin during a step."""
        return jnp.sum(self.speed, where=jnp.floor(self.start) == step)

    def at(self, step: jax.Array, yaw: jax.Array, bodies: int) -> tuple[jax.Array, jax.Array]:
        """Return the force on each body `(bodies, 3)` and the kick `(3,)` during a step, in the world's axes.

        A push that covers part of the step is spread over all of it, with the same impulse.
        """
        turn = jnp.where(self.world, 0, yaw)
        share = jnp.maximum(jnp.minimum(self.end, step + 1) - jnp.maximum(self.start, step), 0)
        forces = share[:, None] * rotations.turn(self.force, turn)
        due = jnp.floor(self.start) == step
        kick = jnp.sum(due[:, None] * rotations.turn(self.kick, turn), axis=0)
        is_pushed = self.body[:, None] == jnp.arange(bodies)
        return jnp.where(is_pushed[..., None], forces[:, None], 0).sum(axis=0), kick


def is_judged(segments: Segments, pushes: Pushes, step: jax.Array, dt: float) -> jax.Array:
    """Say whether a step is past the transient of its segment, and clear of any push."""
    shaken = (step + 1 > pushes.start) & (step < pushes.end + AFTER_PUSH_S / dt)
    return (step >= segments.judged_from[segments.at(step)]) & ~shaken.any()


def _padded(values: Sequence[Array], size: int, fill: float, width: tuple[int, ...] = ()) -> np.ndarray:
    array = np.full((size, *width), fill)
    if values:
        array[: len(values)] = values
    return array


def _held_joints(trial: Trial, joints: Sequence[str]) -> np.ndarray:
    held = np.zeros(len(joints), bool)
    for name in trial.held:
        index = names.find(name, joints)
        if index is None:
            raise InvalidInput(f"held: the contract has no joint {name}; {suggest(name, joints)}")
        held[index] = True
    return held


def segments_of(trial: Trial, robot: Robot, pose: np.ndarray, dt: float, size: int) -> Segments:
    """Return a trial's segments, padded to `size`. Held joints stay at `pose`, or move at random around it."""
    held_pose = np.tile(pose, (size, 1))
    if trial.held_motion:
        model = robot.scene.model
        held_pose[1:] += trial.held_motion * trial.rng("held").uniform(-1, 1, held_pose[1:].shape)
        limited = model.jnt_limited[robot.joints].astype(bool)
        held_pose[:, limited] = np.clip(held_pose[:, limited], *model.jnt_range[robot.joints][limited].T)
    settled = [start + trial.settle * (end - start) for start, end in trial.spans()]
    return Segments(
        start=_padded([step_at(row[0], dt) for row in trial.schedule], size, _NEVER),
        judged_from=_padded([step_at(time, dt) for time in settled], size, _NEVER),
        held=_held_joints(trial, robot.joint_names),
        held_pose=held_pose,
    )


def pushes_of(pushes: Sequence[Push], robot: Robot, dt: float, size: int) -> Pushes:
    """Return pushes as arrays, padded to `size`."""
    bodies = [robot.scene.find("body", push.body, "a push") if push.body else robot.trunk for push in pushes]
    speeds = [math.hypot(*push.kick) + math.hypot(*push.force) * push.duration / robot.mass for push in pushes]
    return Pushes(
        start=_padded([round(push.at / dt, 4) for push in pushes], size, float(_NEVER)),
        end=_padded([round((push.at + push.duration) / dt, 4) for push in pushes], size, float(_NEVER)),
        force=_padded([push.force for push in pushes], size, 0.0, (3,)),
        kick=_padded([push.kick for push in pushes], size, 0.0, (3,)),
        body=_padded(bodies, size, 0),
        world=_padded([push.world for push in pushes], size, False),
        speed=_padded(speeds, size, 0.0),
    )
