"""The view of a command that has none of its own.

It lays out any summary: plain fields go in one table, and each list of records in a table of its own.
"""

from collections.abc import Iterator, Mapping
from typing import Any

from gkjax.core.result import Study, summary_data
from gkjax.report.blocks import Block, Table


def answer(study: Study[Any]) -> list[str]:
    """Give only the verdict."""
    return [f"The verdict of {study.command} is {study.verdict}."]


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
    """Lay out every field of the summary."""
    fields = dict(_leaves(summary_data(study.summary)))
    plain = [[path, value] for path, value in fields.items() if not _is_records(value)]
    tables: list[Block] = [Table("Summary", ("field", "value"), plain)] if plain else []
    return tables + [_records_table(path, value) for path, value in fields.items() if _is_records(value)]
