"""Element-by-element arithmetic, comparisons and casts."""

from functools import reduce

import numpy as np

from gkjax.policy.limits import bounded
from gkjax.policy.onnx_file import dtype_of
from gkjax.policy.ops.registry import Array, as_type, library, op

UNARY = {
    "Abs": "abs", "Acos": "arccos", "Asin": "arcsin", "Atan": "arctan", "Ceil": "ceil", "Cos": "cos",
    "Exp": "exp", "Floor": "floor", "IsNaN": "isnan", "Log": "log", "Neg": "negative", "Not": "logical_not",
    "Reciprocal": "reciprocal", "Round": "rint", "Sign": "sign", "Sin": "sin", "Sqrt": "sqrt", "Tan": "tan",
    "Tanh": "tanh",
}  # fmt: skip
BINARY = {
    "Add": "add", "Sub": "subtract", "Mul": "multiply", "Max": "maximum", "Min": "minimum", "Sum": "add",
    "Equal": "equal", "Greater": "greater", "GreaterOrEqual": "greater_equal", "Less": "less",
    "LessOrEqual": "less_equal", "And": "logical_and", "Or": "logical_or", "Xor": "logical_xor",
}  # fmt: skip


def _broadcasting(*values: Array) -> Array:
    """The library for `values`, once their common shape is known to be within the limit."""
    bounded(np.broadcast_shapes(*(value.shape for value in values if value is not None)))
    return library(*values)


def _register_unary(name: str, function: str) -> None:
    op(name)(lambda x: getattr(library(x), function)(x))


def _register_binary(name: str, function: str) -> None:
    op(name)(lambda *values: reduce(getattr(_broadcasting(*values), function), values))


for _name, _function in UNARY.items():
    _register_unary(_name, _function)
for _name, _function in BINARY.items():
    _register_binary(_name, _function)


@op("Mean")
def mean(*values: Array) -> Array:
    return reduce(_broadcasting(*values).add, values) / len(values)


def _check_divisor(b: Array) -> None:
    if library(b) is np and b.dtype.kind != "f" and not b.all():
        raise ZeroDivisionError("integer division by zero")


@op("Div")
def div(a: Array, b: Array) -> Array:
    """Integers divide towards zero."""
    xp = _broadcasting(a, b)
    _check_divisor(b)
    return xp.divide(a, b) if a.dtype.kind == "f" else xp.floor_divide(a - xp.fmod(a, b), b)


@op("Mod")
def mod(a: Array, b: Array, *, fmod: int = 0) -> Array:
    xp = _broadcasting(a, b)
    _check_divisor(b)
    return xp.fmod(a, b) if fmod else xp.mod(a, b)


@op("Pow")
def power(x: Array, exponent: Array) -> Array:
    return as_type(_broadcasting(x, exponent).power(x, exponent), x.dtype)


@op("Clip")
def clip(x: Array, low: Array = None, high: Array = None) -> Array:
    xp = _broadcasting(x, low, high)
    x = x if low is None else xp.maximum(x, low)
    return x if high is None else xp.minimum(x, high)


@op("Where")
def where(condition: Array, a: Array, b: Array) -> Array:
    return _broadcasting(condition, a, b).where(condition, a, b)


@op("Cast")
def cast(x: Array, *, to: int, saturate: int = 1) -> Array:
    """`saturate` concerns only 8-bit floats, which `dtype_of` refuses."""
    return as_type(x, dtype_of(to))


@op("CastLike", opaque=(1,))
def cast_like(x: Array, like: Array, *, saturate: int = 1) -> Array:
    """`saturate` concerns only 8-bit floats, which no value can have."""
    return as_type(x, like.dtype)
