"""The studies of a demo, one after the other."""

import dataclasses

from gkjax.report import views
from gkjax.report.blocks import Block
from gkjax.result import Result


def blocks(result: Result) -> list[Block]:
    parts = [
        dataclasses.replace(
            result, command=name, summary=summary, trials=[r for r in result.trials if r["study"] == name]
        )
        for name, summary in result.summary.items()
    ]
    return [block for part in parts for block in views.blocks(part)]
