"""Pinned example files from other projects, downloaded on request and checked against their hashes."""

from gkjax.downloads.download import fetch_sets
from gkjax.downloads.registry import SETS, PinnedFile, PinnedSet

__all__ = ["SETS", "PinnedFile", "PinnedSet", "fetch_sets"]
