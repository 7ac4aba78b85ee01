"""From an ONNX file to a `Policy` that is known to agree with onnxruntime."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core.errors import InvalidInput, Unsupported, errors_about
from gkjax.core.files import PathLike
from gkjax.policy.graph import Graph, build_graph
from gkjax.policy.interface import Interface, prepare
from gkjax.policy.limits import bounded
from gkjax.policy.onnx_file import read_model
from gkjax.policy.policy import Carry, Policy
from gkjax.policy.reference import run_sequence

PROBE_STEPS = 8
# Relative to the largest value of the output at that step, or absolute where that is under 1.
TOLERANCE = 1e-3


def convert_onnx(path: PathLike, inputs: Mapping[str, int] | None = None) -> Policy:
    model, files = read_model(path)
    with errors_about(files[0]):
        interface = prepare(model, inputs)
        graph = build_graph(model)
        apply = partial(_step, graph, interface)
        params = dict(graph.weights)
        carry = tuple(np.zeros(port.shape, np.float32) for port in interface.states)
        obs = _probe(interface.obs_width)
        # Tracing enforces the size limits, so it comes before onnxruntime allocates anything. Compiling
        # comes after, once onnxruntime has accepted the model as well formed.
        traced = jax.jit(apply).trace(params, carry, obs[0])
        expected = run_sequence(model, interface, obs, np.zeros(len(obs), bool))
        actual = _run(traced.lower().compile(), params, carry, obs)
        for name, ours, theirs in zip(interface.outputs, actual, expected):
            _compare(name, ours, theirs)
    metadata = {entry.key: entry.value for entry in model.metadata_props}
    return Policy(apply, params, carry, obs.shape[1], actual[0].shape[1], os.fspath(path), metadata, files)


def _step(graph: Graph, interface: Interface, params: Any, carry: Carry, obs: jax.Array) -> tuple[Carry, jax.Array]:
    inputs = {port.name: jnp.asarray(state) for port, state in zip(interface.states, carry, strict=True)}
    inputs[interface.obs.name] = jnp.asarray(obs, jnp.float32).reshape(interface.obs.shape)
    results = dict(zip(graph.outputs, graph(params, inputs)))
    action, *states = (jnp.asarray(results[name]).astype(jnp.float32) for name in interface.outputs)
    if not action.size:
        raise InvalidInput(f"output {interface.outputs[0]} is empty; export the policy again")
    for port, name, state in zip(interface.states, interface.outputs[1:], states):
        if state.shape != port.shape:
            raise Unsupported(
                f"state output {name} has shape {state.shape} but its input {port.name} has {port.shape}; "
                "export them with one shape"
            )
    return tuple(states), action.reshape(-1)


def _probe(width: int) -> np.ndarray:
    """Seeded observations. The first two are positive, for policies that take a root or a logarithm."""
    obs = np.random.default_rng(0).standard_normal(bounded((PROBE_STEPS, width), "the input"), np.float32)
    obs[:2] = 0.1 * np.abs(obs[:2])
    return obs


def _run(step: Any, params: Any, carry: Carry, obs: np.ndarray) -> list[np.ndarray]:
    """One `(T, size)` array for the action and one for each state."""
    params, rows = jax.device_put(params), []
    for row in obs:
        carry, action = step(params, carry, row)
        rows.append((action, *carry))
    return [np.stack(column).reshape(len(obs), -1) for column in zip(*jax.device_get(rows))]


def _compare(name: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    finite = np.isfinite(theirs)
    if not finite.all(axis=1).any():
        raise InvalidInput(
            f"output {name} is NaN or infinite for every test observation; check the weights and the "
            "normaliser for infinities and zero variances"
        )
    gap = np.inf
    if np.array_equal(np.isfinite(ours), finite):
        ours, theirs = (np.where(finite, values, 0).astype(float) for values in (ours, theirs))
        gap = (np.abs(ours - theirs) / np.abs(theirs).max(axis=1, keepdims=True, initial=1)).max()
    if gap > TOLERANCE:
        raise Unsupported(
            f"the JAX conversion disagrees with onnxruntime on output {name} by {gap:.2g} (limit "
            f"{TOLERANCE:g}); export in float32 with another opset, and report the file if it persists"
        )
