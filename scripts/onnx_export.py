"""A trained actor as an ONNX file, laid out as the usual exporters do."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

from gkjax.release.ppo.networks import ActorCritic

_OPSET = 17
_IR_VERSION = 8


def to_onnx(model: ActorCritic) -> bytes:
    """Return a model from `obs (1, n)` to `actions (1, m)`, with the normaliser and then the layers."""
    layers = model.weights["actor"]["params"]
    tensors = {"mean": model.obs.mean, "std": model.obs.std}
    nodes = [
        helper.make_node("Sub", ["obs", "mean"], ["centred"]),
        helper.make_node("Div", ["centred", "std"], ["in0"]),
    ]
    for i in range(len(layers)):
        last = i == len(layers) - 1
        layer = layers[f"Dense_{i}"]
        tensors |= {f"weight{i}": layer["kernel"].T, f"bias{i}": layer["bias"]}
        inputs = [f"in{i}", f"weight{i}", f"bias{i}"]
        nodes.append(helper.make_node("Gemm", inputs, ["actions" if last else f"out{i}"], transB=1))
        if not last:
            nodes.append(helper.make_node("Elu", [f"out{i}"], [f"in{i + 1}"]))
    graph = helper.make_graph(
        nodes,
        "policy",
        [helper.make_tensor_value_info("obs", onnx.TensorProto.FLOAT, (1, len(model.obs.mean)))],
        [helper.make_tensor_value_info("actions", onnx.TensorProto.FLOAT, (1, len(model.weights["log_std"])))],
        [numpy_helper.from_array(np.asarray(value, np.float32), name) for name, value in tensors.items()],
    )
    opset = [helper.make_opsetid("", _OPSET)]
    return bytes(
        helper.make_model(graph, opset_imports=opset, ir_version=_IR_VERSION, producer_name="gkjax").SerializeToString()
    )
