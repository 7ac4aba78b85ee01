"""Edits in Unitree's deploy.yaml. Only keys that Unitree's controller reads are written."""

from typing import Any

from gkjax.contract.build import assign
from gkjax.contract.compare import by_joint, field_values
from gkjax.contract.edit import TERM_ORDER
from gkjax.contract.formats.unitree_deploy import picked, section_at, term_paths
from gkjax.contract.model import Contract

_GAINS = {"kp": "stiffness", "kd": "damping"}


def _gains(data: dict[str, Any], field: str, now: Contract, wanted: Contract) -> None:
    """By SDK slot. Slots that the policy does not drive keep their values."""
    slots, own = dict(zip(now.joints, data["joint_ids_map"])), data[_GAINS[field]]
    other = next((data[key] for key in _GAINS.values() if isinstance(data[key], list)), range(max(slots.values()) + 1))
    values = list(own) if isinstance(own, list) else [own] * len(other)
    for joint, value in by_joint(wanted, field).items():
        values[slots[joint]] = value
    data[_GAINS[field]] = values


def _term(data: dict[str, Any], name: str, key: str, wanted: Contract) -> None:
    entry, term = section_at(data, term_paths(data)[name]), wanted.terms[name]
    if key in ("scale", "clip"):
        entry[key] = term.model_dump(mode="json")[key]
    elif key == "history":
        entry["history_length"] = term.history
    elif key == "joints" and (columns := wanted.term_joints(name)):
        assign(entry, "params.asset_cfg.joint_ids", [wanted.joints.index(joint) for joint in columns])
    elif key == "period":
        entry["params"] = (entry.get("params") or {}) | {"period": term.period}


def _order(data: dict[str, Any], wanted: Contract) -> None:
    paths = term_paths(data)
    for parent in {path[:-1] for path in paths.values()}:
        own = [paths[name][-1] for name in wanted.terms if paths[name][:-1] == parent]
        section, moving = section_at(data, parent), iter(own)
        keys = [next(moving) if key in own else key for key in section]
        section_at(data, parent[:-1])[parent[-1]] = {key: section[key] for key in keys}


def _switch(data: dict[str, Any], key: str, value: bool) -> None:
    for parent in {path[:-1] for path in term_paths(data).values()}:
        group = section_at(data, parent)
        next((place for place in (group, data["observations"], data) if key in place), group)[key] = value


def _actions(data: dict[str, Any], key: str, wanted: Contract) -> None:
    """Each action term keeps its share of the policy's outputs."""
    values, start = field_values(wanted)[f"action.{key}"], 0
    for action in data["actions"].values():
        end = start + len(picked(action.get("joint_ids"), list(wanted.joints), "joint_ids"))
        own, start = wanted.action_joints[start:end], end
        if key == "joints":
            action["joint_ids"] = None if own == wanted.joints else [wanted.joints.index(joint) for joint in own]
        else:
            action[key] = values and [list(values[joint]) if key == "clip" else values[joint] for joint in own]


def put(data: dict[str, Any], field: str, now: Contract, wanted: Contract) -> None:
    section, _, key = field.rpartition(".")
    if field == "joints":
        slots = dict(zip(now.joints, data["joint_ids_map"]))
        data["joint_ids_map"] = [slots[joint] for joint in wanted.joints]
    elif field in _GAINS:
        _gains(data, field, now, wanted)
    elif field == "default_pose":
        data["default_joint_pos"] = list(wanted.default_pose)
    elif field == "policy_dt":
        data["step_dt"] = wanted.policy_dt
    elif field in ("action.scale", "action.offset", "action.clip", "action.joints"):
        _actions(data, key, wanted)
    elif section.startswith("terms."):
        _term(data, section.removeprefix("terms."), key, wanted)
    elif field == TERM_ORDER:
        _order(data, wanted)
    elif field == "history.layout":
        _switch(data, "use_gym_history", wanted.history.layout == "frame_major")
    elif field == "scale_first":
        _switch(data, field, wanted.scale_first)
