"""Dense, convolutional and normalising layers, and activations. Their gradients are finite everywhere."""

import contextlib
import contextvars
import math
from collections.abc import Callable, Iterator
from functools import partial

import jax
import jax.numpy as jnp
from onnx import TensorProto

from gkjax.core import Array
from gkjax.policy.ops.registry import as_type, op, require

# The default on a GPU rounds float32 operands to 10 bits of mantissa.
_PRECISION = jax.lax.Precision.HIGHEST

_layer = partial(op, folds=False)  # these always give JAX arrays

_ACTIVATIONS_WITHOUT_ATTRIBUTES: dict[str, Callable[[Array], Array]] = {
    "Erf": jax.lax.erf,
    "HardSwish": jax.nn.hard_swish,
    "Mish": jax.nn.mish,
    "Relu": jax.nn.relu,
    "Sigmoid": jax.nn.sigmoid,
    "Softplus": jax.nn.softplus,
    "Softsign": jax.nn.soft_sign,
}

_VECTORISED = contextvars.ContextVar("vectorised", default=False)


@_layer("MatMul")
def matmul(a: Array, b: Array) -> Array:
    """Return the matrix product at full float32 precision on every device."""
    return jnp.matmul(a, b, precision=_PRECISION)


@_layer("Gemm")
def _gemm(
    a: Array,
    b: Array,
    c: Array = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    transA: int = 0,
    transB: int = 0,
) -> Array:
    if transA and a.ndim > 1:
        a = a.mT
    if transB:
        b = b.T
    product = matmul(a, b)
    if alpha != 1:
        product = alpha * product
    if c is None:
        return product
    return product + (c if beta == 1 else beta * c)


@_layer("Conv")
def _conv(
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
        precision=_PRECISION,
    )
    return y if bias is None else y + bias.reshape(-1, *[1] * rank)


@_layer("LayerNormalization")
def _layer_normalization(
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
    x32 = jnp.asarray(x, jnp.float32)
    mean = x32.mean(axes, keepdims=True)
    inverse_std = jax.lax.rsqrt(jnp.square(x32 - mean).mean(axes, keepdims=True) + epsilon)
    y = ((x32 - mean) * inverse_std).astype(jnp.result_type(x)) * scale
    if bias is not None:
        y = y + bias
    return y, mean, inverse_std


@_layer("RMSNormalization")
def _rms_normalization(
    x: Array, scale: Array, *, axis: int = -1, epsilon: float = 1e-5, stash_type: int = TensorProto.FLOAT
) -> Array:
    require("stash_type", stash_type, TensorProto.FLOAT)
    axes = tuple(range(x.ndim)[axis:])
    x32 = jnp.asarray(x, jnp.float32)
    inverse_rms = jax.lax.rsqrt(jnp.square(x32).mean(axes, keepdims=True) + epsilon)
    return (x32 * inverse_rms).astype(jnp.result_type(x)) * scale


@_layer("BatchNormalization")
def _batch_normalization(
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
    by_channel = (-1, *[1] * (x.ndim - 2))
    gain = scale * jax.lax.rsqrt(variance + epsilon)
    return jnp.subtract(x, mean.reshape(by_channel)) * gain.reshape(by_channel) + bias.reshape(by_channel)


@contextlib.contextmanager
def vectorised_elu() -> Iterator[None]:
    """Trace ELU with `exp` in this block, since XLA's `expm1` is scalar code that takes half of a network's time.

    The last bit differs, so the reference engine's own controller keeps `expm1`, and stored trials replay exactly.
    """
    token = _VECTORISED.set(True)
    try:
        yield
    finally:
        _VECTORISED.reset(token)


@_layer("Elu")
def _elu(x: Array, *, alpha: float = 1.0) -> Array:
    if not _VECTORISED.get():
        return jax.nn.elu(x, alpha)
    return jnp.where(x > 0, x, alpha * (jnp.exp(jnp.where(x > 0, 0, x)) - 1))


@_layer("Celu")
def _celu(x: Array, *, alpha: float = 1.0) -> Array:
    negative_part = jnp.where(x > 0, 0, x)  # so that the branch which is not taken cannot overflow
    return jnp.where(x > 0, x, alpha * jnp.expm1(negative_part / alpha))


@_layer("Selu")
def _selu(x: Array, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Array:
    return gamma * _elu(x, alpha=alpha)


@_layer("LeakyRelu")
def _leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    return jax.nn.leaky_relu(x, alpha)


@_layer("PRelu")
def _prelu(x: Array, slope: Array) -> Array:
    return jnp.where(x < 0, jnp.multiply(slope, x), x)


@_layer("HardSigmoid")
def _hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return jnp.clip(alpha * x + beta, 0, 1)


@_layer("Swish")
def _swish(x: Array, *, alpha: float = 1.0) -> Array:
    return x * jax.nn.sigmoid(alpha * x)


@_layer("Gelu")
def _gelu(x: Array, *, approximate: str = "none") -> Array:
    require("approximate", approximate, "none", "tanh")
    return jax.nn.gelu(x, approximate=approximate == "tanh")


def _softmax(function: Callable[..., Array], x: Array, *, opset: int, axis: int | None = None) -> Array:
    """Before opset 13, `axis` is 1 by default, and stands for itself and every later axis."""
    widened = x.astype(jnp.float32) if x.dtype == jnp.float16 else x
    if opset >= 13:
        return as_type(function(widened, axis=-1 if axis is None else axis), x.dtype)
    first_axis = 1 if axis is None else axis
    matrix = widened.reshape(math.prod(x.shape[:first_axis]), -1)
    return as_type(function(matrix, axis=1).reshape(x.shape), x.dtype)


for _name, _function in _ACTIVATIONS_WITHOUT_ATTRIBUTES.items():
    _layer(_name)(_function)
_layer("Softmax")(partial(_softmax, jax.nn.softmax))
_layer("LogSoftmax")(partial(_softmax, jax.nn.log_softmax))
