"""What gkjax keeps on this machine: the sets that `fetch` downloaded, and the adversaries in the zoo."""

from typing import TYPE_CHECKING, Any

from gkjax.core.result import Study
from gkjax.report.blocks import Block, Table

if TYPE_CHECKING:  # the zoo imports JAX, which `fetch` does not need
    from gkjax.release.attacks.zoo import ZooEntry, ZooListing


def answer(study: Study[Any]) -> list[str]:
    """Say which sets are present, or how many entries the zoo has and how many were removed."""
    if study.command == "fetch":
        return [f"{', '.join(study.summary.sets)}: every file is present and matches its hash."]
    listing: ZooListing = study.summary
    removed = f", after {len(listing.removed)} were removed" if listing.pruned else ""
    return [f"The zoo has {len(listing.entries)} entries{removed}.", f"It is kept in {listing.root}."]


def _row(entry: "ZooEntry") -> list[Any]:
    from gkjax.release.attacks.budget import budget_text

    cells: list[Any] = [None] * 4
    about = entry.about
    if about:
        cells = [about["arena"], about["victim"], budget_text(about["budgets"]), about["training"]["steps"]]
    return [entry.file, entry.status, *cells, entry.used]


def blocks(study: Study[Any]) -> list[Block]:
    """List each set's folder, or the zoo's entries and then those that were removed."""
    if study.command == "fetch":
        return [Table("Sets", ("set", "folder"), list(study.summary.sets.items()))]
    listing: ZooListing = study.summary
    columns = ("file", "status", "task", "victim", "budget", "steps", "last used")
    tables = {"Entries": listing.entries, "Removed": listing.removed}
    return [Table(title, columns, [_row(entry) for entry in entries]) for title, entries in tables.items() if entries]
