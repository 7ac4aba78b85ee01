"""Matching joint and body names across files, where one side may carry a prefix such as `robot/`."""

from collections.abc import Sequence


def bare(name: str) -> str:
    return name.rsplit("/", 1)[-1]


def find(name: str, names: Sequence[str]) -> int | None:
    """The index of `name` in `names`: exactly, else the only one that matches without prefixes."""
    if name in names:
        return names.index(name)
    matches = [i for i, other in enumerate(names) if bare(other) == bare(name)]
    return matches[0] if len(matches) == 1 else None
