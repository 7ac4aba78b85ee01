"""What many trials show of their terrain: how many met it, crossed it or stuck, and where."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gkjax.core.findings import terrain as catalogue
from gkjax.core.result import Finding
from gkjax.envs.legged.axes import acting_on
from gkjax.envs.legged.crossing import Crossing
from gkjax.envs.legged.env import LeggedEnv
from gkjax.envs.legged.judge import ENOUGH
from gkjax.envs.trial import Outcome
from gkjax.sim.course import STEPS
from gkjax.sim.obstacles import obstacle_near


@dataclass(frozen=True)
class CrossingCounts:
    """How some trials fared on terrain.

    Attributes:
        met: How many reached ground that is not level with their start.
        stuck: How many were stuck.
        crossed: How many got across generated terrain. A scene's own has no far side.
        progress_m: The mean way made along the heading of the start.
    """

    met: int
    stuck: int
    crossed: int | None
    progress_m: float

    @classmethod
    def joined(cls, parts: Sequence["CrossingCounts | None"], sizes: Sequence[int]) -> "CrossingCounts":
        """Add up the counts of several sets of trials, of these sizes."""
        own, weights = zip(*((part, size) for part, size in zip(parts, sizes) if part))
        return cls(
            met=sum(part.met for part in own),
            stuck=sum(part.stuck for part in own),
            crossed=None if own[0].crossed is None else sum(part.crossed for part in own),
            progress_m=float(np.average([part.progress_m for part in own], weights=weights)),
        )


def _crossings(outcomes: Sequence[Outcome]) -> list[tuple[Outcome, Crossing]]:
    pairs = [(outcome, Crossing.within(outcome.observed)) for outcome in outcomes if not outcome.diverged]
    return [(outcome, crossing) for outcome, crossing in pairs if crossing]


def crossing_counts(outcomes: Sequence[Outcome]) -> CrossingCounts | None:
    """Count these outcomes, or return None if they ran on a level floor."""
    pairs = _crossings(outcomes)
    if not pairs:
        return None
    return CrossingCounts(
        met=sum(crossing.met for _, crossing in pairs),
        stuck=sum(bool(crossing.stuck_s) for _, crossing in pairs),
        crossed=sum(crossing.across for _, crossing in pairs) if pairs[0][1].on_course else None,
        progress_m=float(np.mean([outcome.progress_m for outcome, _ in pairs])),
    )


def where_stuck(env: LeggedEnv, outcome: Outcome, crossing: Crossing) -> str:
    """Say where a robot was stuck, and at what."""
    robot = env.robot
    x, y = crossing.stuck_at.round(2) + 0.0
    place = f"at x {x:.2f} m, y {y:.2f} m"
    if crossing.on_course:
        params = outcome.trial.params
        axis = max(acting_on("ground", params), key=lambda name: abs(params[name]))
        feet = x + robot.reach - env.track.begin
        step = int(np.clip(round(feet / env.track.tread) + 1, 1, STEPS))
        part = f"step {step} of {STEPS}" if axis.startswith("stairs") else f"{max(feet, 0):.1f} m into the terrain"
        return f"{place}, with its front feet at {part} ({axis}={params[axis]:g})"
    ahead = (robot.reach + robot.standing_height / 2) * np.array([np.cos(outcome.start_yaw), np.sin(outcome.start_yaw)])
    obstacle = obstacle_near(robot, crossing.stuck_at + ahead)
    shape = {"hfield": "height field"}.get(obstacle.shape, obstacle.shape)
    what = f"the {shape} {obstacle.name}".rstrip()
    if obstacle.shape == "plane":
        return f"{place}, on {what}"
    return f"{place}, at {what}, whose top is {obstacle.height_m:.2g} m above the start"


def crossing_findings(env: LeggedEnv, outcomes: Sequence[Outcome]) -> list[Finding]:
    """Say where the robot was stuck, and how many trials show nothing about the terrain."""
    pairs = _crossings(outcomes)
    findings = []
    stuck = [pair for pair in pairs if pair[1].stuck_s]
    if stuck:
        facts = {"where": where_stuck(env, *stuck[0]), "seconds": stuck[0][1].stuck_s}
        findings.append(catalogue.STUCK(count=len(stuck), trials=len(outcomes), **facts))
    upright = [crossing for outcome, crossing in pairs if outcome.upright and not crossing.stuck_s]
    missed = sum(not (own.on_course or own.met) for own in upright)
    if missed:
        findings.append(catalogue.TERRAIN_NOT_MET(count=missed, trials=len(outcomes)))
    short = sum(own.on_course and not (own.across or own.astray) and own.time_allowed < 1 / ENOUGH for own in upright)
    if short:
        way_m = env.track.finish - env.robot.start_position[0]
        findings.append(catalogue.COURSE_NOT_FINISHED(count=short, trials=len(outcomes), way_m=way_m))
    return findings
