"""Telling the user what a contract leaves to assumption, and what its sources state that it does not follow."""

from gkjax.contract.model import DEFAULT_DRIVE, Contract, Source, split_term_path
from gkjax.core.findings.contract import CONTROLLER_ASSUMED, JOINTS_UNNAMED, NOT_APPLIED, SOURCES_CONFLICT
from gkjax.core.result import Finding

# What gkjax runs with where a field is unknown.
_FALLBACKS = {"drive": f"{DEFAULT_DRIVE} is used", "effort_limit": "the scene's are used"}
# The endings of fields whose defaults are not worth reporting: a file that is silent on these has no use for them.
_UNREMARKABLE_DEFAULTS = (".joints", ".velocity_joints", "keyframe", ".columns", ".phases", ".interleaved", ".ahead")


def _label(contract: Contract, path: str) -> str:
    """Return how an assumed field is listed. Fields that are assumed together share one label."""
    source = contract.sources[path]
    term, key = split_term_path(path)
    if term is not None and all(contract.sources.get(f"terms.{name}.{key}") == source for name in contract.terms):
        return f"terms.*.{key}"
    if path.startswith("training."):
        return "the training world"
    if path == "imu" and source == Source.DEFAULT:
        return "imu (the floating base)"
    if source == Source.UNKNOWN and path in _FALLBACKS:
        return f"{path} ({_FALLBACKS[path]})"
    return path


def _assumed_fields(contract: Contract) -> dict[str, list[str]]:
    """Return the labels of the assumed fields, by their source."""
    labels_by_source: dict[str, list[str]] = {}
    for path, source in contract.sources.items():
        is_unremarkable = source == Source.DEFAULT and path.endswith(_UNREMARKABLE_DEFAULTS)
        is_told_with_the_clip = path.startswith("motion.") and source != Source.CONFLICTING
        has_no_use = path.startswith("commands.") and contract.motion is not None
        if not source.assumed or is_unremarkable or is_told_with_the_clip or has_no_use:
            continue
        labels = labels_by_source.setdefault(source, [])
        label = _label(contract, path)
        if label not in labels:
            labels.append(label)
    return labels_by_source


def remarks(contract: Contract) -> list[Finding]:
    """Return a finding for each thing that a source states and that the contract does not follow."""
    findings = [SOURCES_CONFLICT(field=field, difference=text) for field, text in contract.conflicts.items()]
    findings += [NOT_APPLIED(note=note) for note in contract.notes]
    return findings


def assumptions(contract: Contract) -> list[Finding]:
    """Return every finding about a contract.

    The first lists the fields that no file and no user states. Those of `remarks` follow, and last comes one for
    joints that have no names.
    """
    findings = []
    assumed = _assumed_fields(contract)
    if assumed:
        findings.append(CONTROLLER_ASSUMED(fields=assumed))
    findings += remarks(contract)
    if contract.sources["joints"] == Source.UNKNOWN:
        findings.append(JOINTS_UNNAMED())
    return findings
