"""The view of `risk`: the probability, how it was found, and where the failures lie."""

from typing import Any

from gkjax.core.findings.risk import in_words, one_in
from gkjax.core.result import Study
from gkjax.envs.legged.variation import AxisRanges
from gkjax.report.blocks import RED, Block, Plot, Table, percent
from gkjax.report.highlights import Highlight, failure_and_success, first, has_succeeded
from gkjax.report.views.run import what_varied
from gkjax.studies.risk import FailureRisk, RiskSummary


def figure_of(risk: FailureRisk) -> str:
    """Say how often trials fail, with the interval."""
    low, high = risk.ci95
    if not risk.failure_probability:
        return (
            f"under {one_in(high)} of the trials"
            if not low
            else f"between {one_in(low)} and {one_in(high)} of the trials"
        )
    if high >= 0.01:
        return (
            f"{100 * risk.failure_probability:.3g}% of the trials (95% interval {100 * low:.3g}% to {100 * high:.3g}%)"
        )
    return f"{one_in(risk.failure_probability)} of the trials (95% interval {one_in(low)} to {one_in(high)})"


def answer(study: Study[RiskSummary]) -> list[str]:
    """Give the probability, and say what it holds for."""
    summary = study.summary
    risk = summary.risk
    verb = "falls" if summary.failure == "fall" else "fails"
    text = f"On this model and these ranges, over {summary.seconds:g} s, the robot {verb} in {figure_of(risk)}"
    if risk.failure_probability is None:
        return [f"{text}; the search supports no closer figure."]
    relation = {True: "within", False: "over", None: "too near to"}[risk.is_within]
    return [f"{text}, which is {relation} the {'' if risk.max_probability else 'default '}bound of {risk.bound:g}."]


def _where_they_lie(risk: FailureRisk, ranges: AxisRanges) -> Plot:
    telling = [own.axis for way in risk.ways for own in way.conditions]
    across, *others = list(dict.fromkeys([*telling, *ranges]))[:3]

    def draw(figure: Any) -> None:
        for panel, up in zip(figure.subplots(1, len(others), squeeze=False)[0], others):
            panel.plot(risk.points[across], risk.points[up], ".", color=RED, markersize=4, clip_on=False)
            panel.set(xlabel=across, ylabel=up, xlim=ranges[across], ylim=ranges[up])

    return Plot("Where the failures lie", draw, note="Each panel spans the whole of its two ranges.")


def blocks(study: Study[RiskSummary]) -> list[Block]:
    """Return the estimate with its diagnostics, the ways to fail, and a plot of the failures."""
    risk = study.summary.risk
    ranges = study.summary.varied.ranges
    row = [risk.failure_probability, "{:.3g} to {:.3g}".format(*risk.ci95), risk.method, risk.trials, risk.failures]
    columns = ("probability", "95% interval", "sampling", "trials", "failures", "effective failures")
    parts: list[Block] = [
        Table("The estimate", columns, [[*row, round(risk.effective_failures)]], what_varied(study.summary.varied))
    ]
    if risk.ways:
        rows = [[percent(way.share), in_words(way.conditions), way.trial] for way in risk.ways]
        note = "Each condition holds in nine of ten failures of its kind."
        parts.append(Table("The likeliest ways to fail", ("share", "conditions", "trial"), rows, note, place="detail"))
    if risk.failures and len(ranges) > 1:
        parts.append(_where_they_lie(risk, ranges))
    return parts


def worth_watching(study: Study[RiskSummary]) -> list[Highlight]:
    """Show the likeliest way to fail, beside a trial that succeeds."""
    numbers = [way.trial for way in study.summary.risk.ways if way.trial is not None]
    if not numbers:
        return failure_and_success(study.trials)
    failure = Highlight("The likeliest way to fail", study.trials[numbers[0]])
    return [failure, *first("A trial that does not fail", study.trials, has_succeeded)]
