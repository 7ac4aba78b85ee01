"""The contract: all that stands between a robot's state and a policy, and between the policy and the motors.

Every per-joint tuple is in the order of `Contract.joints`, which is the policy's order.
"""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gkjax.schema import Count, NonNegative, Number, Positive, Range, Record

MAX_JOINTS = 512
MAX_STEPS_BACK = 256

Drive = Literal["native_implicit", "explicit_zoh", "python_pd", "standin_implicit"]
DEFAULT_DRIVE: Drive = "native_implicit"

# The width of each kind of term; None is one column for each joint.
TERM_WIDTHS: dict[str, int | None] = {
    "base_lin_vel": 3,
    "base_ang_vel": 3,
    "projected_gravity": 3,
    "velocity_commands": 3,
    "joint_pos_rel": None,
    "joint_vel_rel": None,
    "last_action": None,
    "gait_phase": 2,
}

Steps = Annotated[Count, Field(le=MAX_STEPS_BACK)]
Smoothing = Annotated[Positive, Field(le=1)]
Period = Annotated[Positive, Field(ge=1e-4, le=1)]


class Source(StrEnum):
    """Where a field's value came from."""

    LIVE = "live"
    FILE = "file"
    FILE_TABLE = "file+table"
    USER = "user"
    DEFAULT = "default"
    PRESET = "preset"
    INFERRED = "inferred"
    UNKNOWN = "unknown"
    CONFLICTING = "conflicting"

    @property
    def assumed(self) -> bool:
        return self not in (Source.LIVE, Source.FILE, Source.FILE_TABLE, Source.USER)


class Term(Record):
    """One observation term. Its stages run in the order clip, scale, filter, delay, history."""

    kind: str
    scale: tuple[Number, ...]
    clip: Range | None = None
    filter: Smoothing = 1.0  # y += filter * (x - y) at each policy step; 1 is no filter
    delay_steps: Steps = 0
    history: Annotated[Steps, Field(ge=1)] = 1
    period: Positive | None = None  # s; gait_phase only
    zero_below: NonNegative | None = None  # gait_phase only: zero while the command's norm is smaller

    @property
    def width(self) -> int:
        return len(self.scale)


class History(Record):
    layout: Literal["term_major", "frame_major"] = "term_major"
    order: Literal["oldest_first", "newest_first"] = "oldest_first"
    fill: Literal["repeat_first", "zeros"] = "repeat_first"


class Action(Record):
    """target = clip(offset + scale * filter(delay(raw_clip(action))))."""

    scale: tuple[Number, ...]
    offset: tuple[Number, ...]
    clip: tuple[Range, ...] | None = None
    raw_clip: Range | None = None
    delay_steps: Steps = 0
    filter: Smoothing = 1.0
    relative: bool = False  # the current joint position stands in for the offset


class Ranges(Record):
    vx: Range
    vy: Range
    wz: Range

    @property
    def rows(self) -> tuple[Range, Range, Range]:
        return self.vx, self.vy, self.wz


class Commands(Record):
    limits: Ranges | None = None
    trained: Ranges | None = None
    stand_threshold: NonNegative | None = None  # the policy was taught to stand for smaller commands


class Training(Record):
    """Facts about the training world. They inform reports and never change the scene."""

    simulator: str | None = None
    armature: tuple[NonNegative, ...] | None = None
    joint_damping: tuple[NonNegative, ...] | None = None
    joint_friction: tuple[NonNegative, ...] | None = None
    floor_friction: Range | None = None
    kick_mps: NonNegative | None = None


class Contract(Record):
    joints: Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_JOINTS)]
    policy_dt: Period
    sim_dt: Period | None = None
    drive: Drive | None = None
    default_pose: tuple[Number, ...]
    kp: tuple[NonNegative, ...]
    kd: tuple[NonNegative, ...]
    effort_limit: tuple[Positive, ...] | None = None
    velocity_limit: tuple[Positive, ...] | None = None
    action: Action
    terms: Annotated[dict[str, Term], Field(min_length=1, max_length=64)]
    history: History = History()
    scale_first: bool = False
    commands: Commands = Commands()
    training: Training = Training()
    sources: dict[str, Source] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if repeated := [name for name, count in Counter(self.joints).items() if count > 1]:
            raise ValueError(f"joints: {repeated[0]} is listed twice; list each joint once")
        if self.sim_dt and abs((ratio := self.policy_dt / self.sim_dt) - round(ratio)) > 1e-3 * ratio:
            raise ValueError(f"sim_dt: {self.sim_dt} does not divide policy_dt {self.policy_dt}; correct one")
        if self.history.layout == "frame_major" and len({term.history for term in self.terms.values()}) > 1:
            raise ValueError("history.layout: frame_major needs the same history for every term")
        for name, term in self.terms.items():
            if term.kind == "gait_phase" and term.period is None:
                raise ValueError(f"terms.{name}.period: missing; give the clock's period in seconds")
            if term.kind != "gait_phase" and (term.period, term.zero_below) != (None, None):
                raise ValueError(f"terms.{name}: only gait_phase takes period and zero_below; remove them")
        return self

    @property
    def obs_width(self) -> int:
        return sum(term.width * term.history for term in self.terms.values())

    def layout(self) -> str:
        """The terms with their widths, such as `base_ang_vel 3x5 + last_action 12`."""
        return " + ".join(
            f"{name} {term.width}" + (f"x{term.history}" if term.history > 1 else "")
            for name, term in self.terms.items()
        )

    def fields(self) -> Iterator[tuple[str, Any]]:
        """Every field that has a source, as (dotted path, value)."""
        for key, value in self:
            if key == "terms":
                for name, term in value.items():
                    clock = term.kind == "gait_phase"
                    own = ((k, v) for k, v in term if clock or k not in ("period", "zero_below"))
                    yield from ((f"terms.{name}.{k}", v) for k, v in own)
            elif isinstance(value, Record):
                yield from ((f"{key}.{k}", v) for k, v in value)
            elif key != "sources":
                yield key, value


PER_JOINT = (
    "default_pose",
    "kp",
    "kd",
    "effort_limit",
    "velocity_limit",
    "action.scale",
    "action.offset",
    "action.clip",
    "training.armature",
    "training.joint_damping",
    "training.joint_friction",
)
