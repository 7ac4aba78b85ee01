"""The envelope's probes: standstill, a kick at the edge, yaw while walking, pushes, and changes to the physics."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gkjax.contract import DEFAULT_DRIVE, Contract
from gkjax.core.findings import studies as catalogue
from gkjax.core.result import STORED_INLINE, Finding
from gkjax.envs.legged.env import walking_command
from gkjax.envs.legged.judge import along, judge_trial
from gkjax.envs.legged.task_files import PushSpec, draw_pushes
from gkjax.envs.trial import Outcome, Push, Trial, steady, stream, trial_seed
from gkjax.rollout import tables
from gkjax.rollout.search import Search, TrialLog, once, together
from gkjax.studies.envelope.edges import DeadZoneEdge, command_ranges, constant, is_still, settled
from gkjax.studies.run import seeded
from gkjax.studies.stability import LinearizedPlant

_KICK = Push(at=2.0, kick=(0.5, 0.5, 0.0))
_KICKED_S = 12.0
_YAW_S = 6.0

_PUSH_EVERY_S = 5.0
_PUNCH_S = 0.08
_PUSHED_S = {"kicks": 9.0, "punches": 30.0}
_FIRST_PUSH_S = (1.0, 2.0)
_USUAL_KICK_MPS = 0.5

_CHANGES = {
    "friction": (0.3, 2.0),
    "contact_softness": (0.05, 0.005),
    "armature_scale": (0.0, 3.0),
    "kp_scale": (0.8, 1.2),
    "timestep_ms": (1.0, 5.0),
}
_CHANGE_SEEDS = 4
_CHANGE_S = 6.0


@dataclass(frozen=True)
class Standstill:
    """The robot just inside an edge of the dead zone, under one drive."""

    command: tuple[float, float, float]
    drive: str
    state: str  # still, moving, fell or diverged
    action_std: float
    joint_speed: float
    contact_switches: int
    after_kick: str  # as `state`
    velocity_after_kick: list[float]


def _state(outcome: Outcome) -> str:
    if not outcome.upright:
        return outcome.status
    return "still" if is_still(outcome.segments[0]) else "moving"


def standstill(contract: Contract, edge: DeadZoneEdge) -> Search[list[Standstill]]:
    """Find out, under two drives, whether the robot is at rest at an edge, and whether it is again after a kick."""
    own = contract.drive or DEFAULT_DRIVE
    other = "python_pd" if own != "python_pd" else DEFAULT_DRIVE
    command = along(edge.axis, edge.at(edge.inside))
    changes: list[dict[str, Any]] = [{}, {"drive": other}]
    kicked = [constant(command, _KICKED_S, settle=0.8, pushes=(_KICK,), changes=change) for change in changes]
    *quiet, shaken = yield from together([*(settled(edge, edge.inside, change) for change in changes), once(kicked)])
    return [
        Standstill(
            command=command,
            drive=drive,
            state=_state(before),
            action_std=before.segments[0].action_std,
            joint_speed=before.segments[0].joint_speed,
            contact_switches=before.segments[0].contact_switches,
            after_kick=_state(after),
            velocity_after_kick=after.segments[0].velocity.tolist(),
        )
        for drive, before, after in zip((own, other), quiet, shaken)
    ]


def standstill_findings(rows: Sequence[Standstill]) -> list[Finding]:
    """Return a finding for each thing that a kick does to the robot where it was at rest."""
    findings = []
    disturbed = [row for row in rows if row.state == "still" and row.after_kick != "still"]
    for status in dict.fromkeys(row.after_kick for row in disturbed):
        commands = list(dict.fromkeys(tuple(row.command) for row in disturbed if row.after_kick == status))
        if status == "moving":
            findings.append(catalogue.HYSTERESIS(commands=commands))
        else:
            findings.append(catalogue.KICK_NOT_SURVIVED(commands=commands, status=status))
    return findings


@dataclass(frozen=True)
class WalkingTurn:
    """A turn that was commanded while walking, and the share of it that was achieved."""

    vx: float
    wz: float
    status: str
    share: float | None


def yaw_while_walking(contract: Contract) -> Search[list[WalkingTurn]]:
    """Turn each way while walking. Many policies that ignore a turn in place follow this one."""
    forward = walking_command(contract)[0]
    rates = [rate for rate in np.clip((-0.5, 0.5), *command_ranges(contract).wz).tolist() if rate]
    outcomes = yield [constant((forward, 0.0, rate), _YAW_S, settle=1 / 3) for rate in rates]
    turns = []
    for rate, outcome in zip(rates, outcomes):
        share = outcome.segments[0].velocity[2] / rate if outcome.upright else None
        turns.append(WalkingTurn(forward, rate, outcome.status, share))
    return turns


@dataclass(frozen=True)
class PushProbe:
    """How many seeds survive one kind of push, which comes every 5 s while the robot walks."""

    counts: tables.FallCount = field(metadata=STORED_INLINE)
    survived: int
    size: tuple[float, float]  # m/s for kicks, and N for punches
    seconds: float


def _pushed(contract: Contract, push: dict[str, Any], seconds: float, seed: int) -> Trial:
    """Each seed has its own first push, so that together they cover the gait's phases."""
    first = stream(seed, "first push").uniform(*_FIRST_PUSH_S)
    spec = PushSpec(at=tuple(np.arange(first, seconds - 1, _PUSH_EVERY_S).round(3).tolist()), **push)
    walk = steady(walking_command(contract))
    return Trial(seed=seed, seconds=seconds, schedule=walk, contacts=True, pushes=draw_pushes([spec], seconds, seed))


def pushes(contract: Contract, punch_n: tuple[float, float], seed: int, seeds: int) -> Search[dict[str, PushProbe]]:
    """Give the walking robot kicks of the size that it was trained with, and punches of `punch_n` on its trunk."""
    kick = contract.training.kick_mps or _USUAL_KICK_MPS
    sizes = {"kicks": (kick, kick), "punches": punch_n}
    specs: dict[str, Any] = {"kicks": {"kick_mps": (kick, kick)}, "punches": {"force_n": punch_n, "duration": _PUNCH_S}}
    own_seeds = [trial_seed(seed, index) for index in range(seeds)]
    searches = [once([_pushed(contract, specs[kind], _PUSHED_S[kind], own) for own in own_seeds]) for kind in sizes]
    probes = {}
    for kind, outcomes in zip(sizes, (yield from together(searches))):
        survived = sum(outcome.upright for outcome in outcomes)
        probes[kind] = PushProbe(tables.FallCount.of(outcomes), survived, sizes[kind], _PUSHED_S[kind])
    return probes


def push_findings(probes: Mapping[str, PushProbe]) -> list[Finding]:
    """Return a finding for each kind of push that fells the robot."""
    return [
        catalogue.PUSHES_NOT_SURVIVED(kind=kind, survived=own.survived, trials=own.counts.trials, seconds=own.seconds)
        for kind, own in probes.items()
        if own.counts.falls
    ]


@dataclass(frozen=True)
class PhysicsChange:
    """How the robot walks under one change to the physics."""

    change: dict[str, float]  # empty for the scene as it is
    counts: tables.FallCount = field(metadata=STORED_INLINE)
    walks: int
    fragile: bool  # it walks on fewer seeds than with no change
    numerical: bool  # and the drive is unstable with the change, but not without it


def fragility(log: TrialLog, seed: int) -> list[PhysicsChange]:
    """Walk with no change to the physics, and then with one change at a time."""
    evaluator = log.evaluator
    changes: list[dict[str, float]] = [{}, *({name: value} for name, values in _CHANGES.items() for value in values)]
    walk = steady(walking_command(evaluator.env.contract))
    templates = [Trial(seconds=_CHANGE_S, schedule=walk, contacts=True, params=params) for params in changes]
    outcomes = log.run([trial for own in templates for trial in seeded(own, seed, _CHANGE_SEEDS)], "Fragility")

    def is_unstable(trial: Trial) -> bool:
        return LinearizedPlant.of(evaluator, trial).is_unstable()

    rows: list[PhysicsChange] = []
    for index, template in enumerate(templates):
        group = outcomes[index * _CHANGE_SEEDS : (index + 1) * _CHANGE_SEEDS]
        walks = sum(judge_trial(outcome, evaluator.env.contract.commands.stand_threshold).passed for outcome in group)
        fragile = bool(rows) and walks < rows[0].walks
        numerical = fragile and is_unstable(template) and not is_unstable(templates[0])
        rows.append(PhysicsChange(template.params, tables.FallCount.of(group), walks, fragile, numerical))
    return rows


def fragility_findings(rows: Sequence[PhysicsChange]) -> list[Finding]:
    """Return a finding for each change under which the robot walks less often."""
    findings = []
    for row in rows:
        if row.fragile:
            ((axis, value),) = row.change.items()
            kind = catalogue.FRAGILE_NUMERICALLY if row.numerical else catalogue.FRAGILE
            findings.append(kind(axis=axis, value=value, walks=row.walks, trials=row.counts.trials))
    return findings
