"""The view of `repair`: what changes, and the walk before and after."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from gkjax.core.findings.repair import conduct, does, own_loop_failure, scene_test
from gkjax.core.result import Study
from gkjax.diagnosis.repair.summary import RepairSummary, WalkRecord
from gkjax.report.blocks import BLUE, RED, Block, Listing, Plot, Table, cell, percent
from gkjax.report.highlights import Highlight, Row, first, has_failed, has_succeeded

# How many items of a list fit in one cell. The diff has them all.
_NUMBERS_SHOWN = 12
_NAMES_SHOWN = 8


def answer(study: Study[RepairSummary]) -> list[str]:
    """Give the repair, or say why there is none."""
    summary = study.summary
    before = summary.before
    after = summary.after
    if summary.status == "not_needed":
        return [f"No repair is needed: the robot {does(before)} in {before.walks} of {before.trials} trials."]
    if after:
        edits = "; ".join(edit.text for edit in summary.edits)
        now = f"{does(after)} in {after.walks} of {after.trials} fresh trials"
        if after.speed_share:
            now += f", at {after.speed_share:.0%} of the commanded speed"
        walks = f"As given, the robot {conduct(before)}. With the edit it {now}."
        if summary.status == "repaired":
            return [f"The config has a mistake, and the robot {does(after)} after this edit: {edits}.", walks]
        return [f"An edit helps, but may only make up for another fault: {edits}.", walks]
    loop = summary.own_loop
    fault = summary.scene_fault
    if fault:
        symptom = [f"As it is, {own_loop_failure(loop)}."] if loop else []
        return [f"Look at the scene: {scene_test(fault, loop)}.", *symptom]
    if loop and loop.fails:
        return [f"The robot fails under drive={loop.drive}, which your code probably uses, and no repair was found."]
    if summary.foreign_clip:
        return [f"No repair was found, and {summary.clues[0]}.", f"The robot {conduct(before)}."]
    among = f" among {summary.search.contracts} contracts" if summary.search.contracts else ""
    stopped = f" before the {summary.search.budget_s:g} s ran out" if summary.search.out_of_time else ""
    return [f"The robot {conduct(before)}, and no repair was found{among}{stopped}."]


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
    parts: list[Block] = [Table("Before and after" if summary.after else "Trials", columns, rows, _effort(summary))]
    if summary.diff is not None:
        changes = [
            [change.field, _joints(change.after), _value(change.before), _value(change.after)]
            for change in summary.changes
        ]
        table = Table("Changes", ("field", "of", "before", "after"), changes)
        parts = [Listing("The edit", summary.diff), table, *parts]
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


def before_and_after(summary: RepairSummary, rows: Sequence[Row]) -> list[Highlight]:
    """Return a trial under the given config, and the same trial under the edited one if there is any."""
    as_given = [row for row in rows if not json.loads(row["setup"]).keys() & {"changes", "params"}]
    if not summary.example:
        failure = first("The config as given", as_given, has_failed) if summary.status != "not_needed" else []
        return failure or first("The config as given", as_given, has_succeeded)
    given, edited = (trial.model_dump_json(exclude_defaults=True) for trial in summary.example)
    title = "With the edit" if summary.doubts else "Repaired"
    before = first("The config as given", rows, lambda row: row["setup"] == given)
    return before + first(title, rows, lambda row: row["setup"] == edited, is_counterpart=True)


def worth_watching(study: Study[RepairSummary]) -> list[Highlight]:
    """Show the robot before and after the repair."""
    return before_and_after(study.summary, study.trials)
