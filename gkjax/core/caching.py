"""Remembering what follows from a large object, for only as long as that object lives."""

import functools
from collections.abc import Callable, Hashable
from typing import TypeVar
from weakref import WeakKeyDictionary

Owner = TypeVar("Owner")
Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


def while_it_lives(function: Callable[[Owner, Key], Value]) -> Callable[[Owner, Key], Value]:
    """`functools.cache` would keep every scene of a long sweep, meshes and all."""
    known: WeakKeyDictionary[Owner, dict[Key, Value]] = WeakKeyDictionary()

    @functools.wraps(function)
    def remembering(owner: Owner, key: Key) -> Value:
        if key not in (own := known.setdefault(owner, {})):
            own[key] = function(owner, key)
        return own[key]

    return remembering
