"""Random single mistakes in a working contract, as changes for `override`. Nothing here reads `repair`'s rules."""

import random
from collections.abc import Callable, Sequence
from typing import Any

from gkjax.contract import Contract

Changes = dict[str, Any]
Order = Sequence[str]

_WRONG_BY = (0.1, 0.2, 0.25, 0.33, 0.5, 2, 3, 4, 5, 10, 20)


def _times(values: Sequence[float], factor: float) -> list[float]:
    return [float(f"{value * factor:.6g}") for value in values]


def _other_side(name: str) -> str:
    for a, b in (("left", "right"), ("FL", "FR"), ("RL", "RR")):
        if name.startswith((a, b)):
            return b + name.removeprefix(a) if name.startswith(a) else a + name.removeprefix(b)
    return name


def _joint_order(rng: random.Random, own: Contract, scene: Order) -> Changes:
    """The policy's lists keep their places, and the motors keep their gains."""
    order = rng.choice([list(scene), [_other_side(name) for name in own.joints]])
    changes: Changes = {"joints": order, "default_pose": list(own.default_pose)}
    changes |= {"action.offset": list(own.action.offset), "action.scale": list(own.action.scale)}
    return changes | {field: dict(zip(own.joints, getattr(own, field))) for field in ("kp", "kd")}


def _list_order(rng: random.Random, own: Contract, scene: Order) -> Changes:
    if rng.random() < 0.5:
        return {field: dict(zip(scene, getattr(own, field))) for field in ("kp", "kd")}
    pose = [own.default_pose[own.joints.index(name)] for name in scene]
    return {"default_pose": pose, "action.offset": pose}


def _term_scale(rng: random.Random, own: Contract, scene: Order) -> Changes:
    name, term = rng.choice(list(own.terms.items()))
    return {f"terms.{name}.scale": _times(term.scale, rng.choice(_WRONG_BY))}


def _term_sign(rng: random.Random, own: Contract, scene: Order) -> Changes:
    name, term = rng.choice(list(own.terms.items()))
    axis = rng.choice([None, 0, 1, 2]) if term.width == 3 else None
    return {f"terms.{name}.scale": [-value if axis in (None, i) else value for i, value in enumerate(term.scale)]}


def _term_order(rng: random.Random, own: Contract, scene: Order) -> Changes:
    names = list(own.terms)
    moved = names.pop(rng.randrange(len(names)))
    names.insert(rng.randrange(len(names) + 1), moved)
    return {"term_order": names}


def _history(rng: random.Random, own: Contract, scene: Order) -> Changes:
    return rng.choice([{"history.layout": "frame_major"}, {"history.order": "newest_first"}])


def _action_scale(rng: random.Random, own: Contract, scene: Order) -> Changes:
    return {"action.scale": _times(own.action.scale, rng.choice(_WRONG_BY[:-1]))}


def _action(rng: random.Random, own: Contract, scene: Order) -> Changes:
    return rng.choice([{"action.offset": 0}, {"action.raw_clip": [-1, 1]}, {"action.relative": True}])


def _gains(rng: random.Random, own: Contract, scene: Order) -> Changes:
    field, factor, part = rng.choice(["kp", "kd"]), rng.choice(_WRONG_BY[:-1]), rng.choice(["", "", "knee", "ankle"])
    values = getattr(own, field)
    return {field: [b if part in name else a for name, a, b in zip(own.joints, values, _times(values, factor))]}


def _rate(rng: random.Random, own: Contract, scene: Order) -> Changes:
    return {"policy_dt": own.policy_dt * rng.choice([0.5, 2])}


def _clock(rng: random.Random, own: Contract, scene: Order) -> Changes:
    changes: Changes = {}
    for name, term in own.terms.items():
        if term.period:
            wrong_period = ("period", round(term.period * rng.choice([0.5, 1.5, 2]), 3))
            layouts = [("columns", list(term.columns[::-1])), ("interleaved", not term.interleaved)]
            key, value = rng.choice([wrong_period, wrong_period, *layouts])
            changes[f"terms.{name}.{key}"] = value
    return changes


def _stale_pose(rng: random.Random, own: Contract, scene: Order) -> Changes:
    """The pose of a version of the robot that stood straighter, or crouched more."""
    pose = _times(own.default_pose, rng.choice([0.0, 0.5, 1.5]))
    return {"default_pose": pose, "action.offset": pose}


def _lag(rng: random.Random, own: Contract, scene: Order) -> Changes:
    """A filter or a delay that training did not have."""
    where = rng.choice(["action", f"terms.{rng.choice(list(own.terms))}"])
    return rng.choice([{f"{where}.filter": 0.2}, {f"{where}.delay_steps": 3}])


_KINDS: list[Callable[[random.Random, Contract, Order], Changes]] = [
    _joint_order,
    _list_order,
    _term_scale,
    _term_scale,
    _term_sign,
    _term_order,
    _history,
    _action_scale,
    _action,
    _gains,
    _rate,
    _clock,
    _stale_pose,
    _lag,
]


def draw(rng: random.Random, own: Contract, scene: Order) -> tuple[str, Changes]:
    """Return a kind of mistake and its changes, which may change nothing. `scene` is the scene's order of joints."""
    kind = rng.choice(_KINDS)
    return kind.__name__.strip("_").replace("_", " "), kind(rng, own, scene)
