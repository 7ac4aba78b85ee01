"""The view of `doctor`: what is wrong and what to do next, and then every study."""

import dataclasses

from gkjax.core.result import Study
from gkjax.diagnosis.doctor import DoctorSummary
from gkjax.report import views
from gkjax.report.blocks import Block, Listing, Table
from gkjax.report.highlights import Highlight, Row, first, has_failed, has_succeeded
from gkjax.report.views.repair import before_and_after

_NO_PROOF = (
    "These three files cannot show a silent mistake. To rule one out, verify a trace from the training simulator."
)


def worded(summary: DoctorSummary) -> DoctorSummary:
    """Return the summary with each of its studies put into words."""
    return dataclasses.replace(summary, parts=views.worded_parts(summary.parts))


def answer(study: Study[DoctorSummary]) -> list[str]:
    """Give the most pressing problem, or say that there is none."""
    advice = study.summary.advice
    studies = study.summary.parts.studies
    if advice and advice[0].serious:
        status = studies["repair"].summary["status"]
        problem = advice[0].problem[0].upper() + advice[0].problem[1:]
        if status == "helps":
            return [f"{problem}; an edit helps, but may only make up for another fault."]
        return [studies["repair"].headline if status == "repaired" else f"{problem}."]
    does = "walks" if "envelope" in studies else "follows its clip"
    worth = {0: "", 1: ", with one thing worth knowing"}.get(len(advice), f", with {len(advice)} things worth knowing")
    return [f"The robot {does}, and its config needs no repair{worth}.", _NO_PROOF]


def blocks(study: Study[DoctorSummary]) -> list[Block]:
    """Return the advice and each study's answer, and then the studies' own blocks as details."""
    summary = study.summary
    diff = summary.parts.studies["repair"].summary["diff"]
    edit = [Listing("The edit", diff)] if diff else []
    details = [block for block in _details(summary) if not isinstance(block, Listing)]
    return [*edit, *_advice_table(summary), _steps_table(summary), *details]


def _advice_table(summary: DoctorSummary) -> list[Block]:
    """Lay out the advice that changes no verdict. The serious advice is among the findings."""
    rows = [[advice.problem, advice.next] for advice in summary.advice if not advice.serious]
    return [Table("Worth knowing", ("what", "what to do"), rows, place="lead")] if rows else []


def _steps_table(summary: DoctorSummary) -> Table:
    rows = [[step.study, step.verdict, step.headline] for step in summary.steps]
    return Table("The answer of each study", ("study", "verdict", "answer"), rows, place="detail")


def _details(summary: DoctorSummary) -> list[Block]:
    """Lay out the repair first, and the contract last."""
    studies = summary.parts.studies
    names = sorted(studies, key=lambda name: (name != "repair", name == "inspect"))
    return [block for name in names for block in views.of_part(studies[name])]


def worth_watching(study: Study[DoctorSummary]) -> list[Highlight]:
    """Show the repair, or else a trial of the first study that fails, beside a plain walk."""
    studies = study.summary.parts.studies

    def rows_of(name: str) -> list[Row]:
        return [row for row in study.trials if row["study"] == name]

    if studies["repair"].exit_code:
        return before_and_after(studies["repair"]._study.summary, rows_of("repair"))
    failing = [row for name, part in studies.items() if part.exit_code for row in rows_of(name)]
    walk = first("A trial that does not fail", rows_of("run"), has_succeeded)
    return first("A trial that fails", failing, has_failed) + walk
