"""Allowing for a state that was logged at another moment than the one that the observation shows.

A logger's lag moves a sensor's position and its velocity alike, so one term that is exact rules it out. A lag of a few
milliseconds is taken as the log's own. A longer one is a delay in the recorded code, unless the log is a table, whose
format does not promise what belongs in one row.
"""

from typing import NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.terms import MOTION_KINDS
from gkjax.core import rotations
from gkjax.core.findings import logs as findings
from gkjax.core.result import Finding
from gkjax.diagnosis.replay import replay
from gkjax.diagnosis.verify import history
from gkjax.diagnosis.verify.observations import SCALE_SLACK, source_channels, term_signal
from gkjax.diagnosis.verify.regression import SIGNIFICANT, ColumnMoments, mean_square
from gkjax.diagnosis.verify.signals import RecordedSignal
from gkjax.trace import STATE, ChannelName, Trace

_SENSORS = {  # each one's position, and then its velocities
    "the joints": (ChannelName.JOINT_POS, ChannelName.JOINT_VEL),
    "the IMU": (ChannelName.BASE_QUAT, ChannelName.BASE_ANG_VEL, ChannelName.BASE_LIN_VEL),
}
_LEAST_LAG_S = 5e-5
_OWN_LAG_S = 0.0055
_MOST_LEFT = 0.05  # of a position's variance, once its lag is allowed for
_SHIFTS = (1, -1, 2, 3)  # rows


class _SensorTerms(NamedTuple):
    """The terms of one sensor. `position` is the one of its position, if the observation has that."""

    position: RecordedSignal | None
    every: list[RecordedSignal]


def _is_exact(signal: RecordedSignal, shift: int = 0) -> bool:
    """Say whether most columns are a straight line of the state so many rows before, whatever its scale and offset."""
    rows, recorded = signal.rows_before(shift)
    where = np.broadcast_to((recorded & signal.known)[:, None], signal.recorded.shape)
    source = signal.expected[rows]
    scale, offset = ColumnMoments.of(source, signal.recorded, where).fit_line(np.ones(len(signal.labels)))
    left = mean_square(signal.recorded - scale * source - offset, where)
    moves = np.ptp(signal.recorded, axis=0) > 20 * signal.tolerance
    is_close = left < (signal.tolerance / 2.5) ** 2
    return bool(where.any() and moves.any() and is_close[moves].mean() > 0.5)


def _lag_steps(signal: RecordedSignal, velocity: np.ndarray) -> float | None:
    """Return by how many steps a position is older in the observation than in the log, given its change in a step."""
    lags = []
    for seen, logged, rate in zip(signal.recorded.T, signal.expected.T, velocity.T):
        design = np.c_[logged, np.ones(len(seen)), rate][signal.known]
        with_rate, left, rank, _ = np.linalg.lstsq(design, seen[signal.known])
        without_rate = np.linalg.lstsq(design[:, :2], seen[signal.known])[1]
        is_close = left.sum() < _MOST_LEFT * len(design) * seen.var()
        if rank == 3 and is_close and left.sum() * (1 + SIGNIFICANT / len(design)) < without_rate.sum():
            lags.append(-with_rate[2] / with_rate[0])
    if len(lags) < len(signal.labels) / 3:
        return None
    lag = float(np.median(lags))
    return lag if np.median(np.abs(np.array(lags) - lag)) < abs(lag) / 2 else None


def _moved_back(trace: Trace, position: ChannelName, seconds: float) -> Trace:
    """Return the trace with a position taken back along its velocity."""
    if position == ChannelName.JOINT_POS:
        joints = trace.channels[position].joints
        return trace.with_channel(
            position, trace.at_steps(position) - seconds * trace.by_joint(ChannelName.JOINT_VEL, joints)
        )
    half_turn = -0.5 * seconds * trace.at_steps(ChannelName.BASE_ANG_VEL)
    turn = rotations.normalised(np.c_[np.ones(len(half_turn)), half_turn])
    return trace.with_channel(position, rotations.compose(trace.at_steps(position), turn))


def _sensor_terms(trace: Trace, contract: Contract) -> dict[str, _SensorTerms]:
    replayed = replay(trace, contract)
    expected = history.split(replayed.obs, contract)
    arranged = history.best_arrangement(trace.obs, ~trace.follows, history.arrangements(contract), expected)
    recorded = history.split(trace.obs, arranged)
    found = {}
    for sensor, channels in _SENSORS.items():
        signals = {}
        for name, term in contract.terms.items():
            own = source_channels(contract, name)
            if own and own[0] in channels and trace.has(*own) and term.kind not in MOTION_KINDS:
                signals[own[0]] = term_signal(
                    name, recorded[name][:, 0], expected[name][:, 0], trace, contract, replayed
                )
        if signals:
            found[sensor] = _SensorTerms(signals.get(channels[0]), list(signals.values()))
    return found


def _with_state_shifted(trace: Trace, contract: Contract, shift: int) -> Trace:
    """Give each row the state of so many rows before, and leave out the rows for which that was not recorded."""
    rows = np.arange(len(trace.times))
    source = np.clip(rows - shift, 0, rows[-1])
    is_recorded = (trace.ticks - trace.ticks[source] == shift) & (
        trace.episode_step - trace.episode_step[source] == shift
    )
    shifted = [*STATE, ChannelName.BASE_POS]
    if trace.has(ChannelName.ACTION, ChannelName.TARGET):  # it may be the observation alone that is in the wrong row
        target = trace.by_joint(ChannelName.TARGET, contract.action_joints)
        due = replay(trace, contract).target[:, [contract.joints.index(joint) for joint in contract.action_joints]]
        if np.median(np.abs(target[source] - due)) < 0.1 * np.median(np.abs(target - due)):
            shifted += [ChannelName.TARGET, ChannelName.EFFORT]
    for name in shifted:
        if trace.has(name):
            trace = trace.with_channel(name, trace.at_steps(name)[source])
    return trace.select(is_recorded)


def allow_for_lag(trace: Trace, contract: Contract) -> tuple[Trace, list[Finding]]:
    """Return the trace with its state moved to the moment of the observations, or marked as near that, and why."""
    if not trace.has(ChannelName.OBS) or trace.manifest.obs_noise:
        return trace, []
    period = contract.policy_dt
    sensors = _sensor_terms(trace, contract)
    inexact = {sensor: terms for sensor, terms in sensors.items() if not any(map(_is_exact, terms.every))}
    is_common = trace.is_table and len(inexact) == len(sensors)
    for shift in _SHIFTS if is_common else ():
        if sum(_is_exact(signal, shift) for terms in sensors.values() for signal in terms.every) >= 2:
            return _with_state_shifted(trace, contract, shift), [
                findings.ROW_LAG(lag_ms=shift * period * 1e3, rows=shift)
            ]

    if trace.error(ChannelName.JOINT_POS):  # rounding hides a short lag of a position in each row, but not in all rows
        inexact = {
            sensor: terms
            for sensor, terms in sensors.items()
            if not any(_is_exact(signal) for signal in terms.every if signal is not terms.position)
        }
    measured: dict[str, float] = {}
    for sensor in [*inexact, *(sensors.keys() - inexact.keys())]:
        terms = sensors[sensor]
        position, velocity = _SENSORS[sensor][:2]
        # A robot at rest can make a sensor look exact, so one also counts if it lags just as another does.
        if (sensor in inexact or measured) and terms.position and trace.has(velocity):
            earlier = _sensor_terms(_moved_back(trace, position, 0.1 * period), contract)[sensor].position
            assert earlier
            lag = _lag_steps(terms.position, (terms.position.expected - earlier.expected) / 0.1)
            if lag is None or not _LEAST_LAG_S < abs(lag) * period < (period if is_common else _OWN_LAG_S):
                continue
            if sensor in inexact or any(abs(lag / other - 1) < 0.5 for other in measured.values()):
                measured[sensor] = lag
                inexact[sensor] = terms
    if not measured:
        return trace, []
    least = min(measured.values(), key=abs)
    if abs(least) * period > _OWN_LAG_S and len(measured) < sum(
        terms.position is not None for terms in sensors.values()
    ):
        return trace, []
    for sensor in inexact:  # a sensor whose own lag cannot be told, or is far longer, has a mistake as well
        lag = measured.get(sensor, least)
        lag = lag if abs(lag - least) * period < _OWN_LAG_S / 2 else least
        if trace.has(*_SENSORS[sensor][:2]):
            trace = _moved_back(trace, _SENSORS[sensor][0], lag * period)
        for name in filter(trace.has, _SENSORS[sensor]):
            trace = trace.with_channel(name, trace.at_steps(name), lag_steps=lag)
    if abs(least) * period > _OWN_LAG_S:
        return trace, [findings.ROW_LAG(lag_ms=least * period * 1e3, rows=least)]
    share = SCALE_SLACK * abs(least)
    return trace, [findings.SKEWED(sensors=" and ".join(inexact), lag_ms=least * period * 1e3, share=share)]
