"""The edits that `repair` tries. Each undoes one kind of mistake, by giving some fields of a contract new values.

To add one, write a generator of `Edit` and list it in `possible_edits`.
"""

import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from gkjax.contract import DEFAULT_DRIVE, Contract
from gkjax.contract.edit import TERM_ORDER
from gkjax.contract.model import PER_JOINT
from gkjax.contract.terms import COMMAND_AXES, JOINT_KINDS, Term
from gkjax.diagnosis.repair import priors
from gkjax.diagnosis.repair.anatomy import Anatomy, Order

# How rare a mistake is, in nats: each one makes its edit e times less likely, before anything has run.
COMMON = 3.0
UNCOMMON = 4.5
RARE = 6.0
_FIRST = 2.0  # of an edit that is tried before any of the gains


@dataclass(frozen=True, eq=False)
class Edit:
    """One mistake undone.

    Attributes:
        term: What it is about: a term's name, or one of the words in the manual's table of edits.
        text: What to do, as an instruction.
        cost: How rare the mistake is, in nats.
        values: The whole new value of each field, by dotted path.
        is_size: Whether the values are magnitudes, so that their neighbours may work too.
        may_compensate: Whether such an edit makes up for many other faults, so that walking is no evidence for it.
        compiles: Whether it needs a program of its own, which takes as long as hundreds of trials do.
    """

    term: str
    text: str
    cost: float
    values: Mapping[str, Any]
    is_size: bool = False
    may_compensate: bool = False
    compiles: bool = False


def possible_edits(contract: Contract, anatomy: Anatomy, named: Collection[str]) -> Iterator[Edit]:
    """Yield every edit of a contract. Some may change nothing, and some may be equal.

    Args:
        contract: The contract to edit.
        anatomy: The robot's build.
        named: The per-joint fields that the user's file ties to joint names, and not to places in a list.
    """
    yield from _joint_orders(contract, anatomy, named)
    yield from _list_orders(contract, anatomy)
    yield from _poses(contract, anatomy)
    yield from _terms(contract)
    yield from _term_orders(contract)
    yield from _histories(contract)
    yield from _imu_frames(contract, anatomy)
    yield from _actions(contract)
    yield from _joint_signs(contract, anatomy)
    yield from _torque_scale(contract, anatomy.efforts)
    yield from _gains(contract, anatomy)
    yield from _timing(contract)


def times(values: Iterable[float], factors: Iterable[float] | float) -> tuple[float, ...]:
    """Multiply values by one factor or by one each, and round the products as a person would write them."""
    values = tuple(values)
    factors = factors if isinstance(factors, Iterable) else (factors,) * len(values)
    return tuple(float(f"{value * factor:.6g}") + 0.0 for value, factor in zip(values, factors))


def value_of(contract: Contract, field: str) -> Any:
    """Return the value of the field with this dotted path."""
    if field == TERM_ORDER:
        return tuple(contract.terms)
    part: Any = contract
    for key in field.split("."):
        part = part[key] if isinstance(part, dict) else getattr(part, key)
    return part


def _with(part: Any, keys: list[str], value: Any) -> Any:
    if not keys:
        return value
    if isinstance(part, dict):
        return part | {keys[0]: _with(part[keys[0]], keys[1:], value)}
    return part.model_copy(update={keys[0]: _with(getattr(part, keys[0]), keys[1:], value)})


def applied(contract: Contract, values: Mapping[str, Any]) -> Contract:
    """Do what `override` does, without its checks. They would take longer than ranking a candidate does."""
    for field, value in values.items():
        if field == TERM_ORDER:
            contract = _with(contract, ["terms"], {name: contract.terms[name] for name in value})
        else:
            contract = _with(contract, field.split("."), value)
    return contract


def differences(original: Contract, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of `values` that `original` does not already have, in a fixed order."""
    return {field: values[field] for field in sorted(values) if values[field] != value_of(original, field)}


# Edits of the joints: their order, lists that are given in another order, and the default pose.

_POSE = ("default_pose", "action.offset")
_GAINS = ("kp", "kd")
_POLICY_SIDE = (*_POSE, "action.scale", "action.clip")
# The fields that may be wrong together, with their edit's term, their name in a sentence and its cost.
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


def other_orders(contract: Contract, anatomy: Anatomy) -> dict[str, tuple[Order, float]]:
    """Return the orders that a contract's joints may have been meant in, each with its description and its cost."""
    joints = contract.joints
    slots = next(iter(anatomy.orders.values()))
    mirror = {a: b for left, right, _ in anatomy.mirror_pairs for a, b in ((left, right), (right, left))}
    return {name: (order, COMMON) for name, order in anatomy.orders.items()} | {
        "the inverse of its joint map": (_inverse(joints, slots), COMMON),
        "its order with left and right swapped": (tuple(mirror.get(name, name) for name in joints), COMMON),
        "its order with front and rear swapped": (
            tuple(anatomy.opposites.get(name, name) for name in joints),
            UNCOMMON,
        ),
        "its order reversed": (joints[::-1], RARE),
    }


def _subsets(contract: Contract, order: Order) -> dict[str, Order]:
    """Actions and terms on some of the joints keep their places in the list."""
    fields = ["action.joints", *(f"terms.{name}.joints" for name in contract.terms)]
    moved = dict(zip(contract.joints, order))
    subsets = {field: value_of(contract, field) for field in fields}
    return {field: tuple(moved[joint] for joint in subset) for field, subset in subsets.items() if subset}


def _joint_orders(contract: Contract, anatomy: Anatomy, named: Collection[str]) -> Iterator[Edit]:
    """The policy takes its joints in another order. `named` are the fields that the file ties to joint names."""
    readings = {
        frozenset(PER_JOINT): 1.5,
        frozenset(PER_JOINT) - set(_POLICY_SIDE): 1.5,
        frozenset(PER_JOINT) - {*_POLICY_SIDE, *_GAINS}: 1.5,
    } | {frozenset(named): 0.0}
    for name, (order, cost) in other_orders(contract, anatomy).items():
        places = [contract.joints.index(joint) for joint in order]
        for moving, extra in readings.items():
            values: dict[str, Any] = {"joints": order} | _subsets(contract, order)
            for field in sorted(moving):
                listed = value_of(contract, field)
                if listed is not None:
                    values[field] = tuple(listed[place] for place in places)
            yield Edit("joints", f"give the policy its joints in {name}", cost + extra, values)


def _list_orders(contract: Contract, anatomy: Anatomy) -> Iterator[Edit]:
    """A list was written in one order and is read in another."""
    orders = {"the policy's order": contract.joints} | {n: o for n, o in anatomy.orders.items() if o != contract.joints}
    usual = list(orders)[:2]
    for written, read in ((a, b) for a in orders for b in orders if a != b and (a in usual or b in usual)):
        source = dict(zip(orders[written], orders[read]))
        places = [contract.joints.index(source[joint]) for joint in contract.joints]
        extra = 0.0 if written in usual and read in usual else 1.0
        for fields, (term, noun, cost) in _LISTS.items():
            values = {field: tuple(value_of(contract, field)[place] for place in places) for field in fields}
            yield Edit(term, f"reorder {noun}: listed in {written}, but read in {read}", cost + extra, values)


def _mirrored(contract: Contract, anatomy: Anatomy, field: str, keep_left: bool) -> tuple[float, ...]:
    values = dict(zip(contract.joints, value_of(contract, field)))
    for left, right, sign in anatomy.mirror_pairs:
        kept, other = (left, right) if keep_left else (right, left)
        angle = round(anatomy.rest[other] + sign * (values[kept] - anatomy.rest[kept]), 9) + 0.0
        values[other] = angle if field in _POSE else values[kept]
    return tuple(values.values())


def _poses(contract: Contract, anatomy: Anatomy) -> Iterator[Edit]:
    pose = contract.default_pose
    offset = contract.action.offset
    yield Edit("action", "add the action to the default pose", COMMON, {"action.offset": pose})
    yield Edit("default_pose", "take the default pose from the action offset", COMMON, {"default_pose": offset})
    yield Edit("action", "add the action to zero", UNCOMMON, {"action.offset": (0.0,) * len(pose)})
    for name, angles in anatomy.keyframes.items():
        values = dict.fromkeys(_POSE, tuple(angles[joint] for joint in contract.joints))
        yield Edit("default_pose", f"take the default pose from the scene's keyframe {name}", COMMON + 0.5, values)
    negated = dict.fromkeys(_POSE, tuple(0.0 - angle for angle in pose))
    yield Edit("default_pose", "negate the default pose", RARE, negated)
    for fields, (term, noun, cost) in _LISTS.items():
        for side in ("left", "right"):
            values = {field: _mirrored(contract, anatomy, field, side == "left") for field in fields}
            yield Edit(term, f"mirror {noun} from the {side} side", cost + 1.5, values)


# Edits of the observation: each term's scale and sign, the terms' order, the history, the clock and the IMU.

_AXES = ("x", "y", "z")
_SENSED = ("base_lin_vel", "base_ang_vel", "joint_vel_rel")
_ANGLES = {"joint_pos_rel": "the default pose", "joint_pos": "zero"}
_HISTORY = {
    "history.layout": {"term_major": "term by term", "frame_major": "frame by frame"},
    "history.order": {"oldest_first": "oldest first", "newest_first": "newest first"},
}


def _scales(name: str, term: Term) -> Iterator[Edit]:
    field = f"terms.{name}.scale"
    if term.kind == "constant":
        return
    usual = [(value,) * term.width for value in priors.TERM_SCALES.get(term.kind, {1.0: 0})]
    for scale in priors.COMMAND_SCALES if term.kind == "velocity_commands" else usual:
        shown = f"{scale[0]:g}" if len(set(scale)) == 1 else "[" + ", ".join(f"{x:g}" for x in scale) + "]"
        yield Edit(name, f"scale {name} by {shown}", COMMON, {field: scale}, is_size=True)
    for factor in (0.5, 2.0) if term.kind in priors.TERM_SCALES else _FACTORS:
        text = f"multiply the scale of {name} by {factor:.3g}"
        values = {field: times(term.scale, factor)}
        yield Edit(name, text, UNCOMMON + _FACTORS[factor], values, is_size=True, may_compensate=True)
    yield Edit(name, f"negate {name}", COMMON, {field: times(term.scale, -1)})
    if min(term.scale) < 0:
        yield Edit(name, f"remove the minus signs from {name}", COMMON - 0.1, {field: tuple(map(abs, term.scale))})
    if term.width == len(_AXES):
        for axis in _AXES if term.kind == "velocity_commands" else ():
            for factor in (0.25, 0.5, 2.0, 4.0):
                scale = times(term.scale, [factor if own == axis else 1 for own in _AXES])
                text = f"multiply {axis} of {name} by {factor:g}"
                yield Edit(name, text, RARE, {field: scale}, is_size=True, may_compensate=True)
        for flipped in ("x", "y", "z", "xy", "yz", "xz"):
            signs = [-1 if axis in flipped else 1 for axis in _AXES]
            yield Edit(name, f"negate {' and '.join(flipped)} of {name}", UNCOMMON, {field: times(term.scale, signs)})


def _stages(name: str, term: Term) -> Iterator[Edit]:
    for key, value, noun in (("clip", None, "clip"), ("filter", 1.0, "filter"), ("delay_steps", 0, "delay")):
        yield Edit(name, f"remove the {noun} from {name}", COMMON, {f"terms.{name}.{key}": value})
    if term.kind in _SENSED:
        field = f"terms.{name}"
        yield Edit(name, f"filter {name} with a gain of 0.5", UNCOMMON, {f"{field}.filter": 0.5}, may_compensate=True)
        yield Edit(name, f"clip {name} to [-5, 5]", RARE + 1, {f"{field}.clip": (-5.0, 5.0)}, may_compensate=True)


def _columns(name: str, term: Term) -> Iterator[Edit]:
    """What a constant holds, which parts of the command a term holds, and whether joint angles count from the pose."""
    field = f"terms.{name}"
    if term.value and any(term.value):
        for factor in (0.0, -1.0, 0.5, 2.0):
            text = f"multiply {name} by {factor:g}"
            yield Edit(name, text, UNCOMMON, {f"{field}.value": times(term.value, factor)}, is_size=factor > 0)
    if term.axes:
        for axes in itertools.permutations(COMMAND_AXES, len(term.axes)):
            yield Edit(name, f"fill {name} with {', '.join(axes)}", UNCOMMON, {f"{field}.axes": axes})
    if term.kind in _ANGLES:
        for kind, words in _ANGLES.items():
            yield Edit(name, f"count {name} from {words}", UNCOMMON, {f"{field}.kind": kind}, compiles=True)


def _clock(name: str, term: Term) -> Iterator[Edit]:
    if term.period:
        if len(term.columns) > 1:
            yield Edit(name, "swap the clock's sine and cosine", COMMON, {f"terms.{name}.columns": term.columns[::-1]})
        if len(term.phases) > 1:
            yield Edit(name, "reverse the clock's phases", COMMON, {f"terms.{name}.phases": term.phases[::-1]})
            text = "list the clock " + ("column by column" if term.interleaved else "phase by phase")
            yield Edit(name, text, COMMON, {f"terms.{name}.interleaved": not term.interleaved})
            spread = tuple(index / len(term.phases) for index in range(len(term.phases)))
            yield Edit(name, "spread the clock's phases evenly", UNCOMMON, {f"terms.{name}.phases": spread})
        text = "advance the clock before reading it" if term.read_first else "read the clock before advancing it"
        yield Edit(name, text, RARE + 1, {f"terms.{name}.read_first": not term.read_first})
        factors = (0.5, 2, 2 / 3, 1.5, term.period**-2)  # the last takes a frequency for a period
        for period in dict.fromkeys([*priors.CLOCK_PERIODS, *(round(term.period * factor, 4) for factor in factors)]):
            yield Edit(
                name,
                f"run the clock at a period of {period:g} s",
                COMMON,
                {f"terms.{name}.period": period},
                is_size=True,
            )
        field = f"terms.{name}.zero_below"
        running = {field: None, f"terms.{name}.stand_phase": None}
        yield Edit(name, "keep the clock running at every command", UNCOMMON, running)
        yield Edit(name, "zero the clock for commands under 0.1", UNCOMMON, {field: 0.1})


def _terms(contract: Contract) -> Iterator[Edit]:
    for name, term in contract.terms.items():
        yield from _scales(name, term)
        yield from _stages(name, term)
        yield from _clock(name, term)
        yield from _columns(name, term)
    if any(term.clip for term in contract.terms.values()):
        text = "clip the terms before scaling them" if contract.scale_first else "scale the terms before clipping them"
        yield Edit("terms", text, RARE, {"scale_first": not contract.scale_first})


def _term_orders(contract: Contract) -> Iterator[Edit]:
    names = list(contract.terms)

    def edit(text: str, cost: float, order: list[str]) -> Edit:
        return Edit("terms", text, cost, {TERM_ORDER: tuple(order)})

    for i, name in enumerate(names):
        rest = names[:i] + names[i + 1 :]
        for j in range(len(names)):
            where = f"after {rest[j - 1]}" if j else "first"
            yield edit(f"put {name} {where}", COMMON + 0.5, [*rest[:j], name, *rest[j:]])
        for other in names[i + 2 :]:
            swap = {name: other, other: name}
            yield edit(f"swap {name} and {other}", COMMON + 0.5, [swap.get(n, n) for n in names])
    for kinds in priors.term_orders(contract):
        rank = {kind: place for place, kind in enumerate(kinds)}
        order = sorted(names, key=lambda name: rank.get(contract.terms[name].kind, len(rank)))
        yield edit(f"order the terms {', '.join(order)}", COMMON + 0.6, order)
    yield edit("order the terms by name", UNCOMMON, sorted(names))


def _histories(contract: Contract) -> Iterator[Edit]:
    lengths = {term.history for term in contract.terms.values()}
    if lengths == {1}:
        return
    for field, choices in _HISTORY.items():
        for value, words in choices.items():
            if value != "frame_major" or len(lengths) == 1:
                yield Edit("history", f"lay the history out {words}", COMMON, {field: value})
    yield Edit("history", "take the history from consecutive steps", UNCOMMON, {"history.frames": None})
    yield Edit("history", "fill the history with the first frame at a reset", RARE, {"history.fill": "repeat_first"})
    yield Edit("history", "fill the history with zeros at a reset", RARE, {"history.fill": "zeros"})


def _imu_frames(contract: Contract, anatomy: Anatomy) -> Iterator[Edit]:
    """Tools differ in which body they take for the base, and stiff gains would hide that, so these come first."""
    yield Edit("imu", "read the IMU on the floating base", _FIRST, {"imu": None})
    for place in anatomy.imu_places:
        yield Edit("imu", f"read the IMU on {place} (imu={place})", _FIRST, {"imu": place})


# Edits between the policy and the motors: the action, the gains, the policy's rate and the drive.

# The factors by which a size may be wrong, each with its further cost.
_FACTORS = {0.5: 0.0, 2.0: 0.0, 0.25: 0.5, 4.0: 0.5, 0.1: 0.7, 10.0: 0.7, 0.2: 0.8, 5.0: 0.8, 1 / 3: 0.9, 3.0: 0.9}
_CHAIN_FACTORS = {0.5: 0.0, 2.0: 0.0, 0.2: 0.4, 5.0: 0.4, 0.1: 0.8, 10.0: 0.8}
_GAIN_NAMES = {("kp",): "kp", ("kd",): "kd", ("kp", "kd"): "kp and kd"}


def _actions(contract: Contract) -> Iterator[Edit]:
    action = contract.action
    field = "action.scale"
    uniform = len(set(action.scale)) == 1
    for value in priors.ACTION_SCALES:
        cost = COMMON if uniform else RARE
        yield Edit(
            "action", f"scale the action by {value:g}", cost, {field: (value,) * len(action.scale)}, is_size=True
        )
    for factor, extra in _FACTORS.items():
        text = f"multiply the action scale by {factor:.3g}"
        yield Edit("action", text, COMMON + 0.1 + extra, {field: times(action.scale, factor)}, is_size=True)
    yield Edit("action", "negate the action scale", COMMON, {field: times(action.scale, -1)})
    if min(action.scale) < 0:
        yield Edit(
            "action",
            "remove the minus signs from the action scale",
            COMMON - 0.1,
            {field: tuple(map(abs, action.scale))},
        )
    yield Edit("action", "remove the clip on the targets", COMMON, {"action.clip": None})
    yield Edit("action", "remove the clip on the action", COMMON, {"action.raw_clip": None})
    yield Edit("action", "clip the action to [-1, 1]", UNCOMMON, {"action.raw_clip": (-1.0, 1.0)})
    yield Edit("action", "remove the action's delay", COMMON, {"action.delay_steps": 0})
    yield Edit("action", "remove the action's filter", COMMON, {"action.filter": 1.0})
    delayed = {"action.delay_steps": 1}
    yield Edit("action", "delay the action by one step", UNCOMMON, delayed, may_compensate=True, compiles=True)
    yield Edit("action", "filter the action with a gain of 0.5", UNCOMMON, {"action.filter": 0.5}, may_compensate=True)
    base = "the offset" if action.relative else "the current position"
    yield Edit("action", f"add the action to {base}", COMMON, {"action.relative": not action.relative})


def _joint_signs(contract: Contract, anatomy: Anatomy) -> Iterator[Edit]:
    """The model that the policy was trained on turns some joints the other way, in its actions and its observation."""
    rights = {right for _, right, _ in anatomy.mirror_pairs}
    for name, joints in anatomy.joint_kinds.items():
        for where, flipped in ((name, joints), (f"{name} on the right", joints & rights)):
            signs = {joint: -1 if joint in flipped else 1 for joint in contract.joints}
            values = {"action.scale": times(contract.action.scale, signs.values())}
            for term_name, term in contract.terms.items():
                if term.kind in JOINT_KINDS:
                    columns = term.joints or contract.joints
                    values[f"terms.{term_name}.scale"] = times(term.scale, [signs[joint] for joint in columns])
            yield Edit("joints", f"reverse the direction of {where}", UNCOMMON, values)


def _torque_scale(contract: Contract, efforts: dict[str, float]) -> Iterator[Edit]:
    """mjlab and BeyondMimic size each joint's action so that 4 asks for its whole torque."""
    if min(contract.kp) > 0 and efforts.keys() >= set(contract.joints):
        scale = tuple(round(0.25 * efforts[joint] / kp, 3) for joint, kp in zip(contract.joints, contract.kp))
        text = "scale each joint's action by a quarter of its torque limit over kp"
        computed = any(kp != round(kp) for kp in contract.kp)  # as those frameworks' gains are
        yield Edit("action", text, COMMON + 1 if computed else RARE + 1, {"action.scale": scale}, is_size=True)


def _gains(contract: Contract, anatomy: Anatomy) -> Iterator[Edit]:
    groups = [("", frozenset(contract.joints), UNCOMMON + 0.3, _FACTORS)]
    groups += [(f" on {name}", joints, UNCOMMON + 0.8, _CHAIN_FACTORS) for name, joints in anatomy.chains.items()]
    groups += [(f" on {name}", joints, RARE, _CHAIN_FACTORS) for name, joints in anatomy.joint_kinds.items()]
    for where, joints, cost, factors in groups:
        for fields, noun in _GAIN_NAMES.items():
            if cost == RARE and len(fields) > 1:
                continue
            for factor, extra in factors.items():
                each = [factor if joint in joints else 1 for joint in contract.joints]
                values = {field: times(value_of(contract, field), each) for field in fields}
                text = f"multiply {noun}{where} by {factor:.3g}"
                whole_cost = cost + extra + 0.3 * (len(fields) - 1)
                yield Edit("gains", text, whole_cost, values, is_size=True, may_compensate=bool(where))
    yield Edit("gains", "swap kp and kd", COMMON, {"kp": contract.kd, "kd": contract.kp})
    if 0 in contract.kd:
        damped = tuple(kd or guess for kd, guess in zip(contract.kd, times(contract.kp, 0.025)))
        yield Edit("gains", "set each kd of 0 to kp / 40", UNCOMMON, {"kd": damped}, is_size=True)


def _timing(contract: Contract) -> Iterator[Edit]:
    for step in priors.POLICY_STEPS:
        ratio = step / contract.sim_dt if contract.sim_dt else 1
        if abs(ratio - round(ratio)) < 1e-6:
            yield Edit("policy_dt", f"run the policy every {step:g} s", COMMON, {"policy_dt": step}, compiles=True)
    if (contract.drive or DEFAULT_DRIVE) != DEFAULT_DRIVE:
        text = "let MuJoCo integrate the PD loop implicitly"
        yield Edit("drive", text, UNCOMMON, {"drive": DEFAULT_DRIVE}, may_compensate=True, compiles=True)
    else:
        text = "integrate the PD loop as PhysX does"
        yield Edit("drive", text, RARE + 2, {"drive": "standin_implicit"}, may_compensate=True, compiles=True)
