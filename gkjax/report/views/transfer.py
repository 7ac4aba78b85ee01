"""What `verify` shows of a target scene: the residual, the nominal run, the counterfactual and the task."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from gkjax.envs.legged.judge import describe
from gkjax.report.blocks import Block, Table
from gkjax.report.views.residual import residual_blocks
from gkjax.report.views.task import segment_table

_MAX_CHANGES = 24


def _nominal(nominal: Mapping[str, Any]) -> Table:
    sides = [side for side in ("target", "source") if nominal[side]]

    def failures(side: str, index: int) -> list[str]:
        return [f"{f['kind']} ({f['seeds']})" for f in nominal[side]["first_failures"] if f["segment"] == index]

    rows = [
        [
            f"{s['start_s']:g} to {s['end_s']:g}",
            describe(s["command"]),
            s["judged"],
            *(failures(side, i) for side in sides),
        ]
        for i, s in enumerate(nominal["segments"])
    ]
    note = (
        f"{nominal['target']['trials']} seeds, of which the target loses {nominal['lost']} to the "
        f"{nominal['reference']} (p = {nominal['p']:.2g}). A fall counts in any segment."
    )
    return Table("Nominal run", ("time, s", "command", "judged", *(f"{s} first fails" for s in sides)), rows, note)


def _counterfactual(found: Mapping[str, Any]) -> list[Block]:
    rows = [[a["groups"], f"{a['lost']}/{a['seeds']}", a["p"], a["changes"], a["restores"]] for a in found["attempts"]]
    columns = ("taken from the source", "seeds still lost", "p, after Holm", "changes", "restores")
    parts: list[Block] = [Table("Counterfactual", columns, rows)] if rows else []
    if remedy := found["remedy"]:
        keys, changes = ("element", "field", "target", "source"), remedy["changes"]
        note = f"The first {_MAX_CHANGES} of {len(changes)}." * (len(changes) > _MAX_CHANGES)
        parts.append(Table("Smallest change", keys, [[c[key] for key in keys] for c in changes[:_MAX_CHANGES]], note))
    return parts


def transfer_blocks(summary: Mapping[str, Any]) -> list[Block]:
    parts = residual_blocks(summary["residual"]) if summary["residual"] else []
    if summary["models"] and (counts := Counter(d["group"] for d in summary["models"]["differences"])):
        parts.append(Table("Target against source", ("group", "values that differ"), list(counts.items())))
    parts.append(_nominal(summary["nominal"]))
    if summary["counterfactual"]:
        parts += _counterfactual(summary["counterfactual"])
    task = summary["task"] or {}
    return parts + [segment_table(f"Task on the {side}", task[side]) for side in ("target", "source") if side in task]
