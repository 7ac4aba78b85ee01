"""What every answer has in common: a short headline, each finding once, and words for gkjax's letters."""

import itertools
import textwrap
from collections.abc import Iterable, Sequence

from gkjax.core.findings import Severity, severity_of
from gkjax.core.result import Cause, Finding, Result

MAX_HEADLINE = 200
_LEVELS = {
    "L0": "files read only",
    "L1": "seen in simulation or in a log, with no training trace to confirm the contract",
    "L2": "checked against a trace from the training simulator",
    "L3": "checked against a trace from the training simulator, dynamics included",
}
_BOUNDARIES = {"A": "the observation", "B": "the network", "C": "the actuation", "D": "the dynamics"}


def level_in_words(level: str) -> str:
    """Say what a level of evidence means, with its letter after it."""
    return f"{_LEVELS[level]} ({level})"


def boundary_in_words(boundary: str) -> str:
    """Name a boundary, with its letter after it."""
    return f"{_BOUNDARIES[boundary]} ({boundary})"


def boundaries_in_words(boundaries: Sequence[str]) -> str:
    """Name several boundaries, as in `the observation (A) and the network (B)`."""
    names = [boundary_in_words(boundary) for boundary in sorted(boundaries)]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def cause_in_words(cause: Cause) -> str:
    """Say where a mistake shows, and what it is."""
    return f"In {boundary_in_words(cause.boundary)}: {cause.message}"


def headline_and_remarks(sentences: Sequence[str]) -> tuple[str, tuple[str, ...]]:
    """Split an answer after its first sentence. One that long names make too long runs on into the remarks."""
    first, *rest = sentences
    if len(first) <= MAX_HEADLINE:
        return first, tuple(rest)
    start = textwrap.wrap(first, MAX_HEADLINE - len(" ..."), break_on_hyphens=False)[0]
    return f"{start} ...", (f"... {first[len(start) :].lstrip()}", *rest)


def merged(findings: Iterable[Finding]) -> list[Finding]:
    """Return one finding for each code, with failures first, then warnings, and then notes."""
    messages: dict[str, dict[str, None]] = {}
    for finding in findings:
        messages.setdefault(finding.code, {})[finding.message] = None
    codes = sorted(messages, key=lambda code: list(Severity).index(severity_of(code)))
    return [Finding(code, "; ".join(messages[code])) for code in codes]


def untold(finding: Finding, result: Result) -> str:
    """Return what a finding adds to the headline, the remarks and the weightier findings. That may be nothing."""
    earlier = [own.message for own in itertools.takewhile(lambda own: own != finding, result.findings)]
    told = " ".join([result.headline, *result.remarks, *earlier]).lower()
    message = finding.message
    if all(clause in told for clause in message.lower().split("; ")):
        return ""
    repeats = message.lower().startswith(f"{result.headline.lower()} ")
    return message[len(result.headline) + 1 :] if repeats else message


def provenance(result: Result) -> str:
    """Say which engine ran, where, and for how long. It is empty if nothing was simulated."""
    manifest = result.manifest
    if not manifest.get("engine"):
        return ""
    chosen = " (chosen by auto)" if manifest.get("engine_requested") == "auto" else ""
    drives = "".join(f"{own['drive']} at {own['timestep'] * 1e3:.4g} ms, " for own in manifest.get("drives", ()))
    return f"engine {manifest['engine']}{chosen} on {manifest['device']}, {drives}{manifest['wall_s']:.1f} s"
