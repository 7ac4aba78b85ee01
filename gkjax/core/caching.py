"""Keeping what is slow to compute: in memory beside the object that it follows from, or on disk between runs."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Callable, Hashable
from pathlib import Path
from typing import TypeVar
from weakref import WeakKeyDictionary

from gkjax.core.errors import InvalidInput
from gkjax.core.files import cache_dir, replacing

Owner = TypeVar("Owner")
Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")

_CHECKSUM_BYTES = 32


def while_it_lives(function: Callable[[Owner, Key], Value]) -> Callable[[Owner, Key], Value]:
    """Remember the results of `function(owner, key)` for as long as `owner` lives.

    `functools.cache` would keep every scene of a long sweep in memory, with all its meshes.
    """
    known: WeakKeyDictionary[Owner, dict[Key, Value]] = WeakKeyDictionary()

    @functools.wraps(function)
    def remembering(owner: Owner, key: Key) -> Value:
        results = known.setdefault(owner, {})
        if key not in results:
            results[key] = function(owner, key)
        return results[key]

    return remembering


def digest(value: object) -> str:
    """Return a hash of 32 hexadecimal digits for anything that JSON can hold. Other objects count as their text."""
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:32]


@functools.cache
def source_digest(package: str = "") -> str:
    """Return a hash of the source of gkjax, or of one package such as `sim/engines`, for the key of a cache."""
    files = sorted((Path(__file__).parents[1] / package).rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()


def cached_bytes(folder: str, key: str, make: Callable[[], bytes]) -> bytes:
    """Return what is stored under `key` in a folder of the cache, after making and storing it if need be.

    An entry carries a checksum, and a damaged one is replaced. Where the cache cannot be written, runs are only slower.
    """
    file = cache_dir() / folder / key
    with contextlib.suppress(OSError):
        stored = file.read_bytes()
        content = stored[_CHECKSUM_BYTES:]
        if stored[:_CHECKSUM_BYTES] == hashlib.sha256(content).digest():
            return content
    content = make()
    with contextlib.suppress(InvalidInput), replacing(file) as scratch:
        scratch.write_bytes(hashlib.sha256(content).digest() + content)
    return content
