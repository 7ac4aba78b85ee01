"""Where in the user's config a field of the contract is written."""

from pathlib import Path
from typing import Any

import yaml

from gkjax.contract.formats.gaitkeeper import PLACES
from gkjax.contract.formats.onnx_metadata import read_metadata
from gkjax.contract.formats.unitree_gym import LISTS, SCALES
from gkjax.core.files import read_bytes
from gkjax.core.yaml_io import MAX_BYTES

_DEPLOY = {
    "joints": "joint_ids_map",
    "policy_dt": "step_dt",
    "kp": "stiffness",
    "kd": "damping",
    "default_pose": "default_joint_pos",
    "history.layout": "observations.use_gym_history",
    "terms": "observations",
    "action": "actions.JointPositionAction",
}
_LIVE = PLACES | {"terms": "policy_io.observation_groups.policy.terms", "action": "control.actions.joint_pos"}
_GYM = {field: keys[0] for field, keys in LISTS.items()} | {"action.scale": "action_scale"}
_GYM |= {f"terms.{name}.scale": key for name, key in SCALES.items() if key}
_ACTION_KEYS = {"joints": "joints", "policy_dt": "policy_dt", "": "action"}


def contract_field(boundary: str, term: str, kind: str | None, key: str) -> str | None:
    """The dotted field that a difference concerns. `kind` is that of an observation term."""
    if boundary == "B":
        return None
    if term == "target":
        return _ACTION_KEYS.get(key, f"action.{key}")
    if kind is None:
        return f"{term}.{key}".rstrip(".")
    if key == "joints" and kind in ("joint_pos_rel", "joint_vel_rel", "last_action"):
        return "joints"
    if key == "offset" and kind == "joint_pos_rel":
        return "default_pose"
    return f"terms.{term}" + ("" if key in ("", "joints", "offset") else f".{key.removeprefix('raw_')}")


def _children(node: Any) -> dict[str, tuple[int, Any]]:
    """By key: its line and its value. The items of a list go by their `id`."""
    if isinstance(node, yaml.MappingNode):
        return {str(key.value): (key.start_mark.line + 1, value) for key, value in node.value}
    items = node.value if isinstance(node, yaml.SequenceNode) else ()
    return {str(keys["id"][1].value): (keys["id"][0], item) for item in items if "id" in (keys := _children(item))}


class Places:
    """Made from a config that has already loaded as a contract."""

    def __init__(self, path: Path) -> None:
        self._name = path.name
        is_text = read_metadata(path, "contract") is None
        self._root = yaml.compose(read_bytes(path, "contract", MAX_BYTES), yaml.CSafeLoader) if is_text else None
        keys = _children(self._root)
        self._spelling = _DEPLOY if "joint_ids_map" in keys else _LIVE if "policy_io" in keys else {}
        if "default_angles" in keys:
            self._spelling = _GYM
        elif not self._spelling and "schema" not in keys:  # a training config spreads each field over many lines
            self._root = None

    def __call__(self, field: str) -> str:
        """Such as `observations.joint_vel_rel.scale (deploy.yaml line 57)`."""
        head, dot, rest = field.partition(".")
        keys = self._spelling.get(field, self._spelling.get(head, head) + dot + rest).split(".")
        node, line, found = self._root, 0, []
        for key in keys:
            if key not in (children := _children(node)):
                break
            line, node = children[key]
            found.append(key)
        if found == keys:
            return f"{'.'.join(found)} ({self._name} line {line})"
        return f"the contract's {field}" + (f" (not stated at {self._name} line {line})" if line else "")
