"""unitree_rl_gym's two kinds of config.

The one for MuJoCo lists the joints in the order of its scene. The one for the robot lists SDK slots, and also holds the
arms and the waist at fixed targets. The observation's layout and its clock are in that project's scripts, so the file
gives only their scales, and only numbers can be written back.
"""

from typing import Annotated, Any

from pydantic import Field

from gkjax.contract.compare import by_joint
from gkjax.contract.draft import ContractDraft, draft_of
from gkjax.contract.formats.common import (
    ConfigFormat,
    Decimation,
    DraftParts,
    Gains,
    Numbers,
    OpenRecord,
    distinct,
    in_written_form,
    policy_period,
    spread,
    unknown_key_notes,
)
from gkjax.contract.model import Contract, Period, Source, split_term_path
from gkjax.contract.naming import NamedJoints, Naming, scene_order_names, slot_names, table_of
from gkjax.contract.terms import JOINT_KINDS, MAX_JOINTS, TERM_WIDTHS, JointNames
from gkjax.core import names
from gkjax.core.errors import InvalidInput
from gkjax.core.schema import Count, validate

CLOCK_PERIOD_S = 0.8
_CLOCK_WIDTH = 2

# The terms from left to right, each with the key that holds its scale. The clock follows them.
SCALES = {
    "base_ang_vel": "ang_vel_scale",
    "projected_gravity": None,
    "velocity_commands": "cmd_scale",
    "joint_pos_rel": "dof_pos_scale",
    "joint_vel_rel": "dof_vel_scale",
    "last_action": None,
}
# For each per-joint field, the key of its list for the legs, and that of its list for the arms and the waist.
LISTS = {
    "kp": ("kps", "arm_waist_kps"),
    "kd": ("kds", "arm_waist_kds"),
    "default_pose": ("default_angles", "arm_waist_target"),
}
# These keys have no bearing on the contract. Where the IMU is in the torso, the script converts it to the pelvis.
_HARMLESS_KEYS = (
    *("policy_path", "xml_path", "simulation_duration", "cmd_init", "weak_motor", "lin_vel_scale"),
    *("msg_type", "imu_type", "lowcmd_topic", "lowstate_topic"),
)

_Slots = Annotated[list[Count], Field(max_length=MAX_JOINTS)]


class _Config(OpenRecord):
    num_actions: Annotated[Count, Field(ge=1, le=MAX_JOINTS)]
    num_obs: Count
    kps: Gains
    kds: Gains
    default_angles: Numbers
    action_scale: Numbers
    ang_vel_scale: Numbers
    cmd_scale: Numbers
    dof_pos_scale: Numbers
    dof_vel_scale: Numbers
    max_cmd: Gains | None = None


class _MujocoConfig(_Config):
    simulation_dt: Period
    control_decimation: Decimation
    mujoco_joint_names: JointNames | None = None  # go2_rl_gym adds the order of the lists, and that of the policy
    model_joint_names: JointNames | None = None


class _RobotConfig(_Config):
    control_dt: Period
    leg_joint2motor_idx: _Slots
    arm_waist_joint2motor_idx: _Slots = Field(default_factory=list)
    arm_waist_kps: Gains = Field(default_factory=list)
    arm_waist_kds: Gains = Field(default_factory=list)
    arm_waist_target: Numbers = Field(default_factory=list)


def _recognises(data: dict[str, Any]) -> bool:
    return len(data.keys() & {"kps", "kds", "default_angles"}) > 1


def _mujoco_joints_and_timing(config: _MujocoConfig, origin: object, naming: Naming) -> DraftParts:
    joints, source = scene_order_names(config.num_actions, f"{origin}: num_actions", naming)
    if config.mujoco_joint_names and source.assumed:
        joints = spread(list(config.mujoco_joint_names), config.num_actions, f"{origin}: mujoco_joint_names")
        source = Source.FILE
    policy_dt = policy_period(config.simulation_dt, config.control_decimation, f"{origin}: control_decimation")
    fields = {"joints": joints, "policy_dt": policy_dt, "sim_dt": config.simulation_dt, "drive": "explicit_zoh"}
    return DraftParts(fields, {"joints": source})


def _policy_order(config: _Config, joints: list[str], origin: object) -> list[str] | None:
    """Return the joints that the policy drives, in its order, or None if those are all of `joints` as they are."""
    legs = joints[: config.num_actions]
    if isinstance(config, _MujocoConfig) and config.mujoco_joint_names and config.model_joint_names:
        listed = spread(list(config.mujoco_joint_names), len(legs), f"{origin}: mujoco_joint_names")
        if sorted(config.model_joint_names) != sorted(listed):
            raise InvalidInput(f"{origin}: model_joint_names: should list each of mujoco_joint_names once")
        legs = [legs[listed.index(name)] for name in config.model_joint_names]
    return None if legs == joints else legs


def _slot_names(slots: list[int], leg_count: int, where: str, naming: Naming) -> NamedJoints:
    """Without a table, a scene that has only the legs names only those. The other slots keep their numbers."""
    if len(naming.joints) != leg_count or len(naming.order) == len(slots) or table_of(naming):
        return slot_names(slots, where, naming)
    legs, source = slot_names(slots[:leg_count], where, naming)
    return NamedJoints(legs + [f"slot_{slot}" for slot in slots[leg_count:]], source)


def _robot_joints_and_timing(config: _RobotConfig, origin: object, naming: Naming) -> DraftParts:
    where = f"{origin}: leg_joint2motor_idx"
    slots = spread(config.leg_joint2motor_idx, config.num_actions, where) + config.arm_waist_joint2motor_idx
    distinct(slots, "slot", f"{where} and arm_waist_joint2motor_idx")
    joints, source = _slot_names(slots, config.num_actions, where, naming)
    return DraftParts({"joints": joints, "policy_dt": config.control_dt}, {"joints": source})


def _per_joint_fields(config: _Config, joints: list[str], naming: Naming, origin: object) -> dict[str, list[Any]]:
    """Return the joints and their lists, the legs first. An arm or waist joint that the scene lacks is left out."""
    leg_count = config.num_actions
    fields: dict[str, list[Any]] = {"joints": joints}
    for field, (legs_key, arms_key) in LISTS.items():
        of_legs = spread(getattr(config, legs_key), leg_count, f"{origin}: {legs_key}")
        of_arms = spread(getattr(config, arms_key, []), len(joints) - leg_count, f"{origin}: {arms_key}")
        fields[field] = of_legs + of_arms

    kept = []
    for index, joint in enumerate(joints):
        if index < leg_count or not naming.joints or names.find(joint, naming.joints) is not None:
            kept.append(index)
    return {field: [values[index] for index in kept] for field, values in fields.items()}


def _add_terms(parts: DraftParts, config: _Config, legs: list[str] | None, origin: object) -> None:
    """Add the script's own terms. `num_obs` tells whether a fork has dropped the clock, or has changed more."""
    terms: dict[str, Any] = {}
    width_without_clock = 0
    for kind, key in SCALES.items():
        width = TERM_WIDTHS[kind] or config.num_actions
        width_without_clock += width
        scale = spread(getattr(config, key), width, f"{origin}: {key}") if key else 1.0
        terms[kind] = {"scale": scale, "clip": None, "history": 1}
        if kind in JOINT_KINDS:
            terms[kind]["joints"] = legs
    parts.fields["terms"] = terms

    usual_width = width_without_clock + _CLOCK_WIDTH
    if config.num_obs == usual_width:
        terms["gait_phase"] = {"period": CLOCK_PERIOD_S, "clip": None, "history": 1}
        parts.sources["terms.gait_phase.period"] = Source.INFERRED
    elif config.num_obs == width_without_clock:
        parts.sources |= {f"terms.{kind}.kind": Source.INFERRED for kind in SCALES}
    else:
        parts.gaps["terms"] = (
            f"num_obs is {config.num_obs} where unitree_rl_gym's layout gives {usual_width}, "
            "so the terms are in your own script"
        )


def _read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    config: _Config
    if "control_dt" in data and "simulation_dt" not in data:
        config = validate(_RobotConfig, data, origin)
        parts = _robot_joints_and_timing(config, origin, naming)
    else:
        config = validate(_MujocoConfig, data, origin)
        parts = _mujoco_joints_and_timing(config, origin, naming)
    parts.fields |= _per_joint_fields(config, parts.fields["joints"], naming, origin)

    joints = parts.fields["joints"]
    if config.max_cmd is not None:
        largest = spread(config.max_cmd, 3, f"{origin}: max_cmd")
        parts.fields["commands"] = {"limits": {axis: (-top, top) for axis, top in zip(("vx", "vy", "wz"), largest)}}
    held_count = len(joints) - config.num_actions
    legs = _policy_order(config, joints, origin)
    scale = spread(config.action_scale, config.num_actions, f"{origin}: action_scale")
    parts.fields["action"] = {"scale": scale + [scale[0]] * held_count, "joints": legs, "clip": None, "relative": False}
    parts.fields["notes"] = unknown_key_notes(data, (*type(config).model_fields, *_HARMLESS_KEYS))
    _add_terms(parts, config, legs, origin)
    return draft_of(parts.fields, origin, parts.sources, parts.gaps)


def _write_list(data: dict[str, Any], field: str, current: Contract, wanted: Contract) -> None:
    values = by_joint(wanted, field)
    legs_key, arms_key = LISTS[field]
    legs = current.joints[: len(current.action_joints)]
    arms = current.joints[len(legs) :]
    data[legs_key] = [values[joint] for joint in legs]
    if arms and len(arms) == len(data.get("arm_waist_joint2motor_idx", ())):  # the scene has every one of them
        data[arms_key] = [values[joint] for joint in arms]


def _write_leg_order(data: dict[str, Any], current: Contract, wanted: Contract) -> None:
    """Only the config for the robot states an order, and a leg cannot change places with an arm."""
    legs = current.action_joints
    reordered = wanted.joints[: len(legs)]
    if "simulation_dt" not in data and set(reordered) == set(legs):
        slot_of_joint = dict(zip(legs, data["leg_joint2motor_idx"]))
        data["leg_joint2motor_idx"] = [slot_of_joint[joint] for joint in reordered]


def _write(data: dict[str, Any], field: str, current: Contract, wanted: Contract) -> None:
    term, key = split_term_path(field)
    if field in LISTS:
        _write_list(data, field, current, wanted)
    elif field == "joints":
        _write_leg_order(data, current, wanted)
    elif field == "policy_dt" and "simulation_dt" in data:
        data["control_decimation"] = round(wanted.policy_dt / float(data["simulation_dt"]))
    elif field == "policy_dt":
        data["control_dt"] = wanted.policy_dt
    elif field == "action.scale":
        scales = by_joint(wanted, field)
        legs = current.joints[: len(current.action_joints)]
        data["action_scale"] = in_written_form(data["action_scale"], [scales[joint] for joint in legs])
    elif term is not None and key == "scale":
        scale_key = SCALES.get(term)
        if scale_key:
            data[scale_key] = in_written_form(data[scale_key], list(wanted.terms[term].scale))


FORMAT = ConfigFormat("a unitree_rl_gym config", _recognises, _read, _write)
