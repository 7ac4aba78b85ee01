"""Which of the policy's steps a log's rows are: repeats, lost rows, resets, and a start in mid-run.

The evidence is that an observation carries values over from the step before, in its history and its last action. Which
columns do so is learnt from the log, so a mistake in the observation does not pass for a defect of the log.
"""

import dataclasses

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import observation_columns
from gkjax.core.errors import InvalidInput
from gkjax.core.findings import logs as findings
from gkjax.core.result import Finding
from gkjax.diagnosis.logs.signals import implied_period, state_jumps
from gkjax.trace import ChannelName, Trace
from gkjax.trace.model import UNKNOWN_GAP

_PROBED_ROWS = 16
_USUALLY = 0.7  # of the rows
_LATE = 1.6  # times the usual time between rows
_STRIDE = 1.45  # times the policy's period


class CarriedValues:
    """The columns of the observation that repeat a value of the row before.

    Attributes:
        columns: Those columns.
        sources: Where each one's value was, among the observation's columns and then the action's.
    """

    def __init__(self, trace: Trace, rows: np.ndarray) -> None:
        has_action = trace.has(ChannelName.ACTION)
        self._values = np.hstack([trace.obs, trace.action]) if has_action else trace.obs
        self._width = trace.obs.shape[1]
        self._error = 2.01 * max(trace.error(ChannelName.OBS), trace.error(ChannelName.ACTION)) * has_action
        before = self._values[rows[:-1]]
        after = trace.obs[rows[1:]]
        votes = np.zeros((self._width, self._values.shape[1]), np.int8)
        for row in np.linspace(0, len(after) - 1, _PROBED_ROWS * bool(len(after))).astype(int):
            votes += np.abs(after[row, :, None] - before[row]) <= 1e-6 * (1 + np.abs(after[row, :, None]))
        sources = votes.argmax(axis=1)
        changes = ~self._same(after, before[:, : self._width])
        holds = (self._same(after, before[:, sources]) & changes).sum(axis=0)
        self.columns = np.flatnonzero(holds > np.maximum(_USUALLY * changes.sum(axis=0), 0.3 * len(after)))
        self.sources = sources[self.columns]
        self._limits = np.array([trace.obs.min(axis=0), trace.obs.max(axis=0)])

    def _same(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.asarray(np.abs(first - second) <= 1e-6 * (1 + np.abs(first)) + self._error)

    def after(self, steps: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns that repeat a value of so many steps before, and where those values were."""
        source_of = np.full(self._values.shape[1] + 1, -1)
        source_of[self.columns] = self.sources
        sources = self.sources
        for _ in range(steps - 1):
            sources = source_of[sources]
        return self.columns[sources >= 0], sources[sources >= 0]

    def hold(self, earlier: np.ndarray, later: np.ndarray, steps: int = 1) -> np.ndarray:
        """Say for each pair of rows whether they could be so many steps apart. A value on a clip's level may differ."""
        columns, sources = self.after(steps)
        now = self._values[later][:, columns]
        at_limit = (now[:, None] == self._limits[:, columns]).any(axis=1) & (now != 0)
        return np.asarray(
            (self._same(now, self._values[earlier][:, sources]) | at_limit).all(axis=1) & bool(len(columns))
        )

    def action_depth(self) -> int:
        """Return for how many steps an action stays in the observation."""
        depth = 0
        while depth <= self._width and (self.after(depth + 1)[1] >= self._width).any():
            depth += 1
        return depth

    def look_fresh(self) -> np.ndarray:
        """Say for each row whether it has nothing from an earlier step, as the first row of an episode has."""
        now = self._values[:, self.columns]
        is_repeat = (now == self._values[:, self.sources]) & (self.sources < self._width)
        return np.asarray(((now == 0) | is_repeat).all(axis=1))


def _last_action(contract: Contract) -> str | None:
    return next((name for name, term in contract.terms.items() if term.kind == "last_action"), None)


def _look_fresh(trace: Trace, contract: Contract, carried: CarriedValues) -> np.ndarray:
    """Say for each row whether it could be the first of an episode."""
    name = _last_action(contract)
    signs = [carried.look_fresh()] if len(carried.columns) else []
    if name and not signs:
        is_zero = np.asarray(~trace.obs[:, observation_columns(contract)[name].ravel()].any(axis=1))
        signs += [is_zero] if is_zero.mean() < 0.5 else []
    if trace.has(ChannelName.JOINT_VEL):
        speed = np.abs(trace.at_steps(ChannelName.JOINT_VEL)).max(axis=1)
        signs.append(speed == 0 if signs else speed < 0.1 * speed.mean())
    return np.any(signs, axis=0) if signs else np.arange(len(trace.obs)) == 0


def _stride(trace: Trace, contract: Contract, carried: CarriedValues) -> tuple[int, bool]:
    """Return how many policy steps lie between most rows, and whether that number is certain."""
    name = _last_action(contract)
    has_every_step = name is not None and carried.action_depth() >= contract.terms[name].history
    counted = int(np.median(np.diff(trace.episode_step)))
    if has_every_step and counted != 1 and trace.episode_step.any():
        raise InvalidInput(
            f"{trace.path}: episode_step: it rises by {counted} from one step of the policy to the next; "
            "give the policy's steps since the last reset, or leave it out"
        )
    if has_every_step or trace.has(ChannelName.EPISODE_STEP):
        return max(counted, 1), True
    place = np.full((2, contract.obs_width), -1)  # each column's age, and the newest column of the same value
    for frames in observation_columns(contract).values():
        place[0, frames] = np.arange(len(frames))[:, None]
        place[1, frames] = frames[0]
    within = carried.sources < contract.obs_width
    ages, twins = place[:, carried.columns[within]] - place[:, carried.sources[within]]
    if len(ages) and np.mean((ages == ages[0]) & (twins == 0)) > 0.9 and not contract.history.frames:
        return int(abs(ages[0])), True
    stated = np.median(np.diff(trace.times)) / contract.policy_dt if trace.time_unit == "seconds" else 1.0
    if stated > _STRIDE and (trace.has(ChannelName.ACTION) or abs(stated - round(stated)) < 0.05):
        return round(stated), True
    implied = (implied_period(trace) or 0.0) / contract.policy_dt
    return (max(round(implied), 2), False) if implied > _STRIDE else (1, True)


def _steps_between(trace: Trace, carried: CarriedValues, stride: int, is_certain: bool) -> np.ndarray:
    """Return how many policy steps each row comes after the one before, with `UNKNOWN_GAP` where that is not known."""
    rows = np.arange(len(trace.obs))
    if trace.has(ChannelName.EPISODE_STEP):
        steps = np.diff(trace.episode_step)
        return np.append(1, np.where(steps > 0, steps, UNKNOWN_GAP))
    steps = np.full(len(rows), stride if is_certain else UNKNOWN_GAP)
    waits = np.diff(trace.times, prepend=trace.times[0])
    waits = waits / (np.median(waits[1:]) or 1.0)
    if not len(carried.columns):
        steps[waits > _LATE] = UNKNOWN_GAP
        return steps
    broken = rows[1:][~carried.hold(rows[:-1], rows[1:])]
    steps[broken] = np.where(waits[broken] > _LATE, waits[broken].round() * stride, UNKNOWN_GAP)
    for count in range(8, 1, -1):
        steps[broken[carried.hold(broken - 1, broken, count)]] = count * stride
    return steps if is_certain else np.full(len(rows), UNKNOWN_GAP)


def _true_resets(trace: Trace, is_break: np.ndarray, fresh: np.ndarray, found: list[Finding]) -> np.ndarray:
    """Return where episodes begin. `is_break` marks the rows that do not go on from the row before."""
    if trace.has(ChannelName.EPISODE_STEP):
        return trace.reset
    reset = trace.reset.copy()
    reset[0] = fresh[0]
    moved = []
    is_before_a_start = np.append((is_break & fresh & ~reset)[1:], False)  # a lost row can make it a break too
    for row in np.flatnonzero(reset & ~fresh & (~is_break | is_before_a_start)).tolist():
        beside = [other for other in (row + 1, row - 1) if 0 <= other < len(reset) and (is_break[other] or not other)]
        beside = [other for other in beside if other or fresh[0]]
        if beside or row == len(reset) - 1:
            reset[row] = False
            reset[[other for other in beside if fresh[other]][:1]] = True
            moved.append(row)
    unflagged = np.flatnonzero(is_break & fresh & ~reset)
    reset[unflagged] = True
    if moved:
        found.append(findings.RESETS_MOVED(rows=moved))
    if len(unflagged) and trace.has(ChannelName.RESET):
        found.append(findings.RESETS_FOUND(rows=unflagged.tolist()))
    return reset


def _with_steps(trace: Trace, reset: np.ndarray, steps: np.ndarray) -> Trace:
    """Return the trace with its resets, and with each row's step counted across the rows that were lost."""
    steps = np.where(reset, 1, steps)
    steps[0] = 0 if reset[0] else UNKNOWN_GAP
    ticks = np.cumsum(steps)
    since_reset = ticks - np.maximum.accumulate(np.where(reset, ticks, 0))
    known = since_reset < UNKNOWN_GAP
    step = since_reset % UNKNOWN_GAP + since_reset // UNKNOWN_GAP * 2
    if trace.has(ChannelName.EPISODE_STEP):
        step = trace.episode_step
        known[:] = True
    channels = {ChannelName.RESET: reset, ChannelName.TICK: ticks, ChannelName.EPISODE_STEP: step}
    for name, values in (channels | {ChannelName.STEP_KNOWN: known}).items():
        trace = trace.with_channel(name, values)
    return trace


def _without_repeats(trace: Trace, found: list[Finding]) -> tuple[Trace, np.ndarray]:
    """Return the trace with each step once, and the numbers that its rows had. A robot may also be quite still."""
    rows = np.arange(len(trace.obs))
    is_repeat = np.append(False, (trace.obs[1:] == trace.obs[:-1]).all(axis=1))
    if not is_repeat.any() or (~is_repeat).sum() < 2:
        return trace, rows
    if trace.has(ChannelName.EPISODE_STEP):
        is_repeat[1:] &= np.diff(trace.episode_step) == 0
    elif is_repeat.mean() < 0.4:
        repeats = rows[is_repeat]
        is_repeat[repeats] = ~CarriedValues(trace, rows[~is_repeat]).hold(repeats - 1, repeats)
    if not is_repeat.any():
        return trace, rows
    found.append(findings.ROWS_REPEATED(rows=rows[is_repeat].tolist()))
    kept = rows[~is_repeat]
    selected = trace.select(kept)
    if trace.has(ChannelName.RESET):
        selected = selected.with_channel(ChannelName.RESET, np.logical_or.reduceat(trace.reset, kept))
    if trace.is_table:
        return selected, kept
    times = trace.times[: len(kept)]  # these were only counted from the rows
    channels = {name: dataclasses.replace(channel, times=times) for name, channel in selected.channels.items()}
    return dataclasses.replace(selected, channels=channels), kept


def _with_derived_action(trace: Trace, contract: Contract, found: list[Finding]) -> Trace:
    """Take each action from the next row's observation, and leave out the rows that have no next one."""
    name = _last_action(contract)
    if trace.has(ChannelName.ACTION) or not name or 0 in contract.terms[name].scale:
        return trace
    following = np.roll(trace.obs[:, observation_columns(contract)[name][0]], -1, axis=0) / contract.terms[name].scale
    has_next = np.append(trace.follows[1:], False)
    if has_next.mean() < 0.5:
        return trace
    found.append(findings.ACTION_DERIVED(term=name))
    error = trace.error(ChannelName.OBS) / np.abs(contract.terms[name].scale)
    return trace.with_channel(ChannelName.ACTION, following, error=error, assumed=True).select(has_next)


def one_row_for_each_step(trace: Trace, contract: Contract, found: list[Finding]) -> Trace:
    """Return a trace of observations with its resets and its lost rows marked, and with no row repeated."""
    trace, numbers = _without_repeats(trace, found)
    carried = CarriedValues(trace, np.arange(len(numbers)))
    stride, is_certain = _stride(trace, contract, carried)
    steps = _steps_between(trace, carried, stride, is_certain)
    jumps = state_jumps(trace)
    if not trace.has(ChannelName.EPISODE_STEP):
        steps[jumps & (steps > stride)] = UNKNOWN_GAP  # an episode may have begun among the lost rows
    is_break = jumps | ((steps != stride) if is_certain else False)
    fresh = _look_fresh(trace, contract, carried)
    if not is_certain:
        is_break |= fresh
    is_break[0] = False
    reset = _true_resets(trace, is_break, fresh, found)
    if not len(carried.columns) and not trace.has(ChannelName.EPISODE_STEP):
        steps[jumps] = UNKNOWN_GAP
    lost = numbers[1:][(steps > stride)[1:] & ~reset[1:]]
    if stride > 1:
        found.append(findings.EVERY_NTH_ROW(stride=stride))
        trace = dataclasses.replace(trace, manifest=trace.manifest.model_copy(update={"policy_dt": None}))
    elif len(lost):
        found.append(findings.ROWS_LOST(rows=lost.tolist()))
    if not reset[0]:
        found.append(findings.STARTS_MID_RUN())
    return _with_derived_action(_with_steps(trace, reset, steps), contract, found)


def mark_jumps(trace: Trace, found: list[Finding]) -> Trace:
    """Return a trace without observations, with the rows marked that come after a pause or a jump of the state."""
    waits = np.diff(trace.times, prepend=trace.times[0])
    is_late = waits > max(_LATE * np.median(waits[1:]), np.median(waits[1:]) + 0.008 * (trace.time_unit == "seconds"))
    steps = np.where(is_late | state_jumps(trace), UNKNOWN_GAP, 1)
    if is_late.any():
        found.append(findings.ROWS_LOST(rows=np.flatnonzero(is_late).tolist()))
    if trace.has(ChannelName.JOINT_POS, ChannelName.JOINT_VEL):
        is_same = ~np.diff(trace.at_steps(ChannelName.JOINT_POS), axis=0).any(axis=1)
        speed = np.abs(trace.at_steps(ChannelName.JOINT_VEL)).max(axis=1)[1:]
        count = int((is_same & (speed > 0.5)).sum())
        if count:
            found.append(findings.STATES_REPEATED(count=count, rows=len(waits)))
    return _with_steps(trace, trace.reset, steps)
