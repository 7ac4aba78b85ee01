"""`repair`: which edit of a config makes the robot walk, found with no trace.

1. `screening` runs the given contract on the `probes`, and tests the scene if it fails.
2. `search` tries `candidates`: the `edits` that the robot's `anatomy` allows, the likeliest by the `priors` first.
3. `confirmation` runs the best against the original on fresh seeds, and this module writes it out.
"""

import dataclasses
import difflib
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from gkjax.contract import override
from gkjax.contract.compare import differing, field_values
from gkjax.contract.rewrite import Rewriter, Rewritten
from gkjax.core.findings import repair as findings
from gkjax.core.result import Finding, Study, Verdict
from gkjax.diagnosis.repair.candidates import CandidateEvaluator, EditedContract, EditSpace
from gkjax.diagnosis.repair.confirmation import ALIKE, Confirmation, SizeRange, confirm, finalists, sensitivity
from gkjax.diagnosis.repair.probes import Probe
from gkjax.diagnosis.repair.screening import SceneControl, scene_controls, screen
from gkjax.diagnosis.repair.search import EditSearch
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator

CHUNK = 32  # most candidates fall within a second, and a small chunk ends with its last survivor
REPAIRED_FILE = "repaired.yaml"
_ATTEMPTS = 3  # at confirming; each is one more chance of a false repair
_CLOSEST_SHOWN = 3

RepairStatus = Literal["not_needed", "repaired", "not_found"]


@dataclass(frozen=True)
class WalkRecord(tables.FallCount):
    """How a contract did on some probes.

    Attributes:
        walks: The number on which the robot stayed upright and followed its command.
        speed_share: The mean share of the forward command that it reached.
        speeds: The forward command and the speed reached on each probe, which is None after a fall.
    """

    walks: int
    speed_share: float | None
    speeds: list[tuple[float, float | None]]


@dataclass(frozen=True)
class RepairEdit:
    """One edit of a repair: what it is about, what to do, and for a size the range that walks as well."""

    term: str
    text: str
    range: SizeRange | None


@dataclass(frozen=True)
class FieldChange:
    """A field before and after the repair. A per-joint field lists only the joints that change."""

    field: str
    before: Any
    after: Any


@dataclass(frozen=True)
class RepairedFile:
    """The file that holds the repair. The fields after `name` are those of `Rewritten`."""

    name: str
    in_kind: bool
    unwritable: list[str]
    superseded: list[str]


@dataclass(frozen=True)
class ClosestEdit:
    """A candidate that is no repair, with the number of its trials in which it stayed upright, and walked."""

    text: str
    upright: int
    trials: int
    walks: int


@dataclass(frozen=True)
class SearchEffort:
    """How many contracts were tried, the most edits in one, and whether the time ran out first."""

    contracts: int
    most_edits: int
    out_of_time: bool
    budget_s: float


@dataclass(frozen=True, kw_only=True)
class RepairSummary:
    """What `repair` found.

    Attributes:
        status: The answer in a word.
        before: How the given contract did.
        after: How the edited one did.
        confirmation: The two against each other.
        file: The edited config.
        diff: Its difference from the given one.
        edits: The edits.
        changes: The fields that they change.
        alternatives: Edits of other fields that walk as well.
        closest: The best candidates, if none walks.
        clues: What is unusual about the given contract.
        scene_controls: The tests of the scene.
        dead_zone: Whether the robot stands still at some small commands.
        search: How far the search went.
        trials: The number of trials.
        sim_seconds: The time that they simulated.
    """

    status: RepairStatus
    before: WalkRecord
    after: WalkRecord | None = None
    confirmation: Confirmation | None = None
    file: RepairedFile | None = None
    diff: str | None = None
    edits: list[RepairEdit] = field(default_factory=list)
    changes: list[FieldChange] = field(default_factory=list)
    alternatives: list[str] = field(default_factory=list)
    closest: list[ClosestEdit] = field(default_factory=list)
    clues: list[str]
    scene_controls: list[SceneControl]
    dead_zone: bool
    search: SearchEffort
    trials: int
    sim_seconds: float


@dataclass(frozen=True)
class _Answer:
    """Where the search ended: the status, the probes on which the original is reported, and any confirmed edit."""

    status: RepairStatus
    probes: Sequence[Probe]
    ranked: Sequence[EditedContract] = ()
    confirmation: Confirmation | None = None
    closest: Sequence[EditedContract] = ()


def run_repair(
    evaluator: Evaluator, rewrite: Rewriter, *, seed: int, budget_s: float, max_edits: int
) -> Study[RepairSummary]:
    """Find out whether the contract needs a repair, and search for one.

    Args:
        evaluator: Runs the policy under the given contract.
        rewrite: Writes an edit into the user's config.
        seed: The base of the seeds.
        budget_s: The wall time after which the search stops.
        max_edits: The most mistakes to look for at once.
    """
    deadline = time.monotonic() + budget_s
    runner = CandidateEvaluator(evaluator)
    space = EditSpace(evaluator.env.setup, rewrite.named)
    original = EditedContract()
    probes, counted = screen(runner, original, seed)
    controls = [] if original.walks(probes) else scene_controls(runner, probes)
    search = EditSearch(runner, space, original, probes, max_edits)
    if any(control.settles for control in controls):
        answer = _Answer("not_found", counted)
    else:
        answer = _search_and_confirm(search, counted, seed, deadline)

    clues = [prior.finding for prior in space.priors(space.original) if prior.finding]
    summary = RepairSummary(
        status=answer.status,
        before=_walk_record(runner, original, answer.probes),
        closest=[_closest_edit(candidate, probes) for candidate in answer.closest],
        clues=[clue.message for clue in clues],
        scene_controls=controls,
        dead_zone=any(score.stood_still for probe, score in original.scores.items() if probe not in answer.probes),
        search=SearchEffort(
            contracts=len(search.tried) - 1,
            most_edits=max(len(candidate.edits) for candidate in search.tried),
            out_of_time=not search.exhausted and time.monotonic() > deadline,
            budget_s=budget_s,
        ),
        trials=0,
        sim_seconds=0.0,
    )
    files = {}
    if answer.confirmation:
        rewritten = rewrite(space.original, override(space.original, answer.ranked[0].overrides(space.original)))
        summary = _with_repair(summary, search, answer.ranked, answer.confirmation, rewritten, rewrite.name)
        files[REPAIRED_FILE] = rewritten.after.encode()
    summary = dataclasses.replace(summary, trials=len(runner.log.outcomes), sim_seconds=evaluator.simulated_s)
    found = [*clues, *_findings(summary)]
    return Study("repair", _verdict(summary), summary, findings=found, trials=runner.log.rows(), files=files)


def _search_and_confirm(search: EditSearch, counted: list[Probe], seed: int, deadline: float) -> _Answer:
    for attempt in range(_ATTEMPTS):
        search.go_on(deadline)
        ranked = finalists(search, seed)
        if not ranked:
            break
        confirmation = confirm(search, ranked[0], seed, attempt)
        if confirmation.holds:
            return _Answer("repaired", confirmation.probes, ranked, confirmation)
        if confirmation.original_walks:
            return _Answer("not_needed", list(dict.fromkeys([*counted, *confirmation.probes])))
        search.reject(ranked[0])
    if search.original.walks(search.probes):
        return _Answer("not_needed", counted)
    return _Answer("not_found", counted, closest=search.closest()[:_CLOSEST_SHOWN])


def _with_repair(
    summary: RepairSummary,
    search: EditSearch,
    ranked: Sequence[EditedContract],
    confirmation: Confirmation,
    rewritten: Rewritten,
    given_name: str,
) -> RepairSummary:
    winner = ranked[0]
    limit = winner.loss(search.probes) + ALIKE * len(search.probes)
    as_good = [other for other in ranked[1:] if other.loss(search.probes) < limit]
    ranges = sensitivity(search, winner)
    return dataclasses.replace(
        summary,
        edits=[RepairEdit(edit.term, edit.text, size_range) for edit, size_range in zip(winner.edits, ranges)],
        changes=_field_changes(search.space, winner),
        after=_walk_record(search.runner, winner, confirmation.probes),
        confirmation=confirmation,
        alternatives=[other.text for other in as_good if other.changes.keys() != winner.changes.keys()],
        file=RepairedFile(REPAIRED_FILE, rewritten.in_kind, rewritten.unwritable, rewritten.superseded),
        diff=_diff(rewritten, given_name),
    )


def _walk_record(runner: CandidateEvaluator, candidate: EditedContract, probes: Sequence[Probe]) -> WalkRecord:
    outcomes = runner.outcomes(candidate, probes)
    speeds = []
    for probe, outcome in zip(probes, outcomes):
        speeds.append((probe.command[0], float(outcome.segments[0].velocity[0]) if outcome.upright else None))
    return WalkRecord(
        **vars(tables.FallCount.of(outcomes)),
        walks=sum(candidate.scores[probe].walks for probe in probes),
        speed_share=tables.mean([speed / wanted for wanted, speed in speeds if wanted > 0 and speed]),
        speeds=speeds,
    )


def _closest_edit(candidate: EditedContract, probes: Sequence[Probe]) -> ClosestEdit:
    scores = [candidate.scores[probe] for probe in probes]
    upright = sum(score.upright for score in scores)
    return ClosestEdit(candidate.text, upright, len(scores), sum(score.walks for score in scores))


def _field_changes(space: EditSpace, winner: EditedContract) -> list[FieldChange]:
    repaired = space.contract(winner)
    old_values = field_values(space.original)
    new_values = field_values(repaired)
    changes = []
    for name in differing(space.original, repaired):
        old = old_values[name]
        new = new_values[name]
        if isinstance(old, dict) and isinstance(new, dict):
            joints = [joint for joint in new if old[joint] != new[joint]]
            old = {joint: old[joint] for joint in joints}
            new = {joint: new[joint] for joint in joints}
        changes.append(FieldChange(name, old, new))
    return changes


def _diff(rewritten: Rewritten, given_name: str) -> str:
    before, after = (text.removeprefix("\ufeff").splitlines() for text in (rewritten.before, rewritten.after))
    return "\n".join(difflib.unified_diff(before, after, given_name, REPAIRED_FILE, n=1, lineterm=""))


def _verdict(summary: RepairSummary) -> Verdict:
    if summary.status == "not_needed":
        return Verdict.PASS
    if summary.status == "not_found" and summary.before.diverged == summary.before.trials:
        return Verdict.UNDETERMINED
    return Verdict.TASK_FAILURE_OBSERVED


def _findings(summary: RepairSummary) -> Iterator[Finding]:
    for control in summary.scene_controls:
        yield findings.SCENE_SUSPECT(**vars(control))
    if summary.file:
        yield from _repair_findings(summary, summary.file)
    elif summary.status == "not_found":
        for closest in summary.closest[:1]:
            yield findings.CLOSEST_EDIT(**vars(closest))
        yield findings.NO_REPAIR_FOUND(
            scene_faults=[control.name for control in summary.scene_controls if control.walks],
            spent_s=summary.search.budget_s if summary.search.out_of_time else None,
        )
    else:
        if summary.dead_zone:
            yield findings.STANDS_AT_SMALL_COMMANDS()
        if summary.before.walks < summary.before.trials:
            yield findings.RARE_FAILURE(failed=summary.before.trials - summary.before.walks)


def _repair_findings(summary: RepairSummary, file: RepairedFile) -> Iterator[Finding]:
    for edit in summary.edits:
        if edit.range and edit.range.factors != [1, 1]:
            yield findings.VALUES_ALIKE(edit=edit.text, **vars(edit.range))
    for text in summary.alternatives:
        yield findings.OTHER_REPAIR(edit=text)
    if not file.in_kind:
        yield findings.FORMAT_CHANGED(name=file.name, unwritable=file.unwritable)
    if file.superseded:
        yield findings.OVERRIDE_REPAIRED(name=file.name, fields=", ".join(file.superseded))
    yield findings.REPAIR_NOT_PROOF()
