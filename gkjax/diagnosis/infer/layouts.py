"""Finding every way in which an observation's columns can be read as a row of known terms.

With the recorded state at hand, a term is recognised as a scaled copy of it. With observations and actions alone,
a term is recognised by how it behaves: gravity has a constant length, a command seldom changes, and a velocity is
the rate of change of a position.
"""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gkjax.contract.pipeline import TERMS, Context, Signals
from gkjax.contract.terms import MAX_STEPS_BACK, TERM_WIDTHS
from gkjax.core.findings.mismatches import HISTORY_ORDERS
from gkjax.diagnosis import replay
from gkjax.diagnosis.verify import history
from gkjax.diagnosis.verify.regression import ColumnMoments, pairwise_errors
from gkjax.diagnosis.verify.sources import clock_rate, previous_rows
from gkjax.trace import ChannelName, Trace

_MAX_DELAY_STEPS = 4
_MIN_ROWS = 24
_MIN_VARIATION = 1e-4  # a standard deviation, as a share of the column's largest value
_EXACT = 2e-5  # the root mean square error of an exact copy, as the same share
_EXACT_CLOCK = 0.01  # of its amplitude
_MAX_COMMAND_CHANGES = 0.2  # a command changes on fewer than this share of the rows
_RATE_WINDOW_STEPS = 3  # sums over a few steps soften impacts that fall between rows
_MIN_CORRELATION = 0.6  # between a rate and a change, over all columns together
_MIN_COLUMN_CORRELATION = 0.1  # and in each column


class TermFit(NamedTuple):
    """Some recorded columns as a known signal: values = scale * source[columns] + offset.

    Attributes:
        values: The recorded columns.
        scale: Each column's scale, or None where the trace does not hold the source.
        offset: Each column's offset, where the source is known.
        columns: The source's column that each one reads, where the source is known.
        delay: By how many steps they lag the source.
        cycles_per_step: The rate of a gait clock.
    """

    values: np.ndarray
    scale: np.ndarray | None = None
    offset: np.ndarray | None = None
    columns: np.ndarray | None = None
    delay: int = 0
    cycles_per_step: float | None = None


class ObservationLayout(NamedTuple):
    """One way to read all the columns of an observation.

    Attributes:
        history_layout: `term_major` or `frame_major`.
        history_order: `oldest_first` or `newest_first`.
        frames: Each term's frames, by its kind, from left to right.
        fits: What each term's newest frame was recognised as.
    """

    history_layout: str
    history_order: str
    frames: history.TermFrames
    fits: dict[str, TermFit]

    def describe(self) -> str:
        """Return the terms with their widths and history lengths, such as `base_ang_vel 3x5 + last_action 12x5`."""
        return " + ".join(f"{kind} {frames.shape[2]}x{frames.shape[1]}" for kind, frames in self.frames.items())


def has_state(trace: Trace) -> bool:
    """Return whether a trace holds all that its observations were built from."""
    return trace.has(*replay.NEEDS)


class LayoutSearch:
    """A depth-first search that reads a trace's observation from left to right, one term at a time.

    Attributes:
        columns_read: How many columns the longest partial reading has covered.
    """

    def __init__(self, trace: Trace) -> None:
        self.columns_read = 0
        self._trace = trace
        self._reset = trace.reset
        joint_count = trace.action.shape[1]
        self._widths = {kind: width or joint_count for kind, width in TERM_WIDTHS.items()}

    def layouts(self) -> list[ObservationLayout]:
        """Return every layout that fits. With no state, its velocities must be the rates of its positions."""
        found = [*self._term_major(), *self._frame_major()]
        if has_state(self._trace):
            return found
        return [layout for layout in found if rate_scales(layout.fits, self._reset)]

    def _term_major(self) -> Iterator[ObservationLayout]:
        one_frame = self._trace.obs[:, None]
        for order in HISTORY_ORDERS:
            for layout in self._read(one_frame, ObservationLayout("term_major", order, {}, {})):
                has_history = any(frames.shape[1] > 1 for frames in layout.frames.values())
                if has_history or order == "oldest_first":  # with no history, the two orders are one layout
                    yield layout

    def _frame_major(self) -> Iterator[ObservationLayout]:
        obs = self._trace.obs
        lengths = [length for length in range(2, MAX_STEPS_BACK + 1) if obs.shape[1] % length == 0]
        for length, order in itertools.product(lengths, HISTORY_ORDERS):
            frames = self._as_history(obs, length, order)
            if frames is not None:
                yield from self._read(frames, ObservationLayout("frame_major", order, {}, {}))

    def _read(self, unread: np.ndarray, so_far: ObservationLayout) -> Iterator[ObservationLayout]:
        """Yield each way to complete a layout with the `unread` columns, which are `(rows, age, columns)`."""
        self.columns_read = max(self.columns_read, sum(frames[0].size for frames in so_far.frames.values()))
        if not unread.shape[2]:
            yield so_far
        for kind, width in self._widths.items():
            if kind in so_far.frames or width > unread.shape[2]:
                continue
            if so_far.history_layout == "term_major":
                frames = self._longest_history(unread[:, 0], width, so_far.history_order)
                used = frames[0].size
            else:
                frames = unread[:, :, :width]
                used = width
            fit = recognise_term(kind, frames[:, 0], self._trace)
            if fit:
                longer = so_far._replace(frames=so_far.frames | {kind: frames}, fits=so_far.fits | {kind: fit})
                yield from self._read(unread[:, :, used:], longer)

    def _longest_history(self, columns: np.ndarray, width: int, order: str) -> np.ndarray:
        """Return the first columns as the longest history of one term that the shifts between rows allow."""
        frames = columns[:, None, :width]
        for length in range(2, min(columns.shape[1] // width, MAX_STEPS_BACK) + 1):
            longer = self._as_history(columns[:, : length * width], length, order)
            if longer is None:
                break
            frames = longer
        return frames

    def _as_history(self, columns: np.ndarray, length: int, order: str) -> np.ndarray | None:
        """Return columns as `(rows, age, width)`, or None if they do not shift as so many frames would."""
        frames = columns.reshape(len(columns), length, -1)
        if order == "oldest_first":
            frames = frames[:, ::-1]
        return frames if history.shifts(frames, self._reset) else None


def recognise_term(kind: str, values: np.ndarray, trace: Trace) -> TermFit | None:
    """Return the numbers with which some columns are a term of this kind, or None if they are not one."""
    step = trace.episode_step
    if kind == "gait_phase":
        return _fit_clock(values, step)
    if kind == "last_action":
        previous_action = previous_rows(trace.action) * ~trace.reset[:, None]
        fit = fit_copy(previous_action[1:], values[1:], step[1:], in_order=True)
        return None if fit is None else fit._replace(values=values)
    if kind == "velocity_commands" and trace.has(ChannelName.COMMAND):
        return fit_copy(trace.at_steps(ChannelName.COMMAND), values, step, in_order=True)
    if not has_state(trace):
        return _recognise_by_behaviour(kind, values)

    joints = trace.channels[ChannelName.JOINT_POS].joints
    every_joint = Context(
        pick=np.arange(len(joints)), level=0.0, last_action=None, step=None, cycles_per_step=None, zero_below=None
    )
    source = TERMS[kind](replay.recorded_signals(trace, joints), every_joint)
    return fit_copy(source, values, step, in_order=not kind.startswith("joint_"))


def fit_copy(source: np.ndarray, values: np.ndarray, episode_step: np.ndarray, in_order: bool) -> TermFit | None:
    """Fit each column of `values` as a scaled, shifted and perhaps delayed copy of exactly one column of `source`.

    With `in_order`, that must be the column at its own place. Return None if there is no such fit.
    """
    size = np.abs(values).max(axis=0)
    for delay in range(_MAX_DELAY_STEPS + 1):
        rows = np.flatnonzero((episode_step >= delay) & (np.arange(len(episode_step)) >= delay))
        x = source[rows - delay]
        y = values[rows]
        if len(rows) < _MIN_ROWS or (y.std(axis=0) <= _MIN_VARIATION * size).any():
            return None
        everywhere = np.ones(y.shape, bool)
        is_copy = pairwise_errors(x, y, everywhere) <= (len(rows) * (_EXACT * size) ** 2)[:, None]
        columns = is_copy.argmax(axis=1)
        one_each = (is_copy.sum(axis=1) == 1).all()
        in_place = (columns == np.arange(len(columns))).all()
        if one_each and (in_place or not in_order):
            scale, offset = ColumnMoments.of(x[:, columns], y, everywhere).fit_line(prior=np.zeros_like(size))
            return TermFit(values, scale, offset, columns, delay)
    return None


def _fit_clock(values: np.ndarray, episode_step: np.ndarray) -> TermFit | None:
    """Fit two columns as the sine and cosine of a gait clock, on the rows where they are not zeroed."""
    rate = clock_rate(values, episode_step)
    if rate is None:
        return None
    any_signals = Signals._make(np.ones((len(values), 3)) for _ in Signals._fields)
    never_zeroed = Context(
        pick=np.arange(2), level=0.0, last_action=None, step=episode_step, cycles_per_step=rate, zero_below=0.0
    )
    running = values.any(axis=1)
    wave = TERMS["gait_phase"](any_signals, never_zeroed)[running]
    scale = (wave * values[running]).sum(axis=0) / (wave**2).sum(axis=0)
    exact = np.abs(scale * wave - values[running]).max() < _EXACT_CLOCK * np.abs(scale).min()
    return TermFit(values, scale, cycles_per_step=rate) if exact else None


def _recognise_by_behaviour(kind: str, values: np.ndarray) -> TermFit | None:
    """Recognise a term with no state to compare it with. `rate_scales` later tells velocities from positions."""
    if len(values) < _MIN_ROWS or not np.ptp(values, axis=0).all():
        return None
    length = np.linalg.norm(values, axis=1)
    constant_length = np.ptp(length) < _MIN_VARIATION * length.max()
    if kind == "projected_gravity":
        points_down = np.median(values[:, 2]) < 0
        return TermFit(values, np.full(3, length.mean())) if constant_length and points_down else None
    if constant_length:
        return None
    seldom_changes = (np.diff(values, axis=0) != 0).mean(axis=0) < _MAX_COMMAND_CHANGES
    fits_kind = seldom_changes.all() if kind == "velocity_commands" else not seldom_changes.any()
    return TermFit(values) if fits_kind else None


def rate_scales(fits: Mapping[str, TermFit], reset: np.ndarray) -> dict[str, float]:
    """Estimate the scales of the gyro and the joint velocities, from how gravity and the joint positions change.

    Returns:
        Each of the two terms' scale divided by the policy's period, or nothing if the terms are not such rates.
        That of the joint velocities is relative to the scale of the joint positions.
    """
    if not {"base_ang_vel", "projected_gravity", "joint_pos_rel", "joint_vel_rel"} <= fits.keys():
        return {}
    gravity = fits["projected_gravity"].values
    gravity_rate = np.cross(gravity, fits["base_ang_vel"].values)
    gyro = _rate_over_change(gravity_rate, gravity, reset)
    joints = _rate_over_change(fits["joint_vel_rel"].values, fits["joint_pos_rel"].values, reset)
    return {"base_ang_vel": gyro, "joint_vel_rel": joints} if gyro and joints else {}


def _rate_over_change(rate: np.ndarray, position: np.ndarray, reset: np.ndarray) -> float | None:
    """Return `rate` for each unit by which `position` changes in a step, or None if the two are not related."""
    no_reset = ~sliding_window_view(reset[1:], _RATE_WINDOW_STEPS).any(axis=-1)

    def window_sums(values: np.ndarray) -> np.ndarray:
        return sliding_window_view(values, _RATE_WINDOW_STEPS, axis=0).sum(axis=-1)[no_reset]

    rates = window_sums((rate[1:] + rate[:-1]) / 2)
    changes = window_sums(np.diff(position, axis=0))
    products = (rates * changes).sum(axis=0)
    rate_squares = (rates**2).sum(axis=0)
    change_squares = (changes**2).sum(axis=0)
    if products.sum() <= _MIN_CORRELATION * np.sqrt(rate_squares.sum() * change_squares.sum()):
        return None
    if (products <= _MIN_COLUMN_CORRELATION * np.sqrt(rate_squares * change_squares)).any():
        return None
    return float(products.sum() / change_squares.sum())


def find_resets(obs: np.ndarray, action: np.ndarray) -> np.ndarray:
    """Find the resets of a log that marks none: the rows that have zeros where the previous action would be."""
    run_length = min(action.shape[1], obs.shape[1])
    zero_runs = sliding_window_view(obs == 0, run_length, axis=1).all(axis=-1).sum(axis=1)
    cleared = (zero_runs[1:] > zero_runs[:-1]) & action[:-1].any(axis=1)
    return np.append(True, cleared)
