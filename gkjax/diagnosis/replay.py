"""The pipeline run over a trace's recorded states and recorded actions."""

from typing import NamedTuple

import numpy as np

from gkjax.contract import Contract, pipeline
from gkjax.contract.pipeline import Signals
from gkjax.contract.terms import IMU_KINDS, OUTSIDE_KINDS
from gkjax.core import rotations
from gkjax.core.errors import Unsupported
from gkjax.trace import Trace

DOWN = np.array([0.0, 0.0, -1.0])
_FORGOTTEN = 1e-6  # what may remain of a filter's unknown starting state


class Replay(NamedTuple):
    """Per-joint arrays are in the policy's order."""

    signals: Signals  # with a leading axis of rows
    obs: np.ndarray
    target: np.ndarray
    last_action: np.ndarray  # as the pipeline remembers it at each row
    known: np.ndarray  # rows that depend on nothing from before the trace began


def unknowable(contract: Contract, name: str) -> str | None:
    """Why a term's replayed value means nothing, if that is so."""
    term = contract.terms[name]
    if term.kind in OUTSIDE_KINDS:
        return f"it is the scene's sensor {term.sensor}" if term.sensor else "it is your own function"
    return f"it is measured at {contract.imu}" if contract.imu and term.kind in IMU_KINDS else None


def check_replayable(contract: Contract, origin: object) -> None:
    """The studies of a trace take each joint to have one action, and that to be a position."""
    if len(contract.inputs) > 1:
        raise Unsupported(f"{origin}: terms: a trace can be judged only where the policy has one observation input")
    if contract.action_joints != contract.joints or contract.action.velocity_joints:
        field = "velocity_joints" if contract.action.velocity_joints else "joints"
        raise Unsupported(
            f"{origin}: action.{field}: a trace can be judged only where each joint has one position action, in the "
            "order of joints; gkjax run and check take this contract"
        )


def signals(trace: Trace, joints: np.ndarray) -> Signals:
    quat = trace.qpos[:, 3:7]
    return Signals(
        lin_vel=rotations.unrotate(quat, trace.qvel[:, :3]),
        ang_vel=trace.qvel[:, 3:6],
        gravity=rotations.unrotate(quat, DOWN),
        joint_pos=trace.qpos[:, 7 + joints],
        joint_vel=trace.qvel[:, 6 + joints],
        command=trace.command,
    )


def _known(trace: Trace, contract: Contract, layout: pipeline.Layout) -> np.ndarray:
    slowest = min(contract.action.filter, *(term.filter for term in contract.terms.values()))
    memory = max(layout.frames, layout.actions) + (np.log(_FORGOTTEN) / np.log1p(-slowest) if slowest < 1 else 0)
    return (np.cumsum(trace.reset) > 0) | (np.arange(len(trace.reset)) >= memory)


def replay(trace: Trace, contract: Contract) -> Replay:
    layout, arrays = pipeline.compile_contract(contract)
    state = signals(trace, trace.columns("state", contract.joints))
    obs = np.empty((len(trace.obs), contract.obs_width))
    target, last_action = np.empty_like(trace.action), np.empty_like(trace.action)
    outside = [np.zeros(width) for kind, width in zip(layout.kinds, layout.widths) if kind in OUTSIDE_KINDS]
    start = pipeline.init(layout, "numpy")
    memory = start._replace(step=trace.step[0])
    for row, now in enumerate(map(Signals._make, zip(*state))):
        memory = start if trace.reset[row] else memory
        last_action[row] = memory.actions[0]
        memory, obs[row] = pipeline.observe(layout, arrays, memory, now, outside)
        memory, target[row] = pipeline.actuate(arrays, memory, trace.action[row], now.joint_pos)
    return Replay(state, obs, target, last_action, _known(trace, contract, layout))
