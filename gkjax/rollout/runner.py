"""Running trials on one engine: grouped by compiled program, cut into chunks, and shared among the cores."""

import dataclasses
import math
import threading
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import jax
import numpy as np

from gkjax.core.progress import Progress
from gkjax.core.pytrees import stack, take
from gkjax.core.threads import Pool
from gkjax.envs.env import Env, Task, dealt
from gkjax.envs.legged.timeline import step_at
from gkjax.envs.trial import Outcome, Trial
from gkjax.policy import Policy
from gkjax.rollout.loop import NO_LIMIT, RolloutLoop, Snapshot, Step
from gkjax.sim.engines import Engine, EngineKind, EngineOptions

_SMALL_CHUNKS = (64, 512)
_WORTH_A_THREAD = 16  # degrees of freedom times substeps; below it a second chunk costs more than it saves


class Agent:
    """A policy as the rollout runs it. A subclass, such as an attack, may put it inside a task of its own.

    Args:
        policy: What chooses the actions.
        key: What tells its outcomes from those of other agents in the cache. With None they are never cached.
        check: Called after each control step, to raise an error that the policy could not raise itself.
    """

    def __init__(self, policy: Policy, key: str | None = "", check: Callable[[], None] | None = None) -> None:
        self.policy = policy
        self.key = key
        self.check = check
        self.loops: dict[Hashable, RolloutLoop] = {}

    def task(self, task: Task) -> Task:
        """Return the task that the policy acts in, given the environment's."""
        return task

    def rows(self, rows: Any, trials: Sequence[Trial]) -> Any:
        """Return the rows of that task, given the environment's rows for these trials."""
        return rows

    def inner(self, state: Any) -> Any:
        """Return the state of the environment's task, given the state of the agent's."""
        return state


class ChunkObserver(Protocol):
    """Gathers something from every control step of one chunk."""

    def on_step(self, step: Step) -> None:
        """Take in one control step."""

    def observed(self, lane: int) -> Mapping[str, np.ndarray]:
        """Return what was gathered for one lane, which becomes part of its `Outcome.observed`."""


class Observer(Protocol):
    """Watches trials step by step, for what their metrics do not hold."""

    watched: frozenset[str]  # the fields of MjData that it needs, which only an exact engine gives
    key: str | None  # what tells its results from other observers' in the cache; with None they are never cached

    def begin(self) -> ChunkObserver:
        """Return an observer for one chunk."""


@dataclass(frozen=True)
class Request:
    """How a set of trials is to be run."""

    agent: Agent
    label: str = ""  # for the progress bar; without one, no progress is reported
    fork_s: float = 0.0  # trials that differ only in pushes after this time share the work before it
    like: Any = None  # reuse the programs compiled for this larger shape, to avoid compiling again
    observer: Observer | None = None


@dataclass(frozen=True, eq=False)
class CompiledBatch:
    """All that is compiled for the trials of one shape."""

    shape: Any
    engine: Engine
    loop: RolloutLoop
    params: Any  # the policy's weights, on the engine's devices


def lanes_for(trials: int | None) -> int | None:
    """Return the lanes that each accelerator needs for so few trials, or None for its usual number.

    There are few sizes, since each is compiled apart.
    """
    devices = jax.local_devices()
    if trials is None or devices[0].platform == "cpu":
        return None
    return next((size for size in _SMALL_CHUNKS if trials <= size * len(devices)), None)


def split(groups: Sequence[Sequence[int]], lengths: Sequence[float], engine: Engine, block: int = 1) -> list[list[int]]:
    """Cut groups of trials into chunks that fit the engine's lanes, and return the heaviest first.

    A chunk lasts as long as its longest trial, so like goes with like. Where idle lanes cost nothing, chunks are cut
    smaller so that every worker gets an even share. They are cut no smaller, since each has a fixed cost for a step.
    Where a `block` of trials costs as much as one trial, they are cut only between blocks.
    """
    share = math.inf
    if engine.skips_finished and engine.plant.model.nv * engine.plant.substeps >= _WORTH_A_THREAD:
        rounds = math.ceil(len(lengths) / (engine.lanes * engine.workers))
        share = sum(lengths) / (rounds * engine.workers) - 1e-9
    chunks: list[list[int]] = []
    for group in groups:
        chunks.append([])
        load = 0.0
        for index in sorted(group, key=lambda index: -lengths[index]):
            size = len(chunks[-1])
            if size == engine.lanes or (size and size % block == 0 and load >= share):
                chunks.append([])
                load = 0.0
            chunks[-1].append(index)
            load += lengths[index]
    return sorted(chunks, key=lambda chunk: -sum(lengths[index] for index in chunk))


class BatchRunner:
    """Runs an environment's trials on one engine, with no cache and no check against another engine."""

    def __init__(self, env: Env, kind: EngineKind, options: EngineOptions, progress: Progress | None = None) -> None:
        self.env = env
        self.kind = kind
        self.options = options
        self.simulated_s = 0.0
        self.engines: dict[Hashable, Engine] = {}
        self._progress = progress or Progress()
        self._warmed: dict[Hashable, Snapshot] = {}
        self._pool = Pool()

    def engine(self, shape: Any, watched: frozenset[str] = frozenset(), trials: int | None = None) -> Engine:
        """Return the engine for so many trials of this shape, or raise `Unsupported` if there can be none."""
        size = None if self.kind.on_host or self.options.chunk else lanes_for(trials)
        key = (self.env.model_key(shape), watched, size)
        if key not in self.engines:
            self.engines[key] = self.env.make_engine(self.kind, shape, self.options.but(watched=watched, trials=size))
        return self.engines[key]

    def run(
        self,
        trials: Sequence[Trial],
        request: Request,
        on_chunk: Callable[[dict[int, Outcome]], None] | None = None,
    ) -> list[Outcome]:
        """Return the outcomes in order. `on_chunk` is given those of each chunk, by index, as soon as it ends."""
        outcomes: dict[int, Outcome] = {}

        def finish(shape: Any, ends: dict[int, Snapshot], observer: ChunkObserver | None) -> None:
            finished = {}
            for lane, (index, end) in enumerate(ends.items()):
                outcome = self.env.outcome(shape, trials[index], request.agent.inner(end.loop.state), self.kind.name)
                if observer:
                    outcome = dataclasses.replace(outcome, observed={**outcome.observed, **observer.observed(lane)})
                finished[index] = outcome
            outcomes.update(finished)
            if on_chunk:
                on_chunk(finished)

        starts = self._warm_up(trials, request) if request.fork_s else None
        self._simulate(trials, request, finish, starts=starts)
        return [outcomes[index] for index in range(len(trials))]

    def _warm_up(self, trials: Sequence[Trial], request: Request) -> list[Snapshot]:
        """Return each trial as it stands at the fork. Trials that differ only in their pushes share one run."""
        if any(push.at < request.fork_s for trial in trials for push in trial.pushes):
            raise ValueError("a push comes before the fork")
        keys = [(request.agent, request.fork_s, len(t.pushes), t.model_dump_json(exclude={"pushes"})) for t in trials]
        cold = {key: trial for key, trial in zip(keys, trials) if key not in self._warmed}
        cold_keys = list(cold)

        def keep(shape: Any, ends: dict[int, Snapshot], observer: ChunkObserver | None) -> None:
            self._warmed.update({cold_keys[index]: end for index, end in ends.items()})

        warming = Request(request.agent, f"{request.label}: warming up")
        self._simulate(list(cold.values()), warming, keep, until_s=request.fork_s)
        return [self._warmed[key] for key in keys]

    def compiled(self, shape: Any, request: Request, trials: int) -> CompiledBatch:
        """Return the engine and the loop for so many trials of one shape."""
        agent = request.agent
        engine = self.engine(shape, request.observer.watched if request.observer else frozenset(), trials)
        key = (self.env.controller_key(shape), engine.lanes, engine.devices.all, self.options.block)
        if key not in agent.loops:
            task = agent.task(self.env.task(shape))
            agent.loops.setdefault(key, RolloutLoop(task, agent.policy, engine.devices, self.options.block))
        return CompiledBatch(shape, engine, agent.loops[key], engine.devices.put(agent.policy.params, whole=True))

    def _simulate(
        self,
        trials: Sequence[Trial],
        request: Request,
        finish: Callable[[Any, dict[int, Snapshot], ChunkObserver | None], None],
        starts: Sequence[Snapshot] | None = None,
        until_s: float | None = None,
    ) -> None:
        """Run the trials from `starts` to `until_s`, where given, and hand each chunk's last snapshots to `finish`."""
        if not trials:
            return
        shapes = [request.like or self.env.shape(trial) for trial in trials]
        groups: dict[Any, list[int]] = {}
        for index, shape in enumerate(shapes):
            groups.setdefault(shape, []).append(index)
        compiled = {shape: self.compiled(shape, request, len(own)) for shape, own in groups.items()}
        first_engine = compiled[shapes[0]].engine
        lengths = [(until_s or self.env.duration(trial)) - request.fork_s for trial in trials]
        progress = self._progress if request.label else Progress()
        simulated: list[float] = []
        stepping = threading.Semaphore(first_engine.workers)

        def run_chunk(chunk: Sequence[int]) -> None:
            own = compiled[shapes[chunk[0]]]
            dt = self.env.control_period(own.shape)
            observer = request.observer.begin() if request.observer else None
            steps = 0

            def on_step(step: Step) -> None:
                nonlocal steps
                self._pool.checkpoint()
                live = int(np.count_nonzero(step.live))
                steps += live
                progress.advance(dt * live)
                if request.agent.check:
                    request.agent.check()
                if observer:
                    observer.on_step(step)

            chosen = [trials[index] for index in chunk]
            batch = self.env.batch(own.shape, chosen)
            batch = batch._replace(rows=request.agent.rows(batch.rows, chosen))
            devices = 1 if observer else len(own.engine.devices.all)  # an observer takes the lanes in order
            rows = dealt(own.engine.lanes, devices)
            batch = batch.padded(own.engine.lanes, devices)
            start = stack([starts[chunk[min(row, len(chunk) - 1)]] for row in rows]) if starts else None
            limit = step_at(until_s, dt) if until_s else NO_LIMIT
            is_watched = self.kind.on_host or observer or request.agent.check
            unwatched_steps = 0 if is_watched else step_at(max(lengths[index] for index in chunk), dt)
            with stepping:
                end = own.loop.run(own.engine, batch, own.params, on_step, start, limit, unwatched_steps)
            finish(own.shape, {index: take(end, lane) for lane, index in zip(np.argsort(rows), chunk)}, observer)
            progress.advance(max(sum(lengths[index] for index in chunk) - steps * dt, 0))  # for trials that ended early
            simulated.append(steps * dt)

        progress.start(request.label, sum(lengths))
        chunks = split(list(groups.values()), lengths, first_engine, self.kind.block or 1)
        builders = 0 if self.kind.on_host else 1  # the host builds the next table while a device works
        self._pool.run([partial(run_chunk, chunk) for chunk in chunks], first_engine.workers + builders)
        self.simulated_s += math.fsum(simulated)
