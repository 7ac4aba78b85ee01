"""A result on the terminal. Users' text is never read as markup."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from gkjax.core.result import Result
from gkjax.report import views
from gkjax.report.blocks import Block, Listing, Table

_PIPE_WIDTH = 140
_DIFF_STYLES = {"-": "red", "+": "green"}


def _table(table: Table) -> RichTable:
    rendered = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns:
        rendered.add_column(Text(column), overflow="fold")
    for row in table.cells():
        rendered.add_row(*map(Text, row))
    return rendered


def _print_block(console: Console, block: Block) -> None:
    if isinstance(block, Table) and block.place != "detail":
        note = [Text(block.note, "dim")] if block.note else []
        console.print(Text(block.title, "bold"), _table(block), *note)
        console.print()
    elif isinstance(block, Listing) and block.text:
        lines = [Text(line, _DIFF_STYLES.get(line[:1], "")) for line in block.text.splitlines()]
        console.print(Text(block.title, "bold"), *lines, "", sep="\n", soft_wrap=True)


def _print_labelled(console: Console, lines: list[tuple[str, str]], style: str) -> None:
    for label, message in lines:
        console.print(Text.assemble((label, style), ": ", message), soft_wrap=True)
    if lines:
        console.print()


def provenance(result: Result) -> str:
    """Say which engine ran, where, and for how long. It is empty if nothing was simulated."""
    manifest = result.manifest
    if not manifest.get("engine"):
        return ""
    chosen = " (chosen by auto)" if manifest.get("engine_requested") == "auto" else ""
    drives = "".join(f"{own['drive']} at {own['timestep'] * 1e3:.4g} ms, " for own in manifest.get("drives", ()))
    return f"engine {manifest['engine']}{chosen} on {manifest['device']}, {drives}{manifest['wall_s']:.1f} s"


def print_result(result: Result) -> None:
    """Print the tables, the findings and the answer. The answer comes last, where the eye rests."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    for block in views.blocks(result):
        _print_block(console, block)
    _print_labelled(console, [(finding.code, finding.message) for finding in result.findings], "yellow")
    _print_labelled(console, [(f"{own.boundary}, {own.pattern}", own.message) for own in result.causes], "red")
    verdict = Text(f"{result.verdict} ({result.evidence})", "bold green" if result.exit_code == 0 else "bold red")
    console.print(Text.assemble(verdict, ": ", result.headline), soft_wrap=True)
    origin = provenance(result)
    if origin:
        console.print(Text(origin, "dim"), soft_wrap=True)
