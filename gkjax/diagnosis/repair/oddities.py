"""What is unusual about a contract on its face. An edit that removes an oddity is tried early."""

import math
import statistics
from collections.abc import Iterator
from typing import NamedTuple

from gkjax.contract import Contract
from gkjax.diagnosis.repair import conventions
from gkjax.diagnosis.repair.anatomy import Anatomy
from gkjax.diagnosis.repair.conventions import UNCONVENTIONAL
from gkjax.diagnosis.repair.edits import value_of

_STRONG = 3.5


class Oddity(NamedTuple):
    field: str
    nats: float
    text: str = ""  # only where it is worth telling


def _symmetry(contract: Contract, body: Anatomy) -> Iterator[Oddity]:
    for field, weight in (("default_pose", 1), ("action.offset", 0.3), ("action.scale", 1), ("kp", 1), ("kd", 0.5)):
        values, is_angle = dict(zip(contract.joints, value_of(contract, field))), field.endswith(("pose", "offset"))
        if is_angle:
            values = {joint: value - body.rest[joint] for joint, value in values.items()}
        unequal = sum(abs(values[b] - values[a] * (sign if is_angle else 1)) > 1e-3 for a, b, sign in body.twins)
        if unequal:
            text = f"{field} differs between left and right on {unequal} pairs of joints"
            yield Oddity(field, weight * _STRONG, text)


def _joints(contract: Contract, body: Anatomy) -> Iterator[Oddity]:
    if contract.joints not in body.orders.values():
        yield Oddity("joints", UNCONVENTIONAL, "the joints are in no order that a simulator would list them in")
    for joint, angle in zip(contract.joints, contract.default_pose):
        low, high = body.ranges.get(joint, (angle, angle))
        if not low - 0.05 <= angle <= high + 0.05:
            yield Oddity("default_pose", _STRONG, f"the default pose is outside the range of {joint}")
            break
    if any(abs(a - b) > 2e-3 for a, b in zip(contract.default_pose, contract.action.offset)):
        yield Oddity("action.offset", _STRONG, "the action offset is not the default pose")


def _damping(contract: Contract) -> Iterator[Oddity]:
    if ratios := [kd / kp for kp, kd in zip(contract.kp, contract.kd) if kp > 0 and kd > 0]:
        usual, doubt = conventions.DAMPING
        nats = min(math.log((ratio := statistics.median(ratios)) / usual) ** 2 / doubt**2 / 2, _STRONG)
        yield Oddity("kd", nats, f"kd is {ratio:.2g} of kp, where {usual:g} is usual" * (nats == _STRONG))


def _scale(field: str, scale: tuple[float, ...], usual: dict[float, float]) -> Iterator[Oddity]:
    sizes = {abs(value) for value in scale}
    per_joint_is_usual = field == "action.scale"
    uneven = 0.5 if per_joint_is_usual else UNCONVENTIONAL + 1
    yield Oddity(field, usual.get(sizes.pop(), UNCONVENTIONAL) if len(sizes) == 1 else uneven)


def _scales(contract: Contract) -> Iterator[Oddity]:
    scales = {"action.scale": contract.action.scale}
    yield from _scale("action.scale", contract.action.scale, conventions.ACTION_SCALES)
    for name, term in contract.terms.items():
        scales[field := f"terms.{name}.scale"] = term.scale
        if term.kind == "velocity_commands":
            yield Oddity(field, conventions.COMMAND_SCALES.get(tuple(map(abs, term.scale)), UNCONVENTIONAL))  # type: ignore[arg-type]
        elif term.kind in conventions.TERM_SCALES:
            yield from _scale(field, term.scale, conventions.TERM_SCALES[term.kind])
        if term.period:
            yield Oddity(f"terms.{name}.period", conventions.CLOCK_PERIODS.get(term.period, 1.2))
    yield from (Oddity(field, 2.5, f"{field} is negative") for field, scale in scales.items() if min(scale) < 0)


def _layout(contract: Contract) -> Iterator[Oddity]:
    kinds = [term.kind for term in contract.terms.values()]
    fitting = [
        cost
        for order, cost in conventions.TERM_ORDERS.items()
        if [kind for kind in order if kind in kinds] == [kind for kind in kinds if kind in order]
    ]
    yield Oddity("terms", min(fitting, default=UNCONVENTIONAL + 0.5))
    nats = conventions.POLICY_STEPS.get(contract.policy_dt, UNCONVENTIONAL)
    text = f"the policy runs at {1 / contract.policy_dt:.3g} Hz, and most are trained at 50; check the training config"
    yield Oddity("policy_dt", nats, text * (nats >= UNCONVENTIONAL))
    yield Oddity("history.order", 1.0 * (contract.history.order == "newest_first"))
    yield Oddity("action.relative", UNCONVENTIONAL * contract.action.relative)


def oddities(contract: Contract, body: Anatomy) -> list[Oddity]:
    return [
        *_symmetry(contract, body),
        *_joints(contract, body),
        *_damping(contract),
        *_scales(contract),
        *_layout(contract),
    ]
