"""How far the numbers of an exported config may be from those that were trained with."""

from collections.abc import Sequence

import numpy as np

from gkjax.contract import Contract, Source
from gkjax.contract.build import lookup
from gkjax.contract.compare import printed_slack

_EXPORTED = (Source.FILE, Source.FILE_TABLE, Source.CONFLICTING)
_SAME_RATIO = 1e-4


def slack(contract: Contract, field: str) -> np.ndarray:
    """Half a unit of the last printed digit, for each value of a list. Zero where no export wrote the list."""
    values = np.array(lookup(contract.model_dump(include={field.partition(".")[0]}), field), float)
    if contract.sources[field] not in _EXPORTED:
        return np.zeros(len(values))
    return np.full(len(values), printed_slack(values.tolist(), field))


def one_factor(found: np.ndarray, stated: Sequence[float] | np.ndarray) -> bool:
    """Whether unlike values all differ by the same factor, which is something that rounding never does."""
    stated = np.asarray(stated)
    if not stated.all() or np.ptp(stated) == 0:
        return False
    ratio = found / stated
    return bool(np.ptp(ratio) < _SAME_RATIO and abs(ratio[0] - 1) > 10 * _SAME_RATIO)
