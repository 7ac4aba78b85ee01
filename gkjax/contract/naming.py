"""Naming the joints of a config that holds only places: the motor slots of Unitree's SDK, or a scene's order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from gkjax.contract.model import Contract, Source
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.names import bare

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
_SLOT, _PLACE = "slot_", "joint_"


def _chains(robot: str) -> list[list[str | None]]:
    """Runs of joints in which each carries the next. A run starts with None at the base."""
    if robot == "go2":
        return [[None, *TABLES[robot][first : first + 3]] for first in range(0, 12, 3)]
    leg = _LEG if robot == "g1" else ("hip_yaw", "hip_roll", "hip_pitch", "knee", "ankle")
    waist, arm = (TABLES["g1"][12:15], _ARM + _WRIST) if robot == "g1" else (TABLES["h1"][6:7], _ARM)
    sides = (("left",), ("right",))
    return [[None, *waist], *([None, *_joints(s, leg)] for s in sides), *([waist[-1], *_joints(s, arm)] for s in sides)]


def parents_of(robot: str) -> dict[str, str | None]:
    """Each joint of a table's robot, with the joint above it."""
    return {str(joint): above for chain in _chains(robot) for above, joint in pairwise(chain)}


@dataclass(frozen=True)
class SceneFacts:
    """What a scene states that a contract may borrow."""

    parents: Mapping[str, str | None]  # the robot's joints in the scene's order, each with the joint above it
    keyframes: Mapping[str, Mapping[str, float]]
    servos: Mapping[str, tuple[float, float]]  # the kp and kd of each joint's own position or velocity actuator
    sensors: Mapping[str, int]  # widths
    velocimeters: Mapping[str, str]  # the site of each that is fixed on a floating base, with the base's axes


@dataclass(frozen=True)
class Naming:
    """What can name the slots: the user's `robot=`, else the joints of a scene or a trace.

    `joints` is in the order of the scene's actuators, or of the trace's state. `where` names that file.
    `order` is the policy's joints, where the user or another config gives them.
    """

    robot: str | None = None
    joints: Sequence[str] = ()
    where: str = "the scene"
    scene: SceneFacts | None = None
    order: Sequence[str] = ()
    order_source: Source = Source.USER


def recognise(joints: Sequence[str]) -> str | None:
    """The table that these joint names belong to. A count alone is never evidence."""
    names = [bare(name) for name in joints]
    for robot, table in TABLES.items():
        in_place = sum(name == slot for name, slot in zip(names, table))
        if names and (set(names) <= set(table) or in_place >= 0.8 * len(table)):
            return robot
    return None


def check_robot(naming: Naming) -> None:
    choices = [*TABLES, "scene"]
    if naming.robot is not None and naming.robot not in choices:
        raise InvalidInput(f"robot: there is no table for {naming.robot}; {suggest(naming.robot, choices)}")
    if naming.robot == "scene" and not naming.joints:
        raise InvalidInput("robot: robot=scene takes the names from a scene; add scene=PATH")


def _table(naming: Naming, slots: Sequence[int], where: str) -> tuple[Sequence[str | None], str, Source]:
    """The names by slot, what to call them in a refusal, and their source."""
    robot = naming.robot or recognise(naming.joints)
    if robot not in TABLES:
        source = Source.USER if robot else Source.INFERRED
        return naming.joints, f"the actuators of {naming.where}", source
    table, names = TABLES[robot], [bare(name) for name in naming.joints]
    partial = len(names) < sum(name is not None for name in table)
    if naming.robot is None and partial and sorted(slots) == list(range(len(names))) and names != table[: len(names)]:
        raise InvalidInput(
            f"{where} fits both the {robot} SDK and the actuator order of {naming.where}, "
            f"which differ; choose with robot={robot} or robot=scene"
        )
    return (
        table,
        f"the {robot} SDK table" + ("" if naming.robot else f" that {naming.where} matches"),
        Source.FILE_TABLE,
    )


def _lent(places: Sequence[int], prefix: str, naming: Naming) -> tuple[list[str], Source]:
    """The names that the user or another config gives, place by place. With none, placeholders."""
    if len(set(naming.order)) != len(places) or len(naming.order) != len(places):
        return [f"{prefix}{place}" for place in places], Source.UNKNOWN
    return list(naming.order), Source.USER if naming.order_source == Source.USER else Source.INFERRED


def slot_names(slots: Sequence[int], where: str, naming: Naming) -> tuple[list[str], Source]:
    """The joint in each SDK slot, and the names' source. `where` is the field that lists the slots."""
    check_robot(naming)
    lent = _lent(slots, _SLOT, naming)
    if lent[1] == Source.USER:
        return lent
    if naming.robot is None and not naming.joints:
        table = TABLES.get(recognise(naming.order) or "", [])
        found = [str(table[slot]) for slot in slots if slot < len(table)]
        same = len(found) == len(slots) and set(found) == {bare(name) for name in naming.order}
        return (found, Source.FILE_TABLE) if same else lent
    names, label, source = _table(naming, slots, where)
    if absent := [slot for slot in slots if slot >= len(names) or names[slot] is None]:
        raise InvalidInput(
            f"{where} drives {len(slots)} joints, and there is no joint in slot {absent[0]} of "
            f"{label}; use this robot's own files, or name its table with robot={'|'.join(TABLES)}"
        )
    return [str(names[slot]) for slot in slots], source


def scene_order_names(count: int, where: str, naming: Naming) -> tuple[list[str], Source]:
    """The joints of a config whose lists are in its scene's joint order."""
    check_robot(naming)
    if naming.robot in TABLES:
        raise InvalidInput(f"{where}: this config follows its scene's joint order; give scene=PATH and not robot=")
    lent = _lent(range(count), _PLACE, naming)
    if lent[1] == Source.USER or not naming.joints:
        return lent
    joints = [name for name in naming.scene.parents if name in naming.joints] if naming.scene else list(naming.joints)
    if len(joints) != count:
        raise InvalidInput(
            f"{where}: {count} joints, and {naming.where} drives {len(joints)}; "
            "give the scene that the config was written for, or name its joints with set.joints=[...]"
        )
    return joints, Source.FILE if naming.scene else Source.INFERRED


def name_slots(contract: Contract, origin: object, naming: Naming) -> Contract:
    """`contract` with joint names in place of `slot_N` or `joint_N`. It is unchanged when nothing can name them."""
    for prefix in (_SLOT, _PLACE) if contract.sources["joints"] == Source.UNKNOWN else ():
        numbers = [name.removeprefix(prefix) for name in contract.joints]
        if all(number.isdecimal() and len(number) < 10 for number in numbers):
            if prefix == _PLACE:
                return renamed(contract, *scene_order_names(len(numbers), f"{origin}: joints", naming))
            return renamed(contract, *slot_names(list(map(int, numbers)), f"{origin}: joints", naming))
    return contract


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
