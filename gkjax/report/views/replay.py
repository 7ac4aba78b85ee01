"""One trial over time."""

import json
from typing import Any

import numpy as np

from gkjax.core.result import Result
from gkjax.envs.legged.judge import AXES, UNITS
from gkjax.report.blocks import BLUE, Block, Plot, Table


def _episode(result: Result) -> Plot:
    curves = dict(result.summary["curves"])
    steps = curves.pop("step")

    def draw(figure: Any) -> None:
        panels = figure.subplots(len(curves), sharex=True, squeeze=False)[:, 0]
        for panel, (name, values) in zip(panels, curves.items()):
            panel.plot(steps, values, linewidth=1)
            panel.set_ylabel(name)
        panels[-1].set_xlabel("control step")

    return Plot("The episode", draw, (9, 0.6 + 1.6 * len(curves)), "A wide array shows only its first columns.")


def _base(result: Result) -> Plot:
    series = {name: np.asarray(values) for name, values in result.summary["series"].items()}

    def draw(figure: Any) -> None:
        panels = figure.subplot_mosaic([[name, "path"] for name in (*AXES, "height")], width_ratios=(2, 1))
        for i, axis in enumerate(AXES):
            panels[axis].plot(series["time"], series["command"][:, i], "--", color="black", linewidth=1)
            panels[axis].plot(series["time"], series["velocity"][:, i], color=BLUE, linewidth=1)
            panels[axis].set_ylabel(f"{axis}, {UNITS[i]}")
        panels["height"].plot(series["time"], series["position"][:, 2], color=BLUE, linewidth=1)
        panels["height"].set(xlabel="time, s", ylabel="height, m")
        panels["path"].plot(*series["position"][:, :2].T, color=BLUE, marker="o", markevery=[0])
        panels["path"].set(xlabel="x, m", ylabel="y, m")
        panels["path"].set_aspect("equal", adjustable="datalim")

    return Plot("The base over time", draw, (9, 5), "Dashed is the command. The dot is the start.")


def blocks(result: Result) -> list[Block]:
    rows = [[key, json.dumps(value)] for key, value in result.summary["setup"].items()]
    return [
        _episode(result) if "curves" in result.summary else _base(result),
        Table("The trial", ("key", "value"), [*rows, ["files", result.summary["files"]]]),
    ]
