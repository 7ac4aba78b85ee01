"""What a trial's plan and pushes ask for at one control step."""

import jax
import jax.numpy as jnp

from gkjax.core import rotations
from gkjax.envs.legged.table import Plan, Pushes

_FOLLOWER_GAIN = 1.5  # 1/s
_NEAR_M, _NEAR_RAD = 0.10, 0.05
_HELD_RAMP_S = 1.0
AFTER_PUSH_S = 2.0


def segment(plan: Plan, step: jax.Array) -> jax.Array:
    return jnp.maximum(jnp.sum(plan.start <= step) - 1, 0)


def _waypoint_error(goal: jax.Array, position: jax.Array, yaw: jax.Array) -> jax.Array:
    """(forward, left, turn) to the goal, with each part zero once it is near."""
    error = rotations.turn(goal - jnp.append(position[:2], yaw), -yaw)
    turn = (error[2] + jnp.pi) % (2 * jnp.pi) - jnp.pi
    away = jnp.linalg.norm(error[:2]) >= _NEAR_M
    return jnp.append(error[:2] * away, turn * (jnp.abs(turn) >= _NEAR_RAD))


def command(plan: Plan, step: jax.Array, position: jax.Array, yaw: jax.Array) -> jax.Array:
    goal = plan.goal[segment(plan, step)]
    following = jnp.clip(_FOLLOWER_GAIN * _waypoint_error(goal, position, yaw), *plan.limits)
    return jnp.where(plan.waypoints, following, goal)


def arrived(plan: Plan, step: jax.Array, position: jax.Array, yaw: jax.Array) -> jax.Array:
    """(2,) whether the robot is at the waypoint's place, and whether it also has its heading."""
    near = _waypoint_error(plan.goal[segment(plan, step)], position, yaw) == 0
    return plan.waypoints & jnp.stack([near[:2].all(), near.all()])


def hold(plan: Plan, step: jax.Array, dt: float, target: jax.Array) -> jax.Array:
    """`target` with the held joints taken over. They ramp to each segment's pose."""
    now = segment(plan, step)
    before, share = plan.held_pose[jnp.maximum(now - 1, 0)], (step - plan.start[now]) * dt / _HELD_RAMP_S
    return jnp.where(plan.held, before + jnp.minimum(share, 1) * (plan.held_pose[now] - before), target)


def shove(pushes: Pushes, step: jax.Array, yaw: jax.Array, bodies: int) -> tuple[jax.Array, jax.Array]:
    """The force on each body `(bodies, 3)` and the kick `(3,)`, in the world's axes.

    A push that covers part of the step is spread over all of it, with the same impulse.
    """
    turn = jnp.where(pushes.world, 0, yaw)
    share = jnp.maximum(jnp.minimum(pushes.end, step + 1) - jnp.maximum(pushes.start, step), 0)
    force = jnp.zeros((bodies, 3), jnp.float32).at[pushes.body].add(share[:, None] * rotations.turn(pushes.force, turn))
    due = jnp.floor(pushes.start) == step
    return force, jnp.sum(due[:, None] * rotations.turn(pushes.kick, turn), axis=0)


def judged(plan: Plan, pushes: Pushes, step: jax.Array, dt: float) -> jax.Array:
    """Whether the step is past its segment's transient, and clear of any push."""
    shaken = (step + 1 > pushes.start) & (step < pushes.end + AFTER_PUSH_S / dt)
    return (step >= plan.judged_from[segment(plan, step)]) & ~shaken.any()
