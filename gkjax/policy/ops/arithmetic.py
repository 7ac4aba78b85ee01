"""Element-by-element arithmetic, comparisons, casts, and reductions over axes."""

import math
from collections.abc import Callable
from functools import partial, reduce
from types import ModuleType

import numpy as np

from gkjax.core import Array
from gkjax.policy.limits import bounded
from gkjax.policy.onnx_file import dtype_of
from gkjax.policy.ops.registry import as_type, ints, library, op

_Axes = tuple[int, ...]

# Operators that are one NumPy function, with that function's name.
_UNARY = {
    "Abs": "abs",
    "Acos": "arccos",
    "Asin": "arcsin",
    "Atan": "arctan",
    "Ceil": "ceil",
    "Cos": "cos",
    "Exp": "exp",
    "Floor": "floor",
    "IsNaN": "isnan",
    "Log": "log",
    "Neg": "negative",
    "Not": "logical_not",
    "Reciprocal": "reciprocal",
    "Round": "rint",
    "Sign": "sign",
    "Sin": "sin",
    "Sqrt": "sqrt",
    "Tan": "tan",
    "Tanh": "tanh",
}
# Max, Min and Sum take any number of inputs, so each of these is applied from left to right.
_BINARY = {
    "Add": "add",
    "And": "logical_and",
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Max": "maximum",
    "Min": "minimum",
    "Mul": "multiply",
    "Or": "logical_or",
    "Sub": "subtract",
    "Sum": "add",
    "Xor": "logical_xor",
}


def _library_for_broadcast(*values: Array) -> ModuleType:
    """Return the library for these values, once the shape that they broadcast to is known to be within the limit."""
    bounded(np.broadcast_shapes(*(value.shape for value in values if value is not None)))
    return library(*values)


def _unary(function_name: str, x: Array) -> Array:
    return getattr(library(x), function_name)(x)


def _binary(function_name: str, *values: Array) -> Array:
    return reduce(getattr(_library_for_broadcast(*values), function_name), values)


@op("Mean")
def _mean(*values: Array) -> Array:
    return _binary("add", *values) / len(values)


def _check_divisor(divisor: Array) -> None:
    if library(divisor) is np and divisor.dtype.kind != "f" and not divisor.all():
        raise ZeroDivisionError("integer division by zero")


@op("Div")
def _div(dividend: Array, divisor: Array) -> Array:
    """Integers divide towards zero."""
    xp = _library_for_broadcast(dividend, divisor)
    _check_divisor(divisor)
    if dividend.dtype.kind == "f":
        return xp.divide(dividend, divisor)
    return xp.floor_divide(dividend - xp.fmod(dividend, divisor), divisor)


@op("Mod")
def _mod(dividend: Array, divisor: Array, *, fmod: int = 0) -> Array:
    xp = _library_for_broadcast(dividend, divisor)
    _check_divisor(divisor)
    return xp.fmod(dividend, divisor) if fmod else xp.mod(dividend, divisor)


@op("Pow")
def _pow(x: Array, exponent: Array) -> Array:
    xp = _library_for_broadcast(x, exponent)
    return as_type(xp.power(x, exponent), x.dtype)


@op("Clip")
def _clip(x: Array, low: Array = None, high: Array = None) -> Array:
    xp = _library_for_broadcast(x, low, high)
    if low is not None:
        x = xp.maximum(x, low)
    if high is not None:
        x = xp.minimum(x, high)
    return x


@op("Where")
def _where(condition: Array, if_true: Array, if_false: Array) -> Array:
    xp = _library_for_broadcast(condition, if_true, if_false)
    return xp.where(condition, if_true, if_false)


@op("Cast")
def _cast(x: Array, *, to: int, saturate: int = 1, round_mode: str = "up") -> Array:
    """`saturate` and `round_mode` concern only 8-bit floats, which `dtype_of` refuses."""
    return as_type(x, dtype_of(to))


@op("CastLike", opaque=(1,))
def _cast_like(x: Array, like: Array, *, saturate: int = 1, round_mode: str = "up") -> Array:
    """`saturate` and `round_mode` concern only 8-bit floats, which no value can have."""
    return as_type(x, like.dtype)


def _lowest(dtype: np.dtype) -> Array:
    """Return the lowest value of a type, which is the maximum of an empty set."""
    if dtype.kind == "b":
        return False
    return -math.inf if dtype.kind == "f" else dtype.type(np.iinfo(dtype).min)


def _highest(dtype: np.dtype) -> Array:
    """Return the highest value of a type, which is the minimum of an empty set."""
    if dtype.kind == "b":
        return True
    return math.inf if dtype.kind == "f" else dtype.type(np.iinfo(dtype).max)


def _norm(xp: ModuleType, x: Array, axes: _Axes) -> Array:
    """The gradient of this at a zero vector is 0, where that of a plain square root is NaN."""
    squares = xp.sum(x * x, axes)
    return xp.where(squares == 0, 0, xp.sqrt(xp.where(squares == 0, 1, squares)))


_REDUCTIONS: dict[str, Callable[[ModuleType, Array, _Axes], Array]] = {
    "ReduceL1": lambda xp, x, axes: xp.sum(xp.abs(x), axes),
    "ReduceL2": _norm,
    "ReduceMax": lambda xp, x, axes: xp.max(x, axes, initial=_lowest(x.dtype)),
    "ReduceMean": lambda xp, x, axes: xp.sum(x, axes) / math.prod(x.shape[axis] for axis in axes),
    "ReduceMin": lambda xp, x, axes: xp.min(x, axes, initial=_highest(x.dtype)),
    "ReduceProd": lambda xp, x, axes: xp.prod(x, axes),
    "ReduceSum": lambda xp, x, axes: xp.sum(x, axes),
    "ReduceSumSquare": lambda xp, x, axes: xp.sum(x * x, axes),
}


def _reduce(name: str, x: Array, axes: Array = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Array:
    xp = library(x)
    reduced_axes = ints(axes)
    if not reduced_axes and not noop_with_empty_axes:
        reduced_axes = tuple(range(x.ndim))
    result = as_type(_REDUCTIONS[name](xp, x, reduced_axes), x.dtype)
    return xp.expand_dims(result, reduced_axes) if keepdims else result


def _index_of_extreme(
    function_name: str, x: Array, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0
) -> Array:
    xp = library(x)
    find = partial(getattr(xp, function_name), axis=axis, keepdims=bool(keepdims))
    if select_last_index:
        return x.shape[axis] - 1 - find(xp.flip(x, axis))
    return find(x)


for _name, _function_name in _UNARY.items():
    op(_name)(partial(_unary, _function_name))
for _name, _function_name in _BINARY.items():
    op(_name)(partial(_binary, _function_name))
for _name in _REDUCTIONS:
    op(_name, static=(1,))(partial(_reduce, _name))
op("ArgMax")(partial(_index_of_extreme, "argmax"))
op("ArgMin")(partial(_index_of_extreme, "argmin"))
