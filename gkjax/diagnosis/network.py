"""Boundary B: the policy on the recorded observations gives the recorded actions."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx

from gkjax.core.errors import InvalidInput, errors_about
from gkjax.diagnosis import normaliser
from gkjax.diagnosis.channel import Channel, Check, Difference, Origin
from gkjax.diagnosis.search import explain
from gkjax.policy.interface import prepare
from gkjax.policy.onnx_file import read_model
from gkjax.policy.reference import run_sequence
from gkjax.trace import Trace

_TOLERANCE = 1e-3  # of the row's largest action, plus one: what a GPU's reduced precision loses
_ANOTHER = "use the policy that the trace was recorded with"


class Network:
    """A policy under onnxruntime, which starts several times faster than JAX."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.model, self.files = read_model(path)
        with errors_about(path):
            self.interface = prepare(self.model)

    def __call__(self, obs: np.ndarray, reset: np.ndarray, model: onnx.ModelProto | None = None) -> np.ndarray:
        with errors_about(self.path):
            actions = run_sequence(model or self.model, self.interface, obs, reset)[0]
        return np.nan_to_num(actions.astype(float), nan=1e9, posinf=1e9, neginf=-1e9)


def _channel(trace: Trace, network: Network, joints: Sequence[str]) -> Channel:
    if (width := network.interface.obs_width) != trace.obs.shape[1]:
        raise InvalidInput(
            f"{network.path}: takes {width} observations, and the trace has {trace.obs.shape[1]}; {_ANOTHER}"
        )
    expected, zero = network(trace.obs, trace.reset), np.zeros(len(joints))
    if expected.shape != trace.action.shape:
        raise InvalidInput(
            f"{network.path}: gives {expected.shape[1]} actions, and the trace has {len(joints)}; {_ANOTHER}"
        )
    origins, known = [Origin(expected)], np.ones(len(expected), bool)
    tolerance = _TOLERANCE * (1 + np.abs(trace.action).max(axis=1, keepdims=True)) + zero
    if network.interface.states:
        known = np.cumsum(trace.reset) > 0
        starts = {
            "keeps its recurrent state across a reset": np.arange(len(expected)) == 0,
            "starts from a zero recurrent state at every step": np.ones(len(expected), bool),
        }
        origins += [Origin(network(trace.obs, reset), (Difference("init", text),)) for text, reset in starts.items()]
    bounds = np.array([zero - np.inf, zero + np.inf])
    numbers = {"gain": zero + 1, "offset": zero, "gain_slack": zero, "offset_slack": zero, "bounds": bounds}
    return Channel(joints, trace.action, expected, origins, trace.step, known, tolerance, **numbers)  # type: ignore[arg-type]


def _mismatch(trace: Trace, network: Network, channel: Channel) -> Difference:
    bare = normaliser.without_normaliser(network.model, network.interface.obs.name)
    if bare and channel.agrees(network(trace.obs, trace.reset, bare)):
        text = "was run without its observation normaliser, which this file holds; export it with the normaliser"
        return Difference("mismatch", text)
    if not network.interface.states and normaliser.is_missing(
        network.path, lambda obs: network(obs, trace.reset), trace
    ):
        text = (
            "lacks the observation normaliser that the trace's policy had: a shift and a scale for each input "
            "reproduce the recorded actions; export it with the normaliser"
        )
        return Difference("mismatch", text)
    error = np.abs(channel.recorded - channel.expected)[channel.known]
    wrong, worst = (error > channel.tolerance[channel.known]).any(axis=1), channel.labels[error.max(axis=0).argmax()]
    text = (
        f"gives other actions than the recorded ones on {wrong.sum()} of {len(wrong)} rows, by up to "
        f"{error.max():.3g} ({worst}); check that it is the checkpoint and the export that the trace ran"
    )
    return Difference("mismatch", text, size=float(error.max()))


def check_policy(trace: Trace, network: Network, joints: Sequence[str]) -> Check:
    channel = _channel(trace, network, joints)
    check = explain("B", "policy", channel)
    if any(difference.pattern == "unexplained" for difference in check.differences):
        return replace(check, differences=[_mismatch(trace, network, channel)])
    return check
