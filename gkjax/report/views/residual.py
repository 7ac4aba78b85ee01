"""The residual against its floor, and the parameters that were fitted."""

from collections.abc import Mapping
from typing import Any

from gkjax.core.names import bare
from gkjax.core.result import Result
from gkjax.report.blocks import Block, Table, percent

_FIT_NOTE = (
    "Fitted from the trace alone, and no part of the verdict. Armature is not told from a link's own inertia about "
    "the joint, nor damping from an error in kd."
)


def _levels(residual: Mapping[str, Any]) -> Table:
    rows: list[list[Any]] = [[f"root {name}", "all", None, level] for name, level in residual["root"].items()]
    for chain in residual["chains"]:
        name = " to ".join(dict.fromkeys(bare(chain["joints"][end]) for end in (0, -1)))
        rows += [[name, kind, bare(chain[kind]["joint"]), chain[kind]] for kind in ("clean", "loaded")]
    cells = [
        [*row[:3], *(row[3][key] for key in ("rms", "floor", "above"))] for row in rows if row[3]["rms"] is not None
    ]
    note = (
        f"N for the root force, else N m, over {residual['rows']} steps of {residual['timestep'] * 1e3:.4g} ms under "
        f"{residual['drive']}. Clean rows have no contact below the joint. Above is over 3 times the floor."
    )
    return Table("Residual", ("part", "rows", "worst joint", "rms", "floor", "above"), cells, note)


def residual_blocks(residual: Mapping[str, Any]) -> list[Block]:
    parts: list[Block] = [_levels(residual)]
    if (fits := residual["fits"]) and (differing := [fit for fit in fits["parameters"] if fit["differs"]]):
        keys = ("parameter", "element", "scene", "trace", "excess", "ci95")
        note = f"{_FIT_NOTE} The fit explains {percent(fits['explained']) or 'none'} of what no contact could."
        rows = [[fit[key] for key in keys] for fit in differing]
        parts.append(
            Table("Fitted parameters that differ", (*keys[:4], "scene less trace", "95% interval"), rows, note)
        )
    return parts


def blocks(result: Result) -> list[Block]:
    return residual_blocks(result.summary["residual"])
