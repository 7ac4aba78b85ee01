"""Reading any supported config, recognised by its content, and merging it with the other sources."""

import contextlib
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from gkjax.contract.draft import ContractDraft
from gkjax.contract.edit import apply_preset, describe_terms, override
from gkjax.contract.formats import (
    gaitkeeper,
    holosoma,
    isaac_lab,
    mjlab,
    onnx_metadata,
    own,
    unitree_deploy,
    unitree_gym,
)
from gkjax.contract.merge import merge
from gkjax.contract.model import Contract, Source
from gkjax.contract.naming import Naming
from gkjax.core.errors import GkjaxError, InvalidInput
from gkjax.core.files import PathLike
from gkjax.core.yaml_io import read_yaml


def check_widths(contract: Contract, origin: object, obs_width: int, action_width: int, policy: object) -> None:
    """`origin` and `policy` name the two files."""
    if obs_width != contract.obs_width:
        raise InvalidInput(
            f"{policy}: the policy takes {obs_width} observations, but the terms of {origin} give "
            f"{contract.obs_width} ({contract.layout()}); use the config that was exported with this policy"
        )
    if action_width != (count := len(contract.action_joints)):
        raise InvalidInput(
            f"{policy}: the policy gives {action_width} actions, but {origin} has {count} joints; "
            "use the config that was exported with this policy"
        )


READERS = {
    "a gkjax contract (schema: gkjax/contract/v1)": own,
    "a Unitree deploy.yaml": unitree_deploy,
    "a contract.live.yaml": gaitkeeper,
    "an Isaac Lab env.yaml": isaac_lab,
    "a unitree_rl_gym config": unitree_gym,
}
METADATA_READERS = (mjlab, holosoma)


class _Config(NamedTuple):
    path: PathLike
    reader: Any
    data: dict[str, Any]

    def read(self, naming: Naming) -> ContractDraft:
        draft: ContractDraft = self.reader.read(self.data, self.path, naming)
        return draft


def _of_policy(path: PathLike, entries: dict[str, str]) -> _Config:
    return _Config(path, next((r for r in METADATA_READERS if r.recognises(entries)), onnx_metadata), entries)


def _open(path: PathLike, what: str) -> _Config:
    if (entries := onnx_metadata.read_metadata(path, what)) is not None:
        return _of_policy(path, entries)
    data = read_yaml(path, what)
    reader = next((r for r in READERS.values() if isinstance(data, dict) and r.recognises(data)), None)
    if reader is None:
        raise InvalidInput(f"{path}: not a config that gkjax reads; give {', '.join(READERS)}, or an ONNX policy")
    return _Config(path, reader, data)


def _embedded(policy: PathLike, given: list[_Config]) -> tuple[list[_Config], list[str]]:
    """The policy's own metadata as one more source. Nobody asked for it, so a fault in it is only noted."""
    try:
        config = _of_policy(policy, onnx_metadata.read_metadata(policy, "policy") or {})
        if config.reader is onnx_metadata or any(config.data == other.data for other in given):
            return [], []
        config.read(Naming())
    except GkjaxError as error:
        return [], [f"the policy's metadata was not compared: {error}"]
    return [config], []


def _rank(draft: ContractDraft) -> int:
    source = draft.contract.sources["joints"]
    return 0 if source == Source.UNKNOWN else 1 if source.assumed else 2


def _read_together(configs: list[_Config], naming: Naming) -> list[ContractDraft]:
    """The source that knows the joints' order best lends it to those that know it less well."""
    drafts = [config.read(naming) for config in configs]
    for _ in configs[1:]:  # a source that has been lent names may then know their order best
        best = max(drafts, key=_rank)
        lent = dataclasses.replace(naming, order=best.contract.joints, order_source=best.contract.sources["joints"])
        for i, config in enumerate(configs):
            if _rank(drafts[i]) < _rank(best):
                with contextlib.suppress(GkjaxError):  # they are of different robots, which merging shows
                    drafts[i] = config.read(lent)
    return drafts


def _settled(config: _Config) -> list[str]:
    """The fields that a gkjax contract lists as the user's own choice."""
    listed = config.data.get("sources") if config.reader is own else None
    return [path for path, source in (listed or {}).items() if source == Source.USER]


def load_draft(
    path: PathLike,
    naming: Naming | None = None,
    preset: str | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    also: PathLike | None = None,
    policy: PathLike | None = None,
) -> ContractDraft:
    """What a file states. `also` and the policy's metadata are merged in, a preset fills in, and `changes` win."""
    naming, changes = naming or Naming(), dict(changes or {})
    configs = [_open(path, "contract"), *([_open(also, "also")] if also else [])]
    if also and configs[1].reader is onnx_metadata:
        raise InvalidInput(f"{also}: also: this policy holds no metadata that gkjax reads; give a config")
    embedded, notes = _embedded(policy, configs) if policy else ([], [])
    order = changes.get("joints")
    if isinstance(order, list | tuple) and order and all(isinstance(name, str) for name in order):
        naming = dataclasses.replace(naming, order=tuple(order), order_source=Source.USER)
        if configs[0].reader is isaac_lab:  # there it is the articulation's order, which may not be the policy's
            del changes["joints"]
    draft, *others = _read_together(configs + embedded, naming)
    for other in others:
        draft = merge(draft, other, Path(str(other.origin)).name, _settled(configs[0]))
    draft, changes = describe_terms(draft, changes, naming)
    contract = draft.contract.model_copy(update={"notes": (*draft.contract.notes, *notes)})
    contract = apply_preset(contract, preset) if preset else contract
    return draft.with_contract(override(contract, changes) if changes else contract)


def load_contract(
    path: PathLike,
    naming: Naming | None = None,
    preset: str | None = None,
    changes: Mapping[str, Any] | None = None,
    *,
    also: PathLike | None = None,
    policy: PathLike | None = None,
) -> Contract:
    """As `load_draft`, but a gap is a refusal."""
    return load_draft(path, naming, preset, changes, also=also, policy=policy).complete()
