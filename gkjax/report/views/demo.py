"""The studies of a demo, one after the other."""

from gkjax.core.result import Result
from gkjax.report import views
from gkjax.report.blocks import Block


def blocks(result: Result) -> list[Block]:
    return [block for name in result.summary for block in views.of_part(result, name)]
