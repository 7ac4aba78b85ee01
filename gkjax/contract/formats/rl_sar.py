"""rl_sar's config.yaml, with the base.yaml of its robot.

Each file holds one mapping, under the path of its own folder, such as `go2/himloco`. rl_sar reads base.yaml first and
lays config.yaml over it. The joints' names and the timing are in base.yaml. `joint_mapping` gives the place in
`joint_names` of each of the policy's joints, and every other list is in the policy's order.
"""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from gkjax.contract.compare import by_joint
from gkjax.contract.draft import ContractDraft, draft_of
from gkjax.contract.edit import TERM_ORDER
from gkjax.contract.formats.common import (
    ConfigFormat,
    Decimation,
    DraftParts,
    OpenRecord,
    clip_path,
    distinct,
    free_name,
    in_sdk_order,
    policy_period,
    spread,
    unknown_key_notes,
    unread_keys,
    write_one_value,
)
from gkjax.contract.model import Contract, Period, Source, split_term_path
from gkjax.contract.naming import NamedJoints, Naming, slot_names
from gkjax.contract.terms import MAX_JOINTS, MAX_STEPS_BACK, MAX_TERMS, MOTION_KINDS, JointNames, Steps
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.schema import Count, NonNegative, Number, Positive, validate
from gkjax.core.yaml_io import read_yaml

_BASE_FILE = "base.yaml"
_USUAL_POLICY_DT_S = 0.02

# Each observation's kind, and the key that holds its scale.
_TERMS = {
    "lin_vel": ("base_lin_vel", "lin_vel_scale"),
    "ang_vel": ("base_ang_vel", "ang_vel_scale"),
    "gravity_vec": ("projected_gravity", None),
    "commands": ("velocity_commands", "commands_scale"),
    "dof_pos": ("joint_pos_rel", "dof_pos_scale"),
    "dof_vel": ("joint_vel_rel", "dof_vel_scale"),
    "actions": ("last_action", None),
    "whole_body_tracking/motion_command": ("motion_command", None),
    "whole_body_tracking/motion_anchor_ori_b": ("motion_anchor_ori_b", None),
    "RoboMimic_Deploy/phase": ("motion_phase", None),
}
_KEY_BY_FIELD = {"kp": "rl_kp", "kd": "rl_kd", "default_pose": "default_dof_pos", "action.scale": "action_scale"}


class _Config(OpenRecord):
    # The fixed gains serve only while the robot stands up. The waist's joints lead to the anchor, as the scene's do.
    HARMLESS = (
        *("model_name", "num_observations", "joint_controller_names", "fixed_kp", "fixed_kd"),
        "waist_joint_indices",
    )

    dt: Period | None = None
    decimation: Decimation | None = None
    joint_names: JointNames | None = None
    num_of_dofs: Annotated[Count, Field(ge=1, le=MAX_JOINTS)]
    joint_mapping: list[Count]
    wheel_indices: list[Count] = Field(default_factory=list)
    rl_kp: list[NonNegative]
    rl_kd: list[NonNegative]
    default_dof_pos: list[Number]
    action_scale: list[Number]
    torque_limits: list[Positive] | None = None
    clip_actions_lower: list[Number] = Field(default_factory=list)
    clip_actions_upper: list[Number] = Field(default_factory=list)
    observations: Annotated[list[str], Field(min_length=1, max_length=MAX_TERMS)]
    observations_history: Annotated[list[Steps], Field(max_length=MAX_STEPS_BACK)] = Field(default_factory=list)
    observations_history_priority: Literal["time", "term"] = "time"
    clip_obs: Positive
    lin_vel_scale: Number | None = None
    ang_vel_scale: Number | None = None
    dof_pos_scale: Number | None = None
    dof_vel_scale: Number | None = None
    commands_scale: list[Number] | None = None
    motion_file: str | None = None


def _section(data: Any) -> dict[str, Any] | None:
    """Return the one mapping that a file holds."""
    values = list(data.values()) if isinstance(data, dict) else []
    return values[0] if len(values) == 1 and isinstance(values[0], dict) else None


def _recognises(data: dict[str, Any]) -> bool:
    return len((_section(data) or {}).keys() & {"num_of_dofs", "joint_mapping", "rl_kp", "fixed_kp"}) > 1


def _base_section(name: str, origin: object) -> dict[str, Any]:
    """Return what the robot's base.yaml states. It is looked for from the config's folder up to the robot's."""
    robot, *below = name.split("/")
    for folder in list(Path(str(origin)).expanduser().absolute().parents)[: len(below) + 1]:
        if (folder / _BASE_FILE).is_file():
            data = read_yaml(folder / _BASE_FILE, "contract")
            section = _section(data)
            if section is None or robot not in data:
                raise InvalidInput(f"{folder / _BASE_FILE}: {robot:.80}: missing; {origin} needs that robot's file")
            return section
    return {}


def _joints(config: _Config, where: str, naming: Naming) -> NamedJoints:
    slots = distinct(spread(config.joint_mapping, config.num_of_dofs, where), "place", where)
    if config.joint_names is None:
        return slot_names(slots, where, naming)
    if max(slots) >= len(config.joint_names):
        raise InvalidInput(f"{where}: {max(slots)} is past the {len(config.joint_names)} joint_names; correct it")
    return NamedJoints([config.joint_names[slot] for slot in slots], Source.FILE)


def _add_action(parts: DraftParts, config: _Config, where: str) -> None:
    """Add the wheels and the clip. Bounds that differ by joint become bounds on the targets."""
    joints = parts.fields["joints"]
    action = parts.fields["action"]
    if any(index >= len(joints) for index in config.wheel_indices):
        raise InvalidInput(f"{where}.wheel_indices: should list places from 0 to {len(joints) - 1}")
    action["velocity_joints"] = [joints[index] for index in config.wheel_indices] or None
    if not config.clip_actions_lower or not config.clip_actions_upper:
        return
    lower = spread(config.clip_actions_lower, len(joints), f"{where}.clip_actions_lower")
    upper = spread(config.clip_actions_upper, len(joints), f"{where}.clip_actions_upper")
    bounds = list(zip(lower, upper))
    if any(low > high for low, high in bounds):
        raise InvalidInput(f"{where}.clip_actions_lower: it is above clip_actions_upper; correct it")
    action["raw_clip"] = (min(lower), max(upper))
    if len(set(bounds)) > 1:
        places = zip(parts.fields["default_pose"], action["scale"], bounds)
        action["clip"] = [sorted(offset + scale * end for end in ends) for offset, scale, ends in places]
        parts.fields["notes"].append("the action's clip differs by joint, and last_action sees only the widest")


def _history(config: _Config) -> dict[str, Any]:
    """The file lists the ages of the frames from left to right."""
    ages = config.observations_history
    if len(ages) < 2:
        return {}
    is_oldest_first = ages[0] > ages[-1]
    frames = ages[::-1] if is_oldest_first else ages
    return {
        "layout": "frame_major" if config.observations_history_priority == "time" else "term_major",
        "order": "oldest_first" if is_oldest_first else "newest_first",
        "fill": "zeros",
        "frames": None if frames == list(range(len(frames))) else frames,
    }


def _term_names(keys: list[str]) -> dict[str, str]:
    """Return the file's key for each term, by the term's name in the contract."""
    names: dict[str, str] = {}
    for key in keys:
        names[free_name(names, _TERMS[key][0] if key in _TERMS else key.rpartition("/")[2])] = key
    return names


def _scale(config: _Config, key: str, where: str) -> Any:
    scale_key = _TERMS[key][1]
    scale = getattr(config, scale_key) if scale_key else 1.0
    if scale is None:
        raise InvalidInput(f"{where}.{scale_key}: missing, and the observation {key} needs it; add it")
    if key == "commands":
        return spread(scale, 3, f"{where}.{scale_key}")
    if key == "dof_pos":  # a wheel's angle is sent as zero
        return [0.0 if index in config.wheel_indices else scale for index in range(config.num_of_dofs)]
    return scale


def _add_terms(parts: DraftParts, config: _Config, where: str) -> None:
    ages = config.observations_history
    shared = {"clip": (-config.clip_obs, config.clip_obs), "history": max(len(ages), 1)}
    if len(ages) == 1 and ages[0] > 0:
        shared["delay_steps"] = ages[0]
    terms = {}
    for name, key in _term_names(config.observations).items():
        terms[name] = dict(shared)
        if key in _TERMS:
            terms[name] |= {"kind": _TERMS[key][0], "scale": _scale(config, key, where)}
        else:
            parts.gaps[f"terms.{name}"] = f"observations: gkjax has no term {key:.80} ({suggest(key[:80], _TERMS)})"
    parts.fields |= {"terms": terms, "scale_first": True, "history": _history(config)}


def _add_timing(parts: DraftParts, config: _Config, where: str) -> None:
    if config.dt and config.decimation:
        parts.fields["policy_dt"] = policy_period(config.dt, config.decimation, f"{where}.decimation")
        return
    parts.fields["policy_dt"] = _USUAL_POLICY_DT_S
    parts.sources["policy_dt"] = Source.INFERRED
    parts.fields["notes"].append(f"no {_BASE_FILE} above the config states dt and decimation, so 50 Hz is assumed")


def _add_motion(parts: DraftParts, config: _Config, origin: object) -> None:
    """rl_sar plays one frame of the clip in each policy step, whatever rate the file's name gives."""
    if not any(term.get("kind") in MOTION_KINDS for term in parts.fields["terms"].values()):
        return
    parts.fields["motion"] = {"sdk_order": in_sdk_order(parts.fields["joints"], config.joint_mapping)}
    if config.motion_file:
        rate = round(1 / parts.fields["policy_dt"], 6)
        parts.fields["motion"] |= {"file": clip_path(origin, config.motion_file), "fps": rate}


def _read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    name, own = next(iter(data.items()))
    where = f"{origin}: {name!s:.80}"
    if "joint_names" in own and not own.keys() & {"observations", "rl_kp"}:
        raise InvalidInput(f"{origin}: this is rl_sar's file for the robot; give the config.yaml beside the policy")
    merged = _base_section(str(name), origin) | own
    config = validate(_Config, merged, where, ".")
    joints, source = _joints(config, f"{where}.joint_mapping", naming)

    lists = {field: spread(getattr(config, key), len(joints), f"{where}.{key}") for field, key in _KEY_BY_FIELD.items()}
    parts = DraftParts({"joints": joints, "action": {"scale": lists.pop("action.scale")}, **lists}, {"joints": source})
    parts.fields["notes"] = unknown_key_notes(unread_keys(config, merged))
    if config.torque_limits:
        parts.fields["effort_limit"] = spread(config.torque_limits, len(joints), f"{where}.torque_limits")
    _add_timing(parts, config, where)
    _add_action(parts, config, where)
    _add_terms(parts, config, where)
    _add_motion(parts, config, origin)
    return draft_of(parts.fields, origin, parts.sources, parts.gaps)


def _write_scale(section: dict[str, Any], name: str, wanted: Contract) -> None:
    key = _term_names(section["observations"])[name]
    scale_key = _TERMS[key][1]
    scale = wanted.terms[name].scale
    if key == "commands":
        section["commands_scale"] = list(scale)
    elif scale_key:
        wheels = section.get("wheel_indices", ()) if key == "dof_pos" else ()
        write_one_value(section, scale_key, [value for index, value in enumerate(scale) if index not in wheels])


def _write_history(section: dict[str, Any], wanted: Contract) -> None:
    length = max(term.history for term in wanted.terms.values())
    ages = list(wanted.history.frames or range(length))
    section["observations_history"] = ages[::-1] if wanted.history.order == "oldest_first" else ages
    section["observations_history_priority"] = "time" if wanted.history.layout == "frame_major" else "term"


def _write(data: dict[str, Any], field: str, current: Contract, wanted: Contract) -> None:
    """Only config.yaml is written, so the timing, which the robot's other policies share, stays as it is."""
    section = next(iter(data.values()))
    term, key = split_term_path(field)
    if field == "joints" and "joint_mapping" in section:
        slot_of_joint = dict(zip(current.joints, section["joint_mapping"]))
        section["joint_mapping"] = [slot_of_joint[joint] for joint in wanted.joints]
    elif field in _KEY_BY_FIELD or field == "effort_limit":
        values = by_joint(wanted, field)
        section[_KEY_BY_FIELD.get(field, "torque_limits")] = [values[joint] for joint in current.joints]
    elif field == "action.raw_clip" and wanted.action.raw_clip:
        section["clip_actions_lower"] = [wanted.action.raw_clip[0]] * len(wanted.joints)
        section["clip_actions_upper"] = [wanted.action.raw_clip[1]] * len(wanted.joints)
    elif field == TERM_ORDER:
        keys = _term_names(section["observations"])
        section["observations"] = [keys[name] for name in wanted.terms]
    elif term is not None and key == "scale":
        _write_scale(section, term, wanted)
    elif field.startswith("history."):
        _write_history(section, wanted)


FORMAT = ConfigFormat("an rl_sar config.yaml", _recognises, _read, _write)
