"""A requested task on the target, and whether the source fails it in the same way."""

from collections.abc import Mapping, Sequence
from typing import Any

from gkjax.core.result import Result
from gkjax.diagnosis.transfer.nominal import DECISIVE


def _shared(own: Mapping[str, Any], theirs: Mapping[str, Any]) -> bool:
    return bool(own["kind"] in theirs["kinds"] and own["failed"] - theirs["failed"] < DECISIVE)


def _common(segments: Sequence[Mapping[str, Any]], index: int) -> bool:
    return bool(segments[index]["failed"] >= min(DECISIVE, max(segment["failed"] for segment in segments)))


def fails_alike(target: Result, source: Result) -> bool:
    """Each segment that the target often fails, or fails most, the source fails in that way and about as often."""
    own, theirs = target.summary["segments"], source.summary["segments"]
    if target.verdict != source.verdict or target.summary["falls"] - source.summary["falls"] >= DECISIVE:
        return False
    return all(_shared(own[i], theirs[i]) for i in range(len(own)) if own[i]["failed"] and _common(own, i))
