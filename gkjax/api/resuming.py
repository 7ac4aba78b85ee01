"""Where a study keeps its finished chunks in `out`, and for how long."""

import contextlib
import shutil
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any

PARTIAL = "trials.partial.csv"
_KEEP = ContextVar("keep_chunks", default=False)


def chunks_folder(out: Path, subject: str) -> Path:
    return out / "chunks" / subject


@contextlib.contextmanager
def keeping_chunks() -> Iterator[None]:
    """For the jobs of a sweep, so that running an unfinished sweep again costs only its unfinished part."""
    token = _KEEP.set(True)
    try:
        yield
    finally:
        _KEEP.reset(token)


def clear_up(out: Path, manifest: Mapping[str, Any]) -> None:
    """Once the result is written. A shard's chunks stay, for `merge`."""
    if subject := manifest.get("subject"):
        (out / PARTIAL).unlink(missing_ok=True)
        if not _KEEP.get() and not manifest.get("shard"):
            shutil.rmtree(folder := chunks_folder(out, subject), ignore_errors=True)
            with contextlib.suppress(OSError):  # it may hold another subject's
                folder.parent.rmdir()
