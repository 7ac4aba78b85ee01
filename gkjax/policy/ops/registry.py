"""How an operator is declared, and the helpers that operators share.

An operator is a function. A node's inputs arrive by position, with None for one that is left out, and its attributes
arrive by keyword. A parameter such as `axes` therefore serves both the opsets in which it is an attribute and those in
which it is an input. A value is a NumPy array if it is known at load, and a JAX array otherwise.
"""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core import Array
from gkjax.core.errors import Unsupported

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


@dataclass(frozen=True)
class OnnxOperator:
    """The implementation of one operator.

    Attributes:
        function: It returns the node's output, or a tuple of its outputs.
        keywords: The attributes that it takes. With `opset` or `n_outputs` among them, it is told that fact too.
        static: The positions of the inputs that must be known at load, since they decide a shape.
        opaque: The positions of the inputs of which it reads only the shape or the type.
        folds: Whether it returns NumPy arrays when it is given NumPy arrays, so that it can run at load.
    """

    function: Callable[..., Any]
    keywords: frozenset[str]
    static: tuple[int, ...]
    opaque: tuple[int, ...]
    folds: bool


OPS: dict[str, OnnxOperator] = {}


def op(
    name: str, *, static: tuple[int, ...] = (), opaque: tuple[int, ...] = (), folds: bool = True
) -> Callable[[FunctionT], FunctionT]:
    """Return a decorator that registers a function as the operator `name`. See `OnnxOperator` for the arguments."""

    def register(function: FunctionT) -> FunctionT:
        keywords = set()
        for parameter in inspect.signature(function).parameters.values():
            if parameter.default is not parameter.empty or parameter.kind is parameter.KEYWORD_ONLY:
                keywords.add(parameter.name)
        OPS[name] = OnnxOperator(function, frozenset(keywords), static, opaque, folds)
        return function

    return register


def library(*values: Array) -> ModuleType:
    """Return NumPy while every value is known at load, and otherwise `jax.numpy`.

    NumPy keeps shape arithmetic concrete and in 64 bits.
    """
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


def as_type(x: Array, dtype: Any) -> Array:
    """Cast an array. JAX warns when it is asked for a 64-bit type that is turned off, so it gets the 32-bit one."""
    if isinstance(x, jax.Array):
        dtype = jax.dtypes.canonicalize_dtype(dtype)
    return x.astype(dtype)


def ints(values: Array) -> tuple[int, ...]:
    """Return an attribute or a static input as Python integers, which are none if it is left out."""
    if values is None:
        return ()
    return tuple(int(value) for value in np.ravel(values))


def require(name: str, value: Any, *supported: Any) -> None:
    """Refuse the value of an attribute unless it is one of those that the operator implements."""
    if value not in supported:
        choices = " or ".join("unset" if choice is None else str(choice) for choice in supported)
        raise Unsupported(f"{name}={value} is not supported; export with {name} {choices}")
