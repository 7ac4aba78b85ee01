"""From an env.yaml to a contract."""

from collections.abc import Sequence
from typing import Any

from gkjax.contract.build import lookup
from gkjax.contract.draft import PER_JOINT_GAPS, ContractDraft, draft_of
from gkjax.contract.formats.actions import ActionTerm, joined
from gkjax.contract.formats.common import distinct
from gkjax.contract.formats.isaac_lab.actuators import read_actuators
from gkjax.contract.formats.isaac_lab.joints import articulation_order
from gkjax.contract.formats.isaac_lab.observations import read_observations
from gkjax.contract.formats.isaac_lab.patterns import select, values
from gkjax.contract.formats.isaac_lab.sections import Articulation, JointAction, Timing
from gkjax.contract.formats.isaac_lab.world import read_commands, read_training
from gkjax.contract.model import PER_JOINT, Source
from gkjax.contract.naming import Naming
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.schema import validate

_ACTIONS = ("JointPositionAction", "JointVelocityAction")
_NO_TERMS = "the file holds no observation terms, since a direct-workflow environment builds them in its code"
_NO_NAMES = "the file holds patterns and no joint names (give scene=, robot= or set.joints=[...])"


def recognises(data: dict[str, Any]) -> bool:
    return "sim" in data and ("decimation" in data or "scene" in data)


def _robot(data: dict[str, Any], origin: object) -> tuple[Articulation, str]:
    """It is in the scene, or at the top of a direct-workflow file."""
    scene = data["scene"] if isinstance(data.get("scene"), dict) else {}
    places = {f"scene.{key}": value for key, value in scene.items()} | {str(key): v for key, v in data.items()}
    found = [key for key, value in places.items() if isinstance(value, dict) and "actuators" in value]
    if len(found := [key for key in found if key in ("scene.robot", "robot")][:1] or found) != 1:
        raise InvalidInput(f"{origin}: scene.robot: missing, or it has no actuators; give the run's params/env.yaml")
    where = f"{origin}: {found[0]}"
    return validate(Articulation, places[found[0]], where, "."), where


def _action(entry: Any, joints: Sequence[str], pose: dict[str, float], where: str) -> ActionTerm:
    if (kind := str(lookup(entry, "class_type")).rpartition(":")[2]) not in _ACTIONS:
        raise Unsupported(f"{where}.class_type: gkjax reads {' and '.join(_ACTIONS)}, not {kind:.80}; write a contract")
    action, velocity = validate(JointAction, entry, where, "."), kind == "JointVelocityAction"
    own = select(action, joints, f"{where}.joint_names")
    offset = values(action.offset, own, 0.0, f"{where}.offset")
    if action.use_default_offset:
        offset = [0.0 if velocity else pose[joint] for joint in own]
    clip = values(action.clip, own, None, f"{where}.clip") if action.clip else None
    return ActionTerm(where, own, values(action.scale, own, 1.0, f"{where}.scale"), offset, clip, velocity)


def _actions(data: dict[str, Any], joints: list[str], pose: list[float], origin: object) -> dict[str, Any]:
    entries = data["actions"].items() if isinstance(data.get("actions"), dict) else ()
    by_name = dict(zip(joints, pose))
    terms = [_action(entry, joints, by_name, f"{origin}: actions.{key}") for key, entry in entries if entry is not None]
    if not terms:
        raise InvalidInput(f"{origin}: actions: it holds no terms; give the env.yaml of the policy's training run")
    return joined(terms, joints, pose)


def _in_policy_order(plain: dict[str, Any]) -> None:
    """With `preserve_order` the policy's order is not the articulation's. The contract's joints take the policy's."""
    joints, action = plain["joints"], plain["action"]
    order = action["joints"] if len(action["joints"] or ()) == len(joints) else joints
    for path in PER_JOINT:
        if (own := lookup(plain, path)) is not None:
            own[:] = [own[joints.index(joint)] for joint in order]
    plain["joints"] = order
    for user in (action, *plain["terms"].values()):
        if user.get("joints") == order:
            user["joints"] = None


def _managed(data: dict[str, Any], plain: dict[str, Any], origin: object) -> tuple[dict[str, Source], dict[str, str]]:
    """Add what the managers state to `plain`. Gives its sources and its gaps."""
    joints = plain["joints"]
    plain["action"] = _actions(data, joints, plain["default_pose"], origin)
    seen = read_observations(data, joints, len(plain["action"]["joints"] or joints), origin)
    plain |= {"terms": seen.terms, "scale_first": False}
    plain["history"] = {"layout": min(seen.layouts or ["term_major"]), "order": "oldest_first", "fill": "repeat_first"}
    plain["commands"], sources = read_commands(data, seen.command, origin) if seen.command else ({}, {})
    _in_policy_order(plain)
    return seen.sources | sources, seen.gaps


def _direct(data: dict[str, Any], plain: dict[str, Any]) -> tuple[dict[str, Source], dict[str, str]]:
    """Isaac Lab's own direct environments call the scale `action_scale`, but only the code says what it does."""
    width = data.get("observation_space") or data.get("num_observations")
    gaps = {"terms": _NO_TERMS + (f" ({width} values wide)" if type(width) is int else "")}
    if type(scale := data.get("action_scale")) not in (int, float):
        return {}, gaps | {"action.scale": "the environment's code applies the actions"}
    plain["action"] = {"scale": scale}
    return {"action.scale": Source.INFERRED}, gaps


def read(data: dict[str, Any], origin: object, naming: Naming) -> ContractDraft:
    timing, (robot, where) = validate(Timing, data, origin), _robot(data, origin)
    if (policy_dt := round(timing.sim.dt * timing.decimation, 12)) > 1:
        raise InvalidInput(f"{origin}: decimation: it gives a policy step of over 1 s; correct it")
    plain: dict[str, Any] = {"policy_dt": policy_dt, "sim_dt": timing.sim.dt}
    joints, source = articulation_order(robot, where, naming)
    direct = data.get("observations") is None
    if not joints:
        terms = _direct(data, {})[1]["terms"] if direct else _NO_NAMES
        return draft_of(plain, origin, {}, {"terms": terms} | dict.fromkeys(("joints", *PER_JOINT_GAPS), _NO_NAMES))
    stated, open_gains = read_actuators(robot, distinct(joints, "joint", "set.joints"), where)
    pose = values(robot.init_state.joint_pos, joints, 0.0, f"{where}.init_state.joint_pos")
    plain |= stated | {"joints": joints, "default_pose": pose}
    plain["training"] |= read_training(data, origin)
    sources, gaps = _direct(data, plain) if direct else _managed(data, plain, origin)
    return draft_of(plain, origin, sources | {"joints": source}, gaps | open_gains)
