"""How an operator is declared.

An operator is a function. ONNX inputs arrive by position, with None for an omitted one, and attributes
by keyword, so a parameter such as `axes` serves both the opsets where it is an attribute and those
where it is an input. A value is a NumPy array when it is known at load, and a JAX array otherwise.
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

Function = TypeVar("Function", bound=Callable[..., Any])


@dataclass(frozen=True)
class Op:
    """`static` are the positions of inputs that must be known at load, and `opaque` those of inputs whose
    values are not read. An operator that `folds` returns NumPy arrays when it is given NumPy arrays.
    A function that has a keyword `opset` or `n_outputs` is told those facts about its node.
    """

    function: Callable[..., Any]
    keywords: frozenset[str]
    static: tuple[int, ...]
    opaque: tuple[int, ...]
    folds: bool


OPS: dict[str, Op] = {}


def op(
    name: str, *, static: tuple[int, ...] = (), opaque: tuple[int, ...] = (), folds: bool = True
) -> Callable[[Function], Function]:
    def register(function: Function) -> Function:
        parameters = inspect.signature(function).parameters.values()
        keywords = frozenset(p.name for p in parameters if p.default is not p.empty or p.kind is p.KEYWORD_ONLY)
        OPS[name] = Op(function, keywords, static, opaque, folds)
        return function

    return register


def library(*values: Array) -> ModuleType:
    """NumPy while every value is known, which keeps shape arithmetic concrete and in 64 bits."""
    return jnp if any(isinstance(value, jax.Array) for value in values) else np


def as_type(x: Array, dtype: Any) -> Array:
    """JAX warns when asked for a 64-bit type that it has turned off, so ask for the one it would give."""
    return x.astype(jax.dtypes.canonicalize_dtype(dtype) if isinstance(x, jax.Array) else dtype)


def ints(values: Array) -> tuple[int, ...]:
    """An attribute or a static input as Python integers; empty when it is omitted."""
    return () if values is None else tuple(int(value) for value in np.ravel(values))


def require(name: str, value: Any, *handled: Any) -> None:
    """Refuse an attribute value that the operator does not implement."""
    if value not in handled:
        choices = " or ".join("unset" if choice is None else str(choice) for choice in handled)
        raise Unsupported(f"{name}={value} is not supported; export with {name} {choices}")
