"""What `verify` shows of a target scene: the residual, the nominal run, the counterfactual and the task.

This is a part of the view of `verify`, which imports it only for a study that has a scene.
"""

from collections import Counter
from collections.abc import Sequence

from gkjax.core.result import Cause, Verdict
from gkjax.diagnosis.transfer import CounterfactualSummary, ModelComparison, TaskComparison, TransferSummary
from gkjax.diagnosis.transfer.nominal import ModelRuns, NominalSummary
from gkjax.diagnosis.transfer.remedy import PATCHED_FILE, Remedy
from gkjax.report.blocks import Block, Table
from gkjax.report.views.residual import residual_sentence, residual_tables
from gkjax.report.views.task import answer as task_answer
from gkjax.report.views.task import segment_table

_MAX_CHANGES = 24


def headline(summary: TransferSummary, verdict: Verdict, causes: Sequence[Cause]) -> str:
    """Say in one sentence whether the policy transfers to the scene, and if not, why."""
    nominal = summary.nominal
    if verdict == Verdict.PHYSICS:
        groups = " and ".join(cause.term for cause in causes)
        return f"The robot fails in this scene because its dynamics (D) differ from the source model's in {groups}."
    if verdict == Verdict.POLICY_UNDER_TASK:
        return "The policy itself fails this task: it does so in the same way on the model that the trace came from."
    if verdict == Verdict.PASS:
        return (
            f"The trace confirms the contract, and in this scene the robot does as well as in the {nominal.reference}."
        )
    if nominal.status != "pass":
        return "The trace confirms the contract, but the robot fails in this scene, and no cause is proven."
    if summary.task and summary.task.status == "fail":
        return "The robot follows the trace's commands in this scene, but fails the task, and no cause is proven."
    return "The trace confirms the contract, but the evidence on this scene is not enough for a verdict."


def sentences(summary: TransferSummary) -> list[str]:
    """Return what the scene showed, step by step."""
    parts = _task_sentences(summary.task) if summary.task else []
    parts.append(_nominal_sentence(summary.nominal))
    if summary.dynamics:
        parts.append(residual_sentence(summary.dynamics))
    if summary.counterfactual and summary.models:
        parts += _counterfactual_sentences(summary.counterfactual, summary.models)
    return parts


def tables(summary: TransferSummary) -> list[Block]:
    """Return the tables that the scene adds to the report."""
    parts = _counterfactual_tables(summary.counterfactual)[::-1] if summary.counterfactual else []
    if summary.models and summary.models.differences:
        counts = _count_by_group(summary.models)
        parts.append(Table("Target against source", ("group", "values that differ"), list(counts.items())))
    parts.append(_nominal_table(summary.nominal))
    if summary.dynamics:
        parts += residual_tables(summary.dynamics)
    if summary.task:
        parts.append(segment_table("Task on the target", summary.task.target))
        if summary.task.source:
            parts.append(segment_table("Task on the source", summary.task.source))
    return parts


def _count_by_group(models: ModelComparison) -> Counter[str]:
    return Counter(change.group for change in models.differences)


def _task_sentences(task: TaskComparison) -> list[str]:
    parts = task_answer(task.study)
    if task.fails_on_source is not None:
        parts.append(f"The source model {'fails' if task.fails_on_source else 'does not fail'} it in the same way.")
    return parts


def _nominal_sentence(nominal: NominalSummary) -> str:
    seeds = nominal.target.seeds
    reference = nominal.reference
    if nominal.status == "pass":
        return f"The target keeps up with the {reference} on {seeds - nominal.lost} of {seeds} seeds."
    how = nominal.usual_failure(nominal.target)
    if nominal.status == "fail":
        return f"The target does worse than the {reference} on {nominal.lost} of {seeds} seeds ({how})."
    return f"The target fails early on most seeds ({how}), and yet not significantly more than the {reference}."


def _counterfactual_sentences(counterfactual: CounterfactualSummary, models: ModelComparison) -> list[str]:
    if not counterfactual.causes:
        groups = ", ".join(_count_by_group(models)) or "none"
        return [f"No swap of the groups that differ ({groups}) changes that significantly."]
    groups = " and ".join(cause.term for cause in counterfactual.causes)
    parts = [f"Taking the source's {groups} wins lost seeds back."]
    if counterfactual.remedy:
        parts += _remedy_sentences(counterfactual.remedy)
    return parts


def _remedy_sentences(remedy: Remedy) -> list[str]:
    parts = []
    if remedy.threshold:
        between = f"{remedy.threshold.passes_at:.0%} and {remedy.threshold.fails_at:.0%}"
        parts.append(f"It starts to fail between {between} of the way from the source.")
    patched = remedy.patched
    if patched.confirmed and patched.seeds is not None and patched.lost is not None:
        kept = patched.seeds - patched.lost
        parts.append(f"{PATCHED_FILE} keeps up with the source on {kept} of {patched.seeds} seeds.")
    else:
        parts.append(f"No {PATCHED_FILE} was written, since {patched.reason}.")
    return parts


def _nominal_table(nominal: NominalSummary) -> Table:
    models = {"target": nominal.target}
    if nominal.source:
        models["source"] = nominal.source
    rows = []
    for index, segment in enumerate(nominal.segments):
        failures = [_first_failures(runs, index) for runs in models.values()]
        span = f"{segment.start_s:g} to {segment.end_s:g}"
        rows.append([span, segment.asked, segment.judged, *failures])
    columns = ("time, s", "command", "judged", *(f"{name} first fails" for name in models))
    note = (
        f"{nominal.target.seeds} seeds, of which the target loses {nominal.lost} to the "
        f"{nominal.reference} (p = {nominal.p:.2g}). A fall counts in any segment."
    )
    return Table("Nominal run", columns, rows, note)


def _first_failures(runs: ModelRuns, segment: int) -> list[str]:
    return [f"{failure.kind} ({failure.seeds})" for failure in runs.first_failures if failure.segment == segment]


def _counterfactual_tables(counterfactual: CounterfactualSummary) -> list[Block]:
    parts: list[Block] = []
    if counterfactual.attempts:
        columns = ("taken from the source", "seeds still lost", "p, after Holm", "changes", "restores")
        attempts = [
            [attempt.groups, f"{attempt.lost}/{attempt.seeds}", attempt.p, attempt.changes, attempt.restores]
            for attempt in counterfactual.attempts
        ]
        parts.append(Table("Counterfactual", columns, attempts))
    if counterfactual.remedy:
        changes = counterfactual.remedy.changes
        rows = [[change.element, change.field, change.target, change.source] for change in changes[:_MAX_CHANGES]]
        note = f"The first {_MAX_CHANGES} of {len(changes)}." if len(changes) > _MAX_CHANGES else ""
        parts.append(Table("Smallest change", ("element", "field", "target", "source"), rows, note))
    return parts
