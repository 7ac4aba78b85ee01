"""The PyTorch operators that only pick, arrange or join the elements of tensors.

Each takes the `GraphBuilder` and then PyTorch's own arguments. Most apply NumPy's function of the same meaning to the
places of a tensor's elements. Where PyTorch returns a view, so do they, and where it copies, so do they.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.policy.limits import MAX_NODES, bounded
from gkjax.policy.torchscript_graph import GraphBuilder, ScriptTensor, SizeMismatch, broadcast_shape, require_size

_FLOAT_TYPES = (6, 7)  # PyTorch's codes for float32 and float64


def _clone(graph: GraphBuilder, x: ScriptTensor, memory_format: Any = None) -> ScriptTensor:
    return graph.node("Identity", x.shape, x)


def _copy_of(graph: GraphBuilder, x: ScriptTensor, places: Any) -> ScriptTensor:
    return _clone(graph, graph.view(x, places))


def _along(x: ScriptTensor, dim: int, index: Any) -> tuple[Any, ...]:
    """Return the index that applies `index` to one axis."""
    return (slice(None),) * range(len(x.shape))[dim] + (index,)


def _slice(
    graph: GraphBuilder, x: Any, dim: Any = 0, start: Any = None, end: Any = None, step: Any = 1
) -> ScriptTensor | list[Any]:
    if isinstance(x, list):  # a list has no axis, so its arguments are the start, the end and the step
        return x[dim:start:end]
    return graph.view(x, graph.places_of(x)[_along(x, dim, slice(start, end, step))])


def _narrow(graph: GraphBuilder, x: ScriptTensor, dim: int, start: int, length: int) -> Any:
    first = range(x.shape[dim])[start]
    return _slice(graph, x, dim, first, first + length)


def _select(graph: GraphBuilder, x: ScriptTensor, dim: int, index: int) -> ScriptTensor:
    return graph.view(x, graph.places_of(x)[_along(x, dim, index)])


def _resolved_shape(size: int, shape: Sequence[int]) -> tuple[int, ...]:
    """Return a shape for `size` elements, with its -1 worked out."""
    known = math.prod(bounded(dim for dim in shape if dim != -1))
    if -1 not in shape:
        require_size(size, known, "a reshape")
    elif size % known:
        raise SizeMismatch(f"a reshape takes a multiple of {known} values", size % known, is_remainder=True)
    return tuple(size // known if dim == -1 else dim for dim in shape)


def _reshape(graph: GraphBuilder, x: ScriptTensor, shape: Sequence[int]) -> ScriptTensor:
    places = graph.places_of(x)
    reshaped = places.reshape(_resolved_shape(x.size, shape))
    return graph.view(x, reshaped) if np.may_share_memory(places, reshaped) else _copy_of(graph, x, reshaped)


def _flatten(graph: GraphBuilder, x: ScriptTensor, start_dim: int = 0, end_dim: int = -1) -> ScriptTensor:
    axes = range(len(x.shape))
    return _reshape(graph, x, (*x.shape[: axes[start_dim]], -1, *x.shape[axes[end_dim] + 1 :]))


def _unflatten(graph: GraphBuilder, x: ScriptTensor, dim: int, sizes: Sequence[int]) -> ScriptTensor:
    axis = range(len(x.shape))[dim]
    return _reshape(graph, x, (*x.shape[:axis], *sizes, *x.shape[axis + 1 :]))


def _squeeze(graph: GraphBuilder, x: ScriptTensor, dim: int | None = None) -> ScriptTensor:
    if dim is not None and x.shape[dim] != 1:
        return x
    return graph.view(x, graph.places_of(x).squeeze(dim))


def _unsqueeze(graph: GraphBuilder, x: ScriptTensor, dim: int) -> ScriptTensor:
    return graph.view(x, np.expand_dims(graph.places_of(x), dim))


def _expand(graph: GraphBuilder, x: ScriptTensor, sizes: Sequence[int], implicit: bool = False) -> ScriptTensor:
    shape = broadcast_shape(x.shape, tuple(1 if size == -1 else size for size in sizes))
    return graph.view(x, np.broadcast_to(graph.places_of(x), bounded(shape)))


def _repeat(graph: GraphBuilder, x: ScriptTensor, repeats: Sequence[int]) -> ScriptTensor:
    bounded([x.size, *repeats])
    return _copy_of(graph, x, np.tile(graph.places_of(x), repeats))


def _roll(graph: GraphBuilder, x: ScriptTensor, shifts: Any, dims: Any = ()) -> ScriptTensor:
    axes = None if dims in ((), []) else dims
    return _copy_of(graph, x, np.roll(graph.places_of(x), shifts, axes))


def _split(graph: GraphBuilder, x: ScriptTensor, sizes: Any, dim: int = 0) -> list[ScriptTensor]:
    """`sizes` lists the parts, or is the size of every part but the last."""
    length = x.shape[dim]
    if isinstance(sizes, list):
        require_size(length, sum(sizes), "a split")
        starts = np.cumsum(sizes[:-1], dtype=int)
    else:
        starts = np.arange(sizes, length, sizes)
    if len(starts) > MAX_NODES:
        raise SizeMismatch("it splits a tensor into too many parts")
    return [graph.view(x, part) for part in np.split(graph.places_of(x), starts, dim)]


def _chunk(graph: GraphBuilder, x: ScriptTensor, chunks: int, dim: int = 0) -> list[ScriptTensor]:
    return _split(graph, x, math.ceil(x.shape[dim] / chunks), dim)


def _indexed_places(graph: GraphBuilder, x: ScriptTensor, indices: Sequence[Any]) -> np.ndarray:
    """Return the places that `x[:, indices]` picks. Each index is None for a whole axis, or a stored tensor."""
    index = [slice(None) if each is None else graph.known_values(each) for each in indices]
    bounded([x.size, *(each.size for each in indices if each is not None)])
    return np.asarray(graph.places_of(x)[tuple(index)])


def _index(graph: GraphBuilder, x: ScriptTensor, indices: Sequence[Any]) -> ScriptTensor:
    return _copy_of(graph, x, _indexed_places(graph, x, indices))


def _index_select(graph: GraphBuilder, x: ScriptTensor, dim: int, index: ScriptTensor) -> ScriptTensor:
    return _index(graph, x, [None] * range(len(x.shape))[dim] + [index])


def _index_put(graph: GraphBuilder, x: ScriptTensor, indices: Sequence[Any], values: ScriptTensor) -> ScriptTensor:
    result = _clone(graph, x)
    graph.write(graph.view(result, _indexed_places(graph, result, indices)), values)
    return result


def _cat(graph: GraphBuilder, parts: Sequence[ScriptTensor], dim: int = 0) -> ScriptTensor:
    shape = list(parts[0].shape)
    axis = range(len(shape))[dim]
    for part in parts[1:]:
        for other_axis, (size, expected) in enumerate(zip(part.shape, parts[0].shape, strict=True)):
            if other_axis != axis:
                require_size(size, expected, "a concatenation")
        shape[axis] += part.shape[axis]
    return graph.node("Concat", tuple(shape), *parts, axis=axis)


def _stack(graph: GraphBuilder, parts: Sequence[ScriptTensor], dim: int = 0) -> ScriptTensor:
    return _cat(graph, [_unsqueeze(graph, part, dim) for part in parts], dim)


def _full(graph: GraphBuilder, shape: Sequence[int], value: float, dtype: Any = None, **device: Any) -> ScriptTensor:
    if dtype not in (None, *_FLOAT_TYPES):
        raise Unsupported("it makes a tensor that is not of floats")
    return graph.constant(np.full(bounded(shape), value, np.float32))


def _to(graph: GraphBuilder, x: ScriptTensor, *args: Any, **keywords: Any) -> ScriptTensor:
    """A device makes no difference here. Of the types, only floats are followed."""
    codes = [value for value in (*args, keywords.get("dtype")) if type(value) is int]
    if any(code not in _FLOAT_TYPES for code in codes):
        raise Unsupported("it casts a tensor to a type other than float32")
    return x


def _contiguous(graph: GraphBuilder, x: ScriptTensor, memory_format: Any = None) -> ScriptTensor:
    return x if x.places is None or x.places.flags.c_contiguous else _clone(graph, x)


VIEW_OPERATORS: dict[str, Callable[..., Any]] = {
    "slice": _slice,
    "narrow": _narrow,
    "select": _select,
    "split": _split,
    "split_with_sizes": _split,
    "chunk": _chunk,
    "index": _index,
    "index_select": _index_select,
    "index_put": _index_put,
    "view": _reshape,
    "reshape": _reshape,
    "flatten": _flatten,
    "unflatten": _unflatten,
    "squeeze": _squeeze,
    "unsqueeze": _unsqueeze,
    "t": lambda graph, x: graph.view(x, graph.places_of(x).T),
    "transpose": lambda graph, x, dim0, dim1: graph.view(x, graph.places_of(x).swapaxes(dim0, dim1)),
    "permute": lambda graph, x, dims: graph.view(x, graph.places_of(x).transpose(dims)),
    "expand": _expand,
    "expand_as": lambda graph, x, other: _expand(graph, x, other.shape),
    "repeat": _repeat,
    "roll": _roll,
    "flip": lambda graph, x, dims: _copy_of(graph, x, np.flip(graph.places_of(x), dims)),
    "cat": _cat,
    "concat": _cat,
    "stack": _stack,
    "clone": _clone,
    "copy": lambda graph, target, source, non_blocking=False: source,
    "contiguous": _contiguous,
    "detach": lambda graph, x: x,
    "to": _to,
    "zeros": lambda graph, shape, **options: _full(graph, shape, 0, **options),
    "ones": lambda graph, shape, **options: _full(graph, shape, 1, **options),
    "zeros_like": lambda graph, x, **options: _full(graph, x.shape, 0, **options),
    "ones_like": lambda graph, x, **options: _full(graph, x.shape, 1, **options),
    "zero": lambda graph, x: _full(graph, x.shape, 0),
    "fill": lambda graph, x, value: value,
    "size": lambda graph, x, dim=None: list(x.shape) if dim is None else x.shape[dim],
    "dim": lambda graph, x: len(x.shape),
    "len": lambda graph, x: x.shape[0] if isinstance(x, ScriptTensor) else len(x),
}
