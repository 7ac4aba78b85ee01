"""Naming the joints of a log that only numbers its columns."""

import dataclasses

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.naming import TABLES, Naming, recognise, table_of
from gkjax.contract.pipeline import observation_columns
from gkjax.core.errors import InvalidInput
from gkjax.core.findings import logs as findings
from gkjax.core.names import bare, find
from gkjax.core.result import Finding
from gkjax.trace import ChannelName, Trace

_STATE = (ChannelName.JOINT_POS, ChannelName.JOINT_VEL)
_SENT = (ChannelName.TARGET, ChannelName.EFFORT, ChannelName.KP, ChannelName.KD, ChannelName.FEEDFORWARD)
_WORDS = {
    "sdk": "the order of the robot's SDK",
    "scene": "the order of the scene's actuators",
    "qpos": "the order of the scene's joints",
    "policy": "the policy's order",
}
_ALIKE = 0.95  # a correlation
_CLEARLY_NEARER = 0.6  # times the distance

Order = tuple[str, ...]


def _known_orders(contract: Contract | None, naming: Naming, count: int) -> dict[str, Order]:
    """Return each usual order that has `count` joints. A slot with no motor is called after its number."""
    robot = table_of(naming) or (recognise(contract.joints) if contract else None)
    slots = TABLES[robot] if robot else []
    filled = [name for name in slots if name]
    orders = {
        "sdk": filled if len(filled) == count else [name or f"slot_{place}" for place, name in enumerate(slots)],
        "scene": naming.joints if naming.scene else (),
        "qpos": list(naming.scene.parents) if naming.scene else (),
        "policy": contract.joints if contract else (),
    }
    return {key: tuple(map(bare, order)) for key, order in orders.items() if len(order) == count}


def _matched(logged: np.ndarray, seen: np.ndarray, joints: Order) -> Order | None:
    """Return the joint of each logged column, if every one moves as just one column that the policy saw or sent."""
    if logged.shape != seen.shape or not (logged.std(axis=0).all() and seen.std(axis=0).all()):
        return None
    likeness = np.abs(np.corrcoef(logged.T, seen.T)[: len(joints), len(joints) :])
    best = likeness.argmax(axis=1)
    is_clear = len(set(best)) == len(joints) and np.median(likeness.max(axis=1)) > _ALIKE
    return tuple(bare(joints[column]) for column in best) if is_clear else None


def _order_in_the_observation(trace: Trace, contract: Contract | None) -> Order | None:
    if contract is None or not trace.has(ChannelName.OBS, ChannelName.JOINT_POS):
        return None
    for name, frames in observation_columns(contract).items():
        if contract.terms[name].kind in ("joint_pos_rel", "joint_pos"):
            joints = contract.term_joints(name) or ()
            return _matched(trace.at_steps(ChannelName.JOINT_POS), trace.obs[:, frames[0]], joints)
    return None


def _nearest(orders: dict[str, Order], usual: dict[str, np.ndarray], values: np.ndarray) -> str:
    """Return the first order, unless another puts the logged values clearly nearer to each joint's usual ones."""

    def distance(key: str) -> float:
        gaps = [np.abs(column - usual[name]).mean() for name, column in zip(orders[key], values.T) if name in usual]
        return float(np.mean(gaps)) if gaps else 0.0

    first = next(iter(orders))
    best = min(orders, key=distance)
    return best if distance(best) < _CLEARLY_NEARER * distance(first) else first


def name_joints(trace: Trace, contract: Contract | None, naming: Naming, found: list[Finding]) -> Trace:
    """Name the joints by the order that the log's mapping states, or else by the order that fits the log."""
    numbered = [name for name in (*_STATE, *_SENT) if trace.has(name)]
    if trace.joint_order == "named" or not numbered:
        return trace
    count = trace.at_steps(numbered[0]).shape[1]
    orders = _known_orders(contract, naming, count)
    if not orders:
        raise InvalidInput(
            f"{trace.path}: joints: its {count} joints have no names, and no known order has so many; "
            "list them as joints: in a file, and give it as columns=PATH"
        )
    if trace.joint_order in orders:
        orders = {trace.joint_order: orders[trace.joint_order]} | orders
    pose = dict(zip(map(bare, contract.joints), np.array(contract.default_pose))) if contract else {}
    positions = trace.at_steps(numbered[0])
    key = _nearest(orders, pose, np.median(positions, axis=0, keepdims=True))
    state = orders[key]
    seen = _order_in_the_observation(trace, contract) if trace.joint_order == "unknown" else None
    is_confirmed = seen in [order for key, order in orders.items() if key != "policy"]
    if seen and is_confirmed:
        key = next(key for key, order in orders.items() if order == seen)
    state = seen or state
    is_guess = contract is not None and trace.joint_order == "unknown" and trace.has(ChannelName.OBS) and not seen
    if is_guess or (seen and not is_confirmed):
        found.append(findings.JOINTS_FROM_POLICY())
    elif key != trace.joint_order:
        found.append(findings.JOINTS_ASSUMED(signal="joints", order=_WORDS[key]))

    sent = state
    if trace.has(ChannelName.TARGET, ChannelName.JOINT_POS):  # some loggers write the targets before they reorder them
        options = {"state": state} | orders
        key = _nearest(options, dict(zip(state, positions.T)), trace.at_steps(ChannelName.TARGET))
        sent = options[key]
        if sent != state:
            found.append(findings.JOINTS_ASSUMED(signal="targets", order=_WORDS[key]))
    for name in numbered:
        order = state if name in _STATE else sent
        trace = trace.with_channel(name, trace.at_steps(name), joints=order, assumed=is_guess)
    return dataclasses.replace(trace, joint_order="named")


def are_wheels(joints: Order, contract: Contract | None) -> np.ndarray:
    """Say which joints take a velocity as their target, and so may turn without end."""
    wheels = contract.action.velocity_joints or () if contract else ()
    return np.array([find(joint, wheels) is not None for joint in joints])
