"""A contract compiled to arrays.

Only `Layout` is static. Term order, history layout and order, delays and joint maps are all index arrays,
so contracts that differ in any of them run side by side in one compiled program.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gkjax.contract import Contract

Array = Any


@dataclass(frozen=True)
class Layout:
    """The shapes of a pipeline. A frame is the terms of `kinds`, side by side, at one step."""

    kinds: tuple[str, ...]
    frame_width: int
    frames: int  # kept for history and delay
    actions: int  # kept for delay
    joints: int


class Arrays(NamedTuple):
    joint_index: Array  # (joints,) where each policy joint is in the signals
    target_index: Array  # (joints,) the policy joint that drives each joint of the signals
    default_pose: Array  # (joints,)
    cycles_per_step: Array  # (terms,)
    zero_below: Array  # (terms,)
    scale: Array  # (frame,)
    bounds: Array  # (2, frame) low and high, after scaling
    smoothing: Array  # (frame,)
    column: Array  # (obs,) the frame column that each observation reads
    age: Array  # (obs,) its place in the history, 0 for the newest
    lag: Array  # (obs,) its delay in steps
    zero_fill: Array  # () whether history from before the reset is zero, or repeats the first frame
    raw_bounds: Array  # (2,)
    action_lag: Array  # ()
    action_smoothing: Array  # ()
    action_scale: Array  # (joints,)
    action_offset: Array  # (joints,)
    relative: Array  # ()
    target_bounds: Array  # (2, joints)


_OPEN = (-np.inf, np.inf)


def frame_order(contract: Contract) -> list[str]:
    """The terms' names as a frame holds them: by kind, so that the contract's order is only an index."""
    return sorted(contract.terms, key=lambda name: contract.terms[name].kind)


def slots(contract: Contract) -> list[tuple[str, int]]:
    """The observation from left to right, as (term, age) blocks. Age 0 is the newest frame."""
    step = -1 if contract.history.order == "oldest_first" else 1
    blocks = [(name, age) for name, term in contract.terms.items() for age in range(term.history)[::step]]
    if contract.history.layout == "frame_major":
        blocks.sort(key=lambda block: step * block[1])
    return blocks


def term_bounds(contract: Contract, name: str) -> np.ndarray:
    """Clipping and then scaling is scaling and then clipping to the scaled bounds."""
    term = contract.terms[name]
    bounds = np.tile(np.array(term.clip or _OPEN)[:, None], term.width)
    return bounds if term.clip is None or contract.scale_first else np.sort(bounds * term.scale, axis=0)


def _observation_index(contract: Contract) -> np.ndarray:
    """(3, obs): the column, age and lag of each observation."""
    order = frame_order(contract)
    start = dict(zip(order, np.cumsum([0] + [contract.terms[name].width for name in order])))
    rows = [
        (start[name] + i, age, contract.terms[name].delay_steps)
        for name, age in slots(contract)
        for i in range(contract.terms[name].width)
    ]
    return np.array(rows, np.int32).T


def compile_contract(contract: Contract, joints: Sequence[str] | None = None) -> tuple[Layout, Arrays]:
    """`joints` is the order of the signals and of the targets; it defaults to the policy's."""
    joints = list(joints or contract.joints)
    order = frame_order(contract)
    terms, action = [contract.terms[name] for name in order], contract.action
    column, age, lag = _observation_index(contract)
    layout = Layout(
        kinds=tuple(term.kind for term in terms),
        frame_width=sum(term.width for term in terms),
        frames=int((age + lag).max()) + 1,
        actions=action.delay_steps + 1,
        joints=len(joints),
    )

    def floats(values: Any) -> np.ndarray:
        return np.asarray(values, np.float32)

    return layout, Arrays(
        joint_index=np.array([joints.index(name) for name in contract.joints], np.int32),
        target_index=np.array([contract.joints.index(name) for name in joints], np.int32),
        default_pose=floats(contract.default_pose),
        cycles_per_step=floats([contract.policy_dt / term.period if term.period else 0 for term in terms]),
        zero_below=floats([term.zero_below or 0 for term in terms]),
        scale=floats([scale for term in terms for scale in term.scale]),
        bounds=floats(np.hstack([term_bounds(contract, name) for name in order])),
        smoothing=floats([term.filter for term in terms for _ in term.scale]),
        column=column,
        age=age,
        lag=lag,
        zero_fill=np.asarray(contract.history.fill == "zeros"),
        raw_bounds=floats(action.raw_clip or _OPEN),
        action_lag=np.asarray(action.delay_steps, np.int32),
        action_smoothing=floats(action.filter),
        action_scale=floats(action.scale),
        action_offset=floats(action.offset),
        relative=np.asarray(action.relative),
        target_bounds=floats(action.clip or [_OPEN] * len(joints)).T,
    )
