"""The tensors of a TorchScript module, and the ONNX graph that they are translated into.

In PyTorch several tensors can be views of one block of memory, and writing through one changes them all. ONNX has only
values. So a `ScriptTensor` here is a `_Memory`, which names the graph's current value for that block, and an array of
places in it. NumPy's own slicing of that array gives the places of a view. Writing to a view makes a new value for the
whole block.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import MIB
from gkjax.policy.limits import MAX_FILE_BYTES, MAX_TENSOR_VALUES, bounded

_OPSET = 20
_HAS_RUN = "has_run"  # the state that tells the first step after a reset from later ones

TensorShape = tuple[int, ...]


class SizeMismatch(Unsupported):
    """Two sizes that must agree do not. This is how the width of the observation is found.

    Attributes:
        excess: By how much the size that was met is too large.
        is_remainder: Whether any multiple of some number would have done, so that `excess` is what was left over.
    """

    def __init__(self, message: str, excess: int = 0, is_remainder: bool = False) -> None:
        super().__init__(message)
        self.excess = excess
        self.is_remainder = is_remainder


def require_size(size: int, expected: int, what: str) -> None:
    """Raise a `SizeMismatch` unless two sizes are equal."""
    if size != expected:
        raise SizeMismatch(f"{what} takes {expected} values and is given another number", size - expected)


def broadcast_shape(*shapes: TensorShape) -> TensorShape:
    """Return the shape that tensors broadcast to, or raise a `SizeMismatch`."""
    rank = max(len(shape) for shape in shapes)
    padded = [(1,) * (rank - len(shape)) + shape for shape in shapes]
    result = []
    for sizes in zip(*padded):
        stretched = [size for size in sizes if size != 1] or [1]
        for size in stretched[1:]:
            require_size(size, stretched[0], "an element-wise operation")
        result.append(stretched[0])
    return tuple(result)


@dataclass(eq=False)
class _Memory:
    """A block of memory that tensors are views of."""

    name: str  # of the graph's value that it holds now
    shape: TensorShape
    stored: np.ndarray | None = None  # what it holds, for as long as that is known without running the graph
    is_constant: bool = False  # the translation has relied on `stored`, so it must never change


@dataclass(frozen=True, eq=False)
class ScriptTensor:
    """A tensor of the module: all of a block of memory, or a view of it.

    Attributes:
        memory: The block.
        places: For a view, the index of each of its elements in the flattened block.
    """

    memory: _Memory
    places: np.ndarray | None = None

    @property
    def shape(self) -> TensorShape:
        """The tensor's shape."""
        return self.memory.shape if self.places is None else self.places.shape

    @property
    def size(self) -> int:
        """The number of its elements."""
        return math.prod(self.shape)


@dataclass
class _Buffer:
    """A tensor that the file stores. It is a weight, unless `forward` changes it."""

    name: str
    values: np.ndarray
    tensor: ScriptTensor  # the one that the module holds in its place now

    @property
    def is_changed(self) -> bool:
        """Whether the module now holds other values than the file does."""
        return self.tensor.memory.name != self.name or self.tensor.places is not None


class GraphBuilder:
    """Collects the nodes and the weights of the ONNX graph, for an observation of one width.

    Attributes:
        obs: The observation, which is the graph's input.
        columns_read: How far into the observation the graph reads.
    """

    def __init__(self, obs_width: int) -> None:
        self.obs = ScriptTensor(_Memory("obs", bounded((1, obs_width), "the observation")))
        self.columns_read = 0
        self._nodes: list[onnx.NodeProto] = []
        self._constants: dict[str, np.ndarray] = {}
        self._buffers: dict[int, _Buffer] = {}  # by the id of the array in the pickle
        self._stored_bytes = 0
        self._places_made = 0

    def constant(self, values: Any, dtype: type = np.float32) -> ScriptTensor:
        """Add a tensor whose values are known, such as a number in the code."""
        array: np.ndarray = np.asarray(values, dtype)
        self._stored_bytes += array.nbytes
        if self._stored_bytes > MAX_FILE_BYTES:
            raise InvalidInput(f"its weights are over the {MAX_FILE_BYTES // MIB} MiB limit; export a smaller policy")
        name = f"stored_{len(self._constants)}"
        self._constants[name] = array
        return ScriptTensor(_Memory(name, array.shape, stored=array))

    def ints(self, *values: int) -> ScriptTensor:
        """Add a list of integers, such as axes or a shape."""
        return self.constant(values, np.int64)

    def buffer(self, values: np.ndarray) -> ScriptTensor:
        """Return the tensor that the module holds now for an array of the file."""
        if id(values) not in self._buffers:
            tensor = self.constant(values)
            tensor.memory.stored = values  # in its own type, which tells indices from a mask
            self._buffers[id(values)] = _Buffer(tensor.memory.name, values, tensor)
        return self._buffers[id(values)].tensor

    def replace_buffer(self, values: np.ndarray, tensor: ScriptTensor) -> None:
        """Make the module hold another tensor for an array of the file, as `self.history = ...` does."""
        old = self.buffer(values)
        require_size(tensor.size, old.size, "a buffer")
        if tensor.shape != old.shape:
            raise Unsupported("it changes the shape of a buffer")
        self._note_change(old.memory)
        self._buffers[id(values)].tensor = tensor

    def known_values(self, tensor: ScriptTensor) -> np.ndarray:
        """Return the values of a tensor that must not depend on the observation, such as a list of indices."""
        memory = tensor.memory
        if memory.stored is None:
            raise Unsupported("it takes indices or recurrent weights that are computed at run time")
        memory.is_constant = True
        return memory.stored if tensor.places is None else memory.stored.ravel()[tensor.places]

    def node_with_outputs(
        self, op: str, inputs: tuple[Any, ...], shapes: list[TensorShape], **attributes: Any
    ) -> list[ScriptTensor]:
        """Add a node, and return its outputs. An input is a tensor, a number, or None if it is left out."""
        input_names = [self._name_of(value) for value in inputs]
        outputs = [_Memory(f"{op}_{len(self._nodes)}_{index}", shape) for index, shape in enumerate(shapes)]
        self._nodes.append(helper.make_node(op, input_names, [output.name for output in outputs], **attributes))
        return [ScriptTensor(output) for output in outputs]

    def node(self, op: str, shape: TensorShape, *inputs: Any, **attributes: Any) -> ScriptTensor:
        """Add a node with one output of the given shape, and return that."""
        return self.node_with_outputs(op, inputs, [shape], **attributes)[0]

    def elementwise(self, op: str, *inputs: Any, **attributes: Any) -> ScriptTensor:
        """Add a node whose inputs broadcast against each other, and return its output."""
        shapes = [value.shape for value in inputs if isinstance(value, ScriptTensor)]
        return self.node(op, broadcast_shape(*shapes), *inputs, **attributes)

    def places_of(self, tensor: ScriptTensor) -> np.ndarray:
        """Return the index of each of a tensor's elements in its memory. Slice this, and give it to `view`."""
        if tensor.places is not None:
            return tensor.places
        self._count_places(tensor.size)
        return np.arange(tensor.size).reshape(tensor.shape)

    def view(self, tensor: ScriptTensor, places: Any) -> ScriptTensor:
        """Return a tensor that shares the memory of another."""
        self._count_places(np.size(places))
        return ScriptTensor(tensor.memory, np.asarray(places))

    def write(self, target: ScriptTensor, value: Any) -> None:
        """Overwrite a tensor in place, and so every tensor that shares those elements."""
        if not isinstance(value, ScriptTensor):
            value = self.constant(value)
        require_size(math.prod(broadcast_shape(target.shape, value.shape)), target.size, "a tensor that is written to")
        memory = target.memory
        size = math.prod(memory.shape)
        places = self.places_of(target).ravel()
        if value.shape == memory.shape and np.array_equal(places, np.arange(size)):
            written = value
        else:
            # The new block picks each element either from the old block or from the value, which follows it.
            self._count_places(size)
            shape = broadcast_shape(target.shape, value.shape)
            sources = np.arange(size)
            sources[places] = size + np.broadcast_to(np.arange(value.size).reshape(value.shape), shape).ravel()
            parts = (self._reshaped(ScriptTensor(memory), (size,)), self._reshaped(value, (value.size,)))
            both = self.node("Concat", (size + value.size,), *parts, axis=0)
            written = self.view(both, sources.reshape(memory.shape))
        name = self._name_of(written)
        self._note_change(memory)
        memory.name = name
        memory.stored = None

    def model(self, action: ScriptTensor) -> onnx.ModelProto:
        """Return the finished model. A buffer that `forward` has changed becomes recurrent state."""
        inputs = [_float_port("obs", self.obs.shape)]
        outputs = [self._output("actions", action)]
        states = [each for each in self._buffers.values() if each.is_changed]
        if len({id(each.tensor.memory) for each in self._buffers.values()}) < len(self._buffers):
            raise Unsupported("it makes two buffers share their memory")
        for state in states:
            if state.values.dtype.kind != "f":
                raise Unsupported("it changes a buffer that is not of floats")
            shape = state.values.shape or (1,)
            outputs.append(self._output(f"{state.name}_out", self._reshaped(state.tensor, shape)))

        body = self._nodes
        self._nodes = []
        for state in states:
            inputs.append(self._state_input(state))
        if any(state.values.any() for state in states):
            inputs.append(_float_port(f"{_HAS_RUN}_in", (1,)))
            outputs.append(_float_port(f"{_HAS_RUN}_out", (1,)))
            one = self.constant([1.0]).memory.name
            body.append(helper.make_node("Max", [f"{_HAS_RUN}_in", one], [f"{_HAS_RUN}_out"]))
        nodes = self._nodes + body

        used = {name for node in nodes for name in node.input}
        weights = [numpy_helper.from_array(values, name) for name, values in self._constants.items() if name in used]
        graph = helper.make_graph(nodes, "policy", inputs, outputs, weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", _OPSET)])

    def _state_input(self, state: _Buffer) -> onnx.ValueInfoProto:
        """Add the nodes that give a buffer its value at the start of a step, and return the input that they read.

        Recurrent state is zero at a reset. A buffer that starts from other values takes those until it has run once.
        """
        port = f"{state.name}_in"
        start = self._constants.pop(state.name)
        self._constants[f"{state.name}_start"] = start
        current = port
        if start.any():
            current = f"{state.name}_chosen"
            flag = f"{state.name}_{_HAS_RUN}"
            self._nodes.append(helper.make_node("Cast", [f"{_HAS_RUN}_in"], [flag], to=onnx.TensorProto.BOOL))
            self._nodes.append(helper.make_node("Where", [flag, port, f"{state.name}_start"], [current]))
        self._nodes.append(helper.make_node("Reshape", [current, self.ints(*start.shape).memory.name], [state.name]))
        return _float_port(port, start.shape or (1,))

    def _output(self, name: str, tensor: ScriptTensor) -> onnx.ValueInfoProto:
        source = self._name_of(tensor)
        self._nodes.append(helper.make_node("Identity", [source], [name]))
        return _float_port(name, tensor.shape)

    def _note_change(self, memory: _Memory) -> None:
        if memory.is_constant:
            raise Unsupported("it changes a tensor that it also takes as indices or as recurrent weights")

    def _count_places(self, count: int) -> None:
        self._places_made += count
        if self._places_made > MAX_TENSOR_VALUES:
            raise InvalidInput(f"its slices are over the limit of {MAX_TENSOR_VALUES:,} values; export a smaller one")

    def _reshaped(self, tensor: ScriptTensor, shape: TensorShape) -> ScriptTensor:
        return tensor if tensor.shape == shape else self.node("Reshape", shape, tensor, self.ints(*shape))

    def _name_of(self, value: Any) -> str:
        """Return the name of a value in the graph. For a view, add the nodes that pick it out of its memory."""
        if value is None:
            return ""
        tensor = value if isinstance(value, ScriptTensor) else self.constant(value)
        memory = tensor.memory
        size = math.prod(memory.shape)
        if memory.name == "obs":
            last_read = size - 1 if tensor.places is None else int(tensor.places.max(initial=0))
            self.columns_read = max(self.columns_read, last_read + 1)
        if tensor.places is None:
            return memory.name

        columns_read = self.columns_read  # the nodes below take the whole block, but use only these places
        self._count_places(tensor.size)
        places = tensor.places.ravel()
        first = int(places[0]) if len(places) else 0
        picked = ScriptTensor(memory)
        if not np.array_equal(places, np.arange(first, first + len(places))):
            picked = self.node("Gather", places.shape, self._reshaped(picked, (size,)), self.constant(places, np.int64))
        elif len(places) < size:
            ends = (self.ints(first), self.ints(first + len(places)))
            picked = self.node("Slice", places.shape, self._reshaped(picked, (size,)), *ends)
        name = self._reshaped(picked, tensor.shape).memory.name
        self.columns_read = columns_read
        return name


def _float_port(name: str, shape: TensorShape) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)
