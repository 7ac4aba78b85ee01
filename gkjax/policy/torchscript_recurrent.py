"""PyTorch's own LSTM and GRU, translated to ONNX nodes. Scripting records the module, and tracing its operator."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.policy.torchscript_graph import GraphBuilder, ScriptTensor, TensorShape, require_size
from gkjax.policy.torchscript_views import VIEW_OPERATORS

# For each kind of layer, where PyTorch keeps each gate, in the order in which ONNX lists them.
GATE_ORDER = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2)}


def _in_onnx_gate_order(graph: GraphBuilder, kind: str, *tensors: ScriptTensor) -> ScriptTensor:
    """Store PyTorch's weights or biases one after another, each with its gates in ONNX's order."""
    blocks = []
    for tensor in tensors:
        gates = np.split(graph.known_values(tensor), len(GATE_ORDER[kind]))
        blocks += [gates[index] for index in GATE_ORDER[kind]]
    return graph.constant(np.concatenate(blocks)[None])


def _run_layers(
    graph: GraphBuilder,
    kind: str,
    x: ScriptTensor,
    states: Sequence[ScriptTensor],
    weights: Sequence[ScriptTensor],
    has_biases: bool,
    is_batch_first: bool,
) -> list[ScriptTensor]:
    """Return the output sequence, and then the next value of each of `states`, which have one row for each layer."""
    require_size(x.shape[-1], weights[0].shape[1], f"its {kind}")
    options = {"linear_before_reset": 1} if kind == "GRU" else {}
    tensors_per_layer = 4 if has_biases else 2
    if is_batch_first:
        x = VIEW_OPERATORS["transpose"](graph, x, 0, 1)
    steps, batch, _ = x.shape

    final_states = []
    for layer in range(len(weights) // tensors_per_layer):
        on_input, on_state, *biases = weights[tensors_per_layer * layer : tensors_per_layer * (layer + 1)]
        units = on_state.shape[1]
        inputs = (
            x,
            _in_onnx_gate_order(graph, kind, on_input),
            _in_onnx_gate_order(graph, kind, on_state),
            _in_onnx_gate_order(graph, kind, *biases) if biases else None,
            None,  # the lengths of the sequences
            *(VIEW_OPERATORS["narrow"](graph, state, 0, layer, 1) for state in states),
        )
        shapes: list[TensorShape] = [(steps, 1, batch, units), *[(1, batch, units)] * len(states)]
        y, *finals = graph.node_with_outputs(kind, inputs, shapes, hidden_size=units, **options)
        x = VIEW_OPERATORS["squeeze"](graph, y, 1)  # the axis of the direction
        final_states.append(finals)

    if is_batch_first:
        x = VIEW_OPERATORS["transpose"](graph, x, 0, 1)
    return [x, *(VIEW_OPERATORS["cat"](graph, layers) for layers in zip(*final_states))]


def call_recurrent_module(
    graph: GraphBuilder, kind: str, attribute: Callable[[str], Any], x: ScriptTensor, hx: Any = None
) -> list[Any]:
    """Translate a call of a scripted module, and return its output and its next state.

    Args:
        graph: The graph.
        kind: "LSTM" or "GRU".
        attribute: Returns one of the module's attributes by name.
        x: The input sequence.
        hx: The state, which for an LSTM is a pair. With None it starts from zeros, as when it reads a window of frames.
    """
    if attribute("bidirectional") or attribute("proj_size"):
        raise Unsupported(f"its {kind} is bidirectional or has a projection")
    is_batch_first = attribute("batch_first")
    if hx is None:
        batch = x.shape[0 if is_batch_first else 1]
        zeros = VIEW_OPERATORS["zeros"](graph, [attribute("num_layers"), batch, attribute("hidden_size")])
        hx = [zeros, zeros] if kind == "LSTM" else zeros
    states = hx if kind == "LSTM" else [hx]
    y, *finals = _run_layers(graph, kind, x, states, attribute("_flat_weights"), attribute("bias"), is_batch_first)
    return [y, finals if kind == "LSTM" else finals[0]]


def call_traced_recurrent(kind: str, graph: GraphBuilder, x: ScriptTensor, hx: Any, *args: Any) -> list[ScriptTensor]:
    """Translate `torch.lstm` or `torch.gru`, and return the output and then each part of the next state."""
    weights, has_biases, layer_count, _, _, is_bidirectional, is_batch_first = args
    if is_bidirectional or len(weights) != layer_count * (4 if has_biases else 2):
        raise Unsupported(f"its {kind} is bidirectional or has a projection")
    states = hx if kind == "LSTM" else [hx]
    return _run_layers(graph, kind, x, states, weights, has_biases, is_batch_first)
