"""RNN, GRU and LSTM layers with their standard activations."""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.policy.ops.layers import matmul
from gkjax.policy.ops.registry import Array, op, require

State = tuple[Array, ...]
# (direction, one step's input times W plus its bias, R, R's bias, state) to the next state.
Cell = Callable[[int, Array, Array, Array, State], State]
recurrent = partial(op, static=(4,), folds=False)


def _unroll(
    cell: Cell,
    inputs: tuple[Array, ...],
    initial: State,
    direction: str,
    hidden_size: int | None,
    layout: int,
) -> State:
    """The outputs Y, Y_h and, for an LSTM, Y_c."""
    x, w, r, b, lengths = inputs
    require("direction", direction, "forward", "reverse", "bidirectional")
    require("hidden_size", hidden_size, None, r.shape[-1])
    require("layout", layout, 0, 1)
    if layout:
        x, *given = (None if value is None else value.swapaxes(0, 1) for value in (x, *initial))
        initial = tuple(given)
    if lengths is not None and np.any(lengths != len(x)):
        raise Unsupported("sequence_lens shorter than the input is not supported; export without it")
    zeros = jnp.zeros((len(w), x.shape[1], r.shape[-1]), jnp.result_type(x))
    b = jnp.zeros((len(w), 2 * w.shape[1]), zeros.dtype) if b is None else b

    def run(index: int) -> State:
        w_bias, r_bias = jnp.split(b[index], 2)

        def step(state: State, projected: Array) -> tuple[State, Array]:
            state = cell(index, projected, r[index], r_bias, state)
            return state, state[0]

        start = tuple(jnp.asarray(zeros if value is None else value)[index] for value in initial)
        backwards = direction == "reverse" or index == 1
        final, y = jax.lax.scan(step, start, matmul(x, w[index].T) + w_bias, reverse=backwards)
        return y, *final

    y, *finals = map(jnp.stack, zip(*map(run, range(2 if direction == "bidirectional" else 1))))
    if layout:
        return y.transpose(2, 1, 0, 3), *(final.swapaxes(0, 1) for final in finals)
    return y.swapaxes(0, 1), *finals


@recurrent("RNN")
def rnn(
    x: Array,
    w: Array,
    r: Array,
    b: Array = None,
    lengths: Array = None,
    initial_h: Array = None,
    *,
    activations: list[str] | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> State:
    require("activations", activations, None, ["Tanh"] * len(w), ["Relu"] * len(w))
    activate: Callable[[Array], Array] = jax.nn.relu if activations and "Relu" in activations else jnp.tanh

    def cell(index: int, projected: Array, weight: Array, bias: Array, state: State) -> State:
        return (activate(projected + matmul(state[0], weight.T) + bias),)

    return _unroll(cell, (x, w, r, b, lengths), (initial_h,), direction, hidden_size, layout)


@recurrent("GRU")
def gru(
    x: Array,
    w: Array,
    r: Array,
    b: Array = None,
    lengths: Array = None,
    initial_h: Array = None,
    *,
    activations: list[str] | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> State:
    require("activations", activations, None, ["Sigmoid", "Tanh"] * len(w))

    def cell(index: int, projected: Array, weight: Array, bias: Array, state: State) -> State:
        (h,) = state
        size = h.shape[-1]
        x_update, x_reset, x_new = jnp.split(projected, 3, axis=-1)
        h_update, h_reset, h_new = jnp.split(matmul(h, weight.T) + bias, 3, axis=-1)
        update, reset = jax.nn.sigmoid(x_update + h_update), jax.nn.sigmoid(x_reset + h_reset)
        recalled = reset * h_new if linear_before_reset else matmul(reset * h, weight[-size:].T) + bias[-size:]
        return ((1 - update) * jnp.tanh(x_new + recalled) + update * h,)

    return _unroll(cell, (x, w, r, b, lengths), (initial_h,), direction, hidden_size, layout)


@recurrent("LSTM")
def lstm(
    x: Array,
    w: Array,
    r: Array,
    b: Array = None,
    lengths: Array = None,
    initial_h: Array = None,
    initial_c: Array = None,
    peepholes: Array = None,
    *,
    activations: list[str] | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    input_forget: int = 0,
    layout: int = 0,
) -> State:
    require("activations", activations, None, ["Sigmoid", "Tanh", "Tanh"] * len(w))
    require("input_forget", input_forget, 0)

    def cell(index: int, projected: Array, weight: Array, bias: Array, state: State) -> State:
        h, c = state
        admit, emit, keep, new = jnp.split(projected + matmul(h, weight.T) + bias, 4, axis=-1)
        p_admit, p_emit, p_keep = (0, 0, 0) if peepholes is None else jnp.split(peepholes[index], 3)
        c = jax.nn.sigmoid(keep + p_keep * c) * c + jax.nn.sigmoid(admit + p_admit * c) * jnp.tanh(new)
        return jax.nn.sigmoid(emit + p_emit * c) * jnp.tanh(c), c

    return _unroll(cell, (x, w, r, b, lengths), (initial_h, initial_c), direction, hidden_size, layout)
