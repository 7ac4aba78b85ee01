"""Edits about joints: their order, lists given in another order, and the default pose."""

from collections.abc import Collection, Iterator
from typing import Any

from gkjax.contract import Contract
from gkjax.contract.model import PER_JOINT
from gkjax.diagnosis.repair.anatomy import Anatomy, Order
from gkjax.diagnosis.repair.edits import COMMON, RARE, UNCOMMON, Edit, value_of

_POSE, _GAINS = ("default_pose", "action.offset"), ("kp", "kd")
_POLICY_SIDE = (*_POSE, "action.scale", "action.clip")
_LISTS = {
    _GAINS: ("gains", "the gains", COMMON),
    _POSE: ("default_pose", "the default pose and the action offset", COMMON),
    ("default_pose",): ("default_pose", "the default pose", COMMON + 0.5),
    ("action.offset",): ("action", "the action offset", COMMON + 0.5),
    ("action.scale",): ("action", "the action scale", COMMON),
    ("kp",): ("gains", "kp", COMMON + 0.5),
    ("kd",): ("gains", "kd", COMMON + 0.5),
}


def _inverse(order: Order, slots: Order) -> Order:
    return tuple(slots[order.index(name)] for name in slots)


def _other_orders(contract: Contract, body: Anatomy) -> dict[str, tuple[Order, float]]:
    joints, slots = contract.joints, next(iter(body.orders.values()))
    mirror = {a: b for left, right, _ in body.twins for a, b in ((left, right), (right, left))}
    return {name: (order, COMMON) for name, order in body.orders.items()} | {
        "the inverse of its joint map": (_inverse(joints, slots), COMMON),
        "its order with left and right swapped": (tuple(mirror.get(name, name) for name in joints), COMMON),
        "its order with front and rear swapped": (tuple(body.opposites.get(name, name) for name in joints), UNCOMMON),
        "its order reversed": (joints[::-1], RARE),
    }


def _subsets(contract: Contract, order: Order) -> dict[str, Order]:
    """Actions and terms on some of the joints keep their places in the list."""
    fields = ["action.joints", *(f"terms.{name}.joints" for name in contract.terms)]
    moved = dict(zip(contract.joints, order))
    return {field: tuple(moved[joint] for joint in own) for field in fields if (own := value_of(contract, field))}


def joint_orders(contract: Contract, body: Anatomy, named: Collection[str]) -> Iterator[Edit]:
    """The policy takes its joints in another order. `named` are the fields that the file ties to joint names."""
    readings = {
        frozenset(PER_JOINT): 1.5,
        frozenset(PER_JOINT) - set(_POLICY_SIDE): 1.5,
        frozenset(PER_JOINT) - {*_POLICY_SIDE, *_GAINS}: 1.5,
    } | {frozenset(named): 0.0}
    for name, (order, cost) in _other_orders(contract, body).items():
        places = [contract.joints.index(joint) for joint in order]
        for moving, extra in readings.items():
            values: dict[str, Any] = {"joints": order} | _subsets(contract, order)
            for field in sorted(moving):
                if (own := value_of(contract, field)) is not None:
                    values[field] = tuple(own[place] for place in places)
            yield Edit("joints", f"give the policy its joints in {name}", cost + extra, values)


def list_orders(contract: Contract, body: Anatomy) -> Iterator[Edit]:
    """A list was written in one order and is read in another."""
    orders = {"the policy's order": contract.joints} | {n: o for n, o in body.orders.items() if o != contract.joints}
    usual = list(orders)[:2]
    for written, read in ((a, b) for a in orders for b in orders if a != b and (a in usual or b in usual)):
        source = dict(zip(orders[written], orders[read]))
        places = [contract.joints.index(source[joint]) for joint in contract.joints]
        extra = 0.0 if written in usual and read in usual else 1.0
        for fields, (term, noun, cost) in _LISTS.items():
            values = {field: tuple(value_of(contract, field)[place] for place in places) for field in fields}
            yield Edit(term, f"reorder {noun}: listed in {written}, but read in {read}", cost + extra, values)


def _mirrored(contract: Contract, body: Anatomy, field: str, keep_left: bool) -> tuple[float, ...]:
    values = dict(zip(contract.joints, value_of(contract, field)))
    for left, right, sign in body.twins:
        kept, other = (left, right) if keep_left else (right, left)
        angle = round(body.rest[other] + sign * (values[kept] - body.rest[kept]), 9) + 0.0
        values[other] = angle if field in _POSE else values[kept]
    return tuple(values.values())


def poses(contract: Contract, body: Anatomy) -> Iterator[Edit]:
    pose, offset = contract.default_pose, contract.action.offset
    yield Edit("action", "add the action to the default pose", COMMON, {"action.offset": pose})
    yield Edit("default_pose", "take the default pose from the action offset", COMMON, {"default_pose": offset})
    yield Edit("action", "add the action to zero", UNCOMMON, {"action.offset": (0.0,) * len(pose)})
    for name, angles in body.keyframes.items():
        values = dict.fromkeys(_POSE, tuple(angles[joint] for joint in contract.joints))
        yield Edit("default_pose", f"take the default pose from the scene's keyframe {name}", COMMON + 0.5, values)
    negated = dict.fromkeys(_POSE, tuple(0.0 - angle for angle in pose))
    yield Edit("default_pose", "negate the default pose", RARE, negated)
    for fields, (term, noun, cost) in _LISTS.items():
        for side in ("left", "right"):
            values = {field: _mirrored(contract, body, field, side == "left") for field in fields}
            yield Edit(term, f"mirror {noun} from the {side} side", cost + 1.5, values)
