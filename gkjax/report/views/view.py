"""The view of `view`, which judges nothing."""

from typing import Any

from gkjax.core.result import Study
from gkjax.report.blocks import Block


def answer(study: Study[Any]) -> list[str]:
    """Say what was shown."""
    return [f"The viewer showed {study.summary.shown}, and judged nothing."]


def blocks(study: Study[Any]) -> list[Block]:
    """Return nothing, since all was in the viewer."""
    return []
