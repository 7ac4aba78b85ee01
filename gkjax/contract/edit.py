"""Changing a contract: the user's overrides, and presets that fill what no file states."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from gkjax.contract.build import assign, build_contract, lookup, per_joint
from gkjax.contract.draft import ContractDraft
from gkjax.contract.from_scene import borrow
from gkjax.contract.model import PER_JOINT, Contract, Source
from gkjax.contract.naming import Naming
from gkjax.contract.terms import OUTSIDE_KINDS
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.files import conf_dir
from gkjax.core.yaml_io import read_yaml

TERM_ORDER = "term_order"


def _leaves(changes: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in changes.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _columns(contract: Contract, field: str) -> Sequence[str] | None:
    """The joints that a field has one value for."""
    if field.startswith("terms.") and field.endswith(".scale"):
        return contract.term_joints(field.split(".")[1])
    return contract.joints if field in PER_JOINT else None


def _loosen_scales(data: dict[str, Any], fields: Mapping[str, Any]) -> None:
    """A scale that is one number throughout follows its term to another width."""
    for name, term in data["terms"].items():
        if len(set(term["scale"])) == 1 and term["kind"] not in OUTSIDE_KINDS and f"terms.{name}.scale" not in fields:
            term["scale"] = term["scale"][0]


def _by_field(contract: Contract, changes: Mapping[str, Any], origin: str) -> dict[str, Any]:
    """`changes`, nested or dotted, keyed by the contract's fields. What lies below a field is a mapping."""
    fields: dict[str, Any] = {}
    for path, value in _leaves(changes):
        if path in contract.sources:
            fields[path] = value
        elif field := next((known for known in contract.sources if path.startswith(known + ".")), None):
            if not isinstance(fields.setdefault(field, {}), dict):
                raise InvalidInput(f"{origin}: {field} is given whole and in parts; give one of them")
            fields[field][path.removeprefix(field + ".")] = value
        else:
            raise InvalidInput(f"{origin}: the contract has no field {path}; {suggest(path, contract.sources)}")
    return fields


def _in_order(terms: dict[str, Any], order: Any, origin: str) -> dict[str, Any]:
    if not isinstance(order, list | tuple) or sorted(map(str, order)) != sorted(terms):
        raise InvalidInput(f"{origin}: {TERM_ORDER}: should list each of {', '.join(terms)} once")
    return {str(name): terms[str(name)] for name in order}


def _follow_places(data: dict[str, Any], joints: Any) -> None:
    """Under other names, a subset of the joints keeps its places. A wheel that is still named stays a wheel."""
    if not isinstance(joints, list | tuple) or len(joints) != len(data["joints"]):
        return
    names, action = dict(zip(data["joints"], joints)), data["action"]
    for user in (action, *data["terms"].values()):
        user["joints"] = user["joints"] and [names[joint] for joint in user["joints"]]
    if not all(wheel in joints for wheel in action["velocity_joints"] or ()):
        action["velocity_joints"] = [names[wheel] for wheel in action["velocity_joints"]]


def override(
    contract: Contract, changes: Mapping[str, Any], source: Source = Source.USER, origin: str = "set"
) -> Contract:
    """`contract` with `changes`, such as `{"kp.*_knee_joint": 80, "terms.joint_vel_rel.scale": 1}`.

    The key `term_order` lists every term's name, and puts the terms in that order.
    """
    fields = _by_field(contract, {key: value for key, value in changes.items() if key != TERM_ORDER}, origin)
    data = contract.model_dump(mode="json", exclude={"sources"})
    data["terms"] = _in_order(data["terms"], changes.get(TERM_ORDER, list(contract.terms)), origin)
    if "default_pose" in fields and contract.sources["action.offset"] == Source.DEFAULT:
        del data["action"]["offset"]  # it follows the pose, as it did before
    settled = [*fields, *(field for field in contract.conflicts if TERM_ORDER in changes and field.endswith("kind"))]
    data["conflicts"] = {field: text for field, text in contract.conflicts.items() if field not in settled}
    _loosen_scales(data, fields)
    _follow_places(data, fields.get("joints"))
    for field, value in fields.items():
        if isinstance(value, dict):
            base = lookup(data, field)
            if columns := _columns(contract, field):
                value = per_joint(value, columns, f"{origin}: {field}", base)
            elif isinstance(base, dict):
                value = base | value
        assign(data, field, value)
    return build_contract(data, origin, source, contract.sources | dict.fromkeys(settled, source))


def describe_terms(
    draft: ContractDraft, changes: Mapping[str, Any], naming: Naming
) -> tuple[ContractDraft, dict[str, Any]]:
    """The draft with the terms that `changes` describe in its gaps, and the changes that are left."""
    given: dict[str, Any] = {}
    left = {}
    for path, value in _leaves(changes):
        head = path.split(".")[:2]
        if head[0] == "terms" and len(head) == 2 and ("terms" in draft.gaps or ".".join(head) in draft.gaps):
            assign(given, path, value)
        else:
            left[path] = value
    if not given:
        return draft, dict(changes)
    for name, term in given["terms"].items():
        if isinstance(term, dict):
            given["terms"][name] = draft.described.get(f"terms.{name}", {}) | term
    return draft.with_terms(borrow(given, "set", naming)[0]["terms"], {}, "set"), left


def preset_names() -> list[str]:
    return sorted(path.stem for path in (conf_dir() / "presets").glob("*.yaml"))


def apply_preset(contract: Contract, name: str) -> Contract:
    """`contract` with the named training facts in the fields that nothing else states."""
    if name not in preset_names():
        raise InvalidInput(f"preset: there is no preset {name}; {suggest(name, preset_names())}")
    origin = f"preset {name}"
    fields = _by_field(contract, read_yaml(conf_dir() / "presets" / f"{name}.yaml", "preset"), origin)
    gaps = {k: v for k, v in fields.items() if contract.sources[k] in (Source.UNKNOWN, Source.DEFAULT)}
    return override(contract, gaps, Source.PRESET, origin)
