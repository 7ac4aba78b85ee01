"""The result of one check."""

from dataclasses import dataclass, field
from typing import Any, Literal

Status = Literal["pass", "warn", "fail", "skipped"]


@dataclass(frozen=True)
class Check:
    """Only `fail` changes the exit code. `skipped` says what is missing."""

    name: str
    status: Status
    message: str
    details: dict[str, Any] = field(default_factory=dict)


def some(names: list[str], shown: int = 4) -> str:
    more = f" and {len(names) - shown} more" if len(names) > shown else ""
    return ", ".join(names[:shown]) + more
