"""A labelled heat map."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gkjax.report.blocks import RED

_MAX_LABELS = 150
_MAX_TICKS = 12


def heat_map(
    panel: Any, xs: Sequence[float], ys: Sequence[float], values: Any, labels: Sequence[Sequence[str]], top: float
) -> None:
    """`values[y][x]` runs from pale at 0 to dark at `top`. None is drawn in red."""
    import matplotlib

    grid = np.array(values, float)
    colours = matplotlib.colormaps["YlGnBu"].with_extremes(bad=RED)
    mesh = panel.pcolormesh(grid, cmap=colours, vmin=0, vmax=top, edgecolors="white", linewidth=0.5)
    for ticks, set_ticks in ((xs, panel.set_xticks), (ys, panel.set_yticks)):
        shown = range(0, len(ticks), -(-len(ticks) // _MAX_TICKS))
        set_ticks([i + 0.5 for i in shown], [f"{ticks[i]:.3g}" for i in shown])
    if grid.size > _MAX_LABELS:
        panel.figure.colorbar(mesh, ax=panel)
        return
    for (y, x), value in np.ndenumerate(grid):
        colour = "black" if value < top / 2 else "white"
        panel.text(x + 0.5, y + 0.5, labels[y][x], ha="center", va="center", fontsize=8, color=colour, in_layout=False)
