"""Matching joint and body names across files, where one side may carry a prefix such as `robot/`."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import TypeVar

ItemT = TypeVar("ItemT", bound=Hashable)


def bare(name: str) -> str:
    """Return a name without its prefix, so that `robot/left_knee` gives `left_knee`."""
    return name.rsplit("/", 1)[-1]


def find(name: str, names: Sequence[str]) -> int | None:
    """Return the index of `name` in `names`, or None if it is absent or ambiguous.

    An exact match wins. Without one, the names are compared without their prefixes, and exactly one must match.
    """
    if name in names:
        return names.index(name)
    matches = [index for index, other in enumerate(names) if bare(other) == bare(name)]
    return matches[0] if len(matches) == 1 else None


def repeated(items: Iterable[ItemT]) -> list[ItemT]:
    """Return the items that occur more than once, in the order in which they first occur."""
    return [item for item, count in Counter(items).items() if count > 1]
