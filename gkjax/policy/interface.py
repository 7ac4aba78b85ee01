"""Which of a model's inputs and outputs are the observation, the action and the recurrent state."""

import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
import onnx
from onnx import helper

from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.policy.limits import bounded
from gkjax.policy.onnx_file import dtype_of

DIRECTION_WORDS = {"in", "input", "out", "output", "next", "new", "prev", "initial", "final", "updated"}
STATE_WORDS = {"h", "c", "hx", "cx", "hidden", "cell", "state", "states", "memory", "carry"}
STATE_WORDS |= {"rnn", "gru", "lstm", "recurrent"}
OBSERVATION_WORDS = {"obs", "observation", "observations"}
ACTION_WORDS = {"act", "action", "actions"}
_JOINED = "gkjax_obs"
RESHAPING_OPS = {"Identity", "Squeeze", "Unsqueeze", "Reshape", "Transpose", "Slice", "Split", "Concat"}


@dataclass(frozen=True)
class Port:
    """A graph input, with every symbolic dimension set to 1."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype


@dataclass(frozen=True)
class Interface:
    """`outputs` names the action, then the next value of each of `states`."""

    obs: Port
    states: tuple[Port, ...]
    outputs: tuple[str, ...]

    @property
    def obs_width(self) -> int:
        return int(np.prod(self.obs.shape))


def find_interface(graph: onnx.GraphProto) -> Interface:
    """Assign the roles, or refuse with the names when more than one reading is possible."""
    weights = {tensor.name for tensor in graph.initializer}
    inputs = [_port(value) for value in graph.input if value.name not in weights]
    if not inputs:
        raise InvalidInput("the model has no input; export it with the observation as its input")
    pairs = _pair_states(graph, inputs) if len(inputs) > 1 else {}
    rest = [port for port in inputs if port.name not in pairs]
    if len(rest) != 1:
        raise Unsupported(
            f"cannot tell which of the inputs {_listed(port.name for port in rest or inputs)} is the one "
            f"observation (outputs: {_listed(value.name for value in graph.output)}); export a single "
            "observation input named obs, and name each recurrent state X_in and X_out"
        )
    obs = rest[0]
    if len(obs.shape) > 1 and obs.shape[0] != 1:
        raise Unsupported(f"input {obs.name} has a fixed batch of {obs.shape[0]}; export with a batch of 1")
    action = _action([value.name for value in graph.output if value.name not in pairs.values()])
    states = tuple(port for port in inputs if port.name in pairs)
    return Interface(obs, states, (action, *(pairs[port.name] for port in states)))


def _join_inputs(graph: onnx.GraphProto, inputs: Mapping[str, int]) -> None:
    """One input in place of the named ones, which it holds side by side."""
    values, nodes, start = {value.name: value for value in graph.input}, [], 0
    for name, width in inputs.items():
        if name not in values:
            raise InvalidInput(f"it has no input for the group {name}, only {_listed(values)}; name each group as one")
        if (size := int(np.prod((port := _port(values[name])).shape))) != width:
            raise InvalidInput(
                f"its input {name} takes {size} values, and that group's terms give {width}; correct them"
            )
        places, start = np.arange(start, start + width, dtype=np.int64).reshape(port.shape), start + width
        index, part, kind = f"{_JOINED}/{name}/index", f"{_JOINED}/{name}", values[name].type.tensor_type.elem_type
        graph.initializer.append(onnx.numpy_helper.from_array(places, index))
        nodes += [
            helper.make_node("Gather", [_JOINED, index], [part]),
            helper.make_node("Cast", [part], [name], to=kind),
        ]
        graph.input.remove(values[name])
    graph.input.append(helper.make_tensor_value_info(_JOINED, onnx.TensorProto.FLOAT, [start]))
    for node in reversed(nodes):
        graph.node.insert(0, node)


def prepare(model: onnx.ModelProto, inputs: Mapping[str, int] | None = None) -> Interface:
    """Give the model one observation input, and only the outputs that a rollout needs."""
    if inputs:
        _join_inputs(model.graph, inputs)
    interface = find_interface(model.graph)
    prune(model.graph, interface.outputs)
    return interface


def prune(graph: onnx.GraphProto, outputs: tuple[str, ...]) -> None:
    """Drop the other outputs, such as a value head, and the nodes that only they need."""
    needed = set(outputs)
    for index in reversed(range(len(graph.node))):
        if needed.intersection(filter(None, graph.node[index].output)):
            needed.update(graph.node[index].input)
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
    return Port(value.name, bounded((max(dim.dim_value, 1) for dim in dims), f"input {value.name}"), dtype)


def _pair_states(graph: onnx.GraphProto, inputs: list[Port]) -> dict[str, str]:
    """State input to state output: by wiring, then by name, then by shape and order."""
    ports = [port for port in inputs if not OBSERVATION_WORDS.intersection(_words(port.name))]
    outputs = [value for value in graph.output if not ACTION_WORDS.intersection(_words(value.name))]
    producers = {name: node for node in graph.node for name in node.output}
    pairs: dict[str, str] = {}

    def free(port: Port) -> list[str]:
        return [value.name for value in outputs if value.name not in pairs.values() and _fits(value, port)]

    for port in ports:
        wired = [name for name in free(port) if _initial_state(name, producers) == port.name]
        if len(wired) == 1:
            pairs[port.name] = wired[0]
    for port in ports:
        named = [name for name in free(port) if _stem(name) and _stem(name) == _stem(port.name)]
        if port.name not in pairs and len(named) == 1:
            pairs[port.name] = named[0]
    # A matching shape alone is no evidence: a command input can match a velocity estimate.
    likely = [port for port in ports if len(port.shape) == 3 or STATE_WORDS.intersection(_words(port.name))]
    for shape in dict.fromkeys(port.shape for port in likely):
        group = [port for port in likely if port.shape == shape and port.name not in pairs]
        if group and len(group) == len(free(group[0])) and len(pairs) + len(group) < len(inputs):
            pairs.update(zip((port.name for port in group), free(group[0])))
    return pairs


def _initial_state(output: str, producers: dict[str, onnx.NodeProto]) -> str | None:
    """Where the recurrent node whose final state is `output` takes that state from."""
    name = _source(output, producers)
    node = producers.get(name)
    if node is None or node.op_type not in ("RNN", "GRU", "LSTM"):
        return None
    slot = list(node.output).index(name)  # Y, Y_h, Y_c; initial_h and initial_c are inputs 5 and 6
    return _source(node.input[4 + slot], producers) if 0 < slot < len(node.input) - 4 else None


def _source(name: str, producers: dict[str, onnx.NodeProto]) -> str:
    for _ in producers:  # bounded, because a damaged graph can have a cycle
        node = producers.get(name)
        if node is None or node.op_type not in RESHAPING_OPS or not node.input:
            break
        name = node.input[0]
    return name


def _fits(value: onnx.ValueInfoProto, port: Port) -> bool:
    tensor = value.type.tensor_type
    dims = [dim.dim_value for dim in tensor.shape.dim]
    same = len(dims) == len(port.shape) and all(dim <= 0 or dim == n for dim, n in zip(dims, port.shape))
    return same or not tensor.HasField("shape")


def _action(names: list[str]) -> str:
    named = [name for name in names if ACTION_WORDS.intersection(_words(name))]
    exact = [name for name in named if name.lower() in ACTION_WORDS]
    for candidates in (names, exact, named):
        if len(candidates) == 1:
            return candidates[0]
    raise Unsupported(
        f"cannot tell which output is the action (candidates: {_listed(names)}); name exactly one `actions`"
    )


def _words(name: str) -> list[str]:
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", name)]


def _stem(name: str) -> list[str]:
    """The name without in and out. Bare numbers are an exporter's counters and say nothing."""
    words = [word for word in _words(name) if word not in DIRECTION_WORDS]
    return [] if all(word.isdigit() for word in words) else words


def _listed(names: Iterable[str]) -> str:
    return ", ".join(names) or "none"


def stated_width(model: onnx.ModelProto, interface: Interface) -> int:
    """Of the action, or 0."""
    action = next(value for value in model.graph.output if value.name == interface.outputs[0])
    shape = [dim.dim_value for dim in action.type.tensor_type.shape.dim]
    return math.prod(max(size, 1) for size in shape) if shape and shape[-1] > 0 else 0


def with_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    try:
        return onnx.shape_inference.infer_shapes(model)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return model
