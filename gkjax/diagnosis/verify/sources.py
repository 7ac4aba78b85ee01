"""The raw signals that each kind of observation term may have been computed from.

The contract's own source always comes first. The others are what a plausible mistake would compute instead, such as
a vector in the wrong frame or a clock that is not reset.
"""

import itertools

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import TERMS, Context, Signals, standing_values, term_columns
from gkjax.contract.terms import IMU_KINDS, Term
from gkjax.core import rotations
from gkjax.core.findings import mismatches
from gkjax.core.findings.mismatches import Mismatch
from gkjax.diagnosis.replay import DOWN, ImuReading, TraceReplay, base_imu
from gkjax.diagnosis.verify.regression import unclipped
from gkjax.diagnosis.verify.signals import SignalSource
from gkjax.trace import ChannelName, Trace

_MIN_CLOCK_SAMPLES = 12
_MIN_CLOCK_SLOPE = 0.2  # of the steepest; nearer a peak, the estimate of the rate divides by almost zero
_SAME_READING = 1e-6
_SAME_RATE = 1e-5  # relative


def term_sources(
    name: str, recorded: np.ndarray, trace: Trace, contract: Contract, replayed: TraceReplay
) -> list[SignalSource]:
    """Return the possible sources of an observation term.

    Joint positions come with no default pose subtracted, because the pose is the term's offset.

    Args:
        name: The term's name in the contract.
        recorded: The term's newest frame on each row. A clock's own rate and threshold are read from it.
        trace: The trace that it was recorded in.
        contract: The contract that it is judged against.
        replayed: The contract's replay of the trace.
    """
    term = contract.terms[name]
    pick, level = map(np.array, zip(*term_columns(contract, name, contract.joints)))
    context = Context(
        pick=pick,
        level=np.zeros_like(level) if term.kind == "joint_pos_rel" else level,
        last_action=replayed.last_action,
        step=trace.episode_step,
        cycles_per_step=contract.policy_dt / term.period if term.period else 0.0,
        zero_below=term.zero_below or 0.0,
        standing=standing_values(term),
    )
    if term.kind == "gait_phase":
        return _clocks(term, contract.policy_dt, recorded, trace, replayed.signals, context)

    own = SignalSource(TERMS[term.kind](replayed.signals, context))
    if term.kind in IMU_KINDS:
        return [own, *_wrong_imus(term.kind, recorded / np.where(term.scale, term.scale, 1), trace, contract, replayed)]
    if term.kind == "joint_vel_rel":
        position = replayed.signals.joint_pos
        change = np.diff(position, axis=0, prepend=position[:1]) * trace.follows[:, None]
        return [own, SignalSource(change[:, pick] / contract.policy_dt, (mismatches.FINITE_DIFFERENCE,))]
    if term.kind == "last_action":
        return [own, *_wrong_last_actions(trace, contract, replayed)]
    return [own]


def previous_rows(values: np.ndarray) -> np.ndarray:
    """Return, for each row, the row before it. The first row gets zeros."""
    return np.vstack([np.zeros_like(values[:1]), values[:-1]])


def _read(kind: str, imu: ImuReading) -> np.ndarray:
    if kind == "projected_gravity":
        return np.asarray(rotations.unrotate(imu.quat, DOWN))
    return imu.lin_vel if kind == "base_lin_vel" else imu.ang_vel


def _wrong_imus(
    kind: str, unscaled: np.ndarray, trace: Trace, contract: Contract, replayed: TraceReplay
) -> list[SignalSource]:
    """Return an IMU's signal in each wrong frame, and as read at the other place on the robot that comes nearest."""
    base = base_imu(trace)
    own = replayed.imus.get(contract.imu or "", base)
    found = _wrong_frames(kind, _read(kind, own), own.quat) if trace.has(ChannelName.BASE_QUAT) else []
    if np.abs(_read(kind, own) - _read(kind, base)).max() > _SAME_READING:
        found += _wrong_frames(kind, _read(kind, base), base.quat)
    if not replayed.imus:
        return found
    readings = {name: _read(kind, imu) for name, imu in replayed.imus.items()}
    errors = {name: np.abs(values - unscaled).mean() for name, values in readings.items()}
    nearest = next(name for name, error in errors.items() if error <= min(errors.values()) + _SAME_READING)
    if np.abs(readings[nearest] - _read(kind, own)).max() > _SAME_READING:
        is_logged_imu = trace.is_table and np.abs(readings[nearest] - _read(kind, base)).max() <= _SAME_READING
        wrong = mismatches.measured_elsewhere(nearest, contract.imu or "the base")
        found.append(SignalSource(readings[nearest], () if is_logged_imu else (wrong,)))
    return found


def _wrong_frames(kind: str, in_base: np.ndarray, quat: np.ndarray) -> list[SignalSource]:
    """Return a vector of the base frame as each mistake with frames and quaternions would give it."""
    is_gravity = kind == "projected_gravity"
    in_world = np.broadcast_to(DOWN, in_base.shape) if is_gravity else rotations.rotate(quat, in_base)
    wrong = {
        mismatches.WORLD_FRAME: in_world,
        mismatches.TRANSPOSED_ROTATION: rotations.rotate(quat, in_world),
    }
    if not is_gravity:
        _, _, heading = rotations.roll_pitch_yaw(quat)
        wrong[mismatches.HEADING_FRAME] = rotations.turn(in_world, -heading)
        wrong[mismatches.ROTATED_TWICE] = rotations.unrotate(quat, in_base)
    wrong[mismatches.XYZW_READ_AS_WXYZ] = rotations.unrotate(np.roll(quat, -1, axis=1), in_world)
    wrong[mismatches.WXYZ_READ_AS_XYZW] = rotations.unrotate(np.roll(quat, 1, axis=1), in_world)
    return [SignalSource(values, (mismatch,)) for mismatch, values in wrong.items()]


def _wrong_last_actions(trace: Trace, contract: Contract, replayed: TraceReplay) -> list[SignalSource]:
    at_reset = trace.reset[:, None]
    moved = [contract.joints.index(joint) for joint in contract.action_joints]
    previous_action = previous_rows(trace.action)
    found = [
        SignalSource(np.where(at_reset, previous_action, replayed.last_action), (mismatches.LAST_ACTION_KEPT,)),
        SignalSource(previous_rows(replayed.target[:, moved]) * ~at_reset, (mismatches.TARGET_AS_LAST_ACTION,)),
    ]
    before_clip = previous_action * ~at_reset
    if not np.array_equal(before_clip, replayed.last_action):
        found.append(SignalSource(before_clip, (mismatches.LAST_ACTION_UNCLIPPED,)))
    return found


def clock_rate(recorded: np.ndarray, episode_step: np.ndarray) -> float | None:
    """Estimate the cycles for each step of a recorded sine wave. Return None if the columns are not such waves.

    The differences d between the rows of a sine wave obey d[k+1] + d[k-1] = 2 cos(w) d[k], whatever its scale,
    offset or delay. Rows that are clipped, zeroed or just after a reset are left out.
    """
    running = unclipped(recorded, np.ones(recorded.shape, bool), 0.0) & recorded.any(axis=1, keepdims=True)
    usable = running[:-3] & running[1:-2] & running[2:-1] & running[3:] & (episode_step[3:, None] >= 3)
    change = np.diff(recorded, axis=0)
    middle = change[1:-1]
    usable &= np.abs(middle) > _MIN_CLOCK_SLOPE * np.abs(middle * usable).max(axis=0, initial=0)
    if usable.sum() < _MIN_CLOCK_SAMPLES:
        return None
    cosine = np.median((change[2:] + change[:-2])[usable] / (2 * middle[usable]))
    return float(np.arccos(cosine) / (2 * np.pi)) if abs(cosine) < 1 else None


def clock_threshold_range(recorded: np.ndarray, command: np.ndarray) -> tuple[float, float] | None:
    """Return the largest command for which a clock is zeroed, and the smallest for which it runs.

    Return None unless the clock is zeroed on some rows, and the size of the command tells those from the others.
    """
    command_size = np.linalg.norm(command, axis=1)
    running = recorded.any(axis=1)
    if running.all() or not running.any():
        return None
    low = command_size[~running].max()
    high = command_size[running].min()
    return (low, high) if low < high else None


def _clocks(
    term: Term, policy_dt: float, recorded: np.ndarray, trace: Trace, signals: Signals, stated: Context
) -> list[SignalSource]:
    """Return the gait clock under every combination of a rate, a step count and a threshold."""
    rates = _clock_rates(term, policy_dt, recorded, trace, stated)
    counts = _clock_counts(term, trace)
    thresholds = _clock_thresholds(term, recorded, signals.command)
    found = []
    for choices in itertools.product(rates, counts, thresholds):
        (rate, step, threshold), wrong = zip(*choices)
        # The stated phase holds the steps that the clock is ahead, at the stated rate.
        phase = stated.level + term.steps_ahead * (rate - stated.cycles_per_step)
        context = stated._replace(cycles_per_step=rate, step=step, zero_below=threshold, level=phase)
        values = TERMS[term.kind](signals, context)
        found.append(SignalSource(values, tuple(mismatch for mismatch in wrong if mismatch)))
    return found


def _clock_rates(
    term: Term, policy_dt: float, recorded: np.ndarray, trace: Trace, stated: Context
) -> list[tuple[float, Mismatch | None]]:
    rates: list[tuple[float, Mismatch | None]] = [(stated.cycles_per_step, None)]
    rate = clock_rate(recorded, np.minimum(stated.step, trace.unbroken))
    if rate and term.period and abs(rate / stated.cycles_per_step - 1) > _SAME_RATE:
        rates.append((rate, mismatches.clock_period(policy_dt / rate, term.period)))
    return rates


def _clock_counts(term: Term, trace: Trace) -> list[tuple[np.ndarray, Mismatch | None]]:
    step = trace.episode_step
    counts: list[tuple[np.ndarray, Mismatch | None]] = [(step, None)]
    if term.read_first:
        counts.append((step + 1, mismatches.CLOCK_READ_AFTER_ADVANCING))
    else:
        counts.append((step - 1, mismatches.CLOCK_READ_BEFORE_ADVANCING))
    if trace.reset[1:].any():
        counts.append((step[0] + trace.ticks - trace.ticks[0], mismatches.CLOCK_KEPT))
    return counts


def _clock_thresholds(term: Term, recorded: np.ndarray, command: np.ndarray) -> list[tuple[float, Mismatch | None]]:
    stated = term.zero_below or 0.0
    thresholds: list[tuple[float, Mismatch | None]] = [(stated, None)]
    if stated:
        thresholds.append((0.0, mismatches.clock_never_zeroed(stated)))
    bracket = clock_threshold_range(recorded, command)
    if bracket is not None:
        low, high = bracket
        if not low < stated <= high:
            thresholds.append(((low + high) / 2, mismatches.clock_threshold(low, high, stated)))
    return thresholds
