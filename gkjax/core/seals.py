"""A checksum that a report carries of itself, which shows whether it was edited. It is no signature."""

import hashlib
import re

SEAL = "gkjax-sha256:"  # a text holds this once, and `sealed` puts the checksum after it
_CHECKSUM = re.compile(rb"gkjax-sha256:([0-9a-f]{64})")


def sealed(text: str) -> str:
    """Return a report with the checksum of the rest of it after its last `SEAL`."""
    before, _, after = text.rpartition(SEAL)
    return before + SEAL + hashlib.sha256(text.encode()).hexdigest() + after


def is_as_sealed(content: bytes) -> bool | None:
    """Say whether a report is as it was written, or return None if it has no checksum."""
    seals = list(_CHECKSUM.finditer(content))
    if not seals:
        return None
    start, end = seals[-1].span(1)
    return hashlib.sha256(content[:start] + content[end:]).hexdigest().encode() == seals[-1][1]
