"""Changing a contract: the user's overrides, and the presets that fill in what no file states."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gkjax.contract.build import assign, build_contract, lookup, per_joint
from gkjax.contract.draft import ContractDraft
from gkjax.contract.from_scene import fill_from_scene
from gkjax.contract.model import PER_JOINT, Contract, Source, split_term_path
from gkjax.contract.naming import Naming, recognise
from gkjax.contract.terms import OUTSIDE_KINDS, RARE_FIELDS, SCAN
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.files import PathLike, conf_dir
from gkjax.core.yaml_io import read_yaml

TERM_ORDER = "term_order"  # the key of a change that reorders the terms
_RATED_IN = {"g1": "unitree_rl_lab_g1_29dof_velocity@4960b84"}  # the preset that has each robot's motors
_HISTORY_LENGTH = "history.length"  # the key of a change that gives every term one length of history


def _flattened(changes: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted path and the value of each leaf of nested mappings."""
    for key, value in changes.items():
        if isinstance(value, Mapping) and value:
            yield from _flattened(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def with_shorthands(
    changes: Mapping[str, Any] | None, drive: str | None, motion: PathLike | None, motion_fps: float | None
) -> dict[str, Any]:
    """Return the user's `set` keys, with the keys that each stand for one field of a contract."""
    changes = dict(changes or {})
    in_set = dict(_flattened(changes))
    clip = motion and str(Path(motion).absolute())
    for key, field, value in (
        ("drive", "drive", drive),
        ("motion", "motion.file", clip),
        ("motion_fps", "motion.fps", motion_fps),
    ):
        if value and in_set.get(field, value) != value:
            raise InvalidInput(f"{key}: {key}= and set.{field}= disagree; give one of them")
        if value:
            changes[field] = value
    return changes


def _changes_by_field(contract: Contract, changes: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """Sort nested or dotted changes by the contract's fields. `{"kp.knee": 80}` gives `{"kp": {"knee": 80}}`."""
    flat = dict(_flattened(changes))
    frames = flat.get("history.frames")
    length = flat.pop(_HISTORY_LENGTH, len(frames) if isinstance(frames, list | tuple) and frames else None)
    fields: dict[str, Any] = {}
    if length is not None:
        fields = {f"terms.{name}.history": length for name in contract.terms}
    rare = {"history.frames", *(f"terms.{name}.{key}" for name in contract.terms for key in RARE_FIELDS)}
    rare |= {f"terms.{name}.width" for name, term in contract.terms.items() if term.kind == SCAN}  # to make it custom
    for path, value in flat.items():
        if path in contract.sources or path in rare:
            fields[path] = value
            continue
        field = next((known for known in contract.sources if path.startswith(f"{known}.")), None)
        if field is None and path.startswith("motion.") and contract.motion is None:
            raise InvalidInput("motion: this contract has no term that observes a clip; remove the keys of the motion")
        if field is None:
            raise InvalidInput(f"{origin}: the contract has no field {path}; {suggest(path, contract.sources)}")
        parts = fields.setdefault(field, {})
        if not isinstance(parts, dict):
            raise InvalidInput(f"{origin}: {field} is given whole and in parts; give one of them")
        parts[path.removeprefix(f"{field}.")] = value
    return fields


def _joints_of_field(contract: Contract, field: str) -> Sequence[str] | None:
    """Return the joints that a field has one value for, or None if it is not given by joint."""
    term, key = split_term_path(field)
    if term is not None and key == "scale":
        return contract.term_joints(term)
    return contract.joints if field in PER_JOINT else None


def _reordered_terms(terms: dict[str, Any], order: Any, origin: str) -> dict[str, Any]:
    if not isinstance(order, list | tuple) or sorted(map(str, order)) != sorted(terms):
        raise InvalidInput(f"{origin}: {TERM_ORDER}: should list each of {', '.join(terms)} once")
    return {str(name): terms[str(name)] for name in order}


def _collapse_uniform_scales(data: dict[str, Any], changed: Mapping[str, Any]) -> None:
    """Write a scale that is the same in every column as one number, so that it still fits if the term's width changes.

    Sensor and custom terms are left alone, since the length of their scale is all that states their width.
    """
    for name, term in data["terms"].items():
        is_uniform = len(set(term["scale"])) == 1
        if is_uniform and term["kind"] not in OUTSIDE_KINDS and f"terms.{name}.scale" not in changed:
            term["scale"] = term["scale"][0]


def _rename_subsets(data: dict[str, Any], new_joints: Any) -> None:
    """Keep each subset of the joints at its places in the list when that list gets other names."""
    if not isinstance(new_joints, list | tuple) or len(new_joints) != len(data["joints"]):
        return
    new_name = dict(zip(data["joints"], new_joints))
    action = data["action"]
    for section in (action, *data["terms"].values()):
        if section["joints"]:
            section["joints"] = [new_name[joint] for joint in section["joints"]]
    sdk_order = lookup(data, "motion.sdk_order")
    if sdk_order and set(new_joints) != set(data["joints"]):
        data["motion"]["sdk_order"] = [new_name.get(joint, joint) for joint in sdk_order]
    # Being a wheel is a fact about the joint and not about its place, so wheels that are only reordered stay wheels.
    wheels = action["velocity_joints"] or ()
    if not all(wheel in new_joints for wheel in wheels):
        action["velocity_joints"] = [new_name[wheel] for wheel in wheels]


def override(
    contract: Contract, changes: Mapping[str, Any], source: Source = Source.USER, origin: str = "set"
) -> Contract:
    """Return a copy of a contract with some fields changed.

    Args:
        contract: The contract to start from.
        changes: New values by dotted path or as nested mappings, such as
            `{"kp.*_knee_joint": 80, "terms.joint_vel_rel.scale": 1}`. The key `term_order` lists every term's name,
            and puts the terms in that order.
        source: The source that the changed fields get. A change also settles any conflict over its field.
        origin: Where the changes came from, for a refusal.
    """
    value_changes = {key: value for key, value in changes.items() if key != TERM_ORDER}
    changed = _changes_by_field(contract, value_changes, origin)
    settled = list(changed)
    data = contract.model_dump(mode="json", exclude={"sources"})
    if TERM_ORDER in changes:
        data["terms"] = _reordered_terms(data["terms"], changes[TERM_ORDER], origin)
        settled += [field for field in contract.conflicts if field.endswith("kind")]
    data["conflicts"] = {field: text for field, text in contract.conflicts.items() if field not in settled}

    if "default_pose" in changed and contract.sources["action.offset"] == Source.DEFAULT:
        del data["action"]["offset"]  # it was never stated, so it follows the pose
    _collapse_uniform_scales(data, changed)
    _rename_subsets(data, changed.get("joints"))

    for field, value in changed.items():
        if isinstance(value, dict):  # only a part of the field changes
            current = lookup(data, field)
            joints = _joints_of_field(contract, field)
            if joints:
                value = per_joint(value, joints, f"{origin}: {field}", current)
            elif isinstance(current, dict):
                value = current | value
        assign(data, field, value)
    return build_contract(data, origin, source, contract.sources | dict.fromkeys(settled, source))


def describe_terms(
    draft: ContractDraft, changes: Mapping[str, Any], naming: Naming
) -> tuple[ContractDraft, dict[str, Any]]:
    """Fill the gaps among a draft's terms from the user's keys, such as `terms.scan.kind=custom`.

    Returns:
        The draft with those terms, and the changes that are left for `override`.
    """
    given: dict[str, Any] = {}
    left = {}
    for path, value in _flattened(changes):
        keys = path.split(".")
        is_in_a_term = keys[0] == "terms" and len(keys) > 1
        if is_in_a_term and ("terms" in draft.gaps or f"terms.{keys[1]}" in draft.gaps):
            assign(given, path, value)
        else:
            left[path] = value
    if not given:
        return draft, dict(changes)

    for name, term in given["terms"].items():
        if isinstance(term, dict):
            given["terms"][name] = draft.described.get(f"terms.{name}", {}) | term
    filled, _ = fill_from_scene(given, "set", naming)
    return draft.with_terms(filled["terms"], {}, "set"), left


def preset_names() -> list[str]:
    """Return the names of the shipped presets."""
    return sorted(path.stem for path in (conf_dir() / "presets").glob("*.yaml"))


def apply_preset(contract: Contract, name: str) -> Contract:
    """Return the contract with a preset's training facts in the fields that nothing else states."""
    if name not in preset_names():
        raise InvalidInput(f"preset: there is no preset {name}; {suggest(name, preset_names())}")
    origin = f"preset {name}"
    preset = _changes_by_field(contract, read_yaml(conf_dir() / "presets" / f"{name}.yaml", "preset"), origin)
    unstated = (Source.UNKNOWN, Source.DEFAULT)
    changes = {
        field: value for field, value in preset.items() if contract.sources.get(field, Source.DEFAULT) in unstated
    }
    return override(contract, changes, Source.PRESET, origin)


def rated_speeds(contract: Contract) -> tuple[float, ...] | None:
    """Return each joint's top speed in rad/s: the contract's, or else its maker's where a preset has the robot."""
    preset = _RATED_IN.get(recognise(contract.joints) or "")
    if contract.velocity_limit or not preset:
        return contract.velocity_limit
    try:
        return apply_preset(contract, preset).velocity_limit
    except InvalidInput:  # it is a variant of that robot with other joints
        return None
