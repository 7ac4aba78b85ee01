"""Isaac Lab's env.yaml, which a training run leaves in its params folder.

A manager-based environment lists its actions, observations and commands. A direct-workflow environment builds them in
its code, so its file gives a draft. `isaac_lab_robot` reads the section on the robot. The file is a record of the
training run and no controller reads it, so nothing is written back.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal

from gkjax.contract.build import lookup
from gkjax.contract.draft import PER_JOINT_GAPS, ContractDraft, draft_of
from gkjax.contract.formats import ray_casters
from gkjax.contract.formats.common import (
    ActionTerm,
    ConfigFormat,
    Decimation,
    DraftParts,
    Numbers,
    OpenRecord,
    VelocityRanges,
    check_room,
    clip_path,
    distinct,
    free_name,
    join_actions,
    policy_period,
    spread,
    unknown_key_notes,
    unread_keys,
)
from gkjax.contract.formats.isaac_lab_robot import (
    Articulation,
    Backend,
    JointPatterns,
    JointSelection,
    articulation_order,
    joint_values,
    read_actuators,
    select_joints,
    short_name,
)
from gkjax.contract.model import PER_JOINT, ROOT_COM, Period, Source
from gkjax.contract.naming import Naming
from gkjax.contract.terms import JOINT_KINDS, MOTION_KINDS, SCAN, TERM_WIDTHS, Steps, motion_width, rays_along
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.schema import Bounds, Number, Range, validate

_ACTION_CLASSES = ("JointPositionAction", "JointVelocityAction")
_POLICY_GROUPS = ("policy", "actor")
_OWN_PACKAGES = ("isaaclab.", "omni.isaac.lab.")
# A term is known by its function, whatever its key.
_KIND_BY_FUNCTION = {
    **{kind: kind for kind in (*TERM_WIDTHS, "joint_pos", SCAN, *MOTION_KINDS) if kind != "velocity_commands"},
    "generated_commands": "velocity_commands",
    "joint_vel": "joint_vel_rel",
}
# The parameters that gkjax understands. Every other kind takes `asset_cfg` alone.
_PARAMS_BY_KIND = {"velocity_commands": {"command_name"}, "gait_phase": {"period"}, "last_action": set()}
_PARAMS_BY_KIND |= {kind: {"command_name"} for kind in MOTION_KINDS} | {SCAN: ray_casters.PARAMS}
# unitree_rl_lab's curricula, and the parts of the command that each widens from `ranges` to `limit_ranges`.
_AXES_BY_CURRICULUM = {"lin_vel_cmd_levels": ("vx", "vy"), "ang_vel_cmd_levels": ("wz",)}

_NO_TERMS = "the file holds no observation terms, since a direct-workflow environment builds them in its code"
_NO_NAMES = "the file holds patterns and no joint names (give scene=, robot= or set.joints=[...])"


class _Sim(OpenRecord):
    dt: Period


class _Timing(OpenRecord):
    sim: _Sim
    decimation: Decimation


class _Action(JointSelection):
    HARMLESS = ("class_type", "asset_name", "debug_vis")

    joint_names: JointPatterns
    scale: dict[str, Number] | Number
    offset: dict[str, Number] | Number = 0.0
    use_default_offset: bool
    clip: dict[str, Bounds] | None = None


class _Group(OpenRecord):
    HARMLESS = ("enable_corruption", "concatenate_dim")

    concatenate_terms: bool = True
    history_length: Steps | None = None  # if it is given, it replaces that of each term
    flatten_history_dim: bool = True
    history_order: Literal["term", "time"] = "term"  # it counts only with the group's own history_length


class _Observation(OpenRecord):
    HARMLESS = ("noise", "delay_hold_prob")

    func: str
    params: dict[str, Any] | None = None
    modifiers: Any = None
    clip: Bounds | None = None
    scale: Numbers | None = None
    delay_min_lag: Steps = 0
    delay_max_lag: Steps = 0
    history_length: Steps = 0
    flatten_history_dim: bool = True


class _Command(OpenRecord):
    ranges: VelocityRanges
    limit_ranges: VelocityRanges | None = None


class _MaterialEvent(OpenRecord):
    static_friction_range: Range | None = None


class _PushEvent(OpenRecord):
    velocity_range: dict[str, Range]


def _recognises(data: dict[str, Any]) -> bool:
    return "sim" in data and ("decimation" in data or "scene" in data)


def _section(data: dict[str, Any], key: str) -> dict[Any, Any]:
    """Return a section of the file, which is empty if the file holds something else there."""
    section = data.get(key)
    return section if isinstance(section, dict) else {}


def _is_version_3(data: dict[str, Any]) -> bool:
    return "physics" in _section(data, "sim")


def _backend(data: dict[str, Any]) -> Backend:
    return "Newton" if "newton" in str(lookup(data, "sim.physics.class_type")).lower() else "PhysX"


def _find_robot(data: dict[str, Any], origin: object) -> tuple[Articulation, str, list[str]]:
    """Return the robot, its place for refusals, and its unknown keys.

    It is in the scene, or at the top of a direct-workflow file.
    """
    entries = {f"scene.{key}": value for key, value in _section(data, "scene").items()}
    entries |= {str(key): value for key, value in data.items()}
    with_actuators = [key for key, value in entries.items() if isinstance(value, dict) and "actuators" in value]
    called_robot = [key for key in with_actuators if key in ("scene.robot", "robot")]
    if not called_robot and len(with_actuators) != 1:
        raise InvalidInput(f"{origin}: scene.robot: missing, or it has no actuators; give the run's params/env.yaml")
    key = (called_robot or with_actuators)[0]
    where = f"{origin}: {key}"
    robot = validate(Articulation, entries[key], where, ".")
    unread = unread_keys(robot, entries[key], f"{key}.")
    return robot, where, [path for path in unread if not path.startswith((f"{key}.spawn.", f"{key}.init_state."))]


def _unread_manager_keys(data: dict[str, Any], origin: object) -> list[str]:
    """Return the unknown keys of the actions and of the policy's observations, which have been read already."""
    unread: list[str] = []
    for key, entry in _section(data, "actions").items():
        if entry is not None:
            unread += unread_keys(validate(_Action, entry, origin), entry, f"actions.{key}.")
    path, entries = _policy_group(data, origin)
    settings = {key: entry for key, entry in entries.items() if not isinstance(entry, dict)}
    unread += unread_keys(validate(_Group, settings, origin), settings, f"{path}.")
    for key, entry in entries.items():
        if isinstance(entry, dict):
            unread += unread_keys(validate(_Observation, entry, origin), entry, f"{path}.{key}.")
    return unread


def _action_term(entry: Any, joints: Sequence[str], pose: dict[str, float], where: str) -> ActionTerm:
    class_name = short_name(lookup(entry, "class_type"))
    if class_name not in _ACTION_CLASSES:
        supported = " and ".join(_ACTION_CLASSES)
        raise Unsupported(f"{where}.class_type: gkjax reads {supported}, not {class_name:.80}; write a contract")
    action = validate(_Action, entry, where, ".")
    is_velocity = class_name == "JointVelocityAction"
    moved = select_joints(action, joints, f"{where}.joint_names")
    offset = joint_values(action.offset, moved, 0.0, f"{where}.offset")
    if action.use_default_offset:
        offset = [0.0 if is_velocity else pose[joint] for joint in moved]
    clip = joint_values(action.clip, moved, None, f"{where}.clip") if action.clip else None
    scale = joint_values(action.scale, moved, 1.0, f"{where}.scale")
    return ActionTerm(where, moved, scale, offset, clip, is_velocity)


def _actions(data: dict[str, Any], joints: list[str], pose: list[float], origin: object) -> dict[str, Any]:
    terms = []
    for key, entry in _section(data, "actions").items():
        if entry is not None:  # a term that is turned off
            terms.append(_action_term(entry, joints, dict(zip(joints, pose)), f"{origin}: actions.{key}"))
    if not terms:
        raise InvalidInput(f"{origin}: actions: it holds no terms; give the env.yaml of the policy's training run")
    return join_actions(terms, joints, pose)


def _policy_group(data: dict[str, Any], origin: object) -> tuple[str, dict[str, Any]]:
    """Return the dotted path and the entries of the observation group that the policy reads."""
    groups = {name: group for name, group in _section(data, "observations").items() if isinstance(group, dict)}
    name = next((known for known in _POLICY_GROUPS if known in groups), None)
    if name is None and len(groups) == 1:
        name = next(iter(groups))
    if not name:
        raise InvalidInput(f"{origin}: observations: no group is called policy; rename the one that the policy reads")
    return f"observations.{name}", groups[name]


def _kind(term: _Observation, data: dict[str, Any]) -> str | None:
    """Return a term's kind. A command that has a clip is BeyondMimic's reference motion."""
    kind = _KIND_BY_FUNCTION.get(short_name(term.func))
    has_clip = lookup(data, f"commands.{(term.params or {}).get('command_name')}.motion_file")
    return "motion_command" if kind == "velocity_commands" and has_clip else kind


def _why_not_computable(term: _Observation, data: dict[str, Any]) -> str | None:
    """Say why gkjax cannot compute a term, or return None if it can."""
    kind = _kind(term, data)
    params = {key: value for key, value in (term.params or {}).items() if value is not None}
    if kind is None:
        return f"gkjax has no term for {term.func:.120}"
    if term.modifiers:
        return "gkjax does not apply its modifiers"
    unknown = params.keys() - _PARAMS_BY_KIND.get(kind, {"asset_cfg"})
    if unknown:
        return f"gkjax does not apply its parameter {min(unknown):.80}"
    command = params.get("command_name")
    if kind == "velocity_commands" and lookup(data, f"commands.{command}.ranges.lin_vel_x") is None:
        return f"{command!s:.80} is not a velocity command"
    return ray_casters.why_no_scan(params, data) if kind == SCAN else None


def _fields_from_params(kind: str, params: dict[str, Any], joints: Sequence[str], where: str) -> dict[str, Any]:
    if kind == "gait_phase":  # unitree_rl_lab's clock counts the episode's steps, which are 0 at the first observation
        return {"period": params.get("period"), "read_first": True}
    if kind in JOINT_KINDS:
        selection = validate(JointSelection, params.get("asset_cfg") or {}, f"{where}.params.asset_cfg", ".")
        return {"joints": select_joints(selection, joints, f"{where}.params.asset_cfg.joint_names")}
    return {}


def _add_known_term(parts: DraftParts, key: str, term: _Observation, fields: dict[str, Any], where: str) -> None:
    """Add a term that gkjax can compute. `fields` holds its kind, scale, clip and history."""
    joints = parts.fields["joints"]
    kind = fields["kind"]
    fields = fields | _fields_from_params(kind, term.params or {}, joints, where)
    columns = fields.get("joints") or parts.fields["action"]["joints"] or joints
    width = motion_width(kind, len(joints)) if kind in MOTION_KINDS else TERM_WIDTHS.get(kind) or len(columns)
    if kind == SCAN:
        width = math.prod(rays_along(side, fields["resolution"]) for side in fields["size"])
    spread(fields["scale"], width, f"{where}.scale")  # to name the file's own key

    name = free_name(parts.fields["terms"], key if kind == SCAN else kind, key)
    parts.fields["terms"][name] = fields
    if not term.func.startswith(_OWN_PACKAGES):  # it is a project's own function, of which only the name is known
        parts.sources[f"terms.{name}.kind"] = Source.INFERRED
        parts.sources[f"terms.{name}.read_first"] = Source.INFERRED


def _delay(parts: DraftParts, term: _Observation, path: str) -> dict[str, int]:
    """Return a term's delay as a field. Where training drew one from a range, it is the shortest."""
    if term.delay_max_lag > term.delay_min_lag:
        lags = f"{term.delay_min_lag} to {term.delay_max_lag} policy steps"
        parts.add_notes([f"training delayed {path:.80} by {lags}, and gkjax applies the shortest"])
    return {"delay_steps": term.delay_min_lag} if term.delay_max_lag else {}


def _add_observations(parts: DraftParts, data: dict[str, Any], origin: object) -> str | None:
    """Add the terms and their history. Return the name of the command that the policy observes, if any."""
    path, entries = _policy_group(data, origin)
    group = validate(_Group, entries, f"{origin}: {path}", ".")
    if not group.concatenate_terms:
        raise Unsupported(f"{origin}: {path}.concatenate_terms: false is not supported; write a gkjax contract")

    terms: dict[str, Any] = {}
    parts.fields["terms"] = terms
    layouts = set()
    command = None
    for key, entry in entries.items():
        if not isinstance(entry, dict):  # a setting of the group, or a term that is turned off
            continue
        check_room(terms, f"{origin}: {path}")
        where = f"{origin}: {path}.{key}"
        term = validate(_Observation, entry, where, ".")
        history = term if group.history_length is None else group
        length = max(history.history_length or 1, 1)
        if length > 1:
            is_by_time = history is group and group.history_order == "time"
            layouts.add("term_major" if history.flatten_history_dim and not is_by_time else "frame_major")
        fields: dict[str, Any] = {
            "scale": 1.0 if term.scale is None else term.scale,
            "clip": term.clip,
            "history": length,
        }
        fields |= _delay(parts, term, f"{path}.{key}")

        why = _why_not_computable(term, data)
        if why:
            name = free_name(terms, str(key))
            terms[name] = fields
            parts.gaps[f"terms.{name}"] = f"{path}.{key}: {why}"
        else:
            fields["kind"] = _kind(term, data)
            if fields["kind"] == SCAN:
                fields |= ray_casters.scan_fields(term.params or {}, data, origin)
            _add_known_term(parts, str(key), term, fields, where)
            command = (term.params or {}).get("command_name") or command

    if not terms:
        raise InvalidInput(f"{origin}: {path}: it holds no terms; give the env.yaml of the policy's training run")
    if len(layouts) > 1:
        raise Unsupported(f"{origin}: {path}: the terms differ in flatten_history_dim; write a gkjax contract")
    layout = layouts.pop() if layouts else "term_major"
    parts.fields["history"] = {"layout": layout, "order": "oldest_first", "fill": "repeat_first"}
    parts.fields["scale_first"] = False
    return command


def _keys_by_function(data: dict[str, Any], manager: str) -> dict[str, Any]:
    """Return the key of each of a manager's terms that is turned on, by the name of the term's function."""
    entries = _section(data, manager).items()
    return {short_name(term.get("func")): key for key, term in entries if isinstance(term, dict)}


def _add_commands(parts: DraftParts, data: dict[str, Any], name: str, origin: object) -> None:
    """The file cannot say how far a curriculum got, so it is taken to have reached its limits."""
    command = validate(_Command, lookup(data, f"commands.{name}"), f"{origin}: commands.{name}", ".")
    trained = command.ranges.as_field()
    parts.fields["commands"] = {"trained": trained}
    if command.limit_ranges is None:
        return
    limits = command.limit_ranges.as_field()
    for function in _keys_by_function(data, "curriculum"):
        for axis in _AXES_BY_CURRICULUM.get(function, ()):
            trained[axis] = limits[axis]
    parts.fields["commands"]["limits"] = limits
    parts.sources["commands.trained"] = Source.INFERRED


def _training_world(data: dict[str, Any], origin: object) -> dict[str, Any]:
    facts: dict[str, Any] = {}
    if lookup(data, "sim.physx") is not None or _is_version_3(data):
        facts["simulator"] = _backend(data)
    events = _keys_by_function(data, "events")
    if "randomize_rigid_body_material" in events:
        key = events["randomize_rigid_body_material"]
        material = validate(_MaterialEvent, data["events"][key].get("params"), f"{origin}: events.{key}.params", ".")
        facts["floor_friction"] = material.static_friction_range
    if "push_by_setting_velocity" in events:
        key = events["push_by_setting_velocity"]
        push = validate(_PushEvent, data["events"][key].get("params"), f"{origin}: events.{key}.params", ".")
        bounds = (0.0, *push.velocity_range.get("x", ()), *push.velocity_range.get("y", ()))
        facts["kick_mps"] = max(abs(bound) for bound in bounds)
    return facts


def _put_in_policy_order(fields: dict[str, Any]) -> None:
    """Order the contract's joints as the actions are. With `preserve_order` that is not the articulation's order."""
    joints = fields["joints"]
    action = fields["action"]
    moves_every_joint = len(action["joints"] or ()) == len(joints)
    order = action["joints"] if moves_every_joint else joints
    for path in PER_JOINT:
        values = lookup(fields, path)
        if values is not None:
            values[:] = [values[joints.index(joint)] for joint in order]
    fields["joints"] = order
    for section in (action, *fields["terms"].values()):
        if section.get("joints") == order:
            section["joints"] = None


def _add_managers(parts: DraftParts, data: dict[str, Any], origin: object) -> None:
    """Add the actions, observations and commands of a manager-based environment."""
    parts.fields["action"] = _actions(data, parts.fields["joints"], parts.fields["default_pose"], origin)
    command = _add_observations(parts, data, origin)
    clip = lookup(data, f"commands.{command}.motion_file")
    if clip:
        anchor = lookup(data, f"commands.{command}.anchor_body_name")
        parts.fields["motion"] = {"file": clip_path(origin, str(clip)), "anchor": anchor}
    elif command:
        _add_commands(parts, data, command, origin)
    if _is_version_3(data) and "base_lin_vel" in parts.fields["terms"]:
        parts.fields["imu"] = ROOT_COM
    _put_in_policy_order(parts.fields)


def _why_no_terms(data: dict[str, Any]) -> str:
    width = data.get("observation_space") or data.get("num_observations")
    return f"{_NO_TERMS} ({width} values wide)" if type(width) is int else _NO_TERMS


def _add_direct_workflow(parts: DraftParts, data: dict[str, Any]) -> None:
    """Isaac Lab's own direct environments call the scale `action_scale`, but only their code says what it does."""
    parts.gaps["terms"] = _why_no_terms(data)
    scale = data.get("action_scale")
    if type(scale) in (int, float):
        parts.fields["action"] = {"scale": scale}
        parts.sources["action.scale"] = Source.INFERRED
    else:
        parts.gaps["action.scale"] = "the environment's code applies the actions"


def _read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    timing = validate(_Timing, data, origin)
    robot, where, unread = _find_robot(data, origin)
    policy_dt = policy_period(timing.sim.dt, timing.decimation, f"{origin}: decimation")
    parts = DraftParts({"policy_dt": policy_dt, "sim_dt": timing.sim.dt})
    is_direct = data.get("observations") is None

    joints, source = articulation_order(robot, where, naming, _backend(data))
    if not joints:
        parts.gaps["terms"] = _why_no_terms(data) if is_direct else _NO_NAMES
        parts.gaps |= dict.fromkeys(("joints", *PER_JOINT_GAPS), _NO_NAMES)
        return draft_of(parts.fields, origin, parts.sources, parts.gaps)

    actuators = read_actuators(robot, distinct(joints, "joint", "set.joints"), where)
    parts.fields |= actuators.fields
    parts.fields["joints"] = joints
    parts.sources["joints"] = source
    parts.fields["default_pose"] = joint_values(
        robot.init_state.joint_pos, joints, 0.0, f"{where}.init_state.joint_pos"
    )
    parts.fields["training"] |= _training_world(data, origin)
    if is_direct:
        _add_direct_workflow(parts, data)
    else:
        _add_managers(parts, data, origin)
        unread += _unread_manager_keys(data, origin)
    parts.add_notes(unknown_key_notes(unread))
    return draft_of(parts.fields, origin, parts.sources, parts.gaps | actuators.gaps)


FORMAT = ConfigFormat("an Isaac Lab env.yaml", _recognises, _read, derives_policy_order=True)
