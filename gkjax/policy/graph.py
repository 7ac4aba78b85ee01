"""An ONNX graph as a function of arrays: constants folded with NumPy, the rest left for JAX to trace."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

from gkjax.core.errors import GkjaxError, InvalidInput, Unsupported, errors_about
from gkjax.policy.limits import MAX_TOTAL_VALUES, bounded
from gkjax.policy.ops import OPS, Op
from gkjax.policy.ops.registry import Array
from gkjax.policy.supported import check_supported


@dataclass(frozen=True)
class Node:
    """An omitted input or output has the name ""."""

    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]

    @property
    def op(self) -> Op:
        return OPS[self.op_type]

    def __str__(self) -> str:
        return f"{self.op_type} node that makes {next(filter(None, self.outputs), 'nothing')}"


@dataclass(frozen=True)
class Graph:
    """`weights` are the float tensors that may be traced; `constants` must stay concrete."""

    nodes: tuple[Node, ...]
    constants: Mapping[str, np.ndarray]
    weights: Mapping[str, np.ndarray]
    outputs: tuple[str, ...]

    def __call__(self, weights: Mapping[str, Array], inputs: Mapping[str, Array]) -> list[Array]:
        values = _Values({**self.constants, **weights, **inputs})
        for node in self.nodes:
            values.run(node)
        return [values[name] for name in self.outputs]


class _Values(dict[str, Array]):
    """The tensors known so far, with a count of the values that running nodes has added."""

    made = 0

    def __missing__(self, name: str) -> Array:
        raise InvalidInput(f"{name} is used before anything makes it; export the policy again")

    def run(self, node: Node) -> None:
        with errors_about(node):
            results = _apply(node, [self[name] if name else None for name in node.inputs])
            for name, result in zip(node.outputs, results):
                bounded(result.shape)
                self[name] = result
                self.made += result.size
            if self.made > MAX_TOTAL_VALUES:
                raise InvalidInput(
                    f"the graph is over the limit of {MAX_TOTAL_VALUES:,} values; export a smaller policy"
                )


def build_graph(model: onnx.ModelProto) -> Graph:
    """Refuses any opset, operator or attribute that is not implemented."""
    opset = check_supported(model)
    known = _Values({tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer})
    nodes = []
    for node in [_node(proto, opset) for proto in model.graph.node]:
        if node.op.folds and all(name in known for name in node.inputs if name):
            known.run(node)
        else:
            nodes.append(_pretransposed(node, known))
    outputs = tuple(value.name for value in model.graph.output)
    used = {name for node in nodes for name in node.inputs if name}.union(outputs)
    static = _static_names(nodes)
    constants, weights = {}, {}
    for name, value in known.items():
        if name in used and value.dtype.kind == "f" and value.ndim and name not in static:
            with np.errstate(over="ignore"):
                weights[name] = np.ascontiguousarray(value, np.float32 if value.itemsize > 4 else value.dtype)
        elif name in used:
            constants[name] = value
    return Graph(tuple(nodes), constants, weights, outputs)


def _node(proto: onnx.NodeProto, opset: int) -> Node:
    node = Node(proto.op_type, tuple(proto.input), tuple(proto.output), {})
    context = {"opset": opset, "n_outputs": len(node.outputs)}
    with errors_about(node):
        if unknown := sorted({a.name for a in proto.attribute} - (node.op.keywords - context.keys())):
            raise Unsupported(f"unsupported attributes: {', '.join(unknown)}; export without them")
        attributes = {a.name: _attribute(a) for a in proto.attribute}
    return replace(node, attributes=attributes | {k: v for k, v in context.items() if k in node.op.keywords})


def _attribute(proto: AttributeProto) -> Any:
    match proto.type:
        case AttributeProto.INT:
            return proto.i
        case AttributeProto.INTS:
            return list(proto.ints)
        case AttributeProto.FLOAT:
            return proto.f
        case AttributeProto.FLOATS:
            return list(proto.floats)
        case AttributeProto.STRING:
            return proto.s.decode(errors="replace")
        case AttributeProto.STRINGS:
            return [text.decode(errors="replace") for text in proto.strings]
        case AttributeProto.TENSOR if proto.HasField("t"):
            return numpy_helper.to_array(proto.t)
    raise InvalidInput(f"attribute {proto.name} has the wrong type; export the policy again")


def _pretransposed(node: Node, known: _Values) -> Node:
    """Store a dense layer's matrix as (inputs, outputs), so that no call has to transpose it."""
    if node.op_type != "Gemm" or not node.attributes.get("transB") or len(node.inputs) < 2:
        return node
    a, b, *c = node.inputs
    if b not in known:
        return node
    known[f"{b}.T"] = known[b].T
    return replace(node, inputs=(a, f"{b}.T", *c), attributes={**node.attributes, "transB": 0})


def _static_names(nodes: list[Node]) -> set[str]:
    """The tensors whose values decide a shape, directly or through other nodes."""
    static: set[str] = set()
    for node in reversed(nodes):
        feeds_shape = not static.isdisjoint(node.outputs)
        for position, name in enumerate(node.inputs):
            if name and (position in node.op.static or (feeds_shape and position not in node.op.opaque)):
                static.add(name)
    return static


def _apply(node: Node, arguments: list[Array]) -> list[Array]:
    for position, argument in enumerate(arguments):
        if position in node.op.static and isinstance(argument, jax.Array):
            raise Unsupported(
                f"its input {node.inputs[position]} must be known at load but is computed at run time; "
                "export with fixed shapes"
            )
    try:
        with np.errstate(all="ignore"):
            result = node.op.function(*arguments, **node.attributes)
    except GkjaxError:
        raise
    except Exception as error:  # NumPy and JAX reject ill-formed operands with many exception types
        raise InvalidInput(f"its inputs do not fit ({str(error)[:200]}); export the policy again") from None
    results = result if isinstance(result, tuple) else (result,)
    return [value if isinstance(value, jax.Array) else np.asarray(value) for value in results]
