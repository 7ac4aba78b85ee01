"""Boundary B, on small networks that are made here."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import gkjax
from gkjax import example
from tests.diagnosis.harness import CONTRACT
from tests.policy.models import run_onnxruntime

WIDTH = CONTRACT.obs_width


def network(path, obs, normalised=False, recurrent=False, seed=0):
    rng = np.random.default_rng(seed)
    mean = obs.mean(axis=0) + 0.1 * obs.std(axis=0)
    std = (obs.std(axis=0) + 0.01) * rng.uniform(0.8, 1.3, WIDTH)
    weights = {"mean": mean, "std": std, "w1": rng.normal(0, 0.06, (WIDTH, 32)), "w2": rng.normal(0, 0.2, (32, 12))}
    nodes = [("Sub", ["obs", "mean"], "centred"), ("Div", ["centred", "std"], "x")] if normalised else []
    nodes += [("MatMul", ["x" if normalised else "obs", "w1"], "z")]
    if recurrent:
        nodes.append(("Add", ["z", "h_in"], "sum"))
    nodes += [("Tanh", ["sum" if recurrent else "z"], "h_out"), ("MatMul", ["h_out", "w2"], "actions")]

    def ports(**widths):
        return [helper.make_tensor_value_info(name, TensorProto.FLOAT, [1, n]) for name, n in widths.items() if n]

    graph = helper.make_graph(
        [helper.make_node(op, inputs, [output]) for op, inputs, output in nodes],
        "policy",
        ports(obs=WIDTH, h_in=32 * recurrent),
        ports(actions=12, h_out=32 * recurrent),
        [numpy_helper.from_array(value.astype(np.float32), name) for name, value in weights.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)]), path)
    return path


def at_b(verify, clean, given, ran, reset=None):
    action = run_onnxruntime(ran, clean["obs"], clean["reset"] if reset is None else reset)
    return [cause for cause in verify(clean | {"action": action}, policy=given).causes if cause.boundary == "B"]


@pytest.mark.parametrize(
    ("holds", "says"),
    [(True, "was run without"), pytest.param(False, "lacks the observation normaliser", marks=pytest.mark.slow)],
)
def test_a_missing_normaliser(verify, clean, tmp_path, holds, says):
    given, ran = (network(tmp_path / f"{flag}.onnx", clean["obs"], normalised=flag) for flag in (holds, not holds))
    (cause,) = at_b(verify, clean, given, ran)
    assert cause.pattern == "mismatch" and says in cause.message


def test_another_policy_is_not_called_a_normaliser(verify, clean, tmp_path):
    given, ran = (network(tmp_path / f"{seed}.onnx", clean["obs"], bool(seed), seed=seed) for seed in (0, 1))
    (cause,) = at_b(verify, clean, given, ran)
    assert cause.pattern == "mismatch" and "normaliser" not in cause.message


@pytest.mark.slow
def test_recurrent_state(verify, clean, tmp_path):
    policy = network(tmp_path / "rnn.onnx", clean["obs"], recurrent=True)
    rows = np.arange(len(clean["obs"]))
    assert at_b(verify, clean, policy, policy) == []
    for reset, says in ((rows == 0, "across a reset"), (rows >= 0, "at every step")):
        (cause,) = at_b(verify, clean, policy, policy, reset)
        assert cause.pattern == "init" and says in cause.message


def test_a_policy_of_another_width_is_refused(verify, clean):
    with pytest.raises(gkjax.InvalidInput, match="takes 141 observations, and the trace has 139"):
        narrow = {"terms.gait_phase.history": 2}
        verify(clean | {"obs": clean["obs"][:, 2:]}, policy=example.POLICY, set=narrow)
