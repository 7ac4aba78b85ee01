"""A task, segment by segment."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from gkjax.core.findings.studies import describe
from gkjax.core.result import Study, Verdict
from gkjax.envs.legged.judge import AXES, UNITS
from gkjax.report.blocks import AMBER, BLUE, GREEN, GREY, RED, Block, Plot, Table, fixed
from gkjax.report.views.run import totals_table, what_varied
from gkjax.studies.task import SegmentResult, TaskSummary

_MAX_LABELS = 20


def answer(study: Study[TaskSummary]) -> list[str]:
    """Say whether the task is done, and if not, how it fails."""
    summary = study.summary
    totals = summary.totals
    parts = []
    if summary.waypoints:
        parts.append(f"{summary.waypoints.reached:.3g} of {summary.waypoints.count} waypoints are reached on average")
    kinds = Counter(segment.kind for segment in summary.segments if segment.kind not in (None, "fall"))
    for kind, count in kinds.items():
        parts.append(f"{count} {'segment fails' if count == 1 else 'segments fail'} as {kind}")
    if summary.fall_time_s and "bad action" not in kinds:
        when = f"typically at {summary.fall_time_s.median:.3g} s"
        parts.append(f"the robot falls in {totals.falls} of {totals.trials} trials, {when}")
    if study.verdict == Verdict.TASK_FAILURE_OBSERVED:
        return [f"The task fails: {'; '.join(parts)}."]
    if totals.diverged:
        return ["The task could not be judged: simulations diverged."]
    count = len(summary.segments)
    unjudged = sum(segment.judged < totals.trials for segment in summary.segments)
    if unjudged:
        return [f"The task could not be judged: {unjudged} of {count} segments are too brief or too small to tell."]
    pushes = f", with {len(summary.push_times_s)} pushes in each" if summary.push_times_s else ""
    parts.append(f"{count} of {count} segments were judged and pass on all {totals.trials} seeds{pushes}")
    return [f"The task is done: {'; '.join(parts)}.", what_varied(summary.varied)]


def _colour(segment: SegmentResult) -> str:
    if segment.kind:
        return RED if segment.kind == "fall" else AMBER
    return GREEN if segment.judged else GREY


def _draw_strip(strip: Any, segments: list[SegmentResult]) -> None:
    for segment in segments:
        strip.axvspan(segment.start_s, segment.end_s, facecolor=_colour(segment), edgecolor="white")
        if len(segments) <= _MAX_LABELS:
            label = segment.kind or ("ok" if segment.judged else "-")
            middle = (segment.start_s + segment.end_s) / 2
            strip.text(middle, 0.5, label, ha="center", va="center", color="white", fontsize=8)
    strip.set_axis_off()


def _timeline(study: Study[TaskSummary]) -> Plot:
    segments = study.summary.segments
    commands = [segment.command for segment in segments if segment.command]
    edges = [0, *(segment.end_s for segment in segments)]
    falls = sorted(row["seconds"] for row in study.trials if row["fell"])

    def draw(figure: Any) -> None:
        heights = [0.6] + [1] * (4 if commands else 1)
        strip, *speeds, upright = figure.subplots(len(heights), sharex=True, height_ratios=heights)
        _draw_strip(strip, segments)
        for axis, panel in enumerate(speeds):
            achieved = [segment.achieved[axis] if segment.achieved else float("nan") for segment in segments]
            panel.stairs([command[axis] for command in commands], edges, baseline=None, color="black", linestyle="--")
            panel.hlines(achieved, edges[:-1], edges[1:], color=BLUE, linewidth=2)
            panel.set_ylabel(f"{AXES[axis]}, {UNITS[axis]}")
        left = [len(study.trials) - count for count in range(len(falls) + 1)]
        upright.stairs(left, [0, *falls, edges[-1]], fill=True, color=BLUE, alpha=0.3)
        upright.vlines(study.summary.push_times_s, 0, left[0], color=RED, linewidth=1)
        upright.set(xlabel="time, s", ylabel="upright", xlim=(0, edges[-1]))

    note = "Dashed is the command, and blue the mean achieved. " if commands else ""
    return Plot("Timeline", draw, (9, 5.2 if commands else 2.2), note + "Red lines are pushes.")


def _counted(kinds: Mapping[str, int]) -> str:
    return ", ".join(f"{kind} ({count})" for kind, count in kinds.items())


def segment_table(title: str, summary: TaskSummary) -> Table:
    """Lay out one row for each segment."""
    rows = [
        [
            f"{segment.start_s:g} to {segment.end_s:g}",
            "waypoint" if segment.command is None else describe(segment.command),
            [fixed(value, 2) for value in segment.achieved] if segment.achieved else None,
            f"{segment.judged - segment.failed}/{segment.judged}" if segment.judged else "not judged",
            _counted(segment.kinds),
            _counted(segment.remarks),
        ]
        for segment in summary.segments
    ]
    columns = ("time, s", "command", "achieved vx, vy, wz", "seeds that pass", "failures", "remarks")
    return Table(title, columns, rows)


def blocks(study: Study[TaskSummary]) -> list[Block]:
    """Plot the timeline, and list the segments and the counts."""
    summary = study.summary
    parts: list[Block] = [
        _timeline(study),
        segment_table("Segments", summary),
        totals_table(summary.totals, summary.varied),
    ]
    tour = summary.waypoints
    if tour:
        columns = ("waypoints", "reached within 0.10 m", "with the heading too")
        parts.append(
            Table("Tour, mean over the seeds", columns, [[tour.count, tour.reached, tour.reached_with_heading]])
        )
    return parts
