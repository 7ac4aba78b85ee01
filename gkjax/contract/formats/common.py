"""What the readers of outside formats share."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from pydantic import ConfigDict

from gkjax.contract.terms import MAX_TERMS
from gkjax.core.errors import InvalidInput
from gkjax.core.schema import Range, Record


class Open(Record):
    """A part of a file that holds much else."""

    model_config = ConfigDict(extra="ignore")


class VelocityRanges(Open):
    lin_vel_x: Range
    lin_vel_y: Range
    ang_vel_z: Range

    def plain(self) -> dict[str, Range]:
        return {"vx": self.lin_vel_x, "vy": self.lin_vel_y, "wz": self.ang_vel_z}


def spread(value: Any, width: int, where: str) -> list[Any]:
    """One value for each column, from a list of that length or from a lone value."""
    if not isinstance(value, list):
        return [value] * width
    if len(value) != width:
        raise InvalidInput(f"{where}: {len(value)} values where {width} are needed; correct the list")
    return value


def distinct(items: list[Any], what: str, where: str) -> list[Any]:
    if repeated := [item for item, count in Counter(items).items() if count > 1]:
        raise InvalidInput(f"{where}: {what} {repeated[0]!s:.80} appears twice; list each {what} once")
    return items


def free_name(taken: Collection[str], *choices: str) -> str:
    """A term's name in the contract: the first choice that is free, else the last with a number."""
    names = [choice.replace(".", "_") for choice in choices]
    numbered = (f"{names[-1]}_{number}" for number in itertools.count(2))
    return next(name for name in itertools.chain(names, numbered) if name not in taken)


def check_room(terms: Collection[str], where: str) -> None:
    """Before one more term is added."""
    if len(terms) >= MAX_TERMS:
        raise InvalidInput(f"{where}: over the limit of {MAX_TERMS} terms; use fewer")


def unread(keys: Iterable[Any], known: Collection[str]) -> list[str]:
    """A note of the keys that a fork has added, since only its code says what they do."""
    others = ", ".join(str(key) for key in keys if key not in known)
    return [f"gkjax does not know, and has not applied: {others:.300}"] if others else []
