"""How each command's study is put into words and laid out.

A view is a module of this package that is named after its command, and has two functions:

    def headline(study: Study[RunSummary]) -> str
    def blocks(study: Study[RunSummary]) -> list[Block]

A view may also have `worded(summary)`, which fills in any fields of the summary that hold text for people.
Views are imported on first use, so a command pays only for its own. A command with no view of its own gets `generic`.
"""

import dataclasses
import importlib
import importlib.util
from types import ModuleType
from typing import Any

from gkjax.core.result import Finding, Result, Study, Verdict, summary_data
from gkjax.report.blocks import Block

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
    return Result(
        command=study.command,
        verdict=study.verdict,
        headline=view.headline(study),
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
    headline = f"This is no pass: {reason.message}. {result.headline}"
    return dataclasses.replace(result, verdict=Verdict.UNDETERMINED, headline=headline)


def blocks(result: Result) -> list[Block]:
    """Return the tables and plots of a result. A refusal has none."""
    if not result.summary:
        return []
    study = result._study and dataclasses.replace(result._study, manifest=result.manifest)
    return list(view_of(result.command).blocks(study or result))


def of_part(part: Study[Any] | Result) -> list[Block]:
    """Return the tables and plots of one of the studies that `studies.joined` made into one."""
    return blocks(to_result(part))
