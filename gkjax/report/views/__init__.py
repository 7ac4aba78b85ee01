"""One module for each command, named after it, whose `blocks(result)` lays its result out."""

import dataclasses
import importlib

from gkjax.report.blocks import Block
from gkjax.result import Result


def blocks(result: Result) -> list[Block]:
    if not result.summary:  # a refusal
        return []
    return list(importlib.import_module(f"{__name__}.{result.command}").blocks(result))


def of_part(whole: Result, name: str) -> list[Block]:
    """The blocks of one study in a result that joins several."""
    rows = [row for row in whole.trials if row["study"] == name]
    return blocks(dataclasses.replace(whole, command=name, summary=whole.summary[name], trials=rows))
