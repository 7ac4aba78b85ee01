"""report.html: one file that needs no network and runs no script."""

import base64
import io
import warnings
from pathlib import Path

import jinja2

from gkjax.core.result import Result
from gkjax.report import views
from gkjax.report.blocks import Plot
from gkjax.report.console import provenance

# These findings are listed apart, under "What was assumed".
_ASSUMED = ("CONTROLLER_ASSUMED", "SCENE_LOWERED", "STEP_CHANGED", "CONTRACT_NOT_EXCLUDED", "JOINTS_UNNAMED")
_LEVELS = {
    "L0": "the files were read, and nothing was run",
    "L1": "behavior was observed, with no independent trace to check it against",
    "L2": "the pipeline conforms to a trace from another simulator",
    "L3": "the pipeline and the dynamics match a trace from another simulator",
}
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


def _picture(plot: Plot) -> str:
    """Return a plot as a data URI. Inside an <img>, no label can act as markup."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # the browser supplies the fonts
        figure = Figure(figsize=plot.size, layout="constrained")
        plot.draw(figure)
        svg = io.BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode()


def render_html(result: Result) -> str:
    """Return the whole report: the answer, the findings, every table and plot, and what was assumed."""
    blocks = [(block, _picture(block) if isinstance(block, Plot) else None) for block in views.blocks(result)]
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    environment = jinja2.Environment(loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.get_template("report.html.j2").render(
        result=result,
        level=_LEVELS[result.evidence],
        provenance=provenance(result),
        blocks=blocks,
        findings=[finding for finding in result.findings if finding.code not in _ASSUMED],
        assumed=[finding for finding in result.findings if finding.code in _ASSUMED],
    )
