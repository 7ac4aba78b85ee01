"""An observation term, and the kinds that there are."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from gkjax.core.schema import Count, NonNegative, Number, Positive, Range, Record, listed

MAX_JOINTS = 512
MAX_TERMS = 64
MAX_STEPS_BACK = 256
MAX_TERM_WIDTH = 4096

# The usual width of each kind that needs nothing but a trace to be recognised; None is one column for each joint.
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
OUTSIDE_KINDS = ("custom", "sensor")  # the pipeline is handed their values, and only the contract knows their width
KINDS = (*TERM_WIDTHS, "joint_pos", "constant", *OUTSIDE_KINDS)

# The fields that only some kinds take, and the one that a kind cannot do without.
OWN_FIELDS: dict[str, tuple[str, ...]] = {
    "gait_phase": ("period", "zero_below", "columns", "phases", "interleaved", "read_first"),
    "constant": ("value",),
    "sensor": ("sensor",),
    **dict.fromkeys(JOINT_KINDS, ("joints",)),
}
_NEEDED = {
    "gait_phase": ("period", "the clock's period in seconds"),
    "constant": ("value", "a number or a list"),
    "sensor": ("sensor", "the name of one of the scene's sensors"),
}
_SPECIFIC = {field for fields in OWN_FIELDS.values() for field in fields}

Steps = Annotated[Count, Field(le=MAX_STEPS_BACK)]
Smoothing = Annotated[Positive, Field(le=1)]
JointNames = Annotated[tuple[str, ...], Field(min_length=1, max_length=MAX_JOINTS)]
Row = Annotated[tuple[Number, ...], Field(min_length=1, max_length=MAX_TERM_WIDTH), BeforeValidator(listed)]
Waves = Annotated[tuple[Literal["sin", "cos"], ...], Field(min_length=1, max_length=2), BeforeValidator(listed)]


class Term(Record):
    """One observation term. Its stages run in the order clip, scale, filter, delay, history."""

    kind: str
    scale: Row
    clip: Range | None = None
    filter: Smoothing = 1.0  # y += filter * (x - y) at each policy step; 1 is no filter
    delay_steps: Steps = 0
    history: Annotated[Steps, Field(ge=1)] = 1
    period: Positive | None = None  # s
    zero_below: NonNegative | None = None  # the clock is zero while the command's norm is smaller
    columns: Waves = ("sin", "cos")
    phases: Row = (0.0,)  # in cycles: one clock for each
    interleaved: bool = False  # each phase's columns lie together; otherwise each column's phases do
    read_first: bool = False  # the clock is read before it advances
    joints: JointNames | None = None  # None is the contract's joints
    value: Row | None = None
    sensor: str | None = None
    group: str | None = None  # the policy's input that it goes to, where there are several

    @property
    def width(self) -> int:
        return len(self.scale)

    @property
    def waves(self) -> list[tuple[str, float]]:
        """A clock's columns from left to right, as (sin or cos, phase)."""
        if self.interleaved:
            return [(wave, phase) for phase in self.phases for wave in self.columns]
        return [(wave, phase) for wave in self.columns for phase in self.phases]

    def fields(self) -> Iterator[tuple[str, Any]]:
        """Those that its kind takes."""
        own = (*OWN_FIELDS.get(self.kind, ()), self.group and "group")
        return ((key, value) for key, value in self if key in own or key not in (*_SPECIFIC, "group"))

    def check(self, name: str) -> None:
        if self.kind in _NEEDED and getattr(self, (needed := _NEEDED[self.kind])[0]) is None:
            raise ValueError(f"terms.{name}.{needed[0]}: missing; give {needed[1]}")
        for key in sorted(self.model_fields_set & _SPECIFIC - set(OWN_FIELDS.get(self.kind, ()))):
            if getattr(self, key) != Term.model_fields[key].default:
                takers = " and ".join(kind for kind, fields in OWN_FIELDS.items() if key in fields)
                raise ValueError(f"terms.{name}: only {takers} can take {key}; remove it")
