"""Brackets, the polar push plot, and all disturbances together."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gkjax.core.result import Result
from gkjax.report.blocks import AMBER, BLUE, GREEN, RED, Block, Plot, Table, cell, percent, rate

_SIDES = ("forward", "", "left", "", "back", "", "right", "")


def _brackets(rows: Sequence[Mapping[str, Any]]) -> Plot:
    def draw(figure: Any) -> None:
        panel = figure.subplots()
        for y, row in enumerate(rows):
            inner, outer = row["inner"]["value"], row["outer"]["value"] if row["outer"] else row["searched_to"]
            a, b = ((value - row["nominal"]) / (row["searched_to"] - row["nominal"]) for value in (inner, outer))
            panel.broken_barh([(0, a), (a, b - a), (b, 1 - b)], (y - 0.35, 0.7), facecolors=(GREEN, AMBER, RED + "30"))
            text = f"{cell(inner)} to {cell(outer)}" if row["outer"] else f"safe to {cell(inner)}"
            panel.text(1.01, y, f"{text} {row['unit']}", va="center", fontsize=8)
        panel.set_yticks(range(len(rows)), [f"{row['axis']} {row['direction']}" for row in rows])
        panel.set(xlim=(0, 1), ylim=(len(rows) - 0.5, -0.5))
        panel.set_xticks((0, 1), ("the scene", "furthest tried"))

    note = "Green fails on under 5% of seeds and red on over 5%, each at 95% confidence. The margin lies in amber."
    return Plot("Margins, one disturbance at a time", draw, (9, 0.6 + 0.21 * len(rows)), note)


def _polar(pushes: Mapping[str, Any]) -> Plot:
    def draw(figure: Any) -> None:
        panel, ring = figure.add_subplot(projection="polar"), [*pushes["directions"], pushes["directions"][0]]
        angles, forces = np.radians(np.linspace(0, 360, len(ring))), np.array([row["by_phase_n"] for row in ring])
        panel.fill_between(angles, forces.min(axis=1), forces.max(axis=1), color=BLUE, alpha=0.18, linewidth=0)
        panel.plot(angles, forces.min(axis=1), "o-", color=BLUE)
        panel.set_theta_zero_location("N")
        panel.set_xticks(angles[:-1], _SIDES)
        panel.set_ylim(0, 1.05 * forces.max() + 1)
        panel.yaxis.set_major_formatter("{x:.0f} N")

    note = (
        f"A push of {pushes['duration_s']:g} s on {pushes['body']}, in the direction shown. The line is the weakest "
        f"of {pushes['phases']} gait phases, and the band reaches the strongest."
    )
    return Plot("Largest push survived", draw, (4.6, 4), note)


def _end(end: Mapping[str, Any] | None) -> list[Any]:
    return [end["value"], f"{end['failures']}/{end['trials']}"] if end else ["not reached", None]


def blocks(result: Result) -> list[Block]:
    summary = result.summary
    parts: list[Block] = []
    if rows := summary["margins"]:
        columns = ("axis", "direction", "unit", "scene", "safe to", "failures", "fails at", "failures")
        cells = [
            [r["axis"], r["direction"], r["unit"], r["nominal"], *_end(r["inner"]), *_end(r["outer"])] for r in rows
        ]
        note = f"A failure is a fall, or an ignored command, within {summary['run_seconds']:g} s."
        parts += [_brackets(rows), Table("Brackets", columns, cells, note)]
    if pushes := summary["pushes"]:
        cells = [
            [r["direction_deg"], r["survived_n"], r["failed_n"], max(r["by_phase_n"])] for r in pushes["directions"]
        ]
        columns_of_pushes = ("degrees left of forward", "survived at every phase, N", "fell, N", "at the best phase, N")
        parts += [_polar(pushes), Table("Pushes", columns_of_pushes, cells)]
    if both := summary["together"]:
        falls = rate(both["falls"], both["trials"] - both["diverged"], both["fall_rate_ci95"])
        note = "Drawn uniformly from: " + "; ".join(f"{k} {a:g} to {b:g}" for k, (a, b) in both["ranges"].items())
        row = [falls, both["diverged"], percent(both["upper_bound"])]
        parts.append(
            Table("All disturbances together", ("falls (95% interval)", "diverged", "upper bound"), [row], note)
        )
    return parts
