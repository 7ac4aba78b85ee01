"""Boundary C, first half: the recorded actions give the recorded joint targets, at the contract's rate."""

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import Stages, action_stages
from gkjax.core.findings import mismatches
from gkjax.core.names import find
from gkjax.diagnosis.config_fields import rounding_slack
from gkjax.diagnosis.replay import TraceReplay, settled_rows
from gkjax.diagnosis.verify.checks import BoundaryCheck
from gkjax.diagnosis.verify.explanations import check_signal
from gkjax.diagnosis.verify.observations import unless_assumed
from gkjax.diagnosis.verify.signals import (
    RecordedSignal,
    SignalSource,
    float32_tolerance,
    labels_where,
    rounding_tolerance,
)
from gkjax.trace import ChannelName, Trace

# The channels that the check of the targets needs.
NEEDS = (ChannelName.ACTION, ChannelName.TARGET)
_SAME_PERIOD = 1e-3  # relative


def check_rate(trace: Trace, contract: Contract) -> list[BoundaryCheck]:
    """Return a failed check if the trace states another policy period than the contract, and otherwise none."""
    period = trace.manifest.policy_dt
    if period is None or abs(period / contract.policy_dt - 1) < _SAME_PERIOD:
        return []
    return [BoundaryCheck("C", "target", "fail", [mismatches.policy_rate(period, contract.policy_dt)])]


def check_targets(trace: Trace, contract: Contract, replayed: TraceReplay) -> list[BoundaryCheck]:
    """Check the recorded joint targets against those that the contract makes of the recorded actions."""
    joints = contract.action_joints
    moved = [contract.joints.index(joint) for joint in joints]
    recorded = trace.by_joint(ChannelName.TARGET, joints)
    expected = replayed.target[:, moved]
    every_joint = _with_one_clip(contract)
    stages = every_joint._replace(
        scale=every_joint.scale[moved], offset=every_joint.offset[moved], bounds=every_joint.bounds[:, moved]
    )
    source_error = trace.error(ChannelName.ACTION) * np.abs(stages.scale)
    source_error += trace.error(ChannelName.JOINT_POS) * contract.action.relative
    rounding = rounding_tolerance(recorded, expected, trace.error(ChannelName.TARGET), source_error)
    signal = RecordedSignal(
        labels=joints,
        recorded=recorded,
        expected=expected,
        sources=_sources(trace, contract.action.relative, stages, replayed.signals.joint_pos[:, moved]),
        stages=stages,
        episode_step=trace.episode_step,
        known=settled_rows(trace, stages.delay, stages.smoothing),
        tolerance=float32_tolerance(recorded, stages.scale) + rounding,
        scale_slack=rounding_slack(contract, "action.scale")[moved],
        offset_slack=rounding_slack(contract, "action.offset")[moved],
        start="rest",
        ticks=trace.ticks,
    )
    check = unless_assumed(check_signal("C", "target", signal), trace, (ChannelName.ACTION, ChannelName.TARGET))
    return [check, *_check_held(trace, contract, replayed)]


def _check_held(trace: Trace, contract: Contract, replayed: TraceReplay) -> list[BoundaryCheck]:
    """Return a failed check if a joint that no action moves is held somewhere else than at its offset."""
    logged = trace.channels[ChannelName.TARGET].joints
    held = [
        joint for joint in contract.joints if joint not in contract.action_joints and find(joint, logged) is not None
    ]
    places = [contract.joints.index(joint) for joint in held]
    shifts = trace.by_joint(ChannelName.TARGET, held) - replayed.target[:, places]
    slack = rounding_slack(contract, "action.offset")[places] + trace.error(ChannelName.TARGET) + 1e-4
    wrong = (np.abs(shifts) > slack).all(axis=0) & (np.ptp(shifts, axis=0) <= 2 * slack)
    if not wrong.any():
        return []
    mismatch = mismatches.offset(labels_where(held, wrong), shifts[0, wrong], False, False)
    return [BoundaryCheck("C", "target", "fail", [mismatch])]


def _with_one_clip(contract: Contract) -> Stages:
    """Return the action's stages, with the clip of the raw action turned into bounds on the target."""
    stages = action_stages(contract)
    if not contract.action.raw_clip:
        return stages
    raw_bounds = np.outer(contract.action.raw_clip, stages.scale)
    if not contract.action.relative:
        raw_bounds = raw_bounds + stages.offset
    return stages._replace(bounds=np.clip(np.sort(raw_bounds, axis=0), *stages.bounds))


def _sources(trace: Trace, relative: bool, stages: Stages, joint_pos: np.ndarray) -> list[SignalSource]:
    """Return the action as added to the offset and as added to the joint position, with the contract's way first."""
    actions = trace.action
    if relative:
        return [SignalSource(actions, baseline=joint_pos), SignalSource(actions, (mismatches.ABSOLUTE_ACTION,))]
    if not trace.has(ChannelName.JOINT_POS):
        return [SignalSource(actions)]
    sources = [SignalSource(actions), SignalSource(actions, (mismatches.RELATIVE_ACTION,), baseline=joint_pos)]
    if stages.scale.all():  # the position may also be added first, and the sum then delayed, filtered or clipped
        summed = actions + (joint_pos - stages.offset) / stages.scale
        sources.append(SignalSource(summed, (mismatches.RELATIVE_ACTION,)))
    return sources
