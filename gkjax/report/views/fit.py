"""The view of `fit`: the fitted values, the replay before and after, and the policy on the twin."""

from typing import Any

from gkjax.core.findings.fit import amount
from gkjax.core.result import Study, Verdict
from gkjax.diagnosis.fit import FitSummary, JointReplay
from gkjax.diagnosis.fit.closed_loop import ClosedLoop
from gkjax.report.blocks import BLUE, GREY, RED, Block, Plot, Table


def answer(study: Study[FitSummary]) -> list[str]:
    """Say what the robot has and how much better the twin is, or what makes the policy fail on it."""
    summary = study.summary
    errors = f"{summary.error.before:.3g} to {summary.error.after:.3g} rad"
    if study.verdict == Verdict.UNDETERMINED:
        return [f"This log does not settle a model: the fit takes the joint error only from {errors}."]
    values = {value.name: value for value in summary.parameters}
    if study.causes:
        axis = study.causes[0].term
        logged = "The logged failure comes back" if summary.falls_s or summary.shakes else "The policy fails"
        return [f"{logged} on the twin, because the robot has {amount(axis, values[axis].value)}."]
    known = [amount(value.name, value.value) for value in summary.parameters[:2] if value.identified]
    has = f"The robot has {' and '.join(known)}, and its" if known else "The"
    fitted = f"{has} twin takes the joint error from {errors} on rows that were not fitted."
    if summary.closed_loop and summary.closed_loop.twin.failures:
        return ["The policy fails on the twin that was fitted to this log.", fitted]
    if summary.falls_s or summary.shakes:
        return [fitted, f"The robot {'falls' if summary.falls_s else 'shakes'} in the log."]
    return [fitted]


def _replay_plot(comparison: JointReplay) -> Plot:
    def draw(figure: Any) -> None:
        panel = figure.subplots()
        panel.plot(comparison.seconds, comparison.logged, color=GREY, linewidth=3, label="logged")
        panel.plot(comparison.seconds, comparison.before, color=RED, linewidth=1, label="the scene as given")
        panel.plot(comparison.seconds, comparison.after, color=BLUE, linewidth=1, label="the twin")
        panel.set(xlabel="time, s", ylabel="rad", title=comparison.joint)
        panel.legend(ncols=3)

    return Plot("The replay", draw, note="The joint that gains most from the fit, on rows that were not fitted.")


def _policy_tables(loop: ClosedLoop) -> list[Block]:
    models = {"the scene as given": loop.scene, "the twin": loop.twin}
    models |= {f"the twin with the scene's {axis}": counts for axis, counts in loop.without.items()}
    rows = [[name, counts.falls, counts.failures] for name, counts in models.items()]
    note = f"Of {loop.seeds} trials on each model, with the same seeds."
    tables: list[Block] = [Table("The policy on the twin", ("model", "falls", "falls or shakes"), rows, note)]
    if loop.margins:
        margins = [[own.axis, own.fitted, own.takes, own.fails_at] for own in loop.margins]
        note = "Each axis alone, on the scene as given."
        tables.append(
            Table("The robot against the margins", ("axis", "robot", "policy takes", "fails at"), margins, note)
        )
    return tables


def blocks(study: Study[FitSummary]) -> list[Block]:
    """Return the values for the whole robot, the policy's trials, the replay, and any values by joint."""
    summary = study.summary
    columns = ("parameter", "scene", "fitted", "95% interval", "identified")
    rows = [
        [own.name, own.nominal, own.value, "{:.3g} to {:.3g}".format(*own.ci95), own.identified]
        for own in summary.parameters
    ]
    note = "Fitted on rows {} to {}, and judged on rows {} to {}.".format(*summary.fitted_rows, *summary.judged_rows)
    parts: list[Block] = [Table("Fitted values", columns, [row for row in rows if "." not in str(row[0])], note)]
    parts += _policy_tables(summary.closed_loop) if summary.closed_loop else []
    parts.append(_replay_plot(summary.comparison))
    by_joint = [row for row in rows if "." in str(row[0])]
    return [*parts, Table("Fitted values by joint", columns, by_joint, place="detail")] if by_joint else parts
