"""Naming the motor slots of Unitree's SDK, since a deploy.yaml holds slot numbers and no names."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from gkjax.contract.model import Contract, Source
from gkjax.errors import InvalidInput, suggest
from gkjax.names import bare

_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_ARM = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow")
_WRIST = ("wrist_roll", "wrist_pitch", "wrist_yaw")


def _joints(sides: Sequence[str], parts: Sequence[str]) -> list[str | None]:
    return [f"{side}_{part}_joint" for side in sides for part in parts]


# The joint in each slot; None is an empty slot.
TABLES: dict[str, list[str | None]] = {
    "g1": _joints(("left", "right"), _LEG)
    + _joints(("waist",), ("yaw", "roll", "pitch"))
    + _joints(("left", "right"), _ARM + _WRIST),
    "h1": [
        *_joints(("right", "left"), ("hip_roll", "hip_pitch", "knee")),
        "torso_joint",
        *_joints(("left", "right"), ("hip_yaw",)),
        None,
        *_joints(("left", "right"), ("ankle",)),
        *_joints(("right", "left"), _ARM),
    ],
    "go2": _joints(("FR", "FL", "RR", "RL"), ("hip", "thigh", "calf")),
}
_PLACEHOLDER = "slot_"


@dataclass(frozen=True)
class SceneFacts:
    """What a scene states that a contract may borrow."""

    parents: Mapping[str, str | None]  # the robot's joints in the scene's order, each with the joint above it
    keyframes: Mapping[str, Mapping[str, float]]
    servos: Mapping[str, tuple[float, float]]  # the kp and kd of each joint's own position or velocity actuator
    sensors: Mapping[str, int]  # widths


@dataclass(frozen=True)
class Naming:
    """What can name the slots: the user's `robot=`, else the joints of a scene or a trace.

    `joints` is in the order of the scene's actuators, or of the trace's state. `where` names that file.
    """

    robot: str | None = None
    joints: Sequence[str] = ()
    where: str = "the scene"
    scene: SceneFacts | None = None


def placeholders(slots: Sequence[int]) -> list[str]:
    return [f"{_PLACEHOLDER}{slot}" for slot in slots]


def recognise(joints: Sequence[str]) -> str | None:
    """The table that these joint names belong to. A count alone is never evidence."""
    names = [bare(name) for name in joints]
    for robot, table in TABLES.items():
        in_place = sum(name == slot for name, slot in zip(names, table))
        if names and (set(names) <= set(table) or in_place >= 0.8 * len(table)):
            return robot
    return None


def _table(naming: Naming, slots: Sequence[int], origin: object) -> tuple[Sequence[str | None], str, Source]:
    """The names by slot, what to call them in a refusal, and their source."""
    choices = [*TABLES, "scene"]
    if naming.robot is not None and naming.robot not in choices:
        raise InvalidInput(f"robot: there is no table for {naming.robot}; {suggest(naming.robot, choices)}")
    if naming.robot == "scene" and not naming.joints:
        raise InvalidInput("robot: robot=scene takes the names from a scene; add scene=PATH")
    robot = naming.robot or recognise(naming.joints)
    if robot not in TABLES:
        source = Source.USER if robot else Source.INFERRED
        return naming.joints, f"the actuators of {naming.where}", source
    table, names = TABLES[robot], [bare(name) for name in naming.joints]
    partial = len(names) < sum(name is not None for name in table)
    if naming.robot is None and partial and sorted(slots) == list(range(len(names))) and names != table[: len(names)]:
        raise InvalidInput(
            f"{origin}: joint_ids_map fits both the {robot} SDK and the actuator order of {naming.where}, "
            f"which differ; choose with robot={robot} or robot=scene"
        )
    return (
        table,
        f"the {robot} SDK table" + ("" if naming.robot else f" that {naming.where} matches"),
        Source.FILE_TABLE,
    )


def name_slots(contract: Contract, origin: object, naming: Naming) -> Contract:
    """`contract` with joint names in place of `slot_N`. It is unchanged when nothing can name them."""
    numbers = [name.removeprefix(_PLACEHOLDER) for name in contract.joints]
    if contract.sources["joints"] != Source.UNKNOWN or not all(n.isdecimal() for n in numbers):
        return contract
    if naming.robot is None and not naming.joints:
        return contract
    slots = [int(number) for number in numbers]
    table, label, source = _table(naming, slots, origin)
    if absent := [slot for slot in slots if slot >= len(table) or table[slot] is None]:
        raise InvalidInput(
            f"{origin}: joint_ids_map drives {len(slots)} joints, and there is no joint in slot {absent[0]} of "
            f"{label}; use this robot's own files, or name its table with robot={'|'.join(TABLES)}"
        )
    return renamed(contract, [str(table[slot]) for slot in slots], source)


def renamed(contract: Contract, joints: Sequence[str], source: Source) -> Contract:
    """`contract` with other names for its joints, place by place."""
    names = dict(zip(contract.joints, joints))

    def among(record: Any, *keys: str) -> Any:
        given = {key: getattr(record, key) for key in keys}
        return record.model_copy(update={key: own and tuple(names[n] for n in own) for key, own in given.items()})

    update = {
        "action": among(contract.action, "joints", "velocity_joints"),
        "terms": {name: among(term, "joints") if term.joints else term for name, term in contract.terms.items()},
        "sources": contract.sources | {"joints": source},
    }
    return among(contract, "joints").model_copy(update=update)
