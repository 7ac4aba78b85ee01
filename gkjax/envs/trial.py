"""A trial and its outcome, as plain values. A trial holds all that is needed to run it again."""

import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError, WrapValidator, model_validator

from gkjax.core.schema import Count, NonNegative, Number, Positive, Range, Record, Vector, explain

MAX_SECONDS = 3600.0
MAX_SEEDS = 1_000_000
MAX_SEGMENTS = 1024
MAX_PUSHES = 1024
PUNCH_S = 0.1
TRACKING_TOLERANCE = 0.05  # m/s or rad/s; seeds are so alike that any smaller difference would be significant too
JOINT_TOLERANCE = 0.01  # rad; the same for a motion tracker

Seconds = Annotated[Positive, Field(le=MAX_SECONDS)]
ScheduleRow = tuple[NonNegative, Number, Number, Number]
Status = Literal["upright", "fell", "diverged", "ended"]  # an episode of a Gymnasium environment has only `ended`


_NAMED_VARIATIONS = ("start", "typical", "training")


def _checked_vary(value: Any, _: Any) -> Any:
    """Check the two forms apart, since a union would report the complaint of the wrong one."""
    if value in _NAMED_VARIATIONS:
        return value
    if not isinstance(value, Mapping) or not value:
        raise ValueError("should be start, typical, training, or ranges such as {friction:[0.4,1]}")
    try:
        return TypeAdapter(dict[str, Range]).validate_python(value)
    except ValidationError as error:
        raise ValueError(f"{explain(error)}; give each axis as [low, high]") from None


Vary = Annotated[Literal["start", "typical", "training"] | dict[str, Range], WrapValidator(_checked_vary)]


def _only_if_changed(default: Any) -> Any:
    """Declare a field that a trial's JSON leaves out at its default, so that stored chunks keep their keys."""
    return Field(default=default, exclude_if=lambda value: value == default)


class Push(Record):
    """A force held on a body, a jump in the base's velocity, or both."""

    at: NonNegative  # s
    force: Vector = (0.0, 0.0, 0.0)  # N
    duration: Positive = PUNCH_S
    body: str | None = None  # the trunk if not given
    kick: Vector = (0.0, 0.0, 0.0)  # m/s
    world: bool = False  # in the world's axes; otherwise x is where the robot is heading


class Trial(Record):
    """One simulation to run.

    A study of a legged robot states the length and the schedule itself. A battery gives only the seed and the
    scenario, and its environment supplies the rest.
    """

    seed: Count = 0
    noiseless: bool = False  # start at yaw 0 and exactly in the default pose
    seconds: Annotated[NonNegative, Field(le=MAX_SECONDS)] = 0.0
    schedule: Annotated[tuple[ScheduleRow, ...], Field(max_length=MAX_SEGMENTS)] = ()  # rows of (t, vx, vy, wz)
    waypoints: bool = False  # the rows are (t, x, y, yaw) from the start, and a follower gives the commands
    settle: Annotated[NonNegative, Field(lt=1)] = 0.5  # the share of each segment that is not judged
    pushes: Annotated[tuple[Push, ...], Field(max_length=MAX_PUSHES)] = ()
    held: tuple[str, ...] = ()  # joints kept at the default pose, whatever the policy asks
    held_motion: NonNegative = 0.0  # rad; held joints move at random within it, once in each segment
    zero_action: bool = False
    contacts: bool = False  # count foot contacts made and broken
    params: dict[str, Number] = Field(default_factory=dict)  # axes and model fields, by name
    changes: dict[str, Any] = Field(default_factory=dict)  # overrides of the contract
    scenario: str = _only_if_changed("")  # of a battery
    attack_scale: NonNegative = _only_if_changed(1.0)  # the share of its budget that an attack may use
    nudge: Count = _only_if_changed(0)  # if not 0, the seed of a perturbation too small to matter except by chaos
    frame: Count | Literal["random"] | None = _only_if_changed(None)  # of its clip, at which a tracker starts
    ends_across: bool = _only_if_changed(False)  # end once the robot has crossed its generated terrain, or cannot

    def but(self, **changes: Any) -> "Trial":
        """Return a copy with some fields changed. The new values are not validated."""
        return self.model_copy(update=changes)

    def rng(self, purpose: str) -> np.random.Generator:
        """Return this trial's random numbers for one purpose."""
        return stream(self.seed, purpose)

    def spans(self) -> list[tuple[float, float]]:
        """Return the start and the end of each segment of the schedule, in s."""
        starts = [min(row[0], self.seconds) for row in self.schedule]
        return list(zip(starts, [*starts[1:], self.seconds]))


def stream(seed: int, purpose: str) -> np.random.Generator:
    """Return a seed's random numbers for one purpose, so that adding a disturbance changes no other draw."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])


def trial_seed(base: int, index: int) -> int:
    """Return the seed of a study's trial number `index`. Studies with different base seeds share no trial."""
    return base * MAX_SEEDS + index


def steady(command: tuple[float, float, float]) -> tuple[ScheduleRow, ...]:
    """Return the schedule of one constant command."""
    return ((0.0, *command),)


def horizontal(size: float, angle: float) -> Vector:
    """Return a level vector that points `angle` rad to the left of x."""
    return round(size * float(np.cos(angle)), 6), round(size * float(np.sin(angle)), 6), 0.0


def _nothing() -> np.ndarray:
    return np.zeros(0)


@dataclass(frozen=True, eq=False, slots=True)
class Segment:
    """Means over the judged part of one segment of a schedule. They are NaN when none of it was reached."""

    judged_s: float
    velocity: np.ndarray  # (3,) vx, vy, wz in the base's frame
    saturation: np.ndarray  # (joints,) the share of the time at the torque limit
    action_std: float  # over time, and then the mean over the joints
    joint_speed: float  # rad/s
    contact_switches: int  # counted only when the trial asks for contacts
    at_place: bool  # a waypoint's position was reached at some step
    at_pose: bool  # and its heading with it

    # Over all of the segment that was reached, and not only its judged part:
    reached_s: float = 0.0
    jitter: float = 0.0  # rad, the rms of the part of the joint targets that reverses at every step
    pushed_mps: float = 0.0  # the sum of the changes in the robot's speed that its pushes would make
    smoothed: np.ndarray = field(default_factory=_nothing)  # (5, 3) the fields of `metrics.Smoothed`


@dataclass(frozen=True, eq=False, slots=True)
class Outcome:
    """What became of a trial. Per-joint arrays are in the order of the robot's `joint_names`."""

    trial: Trial
    engine: str
    status: Status
    seconds: float  # simulated, up to the fall or the end

    # For a legged robot:
    displacement: np.ndarray = field(default_factory=_nothing)  # (2,) m, in the world's x and y
    segments: tuple[Segment, ...] = ()
    saturation: np.ndarray = field(default_factory=_nothing)  # (joints,) over the whole trial
    peak_torque: np.ndarray = field(default_factory=_nothing)  # (joints,) N m
    target_range: np.ndarray = field(default_factory=_nothing)  # (2, joints) rad
    start_yaw: float = math.nan  # rad
    nearness: float = 0.0  # to a fall: a norm over the steps of `Posture.danger`
    bad_action: bool = False  # the policy gave an action that is no usable number, which ends the trial as a fall

    # For an episode of a battery:
    success: bool = False  # by the battery's criterion
    length: int = 0  # control steps
    total: float = 0.0  # the return
    info: Mapping[str, float] = field(default_factory=dict)  # of the last step, with NaN where it gave none
    observed: Mapping[str, np.ndarray] = field(default_factory=dict)  # what was gathered over the steps, by name

    @property
    def upright(self) -> bool:
        """Whether the robot was still standing at the end."""
        return self.status == "upright"

    @property
    def fell(self) -> bool:
        """Whether the trial ended in a fall."""
        return self.status == "fell"

    @property
    def diverged(self) -> bool:
        """Whether the simulation broke down. That says nothing about the policy, and is not a fall."""
        return self.status == "diverged"

    @property
    def distance_m(self) -> float:
        """The planar distance from the start to the end."""
        return float(np.linalg.norm(self.displacement))

    @property
    def progress_m(self) -> float:
        """How far the robot got along the heading at which it started."""
        return float(self.displacement @ (math.cos(self.start_yaw), math.sin(self.start_yaw)))

    @property
    def fingerprint(self) -> tuple[object, ...]:
        """A value that is equal for copies of one trial, and for hardly any others."""
        path = self.observed.get("path", self.displacement)
        return self.status, self.seconds, self.total, np.asarray(path).tobytes()

    def metric(self, name: str) -> float:
        """Return an episode's `return`, its `length`, or one of its infos."""
        return {"return": self.total, "length": self.length, **self.info}[name]


_KEYS_NEEDED = {"min_length": {"value"}, "min_return": {"value"}, "info_flag": {"key"}, "min_info": {"key", "value"}}


class Success(Record):
    """A battery's criterion of success. `upright` and `task` are for a legged robot, whose environment judges them."""

    type: Literal["min_length", "min_return", "info_flag", "min_info", "upright", "task"]
    key: str | None = None
    value: Number | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for name in ("key", "value"):
            needed = name in _KEYS_NEEDED.get(self.type, ())
            given = getattr(self, name) is not None
            if needed and not given:
                raise ValueError(f"{self.type} needs a {name}; add it")
            if given and not needed:
                raise ValueError(f"{self.type} takes no {name}; remove it")
        return self

    @property
    def legged(self) -> bool:
        """Whether only a legged robot can be judged by it."""
        return self.type not in _KEYS_NEEDED

    def met(self, length: Any, total: Any, info: Any) -> Any:
        """Say whether an episode succeeds, from numbers or JAX arrays. `info` is the value at `key`."""
        if self.legged:
            return False
        if self.type == "info_flag":
            return abs(info) > 0
        return {"min_length": length, "min_return": total, "min_info": info}[self.type] >= self.value

    def score(self, episode: Outcome) -> float:
        """Return a number that is lower for an episode that is further from success."""
        if self.type == "info_flag":
            return 0.0
        return episode.metric({"min_return": "return", "min_info": self.key}.get(self.type) or "length")

    def __str__(self) -> str:
        subject = {"min_length": "length", "min_return": "return"}.get(self.type, self.key or self.type)
        return subject if self.value is None else f"{subject} at least {self.value:g}"
