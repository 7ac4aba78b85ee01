"""Opening a policy that may come in two files: an encoder, and an actor that takes the encoder's output.

The encoder usually turns a history of observations into a few values, called the latent. The two are joined into one
ONNX model, so nothing after this module knows that there were two. The contract's groups of terms say what goes where:

    latent = encoder(group `encoder`)
    action = actor(group `before_latent`, latent, group `after_latent`)

Either of the actor's groups may be absent. With no groups at all, the encoder takes the whole observation and the actor
takes only the latent. A contract with the group `encoder` needs no `encoder=` if encoder.onnx lies beside the policy.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx import compose, helper, numpy_helper, version_converter

from gkjax.core.errors import InvalidInput, Unsupported, errors_about
from gkjax.core.files import PathLike
from gkjax.policy.interface import Interface, Port, action_width, prepare
from gkjax.policy.limits import check_supported
from gkjax.policy.onnx_file import read_model

ENCODER_GROUP = "encoder"
BEFORE_LATENT = "before_latent"
AFTER_LATENT = "after_latent"
_GROUPS = (ENCODER_GROUP, BEFORE_LATENT, AFTER_LATENT)

_USUAL_FILE = "encoder.onnx"
_PREFIX = "encoder/"  # of the encoder's names in the joined model
_OBS = "joined/obs"


class OpenedPolicy(NamedTuple):
    """A policy as one ONNX model with one observation input.

    Attributes:
        model: The model.
        interface: The roles of its inputs and outputs.
        files: The files that were read, with the actor's own first.
    """

    model: onnx.ModelProto
    interface: Interface
    files: tuple[Path, ...]


def open_policy(
    path: PathLike, inputs: Mapping[str, int] | None = None, encoder: PathLike | None = None
) -> OpenedPolicy:
    """Read a policy's files into one model. The arguments are those of `load_policy`."""
    model, files = read_model(path)
    takes_the_group = any(value.name == ENCODER_GROUP for value in model.graph.input)
    if encoder is None and ENCODER_GROUP in (inputs or ()) and not takes_the_group:
        encoder = _encoder_beside(files[0])
    if encoder is None:
        with errors_about(files[0]):
            return OpenedPolicy(model, prepare(model, inputs), files)

    with errors_about(files[0]):
        actor = OpenedPolicy(model, prepare(model), files)
    encoder_model, encoder_files = read_model(encoder, "encoder")
    with errors_about(encoder_files[0]):
        opened_encoder = OpenedPolicy(encoder_model, prepare(encoder_model), encoder_files)
    return _joined(actor, opened_encoder, dict(inputs or {ENCODER_GROUP: opened_encoder.interface.obs_width}))


def _encoder_beside(policy: Path) -> Path:
    encoder = policy.with_name(_USUAL_FILE)
    if encoder == policy:
        raise InvalidInput(f"{policy}: this is the encoder; give the actor as policy=PATH")
    if not encoder.is_file():
        raise InvalidInput(f"{policy}: the contract has terms for an encoder in a file of its own; add encoder=PATH")
    return encoder


def _check_widths(actor: OpenedPolicy, encoder: OpenedPolicy, groups: dict[str, int]) -> None:
    if ENCODER_GROUP not in groups or not groups.keys() <= set(_GROUPS):
        raise InvalidInput(
            f"encoder: the contract's groups are {', '.join(groups)}; with an encoder, give each term the group "
            f"{ENCODER_GROUP}, {BEFORE_LATENT} or {AFTER_LATENT}"
        )
    if encoder.interface.obs_width != groups[ENCODER_GROUP]:
        raise InvalidInput(
            f"{encoder.files[0]}: the encoder takes {encoder.interface.obs_width} values, but the contract's terms "
            f"give it {groups[ENCODER_GROUP]}; use the config that was exported with it, and check its history length"
        )
    latent_width = action_width(encoder.model, encoder.interface)
    if latent_width is None:
        raise Unsupported(f"{encoder.files[0]}: its output has no fixed width; export it with fixed shapes")
    from_terms = groups.get(BEFORE_LATENT, 0) + groups.get(AFTER_LATENT, 0)
    if actor.interface.obs_width != latent_width + from_terms:
        raise InvalidInput(
            f"{actor.files[0]}: the policy takes {actor.interface.obs_width} values, but the encoder gives "
            f"{latent_width} and the contract's groups {BEFORE_LATENT} and {AFTER_LATENT} give {from_terms}; "
            "use files that were exported together, and give the actor's own terms one of those groups"
        )


def _at_opset(policy: OpenedPolicy, opset: int) -> onnx.ModelProto:
    """One graph has one opset, so the older of two files is converted."""
    if check_supported(policy.model) == opset:
        return policy.model
    try:
        return version_converter.convert_version(policy.model, opset)
    except (RuntimeError, version_converter.ConvertError, onnx.shape_inference.InferenceError):
        raise Unsupported(
            f"{policy.files[0]}: the encoder and the policy differ in their opsets; export both with opset {opset}"
        ) from None


class _Wiring:
    """Collects the nodes and the constants that connect the observation, the encoder and the actor."""

    def __init__(self, groups: dict[str, int]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._columns = {}
        start = 0
        for name, width in groups.items():
            self._columns[name] = np.arange(start, start + width)
            start += width

    def _node(self, op: str, inputs: list[str], **attributes: int) -> str:
        output = f"joined/{op}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [output], **attributes))  # type: ignore[arg-type]
        return output

    def _integers(self, values: object) -> str:
        name = f"joined/constant_{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(values, np.int64), name))
        return name

    def group(self, name: str) -> list[str]:
        """Return the flat tensor of one group's columns in a list, which is empty if there is no such group."""
        if name not in self._columns:
            return []
        return [self._node("Gather", [_OBS, self._integers(self._columns[name])])]

    def flattened(self, tensor: str) -> str:
        """Return a tensor as a flat one of float32."""
        return self._node("Cast", [self._node("Reshape", [tensor, self._integers([-1])])], to=onnx.TensorProto.FLOAT)

    def feed(self, parts: list[str], port: Port) -> None:
        """Make flat tensors, side by side, the value of what used to be an input."""
        shaped = self._node("Reshape", [self._node("Concat", parts, axis=0), self._integers(port.shape)])
        self.nodes.append(
            helper.make_node("Cast", [shaped], [port.name], to=helper.np_dtype_to_tensor_dtype(port.dtype))
        )


def _prefixed(port: Port) -> Port:
    return Port(_PREFIX + port.name, port.shape, port.dtype)


def _joined(actor: OpenedPolicy, encoder: OpenedPolicy, groups: dict[str, int]) -> OpenedPolicy:
    opsets = []
    for part in (actor, encoder):
        with errors_about(part.files[0]):
            opsets.append(check_supported(part.model))
    _check_widths(actor, encoder, groups)
    actor_graph = _at_opset(actor, max(opsets)).graph
    encoder_graph = compose.add_prefix_graph(_at_opset(encoder, max(opsets)).graph, _PREFIX)
    encoder_input = _prefixed(encoder.interface.obs)
    latent, *encoder_states = (_PREFIX + name for name in encoder.interface.outputs)

    wiring = _Wiring(groups)
    wiring.feed(wiring.group(ENCODER_GROUP), encoder_input)
    wiring.nodes += encoder_graph.node
    parts = [*wiring.group(BEFORE_LATENT), wiring.flattened(latent), *wiring.group(AFTER_LATENT)]
    wiring.feed(parts, actor.interface.obs)
    wiring.nodes += actor_graph.node

    obs = Port(_OBS, (sum(groups.values()),), np.dtype(np.float32))
    states = (*actor.interface.states, *map(_prefixed, encoder.interface.states))
    interface = Interface(obs, states, (*actor.interface.outputs, *encoder_states))
    state_names = {port.name for port in states}
    inputs = [value for value in (*actor_graph.input, *encoder_graph.input) if value.name in state_names]
    inputs.append(helper.make_tensor_value_info(obs.name, onnx.TensorProto.FLOAT, obs.shape))
    outputs = [value for value in (*actor_graph.output, *encoder_graph.output) if value.name in interface.outputs]
    weights = [*actor_graph.initializer, *encoder_graph.initializer, *wiring.constants]

    graph = helper.make_graph(wiring.nodes, "policy", inputs, outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", max(opsets))])
    model.metadata_props.extend(actor.model.metadata_props)
    return OpenedPolicy(model, interface, tuple(dict.fromkeys((*actor.files, *encoder.files))))
