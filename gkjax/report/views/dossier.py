"""The view of `dossier`: each requirement with its evidence, the exhibits, and what is assumed or untested."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from gkjax.core.result import Study, Verdict
from gkjax.release.dossier import CheckEvidence, DossierSummary
from gkjax.report.blocks import Block, Table

_CHECK_COLUMNS = ("check", "status", "exhibit", "what it found")


def answer(study: Study[DossierSummary]) -> list[str]:
    """Count the requirements by their status, and the results that are no pass."""
    summary = study.summary
    policy = f"{Path(summary.policy['path']).name:.60}"
    passing = sum(own.verdict == Verdict.PASS and not own.changed for own in summary.exhibits)
    text = f"{passing} of {len(summary.exhibits)} results pass"
    if any(finding.code.endswith("_CHANGED") for finding in study.findings):
        text += ", and a file was changed afterwards"
    if not summary.requirements:
        return [f"For {policy}, {text}; no battery names a requirement."]
    counts = Counter(own.status for own in summary.requirements)
    others = ", ".join(f"{count} {status}" for status, count in counts.items() if status != "met")
    met = f"{counts['met']} of {len(summary.requirements)} requirements are met" + (f" ({others})" if others else "")
    return [f"For {policy}, {met}, and {text}."]


def _cells(check: CheckEvidence) -> list[object]:
    return [f"{check.category} {check.name}", check.status, check.exhibit, check.detail]


def _sentences(title: str, sentences: Sequence[str]) -> list[Block]:
    return [Table(title, ("",), [[sentence] for sentence in sentences])] if sentences else []


def blocks(study: Study[DossierSummary]) -> list[Block]:
    """Return the whole dossier, with the requirements first."""
    summary = study.summary
    parts: list[Block] = []
    if summary.requirements:
        rows = [[own.name, own.text, own.status] for own in summary.requirements]
        note = "A requirement is met if every check that covers it ran and passed."
        parts.append(Table("Requirements", ("requirement", "text", "status"), rows, note, place="lead"))
        evidence = [[own.name, *_cells(check)] for own in summary.requirements for check in own.evidence]
        parts.append(Table("The evidence for each", ("requirement", *_CHECK_COLUMNS), evidence))
    if summary.other_checks:
        parts.append(Table("Checks that cover no requirement", _CHECK_COLUMNS, list(map(_cells, summary.other_checks))))
    exhibits = [
        [own.label, own.command, "CHANGED" if own.changed else own.verdict, own.evidence, own.headline]
        for own in summary.exhibits
    ]
    parts.append(Table("Exhibits", ("exhibit", "command", "verdict", "evidence", "answer"), exhibits))
    parts += _sentences("What the studies assumed", summary.assumed)
    parts += _sentences("What was not tested", summary.not_tested)
    readers: dict[tuple[str, str, str], list[str]] = {}
    for own in summary.exhibits:
        for role, file in own.inputs.items():
            readers.setdefault((role, Path(file["path"]).name, file["sha256"]), []).append(own.label)
    hashes = [[*file, labels] for file, labels in readers.items()]
    parts.append(Table("The files that were tested", ("role", "file", "SHA-256", "exhibits"), hashes, place="detail"))
    versions = [
        [own.label, own.engine, [f"{name} {version}" for name, version in own.versions.items()]]
        for own in summary.exhibits
    ]
    return [*parts, Table("Engines and versions", ("exhibit", "engine", "versions"), versions, place="detail")]
