"""The view of `repair`: what changes, and the walk before and after."""

from collections.abc import Mapping, Sequence
from typing import Any

from gkjax.core.findings.repair import conduct, does, own_loop_failure, scene_test
from gkjax.core.result import Study
from gkjax.diagnosis.repair.summary import RepairSummary, WalkRecord
from gkjax.report.blocks import BLUE, RED, Block, Listing, Plot, Table, cell, percent

# How many items of a list fit in one cell. The diff has them all.
_NUMBERS_SHOWN = 12
_NAMES_SHOWN = 8


def headline(study: Study[RepairSummary]) -> str:
    """Give the repair, or say why there is none."""
    summary = study.summary
    before = summary.before
    after = summary.after
    if summary.status == "not_needed":
        return f"No repair is needed: the robot {does(before)} in {before.walks} of {before.trials} trials."
    if after:
        edits = "; ".join(edit.text for edit in summary.edits)
        now = f"{does(after)} in {after.walks} of {after.trials} fresh trials"
        if after.speed_share:
            now += f", at {after.speed_share:.0%} of the commanded speed"
        walks = f"As given, the robot {conduct(before)}. With the edit it {now}."
        if summary.status == "repaired":
            return f"Repaired: {edits}. {walks}"
        return f"An edit helps, but may only compensate: {edits}. {walks} The doubt: {'; '.join(summary.doubts)}."
    loop = summary.own_loop
    fault = summary.scene_fault
    if fault:
        symptom = f" As it is, {own_loop_failure(loop)}." if loop else ""
        return f"Look at the scene: {scene_test(fault, loop)}.{symptom}"
    if loop and loop.fails:
        return f"No repair found: {own_loop_failure(loop)}."
    if summary.foreign_clip:
        return f"No repair found, and {summary.clues[0]}. The robot {conduct(before)}."
    among = f" among {summary.search.contracts} contracts" if summary.search.contracts else ""
    stopped = f", before the {summary.search.budget_s:g} s ran out" if summary.search.out_of_time else ""
    return f"No repair found{among}{stopped}. The robot {conduct(before)}."


def blocks(study: Study[RepairSummary]) -> list[Block]:
    """Return the walks before and after, the changes with their diff, and a plot of the speeds."""
    summary = study.summary
    records = {"as given": summary.before}
    if summary.after:
        records["edited" if summary.doubts else "repaired"] = summary.after
    rows = [[name, each.trials, each.falls, each.walks, percent(each.speed_share)] for name, each in records.items()]
    columns: Sequence[str] = ("contract", "trials", "falls", does(summary.before), "of the commanded speed")
    if summary.before.tracks:
        columns = columns[:-1]
        rows = [row[:-1] for row in rows]
    parts: list[Block] = [Table("Trials", columns, rows, _effort(summary))]
    if summary.diff is not None:
        changes = [
            [change.field, _joints(change.after), _value(change.before), _value(change.after)]
            for change in summary.changes
        ]
        parts += [Table("Changes", ("field", "of", "before", "after"), changes), Listing("Diff", summary.diff)]
    return parts if summary.before.tracks else [*parts, _speed_plot(records)]


def _effort(summary: RepairSummary) -> str:
    if not summary.search.contracts:
        return ""
    note = f"Contracts tried: {summary.search.contracts}. Most edits in one: {summary.search.most_edits}."
    proof = summary.confirmation
    if proof:
        note += f" On fresh seeds the edit did better in {proof.wins} trials and worse in {proof.losses}"
        note += f" (sign test, p = {proof.p_value:.1g})."
    return note


def _value(value: Any) -> str:
    """Fit a field's value into a cell. A list of equal numbers is shown as one."""
    items = list(value.values()) if isinstance(value, Mapping) else value
    if not isinstance(items, list | tuple):
        return cell(items)
    if isinstance(items[0], str):
        return _first(items, _NAMES_SHOWN)
    return cell(items[0]) if len(set(map(str, items))) == 1 else _first(items, _NUMBERS_SHOWN)


def _first(items: Sequence[Any], shown: int) -> str:
    return cell(list(items)[:shown]) + (", ..." if len(items) > shown else "")


def _joints(value: Any) -> str:
    if not isinstance(value, Mapping):
        return ""
    return cell(list(value)) if len(value) <= 3 else f"{len(value)} joints"


def _speed_plot(records: Mapping[str, WalkRecord]) -> Plot:
    def draw(figure: Any) -> None:
        panel = figure.subplots()
        panel.axline((0, 0), slope=1, color="black", linestyle="--", linewidth=1)
        for (name, record), colour in zip(records.items(), (RED, BLUE)):
            walked = [(wanted, speed) for wanted, speed in record.speeds if speed is not None]
            fell = [wanted for wanted, speed in record.speeds if speed is None]
            panel.scatter([wanted for wanted, _ in walked], [speed for _, speed in walked], color=colour, label=name)
            panel.scatter(fell, [0] * len(fell), color=colour, marker="x")
        panel.set(xlabel="commanded vx, m/s", ylabel="achieved vx, m/s")
        panel.legend()

    return Plot("Speed", draw, (6, 3.2), "A cross is a fall.")
