"""The command that joins the shards of a study. It runs the whole study, which finds its trials in their chunks."""

import dataclasses
import tempfile
from pathlib import Path
from typing import Annotated, Any, Unpack

from pydantic import BeforeValidator, Field

from gkjax.api import behavior, release
from gkjax.api.command import COMMANDS, command, config_of
from gkjax.api.inputs import chunks_folder, fingerprint, from_shards
from gkjax.api.keys import FunctionsKey, OutputKeys, PathKey
from gkjax.core.errors import InvalidInput
from gkjax.core.findings.outputs import MERGED_FROM_ROWS
from gkjax.core.result import Result
from gkjax.core.schema import listed
from gkjax.report.views import to_result
from gkjax.rollout.shards import StoredShard, read_shards

Folders = Annotated[
    list[PathKey],
    BeforeValidator(listed),
    Field(min_length=1, description="the folders of the shards, or the one that holds them"),
]
_STUDIES = {study.__name__: COMMANDS[study.__name__] for study in (behavior.run, behavior.task, behavior.grid)}
_BATTERIES = {own.__name__: COMMANDS[own.__name__] for own in (release.gate, release.compare, release.attack)}


def _check_files(shard: StoredShard) -> None:
    for name, file in shard.manifest.inputs.items():
        if not Path(file.path).is_file() or fingerprint(file.path)["sha256"] != file.sha256:
            raise InvalidInput(f"{file.path}: this {name} is not the one that the shards ran; put that one back")


def _whole_keys(shard: StoredShard) -> dict[str, Any]:
    """Return the keys of the whole study. Earlier releases stored a time between pushes even where there were none."""
    keys = shard.whole
    if keys.get("punch_n") is None and keys.get("kick_mps") is None:
        keys.pop("push_every_s", None)
    return keys


@command
def merge(results: Folders, *, functions: FunctionsKey = None, **keys: Unpack[OutputKeys]) -> Result:
    """What is the whole study's answer, from its shards?"""
    shards = read_shards([Path(folder) for folder in results])
    if keys["out"] and Path(keys["out"]).resolve() in shards:
        raise InvalidInput(f"{keys['out']}: out: the merge would overwrite a shard's result; choose another folder")
    home, first = next(iter(shards.items()))
    origin = f"{home / 'result.json'}: config: "
    _check_files(first)
    if first.command in _STUDIES:
        study = _STUDIES[first.command]
        own = study.checked(_whole_keys(first) | {"functions": None}, origin) | {"functions": functions, **keys}
    elif functions:
        raise InvalidInput("functions: a battery has no terms of your own; remove this key")
    else:
        study = _BATTERIES[first.command]
        own = study.checked(first.whole, origin) | dict(keys)
    chunks = {folder: chunks_folder(folder, first.manifest.subject) for folder in shards}
    with tempfile.TemporaryDirectory() as scratch, from_shards(chunks):
        result = to_result(study.work(**own | {"out": Path(scratch)}))
    manifest: dict[str, Any] = {
        "config": config_of(own) | result.manifest.get("config", {}),
        "device": first.manifest.device,
        "merged": list(map(str, shards)),
    }
    findings = list(result.findings)
    if result.manifest["subject"] != first.manifest.subject:
        versions = ", ".join(f"{name} {version}" for name, version in first.manifest.versions.items())
        findings.append(MERGED_FROM_ROWS(versions=versions))
        manifest["versions_of_shards"] = first.manifest.versions
    return dataclasses.replace(result, findings=findings, manifest={**result.manifest, **manifest})
