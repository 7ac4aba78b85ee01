"""A grid of parameters: where the robot falls, as a curve or as maps, and a row for each cell."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from gkjax.core.result import Study
from gkjax.report.blocks import BLUE, Block, Plot, Table, fixed, heat_map
from gkjax.report.views.run import falls_cell, how_it_strays, totals_table, what_varied
from gkjax.studies.grid import GridCell, GridSummary

_MAX_PANELS = 6
_MAX_ROWS = 64


def answer(study: Study[GridSummary]) -> list[str]:
    """Say in how many cells the robot falls, and where it falls most."""
    summary = study.summary
    cells = summary.cells
    seeds = cells[0].counts.trials
    falling = [cell for cell in cells if cell.counts.falls]
    astray = sum(bool(cell.conduct.astray) for cell in cells)
    strays = f"{how_it_strays(summary.conduct)} in {astray}"
    if falling:
        worst = max(falling, key=lambda cell: cell.counts.fall_rate or 0)
        where = ", ".join(f"{name} {value:.3g}" for name, value in worst.values.items())
        most = f"most at {where} ({worst.counts.falls} of {seeds} seeds)"
        also = [f"It stays up but {strays}."] if astray else []
        return [f"The robot falls in {len(falling)} of {len(cells)} cells, {most}.", *also, what_varied(summary.varied)]
    text = f"The robot does not fall in any of the {len(cells)} cells, with {seeds} seeds each"
    broken = sum(bool(cell.counts.diverged) for cell in cells)
    if astray:
        text += f", but {strays}"
    elif not (summary.conduct.not_judged or broken):
        text += f", and follows its {'clip' if cells[0].motion else 'command'} in all"
    if broken:
        text += f"; simulations diverged in {broken}"
    return [f"{text}.", what_varied(summary.varied)]


def _pooled(cells: Sequence[GridCell], names: Sequence[str]) -> dict[tuple[float, ...], tuple[int, int]]:
    """Return (falls, trials) for each combination of the named axes, over all the others."""
    pools: dict[tuple[float, ...], Any] = defaultdict(lambda: np.zeros(2, int))
    for cell in cells:
        counts = cell.counts
        pools[tuple(cell.values[name] for name in names)] += counts.falls, counts.trials - counts.diverged
    return {key: tuple(pool.tolist()) for key, pool in pools.items()}


def _draw_pair(panel: Any, summary: GridSummary, x: str, y: str) -> None:
    if summary.sampling == "sobol":
        rates = np.array([cell.counts.fall_rate for cell in summary.cells], float)
        places = ([cell.values[name] for cell in summary.cells] for name in (x, y))
        dots = panel.scatter(*places, c=rates, cmap="YlGnBu", vmin=0, vmax=1, edgecolors="grey", linewidths=0.4)
        panel.figure.colorbar(dots, ax=panel)
    else:
        pools = _pooled(summary.cells, (x, y))
        xs = sorted(summary.axes[x])
        ys = sorted(summary.axes[y])
        counts = [[pools.get((across, up), (0, 0)) for across in xs] for up in ys]
        shares = [[falls / trials if trials else None for falls, trials in row] for row in counts]
        heat_map(panel, xs, ys, shares, [[f"{falls}/{trials}" for falls, trials in row] for row in counts], top=1)
    panel.set(xlabel=x, ylabel=y)


def _draw_curve(figure: Any, cells: Sequence[GridCell], name: str) -> None:
    cells = sorted((cell for cell in cells if cell.counts.fall_rate is not None), key=lambda cell: cell.values[name])
    xs = [cell.values[name] for cell in cells]
    falls, distance = figure.subplots(1, 2)
    low, high = ([cell.counts.fall_rate_ci95[end] for cell in cells] for end in (0, 1))
    falls.vlines(xs, low, high, color=BLUE, alpha=0.4)
    falls.plot(xs, [cell.counts.fall_rate for cell in cells], "o-", color=BLUE)
    falls.set(xlabel=name, ylabel="fall rate, with its 95% interval", ylim=(-0.03, 1.03))
    distance.plot(xs, [cell.counts.distance_m for cell in cells], "o-", color=BLUE)
    distance.set(xlabel=name, ylabel="mean distance, m")


def _plot(summary: GridSummary) -> Plot:
    names = list(summary.axes)
    if len(names) == 1:
        return Plot("Falls", lambda figure: _draw_curve(figure, summary.cells, names[0]))
    pairs = list(itertools.islice(itertools.combinations(names, 2), _MAX_PANELS))
    columns = min(len(pairs), 2)
    rows = (len(pairs) + 1) // 2

    def draw(figure: Any) -> None:
        for index, pair in enumerate(pairs):
            _draw_pair(figure.add_subplot(rows, columns, index + 1), summary, *pair)

    note = "Darker is more falls." + (" Each panel pools the axes that it does not show." if len(names) > 2 else "")
    return Plot("Falls", draw, (6.5 if columns == 1 else 9, 3.2 * rows), note)


def _table(summary: GridSummary) -> Table:
    cells = summary.cells
    note = ""
    if len(cells) > _MAX_ROWS:
        cells = sorted(cells, key=lambda cell: -cell.conduct.failed)[:_MAX_ROWS]
        note = f"The {_MAX_ROWS} cells with most failures. result.json has all {len(summary.cells)}."
    rows = [
        [
            *cell.values.values(),
            falls_cell(cell.counts),
            ", ".join(f"{kind} ({cell.conduct.failure_kinds[kind]})" for kind in cell.conduct.astray),
            cell.counts.diverged,
            fixed(cell.counts.distance_m, 2),
            fixed(cell.motion.joint_error_rad) if cell.motion else [fixed(value, 2) for value in cell.achieved],
        ]
        for cell in cells
    ]
    columns = (
        *summary.axes,
        "falls (95% interval)",
        "other failures",
        "diverged",
        "distance, m",
        "joint error, rad" if any(cell.motion for cell in cells) else "achieved vx, vy, wz",
    )
    return Table("Cells", columns, rows, note)


def blocks(study: Study[GridSummary]) -> list[Block]:
    """Plot the falls, and list the cells and the counts."""
    return [_plot(study.summary), _table(study.summary), totals_table(study.summary.totals, study.summary.varied)]
