"""Margins on every axis, for pushes, and for all disturbances together."""

from collections.abc import Sequence
from typing import Any

from gkjax.core import stats
from gkjax.core.result import Finding, Result, Verdict
from gkjax.envs.legged.judge import AXES, describe, stands_by_design
from gkjax.envs.legged.params import check_params
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.search import TrialLog
from gkjax.studies.baseline import fall_timing
from gkjax.studies.margins.brackets import CLEAN_RUN, RATE, Criterion, bracket
from gkjax.studies.margins.combined import Ranges, combined, usual_ranges
from gkjax.studies.margins.ladders import ladders
from gkjax.studies.margins.pushes import push_margins
from gkjax.studies.run import ignored_axes, tracking_summary

_HEADLINE_AXES = {"friction": "friction down to {:g}", "payload_kg": "{:g} kg of payload"}
_HEADLINE_AXES |= {"action_latency_ms": "{:g} ms of action latency"}


def _no_margin(log: TrialLog, outcomes: Sequence[Outcome], nominal: dict[str, Any], inert: bool) -> Result:
    """Undisturbed, the policy is not shown to fail under 5% of the time, so there is nothing to measure from."""
    setting = describe(outcomes[0].trial.schedule[0][1:])
    what = f"fails on {nominal['failures']} of {nominal['trials']} seeds" if nominal["failures"] else "diverges"
    text = (
        f"With no disturbance the robot {'ignores its command' if inert else what} at {setting}, so it has no margins."
    )
    failed = inert or nominal["failures"] > 0
    findings = fall_timing(log.evaluator, outcomes)[1] + tables.divergence(outcomes) + [tables.SILENT_CONTRACT] * failed
    summary: dict[str, Any] = {"nominal": nominal, "margins": [], "pushes": None, "together": None}
    verdict = tables.verdict_of(failed, outcomes)
    return Result("margins", verdict, text, summary=summary, findings=findings, trials=log.rows())


def _headline(setting: str, summary: dict[str, Any]) -> str:
    rows = [row for row in summary["margins"] if row["axis"] in _HEADLINE_AXES]
    parts = [_HEADLINE_AXES[row["axis"]].format(row["inner"]["value"]) for row in rows]
    parts = parts or [
        f"{row['axis']} {row['direction']} to {row['inner']['value']:g}" for row in summary["margins"][:3]
    ]
    if pushes := summary["pushes"]:
        parts.append(f"a {min(row['survived_n'] for row in pushes['directions']):.0f} N push from any side")
    text = (
        f"At {setting} the robot takes, one at a time, {', '.join(parts)}." if parts else f"It stays up at {setting}."
    )
    if both := summary["together"]:
        text += f" With all disturbances together it falls in {both['falls']} of {both['trials']} trials"
        text += f" (at most {both['upper_bound']:.1%}, at 95% confidence)."
    return text


def _open_brackets(rows: Sequence[dict[str, Any]]) -> list[Finding]:
    unclosed = [row for row in rows if row["outer"] is None and row["inner"]["value"] != row["searched_to"]]
    text = "past {value:g}, {axis} is neither shown safe nor shown to fail up to {searched_to:g}"
    return [Finding("BRACKET_OPEN", text.format(value=row["inner"]["value"], **row)) for row in unclosed]


def run_margins(
    evaluator: Evaluator,
    template: Trial,
    *,
    axes: Sequence[str] | None,
    pushes: bool,
    ranges: Ranges,
    seed: int,
    seeds: int,
) -> Result:
    """`seeds` is for all disturbances together, and 0 leaves that out. `ranges` replace the usual ones there."""
    log, command = TrialLog(evaluator), template.schedule[0][1:]
    rungs = ladders(
        evaluator.env.robot,
        evaluator.env.contract,
        evaluator.env.actuated(evaluator.env.shape(template)).timestep,
        axes,
    )
    for end in (0, 1):
        check_params(evaluator.env.robot.scene, {name: bounds[end] for name, bounds in ranges.items()})
    outcomes = log.run(Criterion(template, seed, ()).trials({}, CLEAN_RUN), "Undisturbed")
    ignored, inert = ignored_axes(evaluator, template, tracking_summary(command, outcomes))
    standing = stands_by_design(command, evaluator.env.contract.commands.stand_threshold)
    criterion = Criterion(
        template, seed, tuple(i for i in range(3) if command[i] and not standing and AXES[i] not in ignored)
    )
    nominal = criterion.evidence(outcomes)
    if inert or nominal["upper_bound"] >= RATE:
        return _no_margin(log, outcomes, nominal, inert)

    summary: dict[str, Any] = {"nominal": nominal, "run_seconds": template.seconds}
    summary["margins"] = log.solve([bracket(criterion, rung, nominal) for rung in rungs], "Bracketing")
    summary["pushes"] = push_margins(log, template) if pushes else None
    everything = usual_ranges(evaluator.env.robot) | dict(ranges)
    summary["together"] = combined(log, template, everything, seed, seeds) if seeds else None
    summary |= {"trials": len(log.outcomes), "sim_seconds": evaluator.simulated_s}
    findings = _open_brackets(summary["margins"]) + tables.divergence(log.outcomes)
    findings += [
        Finding("COMMAND_IGNORED", f"{axis} is ignored even undisturbed, and is not judged") for axis in ignored
    ]
    if (both := summary["together"]) and stats.lower_bound(both["falls"], both["trials"]) > RATE:
        text = (
            f"with all disturbances together, each in the range listed, it falls in {both['fall_rate']:.0%} of trials"
        )
        findings.append(Finding("FALLS_WHEN_COMBINED", text))
    text = _headline(describe(command), summary)
    return Result("margins", Verdict.PASS, text, summary=summary, findings=findings, trials=log.rows())
