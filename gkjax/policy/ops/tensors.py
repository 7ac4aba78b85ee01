"""Operators that make, reshape and index tensors."""

import math

import numpy as np

from gkjax.core import Array
from gkjax.policy.limits import bounded
from gkjax.policy.ops.registry import ints, library, op, require


@op("Constant")
def _constant(
    *,
    value: Array = None,
    value_float: float | None = None,
    value_floats: Array = None,
    value_int: int | None = None,
    value_ints: Array = None,
) -> Array:
    """Exactly one of the attributes is given."""
    forms = [(value, None), (value_float, "f4"), (value_floats, "f4"), (value_int, "i8"), (value_ints, "i8")]
    (result,) = (np.asarray(given, dtype) for given, dtype in forms if given is not None)
    return result


@op("ConstantOfShape", static=(0,))
def _constant_of_shape(shape: Array, *, value: Array = None) -> Array:
    fill = np.float32(0) if value is None else value.reshape(())
    return np.broadcast_to(fill, bounded(shape))


@op("Range", static=(0, 1, 2))
def _range(start: Array, limit: Array, delta: Array, *, stash_type: int = 1) -> Array:
    """`stash_type` is the precision of a running sum. Here each value is computed on its own, in 64 bits."""
    count = max(math.ceil((limit.item() - start.item()) / delta.item()), 0)
    bounded([count])
    return (start + np.arange(count) * delta).astype(start.dtype)


@op("Identity")
def _identity(x: Array) -> Array:
    return x


@op("Dropout", static=(2,))
def _dropout(x: Array, ratio: Array = None, training_mode: Array = False, *, seed: int = 0) -> Array:
    """`ratio` and `seed` act only in training."""
    require("training_mode", bool(training_mode), False)
    return x, np.broadcast_to(True, x.shape)


@op("Shape", opaque=(0,))
def _shape(x: Array, *, start: int = 0, end: int | None = None) -> Array:
    return np.array(x.shape[start:end], np.int64)


@op("Size", opaque=(0,))
def _size(x: Array) -> Array:
    return np.array(x.size, np.int64)


@op("NonZero", static=(0,))
def _nonzero(x: Array) -> Array:
    bounded([x.ndim, int(np.count_nonzero(x))])
    return np.argwhere(x).T.astype(np.int64)


@op("Reshape", static=(1,))
def _reshape(x: Array, shape: Array, *, allowzero: int = 0) -> Array:
    """A 0 in the shape keeps the input's size on that axis, unless `allowzero` is set."""
    return x.reshape([x.shape[axis] if dim == 0 and not allowzero else dim for axis, dim in enumerate(ints(shape))])


@op("Flatten")
def _flatten(x: Array, *, axis: int = 1) -> Array:
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@op("Squeeze", static=(1,))
def _squeeze(x: Array, axes: Array = None) -> Array:
    return x.squeeze(ints(axes) or None)


@op("Unsqueeze", static=(1,))
def _unsqueeze(x: Array, axes: Array = None) -> Array:
    return library(x).expand_dims(x, ints(axes))


@op("Transpose")
def _transpose(x: Array, *, perm: Array = None) -> Array:
    return library(x).transpose(x, perm)


@op("Expand", static=(1,))
def _expand(x: Array, shape: Array) -> Array:
    expanded = np.broadcast_shapes(x.shape, bounded(shape))
    return library(x).broadcast_to(x, bounded(expanded))


@op("Tile", static=(1,))
def _tile(x: Array, repeats: Array) -> Array:
    bounded(dim * times for dim, times in zip(x.shape, ints(repeats), strict=True))
    return library(x).tile(x, ints(repeats))


@op("Concat")
def _concat(*values: Array, axis: int) -> Array:
    bounded([sum(value.size for value in values)])
    return library(*values).concatenate(values, axis)


@op("Split", static=(1,))
def _split(x: Array, split: Array = None, *, n_outputs: int, axis: int = 0, num_outputs: int | None = None) -> Array:
    """Without `split` the parts are equal, but for a smaller last one."""
    length = x.shape[axis]
    part = math.ceil(length / n_outputs)
    leading = [part] * (n_outputs - 1)
    sizes = ints(split) or (*leading, length - sum(leading))
    counts_agree = len(sizes) == n_outputs == (num_outputs or n_outputs)
    if sum(sizes) != length or min(sizes) < 0 or not counts_agree:
        raise ValueError(f"cannot split {length} values into {n_outputs} outputs of sizes {sizes}")
    return tuple(library(x).split(x, ints(np.cumsum(sizes[:-1])), axis))


@op("Slice", static=(1, 2, 3, 4))
def _slice(x: Array, starts: Array, ends: Array, axes: Array = None, steps: Array = None) -> Array:
    index = [slice(None)] * x.ndim
    count = len(starts)
    bounds = zip(ints(axes) or range(count), ints(starts), ints(ends), ints(steps) or [1] * count, strict=True)
    for axis, start, end, step in bounds:
        length = x.shape[axis]
        # Going backwards, ONNX clamps a start before the first element to it; Python gives nothing.
        taken = range(length)[max(start, -length) : end : step]
        stop = taken.stop if taken.stop >= 0 else None
        stride = step if len(taken) > 1 else np.sign(step).item()  # a step that is never taken may not fit 32 bits
        index[axis] = slice(taken.start, stop, stride)
    return x[tuple(index)]


@op("Pad", static=(1, 2, 3))
def _pad(x: Array, pads: Array, value: Array = None, axes: Array = None, *, mode: str = "constant") -> Array:
    """A negative pad crops first. What it cannot take from `x` comes off the other side's padding."""
    require("mode", mode, "constant", "edge", "reflect", "wrap")
    widths = [(0, 0)] * x.ndim
    befores, afters = pads.reshape(2, -1).tolist()
    for axis, before, after in zip(ints(axes) or range(x.ndim), befores, afters, strict=True):
        length = x.shape[axis]
        if min(before, after) < 0:
            x = library(x).take(x, np.arange(max(-before, 0), length + min(after, 0)), axis)
        widths[axis] = (max(before, 0) + min(length + after, 0), max(after, 0) + min(length + before, 0))
    bounded(dim + sum(width) for dim, width in zip(x.shape, widths))
    fill = {"constant_values": value.reshape(())} if mode == "constant" and value is not None else {}
    return library(x).pad(x, widths, mode, **fill)


@op("Gather")
def _gather(x: Array, indices: Array, *, axis: int = 0) -> Array:
    bounded([*indices.shape, *np.delete(x.shape, axis)])
    return library(x, indices).take(x, indices, axis)


@op("GatherElements")
def _gather_elements(x: Array, indices: Array, *, axis: int = 0) -> Array:
    index = list(np.indices(indices.shape, sparse=True))
    index[axis] = indices
    return library(x, indices).asarray(x)[tuple(index)]


@op("GatherND")
def _gather_nd(x: Array, indices: Array, *, batch_dims: int = 0) -> Array:
    xp = library(x, indices)
    bounded([*indices.shape[:-1], *x.shape[batch_dims + indices.shape[-1] :]])
    batches = np.indices(indices.shape[:-1], sparse=True)[:batch_dims]
    return xp.asarray(x)[(*batches, *xp.moveaxis(indices, -1, 0))]
