"""One command, or one clip, over many seeds."""

import math
import statistics
from typing import Any

from gkjax.core.findings.studies import describe
from gkjax.core.result import Study
from gkjax.envs.legged.judge import AXES, UNITS
from gkjax.envs.legged.variation import Variation
from gkjax.report.blocks import BLUE, RED, Block, Plot, Table, fixed, percent, rate
from gkjax.rollout.tables import FallCount, Totals
from gkjax.studies.conduct import Conduct
from gkjax.studies.motion import JointEffort, MotionSummary
from gkjax.studies.run import BLOCK, RunSummary

_JOINTS_SHOWN = 5
FAILURE_WORDS = {
    "bad action": "gets no usable action",
    "fall": "falls",
    "stuck": "gets stuck",
    "off the course": "leaves the terrain by the side",
    "not across": "does not get across the terrain",
    "wrong sign": "moves against the command",
    "dead zone": "ignores the command on an axis",
    "partial": "reaches under half of the command",
    "too fast": "goes far faster than commanded",
    "veering": "moves on an axis that was not commanded",
    "drift": "walks off when it should stand",
    "tracking error": "strays far from the command",
    "ignores the clip": "hardly moves with the clip",
    "off the pose": "holds its joints far from the clip's",
    "off the clip": "strays far from the clip",
    "wrong height": "has a part of its body far above or below the clip's",
    "wrong heading": "faces far from the clip's heading",
    "jitter": "shakes its joints",
}


def what_varied(variation: Variation) -> str:
    """Say what differed from one seed to the next, which is all that a rate speaks of."""
    if not variation.ranges:
        return "Only the start varied between seeds; vary=typical also draws friction, mass, latency, noise and pushes."
    ranges = ", ".join(f"{name} {low:g} to {high:g}" for name, (low, high) in variation.ranges.items())
    return f"Seeds varied the start, and {ranges}."


def how_it_strays(conduct: Conduct) -> str:
    """Word the failures of the robots that stayed upright."""
    return " and ".join(FAILURE_WORDS[kind] for kind in conduct.astray[:2])


def _falls(totals: Totals, setting: str) -> str:
    interval = "95% interval {:.1%} to {:.1%}".format(*totals.fall_rate_ci95)
    return f"The robot falls in {totals.falls} of {totals.trials - totals.diverged} trials of {setting} ({interval})"


def _motion_headline(summary: RunSummary, motion: MotionSummary) -> str:
    totals = summary.totals
    conduct = summary.conduct
    sane = totals.trials - totals.diverged
    seconds = summary.template.seconds
    played = motion.clip if seconds >= motion.clip_seconds else f"{seconds:g} s of {motion.clip}"
    if totals.falls:
        others = conduct.failed - totals.falls
        also = f", and in {others} more it {how_it_strays(conduct)}" if others else ""
        when = statistics.median_low(motion.falls_at_s)
        return f"{_falls(totals, played)}, typically {when:.1f} s into the clip{also}."
    if conduct.failed:
        how = f"in {conduct.failed} of {sane} trials it {how_it_strays(conduct)}"
        return f"The robot does not fall, but does not follow {played}: {how}."
    trials = "its one trial" if sane == 1 else f"all {sane} trials"
    errors = f"a mean joint error of {motion.joint_error_rad:.3f} rad and a drift of {motion.drift_m:.2f} m"
    return f"The robot completes {played} in {trials}, with {errors}."


def answer(study: Study[RunSummary]) -> list[str]:
    """Say whether the robot stayed upright and followed the command, and what the seeds varied."""
    summary = study.summary
    sane = summary.totals.trials - summary.totals.diverged
    if not sane:
        return ["Every simulation diverged, so nothing is known about the policy."]
    count = summary.conduct.failure_kinds.get("bad action")
    if count:
        where = f"of {summary.motion.clip}" if summary.motion else f"at {describe(summary.template.schedule[0][1:])}"
        return [f"The policy gives an action that is not a usable number in {count} of {sane} trials {where}."]
    sentences = [_motion_headline(summary, summary.motion)] if summary.motion else _walk_answer(summary, sane)
    return [*sentences, what_varied(summary.varied)]


def _walk_answer(summary: RunSummary, sane: int) -> list[str]:
    totals = summary.totals
    conduct = summary.conduct
    terrain = summary.terrain
    seconds = summary.template.seconds
    setting = describe(summary.template.schedule[0][1:])
    if totals.falls:
        others = conduct.failed - totals.falls
        also = [f"In {others} more it {how_it_strays(conduct)}."] if others else []
        return [_falls(totals, f"{seconds:g} s at {setting}") + ".", *also]
    if terrain and terrain.stuck:
        return [f"The robot gets stuck in {terrain.stuck} of {sane} trials at {setting}."]
    if conduct.failed:
        how = f"in {conduct.failed} of {sane} trials it {how_it_strays(conduct)}"
        return [f"The robot stays upright but does not follow the command ({setting}): {how}."]
    if terrain and terrain.crossed is not None and terrain.crossed < sane:
        return [f"The robot stays upright, but {sane - terrain.crossed} of {sane} trials end before it is across."]
    trials = f"{'its one trial' if sane == 1 else f'all {sane} trials'} of {seconds:g} s"
    text = f"The robot stays upright in {trials} at {setting}; tracking was not judged"
    if not conduct.not_judged:
        bound = f"failure rate under {conduct.failure_rate_ci95[1]:.1%} at 95% confidence"
        text = f"The robot stays upright and follows {setting} in {trials} ({bound})"
    if terrain and terrain.crossed is None and terrain.met < sane:
        return [f"{text}, but {sane - terrain.met} never met the terrain."]
    return [f"{text}.", *([f"It gets {terrain.progress_m:.1f} m over the terrain."] if terrain else [])]


def falls_cell(counts: FallCount) -> str:
    """Return the falls among the trials that did not diverge, with their interval."""
    return rate(counts.falls, counts.trials - counts.diverged, counts.fall_rate_ci95)


def totals_table(totals: Totals, variation: Variation) -> Table:
    """Lay out the counts that `run`, `task` and `grid` share."""
    row = [totals.trials, falls_cell(totals), totals.diverged, fixed(totals.distance_m, 2), totals.sim_seconds]
    columns = ("trials", "falls (95% interval)", "diverged", "mean distance, m", "simulated, s")
    note = what_varied(variation)
    if totals.independent_trials < totals.trials:
        note += (
            f" Copies and trials that share a seed count once, so the interval rests on {totals.independent_trials}."
        )
    return Table("Trials", columns, [row], note)


def _tracking_table(summary: RunSummary) -> Table:
    rows = []
    for unit, (axis, own) in zip(UNITS, summary.tracking.items()):
        measured = [fixed(own.achieved), fixed(own.std), fixed(own.error), percent(own.tracked)]
        rows.append([f"{axis}, {unit}", own.command, *measured])
    note = "Base-frame means over the second half of the upright trials."
    return Table("Tracking", ("axis", "command", "achieved", "std", "mean error", "tracked"), rows, note)


def _histograms(study: Study[RunSummary]) -> Plot:
    shown = study.trials[:BLOCK]
    upright = [row for row in shown if row["status"] == "upright" and row["vx"] == row["vx"]]
    falls = [row["seconds"] for row in shown if row["fell"]]

    def draw(figure: Any) -> None:
        panels = list(figure.subplots(1, 3 * bool(upright) + bool(falls), squeeze=False)[0])
        for panel, axis, unit in zip(panels, AXES if upright else (), UNITS):
            values = [row[axis] for row in upright]
            wanted = study.summary.tracking[axis].command
            span = (min(*values, wanted) - 0.05, max(*values, wanted) + 0.05)
            panel.hist(values, bins=40, range=span, color=BLUE)
            panel.axvline(wanted, color="black", linestyle="--", linewidth=1)
            panel.set_xlabel(f"{axis}, {unit}")
        if falls:
            panels[-1].hist(falls, bins=40, range=(0, max(row["seconds"] for row in shown)), color=RED)
            panels[-1].set_xlabel("time of the fall, s")
        panels[0].set_ylabel("trials")

    return Plot("Spread over the seeds", draw, (9, 2.6), "The dashed line is the command." if upright else "")


def _motion_blocks(motion: MotionSummary) -> list[Block]:
    errors = (motion.joint_error_rad, motion.body_error_m, motion.heading_error_rad, motion.drift_m)
    columns = ("completed", "joint error, rad", "body error, m", "heading error, rad", "final drift, m")
    note = "Means over the trials that finish. The body error leaves out the drift and the heading."
    following = Table("Following the clip", columns, [[percent(motion.completed), *map(fixed, errors)]], note)

    def strain(own: JointEffort) -> float:
        return max(own.peak_torque / (own.torque_limit or math.inf), own.peak_speed / (own.speed_limit or math.inf))

    rows = [
        [
            own.joint,
            fixed(own.error_rad),
            own.peak_torque,
            own.torque_limit,
            percent(own.at_torque_limit),
            own.peak_speed,
            own.speed_limit,
        ]
        for own in sorted(motion.joints, key=lambda own: (-strain(own), -own.at_torque_limit))
    ]
    columns_by_joint = ("joint", "error, rad", "peak N m", "of", "at the limit", "peak rad/s", "of")
    parts: list[Block] = [following, Table("The joints nearest their limits", columns_by_joint, rows[:_JOINTS_SHOWN])]
    if len(rows) > _JOINTS_SHOWN:
        parts.append(Table("The other joints", columns_by_joint, rows[_JOINTS_SHOWN:], place="detail"))

    def draw(figure: Any) -> None:
        panel = figure.subplots()
        panel.hist(motion.falls_at_s, bins=60, range=(0, max(motion.clip_seconds, *motion.falls_at_s)), color=RED)
        panel.set(xlabel="time in the clip, s", ylabel="falls")

    return parts + ([Plot("Where it falls", draw, (9, 2.6))] if motion.falls_at_s else [])


def blocks(study: Study[RunSummary]) -> list[Block]:
    """Lay out the counts, the tracking, the torque and the spread over the seeds."""
    summary = study.summary
    parts: list[Block] = [totals_table(summary.totals, summary.varied)]
    if not summary.tracking:
        return parts + (_motion_blocks(summary.motion) if summary.motion else [])
    measured = summary.tracking["vx"].achieved is not None
    if measured:
        parts.append(_tracking_table(summary))
    torque = summary.saturation
    if torque:
        row = [percent(torque.share), torque.joint, torque.peak_torque, torque.peak_joint]
        parts.append(Table("Torque", ("most time at a limit", "joint", "peak, N m", "joint"), [row]))
    plotted = (row["fell"] or (row["status"] == "upright" and row["vx"] == row["vx"]) for row in study.trials[:BLOCK])
    if summary.totals.trials > 1 and any(plotted):
        parts.append(_histograms(study))
    return parts
