"""The zoo's entries, or those that were removed from it."""

from collections.abc import Mapping
from typing import Any

from gkjax.core.result import Result
from gkjax.release.attacks.budget import budget_text
from gkjax.report.blocks import Block, Table


def _row(entry: Mapping[str, Any]) -> list[Any]:
    about: list[Any] = [None] * 4
    if entry["status"] == "ok":
        about = [entry["arena"], entry["victim"], budget_text(entry["budgets"]), entry["training"]["steps"]]
    return [entry["file"], entry["status"], *about, entry["used"]]


def blocks(result: Result) -> list[Block]:
    columns = ("file", "status", "task", "victim", "budget", "steps", "last used")
    tables = (("Entries", result.summary["entries"]), ("Removed", result.summary["removed"]))
    return [Table(title, columns, [_row(entry) for entry in entries]) for title, entries in tables if entries]
