"""unitree_rl_gym's configs: one for MuJoCo, in the scene's joint order, and one for the robot, with SDK slots.

The observation's layout and its clock are in that project's scripts, and the file gives only their scales.
"""

from typing import Annotated, Any

from pydantic import Field

from gkjax.contract.draft import ContractDraft, draft_of
from gkjax.contract.formats.common import Open, distinct, spread, unread
from gkjax.contract.model import MAX_JOINTS, Period, Source
from gkjax.contract.naming import Naming, scene_order_names, slot_names
from gkjax.core import names
from gkjax.core.errors import InvalidInput
from gkjax.core.schema import Count, NonNegative, Number, validate

CLOCK_PERIOD = 0.8
# The observation from left to right, with the key that holds each term's scale.
SCALES = {
    "base_ang_vel": "ang_vel_scale",
    "projected_gravity": None,
    "velocity_commands": "cmd_scale",
    "joint_pos_rel": "dof_pos_scale",
    "joint_vel_rel": "dof_vel_scale",
    "last_action": None,
}
LISTS = {"kp": ("kps", "arm_waist_kps"), "kd": ("kds", "arm_waist_kds")}
LISTS |= {"default_pose": ("default_angles", "arm_waist_target")}
_OF_THE_SCRIPT = ("policy_path", "xml_path", "simulation_duration", "cmd_init", "weak_motor")
_OF_THE_ROBOT = ("msg_type", "imu_type", "lowcmd_topic", "lowstate_topic")  # a torso's IMU is turned into the pelvis's

_Gains = list[NonNegative] | NonNegative
_Numbers = list[Number] | Number
_Slots = Annotated[list[Count], Field(max_length=MAX_JOINTS)]


class _Config(Open):
    num_actions: Annotated[Count, Field(ge=1, le=MAX_JOINTS)]
    num_obs: Count
    kps: _Gains
    kds: _Gains
    default_angles: _Numbers
    action_scale: _Numbers
    ang_vel_scale: _Numbers
    cmd_scale: _Numbers
    dof_pos_scale: _Numbers
    dof_vel_scale: _Numbers


class _InMujoco(_Config):
    simulation_dt: Period
    control_decimation: Annotated[Count, Field(ge=1, le=10_000)]


class _OnRobot(_Config):
    control_dt: Period
    leg_joint2motor_idx: _Slots
    arm_waist_joint2motor_idx: _Slots = Field(default_factory=list)
    arm_waist_kps: _Gains = Field(default_factory=list)
    arm_waist_kds: _Gains = Field(default_factory=list)
    arm_waist_target: _Numbers = Field(default_factory=list)
    max_cmd: _Gains | None = None


def recognises(data: dict[str, Any]) -> bool:
    return len(data.keys() & {"kps", "kds", "default_angles"}) > 1


def _in_mujoco(config: _InMujoco, origin: object, naming: Naming) -> tuple[dict[str, Any], Source]:
    joints, source = scene_order_names(config.num_actions, f"{origin}: num_actions", naming)
    policy_dt = round(config.simulation_dt * config.control_decimation, 12)
    return {"joints": joints, "policy_dt": policy_dt, "sim_dt": config.simulation_dt, "drive": "explicit_zoh"}, source


def _on_robot(config: _OnRobot, origin: object, naming: Naming) -> tuple[dict[str, Any], Source]:
    where = f"{origin}: leg_joint2motor_idx"
    slots = spread(config.leg_joint2motor_idx, config.num_actions, where) + config.arm_waist_joint2motor_idx
    joints, source = slot_names(distinct(slots, "slot", f"{where} and arm_waist_joint2motor_idx"), where, naming)
    plain: dict[str, Any] = {"joints": joints, "policy_dt": config.control_dt}
    if config.max_cmd is not None:
        tops = spread(config.max_cmd, 3, f"{origin}: max_cmd")
        plain["commands"] = {"limits": {axis: (-top, top) for axis, top in zip(("vx", "vy", "wz"), tops)}}
    return plain, source


def _terms(config: _Config, legs: list[str] | None, origin: object) -> dict[str, Any]:
    terms: dict[str, Any] = {}
    for kind, key in SCALES.items():
        width = config.num_actions if kind.startswith(("joint", "last")) else 3
        scale = spread(getattr(config, key), width, f"{origin}: {key}") if key else 1.0
        terms[kind] = {"scale": scale, "clip": None, "history": 1}
        terms[kind] |= {"joints": legs} if kind.startswith("joint") else {}
    return terms


def _per_joint(config: _Config, joints: list[str], naming: Naming, origin: object) -> dict[str, list[Any]]:
    """The legs' lists and then the arms'. A scene of the legs alone has no arms to hold."""
    count, plain = config.num_actions, {"joints": joints}
    for field, (legs, arms) in LISTS.items():
        plain[field] = spread(getattr(config, legs), count, f"{origin}: {legs}")
        plain[field] = plain[field] + spread(getattr(config, arms, []), len(joints) - count, f"{origin}: {arms}")
    there = [not naming.joints or names.find(joint, naming.joints) is not None for joint in joints]
    return {field: [v for i, v in enumerate(values) if i < count or there[i]] for field, values in plain.items()}


def read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    config: _Config
    if "control_dt" in data and "simulation_dt" not in data:
        plain, source = _on_robot(config := validate(_OnRobot, data, origin), origin, naming)
    else:
        plain, source = _in_mujoco(config := validate(_InMujoco, data, origin), origin, naming)
    if plain["policy_dt"] > 1:
        raise InvalidInput(f"{origin}: control_decimation: it gives a policy step of over 1 s; correct it")
    plain |= _per_joint(config, plain["joints"], naming, origin)
    count, held = config.num_actions, len(plain["joints"]) - config.num_actions
    legs = plain["joints"][:count] if held else None
    scale = spread(config.action_scale, count, f"{origin}: action_scale")
    plain["action"] = {"scale": scale + scale[:1] * held, "joints": legs, "clip": None, "relative": False}
    plain["notes"] = unread(data, (*type(config).model_fields, *_OF_THE_SCRIPT, *_OF_THE_ROBOT))
    plain["terms"], sources, gaps = _terms(config, legs, origin), {"joints": source}, {}
    if config.num_obs == 11 + 3 * count:
        plain["terms"]["gait_phase"] = {"period": CLOCK_PERIOD, "clip": None, "history": 1}
        sources["terms.gait_phase.period"] = Source.INFERRED
    elif config.num_obs == 9 + 3 * count:  # a fork's, without the clock
        sources |= {f"terms.{kind}.kind": Source.INFERRED for kind in SCALES}
    else:
        gaps["terms"] = (
            f"num_obs is {config.num_obs} where unitree_rl_gym's layout gives {11 + 3 * count}, "
            "so the terms are in your own script"
        )
    return draft_of(plain, origin, sources, gaps)
