"""The observation term, and the kinds of term that there are.

A term is one named part of the policy's observation, such as the gyro or the joint velocities. Its kind says which
signal it holds. `pipeline.TERMS` computes each kind.
"""

import math
from collections.abc import Iterator
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BeforeValidator, Field

from gkjax.core.schema import Count, NonNegative, Number, Positive, Range, Record, Vector, listed

MAX_JOINTS = 512
MAX_TERMS = 64
MAX_STEPS_BACK = 256  # of history or of delay
MAX_TERM_WIDTH = 4096

# The common kinds, which can be recognised in a trace, with their usual widths. None is one column for each joint.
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
JOINT_KINDS = ("joint_pos_rel", "joint_pos", "joint_vel_rel")
IMU_KINDS = ("base_lin_vel", "base_ang_vel", "projected_gravity")
EULER_WIDTHS = {"base_roll_pitch": 2, "base_yaw": 1}
COMMAND_AXES = ("vx", "vy", "wz")
# What a motion tracker is told of its clip. Each joint kind comes with its number of columns for one joint.
MOTION_JOINT_KINDS = {"motion_command": 2, "motion_joint_pos": 1, "motion_joint_vel": 1}
MOTION_WIDTHS = {"motion_anchor_ori_b": 6, "motion_anchor_pos_b": 3, "motion_phase": 1}
MOTION_KINDS = (*MOTION_JOINT_KINDS, *MOTION_WIDTHS)
SCAN = "height_scan"
# The pipeline does not compute these, a scan, or those of a motion. It is handed their values.
OUTSIDE_KINDS = ("custom", "sensor", "base_yaw")
KINDS = (*TERM_WIDTHS, "joint_pos", "constant", "command_part", "base_roll_pitch", *OUTSIDE_KINDS, *MOTION_KINDS)
KINDS += (SCAN,)

# The fields that only some kinds take.
FIELDS_BY_KIND: dict[str, tuple[str, ...]] = {
    "gait_phase": (
        "period",
        "zero_below",
        "stand_phase",
        "columns",
        "phases",
        "interleaved",
        "read_first",
        "head_start",
    ),
    "command_part": ("axes",),
    "constant": ("value",),
    "sensor": ("sensor",),
    SCAN: ("size", "resolution", "ordering", "origin", "offset", "body"),
    **dict.fromkeys(JOINT_KINDS, ("joints",)),
    **dict.fromkeys(MOTION_KINDS, ("ahead",)),
}
_KIND_SPECIFIC_FIELDS = {field for fields in FIELDS_BY_KIND.values() for field in fields}
# The field that a kind cannot do without, and what to give for it.
_REQUIRED_FIELD = {
    "gait_phase": ("period", "the clock's period in seconds"),
    "command_part": ("axes", "some of vx, vy and wz"),
    "constant": ("value", "a number or a list"),
    SCAN: ("size", "the grid's length and width in m, such as [1.6, 1.0]"),
    "sensor": ("sensor", "the name of one of the scene's sensors"),
}
# Few contracts have these, so a term lists them only when they are set.
RARE_FIELDS = ("group", "stand_phase", "head_start")

Steps = Annotated[Count, Field(le=MAX_STEPS_BACK)]
Smoothing = Annotated[Positive, Field(le=1)]
JointNames = Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_JOINTS)]
_Numbers = Annotated[tuple[Number, ...], Field(min_length=1, max_length=MAX_TERM_WIDTH), BeforeValidator(listed)]
_Waves = Annotated[tuple[Literal["sin", "cos"], ...], Field(min_length=1, max_length=2), BeforeValidator(listed)]
_Offsets = Annotated[tuple[Count, ...], Field(min_length=1, max_length=MAX_STEPS_BACK), BeforeValidator(listed)]
_Axes = Annotated[tuple[Literal["vx", "vy", "wz"], ...], Field(min_length=1, max_length=3), BeforeValidator(listed)]


def motion_width(kind: str, joints: int) -> int:
    """Return the number of columns that a term of a motion has for one frame of the clip."""
    return MOTION_WIDTHS.get(kind) or MOTION_JOINT_KINDS[kind] * joints


def rays_along(side: float, resolution: float) -> int:
    """Return how many rays of a height scan lie along one side of its grid. The first is at the edge."""
    return math.floor(side / resolution + 1e-6) + 1


class Term(Record):
    """One observation term. Its signal is clipped, scaled, filtered, delayed and stacked into a history, in that order.

    Attributes:
        kind: Which signal it holds. It is one of `KINDS`.
        scale: One factor for each column.
        clip: The bounds on the signal.
        filter: The gain of a low-pass filter, y += filter * (x - y), at each policy step. 1 is no filter.
        delay_steps: How many policy steps old the newest value is.
        history: How many frames the observation holds.
        period: A clock's period in seconds.
        zero_below: A clock is all zero while the norm of the command is smaller than this.
        stand_phase: If it is given, a clock under `zero_below` stands at this phase, in cycles, and is not zero.
        columns: A clock's waves, from left to right.
        phases: A clock's starting phases in cycles. Each gives one more set of waves, such as one for each leg.
        interleaved: Whether the waves of each phase lie together. Otherwise the phases of each wave do.
        read_first: Whether a clock is read before it advances, so that it is at 0 in the first observation.
        head_start: How many policy steps a clock has already run at a reset.
        joints: The joint in each column of a joint term. None stands for all of the contract's joints.
        axes: The parts of the command that a `command_part` holds.
        value: A constant's columns.
        sensor: The name of the scene's sensor that a sensor term reads.
        ahead: For a term of a motion, how many policy steps ahead each of its frames is. They lie side by side.
        size: The length and the width of a height scan's grid, in m.
        resolution: The distance between its rays, in m.
        ordering: With `xy`, x changes from one ray to the next. With `yx`, y does.
        origin: Where the middle of the grid is from its body, along the heading, to the left and up. Rays start there.
        offset: What is taken off the height of the scan's body over the ground.
        body: The body that carries the scan. None is the floating base.
        group: The input of the policy that the term goes to, where the policy has several.
    """

    kind: str
    scale: _Numbers
    clip: Range | None = None
    filter: Smoothing = 1.0
    delay_steps: Steps = 0
    history: Annotated[Steps, Field(ge=1)] = 1
    period: Positive | None = None
    zero_below: NonNegative | None = None
    stand_phase: Number | None = None
    columns: _Waves = ("sin", "cos")
    phases: _Numbers = (0.0,)
    interleaved: bool = False
    read_first: bool = False
    head_start: Steps | None = None
    joints: JointNames | None = None
    axes: _Axes | None = None
    value: _Numbers | None = None
    sensor: str | None = None
    ahead: _Offsets = (0,)
    size: tuple[NonNegative, NonNegative] | None = None
    resolution: Annotated[Positive, Field(ge=1e-3)] = 0.1
    ordering: Literal["xy", "yx"] = "xy"
    origin: Vector = (0.0, 0.0, 0.0)
    offset: Number = 0.0
    body: str | None = None
    group: str | None = None

    @property
    def width(self) -> int:
        """The number of columns in one frame."""
        return len(self.scale)

    @property
    def waves(self) -> list[tuple[str, float]]:
        """A clock's columns from left to right, each as "sin" or "cos" with its phase."""
        if self.interleaved:
            return [(wave, phase) for phase in self.phases for wave in self.columns]
        return [(wave, phase) for wave in self.columns for phase in self.phases]

    @property
    def steps_ahead(self) -> int:
        """How many policy steps a clock is ahead of one that starts at 0 and advances before it is read."""
        return (self.head_start or 0) - self.read_first

    def fields(self) -> Iterator[tuple[str, Any]]:
        """Yield the name and value of each field that applies to this term."""
        foreign = self._foreign_fields()
        for key, value in self:
            if key not in foreign and (key not in RARE_FIELDS or value is not None):
                yield key, value

    def check(self, name: str) -> None:
        """Raise a ValueError if a field that this kind needs is missing, or if one of another kind is given."""
        if self.kind in _REQUIRED_FIELD:
            key, advice = _REQUIRED_FIELD[self.kind]
            if getattr(self, key) is None:
                raise ValueError(f"terms.{name}.{key}: missing; give {advice}")
        for key in sorted(self.model_fields_set & self._foreign_fields()):
            if getattr(self, key) != Term.model_fields[key].default:
                kinds = " and ".join(kind for kind, fields in FIELDS_BY_KIND.items() if key in fields)
                raise ValueError(f"terms.{name}: only {kinds} can take {key}; remove it")
        if self.stand_phase is not None and not self.zero_below:
            raise ValueError(f"terms.{name}.stand_phase: it needs zero_below, which says when the robot stands")

    def _foreign_fields(self) -> set[str]:
        """Return the fields that only other kinds take."""
        return _KIND_SPECIFIC_FIELDS - set(FIELDS_BY_KIND.get(self.kind, ()))


def scan_points(term: Term) -> np.ndarray:
    """Return where each ray of a height scan starts, as `(rays, 3)` from its body in the frame of the heading."""
    assert term.size
    sides = [np.arange(rays_along(side, term.resolution)) * term.resolution - side / 2 for side in term.size]
    x, y = np.meshgrid(*sides, indexing="xy" if term.ordering == "xy" else "ij")
    return np.c_[x.ravel(), y.ravel(), np.zeros(x.size)] + term.origin
