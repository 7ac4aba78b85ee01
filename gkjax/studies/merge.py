"""Finding the shards of one study, and making sure that they are all of it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from gkjax.core.errors import InvalidInput
from gkjax.core.schema import Count, validate
from gkjax.rollout.stored import Input, Lenient, read_result

_OWN_TO_A_SHARD = ("shard", "shards", "out", "threads")


class _Part(Lenient):
    number: Count
    of: Count = Field(ge=1, le=1_000_000)
    engine: Literal["native", "mjx", "warp"]  # what `auto` meant on the shard's machine


class _Manifest(Lenient):
    shard: _Part
    subject: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    device: str
    inputs: dict[str, Input]
    config: dict[str, Any]


class StoredShard(Lenient):
    command: Literal["run", "task", "grid"]
    manifest: _Manifest

    @property
    def whole(self) -> dict[str, Any]:
        """The keys of the whole study."""
        keys = {key: value for key, value in self.manifest.config.items() if key not in _OWN_TO_A_SHARD}
        return keys | {"engine": self.manifest.shard.engine}

    @property
    def facts(self) -> dict[str, Any]:
        """What must be the same in every shard. A file counts by its content, wherever it lay."""
        files = {name: file.sha256 for name, file in self.manifest.inputs.items()}
        rest = {"command": self.command, "shards": self.manifest.shard.of, "scene or version": self.manifest.subject}
        return self.whole | files | rest


def _found(folder: Path) -> dict[Path, StoredShard]:
    """`folder` if it is a shard, else the shards directly inside it."""
    if not folder.is_dir():
        raise InvalidInput(f"{folder}: results: no such folder; give the out folder of a shard or of their sweep")
    for places in ([folder], sorted(file.parent for file in folder.glob("*/result.json"))):
        results = {place: read_result(place) for place in places if (place / "result.json").exists()}
        if shards := {place: data for place, data in results.items() if "shard" in (data.get("manifest") or ())}:
            return {place: validate(StoredShard, data, place / "result.json") for place, data in shards.items()}
    raise InvalidInput(f"{folder}: results: holds no finished shard; run the study with shards=N shard=I first")


def _check_whole(shards: Mapping[Path, StoredShard]) -> None:
    (home, first), seen = next(iter(shards.items())), dict[int, Path]()
    for folder, shard in shards.items():
        if different := [key for key in first.facts | shard.facts if first.facts.get(key) != shard.facts.get(key)]:
            raise InvalidInput(f"{folder}: {different[0]}: differs from that of {home}; merge the shards of one study")
        if (twin := seen.setdefault(shard.manifest.shard.number, folder)) != folder:
            raise InvalidInput(f"{folder}: shard: {twin} is shard {shard.manifest.shard.number} too; leave one out")
    if missing := [str(number) for number in range(first.manifest.shard.of) if number not in seen]:
        listed = ",".join(missing[:20]) + ",..." * (len(missing) > 20)
        raise InvalidInput(f"{home}: shard: of {first.manifest.shard.of} shards, {listed} not found; run or add them")


def read_shards(folders: Sequence[Path]) -> dict[Path, StoredShard]:
    shards = {place.resolve(): shard for folder in folders for place, shard in _found(folder).items()}
    _check_whole(shards)
    return shards
