"""What a config format consists of, and the helpers that the readers and writers share."""

import itertools
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, ClassVar, NamedTuple

from pydantic import ConfigDict, Field

from gkjax.contract.draft import ContractDraft
from gkjax.contract.model import MAX_POLICY_DT_S, Contract, Source
from gkjax.contract.naming import Naming
from gkjax.contract.terms import MAX_JOINTS, MAX_TERMS
from gkjax.core.errors import InvalidInput
from gkjax.core.names import repeated
from gkjax.core.schema import WIDE, Count, NonNegative, Number, Range, Record

ConfigReader = Callable[[dict[str, Any], object, Naming], ContractDraft]
FieldWriter = Callable[[dict[str, Any], str, Contract, Contract], None]

# Most formats take one number where every joint or column has the same.
Numbers = list[Number] | Number
Gains = list[NonNegative] | NonNegative
Decimation = Annotated[Count, Field(ge=1, le=10_000)]  # physics steps in a policy step


@dataclass(frozen=True)
class ConfigFormat:
    """A kind of config that gkjax reads.

    Attributes:
        description: What to call a file of this format, in the list that a refusal gives.
        recognises: `recognises(data)` says whether a file's plain data is in this format. It should look at few keys,
            so that a file with a mistake in it still reaches the reader, which can name the mistake.
        read: `read(data, origin, naming)` returns the draft that the data states. `origin` is the file's path.
        write: `write(data, field, current, wanted)` changes the data in place. The data states the contract `current`,
            and `field` should get its value in `wanted`. It leaves alone a field that the format has no place for.
        derives_policy_order: Whether the reader takes the user's `set.joints` as the robot's order, and works out the
            policy's order from it. Otherwise that key gives the policy's order itself.
    """

    description: str
    recognises: Callable[[dict[str, Any]], bool]
    read: ConfigReader
    write: FieldWriter | None = None
    derives_policy_order: bool = False


@dataclass
class DraftParts:
    """What a reader has found so far. The attributes are the arguments of `draft_of`."""

    fields: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    gaps: dict[str, str] = field(default_factory=dict)

    def add_notes(self, notes: Iterable[str]) -> None:
        """Add to what the file states and the contract does not follow."""
        self.fields["notes"] = [*self.fields.get("notes", ()), *notes]


class OpenRecord(Record):
    """A record for a part of a file that also holds keys that gkjax does not read.

    Attributes:
        HARMLESS: The keys that are known to have no bearing on the contract, which `unread_keys` does not report.
    """

    model_config = ConfigDict(extra="ignore")
    HARMLESS: ClassVar[tuple[str, ...]] = ()


class VelocityRanges(OpenRecord):
    """The ranges of a velocity command, as Isaac Lab and Unitree's controller spell them."""

    lin_vel_x: Range
    lin_vel_y: Range
    ang_vel_z: Range

    def as_field(self) -> dict[str, Range]:
        """Return the ranges as a contract spells them."""
        return {"vx": self.lin_vel_x, "vy": self.lin_vel_y, "wz": self.ang_vel_z}


def spread(value: Any, width: int, where: str) -> list[Any]:
    """Return one value for each of `width` columns, from a list of that length or from one value for all."""
    if not isinstance(value, list):
        return [value] * width
    if len(value) != width:
        raise InvalidInput(f"{where}: {len(value)} values where {width} are needed; correct the list")
    return value


def distinct(items: list[Any], what: str, where: str) -> list[Any]:
    """Return a list as it is, or refuse it if it holds an item twice. `what` says what an item is, such as "joint"."""
    twice = repeated(items)
    if twice:
        raise InvalidInput(f"{where}: {what} {twice[0]!s:.80} appears twice; list each {what} once")
    return items


def free_name(taken: Collection[str], *choices: str) -> str:
    """Return a name for a term: the first of the choices that is not taken, or else the last with a number added."""
    names = [choice.replace(".", "_") for choice in choices]
    numbered = (f"{names[-1]}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain(names, numbered) if name not in taken)


def check_room(terms: Collection[str], where: str) -> None:
    """Refuse a file if one more term would take it over the limit."""
    if len(terms) >= MAX_TERMS:
        raise InvalidInput(f"{where}: over the limit of {MAX_TERMS} terms; use fewer")


def unknown_key_notes(keys: Iterable[Any], known: Collection[str] = ()) -> list[str]:
    """Return a note that lists the keys which a fork has added, or no note. Only the fork's code says what they do."""
    unknown = ", ".join(str(key) for key in keys if key not in known)
    return [f"gkjax does not know, and has not applied: {unknown:.300}"] if unknown else []


def unread_keys(record: OpenRecord, data: dict[Any, Any], prefix: str = "") -> Iterator[str]:
    """Yield the dotted path of each key of `data` that its record, or one inside that, neither reads nor knows.

    A key that is set to null is turned off, and is left out.
    """
    for key, value in data.items():
        if key not in type(record).model_fields:
            if key not in record.HARMLESS and value is not None:
                yield f"{prefix}{key}"
            continue
        inner = getattr(record, key)
        if isinstance(inner, OpenRecord):
            yield from unread_keys(inner, value, f"{prefix}{key}.")
        elif isinstance(inner, dict):
            for name, each in inner.items():
                if isinstance(each, OpenRecord):
                    yield from unread_keys(each, value[name], f"{prefix}{key}.{name}.")


def clip_path(config: object, name: str) -> str:
    """Return the whole path of a clip that a config names, which is relative to that config."""
    return str(Path(str(config)).expanduser().absolute().parent / os.path.expanduser(name))  # noqa: PTH111


def in_sdk_order(joints: Sequence[str], slots: Sequence[int]) -> list[str]:
    """Return the joint in each SDK slot, up to the last that is used. An empty slot is named by its number."""
    by_slot = dict(zip(slots, joints))
    return [by_slot.get(slot, f"empty slot {slot}") for slot in range(min(max(slots) + 1, MAX_JOINTS))]


def policy_period(step: float, decimation: int, where: str) -> float:
    """Return the seconds between two calls of a policy that runs at every `decimation`-th step."""
    period = round(step * decimation, 12)
    if period > MAX_POLICY_DT_S:
        raise InvalidInput(f"{where}: it gives a policy step of over 1 s; correct it")
    return period


def one_value(values: Iterable[float]) -> float | None:
    """Return the value that all of these have, or None if they differ. It is for a key that takes one number."""
    different = set(values)
    return different.pop() if len(different) == 1 else None


def write_one_value(section: dict[str, Any], key: str, values: Iterable[float]) -> None:
    """Set a key that takes one number. If the values differ, the format has no place for them, and it is left alone."""
    value = one_value(values)
    if value is not None:
        section[key] = value


class ActionTerm(NamedTuple):
    """One of the actions that Isaac Lab and Unitree's controller lay side by side. Each list is by its own joints."""

    where: str  # the file and the key, for a refusal
    joints: Sequence[str]
    scale: Sequence[float]
    offset: Sequence[float]
    clip: Sequence[Sequence[float] | None] | None
    is_velocity: bool


def join_actions(terms: Sequence[ActionTerm], joints: Sequence[str], pose: Sequence[float]) -> dict[str, Any]:
    """Return the contract's `action` for action terms side by side. A joint that none moves is held at its `pose`."""
    scale = dict.fromkeys(joints, terms[0].scale[0])
    offset = dict(zip(joints, pose))
    clip: dict[str, Sequence[float]] = dict.fromkeys(joints, (-WIDE, WIDE))
    is_clipped = False
    moved: list[str] = []
    velocity_joints: list[str] = []
    for term in terms:
        for joint in term.joints:
            if joint in moved:
                raise InvalidInput(f"{term.where}: {joint} gets two actions; give each joint one")
            moved.append(joint)
        scale.update(zip(term.joints, term.scale))
        offset.update(zip(term.joints, term.offset))
        for joint, bounds in zip(term.joints, term.clip or ()):
            if bounds:
                clip[joint] = bounds
                is_clipped = True
        if term.is_velocity:
            velocity_joints += term.joints
    return {
        "scale": list(scale.values()),
        "offset": list(offset.values()),
        "clip": list(clip.values()) if is_clipped else None,
        "relative": False,
        "joints": None if moved == list(joints) else moved,
        "velocity_joints": velocity_joints or None,
    }


def _most_common(values: Sequence[Any]) -> Any:
    """Return the value that occurs most often. A value may be a list, so they are counted by their text."""
    counts = Counter(map(repr, values))
    return max(values, key=lambda value: counts[repr(value)])


def _by_pattern(written: dict[Any, Any], values: dict[str, Any]) -> dict[Any, Any]:
    """Change a mapping by wildcard patterns so that it gives each joint its value in `values`.

    A pattern keeps its value while any of its joints has it, and otherwise takes the one that most of them have. The
    joints that are left over are added by name.
    """
    pattern_of_joint = {}
    for pattern in written:  # later patterns win
        for joint in values:
            if pattern == joint or fnmatchcase(joint, str(pattern)):
                pattern_of_joint[joint] = pattern

    mapping = dict(written)
    for pattern, old_value in written.items():
        governed = [value for joint, value in values.items() if pattern_of_joint.get(joint) == pattern]
        if governed and old_value not in governed:
            mapping[pattern] = _most_common(governed)
    for joint, value in values.items():
        if joint not in pattern_of_joint or mapping[pattern_of_joint[joint]] != value:
            mapping.pop(joint, None)  # so that it comes last, and wins
            mapping[joint] = value
    return mapping


def in_written_form(written: Any, values: Any, joints: tuple[str, ...] | None = None) -> Any:
    """Return new values for a field in the form that its author chose: one number, a list, or a mapping by pattern.

    Args:
        written: What the file holds for the field now.
        values: The new value for each column.
        joints: The joint of each column. Give it only if the format takes a mapping by joint name here.
    """
    if values is None or (isinstance(written, list) and len(written) == len(values)):
        return values
    if isinstance(written, dict) and joints:
        return _by_pattern(written, dict(zip(joints, values)))
    if len(set(map(repr, values))) == 1:
        return values[0]
    if joints:
        return _by_pattern({"*": _most_common(values)}, dict(zip(joints, values)))
    return values
