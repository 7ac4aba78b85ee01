"""`repair`: screen the contract, search its edits, confirm the best, and write it out."""

import difflib
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from gkjax.contract import override
from gkjax.contract.compare import differing, field_values
from gkjax.contract.rewrite import Rewriter, Rewritten
from gkjax.core.result import Result, Verdict
from gkjax.diagnosis.repair import dials, wording
from gkjax.diagnosis.repair.candidates import Candidate, Rules
from gkjax.diagnosis.repair.confirmation import Confirmation, confirm, finalists, record
from gkjax.diagnosis.repair.probes import Probe
from gkjax.diagnosis.repair.screening import controls, screen
from gkjax.diagnosis.repair.search import Search
from gkjax.diagnosis.repair.track import CandidateEvaluator
from gkjax.rollout.evaluator import Evaluator

LANES = 32  # most candidates fall within a second, and a small chunk ends with its last survivor
REPAIRED = "repaired.yaml"
_ATTEMPTS = 3  # at confirming; each is one more chance of a false repair


@dataclass
class _Answer:
    status: str  # repaired, not_needed or not_found
    probes: Sequence[Probe]  # on which the original is reported
    summary: dict[str, Any] = field(default_factory=dict)
    files: dict[str, bytes] = field(default_factory=dict)


def _changes(search: Search, winner: Candidate) -> list[dict[str, Any]]:
    """Each field with its values before and after. A per-joint field lists only the joints that change."""
    before, after = search.rules.original, search.rules.contract(winner)
    old, new, rows = field_values(before), field_values(after), []
    for name in differing(before, after):
        a, b = old[name], new[name]
        if isinstance(a, dict) and isinstance(b, dict):
            a, b = ({joint: own[joint] for joint in b if a[joint] != b[joint]} for own in (a, b))
        rows.append({"field": name, "before": a, "after": b})
    return rows


def _diff(file: Rewritten, name: str) -> str:
    before, after = (text.removeprefix("\ufeff").splitlines() for text in (file.before, file.after))
    return "\n".join(difflib.unified_diff(before, after, name, REPAIRED, n=1, lineterm=""))


def _repaired(search: Search, ranked: list[Candidate], proof: Confirmation, rewrite: Rewriter) -> _Answer:
    winner, original = ranked[0], search.rules.original
    file = rewrite(original, override(original, winner.overrides(original)))
    limit = winner.loss(search.probes) + dials.ALIKE * len(search.probes)
    fields = {tuple(winner.changes)}
    summary = {
        "edits": [
            {"term": edit.term, "text": edit.text, "range": span}
            for edit, span in zip(winner.edits, dials.ranges(search, winner))
        ],
        "changes": _changes(search, winner),
        "after": record(search.track, winner, proof.probes),
        "confirmation": {"wins": proof.wins, "losses": proof.losses, "p_value": proof.p_value},
        "alternatives": [
            c.text for c in ranked[1:] if c.loss(search.probes) < limit and tuple(c.changes) not in fields
        ],
        "file": {
            "name": REPAIRED,
            "in_kind": file.in_kind,
            "unwritable": file.unwritable,
            "superseded": file.superseded,
        },
        "diff": _diff(file, rewrite.name),
    }
    return _Answer("repaired", proof.probes, summary, {REPAIRED: file.after.encode()})


def _searched(search: Search, counted: list[Probe], rewrite: Rewriter, seed: int, deadline: float) -> _Answer:
    for attempt in range(_ATTEMPTS):
        search.go_on(deadline)
        if not (ranked := finalists(search, seed)):
            break
        proof = confirm(search, ranked[0], seed, attempt)
        if proof.holds:
            return _repaired(search, ranked, proof, rewrite)
        if proof.original_walks:
            return _Answer("not_needed", list(dict.fromkeys([*counted, *proof.probes])))
        search.reject(ranked[0])
    if search.root.is_sound(search.probes):
        return _Answer("not_needed", counted)
    closest = [
        {"text": c.text, "upright": sum(c.marks[p].upright for p in search.probes), "trials": len(search.probes)}
        | {"walks": sum(c.marks[p].sound for p in search.probes)}
        for c in search.closest()[:3]
    ]
    return _Answer("not_found", counted, {"closest": closest})


def run_repair(evaluator: Evaluator, rewrite: Rewriter, *, seed: int, budget_s: float, max_edits: int) -> Result:
    deadline, track, root = time.monotonic() + budget_s, CandidateEvaluator(evaluator), Candidate((), {}, 0.0)
    rules = Rules(evaluator.env.setup, rewrite.named)
    probes, counted = screen(track, root, seed)
    scenes = [] if root.is_sound(probes) else controls(track, probes)
    search = Search(track, rules, root, probes, max_edits)
    if any(control.settles for control in scenes):
        answer = _Answer("not_found", counted)
    else:
        answer = _searched(search, counted, rewrite, seed, deadline)
    summary: dict[str, Any] = {"status": answer.status, "before": record(track, root, answer.probes)}
    summary |= dict.fromkeys(("after", "confirmation", "file", "diff"))
    summary |= {key: [] for key in ("edits", "changes", "alternatives", "closest")} | answer.summary
    summary |= {
        "clues": [oddity.text for oddity in rules.oddities(evaluator.env.contract) if oddity.text],
        "scene_controls": [control._asdict() for control in scenes],
        "dead_zone": any(mark.dead_zone for probe, mark in root.marks.items() if probe not in answer.probes),
        "search": {
            "contracts": sum(bool(c.marks) for c in search.known.values()) - 1,
            "most_edits": max(len(c.edits) for c in search.known.values() if c.marks),
            "out_of_time": bool(not search.exhausted and time.monotonic() > deadline),
            "budget_s": budget_s,
        },
        "trials": len(track.log.outcomes),
        "sim_seconds": evaluator.simulated_s,
    }
    verdict = Verdict.PASS if answer.status == "not_needed" else Verdict.TASK_FAILURE_OBSERVED
    if answer.status == "not_found" and summary["before"]["diverged"] == summary["before"]["trials"]:
        verdict = Verdict.UNDETERMINED
    findings, rows = wording.findings(summary), track.log.rows()
    text = wording.headline(summary)
    return Result("repair", verdict, text, summary=summary, findings=findings, trials=rows, files=answer.files)
