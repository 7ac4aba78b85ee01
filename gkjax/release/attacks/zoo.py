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
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import cache_dir, replacing
from gkjax.release.attacks.stored import SCHEMA, Adversary, read_adversary, to_bytes

_NAME = re.compile(r"(\.\d+\.\d+\.)?[0-9a-f]{32}\.npz")  # an entry, or the scratch file of one
_DAY_S = 86_400


def zoo_key(trained_for: Mapping[str, Any]) -> str:
    text = json.dumps([SCHEMA, trained_for], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Zoo:
    def __init__(self, root: Path | None) -> None:
        self.root = root or cache_dir() / "zoo"

    def path(self, key: str) -> Path:
        return self.root / f"{key}.npz"

    def _read(self, path: Path) -> Adversary:
        if (adversary := read_adversary(path)).about.key != path.stem:
            raise InvalidInput(f"{path}: key: it was trained for something else")
        return adversary

    def get(self, key: str) -> Adversary | None:
        """Raises a refusal for a damaged entry. A file's time is that of its last use."""
        if not os.path.lexists(path := self.path(key)):
            return None
        adversary = self._read(path)
        with contextlib.suppress(OSError):  # a zoo may be read-only
            os.utime(path)
        return adversary

    def put(self, adversary: Adversary) -> None:
        assert adversary.about.key
        with replacing(self.path(adversary.about.key)) as scratch:
            scratch.write_bytes(to_bytes(adversary))

    def _entry(self, path: Path) -> dict[str, Any]:
        facts = path.stat()
        used = datetime.fromtimestamp(facts.st_mtime, UTC).isoformat(timespec="seconds")
        idle_days = max(time.time() - facts.st_mtime, 0) / _DAY_S
        entry = {"file": path.name, "bytes": facts.st_size, "used": used, "idle_days": idle_days}
        try:
            return entry | (
                {"status": "unfinished"}
                if path.name.startswith(".")
                else {"status": "ok"} | self._read(path).about.model_dump()
            )
        except (InvalidInput, Unsupported) as error:
            status = "damaged" if isinstance(error, InvalidInput) else "other version"
            return entry | {"status": status, "problem": str(error).removeprefix(f"{path}: ")}

    def entries(self) -> list[dict[str, Any]]:
        """The most recently used first. Files with other names are not the zoo's."""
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
        return sorted(found, key=lambda entry: entry["idle_days"])

    def prune(self, days: float | None) -> list[dict[str, Any]]:
        """Remove what is damaged, what a job left unfinished over a day ago, and what has been idle for `days`."""

        def unwanted(entry: Mapping[str, Any]) -> bool:
            limit = {"damaged": 0, "unfinished": 1}.get(entry["status"], days)
            return limit is not None and entry["idle_days"] >= limit

        removed = list(filter(unwanted, self.entries()))
        for path in (self.root / entry["file"] for entry in removed):
            try:
                path.unlink(missing_ok=True)
            except OSError as error:
                raise InvalidInput(f"{path}: cannot remove it ({error.strerror}); check its permissions") from None
        return removed
