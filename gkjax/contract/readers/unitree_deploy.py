"""Unitree's deploy.yaml. Gains are listed by SDK slot, and everything else in the policy's order."""

from typing import Annotated, Any

from pydantic import ConfigDict, Field

from gkjax.contract.build import build_contract
from gkjax.contract.model import MAX_JOINTS, MAX_STEPS_BACK, TERM_WIDTHS, Contract, Period, Source
from gkjax.contract.sdk import Naming, name_slots, placeholders
from gkjax.errors import InvalidInput, Unsupported, suggest
from gkjax.schema import Count, NonNegative, Number, Range, Record, validate

_KINDS = {kind: kind for kind in TERM_WIDTHS} | {"keyboard_velocity_commands": "velocity_commands"}
_SWITCHES = ("use_gym_history", "scale_first")


class _Ranges(Record):
    lin_vel_x: Range
    lin_vel_y: Range
    ang_vel_z: Range
    heading: Any = None  # a heading controller sits upstream of the command


class _Command(Record):
    model_config = ConfigDict(extra="ignore")
    ranges: _Ranges


class _Action(Record):
    scale: list[Number] | Number | None
    offset: list[Number] | Number | None
    clip: list[Range] | Range | None = None
    joint_names: Any = None
    joint_ids: Any = None


class _Term(Record):
    scale: list[Number] | Number | None
    history_length: Annotated[Count, Field(le=MAX_STEPS_BACK)]
    clip: Range | None = None
    params: dict[str, Any] | None = None


class _Deploy(Record):
    joint_ids_map: Annotated[list[Count], Field(min_length=1, max_length=MAX_JOINTS)]
    step_dt: Period
    stiffness: list[NonNegative] | NonNegative
    damping: list[NonNegative] | NonNegative
    default_joint_pos: list[Number] | Number
    commands: dict[str, _Command] | None = None
    actions: dict[str, _Action]
    observations: Annotated[dict[str, _Term], Field(min_length=1)]
    use_gym_history: bool = False
    scale_first: bool = False


def recognises(data: dict[str, Any]) -> bool:
    return "joint_ids_map" in data or {"stiffness", "step_dt"} <= data.keys()


def _parse(data: dict[str, Any], origin: object) -> _Deploy:
    """The file with its two switches lifted out from among the terms."""
    if isinstance(terms := data.get("observations"), dict):
        for name, term in terms.items():
            if isinstance(term, dict) and any(isinstance(v, dict) and "scale" in v for v in term.values()):
                raise Unsupported(f"{origin}: observations.{name}: groups are not supported; list the terms directly")
        plain = {name: term for name, term in terms.items() if name not in _SWITCHES}
        data = data | {key: terms[key] for key in _SWITCHES if key in terms} | {"observations": plain}
    return validate(_Deploy, data, origin)


def _sized(value: Any, width: int, where: str, absent: float = 1.0) -> Any:
    if isinstance(value, list) and len(value) != width:
        raise InvalidInput(f"{where}: {len(value)} values where {width} are needed; correct the list")
    return absent if value is None else value


def _by_slot(gains: list[float] | float, slots: list[int], where: str) -> list[float] | float:
    if not isinstance(gains, list):
        return gains
    if max(slots) >= len(gains):
        raise InvalidInput(
            f"{where}: {len(gains)} values, but joint_ids_map uses slot {max(slots)}; give one for each slot"
        )
    return [gains[slot] for slot in slots]


def _action(deploy: _Deploy, origin: object) -> dict[str, Any]:
    if list(deploy.actions) != ["JointPositionAction"]:
        raise Unsupported(f"{origin}: actions: only one JointPositionAction is supported, not {list(deploy.actions)}")
    action, count = deploy.actions["JointPositionAction"], len(deploy.joint_ids_map)
    where = f"{origin}: actions.JointPositionAction"
    if action.joint_ids not in (None, slice(None), list(range(count))):
        raise Unsupported(f"{where}.joint_ids: actions on a subset of the joints are not supported")
    return {
        "scale": _sized(action.scale, count, f"{where}.scale"),
        "offset": _sized(action.offset, count, f"{where}.offset", absent=0.0),
        "clip": _sized(action.clip, count, f"{where}.clip") if action.clip else None,
        "relative": False,
    }


def term_paths(data: dict[str, Any]) -> dict[str, tuple[str, ...]]:
    """For each of the contract's terms, the keys that lead to it in a document that `read` accepts."""
    paths: dict[str, tuple[str, ...]] = {}
    for name in data["observations"]:
        if name not in _SWITCHES:
            paths[name if _KINDS[name] in paths else _KINDS[name]] = ("observations", name)
    return paths


def _terms(deploy: _Deploy, origin: object) -> dict[str, Any]:
    terms: dict[str, Any] = {}
    for name, term in deploy.observations.items():
        where, params = f"{origin}: observations.{name}", term.params or {}
        if name not in _KINDS:
            raise Unsupported(f"{where}: gkjax has no such term; {suggest(name, _KINDS)}")
        kind = _KINDS[name]
        if others := params.keys() - {"command_name", "period" if kind == "gait_phase" else ""}:
            raise Unsupported(f"{where}.params.{min(others)}: this parameter is not supported")
        terms[name if kind in terms else kind] = {
            "kind": kind,
            "scale": _sized(term.scale, TERM_WIDTHS[kind] or len(deploy.joint_ids_map), f"{where}.scale"),
            "clip": term.clip,
            "history": max(term.history_length, 1),  # Isaac Lab writes 0 for no history
            **({"period": params["period"]} if "period" in params else {}),
        }
    return terms


def read(data: dict[str, Any], origin: object, naming: Naming) -> Contract:
    deploy = _parse(data, origin)
    slots = deploy.joint_ids_map
    if repeated := [slot for slot in slots if slots.count(slot) > 1]:
        raise InvalidInput(f"{origin}: joint_ids_map: slot {repeated[0]} appears twice; list each slot once")
    if isinstance(deploy.stiffness, list):
        _sized(deploy.damping, len(deploy.stiffness), f"{origin}: damping (against stiffness)")
    plain: dict[str, Any] = {
        "joints": placeholders(slots),
        "policy_dt": deploy.step_dt,
        "default_pose": _sized(deploy.default_joint_pos, len(slots), f"{origin}: default_joint_pos"),
        "kp": _by_slot(deploy.stiffness, slots, f"{origin}: stiffness"),
        "kd": _by_slot(deploy.damping, slots, f"{origin}: damping"),
        "action": _action(deploy, origin),
        "terms": _terms(deploy, origin),
        "history": {
            "layout": "frame_major" if deploy.use_gym_history else "term_major",
            "order": "oldest_first",
            "fill": "repeat_first",
        },
        "scale_first": deploy.scale_first,
    }
    if command := (deploy.commands or {}).get("base_velocity"):
        ranges = command.ranges
        plain["commands"] = {"limits": {"vx": ranges.lin_vel_x, "vy": ranges.lin_vel_y, "wz": ranges.ang_vel_z}}
    return name_slots(build_contract(plain, origin, Source.FILE, {"joints": Source.UNKNOWN}), origin, naming)
