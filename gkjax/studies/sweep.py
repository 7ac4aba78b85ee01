"""The jobs of a multirun, ranked by a few measures that each job's trials give. For every measure, lower is better."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gkjax.core import stats
from gkjax.core.findings.studies import JOBS_ARE_SHARDS, JOBS_UNFINISHED
from gkjax.core.result import EXIT_BUG, EXIT_CODES, Result, Study, Verdict

Rows = Sequence[Mapping[str, Any]]
WORST_FIRST = (EXIT_BUG, 2, 6, 1, 3, 4, 5, 0)


class Measure(NamedTuple):
    """An estimate and its 95% interval."""

    name: str
    value: float
    low: float
    high: float


def _rate(name: str, events: Sequence[bool]) -> Iterator[Measure]:
    if events:
        yield Measure(name, sum(events) / len(events), *stats.interval(sum(events), len(events)))


def _error(name: str, rows: Rows, axes: Sequence[str]) -> Iterator[Measure]:
    """Measure the tracking error of the upright trials, if any of `axes` is commanded."""
    errors = [math.hypot(*(row[axis] - row[f"command_{axis}"] for axis in axes)) for row in rows]
    errors = [error for error in errors if math.isfinite(error)]
    if len(errors) > 1 and any(row[f"command_{axis}"] for row in rows for axis in axes):
        yield Measure(name, math.fsum(errors) / len(errors), *stats.mean_interval(errors))


def _of_a_walk(rows: Rows) -> Iterator[Measure]:
    yield from _rate("fall rate", [row["fell"] for row in rows])
    upright = [row for row in rows if not row["fell"]]
    yield from _error("speed error, m/s", upright, ("vx", "vy"))
    yield from _error("turn error, rad/s", upright, ("wz",))


def _of_episodes(rows: Rows) -> Iterator[Measure]:
    """An attack counts at its full budget, and the strongest stands for them all."""
    failed: dict[str | None, list[bool]] = {}
    for row in rows:
        if row["policy"] == "policy" and row["scale"] == 1:
            failed.setdefault(row["attack"], []).append(row["status"] == "failure")
    yield from _rate("failure rate", failed.pop(None, []))
    strongest = max(failed.values(), key=lambda events: sum(events) / len(events), default=[])
    yield from _rate("failure rate under attack", strongest)


def measures(result: Result) -> list[Measure]:
    """Return a job's measures, the most telling first. A shard, or a study with no fixed trials, has none."""
    rows = [] if result.manifest.get("shard") else [row for row in result.trials if row.get("status") != "diverged"]
    if result.command in ("run", "grid", "doctor"):
        return list(_of_a_walk([row for row in rows if row.get("study", "run") == "run"]))
    if result.command == "task":
        return list(_rate("failure rate", [row["fell"] or row["failed_segments"] > 0 for row in rows]))
    return list(_of_episodes(rows)) if result.command in ("gate", "compare", "attack") else []


@dataclass(frozen=True)
class Job:
    """What one job was given, and what it answered. The defaults are those of a job that never finished."""

    number: int
    keys: Mapping[str, Any] = field(default_factory=dict)
    verdict: Verdict = Verdict.UNFINISHED
    headline: str = ""
    evidence: str = "L0"
    measures: Sequence[Measure] = ()


@dataclass(frozen=True)
class Estimate:
    """A measure as result.json holds it."""

    value: float
    ci95: list[float]


@dataclass(frozen=True)
class RankedJob:
    """A job beside the others."""

    job: int
    rank: int | None  # 1 plus the number of jobs that are clearly better; None if it has no measures
    keys: dict[str, Any]  # those that were swept
    verdict: Verdict
    exit_code: int
    measures: dict[str, Estimate]
    headline: str


@dataclass(frozen=True)
class SweepSummary:
    """The jobs of a multirun, the best first."""

    command: str
    swept: list[str]
    jobs: list[RankedJob]


def _flat(keys: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for name, value in keys.items():
        flat |= _flat(value, f"{prefix}{name}.") if isinstance(value, Mapping) else {f"{prefix}{name}": value}
    return flat


def _swept(jobs: Sequence[Job]) -> list[str]:
    given = [_flat(job.keys) for job in jobs if job.keys]
    names = dict.fromkeys(name for keys in given for name in keys)
    return [name for name in names if any(keys.get(name) != given[0].get(name) for keys in given)]


def _beats(job: Job, other: Job) -> bool:
    """Say whether an interval lies wholly below the other's, with no earlier measure the worse."""
    theirs = {measure.name: measure for measure in other.measures}
    for own in job.measures:
        if own.name not in theirs:
            continue
        if own.high < theirs[own.name].low:
            return True
        if own.value > theirs[own.name].value:
            return False
    return False


def _ranked(jobs: Sequence[Job], swept: Sequence[str]) -> list[RankedJob]:
    names = list(dict.fromkeys(measure.name for job in jobs for measure in job.measures))
    ranks = {job.number: 1 + sum(_beats(other, job) for other in jobs) for job in jobs if job.measures}

    def place(job: Job) -> list[float]:
        values = {measure.name: measure.value for measure in job.measures}
        return [ranks.get(job.number, math.inf), *(values.get(name, math.inf) for name in names), job.number]

    return [
        RankedJob(
            job=job.number,
            rank=ranks.get(job.number),
            keys={name: _flat(job.keys).get(name) for name in swept},
            verdict=job.verdict,
            exit_code=EXIT_CODES[job.verdict],
            measures={own.name: Estimate(own.value, [own.low, own.high]) for own in job.measures},
            headline=job.headline,
        )
        for job in sorted(jobs, key=place)
    ]


def summarise(command: str, jobs: Sequence[Job]) -> Study[SweepSummary]:
    """Rank the jobs of a sweep of `command`. The sweep's verdict is the worst of theirs."""
    swept = _swept(jobs)
    worst = min(jobs, key=lambda job: WORST_FIRST.index(EXIT_CODES[job.verdict]))
    findings = []
    if "shard" in swept:
        findings.append(JOBS_ARE_SHARDS())
    unfinished = sum(job.verdict == Verdict.UNFINISHED for job in jobs)
    if unfinished:
        findings.append(JOBS_UNFINISHED(jobs=unfinished))
    evidence = min((job.evidence for job in jobs if job.evidence != "L0"), default="L0")
    return Study("sweep", worst.verdict, SweepSummary(command, swept, _ranked(jobs, swept)), evidence, findings)
