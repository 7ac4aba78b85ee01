"""The brackets on each axis, the polar plot of pushes, and all disturbances together."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gkjax.core.findings.studies import describe
from gkjax.core.result import Study, Verdict
from gkjax.report.blocks import AMBER, BLUE, GREEN, RED, Block, Plot, Table, cell, percent
from gkjax.report.highlights import Highlight, at_both_ends, failure_and_success
from gkjax.report.views.run import falls_cell, what_varied
from gkjax.studies.margins import AllTogether, MarginsSummary
from gkjax.studies.margins.ladders import Margin, Rung
from gkjax.studies.margins.pushes import PushMargins

_SIDES = ("forward", "", "left", "", "back", "", "right", "")
_HEADLINE_AXES = {
    "friction": "friction down to {:g}",
    "payload_kg": "{:g} kg of payload",
    "action_latency_ms": "{:g} ms of action latency",
}


def _setting(summary: MarginsSummary) -> str:
    stretch = summary.stretch
    if stretch is None:
        return f"at {describe(summary.command)}"
    if stretch.all_along:
        return f"in stretches of {stretch.seconds:g} s from all along {stretch.clip}"
    return f"in {stretch.seconds:g} s of {stretch.clip}"


def _no_margins(summary: MarginsSummary) -> str:
    what = "diverges"
    if summary.nominal.failures:
        kinds = ", ".join(summary.failure_kinds)
        what = f"fails on {summary.nominal.failures} of {summary.nominal.trials} seeds ({kinds})"
    setting = f"With vary={summary.varied.name} alone" if summary.varied.ranges else "With no disturbance"
    return f"{setting} the robot {what} {_setting(summary)}, so it has no margins."


def answer(study: Study[MarginsSummary]) -> list[str]:
    """Give the margins that matter most on hardware, and the fall rate under all disturbances."""
    summary = study.summary
    if study.verdict != Verdict.PASS:
        return [_no_margins(summary)]
    setting = _setting(summary)
    parts = [_HEADLINE_AXES[own.axis].format(own.inner.value) for own in summary.margins if own.axis in _HEADLINE_AXES]
    parts = parts or [f"{own.axis} {own.direction} to {own.inner.value:g}" for own in summary.margins[:3]]
    if summary.pushes:
        parts.append(f"a {min(own.survived_n for own in summary.pushes.directions):.0f} N push from any side")
    sentences = [f"The robot stays up {setting}."]
    if parts:
        sentences = [f"{setting[0].upper()}{setting[1:]} the robot takes, one at a time, {', '.join(parts)}."]
    both = summary.together
    if both:
        falls = (
            f"{both.counts.falls} of {both.counts.trials} trials (at most {both.upper_bound:.1%}, at 95% confidence)"
        )
        sentences.append(f"With all disturbances together it falls in {falls}.")
    return sentences


def _brackets_plot(margins: Sequence[Margin]) -> Plot:
    def draw(figure: Any) -> None:
        panel = figure.subplots()
        for y, margin in enumerate(margins):
            inner = margin.inner.value
            outer = margin.outer.value if margin.outer else margin.searched_to
            safe, fails = ((value - margin.nominal) / (margin.searched_to - margin.nominal) for value in (inner, outer))
            bars = [(0, safe), (safe, fails - safe), (fails, 1 - fails)]
            panel.broken_barh(bars, (y - 0.35, 0.7), facecolors=(GREEN, AMBER, RED + "30"))
            text = f"{cell(inner)} to {cell(outer)}" if margin.outer else f"safe to {cell(inner)}"
            panel.text(1.01, y, f"{text} {margin.unit}", va="center", fontsize=8)
        panel.set_yticks(range(len(margins)), [f"{margin.axis} {margin.direction}" for margin in margins])
        panel.set(xlim=(0, 1), ylim=(len(margins) - 0.5, -0.5))
        panel.set_xticks((0, 1), ("the scene", "furthest tried"))

    note = "Green fails on under 5% of seeds and red on over 5%, each at 95% confidence. The margin lies in amber."
    return Plot("Margins, one disturbance at a time", draw, (9, 0.6 + 0.21 * len(margins)), note)


def _rung_cells(rung: Rung | None) -> list[Any]:
    return [rung.value, f"{rung.counts.failures}/{rung.counts.trials}"] if rung else ["not reached", None]


def _brackets_table(summary: MarginsSummary) -> Table:
    columns = ("axis", "direction", "unit", "scene", "safe to", "failures", "fails at", "failures")
    rows = [
        [own.axis, own.direction, own.unit, own.nominal, *_rung_cells(own.inner), *_rung_cells(own.outer)]
        for own in summary.margins
    ]
    note = f"A failure is a fall, or a command or a clip that is not followed, within {summary.run_seconds:g} s. "
    note += what_varied(summary.varied)
    return Table("Brackets", columns, rows, note)


def _polar_plot(pushes: PushMargins) -> Plot:
    def draw(figure: Any) -> None:
        panel = figure.add_subplot(projection="polar")
        ring = [*pushes.directions, pushes.directions[0]]
        angles = np.radians(np.linspace(0, 360, len(ring)))
        forces = np.array([direction.by_phase_n for direction in ring])
        panel.fill_between(angles, forces.min(axis=1), forces.max(axis=1), color=BLUE, alpha=0.18, linewidth=0)
        panel.plot(angles, forces.min(axis=1), "o-", color=BLUE)
        panel.set_theta_zero_location("N")
        panel.set_xticks(angles[:-1], _SIDES)
        panel.set_ylim(0, 1.05 * forces.max() + 1)
        panel.yaxis.set_major_formatter("{x:.0f} N")

    note = (
        f"A push of {pushes.duration_s:g} s on {pushes.body}, in the direction shown. The line is the weakest "
        f"of {pushes.phases} moments of the gait or the clip, and the band reaches the strongest."
    )
    return Plot("Largest push survived", draw, (4.6, 4), note)


def _pushes_table(pushes: PushMargins) -> Table:
    rows = [[own.direction_deg, own.survived_n, own.failed_n, max(own.by_phase_n)] for own in pushes.directions]
    columns = ("degrees left of forward", "survived at every phase, N", "fell, N", "at the best phase, N")
    return Table("Pushes", columns, rows)


def _together_table(both: AllTogether) -> Table:
    ranges = "; ".join(f"{axis} {low:g} to {high:g}" for axis, (low, high) in both.ranges.items())
    row = [falls_cell(both.counts), both.counts.diverged, percent(both.upper_bound)]
    columns = ("falls (95% interval)", "diverged", "upper bound")
    return Table("All disturbances together", columns, [row], f"Drawn uniformly from: {ranges}")


def blocks(study: Study[MarginsSummary]) -> list[Block]:
    """Lay out each part of the study that ran."""
    summary = study.summary
    parts: list[Block] = []
    if summary.margins:
        parts += [_brackets_plot(summary.margins), _brackets_table(summary)]
    if summary.pushes:
        parts += [_polar_plot(summary.pushes), _pushes_table(summary.pushes)]
    if summary.together:
        parts.append(_together_table(summary.together))
    return parts


def worth_watching(study: Study[MarginsSummary]) -> list[Highlight]:
    """Show a trial on each side of the first margin that was reached."""
    for own in study.summary.margins:
        if own.outer:
            titles = ("Beyond the margin", "Within the margin")
            return at_both_ends(study.trials, own.axis, (own.outer.value, own.inner.value), titles)
    return failure_and_success(study.trials)
