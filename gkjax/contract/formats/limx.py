"""The params.yaml of LimX's TRON1 controllers, for point feet, flat soles and wheels.

The policy comes in two files. The encoder takes a history of frames, and the actor takes the encoder's output, the
newest frame and the command. A frame holds gyro, gravity, joint positions, joint velocities and the last action, and on
a robot that steps also a clock and four numbers that describe the gait. That layout is in the controllers' code.
"""

from typing import Annotated, Any

from pydantic import Field

from gkjax.contract.compare import by_joint
from gkjax.contract.draft import ContractDraft, draft_of
from gkjax.contract.formats.common import (
    ConfigFormat,
    Decimation,
    DraftParts,
    OpenRecord,
    distinct,
    policy_period,
    unknown_key_notes,
    unread_keys,
    write_one_value,
)
from gkjax.contract.model import Contract, Source, split_term_path
from gkjax.contract.naming import Naming
from gkjax.contract.terms import JointNames, Steps
from gkjax.core.errors import InvalidInput
from gkjax.core.schema import Count, NonNegative, Number, Positive, validate

_TOP_KEY = "PointfootCfg"  # whatever the feet are
_PAST = "past_"  # the names of the encoder's terms start with this
_CLOCK_STEP_S = 0.02  # the controllers advance the clock by this much, whatever their rate
_JOINTS_IN_A_LONG_LEG = 4  # the fourth is an ankle or a wheel
_SCALE_KEYS = {"base_ang_vel": "ang_vel", "joint_pos_rel": "dof_pos", "joint_vel_rel": "dof_vel"}
_COMMAND_KEYS = ("lin_vel_x", "lin_vel_y", "ang_vel_yaw")


class _InitialState(OpenRecord):
    default_joint_angle: dict[str, Number]


class _Control(OpenRecord):
    HARMLESS = ("encoder_normalize",)  # no controller reads it

    stiffness: NonNegative
    damping: NonNegative
    action_scale_pos: Number
    decimation: Decimation
    user_torque_limit: Positive
    ankle_joint_damping: NonNegative | None = None
    ankle_joint_torque_limit: Positive | None = None
    wheel_joint_damping: NonNegative | None = None
    wheel_joint_torque_limit: Positive | None = None


class _Clips(OpenRecord):
    clip_observations: Positive
    clip_actions: Positive


class _Scales(OpenRecord):
    HARMLESS = ("lin_vel",)

    ang_vel: Number
    dof_pos: Number
    dof_vel: Number


class _Normalization(OpenRecord):
    HARMLESS = ("encoder_normalize",)

    clip_scales: _Clips
    obs_scales: _Scales


class _Sizes(OpenRecord):
    HARMLESS = ("actions_size", "encoder_output_size")

    observations_size: Count
    commands_size: Annotated[Count, Field(ge=3, le=16)]
    obs_history_length: Annotated[Steps, Field(ge=1)]
    jointpos_idxs: list[Count] | None = None


class _Gait(OpenRecord):
    frequencies: Annotated[Positive, Field(ge=0.01)] = 2.0
    swing_height: Number = 0.1


class _CommandScales(OpenRecord):
    lin_vel_x: Number
    lin_vel_y: Number
    ang_vel_yaw: Number


class _Params(OpenRecord):
    HARMLESS = ("stand_mode",)

    loop_frequency: Positive
    joint_names: JointNames
    init_state: _InitialState
    control: _Control
    normalization: _Normalization
    size: _Sizes
    gait: _Gait = _Gait()
    imu_orientation_offset: dict[str, Number] = Field(default_factory=dict)
    user_cmd_scales: _CommandScales


def _recognises(data: dict[str, Any]) -> bool:
    return _TOP_KEY in data


def _leg_ends(names: Any) -> list[str]:
    """Return the joints that are ankles or wheels, on a robot that has those."""
    return list(names[_JOINTS_IN_A_LONG_LEG - 1 :: _JOINTS_IN_A_LONG_LEG])


def _motor_fields(params: _Params, where: str) -> dict[str, Any]:
    """Return the per-joint fields by joint name. A wheel's speed is its action times its damping."""
    control = params.control
    pose = params.init_state.default_joint_angle
    for joint in params.joint_names:
        if joint not in pose:
            raise InvalidInput(f"{where}.init_state.default_joint_angle.{joint}: missing; add it")
    kp = dict.fromkeys(params.joint_names, control.stiffness)
    kd = dict.fromkeys(params.joint_names, control.damping)
    limit = dict.fromkeys(params.joint_names, control.user_torque_limit)
    scale = dict.fromkeys(params.joint_names, control.action_scale_pos)
    wheels = []
    for joint in _leg_ends(params.joint_names):
        if control.wheel_joint_damping is not None:
            wheels.append(joint)
            kp[joint] = 0.0
            kd[joint] = control.wheel_joint_damping
            scale[joint] = control.wheel_joint_damping
            limit[joint] = control.wheel_joint_torque_limit or limit[joint]
        elif control.ankle_joint_damping is not None:
            kd[joint] = control.ankle_joint_damping
            limit[joint] = control.ankle_joint_torque_limit or limit[joint]
    clip = params.normalization.clip_scales.clip_actions
    return {
        "default_pose": {joint: pose[joint] for joint in params.joint_names},
        "kp": kp,
        "kd": kd,
        "effort_limit": limit,
        "action": {"scale": scale, "raw_clip": (-clip, clip), "velocity_joints": wheels or None},
    }


def _steps_in_a_cycle(hertz: float) -> int:
    """The controllers set the clock to zero once it is past 1, so a cycle takes a whole number of steps."""
    steps = 0
    clock = 0.0
    while clock <= 1:
        clock += _CLOCK_STEP_S * hertz
        steps += 1
    return steps


def _frame(params: _Params, joints: list[str], policy_dt: float, where: str) -> tuple[dict[str, Any], int]:
    """Return the terms of one frame, and its width."""
    scales = params.normalization.obs_scales
    places = params.size.jointpos_idxs
    if places is not None and (not places or max(places) >= len(joints)):
        raise InvalidInput(f"{where}.size.jointpos_idxs: should list places from 0 to {len(joints) - 1}")
    measured = [joint for joint in joints if places is None or params.joint_names.index(joint) in places]
    frame: dict[str, Any] = {
        "base_ang_vel": {"scale": scales.ang_vel},
        "projected_gravity": {"scale": 1.0},
        "joint_pos_rel": {"scale": scales.dof_pos, "joints": None if measured == joints else measured},
        "joint_vel_rel": {"scale": scales.dof_vel},
        "last_action": {"scale": 1.0},
    }
    width = 6 + len(measured) + 2 * len(joints)
    if params.control.wheel_joint_damping is None:
        gait = params.gait
        frame["gait_phase"] = {"scale": 1.0, "period": round(policy_dt * _steps_in_a_cycle(gait.frequencies), 12)}
        # The frequency, the phase between the legs, the share of stance and the height of the swing.
        frame["gait"] = {"kind": "constant", "scale": 1.0, "value": [gait.frequencies, 0.5, 0.5, gait.swing_height]}
        width += 6
    return frame, width


def _add_terms(parts: DraftParts, params: _Params, where: str) -> None:
    frame, width = _frame(params, parts.fields["joints"], parts.fields["policy_dt"], where)
    if width != params.size.observations_size:
        parts.gaps["terms"] = (
            f"observations_size is {params.size.observations_size} where LimX's layout gives {width}, "
            "so the terms are in your own controller"
        )
        return
    bound = params.normalization.clip_scales.clip_observations
    actor = {"group": "after_latent", "history": 1, "clip": None}
    encoder = {"group": "encoder", "history": params.size.obs_history_length, "clip": None}
    terms = {name: {"kind": name, **term, **actor, "clip": (-bound, bound)} for name, term in frame.items()}
    terms["velocity_commands"] = {"scale": [getattr(params.user_cmd_scales, key) for key in _COMMAND_KEYS], **actor}
    if params.size.commands_size > len(_COMMAND_KEYS):
        unused = [0.0] * (params.size.commands_size - len(_COMMAND_KEYS))
        terms["other_commands"] = {"kind": "constant", "scale": 1.0, "value": unused, **actor}
    terms |= {_PAST + name: {"kind": name, **term, **encoder} for name, term in frame.items()}
    history = {"layout": "frame_major", "order": "oldest_first", "fill": "repeat_first"}
    parts.fields |= {"terms": terms, "scale_first": True, "history": history}


def _read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    """A policy from Isaac Gym takes the joints in the file's order. Only the user can say that it has another."""
    where = f"{origin}: {_TOP_KEY}"
    params = validate(_Params, data[_TOP_KEY], where, ".")
    joints = distinct(list(params.joint_names), "joint", f"{where}.joint_names")
    source = Source.INFERRED
    if sorted(naming.order) == sorted(joints):
        joints = list(naming.order)
        source = naming.order_source
    elif naming.order and naming.order_source == Source.USER:
        raise InvalidInput(f"set.joints: should list each of the joint_names of {origin} once")

    parts = DraftParts({"joints": joints, **_motor_fields(params, where)}, {"joints": source})
    step = 1 / params.loop_frequency
    parts.fields["policy_dt"] = policy_period(step, params.control.decimation, f"{where}.control.decimation")
    notes = unknown_key_notes(unread_keys(params, data[_TOP_KEY]))
    if any(params.imu_orientation_offset.values()):
        notes.append("imu_orientation_offset corrects how the real IMU is mounted, and the simulated one is level")
    parts.fields["notes"] = notes
    _add_terms(parts, params, where)
    return draft_of(parts.fields, origin, parts.sources, parts.gaps)


def _write_gains(section: dict[str, Any], field: str, wanted: Contract) -> None:
    control = section["control"]
    values = by_joint(wanted, field)
    end_key = next((key for key in ("wheel_joint_damping", "ankle_joint_damping") if key in control), None)
    ends = _leg_ends(section["joint_names"]) if end_key else []
    key = {"kp": "stiffness", "kd": "damping", "action.scale": "action_scale_pos"}[field]
    write_one_value(control, key, [value for joint, value in values.items() if joint not in ends])
    if field == "kd" and end_key:
        write_one_value(control, end_key, [values[joint] for joint in ends])


def _write(data: dict[str, Any], field: str, current: Contract, wanted: Contract) -> None:
    """One scale serves the encoder and the actor, so a change to only one of their terms does not read back."""
    section = data[_TOP_KEY]
    term, key = split_term_path(field)
    if field in ("kp", "kd", "action.scale"):
        _write_gains(section, field, wanted)
    elif field == "default_pose":
        section["init_state"]["default_joint_angle"].update(by_joint(wanted, field))
    elif field == "policy_dt":
        section["control"]["decimation"] = round(wanted.policy_dt * float(section["loop_frequency"]))
    elif term == "velocity_commands" and key == "scale":
        section["user_cmd_scales"].update(zip(_COMMAND_KEYS, wanted.terms[term].scale))
    elif term in _SCALE_KEYS and key == "scale":
        write_one_value(section["normalization"]["obs_scales"], _SCALE_KEYS[term], wanted.terms[term].scale)


FORMAT = ConfigFormat("a LimX params.yaml", _recognises, _read, _write, derives_policy_order=True)
