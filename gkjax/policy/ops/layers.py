"""Dense, convolutional and normalising layers."""

from functools import partial

import jax
import jax.numpy as jnp
from onnx import TensorProto

from gkjax.policy.ops.registry import Array, op, require

# The default on a GPU rounds float32 operands to 10 bits of mantissa.
PRECISION = jax.lax.Precision.HIGHEST
layer = partial(op, folds=False)


@layer("MatMul")
def matmul(a: Array, b: Array) -> Array:
    return jnp.matmul(a, b, precision=PRECISION)


@layer("Gemm")
def gemm(
    a: Array,
    b: Array,
    c: Array = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    product = matmul(a.mT if transA and a.ndim > 1 else a, b.T if transB else b)
    product = product if alpha == 1 else alpha * product
    return product if c is None else product + (c if beta == 1 else beta * c)


@layer("Conv")
def conv(
    x: Array,
    weight: Array,
    bias: Array = None,
    *,
    auto_pad: str = "NOTSET",
    dilations: list[int] | None = None,
    group: int = 1,
    kernel_shape: list[int] | None = None,
    pads: list[int] | None = None,
    strides: list[int] | None = None,
) -> Array:
    rank = x.ndim - 2
    require("auto_pad", auto_pad, "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER")
    require("kernel_shape", kernel_shape, None, list(weight.shape[2:]))
    pads = pads or [0] * (2 * rank)
    padding = list(zip(pads[:rank], pads[rank:])) if auto_pad == "NOTSET" else auto_pad.removesuffix("_UPPER")
    y = jax.lax.conv_general_dilated(
        x,
        weight,
        strides or [1] * rank,
        padding,
        rhs_dilation=dilations,
        feature_group_count=group,
        precision=PRECISION,
    )
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


@layer("LayerNormalization")
def layer_normalization(
    x: Array,
    scale: Array,
    bias: Array = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = TensorProto.FLOAT,
) -> Array:
    require("stash_type", stash_type, TensorProto.FLOAT)
    axes = tuple(range(x.ndim)[axis:])
    wide = jnp.asarray(x, jnp.float32)
    mean = wide.mean(axes, keepdims=True)
    inverse = jax.lax.rsqrt(jnp.square(wide - mean).mean(axes, keepdims=True) + epsilon)
    y = ((wide - mean) * inverse).astype(jnp.result_type(x)) * scale
    return y if bias is None else y + bias, mean, inverse


@layer("BatchNormalization")
def batch_normalization(
    x: Array,
    scale: Array,
    bias: Array,
    mean: Array,
    variance: Array,
    *,
    n_outputs: int,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Array:
    """`momentum` acts only in training, which before opset 14 is asked for with extra outputs."""
    require("training_mode", training_mode or int(n_outputs > 1), 0)
    channels = (-1, *[1] * (x.ndim - 2))
    gain = scale * jax.lax.rsqrt(variance + epsilon)
    return jnp.subtract(x, mean.reshape(channels)) * gain.reshape(channels) + bias.reshape(channels)
