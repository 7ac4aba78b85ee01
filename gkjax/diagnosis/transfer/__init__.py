"""`verify` with a scene: does the policy transfer to that scene, and if not, which difference in the physics is why?

The target is the scene, and the source is the model that the trace was simulated on. This runs once the trace has
confirmed the contract:

1. `matching`, `differences` and `unswappable` compare the two models.
2. `gkjax.diagnosis.dynamics` checks boundary D.
3. `schedule` and `nominal` run the trace's commands on both models in closed loop.
4. If the target does worse, `counterfactual` finds the source's values that bring the walk back, and `remedy` and
   `patch` write them into a scene. If it keeps up, the task that the user asked for runs on both models.
"""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

from gkjax.core.findings import transfer as findings
from gkjax.core.findings.diagnosis import DYNAMICS_NOT_CHECKED
from gkjax.core.findings.transfer import ParameterChange
from gkjax.core.result import NOT_STORED, STORED_IF_SET, STORED_INLINE, Cause, Finding, Study, Verdict
from gkjax.diagnosis.dynamics import DynamicsSummary, check_dynamics, dynamics_findings, load_source
from gkjax.diagnosis.dynamics.steps import MIN_STEPS, select_steps
from gkjax.diagnosis.transfer.counterfactual import CounterfactualSearch, SwapAttempt, SwapRunner
from gkjax.diagnosis.transfer.differences import ModelDifference, find_differences
from gkjax.diagnosis.transfer.matching import match_models
from gkjax.diagnosis.transfer.nominal import DECISIVE_SEEDS, NominalRun, NominalSummary, run_nominal
from gkjax.diagnosis.transfer.remedy import PATCHED_FILE, Remedy, find_remedy
from gkjax.diagnosis.transfer.schedule import clip_schedule, reference_schedule
from gkjax.diagnosis.transfer.unswappable import Unswappable, find_unswappable
from gkjax.diagnosis.verdict import CheckStatus, Evidence, decide
from gkjax.diagnosis.verify import VerifySummary
from gkjax.envs.legged.task_files import TaskSpec
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.search import TrialLog
from gkjax.studies.clip_checks import ClipWitness
from gkjax.studies.task import TaskSummary, run_task
from gkjax.trace import Trace

CHUNK = 8  # trials at a time; the rounds are small, and an idle lane still costs the controller's time
_TASK_STATUS: dict[Verdict, CheckStatus] = {Verdict.PASS: "pass", Verdict.TASK_FAILURE_OBSERVED: "fail"}
# A task that runs alone says that it has no trace and no source model. Here it has them.
_ONLY_FOR_A_LONE_TASK = ("TASK_NOT_ATTRIBUTED", "CONTRACT_NOT_EXCLUDED")


@dataclass(frozen=True)
class ModelComparison:
    """The values in which the target differs from the source, and in words the differences that cannot be swapped."""

    differences: list[ParameterChange]
    not_swappable: list[str]


@dataclass(frozen=True)
class CounterfactualSummary:
    """What swapping the source's values into the target showed.

    Attributes:
        attempts: The swaps that ran on every seed.
        remedy: The smallest change, if a swap restores the walk.
        causes: One for each group that wins seeds back. They are the study's causes only under `PHYSICS`.
    """

    attempts: list[SwapAttempt]
    remedy: Remedy | None
    causes: list[Cause] = field(metadata=NOT_STORED)


@dataclass(frozen=True)
class TaskComparison:
    """The task that the user asked for.

    Attributes:
        status: Whether the target does it.
        target: The task's own summary on the target.
        source: The same on the source, where it runs only if the target fails.
        fails_on_source: Whether the source fails it in the same way.
        study: The task's whole study on the target.
    """

    status: CheckStatus
    target: TaskSummary
    study: Study[TaskSummary] = field(metadata=NOT_STORED)
    source: TaskSummary | None = field(default=None, metadata=STORED_IF_SET)
    fails_on_source: bool | None = field(default=None, metadata=STORED_IF_SET)


@dataclass(frozen=True)
class TransferSummary:
    """What `verify` found with a scene. A part that did not run is None.

    Attributes:
        contract: Boundaries B, A and C, with the status of D added to them.
        dynamics: Boundary D.
        models: The target against the source.
        nominal: The trace's commands in closed loop.
        counterfactual: The search for the values that matter, after a failed nominal run.
        task: The user's task, after a nominal run that passed.
    """

    contract: VerifySummary = field(metadata=STORED_INLINE)
    dynamics: DynamicsSummary | None = field(metadata={"key": "residual"})
    models: ModelComparison | None
    nominal: NominalSummary
    counterfactual: CounterfactualSummary | None
    task: TaskComparison | None


def judge_transfer(
    verified: Study[VerifySummary], evaluator: Evaluator, trace: Trace, task: TaskSpec | None, seed: int, seeds: int
) -> Study[TransferSummary]:
    """Add what a target scene shows to the study of a trace.

    Args:
        verified: The trace's study at B, A and C, which has passed.
        evaluator: Runs the policy on the target.
        trace: The trace.
        task: A task to run if the nominal run passes, or None.
        seed: The base of the seeds.
        seeds: How many paired seeds to use.
    """
    models = _TwoModels(evaluator, trace, seed, seeds)
    dynamics = models.check_dynamics()
    nominal = models.run_nominal()
    counterfactual = None
    if nominal.status == "fail" and models.source:
        counterfactual = models.run_counterfactual(nominal)
    task_comparison = None
    if task and nominal.status == "pass":
        task_comparison = models.run_task(task)
    elif task:
        models.findings.append(findings.TASK_NOT_RUN())

    suspects = counterfactual.causes if counterfactual else []
    evidence = dataclasses.replace(
        verified.summary.evidence,
        dynamics=dynamics.residual.status if dynamics else "skipped",
        nominal=nominal.status,
        counterfactual_changes=bool(suspects),
        task=task_comparison.status if task_comparison else "skipped",
        task_fails_on_source=bool(task_comparison and task_comparison.fails_on_source),
    )
    decision = decide(evidence)
    boundaries = verified.summary.boundaries | {"D": evidence.dynamics}
    summary = TransferSummary(
        contract=dataclasses.replace(verified.summary, boundaries=boundaries),
        dynamics=dynamics,
        models=models.comparison(),
        nominal=nominal.summary(),
        counterfactual=counterfactual,
        task=task_comparison,
    )
    return Study(
        command="verify",
        verdict=decision.verdict,
        summary=summary,
        evidence=decision.level,
        findings=[*verified.findings, *models.findings, *_verdict_findings(decision.verdict, evidence, suspects)],
        causes=suspects if decision.verdict == Verdict.PHYSICS else [],
        trials=_trial_rows(models.runner.log, task_comparison),
        files=_patched_file(counterfactual),
    )


class _TwoModels:
    """The target and the source, and the steps that run on them. Each step adds to `findings`."""

    def __init__(self, evaluator: Evaluator, trace: Trace, seed: int, seeds: int) -> None:
        self._evaluator = evaluator
        self._trace = trace
        self._seed = seed
        self._seeds = seeds
        self._contract = evaluator.env.contract
        self._target = evaluator.env.robot
        self.source, self.findings = load_source(trace, self._contract, self._target)

        differences: list[ModelDifference] = []
        self._unswappable = Unswappable([], swaps_give_source=False)
        if self.source:
            matching = match_models(self._target, self.source)
            differences = find_differences(matching, with_efforts=evaluator.env.setup.limits == "scene")
            self._unswappable = find_unswappable(matching, differences)
        if self._unswappable.descriptions:
            self.findings.append(findings.NOT_SWAPPABLE(descriptions=self._unswappable.descriptions))
        self._identical = self._unswappable.swaps_give_source and not differences
        self.runner = SwapRunner(TrialLog(evaluator), differences)

    def comparison(self) -> ModelComparison | None:
        if self.source is None:
            return None
        changes = [difference.summary() for difference in self.runner.differences]
        return ModelComparison(changes, self._unswappable.descriptions)

    def check_dynamics(self) -> DynamicsSummary | None:
        steps = select_steps(self._trace, self._contract)
        if steps is None:
            self.findings.append(DYNAMICS_NOT_CHECKED(min_steps=MIN_STEPS))
            return None
        source = self._target if self._identical else self.source
        limits = self._evaluator.env.setup.torque_limits(self._contract)
        dynamics = check_dynamics(steps, self._contract, self._target, source, limits)
        self.findings += dynamics_findings(dynamics)
        return dynamics

    def run_nominal(self) -> NominalRun:
        clip = self._evaluator.env.reference
        if clip:  # the trace and the contract may share a mistake, which no boundary shows
            self.findings += [doubt.finding for doubt in ClipWitness(self._evaluator.env.setup).doubts(self._contract)]
            schedule = clip_schedule(self._trace, self._contract, self._target, clip)
        else:
            schedule = reference_schedule(self._trace, self._contract, self._target)
        on_target = partial(self.runner.log.run, stage="Running the target")
        on_source = self._run_on_source if self.source else None
        nominal = run_nominal(schedule, self._seed, self._seeds, on_target, on_source)
        self.findings += nominal.findings()
        return nominal

    def run_counterfactual(self, nominal: NominalRun) -> CounterfactualSummary:
        search = CounterfactualSearch(self.runner, nominal)
        best = search.find_groups()
        remedy = None
        if best and best[0].restores:
            remedy = find_remedy(self._evaluator, nominal, search, best[0].swap)
        return CounterfactualSummary(search.attempts, remedy, _causes(best, remedy))

    def run_task(self, task: TaskSpec) -> TaskComparison:
        on_target = run_task(self._evaluator, task, {}, self._seed, self._seeds)
        self.findings += [finding for finding in on_target.findings if finding.code not in _ONLY_FOR_A_LONE_TASK]
        status = _TASK_STATUS.get(on_target.verdict, "open")
        if status != "fail" or self.source is None:
            return TaskComparison(status, on_target.summary, on_target)
        on_source = on_target
        if not self._identical:
            on_source = run_task(self._source_evaluator, task, {}, self._seed, self._seeds)
        alike = fails_alike(on_target, on_source)
        return TaskComparison(status, on_target.summary, on_target, on_source.summary, fails_on_source=alike)

    @cached_property
    def _source_evaluator(self) -> Evaluator:
        assert self.source
        return self._evaluator.beside(self._evaluator.env.with_robot(self.source))

    def _run_on_source(self, trials: Sequence[Trial]) -> Sequence[Outcome]:
        """Run the source as the target with every swap if it is just that, so that the counterfactual can reuse it."""
        if self._unswappable.swaps_give_source:
            (outcomes,) = self.runner.run_each([self.runner.differences], trials, "Running the source")
            return outcomes
        return self._source_evaluator.run(trials, "Running the source")


def fails_alike(target: Study[TaskSummary], source: Study[TaskSummary]) -> bool:
    """Return whether the source fails a task as the target does.

    It must fail each segment that the target fails often, or fails most, in the same way and about as often.
    """
    if target.verdict != source.verdict or target.summary.totals.falls - source.summary.totals.falls >= DECISIVE_SEEDS:
        return False
    most_failures = max(segment.failed for segment in target.summary.segments)
    often = max(min(DECISIVE_SEEDS, most_failures), 1)
    for segment, on_source in zip(target.summary.segments, source.summary.segments):
        if segment.failed < often:
            continue
        if segment.kind not in on_source.kinds or segment.failed - on_source.failed >= DECISIVE_SEEDS:
            return False
    return True


def _causes(attempts: Sequence[SwapAttempt], remedy: Remedy | None) -> list[Cause]:
    """Return one cause for each group in the attempts. The remedy is the first attempt, narrowed."""
    causes: dict[str, Cause] = {}
    for attempt in attempts:
        if remedy and attempt is attempts[0]:
            changes = remedy.changes
        else:
            changes = [difference.summary() for difference in attempt.swap]
        for change in changes:
            if change.group not in causes:
                causes[change.group] = findings.physics_cause(change.group, changes, attempt.restores)
    return list(causes.values())


def _verdict_findings(verdict: Verdict, evidence: Evidence, suspects: Sequence[Cause]) -> list[Finding]:
    """Say what keeps the verdict from naming a cause."""
    if verdict == Verdict.PHYSICS:
        return []
    if verdict == Verdict.TASK_FAILURE_OBSERVED:
        return [findings.TASK_FAILURE_UNEXPLAINED()]
    if evidence.dynamics != "above_floor":
        return [findings.COUNTERFACTUAL_WITHOUT_RESIDUAL(cause=cause.message) for cause in suspects]
    return [findings.COUNTERFACTUAL_WITHOUT_GOLDEN_TRACE(cause=cause.message) for cause in suspects]


def _patched_file(counterfactual: CounterfactualSummary | None) -> dict[str, bytes]:
    if counterfactual and counterfactual.remedy and counterfactual.remedy.patched.xml:
        return {PATCHED_FILE: counterfactual.remedy.patched.xml.encode()}
    return {}


def _trial_rows(log: TrialLog, task: TaskComparison | None) -> list[dict[str, Any]]:
    """List the trials on the target. A swap's values are only in `setup`, since they would make hundreds of columns."""
    rows = []
    for row, outcome in zip(log.rows(), log.outcomes):
        rows.append({key: value for key, value in row.items() if key not in outcome.trial.params})
    if task:
        rows += [{**row, "stage": "Running the task"} for row in task.study.trials]
    return [row | {"trial": index} for index, row in enumerate(rows)]
