"""A pytree as one array of 32-bit words. Calling a compiled program costs time for every array passed."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core import Array


class Packing:
    """For pytrees like `example`, whose leaves are 32-bit or boolean and have one leading axis of lanes."""

    def __init__(self, example: Any) -> None:
        leaves = jax.tree.leaves(example)
        self._structure: Any = jax.tree.structure(example)
        self._leaves = [(leaf.shape[1:], np.dtype(leaf.dtype)) for leaf in leaves]
        self._ends = np.cumsum([math.prod(shape) for shape, _ in self._leaves]).tolist()

    def pack(self, tree: Any) -> Array:
        """`(lanes, words)`, by NumPy for NumPy leaves and by JAX otherwise."""
        leaves = self._structure.flatten_up_to(tree)
        words = [(x.astype(np.uint32) if x.dtype == bool else x.view(np.uint32)).reshape(len(x), -1) for x in leaves]
        if all(isinstance(leaf, np.ndarray) for leaf in leaves):
            return np.concatenate(words, axis=1)
        return jnp.concatenate(jax.lax.optimization_barrier(words), axis=1)  # fused, it would be scalar code

    def unpack(self, words: Array) -> Any:
        leaves = []
        for (shape, dtype), start, end in zip(self._leaves, [0, *self._ends], self._ends):
            part = words[:, start:end]
            leaves.append((part != 0 if dtype == np.bool_ else part.view(dtype)).reshape(len(words), *shape))
        return self._structure.unflatten(leaves)
