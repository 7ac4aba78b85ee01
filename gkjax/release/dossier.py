"""`dossier`: the evidence for one policy, gathered from result folders for whoever signs off its release."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from gkjax.core.errors import InvalidInput
from gkjax.core.files import sha256
from gkjax.core.findings import dossier as findings
from gkjax.core.result import EXIT_CODES, Finding, Study, Verdict
from gkjax.core.schema import validate
from gkjax.core.seals import is_as_sealed
from gkjax.rollout.stored import Lenient, StoredInput, read_result

RequirementStatus = Literal["met", "not met", "undecided", "not tested"]
MAX_RESULTS = 1000
_FAILED = (Verdict.FAIL, Verdict.CONTRACT, Verdict.PHYSICS, Verdict.POLICY_UNDER_TASK, Verdict.TASK_FAILURE_OBSERVED)
_ASSUMED = ("CONTROLLER_ASSUMED", "SCENE_LOWERED", "STEP_CHANGED", "JOINTS_UNNAMED", "RISK_SCOPE", "SCENE_AXES")
_UNTESTED = ("NOT_CHECKED", "CONTRACT_NOT_EXCLUDED", "SECTIONS_LEFT_OUT", "TRACKING_NOT_JUDGED", "RISK_ONLY_FALLS")


class _StoredRequirement(Lenient):
    text: str
    checks: list[tuple[str, str]]


class _StoredCheck(Lenient):
    name: str
    category: str
    status: str
    detail: str = ""


class _StoredFinding(Lenient):
    code: str
    message: str


class _EvidenceManifest(Lenient):
    inputs: dict[str, StoredInput]
    versions: dict[str, str]
    engine: str | None = None
    shard: dict[str, Any] | None = None
    requirements: dict[str, _StoredRequirement] = Field(default_factory=dict)


class _StoredResult(Lenient):
    command: str
    verdict: Verdict
    evidence: str
    headline: str
    remarks: list[str] = Field(default_factory=list)
    findings: list[_StoredFinding]
    summary: dict[str, Any]
    manifest: _EvidenceManifest
    files: dict[str, str] = Field(default_factory=dict)


@dataclass(frozen=True)
class Exhibit:
    """One result in a dossier.

    Attributes:
        label: What the dossier calls it, such as `E2`.
        sha256: That of its result.json.
        changed: Its own files that are no longer as gkjax wrote them. Such a result is evidence for nothing.
        inputs: The path and the hash of each file that it read, by its role.
    """

    label: str
    folder: str
    command: str
    verdict: Verdict
    evidence: str
    headline: str
    engine: str | None
    versions: Mapping[str, str]
    sha256: str
    changed: Sequence[str]
    inputs: Mapping[str, Mapping[str, str]]


@dataclass(frozen=True)
class CheckEvidence:
    """What one exhibit says of one check. With no exhibit, the check never ran."""

    category: str
    name: str
    exhibit: str | None
    status: str
    detail: str


@dataclass(frozen=True)
class Requirement:
    """A requirement from a battery, with every check that covers it."""

    name: str
    text: str
    status: RequirementStatus
    evidence: Sequence[CheckEvidence]


@dataclass(frozen=True)
class DossierSummary:
    """A dossier. `other_checks` cover no requirement, and each sentence of the last two fields names its exhibits."""

    policy: Mapping[str, str]
    requirements: Sequence[Requirement]
    other_checks: Sequence[CheckEvidence]
    exhibits: Sequence[Exhibit]
    assumed: Sequence[str]
    not_tested: Sequence[str]


def _result_folders(given: Sequence[Path]) -> list[Path]:
    """Return each folder that holds a result, or else those directly in it that do. A sweep stands for its jobs."""
    found = []
    for path in given:
        folder = path.parent if path.is_file() else path
        is_own = (folder / "result.json").exists() and read_result(folder).get("command") not in ("sweep", "dossier")
        inner = [folder] if is_own else sorted(file.parent for file in folder.glob("[!.]*/result.json"))
        inner = [own for own in inner if read_result(own).get("command") != "dossier"]
        if not inner:
            raise InvalidInput(f"{path}: results: holds no result; give the out folder of a study")
        found += inner
    folders = list(dict.fromkeys(folder.resolve() for folder in found))
    if len(folders) > MAX_RESULTS:
        raise InvalidInput(f"results: {len(folders)} are over the limit of {MAX_RESULTS}; merge shards first")
    return folders


def _read(folder: Path) -> _StoredResult:
    result = validate(_StoredResult, read_result(folder), folder / "result.json")
    if not result.summary:
        raise InvalidInput(f"{folder}: results: this {result.command} was refused, and is no evidence; run it again")
    if result.manifest.shard:
        raise InvalidInput(f"{folder}: results: this is one shard of a study; give the result of gkjax merge")
    if "policy" not in result.manifest.inputs:
        raise InvalidInput(f"{folder}: results: this {result.command} names no policy file; run it with policy=PATH")
    return result


def _policy_hashes(result: _StoredResult) -> list[str]:
    parts = ("policy", "encoder", "vecnormalize")
    return sorted({file.sha256 for name, file in result.manifest.inputs.items() if name.partition(":")[0] in parts})


def _differs(path: Path, stored: str) -> bool:
    return not path.is_file() or sha256(path) != stored


def _exhibit(number: int, folder: Path, result: _StoredResult) -> Exhibit:
    file = folder / "result.json"
    changed = [name for name, stored in result.files.items() if _differs(folder / Path(name).name, stored)]
    return Exhibit(
        label=f"E{number}",
        folder=str(folder),
        command=result.command,
        verdict=result.verdict,
        evidence=result.evidence,
        headline=" ".join([result.headline, *result.remarks]),
        engine=result.manifest.engine,
        versions=result.manifest.versions,
        sha256=sha256(file),
        changed=[file.name, *changed] if is_as_sealed(file.read_bytes()) is False else changed,
        inputs={name: {"path": own.path, "sha256": own.sha256} for name, own in result.manifest.inputs.items()},
    )


def _checks(exhibit: Exhibit, result: _StoredResult) -> Iterator[CheckEvidence]:
    for stored in result.summary.get("checks", ()) if "battery" in exhibit.inputs else ():
        check = validate(_StoredCheck, stored, f"{exhibit.folder}: summary.checks")
        yield CheckEvidence(
            check.category, check.name, exhibit.label, "CHANGED" if exhibit.changed else check.status, check.detail
        )


def _status(evidence: Sequence[CheckEvidence]) -> RequirementStatus:
    statuses = {check.status for check in evidence}
    if Verdict.FAIL in statuses:
        return "not met"
    if not any(check.exhibit for check in evidence):
        return "not tested"
    return "met" if statuses == {Verdict.PASS} else "undecided"


def _requirements(
    results: Mapping[Path, _StoredResult], checks: Mapping[Path, Sequence[CheckEvidence]]
) -> list[Requirement]:
    """Join the requirements of all the batteries. One is met only if every check that covers it has run and passed."""
    texts: dict[str, str] = {}
    evidence: dict[str, list[CheckEvidence]] = {}
    wanted: dict[str, dict[tuple[str, str, str], bool]] = {}  # whether each check of each battery has run
    for folder, result in results.items():
        for name, stored in result.manifest.requirements.items():
            if texts.setdefault(name, stored.text) != stored.text:
                raise InvalidInput(f"{folder}: requirement {name}: another result words it otherwise; rename one")
            own = [check for check in checks[folder] if (check.category, check.name) in stored.checks]
            evidence.setdefault(name, []).extend(own)
            has_run = wanted.setdefault(name, {})
            for pair in stored.checks:
                key = (result.manifest.inputs["battery"].sha256, *pair)
                has_run[key] = has_run.get(key) or any((check.category, check.name) == pair for check in own)
    for name, has_run in wanted.items():
        evidence[name] += [CheckEvidence(*key[1:], None, "NOT RUN", "") for key, ran in has_run.items() if not ran]
    return [Requirement(name, text, _status(evidence[name]), evidence[name]) for name, text in texts.items()]


def _said(codes: Sequence[str], exhibits: Sequence[Exhibit], results: Sequence[_StoredResult]) -> list[str]:
    """Return each message of these codes once, with the exhibits that have it."""
    labels: dict[str, list[str]] = {}
    for exhibit, result in zip(exhibits, results):
        for finding in result.findings:
            if finding.code in codes:
                labels.setdefault(finding.message, []).append(exhibit.label)
    return [f"{message} ({', '.join(dict.fromkeys(own))})" for message, own in labels.items()]


def _about_the_files(exhibits: Sequence[Exhibit], results: Sequence[_StoredResult]) -> list[Finding]:
    found = [findings.RESULT_CHANGED(label=own.label, files=", ".join(own.changed)) for own in exhibits if own.changed]
    unsealed = [own.label for own in exhibits if is_as_sealed((Path(own.folder) / "result.json").read_bytes()) is None]
    found += [findings.RESULT_UNSEALED(labels=", ".join(unsealed))] if unsealed else []
    read = {(file.path, file.sha256) for result in results for file in result.manifest.inputs.values()}
    found += [
        findings.INPUT_CHANGED(path=path)
        for path, stored in sorted(read)
        if Path(path).is_file() and _differs(Path(path), stored)
    ]
    for role in ("contract", "scene"):
        versions = {own.inputs[role]["sha256"] for own in exhibits if role in own.inputs}
        found += [findings.SEVERAL_SETUPS(role=role, count=len(versions))] if len(versions) > 1 else []
    return list(dict.fromkeys(found))


def compile_dossier(given: Sequence[Path]) -> Study[DossierSummary]:
    """Gather the results in some folders, or refuse them if they are not all of one policy."""
    results = {folder: _read(folder) for folder in _result_folders(given)}
    home, first = next(iter(results.items()))
    for folder, result in results.items():
        if _policy_hashes(result) != _policy_hashes(first):
            raise InvalidInput(f"{folder}: policy: it is not the policy of {home}; a dossier holds the results of one")
    stored = list(results.values())
    exhibits = [_exhibit(number, *pair) for number, pair in enumerate(results.items(), 1)]
    checks = {folder: list(_checks(exhibit, result)) for exhibit, (folder, result) in zip(exhibits, results.items())}
    requirements = _requirements(results, checks)
    covering = [check for requirement in requirements for check in requirement.evidence]
    every_check = [check for own in checks.values() for check in own]
    done = {exhibit.command for exhibit in exhibits} | {check.category for check in every_check}
    not_tested = [f"requirement {own.name}: {own.text}" for own in requirements if own.status == "not tested"]
    not_tested += [text for evidence, text in findings.USUAL_EVIDENCE if done.isdisjoint(evidence)]
    summary = DossierSummary(
        policy=exhibits[0].inputs["policy"],
        requirements=requirements,
        other_checks=[check for check in every_check if check not in covering],
        exhibits=exhibits,
        assumed=_said(_ASSUMED, exhibits, stored),
        not_tested=[*not_tested, *_said(_UNTESTED, exhibits, stored), findings.NO_ROBOT],
    )
    found = _about_the_files(exhibits, stored)
    is_stale = any(finding.code in (findings.RESULT_CHANGED.code, findings.INPUT_CHANGED.code) for finding in found)
    is_open = any(EXIT_CODES[own.verdict] for own in exhibits) or any(own.status != "met" for own in requirements)
    verdict = Verdict.INCONCLUSIVE if is_stale or is_open else Verdict.PASS
    if any(own.verdict in _FAILED and not own.changed for own in exhibits):
        verdict = Verdict.FAIL
    inputs = {own.label: {"path": str(Path(own.folder) / "result.json"), "sha256": own.sha256} for own in exhibits}
    return Study("dossier", verdict, summary, findings=[*found, findings.NO_CERTIFICATE()], manifest={"inputs": inputs})
