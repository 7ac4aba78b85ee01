"""Boundary C, first half: the recorded actions give the recorded joint targets."""

import numpy as np

from gkjax.contract import Contract
from gkjax.diagnosis.channel import Channel, Check, Difference, Origin, float_tolerance
from gkjax.diagnosis.replay import Replay
from gkjax.diagnosis.rounding import slack
from gkjax.diagnosis.search import explain
from gkjax.trace import Trace

_OPEN = (-np.inf, np.inf)


def _origins(trace: Trace, contract: Contract, position: np.ndarray) -> list[Origin]:
    action = contract.action
    if action.relative:
        text = "is the action added to the offset, and the contract adds it to the current position"
        return [Origin(trace.action, added=position), Origin(trace.action, (Difference("relative", text, "relative"),))]
    text = "is the action added to the current joint position, and the contract adds it to the offset"
    relative = (Difference("relative", text, "relative"),)
    found = [Origin(trace.action), Origin(trace.action, relative, position)]
    if all(action.scale):  # the sum is formed first, and then delayed, filtered or clipped
        found.append(Origin(trace.action + (position - action.offset) / action.scale, relative))
    return found


def target_channel(trace: Trace, recorded: np.ndarray, contract: Contract, played: Replay) -> Channel:
    action = contract.action
    gain, offset = np.array(action.scale), np.array(action.offset)
    bounds = np.array(action.clip or [_OPEN] * len(gain)).T
    if action.raw_clip:
        bounds = np.clip(np.sort(np.outer(action.raw_clip, gain) + offset * (not action.relative), axis=0), *bounds)
    return Channel(
        labels=contract.joints,
        recorded=recorded,
        expected=played.target,
        origins=_origins(trace, contract, played.signals.joint_pos),
        step=trace.step,
        known=played.known,
        tolerance=float_tolerance(recorded, gain),
        gain=gain,
        offset=offset,
        gain_slack=slack(contract, "action.scale"),
        offset_slack=slack(contract, "action.offset"),
        bounds=bounds,
        smoothing=action.filter,
        delay=action.delay_steps,
        start="rest",
    )


def check_rate(trace: Trace, contract: Contract) -> list[Check]:
    period, stated = trace.manifest.policy_dt, contract.policy_dt
    if period is None or abs(period / stated - 1) < 1e-3:
        return []
    text = f"is updated at {1 / period:.4g} Hz by the trace's manifest, and the contract has {1 / stated:.4g} Hz"
    return [Check("C", "target", "fail", [Difference("rate", text, "policy_dt", size=period)])]


def check_targets(trace: Trace, recorded: np.ndarray | None, contract: Contract, played: Replay) -> Check:
    if recorded is None:
        return Check("C", "target", "skipped")
    return explain("C", "target", target_channel(trace, recorded, contract, played))
