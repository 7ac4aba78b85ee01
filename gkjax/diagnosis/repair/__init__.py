"""`repair`: which edit of a config makes the robot walk, found with no trace.

1. `screening` runs the given contract on the `probes`, and tests the scene if it fails.
2. `search` tries `candidates`: the `edits` that the robot's `anatomy` allows, the likeliest by the `priors` first.
3. `confirmation` runs the best against the original on fresh seeds, and says whether it may be a crutch.
4. This module writes the edit out, and returns a `summary`.
"""

import dataclasses
import difflib
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from gkjax.contract import override
from gkjax.contract.compare import differing, field_values
from gkjax.contract.rewrite import Rewriter, Rewritten
from gkjax.core.findings import repair as findings
from gkjax.core.result import Finding, Study, Verdict
from gkjax.diagnosis.repair import confirmation, screening
from gkjax.diagnosis.repair.candidates import CandidateEvaluator, EditedContract, EditSpace
from gkjax.diagnosis.repair.confirmation import Confirmation
from gkjax.diagnosis.repair.priors import STRONG
from gkjax.diagnosis.repair.probes import Probe
from gkjax.diagnosis.repair.screening import SceneControl, Screening
from gkjax.diagnosis.repair.search import RIVAL, EditSearch
from gkjax.diagnosis.repair.summary import (
    ClosestEdit,
    FieldChange,
    RepairedFile,
    RepairEdit,
    RepairStatus,
    SearchEffort,
    findings_of,
    walk_record,
)
from gkjax.diagnosis.repair.summary import RepairSummary as RepairSummary
from gkjax.rollout.evaluator import Evaluator

CHUNK = 32  # most candidates fall within a second, and a small chunk ends with its last survivor
REPAIRED_FILE = "repaired.yaml"
_ATTEMPTS = 3  # at confirming; each is one more chance of a false repair
_CLOSEST_SHOWN = 3


@dataclass(frozen=True)
class _Request:
    """The arguments of `run_repair`, with the time of the monotonic clock at which the search stops."""

    rewrite: Rewriter
    seed: int
    budget_s: float
    max_edits: int
    deadline: float

    def answer(self, status: RepairStatus, runner: CandidateEvaluator, given: Screening) -> "_Answer":
        """Return an answer for which nothing was searched."""
        before = walk_record(runner, given.original, given.counted)
        return _Answer(RepairSummary(status=status, before=before, search=SearchEffort(0, 0, False, self.budget_s)))


@dataclass(frozen=True)
class _Answer:
    """A summary, with the findings of its clues and the text of any edited config."""

    summary: RepairSummary
    clues: Sequence[Finding] = ()
    files: dict[str, bytes] = field(default_factory=dict)

    def but(self, **changes: object) -> "_Answer":
        """Return a copy with some fields of the summary changed."""
        return dataclasses.replace(self, summary=dataclasses.replace(self.summary, **changes))  # type: ignore[arg-type]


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
    request = _Request(rewrite, seed, budget_s, max_edits, time.monotonic() + budget_s)
    runner = CandidateEvaluator(evaluator)
    given = screening.screen(runner, seed)
    bare = screening.on_bare_floor(evaluator)
    if bare:
        given = screening.among_obstacles(runner, given)
    if bare and given.original.failures(given.counted):
        answer = bare.audited(lambda: _without_obstacles(request, runner, given, runner.elsewhere(bare)))
    else:
        answer = _examine(request, runner, given)
    summary = answer.but(trials=runner.trials, sim_seconds=runner.simulated_s).summary
    found = [*findings_of(summary), *answer.clues]
    return Study("repair", _verdict(summary), summary, findings=found, trials=runner.log.rows(), files=answer.files)


def _without_obstacles(
    request: _Request, runner: CandidateEvaluator, given: Screening, bare: CandidateEvaluator
) -> _Answer:
    """Blame the obstacles if the robot walks without them. Otherwise look for the mistake on the bare floor."""
    on_floor = screening.screen(bare, request.seed)
    control = screening.obstacle_control(runner, given, bare, on_floor)
    if control.walks:
        return request.answer("scene", runner, given).but(scene_controls=[control])
    answer = _examine(request, bare, on_floor)
    controls = [control, *answer.summary.scene_controls]
    return answer if on_floor.walks else answer.but(scene_controls=controls, example=None)


def _examine(request: _Request, runner: CandidateEvaluator, given: Screening) -> _Answer:
    """Test the scene, then search for an edit, and try a config that needs none under the user's own drive."""
    controls = [] if given.walks else screening.scene_controls(runner, given)
    if any(control.settles for control in controls):
        return request.answer("scene", runner, given).but(scene_controls=controls)
    unedited = request.answer("not_found", runner, given)
    if unedited.summary.before.bad_actions == len(given.counted):
        return unedited
    answer = _search(request, runner, given, controls)
    if answer.summary.status != "not_needed":
        return answer
    loop, controls = screening.own_loop(runner, given.searched)
    if loop and loop.fails:
        answer = answer.but(status="scene" if any(control.walks for control in controls) else "not_found")
    return answer.but(own_loop=loop, scene_controls=controls)


def _search(
    request: _Request, runner: CandidateEvaluator, given: Screening, controls: Sequence[SceneControl]
) -> _Answer:
    space = EditSpace(runner.evaluator.env.setup, request.rewrite.named)
    scene_score = min((control.score for control in controls if control.walks), default=math.inf)
    search = EditSearch(runner, space, given, request.max_edits, scene_score)
    answer = _best_edit(request, search, given, scene_score)
    needs_none = answer.summary.status == "not_needed"  # then a mere convention is not worth telling
    priors = [prior for prior in space.priors(space.original) if prior.nats >= STRONG or not needs_none]
    clues = [prior.finding for prior in priors if prior.finding]
    effort = SearchEffort(
        contracts=len(search.tried) - 1,
        most_edits=max(len(candidate.edits) for candidate in search.tried),
        out_of_time=search.ending == "out_of_time",
        budget_s=request.budget_s,
    )
    left_out = [score for probe, score in given.original.scores.items() if probe not in given.counted]
    return dataclasses.replace(answer, clues=clues).but(
        clues=[clue.message for clue in clues],
        scene_controls=list(controls),
        dead_zone=any(score.stood_still for score in left_out),
        foreign_clip=space.has_foreign_clip and not needs_none,
        search=effort,
    )


def _best_edit(request: _Request, search: EditSearch, given: Screening, scene_score: float) -> _Answer:
    """Search and confirm, until an edit holds or none is left."""
    runner = search.runner
    for attempt in range(_ATTEMPTS):
        search.go_on(request.seed, request.deadline)
        ranked = confirmation.finalists(search, request.seed)
        if not ranked:
            break
        proof = confirmation.confirm(search, ranked[0], request.seed, attempt)
        doubts = list(dict.fromkeys(confirmation.doubts(search, ranked, proof.probes)))
        if scene_score < search.score(ranked[0]) + RIVAL:
            doubts.append(findings.SCENE_DOES_AS_WELL())
        every_probe = list(dict.fromkeys([*given.counted, *proof.probes]))
        walks = proof.original_walks and given.original.rarely_fails(every_probe)
        if proof.holds and not (doubts and (walks or given.walks)):
            return _edited(request, search, ranked, proof, doubts)
        if walks or given.walks:
            return request.answer("not_needed", runner, given._replace(counted=every_probe if walks else given.counted))
        search.reject(ranked[0])
    if given.walks:
        return request.answer("not_needed", runner, given)
    if scene_score < math.inf:
        return request.answer("scene", runner, given)
    answer = request.answer("not_found", runner, given)
    closest = [_closest_edit(candidate, search.probes) for candidate in search.closest()[:_CLOSEST_SHOWN]]
    is_hopeless = not (closest or answer.summary.before.walks)
    return answer.but(closest=closest, lacks_normaliser=is_hopeless and search.space.may_lack_normaliser)


def _edited(
    request: _Request,
    search: EditSearch,
    ranked: Sequence[EditedContract],
    proof: Confirmation,
    doubts: Sequence[Finding],
) -> _Answer:
    """Return the answer for a confirmed edit, with the edited config."""
    winner = ranked[0]
    original = search.space.original
    rewritten = request.rewrite(original, override(original, winner.overrides(original)))
    ranges = confirmation.sensitivity(search, winner)
    worst = search.original.worst_first(proof.probes)[:1]
    before, after = (search.runner.outcomes(candidate, worst)[0].trial for candidate in (search.original, winner))
    summary = RepairSummary(
        example=(before, after),
        status="helps" if doubts else "repaired",
        before=walk_record(search.runner, search.original, proof.probes),
        after=walk_record(search.runner, winner, proof.probes),
        edits=[RepairEdit(edit.term, edit.text, size_range) for edit, size_range in zip(winner.edits, ranges)],
        changes=_field_changes(search.space, winner),
        confirmation=proof,
        alternatives=[rival.text for rival in confirmation.rivals(ranked)],
        doubts=[doubt.message for doubt in doubts],
        file=RepairedFile(REPAIRED_FILE, rewritten.in_kind, rewritten.unwritable, rewritten.superseded),
        diff=_diff(rewritten, request.rewrite.name),
        search=SearchEffort(0, 0, False, request.budget_s),
    )
    return _Answer(summary, files={REPAIRED_FILE: rewritten.after.encode()})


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
