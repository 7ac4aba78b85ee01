"""Running a policy with onnxruntime, which is the reference for the JAX conversion. This does not import JAX."""

import os
from typing import Any

import numpy as np
import onnx

from gkjax.core.errors import InvalidInput
from gkjax.policy.interface import Interface
from gkjax.policy.limits import STANDARD_DOMAINS

# onnx stamps a file with its own newest IR version and opset, which onnxruntime may not know yet. For the operators
# that convert, later ones than these add only element types that do not load.
_IR_VERSION = 10
_OPSET = 24
_LOG_ONLY_FATAL = 4


def _lower_versions(model: onnx.ModelProto) -> None:
    model.ir_version = min(model.ir_version, _IR_VERSION)
    for entry in model.opset_import:
        if entry.domain in STANDARD_DOMAINS:
            entry.version = min(entry.version, _OPSET)
    for node in model.graph.node:
        if node.op_type == "Range":  # its one attribute came later, and concerns only 16-bit floats
            del node.attribute[:]


def _open_session(model: onnx.ModelProto) -> Any:
    """Return a silent session on one thread, which runs the graph as it is written."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # onnxruntime reads this once, when it is imported
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(_LOG_ONLY_FATAL)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.log_severity_level = _LOG_ONLY_FATAL
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    _lower_versions(model)
    # Without enable_fallback=0, a model that fails is reported on standard output and tried again.
    return onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"], enable_fallback=0
    )


def run_sequence(model: onnx.ModelProto, interface: Interface, obs: np.ndarray, reset: np.ndarray) -> list[np.ndarray]:
    """Run a policy on observations one after another, and carry its recurrent state from each to the next.

    Args:
        model: The model, after `prepare`.
        interface: What `prepare` returned.
        obs: The observations, of shape `(steps, width)`.
        reset: For each step, whether the recurrent state is reset before it.

    Returns:
        One array of shape `(steps, size)` for each of `interface.outputs`: the action, and then each state.
    """
    initial_state = {port.name: np.zeros(port.shape, port.dtype) for port in interface.states}
    state = initial_state
    steps = []
    try:
        session = _open_session(model)
        for row, is_reset in zip(obs, reset):
            if is_reset:
                state = initial_state
            observation = row.reshape(interface.obs.shape).astype(interface.obs.dtype)
            outputs = session.run(interface.outputs, {interface.obs.name: observation, **state})
            state = dict(zip(initial_state, outputs[1:]))
            steps.append(outputs)
    except ImportError:  # a broken installation is no fault of the file
        raise
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise InvalidInput(f"onnxruntime cannot run it ({error}); export the policy again") from None
    return [np.stack(output).reshape(len(steps), -1) for output in zip(*steps)]
