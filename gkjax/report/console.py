"""A result on the terminal. Users' text is never read as markup."""

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from gkjax.core.result import Result
from gkjax.report import views
from gkjax.report.blocks import Listing, Table

_PIPE_WIDTH = 140
_DIFF_STYLES = {"-": "red", "+": "green"}


def _table(table: Table) -> RichTable:
    rendered = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for column in table.columns:
        rendered.add_column(Text(column), overflow="fold")
    for row in table.cells():
        rendered.add_row(*map(Text, row))
    return rendered


def provenance(result: Result) -> str:
    """Which engine ran, where, and for how long."""
    manifest = result.manifest
    if not manifest.get("engine"):
        return ""
    chosen = " (chosen by auto)" if manifest.get("engine_requested") == "auto" else ""
    drives = "".join(f"{d['drive']} at {d['timestep'] * 1e3:.4g} ms, " for d in manifest.get("drives", ()))
    return f"engine {manifest['engine']}{chosen} on {manifest['device']}, {drives}{manifest['wall_s']:.1f} s"


def print_result(result: Result) -> None:
    """The answer comes last, where the eye rests when the command ends."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    for block in views.blocks(result):
        if isinstance(block, Table) and block.place != "detail":
            console.print(Text(block.title, "bold"), _table(block), *([Text(block.note, "dim")] * bool(block.note)))
            console.print()
        elif isinstance(block, Listing) and block.text:
            lines = [Text(line, _DIFF_STYLES.get(line[:1], "")) for line in block.text.splitlines()]
            console.print(Text(block.title, "bold"), *lines, "", sep="\n", soft_wrap=True)
    for finding in result.findings:
        console.print(Text.assemble((finding.code, "yellow"), ": ", finding.message), soft_wrap=True)
    if result.findings:
        console.print()
    for cause in result.causes:
        console.print(Text.assemble((f"{cause.boundary}, {cause.pattern}", "red"), ": ", cause.message), soft_wrap=True)
    if result.causes:
        console.print()
    verdict = Text(f"{result.verdict} ({result.evidence})", "bold green" if result.exit_code == 0 else "bold red")
    console.print(Text.assemble(verdict, ": ", result.headline), soft_wrap=True)
    if line := provenance(result):
        console.print(Text(line, "dim"), soft_wrap=True)
