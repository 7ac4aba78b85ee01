"""The commands that a contract is tried on, and how like a healthy policy the robot walks under each."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.envs.trial import Outcome, Trial, steady, stream, trial_seed

FALL = 12.0  # the loss of a fall at the very end; an earlier one loses more
_SHORT_S = 4.0
_FRESH_S = 8.0
_SETTLE_S = 1.5
_FRESH_PROBES = 12
_NEAR_PROBES = 8
_SEEDS_IN_A_BATCH = 1000
_UNSTATED = ((0.0, 0.8), (-0.2, 0.2), (-0.4, 0.4))  # commands that nearly any walking policy was trained on
_USEFUL = ((-0.4, 1.0), (-0.3, 0.3), (-0.5, 0.5))  # no probe goes beyond these
_STILL = 0.02  # rad/s of mean joint speed


class _Share(NamedTuple):
    """The share of a command that healthy policies achieve: usually, give or take, and at worst."""

    usual: float
    deviation: float
    low: float
    high: float


_FORWARD = _Share(0.92, 0.13, 0.55, 1.4)
_BY_AXIS = (_Share(0.82, 0.22, -0.15, 1.6), _Share(0.82, 0.25, -0.15, 1.8), _Share(0.78, 0.3, -0.15, 1.9))
# On an axis that is not commanded, in m/s, m/s and rad/s.
_USUAL_DRIFT = (0.05, 0.05, 0.08)
_WORST_DRIFT = (0.2, 0.2, 0.35)


class Probe(NamedTuple):
    """One constant command, with the seed of its start."""

    command: tuple[float, float, float]
    seed: int
    seconds: float = _SHORT_S

    def trial(self, changes: Mapping[str, Any], params: Mapping[str, float]) -> Trial:
        """Return the probe as a trial, with these changes to the contract and to the model."""
        return Trial(
            seed=self.seed,
            seconds=self.seconds,
            schedule=steady(self.command),
            settle=_SETTLE_S / self.seconds,
            changes=dict(changes),
            params=dict(params),
        )


class ProbeScore(NamedTuple):
    """How the robot did on one probe."""

    loss: float  # nats: how unlike a healthy policy this was
    walks: bool  # it stayed upright, and within what healthy policies do
    stood_still: bool = False  # although it was told to move
    upright: bool = True


CANNOT_RUN = ProbeScore(3 * FALL, False, upright=False)  # the score of a contract that this robot cannot run under


def _command_ranges(contract: Contract) -> np.ndarray:
    """Return the lowest and the highest command to use on each axis, inside all that the contract allows."""
    stated = [np.array(ranges.rows) for ranges in (contract.commands.limits, contract.commands.trained) if ranges]
    spans = np.array([_USEFUL, *stated] if stated else [_USEFUL, _UNSTATED])
    lowest = np.minimum(spans[..., 0].max(axis=0), 0)
    highest = np.maximum(spans[..., 1].min(axis=0), 0)
    return np.array([lowest, highest]).T


def _rounded(*values: float) -> tuple[float, float, float]:
    vx, vy, wz = (round(float(value), 2) + 0.0 for value in values)
    return vx, vy, wz


def short_probes(contract: Contract, seed: int, second: bool = False) -> list[Probe]:
    """Return a walk, the fastest walk, a turn, a sidestep, backwards and standing.

    Turns and sidesteps are made while walking, which takes them out of any dead zone. The `second` set has other seeds,
    and turns and steps to the other side.
    """
    (back, top), side, turn = _command_ranges(contract)
    walk = min(0.6 if second else 0.5, top)
    way = int(not second)
    commands = [(walk, 0, 0), (top, 0, 0), (walk, 0, turn[way]), (walk, side[way], 0), (back, 0, 0), (0, 0, 0)]
    unique = dict.fromkeys(_rounded(*command) for command in commands)
    return [Probe(command, trial_seed(seed, 10 * second + index)) for index, command in enumerate(unique)]


def fresh_probes(contract: Contract, seed: int, batch: int, near: Sequence[Probe] = ()) -> list[Probe]:
    """Return longer walks, sidesteps and turns that no other `batch` has, and some more close to those of `near`."""
    (_, top), side, turn = _command_ranges(contract)
    probes = []
    for index in range(_FRESH_PROBES + _NEAR_PROBES * bool(near)):
        own_seed = trial_seed(seed, _SEEDS_IN_A_BATCH * (1 + batch) + index)
        rng = stream(own_seed, "repair")
        kind = index % 4
        way = index // 4 % 2
        vx = top if kind == 0 else rng.uniform(min(0.45, top), top)
        size = rng.uniform(0.7, 1)
        command = np.array([vx, size * side[way] * (kind == 1), size * turn[way] * (kind == 2)])
        if index >= _FRESH_PROBES:
            command = rng.uniform(0.92, 1) * np.array(near[index % len(near)].command)
        probes.append(Probe(_rounded(*command), own_seed, _FRESH_S))
    return probes


def _surprise(deviations: float) -> float:
    """Follow Student's t, so that one bad axis does not outweigh a fall. Axes err together, so each counts less."""
    return float(1.6 * np.log1p(deviations**2 / 4))


def score_of(outcome: Outcome) -> ProbeScore:
    """Score the outcome of a probe."""
    trial = outcome.trial
    if not outcome.upright:
        return ProbeScore(FALL + 2 * float(np.log(trial.seconds / max(outcome.seconds, 0.1))), False, upright=False)
    command = trial.schedule[0][1:]
    segment = outcome.segments[0]
    loss = 0.0
    walks = True
    for axis, (wanted, achieved) in enumerate(zip(command, segment.velocity)):
        if wanted:
            share = _FORWARD if axis == 0 and wanted > 0 else _BY_AXIS[axis]
            loss += _surprise((achieved / wanted - share.usual) / share.deviation)
            walks &= share.low <= achieved / wanted <= share.high
        else:
            loss += _surprise(achieved / _USUAL_DRIFT[axis])
            walks &= abs(achieved) <= _WORST_DRIFT[axis]
    return ProbeScore(min(loss, FALL - 1), bool(walks), stood_still=any(command) and segment.joint_speed < _STILL)


def outside_dead_zone(scores: Mapping[Probe, ProbeScore], probes: Sequence[Probe]) -> list[Probe]:
    """Leave out the probes in a dead zone: the robot stands still at them, although it follows the fastest walk."""
    fastest = scores[max(probes, key=lambda probe: probe.command[0])]
    follows = fastest.walks and fastest.loss < 2
    return [probe for probe in probes if not (follows and scores[probe].stood_still)]
