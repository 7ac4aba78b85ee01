"""How large a policy may be. Sizes are checked before anything of that size is allocated."""

import math
from collections.abc import Iterable

from gkjax.core.errors import InvalidInput
from gkjax.core.files import MAX_POLICY_BYTES

MAX_FILE_BYTES = MAX_POLICY_BYTES
MAX_NODES = 20_000
MAX_TENSOR_VALUES = 2**26
MAX_TOTAL_VALUES = 2**28


def bounded(shape: Iterable[int], what: str = "a tensor") -> tuple[int, ...]:
    """`shape` as Python integers, once a tensor of that shape is known to be within the limit."""
    dims = tuple(int(dim) for dim in shape)
    if any(dim < 0 for dim in dims):
        raise InvalidInput(f"{what} has the negative shape {dims}; export the policy again")
    if math.prod(max(dim, 1) for dim in dims) > MAX_TENSOR_VALUES:
        raise InvalidInput(
            f"{what} of shape {dims} is over the limit of {MAX_TENSOR_VALUES:,} values; export a smaller policy"
        )
    return dims
