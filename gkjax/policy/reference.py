"""A policy run by onnxruntime: the reference for the JAX conversion. Importing it does not import JAX."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import onnx

from gkjax.core.errors import InvalidInput
from gkjax.core.files import PathLike
from gkjax.policy.interface import Interface, prepare
from gkjax.policy.onnx_file import naming, read_model
from gkjax.policy.supported import check_supported

# onnx stamps files with its own newest IR version, which onnxruntime may not know yet.
# No supported opset needs a later one than this.
IR_VERSION = 10
FATAL_ONLY = 4


def _stated_width(model: onnx.ModelProto, interface: Interface) -> int:
    """Of the action, or 0."""
    action = next(value for value in model.graph.output if value.name == interface.outputs[0])
    shape = [dim.dim_value for dim in action.type.tensor_type.shape.dim]
    return math.prod(max(size, 1) for size in shape) if shape and shape[-1] > 0 else 0


def _with_shapes(model: onnx.ModelProto) -> onnx.ModelProto:
    try:
        return onnx.shape_inference.infer_shapes(model)
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        return model


def policy_widths(path: PathLike, inputs: Mapping[str, int] | None = None) -> tuple[int, int]:
    """Of the observation and the action. Only a file whose output shape cannot be inferred is converted, with JAX."""
    model, _ = read_model(path)
    with naming(Path(path).expanduser()):
        interface = prepare(model, inputs)
        check_supported(model)
        if width := _stated_width(model, interface) or _stated_width(_with_shapes(model), interface):
            return interface.obs_width, width
    from gkjax.policy.load import load_policy  # it enforces the size limits before anything runs

    return interface.obs_width, load_policy(path, inputs).action_width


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
