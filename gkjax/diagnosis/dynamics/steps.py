"""Choosing the physics steps of a trace on which the acceleration and every force are known."""

from dataclasses import dataclass

import numpy as np

from gkjax.contract import Contract
from gkjax.core.errors import InvalidInput
from gkjax.trace import ChannelName, Trace

# The channels that boundary D needs.
NEEDS = (
    ChannelName.PHYSICS_QPOS,
    ChannelName.PHYSICS_QVEL,
    ChannelName.PHYSICS_TARGET,
    ChannelName.PHYSICS_STEP,
    ChannelName.PHYSICS_SUBSTEP,
)
MIN_STEPS = 50
MAX_STEPS = 2000  # spread over the trace; more would move no figure by a useful amount
NEIGHBOURS = 2  # steps on each side that must belong to the same episode
_SAME_TIME_S = 1e-7


@dataclass(frozen=True, eq=False)
class PhysicsSteps:
    """A trace's physics steps, and those among them that are judged.

    Attributes:
        qpos: The base's position and quaternion, then the joints, before every recorded step.
        qvel: The base's linear and angular velocity, then the joints, before every recorded step.
        substep: The place of every recorded step within its policy step.
        joints: The joints of `qpos` and `qvel`.
        timestep: The length of a step in seconds.
        judged: The indices of the steps that are judged.
        target: The targets of the contract's joints on each judged step.
        pushes: The world force in N on each judged step, by the name of the body that it acts on.
    """

    qpos: np.ndarray
    qvel: np.ndarray
    substep: np.ndarray
    joints: tuple[str, ...]
    timestep: float
    judged: np.ndarray
    target: np.ndarray
    pushes: dict[str, np.ndarray]


def select_steps(trace: Trace, contract: Contract) -> PhysicsSteps | None:
    """Choose the steps that are not beside a reset or a gap, and that have no force which the manifest leaves out.

    Returns:
        The steps, or None if the trace lacks a channel in `NEEDS` or has fewer than `MIN_STEPS` such steps.
    """
    if not trace.has(*NEEDS):
        return None
    policy_step = trace.channels[ChannelName.PHYSICS_STEP].values
    substep = trace.channels[ChannelName.PHYSICS_SUBSTEP].values
    if len(substep) < MIN_STEPS:
        return None
    substeps = int(substep.max()) + 1
    timestep = _timestep(trace, contract, substeps)
    target = trace.channels[ChannelName.PHYSICS_TARGET]
    width = target.values.shape[1]
    if width != len(target.joints):
        raise InvalidInput(f"{trace.path}: p/ctrl: {width} columns; give the {len(target.joints)} joint targets")

    ticks = policy_step * substeps + substep
    after_reset = trace.reset[policy_step] & (substep == 0)
    after_gap = np.diff(ticks, prepend=ticks[0]) != 1
    stretch = np.cumsum(after_reset | after_gap)  # numbers the unbroken stretches of steps
    pushes = _push_forces(trace, ticks * timestep)
    inner = np.arange(NEIGHBOURS, len(ticks) - NEIGHBOURS)
    unbroken = stretch[inner - NEIGHBOURS] == stretch[inner + NEIGHBOURS]
    judged = inner[unbroken & _only_stated_forces(trace, pushes, len(ticks))[inner]]
    if len(judged) < MIN_STEPS:
        return None
    if len(judged) > MAX_STEPS:  # at random, because a stride could lock onto one substep or one phase of the gait
        judged = np.sort(np.random.default_rng(0).choice(judged, MAX_STEPS, replace=False))

    qpos = trace.channels[ChannelName.PHYSICS_QPOS]
    return PhysicsSteps(
        qpos=qpos.values,
        qvel=trace.channels[ChannelName.PHYSICS_QVEL].values,
        substep=substep,
        joints=qpos.joints,
        timestep=timestep,
        judged=judged,
        target=target.values[judged][:, trace.joint_columns(ChannelName.PHYSICS_TARGET, contract.joints)],
        pushes={body: force[judged] for body, force in pushes.items()},
    )


def _timestep(trace: Trace, contract: Contract, substeps: int) -> float:
    period = trace.manifest.policy_dt or contract.policy_dt
    stated = trace.manifest.sim_dt
    if stated and abs(stated * substeps - period) > 1e-3 * period:
        raise InvalidInput(
            f"{trace.path}: p/substep: {substeps} steps of sim_dt {stated:g} s do not make the policy's {period:g} s; "
            "record every physics step, or correct sim_dt"
        )
    return period / substeps


def _push_forces(trace: Trace, times: np.ndarray) -> dict[str, np.ndarray]:
    """Return the force that the manifest's pushes put on each body at these times."""
    forces: dict[str, np.ndarray] = {}
    for start, duration, body, force in trace.manifest.pushes or ():
        active = (times > start - _SAME_TIME_S) & (times < start + duration - _SAME_TIME_S)
        forces.setdefault(body, np.zeros((len(times), 3)))[active] += force
    return forces


def _only_stated_forces(trace: Trace, pushes: dict[str, np.ndarray], steps: int) -> np.ndarray:
    """Return the steps on which the manifest's pushes are all the external force that was recorded."""
    if not trace.has(ChannelName.PHYSICS_FORCE):
        return np.ones(steps, bool)
    recorded = np.linalg.norm(trace.channels[ChannelName.PHYSICS_FORCE].values.reshape(steps, -1), axis=1)
    stated = np.sqrt(sum((force**2).sum(axis=1) for force in pushes.values()))
    return np.isclose(recorded, stated, rtol=1e-3, atol=1e-6)
