"""The robot in Isaac Lab's env.yaml: its joints, their order, and its actuators.

The file names joints only by regular expressions. It holds neither their names nor their order, so both come from the
user, from another config, or from the robot's kinematic tree.
"""

import functools
import re
from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

import regex
from pydantic import AfterValidator, BeforeValidator, Field

from gkjax.contract.formats.common import DraftParts, OpenRecord
from gkjax.contract.model import Drive, Source
from gkjax.contract.naming import TABLES, NamedJoints, Naming, check_robot, parents_of, recognise
from gkjax.contract.terms import MAX_JOINTS
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.names import bare
from gkjax.core.schema import MAX_MAGNITUDE, Count, NonNegative, Number, listed

MAX_PATTERN_LENGTH = 512
MAX_PATTERNS = 1024
_MATCH_TIMEOUT_S = 0.5  # stops a pattern that backtracks without end
# Compiling a pattern writes its repeats out, so a count of three digits or three nested counts would fill the memory.
_LONG_REPEATS = regex.compile(r"\{[^}]*\d{3}|(?:\{.*){3}", regex.DOTALL)

# The actuator models that are a plain PD controller.
_PLAIN_MODELS: dict[str, Drive] = {
    "ImplicitActuator": "native_implicit",
    "IdealPDActuator": "explicit_zoh",
    "DelayedPDActuator": "explicit_zoh",
}
# These add a torque-speed curve or a transmission to an explicit PD controller.
_DRIVE_BY_MODEL: dict[str, Drive] = {
    **_PLAIN_MODELS,
    "DCMotor": "explicit_zoh",
    "RemotizedPDActuator": "explicit_zoh",
    "UnitreeActuator": "explicit_zoh",
}
_KEY_BY_FIELD = {"kp": "stiffness", "kd": "damping"}


def short_name(path: Any) -> str:
    """Return the name of a class or function from the way in which the file spells it, `package.module:name`."""
    return str(path).rpartition(":")[2]


Backend = Literal["PhysX", "Newton"]
JointPatterns = Annotated[list[str], Field(min_length=1, max_length=MAX_JOINTS), BeforeValidator(listed)]
_Gains = dict[str, NonNegative] | NonNegative | None  # None leaves the value to the USD asset
_Limits = dict[str, float] | float | None  # 1e9 and infinity stand for no limit


class JointSelection(OpenRecord):
    """A part of the file that picks some of the robot's joints. With no patterns it picks them all."""

    joint_names: JointPatterns | None = None
    preserve_order: bool = False


class _Actuator(OpenRecord):
    # The scene has its own friction. The others are settings of the models that `_actuator_notes` reports.
    HARMLESS = (
        *("friction", "dynamic_friction", "viscous_friction", "min_delay", "saturation_effort"),
        *("joint_parameter_lookup", "network_file", "X1", "X2", "Y1", "Y2", "Fs", "Fd", "Va"),
    )

    class_type: Annotated[str, AfterValidator(short_name)]
    joint_names_expr: JointPatterns
    stiffness: _Gains
    damping: _Gains
    effort_limit: _Limits = None
    effort_limit_sim: _Limits = None
    velocity_limit: _Limits = None
    velocity_limit_sim: _Limits = None
    actuator_effort_limit: _Limits = None  # these four are the names of Isaac Lab 3
    joint_effort_limit: _Limits = None
    actuator_velocity_limit: _Limits = None
    joint_velocity_limit: _Limits = None
    armature: _Gains = None
    max_delay: Count = 0


class _InitialState(OpenRecord):
    joint_pos: dict[str, Number] | Number


class _Spawn(OpenRecord):
    usd_path: str | None = None
    asset_path: str | None = None


class Articulation(OpenRecord):
    """The section of the file that describes the robot."""

    HARMLESS = (
        *("class_type", "cloning_contexts", "prim_path", "collision_group", "debug_vis", "disable_shape_checks"),
        *("articulation_root_prim_path", "soft_joint_pos_limit_factor", "body_ordering"),
        "actuator_value_resolution_debug_print",
    )

    init_state: _InitialState
    actuators: Annotated[dict[str, _Actuator], Field(min_length=1, max_length=MAX_JOINTS)]
    spawn: _Spawn | None = None
    joint_sdk_names: Annotated[list[str], Field(max_length=MAX_JOINTS)] | None = None  # unitree_rl_lab adds this
    joint_ordering: Annotated[list[str], Field(min_length=1, max_length=MAX_JOINTS)] | str | None = None


@functools.lru_cache(maxsize=MAX_PATTERNS)
def _compiled(pattern: str) -> Any:
    if len(pattern) > MAX_PATTERN_LENGTH or _LONG_REPEATS.search(pattern):
        raise regex.error("it is too long, or repeats too often")
    return regex.compile(pattern)


def _matching(pattern: str, joints: Iterable[str], where: str) -> list[str]:
    """Return the joints that a pattern matches in full. Some assets leave `_joint` off their names, so that may be."""
    matched = []
    try:
        expression = _compiled(pattern)
        for joint in joints:
            spellings = (joint, bare(joint), bare(joint).removesuffix("_joint"))
            if any(expression.fullmatch(spelling, timeout=_MATCH_TIMEOUT_S) for spelling in spellings):
                matched.append(joint)
    except (regex.error, TimeoutError, RecursionError, ValueError, KeyError) as error:
        raise InvalidInput(f"{where}: cannot use the pattern {pattern:.80} ({error}); list the names") from None
    return matched


def _pattern_by_joint(patterns: Iterable[str], joints: Sequence[str], where: str) -> dict[str, str]:
    """Return the pattern of each joint that is matched, in the order of the patterns.

    Like Isaac Lab, this refuses a pattern that matches no joint, and a joint that matches two patterns.
    """
    found: dict[str, str] = {}
    for pattern in patterns:
        matched = _matching(pattern, joints, where)
        if not matched:
            raise InvalidInput(
                f"{where}: {pattern:.80} matches none of the joints {', '.join(joints):.120}; "
                "give this robot's scene, or its joints as set.joints=[...]"
            )
        for joint in matched:
            if joint in found:
                raise InvalidInput(f"{where}: {joint} matches both {found[joint]:.80} and {pattern:.80}; keep one")
            found[joint] = pattern
    return found


def select_joints(selection: JointSelection, joints: Sequence[str], where: str) -> list[str]:
    """Return the joints that a selection picks: in the robot's order, or with `preserve_order` in the patterns'."""
    found = _pattern_by_joint(selection.joint_names or [".*"], joints, where)
    if selection.preserve_order:
        return list(found)
    return [joint for joint in joints if joint in found]


def joint_values(given: Any, joints: Sequence[str], otherwise: Any, where: str) -> list[Any]:
    """Return one value for each joint, from one for all or a mapping by pattern. Unmatched joints get `otherwise`."""
    if not isinstance(given, Mapping):
        return [given] * len(joints)
    found = _pattern_by_joint(given, joints, where)
    return [given[found[joint]] if joint in found else otherwise for joint in joints]


def _children(parents: Mapping[str, str | None], kept: Sequence[str]) -> dict[str | None, list[str]]:
    """Return the joints that each joint, or the base, carries, in the order of their names."""
    children: dict[str | None, list[str]] = {}
    for joint in sorted(kept):
        parent = parents[joint]
        while parent is not None and parent not in kept:
            parent = parents[parent]
        children.setdefault(parent, []).append(joint)
    return children


def breadth_first(parents: Mapping[str, str | None], kept: Sequence[str]) -> list[str]:
    """Return joints in the order in which PhysX numbers them: level by level, and siblings by name.

    Args:
        parents: Each joint of the robot, with the joint that carries it.
        kept: The joints to order. The others count as welded.
    """
    children = _children(parents, kept)
    order = []
    waiting = deque(children.get(None, ()))
    while waiting:
        joint = waiting.popleft()
        order.append(joint)
        waiting.extend(children.get(joint, ()))
    return order


def depth_first(parents: Mapping[str, str | None], kept: Sequence[str]) -> list[str]:
    """Return joints in the order in which Newton numbers them: limb by limb. The arguments are `breadth_first`'s."""
    children = _children(parents, kept)
    order = []
    waiting = children.get(None, [])[::-1]
    while waiting:
        joint = waiting.pop()
        order.append(joint)
        waiting += children.get(joint, [])[::-1]
    return order


_ORDERS = {"physx": breadth_first, "newton": depth_first, "mjwarp": depth_first}


def _known_robot(robot: Articulation, patterns: list[str], where: str) -> str | None:
    """Return the robot in `TABLES` that the file names by its SDK names or its asset, if every pattern fits it too."""
    name = recognise([joint for joint in robot.joint_sdk_names or () if joint])
    if name is None and robot.spawn:
        asset = robot.spawn.usd_path or robot.spawn.asset_path or ""
        file_name = re.split(r"[/\\]", asset)[-1]
        words = re.split(r"[^a-z0-9]+", file_name.lower())
        name = next((known for known in TABLES if known in words), None)
    if name and all(_matching(pattern, parents_of(name), where) for pattern in patterns):
        return name
    return None


def _kinematic_tree(
    robot: Articulation, patterns: list[str], where: str, naming: Naming
) -> Mapping[str, str | None] | None:
    """Return each joint with the joint that carries it, or None if nothing says which robot this is."""
    if naming.robot in TABLES:
        return parents_of(naming.robot)
    if naming.scene:
        return naming.scene.parents
    name = recognise(naming.joints) or _known_robot(robot, patterns, where)
    return parents_of(name) if name else None


def _as_spelt_in(known: Iterable[str], listed_names: list[str], where: str) -> list[str]:
    """Return the asset's names of joints as the scene spells them, where it has them."""
    return [(_matching(regex.escape(name), known, where) or [name])[0] for name in listed_names]


def articulation_order(robot: Articulation, where: str, naming: Naming, backend: Backend) -> NamedJoints:
    """Return the robot's joints in the order in which Isaac Lab numbers them, or none if nothing names them."""
    check_robot(naming)
    is_users = bool(naming.order) and naming.order_source == Source.USER
    if isinstance(robot.joint_ordering, list) and not is_users:
        known = naming.scene.parents if naming.scene else naming.joints
        return NamedJoints(_as_spelt_in(known, robot.joint_ordering, f"{where}.joint_ordering"), Source.FILE)
    if naming.order:
        return NamedJoints(list(naming.order), naming.order_source)
    convention = str(robot.joint_ordering or backend).lower()
    if convention not in _ORDERS:
        raise Unsupported(
            f"{where}.joint_ordering: the order {convention:.80} is not in the file; "
            "give Isaac Lab's robot.joint_names as set.joints=[...]"
        )
    patterns = []
    for actuator in robot.actuators.values():
        patterns += actuator.joint_names_expr
    if len(patterns) > MAX_PATTERNS:
        raise InvalidInput(f"{where}.actuators: over the limit of {MAX_PATTERNS} joint patterns; use fewer")
    parents = _kinematic_tree(robot, patterns, where, naming)
    if parents is None:
        return NamedJoints([], Source.UNKNOWN)

    driven: set[str] = set()
    for pattern in patterns:
        driven.update(_matching(pattern, parents, f"{where}.actuators"))
    in_sdk = {joint for joint in robot.joint_sdk_names or () if joint in parents}
    if in_sdk:  # a broad pattern also matches the extra joints of a larger model of the robot
        driven &= in_sdk
    return NamedJoints(_ORDERS[convention](parents, sorted(driven) or list(parents)), Source.INFERRED)


def _actuator_fields(actuator: _Actuator) -> dict[str, Any]:
    """Return what an actuator group states for each per-joint field.

    An explicit actuator clips its own torque. An implicit one leaves that to the solver, which has limits of its own.
    """
    fields = {"kp": actuator.stiffness, "kd": actuator.damping, "armature": actuator.armature}
    for field in ("effort_limit", "velocity_limit"):
        of_actuator = getattr(actuator, f"actuator_{field}") or getattr(actuator, field)
        of_solver = getattr(actuator, f"joint_{field}") or getattr(actuator, f"{field}_sim")
        if actuator.class_type == "ImplicitActuator":
            fields[field] = of_solver or of_actuator
        else:
            fields[field] = of_actuator or of_solver
    return fields


def _actuator_lists(robot: Articulation, joints: Sequence[str], where: str) -> dict[str, list[Any]]:
    """Return each per-joint field over all actuator groups, with None where the file gives a joint no value."""
    found: dict[str, dict[str, Any]] = {}
    for name, actuator in robot.actuators.items():
        group = f"{where}.actuators.{name}"
        selection = JointSelection(joint_names=actuator.joint_names_expr)
        driven = select_joints(selection, joints, f"{group}.joint_names_expr")
        for joint in driven:
            if joint in found.get("kp", ()):
                raise InvalidInput(f"{group}.joint_names_expr: {joint} is in two groups; keep it in one")
        for field, given in _actuator_fields(actuator).items():
            values = joint_values(given, driven, 0.0, f"{group}.{_KEY_BY_FIELD.get(field, field)}")
            found.setdefault(field, {}).update(zip(driven, values))
    return {field: [by_joint.get(joint) for joint in joints] for field, by_joint in found.items()}


def _actuator_notes(robot: Articulation) -> list[str]:
    """Say what the actuators did in training beyond plain PD control."""
    notes = []
    actuators = robot.actuators.values()
    models = sorted({actuator.class_type for actuator in actuators} - set(_PLAIN_MODELS))
    if models:
        notes.append(f"training used the actuator model {', '.join(models):.200}, and gkjax applies plain PD")
    delay = max(actuator.max_delay for actuator in actuators)
    if delay:
        notes.append(f"training delayed actions by up to {delay} physics steps; params.action_latency_ms adds a delay")
    return notes


def read_actuators(robot: Articulation, joints: Sequence[str], where: str) -> DraftParts:
    """Return the gains, limits and drive that the actuators state. Gains that are left to the USD asset are gaps."""
    lists = _actuator_lists(robot, joints, where)
    parts = DraftParts()
    for field in ("kp", "kd"):
        parts.fields[field] = lists[field]
        if None in lists[field]:
            joint = joints[lists[field].index(None)]
            parts.gaps[field] = f"{joint} has its gains in the USD asset or in a network, and not in the file"
    for field in ("effort_limit", "velocity_limit"):
        all_limited = all(0 < (value or 0) < MAX_MAGNITUDE for value in lists[field])
        parts.fields[field] = lists[field] if all_limited else None

    drives = {_DRIVE_BY_MODEL.get(actuator.class_type) for actuator in robot.actuators.values()}
    parts.fields["drive"] = drives.pop() if len(drives) == 1 else None
    parts.fields["training"] = {"armature": None if None in lists["armature"] else lists["armature"]}
    parts.fields["notes"] = _actuator_notes(robot)
    return parts
