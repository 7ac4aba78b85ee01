"""A log's signals against each other: units, wraps, the clock, positions against velocities, and the IMU."""

import dataclasses
from typing import NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.core import rotations
from gkjax.core.findings import logs as findings
from gkjax.core.result import Finding
from gkjax.diagnosis.logs.joints import are_wheels
from gkjax.trace import ChannelName, Trace

_DEGREE = np.pi / 180
_SURELY_DEGREES = 7.0  # no joint but a wheel turns so many radians
_EXPLAINED = 0.5  # the share of the changes that velocities must explain for their ratio to mean anything
_JUMP = 12.0  # times the error that nineteen rows in twenty stay under
_STALE = 0.2  # the share of rows without a change, above which a signal is refreshed more slowly than the log
_SPAN_S = 0.016
_FAST_LOG_S = 0.0075
# By how much velocities may differ from the changes of position. A slow log samples them just before each new target,
# when they are lowest.
_SAME_IF_FAST = 0.08
_SAME_IF_SLOW = 0.3
_FAR_APART = 1.6  # times
_SAME_RATE = 0.1  # a loop that sleeps for its period runs a little slow
_JITTER_S = 1e-4


class RateFit(NamedTuple):
    """The factor from velocities to the changes between rows, and the share of those changes that it explains."""

    period: float
    explained: float


def _fit_rate(change: np.ndarray, velocity: np.ndarray, usable: np.ndarray | None = None) -> RateFit:
    """Fit by the summed products with the changes, which noise on the velocities does not bias."""
    mean = 0.5 * (velocity[1:] + velocity[:-1])
    size = np.abs(change).max(axis=1)
    usable = (size <= np.quantile(size, 0.98)) & (True if usable is None else usable)
    change = change[usable]
    mean = mean[usable]
    product = float((change * mean).sum())
    if product <= 0:
        return RateFit(0.0, 0.0)
    by_change = float((change**2).sum()) / product
    by_velocity = product / float((mean**2).sum())
    return RateFit(by_change, by_velocity / by_change)


def _turns(quat: np.ndarray) -> np.ndarray:
    """Return the rotation from each row to the next, as a vector in the base frame."""
    step = rotations.compose(rotations.inverse(quat[:-1]), quat[1:])
    return np.asarray(2 * step[:, 1:] * np.sign(step[:, :1]))


def _joint_rate(trace: Trace, usable: np.ndarray | None = None, span: int = 1) -> RateFit:
    """Fit the joints' rate, after taking the mean of every `span` rows, in which the encoders' steps matter less."""
    blocks = len(trace.times) // span
    position, velocity = (
        trace.at_steps(name)[: blocks * span].reshape(blocks, span, -1).mean(axis=1)
        for name in (ChannelName.JOINT_POS, ChannelName.JOINT_VEL)
    )
    if usable is not None:
        whole = np.append(True, usable)[: blocks * span].reshape(blocks, span).min(axis=1)
        usable = whole[1:] & (whole[:-1] | (span == 1))
    return _fit_rate(np.diff(position, axis=0) / span, velocity, usable)


def implied_period(trace: Trace) -> float | None:
    """Return the seconds between rows that the joints' positions and velocities imply, if they imply any."""
    if not trace.has(ChannelName.JOINT_POS, ChannelName.JOINT_VEL):
        return None
    return _joint_rate(trace).period or None


def state_jumps(trace: Trace) -> np.ndarray:
    """Say for each row whether the robot was put somewhere else since the row before."""
    jumps = np.zeros(len(trace.times), bool)
    for name, least in ((ChannelName.JOINT_POS, 0.1), (ChannelName.BASE_POS, 0.05), (ChannelName.BASE_QUAT, 0.05)):
        if trace.has(name):
            values = trace.at_steps(name)
            size = np.abs(_turns(values) if name == ChannelName.BASE_QUAT else np.diff(values, axis=0)).max(axis=1)
            around = np.maximum(np.append(size[1:], 0), np.append(0, size[:-1]))
            if np.mean(size == 0) < _STALE:
                jumps[1:] |= size > np.maximum(np.maximum(3 * around, least), _JUMP / 4 * np.quantile(size, 0.95))
    return jumps


def without_blank_channels(trace: Trace) -> Trace:
    """Leave out the signals that are zero throughout while the joints move, since those were not measured."""
    moves = trace.has(ChannelName.JOINT_POS) and np.ptp(trace.at_steps(ChannelName.JOINT_POS), axis=0).any()
    unmeasured = [ChannelName.BASE_POS, ChannelName.BASE_LIN_VEL, ChannelName.BASE_ANG_VEL, ChannelName.JOINT_VEL]
    unmeasured += [ChannelName.FEEDFORWARD, ChannelName.EFFORT] * trace.is_table
    blank = [name for name in unmeasured if moves and trace.has(name) and not trace.channels[name].values.any()]
    return dataclasses.replace(trace, channels={k: v for k, v in trace.channels.items() if k not in blank})


def _converted(trace: Trace, name: ChannelName, found: list[Finding]) -> Trace:
    found.append(findings.IN_DEGREES(signal=name))
    return trace.with_channel(name, trace.at_steps(name) * _DEGREE, error=trace.channels[name].error * _DEGREE)


def in_radians(trace: Trace, contract: Contract | None, found: list[Finding]) -> Trace:
    """Convert the angles, and then their rates, that can only be in degrees."""
    is_in_degrees = False
    for name in (ChannelName.JOINT_POS, ChannelName.TARGET):
        if trace.has(name):
            sizes = np.quantile(np.abs(trace.at_steps(name)), 0.9, axis=0)
            # A failing policy sends huge targets, which say nothing of their unit.
            is_runaway = name == ChannelName.TARGET and trace.has(ChannelName.OBS) and not is_in_degrees
            if np.mean(sizes > _SURELY_DEGREES) > 0.35 and not is_runaway:
                trace = _converted(trace, name, found)
                is_in_degrees |= name == ChannelName.JOINT_POS
    period = np.median(np.diff(trace.times)) if trace.time_unit == "seconds" else contract and contract.policy_dt
    fits = {}
    if trace.has(ChannelName.JOINT_POS, ChannelName.JOINT_VEL):
        fits[ChannelName.JOINT_VEL] = _joint_rate(trace)
    if trace.has(ChannelName.BASE_QUAT, ChannelName.BASE_ANG_VEL):
        turns = _turns(trace.at_steps(ChannelName.BASE_QUAT))
        fits[ChannelName.BASE_ANG_VEL] = _fit_rate(turns, trace.at_steps(ChannelName.BASE_ANG_VEL))
    for name, fit in fits.items():
        is_telling = fit.explained > 0.2 or (is_in_degrees and fit.explained > 0)
        if is_telling and fit.period * np.sqrt(fit.explained) < 6 * _DEGREE * (period or 0.005):
            trace = _converted(trace, name, found)
    return trace


def unwrapped(trace: Trace, contract: Contract | None, found: list[Finding]) -> Trace:
    """Bring back the angles that are a whole turn away from the rest of the joint's motion, or from any usual pose."""
    if not trace.has(ChannelName.JOINT_POS):
        return trace
    channel = trace.channels[ChannelName.JOINT_POS]
    steady = np.unwrap(channel.values, axis=0, discont=5.5)
    turns = np.median(steady, axis=0) / (2 * np.pi)
    steady -= 2 * np.pi * np.where(np.abs(turns) > 0.56, turns.round(), 0)
    is_wheel = are_wheels(channel.joints, contract) | (np.ptp(steady, axis=0) > 2 * np.pi)
    is_off = (np.abs(steady - channel.values) > 1).any(axis=0) & ~is_wheel
    if not is_off.any():
        return trace
    found.append(findings.WRAPPED(joints=np.array(channel.joints)[is_off].tolist()))
    return trace.with_channel(ChannelName.JOINT_POS, np.where(is_off, steady, channel.values))


def _check_imu(trace: Trace, period: float | None, usable: np.ndarray, found: list[Finding]) -> Trace:
    """Read the orientation and the gyro in another convention, if only that one makes them agree."""
    quat = trace.at_steps(ChannelName.BASE_QUAT)
    spin = trace.at_steps(ChannelName.BASE_ANG_VEL)
    readings = {
        "": (quat, spin),
        "the quaternion is in xyzw order": (np.roll(quat, 1, axis=1), spin),
        "the quaternion is in wxyz order": (np.roll(quat, -1, axis=1), spin),
        "the gyro is in the world frame": (quat, rotations.unrotate(quat, spin)),
        "the gyro is in the base frame": (quat, rotations.rotate(quat, spin)),
        "it turns the world into the base": (rotations.inverse(quat), spin),
    }
    fits = {words: _fit_rate(_turns(own), rate, usable) for words, (own, rate) in readings.items()}
    best = max(fits, key=lambda words: fits[words].explained)
    turned = np.abs(_turns(quat)[usable]).mean() if usable.any() else 0.0
    if turned < 20 * trace.error(ChannelName.BASE_QUAT) + 0.03 * (period or 0.02):
        return trace
    unchanged = float(np.mean(~np.diff(quat, axis=0).any(axis=1)))
    if unchanged > _STALE:
        found.append(findings.IMU_STALE(share=1 - unchanged))
        return trace
    if fits[best].explained > _EXPLAINED and 1 - fits[best].explained < 0.4 * (1 - fits[""].explained):
        found.append(findings.IMU_REREAD(reading=best))
        quat, spin = readings[best]
        return trace.with_channel(ChannelName.BASE_QUAT, quat).with_channel(ChannelName.BASE_ANG_VEL, spin)
    if fits[""].explained < 0.1:
        found.append(findings.IMU_DISAGREES())
    return trace


def _settle_velocity_frame(trace: Trace, usable: np.ndarray) -> Trace:
    """Choose the frame of a linear velocity by the positions. A loader that does not know it takes the base's."""
    change = np.diff(trace.at_steps(ChannelName.BASE_POS), axis=0)
    if_body = trace.at_steps(ChannelName.BASE_LIN_VEL)
    if_world = rotations.unrotate(trace.at_steps(ChannelName.BASE_QUAT), if_body)
    left = [1 - _fit_rate(change, velocity, usable).explained for velocity in (if_body, if_world)]
    if min(left) > 0.5 * max(left):
        return trace
    return trace.with_channel(ChannelName.BASE_LIN_VEL, if_body if left[0] < left[1] else if_world, assumed=False)


def check_rates(trace: Trace, contract: Contract | None, found: list[Finding]) -> Trace:
    """Check the clock, and each position against its velocity. The rows' steps must be marked."""
    usable = trace.follows[1:]
    if usable.sum() < 10:
        return trace
    has_steps = contract is not None and trace.has(ChannelName.OBS)
    period = contract.policy_dt if contract and has_steps else None
    if trace.time_unit == "seconds":
        waits = np.diff(trace.times)[usable]
        period = float(waits.mean())
        if waits.std() > _JITTER_S:
            found.append(
                findings.CLOCK_UNEVEN(period_ms=period * 1e3, jitter_ms=waits.std() * 1e3, longest_ms=waits.max() * 1e3)
            )
        if contract and has_steps and trace.is_table and abs(period / contract.policy_dt - 1) > _SAME_RATE:
            trace = dataclasses.replace(trace, manifest=trace.manifest.model_copy(update={"policy_dt": period}))
    if period and trace.has(ChannelName.JOINT_POS, ChannelName.JOINT_VEL):
        fit = _joint_rate(trace, usable, int(np.clip(_SPAN_S / period, 1, len(usable) // 5)))
        implied = fit.period * np.sqrt(fit.explained)
        facts = {"implied_ms": implied * 1e3, "stated_ms": period * 1e3}
        same = _SAME_IF_FAST if period < _FAST_LOG_S else _SAME_IF_SLOW
        if fit.explained > _EXPLAINED and abs(period / implied - 1) > same:
            is_far = max(period / implied, implied / period) > _FAR_APART
            found.append((findings.RATE_DISAGREES if is_far else findings.VELOCITIES_DISAGREE)(**facts))
    if trace.has(ChannelName.BASE_QUAT, ChannelName.BASE_ANG_VEL):
        trace = _check_imu(trace, period, usable, found)
    if trace.has(ChannelName.BASE_LIN_VEL, ChannelName.BASE_POS) and trace.channels[ChannelName.BASE_LIN_VEL].assumed:
        trace = _settle_velocity_frame(trace, usable)
    return trace
