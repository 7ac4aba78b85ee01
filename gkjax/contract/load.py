"""Loading a contract: open a config of any known format, merge the other sources in, and apply the user's keys."""

import dataclasses
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gkjax.contract.draft import ContractDraft
from gkjax.contract.edit import apply_preset, describe_terms, override
from gkjax.contract.formats import YAML_FORMATS, metadata_format, onnx_metadata, own, yaml_format
from gkjax.contract.formats.common import ConfigFormat
from gkjax.contract.merge import merge
from gkjax.contract.model import Contract, Source
from gkjax.contract.naming import Naming, check_robot
from gkjax.core.errors import GkjaxError, InvalidInput
from gkjax.core.file_kinds import wrong_kind
from gkjax.core.files import MAX_POLICY_BYTES, PathLike, read_bytes
from gkjax.core.yaml_io import read_yaml

# Terms that a policy is often trained with and deployed without, and their widths.
_OFTEN_LEFT_OUT = {"base_lin_vel": 3, "gait_phase": 2, "height_scan": 187}
_OFTEN_LEFT_OUT_OF_A_TRACKER = {"motion_anchor_pos_b": 3, "base_lin_vel": 3}


class _Config(NamedTuple):
    """A file whose format is known. It can be read again when more is known of its joints."""

    path: PathLike
    format: ConfigFormat
    data: dict[str, Any]

    def read(self, naming: Naming) -> ContractDraft:
        """Return what the file states."""
        return self.format.read(self.data, self.path, naming)


def _open(path: PathLike, key: str) -> _Config:
    """Open a YAML config or a policy, and recognise its format by its content. `key` is the key that named it."""
    entries = onnx_metadata.read_metadata(path, key)
    if entries is not None:
        return _Config(path, metadata_format(entries), entries)
    content = read_bytes(path, key, MAX_POLICY_BYTES)
    other_kind = wrong_kind(content, "a config")
    if other_kind:
        raise InvalidInput(f"{path}: {other_kind}")
    data = read_yaml(path, key)
    found = yaml_format(data)
    if found is None:
        known = ", ".join(each.description for each in YAML_FORMATS)
        raise InvalidInput(f"{path}: not a config that gkjax reads; give {known}, or an ONNX policy")
    return _Config(path, found, data)


def _open_policy_metadata(policy: PathLike, given: list[_Config]) -> _Config | None:
    """Return a policy's metadata as one more source, unless it has none or is among the given sources already."""
    entries = onnx_metadata.read_metadata(policy, "policy") or {}
    config = _Config(policy, metadata_format(entries), entries)
    if config.format is onnx_metadata.FORMAT or any(entries == other.data for other in given):
        return None
    config.read(Naming())  # so that a fault in it is raised here
    return config


def _certainty_of_joints(draft: ContractDraft) -> int:
    """Rank how well a source knows its joints: 0 for not at all, 1 where they are assumed, and 2 where stated."""
    source = draft.contract.sources["joints"]
    if source == Source.UNKNOWN:
        return 0
    return 1 if source.assumed else 2


def _read_together(configs: list[_Config], naming: Naming) -> list[ContractDraft]:
    """Read each source. The one that knows the joints best lends their names to those that know them less well."""
    drafts = [config.read(naming) for config in configs]
    for _ in configs[1:]:  # a source that has been lent names may then be the one that knows their order best
        best = max(drafts, key=_certainty_of_joints)
        lent = dataclasses.replace(naming, order=best.contract.joints, order_source=best.contract.sources["joints"])
        for index, config in enumerate(configs):
            if _certainty_of_joints(drafts[index]) < _certainty_of_joints(best):
                try:
                    drafts[index] = config.read(lent)
                except GkjaxError:  # they are of different robots, which merging will show
                    if drafts[index].gaps.get("joints") == own.STILL_OPEN:
                        raise
    return drafts


def _fields_settled_by_user(config: _Config) -> list[str]:
    """Return the fields that a gkjax contract lists as the user's own choice."""
    if config.format is not own.FORMAT:
        return []
    sources = config.data.get("sources") or {}
    return [path for path, source in sources.items() if source == Source.USER]


def _is_list_of_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) > 0 and all(isinstance(name, str) for name in value)


def _terms_that_would_fit(contract: Contract, missing: int) -> str:
    """Name one or two usual terms that the contract lacks and that are `missing` columns wide, as part of a refusal."""
    usual = _OFTEN_LEFT_OUT_OF_A_TRACKER if contract.motion else _OFTEN_LEFT_OUT
    present = {*contract.terms, *(term.kind for term in contract.terms.values())}
    absent = [name for name in usual if name not in present]
    frames = max(term.history for term in contract.terms.values())
    for count in (1, 2):
        for chosen in itertools.combinations(absent, count):
            if frames * sum(usual[name] for name in chosen) == missing:
                terms = " and ".join(f"{name} ({frames * usual[name]})" for name in chosen)
                return f"; {terms} would make up the {missing}"
    return ""


def _width_refusal(contract: Contract, origin: object, obs_width: int, policy: object) -> InvalidInput:
    hint = _terms_that_would_fit(contract, obs_width - contract.obs_width)
    return InvalidInput(
        f"{policy}: the policy takes {obs_width} observations, but the terms of {origin} give "
        f"{contract.obs_width} ({contract.layout()}){hint}; use the config that was exported with this policy"
    )


def _check_width_of_draft(draft: ContractDraft, policy: PathLike) -> None:
    """Refuse a policy that cannot fit, whatever the terms of unknown kind are. Their scales give their widths."""
    unknown = {gap.removeprefix("terms."): draft.described.get(gap, {}).get("scale") for gap in draft.gaps}
    if not unknown or draft.contract.inputs or not all(isinstance(scale, list) for scale in unknown.values()):
        return
    terms = dict(draft.contract.terms)
    for name, scale in unknown.items():
        terms[name] = terms[name].model_copy(update={"scale": tuple(scale)})
    contract = draft.contract.model_copy(update={"terms": terms})
    obs_width = onnx_metadata.input_width(policy)
    if obs_width is not None and obs_width != contract.obs_width:
        raise _width_refusal(contract, draft.origin, obs_width, policy)


def load_draft(
    path: PathLike,
    naming: Naming | None = None,
    preset: str | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    also: PathLike | None = None,
    policy: PathLike | None = None,
) -> ContractDraft:
    """Read what is known of a contract, which may leave gaps.

    Args:
        path: The config that runs: a YAML file in a known format, or a policy with metadata.
        naming: What can name the joints, where the config lists them only by number.
        preset: The name of a preset, which fills the fields that nothing states.
        changes: The user's `set` keys, as `override` takes them. They win over everything else.
        also: A second config, which fills gaps in the first and is compared with it.
        policy: The policy file. If it has metadata, that is treated like `also`.
    """
    naming = naming or Naming()
    check_robot(naming)
    changes = dict(changes or {})
    configs = [_open(path, "contract")]
    if also:
        configs.append(_open(also, "also"))
        if configs[1].format is onnx_metadata.FORMAT:
            raise InvalidInput(f"{also}: also: this policy holds no metadata that gkjax reads; give a config")
    notes = []
    try:
        metadata = _open_policy_metadata(policy, configs) if policy else None
        if metadata is not None:
            configs.append(metadata)
    except GkjaxError as error:  # the user did not ask for this source, so a fault in it stops nothing
        notes.append(f"the policy's metadata was not compared: {error}")

    if _is_list_of_names(changes.get("joints")):
        naming = dataclasses.replace(naming, order=tuple(changes["joints"]), order_source=Source.USER)
        if configs[0].format.derives_policy_order:
            del changes["joints"]

    draft, *others = _read_together(configs, naming)
    if naming.robot and not others and list(draft.contract.joints) == configs[0].data.get("joints"):
        notes.append(f"robot={naming.robot} was not used, since {Path(path).name} names its own joints")
    for other in others:
        draft = merge(draft, other, Path(str(other.origin)).name, _fields_settled_by_user(configs[0]))
    draft, changes = describe_terms(draft, changes, naming)
    contract = draft.contract.model_copy(update={"notes": (*draft.contract.notes, *notes)})
    if preset:
        contract = apply_preset(contract, preset)
    if changes:
        contract = override(contract, changes)
    draft = draft.with_contract(contract)
    unfilled = ", ".join(gap for gap, why in draft.gaps.items() if why == own.STILL_OPEN)
    if unfilled:
        raise InvalidInput(f"{path}: {unfilled}: {own.STILL_OPEN}; fill it in")
    if policy:
        _check_width_of_draft(draft, policy)
    return draft


def load_contract(
    path: PathLike,
    naming: Naming | None = None,
    preset: str | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    also: PathLike | None = None,
    policy: PathLike | None = None,
) -> Contract:
    """Read a whole contract, and refuse one with gaps. The arguments are those of `load_draft`."""
    return load_draft(path, naming, preset, changes, also=also, policy=policy).complete()


def check_widths(contract: Contract, origin: object, obs_width: int, action_width: int, policy: object) -> None:
    """Refuse a policy whose observation or action is not as wide as the contract's.

    Args:
        contract: The contract.
        origin: The contract's file, for the refusal.
        obs_width: How many values the policy takes.
        action_width: How many values it gives.
        policy: The policy's file, for the refusal.
    """
    if obs_width != contract.obs_width:
        raise _width_refusal(contract, origin, obs_width, policy)
    joint_count = len(contract.action_joints)
    if action_width != joint_count:
        raise InvalidInput(
            f"{policy}: the policy gives {action_width} actions, but {origin} has {joint_count} joints; "
            "use the config that was exported with this policy"
        )
