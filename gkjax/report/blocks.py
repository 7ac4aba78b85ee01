"""The parts that a view is made of, and the ways in which numbers are shown. The console leaves out the plots."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

BLUE = "#2563eb"
RED = "#dc2626"
GREEN = "#15803d"
AMBER = "#d97706"
GREY = "#94a3b8"

# A lead is part of the answer. A detail is folded in the report, and left off the console unless `more` asks for it.
Place = Literal["lead", "body", "detail"]

_MAX_LABELS = 150
_MAX_TICKS = 12


@dataclass(frozen=True)
class Table:
    """Rows of values under named columns."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]
    note: str = ""
    place: Place = "body"

    def cells(self) -> list[list[str]]:
        """Return the rows as text."""
        return [[cell(value) for value in row] for row in self.rows]


@dataclass(frozen=True)
class Plot:
    """A figure, which is drawn only if the report that shows it is written."""

    title: str
    draw: Callable[[Any], None]  # given an empty matplotlib Figure
    size: tuple[float, float] = (9.0, 3.2)  # inches
    note: str = ""
    place: Place = "body"


@dataclass(frozen=True)
class Listing:
    """Lines that are shown as they are, such as a diff."""

    title: str
    text: str
    note: str = ""
    place: Place = "lead"


Block = Table | Plot | Listing


def cell(value: Any) -> str:
    """Return a value as a table shows it: three significant digits, and a dash for what is missing."""
    if value is None or value != value:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.0f}" if abs(value) >= 1000 else f"{value + 0.0:.3g}"
    return ", ".join(map(cell, value)) if isinstance(value, list | tuple) else str(value)


def percent(value: float | None) -> str | None:
    """Return a share as a percentage."""
    return None if value is None else f"{value:.1%}"


def fixed(value: float | None, digits: int = 3) -> str | None:
    """Return a number with so many decimals, and with no minus sign on a zero."""
    return None if value is None or value != value else f"{round(value, digits) + 0.0:.{digits}f}"


def rate(events: int, trials: int, interval: Sequence[float]) -> str:
    """Return a count with its interval, such as `3/64 (1.0% to 13.1%)`."""
    return f"{events}/{trials} ({interval[0]:.1%} to {interval[1]:.1%})"


def heat_map(
    panel: Any, xs: Sequence[float], ys: Sequence[float], values: Any, labels: Sequence[Sequence[str]], top: float
) -> None:
    """Draw `values[y][x]` on a matplotlib panel, from pale at 0 to dark at `top`. None is drawn in red."""
    import matplotlib

    grid = np.array(values, float)
    colours = matplotlib.colormaps["YlGnBu"].with_extremes(bad=RED)
    mesh = panel.pcolormesh(grid, cmap=colours, vmin=0, vmax=top, edgecolors="white", linewidth=0.5)
    for ticks, set_ticks in ((xs, panel.set_xticks), (ys, panel.set_yticks)):
        shown = range(0, len(ticks), -(-len(ticks) // _MAX_TICKS))
        set_ticks([index + 0.5 for index in shown], [f"{ticks[index]:.3g}" for index in shown])
    if grid.size > _MAX_LABELS:
        panel.figure.colorbar(mesh, ax=panel)
        return
    for (y, x), value in np.ndenumerate(grid):
        colour = "black" if value < top / 2 else "white"
        panel.text(x + 0.5, y + 0.5, labels[y][x], ha="center", va="center", fontsize=8, color=colour, in_layout=False)
