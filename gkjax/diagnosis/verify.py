"""`verify`: the boundaries of a trace as a result."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gkjax.contract import Contract
from gkjax.core.result import Cause, Finding, Result, Verdict
from gkjax.diagnosis.boundaries import Boundaries
from gkjax.diagnosis.channel import Check
from gkjax.diagnosis.places import contract_field
from gkjax.diagnosis.verdict import Decision, Evidence, decide
from gkjax.trace import Trace

_PLOTTED_ROWS = 300
_NOT_CHECKED = {
    "policy": "boundary B was not checked: give policy=PATH",
    "target": "the joint targets were not checked: record target",
    "kp": "the gains were not checked: record effort",
}


def _series(check: Check) -> dict[str, Any]:
    """The column that differs most, on the rows around its largest difference."""
    error = np.abs(check.recorded - check.expected)
    named = {label for difference in check.differences for label in difference.columns}
    column = int((error.mean(axis=0) * [not named or label in named for label in check.labels]).argmax())
    first = int(np.clip(error[:, column].argmax() - _PLOTTED_ROWS // 2, 0, max(len(error) - _PLOTTED_ROWS, 0)))
    sides = {"expected": check.expected, "recorded": check.recorded}
    rows = {name: side[first : first + _PLOTTED_ROWS, column].round(6) for name, side in sides.items()}
    return {"column": check.labels[column], "first_row": first} | {name: side.tolist() for name, side in rows.items()}


def _summarise(check: Check) -> dict[str, Any]:
    compared = bool(check.recorded.size)
    return {
        "boundary": check.boundary,
        "term": check.term,
        "status": check.status,
        "max_error": float(np.abs(check.recorded - check.expected).max()) if compared else None,
        "differences": [{"pattern": d.pattern, "columns": list(d.columns), "size": d.size} for d in check.differences],
        "series": _series(check) if compared and check.status == "fail" else None,
    }


def _causes(checks: list[Check], contract: Contract, place: Callable[[str], str]) -> list[Cause]:
    causes = []
    for check in checks:
        kind = contract.terms[check.term].kind if check.boundary == "A" and check.term in contract.terms else None
        for difference in check.differences:
            field = contract_field(check.boundary, check.term, kind, difference.key)
            line = f". Correct the recorded code, or {place(field)}" if field else ""
            message = f"{check.term} {difference.text}" + ("" if difference.pattern == "unexplained" else line)
            causes.append(Cause(check.boundary, check.term, difference.pattern, message))
    return causes


def _findings(trace: Trace, boundaries: Boundaries) -> list[Finding]:
    findings = [finding for check in boundaries.checks for finding in check.findings]
    skipped = [check.term for check in boundaries.checks if check.status == "skipped"]
    findings += [Finding("NOT_CHECKED", text) for term, text in _NOT_CHECKED.items() if term in skipped]
    for code, required in (("UNDER_EXCITED", True), ("RECORD_NEXT", False)):
        if advice := [gap.advice for gap in boundaries.gaps if gap.required == required]:
            findings.append(Finding(code, "; ".join(advice)))
    if trace.own:
        findings.append(Finding("SELF_CONSISTENT", "an evaluator wrote this trace, so it is no independent reference"))
    if trace.unfinished:
        findings.append(Finding("RECORDING_UNFINISHED", f"the recorder stopped after {len(trace.obs)} rows"))
    return findings


def _headline(decision: Decision, evidence: Evidence, causes: list[Cause]) -> str:
    if decision.verdict == Verdict.CONTRACT:
        named = ", ".join(f"{cause.term} ({cause.pattern})" for cause in causes)
        return f"The trace departs from the contract in {named}."
    if not evidence.excited:
        return "Nothing differs from the contract, but this trace is too plain to show that nothing would."
    if decision.verdict == Verdict.UNDETERMINED:
        return "No mistake was found, but the trace does not confirm the contract either."
    passed = ", ".join(name for name in "BAC" if getattr(evidence, name.lower()) == "pass")
    if decision.level == "L1":
        return f"The trace agrees with the contract at {passed}."
    return f"The contract is verified against the golden trace at {passed}."


def conclude(trace: Trace, contract: Contract, boundaries: Boundaries, place: Callable[[str], str]) -> Result:
    """`place` says where the user's config states a field."""
    evidence = boundaries.evidence(trace)
    decision, causes = decide(evidence), _causes(boundaries.checks, contract, place)
    summary = {
        "reference": evidence.reference,
        "rows": len(trace.obs),
        "episodes": int(trace.reset[1:].sum()) + 1,
        "policy_dt": trace.manifest.policy_dt or contract.policy_dt,
        "boundaries": {name: boundaries.status(name) for name in "BAC"},
        "checks": [_summarise(check) for check in boundaries.checks],
        "effort_clip_levels": boundaries.clip_levels,
    }
    headline = _headline(decision, evidence, causes)
    return Result("verify", decision.verdict, headline, decision.level, summary, _findings(trace, boundaries), causes)
