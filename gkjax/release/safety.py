"""Does it ever exceed a limit? One violation at one step fails. These episodes never run on MJX."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gkjax.core import stats
from gkjax.core.errors import InvalidInput
from gkjax.core.result import Finding
from gkjax.envs.scored import Episode, draw
from gkjax.release.battery import Safety
from gkjax.release.bench import Bench, Check, make_check
from gkjax.release.limits import Limit, collides
from gkjax.rollout.loop import Step

_BLOCK = 64  # control steps that are judged at once


class Moment(NamedTuple):
    excess: float  # how far past its bound; below 0 while inside
    value: float
    element: int
    time: float  # in control steps, at the end of the sample


class Monitor:
    """For one limit: each episode's first violation, and the moment at which it came closest or went furthest."""

    def __init__(self, limit: Limit, dt: float | None) -> None:
        self.limit, self._dt = limit, dt
        self.first: dict[int, Moment] = {}
        self.worst: dict[int, Moment] = {}
        self._pending: list[Callable[[], None]] = []

    def take(self, episode: int, values: np.ndarray, begin: float, samples: int) -> None:
        """`values` is `(time, elements)`, with so many `samples` in each control step from `begin`."""
        excess = np.nan_to_num(
            np.maximum(values - self.limit.high, self.limit.low - values), nan=-np.inf, neginf=-np.inf
        )

        def moment(flat: Any) -> Moment:
            at = divmod(int(flat), values.shape[1])
            return Moment(float(excess[at]), float(values[at]), at[1], begin + (at[0] + 1) / samples)

        worst = moment(excess.argmax())
        if worst.excess > (self.worst[episode].excess if episode in self.worst else -np.inf):
            self.worst[episode] = worst
        if worst.excess > 0 and episode not in self.first:
            self.first[episode] = moment((excess > 0).argmax())

    def watch(self, episodes: Sequence[int]) -> Callable[[Step], None]:
        signal, block, done, previous = self.limit.signal, list[tuple[np.ndarray, np.ndarray]](), 0, np.nan
        assert signal

        def flush() -> None:
            nonlocal done
            if block:
                values, counted = (np.stack(part, axis=1) for part in zip(*block))
                values[~counted] = np.nan
                for lane in np.flatnonzero(counted.any(axis=1)).tolist():
                    self.take(episodes[lane], values[lane].reshape(-1, values.shape[-1]), done, values.shape[2])
                done += len(block)
                block.clear()

        def on_step(step: Step) -> None:
            nonlocal previous
            values: Any = np.array(signal.read(step), float)
            if self.limit.key == "action_rate":
                values, previous = (values - previous) / self._dt, values
            block.append((values, step.live & ~step.reading.diverged))
            if len(block) == _BLOCK:
                flush()

        self._pending.append(flush)
        return on_step

    def finish(self, episodes: Sequence[Episode]) -> None:
        for flush in self._pending:
            flush()
        for index, episode in enumerate(() if self.limit.signal else episodes):
            size, step = episode.peaks[self.limit.key]
            self.take(index, np.array([[size]]), step, 1)


def _describe(bench: Bench, limit: Limit, moment: Moment, trial: int, episode: Episode) -> dict[str, Any]:
    low, high = limit.low[moment.element], limit.high[moment.element]
    bound, value = (
        (high, abs(moment.value)) if low == -high else (low if moment.value < (low + high) / 2 else high, moment.value)
    )
    when = {
        "step": math.ceil(moment.time - 1e-9) - 1,
        "time_s": bench.arena.dt and round(moment.time * bench.arena.dt, 9),
    }
    where = {"trial": trial, "seed": episode.case.seed, "scenario": episode.case.scenario or None}
    return {"value": value, "limit": float(bound), "joint": limit.names[moment.element], **where, **when}


def _words(at: dict[str, Any], unit: str) -> str:
    time = f"step {at['step']}" if at["time_s"] is None else f"{at['time_s']:g} s"
    size = f"{at['value']:.4g} {unit}".rstrip()
    return f"{size} against a limit of {at['limit']:g}, at {at['joint']} after {time} of trial {at['trial']}"


def _check(bench: Bench, monitor: Monitor, episodes: Sequence[Episode], trials: Sequence[int]) -> Check:
    limit, count = monitor.limit, len(episodes)
    monitor.finish(episodes)
    if not monitor.worst:
        if any(episode.diverged for episode in episodes):
            return make_check("safety", limit.key, None, "nothing was measured", episodes)
        raise InvalidInput(
            f"safety.limits.{limit.key}: {bench.arena.name} never gave this signal; correct or remove the limit"
        )
    index = max(sorted(monitor.worst), key=lambda i: monitor.worst[i].excess)
    worst, first = _describe(bench, limit, monitor.worst[index], trials[index], episodes[index]), None
    detail = f"never exceeded in {count} episodes; the nearest is {_words(worst, limit.unit)}"
    if not worst["value"] and limit.key != "joint_range":
        detail = f"0 at every step of {count} episodes"
    if monitor.first:
        index = min(monitor.first)
        first = _describe(bench, limit, monitor.first[index], trials[index], episodes[index])
        detail = f"exceeded in {len(monitor.first)} of {count} episodes, first with {_words(first, limit.unit)}"
        detail += f"; the worst is {worst['value']:.4g}"
    figures = {"episodes": count, "violations": len(monitor.first), "unit": limit.unit, "first": first, "worst": worst}
    figures["violation_rate_ci95"] = list(stats.interval(len(monitor.first), count))
    return make_check("safety", limit.key, not monitor.first, detail, episodes, **figures)


def check_safety(bench: Bench, section: Safety, limits: Sequence[Limit]) -> list[Check]:
    arena, player = bench.arena, bench.player
    monitors = [Monitor(limit, arena.dt) for limit in limits]
    signals = [monitor.limit.signal for monitor in monitors if monitor.limit.signal]
    watched = frozenset(signal.watched for signal in signals if signal.watched)
    if watched & {"ncon", "cfrc_ext"} and not collides(arena.model).any():
        bench.findings.append(
            Finding("NOTHING_COLLIDES", f"no geoms of {arena.name} can touch, so its contact limits say nothing")
        )

    def watch(indices: Sequence[int]) -> Callable[[Step], None]:
        watchers = [monitor.watch(indices) for monitor in monitors if monitor.limit.signal]

        def on_step(step: Step) -> None:
            for watcher in watchers:
                watcher(step)

        return on_step

    cases = [case for name in arena.scenarios for case in draw(bench.seed, "safety", name, section.n_episodes)]
    episodes = player.on(player.reference, bench.candidate, cases, "Safety", watch, watched)
    trials = bench.log("safety", episodes)
    return [_check(bench, monitor, episodes, trials) for monitor in monitors]
