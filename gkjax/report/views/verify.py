"""A trace's boundaries, with expected against recorded for whatever differs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gkjax.core.result import Result
from gkjax.report.blocks import BLUE, GREY, RED, Block, Plot, Table

_MAX_PLOTS = 6


def _comparison(checks: Sequence[Mapping[str, Any]], dt: float) -> Plot:
    def draw(figure: Any) -> None:
        height = 1 / len(checks)  # laid out by hand, which takes a fraction of the time
        figure.set_layout_engine("none")
        for i, check in enumerate(checks):
            series, bottom = check["series"], 1 - (i + 0.79) * height
            over_time = figure.add_axes((0.08, bottom, 0.62, 0.64 * height), xlabel="time, s")
            against = figure.add_axes((0.79, bottom, 0.19, 0.64 * height), xlabel="expected", ylabel="recorded")
            seconds = (series["first_row"] + np.arange(len(series["expected"]))) * dt
            over_time.plot(seconds, series["expected"], color=BLUE, linewidth=1.2, label="expected")
            over_time.plot(seconds, series["recorded"], color=RED, linewidth=0.9, label="recorded")
            shown = "effort" if check["term"] in ("kp", "kd") else check["term"]
            over_time.set_title(f"{check['boundary']}, {shown}: {series['column']}", loc="left", y=1.0)
            against.axline((series["expected"][0],) * 2, slope=1, color=GREY, linewidth=1)
            against.plot(series["expected"], series["recorded"], ".", color=RED, markersize=2)
            for panel in (over_time, against):
                panel.locator_params(nbins=4)
        figure.legend(handles=figure.axes[0].lines, ncols=2, loc="upper right", borderaxespad=0)

    note = "The column that differs most, around its largest difference. Points on the grey line agree."
    return Plot("Expected against recorded", draw, (9, 2.1 * len(checks)), note)


def blocks(result: Result) -> list[Block]:
    summary = result.summary
    rows = [
        [c["boundary"], c["term"], c["status"], c["max_error"], [d["pattern"] for d in c["differences"]]]
        for c in summary["checks"]
    ]
    note = (
        f"Rows: {summary['rows']}. Episodes: {summary['episodes']}. B: policy. A: observations. C: targets and gains."
    )
    parts: list[Block] = [Table("Boundaries", ("boundary", "term", "status", "largest error", "pattern"), rows, note)]
    if levels := summary["effort_clip_levels"]:
        parts.append(Table("Efforts that clip", ("joint", "level, N m"), list(levels.items())))
    if differing := [check for check in summary["checks"] if check["series"]]:
        parts.append(_comparison(differing[:_MAX_PLOTS], summary["policy_dt"]))
    if "nominal" in summary:
        from gkjax.report.views.transfer import transfer_blocks  # without a scene, its imports are not needed

        parts += transfer_blocks(summary)
    return parts
