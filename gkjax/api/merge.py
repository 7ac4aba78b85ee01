"""The command that joins the shards of a study. It runs the whole study, which finds its trials in their chunks."""

import dataclasses
import shutil
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Unpack

from pydantic import BeforeValidator, Field

from gkjax.api import behavior, release
from gkjax.api.command import COMMANDS, command, config_of
from gkjax.api.inputs import chunks_folder, fingerprint, open_evaluator
from gkjax.api.keys import FunctionsKey, OutputKeys, PathKey
from gkjax.core.errors import InvalidInput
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


def _check_identity(folder: Path, shard: StoredShard, identity: str) -> None:
    if identity != shard.manifest.subject:
        what = "a file that the scene includes, a function, or the version of gkjax, JAX or MuJoCo"
        raise InvalidInput(f"{folder}: {what} has changed since this shard ran; merge with what it used")


def _gather_chunks(shards: Iterable[Path], subject: str, scratch: Path) -> None:
    for folder in shards:
        kept = chunks_folder(folder, subject)
        try:
            shutil.copytree(kept, chunks_folder(scratch, subject), dirs_exist_ok=True)
        except OSError:
            raise InvalidInput(f"{kept}: cannot be read; copy the shard's whole folder, or run it again") from None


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
        own = study.checked(first.whole | {"functions": None}, origin) | {"functions": functions, **keys}
        _check_identity(home, first, open_evaluator(own["policy"], own["contract"], own["scene"], own).env.identity())  # type: ignore[arg-type]
    elif functions:
        raise InvalidInput("functions: a battery has no terms of your own; remove this key")
    else:
        study = _BATTERIES[first.command]
        own = study.checked(first.whole, origin) | dict(keys)
    with tempfile.TemporaryDirectory() as scratch:
        _gather_chunks(shards, first.manifest.subject, Path(scratch))
        result = to_result(study.work(**own | {"out": Path(scratch)}))
    _check_identity(home, first, result.manifest["subject"])
    manifest = {"config": config_of(own), "device": first.manifest.device, "merged": list(map(str, shards))}
    findings = [finding for finding in result.findings if finding.code != "RESUMED"]
    return dataclasses.replace(result, findings=findings, manifest={**result.manifest, **manifest})
