"""The metadata that holosoma writes into an ONNX export, as JSON.

Every export holds the joints, their gains and the commands. Newer ones add `experiment_config`, which states the rest.
For an older export, the rest is what holosoma's own controller uses for that robot, and is marked
as inferred. The observation holds its terms in the alphabetical order of their names.
"""

import json
from typing import Annotated, Any, NamedTuple

from pydantic import Field

from gkjax.contract.build import lookup
from gkjax.contract.draft import ContractDraft, blank_draft, draft_of
from gkjax.contract.formats.common import (
    ConfigFormat,
    Decimation,
    DraftParts,
    Gains,
    Numbers,
    OpenRecord,
    distinct,
    free_name,
    policy_period,
    spread,
    unknown_key_notes,
    unread_keys,
)
from gkjax.contract.formats.onnx_metadata import entry_text, output_names
from gkjax.contract.model import Source
from gkjax.contract.naming import TABLES, Naming
from gkjax.contract.terms import MAX_TERMS, MOTION_KINDS, JointNames, Steps
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.schema import Bounds, Number, Positive, Range, listed, validate
from gkjax.core.yaml_io import parse_yaml

_EXPERIMENT = "experiment_config"
_HARMLESS_ENTRIES = ("robot_urdf", "robot_urdf_path", "wandb_run_path", "iteration")
_ACTOR_GROUP = "actor_obs"

# One clock for each leg. While the command is zero, both stand at half a cycle.
_CLOCK = {"kind": "gait_phase", "phases": (0.0, 0.5), "zero_below": 0.01, "stand_phase": 0.5}
# For each of holosoma's functions, the term's name in the contract and its fields.
_TERMS: dict[str, tuple[str, dict[str, Any]]] = {
    "actions": ("last_action", {"kind": "last_action"}),
    "base_ang_vel": ("base_ang_vel", {"kind": "base_ang_vel"}),
    "base_lin_vel": ("base_lin_vel", {"kind": "base_lin_vel"}),
    "command_ang_vel": ("command_ang_vel", {"kind": "command_part", "axes": ("wz",)}),
    "command_lin_vel": ("command_lin_vel", {"kind": "command_part", "axes": ("vx", "vy")}),
    "cos_phase": ("cos_phase", _CLOCK | {"columns": ("cos",)}),
    "dof_pos": ("joint_pos_rel", {"kind": "joint_pos_rel"}),
    "dof_vel": ("joint_vel_rel", {"kind": "joint_vel_rel"}),
    "motion_command": ("motion_command", {"kind": "motion_command"}),
    "motion_ref_ori_b": ("motion_anchor_ori_b", {"kind": "motion_anchor_ori_b"}),
    "motion_ref_pos_b": ("motion_anchor_pos_b", {"kind": "motion_anchor_pos_b"}),
    "projected_gravity": ("projected_gravity", {"kind": "projected_gravity"}),
    "sin_phase": ("sin_phase", _CLOCK | {"columns": ("sin",)}),
}
_TRACKER_TERMS = ("actions", "base_ang_vel", "dof_pos", "dof_vel", "motion_command", "motion_ref_ori_b")
_NOT_OF_A_WALKER = ("base_lin_vel", "motion_command", "motion_ref_ori_b", "motion_ref_pos_b")


class _KnownRobot(NamedTuple):
    """What holosoma's controller uses for a walking policy of one robot."""

    joints: set[str]  # some that only this robot has
    pose: dict[str, float]
    scales: dict[str, float]


_KNOWN_JOINT_COUNT = 29
_KNOWN_ROBOTS = (
    _KnownRobot(
        joints=set(map(str, TABLES["g1"])),
        pose={
            "*": 0.0,
            "*_hip_pitch_joint": -0.312,
            "*_knee_joint": 0.669,
            "*_ankle_pitch_joint": -0.363,
            "*_shoulder_pitch_joint": 0.2,
            "left_shoulder_roll_joint": 0.2,
            "right_shoulder_roll_joint": -0.2,
            "*_elbow_joint": 0.6,
        },
        scales={"base_ang_vel": 0.25, "dof_vel": 0.05},
    ),
    _KnownRobot(  # Booster's T1
        joints={"AAHead_yaw", "Waist", "Left_Hand_Roll", "Right_Knee_Pitch"},
        pose={
            "*": 0.0,
            "*_Shoulder_Pitch": 0.2,
            "Left_Shoulder_Roll": -1.35,
            "Right_Shoulder_Roll": 1.35,
            "Left_Elbow_Yaw": -0.5,
            "Right_Elbow_Yaw": 0.5,
            "*_Hip_Pitch": -0.2,
            "*_Knee_Pitch": 0.4,
            "*_Ankle_Pitch": -0.25,
        },
        scales={"dof_vel": 0.1},
    ),
)
_USUAL_POLICY_DT_S = 0.02
_USUAL_ACTION = {"scale": 0.25, "raw_clip": (-100.0, 100.0)}
_USUAL_GAIT_PERIOD_S = 1.0


class _CommandRanges(OpenRecord):
    lin_vel_x: Range
    lin_vel_y: Range
    ang_vel_yaw: Range


class _Metadata(OpenRecord):
    dof_names: JointNames
    kp: Gains
    kd: Gains
    command_ranges: _CommandRanges | None = None


class _Term(OpenRecord):
    HARMLESS = ("noise",)

    func: str
    params: dict[str, Any] | None = None
    scale: Numbers = 1.0
    clip: Bounds | None = None


class _Group(OpenRecord):
    HARMLESS = ("concatenate", "enable_noise")

    terms: Annotated[dict[str, _Term], Field(min_length=1, max_length=MAX_TERMS)]
    history_length: Steps = 1


class _Control(OpenRecord):
    HARMLESS = ("stiffness", "damping", "clip_torques")  # the entries kp and kd hold the gains by joint

    control_type: str = "P"
    action_scale: Number
    action_clip_value: Positive
    clip_actions: bool
    action_scales_by_effort_limit_over_p_gain: bool = False


class _InitialState(OpenRecord):
    default_joint_angles: dict[str, Number]


class _Robot(OpenRecord):
    init_state: _InitialState
    control: _Control
    dof_effort_limit_list: list[Positive]


class _Timing(OpenRecord):
    fps: Positive
    control_decimation: Decimation


def _recognises(entries: dict[str, Any]) -> bool:
    return {"dof_names", "kp"} <= entries.keys()


def _with_period(fields: dict[str, Any], period: Any) -> dict[str, Any]:
    return fields | {"period": period} if fields["kind"] == "gait_phase" else dict(fields)


def _add_known_robot(parts: DraftParts, robot: _KnownRobot) -> None:
    terms = {}
    for function, (name, fields) in _TERMS.items():
        if function not in _NOT_OF_A_WALKER:
            terms[name] = _with_period(fields, _USUAL_GAIT_PERIOD_S) | {"scale": robot.scales.get(function, 1.0)}
            parts.sources |= {f"terms.{name}.{key}": Source.INFERRED for key in terms[name]}
    parts.fields |= {"policy_dt": _USUAL_POLICY_DT_S, "default_pose": robot.pose, "terms": terms}
    parts.fields["action"] = dict(_USUAL_ACTION)
    parts.sources |= dict.fromkeys(("policy_dt", "default_pose", "action.scale", "action.raw_clip"), Source.INFERRED)


def _add_known_tracker(parts: DraftParts, robot: _KnownRobot) -> None:
    """The controller scales neither a tracker's terms nor its action."""
    _add_known_robot(parts, robot)
    terms = dict(_TERMS[function] for function in _TRACKER_TERMS)
    parts.fields["terms"] = {name: fields | {"scale": 1.0} for name, fields in terms.items()}
    parts.fields["action"]["scale"] = 1.0
    parts.sources |= {f"terms.{name}.{key}": Source.INFERRED for name in terms for key in ("kind", "scale")}


def _add_experiment_terms(parts: DraftParts, experiment: Any, where: str) -> None:
    path = f"observation.groups.{_ACTOR_GROUP}"
    entries = lookup(experiment, path)
    group = validate(_Group, entries, f"{where}.{path}", ".")
    period = lookup(experiment, "command.setup_terms.locomotion_gait.params.gait_period")
    terms: dict[str, Any] = {}
    for key, term in sorted(group.terms.items()):
        stated = {"scale": term.scale, "clip": term.clip, "history": max(group.history_length, 1)}
        function = term.func.rpartition(":")[2]
        if function in _TERMS and not term.params:
            name, fields = _TERMS[function]
            terms[free_name(terms, name, key)] = _with_period(fields, period) | stated
        else:
            name = free_name(terms, key)
            terms[name] = stated
            parts.gaps[f"terms.{name}"] = f"{path}.terms.{key}: gkjax has no term for {term.func:.120}"
    history = {"layout": "term_major", "order": "oldest_first", "fill": "zeros"}
    parts.fields |= {"terms": terms, "scale_first": True, "history": history}
    anchor = listed(lookup(experiment, "command.setup_terms.motion_command.params.motion_config.body_name_ref"))
    if anchor and anchor[0] and any(term.get("kind") in MOTION_KINDS for term in terms.values()):
        parts.fields["motion"] = {"anchor": anchor[0]}
    parts.add_notes(unknown_key_notes(unread_keys(group, entries, f"{path}.")))


def _add_experiment(parts: DraftParts, text: str, where: str) -> None:
    try:
        experiment = json.loads(text)
    except (ValueError, RecursionError):
        raise InvalidInput(f"{where}: not JSON; export the policy again") from None
    robot = validate(_Robot, lookup(experiment, "robot"), f"{where}.robot", ".")
    timing = validate(_Timing, lookup(experiment, "simulator.config.sim"), f"{where}.simulator.config.sim", ".")
    control = robot.control
    if control.control_type != "P":
        raise Unsupported(f"{where}.robot.control.control_type: gkjax reads only P, for positions; write a contract")
    joints = parts.fields["joints"]
    limits = spread(robot.dof_effort_limit_list, len(joints), f"{where}.robot.dof_effort_limit_list")
    scale = [control.action_scale] * len(joints)
    if control.action_scales_by_effort_limit_over_p_gain:
        scale = [control.action_scale * limit / kp if kp else 0.0 for limit, kp in zip(limits, parts.fields["kp"])]
    bounds = (-control.action_clip_value, control.action_clip_value)
    parts.fields |= {
        "policy_dt": policy_period(1 / timing.fps, timing.control_decimation, f"{where}.simulator.config.sim"),
        "default_pose": robot.init_state.default_joint_angles,
        "effort_limit": limits,
        "action": {"scale": scale, "raw_clip": bounds if control.clip_actions else None},
    }
    parts.add_notes(unknown_key_notes(unread_keys(control, experiment["robot"]["control"], "control.")))
    _add_experiment_terms(parts, experiment, where)


def _read(entries: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    values = {}
    for key in _Metadata.model_fields:
        if key in entries:
            values[key] = parse_yaml(entry_text(entries, key, origin).encode(), f"{origin}: {key}", "entry")
    metadata = validate(_Metadata, values, origin)

    joints = distinct(list(metadata.dof_names), "joint", f"{origin}: dof_names")
    parts = DraftParts()
    parts.fields = {
        "joints": joints,
        "kp": spread(metadata.kp, len(joints), f"{origin}: kp"),
        "kd": spread(metadata.kd, len(joints), f"{origin}: kd"),
        "notes": unknown_key_notes(entries, (*_Metadata.model_fields, *_HARMLESS_ENTRIES, _EXPERIMENT)),
    }
    ranges = metadata.command_ranges
    if ranges:
        trained = {"vx": ranges.lin_vel_x, "vy": ranges.lin_vel_y, "wz": ranges.ang_vel_yaw}
        parts.fields["commands"] = {"trained": trained}

    known = [robot for robot in _KNOWN_ROBOTS if len(joints) == _KNOWN_JOINT_COUNT and robot.joints <= set(joints)]
    if _EXPERIMENT in entries:
        _add_experiment(parts, entries[_EXPERIMENT], f"{origin}: {_EXPERIMENT}")
    elif known and ranges:
        _add_known_robot(parts, known[0])
    elif known and "ref_quat_xyzw" in output_names(str(origin)):  # it holds a clip, so it is a motion tracker
        _add_known_tracker(parts, known[0])
    else:
        return blank_draft(origin, "holosoma's metadata does not hold them", parts.fields)
    return draft_of(parts.fields, origin, parts.sources, parts.gaps)


FORMAT = ConfigFormat("an ONNX export of holosoma", _recognises, _read)
