"""Does it ever exceed a limit? One violation at one step fails. These episodes always run on the reference engine."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gkjax.core.caching import digest
from gkjax.core.errors import InvalidInput
from gkjax.core.findings.release import NOTHING_COLLIDES, SAFETY_ON_FAILURES, SAFETY_ON_SOME_FAILURES
from gkjax.core.result import NOT_STORED, STORED_INLINE
from gkjax.envs.scored import sane
from gkjax.envs.trial import Outcome
from gkjax.release.battery import Safety
from gkjax.release.gate_run import GateRun, check_status, count_diverged, interval_of
from gkjax.release.limits import Limit, collides
from gkjax.rollout.loop import Step

_BLOCK = 64  # control steps that are judged at once


class Moment(NamedTuple):
    """One sample of a signal, set against its limit."""

    excess: float = -math.inf  # how far it is past its bound; below 0 while it is inside, and -inf for no sample
    value: float = math.nan
    element: int = 0
    time: float = 0.0  # in control steps, at the end of the sample


class Extremes(NamedTuple):
    """What one episode did against one limit."""

    first: Moment = Moment()  # its first violation, if it has one
    worst: Moment = Moment()  # where it came closest or went furthest

    def including(self, limit: Limit, values: np.ndarray, begin: float, samples: int) -> "Extremes":
        """Take in later `values (time, elements)`, which have so many `samples` in each control step from `begin`."""
        excess = np.maximum(values - limit.high, limit.low - values)
        excess = np.nan_to_num(excess, nan=-np.inf, neginf=-np.inf)

        def moment(flat_index: np.intp) -> Moment:
            row, element = divmod(int(flat_index), values.shape[1])
            return Moment(
                float(excess[row, element]), float(values[row, element]), element, begin + (row + 1) / samples
            )

        highest = moment(excess.argmax())
        first = moment((excess > 0).argmax()) if highest.excess > 0 and self.first.excess <= 0 else self.first
        return Extremes(first, highest if highest.excess > self.worst.excess else self.worst)


class _ChunkMonitor:
    """Follows the signals of the limits through one chunk of episodes."""

    def __init__(self, limits: Sequence[Limit], dt: float | None) -> None:
        self._limits = limits
        self._dt = dt
        self._steps_judged = 0
        self._counted: list[np.ndarray] = []  # for each step of the block, the lanes whose values count
        self._values: dict[str, list[np.ndarray]] = {limit.key: [] for limit in limits}
        self._previous_action: np.ndarray | float = np.nan
        self._extremes: dict[tuple[str, int], Extremes] = {}

    def on_step(self, step: Step) -> None:
        for limit in self._limits:
            assert limit.signal
            values = np.array(limit.signal.read(step), float)
            if limit.key == "action_rate":
                rate = (values - self._previous_action) / self._dt
                self._previous_action = values
                values = rate
            self._values[limit.key].append(values)
        self._counted.append(step.live & ~step.output.diverged)
        if len(self._counted) == _BLOCK:
            self._judge_block()

    def _judge_block(self) -> None:
        if not self._counted:
            return
        counted = np.stack(self._counted, axis=1)
        for limit in self._limits:
            values = np.stack(self._values[limit.key], axis=1)  # (lanes, steps, samples, elements)
            values[~counted] = np.nan
            for lane in np.flatnonzero(counted.any(axis=1)).tolist():
                so_far = self._extremes.get((limit.key, lane), Extremes())
                own = values[lane].reshape(-1, values.shape[-1])
                self._extremes[limit.key, lane] = so_far.including(limit, own, self._steps_judged, values.shape[2])
            self._values[limit.key].clear()
        self._steps_judged += len(self._counted)
        self._counted.clear()

    def observed(self, lane: int) -> Mapping[str, np.ndarray]:
        self._judge_block()
        return {f"limit.{own.key}": np.array(self._extremes.get((own.key, lane), Extremes())) for own in self._limits}


class _Monitor:
    """The observer of a battery's safety episodes."""

    def __init__(self, limits: Sequence[Limit], dt: float | None) -> None:
        self._limits = [limit for limit in limits if limit.signal]
        self._dt = dt
        self.watched = frozenset(own.signal.watched for own in self._limits if own.signal and own.signal.watched)
        self.key: str | None = digest([(own.key, own.low.tolist(), own.high.tolist()) for own in self._limits])

    def begin(self) -> _ChunkMonitor:
        return _ChunkMonitor(self._limits, self._dt)


def _extremes(limit: Limit, episode: Outcome) -> Extremes:
    if limit.signal is None:  # an info, whose peak the task keeps
        size, step = episode.observed[f"peak.{limit.key}"].tolist()
        return Extremes().including(limit, np.array([[size]]), step, 1)
    rows = episode.observed[f"limit.{limit.key}"].tolist()
    return Extremes(*(Moment(excess, value, int(element), time) for excess, value, element, time in rows))


@dataclass(frozen=True)
class Occurrence:
    """Where and when a signal had a value, for the user."""

    value: float
    limit: float
    joint: str
    trial: int
    seed: int
    scenario: str | None
    step: int
    time_s: float | None


@dataclass(frozen=True)
class Violations:
    """How a set of episodes did against one limit."""

    episodes: int
    violations: int
    unit: str
    first: Occurrence | None
    worst: Occurrence
    violation_rate_ci95: list[float]


@dataclass(frozen=True, kw_only=True)
class SafetyCheck:
    """One limit of a battery."""

    name: str
    category: str = "safety"
    status: str
    detail: str = ""  # the report words it
    measured: Violations | None = field(metadata=STORED_INLINE)  # None if every episode diverged at once
    diverged: int = field(metadata=NOT_STORED)


def _occurrence(limit: Limit, moment: Moment, dt: float | None, number: int, episode: Outcome) -> Occurrence:
    low = limit.low[moment.element]
    high = limit.high[moment.element]
    value = abs(moment.value) if low == -high else moment.value
    return Occurrence(
        value=value,
        limit=float(low if value < (low + high) / 2 else high),
        joint=limit.names[moment.element],
        trial=number,
        seed=episode.trial.seed,
        scenario=episode.trial.scenario or None,
        step=math.ceil(moment.time - 1e-9) - 1,
        time_s=dt and round(moment.time * dt, 9),
    )


def _check(run: GateRun, limit: Limit, episodes: Sequence[Outcome], numbers: Sequence[int]) -> SafetyCheck:
    """Judge one limit. `numbers` are the episodes' rows in trials.csv."""
    extremes = [_extremes(limit, episode) for episode in episodes]
    diverged = count_diverged(episodes)
    worst = max(range(len(episodes)), key=lambda index: extremes[index].worst.excess)
    if extremes[worst].worst.excess == -math.inf:
        if diverged:
            return SafetyCheck(name=limit.key, status=check_status(None, diverged), measured=None, diverged=diverged)
        raise InvalidInput(
            f"safety.limits.{limit.key}: {run.env.name} never gave this signal; correct or remove the limit"
        )

    def occurrence(index: int, moment: Moment) -> Occurrence:
        return _occurrence(limit, moment, run.env.dt, numbers[index], episodes[index])

    violating = [index for index, own in enumerate(extremes) if own.first.excess > 0]
    measured = Violations(
        episodes=len(episodes),
        violations=len(violating),
        unit=limit.unit,
        first=occurrence(violating[0], extremes[violating[0]].first) if violating else None,
        worst=occurrence(worst, extremes[worst].worst),
        violation_rate_ci95=interval_of(len(violating), episodes),
    )
    return SafetyCheck(
        name=limit.key, status=check_status(not violating, diverged), measured=measured, diverged=diverged
    )


def check_safety(run: GateRun, section: Safety, limits: Sequence[Limit], alone: bool) -> list[SafetyCheck]:
    """Run the safety episodes once, and judge every limit on them. `alone` says that no performance check runs."""
    env = run.env
    monitor = _Monitor(limits, env.dt)
    if monitor.watched & {"ncon", "cfrc_ext"} and not collides(env.model).any():
        run.findings.append(NOTHING_COLLIDES(env=env.name))
    trials = [trial for name in env.scenarios for trial in run.trials("safety", name, section.n_episodes)]
    episodes = run.evaluator.run(trials, "Safety", exact=True, observer=monitor)
    numbers = run.log("safety", episodes)
    failures = sum(not episode.success for episode in sane(episodes))
    if failures == len(episodes) and (alone or all(episode.fell for episode in episodes)):
        run.withhold("safety", SAFETY_ON_FAILURES(episodes=failures))
    elif failures:
        run.findings.append(SAFETY_ON_SOME_FAILURES(failures=failures, episodes=len(episodes)))
    return [_check(run, limit, episodes, numbers) for limit in limits]
