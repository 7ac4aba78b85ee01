"""`terrain`: for each kind of ground, the hardest level that a policy crosses. The brackets are those of `margins`."""

import dataclasses
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gkjax.contract import Contract
from gkjax.core.errors import InvalidInput
from gkjax.core.findings.simulation import CONTRACT_NOT_EXCLUDED
from gkjax.core.result import NOT_STORED, Study, Verdict
from gkjax.envs.legged.axes import AXES, acting_on
from gkjax.envs.legged.crossing import Crossing, path_positions
from gkjax.envs.legged.judge import judge_trial
from gkjax.envs.legged.variation import START, Variation
from gkjax.envs.trial import Outcome, Trial, steady
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.search import TrialLog
from gkjax.sim.course import STEEPEST_DEG
from gkjax.studies.conduct import bad_action_findings
from gkjax.studies.crossings import where_stuck
from gkjax.studies.margins.ladders import (
    CLEAN_RUN,
    RATE,
    Criterion,
    FailureCount,
    Ladder,
    Margin,
    Rung,
    find_margin,
    terrain_levels,
)

AXIS_OF_KIND = {
    "stairs_up": "stairs_up_m",
    "stairs_down": "stairs_down_m",
    "slope": "ramp_deg",
    "rough": "rough_m",
    "blocks": "blocks_m",
}
_USUAL_SPEEDS = (0.5, 1.0)  # m/s
_SLOWEST_SHARE = 0.6  # of a top speed that is lower than the usual one
_PATHS_SHOWN = 8
_PROFILE_POINTS = 400
_HOW = {"fall": "falls", "not across": "too slow", "off the course": "off course"}


@dataclass(frozen=True)
class SideView:
    """The ground along the middle of one course, and the base's path in some of the trials on it, in m."""

    level: float
    ground: np.ndarray  # (points, 2) x and z
    x: np.ndarray
    paths: np.ndarray  # (trials, x) the base's z, or NaN where it did not get
    crossed: list[bool]


@dataclass(frozen=True)
class TerrainLevel:
    """The bracket of one kind of ground, within which the rate of failure passes 5%.

    Attributes:
        passed: The hardest level at which no trial failed. It is 0 if none that was tried was so easy.
        failed: The easiest level that is shown to fail, or None if none up to `searched_to` is.
        unit: `m` or `deg`.
        axis: The axis by which other studies get this ground.
        searched_to: The hardest level that can be tried.
        at_passed: The trials at `passed`.
        at_failed: Those at `failed`.
        how: How those failed, the commonest way first.
        where: Where the first of them that stuck did so.
        views: A side view of each end.
    """

    passed: float
    failed: float | None
    unit: str
    axis: str
    searched_to: float
    at_passed: FailureCount
    at_failed: FailureCount | None
    how: dict[str, int]
    where: str | None
    views: list[SideView] = field(metadata=NOT_STORED)


@dataclass(frozen=True)
class TerrainSummary:
    """What `terrain` found. A policy that does not cross a level floor has no `levels`."""

    levels: dict[str, TerrainLevel]
    level_floor: FailureCount
    how_on_level_floor: dict[str, int]
    speeds: tuple[float, float]
    angle_deg: float
    tread_m: float
    length_m: float
    varied: Variation
    trials: int
    sim_seconds: float


@dataclass(frozen=True)
class Approaches(Criterion):
    """Each seed also draws its speed and its angle."""

    speeds: tuple[float, float] = _USUAL_SPEEDS
    angle_deg: float = 0.0

    def drawn(self, trial: Trial) -> Trial:
        """Return the trial with what its seed draws."""
        rng = trial.rng("approach")
        speed = round(rng.uniform(*self.speeds), 3)
        angle = {"approach_deg": round(rng.uniform(-self.angle_deg, self.angle_deg), 2)}
        params = self.template.params | angle | trial.params
        return super().drawn(trial.but(schedule=steady((speed, 0.0, 0.0)), params=params))


def usual_speeds(contract: Contract) -> tuple[float, float]:
    """Return a range of walking speeds, within what the contract allows."""
    limits = contract.commands.limits or contract.commands.trained
    fastest = min(_USUAL_SPEEDS[1], limits.vx[1]) if limits else _USUAL_SPEEDS[1]
    if fastest <= 0:
        raise InvalidInput("speeds: the contract allows no forward command; give speeds=[low,high]")
    return min(_USUAL_SPEEDS[0], round(_SLOWEST_SHARE * fastest, 3)), fastest


def _way_of_failing(outcome: Outcome) -> str | None:
    """A robot trips if it falls forward."""
    failures = judge_trial(outcome, None).failures
    crossing = Crossing.within(outcome.observed)
    if failures[:1] == ("fall",) and crossing and crossing.tripped:
        return "trips"
    return _HOW.get(failures[0], failures[0]) if failures else None


def _ways(outcomes: Sequence[Outcome]) -> dict[str, int]:
    return dict(Counter(filter(None, map(_way_of_failing, outcomes))).most_common())


def _side_view(evaluator: Evaluator, level: float, outcomes: Sequence[Outcome]) -> SideView:
    env = evaluator.env
    x = path_positions(env.track, env.robot)
    along = np.linspace(x[0], x[-1], _PROFILE_POINTS)
    heights = env.ground(outcomes[0].trial).height(np.c_[along, np.full(len(along), env.track.centre + 1e-3)])
    shown = sorted(outcomes, key=lambda outcome: _way_of_failing(outcome) is None)
    shown = shown[: _PATHS_SHOWN // 2] + shown[_PATHS_SHOWN // 2 :][-_PATHS_SHOWN // 2 :]
    crossings: list[Any] = [Crossing.within(outcome.observed) for outcome in shown]
    paths = np.array([crossing.path for crossing in crossings])
    return SideView(level, np.c_[along, heights], x, paths, [crossing.across for crossing in crossings])


def _level(log: TrialLog, margin: Margin) -> TerrainLevel:
    def at(rung: Rung | None) -> list[Outcome]:
        return [own for own in log.outcomes if rung and rung.value and own.trial.params.get(margin.axis) == rung.value]

    outer = margin.outer
    crossings = [(outcome, Crossing.within(outcome.observed)) for outcome in at(outer)]
    places = (where_stuck(log.evaluator.env, outcome, own) for outcome, own in crossings if own and own.stuck_s)
    return TerrainLevel(
        passed=margin.inner.value,
        failed=outer.value if outer else None,
        unit=margin.unit,
        axis=margin.axis,
        searched_to=margin.searched_to,
        at_passed=margin.inner.counts,
        at_failed=outer.counts if outer else None,
        how=_ways(at(outer)),
        where=next(places, None),
        views=[_side_view(log.evaluator, rung.value, at(rung)) for rung in (margin.inner, outer) if rung and at(rung)],
    )


def approaches(
    evaluator: Evaluator,
    speeds: tuple[float, float] | None,
    angle_deg: float,
    seed: int,
    params: dict[str, float],
    variation: Variation = START,
) -> Approaches:
    """Return what makes the trials of this study."""
    env = evaluator.env
    threshold = env.contract.commands.stand_threshold
    criterion = Approaches(Trial(params=params), seed, threshold, variation, env)
    return dataclasses.replace(criterion, speeds=speeds or usual_speeds(env.contract), angle_deg=angle_deg)


def run_terrain(evaluator: Evaluator, kinds: Sequence[str], criterion: Approaches) -> Study[TerrainSummary]:
    """Bracket each kind of ground, after showing that the robot gets across a course that is level."""
    env = evaluator.env
    given = [*criterion.template.params, *criterion.variation.ranges]
    for name in (*acting_on("ground", given), *acting_on("start", given)):
        raise InvalidInput(f"{name}: terrain sets this axis itself; use kinds= and angle_deg= instead")
    log = TrialLog(evaluator)
    level = log.run(criterion.trials({AXIS_OF_KIND["stairs_up"]: 0.0}, CLEAN_RUN), "A level floor")
    nominal = criterion.count(level)
    levels = {}
    if nominal.upper_bound < RATE:
        axes = {kind: AXIS_OF_KIND[kind] for kind in kinds}
        hardest = {axis: STEEPEST_DEG if AXES[axis].unit == "deg" else env.track.leg for axis in axes.values()}
        ladders = [Ladder(axis, 0.0, terrain_levels(extreme)) for axis, extreme in hardest.items()]
        margins = log.solve([find_margin(criterion, ladder, nominal) for ladder in ladders], "Bracketing")
        levels = {kind: _level(log, margin) for kind, margin in zip(axes, margins)}
    summary = TerrainSummary(
        levels=levels,
        level_floor=nominal,
        how_on_level_floor=_ways(level),
        speeds=criterion.speeds,
        angle_deg=criterion.angle_deg,
        tread_m=round(env.track.tread, 3),
        length_m=round(env.track.length, 3),
        varied=criterion.variation,
        trials=len(log.outcomes),
        sim_seconds=evaluator.simulated_s,
    )
    findings = bad_action_findings(evaluator, log.outcomes) + tables.divergence(log.outcomes)
    if nominal.failures:
        findings.append(CONTRACT_NOT_EXCLUDED())
    verdict = Verdict.PASS if levels else tables.verdict_of(nominal.failures > 0, level)
    rows = [row | {"failure": _way_of_failing(own) or ""} for row, own in zip(log.rows(), log.outcomes)]
    return Study("terrain", verdict, summary, findings=findings, trials=rows)
