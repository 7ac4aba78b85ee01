"""A repair: what changes, and the walk before and after."""

from collections.abc import Mapping
from typing import Any

from gkjax.core.result import Result
from gkjax.report.blocks import BLUE, RED, Block, Listing, Plot, Table, cell, percent

_SHOWN = 6  # joints in one cell; the diff has them all


def _value(value: Any) -> str:
    if isinstance(value, Mapping) and len(set(map(str, value.values()))) == 1:
        return cell(next(iter(value.values())))
    items = list(value.values()) if isinstance(value, Mapping) else value
    if not isinstance(items, list | tuple):
        return cell(items)
    numbers = not isinstance(items[0], str)
    return (
        cell(items[0])
        if numbers and len(set(map(str, items))) == 1
        else _some(items, 2 * _SHOWN if numbers else _SHOWN + 2)
    )


def _some(items: Any, shown: int = _SHOWN) -> str:
    return cell(list(items)[:shown]) + ", ..." * (len(items) > shown)


def _joints(value: Any) -> str:
    if not isinstance(value, Mapping):
        return ""
    return cell(list(value)) if len(value) <= 3 else f"{len(value)} joints"


def _speeds(records: dict[str, Any]) -> Plot:
    def draw(figure: Any) -> None:
        panel = figure.subplots()
        panel.axline((0, 0), slope=1, color="black", linestyle="--", linewidth=1)
        for (name, record), colour in zip(records.items(), (RED, BLUE)):
            walked = [pair for pair in record["speeds"] if pair[1] is not None]
            fell = [wanted for wanted, speed in record["speeds"] if speed is None]
            panel.scatter([a for a, _ in walked], [b for _, b in walked], color=colour, label=name)
            panel.scatter(fell, [0] * len(fell), color=colour, marker="x")
        panel.set(xlabel="commanded vx, m/s", ylabel="achieved vx, m/s")
        panel.legend()

    return Plot("Speed", draw, (6, 3.2), "A cross is a fall.")


def blocks(result: Result) -> list[Block]:
    summary = result.summary
    records = {name: summary[key] for name, key in (("as given", "before"), ("repaired", "after")) if summary[key]}
    rows = [[name, r["trials"], r["falls"], r["walks"], percent(r["speed_share"])] for name, r in records.items()]
    note = "Contracts tried: {contracts}. Most edits in one: {most_edits}.".format(**summary["search"])
    if proof := summary["confirmation"]:
        note += " On fresh seeds the repair did better in {wins} trials and worse in {losses}".format(**proof)
        note += f" (sign test, p = {proof['p_value']:.1g})."
    columns = ("contract", "trials", "falls", "walks", "of the commanded speed")
    parts: list[Block] = [Table("Trials", columns, rows, note if summary["search"]["contracts"] else "")]
    if summary["changes"]:
        changes = [
            [c["field"], _joints(c["after"]), _value(c["before"]), _value(c["after"])] for c in summary["changes"]
        ]
        parts += [Table("Changes", ("field", "of", "before", "after"), changes), Listing("Diff", summary["diff"])]
    return [*parts, _speeds(records)]
