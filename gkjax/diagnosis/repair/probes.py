"""The commands that a candidate is tried on, and how well it walked."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.envs.trial import Outcome, Trial, steady, stream, trial_seed

FALL = 12.0  # nats, and more for an earlier one
_SECONDS, _SETTLE_S = 4.0, 1.5
_CONFIRM_S, _FRESH, _NEAR, _SEEDS_IN_A_BATCH = 8.0, 12, 8, 1000
_UNSTATED = ((0.0, 0.8), (-0.2, 0.2), (-0.4, 0.4))  # commands that nearly any walking policy was trained on
_USEFUL = ((-0.4, 1.0), (-0.3, 0.3), (-0.5, 0.5))
_STILL = 0.02  # rad/s of mean joint speed


class Norm(NamedTuple):
    """The share of a command that working policies achieve: usually, give or take, and at worst."""

    usual: float
    doubt: float
    low: float
    high: float


_FORWARD = Norm(0.92, 0.13, 0.55, 1.4)
_OTHERS = (Norm(0.82, 0.22, -0.15, 1.6), Norm(0.82, 0.25, -0.15, 1.8), Norm(0.78, 0.3, -0.15, 1.9))
_DRIFT, _WORST_DRIFT = (0.05, 0.05, 0.08), (0.2, 0.2, 0.35)  # on an axis that is not commanded


class Probe(NamedTuple):
    command: tuple[float, float, float]
    seed: int
    seconds: float = _SECONDS

    def trial(self, changes: Mapping[str, Any], params: Mapping[str, float]) -> Trial:
        return Trial(
            seed=self.seed,
            seconds=self.seconds,
            schedule=steady(self.command),
            settle=_SETTLE_S / self.seconds,
            changes=dict(changes),
            params=dict(params),
        )


class Mark(NamedTuple):
    loss: float  # nats: how unlike a working policy this was
    sound: bool  # upright, and within what working policies do
    dead_zone: bool = False
    upright: bool = True


IMPOSSIBLE = Mark(3 * FALL, False, upright=False)  # of a contract that this robot cannot run under


def _reach(contract: Contract) -> np.ndarray:
    """(3, 2): the commands to use, inside all that the contract allows."""
    stated = [np.array(ranges.rows) for ranges in (contract.commands.limits, contract.commands.trained) if ranges]
    spans = np.array([_USEFUL, *stated] if stated else [_USEFUL, _UNSTATED])
    return np.array([np.minimum(spans[..., 0].max(axis=0), 0), np.maximum(spans[..., 1].min(axis=0), 0)]).T


def _command(*values: float) -> tuple[float, float, float]:
    vx, vy, wz = (round(float(value), 2) + 0.0 for value in values)
    return vx, vy, wz


def battery(contract: Contract, seed: int, second: bool = False) -> list[Probe]:
    """A walk, the fastest walk, a turn, a sidestep, backwards and standing. The second goes the other way round.

    Turns and sidesteps are made while walking, which takes them out of any dead zone.
    """
    (back, top), side, turn = _reach(contract)
    walk, way = min(0.6 if second else 0.5, top), int(not second)
    commands = [(walk, 0, 0), (top, 0, 0), (walk, 0, turn[way]), (walk, side[way], 0), (back, 0, 0), (0, 0, 0)]
    unique = dict.fromkeys(_command(*command) for command in commands)
    return [Probe(command, trial_seed(seed, 10 * second + i)) for i, command in enumerate(unique)]


def fresh(contract: Contract, seed: int, batch: int, like: Sequence[Probe] = ()) -> list[Probe]:
    """Seeds and commands that no other batch has: walks, sidesteps, turns, and some near the commands of `like`."""
    (_, top), side, turn = _reach(contract)
    probes = []
    for i in range(_FRESH + _NEAR * bool(like)):
        rng = stream(own := trial_seed(seed, _SEEDS_IN_A_BATCH * (1 + batch) + i), "repair")
        vx, size = top if i % 4 == 0 else rng.uniform(min(0.45, top), top), rng.uniform(0.7, 1)
        way = i // 4 % 2
        command = np.array([vx, size * side[way] * (i % 4 == 1), size * turn[way] * (i % 4 == 2)])
        if i >= _FRESH:
            command = rng.uniform(0.92, 1) * np.array(like[i % len(like)].command)
        probes.append(Probe(_command(*command), own, _CONFIRM_S))
    return probes


def _surprise(z: float) -> float:
    """Student's t, so that one bad axis does not outweigh a fall. Axes err together, so each counts less."""
    return float(1.6 * np.log1p(z**2 / 4))


def mark(outcome: Outcome) -> Mark:
    trial = outcome.trial
    if not outcome.upright:
        return Mark(FALL + 2 * float(np.log(trial.seconds / max(outcome.seconds, 0.1))), False, upright=False)
    loss, sound, segment = 0.0, True, outcome.segments[0]
    for axis, (wanted, achieved) in enumerate(zip(trial.schedule[0][1:], segment.velocity)):
        if wanted:
            norm = _FORWARD if axis == 0 and wanted > 0 else _OTHERS[axis]
            loss += _surprise((achieved / wanted - norm.usual) / norm.doubt)
            sound &= norm.low <= achieved / wanted <= norm.high
        else:
            loss += _surprise(achieved / _DRIFT[axis])
            sound &= abs(achieved) <= _WORST_DRIFT[axis]
    return Mark(min(loss, FALL - 1), bool(sound), any(trial.schedule[0][1:]) and segment.joint_speed < _STILL)


def outside_dead_zone(marks: Mapping[Probe, Mark], probes: Sequence[Probe]) -> list[Probe]:
    """A robot that follows the fastest walk and stands still at other commands has a dead zone, and no mistake."""
    fastest = marks[max(probes, key=lambda probe: probe.command[0])]
    follows = fastest.sound and fastest.loss < 2
    return [probe for probe in probes if not (follows and marks[probe].dead_zone)]
