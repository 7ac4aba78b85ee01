"""Where the fetched sets are."""

from gkjax.core.result import Result
from gkjax.report.blocks import Block, Table


def blocks(result: Result) -> list[Block]:
    return [Table("Sets", ("set", "folder"), list(result.summary["sets"].items()))]
