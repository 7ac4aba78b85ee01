"""booster_gym's two configs: the one that runs on the robot, and the one for training.

Neither names a joint or lays out the observation. That is in the project's scripts: gravity, gyro, command, the cosine
and sine of a clock, joint positions, joint velocities and the last action, which is kept after its clip.

The deploy config lists every motor, and the policy drives the last of them. The training config gives each value for a
part of a joint's name, and its MuJoCo script takes the joints in the order of the scene's actuators.
"""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field

from gkjax.contract.compare import by_joint
from gkjax.contract.draft import PER_JOINT_GAPS, ContractDraft, draft_of
from gkjax.contract.formats.common import (
    ConfigFormat,
    Decimation,
    DraftParts,
    OpenRecord,
    policy_period,
    spread,
    unknown_key_notes,
    unread_keys,
    write_one_value,
)
from gkjax.contract.model import Contract, Period, Source, split_term_path
from gkjax.contract.naming import Naming, scene_order_names
from gkjax.contract.terms import MAX_JOINTS
from gkjax.core.errors import InvalidInput
from gkjax.core.schema import Count, NonNegative, Number, Positive, Range, validate

_STANDING_BELOW = 1e-5  # the norm of the command under which the clock is zero
_COLUMNS_BESIDE_JOINTS = 11
_SCALE_KEYS = {
    "projected_gravity": "gravity",
    "base_ang_vel": "ang_vel",
    "joint_pos_rel": "dof_pos",
    "joint_vel_rel": "dof_vel",
}
_DEPLOY_LISTS = {"kp": "stiffness", "kd": "damping", "default_pose": "default_qpos", "effort_limit": "torque_limit"}
# The section and the key of each mapping by parts of names, in the training config.
_TRAINING_TABLES = {
    "kp": ("control", "stiffness"),
    "kd": ("control", "damping"),
    "default_pose": ("init_state", "default_joint_angles"),
}
_SMOOTHING_NOTE = "Booster's controller also ramps the command by 1 m/s a second, and smooths the targets over 10 ms"
_NO_NAMES = "the file holds only parts of the joints' names (give scene= or set.joints=[...])"

_Actions = Annotated[Count, Field(ge=1, le=MAX_JOINTS)]


class _Normalization(OpenRecord):
    HARMLESS = ("filter_weight", "push_force", "push_torque")  # for the rewards and the critic

    gravity: Number
    lin_vel: Number
    ang_vel: Number
    dof_pos: Number
    dof_vel: Number
    clip_actions: Positive


class _Control(OpenRecord):
    action_scale: Number
    decimation: Decimation


class _Motors(OpenRecord):
    dt: Period
    stiffness: Annotated[list[NonNegative], Field(max_length=MAX_JOINTS)]
    damping: list[NonNegative]
    default_qpos: list[Number]
    torque_limit: list[Positive]


class _Sizes(OpenRecord):
    HARMLESS = ("num_envs", "num_privileged_obs", "env_spacing", "policy_path")

    num_actions: _Actions
    num_observations: Count


class _DeployedPolicy(_Sizes):
    gait_frequency: Positive
    normalization: _Normalization
    control: _Control


class _Deploy(OpenRecord):
    HARMLESS = ("mech", "prepare")  # how the ankles get the same torque, and the pose before the policy starts

    common: _Motors
    policy: _DeployedPolicy


class _TrainingControl(_Control):
    stiffness: dict[str, NonNegative]
    damping: dict[str, NonNegative]


class _InitialState(OpenRecord):
    HARMLESS = ("pos", "rot", "lin_vel", "ang_vel")

    default_joint_angles: dict[str, Number]


class _Commands(OpenRecord):
    lin_vel_x: Range
    lin_vel_y: Range
    ang_vel_yaw: Range
    gait_frequency: tuple[Positive, Positive]


class _Sim(OpenRecord):
    dt: Period


class _Training(OpenRecord):
    HARMLESS = ("basic", "runner", "viewer", "algorithm", "asset", "terrain", "noise", "randomization", "rewards")

    env: _Sizes
    sim: _Sim
    init_state: _InitialState
    control: _TrainingControl
    commands: _Commands
    normalization: _Normalization


def _add_policy(parts: DraftParts, sizes: _Sizes, scales: _Normalization, action_scale: float, hertz: float) -> None:
    """Add the terms and the action. The policy drives the last of the joints that `parts` holds."""
    joints = parts.fields["joints"]
    legs = joints[-sizes.num_actions :] if len(joints) > sizes.num_actions else None
    clip = (-scales.clip_actions, scales.clip_actions)
    parts.fields["action"] = {"scale": action_scale, "raw_clip": clip, "joints": legs}
    usual_width = _COLUMNS_BESIDE_JOINTS + 3 * sizes.num_actions
    if sizes.num_observations != usual_width:
        parts.gaps["terms"] = (
            f"num_observations is {sizes.num_observations} where booster_gym's layout gives {usual_width}, "
            "so the terms are in your own script"
        )
        return
    clock = {"period": 1 / hertz, "columns": ("cos", "sin"), "read_first": True, "zero_below": _STANDING_BELOW}
    parts.fields["terms"] = {
        "projected_gravity": {"scale": scales.gravity},
        "base_ang_vel": {"scale": scales.ang_vel},
        "velocity_commands": {"scale": [scales.lin_vel, scales.lin_vel, scales.ang_vel]},
        "gait_phase": {"scale": 1.0, **clock},
        "joint_pos_rel": {"scale": scales.dof_pos, "joints": legs},
        "joint_vel_rel": {"scale": scales.dof_vel, "joints": legs},
        "last_action": {"scale": 1.0},
    }
    for term in parts.fields["terms"].values():
        term |= {"clip": None, "history": 1}


def _read_deploy(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    """A scene may have every motor, and the others are then held. Otherwise it has only the policy's."""
    config = validate(_Deploy, data, origin)
    policy = config.policy
    motors = len(config.common.stiffness)
    if motors < policy.num_actions:
        raise InvalidInput(f"{origin}: common.stiffness: {motors} values for {policy.num_actions} actions; add more")
    count = motors if len(naming.order or naming.joints) == motors else policy.num_actions
    joints, source = scene_order_names(count, f"{origin}: policy.num_actions", naming)
    parts = DraftParts({"joints": joints}, {"joints": Source.INFERRED if source == Source.FILE else source})
    for field, key in _DEPLOY_LISTS.items():
        parts.fields[field] = spread(getattr(config.common, key), motors, f"{origin}: common.{key}")[-count:]
    where = f"{origin}: policy.control.decimation"
    parts.fields["policy_dt"] = policy_period(config.common.dt, policy.control.decimation, where)
    parts.fields["notes"] = [_SMOOTHING_NOTE, *unknown_key_notes(unread_keys(config, data))]
    _add_policy(parts, policy, policy.normalization, policy.control.action_scale, policy.gait_frequency)
    return draft_of(parts.fields, origin, parts.sources, parts.gaps)


def _key_of_joint(table: Mapping[str, Any], joint: str) -> str:
    """Return the last key that is a part of the joint's name, or else `default`."""
    return next((key for key in reversed(list(table)) if key in joint), "default")


def _by_name_part(table: Mapping[str, float], joints: Sequence[str], where: str) -> list[float]:
    for joint in joints:
        if _key_of_joint(table, joint) not in table:
            raise InvalidInput(f"{where}: no key is a part of the name {joint}; give the scene of asset.mujoco_file")
    return [table[_key_of_joint(table, joint)] for joint in joints]


def _read_training(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    config = validate(_Training, data, origin)
    commands = config.commands
    # The rest of these two sections sets up the simulator and the curriculum.
    unread = [key for key in unread_keys(config, data) if not key.startswith(("sim.", "commands."))]
    parts = DraftParts()
    parts.fields = {
        "policy_dt": policy_period(config.sim.dt, config.control.decimation, f"{origin}: control.decimation"),
        "sim_dt": config.sim.dt,
        "drive": "explicit_zoh",
        "commands": {"trained": {"vx": commands.lin_vel_x, "vy": commands.lin_vel_y, "wz": commands.ang_vel_yaw}},
        "notes": unknown_key_notes(unread),
    }
    joints, source = scene_order_names(config.env.num_actions, f"{origin}: env.num_actions", naming)
    if source == Source.UNKNOWN:
        parts.gaps = dict.fromkeys(("joints", *PER_JOINT_GAPS, "terms"), _NO_NAMES)
        return draft_of(parts.fields, origin, parts.sources, parts.gaps)

    parts.fields["joints"] = joints
    parts.sources = {"joints": source, "terms.gait_phase.period": Source.INFERRED}
    for field, (section, key) in _TRAINING_TABLES.items():
        parts.fields[field] = _by_name_part(
            getattr(getattr(config, section), key), joints, f"{origin}: {section}.{key}"
        )
    hertz = sum(commands.gait_frequency) / 2  # training draws one, and the MuJoCo script takes the middle
    _add_policy(parts, config.env, config.normalization, config.control.action_scale, hertz)
    return draft_of(parts.fields, origin, parts.sources, parts.gaps)


def _write_shared(section: dict[str, Any], step: float, field: str, wanted: Contract) -> None:
    """Write a field into the `control` and `normalization` that a section of either config holds."""
    term, key = split_term_path(field)
    if field == "policy_dt":
        section["control"]["decimation"] = round(wanted.policy_dt / step)
    elif field == "action.scale":
        scales = by_joint(wanted, field)
        write_one_value(section["control"], "action_scale", [scales[joint] for joint in wanted.action_joints])
    elif field == "action.raw_clip" and wanted.action.raw_clip:
        section["normalization"]["clip_actions"] = wanted.action.raw_clip[1]
    elif term == "velocity_commands" and key == "scale":
        write_one_value(section["normalization"], "lin_vel", wanted.terms[term].scale[:2])
    elif term in _SCALE_KEYS and key == "scale":
        write_one_value(section["normalization"], _SCALE_KEYS[term], wanted.terms[term].scale)


def _write_deploy(data: dict[str, Any], field: str, current: Contract, wanted: Contract) -> None:
    period = wanted.terms["gait_phase"].period
    if field in _DEPLOY_LISTS:
        values = by_joint(wanted, field)
        data["common"][_DEPLOY_LISTS[field]][-len(current.joints) :] = [values[joint] for joint in current.joints]
    elif field == "terms.gait_phase.period" and period:
        data["policy"]["gait_frequency"] = 1 / period
    else:
        _write_shared(data["policy"], float(data["common"]["dt"]), field, wanted)


def _write_training(data: dict[str, Any], field: str, current: Contract, wanted: Contract) -> None:
    if field not in _TRAINING_TABLES:
        _write_shared(data, float(data["sim"]["dt"]), field, wanted)
        return
    section, key = _TRAINING_TABLES[field]
    table = data[section][key]
    values = by_joint(wanted, field)
    for part in list(table):
        write_one_value(table, part, [value for joint, value in values.items() if _key_of_joint(table, joint) == part])


def _is_deploy(data: dict[str, Any]) -> bool:
    return isinstance(data.get("common"), dict) and "policy" in data


def _is_training(data: dict[str, Any]) -> bool:
    return {"basic", "control", "normalization"} <= data.keys()


DEPLOY_FORMAT = ConfigFormat("a booster_gym deploy config", _is_deploy, _read_deploy, _write_deploy)
TRAINING_FORMAT = ConfigFormat("a booster_gym training config", _is_training, _read_training, _write_training)
