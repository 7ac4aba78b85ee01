"""The PyTorch operators that can be translated. Each takes the builder, and then PyTorch's own arguments."""

import operator
from collections.abc import Callable
from typing import Any

from gkjax.core.errors import Unsupported
from gkjax.policy.torchscript.builder import Builder, Tensor

Operator = Callable[..., Any]
_TO_THE_END = 2**63 - 1


def _linear(graph: Builder, x: Tensor, weight: Any, bias: Tensor | None = None) -> Tensor:
    graph.takes(x, weight.stored.shape[1])
    product = graph.node("MatMul", x, graph.node("Transpose", weight))
    return product if bias is None else graph.node("Add", product, bias)


def _layer_norm(
    graph: Builder, x: Tensor, shape: Any, weight: Any = None, bias: Any = None, eps: float = 1e-5, _: bool = True
) -> Tensor:
    (width,) = shape
    weight = graph.store([1.0] * min(width, 2**20)) if weight is None else weight
    return graph.elementwise("LayerNormalization", x, weight, bias, epsilon=float(eps))


def _view(op: str) -> Operator:
    def view(graph: Builder, x: Tensor, dim: int) -> Tensor:
        x.viewed = True
        return Tensor(graph.node(op, x, graph.ints(dim)).name, x.like_obs and dim in (0, 1), viewed=True)

    return view


def _slice(_: Builder, x: Tensor, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Tensor:
    if start not in (None, 0) or end not in (None, _TO_THE_END) or step != 1:
        raise Unsupported("it takes a slice of a tensor")
    return x


def _unflatten(graph: Builder, x: Tensor, dim: int, sizes: list[int]) -> Tensor:
    if dim != -1:
        raise Unsupported("it unflattens an axis other than the last")
    x.viewed = True
    shape = graph.node("Concat", graph.node("Shape", x, end=-1), graph.ints(*sizes), axis=0)
    return Tensor(graph.node("Reshape", x, shape).name, viewed=True)


def _select(graph: Builder, x: Tensor, dim: int, index: int) -> Tensor:
    x.viewed = True
    return Tensor(graph.node("Gather", x, graph.store(index, int), axis=dim).name, viewed=True)


def _dropout(_: Builder, x: Tensor, p: float, train: bool) -> Tensor:
    if train and p:
        raise Unsupported("it was traced with dropout on")
    return x


def _plain(op: str, count: int = 1) -> Operator:
    def plain(graph: Builder, *inputs: Any) -> Tensor:
        if len(inputs) != count or not any(isinstance(x, Tensor) for x in inputs):
            raise TypeError(f"{op} takes {count} tensors")
        return graph.elementwise(op, *inputs)

    return plain


def _on_numbers(function: Callable[..., bool]) -> Operator:
    def test(_: Builder, *values: Any) -> bool:
        if not all(isinstance(value, int | float | str) for value in values):
            raise Unsupported("it compares tensors")
        return function(*values)

    return test


def _softplus(graph: Builder, x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    if threshold < 20:
        raise Unsupported("it has a softplus with a threshold under 20")
    return graph.elementwise("Div", graph.elementwise("Softplus", graph.elementwise("Mul", x, beta)), beta)


_UNARY = ("Relu", "Tanh", "Sigmoid", "Selu", "Mish", "Sqrt", "Exp", "Abs", "Neg", "Reciprocal")
_BINARY = ("Add", "Sub", "Mul", "Div", "Pow")

OPERATORS: dict[str, Operator] = {
    **{op.lower(): _plain(op) for op in _UNARY},
    **{op.lower(): _plain(op, 2) for op in _BINARY},
    **{name: _on_numbers(getattr(operator, name)) for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    "__not__": _on_numbers(operator.not_),
    "__is__": lambda _, a, b: a is b,
    "__isnot__": lambda _, a, b: a is not b,
    "linear": _linear,
    "layer_norm": _layer_norm,
    "elu": lambda g, x, alpha=1.0: g.elementwise("Elu", x, alpha=float(alpha)),
    "celu": lambda g, x, alpha=1.0: g.elementwise("Celu", x, alpha=float(alpha)),
    "leaky_relu": lambda g, x, slope=0.01: g.elementwise("LeakyRelu", x, alpha=float(slope)),
    "gelu": lambda g, x, approximate="none": g.elementwise("Gelu", x, approximate=approximate),
    "silu": lambda g, x: g.elementwise("Mul", x, g.elementwise("Sigmoid", x)),
    "softplus": _softplus,
    "clamp": lambda g, x, min=None, max=None: g.elementwise("Clip", x, min, max),
    "clip": lambda g, x, min=None, max=None: g.elementwise("Clip", x, min, max),
    "hardtanh": lambda g, x, low=-1.0, high=1.0: g.elementwise("Clip", x, low, high),
    "cat": lambda g, parts, dim=0: g.node("Concat", *parts, axis=dim),
    "copy": lambda g, _, source: g.elementwise("Identity", source),
    "clone": lambda g, x: g.elementwise("Identity", x),
    "detach": lambda _, x: x,
    "dropout": _dropout,
    "squeeze": _view("Squeeze"),
    "unsqueeze": _view("Unsqueeze"),
    "slice": _slice,
    "unflatten": _unflatten,
    "select": _select,
}


def apply(graph: Builder, name: str, args: list[Any], keywords: dict[str, Any]) -> Any:
    """`torch.NAME(...)`. A name that ends in one underscore writes to its first argument."""
    plain = name if name.endswith("__") else name.removesuffix("_")
    if plain not in OPERATORS:
        raise Unsupported(f"it uses torch.{name:.60}")
    result = OPERATORS[plain](graph, *args, **keywords)
    if plain == name:
        return result
    if args[0].viewed:
        raise Unsupported(f"torch.{name} writes to memory that two tensors share")
    args[0].name = result.name
    return args[0]
