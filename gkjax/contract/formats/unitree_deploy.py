"""Unitree's deploy.yaml, which unitree_rl_lab and unitree_rl_mjlab export for Unitree's C++ controller.

The file holds no joint names. `joint_ids_map` gives the SDK slot of each of the policy's joints. The gains are listed
by SDK slot, and everything else is in the policy's order. `observations` holds either terms, or named groups of terms
with one group for each input of the policy. Two switches may sit among the terms, and nowhere else.

A motion tracker's clip is not in this file. The controller's config.yaml, some folders above, names it.
"""

from pathlib import Path
from typing import Annotated, Any

from pydantic import Field

from gkjax.contract.build import assign, lookup
from gkjax.contract.compare import by_joint, field_values
from gkjax.contract.draft import ContractDraft, draft_of
from gkjax.contract.edit import TERM_ORDER
from gkjax.contract.formats.common import (
    ActionTerm,
    ConfigFormat,
    DraftParts,
    Gains,
    Numbers,
    OpenRecord,
    VelocityRanges,
    check_room,
    clip_path,
    distinct,
    free_name,
    in_sdk_order,
    join_actions,
    one_value,
    spread,
)
from gkjax.contract.model import Contract, FrameRate, Period, split_term_path
from gkjax.contract.naming import Naming, slot_names
from gkjax.contract.terms import JOINT_KINDS, MAX_JOINTS, MOTION_KINDS, TERM_WIDTHS, Steps, motion_width
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.schema import Bounds, Count, NonNegative, Positive, Record, listed, validate
from gkjax.core.yaml_io import read_yaml

_KIND_BY_KEY = {
    **{kind: kind for kind in (*TERM_WIDTHS, "joint_pos", *MOTION_KINDS)},
    "keyboard_velocity_commands": "velocity_commands",
    "joint_vel": "joint_vel_rel",
}
_SWITCHES = ("use_gym_history", "scale_first")
_ACTION_KEYS = ("JointPositionAction", "JointVelocityAction")
_GAIN_KEYS = {"kp": "stiffness", "kd": "damping"}
_CONTROLLER_FILE = "config.yaml"
_CONTROLLER_DEPTH = 6  # how many folders above the policy's it is looked for

_Keys = tuple[str, ...]  # the keys that lead from the top of the file to a place in it


class _Command(OpenRecord):
    ranges: VelocityRanges


class _Action(Record):
    scale: Numbers | None
    offset: Numbers | None
    clip: list[Bounds] | Bounds | None = None
    joint_names: Any = None  # the controller does not read it
    joint_ids: Any = None


class _Term(Record):
    scale: Numbers | None
    history_length: Steps
    clip: Bounds | None = None
    params: dict[str, Any] | None = None


class _Switches(OpenRecord):
    use_gym_history: bool | None = None
    scale_first: bool | None = None


class _Deploy(Record):
    joint_ids_map: Annotated[list[Count], Field(min_length=1, max_length=MAX_JOINTS)]
    step_dt: Period
    stiffness: Gains
    damping: Gains
    default_joint_pos: Numbers
    commands: dict[str, _Command] | None = None
    actions: Annotated[dict[str, _Action], Field(min_length=1)]
    observations: Annotated[dict[str, Any], Field(min_length=1)]
    use_gym_history: bool = False
    scale_first: bool = False


class _MimicState(OpenRecord):
    """The state of the controller that plays a clip. Paths are relative to the folder above its config.yaml."""

    motion_file: str
    fps: FrameRate | None = None
    time_start: NonNegative | None = None
    time_end: Positive | None = None


def _recognises(data: dict[str, Any]) -> bool:
    return "joint_ids_map" in data or {"stiffness", "step_dt"} <= data.keys()


def _section_at(data: Any, keys: _Keys) -> Any:
    for key in keys:
        data = data[key]
    return data


def _dotted(keys: _Keys) -> str:
    return ".".join(map(str, keys))


def _keys_without_switches(section: dict[Any, Any]) -> list[Any]:
    return [key for key in section if key not in _SWITCHES]


def _is_group(entry: Any) -> bool:
    """A group holds terms, and none of the keys of a term itself."""
    if not isinstance(entry, dict) or entry.keys() & _Term.model_fields.keys():
        return False
    return len(_keys_without_switches(entry)) > 0


def _term_places(data: dict[str, Any], origin: object = "contract") -> dict[str, _Keys]:
    """Return the keys that lead to each term in the file, by the term's name in the contract."""
    observations = data["observations"]
    found: list[_Keys] = []
    for key in _keys_without_switches(observations):
        if _is_group(observations[key]):
            found += [(key, inner) for inner in _keys_without_switches(observations[key])]
        else:
            found.append((key,))

    places: dict[str, _Keys] = {}
    for keys in found:
        check_room(places, f"{origin}: observations")
        name = free_name(places, _KIND_BY_KEY.get(keys[-1], str(keys[-1])), "_".join(map(str, keys)))
        places[name] = ("observations", *keys)
    return places


def _gains_in_policy_order(gains: list[float] | float, slots: list[int], where: str) -> list[float] | float:
    if not isinstance(gains, list):
        return gains
    if max(slots) >= len(gains):
        raise InvalidInput(
            f"{where}: {len(gains)} values, but joint_ids_map uses slot {max(slots)}; give one for each slot"
        )
    return [gains[slot] for slot in slots]


def _picked_joints(ids: Any, joints: list[str], where: str) -> list[str]:
    """Return the joints that a `joint_ids` picks. It counts in the policy's order, and not in SDK slots."""
    if ids is None or ids == slice(None):
        return joints
    is_list = isinstance(ids, list) and len(ids) > 0
    if not is_list or not all(type(index) is int and 0 <= index < len(joints) for index in ids):
        raise InvalidInput(f"{where}: should be null, or list places from 0 to {len(joints) - 1} in joint_ids_map")
    return [joints[index] for index in distinct(ids, "place", where)]


def _action_term(key: str, action: _Action, joints: list[str], origin: object) -> ActionTerm:
    where = f"{origin}: actions.{key}"
    if key not in _ACTION_KEYS:
        raise Unsupported(f"{where}: gkjax has no such action; {suggest(key, _ACTION_KEYS)}")
    moved = _picked_joints(action.joint_ids, joints, f"{where}.joint_ids")
    return ActionTerm(
        where=where,
        joints=moved,
        scale=spread(1.0 if action.scale is None else action.scale, len(moved), f"{where}.scale"),
        offset=spread(0.0 if action.offset is None else action.offset, len(moved), f"{where}.offset"),
        clip=spread(action.clip, len(moved), f"{where}.clip") if action.clip else None,
        is_velocity=key == "JointVelocityAction",
    )


def _fields_from_params(kind: str, params: dict[str, Any], joints: list[str], where: str) -> dict[str, Any]:
    """Return the fields of a term that its `params` state: a clock's period, or the joints of a joint term."""
    known = {"command_name"}
    if kind == "gait_phase":
        known.add("period")
    if kind in JOINT_KINDS:
        known.add("asset_cfg")
    unknown = params.keys() - known
    if unknown:
        raise Unsupported(f"{where}.{min(unknown)}: this parameter is not supported; write a gkjax contract")

    if "period" in params:  # the controller also computes every term at a reset, and that advances the clock
        return {"period": params["period"], "head_start": 1}
    asset = params.get("asset_cfg")
    if asset is None:
        return {}
    if not isinstance(asset, dict):
        raise InvalidInput(f"{where}.asset_cfg: should be a mapping that holds joint_ids")
    subset = _picked_joints(asset.get("joint_ids"), joints, f"{where}.asset_cfg.joint_ids")
    return {"joints": None if subset == joints else subset}


def _term(entry: Any, kind: str | None, joints: list[str], action_width: int, where: str) -> dict[str, Any]:
    """Return the fields of one term. Of a term of unknown kind, only the scale, the clip and the history are read."""
    term = validate(_Term, entry, where, ".")
    fields: dict[str, Any] = {
        "scale": 1.0 if term.scale is None else term.scale,
        "clip": term.clip,
        "history": max(term.history_length, 1),  # Isaac Lab writes 0 for no history
    }
    if kind is None:
        return fields
    fields["kind"] = kind
    fields |= _fields_from_params(kind, term.params or {}, joints, f"{where}.params")
    width = action_width if kind == "last_action" else TERM_WIDTHS.get(kind) or len(fields.get("joints") or joints)
    if kind in MOTION_KINDS:
        width = motion_width(kind, len(joints))
    spread(fields["scale"], width, f"{where}.scale")  # so that a refusal names the file's own key
    return fields


def _groups(places: dict[str, _Keys]) -> list[_Keys]:
    """Return the keys that lead to each section that holds terms. The controller reads switches only in those."""
    return list(dict.fromkeys(place[:-1] for place in places.values()))


def _switches(data: dict[str, Any], group: _Keys, origin: object) -> _Switches:
    return validate(_Switches, _section_at(data, group), f"{origin}: {_dotted(group)}", ".")


def _scales_first(data: dict[str, Any], place: _Keys, origin: object) -> bool:
    """The controller applies `scale_first` only to the terms that follow it in their group."""
    keys = list(_section_at(data, place[:-1]))
    return "scale_first" in keys[: keys.index(place[-1])] and bool(_switches(data, place[:-1], origin).scale_first)


def _add_scale_first(parts: DraftParts, data: dict[str, Any], places: dict[str, _Keys], origin: object) -> None:
    """A contract has one order for all terms, so where they differ, the clip of those that scale first is converted."""
    terms = parts.fields["terms"]
    clipped = [name for name, term in terms.items() if term["clip"]]
    scaled_first = [name for name in clipped or places if _scales_first(data, places[name], origin)]
    parts.fields["scale_first"] = scaled_first == clipped if clipped else bool(scaled_first)
    if parts.fields["scale_first"]:
        return
    for name in scaled_first:
        scale = one_value(listed(terms[name]["scale"]))
        if not scale:
            raise Unsupported(
                f"{origin}: {_dotted(places[name])}: it is scaled first and other terms are clipped first; "
                "move scale_first above all the terms that have a clip, or remove it"
            )
        terms[name]["clip"] = sorted(bound / scale for bound in terms[name]["clip"])
    for name in clipped:
        if name not in scaled_first and _switches(data, places[name][:-1], origin).scale_first:
            parts.add_notes([f"scale_first stands below {_dotted(places[name])}, so the controller clips that first"])


def _is_frame_major(data: dict[str, Any], places: dict[str, _Keys], origin: object) -> bool:
    """The controller has one `use_gym_history` for all groups, and the last that it reads counts."""
    stated = [_switches(data, group, origin).use_gym_history for group in _groups(places)]
    return next((value for value in reversed(stated) if value is not None), False)


def _misplaced_switch_notes(data: dict[str, Any], places: dict[str, _Keys]) -> list[str]:
    notes = []
    for section in ((), ("observations",)):
        for switch in _SWITCHES:
            if section not in _groups(places) and _section_at(data, section).get(switch):
                notes.append(f"{_dotted((*section, switch))}: Unitree's controller reads it only among the terms")
    return notes


def _add_observations(parts: DraftParts, data: dict[str, Any], origin: object) -> None:
    joints = parts.fields["joints"]
    action_width = len(parts.fields["action"]["joints"] or joints)
    places = _term_places(data, origin)
    if len({len(place) for place in places.values()}) != 1:
        raise InvalidInput(f"{origin}: observations: should hold either terms or groups of terms")
    has_several_groups = len({place[:-1] for place in places.values()}) > 1

    terms = {}
    for name, place in places.items():
        kind = _KIND_BY_KEY.get(place[-1])
        terms[name] = _term(_section_at(data, place), kind, joints, action_width, f"{origin}: {_dotted(place)}")
        if has_several_groups:
            terms[name]["group"] = place[1]
        if kind is None:
            hint = suggest(str(place[-1]), _KIND_BY_KEY)
            parts.gaps[f"terms.{name}"] = f"{_dotted(place)}: gkjax has no such term ({hint})"

    parts.fields["terms"] = terms
    parts.fields["history"] = {
        "layout": "frame_major" if _is_frame_major(data, places, origin) else "term_major",
        "order": "oldest_first",
        "fill": "repeat_first",
    }
    _add_scale_first(parts, data, places, origin)
    parts.add_notes(_misplaced_switch_notes(data, places))


def _played_clip(origin: object) -> dict[str, Any]:
    """Return the clip that the controller's config.yaml plays with this policy, or nothing if it names not just one."""
    folders = Path(str(origin)).expanduser().resolve().parents
    for folder in list(folders)[1:_CONTROLLER_DEPTH]:
        file = folder / _CONTROLLER_FILE
        states = lookup(read_yaml(file, "contract"), "FSM") if file.is_file() else None
        if not isinstance(states, dict):
            continue
        own = [
            validate(_MimicState, state, f"{file}: FSM.{name}", ".")
            for name, state in states.items()
            if lookup(state, "motion_file") and Path(clip_path(folder, str(state.get("policy_dir")))) in folders
        ]
        if len(own) == 1:
            (state,) = own
            timing = {"fps": state.fps, "start_s": state.time_start, "end_s": state.time_end}
            return {"file": clip_path(folder, state.motion_file), **timing}
    return {}


def _read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    deploy = validate(_Deploy, data, origin)
    slots = distinct(deploy.joint_ids_map, "slot", f"{origin}: joint_ids_map")
    if isinstance(deploy.stiffness, list):
        spread(deploy.damping, len(deploy.stiffness), f"{origin}: damping (against stiffness)")
    kp = _gains_in_policy_order(deploy.stiffness, slots, f"{origin}: stiffness")
    kd = _gains_in_policy_order(deploy.damping, slots, f"{origin}: damping")
    pose = spread(deploy.default_joint_pos, len(slots), f"{origin}: default_joint_pos")
    joints, source = slot_names(slots, f"{origin}: joint_ids_map", naming)
    actions = [_action_term(key, action, joints, origin) for key, action in deploy.actions.items()]

    parts = DraftParts(sources={"joints": source})
    parts.fields = {
        "joints": joints,
        "policy_dt": deploy.step_dt,
        "default_pose": pose,
        "kp": kp,
        "kd": kd,
        "action": join_actions(actions, joints, pose),
    }
    _add_observations(parts, data, origin)
    if any(term.get("kind") in MOTION_KINDS for term in parts.fields["terms"].values()):
        parts.fields["motion"] = {"sdk_order": in_sdk_order(joints, slots), **_played_clip(origin)}
    command = (deploy.commands or {}).get("base_velocity")
    if command:
        parts.fields["commands"] = {"limits": command.ranges.as_field()}
    return draft_of(parts.fields, origin, parts.sources, parts.gaps)


def _write_gains(data: dict[str, Any], field: str, current: Contract, wanted: Contract) -> None:
    """Write gains by SDK slot. A slot that the policy does not drive keeps its value."""
    key = _GAIN_KEYS[field]
    if isinstance(data[key], list):
        gains = list(data[key])
    else:
        lengths = [len(data[other]) for other in _GAIN_KEYS.values() if isinstance(data[other], list)]
        gains = [data[key]] * (lengths[0] if lengths else max(data["joint_ids_map"]) + 1)
    slot_of_joint = dict(zip(current.joints, data["joint_ids_map"]))
    for joint, value in by_joint(wanted, field).items():
        gains[slot_of_joint[joint]] = value
    data[key] = gains


def _write_actions(data: dict[str, Any], key: str, wanted: Contract) -> None:
    """Write one of the action's fields into each action term, which keeps its share of the policy's outputs."""
    values = field_values(wanted)[f"action.{key}"]
    start = 0
    for action in data["actions"].values():
        width = len(_picked_joints(action.get("joint_ids"), list(wanted.joints), "joint_ids"))
        moved = wanted.action_joints[start : start + width]
        start += width
        if key == "joints":
            action["joint_ids"] = None if moved == wanted.joints else [wanted.joints.index(joint) for joint in moved]
        elif key == "clip":
            action["clip"] = [list(values[joint]) for joint in moved] if values else None
        else:
            action[key] = [values[joint] for joint in moved]


def _write_term(data: dict[str, Any], name: str, key: str, wanted: Contract) -> None:
    entry = _section_at(data, _term_places(data)[name])
    term = wanted.terms[name]
    columns = wanted.term_joints(name)
    if key in ("scale", "clip"):
        entry[key] = term.model_dump(mode="json")[key]
    elif key == "history":
        entry["history_length"] = term.history
    elif key == "joints" and columns:
        assign(entry, "params.asset_cfg.joint_ids", [wanted.joints.index(joint) for joint in columns])
    elif key == "period":
        assign(entry, "params.period", term.period)


def _write_term_order(data: dict[str, Any], wanted: Contract) -> None:
    """Reorder the terms within each group. A switch among them keeps its place."""
    places = _term_places(data)
    for group in {place[:-1] for place in places.values()}:
        section = _section_at(data, group)
        term_keys = [places[name][-1] for name in wanted.terms if places[name][:-1] == group]
        in_new_order = iter(term_keys)
        keys = [next(in_new_order) if key in term_keys else key for key in section]
        _section_at(data, group[:-1])[group[-1]] = {key: section[key] for key in keys}


def _write_scale_first(data: dict[str, Any], value: bool) -> None:
    """Put the switch at the top of each group.

    The controller takes the first key under `observations` for a term or a group, so the switch never goes there.
    """
    for group in _groups(_term_places(data)):
        section = _section_at(data, group)
        items = [(key, entry) for key, entry in section.items() if key != "scale_first"]
        first_place = 1 if group == ("observations",) else 0
        items.insert(first_place, ("scale_first", value))
        _section_at(data, group[:-1])[group[-1]] = dict(items)


def _write_history_layout(data: dict[str, Any], is_frame_major: bool) -> None:
    """Set the switch wherever the controller reads it, or else add it to the first group."""
    sections = [_section_at(data, group) for group in _groups(_term_places(data))]
    for section in [each for each in sections if "use_gym_history" in each] or sections[:1]:
        section["use_gym_history"] = is_frame_major


def _write(data: dict[str, Any], field: str, current: Contract, wanted: Contract) -> None:
    """Only keys that Unitree's controller reads are written."""
    term, key = split_term_path(field)
    if field == "joints":
        slot_of_joint = dict(zip(current.joints, data["joint_ids_map"]))
        data["joint_ids_map"] = [slot_of_joint[joint] for joint in wanted.joints]
    elif field in _GAIN_KEYS:
        _write_gains(data, field, current, wanted)
    elif field == "default_pose":
        data["default_joint_pos"] = list(wanted.default_pose)
    elif field == "policy_dt":
        data["step_dt"] = wanted.policy_dt
    elif field in ("action.scale", "action.offset", "action.clip", "action.joints"):
        _write_actions(data, key, wanted)
    elif term is not None:
        _write_term(data, term, key, wanted)
    elif field == TERM_ORDER:
        _write_term_order(data, wanted)
    elif field == "history.layout":
        _write_history_layout(data, wanted.history.layout == "frame_major")
    elif field == "scale_first":
        _write_scale_first(data, wanted.scale_first)


FORMAT = ConfigFormat("a Unitree deploy.yaml", _recognises, _read, _write)
