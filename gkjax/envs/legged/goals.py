"""Goals: what is asked of the robot, what counts as reaching it, and when the robot has failed.

A trial's schedule cuts it into segments, and its goal says what the rows of that schedule mean. To add a goal, write a
class that follows `Goal`, and list it in `GOALS`. A contract that tracks a clip has the goal in `tracking` instead.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.contract import Contract
from gkjax.core import Array, rotations
from gkjax.envs.legged.terminations import Posture
from gkjax.envs.trial import Trial

_FOLLOWER_GAIN = 1.5  # 1/s
_NEAR_M = 0.10
_NEAR_RAD = 0.05


class Situation(NamedTuple):
    """Where a trial stands at one control step, as a goal sees it."""

    step: jax.Array
    segment: jax.Array  # the row of the schedule that is in force
    qpos: jax.Array
    position: jax.Array  # (3,) m, of the base in the world
    yaw: jax.Array  # rad
    posture: Posture


class Goal(Protocol):
    """What a trial asks of the robot. It is part of a trial's shape, so it must be hashable.

    `applies_to` and `targets` run on the host. The other methods are pure JAX functions of one trial.
    """

    def applies_to(self, trial: Trial, contract: Contract) -> bool:
        """Say whether this is the goal of the trial."""

    def targets(self, trial: Trial, contract: Contract, start: np.ndarray, segments: int) -> Any:
        """Return what the goal needs to know of a trial, as a pytree of arrays.

        `start` is the base's (x, y, yaw) at the start. Arrays by segment are padded to `segments` rows.
        """

    def command(self, targets: Any, now: Situation) -> jax.Array:
        """Return the velocity command (vx, vy, wz) that the policy is given."""

    def arrived(self, targets: Any, now: Situation) -> jax.Array:
        """Return two flags: whether the robot is at the segment's place, and whether it has the heading too."""

    def failed(self, targets: Any, now: Situation) -> jax.Array:
        """Say whether the trial ends here in failure."""


def padded_rows(rows: np.ndarray, count: int) -> np.ndarray:
    """Return `rows` with rows of zeros added, up to `count`."""
    return np.pad(rows, ((0, count - len(rows)), (0, 0)))


@dataclass(frozen=True)
class VelocitySchedule:
    """Follow a velocity command that changes at set times, and stay upright."""

    def applies_to(self, trial: Trial, contract: Contract) -> bool:
        """Take any trial, since this is the goal unless another applies."""
        return True

    def targets(self, trial: Trial, contract: Contract, start: np.ndarray, segments: int) -> np.ndarray:
        """Return the command of each segment."""
        return padded_rows(np.array(trial.schedule)[:, 1:], segments)

    def command(self, targets: Any, now: Situation) -> jax.Array:
        """Return the command of the segment in force."""
        return targets[now.segment]

    def arrived(self, targets: Any, now: Situation) -> jax.Array:
        """Return false twice, since there is no place to arrive at."""
        return jnp.zeros(2, bool)

    def failed(self, targets: Any, now: Situation) -> jax.Array:
        """Say whether the robot has fallen."""
        return now.posture.fallen


class Route(NamedTuple):
    """The targets of `Waypoints`."""

    poses: Array  # (segments, 3) x, y and yaw in the world
    limits: Array  # (2, 3) the lowest and highest command that the follower may give


@dataclass(frozen=True)
class Waypoints:
    """Walk to one pose after another, steered by a proportional follower, and stay upright."""

    def applies_to(self, trial: Trial, contract: Contract) -> bool:
        """Say whether the trial's schedule holds waypoints."""
        return trial.waypoints

    def targets(self, trial: Trial, contract: Contract, start: np.ndarray, segments: int) -> Route:
        """Return the waypoints, which the trial gives from its start, in the world."""
        poses = rotations.turn(np.array(trial.schedule)[:, 1:], start[2]) + start
        ranges = contract.commands.limits or contract.commands.trained
        limits = ranges.rows if ranges else [(-np.inf, np.inf)] * 3
        return Route(padded_rows(poses, segments), np.array(limits).T)

    def command(self, targets: Route, now: Situation) -> jax.Array:
        """Return the follower's command."""
        return jnp.clip(_FOLLOWER_GAIN * _pose_error(targets, now), *targets.limits)

    def arrived(self, targets: Route, now: Situation) -> jax.Array:
        """Say whether the robot is at the waypoint, and whether it has the waypoint's heading too."""
        near = _pose_error(targets, now) == 0
        return jnp.stack([near[:2].all(), near.all()])

    def failed(self, targets: Route, now: Situation) -> jax.Array:
        """Say whether the robot has fallen."""
        return now.posture.fallen


def _pose_error(route: Route, now: Situation) -> jax.Array:
    """Return the way (forward, left, turn) to the waypoint, with each part zero once it is near."""
    error = rotations.turn(route.poses[now.segment] - jnp.append(now.position[:2], now.yaw), -now.yaw)
    turn = (error[2] + jnp.pi) % (2 * jnp.pi) - jnp.pi
    away = jnp.linalg.norm(error[:2]) >= _NEAR_M
    return jnp.append(error[:2] * away, turn * (jnp.abs(turn) >= _NEAR_RAD))


GOALS: list[Goal] = [Waypoints(), VelocitySchedule()]  # the first that applies is a trial's goal


def goal_of(trial: Trial, contract: Contract) -> Goal:
    """Return the goal that a trial has under a contract."""
    return next(goal for goal in GOALS if goal.applies_to(trial, contract))
