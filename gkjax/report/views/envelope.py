"""Response curves, maps and probes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gkjax.core.result import Result
from gkjax.envs.legged.judge import AXES, UNITS, describe
from gkjax.report.blocks import AMBER, BLUE, GREY, RED, Block, Plot, Table, fixed, percent
from gkjax.report.heat import heat_map

Summary = Mapping[str, Any]


def _curves(summary: Summary) -> Plot:
    def draw(figure: Any) -> None:
        for panel, axis, unit in zip(figure.subplots(1, 3), AXES, UNITS):
            points, ends = summary["response"][axis], summary["ranges"][axis]
            panel.plot(ends, ends, "--", color=GREY, linewidth=1)
            if any(zone := summary["dead_zone"][axis]):
                panel.axvspan(*zone, color=AMBER, alpha=0.18, linewidth=0)
            achieved = np.array([point["achieved"] for point in points], float)
            panel.plot([point["command"] for point in points], achieved, ".-", color=BLUE)
            falls = [point["command"] for point in points if point["response"] == "fell"]
            panel.plot(falls, [0] * len(falls), "x", color=RED)
            panel.set(xlabel=f"commanded {axis}, {unit}", ylabel=f"achieved {axis}")
            panel.locator_params(nbins=5)

    note = "From standing, one axis at a time. Dashed is perfect tracking, shaded is ignored, and a cross is a fall."
    return Plot("Response", draw, (9, 2.9), note)


def _maps(summary: Summary) -> Plot:
    def draw(figure: Any) -> None:
        for panel, (axis, unit) in zip(figure.subplots(1, 2), (("vy", "m/s"), ("wz", "rad/s"))):
            grid = summary["maps"][f"vx_{axis}"]
            labels = [[fixed(e, 2) or s for e, s in zip(*rows)] for rows in zip(grid["error"], grid["status"])]
            heat_map(panel, grid["vx"], grid[axis], grid["error"], labels, top=0.4)
            panel.set(xlabel="commanded vx, m/s", ylabel=f"commanded {axis}, {unit}")

    return Plot("Tracking error and falls", draw, (9, 3), "The distance between achieved and commanded velocity.")


def _edges(summary: Summary) -> Table:
    rows = []
    for axis, unit in zip(AXES, UNITS):
        moving = [p for p in summary["response"][axis] if p["command"] and p["response"] == "tracked"]
        gain = float(np.median([p["achieved"] / p["command"] for p in moving])) if moving else None
        falls = [p["command"] for p in summary["response"][axis] if p["response"] == "fell"]
        zone = "{:g} to {:g}".format(*summary["dead_zone"][axis]) if any(summary["dead_zone"][axis]) else "none"
        rows.append(
            [f"{axis}, {unit}", "{:g} to {:g}".format(*summary["ranges"][axis]), zone, percent(gain), len(falls)]
        )
    return Table("Commands", ("axis", "range", "ignored", "median achieved, when tracked", "falls"), rows)


def _probes(summary: Summary) -> list[Block]:
    tables: list[Block] = []
    if rows := summary["standstill"]:
        columns = ("command", "drive", "state", "action std", "joint speed", "contact changes", "after a kick")
        cells = [
            [
                describe(r["command"]),
                r["drive"],
                r["state"],
                fixed(r["action_std"], 4),
                fixed(r["joint_speed"], 4),
                r["contact_switches"],
                r["after_kick"],
            ]
            for r in rows
        ]
        tables.append(Table("Standstill at the edges", columns, cells))
    if rows := summary["yaw_while_walking"]:
        cells = [[row["vx"], row["wz"], percent(row["share"]) or row["status"]] for row in rows]
        tables.append(Table("Yaw while walking", ("vx, m/s", "wz, rad/s", "achieved"), cells))
    if pushes := summary["pushes"]:
        cells = [
            [
                name,
                f"{' to '.join(f'{v:g}' for v in dict.fromkeys(r['size']))} {unit}",
                r["seconds"],
                f"{r['survived']}/{r['trials']}",
            ]
            for (name, r), unit in zip(pushes.items(), ("m/s", "N"))
        ]
        tables.append(Table("Pushes every 5 s while walking", ("push", "size", "seconds", "survived"), cells))
    if rows := summary["fragility"]:
        cells = [
            [
                ", ".join(f"{k} {v:g}" for k, v in r["change"].items()) or "nominal",
                f"{r['walks']}/{r['trials']}",
                fixed(r["distance_m"], 2),
                "numerical" if r["numerical"] else "fragile" if r["fragile"] else "",
            ]
            for r in rows
        ]
        tables.append(Table("Fragility", ("change", "walks", "distance, m", ""), cells))
    return tables


def blocks(result: Result) -> list[Block]:
    return [_curves(result.summary), _maps(result.summary), _edges(result.summary), *_probes(result.summary)]
