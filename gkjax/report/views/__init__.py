"""One module for each command, named after it, whose `blocks(result)` lays its result out."""

import importlib

from gkjax.report.blocks import Block
from gkjax.result import Result


def blocks(result: Result) -> list[Block]:
    if not result.summary:  # a refusal
        return []
    return list(importlib.import_module(f"{__name__}.{result.command}").blocks(result))
