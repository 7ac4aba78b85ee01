"""Reductions over axes."""

import math
from collections.abc import Callable
from functools import partial
from types import ModuleType

import numpy as np

from gkjax.policy.ops.registry import Array, as_type, ints, library, op

Axes = tuple[int, ...]


def _extreme(dtype: np.dtype, sign: int) -> float:
    """The least (-1) or greatest (1) value of a type: the maximum or minimum of an empty set."""
    if dtype.kind == "b":
        return sign > 0
    if dtype.kind == "f":
        return sign * math.inf
    return dtype.type(np.iinfo(dtype).max if sign > 0 else np.iinfo(dtype).min)


def _norm(xp: ModuleType, x: Array, axes: Axes) -> Array:
    """The gradient at a zero vector is 0, where that of a plain square root is NaN."""
    squares = xp.sum(x * x, axes)
    return xp.where(squares == 0, 0, xp.sqrt(xp.where(squares == 0, 1, squares)))


REDUCERS: dict[str, Callable[[ModuleType, Array, Axes], Array]] = {
    "ReduceL1": lambda xp, x, axes: xp.sum(xp.abs(x), axes),
    "ReduceL2": _norm,
    "ReduceMax": lambda xp, x, axes: xp.max(x, axes, initial=_extreme(x.dtype, -1)),
    "ReduceMean": lambda xp, x, axes: xp.sum(x, axes) / math.prod(x.shape[axis] for axis in axes),
    "ReduceMin": lambda xp, x, axes: xp.min(x, axes, initial=_extreme(x.dtype, 1)),
    "ReduceProd": lambda xp, x, axes: xp.prod(x, axes),
    "ReduceSum": lambda xp, x, axes: xp.sum(x, axes),
    "ReduceSumSquare": lambda xp, x, axes: xp.sum(x * x, axes),
}


def _reduce(name: str, x: Array, axes: Array = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Array:
    xp = library(x)
    over = ints(axes) or (() if noop_with_empty_axes else tuple(range(x.ndim)))
    result = as_type(REDUCERS[name](xp, x, over), x.dtype)
    return xp.expand_dims(result, over) if keepdims else result


def _position(name: str, x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Array:
    xp = library(x)
    find = partial(getattr(xp, name), axis=axis, keepdims=bool(keepdims))
    return x.shape[axis] - 1 - find(xp.flip(x, axis)) if select_last_index else find(x)


for _name in REDUCERS:
    op(_name, static=(1,))(partial(_reduce, _name))
op("ArgMax")(partial(_position, "argmax"))
op("ArgMin")(partial(_position, "argmin"))
