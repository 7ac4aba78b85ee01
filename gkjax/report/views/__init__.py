"""How each command's study is put into words and laid out.

A view is a module of this package that is named after its command, and has two functions:

    def answer(study: Study[RunSummary]) -> list[str]
    def blocks(study: Study[RunSummary]) -> list[Block]

The first sentence of the answer is the headline, and the others are the remarks. A view may also have
`worded(summary)`, which fills in any fields of the summary that hold text for people, and `worth_watching(study)`,
which chooses the trials that its report shows.
Views are imported on first use, so a command pays only for its own. A command with no view of its own gets `generic`.
"""

import dataclasses
import importlib
import importlib.util
from types import ModuleType
from typing import Any

from gkjax.core.result import Finding, Result, Study, Verdict, summary_data
from gkjax.report.blocks import Block
from gkjax.report.highlights import Highlight, failure_and_success
from gkjax.report.wording import headline_and_remarks
from gkjax.studies import Parts

_SHARED_VIEWS = {"compare": "gate", "attack": "gate", "fetch": "stores", "zoo": "stores", "typical": "run"}


def view_of(command: str) -> ModuleType:
    """Return the module that words and lays out the studies of a command."""
    name = f"{__name__}.{_SHARED_VIEWS.get(command, command)}"
    return importlib.import_module(name if importlib.util.find_spec(name) else f"{__name__}.generic")


def to_result(study: Study[Any] | Result) -> Result:
    """Give a study its headline, and return it in the form that users get. A result is returned as it is."""
    if isinstance(study, Result):
        return study
    view = view_of(study.command)
    if hasattr(view, "worded"):
        study = dataclasses.replace(study, summary=view.worded(study.summary))
    headline, remarks = headline_and_remarks(view.answer(study))
    return Result(
        command=study.command,
        verdict=study.verdict,
        headline=headline,
        remarks=remarks,
        evidence=study.evidence,
        summary=summary_data(study.summary),
        findings=study.findings,
        causes=study.causes,
        manifest=study.manifest,
        trials=study.trials,
        files=study.files,
        _study=study,
    )


def withheld(result: Result, reason: Finding) -> Result:
    """Return a result that would have passed as undetermined, with a headline that says what was not tested."""
    headline, remarks = headline_and_remarks([f"This is no pass: {reason.message}.", result.headline, *result.remarks])
    return dataclasses.replace(result, verdict=Verdict.UNDETERMINED, headline=headline, remarks=remarks)


def blocks(result: Result) -> list[Block]:
    """Return the tables and plots of a result. A refusal has none."""
    if not result.summary:
        return []
    study = result._study and dataclasses.replace(result._study, manifest=result.manifest)
    return list(view_of(result.command).blocks(study or result))


def worth_watching(result: Result) -> list[Highlight]:
    """Return the trials that a result's report shows: those that its view chooses, or a failure and a success."""
    view = view_of(result.command)
    if result._study and hasattr(view, "worth_watching"):
        return list(view.worth_watching(result._study))
    return failure_and_success(result.trials)


def of_part(part: Study[Any] | Result) -> list[Block]:
    """Return the blocks of one of the studies that `studies.joined` made into one, as details under its name."""
    return [
        dataclasses.replace(block, title=f"{part.command}: {block.title}", place="detail")
        for block in blocks(to_result(part))
    ]


def worded_parts(parts: Parts[Any]) -> Parts[Result]:
    """Put each of the studies that make up a whole into words."""
    results = {name: to_result(part) for name, part in parts.studies.items()}
    summaries = {name: result.summary for name, result in results.items()}
    return dataclasses.replace(parts, studies=results, summaries=summaries)
