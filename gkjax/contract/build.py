"""From plain data, as people write it, to a `Contract` with a source for every field.

Plain data may use shorthands: one number for all joints, a mapping by joint name with wildcards, or a term with no
fields at all. They are written out here, so that the model has only one form of each field.
"""

import copy
import math
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from gkjax.contract.model import PER_JOINT, Contract, Source
from gkjax.contract.terms import (
    EULER_WIDTHS,
    FIELDS_BY_KIND,
    JOINT_KINDS,
    KINDS,
    MAX_JOINTS,
    MAX_TERM_WIDTH,
    MOTION_KINDS,
    OUTSIDE_KINDS,
    SCAN,
    TERM_WIDTHS,
    Term,
    motion_width,
    rays_along,
)
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.names import repeated
from gkjax.core.schema import listed, validate

# Left out, these are facts that nobody stated. Any other field that is left out takes a default.
_UNKNOWN_IF_ABSENT = ("sim_dt", "drive", "effort_limit", "velocity_limit", "commands.", "motion.", "training.")


def lookup(data: Any, path: str) -> Any:
    """Return the value at a dotted path of nested mappings, or None if there is none."""
    for key in path.split("."):
        data = data.get(key) if isinstance(data, Mapping) else None
    return data


def assign(data: dict[str, Any], path: str, value: Any) -> None:
    """Set the value at a dotted path of nested dicts, and create the dicts that are missing on the way."""
    *parents, last = path.split(".")
    for key in parents:
        if not isinstance(data.get(key), dict):
            data[key] = {}
        data = data[key]
    data[last] = value


def _matching_joints(pattern: Any, joints: Sequence[str], where: str) -> list[str]:
    """Return the joints that a name with wildcards matches. It must match at least one."""
    if pattern in joints:
        return [pattern]
    matched = [name for name in joints if fnmatchcase(name, str(pattern))]
    if not matched:
        raise InvalidInput(f"{where}: no joint matches {pattern!s:.80}; {suggest(str(pattern)[:80], joints)}")
    return matched


def _selected_joints(patterns: Any, joints: Sequence[str], where: str) -> list[str] | None:
    """Return the joints that a list of names with wildcards picks, in the order of that list."""
    if patterns is None:
        return None
    patterns = listed(patterns)
    if not 0 < len(patterns) <= len(joints):
        raise InvalidInput(f"{where}: {len(patterns)} names; list from 1 to {len(joints)} of the contract's joints")
    selected = []
    for pattern in patterns:
        selected += _matching_joints(pattern, joints, where)
    twice = repeated(selected)
    if twice:
        raise InvalidInput(f"{where}: {twice[0]} is listed twice; list each joint once")
    return selected


def per_joint(value: Any, joints: Sequence[str], where: str, base: Sequence[Any] | None = None) -> list[Any]:
    """Write out one value for each joint.

    Args:
        value: One value for all joints, a list in the order of `joints`, or a mapping by name. A name may hold the
            wildcard `*`, and later names win.
        joints: The joints' names.
        where: The file and the field, for a refusal.
        base: The values of the joints that a mapping does not match. Without it, the mapping must match them all.
    """
    if isinstance(value, list | tuple):
        if len(value) != len(joints):
            raise InvalidInput(f"{where}: {len(value)} values for {len(joints)} joints; give one for each")
        return list(value)
    if not isinstance(value, Mapping):
        return [value] * len(joints)

    by_joint = dict(zip(joints, base or ()))
    for pattern, item in value.items():
        for joint in _matching_joints(pattern, joints, where):
            by_joint[joint] = item
    for joint in joints:
        if joint not in by_joint:
            raise InvalidInput(f"{where}: no value for {joint}; add it, or '*' first for the rest")
    return [by_joint[joint] for joint in joints]


def _take_stated_width(term: dict[str, Any], where: str) -> int:
    """Return the width of a sensor or custom term. The key `width` is only a shorthand, so it is taken out."""
    scale_count = len(term["scale"]) if isinstance(term["scale"], list | tuple) else None
    width = term.pop("width", scale_count)
    if type(width) is not int or not 0 < width <= MAX_TERM_WIDTH:
        or_scene = ", or add scene=PATH" if term["kind"] == "sensor" else ""
        raise InvalidInput(f"{where}.width: give the number of its columns, from 1 to {MAX_TERM_WIDTH}{or_scene}")
    return width


def _scan_width(term: dict[str, Any], where: str) -> int:
    grid = validate(
        Term, {"kind": SCAN, "scale": 1} | {k: term[k] for k in ("size", "resolution") if k in term}, where, "."
    )
    if grid.size is None:
        raise InvalidInput(f"{where}.size: missing; give the grid's length and width in m, such as [1.6, 1.0]")
    rays = math.prod(rays_along(side, grid.resolution) for side in grid.size)
    if rays > MAX_TERM_WIDTH:
        raise InvalidInput(f"{where}.resolution: it gives over {MAX_TERM_WIDTH} rays; give it and the size in m")
    return rays


def _term_width(term: dict[str, Any], joints: int, where: str) -> int:
    """Return the width of a term that does not have exactly one column for each joint."""
    if term["kind"] in MOTION_KINDS:
        return motion_width(term["kind"], joints) * len(listed(term.get("ahead", 0)))
    if term["kind"] == SCAN:
        return _scan_width(term, where)
    if term["kind"] == "gait_phase":
        waves = listed(term.get("columns", ("sin", "cos")))
        phases = listed(term.get("phases", 0))
        return len(waves) * len(phases)
    if term["kind"] == "constant":
        return len(listed(term.get("value")))
    if term["kind"] == "command_part":
        return len(listed(term.get("axes")))
    if term["kind"] in EULER_WIDTHS:
        return EULER_WIDTHS[term["kind"]]
    if term["kind"] in OUTSIDE_KINDS:
        return _take_stated_width(term, where)
    return TERM_WIDTHS[term["kind"]] or 0


def _expand_term(name: str, term: Any, data: dict[str, Any], origin: object) -> Any:
    """Return a term with its kind, its joints and one scale for each column written out."""
    where = f"{origin}: terms.{name}"
    if "." in name:
        raise InvalidInput(f"{where}: a term's name cannot hold a dot; rename it")
    if not isinstance(term, dict | None):
        return term  # validation refuses it
    term = {"kind": name, "scale": 1.0, **(term or {})}
    kind = str(term["kind"])
    if kind == "custom" and "resolution" in term:  # the user's own function takes the place of a config's height scan
        term = {key: value for key, value in term.items() if key not in FIELDS_BY_KIND[SCAN]}
    if kind not in KINDS:
        raise Unsupported(f"{where}: gkjax has no term {kind:.80}; {suggest(kind[:80], KINDS)}")

    joints = data["joints"]
    if kind in JOINT_KINDS and "joints" in term:
        term["joints"] = _selected_joints(term["joints"], joints, f"{where}.joints")
    if kind in JOINT_KINDS or kind == "last_action":
        columns = lookup(data, "action.joints") if kind == "last_action" else term.get("joints")
        term["scale"] = per_joint(term["scale"], columns or joints, f"{where}.scale")
        return term

    width = _term_width(term, len(joints), where)
    if width > MAX_TERM_WIDTH:
        raise InvalidInput(f"{where}: {width} columns are over the limit of {MAX_TERM_WIDTH}; use fewer")
    scale = term["scale"]
    if not isinstance(scale, list | tuple):
        term["scale"] = [scale] * max(width, 1)
    elif len(scale) != width:
        raise InvalidInput(f"{where}.scale: {len(scale)} values for {width} columns; give one for each")
    return term


def _is_one_range(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2 and not isinstance(value[0], list | tuple)


def _share_history_length(data: dict[str, Any]) -> dict[str, Any]:
    """Return `data` with `history.length`, or the number of `history.frames`, in each term that states no history."""
    history = data.get("history")
    terms = data.get("terms")
    if not isinstance(history, dict) or not isinstance(terms, dict):
        return data
    history = dict(history)
    frames = history.get("frames")
    length = history.pop("length", len(frames) if isinstance(frames, list | tuple) and frames else None)
    if length is not None:
        terms = dict(terms)
        for name, term in terms.items():
            if isinstance(term, dict | None):
                terms[name] = {"history": length, **(term or {})}
    return data | {"history": history, "terms": terms}


def _expand(data: dict[str, Any], origin: object) -> dict[str, Any]:
    """Return a copy of `data` with every shorthand written out."""
    joints = data.get("joints")
    if not (isinstance(joints, list | tuple) and joints and all(isinstance(name, str) for name in joints)):
        raise InvalidInput(f"{origin}: joints: should list the joints' names, in the policy's order")
    if len(joints) > MAX_JOINTS:
        raise InvalidInput(f"{origin}: joints: {len(joints)} are over the limit of {MAX_JOINTS}; list fewer")

    data = copy.deepcopy(data)
    for path in ("action.joints", "action.velocity_joints"):
        patterns = lookup(data, path)
        if patterns is not None:
            assign(data, path, _selected_joints(patterns, joints, f"{origin}: {path}"))
    if isinstance(data.get("action"), dict) and "default_pose" in data:
        data["action"].setdefault("offset", data["default_pose"])
    for path in PER_JOINT:
        value = lookup(data, path)
        if path == "action.clip" and _is_one_range(value):
            assign(data, path, [value] * len(joints))
        elif value is not None:
            assign(data, path, per_joint(value, joints, f"{origin}: {path}"))
    terms = data.get("terms")
    if isinstance(terms, dict):
        data["terms"] = {str(name): _expand_term(str(name), term, data, origin) for name, term in terms.items()}
        tracks = any(lookup(term, "kind") in MOTION_KINDS for term in data["terms"].values())
        if tracks and data.get("motion") is None:
            data["motion"] = {}
    return data


def _is_stated(data: Mapping[str, Any], path: str) -> bool:
    if path.endswith(".kind"):  # a term's name states its kind
        return True
    parent, _, key = path.rpartition(".")
    section = lookup(data, parent) if parent else data
    return isinstance(section, Mapping) and key in section


def build_contract(
    data: dict[str, Any], origin: object, stated: Source, sources: Mapping[str, Source] | None = None
) -> Contract:
    """Check plain data, and return the contract that it describes.

    Args:
        data: The contract's fields, laid out as in a gkjax contract file.
        origin: The file that the data came from, for a refusal.
        stated: The source of the fields that `data` holds.
        sources: Other sources for some fields, by their dotted paths.
    """
    data = _share_history_length(data)
    contract = validate(Contract, _expand(data, origin), origin)
    found = {}
    for path, value in contract.fields():
        if value is None and path.startswith(_UNKNOWN_IF_ABSENT):
            found[path] = Source.UNKNOWN
        elif sources and path in sources:
            found[path] = sources[path]
        elif _is_stated(data, path):
            found[path] = stated
        else:
            found[path] = Source.DEFAULT
    return contract.model_copy(update={"sources": found})
