"""Findings about a contract: what it assumes, and what its sources state that it does not follow."""

from collections.abc import Mapping, Sequence

from gkjax.core.findings import FindingKind, Severity

# How each source of an assumed value is introduced, in the order in which the finding lists them.
_ASSUMED_BY_SOURCE = {
    "unknown": "no file states",
    "default": "left at their defaults:",
    "preset": "taken from the preset:",
    "inferred": "inferred:",
    "conflicting": "sources disagree on",
}


def _assumed_fields(fields: Mapping[str, Sequence[str]]) -> str:
    """List the assumed fields, which are given by the name of their source."""
    sentences = []
    for source, phrase in _ASSUMED_BY_SOURCE.items():
        if fields.get(source):
            sentences.append(f"{phrase} {', '.join(fields[source])}")
    return "; ".join(sentences)


CONTROLLER_ASSUMED = FindingKind(
    code="CONTROLLER_ASSUMED",
    severity=Severity.NOTE,
    meaning="Some fields of the contract are stated by no file and by no key, so gkjax filled them in.",
    wording=_assumed_fields,
    next_step="Check the listed fields against your own controller, and give any that differ with set.FIELD=VALUE.",
)

SOURCES_CONFLICT = FindingKind(
    code="SOURCES_CONFLICT",
    severity=Severity.WARNING,
    meaning="Two sources of the contract, such as a config and the policy's metadata, give a field different values.",
    wording="{field}: {difference}",
    next_step="Correct the file that is out of date, or settle the field with set.FIELD=VALUE.",
)

NOT_APPLIED = FindingKind(
    code="NOT_APPLIED",
    severity=Severity.WARNING,
    meaning="A config states something that the contract does not follow.",
    wording="{note}",
    next_step="If it changes what the policy observes or what the motors get, give its effect with set.FIELD=VALUE.",
)

JOINTS_UNNAMED = FindingKind(
    code="JOINTS_UNNAMED",
    severity=Severity.NOTE,
    meaning="The config lists its joints by number, and nothing that was given names them.",
    wording="the config holds no joint names; add scene=PATH, or robot= for SDK slots",
    next_step="Give the robot's scene with scene=PATH, or its table of SDK slots with robot=NAME.",
)
FILES_PICKED = FindingKind(
    "FILES_PICKED",
    Severity.WARNING,
    "gkjax chose some of the three files itself.",
    "the policy is {policy}, the config {contract}, and the scene {scene}",
    "If one is not the file that you meant, give it as policy=, contract= or scene=.",
)
