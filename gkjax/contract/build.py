"""From plain data, as people write it, to a `Contract` with a source for every field."""

import copy
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from gkjax.contract.model import PER_JOINT, TERM_WIDTHS, Contract, Source
from gkjax.errors import InvalidInput, Unsupported, suggest
from gkjax.schema import validate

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
        matched = [key] if key in joints else [name for name in joints if fnmatchcase(name, str(key))]
        if not matched:
            raise InvalidInput(f"{where}: no joint matches {key}; {suggest(str(key), joints)}")
        values.update(dict.fromkeys(matched, item))
    if missing := [name for name in joints if name not in values]:
        raise InvalidInput(f"{where}: no value for {missing[0]}; add it, or '*' first for the rest")
    return [values[name] for name in joints]


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and not isinstance(value[0], list | tuple)


def _expand_term(name: str, term: Any, joints: Sequence[str], origin: object) -> Any:
    where = f"{origin}: terms.{name}"
    if "." in name:
        raise InvalidInput(f"{where}: a term's name cannot hold a dot; rename it")
    if not isinstance(term, dict | None):
        return term
    term = {"kind": name, "scale": 1.0, **(term or {})}
    if (kind := str(term["kind"])) not in TERM_WIDTHS:
        raise Unsupported(f"{where}: gkjax has no term {kind}; {suggest(kind, TERM_WIDTHS)}")
    width, scale = TERM_WIDTHS[kind], term["scale"]
    if width is None:
        term["scale"] = per_joint(scale, joints, f"{where}.scale")
    elif not isinstance(scale, list | tuple):
        term["scale"] = [scale] * width
    elif len(scale) != width:
        raise InvalidInput(f"{where}.scale: {len(scale)} values for {width} columns; give one for each")
    return term


def _expand(data: dict[str, Any], origin: object) -> dict[str, Any]:
    """`data` with every shorthand written out."""
    joints = data.get("joints")
    if not (isinstance(joints, list | tuple) and joints and all(isinstance(name, str) for name in joints)):
        raise InvalidInput(f"{origin}: joints: should list the joints' names, in the policy's order")
    data = copy.deepcopy(data)
    if isinstance(data.get("action"), dict) and "default_pose" in data:
        data["action"].setdefault("offset", data["default_pose"])
    for path in PER_JOINT:
        if (value := lookup(data, path)) is not None:
            shared = path == "action.clip" and _is_pair(value)
            assign(data, path, [value] * len(joints) if shared else per_joint(value, joints, f"{origin}: {path}"))
    if isinstance(terms := data.get("terms"), dict):
        data["terms"] = {str(name): _expand_term(str(name), term, joints, origin) for name, term in terms.items()}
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
