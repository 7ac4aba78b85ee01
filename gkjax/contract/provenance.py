"""Saying what a contract leaves to assumption."""

from gkjax.contract.model import DEFAULT_DRIVE, Contract, Source
from gkjax.core.result import Finding

_STAND_INS = {"drive": f"{DEFAULT_DRIVE} is used", "effort_limit": "the scene's are used"}
# Defaults that nobody needs telling of: a file that is silent on these has no use for them.
_PLAIN = (".joints", ".velocity_joints", "keyframe", ".columns", ".phases", ".interleaved")
_PHRASES = {
    Source.UNKNOWN: "no file states",
    Source.DEFAULT: "left at their defaults:",
    Source.PRESET: "taken from the preset:",
    Source.INFERRED: "inferred:",
    Source.CONFLICTING: "sources disagree on",
}


def _label(contract: Contract, path: str) -> str:
    source, parts = contract.sources[path], path.split(".")
    if parts[0] == "terms" and all(contract.sources.get(f"terms.{t}.{parts[2]}") == source for t in contract.terms):
        return f"terms.*.{parts[2]}"
    if parts[0] == "training":
        return "the training world"
    if path == "imu" and source == Source.DEFAULT:
        return "imu (the floating base)"
    return f"{path} ({_STAND_INS[path]})" if source == Source.UNKNOWN and path in _STAND_INS else path


def remarks(contract: Contract) -> list[Finding]:
    """What a source states that the contract does not follow."""
    findings = [Finding("SOURCES_CONFLICT", f"{field}: {text}") for field, text in contract.conflicts.items()]
    return findings + [Finding("NOT_APPLIED", note) for note in contract.notes]


def assumptions(contract: Contract) -> list[Finding]:
    """One `CONTROLLER_ASSUMED` finding that lists every field which no file or user states."""
    sentences = []
    for source, phrase in _PHRASES.items():
        paths = [path for path, stated in contract.sources.items() if stated == source]
        labels = dict.fromkeys(_label(contract, p) for p in paths if source != Source.DEFAULT or not p.endswith(_PLAIN))
        if labels:
            sentences.append(f"{phrase} {', '.join(labels)}")
    findings = [Finding("CONTROLLER_ASSUMED", "; ".join(sentences))] if sentences else []
    findings += remarks(contract)
    if contract.sources["joints"] == Source.UNKNOWN:
        findings.append(
            Finding("JOINTS_UNNAMED", "the config holds no joint names; add scene=PATH, or robot= for SDK slots")
        )
    return findings
