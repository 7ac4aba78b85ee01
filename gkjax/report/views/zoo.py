"""The zoo's entries, and those that were removed from it."""

from typing import Any

from gkjax.core.result import Study
from gkjax.release.attacks.budget import budget_text
from gkjax.release.attacks.zoo import ZooEntry, ZooListing
from gkjax.report.blocks import Block, Table


def headline(study: Study[ZooListing]) -> str:
    """Say how many entries there are, and how many were removed."""
    listing = study.summary
    removed = f"Removed {len(listing.removed)}. " if listing.pruned else ""
    return f"{removed}Entries in {listing.root}: {len(listing.entries)}."


def _row(entry: ZooEntry) -> list[Any]:
    cells: list[Any] = [None] * 4
    about = entry.about
    if about:
        cells = [about["arena"], about["victim"], budget_text(about["budgets"]), about["training"]["steps"]]
    return [entry.file, entry.status, *cells, entry.used]


def blocks(study: Study[ZooListing]) -> list[Block]:
    """List the entries that are kept, and then those that were removed."""
    columns = ("file", "status", "task", "victim", "budget", "steps", "last used")
    tables = {"Entries": study.summary.entries, "Removed": study.summary.removed}
    return [Table(title, columns, [_row(entry) for entry in entries]) for title, entries in tables.items() if entries]
