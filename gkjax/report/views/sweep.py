"""The jobs of a multirun, the best first."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from gkjax.core.result import Study
from gkjax.report.blocks import BLUE, Block, Plot, Table, cell
from gkjax.studies.sweep import Estimate, RankedJob, SweepSummary

_MAX_PLOTTED = 40


def worded(summary: SweepSummary) -> SweepSummary:
    """Return the summary with a headline for each job that left none."""
    stopped = "It was stopped, or never started."
    jobs = [dataclasses.replace(job, headline=job.headline or stopped) for job in summary.jobs]
    return dataclasses.replace(summary, jobs=jobs)


def answer(study: Study[SweepSummary]) -> list[str]:
    """Count the verdicts, and name the best job if the intervals single one out."""
    jobs = study.summary.jobs
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(job.verdict for job in jobs).items())
    text = f"The {len(jobs)} jobs give {counts}"
    if sum(job.rank is not None for job in jobs) < 2:
        return [f"{text}."]
    best = [job for job in jobs if job.rank == 1]
    varied = []
    if study.summary.only_the_start_varied:
        varied = ["Only the start varied between seeds; vary=typical ranks the jobs under other conditions too."]
    if len(best) > 1:
        return [f"{text}, and the intervals do not tell the best {len(best)} apart.", *(varied or ["More seeds may."])]
    place = jobs.index(best[0])
    keys = ", ".join(f"{name}={_labels(jobs, name)[place]}" for name in study.summary.swept)
    return [f"{text}, and job {best[0].job} ({keys}) is the best.", *varied]


def _labels(jobs: Sequence[RankedJob], name: str) -> list[str]:
    """Return a key's values, without any folder that they share."""
    values = [cell(job.keys[name]) for job in jobs]
    folders = [PurePath(value).parent.parts for value in values]
    shared = sum(1 for _ in itertools.takewhile(lambda parts: len(set(parts)) == 1, zip(*folders)))
    return [str(PurePath(*PurePath(value).parts[shared:])) if shared else value for value in values]


def _estimate(name: str, measure: Estimate | None) -> str | None:
    if measure is None:
        return None
    form = ".3f" if "," in name else ".1%"  # only a rate has no unit
    low, high = measure.ci95
    return f"{measure.value:{form}} ({low:{form}} to {high:{form}})"


def _plot(jobs: Sequence[RankedJob], labels: Sequence[Sequence[str]], names: Sequence[str]) -> Plot:
    def draw(figure: Any) -> None:
        panels = figure.subplots(1, len(names), sharey=True, squeeze=False)[0]
        for panel, name in zip(panels, names):
            for row, job in enumerate(jobs):
                if name in job.measures:
                    panel.plot(job.measures[name].ci95, [row, row], color=BLUE, alpha=0.4)
                    panel.plot(job.measures[name].value, row, "o", color=BLUE)
            panel.set_xlabel(name)
        ticks = [f"{job.job}: {', '.join(own)[-40:]}" for job, own in zip(jobs, labels)]
        panels[0].set(yticks=range(len(jobs)), yticklabels=ticks, ylim=(len(jobs) - 0.5, -0.5))

    return Plot("Estimates and 95% intervals", draw, (9, 1 + 0.25 * len(jobs)))


def blocks(study: Study[SweepSummary]) -> list[Block]:
    """List the jobs with their measures, plot those, and give each job's own answer."""
    jobs = study.summary.jobs
    swept = study.summary.swept
    names = list(dict.fromkeys(name for job in jobs for name in job.measures))
    labels = list(zip(*(_labels(jobs, name) for name in swept))) or [()] * len(jobs)
    columns = ["job", *swept, "verdict", *names]
    rows = [
        [job.job, *own, job.verdict, *(_estimate(name, job.measures.get(name)) for name in names)]
        for job, own in zip(jobs, labels)
    ]
    note = "Each job's report is in the folder of its number."
    answers = Table("Answers", ("job", "answer"), [[job.job, job.headline] for job in jobs], place="detail")
    if not names:
        return [Table("Jobs", columns, rows, note), answers]
    note = f"Intervals are 95%, and a rank is 1 plus the number of jobs that are clearly better. {note}"
    ranked = Table("Jobs", ["rank", *columns], [[job.rank, *row] for job, row in zip(jobs, rows)], note)
    return [ranked, _plot([job for job in jobs if job.rank][:_MAX_PLOTTED], labels, names), answers]
