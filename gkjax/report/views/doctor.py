"""The view of `doctor`: what is wrong and what to do next, and then every study."""

import dataclasses

from gkjax.core.findings.repair import with_next_step
from gkjax.core.result import Study
from gkjax.diagnosis.doctor import DoctorSummary
from gkjax.report import views
from gkjax.report.blocks import Block, Table
from gkjax.report.views import generic

_NOTHING_WRONG = (
    "Nothing is wrong that these three files can show. To rule out a silent mistake, "
    "record a trace in the training simulator, and run gkjax verify on it."
)


def worded(summary: DoctorSummary) -> DoctorSummary:
    """Return the summary with each of its studies put into words."""
    return dataclasses.replace(summary, parts=generic.worded(summary.parts))


def headline(study: Study[DoctorSummary]) -> str:
    """Give the most pressing advice."""
    if not study.summary.advice:
        return _NOTHING_WRONG
    first = study.summary.advice[0]
    text = with_next_step(first.problem, first.next)
    if first.serious:
        return f"{text[0].upper()}{text[1:]}."
    does = "walks" if "envelope" in study.summary.parts.studies else "follows its clip"
    return f"The robot {does}, and its config needs no repair. Worth knowing: {text}."


def blocks(study: Study[DoctorSummary]) -> list[Block]:
    """Return the advice and each study's answer, and then the studies' own blocks as details."""
    summary = study.summary
    return [*_advice_table(summary), _steps_table(summary), *_details(summary)]


def _advice_table(summary: DoctorSummary) -> list[Block]:
    rows = [["fix" if advice.serious else "note", advice.problem, advice.next] for advice in summary.advice]
    if not rows:
        return []
    return [Table("What is wrong, and what to do next", ("", "what", "next"), rows, place="lead")]


def _steps_table(summary: DoctorSummary) -> Table:
    rows = [[step.study, step.verdict, step.headline] for step in summary.steps]
    return Table("Studies", ("study", "verdict", "answer"), rows)


def _details(summary: DoctorSummary) -> list[Block]:
    """Lay out the repair first, and the contract last."""
    studies = summary.parts.studies
    details: list[Block] = []
    for name in sorted(studies, key=lambda name: (name != "repair", name == "inspect")):
        for block in views.of_part(studies[name]):
            titled = dataclasses.replace(block, title=f"{name}: {block.title}")
            details.append(dataclasses.replace(titled, place="detail") if isinstance(titled, Table) else titled)
    return details
