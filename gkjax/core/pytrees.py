"""Helpers for pytrees: nested tuples and dicts of arrays, which is how JAX holds the state of many trials."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core import Array

T = TypeVar("T")
_CACHE_LINE = 64  # bytes
_SINGLE_PRECISION = {"f": np.float32, "i": np.int32}


def aligned_zeros(shape: Sequence[int]) -> np.ndarray:
    """Return float32 zeros that begin on a cache line. SIMD code needs that, and XLA then reads them without a copy."""
    size = 4 * math.prod(shape)
    raw = np.zeros(size + _CACHE_LINE, np.uint8)
    first = -raw.ctypes.data % _CACHE_LINE
    return raw[first : first + size].view(np.float32).reshape(shape)


def stack(trees: Sequence[T]) -> T:
    """Join pytrees of one shape into one pytree with a new leading axis."""
    return jax.tree.map(lambda *leaves: np.array(leaves), *trees)


def concatenate(trees: Sequence[T], axis: int = 0) -> T:
    """Join pytrees of one structure along an axis that they already have."""
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *trees)


def take(tree: T, index: Any) -> T:
    """Index every leaf of a pytree in the same way."""
    return jax.tree.map(lambda leaf: leaf[index], tree)


def select(condition: Any, chosen: T, otherwise: T) -> T:
    """Apply `jnp.where` to two pytrees, for a scalar condition."""
    return jax.tree.map(lambda a, b: a if a is b else jnp.where(condition, a, b), chosen, otherwise)


def single_precision(tree: T) -> T:
    """Return the pytree with 32-bit leaves, whether or not the host program has switched JAX to 64 bits."""
    return jax.tree.map(lambda leaf: leaf.astype(_SINGLE_PRECISION.get(leaf.dtype.kind, leaf.dtype)), tree)


class Packing:
    """Turns a pytree into one array of 32-bit words and back. A compiled program costs time for every array passed.

    It serves pytrees like `example`, whose leaves are 32-bit or boolean and have one leading axis of lanes.
    """

    def __init__(self, example: Any) -> None:
        self._structure: Any = jax.tree.structure(example)
        self._leaves = [(leaf.shape[1:], np.dtype(leaf.dtype)) for leaf in jax.tree.leaves(example)]
        self._ends = np.cumsum([math.prod(shape) for shape, _ in self._leaves]).tolist()

    def pack(self, tree: Any) -> Array:
        """Return an array `(lanes, words)`: a NumPy array if all the leaves are, and a JAX array otherwise."""
        leaves = self._structure.flatten_up_to(tree)
        columns = []
        for leaf in leaves:
            words = leaf.astype(np.uint32) if leaf.dtype == bool else leaf.view(np.uint32)
            columns.append(words.reshape(len(leaf), -1))
        if all(isinstance(leaf, np.ndarray) for leaf in leaves):
            return np.concatenate(columns, axis=1)
        # Without the barrier XLA fuses every producer into the concatenation, which then runs as scalar code.
        return jnp.concatenate(jax.lax.optimization_barrier(columns), axis=1)

    def unpack(self, words: Array) -> Any:
        """Return the pytree that `pack` made `words` from."""
        leaves = []
        for (shape, dtype), start, end in zip(self._leaves, [0, *self._ends], self._ends):
            columns = words[:, start:end]
            values = columns != 0 if dtype == np.bool_ else columns.view(dtype)
            leaves.append(values.reshape(len(words), *shape))
        return self._structure.unflatten(leaves)
