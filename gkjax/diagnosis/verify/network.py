"""Boundary B: the policy, on the recorded observations, gives the recorded actions.

Where it does not, the usual reason is that the observation normaliser is in only one of the two policies, so that
is tested for. This module imports ONNX, and is itself imported only when a policy is given.
"""

import copy
import dataclasses
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx

from gkjax.contract import Contract
from gkjax.contract.pipeline import Stages
from gkjax.core.errors import GkjaxError, InvalidInput, errors_about
from gkjax.core.findings import mismatches
from gkjax.core.findings.mismatches import Mismatch
from gkjax.diagnosis.verify.checks import BoundaryCheck
from gkjax.diagnosis.verify.explanations import check_signal
from gkjax.diagnosis.verify.observations import unless_assumed
from gkjax.diagnosis.verify.signals import RecordedSignal, SignalSource
from gkjax.policy.interface import prepare
from gkjax.policy.onnx_file import read_model
from gkjax.policy.reference import run_sequence
from gkjax.trace import ChannelName, Trace

# The channels that this check needs.
NEEDS = (ChannelName.OBS, ChannelName.ACTION)

_TOLERANCE = 1e-3  # times one plus the row's largest action: what a GPU's reduced precision loses
_HUGE_ACTION = 1e9  # stands for NaN and infinity, so that they count as differences
_USE_SAME_POLICY = "use the policy that the trace was recorded with"

_NORMALISER_OPS = ("Sub", "Div", "Mul", "Add")
_FIT_ROWS = 240  # the other rows test the fit
_FIT_ITERATIONS = 30
_REPRODUCED = 1e-4  # the mean squared error that is allowed, as a share of the actions' variance
_MIN_CORRELATION = 0.5


class ReferencePolicy:
    """A policy that runs under onnxruntime, which starts several times faster than JAX.

    Attributes:
        path: The policy's file.
        model: The policy as an ONNX model.
        files: Every file that it was read from.
        interface: Its inputs and outputs.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model, self.files = read_model(path)
        with errors_about(path):
            self.interface = prepare(self.model)

    def actions(self, obs: np.ndarray, reset: np.ndarray, model: onnx.ModelProto | None = None) -> np.ndarray:
        """Return the action for each row of `obs`. A recurrent state starts again on the rows where `reset` is true.

        `model` is an edited copy of the policy's own, to run in its place.
        """
        with errors_about(self.path):
            actions = run_sequence(model or self.model, self.interface, obs, reset)[0]
        return np.nan_to_num(actions.astype(float), nan=_HUGE_ACTION, posinf=_HUGE_ACTION, neginf=-_HUGE_ACTION)


def check_policy(trace: Trace, policy: ReferencePolicy, contract: Contract) -> BoundaryCheck:
    """Check the recorded actions against the policy's, before or after the contract's own clip of them.

    Raises:
        InvalidInput: The policy has another number of observations or actions than the trace.
    """
    signal = _action_signal(trace, policy, contract.action_joints)
    if contract.action.raw_clip:
        clipped = np.clip(signal.expected, *contract.action.raw_clip)
        if signal.matches(clipped):
            signal = dataclasses.replace(signal, expected=clipped)
    check = unless_assumed(check_signal("B", "policy", signal), trace, NEEDS)
    if check.unexplained:
        return dataclasses.replace(check, mismatches=[_why_actions_differ(trace, policy, signal)])
    return check


def _action_signal(trace: Trace, policy: ReferencePolicy, joints: Sequence[str]) -> RecordedSignal:
    rows, obs_width = trace.obs.shape
    if policy.interface.obs_width != obs_width:
        raise InvalidInput(
            f"{policy.path}: takes {policy.interface.obs_width} observations, and the trace has {obs_width}; "
            f"{_USE_SAME_POLICY}"
        )
    recorded = trace.action
    expected = policy.actions(trace.obs, trace.reset)
    if expected.shape != recorded.shape:
        raise InvalidInput(
            f"{policy.path}: gives {expected.shape[1]} actions, and the trace has {len(joints)}; {_USE_SAME_POLICY}"
        )

    sources = [SignalSource(expected)]
    known = np.ones(rows, bool)
    if policy.interface.states:
        known = np.isinf(trace.unbroken)
        never_reset = policy.actions(trace.obs, np.arange(rows) == 0)
        always_reset = policy.actions(trace.obs, np.ones(rows, bool))
        sources.append(SignalSource(never_reset, (mismatches.RECURRENT_STATE_KEPT,)))
        sources.append(SignalSource(always_reset, (mismatches.RECURRENT_STATE_DROPPED,)))

    row_tolerance = _TOLERANCE * (1 + np.abs(recorded).max(axis=1, keepdims=True))
    row_tolerance = row_tolerance + 2 * trace.error(ChannelName.ACTION)
    if trace.error(ChannelName.OBS):  # see how far the rounding of the observations can move the actions
        jitter = np.random.default_rng(0).uniform(-1, 1, trace.obs.shape) * trace.channels[ChannelName.OBS].error
        moved = np.abs(policy.actions(trace.obs + jitter, trace.reset) - expected)
        row_tolerance = row_tolerance + 2 * moved.max(axis=0) + 2 * moved.max(axis=1, keepdims=True)
    zeros = np.zeros(len(joints))
    unchanged = Stages(scale=zeros + 1, offset=zeros, bounds=np.array([zeros - np.inf, zeros + np.inf]))
    return RecordedSignal(
        labels=joints,
        recorded=recorded,
        expected=expected,
        sources=sources,
        stages=unchanged,
        episode_step=trace.episode_step,
        known=known,
        tolerance=np.broadcast_to(row_tolerance, recorded.shape),
        scale_slack=zeros,
        offset_slack=zeros,
        ticks=trace.ticks,
    )


def _why_actions_differ(trace: Trace, policy: ReferencePolicy, signal: RecordedSignal) -> Mismatch:
    bypassed = without_normaliser(policy.model, policy.interface.obs.name)
    if bypassed and signal.matches(policy.actions(trace.obs, trace.reset, bypassed)):
        return mismatches.NORMALISER_SKIPPED
    if not policy.interface.states and _lacks_normaliser(trace, policy):
        return mismatches.NORMALISER_MISSING
    error = np.abs(signal.recorded - signal.expected)[signal.known]
    wrong_rows = (error > signal.tolerance[signal.known]).any(axis=1)
    worst_joint = signal.labels[error.max(axis=0).argmax()]
    return mismatches.another_policy(int(wrong_rows.sum()), len(wrong_rows), float(error.max()), worst_joint)


def without_normaliser(model: onnx.ModelProto, obs_input: str) -> onnx.ModelProto | None:
    """Return a copy of a model in which the shift and scale of its input are bypassed, or None if it has neither."""
    bypassed = copy.deepcopy(model)
    value = obs_input
    while True:
        readers = [node for node in bypassed.graph.node if value in node.input]
        if len(readers) != 1 or readers[0].op_type not in _NORMALISER_OPS:
            break
        node = readers[0]
        node.CopyFrom(onnx.helper.make_node("Identity", [value], node.output))
        value = node.output[0]
    return bypassed if value != obs_input else None


def _lacks_normaliser(trace: Trace, policy: ReferencePolicy) -> bool:
    """Return whether some shift and scale of each observation makes the policy give the recorded actions.

    The fit is slow, so it is tried only if standardising by the trace's own statistics brings the actions closer.
    """
    recorded = trace.action
    centred = recorded - recorded.mean(axis=0)
    if not centred.any():
        return False

    def correlation(obs: np.ndarray) -> float:
        actions = policy.actions(obs, trace.reset)
        if not actions.std():
            return 0.0
        return float(np.corrcoef((actions - actions.mean(axis=0)).ravel(), centred.ravel())[0, 1])

    standardised = (trace.obs - trace.obs.mean(axis=0)) / (trace.obs.std(axis=0) + 1e-2)
    if correlation(standardised) < max(_MIN_CORRELATION, correlation(trace.obs)):
        return False
    rows = np.unique(np.linspace(0, len(recorded) - 1, min(_FIT_ROWS, len(recorded) // 2)).astype(int))
    try:
        scale, shift = _fit_normaliser(policy.path, standardised[rows], recorded[rows])
    except GkjaxError:  # onnxruntime runs some operators that the conversion to JAX refuses
        return False
    error = ((policy.actions(scale * standardised + shift, trace.reset) - recorded) ** 2).mean()
    return bool(error / (recorded.var(axis=0).mean() + 1e-12) < _REPRODUCED)


def _fit_normaliser(path: Path, obs: np.ndarray, actions: np.ndarray) -> np.ndarray:
    """Fit the scale and the shift of each observation, `(2, obs)`, by Levenberg-Marquardt."""
    import jax

    from gkjax.policy import load_policy

    policy = load_policy(path)

    def act(one_obs: jax.Array) -> jax.Array:
        return policy.apply(policy.params, policy.carry, one_obs)[1]

    forward = jax.jit(jax.vmap(act))
    derivatives = jax.jit(jax.vmap(jax.jacrev(act)))

    def residual(normaliser: np.ndarray) -> np.ndarray:
        scale, shift = normaliser
        return (actions - np.asarray(forward(scale * obs + shift))).ravel()

    width = obs.shape[1]
    best = np.array([np.ones(width), np.zeros(width)])
    damping = 1.0
    for _ in range(_FIT_ITERATIONS):
        error = residual(best)
        by_shift = np.asarray(derivatives(best[0] * obs + best[1]))
        by_scale = by_shift * obs[:, None].astype(np.float32)
        jacobian = np.concatenate([by_scale, by_shift], axis=2).reshape(-1, 2 * width)
        step = np.linalg.solve(jacobian.T @ jacobian + damping * np.eye(2 * width), jacobian.T @ error)
        candidate = best + step.reshape(2, width)
        if (residual(candidate) ** 2).sum() < (error**2).sum():
            best = candidate
            damping /= 4
        else:
            damping *= 8
        if (error**2).mean() < 1e-3 * _REPRODUCED * actions.var(axis=0).mean():
            break
    return best
