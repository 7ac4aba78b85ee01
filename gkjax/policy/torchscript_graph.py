"""The ONNX graph that a TorchScript module is translated into."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import MIB
from gkjax.policy.limits import MAX_FILE_BYTES

_OPSET = 20


@dataclass(eq=False)
class ScriptTensor:
    """A tensor of the module, as a value in the graph.

    Attributes:
        name: The graph's name for its current value. Writing to the tensor in place gives it another name.
        like_obs: Whether its last axis is as wide as the observation.
        viewed: Whether another tensor shares its memory.
        stored: The values that the file holds for it, if it is a weight or a buffer.
    """

    name: str
    like_obs: bool = False
    viewed: bool = False
    stored: np.ndarray | None = None


class GraphBuilder:
    """Collects the nodes and the weights of the ONNX graph.

    Attributes:
        obs: The observation, which is the graph's input.
    """

    def __init__(self) -> None:
        self.obs = ScriptTensor("obs", like_obs=True)
        self._obs_width: int | None = None
        self._nodes: list[onnx.NodeProto] = []
        self._stored: dict[str, tuple[ScriptTensor, np.ndarray]] = {}  # by the name that each began with
        self._used: set[str] = set()
        self._stored_bytes = 0

    def store(self, values: Any, dtype: type = np.float32) -> ScriptTensor:
        """Add a tensor whose values are known."""
        array: np.ndarray = np.asarray(values, dtype)
        self._stored_bytes += array.nbytes
        if self._stored_bytes > MAX_FILE_BYTES:
            raise InvalidInput(f"its weights are over the {MAX_FILE_BYTES // MIB} MiB limit; export a smaller policy")
        tensor = ScriptTensor(f"stored_{len(self._stored)}", stored=array)
        self._stored[tensor.name] = (tensor, array)
        return tensor

    def ints(self, *values: int) -> ScriptTensor:
        """Add a list of integers, such as axes or a shape."""
        return self.store(values, np.int64)

    def node_with_outputs(self, op: str, inputs: tuple[Any, ...], count: int, **attributes: Any) -> list[ScriptTensor]:
        """Add a node, and return its `count` outputs. An input is a tensor, a number, or None if it is left out."""
        input_names = [self._name_of(value) for value in inputs]
        output_names = [f"{op}_{len(self._nodes)}_{index}" for index in range(count)]
        self._nodes.append(helper.make_node(op, input_names, output_names, **attributes))
        self._used.update(input_names)
        return [ScriptTensor(name) for name in output_names]

    def node(self, op: str, *inputs: Any, **attributes: Any) -> ScriptTensor:
        """Add a node with one output, and return that."""
        return self.node_with_outputs(op, inputs, 1, **attributes)[0]

    def elementwise(self, op: str, *inputs: Any, **attributes: Any) -> ScriptTensor:
        """Add a node whose output is as wide as its inputs, and return that output."""
        result = self.node(op, *inputs, **attributes)
        result.like_obs = any(isinstance(value, ScriptTensor) and value.like_obs for value in inputs)
        return result

    def note_width(self, tensor: ScriptTensor, width: int) -> None:
        """Note the width that a layer takes. TorchScript stores no input shape, so this is how it is found."""
        if tensor.like_obs and self._obs_width is None:
            self._obs_width = width

    def model(self, action: ScriptTensor) -> onnx.ModelProto:
        """Return the finished model. A stored tensor that was written to becomes recurrent state."""
        if self._obs_width is None:
            raise Unsupported("no layer takes the whole observation, so its width is unknown")
        nodes = [*self._nodes, helper.make_node("Identity", [action.name], ["actions"])]
        inputs = [_float_port("obs", (1, self._obs_width))]
        outputs = [_float_port("actions", None)]
        weights = []
        for name, (tensor, values) in self._stored.items():
            was_written_to = tensor.name != name
            if was_written_to:
                if values.any() or not values.ndim:
                    raise Unsupported("it writes to a buffer that is not a recurrent state of zeros")
                inputs.append(_float_port(name, values.shape))
                outputs.append(_float_port(f"{name}_out", values.shape))
                nodes.append(helper.make_node("Identity", [tensor.name], [f"{name}_out"]))
            elif name in self._used:
                weights.append(numpy_helper.from_array(values, name))
        graph = helper.make_graph(nodes, "policy", inputs, outputs, weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)])

    def _name_of(self, value: Any) -> str:
        if value is None:
            return ""
        return value.name if isinstance(value, ScriptTensor) else self.store(value).name


def _float_port(name: str, shape: tuple[int, ...] | None) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
