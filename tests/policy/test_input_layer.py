import numpy as np
import onnx
from onnx import numpy_helper

from gkjax.policy import load_policy
from gkjax.policy.input_layer import input_layer


def test_the_normaliser_and_first_layer_equal_the_files_own_arrays(data):
    path = data / "g1_rl_mjlab/policy.onnx"
    graph = onnx.load(path).graph
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    subtract, divide, layer = graph.node[:3]
    found = input_layer(load_policy(path))
    np.testing.assert_allclose(found.mean, arrays[subtract.input[1]].ravel(), atol=1e-6)
    np.testing.assert_allclose(found.std, arrays[divide.input[1]].ravel(), rtol=1e-6)
    np.testing.assert_array_equal(found.weights, arrays[layer.input[1]].T)


def test_a_policy_without_a_normaliser_gives_no_statistics(g1):
    found = input_layer(load_policy(g1[0]))
    assert found.mean is None and found.std is None and found.weights.shape[0] == 480
