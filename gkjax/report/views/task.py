"""A task, segment by segment."""

from collections.abc import Mapping
from typing import Any

from gkjax.core.result import Result
from gkjax.envs.legged.judge import AXES, UNITS, describe
from gkjax.report.blocks import AMBER, BLUE, GREEN, GREY, RED, Block, Plot, Table, fixed
from gkjax.report.views.run import totals

_MAX_LABELS = 20


def _colour(segment: Mapping[str, Any]) -> str:
    return {"fall": RED, None: GREEN if segment["judged"] else GREY}.get(segment["kind"], AMBER)


def _timeline(result: Result) -> Plot:
    segments = result.summary["segments"]
    commanded, edges = segments[0]["command"] is not None, [0, *(segment["end_s"] for segment in segments)]
    falls = sorted(row["seconds"] for row in result.trials if row["fell"])

    def draw(figure: Any) -> None:
        strip, *speeds, upright = figure.subplots(
            2 + 3 * commanded, sharex=True, height_ratios=[0.6] + [1] * (1 + 3 * commanded)
        )
        for segment in segments:
            start, end = segment["start_s"], segment["end_s"]
            strip.axvspan(start, end, facecolor=_colour(segment), edgecolor="white")
            if len(segments) <= _MAX_LABELS:
                label = segment["kind"] or ("ok" if segment["judged"] else "-")
                strip.text((start + end) / 2, 0.5, label, ha="center", va="center", color="white", fontsize=8)
        strip.set_axis_off()
        for i, panel in enumerate(speeds):
            achieved = [s["achieved"][i] if s["achieved"] else float("nan") for s in segments]
            panel.stairs([s["command"][i] for s in segments], edges, baseline=None, color="black", linestyle="--")
            panel.hlines(achieved, edges[:-1], edges[1:], color=BLUE, linewidth=2)
            panel.set_ylabel(f"{AXES[i]}, {UNITS[i]}")
        left = [len(result.trials) - count for count in range(len(falls) + 1)]
        upright.stairs(left, [0, *falls, edges[-1]], fill=True, color=BLUE, alpha=0.3)
        upright.vlines(result.summary["push_times_s"], 0, left[0], color=RED, linewidth=1)
        upright.set(xlabel="time, s", ylabel="upright", xlim=(0, edges[-1]))

    note = "Dashed is the command, and blue the mean achieved. " * commanded + "Red lines are pushes."
    return Plot("Timeline", draw, (9, 5.2 if commanded else 2.2), note)


def _counted(kinds: Mapping[str, int]) -> str:
    return ", ".join(f"{kind} ({count})" for kind, count in kinds.items())


def segment_table(title: str, summary: Mapping[str, Any]) -> Table:
    rows = [
        [
            f"{s['start_s']:g} to {s['end_s']:g}",
            "waypoint" if s["command"] is None else describe(s["command"]),
            s["achieved"] and [fixed(value, 2) for value in s["achieved"]],
            f"{s['judged'] - s['failed']}/{s['judged']}" if s["judged"] else "not judged",
            _counted(s["kinds"]),
            _counted(s["remarks"]),
        ]
        for s in summary["segments"]
    ]
    columns = ("time, s", "command", "achieved vx, vy, wz", "seeds that pass", "failures", "remarks")
    return Table(title, columns, rows)


def blocks(result: Result) -> list[Block]:
    summary = result.summary
    parts: list[Block] = [_timeline(result), segment_table("Segments", summary), totals(summary)]
    if tour := summary.get("waypoints"):
        columns_of_tour = ("waypoints", "reached within 0.10 m", "with the heading too")
        parts.append(Table("Tour, mean over the seeds", columns_of_tour, [list(tour.values())]))
    return parts
