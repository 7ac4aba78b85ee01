"""What `repair` reports: its summary, and the findings and next steps that follow from it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from gkjax.core.findings import repair as findings
from gkjax.core.result import NOT_STORED, Finding
from gkjax.diagnosis.repair.candidates import CandidateEvaluator, EditedContract
from gkjax.diagnosis.repair.confirmation import Confirmation, SizeRange
from gkjax.diagnosis.repair.probes import Probe, Symptom, ignored_axes
from gkjax.diagnosis.repair.screening import OwnLoop, SceneControl
from gkjax.envs.legged.judge import JITTER_RAD
from gkjax.envs.trial import Trial
from gkjax.rollout import tables

RepairStatus = Literal["not_needed", "repaired", "helps", "scene", "not_found"]


@dataclass(frozen=True)
class WalkRecord(tables.FallCount):
    """How a contract did on some probes.

    Attributes:
        walks: The number on which the robot stayed upright and followed its command.
        speed_share: The mean share of the forward command that it reached.
        speeds: The forward command and the speed reached on each probe, which is None after a fall.
        symptom: The commonest failure of the trials that stayed upright.
        shakes: Whether the joint targets jitter in most trials.
        bad_actions: The number of trials that ended because the policy's action was not a usable number.
        tracks: Whether the policy tracks a clip. It then "walks" where it follows that, and has no speeds.
    """

    walks: int
    speed_share: float | None
    speeds: list[tuple[float, float | None]]
    symptom: Symptom | None = None
    shakes: bool = False
    bad_actions: int = 0
    tracks: bool = field(default=False, metadata=NOT_STORED)


def walk_record(runner: CandidateEvaluator, candidate: EditedContract, probes: Sequence[Probe]) -> WalkRecord:
    """Sum up how a candidate did on probes that it has run."""
    outcomes = runner.outcomes(candidate, probes)
    speeds = []
    tracks = runner.evaluator.env.reference is not None
    for probe, outcome in zip(probes, () if tracks else outcomes):
        speeds.append((probe.command[0], float(outcome.segments[0].velocity[0]) if outcome.upright else None))
    scores = {probe: candidate.scores[probe] for probe in probes}
    symptoms = [symptom for score in scores.values() if score.upright for symptom in score.symptoms]
    symptoms += ignored_axes(scores)
    counts = Counter((symptom.kind, symptom.axis) for symptom in symptoms)
    return WalkRecord(
        **vars(tables.FallCount.of(outcomes)),
        walks=len(probes) - len(candidate.failures(probes)),
        speed_share=tables.mean([speed / wanted for wanted, speed in speeds if wanted > 0 and speed]),
        speeds=speeds,
        symptom=max(symptoms, key=lambda symptom: counts[symptom.kind, symptom.axis], default=None),
        shakes=sum(own.upright and own.segments[0].jitter > JITTER_RAD[1] for own in outcomes) > len(outcomes) / 3,
        bad_actions=sum(outcome.bad_action for outcome in outcomes),
        tracks=tracks,
    )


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
        doubts: Why the edits may only make up for another fault. There are none if the status is `repaired`.
        closest: The candidates that do much better than the given contract, and are no repair.
        clues: What is unusual about the given contract.
        scene_controls: The tests of the scene.
        own_loop: The test under the drive that the user's own loop probably has.
        lacks_normaliser: Whether the evidence points to an export that left the normaliser out.
        foreign_clip: Whether the evidence shows that a tracker's clip belongs to another policy.
        dead_zone: Whether the robot stands still at some small commands.
        search: How far the search went.
        trials: The number of trials.
        sim_seconds: The time that they simulated.
        example: One trial that fails under the given contract, and the same under the edited one.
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
    doubts: list[str] = field(default_factory=list)
    closest: list[ClosestEdit] = field(default_factory=list)
    clues: list[str] = field(default_factory=list)
    scene_controls: list[SceneControl] = field(default_factory=list)
    own_loop: OwnLoop | None = None
    lacks_normaliser: bool = False
    foreign_clip: bool = False
    dead_zone: bool = False
    search: SearchEffort
    trials: int = 0
    sim_seconds: float = 0.0
    example: tuple[Trial, Trial] | None = field(default=None, metadata=NOT_STORED)

    @property
    def scene_fault(self) -> SceneControl | None:
        """The change to the scene under which the given contract walks best, if it walks under any."""
        return min((each for each in self.scene_controls if each.walks), key=lambda each: each.score, default=None)


def findings_of(summary: RepairSummary) -> Iterator[Finding]:
    """Yield what there is to say beside the headline."""
    for control in summary.scene_controls:
        if control.walks or control.name == "obstacles":
            yield findings.SCENE_SUSPECT(control=control, loop=summary.own_loop)
    if summary.own_loop and summary.own_loop.fails:
        yield findings.OWN_LOOP_FAILS(loop=summary.own_loop)
    if summary.search.out_of_time:
        yield findings.OUT_OF_TIME(budget_s=summary.search.budget_s, contracts=summary.search.contracts)
    for closest in summary.closest[:1]:
        yield findings.CLOSEST_EDIT(**vars(closest))
    if summary.file:
        yield from _repair_findings(summary, summary.file)
    elif summary.status == "not_found":
        yield findings.NO_REPAIR_FOUND(steps=next_steps(summary))
    elif summary.status == "not_needed":
        if summary.dead_zone:
            yield findings.STANDS_AT_SMALL_COMMANDS()
        if summary.before.walks < summary.before.trials:
            yield findings.RARE_FAILURE(failed=summary.before.trials - summary.before.walks)


def _repair_findings(summary: RepairSummary, file: RepairedFile) -> Iterator[Finding]:
    for doubt in summary.doubts:
        yield Finding(findings.STILL_FALLS.code, doubt)
    for edit in summary.edits:
        if edit.range and edit.range.factors != [1, 1]:
            yield findings.VALUES_ALIKE(edit=edit.text, **vars(edit.range))
    if summary.alternatives:
        yield findings.OTHER_REPAIR(edits="; or ".join(summary.alternatives))
    if not file.in_kind:
        yield findings.FORMAT_CHANGED(name=file.name, unwritable=file.unwritable)
    if file.superseded:
        yield findings.OVERRIDE_REPAIRED(name=file.name, fields=", ".join(file.superseded))
    yield findings.REPAIR_NOT_PROOF()


def next_steps(summary: RepairSummary) -> list[str]:
    """Return what the evidence points to when no edit walks. If it points nowhere, the step is to get more."""
    before = summary.before
    symptom = before.symptom
    if summary.own_loop and summary.own_loop.fails:
        return [findings.STEP_CHECK_OWN_LOOP.format(drive=summary.own_loop.drive)]
    if before.bad_actions == before.trials:
        return [findings.STEP_EXPORT_AGAIN]
    if summary.foreign_clip:
        return [findings.STEP_OWN_CLIP]
    steps = []
    if summary.lacks_normaliser:
        steps.append(findings.STEP_ADD_NORMALISER)
    if summary.closest:
        steps.append(findings.STEP_CLOSEST.format(edit=summary.closest[0].text))
    steps += [findings.STEP_CLUE.format(clue=clue) for clue in summary.clues[:1]]
    if before.shakes:
        steps.append(findings.STEP_JITTER)
    elif symptom and symptom.axis and not before.falls:
        steps.append(findings.STEP_AXIS.format(axis=symptom.axis))
    if summary.search.out_of_time:
        steps.append(findings.STEP_MORE_TIME.format(budget_s=summary.search.budget_s))
    return steps or [findings.STEP_RECORD]
