"""The PyTorch operators that compute, translated to ONNX nodes.

An operator is a function that takes the `GraphBuilder` and then PyTorch's own arguments. `torchscript_views` has those
that only rearrange elements.
"""

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.core.schema import listed
from gkjax.policy.limits import bounded
from gkjax.policy.torchscript_graph import GraphBuilder, ScriptTensor, broadcast_shape, require_size
from gkjax.policy.torchscript_recurrent import call_traced_recurrent
from gkjax.policy.torchscript_views import VIEW_OPERATORS

_SOFTPLUS_THRESHOLD = 20  # above this PyTorch's softplus is linear, and float32 cannot tell the difference
_MAX_INTEGER = 2**63  # TorchScript's own

# PyTorch calls these what ONNX does, in lower case.
_UNARY = ("Relu", "Tanh", "Sigmoid", "Selu", "Mish", "Sqrt", "Exp", "Log", "Sin", "Cos", "Abs", "Neg", "Reciprocal")
_BINARY = ("Add", "Sub", "Mul", "Div", "Pow", "Min", "Max")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
# Code also computes with plain numbers, such as the sizes of tensors.
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "floordiv": operator.floordiv,
    "remainder": operator.mod,
    "neg": operator.neg,
    "__range_length": lambda start, stop, step: len(range(start, stop, step)),
    "__derive_index": lambda index, start, step: start + index * step,
}


def _matmul(graph: GraphBuilder, a: ScriptTensor, b: ScriptTensor) -> ScriptTensor:
    if len(b.shape) == 1:
        require_size(a.shape[-1], b.shape[0], "a matrix product")
        return graph.node("MatMul", a.shape[:-1], a, b)
    require_size(a.shape[-1], b.shape[-2], "a linear layer")
    batch = broadcast_shape(a.shape[:-2], b.shape[:-2])
    return graph.node("MatMul", (*batch, *a.shape[-2:-1], b.shape[-1]), a, b)


def _linear(graph: GraphBuilder, x: ScriptTensor, weight: ScriptTensor, bias: Any = None) -> ScriptTensor:
    product = _matmul(graph, x, graph.node("Transpose", weight.shape[::-1], weight))
    return product if bias is None else graph.elementwise("Add", product, bias)


def _addmm(graph: GraphBuilder, bias: Any, a: Any, b: Any, beta: float = 1, alpha: float = 1) -> ScriptTensor:
    if beta != 1 or alpha != 1:
        raise Unsupported("it uses torch.addmm with factors")
    return graph.elementwise("Add", _matmul(graph, a, b), bias)


def _conv1d(
    graph: GraphBuilder,
    x: ScriptTensor,
    weight: ScriptTensor,
    bias: Any = None,
    stride: Sequence[int] = (1,),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    groups: int = 1,
) -> ScriptTensor:
    batch, channels, length = x.shape
    out_channels, channels_per_group, kernel = weight.shape
    require_size(channels, channels_per_group * groups, "a convolution")
    steps = (length + 2 * padding[0] - dilation[0] * (kernel - 1) - 1) // stride[0] + 1
    options = {"strides": stride, "pads": [padding[0]] * 2, "dilations": dilation, "group": groups}
    return graph.node("Conv", (batch, out_channels, steps), x, weight, bias, **options)


def _traced_convolution(graph: GraphBuilder, *args: Any) -> ScriptTensor:
    """Tracing records a convolution with more arguments, of which those after `groups` only choose a kernel."""
    x, weight, bias, stride, padding, dilation, is_transposed, _, groups, *_ = args
    if is_transposed:
        raise Unsupported("it has a transposed convolution")
    return _conv1d(graph, x, weight, bias, stride, padding, dilation, groups)


def _layer_norm(
    graph: GraphBuilder,
    x: ScriptTensor,
    shape: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> ScriptTensor:
    (width,) = bounded(shape)
    require_size(x.shape[-1], width, "a layer norm")
    if weight is None:
        weight = graph.constant(np.ones(width))
    return graph.node("LayerNormalization", x.shape, x, weight, bias, epsilon=float(eps))


def _batch_norm(graph: GraphBuilder, x: ScriptTensor, *args: Any) -> ScriptTensor:
    weight, bias, mean, variance, is_training, _, eps, _ = args
    if is_training:
        raise Unsupported("its batch norm takes the statistics of the batch, as in training")
    require_size(x.shape[1], mean.size, "a batch norm")
    if weight is None:
        weight = graph.constant(np.ones(mean.size))
        bias = graph.constant(np.zeros(mean.size))
    return graph.node("BatchNormalization", x.shape, x, weight, bias, mean, variance, epsilon=float(eps))


def _reduce(op: str, graph: GraphBuilder, x: ScriptTensor, dim: Any = None, keepdim: bool = False) -> ScriptTensor:
    all_axes = range(len(x.shape))
    axes = list(all_axes) if dim in (None, []) else [all_axes[axis] for axis in listed(dim)]
    shape = [1 if axis in axes else size for axis, size in enumerate(x.shape) if keepdim or axis not in axes]
    return graph.node(op, tuple(shape), x, graph.ints(*axes), keepdims=int(keepdim))


def _norm(graph: GraphBuilder, x: ScriptTensor, p: Any = 2, dim: Any = None, keepdim: bool = False) -> ScriptTensor:
    if p not in (None, 1, 2):
        raise Unsupported(f"it takes the {p!s:.20}-norm of a tensor")
    return _reduce("ReduceL1" if p == 1 else "ReduceL2", graph, x, dim, keepdim)


def _softplus(graph: GraphBuilder, x: ScriptTensor, beta: float = 1, threshold: float = 20) -> ScriptTensor:
    if threshold < _SOFTPLUS_THRESHOLD:
        raise Unsupported("it has a softplus with a threshold under 20")
    sharpened = graph.elementwise("Mul", x, beta)
    return graph.elementwise("Div", graph.elementwise("Softplus", sharpened), beta)


def _clamp(graph: GraphBuilder, x: ScriptTensor, min: Any = None, max: Any = None) -> ScriptTensor:
    if not isinstance(min, ScriptTensor) and not isinstance(max, ScriptTensor):
        return graph.elementwise("Clip", x, min, max)
    if min is not None:  # ONNX's Clip takes only scalars for its bounds
        x = graph.elementwise("Max", x, min)
    return x if max is None else graph.elementwise("Min", x, max)


def _dropout(graph: GraphBuilder, x: ScriptTensor, p: float, train: bool) -> ScriptTensor:
    if train and p:
        raise Unsupported("it was traced with dropout on")
    return x


def _elementwise(op: str, input_count: int, graph: GraphBuilder, *inputs: Any) -> ScriptTensor:
    tensor_count = sum(isinstance(value, ScriptTensor) for value in inputs)
    needed = input_count if op in ("Min", "Max") else 1  # with a number, these two reduce over that axis
    if len(inputs) != input_count or tensor_count < needed:
        raise TypeError(f"{op} takes {input_count} tensors")
    return graph.elementwise(op, *inputs)


def _test_of_constants(test: Callable[..., bool], graph: GraphBuilder, *values: Any) -> bool:
    if not all(isinstance(value, int | float | str) for value in values):
        raise Unsupported("it compares tensors")
    return test(*values)


_OPERATORS: dict[str, Callable[..., Any]] = {
    **VIEW_OPERATORS,
    **{op.lower(): partial(_elementwise, op, 1) for op in _UNARY},
    **{op.lower(): partial(_elementwise, op, 2) for op in _BINARY},
    **{name: partial(_test_of_constants, getattr(operator, name)) for name in _COMPARISONS},
    "__not__": partial(_test_of_constants, operator.not_),
    "__is__": lambda graph, left, right: left is right,
    "__isnot__": lambda graph, left, right: left is not right,
    "minimum": partial(_elementwise, "Min", 2),
    "maximum": partial(_elementwise, "Max", 2),
    "rsub": lambda graph, x, other: graph.elementwise("Sub", other, x),
    "square": lambda graph, x: graph.elementwise("Mul", x, x),
    "rsqrt": lambda graph, x: graph.elementwise("Reciprocal", graph.elementwise("Sqrt", x)),
    "linear": _linear,
    "matmul": _matmul,
    "bmm": _matmul,
    "addmm": _addmm,
    "conv1d": _conv1d,
    "_convolution": _traced_convolution,
    "gru": partial(call_traced_recurrent, "GRU"),
    "lstm": partial(call_traced_recurrent, "LSTM"),
    "layer_norm": _layer_norm,
    "batch_norm": _batch_norm,
    "sum": partial(_reduce, "ReduceSum"),
    "mean": partial(_reduce, "ReduceMean"),
    "norm": _norm,
    "linalg_vector_norm": _norm,
    "softmax": lambda graph, x, dim: graph.elementwise("Softmax", x, axis=dim),
    "elu": lambda graph, x, alpha=1.0: graph.elementwise("Elu", x, alpha=float(alpha)),
    "celu": lambda graph, x, alpha=1.0: graph.elementwise("Celu", x, alpha=float(alpha)),
    "leaky_relu": lambda graph, x, slope=0.01: graph.elementwise("LeakyRelu", x, alpha=float(slope)),
    "gelu": lambda graph, x, approximate="none": graph.elementwise("Gelu", x, approximate=approximate),
    "silu": lambda graph, x: graph.elementwise("Mul", x, graph.elementwise("Sigmoid", x)),
    "softplus": _softplus,
    "clamp": _clamp,
    "clip": _clamp,
    "clamp_min": _clamp,
    "clamp_max": lambda graph, x, max: _clamp(graph, x, None, max),
    "hardtanh": lambda graph, x, low=-1.0, high=1.0: _clamp(graph, x, low, high),
    "dropout": _dropout,
}
# In place these would change a tensor's shape, and not its elements.
_NOT_IN_PLACE = ("squeeze", "unsqueeze", "t", "transpose")


def _compute_with_numbers(name: str, args: list[Any]) -> Any:
    result = _ON_NUMBERS[name](*args)
    if abs(result) > _MAX_INTEGER:
        raise Unsupported("its arithmetic on plain numbers overflows")
    return result


def call_operator(graph: GraphBuilder, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    """Translate the call `torch.NAME(...)`. A name that ends in one underscore writes to its first argument."""
    if name in _ON_NUMBERS and not keywords and all(isinstance(value, int | float) for value in args):
        return _compute_with_numbers(name, args)
    is_in_place = name.endswith("_") and not name.endswith("__")
    plain_name = name.removesuffix("_") if is_in_place else name
    if plain_name not in _OPERATORS or (is_in_place and plain_name in _NOT_IN_PLACE):
        raise Unsupported(f"it uses torch.{name:.60}")
    result = _OPERATORS[plain_name](graph, *args, **keywords)
    if not is_in_place:
        return result
    graph.write(args[0], result)
    return args[0]
