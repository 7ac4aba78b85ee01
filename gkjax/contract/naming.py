"""Naming the joints of a config that lists them only by number: as motor slots of an SDK, or in a scene's order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

from gkjax.contract.model import Contract, Source
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.names import bare

# Until something names them, joints are called `slot_3` after their SDK slot, or `joint_3` after their place.
_SLOT_PREFIX = "slot_"
_PLACE_PREFIX = "joint_"
_MAX_NUMBER_DIGITS = 9
# A model with other joints beside, such as hands, is still a table's robot if this share of the slots match.
_LEAST_SHARE_IN_PLACE = 0.8

_SIDES = ("left", "right")
_G1_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")
_H1_LEG = ("hip_yaw", "hip_roll", "hip_pitch", "knee", "ankle")
_GO2_LEGS = ("FR", "FL", "RR", "RL")
_GO2_LEG = ("hip", "thigh", "calf")
_ARM = ("shoulder_pitch", "shoulder_roll", "shoulder_yaw", "elbow")
_WRIST = ("wrist_roll", "wrist_pitch", "wrist_yaw")


def _joints(limbs: Sequence[str], parts: Sequence[str]) -> list[str | None]:
    return [f"{limb}_{part}_joint" for limb in limbs for part in parts]


_G1_WAIST = _joints(["waist"], ("yaw", "roll", "pitch"))
_TRUNK_JOINTS = (*_G1_WAIST, "torso_joint")

# For each robot, the joint in each motor slot of Unitree's SDK. None is an empty slot.
TABLES: dict[str, list[str | None]] = {
    "g1": [*_joints(_SIDES, _G1_LEG), *_G1_WAIST, *_joints(_SIDES, _ARM + _WRIST)],
    "h1": [
        *_joints(("right", "left"), ("hip_roll", "hip_pitch", "knee")),
        "torso_joint",
        *_joints(_SIDES, ["hip_yaw"]),
        None,
        *_joints(_SIDES, ["ankle"]),
        *_joints(("right", "left"), _ARM),
    ],
    "go2": _joints(_GO2_LEGS, _GO2_LEG),
}


def _humanoid_chains(waist: list[str | None], leg: Sequence[str], arm: Sequence[str]) -> list[list[str | None]]:
    legs = [[None, *_joints([side], leg)] for side in _SIDES]
    arms = [[waist[-1], *_joints([side], arm)] for side in _SIDES]
    return [[None, *waist], *legs, *arms]


# Each robot's kinematic tree, as runs of joints in which each one carries the next. None is the base.
_CHAINS: dict[str, list[list[str | None]]] = {
    "g1": _humanoid_chains(_G1_WAIST, _G1_LEG, _ARM + _WRIST),
    "h1": _humanoid_chains(["torso_joint"], _H1_LEG, _ARM),
    "go2": [[None, *_joints([leg], _GO2_LEG)] for leg in _GO2_LEGS],
}


@dataclass(frozen=True)
class SceneFacts:
    """What a scene states that a reader may need.

    Attributes:
        parents: The robot's joints in the scene's order, each with the joint that carries it, or None at the base.
        keyframes: The joint positions of each keyframe.
        servos: The kp and kd of each joint that has a plain position or velocity actuator.
        sensors: The width of each sensor.
        velocimeters: The site of each velocimeter that is fixed to the floating base and has the base's axes.
    """

    parents: Mapping[str, str | None]
    keyframes: Mapping[str, Mapping[str, float]]
    servos: Mapping[str, tuple[float, float]]
    sensors: Mapping[str, int]
    velocimeters: Mapping[str, str]


@dataclass(frozen=True)
class Naming:
    """Everything beside the config itself that can name its joints.

    Attributes:
        robot: The user's `robot=`: a key of `TABLES`, or "scene" for the order of the scene's actuators.
        joints: The joints of a scene in the order of its actuators, or of a trace in the order of its state.
        where: What to call that scene or trace in a refusal.
        scene: What else the scene states, if there is one.
        order: The policy's joints in its own order, where the user or another config gives them.
        order_source: Where `order` came from.
    """

    robot: str | None = None
    joints: Sequence[str] = ()
    where: str = "the scene"
    scene: SceneFacts | None = None
    order: Sequence[str] = ()
    order_source: Source = Source.USER


class NamedJoints(NamedTuple):
    """The names that were found for a config's joints, and where they came from."""

    names: list[str]
    source: Source


def parents_of(robot: str) -> dict[str, str | None]:
    """Return each joint of one of the robots in `TABLES`, with the joint that carries it, or None at the base."""
    parents = {}
    for chain in _CHAINS[robot]:
        for parent, joint in pairwise(chain):
            parents[str(joint)] = parent
    return parents


def recognise(joints: Sequence[str]) -> str | None:
    """Return the robot in `TABLES` that these joint names belong to. Their count alone is never evidence."""
    names = [bare(name) for name in joints]
    if not names:
        return None
    for robot, table in TABLES.items():
        in_place = sum(name == slot for name, slot in zip(names, table))
        if set(names) <= set(table) or in_place >= _LEAST_SHARE_IN_PLACE * len(table):
            return robot
    return None


def _carries(parents: Mapping[str, str | None], upper: str, lower: str) -> bool:
    joint = parents.get(lower)
    while joint is not None and joint != upper:
        joint = parents.get(joint)
    return joint is not None


def _limb_out_of_order(robot: str, naming: Naming) -> str | None:
    """Say how a scene's limb differs from that of a robot in `TABLES`, or return None if none does.

    Robots share the names of their joints: the H1-2's hip has the G1's three, in another order. The waist is not
    compared, since a model may be rooted at either end of it.
    """
    if naming.scene is None:
        return None
    parents = {bare(joint): above and bare(above) for joint, above in naming.scene.parents.items()}
    for joint, above in parents_of(robot).items():
        if above and above not in _TRUNK_JOINTS and _carries(parents, joint, above):
            return f"{joint} carries {above} in {naming.where}, and on a {robot} it is the other way round"
    return None


def table_of(naming: Naming) -> str | None:
    """Return the robot whose table names the slots: the user's `robot=`, or else the one in the scene or trace."""
    robot = naming.robot or recognise(naming.joints)
    difference = _limb_out_of_order(robot, naming) if robot in TABLES else None
    if difference and naming.robot:
        raise InvalidInput(f"robot: {difference}; remove robot={robot}, which is another robot's table")
    return robot if robot in TABLES and not difference else None


def check_robot(naming: Naming) -> None:
    """Refuse a `robot=` that names no table, or that asks for a scene where there is none."""
    choices = [*TABLES, "scene"]
    if naming.robot is not None and naming.robot not in choices:
        raise InvalidInput(f"robot: there is no table for {naming.robot}; {suggest(naming.robot, choices)}")
    if naming.robot == "scene" and not naming.joints:
        raise InvalidInput("robot: robot=scene takes the names from a scene; add scene=PATH")


def _names_from_order(numbers: Sequence[int], prefix: str, naming: Naming) -> NamedJoints:
    """Take the names that the user or another config lists, if they are as many. Otherwise make placeholders."""
    if not len(numbers) == len(naming.order) == len(set(naming.order)):
        return NamedJoints([f"{prefix}{number}" for number in numbers], Source.UNKNOWN)
    source = Source.USER if naming.order_source == Source.USER else Source.INFERRED
    return NamedJoints(list(naming.order), source)


def _names_from_table_of_order(slots: Sequence[int], naming: Naming) -> NamedJoints | None:
    """Name the slots by the table of another config's robot, if that gives the same set of joints as it lists."""
    table = TABLES.get(recognise(naming.order) or "", [])
    if any(slot >= len(table) for slot in slots):
        return None
    names = [str(table[slot]) for slot in slots]
    if set(names) != {bare(name) for name in naming.order}:
        return None
    return NamedJoints(names, Source.FILE_TABLE)


def _check_unambiguous(robot: str, slots: Sequence[int], where: str, naming: Naming) -> None:
    """Refuse slots 0 to N on a scene with only some of a known robot's joints, which could count in either order."""
    table = TABLES[robot]
    names = [bare(name) for name in naming.joints]
    is_partial = len(names) < sum(name is not None for name in table)
    is_ambiguous = naming.scene is None or len(slots) == len(names)  # a scene's limbs have been compared
    if (
        is_partial
        and is_ambiguous
        and sorted(slots[: len(names)]) == list(range(len(names)))
        and names != table[: len(names)]
    ):
        raise InvalidInput(
            f"{where} fits both the {robot} SDK and the actuator order of {naming.where}, "
            f"which differ; choose with robot={robot} or robot=scene"
        )


def slot_names(slots: Sequence[int], where: str, naming: Naming) -> NamedJoints:
    """Name the joint in each of a config's SDK slots.

    The user's own list comes first. Then come the table of `robot=`, the table that the scene's joints belong to, the
    order of the scene's actuators, and last another config.

    Args:
        slots: The slot of each of the policy's joints.
        where: The file and the field that lists the slots, for a refusal.
        naming: What can name them.
    """
    check_robot(naming)
    listed = _names_from_order(slots, _SLOT_PREFIX, naming)
    if listed.source == Source.USER:
        return listed
    if naming.robot is None and not naming.joints:
        return _names_from_table_of_order(slots, naming) or listed

    robot = table_of(naming)
    table: Sequence[str | None]
    if robot:
        table = TABLES[robot]
        label = f"the {robot} SDK table"
        source = Source.FILE_TABLE
        if naming.robot is None:
            _check_unambiguous(robot, slots, where, naming)
            label += f" that {naming.where} matches"
    else:
        table = naming.joints
        label = f"the actuators of {naming.where}"
        source = Source.USER if naming.robot == "scene" else Source.INFERRED

    for slot in slots:
        if slot >= len(table) or table[slot] is None:
            raise InvalidInput(
                f"{where} drives {len(slots)} joints, and there is no joint in slot {slot} of "
                f"{label}; use this robot's own files, or name its table with robot={'|'.join(TABLES)}"
            )
    return NamedJoints([str(table[slot]) for slot in slots], source)


def scene_order_names(count: int, where: str, naming: Naming) -> NamedJoints:
    """Name the `count` joints of a config whose lists are in the order of its scene's joints."""
    check_robot(naming)
    if naming.robot in TABLES:
        raise InvalidInput(f"{where}: this config follows its scene's joint order; give scene=PATH and not robot=")
    listed = _names_from_order(range(count), _PLACE_PREFIX, naming)
    if listed.source == Source.USER or not naming.joints:
        return listed

    if naming.scene:
        found = NamedJoints([name for name in naming.scene.parents if name in naming.joints], Source.FILE)
    else:
        found = NamedJoints(list(naming.joints), Source.INFERRED)
    if len(found.names) != count:
        raise InvalidInput(
            f"{where}: {count} joints, and {naming.where} drives {len(found.names)}; "
            "give the scene that the config was written for, or name its joints with set.joints=[...]"
        )
    return found


def _placeholder_numbers(joints: Sequence[str], prefix: str) -> list[int] | None:
    """Return the numbers in names such as `slot_3`, or None if any joint has another kind of name."""
    texts = [name.removeprefix(prefix) for name in joints]
    if all(text.isdecimal() and len(text) <= _MAX_NUMBER_DIGITS for text in texts):
        return [int(text) for text in texts]
    return None


def name_placeholders(contract: Contract, origin: object, naming: Naming) -> Contract:
    """Give real names to a saved contract's joints `slot_N` or `joint_N`, if `naming` can name them."""
    if contract.sources["joints"] != Source.UNKNOWN:
        return contract
    where = f"{origin}: joints"
    slots = _placeholder_numbers(contract.joints, _SLOT_PREFIX)
    if slots:
        return _renamed(contract, slot_names(slots, where, naming))
    if _placeholder_numbers(contract.joints, _PLACE_PREFIX):
        return _renamed(contract, scene_order_names(len(contract.joints), where, naming))
    return contract


def _renamed(contract: Contract, joints: NamedJoints) -> Contract:
    """Return the contract with other names for its joints, place by place."""
    new_name = dict(zip(contract.joints, joints.names))

    def rename(subset: tuple[str, ...] | None) -> tuple[str, ...] | None:
        return tuple(new_name[joint] for joint in subset) if subset else None

    action = contract.action
    action = action.model_copy(
        update={"joints": rename(action.joints), "velocity_joints": rename(action.velocity_joints)}
    )
    terms = dict(contract.terms)
    for name, term in terms.items():
        if term.joints:
            terms[name] = term.model_copy(update={"joints": rename(term.joints)})
    renamed = contract.model_copy(update={"joints": rename(contract.joints), "action": action, "terms": terms})
    return renamed.with_sources({"joints": joints.source})
