"""The jobs of a multirun, the best first."""

import itertools
from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from gkjax.core.result import Result
from gkjax.report.blocks import BLUE, Block, Plot, Table, cell

Jobs = Sequence[Mapping[str, Any]]
_MAX_PLOTTED = 40


def _labels(jobs: Jobs, name: str) -> list[str]:
    """A key's values, without the folder that they share."""
    values = [cell(job["keys"][name]) for job in jobs]
    folders = [PurePath(value).parent.parts for value in values]
    shared = sum(1 for _ in itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*folders)))
    return [str(PurePath(*PurePath(value).parts[shared:])) if shared else value for value in values]


def _estimate(name: str, measure: Mapping[str, Any] | None) -> str | None:
    form = ".3f" if "," in name else ".1%"  # only a rate has no unit
    return "{:{f}} ({:{f}} to {:{f}})".format(measure["value"], *measure["ci95"], f=form) if measure else None


def _plot(jobs: Jobs, labels: Sequence[Sequence[str]], names: Sequence[str]) -> Plot:
    def draw(figure: Any) -> None:
        panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
        for panel, name in zip(panels, names):
            for row, job in enumerate(jobs):
                if measure := job["measures"].get(name):
                    panel.plot(measure["ci95"], [row, row], color=BLUE, alpha=0.4)
                    panel.plot(measure["value"], row, "o", color=BLUE)
            panel.set_xlabel(name)
        ticks = [f"{job['job']}: {', '.join(own)[-40:]}" for job, own in zip(jobs, labels)]
        panels[0].set(yticks=range(len(jobs)), yticklabels=ticks, ylim=(len(jobs) - 0.5, -0.5))

    return Plot("Estimates and 95% intervals", draw, (9, 1 + 0.25 * len(jobs)))


def blocks(result: Result) -> list[Block]:
    jobs, swept = result.summary["jobs"], result.summary["swept"]
    names = list(dict.fromkeys(name for job in jobs for name in job["measures"]))
    labels = list(zip(*(_labels(jobs, name) for name in swept))) or [()] * len(jobs)
    rows = [
        [job["rank"], job["job"], *own, job["verdict"], *(_estimate(name, job["measures"].get(name)) for name in names)]
        for job, own in zip(jobs, labels)
    ]
    note = "Intervals are 95%, and a rank is 1 plus the number of jobs that are clearly better. " * bool(names)
    note += "Each job's report is in the folder of its number."
    columns, unranked = ["rank", "job", *swept, "verdict", *names], not names
    parts: list[Block] = [Table("Jobs", columns[unranked:], [row[unranked:] for row in rows], note)]
    if names:
        parts.append(_plot([job for job in jobs if job["rank"]][:_MAX_PLOTTED], labels, names))
    answers = [[job["job"], job["headline"]] for job in jobs]
    return [*parts, Table("Answers", ("job", "answer"), answers, place="detail")]
