"""Trained adversaries on disk: one file for each, named by the hash of all that it was trained for.

There is no index and no lock. A file appears whole or not at all, so jobs may share a folder.
"""

import contextlib
import hashlib
import json
import os
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import cache_dir, replacing
from gkjax.core.result import NOT_STORED, STORED_IF_SET, STORED_INLINE
from gkjax.release.attacks.stored import SCHEMA, Adversary, read_adversary, to_bytes

_NAME = re.compile(r"(\.\d+\.\d+\.)?[0-9a-f]{32}\.npz")  # an entry, or the scratch file of one
_DAY_S = 86_400


def zoo_key(trained_for: Mapping[str, Any]) -> str:
    """Return the name of the adversary that these settings train."""
    text = json.dumps([SCHEMA, trained_for], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


@dataclass(frozen=True)
class ZooEntry:
    """One file of the zoo."""

    file: str
    bytes: int
    used: str  # when it was last used
    idle_days: float
    status: str  # ok, unfinished, damaged or other version
    about: dict[str, Any] | None = field(default=None, metadata=STORED_INLINE)  # the file's own description
    problem: str | None = field(default=None, metadata=STORED_IF_SET)


@dataclass(frozen=True)
class ZooListing:
    """What `gkjax zoo` found and did."""

    root: str
    entries: list[ZooEntry]
    removed: list[ZooEntry]
    pruned: bool = field(metadata=NOT_STORED)


class Zoo:
    """A folder of trained adversaries. With no `root`, it is the one in gkjax's cache."""

    def __init__(self, root: Path | None) -> None:
        self.root = root or cache_dir() / "zoo"

    def path(self, key: str) -> Path:
        """Return the file of the adversary with this key."""
        return self.root / f"{key}.npz"

    def _read(self, path: Path) -> Adversary:
        adversary = read_adversary(path)
        if adversary.about.key != path.stem:
            raise InvalidInput(f"{path}: key: it was trained for something else")
        return adversary

    def get(self, key: str) -> Adversary | None:
        """Return the adversary with this key, or None if there is none. A damaged entry raises a refusal."""
        path = self.path(key)
        if not os.path.lexists(path):
            return None
        adversary = self._read(path)
        with contextlib.suppress(OSError):  # a zoo may be read-only
            os.utime(path)  # a file's time is that of its last use
        return adversary

    def put(self, adversary: Adversary) -> None:
        """Store an adversary under its key."""
        assert adversary.about.key
        with replacing(self.path(adversary.about.key)) as scratch:
            scratch.write_bytes(to_bytes(adversary))

    def _entry(self, path: Path) -> ZooEntry:
        stat = path.stat()
        used = datetime.fromtimestamp(stat.st_mtime, UTC).isoformat(timespec="seconds")
        facts = (path.name, stat.st_size, used, max(time.time() - stat.st_mtime, 0) / _DAY_S)
        if path.name.startswith("."):
            return ZooEntry(*facts, "unfinished")
        try:
            return ZooEntry(*facts, "ok", self._read(path).about.model_dump())
        except (InvalidInput, Unsupported) as error:
            status = "damaged" if isinstance(error, InvalidInput) else "other version"
            return ZooEntry(*facts, status, problem=str(error).removeprefix(f"{path}: "))

    def entries(self) -> list[ZooEntry]:
        """Return the entries, with the most recently used first. Files with other names are not the zoo's."""
        try:
            paths = [path for path in self.root.iterdir() if _NAME.fullmatch(path.name) and path.is_file()]
        except FileNotFoundError:
            return []
        except OSError as error:
            raise InvalidInput(f"{self.root}: root: cannot list it ({error.strerror}); give the zoo's folder") from None
        found = []
        for path in paths:
            with contextlib.suppress(FileNotFoundError):  # another job has just removed it
                found.append(self._entry(path))
        return sorted(found, key=lambda entry: entry.idle_days)

    def prune(self, days: float | None) -> list[ZooEntry]:
        """Remove what is damaged, what a job left unfinished over a day ago, and what has been idle for `days`."""
        removed = []
        for entry in self.entries():
            limit = {"damaged": 0, "unfinished": 1}.get(entry.status, days)
            if limit is None or entry.idle_days < limit:
                continue
            path = self.root / entry.file
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise InvalidInput(f"{path}: cannot remove it ({error.strerror}); check its permissions") from None
            removed.append(entry)
        return removed
