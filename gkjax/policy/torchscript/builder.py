"""The ONNX graph that a TorchScript module is translated into."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import MIB
from gkjax.policy.limits import MAX_FILE_BYTES

OPSET = 20


@dataclass(eq=False)
class Tensor:
    """A value in the graph. Writing to it in place gives it another name."""

    name: str
    like_obs: bool = False  # its last axis is as wide as the observation
    viewed: bool = False  # another tensor shares its memory
    stored: np.ndarray | None = None  # what the file holds for it


class Builder:
    def __init__(self) -> None:
        self.obs = Tensor("obs", like_obs=True)
        self._width: int | None = None
        self._nodes: list[onnx.NodeProto] = []
        self._stored: dict[str, tuple[Tensor, np.ndarray]] = {}
        self._used: set[str] = set()
        self._bytes = 0

    def store(self, values: Any, dtype: type = np.float32) -> Tensor:
        array: np.ndarray = np.asarray(values, dtype)
        name = f"stored_{len(self._stored)}"
        self._bytes += array.nbytes
        if self._bytes > MAX_FILE_BYTES:
            raise InvalidInput(f"its weights are over the {MAX_FILE_BYTES // MIB} MiB limit; export a smaller policy")
        self._stored[name] = Tensor(name, stored=array), array
        return self._stored[name][0]

    def ints(self, *values: int) -> Tensor:
        return self.store(values, np.int64)

    def nodes(self, op: str, inputs: tuple[Any, ...], count: int, **attributes: Any) -> list[Tensor]:
        """The `count` outputs of a node. An input is a tensor, a number, or None where it is left out."""
        names = ["" if x is None else (x if isinstance(x, Tensor) else self.store(x)).name for x in inputs]
        outputs = [f"{op}_{len(self._nodes)}_{i}" for i in range(count)]
        self._nodes.append(helper.make_node(op, names, outputs, **attributes))
        self._used.update(names)
        return [Tensor(name) for name in outputs]

    def node(self, op: str, *inputs: Any, **attributes: Any) -> Tensor:
        return self.nodes(op, inputs, 1, **attributes)[0]

    def elementwise(self, op: str, *inputs: Any, **attributes: Any) -> Tensor:
        result = self.node(op, *inputs, **attributes)
        result.like_obs = any(isinstance(x, Tensor) and x.like_obs for x in inputs)
        return result

    def takes(self, x: Tensor, width: int) -> None:
        """TorchScript stores no input shape, so the first layer that reads the observation gives its width."""
        if x.like_obs and self._width is None:
            self._width = width

    def model(self, action: Tensor) -> onnx.ModelProto:
        """A stored tensor that was written to is recurrent state."""
        if self._width is None:
            raise Unsupported("no layer takes the whole observation, so its width is unknown")
        inputs: dict[str, Any] = {"obs": (1, self._width)}
        outputs: dict[str, tuple[str, Any]] = {"actions": (action.name, None)}
        weights = []
        for name, (tensor, values) in self._stored.items():
            if tensor.name == name:
                weights += [numpy_helper.from_array(values, name)] if name in self._used else []
            elif values.any() or not values.ndim:
                raise Unsupported("it writes to a buffer that is not a recurrent state of zeros")
            else:
                inputs[name], outputs[f"{name}_out"] = values.shape, (tensor.name, values.shape)
        ends = [helper.make_node("Identity", [source], [name]) for name, (source, _) in outputs.items()]
        ports = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape) for name, shape in side.items()]
            for side in (inputs, {name: shape for name, (_, shape) in outputs.items()})
        )
        graph = helper.make_graph([*self._nodes, *ends], "policy", next(ports), next(ports), weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)])
