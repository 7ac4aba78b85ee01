"""The view of `verify`: a trace's boundaries, with expected against recorded for whatever differs."""

import dataclasses
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from gkjax.core.result import Cause, Study, Verdict
from gkjax.diagnosis.verdict import Decision, decide
from gkjax.diagnosis.verify import VerifySummary
from gkjax.diagnosis.verify.checks import BoundarySummary, ComparedSeries
from gkjax.report.blocks import BLUE, GREY, RED, Block, Plot, Table
from gkjax.report.highlights import Highlight, first, has_failed, has_succeeded
from gkjax.report.wording import boundaries_in_words, boundary_in_words

if TYPE_CHECKING:
    from gkjax.diagnosis.transfer import TransferSummary

_MAX_PLOTS = 6


def answer(study: "Study[VerifySummary | TransferSummary]") -> list[str]:
    """Say whether the trace agrees with the contract. Where a scene was judged, what it showed comes first."""
    summary = study.summary
    if isinstance(summary, VerifySummary):
        return [_contract_sentence(summary, study.causes)]
    from gkjax.report.views import transfer  # it imports MuJoCo and JAX, which only a study with a scene has loaded

    headline = transfer.headline(summary, study.verdict, study.causes)
    return [headline, _contract_sentence(summary.contract, ()), *transfer.sentences(summary)]


def blocks(study: "Study[VerifySummary | TransferSummary]") -> list[Block]:
    """Return the boundaries. Where a scene was judged they have all passed, so its tables come first."""
    summary = study.summary
    if isinstance(summary, VerifySummary):
        return _contract_blocks(summary)
    from gkjax.report.views import transfer

    confirmed = [dataclasses.replace(block, place="detail") for block in _contract_blocks(summary.contract)]
    return transfer.tables(summary) + confirmed


def named_causes(causes: Sequence[Cause]) -> str:
    """Return the causes in short, such as `base_ang_vel (frame), target (scale)`."""
    return ", ".join(f"{cause.term} ({cause.pattern})" for cause in causes)


def _contract_sentence(summary: VerifySummary, causes: Sequence[Cause]) -> str:
    evidence = summary.evidence
    decision = decide(evidence)
    count = len(summary.falls_s)
    falls = f"; the robot falls {'once' if count == 1 else f'{count} times'} in it" if count else ""
    return f"{_agreement(summary, causes, decision)}{falls}."


def _agreement(summary: VerifySummary, causes: Sequence[Cause], decision: Decision) -> str:
    evidence = summary.evidence
    if decision.verdict == Verdict.CONTRACT:
        return f"The trace departs from the contract in {named_causes(causes)}"
    if not evidence.excited:
        return "Nothing differs from the contract, but this trace is too plain to show that nothing would"
    if decision.verdict == Verdict.UNDETERMINED:
        return "No mistake was found, but the trace does not confirm the contract either"
    passed = boundaries_in_words([name for name, status in evidence.boundaries.items() if status == "pass"])
    if decision.level == "L1":
        return f"The trace agrees with the contract at {passed}"
    return f"The contract is verified against the golden trace at {passed}"


def _contract_blocks(summary: VerifySummary) -> list[Block]:
    rows = []
    for check in sorted(summary.checks, key=lambda check: check.status == "pass"):
        patterns = [difference.pattern for difference in check.differences]
        rows.append([boundary_in_words(check.boundary), check.term, check.status, check.max_error, patterns])
    note = f"Rows in the trace: {summary.rows}. Episodes: {summary.episodes}."
    parts: list[Block] = [Table("Boundaries", ("boundary", "term", "status", "largest error", "pattern"), rows, note)]
    if summary.effort_clip_levels:
        parts.append(Table("Efforts that clip", ("joint", "level, N m"), list(summary.effort_clip_levels.items())))
    differing = [(check, check.series) for check in summary.checks if check.series]
    if differing:
        parts.append(_comparison(differing[:_MAX_PLOTS], summary.policy_dt))
    return parts


def _comparison(differing: Sequence[tuple[BoundarySummary, ComparedSeries]], policy_dt: float) -> Plot:
    """Plot each check's worst column over time, and its recorded values against the expected ones."""

    def draw(figure: Any) -> None:
        figure.set_layout_engine("none")  # placing the panels by hand takes a fraction of the time
        height = 1 / len(differing)
        for index, (check, series) in enumerate(differing):
            bottom = 1 - (index + 0.79) * height
            over_time = figure.add_axes((0.08, bottom, 0.62, 0.64 * height), xlabel="time, s")
            seconds = (series.first_row + np.arange(len(series.expected))) * policy_dt
            over_time.plot(seconds, series.expected, color=BLUE, linewidth=1.2, label="expected")
            over_time.plot(seconds, series.recorded, color=RED, linewidth=0.9, label="recorded")
            signal = "effort" if check.term in ("kp", "kd") else check.term
            over_time.set_title(f"{signal}: {series.column}", loc="left", y=1.0)
            over_time.locator_params(nbins=4)

            scatter = figure.add_axes((0.79, bottom, 0.19, 0.64 * height), xlabel="expected", ylabel="recorded")
            scatter.axline((series.expected[0], series.expected[0]), slope=1, color=GREY, linewidth=1)
            scatter.plot(series.expected, series.recorded, ".", color=RED, markersize=2)
            scatter.locator_params(nbins=4)
        figure.legend(handles=figure.axes[0].lines, ncols=2, loc="upper right", borderaxespad=0)

    note = "The column that differs most, around its largest difference. Points on the grey line agree."
    return Plot("Expected against recorded", draw, (9, 2.1 * len(differing)), note)


def worth_watching(study: "Study[VerifySummary | TransferSummary]") -> list[Highlight]:
    """Show the scene as it was given, in the task if one ran and else under the trace's commands."""
    ran_task = not isinstance(study.summary, VerifySummary) and study.summary.task
    rows = [row for row in study.trials if row["stage"] == ("Running the task" if ran_task else "Running the target")]
    failure = first("In this scene", rows, has_failed) if study.exit_code else []
    return failure or first("In this scene", rows, has_succeeded) or first("In this scene", rows, has_failed)
