"""How much an exported number may have lost in print."""

import math
from collections.abc import Sequence
from decimal import Decimal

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
