"""RNN, GRU and LSTM layers with their standard activations.

The parameters have the standard's names. `x` is the input sequence, `w` holds the weights on the input, `r` those on
the state, and `b` both biases. The first axis of `w`, `r` and `b` is the direction.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core import Array
from gkjax.core.errors import Unsupported
from gkjax.policy.ops.layers import matmul
from gkjax.policy.ops.registry import op, require

_State = tuple[Array, ...]  # the hidden state, and for an LSTM also the cell state
# A cell takes the direction's index, one step's input after `w` and its bias, `r`, the bias of `r`, and the state. It
# returns the next state.
_Cell = Callable[[int, Array, Array, Array, _State], _State]

_recurrent = partial(op, static=(4,), folds=False)


def _unroll(
    cell: _Cell,
    inputs: tuple[Array, ...],
    initial: _State,
    direction: str,
    hidden_size: int | None,
    layout: int,
) -> _State:
    """Run a cell over the sequence in each direction, and return the outputs Y, Y_h and, for an LSTM, Y_c."""
    x, w, r, b, lengths = inputs
    require("direction", direction, "forward", "reverse", "bidirectional")
    require("hidden_size", hidden_size, None, r.shape[-1])
    require("layout", layout, 0, 1)
    is_batch_first = layout == 1
    if is_batch_first:
        x = x.swapaxes(0, 1)
        initial = tuple(None if state is None else state.swapaxes(0, 1) for state in initial)
    if lengths is not None and np.any(lengths != len(x)):
        raise Unsupported("sequence_lens shorter than the input is not supported; export without it")
    zeros = jnp.zeros((len(w), x.shape[1], r.shape[-1]), jnp.result_type(x))
    if b is None:
        b = jnp.zeros((len(w), 2 * w.shape[1]), zeros.dtype)

    def run_direction(index: int) -> _State:
        w_bias, r_bias = jnp.split(b[index], 2)

        def step(state: _State, projected: Array) -> tuple[_State, Array]:
            state = cell(index, projected, r[index], r_bias, state)
            return state, state[0]

        start = tuple(jnp.asarray(zeros if state is None else state)[index] for state in initial)
        is_backwards = direction == "reverse" or index == 1
        final, y = jax.lax.scan(step, start, matmul(x, w[index].T) + w_bias, reverse=is_backwards)
        return y, *final

    direction_count = 2 if direction == "bidirectional" else 1
    by_direction = [run_direction(index) for index in range(direction_count)]
    y, *finals = (jnp.stack(output) for output in zip(*by_direction))
    if is_batch_first:
        return y.transpose(2, 1, 0, 3), *(final.swapaxes(0, 1) for final in finals)
    return y.swapaxes(0, 1), *finals


@_recurrent("RNN")
def _rnn(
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
) -> _State:
    require("activations", activations, None, ["Tanh"] * len(w), ["Relu"] * len(w))
    activate: Callable[[Array], Array] = jax.nn.relu if activations and "Relu" in activations else jnp.tanh

    def cell(index: int, projected: Array, weight: Array, bias: Array, state: _State) -> _State:
        return (activate(projected + matmul(state[0], weight.T) + bias),)

    return _unroll(cell, (x, w, r, b, lengths), (initial_h,), direction, hidden_size, layout)


@_recurrent("GRU")
def _gru(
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
) -> _State:
    require("activations", activations, None, ["Sigmoid", "Tanh"] * len(w))

    def cell(index: int, projected: Array, weight: Array, bias: Array, state: _State) -> _State:
        (h,) = state
        size = h.shape[-1]
        x_update, x_reset, x_new = jnp.split(projected, 3, axis=-1)
        h_update, h_reset, h_new = jnp.split(matmul(h, weight.T) + bias, 3, axis=-1)
        update = jax.nn.sigmoid(x_update + h_update)
        reset = jax.nn.sigmoid(x_reset + h_reset)
        recalled = reset * h_new if linear_before_reset else matmul(reset * h, weight[-size:].T) + bias[-size:]
        return ((1 - update) * jnp.tanh(x_new + recalled) + update * h,)

    return _unroll(cell, (x, w, r, b, lengths), (initial_h,), direction, hidden_size, layout)


@_recurrent("LSTM")
def _lstm(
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
) -> _State:
    require("activations", activations, None, ["Sigmoid", "Tanh", "Tanh"] * len(w))
    require("input_forget", input_forget, 0)

    def cell(index: int, projected: Array, weight: Array, bias: Array, state: _State) -> _State:
        h, c = state
        to_input, to_output, to_forget, to_cell = jnp.split(projected + matmul(h, weight.T) + bias, 4, axis=-1)
        peep_input, peep_output, peep_forget = (0, 0, 0) if peepholes is None else jnp.split(peepholes[index], 3)
        kept = jax.nn.sigmoid(to_forget + peep_forget * c) * c
        added = jax.nn.sigmoid(to_input + peep_input * c) * jnp.tanh(to_cell)
        c = kept + added
        return jax.nn.sigmoid(to_output + peep_output * c) * jnp.tanh(c), c

    return _unroll(cell, (x, w, r, b, lengths), (initial_h, initial_c), direction, hidden_size, layout)
