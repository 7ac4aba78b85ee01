"""`envelope`: which commands a policy follows. It sweeps each axis, maps pairs of axes, and probes what it finds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gkjax.contract import Contract
from gkjax.core.findings import studies as catalogue
from gkjax.core.findings.simulation import CONTRACT_NOT_EXCLUDED
from gkjax.core.result import NOT_STORED, STORED_INLINE, Finding, Study, Verdict
from gkjax.envs.legged.judge import AXES
from gkjax.envs.trial import Outcome
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.search import Search, TrialLog, once
from gkjax.studies.conduct import bad_action_findings
from gkjax.studies.envelope import probes
from gkjax.studies.envelope.edges import (
    SHORT_S,
    DeadZoneEdge,
    Response,
    command_ranges,
    confirm_edges,
    constant,
    response,
    rough_edges,
    spread,
)
from gkjax.studies.envelope.judgement import (
    BasicFailure,
    UnfollowedSide,
    basic_failures,
    basic_trials,
    fails_unless_backwards,
    unfollowed_sides,
)
from gkjax.studies.falls import fall_timing

LANES = 32  # its rounds are small, and a smaller chunk steps them sooner
_NARROW = 0.1  # m/s or rad/s; a dead zone of this width is only the bias of a gait, and not worth a finding
_OF_FAILED_COMMANDS = (catalogue.FALLS.code, catalogue.AXIS_NOT_FOLLOWED.code, catalogue.WRONG_SIGN.code)
_MAP_S = 3.0  # off the axes, where no edge rests on the run


@dataclass(frozen=True)
class ResponsePoint:
    """What the robot did at one command on one axis."""

    command: float
    achieved: float | None
    response: Response


@dataclass(frozen=True)
class CommandMap:
    """The tracking over vx and another axis. `error` and `status` have a row for each value of the other axis."""

    commands: dict[str, list[float]] = field(metadata=STORED_INLINE)  # the values of the two axes
    error: list[list[float | None]]  # the norm of achieved minus commanded over those two
    status: list[list[str]]


class IgnoredStretch(NamedTuple):
    """The commands that are ignored on one axis."""

    axis: int
    low: float
    high: float
    whole: bool  # that is the axis's whole range


@dataclass(frozen=True)
class EnvelopeSummary:
    """Which commands the policy follows. A probe that did not run is None or empty."""

    dead_zone: dict[str, list[float]]  # the last ignored command on the negative side and on the positive
    ranges: dict[str, tuple[float, float]]
    commands: int
    falls: int
    follows: bool  # at least one command
    basic_failures: list[BasicFailure]
    unfollowed: list[UnfollowedSide]
    response: dict[str, list[ResponsePoint]]
    maps: dict[str, CommandMap]
    standstill: list[probes.Standstill]
    yaw_while_walking: list[probes.WalkingTurn] | None
    pushes: dict[str, probes.PushProbe] | None
    fragility: list[probes.PhysicsChange] | None
    run_seconds: float
    trials: int
    sim_seconds: float
    ignored: list[IgnoredStretch] = field(metadata=NOT_STORED)  # those that the contract does not explain

    def commands_with(self, wanted: Response) -> dict[str, list[float]]:
        """Return the commands that got this response, for each axis that has any."""
        found = {axis: [p.command for p in curve if p.response == wanted] for axis, curve in self.response.items()}
        return {axis: commands for axis, commands in found.items() if commands}

    def opposed(self, small: bool) -> dict[str, list[float]]:
        """Return the commands that the robot moves against: the `small` ones, past which it tracks, or the others."""
        tracked = self.commands_with("tracked")
        found = {}
        for axis, commands in self.commands_with("opposed").items():
            found[axis] = [own for own in commands if small == any(other / own > 1 for other in tracked.get(axis, ()))]
        return {axis: commands for axis, commands in found.items() if commands}


def _map(contract: Contract, axis: int, resolution: int) -> Search[CommandMap]:
    rows = command_ranges(contract).rows
    forward = spread(rows[0], resolution + 2)
    other = spread(rows[axis], resolution)
    commands = [(vx, value * (axis == 1) + 0.0, value * (axis == 2) + 0.0) for value in other for vx in forward]
    outcomes = yield [constant(own, _MAP_S, settle=0.5) if own[0] and own[axis] else constant(own) for own in commands]
    errors = []
    for command, outcome in zip(commands, outcomes):
        miss = outcome.segments[0].velocity - command
        errors.append(math.hypot(miss[0], miss[axis]) if outcome.upright else None)

    def in_rows(values: list[Any]) -> list[list[Any]]:
        return [values[start : start + len(forward)] for start in range(0, len(values), len(forward))]

    statuses = [outcome.status for outcome in outcomes]
    return CommandMap({"vx": forward, AXES[axis]: other}, in_rows(errors), in_rows(statuses))


def _is_plain(outcome: Outcome) -> bool:
    trial = outcome.trial
    return not (trial.pushes or trial.changes or trial.params) and trial.noiseless


def _curve(outcomes: Sequence[Outcome], axis: int) -> list[ResponsePoint]:
    """Return every command that ran on this axis alone, each by its longest run."""
    points = {}
    for outcome in sorted(outcomes, key=lambda outcome: outcome.trial.seconds):
        command = outcome.trial.schedule[0][1:]
        if not any(value for index, value in enumerate(command) if index != axis):
            achieved = outcome.segments[0].velocity[axis] if outcome.upright else None
            points[command[axis]] = ResponsePoint(command[axis], achieved, response(outcome, axis))
    return [points[command] for command in sorted(points)]


def _stretches(edges: Sequence[DeadZoneEdge]) -> list[IgnoredStretch]:
    stretches = []
    for axis in range(len(AXES)):
        sides = [edge for edge in edges if edge.axis == axis and edge.steps]
        if sides:
            ends = [0, *(edge.value for edge in sides)]
            whole = len(sides) == 2 and all(edge.beyond is None for edge in sides)
            stretches.append(IgnoredStretch(axis, min(ends), max(ends), whole))
    return stretches


def _standstill_probes(contract: Contract, edges: Sequence[DeadZoneEdge]) -> list[Search[Any]]:
    return [probes.standstill(contract, edge) for edge in edges if edge.steps]


def _findings(contract: Contract, summary: EnvelopeSummary, edges: Sequence[DeadZoneEdge]) -> list[Finding]:
    found = []
    if summary.falls:
        found.append(catalogue.FALLS(falls=summary.falls, commands=summary.commands))
    found += [catalogue.BASIC_COMMAND_NOT_FOLLOWED(**vars(failure)) for failure in summary.basic_failures]
    found += [catalogue.AXIS_NOT_FOLLOWED(**vars(side)) for side in summary.unfollowed]
    failed_axes = {side.axis for side in summary.unfollowed}
    found += [catalogue.DEAD_ZONE(**own._asdict()) for own in summary.ignored if AXES[own.axis] not in failed_axes]
    designed = _stretches([edge for edge in edges if edge.by_design(contract)])
    if designed:
        axes = ", ".join(AXES[stretch.axis] for stretch in designed)
        found.append(catalogue.STANDS_BY_DESIGN(axes=axes, threshold=contract.commands.stand_threshold))
    for axis, commands in summary.opposed(small=False).items():
        found.append(catalogue.WRONG_SIGN(axis=axis, commands=commands))
    for axis, commands in summary.opposed(small=True).items():
        found.append(catalogue.SMALL_WRONG_SIGN(axis=axis, commands=commands))
    if not (contract.commands.limits or contract.commands.trained):
        found.append(catalogue.RANGE_ASSUMED())
    found += probes.standstill_findings(summary.standstill)
    if summary.pushes and not summary.falls:
        found += probes.push_findings(summary.pushes)
    return found + probes.fragility_findings(summary.fragility or ())


def _fails_only_where_nothing_is_promised(
    contract: Contract, summary: EnvelopeSummary, plain: Sequence[Outcome]
) -> bool:
    """Say whether every failure is at a command to walk backwards, in a range that was only assumed."""
    if contract.commands.limits or contract.commands.trained or summary.basic_failures or not summary.follows:
        return False
    if any(outcome.bad_action for outcome in plain):  # no command excuses an action that is not a number
        return False
    opposed = summary.opposed(small=False)
    opposes_others = any(axis != "vx" or max(commands) > 0 for axis, commands in opposed.items())
    return not (opposes_others or fails_unless_backwards(contract, plain))


def run_envelope(
    evaluator: Evaluator,
    *,
    resolution: int,
    probing: bool,
    fragile: bool,
    punch_n: tuple[float, float],
    seed: int,
    seeds: int,
) -> Study[EnvelopeSummary]:
    """Find which commands the policy follows.

    Args:
        evaluator: The policy, the contract and the scene.
        resolution: About how many steps a map takes across a range.
        probing: Whether to run the probes of standstill, yaw and pushes.
        fragile: Whether to try single changes to the physics.
        punch_n: The range of the punches' force.
        seed: The base seed.
        seeds: How many seeds the pushes use.
    """
    contract = evaluator.env.contract
    log = TrialLog(evaluator)
    maps = [_map(contract, axis, resolution) for axis in (1, 2)]
    searches: list[Search[Any]] = [*rough_edges(contract, resolution), *maps, once(basic_trials(contract))]
    *rough, vx_vy, vx_wz, basics = log.solve(searches, "Sweeping commands")
    turns = None
    pushes = None
    standstill = []
    if probing:  # the standstill probes start from the rough edges, and run again only where an edge moves far
        beside: list[Search[Any]] = [probes.yaw_while_walking(contract), probes.pushes(contract, punch_n, seed, seeds)]
        answers = confirm_edges(log, rough, [*beside, *_standstill_probes(contract, rough)])
        *edges, turns, pushes = answers[: len(rough) + len(beside)]
        for rows in log.solve(_standstill_probes(contract, edges), "Probing", exact=evaluator.is_rough):
            standstill += rows
    else:
        edges = confirm_edges(log, rough)
    plain = [outcome for outcome in log.outcomes if _is_plain(outcome)]
    curves = {name: _curve(plain, axis) for axis, name in enumerate(AXES)}
    fragility = probes.fragility(log, seed) if fragile else None
    ignored = _stretches([edge for edge in edges if not edge.by_design(contract)])
    summary = EnvelopeSummary(
        dead_zone={name: [edge.value for edge in edges if edge.axis == axis] for axis, name in enumerate(AXES)},
        ranges=command_ranges(contract).model_dump(),
        commands=len({outcome.trial.schedule for outcome in plain}),
        falls=len({outcome.trial.schedule for outcome in plain if outcome.fell}),
        follows=any(point.command and point.response == "tracked" for curve in curves.values() for point in curve),
        basic_failures=basic_failures(contract, basics),
        unfollowed=unfollowed_sides(contract, plain),
        response=curves,
        maps={"vx_vy": vx_vy, "vx_wz": vx_wz},
        standstill=standstill,
        yaw_while_walking=turns,
        pushes=pushes,
        fragility=fragility,
        run_seconds=SHORT_S,
        trials=len(log.outcomes),
        sim_seconds=evaluator.simulated_s,
        ignored=[stretch for stretch in ignored if stretch.high - stretch.low > _NARROW + 1e-9],
    )
    diverged = tables.divergence(plain)
    astray = summary.basic_failures or summary.unfollowed or summary.opposed(small=False)
    failed = bool(summary.falls or astray or not (summary.follows or diverged))
    if failed and not diverged and _fails_only_where_nothing_is_promised(contract, summary, plain):
        kept = [own for own in _findings(contract, summary, edges) if own.code not in _OF_FAILED_COMMANDS]
        doubt = catalogue.BACKWARDS_NOT_PROMISED(fails="falls" if summary.falls else "does not follow")
        return Study("envelope", Verdict.UNDETERMINED, summary, findings=[doubt, *kept], trials=log.rows())
    _, about_falls = fall_timing(evaluator, plain)
    findings = bad_action_findings(evaluator, plain) + _findings(contract, summary, edges) + about_falls + diverged
    if failed:
        findings.append(CONTRACT_NOT_EXCLUDED())
    return Study("envelope", tables.verdict_of(failed, plain), summary, findings=findings, trials=log.rows())
