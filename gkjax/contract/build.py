"""From plain data, as people write it, to a `Contract` with a source for every field."""

import copy
from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from gkjax.contract.model import PER_JOINT, Contract, Source
from gkjax.contract.terms import JOINT_KINDS, KINDS, MAX_JOINTS, MAX_TERM_WIDTH, OUTSIDE_KINDS, TERM_WIDTHS
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.schema import listed, validate

# Left out, these are facts that nobody stated. Other fields that are left out take a default.
_UNKNOWN_IF_ABSENT = ("sim_dt", "drive", "effort_limit", "velocity_limit", "commands.", "training.")


def lookup(data: Any, path: str) -> Any:
    """The value at a dotted path of nested mappings, or None."""
    for key in path.split("."):
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def assign(data: dict[str, Any], path: str, value: Any) -> None:
    *parents, last = path.split(".")
    for key in parents:
        if not isinstance(data.get(key), dict):
            data[key] = {}
        data = data[key]
    data[last] = value


def _matching(key: Any, joints: Sequence[str], where: str) -> list[str]:
    if matched := [key] if key in joints else [name for name in joints if fnmatchcase(name, str(key))]:
        return matched
    raise InvalidInput(f"{where}: no joint matches {key!s:.80}; {suggest(str(key)[:80], joints)}")


def _some_joints(keys: Any, joints: Sequence[str], where: str) -> list[str] | None:
    """The joints that a list of names picks, in its order. A name may hold `*`."""
    if keys is None:
        return None
    if not 0 < len(keys := listed(keys)) <= len(joints):
        raise InvalidInput(f"{where}: {len(keys)} names; list from 1 to {len(joints)} of the contract's joints")
    picked = [name for key in keys for name in _matching(key, joints, where)]
    if repeated := [name for name, count in Counter(picked).items() if count > 1]:
        raise InvalidInput(f"{where}: {repeated[0]} is listed twice; list each joint once")
    return picked


def per_joint(value: Any, joints: Sequence[str], where: str, base: Sequence[Any] | None = None) -> list[Any]:
    """One value for each joint, from a scalar, a list, or a mapping whose keys may hold `*`.

    In a mapping, later keys win, and joints that no key matches keep their value in `base`.
    """
    if isinstance(value, list | tuple):
        if len(value) != len(joints):
            raise InvalidInput(f"{where}: {len(value)} values for {len(joints)} joints; give one for each")
        return list(value)
    if not isinstance(value, Mapping):
        return [value] * len(joints)
    values = dict(zip(joints, base or ()))
    for key, item in value.items():
        values.update(dict.fromkeys(_matching(key, joints, where), item))
    if missing := [name for name in joints if name not in values]:
        raise InvalidInput(f"{where}: no value for {missing[0]}; add it, or '*' first for the rest")
    return [values[name] for name in joints]


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and not isinstance(value[0], list | tuple)


def _term_width(term: dict[str, Any], where: str) -> int:
    """Of a term whose columns are not joints. `width` is a shorthand, and is taken out."""
    if term["kind"] == "gait_phase":
        return len(listed(term.get("columns", ("sin", "cos")))) * len(listed(term.get("phases", 0)))
    if term["kind"] == "constant":
        return len(listed(term.get("value")))
    if term["kind"] not in OUTSIDE_KINDS:
        return TERM_WIDTHS[term["kind"]] or 0
    width = term.pop("width", len(term["scale"]) if isinstance(term["scale"], list | tuple) else None)
    if type(width) is not int or not 0 < width <= MAX_TERM_WIDTH:
        or_scene = ", or add scene=PATH" * (term["kind"] == "sensor")
        raise InvalidInput(f"{where}.width: give the number of its columns, from 1 to {MAX_TERM_WIDTH}{or_scene}")
    return width


def _expand_term(name: str, term: Any, data: dict[str, Any], origin: object) -> Any:
    where, joints = f"{origin}: terms.{name}", data["joints"]
    if "." in name:
        raise InvalidInput(f"{where}: a term's name cannot hold a dot; rename it")
    if not isinstance(term, dict | None):
        return term
    term = {"kind": name, "scale": 1.0, **(term or {})}
    if (kind := str(term["kind"])) not in KINDS:
        raise Unsupported(f"{where}: gkjax has no term {kind:.80}; {suggest(kind[:80], KINDS)}")
    if kind in JOINT_KINDS and "joints" in term:
        term["joints"] = _some_joints(term["joints"], joints, f"{where}.joints")
    if kind in JOINT_KINDS or kind == "last_action":
        columns = term.get("joints") if kind in JOINT_KINDS else lookup(data, "action.joints")
        return term | {"scale": per_joint(term["scale"], columns or joints, f"{where}.scale")}
    if (width := _term_width(term, where)) > MAX_TERM_WIDTH:
        raise InvalidInput(f"{where}: {width} columns are over the limit of {MAX_TERM_WIDTH}; use fewer")
    if not isinstance(scale := term["scale"], list | tuple):
        term["scale"] = [scale] * max(width, 1)
    elif len(scale) != width:
        raise InvalidInput(f"{where}.scale: {len(scale)} values for {width} columns; give one for each")
    return term


def _expand(data: dict[str, Any], origin: object) -> dict[str, Any]:
    """`data` with every shorthand written out."""
    joints = data.get("joints")
    if not (isinstance(joints, list | tuple) and joints and all(isinstance(name, str) for name in joints)):
        raise InvalidInput(f"{origin}: joints: should list the joints' names, in the policy's order")
    if len(joints) > MAX_JOINTS:
        raise InvalidInput(f"{origin}: joints: {len(joints)} are over the limit of {MAX_JOINTS}; list fewer")
    data = copy.deepcopy(data)
    for path in ("action.joints", "action.velocity_joints"):
        if (keys := lookup(data, path)) is not None:
            assign(data, path, _some_joints(keys, joints, f"{origin}: {path}"))
    if isinstance(data.get("action"), dict) and "default_pose" in data:
        data["action"].setdefault("offset", data["default_pose"])
    for path in PER_JOINT:
        if (value := lookup(data, path)) is not None:
            shared = path == "action.clip" and _is_pair(value)
            assign(data, path, [value] * len(joints) if shared else per_joint(value, joints, f"{origin}: {path}"))
    if isinstance(terms := data.get("terms"), dict):
        data["terms"] = {str(name): _expand_term(str(name), term, data, origin) for name, term in terms.items()}
    return data


def _is_stated(data: Mapping[str, Any], path: str) -> bool:
    parent, _, key = path.rpartition(".")
    section = lookup(data, parent) if parent else data
    return path.endswith(".kind") or (isinstance(section, Mapping) and key in section)


def build_contract(
    data: dict[str, Any], origin: object, stated: Source, sources: Mapping[str, Source] | None = None
) -> Contract:
    """The contract that `data` describes. `origin` names its file in refusals.

    A field that `data` holds has the source `stated`, unless `sources` gives its dotted path another.
    """
    contract = validate(Contract, _expand(data, origin), origin)
    found = {}
    for path, value in contract.fields():
        if value is None and path.startswith(_UNKNOWN_IF_ABSENT):
            found[path] = Source.UNKNOWN
        else:
            found[path] = (sources or {}).get(path, stated if _is_stated(data, path) else Source.DEFAULT)
    return contract.model_copy(update={"sources": found})
