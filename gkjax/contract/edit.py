"""Changing a contract: the user's overrides, and presets that fill what no file states."""

from collections.abc import Iterator, Mapping
from typing import Any

from gkjax.contract.build import assign, build_contract, lookup, per_joint
from gkjax.contract.model import PER_JOINT, TERM_WIDTHS, Contract, Source
from gkjax.errors import InvalidInput, suggest
from gkjax.files import conf_dir
from gkjax.yaml_io import read_yaml


def _leaves(changes: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in changes.items():
        if isinstance(value, Mapping) and value:
            yield from _leaves(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}", value


def _is_per_joint(contract: Contract, field: str) -> bool:
    if field.startswith("terms.") and field.endswith(".scale"):
        return TERM_WIDTHS[contract.terms[field.split(".")[1]].kind] is None
    return field in PER_JOINT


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


def override(
    contract: Contract, changes: Mapping[str, Any], source: Source = Source.USER, origin: str = "set"
) -> Contract:
    """`contract` with `changes`, such as `{"kp.*_knee_joint": 80, "terms.joint_vel_rel.scale": 1}`."""
    fields = _by_field(contract, changes, origin)
    data = contract.model_dump(mode="json", exclude={"sources"})
    if "default_pose" in fields and contract.sources["action.offset"] == Source.DEFAULT:
        del data["action"]["offset"]  # it follows the pose, as it did before
    for field, value in fields.items():
        if isinstance(value, dict):
            base = lookup(data, field)
            if _is_per_joint(contract, field):
                value = per_joint(value, contract.joints, f"{origin}: {field}", base)
            elif isinstance(base, dict):
                value = base | value
        assign(data, field, value)
    return build_contract(data, origin, source, contract.sources | dict.fromkeys(fields, source))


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
