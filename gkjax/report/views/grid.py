"""A parameter grid."""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gkjax.core.result import Result
from gkjax.report.blocks import BLUE, Block, Plot, Table, fixed, rate
from gkjax.report.heat import heat_map
from gkjax.report.views.run import totals

Cells = Sequence[Mapping[str, Any]]
_MAX_PANELS = 6
_MAX_ROWS = 64


def _pooled(cells: Cells, names: Sequence[str]) -> dict[tuple[float, ...], tuple[int, int]]:
    """(falls, trials) for each combination of the named axes, over all the others."""
    pools: dict[tuple[float, ...], Any] = defaultdict(lambda: np.zeros(2, int))
    for cell in cells:
        pools[tuple(cell["values"][name] for name in names)] += cell["falls"], cell["trials"] - cell["diverged"]
    return {key: tuple(pool.tolist()) for key, pool in pools.items()}


def _pair(panel: Any, summary: Mapping[str, Any], x: str, y: str) -> None:
    cells = summary["cells"]
    if summary["sampling"] == "sobol":
        rates = np.array([cell["fall_rate"] for cell in cells], float)
        places = ([cell["values"][name] for cell in cells] for name in (x, y))
        dots = panel.scatter(*places, c=rates, cmap="YlGnBu", vmin=0, vmax=1, edgecolors="grey", linewidths=0.4)
        panel.figure.colorbar(dots, ax=panel)
    else:
        pools, xs, ys = _pooled(cells, (x, y)), sorted(summary["axes"][x]), sorted(summary["axes"][y])
        counts = [[pools.get((a, b), (0, 0)) for a in xs] for b in ys]
        shares = [[falls / trials if trials else None for falls, trials in row] for row in counts]
        heat_map(panel, xs, ys, shares, [[f"{falls}/{trials}" for falls, trials in row] for row in counts], top=1)
    panel.set(xlabel=x, ylabel=y)


def _curve(figure: Any, cells: Cells, name: str) -> None:
    cells = sorted((cell for cell in cells if cell["fall_rate"] is not None), key=lambda cell: cell["values"][name])
    xs, (falls, distance) = [cell["values"][name] for cell in cells], figure.subplots(1, 2)
    low, high = ([cell["fall_rate_ci95"][end] for cell in cells] for end in (0, 1))
    falls.vlines(xs, low, high, color=BLUE, alpha=0.4)
    falls.plot(xs, [cell["fall_rate"] for cell in cells], "o-", color=BLUE)
    falls.set(xlabel=name, ylabel="fall rate, with its 95% interval", ylim=(-0.03, 1.03))
    distance.plot(xs, [cell["distance_m"] for cell in cells], "o-", color=BLUE)
    distance.set(xlabel=name, ylabel="mean distance, m")


def _plot(summary: Mapping[str, Any]) -> Plot:
    names = list(summary["axes"])
    if len(names) == 1:
        return Plot("Falls", lambda figure: _curve(figure, summary["cells"], names[0]))
    pairs = list(itertools.islice(itertools.combinations(names, 2), _MAX_PANELS))
    columns, rows = min(len(pairs), 2), -(-len(pairs) // 2)

    def draw(figure: Any) -> None:
        for index, pair in enumerate(pairs):
            _pair(figure.add_subplot(rows, columns, index + 1), summary, *pair)

    note = "Darker is more falls." + " Each panel pools the axes that it does not show." * (len(names) > 2)
    return Plot("Falls", draw, (6.5 if columns == 1 else 9, 3.2 * rows), note)


def _table(summary: Mapping[str, Any]) -> Table:
    cells, note = summary["cells"], ""
    if len(cells) > _MAX_ROWS:
        cells = sorted(cells, key=lambda cell: -cell["falls"])[:_MAX_ROWS]
        note = f"The {_MAX_ROWS} cells with most falls. result.json has all {len(summary['cells'])}."
    rows = [
        [
            *c["values"].values(),
            rate(c["falls"], c["trials"] - c["diverged"], c["fall_rate_ci95"]),
            c["diverged"],
            fixed(c["distance_m"], 2),
            [fixed(value, 2) for value in c["achieved"]],
        ]
        for c in cells
    ]
    columns = (*summary["axes"], "falls (95% interval)", "diverged", "distance, m", "achieved vx, vy, wz")
    return Table("Cells", columns, rows, note)


def blocks(result: Result) -> list[Block]:
    return [_plot(result.summary), _table(result.summary), totals(result.summary)]
