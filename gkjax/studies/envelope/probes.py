"""The envelope's probes: standstill, hysteresis after a kick, yaw while walking, and pushes over seeds."""

from typing import Any

import numpy as np

from gkjax.contract import DEFAULT_DRIVE, Contract
from gkjax.envs.legged.env import walking_command
from gkjax.envs.legged.judge import along
from gkjax.envs.legged.task_files import PushSpec, draw_pushes
from gkjax.envs.trial import Outcome, Push, Trial, steady, stream, trial_seed
from gkjax.rollout import tables
from gkjax.rollout.search import Search, once, together
from gkjax.studies.envelope.edges import Edge, settled
from gkjax.studies.envelope.response import command_ranges, constant, is_still

_KICK = Push(at=2.0, kick=(0.5, 0.5, 0.0))
_KICKED_S, _YAW_S = 12.0, 6.0
_PUSH_EVERY_S, _PUNCH_S = 5.0, 0.08
_PUNCHED_S, _KICKS_S = 30.0, 9.0
_FIRST_PUSH_S = (1.0, 2.0)
_USUAL_KICK_MPS = 0.5


def _state(outcome: Outcome) -> str:
    return outcome.status if not outcome.upright else "still" if is_still(outcome.segments[0]) else "moving"


def standstill(contract: Contract, edge: Edge) -> Search[list[dict[str, Any]]]:
    """At an edge, under two drives: is the robot truly at rest, and does it return there after a kick?"""
    own = contract.drive or DEFAULT_DRIVE
    other = "python_pd" if own != "python_pd" else DEFAULT_DRIVE
    command = along(edge.axis, edge.at(edge.inside))
    changes: list[dict[str, Any]] = [{}, {"drive": other}]
    kicked = [constant(command, _KICKED_S, settle=0.8, pushes=(_KICK,), changes=change) for change in changes]
    *quiet, shaken = yield from together([*(settled(edge, edge.inside, change) for change in changes), once(kicked)])
    return [
        {
            "command": command,
            "drive": drive,
            "state": _state(before),
            "action_std": before.segments[0].action_std,
            "joint_speed": before.segments[0].joint_speed,
            "contact_switches": before.segments[0].contact_switches,
            "after_kick": _state(after),
            "velocity_after_kick": after.segments[0].velocity.tolist(),
        }
        for drive, before, after in zip((own, other), quiet, shaken)
    ]


def yaw_while_walking(contract: Contract) -> Search[list[dict[str, Any]]]:
    forward = walking_command(contract)[0]
    rates = [rate for rate in np.clip((-0.5, 0.5), *command_ranges(contract).wz).tolist() if rate]
    outcomes = yield [constant((forward, 0.0, rate), _YAW_S, settle=1 / 3) for rate in rates]
    return [
        {
            "vx": forward,
            "wz": rate,
            "status": o.status,
            "share": o.segments[0].velocity[2] / rate if o.upright else None,
        }
        for rate, o in zip(rates, outcomes)
    ]


def _pushed(contract: Contract, kind: dict[str, Any], seconds: float, seed: int) -> Trial:
    """Each seed has its own first push, so that together they cover the gait's phases."""
    first = stream(seed, "first push").uniform(*_FIRST_PUSH_S)
    spec = PushSpec(at=tuple(np.arange(first, seconds - 1, _PUSH_EVERY_S).round(3).tolist()), **kind)
    walk = steady(walking_command(contract))
    return Trial(seed=seed, seconds=seconds, schedule=walk, contacts=True, pushes=draw_pushes([spec], seconds, seed))


def pushes(contract: Contract, punch_n: tuple[float, float], seed: int, seeds: int) -> Search[dict[str, Any]]:
    """Kicks of the trained size and punches on the trunk, every 5 s while walking."""
    kick = (contract.training.kick_mps or _USUAL_KICK_MPS,) * 2
    probes: dict[str, tuple[dict[str, Any], Any, float]] = {
        "kicks": ({"kick_mps": kick}, kick, _KICKS_S),
        "punches": ({"force_n": punch_n, "duration": _PUNCH_S}, punch_n, _PUNCHED_S),
    }
    own = [trial_seed(seed, index) for index in range(seeds)]
    groups = yield from together([once([_pushed(contract, kind, t, s) for s in own]) for kind, _, t in probes.values()])
    return {
        name: tables.counts(outcomes) | {"survived": sum(o.upright for o in outcomes), "size": size, "seconds": seconds}
        for (name, (_, size, seconds)), outcomes in zip(probes.items(), groups)
    }
