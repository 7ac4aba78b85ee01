"""The ONNX standard's own single-node cases, both folded with NumPy and traced by JAX."""

import warnings
from collections import defaultdict

import jax
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from gkjax.policy.graph import build_graph
from gkjax.policy.limits import OPERATORS, OPSETS
from gkjax.policy.onnx_file import DTYPES
from gkjax.policy.ops import OPS

pytestmark = pytest.mark.slow


def arrays(values):
    return [numpy_helper.to_array(v) if isinstance(v, onnx.TensorProto) else np.asarray(v) for v in values]


def exclusion(case):
    """The rule that leaves a case out, if any does."""
    graph = case.model.graph
    (node,) = graph.node
    if any(value.type.tensor_type.elem_type not in DTYPES for value in (*graph.input, *graph.output)):
        return "an element type that the loader refuses"
    inputs = dict(zip((value.name for value in graph.input), arrays(case.data_sets[0][0])))
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    schema = onnx.defs.get_schema(node.op_type, OPSETS[-1])
    named = {formal.name: inputs.get(name) for formal, name in zip(schema.inputs, node.input)}
    if attributes.get("training_mode") or named.get("training_mode"):
        return "training mode"
    if attributes.keys() - schema.attributes.keys():
        return "an attribute from after the last supported opset"
    return None


@pytest.fixture(scope="module")
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import collect_testcases

        collected = collect_testcases(None)
    by_op = defaultdict(list)
    for case in collected:
        first, *others = case.model.graph.node
        if not others and not first.domain and first.op_type in OPS and not exclusion(case):
            by_op[first.op_type].append(case)
    return by_op


def prepared(case):
    """The graph, its run-time inputs and its expected outputs. Inputs that set shapes become constants."""
    model = onnx.ModelProto.FromString(case.model.SerializeToString())
    model.opset_import[0].version = min(max(model.opset_import[0].version, OPSETS[0]), OPSETS[-1])
    (node,) = model.graph.node
    ((given, expected),) = case.data_sets
    inputs = dict(zip((value.name for value in model.graph.input), arrays(given)))
    for position, name in enumerate(node.input):
        if name and position in OPS[node.op_type].static:
            model.graph.initializer.append(numpy_helper.from_array(inputs.pop(name), name))
    return build_graph(model), inputs, arrays(expected)


def check(case, actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert ours.shape == theirs.shape, case.name
        assert ours.dtype == theirs.dtype, case.name
        if theirs.dtype.kind == "f":
            rtol = max(case.rtol, 4 * np.finfo(theirs.dtype).eps)
            np.testing.assert_allclose(ours, theirs, rtol=rtol, atol=1e-5, err_msg=case.name)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=case.name)


def test_every_operator_has_a_case(cases):
    assert [name for name in OPS if not cases[name]] == []


@pytest.mark.parametrize("name", sorted(OPS))
def test_operator_passes_its_cases(cases, name):
    graphs, inputs, expected = zip(*map(prepared, cases[name]))
    # The cases use 64-bit values. One program holds all of an operator's cases, to compile once.
    with jax.enable_x64():
        program = jax.jit(lambda feeds: [graph(graph.weights, feed) for graph, feed in zip(graphs, feeds)])
        compiled = program.lower(inputs).compile({"xla_backend_optimization_level": 0})
        traced = jax.device_get(compiled(inputs))
    for case, graph, feed, ours, theirs in zip(cases[name], graphs, inputs, traced, expected):
        check(case, ours, theirs)
        if OPS[name].folds:
            folded = graph(graph.weights, feed)
            assert all(isinstance(value, np.ndarray) for value in folded), case.name
            check(case, folded, theirs)


def test_the_listed_operators_are_the_registered_ones():
    assert OPS.keys() == OPERATORS
