"""Whether two policies differ only in an observation normaliser."""

import copy
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx

from gkjax.core.errors import GkjaxError
from gkjax.trace import Trace

_ELEMENTWISE = ("Sub", "Div", "Mul", "Add")
_ROWS = 240  # that the fit uses; all the others test it
_ITERATIONS = 30
_REPRODUCED = 1e-4  # of the actions' variance


def without_normaliser(model: onnx.ModelProto, obs: str) -> onnx.ModelProto | None:
    """The model with the shift and scale at its input bypassed, or None if it has none."""
    bare, name = copy.deepcopy(model), obs
    while len(readers := [node for node in bare.graph.node if name in node.input]) == 1:
        (node,) = readers
        if node.op_type not in _ELEMENTWISE:
            break
        node.CopyFrom(onnx.helper.make_node("Identity", [name], node.output))
        name = node.output[0]
    return bare if name != obs else None


def _misfit(actions: np.ndarray, recorded: np.ndarray) -> float:
    return float(((actions - recorded) ** 2).mean() / (recorded.var(axis=0).mean() + 1e-12))


def _fit(path: Path, standard: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """(2, obs): the gain and shift of each input, by Levenberg-Marquardt."""
    import jax

    from gkjax.policy import load_policy

    policy = load_policy(path)

    def act(obs: jax.Array) -> jax.Array:
        return policy.apply(policy.params, policy.carry, obs)[1]

    forward, slopes = jax.jit(jax.vmap(act)), jax.jit(jax.vmap(jax.jacrev(act)))
    width = standard.shape[1]
    numbers, damping = np.array([np.ones(width), np.zeros(width)]), 1.0

    def residual(candidate: np.ndarray) -> np.ndarray:
        return (actions - np.asarray(forward(candidate[0] * standard + candidate[1]))).ravel()

    for _ in range(_ITERATIONS):
        error, slope = residual(numbers), np.asarray(slopes(numbers[0] * standard + numbers[1]))
        jacobian = np.concatenate([slope * standard[:, None].astype(np.float32), slope], axis=2).reshape(-1, 2 * width)
        step = np.linalg.solve(jacobian.T @ jacobian + damping * np.eye(2 * width), jacobian.T @ error)
        better = (residual(moved := numbers + step.reshape(2, width)) ** 2).sum() < (error**2).sum()
        numbers, damping = (moved, damping / 4) if better else (numbers, damping * 8)
        if (error**2).mean() < 1e-3 * _REPRODUCED * actions.var(axis=0).mean():
            break
    return numbers


def is_missing(path: Path, run: Callable[[np.ndarray], np.ndarray], trace: Trace) -> bool:
    """Whether some shift and scale of each input makes the policy give the recorded actions.

    The fit is slow, so it is tried only where the trace's own mean and deviation already bring the actions closer.
    """
    standard = (trace.obs - trace.obs.mean(axis=0)) / (trace.obs.std(axis=0) + 1e-2)
    centred = trace.action - trace.action.mean(axis=0)

    def likeness(actions: np.ndarray) -> float:
        return (
            float(np.corrcoef((actions - actions.mean(axis=0)).ravel(), centred.ravel())[0, 1]) if actions.std() else 0
        )

    if not centred.any() or likeness(run(standard)) < max(0.5, likeness(run(trace.obs))):
        return False
    rows = np.unique(np.linspace(0, len(standard) - 1, min(_ROWS, len(standard) // 2)).astype(int))
    try:
        gain, shift = _fit(path, standard[rows], trace.action[rows])
    except GkjaxError:  # onnxruntime runs operators that the JAX conversion refuses
        return False
    return _misfit(run(gain * standard + shift), trace.action) < _REPRODUCED
