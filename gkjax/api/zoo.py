"""The command that looks after the cached adversaries."""

from pathlib import Path
from typing import Annotated, Literal, Unpack

from pydantic import Field

from gkjax.api.command import command
from gkjax.api.keys import OutputKeys, PathKey
from gkjax.core.errors import InvalidInput
from gkjax.core.result import Finding, Result, Verdict
from gkjax.core.schema import NonNegative


@command
def zoo(
    action: Annotated[Literal["list", "prune"], Field(description="list or prune; the word alone will do")] = "list",
    *,
    root: Annotated[PathKey | None, Field(description="a battery's zoo_root; else the zoo in the cache")] = None,
    days: Annotated[
        NonNegative | None, Field(description="also prune what was not used for so long; 0 for all")
    ] = None,
    **keys: Unpack[OutputKeys],
) -> Result:
    """Which adversaries are cached? `zoo prune` removes the damaged ones, and with days= the idle ones."""
    from gkjax.release.attacks.zoo import Zoo

    if action == "list" and days is not None:
        raise InvalidInput("days: is for zoo prune; remove it")
    if root and not Path(root).exists():
        raise InvalidInput(f"{root}: root: folder not found; check the path")
    kept = Zoo(Path(root) if root else None)
    removed, entries = kept.prune(days) if action == "prune" else [], kept.entries()
    damaged = [entry for entry in entries if entry["status"] == "damaged"]
    findings = [Finding("ZOO_ENTRY_DAMAGED", f"{e['file']}: {e['problem']}; zoo prune removes it") for e in damaged]
    headline = f"Removed {len(removed)}. " * (action == "prune") + f"Entries in {kept.root}: {len(entries)}."
    summary = {"root": str(kept.root), "entries": entries, "removed": removed}
    return Result("zoo", Verdict.PASS, headline, "L0", summary, findings)
