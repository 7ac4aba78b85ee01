"""Which of a study's trials are worth watching, and how each is described. A report shows up to two."""

import itertools
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from gkjax.core.findings.studies import describe

Row = Mapping[str, Any]
_ROWS_SEARCHED = 50_000
_PARAMS_NAMED = 7


class Highlight(NamedTuple):
    """A row of trials.csv that is worth watching.

    Attributes:
        title: The title of its picture.
        row: The row.
        is_counterpart: Whether it is the first trial with one thing changed. It then says more than a tracker's clip.
        until_s: Where to stop showing it, if what matters is not its end.
    """

    title: str
    row: Row
    is_counterpart: bool = False
    until_s: float | None = None


def has_failed(row: Row) -> bool:
    """Say whether a trial or an episode failed. One that diverged did not."""
    is_marked = any(row.get(column) for column in ("failed", "failure", "failed_segments"))
    return row["status"] != "diverged" and (row["status"] in ("fell", "failure") or is_marked)


def has_succeeded(row: Row) -> bool:
    """Say whether a trial or an episode ran to its end with no failure that its study noted."""
    return row["status"] != "diverged" and not has_failed(row)


def first(
    title: str, rows: Iterable[Row], wanted: Callable[[Row], object], is_counterpart: bool = False
) -> list[Highlight]:
    """Return the first row that is wanted, or nothing."""
    row = next(filter(wanted, itertools.islice(rows, _ROWS_SEARCHED)), None)
    return [Highlight(title, row, is_counterpart)] if row else []


def failure_and_success(rows: Iterable[Row]) -> list[Highlight]:
    """Return the first trial that fails and the first that does not, as far as there are any."""
    return first("A trial that fails", rows, has_failed) + first("A trial that does not fail", rows, has_succeeded)


def at_both_ends(rows: Iterable[Row], axis: str, values: tuple[float, float], titles: Sequence[str]) -> list[Highlight]:
    """Return a trial that fails at the first value of an axis, and one that succeeds at the second."""
    failure = first(titles[0], rows, lambda row: row.get(axis) == values[0] and has_failed(row))
    return failure + first(titles[1], rows, lambda row: row.get(axis) == values[1] and has_succeeded(row), True)


def _conditions(row: Row) -> list[str]:
    setup = json.loads(row["setup"])
    schedule = setup.get("schedule", ())
    params = [f"{name} {value:.3g}" for name, value in setup.get("params", {}).items()]
    if len(params) > _PARAMS_NAMED:
        params[_PARAMS_NAMED:] = [f"{len(params) - _PARAMS_NAMED} more parameters"]
    parts = [describe(tuple(schedule[0][1:]))] if "command_vx" in row else []
    parts += [f"scenario {setup['scenario']}"] if setup.get("scenario") else []
    parts += [f"the {setup['attack']} attack"] if setup.get("attack") else []
    parts += ["pushed"] if any(push["at"] < row["seconds"] for push in setup.get("pushes", ())) else []
    return parts + params


def caption(row: Row) -> str:
    """Say which trial this is, under what conditions it ran, and how it ended."""
    conditions = ", ".join(_conditions(row))
    name = f"Trial {row['trial']} ({conditions})" if conditions else f"Trial {row['trial']}"
    if "length" in row:
        return f"{name} is a {row['status']} after {row['length']} steps."
    if row["status"] == "fell":
        return f"{name} falls after {row['seconds']:.3g} s."
    upright = f"{name} stays upright for {row['seconds']:.3g} s"
    if not has_failed(row):
        return f"{upright}."
    return f"{upright}, but does not do what is asked" + (f" ({row['failure']})." if row.get("failure") else ".")
