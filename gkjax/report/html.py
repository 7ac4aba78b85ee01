"""report.html: one file that needs no network and runs no script."""

import base64
import dataclasses
import html
import io
import warnings
from collections import Counter
from pathlib import Path

import jinja2

from gkjax.core.findings import Severity, next_step_of, severity_of
from gkjax.core.result import Finding, Result
from gkjax.report import views
from gkjax.report.blocks import Block, Plot
from gkjax.report.console import verdict_colour
from gkjax.report.next_step import next_step
from gkjax.report.wording import cause_in_words, level_in_words, provenance, untold

_OWN_TITLES = (
    "Causes",
    "What was found, step by step",
    "Findings",
    "Notes, and what was assumed",
    "Inputs, keys and versions",
)
_REMARKS_ON_TOP = 2
_STYLE = {
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 10,
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "gkjax",
    "text.parse_math": False,
}


def _data_uri(svg: str) -> str:
    """Return an SVG file as the source of an <img>, inside which no label can act as markup."""
    return "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()


def _drawn(plot: Plot) -> str:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser supplies the fonts
        figure = Figure(figsize=plot.size, layout="constrained")
        plot.draw(figure)
        svg = io.StringIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return svg.getvalue()


def _titled_apart(blocks: list[Block]) -> list[Block]:
    """Return the blocks with a number after any title that has been used already."""
    uses = Counter(_OWN_TITLES)
    titled = []
    for block in blocks:
        uses[block.title] += 1
        count = uses[block.title]
        titled.append(dataclasses.replace(block, title=f"{block.title} ({count})") if count > 1 else block)
    return titled


def _advice(finding: Finding, result: Result) -> str:
    """Return the catalogue's next step for a finding, unless its message gives one or the command has taken it."""
    step = next_step_of(finding.code)
    is_taken = result.command == "doctor" and "gkjax repair" in step
    return "" if is_taken or "next, " in finding.message.lower() else step


def render_html(result: Result) -> str:
    """Return the whole report: the answer, the robot, the findings, and every table and plot."""
    blocks = [(own, _drawn(own) if isinstance(own, Plot) else None) for own in _titled_apart(views.blocks(result))]
    findings = [
        (own, severity_of(own.code), untold(own, result) or "See above", _advice(own, result))
        for own in result.findings
    ]
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters["data_uri"] = _data_uri
    return environment.get_template("report.html.j2").render(
        result=result,
        colour=verdict_colour(result),
        level=level_in_words(result.evidence),
        step=next_step(result),
        steps=result.remarks if len(result.remarks) > _REMARKS_ON_TOP else (),
        pictures=result._pictures,
        causes=[cause_in_words(cause).removesuffix(".") for cause in result.causes],
        findings=[own for own in findings if own[1] != Severity.NOTE],
        notes=[own for own in findings if own[1] == Severity.NOTE],
        blocks=blocks,
        provenance=provenance(result),
    )


def for_a_notebook(result: Result) -> str:
    """Return the report in a frame, so that its styles do not touch the notebook's."""
    page = html.escape(render_html(result))
    return f'<iframe sandbox srcdoc="{page}" style="width:100%;height:760px;border:0;resize:vertical"></iframe>'
