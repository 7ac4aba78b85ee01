"""The view of `deviation`: a deployment against training."""

from collections.abc import Mapping, Sequence
from typing import Any

from gkjax.core.result import Study
from gkjax.diagnosis.deviation import DeviatingValue, DeviationSummary, TargetError
from gkjax.report.blocks import BLUE, Block, Plot, Table
from gkjax.report.views.verify import named_causes


def answer(study: Study[DeviationSummary]) -> list[str]:
    """Say in what the deployment departs from training, or that it does not."""
    if study.causes:
        return [f"The deployment departs from training in {named_causes(study.causes)}."]
    if study.summary.deviations:
        return ["The deployment matches the training contract, within its rounding."]
    return ["The deployment matches the training contract."]


def blocks(study: Study[DeviationSummary]) -> list[Block]:
    """Return the table of the numbers that differ, and the plot of their effect on a trace's targets."""
    summary = study.summary
    parts: list[Block] = []
    if summary.deviations:
        parts.append(_deviations(summary.deviations))
    errors = summary.target_error_rad
    if errors and any(error.max for error in errors.values()):
        parts.append(_target_errors(errors))
    return parts


def _deviations(values: Sequence[DeviatingValue]) -> Table:
    """Lay out the numbers, with one row for all the joints that deviate alike."""
    joints: dict[tuple[str | None, ...], list[str]] = {}
    for value in values:
        change = None if value.change is None else f"{value.change:+.2%}"
        cells = (value.field, f"{value.deployed:.4g}", f"{value.trained:.4g}", change, value.status)
        joints.setdefault(cells, []).append(value.column)
    rows = [[*cells, names] for cells, names in joints.items()]
    return Table("Deviations", ("field", "deployed", "trained", "change", "status", "joints"), rows)


def _target_errors(errors: Mapping[str, TargetError]) -> Plot:
    def draw(figure: Any) -> None:
        panel = figure.subplots()
        panel.barh(list(errors), [error.max for error in errors.values()], color=BLUE)
        panel.invert_yaxis()
        panel.set_xlabel("largest difference in the target, rad")

    return Plot("Effect on the targets", draw, (9, 1 + 0.17 * len(errors)), "For the actions in the trace.")
