"""Finding which of a model's inputs and outputs are the observation, the action and the recurrent state.

Exporters name these freely. A recurrent state is an extra input with a matching output, and the pairs are found by how
they are wired, then by their names, and last by their shapes. Where more than one reading is left, the model is
refused.
"""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.policy.limits import bounded
from gkjax.policy.onnx_file import dtype_of

_OBSERVATION_WORDS = {"obs", "observation", "observations"}
_ACTION_WORDS = {"act", "action", "actions"}
_STATE_WORDS = {
    *("h", "c", "hx", "cx", "hidden", "cell", "state", "states"),
    *("memory", "carry", "rnn", "gru", "lstm", "recurrent"),
}
_DIRECTION_WORDS = {"in", "input", "out", "output", "next", "new", "prev", "initial", "final", "updated"}

_RECURRENT_OPS = ("RNN", "GRU", "LSTM")
# Such a node's outputs are Y, Y_h and Y_c. The first values of Y_h and Y_c are its inputs 5 and 6.
_STATE_INPUT_OFFSET = 4
_RESHAPING_OPS = {"Identity", "Squeeze", "Unsqueeze", "Reshape", "Transpose", "Slice", "Split", "Concat"}
CLIP_INPUT = "time_step"  # an export that holds its own motion clip takes the frame to play
_JOINED_INPUT = "gkjax_obs"


@dataclass(frozen=True)
class Port:
    """An input of a graph. In its shape, every symbolic dimension is set to 1."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def size(self) -> int:
        """The number of values that it takes."""
        return math.prod(self.shape)


@dataclass(frozen=True)
class Interface:
    """The roles of a model's inputs and outputs.

    Attributes:
        obs: The observation.
        states: The inputs that hold recurrent state.
        outputs: The name of the action, and then that of the next value of each of `states`.
    """

    obs: Port
    states: tuple[Port, ...]
    outputs: tuple[str, ...]

    @property
    def obs_width(self) -> int:
        """The number of values in an observation."""
        return self.obs.size


def prepare(model: onnx.ModelProto, inputs: Mapping[str, int] | None = None) -> Interface:
    """Change a model so that it has one observation input and only the outputs that a rollout needs.

    Args:
        model: The model, which is changed in place.
        inputs: The name and the width of each observation input, if there are several to join.
    """
    _drop_clip(model.graph)
    if inputs:
        _join_inputs(model.graph, inputs)
    interface = find_interface(model.graph)
    _prune(model.graph, interface.outputs)
    return interface


def find_interface(graph: onnx.GraphProto) -> Interface:
    """Assign the roles, or refuse with the names if more than one reading is possible."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [_port(value) for value in graph.input if value.name not in weights]
    if not inputs:
        raise InvalidInput("the model has no input; export it with the observation as its input")
    pairs = _pair_states(graph, inputs) if len(inputs) > 1 else {}
    unpaired = [port for port in inputs if port.name not in pairs]
    if len(unpaired) != 1:
        raise Unsupported(
            f"cannot tell which of the inputs {_listed(port.name for port in unpaired or inputs)} is the one "
            f"observation (outputs: {_listed(value.name for value in graph.output)}); export a single "
            "observation input named obs, and name each recurrent state X_in and X_out"
        )
    obs = unpaired[0]
    if len(obs.shape) > 1 and obs.shape[0] != 1:
        raise Unsupported(f"input {obs.name} has a fixed batch of {obs.shape[0]}; export with a batch of 1")
    action = _action_name([value.name for value in graph.output if value.name not in pairs.values()])
    states = tuple(port for port in inputs if port.name in pairs)
    return Interface(obs, states, (action, *(pairs[port.name] for port in states)))


def action_width(model: onnx.ModelProto, interface: Interface) -> int | None:
    """Return the action's width as the model states it or as ONNX infers it, or None if neither gives it."""
    width = _stated_width(model, interface.outputs[0])
    if width is not None:
        return width
    try:
        return _stated_width(onnx.shape_inference.infer_shapes(model), interface.outputs[0])
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return None


def _stated_width(model: onnx.ModelProto, output: str) -> int | None:
    value = next(value for value in model.graph.output if value.name == output)
    shape = [dim.dim_value for dim in value.type.tensor_type.shape.dim]
    if not shape or shape[-1] <= 0:
        return None
    return math.prod(max(size, 1) for size in shape)


def _join_inputs(graph: onnx.GraphProto, inputs: Mapping[str, int]) -> None:
    """Replace the named inputs by one that holds them side by side, with nodes that take it apart again."""
    values = {value.name: value for value in graph.input}
    nodes = []
    start = 0
    for name, width in inputs.items():
        if name not in values:
            raise InvalidInput(f"it has no input for the group {name}, only {_listed(values)}; name each group as one")
        port = _port(values[name])
        if port.size != width:
            raise InvalidInput(
                f"its input {name} takes {port.size} values, and that group's terms give {width}; correct them"
            )
        part = f"{_JOINED_INPUT}/{name}"
        columns = np.arange(start, start + width, dtype=np.int64).reshape(port.shape)
        graph.initializer.append(numpy_helper.from_array(columns, f"{part}/index"))
        nodes.append(helper.make_node("Gather", [_JOINED_INPUT, f"{part}/index"], [part]))
        nodes.append(helper.make_node("Cast", [part], [name], to=values[name].type.tensor_type.elem_type))
        graph.input.remove(values[name])
        start += width
    graph.input.append(helper.make_tensor_value_info(_JOINED_INPUT, onnx.TensorProto.FLOAT, [start]))
    for node in reversed(nodes):
        graph.node.insert(0, node)


def _drop_clip(graph: onnx.GraphProto) -> None:
    """Remove the input that picks a frame of a motion tracker's clip, and the outputs that give that frame."""
    frame = next((value for value in graph.input if value.name == CLIP_INPUT), None)
    if frame is None or len(graph.input) == 1:
        return
    played = {CLIP_INPUT}
    for node in graph.node:
        if played.intersection(node.input):
            played.update(node.output)
    if any(_has_word(value.name, _ACTION_WORDS) for value in graph.output if value.name in played):
        raise Unsupported(
            f"its action depends on its input {CLIP_INPUT}; export it so that the clip reaches the network only "
            "through the observation"
        )
    _prune(graph, tuple(value.name for value in graph.output if value.name not in played))
    graph.input.remove(frame)


def _prune(graph: onnx.GraphProto, outputs: tuple[str, ...]) -> None:
    """Drop the other outputs, such as a value head, and the nodes that only they need."""
    needed = set(outputs)
    for index in reversed(range(len(graph.node))):
        node = graph.node[index]
        if any(name and name in needed for name in node.output):
            needed.update(node.input)
        else:
            del graph.node[index]
    for index in reversed(range(len(graph.output))):
        if graph.output[index].name not in outputs:
            del graph.output[index]


def _port(value: onnx.ValueInfoProto) -> Port:
    tensor = value.type.tensor_type
    dims = tensor.shape.dim
    if not dims or dims[-1].dim_value <= 0:
        raise Unsupported(f"input {value.name} has no fixed width; export it as a tensor of shape (1, width)")
    dtype = dtype_of(tensor.elem_type)
    if dtype not in (np.float32, np.float64):
        raise Unsupported(f"input {value.name} is {dtype}; export the policy with float32 inputs")
    shape = bounded((max(dim.dim_value, 1) for dim in dims), f"input {value.name}")
    return Port(value.name, shape, dtype)


def _pair_states(graph: onnx.GraphProto, inputs: list[Port]) -> dict[str, str]:
    """Return the output that holds the next value of each input that is recurrent state."""
    ports = [port for port in inputs if not _has_word(port.name, _OBSERVATION_WORDS)]
    outputs = [value for value in graph.output if not _has_word(value.name, _ACTION_WORDS)]
    producers = {name: node for node in graph.node for name in node.output}
    pairs: dict[str, str] = {}

    def candidates(port: Port) -> list[str]:
        return [value.name for value in outputs if value.name not in pairs.values() and _fits(value, port)]

    for port in ports:
        wired = [name for name in candidates(port) if _initial_state_of(name, producers) == port.name]
        if len(wired) == 1:
            pairs[port.name] = wired[0]

    for port in ports:
        stem = _stem(port.name)
        alike = [name for name in candidates(port) if stem and _stem(name) == stem]
        if port.name not in pairs and len(alike) == 1:
            pairs[port.name] = alike[0]

    # A matching shape alone is no evidence, since a command input can match a velocity estimate. So the input must also
    # look like state, and one input must be left for the observation.
    likely = [port for port in ports if len(port.shape) == 3 or _has_word(port.name, _STATE_WORDS)]
    for shape in dict.fromkeys(port.shape for port in likely):
        group = [port for port in likely if port.shape == shape and port.name not in pairs]
        if not group or len(pairs) + len(group) >= len(inputs):
            continue
        matching = candidates(group[0])
        if len(matching) == len(group):
            pairs.update(zip([port.name for port in group], matching))
    return pairs


def _initial_state_of(output: str, producers: dict[str, onnx.NodeProto]) -> str | None:
    """If `output` is the final state of a recurrent node, return the tensor from which that state starts."""
    name = _before_reshaping(output, producers)
    node = producers.get(name)
    if node is None or node.op_type not in _RECURRENT_OPS:
        return None
    position = list(node.output).index(name)
    if position == 0 or position + _STATE_INPUT_OFFSET >= len(node.input):
        return None
    return _before_reshaping(node.input[position + _STATE_INPUT_OFFSET], producers)


def _before_reshaping(name: str, producers: dict[str, onnx.NodeProto]) -> str:
    """Follow a tensor back through the nodes that only rearrange it."""
    for _ in producers:  # the loop is bounded, since a damaged graph can have a cycle
        node = producers.get(name)
        if node is None or node.op_type not in _RESHAPING_OPS or not node.input:
            break
        name = node.input[0]
    return name


def _fits(output: onnx.ValueInfoProto, port: Port) -> bool:
    """Return whether an output may have an input's shape. What the output does not state fits anything."""
    tensor = output.type.tensor_type
    if not tensor.HasField("shape"):
        return True
    dims = [dim.dim_value for dim in tensor.shape.dim]
    return len(dims) == len(port.shape) and all(dim <= 0 or dim == size for dim, size in zip(dims, port.shape))


def _action_name(names: list[str]) -> str:
    with_the_word = [name for name in names if _has_word(name, _ACTION_WORDS)]
    exactly_the_word = [name for name in with_the_word if name.lower() in _ACTION_WORDS]
    for candidates in (names, exactly_the_word, with_the_word):
        if len(candidates) == 1:
            return candidates[0]
    raise Unsupported(
        f"cannot tell which output is the action (candidates: {_listed(names)}); name exactly one `actions`"
    )


def _words(name: str) -> list[str]:
    """Split a name in snake case or camel case into lower-case words and numbers."""
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _has_word(name: str, words: set[str]) -> bool:
    return not words.isdisjoint(_words(name))


def _stem(name: str) -> list[str]:
    """Return a name's words without those such as `in` and `out`. Numbers alone are an exporter's counters."""
    words = [word for word in _words(name) if word not in _DIRECTION_WORDS]
    return [] if all(word.isdigit() for word in words) else words


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"
