"""Pinned example files from other projects, downloaded on request and checked against their hashes."""

from gkjax.fetch.download import fetch_sets
from gkjax.fetch.registry import SETS, PinnedFile, PinnedSet

__all__ = ["SETS", "PinnedFile", "PinnedSet", "fetch_sets"]
