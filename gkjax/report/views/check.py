"""The checks of a setup, each in one line, and the PD margin of every joint."""

import dataclasses
from collections import Counter
from typing import Any

from gkjax.contract import Contract
from gkjax.core.findings.studies import counted_modes, largest_pd_margin, some
from gkjax.core.result import Study
from gkjax.report.blocks import BLUE, RED, Block, Plot, Table
from gkjax.studies import check as checks
from gkjax.studies.check import CheckSummary, SetupCheck
from gkjax.studies.clip_checks import ClipLimits
from gkjax.studies.stability import PD_LIMIT

_NAMED_AS = {"warn": "These give a warning", "skipped": "These were not run"}


def _why_skipped(name: str, contract: Contract) -> str:
    unstated = "trained range" if contract.commands.limits else "command limits"
    return {
        "symmetry": "the robot has no mirrored joints",
        "linear_modes": "MuJoCo cannot linearise this scene's integrator",
        "command_range": f"no file states the {unstated}; add preset= or set.commands",
        "torque_limits": "the contract states none; add preset= or set.effort_limit",
    }[name]


def _what_passed(details: Any, contract: Contract) -> str:
    match details:
        case checks.SideComparison(pairs):
            return f"all {pairs} mirrored pairs agree on pose, kp and kd"
        case checks.PdMargins(joint, margin, step_s):
            return largest_pd_margin(margin, joint, step_s, PD_LIMIT)
        case checks.GrowingModes(modes, drive=drive):
            unseen = "; in a simulation no joint vibrates" if modes.unstable else ""
            return counted_modes(drive, modes.unstable, modes.tipping, modes.drift) + unseen
        case checks.CommandProblems():
            return "the commands lie inside the trained range and outside dead zones"
        case checks.ClipEvidence():
            return "nothing in the clip or in the policy's file speaks against its rate, its order or its quaternions"
        case ClipLimits(speeds_known=known, on_the_ground=bodies):
            speeds = "and speeds" if known else "(no file states their speeds; add set.velocity_limit)"
            touching = f"; beside the feet it puts down {some(list(bodies))}" if bodies else ""
            return f"the clip keeps within the joints' ranges {speeds}{touching}"
        case checks.LimitDifferences(rows):
            return f"they differ on {len(rows)} joints, and a walk reaches none" if rows else "contract and scene agree"
        case checks.StartContacts(clearance_m):
            return f"the feet start {clearance_m * 1e3:.0f} mm above the floor"
        case checks.ClampedJoints() if contract.drive == "scene":
            return "the drive clamps targets as the scene's actuators do"
        case checks.ClampedJoints(servos=0):
            return "the scene has no position actuator with a ctrlrange"
        case checks.ClampedJoints():
            return "a walk's targets stay inside it"
    return "fields by source: " + ", ".join(f"{count} {source}" for source, count in Counter(details).most_common())


def message(check: SetupCheck, contract: Contract) -> str:
    """Say in one line what a check found."""
    if check.finding:
        return check.finding.message
    return _why_skipped(check.name, contract) if check.status == "skipped" else _what_passed(check.details, contract)


def worded(summary: CheckSummary) -> CheckSummary:
    """Return the summary with each check's `message` filled in."""
    filled = [dataclasses.replace(check, message=message(check, summary.contract)) for check in summary.checks]
    return dataclasses.replace(summary, checks=filled)


def answer(study: Study[CheckSummary]) -> list[str]:
    """Count the checks that pass, and name the others."""
    every = study.summary.checks

    def named(status: str) -> str:
        return ", ".join(check.name for check in every if check.status == status)

    parts = [f"{sum(check.status == 'pass' for check in every)} of {len(every)} checks pass"]
    if named("fail"):
        parts.append(f"these fail: {named('fail')}")
    walk = study.summary.walk
    trial, asked = ("the short trial", "clip") if study.summary.contract.motion else ("the short walk", "command")
    if not walk.upright:
        parts.append(f"{trial} {walk.status} after {walk.seconds:g} s")
    elif study.summary.walk_failures:
        parts.append(f"{trial} does not follow its {asked} ({', '.join(study.summary.walk_failures)})")
    others = [f"{words}: {named(status)}." for status, words in _NAMED_AS.items() if named(status)]
    return ["; ".join(parts) + ".", *others]


def _margins_plot(margins: dict[str, float]) -> Plot:
    def draw(figure: Any) -> None:
        panel = figure.subplots()
        colours = [RED if margin >= PD_LIMIT else BLUE for margin in margins.values()]
        panel.barh(list(margins), list(margins.values()), color=colours)
        panel.axvline(PD_LIMIT, color="black", linestyle="--", linewidth=1)
        panel.set(xlabel="2 kd h / I + kp h² / I", ylim=(len(margins) - 0.5, -0.5))

    return Plot(
        "PD margin", draw, (9, 0.8 + 0.17 * len(margins)), "An explicit PD loop is unstable past the dashed line."
    )


def blocks(study: Study[CheckSummary]) -> list[Block]:
    """List the checks, and plot the PD margins."""
    every = study.summary.checks
    margins = next(check.details.margins for check in every if check.name == "pd_margin")
    rows = [[check.name, check.status, check.message] for check in every]
    return [Table("Checks", ("check", "status", "detail"), rows), _margins_plot(margins)]
