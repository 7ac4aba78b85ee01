"""An encoder and an actor in two files, against the two run one after the other by onnxruntime."""

import numpy as np
import pytest

from gkjax import InvalidInput, load_policy
from gkjax.policy.load import policy_widths
from tests.policy.models import TOLERANCE, lstm, mlp, model, node, random, rollout, run_onnxruntime, save


def actor(folder, width, opset=17):
    """Its names are those of the encoders too, so they would clash."""
    nodes = [node("MatMul", "obs,w1", "x"), node("Tanh", "x", "actions")]
    return save(model(nodes, {"w1": random(width, 2)}, {"obs": [1, width]}, opset=opset), folder)


@pytest.mark.slow
@pytest.mark.parametrize(("build", "opset"), [(mlp, 13), (lstm, 17)])
def test_the_latent_goes_between_the_actors_groups(tmp_path, build, opset):
    encoder = save(build(), tmp_path, "encoder.onnx")
    path = actor(tmp_path, 1 + 3 + 4, opset)
    policy = load_policy(path, {"after_latent": 4, "before_latent": 1, "encoder": 6}, encoder=encoder)
    obs = random(5, 11)
    latent = run_onnxruntime(encoder, obs[:, 5:])
    expected = run_onnxruntime(path, np.hstack([obs[:, 4:5], latent, obs[:, :4]]))
    np.testing.assert_allclose(rollout(policy, obs[None])[0], expected, atol=TOLERANCE)
    assert policy.files == (path, encoder)


def test_with_no_groups_the_two_are_chained(tmp_path):
    assert policy_widths(actor(tmp_path, 3), encoder=save(mlp(), tmp_path, "encoder.onnx")) == (6, 2)


@pytest.mark.parametrize(
    ("groups", "cause"),
    [
        ({"encoder": 12, "after_latent": 5}, "encoder.onnx: the encoder takes 6 values, but .* give it 12"),
        ({"encoder": 6, "after_latent": 4}, "policy.onnx: the policy takes 8 values, but the encoder gives 3 .* 4"),
        (None, "the policy takes 8 values, but the encoder gives 3 .* give the actor's own terms"),
        ({"history": 6, "obs": 5}, "groups are history, obs; with an encoder"),
    ],
)
def test_widths_and_groups_that_do_not_fit(tmp_path, groups, cause):
    with pytest.raises(InvalidInput, match=cause):
        policy_widths(actor(tmp_path, 8), groups, encoder=save(mlp(), tmp_path, "encoder.onnx"))


def test_an_encoder_beside_the_policy_needs_no_key(tmp_path):
    groups = {"after_latent": 5, "encoder": 6}
    encoder = save(mlp(), tmp_path, "encoder.onnx")
    assert policy_widths(actor(tmp_path, 8), groups) == (11, 2)
    with pytest.raises(InvalidInput, match="this is the encoder"):
        policy_widths(encoder, groups)


def test_a_missing_encoder_is_asked_for(tmp_path):
    groups = {"after_latent": 5, "encoder": 6}
    with pytest.raises(InvalidInput, match="add encoder=PATH"):
        policy_widths(actor(tmp_path, 8), groups)
    with pytest.raises(InvalidInput, match="encoder file not found"):
        policy_widths(actor(tmp_path, 8), groups, encoder=tmp_path / "absent.onnx")
