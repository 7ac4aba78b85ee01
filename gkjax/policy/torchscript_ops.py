"""The PyTorch operators and recurrent modules that can be translated to ONNX nodes.

An operator is a function that takes the `GraphBuilder` and then PyTorch's own arguments.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.policy.torchscript_graph import GraphBuilder, ScriptTensor

# For each recurrent module, where PyTorch keeps each gate, in the order in which ONNX lists them.
GATE_ORDER = {"LSTM": (0, 3, 1, 2), "GRU": (1, 0, 2)}

_TO_THE_END = 2**63 - 1
_MAX_NORM_WIDTH = 2**20
_SOFTPLUS_THRESHOLD = 20  # above this PyTorch's softplus is linear, and float32 cannot tell the difference

# PyTorch calls these what ONNX does, in lower case.
_UNARY = ("Relu", "Tanh", "Sigmoid", "Selu", "Mish", "Sqrt", "Exp", "Abs", "Neg", "Reciprocal")
_BINARY = ("Add", "Sub", "Mul", "Div", "Pow")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")


def _linear(graph: GraphBuilder, x: ScriptTensor, weight: Any, bias: ScriptTensor | None = None) -> ScriptTensor:
    graph.note_width(x, weight.stored.shape[1])
    product = graph.node("MatMul", x, graph.node("Transpose", weight))
    return product if bias is None else graph.node("Add", product, bias)


def _layer_norm(
    graph: GraphBuilder,
    x: ScriptTensor,
    shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> ScriptTensor:
    (width,) = shape
    if weight is None:
        weight = graph.store([1.0] * min(width, _MAX_NORM_WIDTH))
    return graph.elementwise("LayerNormalization", x, weight, bias, epsilon=float(eps))


def _softplus(graph: GraphBuilder, x: ScriptTensor, beta: float = 1, threshold: float = 20) -> ScriptTensor:
    if threshold < _SOFTPLUS_THRESHOLD:
        raise Unsupported("it has a softplus with a threshold under 20")
    sharpened = graph.elementwise("Mul", x, beta)
    return graph.elementwise("Div", graph.elementwise("Softplus", sharpened), beta)


def _clamp(graph: GraphBuilder, x: ScriptTensor, min: Any = None, max: Any = None) -> ScriptTensor:
    return graph.elementwise("Clip", x, min, max)


def _dropout(graph: GraphBuilder, x: ScriptTensor, p: float, train: bool) -> ScriptTensor:
    if train and p:
        raise Unsupported("it was traced with dropout on")
    return x


def _change_rank(op: str, graph: GraphBuilder, x: ScriptTensor, dim: int) -> ScriptTensor:
    x.viewed = True
    result = graph.node(op, x, graph.ints(dim))
    return ScriptTensor(result.name, like_obs=x.like_obs and dim in (0, 1), viewed=True)


def _slice(
    graph: GraphBuilder, x: ScriptTensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> ScriptTensor:
    if start not in (None, 0) or end not in (None, _TO_THE_END) or step != 1:
        raise Unsupported("it takes a slice of a tensor")
    return x


def _unflatten(graph: GraphBuilder, x: ScriptTensor, dim: int, sizes: list[int]) -> ScriptTensor:
    if dim != -1:
        raise Unsupported("it unflattens an axis other than the last")
    x.viewed = True
    shape = graph.node("Concat", graph.node("Shape", x, end=-1), graph.ints(*sizes), axis=0)
    return ScriptTensor(graph.node("Reshape", x, shape).name, viewed=True)


def _select(graph: GraphBuilder, x: ScriptTensor, dim: int, index: int) -> ScriptTensor:
    x.viewed = True
    return ScriptTensor(graph.node("Gather", x, graph.store(index, int), axis=dim).name, viewed=True)


def _elementwise(op: str, input_count: int, graph: GraphBuilder, *inputs: Any) -> ScriptTensor:
    if len(inputs) != input_count or not any(isinstance(value, ScriptTensor) for value in inputs):
        raise TypeError(f"{op} takes {input_count} tensors")
    return graph.elementwise(op, *inputs)


def _test_of_constants(test: Callable[..., bool], graph: GraphBuilder, *values: Any) -> bool:
    if not all(isinstance(value, int | float | str) for value in values):
        raise Unsupported("it compares tensors")
    return test(*values)


_OPERATORS: dict[str, Callable[..., Any]] = {
    **{op.lower(): partial(_elementwise, op, 1) for op in _UNARY},
    **{op.lower(): partial(_elementwise, op, 2) for op in _BINARY},
    **{name: partial(_test_of_constants, getattr(operator, name)) for name in _COMPARISONS},
    "__not__": partial(_test_of_constants, operator.not_),
    "__is__": lambda graph, left, right: left is right,
    "__isnot__": lambda graph, left, right: left is not right,
    "linear": _linear,
    "layer_norm": _layer_norm,
    "elu": lambda graph, x, alpha=1.0: graph.elementwise("Elu", x, alpha=float(alpha)),
    "celu": lambda graph, x, alpha=1.0: graph.elementwise("Celu", x, alpha=float(alpha)),
    "leaky_relu": lambda graph, x, slope=0.01: graph.elementwise("LeakyRelu", x, alpha=float(slope)),
    "gelu": lambda graph, x, approximate="none": graph.elementwise("Gelu", x, approximate=approximate),
    "silu": lambda graph, x: graph.elementwise("Mul", x, graph.elementwise("Sigmoid", x)),
    "softplus": _softplus,
    "clamp": _clamp,
    "clip": _clamp,
    "hardtanh": lambda graph, x, low=-1.0, high=1.0: _clamp(graph, x, low, high),
    "cat": lambda graph, parts, dim=0: graph.node("Concat", *parts, axis=dim),
    "copy": lambda graph, target, source: graph.elementwise("Identity", source),
    "clone": lambda graph, x: graph.elementwise("Identity", x),
    "detach": lambda graph, x: x,
    "dropout": _dropout,
    "squeeze": partial(_change_rank, "Squeeze"),
    "unsqueeze": partial(_change_rank, "Unsqueeze"),
    "slice": _slice,
    "unflatten": _unflatten,
    "select": _select,
}


def call_operator(graph: GraphBuilder, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    """Translate the call `torch.NAME(...)`. A name that ends in one underscore writes to its first argument."""
    is_in_place = name.endswith("_") and not name.endswith("__")
    plain_name = name.removesuffix("_") if is_in_place else name
    if plain_name not in _OPERATORS:
        raise Unsupported(f"it uses torch.{name:.60}")
    result = _OPERATORS[plain_name](graph, *args, **keywords)
    if not is_in_place:
        return result
    target = args[0]
    if target.viewed:
        raise Unsupported(f"torch.{name} writes to memory that two tensors share")
    target.name = result.name
    return target


def _in_onnx_gate_order(graph: GraphBuilder, kind: str, *tensors: np.ndarray) -> ScriptTensor:
    """Store PyTorch's weights or biases one after another, each with its gates in ONNX's order."""
    blocks = []
    for tensor in tensors:
        gates = np.split(tensor, len(GATE_ORDER[kind]))
        blocks += [gates[index] for index in GATE_ORDER[kind]]
    return graph.store(np.concatenate(blocks)[None])


def call_recurrent(
    graph: GraphBuilder, kind: str, attribute: Callable[[str], Any], x: ScriptTensor, hx: Any = None
) -> tuple[ScriptTensor, Any]:
    """Translate a call of PyTorch's own LSTM or GRU module, and return its output and its next state.

    Args:
        graph: The graph.
        kind: "LSTM" or "GRU".
        attribute: Returns one of the module's attributes by name.
        x: The input sequence.
        hx: The state, with one row for each layer. That of an LSTM is a pair.
    """
    if attribute("bidirectional") or attribute("proj_size"):
        raise Unsupported(f"its {kind} is bidirectional or has a projection")
    if hx is None:
        raise Unsupported(f"its {kind} is given no state")
    states = hx if kind == "LSTM" else [hx]
    options = {"linear_before_reset": 1} if kind == "GRU" else {}
    weights = [tensor.stored for tensor in attribute("_flat_weights")]
    tensors_per_layer = 4 if attribute("bias") else 2
    graph.note_width(x, weights[0].shape[1])

    if attribute("batch_first"):
        x = graph.node("Transpose", x, perm=[1, 0, 2])
    final_states = []
    for layer in range(len(weights) // tensors_per_layer):
        on_input, on_state, *biases = weights[tensors_per_layer * layer : tensors_per_layer * (layer + 1)]
        layer_states = [graph.node("Gather", state, graph.ints(layer)) for state in states]
        inputs = (
            x,
            _in_onnx_gate_order(graph, kind, on_input),
            _in_onnx_gate_order(graph, kind, on_state),
            _in_onnx_gate_order(graph, kind, *biases) if biases else None,
            None,  # the lengths of the sequences
            *layer_states,
        )
        y, *finals = graph.node_with_outputs(kind, inputs, 1 + len(states), hidden_size=on_state.shape[1], **options)
        x = graph.node("Squeeze", y, graph.ints(1))  # the axis of the direction
        final_states.append(finals)

    next_states = tuple(graph.node("Concat", *layers, axis=0) for layers in zip(*final_states))
    if attribute("batch_first"):
        x = graph.node("Transpose", x, perm=[1, 0, 2])
    return x, next_states if kind == "LSTM" else next_states[0]
