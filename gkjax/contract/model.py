"""The contract: everything that stands between a robot's state and a policy, and between the policy and the motors.

A field is named by its dotted path, such as `kp`, `action.scale` or `terms.base_ang_vel.clip`. Every per-joint tuple is
in the order of `Contract.joints`. That is also the policy's order, unless `action.joints` or a term's `joints` gives
another.
"""

from collections import Counter
from collections.abc import Iterator
from enum import StrEnum
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from gkjax.contract.terms import (
    JOINT_KINDS,
    MAX_STEPS_BACK,
    MAX_TERMS,
    MOTION_KINDS,
    JointNames,
    Smoothing,
    Steps,
    Term,
)
from gkjax.core.names import repeated
from gkjax.core.schema import NonNegative, Number, Positive, Range, Record

Drive = Literal["native_implicit", "explicit_zoh", "python_pd", "standin_implicit", "scene"]
DEFAULT_DRIVE: Drive = "native_implicit"
ROOT_COM = "root_com"  # an `imu` at the centre of mass of the floating base, with the base's axes

MAX_POLICY_DT_S = 1
Period = Annotated[Positive, Field(ge=1e-4, le=MAX_POLICY_DT_S)]
_Name = Annotated[str, Field(min_length=1)]
FrameRate = Annotated[Positive, Field(ge=1, le=10_000)]
QuatOrder = Literal["wxyz", "xyzw"]

# The fields that hold one value for each joint.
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


class Source(StrEnum):
    """Where a field's value came from."""

    LIVE = "live"  # read from a running simulator
    FILE = "file"  # stated by the config, or fixed by its format
    FILE_TABLE = "file+table"  # stated by the config, and named through a table of SDK slots
    USER = "user"  # written by hand, or set on the command line
    DEFAULT = "default"
    PRESET = "preset"
    INFERRED = "inferred"
    UNKNOWN = "unknown"
    CONFLICTING = "conflicting"  # two sources state different values

    @property
    def assumed(self) -> bool:
        """Whether the value rests on a choice that gkjax made, and not on what someone stated."""
        return self not in (Source.LIVE, Source.FILE, Source.FILE_TABLE, Source.USER)


class History(Record):
    """How the past frames of the terms are laid out in the observation.

    Attributes:
        layout: With `term_major` all frames of a term lie together. With `frame_major` all terms of a frame do.
        order: Which frame is on the left.
        fill: What stands in for the frames from before a reset.
        frames: How many policy steps old each frame is, newest first. None stands for 0, 1, 2 and so on.
    """

    layout: Literal["term_major", "frame_major"] = "term_major"
    order: Literal["oldest_first", "newest_first"] = "oldest_first"
    fill: Literal["repeat_first", "zeros"] = "repeat_first"
    frames: Annotated[tuple[Steps, ...], Field(min_length=2, max_length=MAX_STEPS_BACK)] | None = None


class ActionMapping(Record):
    """How the policy's output becomes joint targets: target = clip(offset + scale * filter(delay(raw_clip(action)))).

    Attributes:
        scale: For each joint, the radians of target for one unit of action.
        offset: For each joint, the target at an action of zero.
        clip: For each joint, the bounds on the target.
        raw_clip: The bounds on the action itself. The `last_action` term sees the clipped value.
        delay_steps: How many policy steps pass before an action takes effect.
        filter: The gain of a low-pass filter, y += filter * (x - y), at each policy step. 1 is no filter.
        relative: Whether the current joint position stands in for the offset.
        joints: The joint of each action. The others are held at their offset. None stands for all joints.
        velocity_joints: The joints whose target is a velocity, such as wheels: torque = kd * (target - velocity).
    """

    scale: tuple[Number, ...]
    offset: tuple[Number, ...]
    clip: tuple[Range, ...] | None = None
    raw_clip: Range | None = None
    delay_steps: Steps = 0
    filter: Smoothing = 1.0
    relative: bool = False
    joints: JointNames | None = None
    velocity_joints: JointNames | None = None


class Ranges(Record):
    """A range for each part of the velocity command: forward and sideways in m/s, and turning in rad/s."""

    vx: Range
    vy: Range
    wz: Range

    @property
    def rows(self) -> tuple[Range, Range, Range]:
        """The ranges in the order of the command's columns."""
        return self.vx, self.vy, self.wz


class Commands(Record):
    """What is known of the velocity commands that the policy takes.

    Attributes:
        limits: The commands that the deployment can send.
        trained: The commands that the policy met in training.
        stand_threshold: The policy was taught to stand still for commands with a smaller norm.
    """

    limits: Ranges | None = None
    trained: Ranges | None = None
    stand_threshold: NonNegative | None = None


class TrainingWorld(Record):
    """Facts about the world that the policy was trained in. They inform reports, and never change the scene."""

    simulator: str | None = None
    armature: tuple[NonNegative, ...] | None = None
    joint_damping: tuple[NonNegative, ...] | None = None
    joint_friction: tuple[NonNegative, ...] | None = None
    floor_friction: Range | None = None
    kick_mps: NonNegative | None = None


class Motion(Record):
    """Where a motion tracker's clip is, and how it is played. A field that is None follows the clip's own file.

    Attributes:
        file: The clip, as CSV, NPZ or an ONNX export that holds one. None stands for the clip in the policy itself.
        fps: How many of its frames are played in a second.
        quat_order: The order of its quaternions.
        columns: The joint in each of its joint columns. A name that the contract lacks marks a column that is unused.
        sdk_order: The joints in the order of the robot's SDK, which a CSV clip has unless `columns` gives another.
        anchor: The body whose pose the policy compares with the clip's.
        align: Whether the clip is turned to the robot's heading at the start.
        start_s: The time in the clip at which playing starts.
        end_s: The time in the clip at which it ends.
    """

    file: _Name | None = None
    fps: FrameRate | None = None
    quat_order: QuatOrder | None = None
    columns: JointNames | None = None
    sdk_order: JointNames | None = None
    anchor: _Name | None = None
    align: bool = True
    start_s: NonNegative | None = None
    end_s: Positive | None = None


class Contract(Record):
    """All that is needed to run a policy on a robot, with the source of each value.

    Make one with `load_contract` or `build_contract`, and a changed copy with `override`.

    Attributes:
        joints: The names of the joints that the controller drives.
        policy_dt: The seconds between two calls of the policy.
        sim_dt: The physics step of training, in seconds.
        drive: How a target becomes a torque.
        default_pose: The joint positions that `joint_pos_rel` counts from, in radians.
        kp: The stiffness of each joint's PD controller, in N m/rad.
        kd: Its damping, in N m s/rad.
        effort_limit: Each joint's largest torque, in N m.
        velocity_limit: Each joint's largest speed, in rad/s.
        action: How actions become targets.
        terms: The observation from left to right, by each term's name.
        history: How past frames are laid out.
        scale_first: Whether a term is scaled before it is clipped.
        imu: The site or body at which the base's motion is observed. None stands for the floating base.
        keyframe: The scene's keyframe that a trial starts from.
        commands: The commands that the policy takes.
        motion: The clip that the policy tracks. A contract has this if, and only if, it has a term of a motion.
        training: Facts about the training world.
        sources: Where each field's value came from, by the field's dotted path.
        conflicts: What another source states for a field, where that differs.
        notes: What a source states that the contract has no field for.
    """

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
    imu: _Name | None = None
    keyframe: _Name | None = None
    commands: Commands = Commands()
    motion: Motion | None = Field(default=None, exclude_if=lambda value: value is None)
    training: TrainingWorld = TrainingWorld()
    sources: dict[str, Source] = Field(default_factory=dict)
    conflicts: dict[str, str] = Field(default_factory=dict)
    notes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        twice = repeated(self.joints)
        if twice:
            raise ValueError(f"joints: {twice[0]} is listed twice; list each joint once")
        if self.sim_dt:
            substeps = self.policy_dt / self.sim_dt
            if abs(substeps - round(substeps)) > 1e-3 * substeps:
                raise ValueError(f"sim_dt: {self.sim_dt} does not divide policy_dt {self.policy_dt}; correct one")
        self._check_terms()
        self._check_velocity_joints()
        if self.motion and not any(term.kind in MOTION_KINDS for term in self.terms.values()):
            raise ValueError("motion: no term observes a clip; add one such as motion_command, or remove this section")
        return self

    def _check_terms(self) -> None:
        groups = {term.group for term in self.terms.values()}
        if len(groups) > 1 and not all(groups):
            raise ValueError("terms: some have a group and some have none; give each its policy input")
        lengths_by_group = {(term.group, term.history) for term in self.terms.values()}
        if self.history.layout == "frame_major" and len(lengths_by_group) > len(groups):
            raise ValueError("history.layout: frame_major needs the same history for every term")
        lengths = {term.history for term in self.terms.values()} - {1}
        if self.history.frames and lengths != {len(self.history.frames)}:
            raise ValueError(
                f"history.frames: it lists {len(self.history.frames)} frames; give the terms a history of that length"
            )
        for name, term in self.terms.items():
            term.check(name)

    def _check_velocity_joints(self) -> None:
        for joint in self.action.velocity_joints or ():
            index = self.joints.index(joint)
            if self.kp[index] or self.default_pose[index] or self.action.relative:
                raise ValueError(
                    f"action.velocity_joints: {joint} takes a velocity; give it a kp and a default_pose of 0, "
                    "and leave action.relative off"
                )

    @property
    def action_joints(self) -> tuple[str, ...]:
        """The joint that each of the policy's outputs moves."""
        return self.action.joints or self.joints

    def term_joints(self, name: str) -> tuple[str, ...] | None:
        """Return the joint in each column of the named term, or None if its columns are not joints."""
        term = self.terms[name]
        if term.kind in JOINT_KINDS:
            return term.joints or self.joints
        if term.kind == "last_action":
            return self.action_joints
        return None

    @property
    def obs_width(self) -> int:
        """The number of values in the observation."""
        return sum(term.width * term.history for term in self.terms.values())

    @property
    def inputs(self) -> dict[str, int]:
        """The width of each group of terms, or nothing where the terms have no groups.

        The observation holds the groups side by side, in the alphabetical order of their names.
        """
        widths = Counter[str]()
        for term in self.terms.values():
            if term.group:
                widths[term.group] += term.width * term.history
        return dict(sorted(widths.items()))

    def layout(self) -> str:
        """Describe the observation by its terms and their widths, such as `base_ang_vel 3x5 + last_action 12`."""
        parts = []
        for name, term in self.terms.items():
            frames = f"x{term.history}" if term.history > 1 else ""
            parts.append(f"{name} {term.width}{frames}")
        return " + ".join(parts)

    def fields(self) -> Iterator[tuple[str, Any]]:
        """Yield the dotted path and the value of every field that has a source."""
        for section, content in self:
            if section == "terms":
                for name, term in content.items():
                    for key, value in term.fields():
                        yield f"terms.{name}.{key}", value
            elif isinstance(content, Record):
                for key, value in content:
                    if value is not None or (section, key) != ("history", "frames"):
                        yield f"{section}.{key}", value
            elif section not in ("motion", "sources", "conflicts", "notes"):
                yield section, content

    def with_sources(self, sources: dict[str, Source]) -> "Contract":
        """Return a copy in which the given fields have other sources."""
        return self.model_copy(update={"sources": self.sources | sources})


def split_term_path(path: str) -> tuple[str | None, str]:
    """Split a field's dotted path into the name of its term and its last key.

    `terms.gyro.scale` gives ("gyro", "scale"), and `action.scale`, which is in no term, gives (None, "scale").
    """
    section, _, key = path.rpartition(".")
    if section.startswith("terms."):
        return section.removeprefix("terms."), key
    return None, key
