"""Policies that load, against onnxruntime."""

import subprocess
import sys

import jax
import numpy as np
import onnx
import pytest
from onnx import TensorProto

from gkjax.policy import load_policy
from gkjax.policy.limits import OPSETS
from tests.policy.models import TOLERANCE, disagreement, lstm, mlp, model, node, random, rollout, run_onnxruntime, save

pytestmark = pytest.mark.slow

CUBE = {"obs": [1, 2, 3]}
WEIGHTS = {"w": random(2, 12, 3), "r": random(2, 12, 4), "b": random(2, 24)}
FORMS = {
    "softmax-11-default": model([node("Softmax", "obs", "actions")], inputs=CUBE, opset=11),
    "log-softmax-12": model([node("LogSoftmax", "obs", "actions", axis=-2)], inputs=CUBE, opset=12),
    "softmax-13": model([node("Softmax", "obs", "actions", axis=1)], inputs=CUBE, opset=13),
    "attribute-axes-11": model(
        [
            node("Unsqueeze", "obs", "a", axes=[0, -1]),
            node("Squeeze", "a", "b", axes=[1]),
            node("Split", "b", "c,d", axis=2, split=[1, 2]),
            node("ReduceSum", "d", "e", axes=[2]),
            node("Dropout", "e", "f", ratio=0.5),
            node("Mul", "c,f", "g"),
            node("ReduceMax", "g", "actions", axes=[-1], keepdims=0),
        ],
        inputs=CUBE,
        opset=11,
    ),
    "shape-arithmetic": model(
        [
            node("Shape", "obs", "shape"),
            node("Cast", "shape", "real", to=TensorProto.FLOAT),
            node("Mul", "real,ratio", "scaled"),
            node("Cast", "scaled", "target", to=TensorProto.INT64),
            node("Reshape", "obs,target", "matrix"),
            node("NonZero", "mask", "found"),
            node("Transpose", "found", "rows"),
            node("GatherND", "matrix,rows", "picked"),
            node("Slice", "picked,last,before,,last", "actions"),
        ],
        {"ratio": np.float32([2, 0.5]), "mask": np.eye(2, 3, dtype="f4"), "last": [-1], "before": [-(2**63)]},
        {"obs": ["batch", 6]},
    ),
    "bidirectional-gru": model(
        [node("GRU", "x,w,r,b", "actions", hidden_size=4, direction="bidirectional")],
        WEIGHTS,
        {"x": [1, 2, 3]},
    ),
    "history-convolution": model(
        [node("Conv", "obs,w,b", "actions", group=2, dilations=[2], pads=[2, 1])],
        {"w": random(4, 1, 2), "b": random(4)},
        CUBE,
    ),
    "no-batch-axis-float64": model(
        [node("MatMul", "obs,w", "actions")],
        {"w": random(6, 2).astype(float)},
        {"obs": [6]},
        dtype=TensorProto.DOUBLE,
    ),
    **{
        f"opset-{opset}": model(
            [node("Gemm", "obs,w", "x"), node("Cast", "x", "y", to=TensorProto.FLOAT), node("Elu", "y", "actions")],
            {"w": random(6, 2)},
            opset=opset,
        )
        for opset in (21, OPSETS[-1])
    },
    "rms-norm-and-swish-24": model(
        [node("RMSNormalization", "obs,w", "x"), node("Swish", "x", "actions", alpha=1.5)], {"w": random(6)}, opset=24
    ),
    "value-head-is-dropped": model(
        [node("RandomNormalLike", "obs", "value"), node("Tanh", "obs", "actions")],
        outputs={"value": None, "actions": None},
    ),
}


def test_real_exports_agree_with_onnxruntime(data):
    exports = [path for path in sorted(data.rglob("*.onnx")) if path.parent.name != "cases"]
    without_clips = [path for path in exports if b"time_step" not in path.read_bytes()]  # the input that plays a clip
    gaps = {path: disagreement(load_policy(path)) for path in without_clips}
    assert len(gaps) >= 9
    assert {path: gap for path, gap in gaps.items() if not gap < TOLERANCE} == {}


@pytest.mark.parametrize("name", FORMS)
def test_form_agrees_with_onnxruntime(tmp_path, name):
    assert disagreement(load_policy(save(FORMS[name], tmp_path))) < TOLERANCE


def test_fields_and_external_weights_under_an_awkward_path(tmp_path, capfd):
    proto = mlp("batch")
    onnx.helper.set_model_props(proto, {"joint_names": "hip,knee"})
    options = {"save_as_external_data": True, "location": "poids é.data", "size_threshold": 0}
    path = save(proto, tmp_path / "mon modèle", "marche à pied.bin", format="protobuf", **options)
    policy = load_policy(str(path))
    assert (policy.name, policy.files) == (str(path), (path, path.with_name("poids é.data")))
    assert (policy.obs_width, policy.action_width, policy.carry) == (6, 3, ())
    assert policy.metadata == {"joint_names": "hip,knee"}
    assert [(type(leaf), leaf.dtype) for leaf in jax.tree.leaves(policy.params)] == [(np.ndarray, "f4")] * 3
    assert disagreement(policy) < TOLERANCE
    assert capfd.readouterr() == ("", "")


def test_lstm_remembers_until_reset(tmp_path):
    path = save(lstm(), tmp_path)
    policy = load_policy(path)
    assert [state.tolist() for state in policy.carry] == [[[[0] * 4]]] * 2
    assert disagreement(policy) < TOLERANCE
    actions = run_onnxruntime(path, np.ones((4, 6)), np.array([True, False, True, False]))
    np.testing.assert_array_equal(actions[:2], actions[2:])
    assert np.abs(actions[0] - actions[1]).max() > 0.01


@pytest.mark.parametrize("build", [mlp, lstm])
def test_gradient_matches_finite_differences(tmp_path, build):
    path = save(build(), tmp_path)
    policy, obs, step = load_policy(path), random(3, 6), 1e-2
    gradient = jax.grad(lambda rows: rollout(policy, rows[None])[0, -1].sum())(obs)
    nudges = step * np.eye(obs.size).reshape(-1, *obs.shape)
    slopes = [(run_onnxruntime(path, obs + d) - run_onnxruntime(path, obs - d))[-1].sum() for d in nudges]
    np.testing.assert_allclose(gradient.ravel(), np.array(slopes) / (2 * step), atol=2e-3)


def test_products_ask_for_full_precision(tmp_path):
    policy = load_policy(save(lstm(), tmp_path))
    text = jax.jit(policy.apply).lower(policy.params, policy.carry, random(6)).as_text()
    products = [line for line in text.splitlines() if "dot_general" in line]
    assert len(products) == 3
    assert all("HIGHEST" in line for line in products)


def test_reference_runs_without_jax(tmp_path):
    code = (
        "import sys; from gkjax.policy.load import policy_widths;"
        "print(policy_widths(sys.argv[1]), 'jax' in sys.modules)"
    )
    done = subprocess.run([sys.executable, "-c", code, save(mlp(), tmp_path)], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("(6, 3) False\n", "")
