"""The sets that can be fetched, read from `registry.json`."""

import json
from dataclasses import dataclass
from importlib import resources


@dataclass(frozen=True)
class PinnedFile:
    """`name` is the path inside the set's folder, and `source` the path inside the repository."""

    name: str
    source: str
    sha256: str


@dataclass(frozen=True)
class PinnedSet:
    """Files of one commit of one GitHub repository, `owner/name`."""

    repository: str
    commit: str
    files: tuple[PinnedFile, ...]


def _read_registry() -> dict[str, PinnedSet]:
    text = resources.files("gkjax.downloads").joinpath("registry.json").read_text(encoding="utf-8")
    return {
        name: PinnedSet(entry["repository"], entry["commit"], tuple(PinnedFile(**f) for f in entry["files"]))
        for name, entry in json.loads(text).items()
    }


SETS = _read_registry()
