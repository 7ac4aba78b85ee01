"""From a policy file to a `Policy` that is known to agree with onnxruntime."""

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core.errors import InvalidInput, Unsupported, errors_about
from gkjax.core.files import PathLike
from gkjax.core.programs import host_device
from gkjax.policy.encoder import open_policy
from gkjax.policy.graph import OnnxGraph, build_graph
from gkjax.policy.interface import Interface
from gkjax.policy.limits import bounded
from gkjax.policy.policy import Carry, Policy
from gkjax.policy.reference import run_sequence

PROBE_STEPS = 8
# How far the conversion may lie from onnxruntime. It is relative to the largest value of an output at that step, or
# absolute where that is under 1.
TOLERANCE = 1e-3


def convert_onnx(path: PathLike, inputs: Mapping[str, int] | None = None, encoder: PathLike | None = None) -> Policy:
    """Convert a policy file, and compare the result with onnxruntime on a short sequence. See `load_policy`."""
    model, interface, files = open_policy(path, inputs, encoder)
    with errors_about(files[0]), jax.default_device(host_device()):  # so that no GPU's memory is taken
        graph = build_graph(model)
        apply = partial(_step, graph, interface)
        params = dict(graph.weights)
        carry = tuple(np.zeros(port.shape, np.float32) for port in interface.states)
        obs = _probe_observations(interface.obs_width)

        # Tracing enforces the size limits, so it comes before onnxruntime allocates anything. Compiling comes after,
        # once onnxruntime has accepted the model as well formed.
        traced = jax.jit(apply).trace(params, carry, obs[0])
        expected = run_sequence(model, interface, obs, np.zeros(len(obs), bool))
        actual = _run_compiled(traced.lower().compile(), params, carry, obs)
        for name, ours, theirs in zip(interface.outputs, actual, expected):
            _check_agreement(name, ours, theirs)
    return Policy(
        apply=apply,
        params=params,
        carry=carry,
        obs_width=interface.obs_width,
        action_width=actual[0].shape[1],
        name=os.fspath(path),
        metadata={entry.key: entry.value for entry in model.metadata_props},
        files=files,
    )


def _step(graph: OnnxGraph, interface: Interface, params: Any, carry: Carry, obs: jax.Array) -> tuple[Carry, jax.Array]:
    """This is `Policy.apply`, once its first two arguments are bound."""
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


def _probe_observations(width: int) -> np.ndarray:
    """Return seeded observations. The first two are positive, for policies that take a root or a logarithm."""
    obs = np.random.default_rng(0).standard_normal(bounded((PROBE_STEPS, width), "the input"), np.float32)
    obs[:2] = 0.1 * np.abs(obs[:2])
    return obs


def _run_compiled(step: Any, params: Any, carry: Carry, obs: np.ndarray) -> list[np.ndarray]:
    """Run the compiled policy on a sequence, and return its outputs as `run_sequence` does."""
    params = jax.device_put(params)
    steps = []
    for row in obs:
        carry, action = step(params, carry, row)
        steps.append((action, *carry))
    return [np.stack(output).reshape(len(obs), -1) for output in zip(*jax.device_get(steps))]


def _relative_gap(ours: np.ndarray, theirs: np.ndarray) -> float:
    """Return the largest difference in the units of `TOLERANCE`. Values that are not finite must be so in both."""
    is_finite = np.isfinite(theirs)
    if not np.array_equal(np.isfinite(ours), is_finite):
        return np.inf
    ours = np.where(is_finite, ours, 0).astype(float)
    theirs = np.where(is_finite, theirs, 0).astype(float)
    size = np.abs(theirs).max(axis=1, keepdims=True, initial=1)
    return float((np.abs(ours - theirs) / size).max())


def _check_agreement(name: str, ours: np.ndarray, theirs: np.ndarray) -> None:
    if not np.isfinite(theirs).all(axis=1).any():
        raise InvalidInput(
            f"output {name} is NaN or infinite for every test observation; check the weights and the "
            "normaliser for infinities and zero variances"
        )
    gap = _relative_gap(ours, theirs)
    if gap > TOLERANCE:
        raise Unsupported(
            f"the JAX conversion disagrees with onnxruntime on output {name} by {gap:.2g} (limit "
            f"{TOLERANCE:g}); export in float32 with another opset, and report the file if it persists"
        )
