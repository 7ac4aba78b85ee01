"""The jobs of a multirun, ranked by a few measures that each job's trials give. For every measure, lower is better."""

import math
import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gkjax.core import stats
from gkjax.core.findings.studies import JOBS_ARE_SHARDS, JOBS_UNFINISHED
from gkjax.core.result import EXIT_BUG, EXIT_CODES, Result, Study, Verdict
from gkjax.envs.trial import JOINT_TOLERANCE, TRACKING_TOLERANCE

Row = Mapping[str, Any]
Rows = Sequence[Row]
_TRACKING = "tracking error, m/s and rad/s"
_SEEDED = ("run", "task", "grid", "doctor")
WORST_FIRST = (EXIT_BUG, 2, 6, 1, 3, 4, 5, 0)


class Measure(NamedTuple):
    """An estimate and its 95% interval. Two jobs are not told apart by a difference within `tolerance`."""

    name: str
    value: float
    low: float
    high: float
    tolerance: float = 0.0


def _independent(rows: Rows) -> int:
    """Return how many of the rows are separate draws. Those that share a seed count once, and so do exact copies."""
    seeds = {row["seed"] for row in rows}
    if "distance_m" not in rows[0]:
        return len(seeds)
    return min(len(seeds), len({(row["seconds"], row["distance_m"]) for row in rows}))


def _rate(name: str, rows: Rows, happens: Callable[[Row], bool]) -> Iterator[Measure]:
    if rows:
        events = sum(map(happens, rows))
        yield Measure(name, events / len(rows), *stats.shared_interval(events, len(rows), _independent(rows)))


def _mean(name: str, rows: Rows, size: Callable[[Row], float]) -> Iterator[Measure]:
    """Measure an error over the seeds, each of which gives the mean of its own rows."""
    by_seed: dict[int, list[float]] = {}
    for row in rows:
        if math.isfinite(size(row)):
            by_seed.setdefault(row["seed"], []).append(size(row))
    means = [statistics.fmean(values) for values in by_seed.values()]
    if len(means) > 1:
        yield Measure(name, statistics.fmean(means), *stats.mean_interval(means), TRACKING_TOLERANCE)


def _miss(row: Row, *axes: str) -> float:
    return math.hypot(*(row[axis] - row[f"command_{axis}"] for axis in axes))


def _of_a_walk(rows: Rows) -> Iterator[Measure]:
    yield from _rate("failure rate", rows, lambda row: row["failed"])
    yield from _rate("fall rate", rows, lambda row: row["fell"])
    upright = [row for row in rows if not row["fell"]]
    if rows and "joint_error_rad" in rows[0]:
        for measure in _mean("joint error, rad", upright, lambda row: row["joint_error_rad"]):
            yield measure._replace(tolerance=JOINT_TOLERANCE)
    else:
        yield from _mean("speed error, m/s", upright, lambda row: _miss(row, "vx", "vy"))
        yield from _mean("turn error, rad/s", upright, lambda row: _miss(row, "wz"))
    yield from _mean("jitter, rad", upright, lambda row: row["jitter_rad"])


def _of_a_task(rows: Rows) -> Iterator[Measure]:
    yield from _rate("failure rate", rows, lambda row: row["fell"] or row["failed_segments"] > 0)
    yield from _mean(_TRACKING, rows, lambda row: row["tracking_error"])
    yield from _mean("jitter, rad", rows, lambda row: row["jitter_rad"])


def _fails(episode: Row) -> bool:
    return bool(episode["status"] == "failure")


def _of_episodes(rows: Rows) -> Iterator[Measure]:
    """An attack counts at its full budget, and the strongest stands for them all."""
    by_attack: dict[str | None, list[Row]] = {}
    for row in rows:
        if row["policy"] == "policy" and row["scale"] == 1:
            by_attack.setdefault(row["attack"], []).append(row)
    clean = by_attack.pop(None, [])
    yield from _rate("failure rate", clean, _fails)
    yield from _mean(_TRACKING, clean, lambda row: -row.get("info.tracking", math.nan))
    strongest = max(by_attack.values(), key=lambda own: statistics.fmean(map(_fails, own)), default=[])
    yield from _rate("failure rate under attack", strongest, _fails)


def measures(result: Result) -> list[Measure]:
    """Return a job's measures, the most telling first. A shard, or a study with no fixed trials, has none."""
    rows = [] if result.manifest.get("shard") else [row for row in result.trials if row.get("status") != "diverged"]
    if result.command in ("run", "grid", "doctor"):
        return list(_of_a_walk([row for row in rows if row.get("study", "run") == "run"]))
    if result.command == "task":
        return list(_of_a_task(rows))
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
    only_the_start_varied: bool  # between the seeds of each job, so the intervals say nothing of other conditions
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
        if own.high + own.tolerance < theirs[own.name].low:
            return True
        if own.value > theirs[own.name].value + own.tolerance:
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
    narrow = command in _SEEDED and all(job.keys.get("vary", "start") == "start" for job in jobs)
    return Study("sweep", worst.verdict, SweepSummary(command, swept, narrow, _ranked(jobs, swept)), evidence, findings)
