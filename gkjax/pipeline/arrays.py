"""A contract compiled to arrays.

Only `Layout` is static. Term order, history layout and order, delays and joint maps are all index arrays,
so contracts that differ in any of them run side by side in one compiled program.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.terms import JOINT_KINDS, OUTSIDE_KINDS

Array = Any


@dataclass(frozen=True)
class Layout:
    """The shapes of a pipeline. A frame is the terms of `kinds`, side by side, at one step."""

    kinds: tuple[str, ...]
    widths: tuple[int, ...]
    frames: int  # kept for history and delay
    actions: int  # kept for delay
    action_width: int
    outside: tuple[tuple[str, str], ...] = ()  # (kind, the sensor's or the term's name) of values that are handed in

    @property
    def frame_width(self) -> int:
        return sum(self.widths)

    @property
    def sensors(self) -> tuple[str, ...]:
        return tuple(sorted({name for kind, name in self.outside if kind == "sensor"}))


class Arrays(NamedTuple):
    """The action's per-joint arrays are in the order of the signals."""

    joint_index: Array  # (joints,) where each policy joint is in the signals
    target_index: Array  # (joints,) the policy joint that drives each joint of the signals
    default_pose: Array  # (joints,)
    cycles_per_step: Array  # (terms,)
    zero_below: Array  # (terms,)
    pick: Array  # (frame,) a joint's place in the signals; for a clock, 1 where it is a cosine
    level: Array  # (frame,) a joint's zero, a clock's phase or a constant's value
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
    action_index: Array  # (joints,) the action that moves each joint
    action_scale: Array  # (joints,) 0 where none does
    action_offset: Array  # (joints,)
    relative: Array  # (joints,)
    target_bounds: Array  # (2, joints)


_OPEN = (-np.inf, np.inf)


def frame_order(contract: Contract) -> list[str]:
    """The terms' names as a frame holds them: by kind, so that the contract's order is only an index."""
    return sorted(contract.terms, key=lambda name: (contract.terms[name].kind, name))


def slots(contract: Contract) -> list[tuple[str, int]]:
    """The observation from left to right, as (term, age) blocks. Age 0 is the newest frame."""
    step = -1 if contract.history.order == "oldest_first" else 1
    blocks = [(name, age) for name, term in contract.terms.items() for age in range(term.history)[::step]]
    if contract.history.layout == "frame_major":
        blocks.sort(key=lambda block: step * block[1])
    return sorted(blocks, key=lambda block: contract.terms[block[0]].group or "")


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


def term_columns(contract: Contract, name: str, joints: Sequence[str]) -> list[tuple[int, float]]:
    """The `pick` and `level` of each of a term's columns, for signals in the order of `joints`."""
    term = contract.terms[name]
    if term.kind in JOINT_KINDS:
        pose = dict(zip(contract.joints, contract.default_pose))
        return [(joints.index(j), pose[j] * (term.kind == "joint_pos_rel")) for j in term.joints or contract.joints]
    if term.period:
        late = term.read_first * contract.policy_dt / term.period
        return [(int(wave == "cos"), phase - late) for wave, phase in term.waves]
    return [(0, value) for value in term.value or (0.0,) * term.width]


def _floats(values: Any) -> np.ndarray:
    return np.asarray(values, np.float32)


def _action_arrays(contract: Contract, joints: Sequence[str]) -> dict[str, np.ndarray]:
    action, order = contract.action, np.array([contract.joints.index(name) for name in joints], np.int32)
    column = {name: index for index, name in enumerate(contract.action_joints)}
    moved = np.array([name in column for name in joints])
    return {
        "target_index": order,
        "raw_bounds": _floats(action.raw_clip or _OPEN),
        "action_lag": np.asarray(action.delay_steps, np.int32),
        "action_smoothing": _floats(action.filter),
        "action_index": np.array([column.get(name, 0) for name in joints], np.int32),
        "action_scale": _floats(action.scale)[order] * moved,
        "action_offset": _floats(action.offset)[order],
        "relative": moved & action.relative,
        "target_bounds": _floats(action.clip or [_OPEN] * len(joints))[order].T,
    }


def compile_contract(contract: Contract, joints: Sequence[str] | None = None) -> tuple[Layout, Arrays]:
    """`joints` is the order of the signals and of the targets; it defaults to the contract's."""
    joints = list(joints or contract.joints)
    order = frame_order(contract)
    terms = [contract.terms[name] for name in order]
    column, age, lag = _observation_index(contract)
    pick, level = zip(*(pair for name in order for pair in term_columns(contract, name, joints)))
    layout = Layout(
        kinds=tuple(term.kind for term in terms),
        widths=tuple(term.width for term in terms),
        frames=int((age + lag).max()) + 1,
        actions=contract.action.delay_steps + 1,
        action_width=len(contract.action_joints),
        outside=tuple((t.kind, t.sensor or name) for name, t in zip(order, terms) if t.kind in OUTSIDE_KINDS),
    )
    return layout, Arrays(
        joint_index=np.array([joints.index(name) for name in contract.joints], np.int32),
        default_pose=_floats(contract.default_pose),
        cycles_per_step=_floats([contract.policy_dt / term.period if term.period else 0 for term in terms]),
        zero_below=_floats([term.zero_below or 0 for term in terms]),
        pick=np.array(pick, np.int32),
        level=_floats(level),
        scale=_floats([scale for term in terms for scale in term.scale]),
        bounds=_floats(np.hstack([term_bounds(contract, name) for name in order])),
        smoothing=_floats([term.filter for term in terms for _ in term.scale]),
        column=column,
        age=age,
        lag=lag,
        zero_fill=np.asarray(contract.history.fill == "zeros"),
        **_action_arrays(contract, joints),
    )
