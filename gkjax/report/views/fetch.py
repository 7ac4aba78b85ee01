"""Where the fetched sets are."""

from gkjax.report.blocks import Block, Table
from gkjax.result import Result


def blocks(result: Result) -> list[Block]:
    return [Table("Sets", ("set", "folder"), list(result.summary["sets"].items()))]
