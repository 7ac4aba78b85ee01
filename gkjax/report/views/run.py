"""A seed sweep."""

from collections.abc import Mapping
from typing import Any

from gkjax.core.result import Result
from gkjax.envs.legged.judge import AXES, UNITS
from gkjax.report.blocks import BLUE, RED, Block, Plot, Table, fixed, percent, rate


def totals(summary: Mapping[str, Any]) -> Table:
    """The counts that `run`, `task` and `grid` share."""
    falls = rate(summary["falls"], summary["trials"] - summary["diverged"], summary["fall_rate_ci95"])
    row = [summary["trials"], falls, summary["diverged"], fixed(summary["distance_m"], 2), summary["sim_seconds"]]
    return Table("Trials", ("trials", "falls (95% interval)", "diverged", "mean distance, m", "simulated, s"), [row])


def _histograms(result: Result) -> Plot:
    upright = [row for row in result.trials if row["status"] == "upright" and row["vx"] == row["vx"]]
    falls = [row["seconds"] for row in result.trials if row["fell"]]

    def draw(figure: Any) -> None:
        panels = list(figure.subplots(1, 3 * bool(upright) + bool(falls), squeeze=False)[0])
        for panel, axis, unit in zip(panels, AXES if upright else (), UNITS):
            values, wanted = [row[axis] for row in upright], result.summary["tracking"][axis]["command"]
            span = (min(*values, wanted) - 0.05, max(*values, wanted) + 0.05)
            panel.hist(values, bins=40, range=span, color=BLUE)
            panel.axvline(wanted, color="black", linestyle="--", linewidth=1)
            panel.set_xlabel(f"{axis}, {unit}")
        if falls:
            panels[-1].hist(falls, bins=40, range=(0, max(row["seconds"] for row in result.trials)), color=RED)
            panels[-1].set_xlabel("time of the fall, s")
        panels[0].set_ylabel("trials")

    return Plot("Spread over the seeds", draw, (9, 2.6), "The dashed line is the command." if upright else "")


def blocks(result: Result) -> list[Block]:
    summary = result.summary
    rows = [
        [
            f"{axis}, {unit}",
            row["command"],
            *(fixed(row[k]) for k in ("achieved", "std", "error")),
            percent(row["tracked"]),
        ]
        for unit, (axis, row) in zip(UNITS, summary["tracking"].items())
    ]
    parts: list[Block] = [totals(summary)]
    if moved := summary["tracking"]["vx"]["achieved"] is not None:
        note = "Base-frame means over the second half of the upright trials."
        parts.append(Table("Tracking", ("axis", "command", "achieved", "std", "mean error", "tracked"), rows, note))
    if torque := summary["saturation"]:
        row = [percent(torque["share"]), torque["joint"], torque["peak_torque"], torque["peak_joint"]]
        parts.append(Table("Torque", ("most time at a limit", "joint", "peak, N m", "joint"), [row]))
    if summary["trials"] > 1 and (moved or summary["falls"]):
        parts.append(_histograms(result))
    return parts
