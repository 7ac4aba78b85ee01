"""Files that must not load, and how they are refused."""

import dataclasses
import os
import pickle
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from onnx import TensorProto

from gkjax.core.errors import GkjaxError, InvalidInput, Unsupported
from gkjax.policy import load_policy
from gkjax.policy.limits import MAX_FILE_BYTES
from gkjax.policy.ops import OPS
from tests.policy.models import lstm, mlp, model, node, random, run_onnxruntime, save

HUGE = [10**6, 10**6]
EXTERNAL = {"save_as_external_data": True, "location": "weights.data", "size_threshold": 0}


def refusal(path, kind):
    with pytest.raises(kind) as caught:
        load_policy(path)
    assert str(caught.value).startswith(f"{path}: ")
    return str(caught.value)


def adding(nodes, **weights):
    """A policy that adds the tensor `x` to its observation."""
    return model([*nodes, node("Add", "obs,x", "actions")], weights)


UNSUPPORTED = {
    "operators: Det, Hardmax, com.acme::Tanh": adding(
        [node("Hardmax", "obs", "a"), node("Det", "a", "b"), node("Tanh", "b", "x", domain="com.acme")]
    ),
    "opset 10": model([node("Tanh", "obs", "actions")], opset=10),
    "opset 99": model([node("Tanh", "obs", "actions")], opset=99),
    "attributes: clip": lstm(clip=1.0),
    "input_forget=1": lstm(input_forget=1),
    "activations=": lstm(activations=["Relu"] * 3),
    "training_mode=True": adding([node("Dropout", "obs,,on", "x")], on=True),
    "must be known at load": adding([node("NonZero", "obs", "x")]),
    "BFLOAT16": adding([node("Cast", "obs", "x", to=TensorProto.BFLOAT16)]),
    "float16": model([node("Tanh", "obs", "actions")], dtype=TensorProto.FLOAT16),
}
INVALID = {
    "x holds NaN": adding([], x=np.float32([np.nan])),
    "NaN or infinite for every": adding([], x=np.float32([np.inf])),
    "inputs do not fit": adding([], x=random(5)),
    "before anything makes it": adding([]),
    "onnxruntime cannot run it": adding([], x=np.int64([1])),
    "division by zero": adding([node("Div", "n,n", "x")], n=[0]),
}
OVERSIZED = {
    "ConstantOfShape": adding([node("ConstantOfShape", "n", "x")], n=HUGE),
    "Expand": adding([node("Expand", "obs,n", "x")], n=[*HUGE, 6]),
    "Tile": adding([node("Tile", "a,n", "x")], a=random(1, 1), n=HUGE),
    "Range": adding([node("Range", "a,n,a", "x")], a=1, n=10**12),
    "Pad": adding([node("Pad", "a,n", "x")], a=random(1, 1), n=HUGE * 2),
    "broadcast": adding([node("Mul", "a,b", "x")], a=random(10**5, 1), b=random(1, 10**5)),
    "product": adding([node("MatMul", "a,b", "x")], a=random(10**5, 1), b=random(1, 10**5)),
    "input": model([node("Tanh", "obs", "actions")], inputs={"obs": [1, *HUGE]}),
    "total": model(
        [node("Expand", "obs,n", "x0"), *(node("Neg", f"x{i}", f"x{i + 1}") for i in range(9))],
        {"n": [10**7, 6]},
        outputs={"x9": None},
    ),
}


@pytest.mark.parametrize("message", UNSUPPORTED)
def test_unsupported_model(tmp_path, message):
    assert message in refusal(save(UNSUPPORTED[message], tmp_path), Unsupported)


@pytest.mark.parametrize("message", INVALID)
def test_invalid_model(tmp_path, message, capfd):
    assert message in refusal(save(INVALID[message], tmp_path), InvalidInput)
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("name", OVERSIZED)
def test_oversized_tensor(tmp_path, name):
    assert "over the limit" in refusal(save(OVERSIZED[name], tmp_path), InvalidInput)


def test_missing_and_oversized_files(tmp_path):
    path = tmp_path / "policy.onnx"
    assert "not found" in refusal(path, InvalidInput)
    assert "not a file" in refusal(tmp_path, InvalidInput)
    path.touch()
    os.truncate(path, MAX_FILE_BYTES + 1)
    assert "512 MiB limit" in refusal(path, InvalidInput)


@pytest.mark.parametrize(
    ("message", "content"),
    [
        ("is empty", b""),
        ("truncated", mlp().SerializeToString()[:200]),
        ("not an ONNX model", b"stiffness: [1, 2]\n"),
        ("git lfs pull", b"version https://git-lfs.github.com/spec/v1\n"),
        ("damaged zip", b"PK\x03\x04 and nothing more"),
        ("a CSV table, and not an ONNX", b"time,q_0,q_1\r\n0.0,0.1,0.2\r\n"),
        ("an MCAP recording, and not an ONNX", b"\x89MCAP0\r\n\x01"),
        ("as Brax and Flax save them", b"\x80\x04\x95\x00\x8c%brax.training.acme.running_statistics"),
        ("a Python pickle", pickle.dumps({"weights": [1.0]})),
        ("give it as scene=", b'<?xml version="1.0"?>\n<robot name="r"/>'),
        ("a web page", b"\n<!DOCTYPE html>\n<html lang='en'>"),
    ],
    ids=["empty", "truncated", "text", "lfs", "zip", "csv", "mcap", "brax", "pickle", "urdf", "html"],
)
def test_damaged_file(tmp_path, message, content):
    (tmp_path / "policy.onnx").write_bytes(content)
    assert message in refusal(tmp_path / "policy.onnx", InvalidInput)


@pytest.mark.parametrize(
    ("kind", "member"),
    [("Stable-Baselines3", "policy.pth"), ("checkpoint", "m/data.pkl")],
)
def test_pytorch_archive_is_recognised_by_content(tmp_path, kind, member):
    with zipfile.ZipFile(tmp_path / "policy.onnx", "w") as archive:
        archive.writestr(member, b"")
    message = refusal(tmp_path / "policy.onnx", Unsupported)
    assert kind in message
    assert "torch.onnx.export" in message


def test_real_pytorch_archives(data):
    assert "Stable-Baselines3" in refusal(data / "gym_policies/victim_ant.zip", Unsupported)


def test_truncated_and_missing_external_weights(tmp_path):
    path = save(mlp(), tmp_path, **EXTERNAL)
    os.truncate(tmp_path / "weights.data", 150)
    assert "weights.data are truncated" in refusal(path, InvalidInput)
    (tmp_path / "weights.data").unlink()
    assert "weights.data: weights file not found" in refusal(path, InvalidInput)


@pytest.mark.parametrize("location", ["../weights.data", "{folder}/weights.data", "link.data"])
def test_external_weights_stay_in_the_models_folder(tmp_path, location):
    proto = mlp()
    save(proto, tmp_path, **EXTERNAL)
    for tensor in proto.graph.initializer:
        tensor.external_data[0].value = location.format(folder=tmp_path)
    path = tmp_path / "inner/policy.onnx"
    path.parent.mkdir()
    path.write_bytes(proto.SerializeToString())
    path.with_name("link.data").symlink_to(tmp_path / "weights.data")
    assert "outside the model's folder" in refusal(path, InvalidInput)


def test_a_wrong_conversion_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(OPS, "Elu", dataclasses.replace(OPS["Elu"], function=OPS["LeakyRelu"].function))
    assert "disagrees with onnxruntime on output actions" in refusal(save(mlp(), tmp_path), Unsupported)


@pytest.mark.slow
@settings(max_examples=150)
@given(build=st.sampled_from([mlp, lstm]), seed=st.integers(0, 2**32))
def test_a_mutated_file_loads_or_is_refused(tmp_path_factory, build, seed):
    rng, proto = np.random.default_rng(seed), build()
    content = np.frombuffer(proto.SerializeToString(), np.uint8).copy()
    structure = np.ones(len(content), bool)
    for tensor in proto.graph.initializer:
        start = content.tobytes().find(tensor.raw_data)
        structure[start + 8 : start + len(tensor.raw_data)] = False
    places = rng.choice(np.flatnonzero(structure), rng.integers(1, 3))
    content[places] ^= (1 << rng.integers(0, 8, len(places))).astype(np.uint8)
    path = tmp_path_factory.getbasetemp() / "mutant.onnx"
    path.write_bytes(content.tobytes())
    try:
        policy = load_policy(path)
    except GkjaxError as error:
        assert str(error).startswith(f"{path}: ")
        assert len(str(error).splitlines()) == 1
    else:
        assert run_onnxruntime(path, random(1, policy.obs_width)).shape == (1, policy.action_width)
