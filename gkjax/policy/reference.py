"""A policy run by onnxruntime: the reference for the JAX conversion. Importing it does not import JAX."""

import os

import numpy as np
import onnx

from gkjax.core.errors import InvalidInput
from gkjax.policy.interface import Interface

# onnx stamps files with its own newest IR version, which onnxruntime may not know yet.
# No supported opset needs a later one than this.
IR_VERSION = 10
FATAL_ONLY = 4


def run_sequence(model: onnx.ModelProto, interface: Interface, obs: np.ndarray, reset: np.ndarray) -> list[np.ndarray]:
    """One `(T, size)` array for each of `interface.outputs`."""
    # onnxruntime reads this once, when it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    onnxruntime.set_default_logger_severity(FATAL_ONLY)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = FATAL_ONLY
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    model.ir_version = min(model.ir_version, IR_VERSION)
    zeros = {port.name: np.zeros(port.shape, port.dtype) for port in interface.states}
    port, state, rows = interface.obs, zeros, []
    try:
        # Without enable_fallback=0, a model that fails is reported on standard output and tried again.
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, providers=["CPUExecutionProvider"], enable_fallback=0
        )
        for row, fresh in zip(obs, reset):
            feed = {port.name: row.reshape(port.shape).astype(port.dtype), **(zeros if fresh else state)}
            rows.append(session.run(interface.outputs, feed))
            state = dict(zip(zeros, rows[-1][1:]))
    except Exception as error:  # onnxruntime's errors share no narrower base class
        raise InvalidInput(f"onnxruntime cannot run it ({error}); export the policy again") from None
    return [np.stack(column).reshape(len(rows), -1) for column in zip(*rows)]
