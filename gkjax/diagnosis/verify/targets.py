"""Boundary C, first half: the recorded actions give the recorded joint targets, at the contract's rate."""

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import Stages, action_stages
from gkjax.core.findings import mismatches
from gkjax.diagnosis import replay
from gkjax.diagnosis.config_fields import rounding_slack
from gkjax.diagnosis.replay import TraceReplay
from gkjax.diagnosis.verify.checks import BoundaryCheck
from gkjax.diagnosis.verify.explanations import check_signal
from gkjax.diagnosis.verify.signals import RecordedSignal, SignalSource, float32_tolerance
from gkjax.trace import ChannelName, Trace

# The channels that the check of the targets needs.
NEEDS = (*replay.NEEDS, ChannelName.TARGET)
_SAME_PERIOD = 1e-3  # relative


def check_rate(trace: Trace, contract: Contract) -> list[BoundaryCheck]:
    """Return a failed check if the trace states another policy period than the contract, and otherwise none."""
    period = trace.manifest.policy_dt
    if period is None or abs(period / contract.policy_dt - 1) < _SAME_PERIOD:
        return []
    return [BoundaryCheck("C", "target", "fail", [mismatches.policy_rate(period, contract.policy_dt)])]


def check_targets(trace: Trace, contract: Contract, replayed: TraceReplay) -> BoundaryCheck:
    """Check the recorded joint targets against those that the contract makes of the recorded actions."""
    recorded = trace.by_joint(ChannelName.TARGET, contract.joints)
    stages = _with_one_clip(contract)
    signal = RecordedSignal(
        labels=contract.joints,
        recorded=recorded,
        expected=replayed.target,
        sources=_sources(trace.action, contract, replayed.signals.joint_pos),
        stages=stages,
        episode_step=trace.episode_step,
        known=replayed.known,
        tolerance=float32_tolerance(recorded, stages.scale),
        scale_slack=rounding_slack(contract, "action.scale"),
        offset_slack=rounding_slack(contract, "action.offset"),
        start="rest",
    )
    return check_signal("C", "target", signal)


def _with_one_clip(contract: Contract) -> Stages:
    """Return the action's stages, with the clip of the raw action turned into bounds on the target."""
    stages = action_stages(contract)
    if not contract.action.raw_clip:
        return stages
    raw_bounds = np.outer(contract.action.raw_clip, stages.scale)
    if not contract.action.relative:
        raw_bounds = raw_bounds + stages.offset
    return stages._replace(bounds=np.clip(np.sort(raw_bounds, axis=0), *stages.bounds))


def _sources(actions: np.ndarray, contract: Contract, joint_pos: np.ndarray) -> list[SignalSource]:
    """Return the action as added to the offset and as added to the joint position, with the contract's way first."""
    action = contract.action
    if action.relative:
        return [SignalSource(actions, baseline=joint_pos), SignalSource(actions, (mismatches.ABSOLUTE_ACTION,))]
    sources = [SignalSource(actions), SignalSource(actions, (mismatches.RELATIVE_ACTION,), baseline=joint_pos)]
    if all(action.scale):  # the position may also be added first, and the sum then delayed, filtered or clipped
        summed = actions + (joint_pos - action.offset) / action.scale
        sources.append(SignalSource(summed, (mismatches.RELATIVE_ACTION,)))
    return sources
