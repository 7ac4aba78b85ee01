"""The numbers by which one job's result compares with another's. For each, lower is better."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gkjax.core import stats
from gkjax.core.result import EXIT_BUG, EXIT_CODES, Finding, Result, Verdict

Rows = Sequence[Mapping[str, Any]]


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
    """Of the upright trials, where any of `axes` is commanded."""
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
    """The most telling first. A study with no fixed table of trials has none, and neither has a shard."""
    rows = [] if result.manifest.get("shard") else [row for row in result.trials if row.get("status") != "diverged"]
    if result.command in ("run", "grid", "doctor"):
        return list(_of_a_walk([row for row in rows if row.get("study", "run") == "run"]))
    if result.command == "task":
        return list(_rate("failure rate", [row["fell"] or row["failed_segments"] > 0 for row in rows]))
    return list(_of_episodes(rows)) if result.command in ("gate", "compare", "attack") else []


WORST_FIRST = (EXIT_BUG, 2, 6, 1, 3, 4, 5, 0)


@dataclass(frozen=True)
class Job:
    number: int
    keys: Mapping[str, Any] = field(default_factory=dict)
    verdict: Verdict = Verdict.UNFINISHED
    headline: str = "It was stopped, or never started."
    evidence: str = "L0"
    measures: Sequence[Measure] = ()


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
    """Whether an interval lies wholly below the other's, with no earlier measure the worse."""
    theirs = {measure.name: measure for measure in other.measures}
    for own in (measure for measure in job.measures if measure.name in theirs):
        if own.high < theirs[own.name].low:
            return True
        if own.value > theirs[own.name].value:
            return False
    return False


def _rows(jobs: Sequence[Job], swept: Sequence[str]) -> list[dict[str, Any]]:
    names = list(dict.fromkeys(measure.name for job in jobs for measure in job.measures))
    ranks = {job.number: 1 + sum(_beats(other, job) for other in jobs) for job in jobs if job.measures}

    def place(job: Job) -> list[float]:
        values = {measure.name: measure.value for measure in job.measures}
        return [ranks.get(job.number, math.inf), *(values.get(name, math.inf) for name in names), job.number]

    return [
        {
            "job": job.number,
            "rank": ranks.get(job.number),
            "keys": {name: _flat(job.keys).get(name) for name in swept},
            "verdict": job.verdict,
            "exit_code": EXIT_CODES[job.verdict],
            "measures": {own.name: {"value": own.value, "ci95": [own.low, own.high]} for own in job.measures},
            "headline": job.headline,
        }
        for job in sorted(jobs, key=place)
    ]


def _headline(rows: Sequence[Mapping[str, Any]]) -> str:
    counts = ", ".join(f"{count} {verdict}" for verdict, count in Counter(row["verdict"] for row in rows).items())
    text, best = f"Of {len(rows)} jobs: {counts}.", [row for row in rows if row["rank"] == 1]
    if sum(row["rank"] is not None for row in rows) < 2:
        return text
    if len(best) > 1:
        return f"{text} The intervals do not tell the best {len(best)} apart; more seeds may."
    keys = ", ".join(f"{name}={value}" for name, value in best[0]["keys"].items())
    return f"{text} Job {best[0]['job']} ({keys}) is the best."


def summarise(command: str, jobs: Sequence[Job]) -> Result:
    rows = _rows(jobs, swept := _swept(jobs))
    worst = min(jobs, key=lambda job: WORST_FIRST.index(EXIT_CODES[job.verdict]))
    findings = []
    if "shard" in swept:
        findings.append(Finding("SHARD", "these jobs are shards; give this folder to gkjax merge for the whole study"))
    if unfinished := sum(job.verdict == Verdict.UNFINISHED for job in jobs):
        findings.append(Finding("JOBS_UNFINISHED", f"{unfinished} did not finish; repeat with the same out to go on"))
    summary = {"command": command, "swept": swept, "jobs": rows}
    evidence = min((job.evidence for job in jobs if job.evidence != "L0"), default="L0")
    return Result("sweep", worst.verdict, _headline(rows), evidence, summary, findings)
