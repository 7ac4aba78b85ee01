"""The numbers by which one job's result compares with another's. For each, lower is better."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from gkjax import stats
from gkjax.result import Result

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
