"""One trial of a study, or one episode of a battery, over time."""

import json
from typing import Any

from gkjax.core.result import Study
from gkjax.envs.legged.judge import AXES, UNITS
from gkjax.release.replay import EpisodeReplay
from gkjax.report.blocks import BLUE, GREEN, GREY, Block, Plot, Table
from gkjax.studies.replay import BaseSeries, ClipSeries, TrialReplay

_TRIAL_ENDINGS = {"upright": "stays upright for", "fell": "falls after", "diverged": "diverges after"}
_EPISODE_ENDINGS = {"success": "succeeds", "failure": "fails", "diverged": "diverges"}


def answer(study: Study[TrialReplay | EpisodeReplay]) -> list[str]:
    """Say how the trial ended, and whether that is how it was stored."""
    replay = study.summary
    if isinstance(replay, TrialReplay):
        text = f"{_TRIAL_ENDINGS[replay.status]} {replay.seconds:g} s and moves {replay.distance_m:.2f} m"
        unlike = "unlike the stored trial"
    else:
        under = f" under the {replay.setup['attack']} attack" if "attack" in replay.setup else ""
        text = f"{_EPISODE_ENDINGS[replay.status]}{under} after {replay.length} steps"
        text += f", with a return of {replay.total:.4g}"
        unlike = "unlike the stored episode"
    return [f"Trial {replay.trial} {text}, {'as stored' if replay.reproduced else unlike}."]


def _episode_plot(replay: EpisodeReplay) -> Plot:
    curves = dict(replay.curves)
    steps = curves.pop("step")

    def draw(figure: Any) -> None:
        panels = figure.subplots(len(curves), sharex=True, squeeze=False)[:, 0]
        for panel, (name, values) in zip(panels, curves.items()):
            panel.plot(steps, values, linewidth=1)
            panel.set_ylabel(name)
        panels[-1].set_xlabel("control step")

    return Plot("The episode", draw, (9, 0.6 + 1.6 * len(curves)), "A wide array shows only its first columns.")


def _base_plot(series: BaseSeries) -> Plot:
    def draw(figure: Any) -> None:
        panels = figure.subplot_mosaic([[name, "path"] for name in (*AXES, "height")], width_ratios=(2, 1))
        for index, axis in enumerate(AXES):
            panels[axis].plot(series.time, series.command[:, index], "--", color="black", linewidth=1)
            panels[axis].plot(series.time, series.velocity[:, index], color=BLUE, linewidth=1)
            panels[axis].set_ylabel(f"{axis}, {UNITS[index]}")
        panels["height"].plot(series.time, series.position[:, 2], color=BLUE, linewidth=1)
        panels["height"].set(xlabel="time, s", ylabel="height, m")
        panels["path"].plot(*series.position[:, :2].T, color=BLUE, marker="o", markevery=[0])
        panels["path"].set(xlabel="x, m", ylabel="y, m")
        panels["path"].set_aspect("equal", adjustable="datalim")

    return Plot("The base over time", draw, (9, 5), "Dashed is the command. The dot is the start.")


def _clip_plot(series: BaseSeries, clip: ClipSeries) -> Plot:
    def draw(figure: Any) -> None:
        panels = figure.subplot_mosaic([["error", "path"], ["height", "path"]], width_ratios=(2, 1))
        panels["error"].plot(series.time, clip.largest_error, color=GREY, linewidth=1, label="worst joint")
        panels["error"].plot(series.time, clip.mean_error, color=BLUE, linewidth=1, label="mean")
        panels["error"].set(ylabel="joint error, rad", ylim=(0, None))
        panels["error"].legend()
        for position, style in (
            (clip.position, {"color": GREEN, "linestyle": "--"}),
            (series.position, {"color": BLUE}),
        ):
            panels["height"].plot(series.time, position[:, 2], linewidth=1, **style)
            panels["path"].plot(*position[:, :2].T, marker="o", markevery=[0], linewidth=1, **style)
        panels["height"].set(xlabel="time, s", ylabel="height, m")
        panels["path"].set(xlabel="x, m", ylabel="y, m")
        panels["path"].set_aspect("equal", adjustable="datalim")

    return Plot("The robot beside its clip", draw, (9, 4), "Green is the clip, as in the video. The dot is the start.")


def blocks(study: Study[TrialReplay | EpisodeReplay]) -> list[Block]:
    """Plot the trial, and list how it was set up."""
    replay = study.summary
    if isinstance(replay, EpisodeReplay):
        plot = _episode_plot(replay)
    else:
        plot = _clip_plot(replay.series, replay.beside_clip) if replay.beside_clip else _base_plot(replay.series)
    rows: list[list[Any]] = [[key, json.dumps(value)] for key, value in replay.setup.items()]
    return [plot, Table("The trial", ("key", "value"), [*rows, ["files", replay.files]])]
