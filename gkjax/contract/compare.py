"""Comparing contracts of one robot: which fields differ, and how much of a difference is only rounding in print."""

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

from gkjax.contract.edit import TERM_ORDER
from gkjax.contract.model import DEFAULT_DRIVE, PER_JOINT, Contract

# These fields have no effect at a joint that no action moves.
OF_MOVED_JOINTS = ("action.scale", "action.clip")

# A list of round numbers is still taken to be exact to this many decimals.
_LEAST_DECIMALS = 2
_LEAST_DECIMALS_BY_FIELD = {"kp": 1, "kd": 1, "effort_limit": 1, "velocity_limit": 1}
_FLOAT_MARGIN = 1 + 1e-3  # so that a value exactly halfway counts as rounded either way


def field_values(contract: Contract) -> dict[str, Any]:
    """Return every field by its dotted path, and the order of the terms under `term_order`.

    A per-joint field is a mapping by joint name, so that it compares equal whatever the order of the joints.
    """
    values = dict(contract.fields())
    values[TERM_ORDER] = tuple(contract.terms)
    values["drive"] = contract.drive or DEFAULT_DRIVE
    for field in PER_JOINT:
        if values[field]:
            values[field] = dict(zip(contract.joints, values[field]))
    return values


def by_joint(contract: Contract, field: str) -> dict[str, Any]:
    """Return a per-joint field as a mapping by joint name."""
    return dict(field_values(contract)[field])


def _effective_values(contract: Contract) -> dict[str, Any]:
    """Return the fields without what has no effect on the robot."""
    values = field_values(contract)
    values["action.velocity_joints"] = set(contract.action.velocity_joints or ())
    for field in OF_MOVED_JOINTS:
        if values[field]:
            values[field] = {joint: values[field][joint] for joint in contract.action_joints}
    return values


def differing(first: Contract, second: Contract) -> list[str]:
    """Return the dotted paths of those fields of `first` that have another value in `second`."""
    first_values = _effective_values(first)
    second_values = _effective_values(second)
    fields = [*first_values, *(["history.frames"] if first.history.frames is None else [])]
    return [field for field in fields if first_values.get(field) != second_values.get(field)]


def _decimals(value: float) -> int:
    """Return how many decimals the shortest spelling of a number has."""
    exponent = Decimal(repr(float(value))).normalize().as_tuple().exponent
    return max(0, -int(exponent))


def third_digit(value: float) -> int:
    """Return the decimal place of a number's third significant digit: 0 for 100.4, and 3 for 0.548."""
    return 2 - math.floor(math.log10(abs(value) or 1))


def half_unit(decimals: int) -> float:
    """Return the most that a number changes when it is rounded to so many decimals."""
    return 0.5 * 10.0**-decimals * _FLOAT_MARGIN


def printed_slack(values: Sequence[float], field: str) -> float:
    """Return how far the true values of a field may lie from the ones that an export printed.

    That is half a unit of the last digit printed. A term's field, or one value for all joints, is a constant that
    someone chose and not the result of a formula, so at least three significant digits of it count.
    """
    decimals = max(_LEAST_DECIMALS_BY_FIELD.get(field, _LEAST_DECIMALS), *map(_decimals, values))
    if field.startswith("terms.") or min(values) == max(values):
        largest = max(abs(value) for value in values)
        decimals = max(decimals, third_digit(largest))
    return half_unit(decimals)
