"""A share of a study's trials. A shard is a study of its own, and `merge` makes the whole from all of them."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from gkjax.core.errors import InvalidInput

T = TypeVar("T")


class Shard(NamedTuple):
    number: int = 0
    of: int = 1

    def take(self, items: Sequence[T], what: str) -> Sequence[T]:
        if len(items) < self.of:
            raise InvalidInput(f"shards: {self.of} is more than the study's {len(items)} {what}; use fewer shards")
        return items[self.number :: self.of]


WHOLE = Shard()


def shard_of(shard: int | None, shards: int | None) -> Shard:
    """From the keys of the same names."""
    if shard is None and shards is None:
        return WHOLE
    if shard is None or shards is None or shard >= shards:
        raise InvalidInput("shard: give shards=N with a shard from 0 to N-1, as shards=4 shard=0")
    return Shard(shard, shards)
