"""An ONNX graph as a function of arrays.

Nodes whose inputs are all constants are computed at load with NumPy, which is called folding. Exporters write shape
arithmetic as such nodes, and JAX needs its results to be concrete. The other nodes are left for JAX to trace.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import jax
import numpy as np
import onnx
from onnx import AttributeProto, numpy_helper

from gkjax.core import Array
from gkjax.core.errors import GkjaxError, InvalidInput, Unsupported, errors_about
from gkjax.policy.limits import MAX_TOTAL_VALUES, bounded, check_supported
from gkjax.policy.ops import OPS, OnnxOperator


@dataclass(frozen=True)
class _Node:
    """One use of an operator. An input or output that is left out has the name ""."""

    op_type: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, Any]

    @property
    def operator(self) -> OnnxOperator:
        """The implementation of its operator."""
        return OPS[self.op_type]

    def __str__(self) -> str:
        first_output = next((name for name in self.outputs if name), "nothing")
        return f"{self.op_type} node that makes {first_output}"


class _Tensors(dict[str, Array]):
    """The tensors that are known so far, by name."""

    values_made = 0  # by all the nodes that have run

    def __missing__(self, name: str) -> Array:
        raise InvalidInput(f"{name} is used before anything makes it; export the policy again")

    def run(self, node: _Node) -> None:
        """Compute a node, and add its outputs."""
        with errors_about(node):
            arguments = [self[name] if name else None for name in node.inputs]
            for name, result in zip(node.outputs, _apply(node, arguments)):
                bounded(result.shape)
                self[name] = result
                self.values_made += result.size
            if self.values_made > MAX_TOTAL_VALUES:
                raise InvalidInput(
                    f"the graph is over the limit of {MAX_TOTAL_VALUES:,} values; export a smaller policy"
                )


@dataclass(frozen=True)
class OnnxGraph:
    """A graph whose constants are folded. Call it with its weights and its inputs to get its outputs.

    Attributes:
        nodes: The nodes that depend on an input, in the order in which they run.
        constants: The tensors that must stay concrete, such as shapes and indices.
        weights: The float tensors, which JAX may trace.
        outputs: The names of the outputs.
    """

    nodes: tuple[_Node, ...]
    constants: Mapping[str, np.ndarray]
    weights: Mapping[str, np.ndarray]
    outputs: tuple[str, ...]

    def __call__(self, weights: Mapping[str, Array], inputs: Mapping[str, Array]) -> list[Array]:
        """Return the value of each of `outputs`."""
        tensors = _Tensors({**self.constants, **weights, **inputs})
        for node in self.nodes:
            tensors.run(node)
        return [tensors[name] for name in self.outputs]


def build_graph(model: onnx.ModelProto) -> OnnxGraph:
    """Turn a model into a function. Any opset, operator or attribute that is not implemented is refused."""
    opset = check_supported(model)
    known = _Tensors({tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer})
    all_nodes = [_read_node(proto, opset) for proto in model.graph.node]
    nodes = []
    for node in all_nodes:
        if node.operator.folds and all(name in known for name in node.inputs if name):
            known.run(node)
        else:
            nodes.append(_with_matrix_transposed(node, known))

    outputs = tuple(value.name for value in model.graph.output)
    used = set(outputs)
    for node in nodes:
        used.update(name for name in node.inputs if name)
    static = _names_that_decide_shapes(nodes)
    constants = {}
    weights = {}
    for name, value in known.items():
        if name not in used:
            continue
        if value.dtype.kind == "f" and value.ndim and name not in static:
            with np.errstate(over="ignore"):
                weights[name] = np.ascontiguousarray(value, np.float32 if value.itemsize > 4 else value.dtype)
        else:
            constants[name] = value
    return OnnxGraph(tuple(nodes), constants, weights, outputs)


def _read_node(proto: onnx.NodeProto, opset: int) -> _Node:
    node = _Node(proto.op_type, tuple(proto.input), tuple(proto.output), {})
    keywords = node.operator.keywords
    facts = {"opset": opset, "n_outputs": len(node.outputs)}  # an operator may ask for these as if they were attributes
    with errors_about(node):
        unknown = sorted({attribute.name for attribute in proto.attribute} - (keywords - facts.keys()))
        if unknown:
            raise Unsupported(f"unsupported attributes: {', '.join(unknown)}; export without them")
        attributes = {attribute.name: _attribute_value(attribute) for attribute in proto.attribute}
    attributes |= {name: value for name, value in facts.items() if name in keywords}
    return replace(node, attributes=attributes)


def _attribute_value(proto: AttributeProto) -> Any:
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


def _with_matrix_transposed(node: _Node, known: _Tensors) -> _Node:
    """Store a dense layer's matrix as (inputs, outputs), so that no call has to transpose it."""
    if node.op_type != "Gemm" or not node.attributes.get("transB") or len(node.inputs) < 2:
        return node
    features, matrix, *bias = node.inputs
    if matrix not in known:
        return node
    transposed = f"{matrix}.T"
    known[transposed] = known[matrix].T
    return replace(node, inputs=(features, transposed, *bias), attributes={**node.attributes, "transB": 0})


def _names_that_decide_shapes(nodes: list[_Node]) -> set[str]:
    """Return the tensors whose values decide a shape, directly or through other nodes."""
    static: set[str] = set()
    for node in reversed(nodes):
        feeds_a_shape = not static.isdisjoint(node.outputs)
        for position, name in enumerate(node.inputs):
            is_read = position not in node.operator.opaque
            if name and (position in node.operator.static or (feeds_a_shape and is_read)):
                static.add(name)
    return static


def _apply(node: _Node, arguments: list[Array]) -> list[Array]:
    for position, argument in enumerate(arguments):
        if position in node.operator.static and isinstance(argument, jax.Array):
            raise Unsupported(
                f"its input {node.inputs[position]} must be known at load but is computed at run time; "
                "export with fixed shapes"
            )
    try:
        with np.errstate(all="ignore"):
            result = node.operator.function(*arguments, **node.attributes)
    except GkjaxError:
        raise
    except Exception as error:  # NumPy and JAX reject ill-formed operands with many types of exception
        raise InvalidInput(f"its inputs do not fit ({str(error)[:200]}); export the policy again") from None
    results = result if isinstance(result, tuple) else (result,)
    return [value if isinstance(value, jax.Array) else np.asarray(value) for value in results]
