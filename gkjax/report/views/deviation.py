"""A deployment against training. Joints that deviate alike share a row."""

from typing import Any

from gkjax.core.result import Result
from gkjax.report.blocks import BLUE, Block, Plot, Table


def _errors(errors: dict[str, dict[str, float]]) -> Plot:
    def draw(figure: Any) -> None:
        panel = figure.subplots()
        panel.barh(list(errors), [error["max"] for error in errors.values()], color=BLUE)
        panel.invert_yaxis()
        panel.set_xlabel("largest difference in the target, rad")

    return Plot("Effect on the targets", draw, (9, 1 + 0.17 * len(errors)), "For the actions in the trace.")


def blocks(result: Result) -> list[Block]:
    groups: dict[tuple[Any, ...], list[str]] = {}
    for row in result.summary["deviations"]:
        change = None if row["change"] is None else f"{row['change']:+.2%}"
        key = (row["field"], f"{row['deployed']:.4g}", f"{row['trained']:.4g}", change, row["status"])
        groups.setdefault(key, []).append(row["column"])
    columns = ("field", "deployed", "trained", "change", "status", "joints")
    parts: list[Block] = [Table("Deviations", columns, [[*key, names] for key, names in groups.items()])] * bool(groups)
    errors = result.summary["target_error_rad"]
    return [*parts, _errors(errors)] if errors and any(error["max"] for error in errors.values()) else parts
