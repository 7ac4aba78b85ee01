"""Playing cases in an arena: cut into chunks, shared among the cores, and on MJX checked against the native engine."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import jax
import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.core.progress import Progress
from gkjax.core.result import Finding
from gkjax.envs.scored import LANES, Arena, Case, Episode, success_rate
from gkjax.envs.task import Task
from gkjax.policy import Policy
from gkjax.release.victim import Victim
from gkjax.rollout.loop import NO_LIMIT, RolloutLoop, Step, take
from gkjax.rollout.pool import Pool, split
from gkjax.sim.engines.registry import TITLES, engine_findings, resolve_engine
from gkjax.sim.plant import Engine, EngineOptions

Watch = Callable[[Sequence[int]], Callable[[Step], None]]  # given which cases are in a chunk's lanes

_SUCCESSES_REPLAYED = 8
_WORTH_A_THREAD = 16  # degrees of freedom times substeps; below it a second chunk costs more than it saves


class Entrant:
    """A victim as the driver runs it. A subclass puts it inside a task of its own."""

    def __init__(self, task: Task, policy: Policy, victim: Victim) -> None:
        self.task, self.policy, self.victim = task, policy, victim
        self.drivers: dict[Engine, RolloutLoop] = {}

    def rows(self, rows: Any, cases: Sequence[Case]) -> Any:
        """The rows of its task, from the arena's and the case in each lane."""
        return rows

    def inner(self, state: Any) -> Any:
        """The state of the arena's task."""
        return state


class Player:
    def __init__(self, arena: Arena, engine: str, options: EngineOptions, progress: Progress) -> None:
        self.arena, self.requested, self.options, self.progress = arena, engine, options, progress
        self.name = resolve_engine(engine)
        if not arena.stepped_by_us:
            if engine in TITLES:
                raise Unsupported(f"engine: {arena.name} runs only through Gymnasium's own code; use engine=auto")
            self.name = "gymnasium"
        self.reference = "native" if self.name in TITLES else self.name
        self.steps = 0
        self._engines: dict[tuple[str, int | None, frozenset[str], bool], Engine] = {}
        self._comparisons: list[dict[str, Any]] = []
        self._pool = Pool()

    def engine(
        self, name: str, lanes: int | None = None, watched: frozenset[str] = frozenset(), spread: bool = False
    ) -> Engine:
        spread = spread and name == "mjx" and jax.local_device_count() > 1
        lanes = lanes or (self.options.chunk if name == self.name else None) or (LANES if name == "native" else None)
        if (key := (name, lanes, watched, spread)) not in self._engines:
            self._engines[key] = self.arena.engine(
                name, replace(self.options, chunk=lanes, watched=watched, spread=spread)
            )
        return self._engines[key]

    def _chunks(self, engine: Engine, count: int) -> list[list[int]]:
        if engine.plant.model.nv * engine.plant.substeps >= _WORTH_A_THREAD:
            return split([range(count)], lambda _: 1.0, engine)
        return [list(range(first, min(first + engine.lanes, count))) for first in range(0, count, engine.lanes)]

    def states(
        self,
        entrant: Entrant,
        cases: Sequence[Case],
        label: str,
        engine: Engine,
        watch: Watch | None = None,
        limit: int = NO_LIMIT,
    ) -> list[Any]:
        """The last state of the entrant's task in each case. An empty `label` reports no progress."""
        if engine not in entrant.drivers:
            shared = (driver for other, driver in entrant.drivers.items() if _alike(other, engine))
            entrant.drivers[engine] = next(shared, None) or RolloutLoop(entrant.task, entrant.policy, engine.devices)
        progress, states = self.progress if label else Progress(), {}

        def job(chunk: list[int], table: Any) -> None:
            own = watch and watch(chunk)

            def on_step(step: Step) -> None:
                self._pool.checkpoint()
                progress.advance(int(np.count_nonzero(step.live)))
                if entrant.victim.callback:
                    entrant.victim.callback.check()
                if own:
                    own(step)

            padded = [cases[chunk[min(lane, len(chunk) - 1)]] for lane in range(engine.lanes)]
            table = table._replace(rows=entrant.rows(table.rows, padded))
            end = entrant.drivers[engine].run(engine, table, on_step, limit=limit, params=entrant.policy.params).loop
            states.update({index: take(end.state, lane) for lane, index in enumerate(chunk)})
            progress.advance(int((self.arena.max_steps - end.steps[: len(chunk)]).sum()))

        progress.start(label, len(cases) * self.arena.max_steps)
        chunks = self._chunks(engine, len(cases))
        tables = [self.arena.table(engine, [[cases[index]] for index in chunk]) for chunk in chunks]
        self._pool.run([partial(job, *pair) for pair in zip(chunks, tables)], engine.workers)
        return [states[index] for index in range(len(cases))]

    def on(
        self,
        name: str,
        entrant: Entrant,
        cases: Sequence[Case],
        label: str,
        watch: Watch | None = None,
        watched: frozenset[str] = frozenset(),
    ) -> list[Episode]:
        """The episodes on the engine called `name`, in the order of the cases."""
        engine = self.engine(name, watched=watched, spread=True) if cases else None
        states = self.states(entrant, cases, label, engine, watch) if engine else []
        episodes = [self.arena.episode(case, entrant.inner(state), name) for case, state in zip(cases, states)]
        self.steps += sum(episode.length for episode in episodes)
        return episodes

    def play(self, entrant: Entrant, cases: Sequence[Case], label: str) -> list[Episode]:
        """On MJX every failure and a few successes are played again natively, and all of them if one differs.

        Keeping only the overturned failures would count an episode that succeeds on either engine.
        """
        episodes = self.on(self.name, entrant, cases, label)
        if self.name == self.reference:
            return episodes
        won = [index for index, episode in enumerate(episodes) if episode.success]
        chosen = sorted(set(range(len(cases))) - set(won[_SUCCESSES_REPLAYED:]))
        native = dict(zip(chosen, self.on("native", entrant, [cases[i] for i in chosen], "Confirming natively")))
        if differing := sum(native[i].success != episodes[i].success for i in chosen):
            rest = won[_SUCCESSES_REPLAYED:]
            native |= zip(rest, self.on("native", entrant, [cases[i] for i in rest], "Confirming natively"))
        reported = [native.get(index, episode) for index, episode in enumerate(episodes)]
        rates = {"mjx_success_rate": success_rate(episodes), "reported_success_rate": success_rate(reported)}
        self._comparisons.append({"batch": label, "episodes": len(cases), "differing": differing, **rates})
        return reported

    def findings(self) -> list[Finding]:
        lowered = [engine.changes for engine in self._engines.values() if engine.changes]
        findings = [Finding("SCENE_LOWERED", f"for MJX: {'; '.join(changes)}") for changes in lowered[:1]]
        if differing := [batch for batch in self._comparisons if batch["differing"]]:
            text = f"{sum(batch['differing'] for batch in differing)} episodes end differently on MJX and natively"
            findings.append(Finding("ENGINES_DISAGREE", f"{text}; the whole of each such batch is reported natively"))
        return findings + engine_findings(self.name, self.options, self._engines.values())

    def manifest(self) -> dict[str, Any]:
        return {
            "engine": self.name,
            "engine_requested": self.requested,
            "device": next((e.device.device_kind for key, e in self._engines.items() if key[0] == self.name), "cpu"),
            "threads": self.options.threads,
            "native_chunk": self.engine(self.reference).lanes,
            "engine_comparisons": self._comparisons,
        }


def _alike(one: Engine, other: Engine) -> bool:
    """Whether one compiled controller serves both."""
    return (one.lanes, one.devices.all) == (other.lanes, other.devices.all)
