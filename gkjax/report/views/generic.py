"""The view of a command that has none of its own.

It lays out any summary: plain fields go in one table, and each list of records in a table of its own. A study that is
made of others, as `demo` is, shows their answers and their blocks one after the other.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from gkjax.core.result import Study, summary_data
from gkjax.report import views
from gkjax.report.blocks import Block, Table
from gkjax.studies import Parts

_PLANTED = "With a mistake planted in its config (joint velocities left unscaled): "


def worded(summary: Any) -> Any:
    """Return the summary with each of its parts, if it has any, put into words."""
    if not isinstance(summary, Parts):
        return summary
    results = {name: views.to_result(part) for name, part in summary.studies.items()}
    summaries = {name: result.summary for name, result in results.items()}
    return dataclasses.replace(summary, studies=results, summaries=summaries)


def headline(study: Study[Any]) -> str:
    """Join the answers of the parts, or else give only the verdict."""
    if not isinstance(study.summary, Parts):
        return f"The verdict of {study.command} is {study.verdict}."
    answers = []
    for name, part in study.summary.studies.items():
        lead = _PLANTED if (study.command, name) == ("demo", "repair") else ""
        answers.append(lead + part.headline)
    return " ".join(answers)


def _leaves(data: Any, path: str = "") -> Iterator[tuple[str, Any]]:
    """Yield every value that is not a mapping, with its dotted path."""
    if not isinstance(data, Mapping):
        yield path, data
        return
    for name, value in data.items():
        yield from _leaves(value, f"{path}.{name}" if path else str(name))


def _is_records(value: Any) -> bool:
    return isinstance(value, list | tuple) and bool(value) and all(isinstance(item, Mapping) for item in value)


def _records_table(title: str, records: list[Mapping[str, Any]]) -> Table:
    flat = [dict(_leaves(record)) for record in records]
    columns = list(dict.fromkeys(name for record in flat for name in record))
    return Table(title, columns, [[record.get(name) for name in columns] for record in flat])


def blocks(study: Study[Any]) -> list[Block]:
    """Lay out the parts in order, or else every field of the summary."""
    if isinstance(study.summary, Parts):
        return [block for part in study.summary.studies.values() for block in views.of_part(part)]
    fields = dict(_leaves(summary_data(study.summary)))
    plain = [[path, value] for path, value in fields.items() if not _is_records(value)]
    tables: list[Block] = [Table("Summary", ("field", "value"), plain)] if plain else []
    return tables + [_records_table(path, value) for path, value in fields.items() if _is_records(value)]
