"""PyTorch's own LSTM and GRU modules, as ONNX nodes."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.policy.torchscript.builder import Builder, Tensor

# Where PyTorch keeps each gate, in the order that ONNX lists them.
GATES = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2)}


def recur(graph: Builder, kind: str, field: Callable[[str], Any], x: Tensor, hx: Any = None) -> tuple[Tensor, Any]:
    """The module's `(output, state)`. `field` gives one of its attributes."""
    if field("bidirectional") or field("proj_size"):
        raise Unsupported(f"its {kind} is bidirectional or has a projection")
    if hx is None:
        raise Unsupported(f"its {kind} is given no state")

    def gates(*parts: np.ndarray) -> Tensor:
        blocks = [np.split(part, len(GATES[kind]))[gate] for part in parts for gate in GATES[kind]]
        return graph.store(np.concatenate(blocks)[None])

    def turned(values: Tensor) -> Tensor:
        return graph.node("Transpose", values, perm=[1, 0, 2]) if field("batch_first") else values

    weights, step = [tensor.stored for tensor in field("_flat_weights")], 4 if field("bias") else 2
    graph.takes(x, weights[0].shape[1])
    x, finals = turned(x), []
    for layer in range(len(weights) // step):
        into, across, *biases = weights[step * layer : step * (layer + 1)]
        own = [graph.node("Gather", state, graph.ints(layer)) for state in (hx if kind == "LSTM" else [hx])]
        inputs = (x, gates(into), gates(across), gates(*biases) if biases else None, None, *own)
        style = {"linear_before_reset": 1} if kind == "GRU" else {}
        y, *states = graph.nodes(kind, inputs, 1 + len(own), hidden_size=across.shape[1], **style)
        x = graph.node("Squeeze", y, graph.ints(1))
        finals.append(states)
    state = tuple(graph.node("Concat", *layers, axis=0) for layers in zip(*finals))
    return turned(x), state if kind == "LSTM" else state[0]
