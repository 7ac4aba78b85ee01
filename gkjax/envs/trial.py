"""One trial, as plain values. It holds all that is needed to run it again."""

import zlib
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from gkjax.core.schema import Count, NonNegative, Number, Positive, Record, Vector

MAX_SECONDS = 3600.0
MAX_SEEDS = 1_000_000
MAX_SEGMENTS = 1024
MAX_PUSHES = 1024
PUNCH_S = 0.1

Seconds = Annotated[Positive, Field(le=MAX_SECONDS)]
ScheduleRow = tuple[NonNegative, Number, Number, Number]


class Push(Record):
    """A force held on a body, a jump in the base's velocity, or both."""

    at: NonNegative  # s
    force: Vector = (0.0, 0.0, 0.0)  # N
    duration: Positive = PUNCH_S
    body: str | None = None  # the trunk if not given
    kick: Vector = (0.0, 0.0, 0.0)  # m/s
    world: bool = False  # in the world's axes; otherwise x is where the robot is heading


class Trial(Record):
    seed: Count = 0
    noiseless: bool = False  # start at yaw 0 and exactly the default pose
    seconds: Seconds
    schedule: Annotated[tuple[ScheduleRow, ...], Field(min_length=1, max_length=MAX_SEGMENTS)]  # (t, vx, vy, wz)
    waypoints: bool = False  # the rows are (t, x, y, yaw) from the start, and a follower gives the commands
    settle: Annotated[NonNegative, Field(lt=1)] = 0.5  # the share of each segment that is not judged
    pushes: Annotated[tuple[Push, ...], Field(max_length=MAX_PUSHES)] = ()
    held: tuple[str, ...] = ()  # joints kept at the default pose, whatever the policy asks
    held_motion: NonNegative = 0.0  # rad; held joints move at random within it, once in each segment
    zero_action: bool = False
    contacts: bool = False  # count foot contacts made and broken
    params: dict[str, Number] = Field(default_factory=dict)  # axes and model fields, by name
    changes: dict[str, Any] = Field(default_factory=dict)  # overrides of the contract

    def rng(self, purpose: str) -> np.random.Generator:
        return stream(self.seed, purpose)

    def spans(self) -> list[tuple[float, float]]:
        """The start and end of each segment, in s."""
        starts = [min(row[0], self.seconds) for row in self.schedule]
        return list(zip(starts, [*starts[1:], self.seconds]))


def stream(seed: int, purpose: str) -> np.random.Generator:
    """A seed's random numbers for one purpose, so that adding a disturbance changes no other draw."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def trial_seed(base: int, index: int) -> int:
    """Studies with different base seeds share no trial."""
    return base * MAX_SEEDS + index


def steady(command: tuple[float, float, float]) -> tuple[ScheduleRow, ...]:
    """The schedule of one constant command."""
    return ((0.0, *command),)


def horizontal(size: float, angle: float) -> Vector:
    """A level vector at `angle` (rad) to the left of x."""
    return round(size * float(np.cos(angle)), 6), round(size * float(np.sin(angle)), 6), 0.0
