"""What a log shows the robot doing: whether it falls, and whether its joints follow their targets."""

import numpy as np

from gkjax.contract import Contract
from gkjax.core import rotations
from gkjax.core.findings import logs as findings
from gkjax.core.names import find
from gkjax.core.result import Finding
from gkjax.diagnosis.logs.joints import are_wheels
from gkjax.diagnosis.replay import DOWN
from gkjax.trace import ChannelName, Trace

_FALLEN_TILT = 0.75  # rad; harnesses end an episode at 0.8 and more
_UPRIGHT_TILT = 0.4  # rad
_FALLEN_HEIGHT = 0.68  # of the height a moment before; harnesses end an episode at 0.6
_FALLING_S = 1.5
_SMOOTHED_S = 0.3
_MOVED = 0.008  # rad
_FOLLOWED = 0.6


def row_period(trace: Trace, contract: Contract | None) -> float:
    """Return the usual seconds between rows. A log with no clock is taken to have a row for each policy step."""
    if trace.time_unit == "seconds":
        return float(np.median(np.diff(trace.times))) or float(np.diff(trace.times).mean())
    return contract.policy_dt if contract else 0.02


def find_falls(trace: Trace, period: float, due: tuple[np.ndarray, np.ndarray] | None = None) -> np.ndarray:
    """Return the row at which each fall is first seen.

    A fall is a tilt that no gait has, or a quick drop of the base with which an episode ends.

    Args:
        trace: The log, with its rows' steps marked.
        period: The seconds between its rows.
        due: For a motion tracker, the height and the orientation that its clip asks of the base on each row.
    """
    count = len(trace.times)
    tilt = np.zeros(count)
    if trace.has(ChannelName.BASE_QUAT):
        down = rotations.unrotate(trace.at_steps(ChannelName.BASE_QUAT), DOWN)
        wanted = DOWN if due is None else rotations.unrotate(due[1], DOWN)
        tilt = np.arccos(np.clip((down * wanted).sum(axis=1), -1, 1))
    height = trace.at_steps(ChannelName.BASE_POS)[:, 2] if trace.has(ChannelName.BASE_POS) else np.ones(count)
    if due is not None:
        height = height + due[0].max() - due[0]
    falls = []
    for rows in np.split(np.arange(count), np.flatnonzero(trace.reset[1:]) + 1):
        state = np.sign((tilt[rows] > _FALLEN_TILT) * 1 - (tilt[rows] < _UPRIGHT_TILT))
        marked = rows[state != 0]
        tipped = marked[np.diff(state[state != 0], prepend=0) > 0].tolist()
        recent = height[rows[-max(round(_FALLING_S / period), 1) :]]
        is_cut_short = rows[-1] < count - 1 or tilt[rows[-1]] > _UPRIGHT_TILT or due is not None
        if not tipped and is_cut_short and 0 < recent.max() < 2 and 0 < recent[-1] < _FALLEN_HEIGHT * recent.max():
            tipped = [rows[-1]]
        if due is not None and not tipped and height[rows].min() < _FALLEN_HEIGHT * height[rows[0]]:
            tipped = [rows[(height[rows] < _FALLEN_HEIGHT * height[rows[0]]).argmax()]]
        falls += tipped
    return np.array(falls, int)


def check_following(trace: Trace, contract: Contract | None) -> list[Finding]:
    """Report joints that do not follow their targets. A loaded joint gives way, so only the best is judged."""
    if not trace.has(ChannelName.TARGET, ChannelName.JOINT_POS):
        return []
    logged = trace.channels[ChannelName.JOINT_POS].joints
    joints = tuple(joint for joint in trace.channels[ChannelName.TARGET].joints if find(joint, logged) is not None)
    window = max(round(_SMOOTHED_S / row_period(trace, contract)), 1)
    blocks = len(trace.times) // window
    if blocks < 12 or not joints:
        return []

    def smoothed(name: ChannelName) -> np.ndarray:
        values = trace.by_joint(name, joints)[: blocks * window].reshape(blocks, window, -1).mean(axis=1)
        return np.asarray(values - values.mean(axis=0))

    target = smoothed(ChannelName.TARGET)
    moves = (target.std(axis=0) > _MOVED) & ~are_wheels(joints, contract)
    if moves.sum() < len(joints) / 2:
        return []
    shares = (target * smoothed(ChannelName.JOINT_POS)).sum(axis=0)[moves] / (target**2).sum(axis=0)[moves]
    return [findings.NOT_FOLLOWING(share=max(shares.max(), 0))] if shares.max() < _FOLLOWED else []


def shaking(trace: Trace, rows_in_a_step: int) -> float:
    """Return the rms in rad of the part of the targets that reverses at every policy step, as a trial's `jitter`."""
    if not trace.has(ChannelName.TARGET):
        return 0.0
    reversal = np.diff(trace.at_steps(ChannelName.TARGET)[::rows_in_a_step], 2, axis=0) / 4
    is_whole = (trace.unbroken >= 2 * rows_in_a_step) & (trace.episode_step >= 2 * rows_in_a_step)
    is_whole = is_whole[::rows_in_a_step][2:]
    return float(np.sqrt((reversal[is_whole] ** 2).mean())) if is_whole.any() else 0.0
