"""A walk over terrain: steering to hold the heading, and whether the robot meets it, sticks, or gets across."""

from collections.abc import Mapping
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.contract import Contract
from gkjax.core import Array, rotations
from gkjax.envs.legged.goals import Situation
from gkjax.envs.trial import Trial
from gkjax.sim.course import Track
from gkjax.sim.ground import Ground
from gkjax.sim.robot import Robot

STEERING_GAIN = 0.5  # 1/s, as in the heading commands of Isaac Lab, mjlab and legged_gym
STUCK_S = 3.0
PATH_POINTS = 48

_FASTEST_STEERING = 1.0  # rad/s, where the contract states no limit
_WALKING_MPS = 0.1
_HEADWAY = 0.4  # of the standing height; a robot that gains less in `STUCK_S` may be stuck
_STUCK_SHARE = 0.2  # of the distance that was commanded meanwhile
_UNEVEN = 0.01  # of the standing height
_LOOKS_AHEAD = np.linspace(0.25, 1, 4)  # of the robot's reach and its standing height together
_LOOKS_ASIDE = np.array([-0.5, 0, 0.5])  # of its standing height
_TRIPPED = 0.35  # rad of pitch
_PREFIX = "terrain."  # of the keys in `Outcome.observed`


class Steering(NamedTuple):
    """Turns the robot back to the heading at which it started, while it is told to walk."""

    heading: Array  # () rad
    gain: Array  # () 1/s
    limits: Array  # (2,) rad/s
    least_speed: Array  # () m/s; a turn would stop a robot from standing

    @classmethod
    def of(cls, trial: Trial, contract: Contract, yaw: float, gain: float) -> "Steering":
        """Return a trial's steering. One that is told to turn, or to walk to waypoints, gets none."""
        ranges = contract.commands.limits or contract.commands.trained
        limits = ranges.wz if ranges else (-_FASTEST_STEERING, _FASTEST_STEERING)
        turns = trial.waypoints or any(row[3] for row in trial.schedule)
        least = max(contract.commands.stand_threshold or 0.0, 1e-6)
        return cls(yaw, 0.0 if turns else gain, np.array([min(limits[0], 0), max(limits[1], 0)]), least)

    def steered(self, command: jax.Array, yaw: jax.Array) -> jax.Array:
        """Return the command with the turn that holds the heading."""
        error = (self.heading - yaw + jnp.pi) % (2 * jnp.pi) - jnp.pi
        turn = jnp.clip(self.gain * error, *self.limits) * (jnp.linalg.norm(command[:2]) >= self.least_speed)
        return command + turn * np.array([0, 0, 1], np.float32)


class Headway(NamedTuple):
    """What has been measured on the terrain so far. The stall is the time since the robot last got ahead."""

    start_height: Array  # () m, of the ground under the start
    met: Array  # () whether the base has been over ground of another height, or has stuck or fallen at some
    stall: Array  # (3,) its seconds, the metres that were commanded in it, and those that were gained
    stuck_step: Array  # () the step at which it was first stuck, or 0
    stuck_at: Array  # (2,) m
    across: Array  # ()
    astray: Array  # () whether it has left a course by the side
    asked: Array  # () m that were commanded along the course
    path: Array  # (PATH_POINTS,) the base's height as it first entered each stretch of a course, or NaN

    @classmethod
    def at_start(cls, ground: Ground, position: jax.Array) -> "Headway":
        """Return the record of a trial that has not begun."""
        no = jnp.zeros((), bool)
        zeros = jnp.zeros(3, jnp.float32)
        height = ground.height(position) + zeros[0]
        path = jnp.full(PATH_POINTS, jnp.nan, jnp.float32)
        return cls(height, no, zeros, jnp.zeros((), jnp.int32), zeros[:2], no, no, zeros[0], path)

    @property
    def is_decided(self) -> Array:
        """Whether the robot has got across a course, or cannot any more."""
        return self.across | self.astray | (self.stuck_step > 0)


def path_positions(track: Track, robot: Robot) -> np.ndarray:
    """Return the x in the middle of each stretch of `Headway.path`."""
    start = robot.start_position[0]
    return np.asarray(start + (np.arange(PATH_POINTS) + 0.5) / PATH_POINTS * (track.finish - start))


def _is_uneven_ahead(robot: Robot, ground: Ground, now: Situation, direction: jax.Array) -> Array:
    ahead = _LOOKS_AHEAD[:, None, None] * (robot.reach + robot.standing_height) * direction
    aside = _LOOKS_ASIDE[:, None] * robot.standing_height * direction[::-1] * np.array([-1, 1])
    rise = ground.height(now.position[:2] + ahead + aside) - ground.height(now.position)
    return (jnp.abs(rise) > _UNEVEN * robot.standing_height).any()


def measure(
    before: Headway, robot: Robot, ground: Ground, track: Track | None, now: Situation, motion: Array, dt: float
) -> Headway:
    """Return the record after one more control step.

    `motion` is `(2, 3)`: the velocity command, and the base's linear velocity in the world.
    """
    command = rotations.turn(motion[0], now.yaw)[:2]
    speed = jnp.linalg.norm(command)
    direction = command / jnp.maximum(speed, 1e-6)
    needed = _HEADWAY * robot.standing_height
    stall = before.stall + dt * jnp.stack([1.0, speed, jnp.sum(motion[1, :2] * direction)])
    stall = jnp.where((stall[2] > needed) | (speed < _WALKING_MPS), 0, stall)
    met = before.met | (jnp.abs(ground.height(now.position) - before.start_height) > _UNEVEN * robot.standing_height)
    is_uneven = _is_uneven_ahead(robot, ground, now, direction)
    sticks = (stall[0] >= STUCK_S) & (stall[2] < _STUCK_SHARE * stall[1]) & is_uneven
    sticks &= (before.stuck_step == 0) & ~before.across
    after = before._replace(
        met=met | sticks | (now.posture.fallen & is_uneven),
        stall=stall,
        stuck_step=jnp.where(sticks, now.step + 1, before.stuck_step),
        stuck_at=jnp.where(sticks, now.position[:2], before.stuck_at),
    )
    if track is None:
        return after
    x, y, z = now.position
    start = robot.start_position[0]
    stretch = jnp.floor((x - start) / (track.finish - start) * PATH_POINTS)
    astray = before.astray | (~before.across & (jnp.abs(y - track.centre) > track.half_width - robot.reach))
    return after._replace(
        across=before.across | (~astray & (x >= track.finish)),
        astray=astray,
        asked=before.asked + dt * command[0],
        path=jnp.where((jnp.arange(PATH_POINTS) == stretch) & jnp.isnan(before.path), z, before.path),
    )


class Crossing(NamedTuple):
    """How one trial fared on terrain.

    Attributes:
        met: Whether the robot reached ground that is not level with its start.
        stuck_s: The time at which it was first stuck, or 0.
        stuck_at: Where that was in the scene, in m.
        tripped: Whether it ended pitched forward.
        on_course: Whether the terrain is generated. The other fields are only of such a one.
        across: Whether it reached the far side.
        astray: Whether it left by the side before that.
        time_allowed: How far it was told to walk, in lengths of the way to the far side.
        path: As in `Headway`.
    """

    met: bool
    stuck_s: float
    stuck_at: np.ndarray
    tripped: bool
    on_course: bool
    across: bool
    astray: bool
    time_allowed: float
    path: np.ndarray

    @classmethod
    def of(cls, headway: Headway, quat: np.ndarray, dt: float, way_m: float | None) -> "Crossing":
        """Return the record of a finished trial. `way_m` is from the start to the far side of its course, if any."""
        roll, pitch, _ = rotations.roll_pitch_yaw(quat)
        return cls(
            met=bool(headway.met),
            stuck_s=round(int(headway.stuck_step) * dt, 9),
            stuck_at=headway.stuck_at.astype(float),
            tripped=bool(pitch > max(abs(roll), _TRIPPED)),
            on_course=way_m is not None,
            across=bool(headway.across),
            astray=bool(headway.astray),
            time_allowed=float(headway.asked) / (way_m or np.inf),
            path=headway.path.copy(),
        )

    @classmethod
    def within(cls, observed: Mapping[str, np.ndarray]) -> "Crossing | None":
        """Return the record in an outcome's `observed`, or None if its trial had no terrain."""
        if f"{_PREFIX}met" not in observed:
            return None
        values = (np.asarray(observed[_PREFIX + name]) for name in cls._fields)
        return cls._make(value if value.ndim else value.item() for value in values)

    def observed(self) -> dict[str, np.ndarray]:
        """Return the record as `Outcome.observed` holds it."""
        return {_PREFIX + name: np.asarray(value) for name, value in self._asdict().items()}
