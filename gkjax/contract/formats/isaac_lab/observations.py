"""The policy's observation group. A term is known by its function, whatever its key."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gkjax.contract.build import lookup
from gkjax.contract.formats.common import check_room, free_name, spread
from gkjax.contract.formats.isaac_lab.patterns import select
from gkjax.contract.formats.isaac_lab.sections import Group, Observation, Selection
from gkjax.contract.model import TERM_WIDTHS, Source
from gkjax.contract.terms import JOINT_KINDS
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.schema import validate

_KINDS = {kind: kind for kind in (*TERM_WIDTHS, "joint_pos") if kind != "velocity_commands"}
_KINDS |= {"generated_commands": "velocity_commands", "joint_vel": "joint_vel_rel"}
_PARAMETERS = {"velocity_commands": {"command_name"}, "gait_phase": {"period"}, "last_action": set()}
_PACKAGES = ("isaaclab.", "omni.isaac.lab.")
_GROUPS = ("policy", "actor")


@dataclass
class Observed:
    terms: dict[str, Any] = field(default_factory=dict)
    sources: dict[str, Source] = field(default_factory=dict)
    gaps: dict[str, str] = field(default_factory=dict)
    layouts: set[str] = field(default_factory=set)
    command: str | None = None  # its key under `commands`


def _group(data: dict[str, Any], origin: object) -> tuple[str, dict[str, Any]]:
    groups = data["observations"]
    groups = {k: v for k, v in groups.items() if isinstance(v, dict)} if isinstance(groups, dict) else {}
    if not (name := next((key for key in _GROUPS if key in groups), len(groups) == 1 and next(iter(groups)))):
        raise InvalidInput(f"{origin}: observations: no group is called policy; rename the one that the policy reads")
    return f"observations.{name}", groups[name]


def _unknown(kind: str | None, term: Observation, data: dict[str, Any]) -> str | None:
    """Why gkjax cannot compute this term, if it cannot."""
    params = {key: value for key, value in (term.params or {}).items() if value is not None}
    if kind is None:
        return f"gkjax has no term for {term.func:.120}"
    if term.modifiers:
        return "gkjax does not apply its modifiers"
    if others := params.keys() - _PARAMETERS.get(kind, {"asset_cfg"}):
        return f"gkjax does not apply its parameter {min(others):.80}"
    if kind == "velocity_commands" and lookup(data, f"commands.{params.get('command_name')}.ranges.lin_vel_x") is None:
        return f"{params.get('command_name')!s:.80} is not a velocity command"
    return None


def _own_fields(kind: str, params: dict[str, Any], joints: Sequence[str], where: str) -> dict[str, Any]:
    if kind == "gait_phase":  # unitree_rl_lab's: the episode's step count, which is 0 at the first observation
        return {"period": params.get("period"), "read_first": True}
    if kind not in JOINT_KINDS:
        return {}
    selection = validate(Selection, params.get("asset_cfg") or {}, f"{where}.params.asset_cfg", ".")
    return {"joints": select(selection, joints, f"{where}.params.asset_cfg.joint_names")}


def read_observations(data: dict[str, Any], joints: Sequence[str], actions: int, origin: object) -> Observed:
    path, entries = _group(data, origin)
    group, seen = validate(Group, entries, f"{origin}: {path}", "."), Observed()
    if not group.concatenate_terms:
        raise Unsupported(f"{origin}: {path}.concatenate_terms: false is not supported; write a gkjax contract")
    for key, entry in entries.items():
        if not isinstance(entry, dict):  # a setting, or a term that is turned off
            continue
        check_room(seen.terms, f"{origin}: {path}")
        term = validate(Observation, entry, where := f"{origin}: {path}.{key}", ".")
        kind, params = _KINDS.get(term.func.rpartition(":")[2]), term.params or {}
        why, kept = _unknown(kind, term, data), term if group.history_length is None else group
        name = free_name(seen.terms, str(key) if why else str(kind), str(key))
        plain = {"scale": 1.0 if term.scale is None else term.scale, "clip": term.clip}
        seen.terms[name] = plain | {"history": max(kept.history_length or 1, 1)}
        if seen.terms[name]["history"] > 1:
            seen.layouts.add("term_major" if kept.flatten_history_dim else "frame_major")
        if why or kind is None:
            seen.gaps[f"terms.{name}"] = f"{path}.{key}: {why}"
            continue
        own = seen.terms[name] = seen.terms[name] | {"kind": kind} | _own_fields(kind, params, joints, where)
        spread(plain["scale"], TERM_WIDTHS.get(kind) or len(own.get("joints", ())) or actions, f"{where}.scale")
        if not term.func.startswith(_PACKAGES):  # a project's own function, known only by its name
            seen.sources |= {f"terms.{name}.{field}": Source.INFERRED for field in ("kind", "read_first")}
        seen.command = params["command_name"] if kind == "velocity_commands" else seen.command
    if not seen.terms:
        raise InvalidInput(f"{origin}: {path}: it holds no terms; give the env.yaml of the policy's training run")
    if len(seen.layouts) > 1:
        raise Unsupported(f"{origin}: {path}: the terms differ in flatten_history_dim; write a gkjax contract")
    return seen
