"""The fragility map of a clip: each second's chance of failing under one push, and the push that it takes."""

from collections.abc import Sequence
from typing import Any

from gkjax.core.result import Study
from gkjax.report.blocks import BLUE, GREY, RED, Block, Plot, Table, rate
from gkjax.report.highlights import Highlight, failure_and_success, first, has_failed
from gkjax.report.views.run import what_varied
from gkjax.studies.fragility import LEAD_S, RECOVERY_S, ClipMoment, FragilitySummary

_ALPHA = 0.05
_WEAKEST_SHOWN = 8
_MARKED = 3
_COLUMNS = (
    "in the clip, s",
    "falls (95% interval)",
    "push that topples half, N",
    "its 95% interval",
    "falls with no push",
)


def _span(moment: ClipMoment) -> str:
    return f"{moment.start_s:g} to {moment.end_s:g}"


def answer(study: Study[FragilitySummary]) -> list[str]:
    """Name the weakest second, unless the trials cannot tell the seconds apart."""
    summary = study.summary
    unpushed = summary.unpushed
    fails = f"With no push the robot fails {unpushed.failed} of {len(unpushed.judgements)} stretches of {summary.clip}"
    if not summary.moments:
        return [f"{fails}, so there is nothing to map."]
    lead = [f"{fails}."] if study.exit_code and unpushed.failed else []
    weakest = summary.moments[0]
    strongest = summary.moments[-1]
    push = f"a {summary.push_n:g} N push"
    ends = summary.ends
    if ends is None or ends.p_value >= _ALPHA:
        falls = sum(own.failures for own in summary.moments)
        trials = sum(own.trials for own in summary.moments)
        return [*lead, f"No second of the clip is shown to be weaker than another: {push} topples {falls} of {trials}."]
    return [
        *lead,
        f"The robot is weakest at {_span(weakest)} s of the clip, where {push} topples {ends.weakest_failures} "
        f"of {ends.trials} fresh trials, against {ends.strongest_failures} at {_span(strongest)} s.",
    ]


def _map(summary: FragilitySummary) -> Plot:
    def draw(figure: Any) -> None:
        chance, limit = figure.subplots(2, sharex=True)
        for rank, own in enumerate(summary.moments):
            middle = (own.start_s + own.end_s) / 2
            colour = RED if rank < _MARKED else BLUE
            chance.bar(middle, own.failure_rate, 0.9 * (own.end_s - own.start_s), color=colour)
            chance.vlines(middle, *own.failure_rate_ci95, color=GREY, linewidth=1)
            if own.push_n_ci95:
                limit.vlines(middle, *own.push_n_ci95, color=GREY, linewidth=1)
                limit.plot(middle, own.push_n, "o", color=colour, markersize=4)
        chance.set(ylabel=f"falls at {summary.push_n:g} N", ylim=(0, 1))
        chance.yaxis.set_major_formatter("{x:.0%}")
        limit.set(xlabel="time of the push in the clip, s", ylabel="topples half, N", ylim=(0, None))

    return Plot("Fragility along the clip", draw, (9, 4.4), "Red marks the weakest. The lines are 95% intervals.")


def _rows(moments: Sequence[ClipMoment]) -> list[list[Any]]:
    return [
        [
            _span(own),
            rate(own.failures, own.trials, own.failure_rate_ci95),
            own.push_n or "not reached",
            own.push_n_ci95 and "{} to {}".format(*own.push_n_ci95),
            own.falls_unpushed,
        ]
        for own in moments
    ]


def blocks(study: Study[FragilitySummary]) -> list[Block]:
    """Plot the map, and list the seconds with the weakest first."""
    summary = study.summary
    if not summary.moments:
        return []
    note = (
        f"Each trial starts on the clip {LEAD_S:g} s before a level push of {summary.push_s:g} s on {summary.body}, "
        f"from a random side, and has {RECOVERY_S:g} s to recover. The clip's last {RECOVERY_S:g} s are left out. "
    )
    note += what_varied(summary.varied) if summary.varied.ranges else ""
    weakest = Table("The weakest moments", _COLUMNS, _rows(summary.moments[:_WEAKEST_SHOWN]), note.strip())
    others = summary.moments[_WEAKEST_SHOWN:]
    rest = [Table("The other seconds", _COLUMNS, _rows(others), place="detail")] if others else []
    return [_map(summary), weakest, *rest]


def worth_watching(study: Study[FragilitySummary]) -> list[Highlight]:
    """Show a fall under the map's push in the weakest second."""
    summary = study.summary
    weakest = [own.start_s for own in summary.moments[:1]]
    rows = [row for row in study.trials if row.get("second") in weakest and row.get("force_n") == summary.push_n]
    return first("Pushed in the weakest second", rows, has_failed) or failure_and_success(study.trials)
