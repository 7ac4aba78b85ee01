"""The evidence that a target scene adds to a trace's boundaries."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from gkjax.core.result import Cause, Finding, Result, Verdict
from gkjax.diagnosis.dynamics import study as dynamics
from gkjax.diagnosis.dynamics.steps import select_steps
from gkjax.diagnosis.transfer import wording
from gkjax.diagnosis.transfer.attribution import fails_alike
from gkjax.diagnosis.transfer.counterfactual import Counterfactual, groups_of
from gkjax.diagnosis.transfer.course import MAX_SECONDS, course_of
from gkjax.diagnosis.transfer.differences import find_differences
from gkjax.diagnosis.transfer.leftovers import find_leftovers
from gkjax.diagnosis.transfer.matching import match
from gkjax.diagnosis.transfer.nominal import Nominal, run_nominal
from gkjax.diagnosis.transfer.remedy import PATCHED, find_remedy
from gkjax.diagnosis.transfer.swaps import Swapper
from gkjax.diagnosis.verdict import Evidence, Status, decide
from gkjax.envs.legged.task_files import TaskSpec
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.search import TrialLog
from gkjax.studies.task import run_task
from gkjax.trace import Trace

LANES = 8  # rounds are small, and an idle lane still costs the controller's time
_TASK_STATUS: dict[Verdict, Status] = {Verdict.PASS: "pass", Verdict.TASK_FAILURE_OBSERVED: "fail"}
_UNATTRIBUTED = ("TASK_NOT_ATTRIBUTED", tables.SILENT_CONTRACT.code)


class Transfer:
    """Each step adds to the evidence, the summary and the wording."""

    def __init__(self, evaluator: Evaluator, trace: Trace, evidence: Evidence, seed: int, seeds: int) -> None:
        self.evaluator, self.trace, self.evidence, self.seed, self.seeds = evaluator, trace, evidence, seed, seeds
        self.source, self.findings = dynamics.load_source(trace, evaluator.env.contract, evaluator.env.robot)
        self.summary: dict[str, Any] = dict.fromkeys(("residual", "models", "nominal", "counterfactual", "task"))
        self.causes: list[Cause] = []
        self.files: dict[str, bytes] = {}
        self.sentences: list[str] = []
        self.task_rows: Sequence[Any] = ()
        self.swapper, self.twin = Swapper(TrialLog(evaluator), ()), False
        if self.source:
            matching = match(evaluator.env.robot, self.source)
            differences = find_differences(matching, efforts=evaluator.env.setup.limits == "scene")
            left, self.twin = find_leftovers(matching, differences)
            self.swapper = Swapper(TrialLog(evaluator), differences)
            self.summary["models"] = {"differences": [d.data() for d in differences], "not_swappable": left}
            if left:
                self.findings.append(Finding("NOT_SWAPPABLE", f"no counterfactual can copy {'; '.join(left)}"))

    @property
    def identical(self) -> bool:
        return self.twin and not self.swapper.differences

    @cached_property
    def source_evaluator(self) -> Evaluator:
        return self.evaluator.beside(self.evaluator.env.with_robot(self.source or self.evaluator.env.robot))

    def check_dynamics(self) -> None:
        evaluator = self.evaluator
        if (steps := select_steps(self.trace, evaluator.env.contract)) is None:
            self.findings.append(Finding("NOT_CHECKED", f"boundary D was not checked: {dynamics.NEEDS_STEPS}"))
            return
        source, limits = (
            evaluator.env.robot if self.identical else self.source,
            evaluator.env.setup.torque_limits(evaluator.env.contract),
        )
        found = dynamics.check_dynamics(steps, evaluator.env.contract, evaluator.env.robot, source, limits)
        self.evidence, self.summary["residual"] = replace(self.evidence, d=found.status), found.summary
        self.findings += found.findings
        self.sentences.append(dynamics.describe(found))

    def _on_source(self, trials: Sequence[Trial]) -> Sequence[Outcome]:
        """Where the source is the target with other values, it runs as that, and shares the counterfactual's trials."""
        if self.twin:
            return self.swapper.each([self.swapper.differences], trials, "Running the source")[0]
        return self.source_evaluator.run(trials, "Running the source")

    def run_nominal(self) -> Nominal:
        course = course_of(self.trace, self.evaluator.env.contract, self.evaluator.env.robot)
        on_target = partial(self.swapper.log.run, stage="Running the target")
        nominal = run_nominal(course, self.seed, self.seeds, on_target, self._on_source if self.source else None)
        data = self.summary["nominal"] = nominal.data()
        self.evidence = replace(self.evidence, nominal=nominal.status)
        self.sentences.insert(0, wording.nominal_sentence(data))
        self.findings += tables.divergence(nominal.target)
        if data["source"] and (failed := data["source"]["failed"]):
            text = f"the source fails {failed} of {self.seeds} seeds ({wording.first_failure(data, 'source')})"
            self.findings.append(Finding("SOURCE_FAILS", f"{text}, so the target is not judged past that on them"))
        if nominal.status == "pass" and data["lost"]:
            text = (
                f"the target loses {data['lost']} seeds ({wording.first_failure(data, 'target')}), too few to be sure"
            )
            self.findings.append(Finding("NOT_SIGNIFICANT", f"{text}; raise seeds"))
        if not nominal.course.walks.any():
            text = "the reference tracks no command that lasts a second, so the nominal run judges no walking"
            self.findings.append(Finding("NO_WALK_JUDGED", f"{text}; record longer commands, with the base's velocity"))
        if course.trial.seconds >= MAX_SECONDS:
            self.findings.append(Finding("NOMINAL_CUT", f"the nominal run covers the trace's first {MAX_SECONDS:g} s"))
        return nominal

    def explain(self, nominal: Nominal) -> None:
        search = Counterfactual(self.swapper, nominal)
        found = search.search()
        remedy = find_remedy(self.evaluator, nominal, search, found[0].swap) if found and found[0].restores else None
        attempts = [attempt.data() for attempt in search.attempts]
        self.summary["counterfactual"] = {"attempts": attempts, "remedy": remedy and remedy.summary}
        self.evidence = replace(self.evidence, counterfactual_changes=bool(found))
        self.causes = wording.causes_of(found, remedy)
        if remedy and remedy.xml:
            self.files[PATCHED] = remedy.xml.encode()
        if found:
            named = " and ".join(cause.term for cause in self.causes)
            self.sentences.append(f"Taking the source's {named} wins lost seeds back.{wording.remedy_sentence(remedy)}")
        else:
            tried = ", ".join(groups_of(self.swapper.differences)) or "none"
            self.sentences.append(f"No swap of the groups that differ ({tried}) changes that significantly.")

    def run_task(self, spec: TaskSpec) -> None:
        result = run_task(self.evaluator, spec, {}, self.seed, self.seeds)
        status, alike = _TASK_STATUS.get(result.verdict, "open"), False
        self.findings += [finding for finding in result.findings if finding.code not in _UNATTRIBUTED]
        self.sentences.insert(0, result.headline)
        self.summary["task"], self.task_rows = {"status": status, "target": result.summary}, result.trials
        if status == "fail" and self.source:
            theirs = result if self.identical else run_task(self.source_evaluator, spec, {}, self.seed, self.seeds)
            self.summary["task"] |= {
                "source": theirs.summary,
                "fails_on_source": (alike := fails_alike(result, theirs)),
            }
            self.sentences.insert(1, f"The source model {'fails' if alike else 'does not fail'} it in the same way.")
        self.evidence = replace(self.evidence, task=status, task_fails_on_source=alike)

    def rows(self) -> list[dict[str, Any]]:
        """A swap's values stay in `setup`, since they would make hundreds of columns."""
        log = self.swapper.log
        own = [
            {key: value for key, value in row.items() if key not in outcome.trial.params}
            for row, outcome in zip(log.rows(), log.outcomes)
        ]
        rows = own + [dict(row) | {"stage": "Running the task"} for row in self.task_rows]
        return [row | {"trial": index} for index, row in enumerate(rows)]


def _shortfall(evidence: Evidence) -> str:
    """Why a counterfactual that changes the outcome is not enough."""
    if evidence.d != "above_floor":
        return "the trace's residual is not above a calibrated floor"
    return "only a golden trace on which B, A and C pass excludes a contract error"


def with_target(
    result: Result, evidence: Evidence, evaluator: Evaluator, trace: Trace, task: TaskSpec | None, seed: int, seeds: int
) -> Result:
    """`result`, which passed B, A and C, after D, the nominal run, and then the counterfactual or the task."""
    study = Transfer(evaluator, trace, evidence, seed, seeds)
    study.check_dynamics()
    nominal = study.run_nominal()
    if nominal.status == "fail" and study.source:
        study.explain(nominal)
    if task and nominal.status == "pass":
        study.run_task(task)
    elif task:
        study.findings.append(Finding("NOT_CHECKED", "the task was not run, since the nominal run does not pass"))
    decision = decide(study.evidence)
    if decision.verdict != Verdict.PHYSICS:
        lead = f"no cause is named, since {_shortfall(study.evidence)}. But"
        study.findings += [Finding("COUNTERFACTUAL", f"{lead} {cause.message}") for cause in study.causes]
    if decision.verdict == Verdict.TASK_FAILURE_OBSERVED:
        text = "the task's failure is laid on nothing, and a silent contract error in what the trace never did"
        study.findings.append(Finding(tables.SILENT_CONTRACT.code, f"{text} is not excluded"))
    boundaries = result.summary["boundaries"] | {"D": study.evidence.d}
    return replace(
        result,
        verdict=decision.verdict,
        evidence=decision.level,
        headline=" ".join([result.headline, *study.sentences]),
        summary={**result.summary, "boundaries": boundaries, **study.summary},
        findings=[*result.findings, *study.findings],
        causes=study.causes if decision.verdict == Verdict.PHYSICS else [],
        trials=study.rows(),
        files=study.files,
    )
