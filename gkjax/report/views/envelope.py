"""The envelope's response curves, maps and probes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gkjax.core.findings.studies import BACKWARDS_NOT_PROMISED, POLICY_NOT_FINITE, describe, ignored_stretch
from gkjax.core.result import Study
from gkjax.envs.legged.judge import AXES, UNITS
from gkjax.report.blocks import AMBER, BLUE, GREY, RED, Block, Plot, Table, fixed, heat_map, percent
from gkjax.report.highlights import Highlight, first, has_failed, has_succeeded
from gkjax.report.views.run import FAILURE_WORDS
from gkjax.studies.envelope import EnvelopeSummary
from gkjax.studies.envelope.probes import PhysicsChange, PushProbe, Standstill, WalkingTurn

_PUSH_UNITS = {"kicks": "m/s", "punches": "N"}


def answer(study: Study[EnvelopeSummary]) -> list[str]:
    """Say where the robot falls, or else which commands it does not follow."""
    summary = study.summary
    for finding in study.findings:
        if finding.code == POLICY_NOT_FINITE.code:
            return [f"The policy has no envelope: {finding.message}."]
        if finding.code == BACKWARDS_NOT_PROMISED.code:
            return [f"The robot walks forward, but {finding.message}."]
    if summary.falls == summary.commands:
        return ["The robot falls at every command, so it has no envelope and no dead zone."]
    if summary.falls:
        return [f"The robot falls at {summary.falls} of {summary.commands} commands inside its range."]
    if summary.commands_with("diverged"):
        return ["Simulations diverged, so the envelope is incomplete."]
    if summary.opposed(small=False):
        return ["The robot stays upright but moves against some commands."]
    if not summary.follows:
        return ["The robot stays upright but follows no command."]
    if summary.basic_failures:
        first = summary.basic_failures[0]
        how = " and ".join(FAILURE_WORDS[kind] for kind in first.kinds)
        return [f"The robot stays upright, but {how} at {describe(first.command)}."]
    if summary.unfollowed:
        axes = " or ".join(dict.fromkeys(side.axis for side in summary.unfollowed))
        return [f"The robot stays upright but does not follow {axes}, from standing or while walking."]
    if summary.ignored:
        zones = "; ".join(ignored_stretch(*stretch) for stretch in summary.ignored)
        return [f"In short runs the robot stays upright at every command, but from standing it ignores {zones}."]
    return ["In short runs the robot stays upright at every command, and responds to each."]


def _curves(summary: EnvelopeSummary) -> Plot:
    def draw(figure: Any) -> None:
        for panel, axis, unit in zip(figure.subplots(1, 3), AXES, UNITS):
            points = summary.response[axis]
            panel.plot(summary.ranges[axis], summary.ranges[axis], "--", color=GREY, linewidth=1)
            if any(summary.dead_zone[axis]):
                panel.axvspan(*summary.dead_zone[axis], color=AMBER, alpha=0.18, linewidth=0)
            achieved = np.array([point.achieved for point in points], float)
            panel.plot([point.command for point in points], achieved, ".-", color=BLUE)
            falls = [point.command for point in points if point.response == "fell"]
            panel.plot(falls, [0] * len(falls), "x", color=RED)
            panel.set(xlabel=f"commanded {axis}, {unit}", ylabel=f"achieved {axis}")
            panel.locator_params(nbins=5)

    note = "From standing, one axis at a time. Dashed is perfect tracking, shaded is ignored, and a cross is a fall."
    return Plot("Response", draw, (9, 2.9), note)


def _maps(summary: EnvelopeSummary) -> Plot:
    def draw(figure: Any) -> None:
        for panel, axis, unit in zip(figure.subplots(1, 2), AXES[1:], UNITS[1:]):
            grid = summary.maps[f"vx_{axis}"]
            labels = [
                [fixed(error, 2) or status for error, status in zip(errors, statuses)]
                for errors, statuses in zip(grid.error, grid.status)
            ]
            heat_map(panel, grid.commands["vx"], grid.commands[axis], grid.error, labels, top=0.4)
            panel.set(xlabel="commanded vx, m/s", ylabel=f"commanded {axis}, {unit}")

    return Plot("Tracking error and falls", draw, (9, 3), "The distance between achieved and commanded velocity.")


def _commands_table(summary: EnvelopeSummary) -> Table:
    rows = []
    for axis, unit in zip(AXES, UNITS):
        points = summary.response[axis]
        gains = [
            own.achieved / own.command for own in points if own.achieved and own.command and own.response == "tracked"
        ]
        gain = float(np.median(gains)) if gains else None
        falls = sum(point.response == "fell" for point in points)
        zone = "{:g} to {:g}".format(*summary.dead_zone[axis]) if any(summary.dead_zone[axis]) else "none"
        rows.append([f"{axis}, {unit}", "{:g} to {:g}".format(*summary.ranges[axis]), zone, percent(gain), falls])
    return Table("Commands", ("axis", "range", "ignored", "median achieved, when tracked", "falls"), rows)


def _standstill_table(probes: Sequence[Standstill]) -> Table:
    rows = []
    for own in probes:
        motion = [fixed(own.action_std, 4), fixed(own.joint_speed, 4), own.contact_switches]
        rows.append([describe(own.command), own.drive, own.state, *motion, own.after_kick])
    columns = ("command", "drive", "state", "action std", "joint speed", "contact changes", "after a kick")
    return Table("Standstill at the edges", columns, rows)


def _turns_table(turns: Sequence[WalkingTurn]) -> Table:
    rows = [[turn.vx, turn.wz, percent(turn.share) or turn.status] for turn in turns]
    return Table("Yaw while walking", ("vx, m/s", "wz, rad/s", "achieved"), rows)


def _pushes_table(probes: Mapping[str, PushProbe]) -> Table:
    rows = []
    for kind, own in probes.items():
        size = " to ".join(f"{value:g}" for value in dict.fromkeys(own.size))
        rows.append([kind, f"{size} {_PUSH_UNITS[kind]}", own.seconds, f"{own.survived}/{own.counts.trials}"])
    return Table("Pushes every 5 s while walking", ("push", "size", "seconds", "survived"), rows)


def _fragility_table(changes: Sequence[PhysicsChange]) -> Table:
    rows = []
    for own in changes:
        change = ", ".join(f"{axis} {value:g}" for axis, value in own.change.items()) or "nominal"
        mark = "numerical" if own.numerical else "fragile" if own.fragile else ""
        rows.append([change, f"{own.walks}/{own.counts.trials}", fixed(own.counts.distance_m, 2), mark])
    return Table("Fragility", ("change", "walks", "distance, m", ""), rows)


def blocks(study: Study[EnvelopeSummary]) -> list[Block]:
    """Plot the curves and the maps, and list the dead zones and each probe that ran."""
    summary = study.summary
    parts: list[Block] = [_curves(summary), _maps(summary), _commands_table(summary)]
    if summary.standstill:
        parts.append(_standstill_table(summary.standstill))
    if summary.yaw_while_walking:
        parts.append(_turns_table(summary.yaw_while_walking))
    if summary.pushes:
        parts.append(_pushes_table(summary.pushes))
    if summary.fragility:
        parts.append(_fragility_table(summary.fragility))
    return parts


def worth_watching(study: Study[EnvelopeSummary]) -> list[Highlight]:
    """Show the fastest walk forward, and before it a failure if the verdict is no pass."""
    walks = sorted(study.trials, key=lambda row: -row.get("command_vx", 0))
    failure = first("A trial that fails", study.trials, has_failed) if study.exit_code else []
    return failure + first("The fastest command forward", walks, has_succeeded)
