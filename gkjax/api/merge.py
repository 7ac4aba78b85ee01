"""The command that joins the shards of a study. It runs the whole study, which finds its trials in their chunks."""

import dataclasses
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

from pydantic import BeforeValidator, Field

from gkjax.api import behavior
from gkjax.api.command import COMMANDS, command, config_of
from gkjax.api.inputs import fingerprint, open_evaluator
from gkjax.api.keys import FunctionsKey, OutputKeys, PathKey
from gkjax.api.resuming import chunks_folder
from gkjax.core.errors import InvalidInput
from gkjax.core.result import Result
from gkjax.core.schema import listed

if TYPE_CHECKING:
    from gkjax.studies.merge import StoredShard

Folders = Annotated[
    list[PathKey],
    BeforeValidator(listed),
    Field(min_length=1, description="the folders of the shards, or the one that holds them"),
]
_STUDIES = {study.__name__: COMMANDS[study.__name__] for study in (behavior.run, behavior.task, behavior.grid)}


def _check_unchanged(folder: Path, shard: "StoredShard", keys: Any) -> None:
    from gkjax.rollout.cache import identity

    subject = open_evaluator(keys["policy"], keys["contract"], keys["scene"], keys).subject
    for name, file in shard.manifest.inputs.items():
        if not Path(file.path).is_file() or fingerprint(file.path)["sha256"] != file.sha256:
            raise InvalidInput(f"{file.path}: this {name} is not the one that the shards ran; put that one back")
    if identity(subject) != shard.manifest.subject:
        what = "a file that the scene includes, a function, or the version of gkjax, JAX or MuJoCo"
        raise InvalidInput(f"{folder}: {what} has changed since this shard ran; merge with what it used")


@command
def merge(results: Folders, *, functions: FunctionsKey = None, **keys: Unpack[OutputKeys]) -> Result:
    """What is the whole study's answer, from its shards?"""
    from gkjax.studies.merge import read_shards

    shards = read_shards([Path(folder) for folder in results])
    if keys["out"] and Path(keys["out"]).resolve() in shards:
        raise InvalidInput(f"{keys['out']}: out: the merge would overwrite a shard's result; choose another folder")
    home, first = next(iter(shards.items()))
    study, subject = _STUDIES[first.command], first.manifest.subject
    own = study.checked(first.whole | {"functions": None}, f"{home / 'result.json'}: config: ")
    own |= {"functions": functions, **keys}
    _check_unchanged(home, first, own)
    with tempfile.TemporaryDirectory() as scratch:
        for kept in (chunks_folder(folder, subject) for folder in shards):
            try:
                shutil.copytree(kept, chunks_folder(Path(scratch), subject), dirs_exist_ok=True)
            except OSError:
                raise InvalidInput(f"{kept}: cannot be read; copy the shard's whole folder, or run it again") from None
        result = study.work(**own | {"out": Path(scratch)})
    manifest = {"config": config_of(own), "device": first.manifest.device, "merged": list(map(str, shards))}
    findings = [finding for finding in result.findings if finding.code != "RESUMED"]
    return dataclasses.replace(result, findings=findings, manifest={**result.manifest, **manifest})
