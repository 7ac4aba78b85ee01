"""The parts that a view is made of. The console leaves out the plots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    place: Literal["lead", "body", "detail"] = "body"  # a lead opens the report, and the console leaves out details

    def cells(self) -> list[list[str]]:
        return [[cell(value) for value in row] for row in self.rows]


@dataclass(frozen=True)
class Plot:
    title: str
    draw: Callable[[Any], None]  # given an empty matplotlib Figure
    size: tuple[float, float] = (9.0, 3.2)  # inches
    note: str = ""


@dataclass(frozen=True)
class Listing:
    """Lines that are shown as they are, such as a diff."""

    title: str
    text: str
    note: str = ""


Block = Table | Plot | Listing

BLUE, RED, GREEN, AMBER, GREY = "#2563eb", "#dc2626", "#15803d", "#d97706", "#94a3b8"


def cell(value: Any) -> str:
    if value is None or value != value:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value + 0.0:.3g}"
    return ", ".join(map(cell, value)) if isinstance(value, list | tuple) else str(value)


def percent(value: float | None) -> str | None:
    return None if value is None else f"{value:.1%}"


def fixed(value: float | None, digits: int = 3) -> str | None:
    return None if value is None or value != value else f"{round(value, digits) + 0.0:.{digits}f}"


def rate(events: int, trials: int, interval: Sequence[float]) -> str:
    return f"{events}/{trials} ({interval[0]:.1%} to {interval[1]:.1%})"
