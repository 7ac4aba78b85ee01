"""How far the numbers of an exported config may be from those that were trained with."""

from collections.abc import Sequence

import numpy as np

from gkjax.contract import Contract, Source
from gkjax.contract.build import lookup

_EXPORTED = (Source.FILE, Source.FILE_TABLE, Source.CONFLICTING)
_LEAST_DECIMALS = {"kp": 1, "kd": 1, "effort_limit": 1, "velocity_limit": 1}  # 2 for other fields
_SAME_RATIO = 1e-4


def _decimals(value: float) -> int:
    return len(np.format_float_positional(value, trim="-").partition(".")[2])


def slack(contract: Contract, field: str) -> np.ndarray:
    """Half a unit of the last printed digit, for each value of a list. Zero where no export wrote the list.

    One value for every column is a constant that someone chose, so three significant digits of it count.
    """
    values = np.array(lookup(contract.model_dump(include={field.partition(".")[0]}), field), float)
    if contract.sources[field] not in _EXPORTED:
        return np.zeros(len(values))
    decimals = max(_LEAST_DECIMALS.get(field, 2), *map(_decimals, values))
    if field.startswith("terms.") or np.ptp(values) == 0:
        decimals = max(decimals, 2 - int(np.floor(np.log10(np.abs(values).max() or 1))))
    return np.full(len(values), 0.5 * 10.0**-decimals * (1 + 1e-3))


def one_factor(found: np.ndarray, stated: Sequence[float] | np.ndarray) -> bool:
    """Whether unlike values all differ by the same factor, which is something that rounding never does."""
    stated = np.asarray(stated)
    if not stated.all() or np.ptp(stated) == 0:
        return False
    ratio = found / stated
    return bool(np.ptp(ratio) < _SAME_RATIO and abs(ratio[0] - 1) > 10 * _SAME_RATIO)
