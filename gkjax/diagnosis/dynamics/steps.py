"""The physics steps of a trace whose acceleration and forces are known."""

from dataclasses import dataclass

import numpy as np

from gkjax.contract import Contract
from gkjax.core.errors import InvalidInput
from gkjax.trace import Trace
from gkjax.trace.model import Physics

MIN_ROWS = 50
MAX_ROWS = 2000  # spread over the trace; more would move no figure by a useful amount
NEIGHBOURS = 2  # rows on each side that must belong to the same episode


@dataclass(frozen=True, eq=False)
class Steps:
    physics: Physics
    joints: tuple[str, ...]  # of the state, after the base
    timestep: float
    rows: np.ndarray  # those that are judged
    target: np.ndarray  # (rows, contract joints)
    pushes: list[tuple[str, np.ndarray]]  # a body, and the world force on it (rows, 3)


def _timestep(trace: Trace, physics: Physics, contract: Contract) -> tuple[float, int]:
    period = trace.manifest.policy_dt or contract.policy_dt
    count = int(physics.substep.max()) + 1
    if (stated := trace.manifest.sim_dt) and abs(stated * count - period) > 1e-3 * period:
        raise InvalidInput(
            f"{trace.path}: p/substep: {count} steps of sim_dt {stated:g} s do not make the policy's {period:g} s; "
            "record every physics step, or correct sim_dt"
        )
    return period / count, count


def _pushes(trace: Trace, time: np.ndarray) -> list[tuple[str, np.ndarray]]:
    forces: dict[str, np.ndarray] = {}
    for at, duration, body, force in trace.manifest.pushes or ():
        total = forces.setdefault(body, np.zeros((len(time), 3)))
        total[(time > at - 1e-7) & (time < at + duration - 1e-7)] += force
    return list(forces.items())


def _stated(physics: Physics, pushes: list[tuple[str, np.ndarray]]) -> np.ndarray:
    """Rows on which the manifest's pushes are all that `p/xfrc` holds."""
    if (recorded := physics.extras.get("xfrc")) is None:
        return np.ones(len(physics.step), bool)
    size = np.linalg.norm(recorded.reshape(len(recorded), -1), axis=1)
    expected = np.sqrt(sum((force**2).sum(axis=1) for _, force in pushes))
    return np.isclose(size, expected, rtol=1e-3, atol=1e-6)


def select_steps(trace: Trace, contract: Contract) -> Steps | None:
    """None where the trace has too few physics steps, or none."""
    if (physics := trace.physics) is None or len(physics.step) < MIN_ROWS:
        return None
    timestep, count = _timestep(trace, physics, contract)
    listed = "target" if trace.manifest.target_joint_names else "state"
    if physics.ctrl.shape[1] != (width := len(trace.manifest.target_joint_names or trace.joints)):
        raise InvalidInput(f"{trace.path}: p/ctrl: {physics.ctrl.shape[1]} columns; give the {width} joint targets")
    tick = physics.step * count + physics.substep
    fresh = trace.reset[physics.step] & (physics.substep == 0)
    run = np.cumsum(fresh | (np.diff(tick, prepend=tick[0]) != 1))
    pushes, inner = _pushes(trace, tick * timestep), np.arange(NEIGHBOURS, len(tick) - NEIGHBOURS)
    rows = inner[(run[inner - NEIGHBOURS] == run[inner + NEIGHBOURS]) & _stated(physics, pushes)[inner]]
    if len(rows) < MIN_ROWS:
        return None
    if len(rows) > MAX_ROWS:  # at random, since a stride could lock onto one substep or one phase of the gait
        rows = np.sort(np.random.default_rng(0).choice(rows, MAX_ROWS, replace=False))
    target = physics.ctrl[rows][:, trace.columns(listed, contract.joints)]  # type: ignore[arg-type]
    return Steps(physics, trace.joints, timestep, rows, target, [(body, force[rows]) for body, force in pushes])
