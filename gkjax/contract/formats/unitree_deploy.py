"""Unitree's deploy.yaml. Gains are listed by SDK slot, and everything else in the policy's order."""

from collections.abc import Iterator
from typing import Annotated, Any

from pydantic import Field

from gkjax.contract.draft import ContractDraft, draft_of
from gkjax.contract.formats.actions import ActionTerm, joined
from gkjax.contract.formats.common import Open, VelocityRanges, check_room, distinct, free_name, spread
from gkjax.contract.model import MAX_JOINTS, MAX_STEPS_BACK, TERM_WIDTHS, Period
from gkjax.contract.naming import Naming, slot_names
from gkjax.contract.terms import JOINT_KINDS
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.schema import Bounds, Count, NonNegative, Number, Record, validate

_KINDS = {kind: kind for kind in (*TERM_WIDTHS, "joint_pos")}
_KINDS |= {"keyboard_velocity_commands": "velocity_commands", "joint_vel": "joint_vel_rel"}
_SWITCHES = ("use_gym_history", "scale_first")
_TERM_KEYS = {"scale", "history_length", "clip", "params"}
_ACTIONS = ("JointPositionAction", "JointVelocityAction")


class _Command(Open):
    ranges: VelocityRanges


class _Action(Record):
    scale: list[Number] | Number | None
    offset: list[Number] | Number | None
    clip: list[Bounds] | Bounds | None = None
    joint_names: Any = None
    joint_ids: Any = None


class _Term(Record):
    scale: list[Number] | Number | None
    history_length: Annotated[Count, Field(le=MAX_STEPS_BACK)]
    clip: Bounds | None = None
    params: dict[str, Any] | None = None


class _Switches(Open):
    use_gym_history: bool | None = None
    scale_first: bool | None = None


class _Deploy(Record):
    joint_ids_map: Annotated[list[Count], Field(min_length=1, max_length=MAX_JOINTS)]
    step_dt: Period
    stiffness: list[NonNegative] | NonNegative
    damping: list[NonNegative] | NonNegative
    default_joint_pos: list[Number] | Number
    commands: dict[str, _Command] | None = None
    actions: Annotated[dict[str, _Action], Field(min_length=1)]
    observations: Annotated[dict[str, Any], Field(min_length=1)]
    use_gym_history: bool = False
    scale_first: bool = False


def recognises(data: dict[str, Any]) -> bool:
    return "joint_ids_map" in data or {"stiffness", "step_dt"} <= data.keys()


def _entries(section: dict[Any, Any]) -> Iterator[tuple[str, Any]]:
    return ((key, value) for key, value in section.items() if key not in _SWITCHES)


def _is_group(entry: Any) -> bool:
    return isinstance(entry, dict) and not entry.keys() & _TERM_KEYS and any(_entries(entry))


def term_paths(data: dict[str, Any], origin: object = "contract") -> dict[str, tuple[str, ...]]:
    """For each of the contract's terms, the keys that lead to it in the document."""
    paths: dict[str, tuple[str, ...]] = {}
    for key, entry in _entries(data["observations"]):
        for *group, name in [(key, name) for name, _ in _entries(entry)] if _is_group(entry) else [(key,)]:
            check_room(paths, f"{origin}: observations")
            own = free_name(paths, _KINDS.get(name, str(name)), "_".join(map(str, (*group, name))))
            paths[own] = ("observations", *group, name)
    return paths


def section_at(data: Any, keys: tuple[str, ...]) -> Any:
    for key in keys:
        data = data[key]
    return data


def _where(origin: object, path: tuple[str, ...]) -> str:
    return f"{origin}: {'.'.join(map(str, path))}"


def _by_slot(gains: list[float] | float, slots: list[int], where: str) -> list[float] | float:
    if not isinstance(gains, list):
        return gains
    if max(slots) >= len(gains):
        raise InvalidInput(
            f"{where}: {len(gains)} values, but joint_ids_map uses slot {max(slots)}; give one for each slot"
        )
    return [gains[slot] for slot in slots]


def picked(ids: Any, joints: list[str], where: str) -> list[str]:
    """The joints that `joint_ids` picks. It counts in the policy's order, and not in SDK slots."""
    if ids is None or ids == slice(None):
        return joints
    if not (isinstance(ids, list) and ids and all(type(i) is int and 0 <= i < len(joints) for i in ids)):
        raise InvalidInput(f"{where}: should be null, or list places from 0 to {len(joints) - 1} in joint_ids_map")
    return [joints[i] for i in distinct(ids, "place", where)]


def _action(name: str, action: _Action, joints: list[str], origin: object) -> ActionTerm:
    where = f"{origin}: actions.{name}"
    if name not in _ACTIONS:
        raise Unsupported(f"{where}: gkjax has no such action; {suggest(name, _ACTIONS)}")
    count = len(own := picked(action.joint_ids, joints, f"{where}.joint_ids"))
    scale = spread(1.0 if action.scale is None else action.scale, count, f"{where}.scale")
    offset = spread(0.0 if action.offset is None else action.offset, count, f"{where}.offset")
    clip = spread(action.clip, count, f"{where}.clip") if action.clip else None
    return ActionTerm(where, own, scale, offset, clip, name == "JointVelocityAction")


def _parameters(kind: str, params: dict[str, Any], joints: list[str], where: str) -> dict[str, Any]:
    own = "period" if kind == "gait_phase" else "asset_cfg" if kind in JOINT_KINDS else ""
    if others := params.keys() - {"command_name", own}:
        raise Unsupported(f"{where}.{min(others)}: this parameter is not supported; write a gkjax contract")
    if own != "asset_cfg" or (asset := params.get(own)) is None:
        return {"period": params["period"]} if "period" in params else {}
    if not isinstance(asset, dict):
        raise InvalidInput(f"{where}.asset_cfg: should be a mapping that holds joint_ids")
    subset = picked(asset.get("joint_ids"), joints, f"{where}.asset_cfg.joint_ids")
    return {"joints": None if subset == joints else subset}


def _term(entry: Any, name: str, joints: list[str], actions: int, where: str) -> dict[str, Any]:
    term = validate(_Term, entry, where, ".")
    plain: dict[str, Any] = {"scale": 1.0 if term.scale is None else term.scale, "clip": term.clip}
    plain["history"] = max(term.history_length, 1)  # Isaac Lab writes 0 for no history
    if kind := _KINDS.get(name):
        plain |= {"kind": kind, **_parameters(kind, term.params or {}, joints, f"{where}.params")}
        width = actions if kind == "last_action" else TERM_WIDTHS.get(kind) or len(plain.get("joints") or joints)
        spread(plain["scale"], width, f"{where}.scale")
    return plain


def _switch(data: dict[str, Any], key: str, paths: list[tuple[str, ...]], origin: object) -> bool:
    """Its value for these terms: from their group, else from the section above."""

    def nearest(path: tuple[str, ...]) -> bool:
        above = [path[:depth] for depth in reversed(range(len(path)))]
        given = [getattr(validate(_Switches, section_at(data, keys), _where(origin, keys), "."), key) for keys in above]
        return next((value for value in given if value is not None), False)

    if len(values := set(map(nearest, paths))) > 1:
        raise Unsupported(
            f"{origin}: observations: the groups differ in {key}, and a contract has one; make them agree"
        )
    return values.pop()


def _observations(data: dict[str, Any], joints: list[str], actions: int, origin: object) -> tuple[Any, dict[str, str]]:
    """The contract's fields, and the terms that gkjax does not know."""
    paths, terms, gaps = term_paths(data, origin), {}, {}
    if len({len(path) for path in paths.values()}) != 1:
        raise InvalidInput(f"{origin}: observations: should hold either terms or groups of terms")
    grouped = len({path[:-1] for path in paths.values()}) > 1
    for name, path in paths.items():
        terms[name] = _term(section_at(data, path), path[-1], joints, actions, _where(origin, path))
        terms[name] |= {"group": path[1]} if grouped else {}
        if path[-1] not in _KINDS:
            hint = suggest(str(path[-1]), _KINDS)
            gaps[f"terms.{name}"] = f"{'.'.join(map(str, path))}: gkjax has no such term ({hint})"

    def where_it_acts(key: str, acts: Any) -> bool:
        return _switch(data, key, [paths[name] for name in terms if acts(terms[name])] or [*paths.values()][:1], origin)

    layout = "frame_major" if where_it_acts("use_gym_history", lambda term: term["history"] > 1) else "term_major"
    history = {"layout": layout, "order": "oldest_first", "fill": "repeat_first"}
    return {"terms": terms, "history": history, "scale_first": where_it_acts("scale_first", lambda t: t["clip"])}, gaps


def read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    deploy = validate(_Deploy, data, origin)
    slots = distinct(deploy.joint_ids_map, "slot", f"{origin}: joint_ids_map")
    if isinstance(deploy.stiffness, list):
        spread(deploy.damping, len(deploy.stiffness), f"{origin}: damping (against stiffness)")
    kp, kd = (_by_slot(getattr(deploy, key), slots, f"{origin}: {key}") for key in ("stiffness", "damping"))
    pose = spread(deploy.default_joint_pos, len(slots), f"{origin}: default_joint_pos")
    joints, source = slot_names(slots, f"{origin}: joint_ids_map", naming)
    action = joined([_action(name, term, joints, origin) for name, term in deploy.actions.items()], joints, pose)
    plain, gaps = _observations(data, joints, len(action["joints"] or joints), origin)
    plain |= {"joints": joints, "policy_dt": deploy.step_dt, "default_pose": pose, "kp": kp, "kd": kd, "action": action}
    if command := (deploy.commands or {}).get("base_velocity"):
        plain["commands"] = {"limits": command.ranges.plain()}
    return draft_of(plain, origin, {"joints": source}, gaps)
