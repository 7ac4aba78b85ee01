"""The pipeline run over a trace's recorded states and recorded actions."""

from typing import NamedTuple

import numpy as np

from gkjax import pipeline, rotations
from gkjax.contract import Contract
from gkjax.pipeline import Signals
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
    start = pipeline.init(layout, "numpy")
    memory = start._replace(step=trace.step[0])
    for row, now in enumerate(map(Signals._make, zip(*state))):
        memory = start if trace.reset[row] else memory
        last_action[row] = memory.actions[0]
        memory, obs[row] = pipeline.observe(layout, arrays, memory, now)
        memory, target[row] = pipeline.actuate(arrays, memory, trace.action[row], now.joint_pos)
    return Replay(state, obs, target, last_action, _known(trace, contract, layout))
