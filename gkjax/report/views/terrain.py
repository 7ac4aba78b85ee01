"""The hardest level of each kind of ground, and side views of the trials at the ends of each bracket."""

from typing import Any

import numpy as np

from gkjax.core.result import Study
from gkjax.report.blocks import GREEN, GREY, RED, Block, Plot, Table
from gkjax.report.highlights import Highlight, at_both_ends, failure_and_success
from gkjax.report.views.run import what_varied
from gkjax.studies.margins.ladders import CLEAN_RUN
from gkjax.studies.terrain import SideView, TerrainLevel, TerrainSummary

_WORDS = {
    "stairs_up": "steps up",
    "stairs_down": "steps down",
    "slope": "a slope",
    "rough": "bumps",
    "blocks": "blocks",
}
_COLUMNS = ("ground", "crosses", "fails at", "failures there", "how")


def _size(value: float, unit: str) -> str:
    return f"{value * 100:.3g} cm" if unit == "m" else f"{value:g} {unit}"


def _ways(how: dict[str, int]) -> str:
    return ", ".join(f"{way} {count}" for way, count in how.items())


def answer(study: Study[TerrainSummary]) -> list[str]:
    """Give the hardest level of each kind that the robot crosses."""
    summary = study.summary
    floor = summary.level_floor
    if not summary.levels:
        how = f"fails {floor.failures} of {floor.trials} trials ({_ways(summary.how_on_level_floor)})"
        return [f"On a level floor the robot already {how if floor.failures else 'diverges'}, so no terrain was tried."]
    crossed = [f"{_WORDS[kind]} of {_size(own.passed, own.unit)}" for kind, own in summary.levels.items() if own.passed]
    others = " or ".join(_WORDS[kind].removeprefix("a ") for kind, own in summary.levels.items() if not own.passed)
    if not crossed:
        return [f"The robot is not shown to cross even the easiest {others}."]
    text = f"At {summary.speeds[0]:g} to {summary.speeds[1]:g} m/s the robot crosses {', '.join(crossed)}."
    return [text, f"It is not shown to cross even the easiest {others}."] if others else [text]


def _row(kind: str, level: TerrainLevel) -> list[Any]:
    passed = _size(level.passed, level.unit) if level.passed else "none"
    if level.failed is None or level.at_failed is None:
        return [kind, passed, f"not up to {_size(level.searched_to, level.unit)}", None, None]
    counts = f"{level.at_failed.failures} of {level.at_failed.trials}"
    return [kind, passed, _size(level.failed, level.unit), counts, _ways(level.how)]


def _draw_view(panel: Any, view: SideView, title: str) -> None:
    x, z = view.ground.T
    panel.fill_between(x, z, z.min() - 0.05, color=GREY, linewidth=0)
    for path, crossed in zip(view.paths, view.crossed):
        reached = np.flatnonzero(np.isfinite(path))
        panel.plot(view.x[reached], path[reached], color=GREEN if crossed else RED, linewidth=1, alpha=0.8)
        if not crossed:
            panel.plot(view.x[reached[-1:]], path[reached[-1:]], "x", color=RED, markersize=5)
    panel.set_title(title, fontsize=9)
    panel.set_axis_on()


def _side_views(levels: dict[str, TerrainLevel]) -> Plot:
    def draw(figure: Any) -> None:
        rows = figure.subplots(len(levels), 2, squeeze=False, sharex=True, sharey="row")
        for panels, (kind, level) in zip(rows, levels.items()):
            for panel in panels:
                panel.set_axis_off()
            for view in level.views:
                title = f"{_WORDS[kind]} of {_size(view.level, level.unit)}"
                _draw_view(panels[int(view.level == level.failed)], view, title)
            panels[0].set_ylabel("height, m")
        for panel in rows[-1]:
            panel.set_xlabel("x, m")

    note = (
        "The path of the base in some trials at the level that is crossed (left) and at the one that fails (right). "
        "Red trials get no further than their cross. "
        "Bumps and blocks differ from trial to trial, and one trial's are drawn."
    )
    return Plot("From the side", draw, (9, 0.5 + 1.7 * len(levels)), note)


def blocks(study: Study[TerrainSummary]) -> list[Block]:
    """Lay out the brackets and the side views."""
    summary = study.summary
    if not summary.levels:
        return []
    note = (
        f"A level is crossed if none of {CLEAN_RUN} trials fails, and fails if over 5% do, each at 95% confidence. The "
        f"terrain is {summary.length_m:g} m long, with treads of {summary.tread_m:g} m, and is met at up to "
        f"{summary.angle_deg:g} degrees. "
    )
    note += what_varied(summary.varied) if summary.varied.ranges else ""
    rows = [_row(kind, level) for kind, level in summary.levels.items()]
    stuck = [[kind, level.where] for kind, level in summary.levels.items() if level.where]
    places = [Table("Where it sticks", ("ground", "in the first such trial"), stuck, place="detail")] if stuck else []
    return [Table("The hardest ground", _COLUMNS, rows, note.strip()), _side_views(summary.levels), *places]


def worth_watching(study: Study[TerrainSummary]) -> list[Highlight]:
    """Show the first kind of ground at the level that fails, and at the one that is crossed."""
    for kind, level in study.summary.levels.items():
        if level.failed is not None:
            titles = [
                f"{_WORDS[kind].capitalize()} of {_size(size, level.unit)}" for size in (level.failed, level.passed)
            ]
            return at_both_ends(study.trials, level.axis, (level.failed, level.passed), titles)
    return failure_and_success(study.trials[::-1])
