"""How the user's config states a field of the contract: on which line, and with how much rounding."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from gkjax.contract import Contract, Source
from gkjax.contract.build import lookup
from gkjax.contract.compare import printed_slack
from gkjax.contract.formats.gaitkeeper import PLACES
from gkjax.contract.formats.onnx_metadata import read_metadata
from gkjax.contract.formats.unitree_gym import LISTS, SCALES
from gkjax.core.files import read_bytes
from gkjax.core.yaml_io import MAX_BYTES

_EXPORTED = (Source.FILE, Source.FILE_TABLE, Source.CONFLICTING)
_SAME_RATIO = 1e-4

# For each format, its dotted key for a field of the contract, or for the first part of one.
_DEPLOY_KEYS = {
    "joints": "joint_ids_map",
    "policy_dt": "step_dt",
    "kp": "stiffness",
    "kd": "damping",
    "default_pose": "default_joint_pos",
    "history.layout": "observations.use_gym_history",
    "terms": "observations",
    "action": "actions.JointPositionAction",
}
_LIVE_CONTRACT_KEYS = {
    **PLACES,
    "terms": "policy_io.observation_groups.policy.terms",
    "action": "control.actions.joint_pos",
}
_UNITREE_GYM_KEYS = {
    **{field: keys[0] for field, keys in LISTS.items()},
    **{f"terms.{name}.scale": key for name, key in SCALES.items() if key},
    "action.scale": "action_scale",
}
# Each format, by a top-level key that only it has. gkjax's own format uses the fields' own names.
_KEYS_BY_MARK: dict[str, dict[str, str]] = {
    "default_angles": _UNITREE_GYM_KEYS,
    "joint_ids_map": _DEPLOY_KEYS,
    "policy_io": _LIVE_CONTRACT_KEYS,
    "schema": {},
}


def rounding_slack(contract: Contract, field: str) -> np.ndarray:
    """Return how far each value of a list may be from the one that was trained with.

    That is half a unit of the last printed digit where an exporter wrote the list, and zero otherwise.
    """
    section = field.partition(".")[0]
    values = np.array(lookup(contract.model_dump(include={section}), field), float)
    if contract.sources[field] not in _EXPORTED:
        return np.zeros(len(values))
    return np.full(len(values), printed_slack(values.tolist(), field))


def differ_by_one_factor(found: np.ndarray, stated: Sequence[float] | np.ndarray) -> bool:
    """Return whether unequal values all differ by the same factor. Rounding never does that, however small it is."""
    stated = np.asarray(stated)
    if not stated.all() or np.ptp(stated) == 0:
        return False
    ratios = found / stated
    return bool(np.ptp(ratios) < _SAME_RATIO and abs(ratios[0] - 1) > 10 * _SAME_RATIO)


class ConfigLocator:
    """Finds the key and the line at which a config states a field of the contract.

    Args:
        path: A config that has already loaded as a contract.
    """

    def __init__(self, path: Path) -> None:
        self._file_name = path.name
        self._root: yaml.Node | None = None
        self._keys: dict[str, str] = {}
        if read_metadata(path, "contract") is not None:  # a policy's own metadata has no lines
            return
        root = yaml.compose(read_bytes(path, "contract", MAX_BYTES), yaml.CSafeLoader)
        top_level = _children(root)
        for mark, keys in _KEYS_BY_MARK.items():  # a training config has none, and spreads a field over many lines
            if mark in top_level:
                self._root = root
                self._keys = keys
                break

    def locate(self, field: str) -> str:
        """Return where a dotted field is, such as `observations.joint_vel_rel.scale (deploy.yaml line 57)`."""
        section, dot, rest = field.partition(".")
        if section == "motion" and self._keys:  # a deploy config has no place for it
            return f"the contract's {field}"
        dotted_key = self._keys.get(field, self._keys.get(section, section) + dot + rest)
        node = self._root
        line = None
        for key in dotted_key.split("."):
            children = _children(node)
            if key in children:
                line, node = children[key]
            elif line is None:
                return f"the contract's {field}"
            else:
                return f"the contract's {field} (not stated at {self._file_name} line {line})"
        return f"{dotted_key} ({self._file_name} line {line})"


def _children(node: Any) -> dict[str, tuple[int, Any]]:
    """Return the line and the value of each key of a YAML node. The items of a list have their `id` as their key."""
    children = {}
    if isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            children[str(key.value)] = (key.start_mark.line + 1, value)
    elif isinstance(node, yaml.SequenceNode):
        for item in node.value:
            fields = _children(item)
            if "id" in fields:
                line, name = fields["id"]
                children[str(name.value)] = (line, item)
    return children
