"""Which fields two contracts of one robot differ in. Per-joint values are compared by joint name."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from gkjax.contract.edit import TERM_ORDER
from gkjax.contract.model import DEFAULT_DRIVE, PER_JOINT, Contract

_LEAST_DECIMALS = {"kp": 1, "kd": 1, "effort_limit": 1, "velocity_limit": 1}  # 2 for other fields


def _decimals(value: float) -> int:
    return max(0, -int(Decimal(repr(float(value))).normalize().as_tuple().exponent))


def third_digit(value: float) -> int:
    """The decimal place of a number's third significant digit."""
    return 2 - math.floor(math.log10(abs(value) or 1))


def half_unit(decimals: int) -> float:
    return 0.5 * 10.0**-decimals * (1 + 1e-3)


def printed_slack(values: Sequence[float], field: str) -> float:
    """Half a unit of the last digit that a field's list is printed with.

    One value for every column is a constant that someone chose, so three significant digits of it count.
    """
    decimals = max(_LEAST_DECIMALS.get(field, 2), *map(_decimals, values))
    if field.startswith("terms.") or min(values) == max(values):
        decimals = max(decimals, third_digit(max(map(abs, values))))
    return half_unit(decimals)


def field_values(contract: Contract) -> dict[str, Any]:
    """Every field that has a source, and the order of the terms."""
    values = dict(contract.fields()) | {TERM_ORDER: tuple(contract.terms), "drive": contract.drive or DEFAULT_DRIVE}
    return values | {field: dict(zip(contract.joints, values[field])) for field in PER_JOINT if values[field]}


def by_joint(contract: Contract, field: str) -> dict[str, Any]:
    return dict(field_values(contract)[field])


def differing(first: Contract, second: Contract) -> list[str]:
    ours, theirs = field_values(first), field_values(second)
    for values, contract in ((ours, first), (theirs, second)):
        values["action.velocity_joints"] = set(contract.action.velocity_joints or ())
        for field in ("action.scale", "action.clip"):  # they do nothing at a joint that no action moves
            values[field] = values[field] and {joint: values[field][joint] for joint in contract.action_joints}
    return [field for field in ours if ours[field] != theirs.get(field)]
