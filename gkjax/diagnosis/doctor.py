"""`doctor`: every study that fits three files, in one evaluator, and what to do about their findings."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from gkjax.contract.rewrite import Rewriter
from gkjax.core import stats
from gkjax.core.findings import catalogue
from gkjax.core.findings import repair as findings
from gkjax.core.findings.simulation import CONTRACT_NOT_EXCLUDED
from gkjax.core.findings.studies import BACKWARDS_NOT_PROMISED
from gkjax.core.result import STORED_INLINE, Finding, Study, Verdict
from gkjax.diagnosis.repair import run_repair
from gkjax.diagnosis.repair.summary import RepairSummary, next_steps
from gkjax.envs.legged.env import walking_command
from gkjax.envs.legged.variation import variation_of
from gkjax.envs.trial import Trial, steady
from gkjax.rollout.evaluator import Evaluator
from gkjax.sim.obstacles import obstacle_geoms
from gkjax.studies import Parts, joined
from gkjax.studies.check import CheckSummary, run_checks
from gkjax.studies.envelope import EnvelopeSummary, run_envelope
from gkjax.studies.inspect import stated
from gkjax.studies.margins import MarginsSummary, run_margins
from gkjax.studies.motion import clip_trial
from gkjax.studies.run import RunSummary, run_seeds

QUICK_AXES = ("friction", "payload_kg", "action_latency_ms")
_RUN_S = 10.0
_MARGIN_S = 4.0
_TYPICAL_S = 6.0
_FRAGILE = 0.5  # the share of falls under `typical` from which they are an alarm
_PUNCH_MPS = (0.85, 1.7)  # what a 0.1 s punch adds to the robot's speed; 300 to 600 N on a G1
# Real use goes beyond a margin that is thinner than these.
_USUAL_FRICTION = 0.5
_USUAL_LATENCY_MS = 15
_EXPLAINED = (
    "AXIS_NOT_FOLLOWED",
    "JITTER",
    "POLICY_NOT_FINITE",
    "CLIP_NOT_FOLLOWED",
)  # failures that have a next step of their own
_ONLY_BACKWARDS = BACKWARDS_NOT_PROMISED.code
_HABITS = (
    _ONLY_BACKWARDS,
    "WRONG_SIGN",
    "DEAD_ZONE",
    "HYSTERESIS",
    "KICK_NOT_SURVIVED",
    "PUSHES_NOT_SURVIVED",
    "JOINT_TOO_FAST",
)

# Puts a study's answer into a sentence. It comes from `report`, which this package may not import.
HeadlineOf = Callable[[Study[Any]], str]


@dataclass(frozen=True)
class Advice:
    """One thing that is wrong, and what to do about it.

    Attributes:
        code: The code of its finding.
        serious: Whether it is a reason why the exit code is not 0.
        problem: What is wrong.
        next: What to do.
    """

    code: str
    serious: bool
    problem: str
    next: str


@dataclass(frozen=True)
class DoctorStep:
    """One study's answer."""

    study: str
    verdict: Verdict
    headline: str


@dataclass(frozen=True)
class DoctorSummary:
    """The advice, with the most pressing first, and the studies that it rests on."""

    advice: list[Advice]
    steps: list[DoctorStep]
    parts: Parts[Any] = field(metadata=STORED_INLINE)


def run_doctor(
    evaluator: Evaluator,
    rewrite: Rewriter,
    headline_of: HeadlineOf,
    *,
    seed: int,
    seeds: int,
    budget_s: float,
) -> Study[DoctorSummary]:
    """Run the studies and give advice.

    How a robot walks under a faulty config says nothing of its policy. So margins are measured, and the policy's habits
    are reported, only if the config needs no repair.

    Args:
        evaluator: The policy, the contract and the scene.
        rewrite: Writes an edit into the user's config.
        headline_of: Puts a study's answer into a sentence.
        seed: The base of the seeds.
        seeds: How many seeds the run uses.
        budget_s: The wall time after which the search for a repair stops.
    """
    tracks = evaluator.env.reference is not None
    checks = run_checks(evaluator, [], {})
    run = run_seeds(evaluator, clip_trial(evaluator, None) if tracks else _trial(evaluator, _RUN_S), seed, seeds)
    envelopes = [] if tracks else [_envelope(evaluator, seed)]
    repair = run_repair(evaluator, rewrite, seed=seed, budget_s=budget_s, max_edits=3)
    parts: list[Study[Any]] = [stated(evaluator.env.contract, fitted=True), checks, run, *envelopes, repair]

    if repair.summary.status == "not_needed":
        trial = _trial(evaluator, _MARGIN_S)
        margins = run_margins(evaluator, trial, axes=QUICK_AXES, pushes=False, ranges={}, seed=seed, seeds=0)
        typical = _typical(evaluator, _trial(evaluator, _TYPICAL_S), seed, seeds)
        parts += [margins, typical]
        has_obstacles = bool(obstacle_geoms(evaluator.env.robot))
        advice = _failure([run, *envelopes, margins, typical, checks], headline_of, has_obstacles)
        advice += [*_varied_failures(typical), *_habits(envelopes or [run]), *_thin_margins(margins)]
    else:
        advice = [_repair_advice(repair, headline_of)]
    advice = sorted([*advice, *_check_advice(checks)], key=lambda each: not each.serious)

    whole = joined("doctor", parts)
    steps = [DoctorStep(part.command, part.verdict, headline_of(part)) for part in parts]
    summary = DoctorSummary(advice, steps, whole.summary)
    found = _findings(advice, whole.findings)
    return Study("doctor", whole.verdict, summary, findings=found, trials=whole.trials, files=whole.files)


def _trial(evaluator: Evaluator, seconds: float) -> Trial:
    """Return a walk straight ahead, or for a motion tracker a stretch of its clip."""
    if evaluator.env.reference:
        return clip_trial(evaluator, None, seconds)
    return Trial(seconds=seconds, schedule=steady(walking_command(evaluator.env.contract)))


def _envelope(evaluator: Evaluator, seed: int) -> Study[EnvelopeSummary]:
    """Run `envelope`. A failure only at commands that nothing promised is worth knowing, and is nothing to fix."""
    low, high = (float(f"{10 * evaluator.env.robot.mass * speed:.2g}") for speed in _PUNCH_MPS)
    study = run_envelope(evaluator, resolution=4, probing=True, fragile=False, punch_n=(low, high), seed=seed, seeds=10)
    is_excused = any(finding.code == _ONLY_BACKWARDS for finding in study.findings)
    return dataclasses.replace(study, verdict=Verdict.PASS) if is_excused else study


def _typical(evaluator: Evaluator, walk: Trial, seed: int, seeds: int) -> Study[RunSummary]:
    """Run the walk under `vary=typical`. It passes unless the robot is shown to fall in most such trials."""
    variation = variation_of("typical", evaluator.env.robot, evaluator.env.contract)
    study = dataclasses.replace(run_seeds(evaluator, walk, seed, seeds, variation=variation), command="typical")
    totals = study.summary.totals
    if stats.lower_bound(totals.falls, totals.trials) > _FRAGILE:
        return study
    return dataclasses.replace(study, verdict=Verdict.PASS, findings=[])


def _varied_failures(typical: Study[RunSummary]) -> list[Advice]:
    totals = typical.summary.totals
    failed = typical.summary.conduct.failed
    if typical.exit_code or not failed:
        return []
    return [_advice(findings.FAILS_WHEN_VARIED(failed=failed, trials=totals.trials, falls=totals.falls), False)]


def _advice(finding: Finding, serious: bool, next_step: str | None = None) -> Advice:
    """Return a finding as advice, with the catalogue's next step for its code unless another is given."""
    sentence = next_step or catalogue()[finding.code].next_step
    return Advice(finding.code, serious, finding.message, sentence[0].lower() + sentence[1:].removesuffix("."))


def _repair_advice(repair: Study[RepairSummary], headline_of: HeadlineOf) -> Advice:
    summary = repair.summary
    fault = summary.scene_fault
    if summary.file and summary.after:
        edits = [edit.text for edit in summary.edits]
        if summary.doubts:
            step = findings.check_helpful_edit(summary.file.name, edits, summary.doubts)
            return _advice(findings.EDIT_HELPS(before=summary.before), True, step)
        problem = findings.REPAIRED(terms=[edit.term for edit in summary.edits], before=summary.before)
        return _advice(problem, True, findings.use_repaired_file(summary.file.name, edits, summary.after))
    headline = headline_of(repair).removesuffix(".")
    if fault:
        return _advice(Finding(findings.SCENE_SUSPECT.code, headline), True, findings.scene_step(fault))
    return _advice(Finding(findings.NO_REPAIR_FOUND.code, headline), True, "; ".join(next_steps(summary)))


def _failure(studies: Sequence[Study[Any]], headline_of: HeadlineOf, has_obstacles: bool) -> list[Advice]:
    """Report the first study that the robot fails, although its config needs no repair."""
    failed = next((study for study in studies if study.exit_code), None)
    if failed is None:
        return []
    kinds = [catalogue()[finding.code] for finding in failed.findings]
    steps = [kind.next_step for kind in kinds if kind.code in _EXPLAINED]
    if has_obstacles:
        steps.insert(0, findings.STEP_FLAT_SCENE)
    return [_advice(findings.FAILS(headline=headline_of(failed).removesuffix(".")), True, *steps[:1])]


def _habits(studies: Sequence[Study[Any]]) -> Iterator[Advice]:
    for code in _HABITS:
        messages = [finding.message for study in studies for finding in study.findings if finding.code == code]
        if messages:
            yield _advice(Finding(code, "; ".join(messages)), False)


def _thin_margins(margins: Study[MarginsSummary]) -> Iterator[Advice]:
    for margin in margins.summary.margins:
        value = margin.inner.value
        if margin.axis == "friction" and value > _USUAL_FRICTION:
            yield _advice(findings.NEEDS_FRICTION(value=value), False, findings.NEEDS_FRICTION.next_step)
        if margin.axis == "action_latency_ms" and value < _USUAL_LATENCY_MS:
            yield _advice(findings.TAKES_LITTLE_LATENCY(value=value), False, findings.TAKES_LITTLE_LATENCY.next_step)


def _check_advice(checks: Study[CheckSummary]) -> list[Advice]:
    return [_advice(check.finding, check.status == "fail") for check in checks.summary.checks if check.finding]


def _findings(advice: Sequence[Advice], of_parts: Sequence[Finding]) -> list[Finding]:
    """Lead with the serious advice, and leave out the findings that any advice has told."""
    leading = [Finding(each.code, findings.with_next_step(each.problem, each.next)) for each in advice if each.serious]
    told = {each.code for each in advice} - {CONTRACT_NOT_EXCLUDED.code}
    return [*leading, *(finding for finding in of_parts if finding.code not in told)]
