"""Small ONNX models for the tests, and the comparison with onnxruntime."""

import jax
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from gkjax.policy.interface import prepare
from gkjax.policy.onnx_file import read_model
from gkjax.policy.reference import run_sequence

TOLERANCE = 1e-4


def run_onnxruntime(path, obs, reset=None):
    """The actions for `obs` taken as one sequence, with the recurrent state zeroed where `reset` is true."""
    graph, _ = read_model(path)
    reset = np.zeros(len(obs), bool) if reset is None else reset
    return run_sequence(graph, prepare(graph), np.asarray(obs), reset)[0].astype(np.float32)


def node(op_type, inputs, outputs, **attributes):
    """Names are separated by commas, so that an omitted one can be empty."""
    return helper.make_node(op_type, inputs.split(",") if inputs else [], outputs.split(","), **attributes)


def random(*shape):
    return np.random.default_rng(shape).normal(0, 0.5, shape).astype(np.float32)


def model(nodes, weights=None, inputs=None, outputs=None, opset=17, dtype=TensorProto.FLOAT):
    def ports(shapes):
        return [helper.make_tensor_value_info(name, dtype, shape) for name, shape in shapes.items()]

    tensors = [numpy_helper.from_array(np.asarray(value), name) for name, value in (weights or {}).items()]
    inputs, outputs = ports(inputs or {"obs": [1, 6]}), ports(outputs or {"actions": None})
    graph = helper.make_graph(nodes, "policy", inputs, outputs, tensors)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)])


def mlp(batch=1):
    nodes = [
        node("Gemm", "obs,w0,b0", "x", transB=1),
        node("Elu", "x", "y", alpha=1.0),
        node("MatMul", "y,w1", "actions"),
    ]
    return model(nodes, {"w0": random(5, 6), "b0": random(5), "w1": random(5, 3)}, {"obs": [batch, 6]})


def lstm(inputs=("obs", "h_in", "c_in"), outputs=("actions", "h_out", "c_out"), **attributes):
    """The layout that PyTorch exports. The names are in the order observation or action, h, c."""
    (obs, h_in, c_in), (actions, h_out, c_out) = inputs, outputs
    nodes = [
        node("Unsqueeze", f"{obs},zero", "x"),
        node("LSTM", f"x,w,r,b,,{h_in},{c_in}", f"y,{h_out},{c_out}", hidden_size=4, **attributes),
        node("Reshape", "y,flat", "z"),
        node("Gemm", "z,head", actions),
    ]
    weights = {"w": random(1, 16, 6), "r": random(1, 16, 4), "b": random(1, 32), "head": random(4, 3)}
    state = [1, "batch", 4]
    return model(
        nodes,
        {**weights, "zero": [0], "flat": [-1, 4]},
        {obs: ["batch", 6], h_in: state, c_in: state},
        {c_out: state, actions: ["batch", 3], h_out: state},
    )


def save(proto, folder, name="policy.onnx", **options):
    folder.mkdir(exist_ok=True)
    onnx.save(proto, folder / name, **options)
    return folder / name


def rollout(policy, obs):
    """Actions for `obs` of shape (sequences, steps, width), under jit, vmap and scan."""

    def sequence(params, rows):
        return jax.lax.scan(lambda carry, row: policy.apply(params, carry, row), policy.carry, rows)[1]

    return jax.jit(jax.vmap(sequence, (None, 0)))(policy.params, obs)


def disagreement(policy):
    obs = 2 * random(3, 12, policy.obs_width)
    expected = np.stack([run_onnxruntime(policy.name, rows) for rows in obs])
    actual = rollout(policy, obs)
    assert actual.shape == expected.shape == (3, 12, policy.action_width)
    return np.abs(actual - expected).max()
