"""A result on the terminal: the answer, the next command, and a screen of evidence. Users' text is never markup."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from rich import box
from rich.console import Console, RenderableType
from rich.segment import Segments
from rich.table import Table as RichTable
from rich.text import Text

from gkjax.core.findings import Severity, next_step_of, severity_of
from gkjax.core.result import Result, Verdict
from gkjax.report import views
from gkjax.report.blocks import Block, Listing, Table
from gkjax.report.next_step import next_step, open_the_report, short_path
from gkjax.report.wording import cause_in_words, level_in_words, provenance, untold

EVIDENCE_LINES = 20
_WIDTH = 120
_DIFF_STYLES = {"-": "red", "+": "green"}
_FINDING_STYLES = {Severity.FAILURE: "red", Severity.WARNING: "yellow", Severity.NOTE: "dim"}


def _table(table: Table) -> RichTable:
    rendered = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns:
        rendered.add_column(Text(column), overflow="fold")
    for row in table.cells():
        rendered.add_row(*map(Text, row))
    return rendered


def _block(block: Block, with_note: bool) -> list[RenderableType]:
    note = [Text(block.note, "dim")] if block.note and with_note else []
    if isinstance(block, Table):
        return [Text(""), Text(block.title, "bold"), _table(block), *note]
    if isinstance(block, Listing) and block.text:
        lines = [Text(line, _DIFF_STYLES.get(line[:1], "")) for line in block.text.splitlines()]
        return [Text(""), Text(block.title, "bold"), *lines, *note]
    return []


def _statements(result: Result, more: bool) -> Iterator[Text]:
    """Yield the causes, the remarks and the findings, the weightiest first. Notes are only for `more`."""
    for cause in result.causes:
        yield Text(cause_in_words(cause), "red")
    if result.remarks:
        yield Text(" ".join(result.remarks))
    for finding in result.findings:
        severity = severity_of(finding.code)
        message = finding.message if more else untold(finding, result)
        if message and (more or severity != Severity.NOTE):
            line = Text.assemble((finding.code, _FINDING_STYLES[severity]), ": ", message)
            yield Text.assemble(line, (f". {next_step_of(finding.code)}", "dim")) if more else line


class _Screen:
    """Prints evidence until a screen is full."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._room = EVIDENCE_LINES

    def _height(self, parts: list[RenderableType]) -> int:
        return sum(len(self._console.render_lines(part, pad=False)) for part in parts)

    def print_start(self, parts: list[RenderableType]) -> None:
        """Print as much of these as there is room for."""
        lines = [line for part in parts for line in self._console.render_lines(part, pad=False, new_lines=True)]
        is_cut = len(lines) > self._room
        for line in lines[: max(self._room - is_cut, 0)]:
            self._console.print(Segments(line), end="")
        if is_cut and self._room > 0:
            self._console.print("...")
        self._room -= len(lines)

    def print_block(self, block: Block, may_cut: bool) -> None:
        """Print a block if it fits. With `may_cut`, print the first rows or lines of one that does not."""
        parts = _block(block, with_note=False)
        if isinstance(block, Table) and len(block.rows) > EVIDENCE_LINES:
            parts = _block(dataclasses.replace(block, rows=block.rows[:EVIDENCE_LINES]), with_note=False)
        if self._height(parts) <= self._room or (may_cut and self._room > 6):
            self.print_start(parts)


def _print_evidence(console: Console, result: Result, more: bool) -> None:
    statements: list[RenderableType] = list(_statements(result, more))
    statements = [Text(""), *statements] if statements else []
    blocks = sorted(views.blocks(result), key=lambda block: block.place != "lead")
    if more:
        for part in [*statements, *(part for block in blocks for part in _block(block, with_note=True))]:
            console.print(part)
        return
    screen = _Screen(console)
    screen.print_start(statements)
    shown = [block for block in blocks if block.place != "detail" and _block(block, with_note=False)]
    for index, block in enumerate(shown):
        screen.print_block(block, may_cut=index == 0)


def verdict_colour(result: Result) -> str:
    """Return green for a pass, yellow for a lack of evidence, and red for the rest."""
    if result.verdict in (Verdict.UNDETERMINED, Verdict.INCONCLUSIVE):
        return "yellow"
    return "red" if result.exit_code else "green"


def print_result(result: Result, out: Path | None, more: bool = False) -> None:
    """Print a result that was written to `out`. With `more`, print every finding and every table."""
    console = Console(markup=False, highlight=False, emoji=False)
    console.width = min(console.width, _WIDTH) if console.is_terminal else _WIDTH
    verdict = (str(result.verdict), f"bold {verdict_colour(result)}")
    console.print(Text.assemble(verdict, ": ", (result.headline, "bold")), soft_wrap=True)
    step = next_step(result) or (open_the_report(out) if out else None)
    if step:
        console.print(Text(f"\nNext: {step.why[0].lower()}{step.why[1:]}."), soft_wrap=True)
        console.print(Text(f"  {step.command}", "cyan"), soft_wrap=True)
    if result.command == "view":  # it judges nothing
        return
    _print_evidence(console, result, more)

    console.print(Text(f"\nEvidence: {level_in_words(result.evidence)}.", "dim"), soft_wrap=True)
    if provenance(result):
        console.print(Text(f"Ran with {provenance(result)}.", "dim"), soft_wrap=True)
    if out:
        rest = "" if more else " It has the rest, which more=true also prints."
        console.print(
            Text(f"Report: {short_path(out / 'report.html')}, with result.json beside it.{rest}"), soft_wrap=True
        )
