"""report.md: the answer and the tables, for a pull request or a CI job's summary."""

import re
from collections.abc import Iterable

from gkjax.core.result import Result
from gkjax.report import views
from gkjax.report.blocks import Table

_MARKUP = re.compile(r"[][\\`*<>|&~#!$@]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def _text(value: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", " ".join(value.split()))


def _row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(map(_text, cells))} |"


def render_markdown(result: Result) -> str:
    parts = [f"# gkjax {result.command}: {result.verdict}", _text(result.headline)]
    if result.findings:
        parts.append("\n".join(f"- `{finding.code}` {_text(finding.message)}" for finding in result.findings))
    for block in views.blocks(result):
        if isinstance(block, Table):
            rows = [_row(block.columns), "|---" * len(block.columns) + "|", *map(_row, block.cells())]
            parts += [f"## {_text(block.title)}", "\n".join(rows), _text(block.note)]
    return "\n\n".join(filter(None, parts)) + "\n"
