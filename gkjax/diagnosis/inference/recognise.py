"""Whether some columns of an observation are a given kind of term, and with which numbers."""

from typing import NamedTuple

import numpy as np

from gkjax.contract.pipeline import TERMS, Context, Signals
from gkjax.diagnosis.origins import clock_rate
from gkjax.diagnosis.regression import Moments, pair_errors
from gkjax.diagnosis.replay import signals
from gkjax.trace import Trace

_MAX_DELAY = 4  # steps
_MIN_ROWS = 24
_STEADY = 0.2  # a command changes on fewer than this share of the rows


class Reading(NamedTuple):
    """values = gain * source[columns] + offset. With no source in the trace, `gain` is None."""

    values: np.ndarray
    gain: np.ndarray | None = None
    offset: np.ndarray | None = None
    columns: np.ndarray | None = None
    delay: int = 0
    cycles_per_step: float | None = None


def trace_back(source: np.ndarray, values: np.ndarray, step: np.ndarray, in_order: bool) -> Reading | None:
    """The one column of `source` that each column of `values` is a line of, if each has exactly one."""
    size = np.abs(values).max(axis=0)
    for delay in range(_MAX_DELAY + 1):
        rows = np.flatnonzero((step >= delay) & (np.arange(len(step)) >= delay))
        x, y = source[rows - delay], values[rows]
        if len(rows) < _MIN_ROWS or (y.std(axis=0) <= 1e-4 * size).any():
            return None
        every = np.ones(y.shape, bool)
        fits = pair_errors(x, y, every) <= (len(rows) * (2e-5 * size) ** 2)[:, None]
        columns = fits.argmax(axis=1)
        if (fits.sum(axis=1) == 1).all() and (not in_order or (columns == np.arange(len(columns))).all()):
            gain, offset = Moments.of(x[:, columns], y, every).line(0 * size, np.inf, np.inf)
            return Reading(values, gain, offset, columns, delay)
    return None


def _clock(values: np.ndarray, trace: Trace) -> Reading | None:
    running = values.any(axis=1)
    if (rate := clock_rate(values, trace.step)) is None:
        return None
    moving = Signals(*[np.ones((len(values), 3))] * len(Signals._fields))
    wave = TERMS["gait_phase"](moving, Context(np.arange(2), 0.0, None, trace.step, rate, 0.0))[running]
    gain = (wave * values[running]).sum(axis=0) / (wave**2).sum(axis=0)
    exact = np.abs(gain * wave - values[running]).max() < 0.01 * np.abs(gain).min()
    return Reading(values, gain, cycles_per_step=rate) if exact else None


def _by_character(kind: str, values: np.ndarray) -> Reading | None:
    """With no state to compare with. Kinds that have no character of their own are told apart later."""
    if len(values) < _MIN_ROWS or not np.ptp(values, axis=0).all():
        return None
    norm = np.linalg.norm(values, axis=1)
    unit, steady = np.ptp(norm) < 1e-4 * norm.max(), (np.diff(values, axis=0) != 0).mean(axis=0) < _STEADY
    if kind == "projected_gravity":
        return Reading(values, np.full(3, norm.mean())) if unit and np.median(values[:, 2]) < 0 else None
    return Reading(values) if not unit and (steady == (kind == "velocity_commands")).all() else None


def recognise(kind: str, values: np.ndarray, trace: Trace) -> Reading | None:
    if kind == "gait_phase":
        return _clock(values, trace)
    if kind == "last_action":
        previous = np.vstack([0 * trace.action[:1], trace.action[:-1]]) * ~trace.reset[:, None]
        reading = trace_back(previous[1:], values[1:], trace.step[1:], in_order=True)
        return reading and reading._replace(values=values)
    if kind == "velocity_commands" and trace.command.size:
        return trace_back(trace.command, values, trace.step, in_order=True)
    if not trace.qpos.size:
        return _by_character(kind, values)
    joints = np.arange(len(trace.joints))
    source = TERMS[kind](signals(trace, joints), Context(joints, 0.0, None, None, None, None))
    return trace_back(source, values, trace.step, in_order=not kind.startswith("joint_"))
