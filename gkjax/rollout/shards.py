"""Splitting a study into shards, and finding the shards of one study again.

A shard is a study of its own, on a share of the trials. `merge` makes the whole from all of them.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

from pydantic import Field

from gkjax.core.errors import InvalidInput
from gkjax.core.schema import Count, validate
from gkjax.rollout.stored import Lenient, StoredInput, read_result

T = TypeVar("T")
_OWN_TO_A_SHARD = ("shard", "shards", "out", "threads")
_LISTED = 20


class Shard(NamedTuple):
    """Part `number` of so many, counted from 0."""

    number: int = 0
    of: int = 1

    def take(self, items: Sequence[T], what: str) -> Sequence[T]:
        """Return this shard's share of the items, which a refusal calls `what`."""
        if len(items) < self.of:
            raise InvalidInput(f"shards: {self.of} is more than the study's {len(items)} {what}; use fewer shards")
        return items[self.number :: self.of]


WHOLE = Shard()


def shard_of(shard: int | None, shards: int | None) -> Shard:
    """Return the shard that the keys of these names ask for."""
    if shard is None and shards is None:
        return WHOLE
    if shard is None or shards is None or shard >= shards:
        raise InvalidInput("shard: give shards=N with a shard from 0 to N-1, as shards=4 shard=0")
    return Shard(shard, shards)


class _StoredPart(Lenient):
    number: Count
    of: Count = Field(ge=1, le=1_000_000)
    engine: str  # what `auto` meant on the shard's machine


class _ShardManifest(Lenient):
    shard: _StoredPart
    subject: Annotated[str, Field(pattern=r"^[0-9a-f]{32}$")]
    device: str
    versions: dict[str, str] = Field(default_factory=dict)
    inputs: dict[str, StoredInput]
    config: dict[str, Any]


class StoredShard(Lenient):
    """The result.json of a shard."""

    command: Literal["run", "task", "grid", "gate", "compare", "attack"]
    manifest: _ShardManifest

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


def _shards_in(folder: Path) -> dict[Path, StoredShard]:
    """Return `folder` if it is a shard, and otherwise the shards directly inside it."""
    if not folder.is_dir():
        raise InvalidInput(f"{folder}: results: no such folder; give the out folder of a shard or of their sweep")
    for places in ([folder], sorted(file.parent for file in folder.glob("*/result.json"))):
        results = {place: read_result(place) for place in places if (place / "result.json").exists()}
        shards = {place: data for place, data in results.items() if "shard" in (data.get("manifest") or ())}
        if shards:
            return {place: validate(StoredShard, data, place / "result.json") for place, data in shards.items()}
    raise InvalidInput(f"{folder}: results: holds no finished shard; run the study with shards=N shard=I first")


def _check_whole(shards: Mapping[Path, StoredShard]) -> None:
    home, first = next(iter(shards.items()))
    seen: dict[int, Path] = {}
    for folder, shard in shards.items():
        for key in first.facts | shard.facts:
            if first.facts.get(key) != shard.facts.get(key):
                raise InvalidInput(f"{folder}: {key}: differs from that of {home}; merge the shards of one study")
        number = shard.manifest.shard.number
        if seen.setdefault(number, folder) != folder:
            raise InvalidInput(f"{folder}: shard: {seen[number]} is shard {number} too; leave one out")
    missing = [str(number) for number in range(first.manifest.shard.of) if number not in seen]
    if missing:
        listed = ",".join(missing if len(missing) <= _LISTED else [*missing[:_LISTED], "..."])
        raise InvalidInput(f"{home}: shard: of {first.manifest.shard.of} shards, {listed} not found; run or add them")


def read_shards(folders: Sequence[Path]) -> dict[Path, StoredShard]:
    """Return the shards in these folders, or refuse them if they are not exactly all the shards of one study."""
    shards = {place.resolve(): shard for folder in folders for place, shard in _shards_in(folder).items()}
    _check_whole(shards)
    return shards
