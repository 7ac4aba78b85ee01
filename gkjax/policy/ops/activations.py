"""Activation functions, written so that their gradients are finite everywhere."""

import math
from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp

from gkjax.policy.ops.registry import Array, as_type, op, require

activation = partial(op, folds=False)

PLAIN: dict[str, Callable[[Array], Array]] = {
    "Erf": jax.lax.erf,
    "HardSwish": jax.nn.hard_swish,
    "Mish": jax.nn.mish,
    "Relu": jax.nn.relu,
    "Sigmoid": jax.nn.sigmoid,
    "Softplus": jax.nn.softplus,
    "Softsign": jax.nn.soft_sign,
}
for _name, _function in PLAIN.items():
    activation(_name)(_function)


@activation("Elu")
def elu(x: Array, *, alpha: float = 1.0) -> Array:
    return jax.nn.elu(x, alpha)


@activation("Celu")
def celu(x: Array, *, alpha: float = 1.0) -> Array:
    return jnp.where(x > 0, x, alpha * jnp.expm1(jnp.where(x > 0, 0, x) / alpha))


@activation("Selu")
def selu(x: Array, *, alpha: float = 1.6732632423543772, gamma: float = 1.0507009873554805) -> Array:
    return gamma * elu(x, alpha=alpha)


@activation("LeakyRelu")
def leaky_relu(x: Array, *, alpha: float = 0.01) -> Array:
    return jax.nn.leaky_relu(x, alpha)


@activation("PRelu")
def prelu(x: Array, slope: Array) -> Array:
    return jnp.where(x < 0, jnp.multiply(slope, x), x)


@activation("HardSigmoid")
def hard_sigmoid(x: Array, *, alpha: float = 0.2, beta: float = 0.5) -> Array:
    return jnp.clip(alpha * x + beta, 0, 1)


@activation("Gelu")
def gelu(x: Array, *, approximate: str = "none") -> Array:
    require("approximate", approximate, "none", "tanh")
    return jax.nn.gelu(x, approximate=approximate == "tanh")


def _normalise(function: Callable[..., Array], x: Array, *, opset: int, axis: int | None = None) -> Array:
    """Before opset 13, `axis` defaults to 1 and stands for itself and every later axis."""
    wide = x.astype(jnp.float32) if x.dtype == jnp.float16 else x
    if opset >= 13:
        return as_type(function(wide, axis=-1 if axis is None else axis), x.dtype)
    rows = math.prod(x.shape[: 1 if axis is None else axis])
    return as_type(function(wide.reshape(rows, -1), axis=1).reshape(x.shape), x.dtype)


activation("Softmax")(partial(_normalise, jax.nn.softmax))
activation("LogSoftmax")(partial(_normalise, jax.nn.log_softmax))
