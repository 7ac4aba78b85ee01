"""The contract: all that stands between a robot's state and a policy, and between the policy and the motors.

Every per-joint tuple is in the order of `Contract.joints`, which is the policy's order wherever
`action.joints` or a term's `joints` gives no other.
"""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gkjax.contract.terms import JOINT_KINDS, MAX_TERMS, JointNames, Smoothing, Steps, Term
from gkjax.contract.terms import MAX_JOINTS as MAX_JOINTS
from gkjax.contract.terms import MAX_STEPS_BACK as MAX_STEPS_BACK
from gkjax.contract.terms import TERM_WIDTHS as TERM_WIDTHS
from gkjax.core.schema import NonNegative, Number, Positive, Range, Record

Drive = Literal["native_implicit", "explicit_zoh", "python_pd", "standin_implicit", "scene"]
DEFAULT_DRIVE: Drive = "native_implicit"

Period = Annotated[Positive, Field(ge=1e-4, le=1)]
Name = Annotated[str, Field(min_length=1)]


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


class History(Record):
    layout: Literal["term_major", "frame_major"] = "term_major"
    order: Literal["oldest_first", "newest_first"] = "oldest_first"
    fill: Literal["repeat_first", "zeros"] = "repeat_first"


class ActionMapping(Record):
    """target = clip(offset + scale * filter(delay(raw_clip(action))))."""

    scale: tuple[Number, ...]
    offset: tuple[Number, ...]
    clip: tuple[Range, ...] | None = None
    raw_clip: Range | None = None
    delay_steps: Steps = 0
    filter: Smoothing = 1.0
    relative: bool = False  # the current joint position stands in for the offset
    joints: JointNames | None = None  # the joint of each action; the other joints are held at their offset
    velocity_joints: JointNames | None = None  # their target is a velocity: torque = kd * (target - velocity)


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


class TrainingWorld(Record):
    """Facts about the training world. They inform reports and never change the scene."""

    simulator: str | None = None
    armature: tuple[NonNegative, ...] | None = None
    joint_damping: tuple[NonNegative, ...] | None = None
    joint_friction: tuple[NonNegative, ...] | None = None
    floor_friction: Range | None = None
    kick_mps: NonNegative | None = None


class Contract(Record):
    joints: JointNames
    policy_dt: Period
    sim_dt: Period | None = None
    drive: Drive | None = None
    default_pose: tuple[Number, ...]
    kp: tuple[NonNegative, ...]
    kd: tuple[NonNegative, ...]
    effort_limit: tuple[Positive, ...] | None = None
    velocity_limit: tuple[Positive, ...] | None = None
    action: ActionMapping
    terms: Annotated[dict[str, Term], Field(min_length=1, max_length=MAX_TERMS)]
    history: History = History()
    scale_first: bool = False
    imu: Name | None = None  # a site or a body; None is the floating base
    keyframe: Name | None = None  # of the scene, to start from
    commands: Commands = Commands()
    training: TrainingWorld = TrainingWorld()
    sources: dict[str, Source] = Field(default_factory=dict)
    conflicts: dict[str, str] = Field(default_factory=dict)  # by field: what another source says
    notes: tuple[str, ...] = ()  # what a source states that the contract has no field for

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if repeated := [name for name, count in Counter(self.joints).items() if count > 1]:
            raise ValueError(f"joints: {repeated[0]} is listed twice; list each joint once")
        if self.sim_dt and abs((ratio := self.policy_dt / self.sim_dt) - round(ratio)) > 1e-3 * ratio:
            raise ValueError(f"sim_dt: {self.sim_dt} does not divide policy_dt {self.policy_dt}; correct one")
        groups = {term.group for term in self.terms.values()}
        if len(groups) > 1 and not all(groups):
            raise ValueError("terms: some have a group and some have none; give each its policy input")
        lengths = {(term.group, term.history) for term in self.terms.values()}
        if self.history.layout == "frame_major" and len(lengths) > len(groups):
            raise ValueError("history.layout: frame_major needs the same history for every term")
        for name, term in self.terms.items():
            term.check(name)
        for joint in self.action.velocity_joints or ():
            index = self.joints.index(joint)
            if self.kp[index] or self.default_pose[index] or self.action.relative:
                raise ValueError(
                    f"action.velocity_joints: {joint} takes a velocity; give it a kp and a default_pose of 0, "
                    "and leave action.relative off"
                )
        return self

    @property
    def action_joints(self) -> tuple[str, ...]:
        """The joint that each of the policy's outputs moves."""
        return self.action.joints or self.joints

    def term_joints(self, name: str) -> tuple[str, ...] | None:
        """The joint in each column of a term, if its columns are joints."""
        term = self.terms[name]
        if term.kind in JOINT_KINDS:
            return term.joints or self.joints
        return self.action_joints if term.kind == "last_action" else None

    @property
    def obs_width(self) -> int:
        return sum(term.width * term.history for term in self.terms.values())

    @property
    def inputs(self) -> dict[str, int]:
        """The width of each group. The observation holds them side by side, in the order of their names."""
        widths = Counter[str]()
        for term in self.terms.values():
            widths[term.group or ""] += term.width * term.history
        return {group: widths[group] for group in sorted(widths) if group}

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
                    yield from ((f"terms.{name}.{k}", v) for k, v in term.fields())
            elif isinstance(value, Record):
                yield from ((f"{key}.{k}", v) for k, v in value)
            elif key not in ("sources", "conflicts", "notes"):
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
