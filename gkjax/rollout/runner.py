"""Running legged trials on one engine: grouped by compiled program, cut into chunks, shared among cores."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gkjax.contract import DEFAULT_DRIVE, Contract, Drive, override
from gkjax.contract.pipeline import Arrays, Layout, compile_contract
from gkjax.core.caching import while_it_lives
from gkjax.core.errors import InvalidInput
from gkjax.core.progress import Progress
from gkjax.envs.legged.imu import mount
from gkjax.envs.legged.params import check_params, varied_fields
from gkjax.envs.legged.setup import PolicySetup
from gkjax.envs.legged.table import Sizes, build_row, step_at
from gkjax.envs.legged.task import LeggedTask
from gkjax.envs.outcome import Outcome, outcome_of
from gkjax.envs.trial import Trial
from gkjax.rollout.cache import TrialCache, trial_key
from gkjax.rollout.loop import NO_LIMIT, RolloutLoop, Snapshot, Step, TrialBatch, stack, take
from gkjax.rollout.pool import Pool, split
from gkjax.sim.drives import ActuatedRobot, actuate_robot
from gkjax.sim.engines.registry import make_engine
from gkjax.sim.plant import Engine, EngineOptions

MAX_TIMESTEPS = 12


class Physics(NamedTuple):
    """All that makes one rig differ from another."""

    drive: Drive
    policy_dt: float
    sim_dt: float | None
    timestep: float | None
    contacts: bool
    limits: tuple[tuple[float, float], ...] | None
    sensors: tuple[str, ...] = ()


class Shape(NamedTuple):
    """Trials of one shape share their compiled programs."""

    physics: Physics
    fields: frozenset[str]
    layout: Layout
    sizes: Sizes


@dataclass(frozen=True, eq=False)
class CompiledBatch:
    task: LeggedTask
    engine: Engine
    driver: RolloutLoop
    shape: Shape


@while_it_lives
def _compiled(subject: PolicySetup, changes: str) -> tuple[Contract, Layout, Arrays]:
    contract = override(subject.contract, json.loads(changes)) if changes != "{}" else subject.contract
    subject.check(contract, "a trial")
    return contract, *compile_contract(contract, subject.robot.joint_names)


class BatchRunner:
    def __init__(self, subject: PolicySetup, engine: str, options: EngineOptions, progress: Progress) -> None:
        self.subject, self.engine, self.options, self.progress = subject, engine, options, progress
        self.simulated_s = 0.0
        self.chunks: TrialCache | None = None
        self.rigs: dict[Physics, ActuatedRobot] = {}
        self.engines: dict[tuple[Physics, frozenset[str]], Engine] = {}
        self._machines: dict[Shape, CompiledBatch] = {}
        self.drivers: dict[object, RolloutLoop] = {}
        self._warmed: dict[tuple[str, float], Snapshot] = {}
        self._pool = Pool()

    def contract(self, trial: Trial) -> tuple[Contract, Layout, Arrays]:
        return _compiled(self.subject, json.dumps(trial.changes))

    def shape(self, trial: Trial) -> Shape:
        scene, (contract, layout, _) = self.subject.robot.scene, self.contract(trial)
        check_params(scene, trial.params)
        limits, step_ms = self.subject.torque_limits(contract), trial.params.get("timestep_ms")
        physics = Physics(
            drive=contract.drive or DEFAULT_DRIVE,
            policy_dt=contract.policy_dt,
            sim_dt=contract.sim_dt,
            timestep=step_ms and step_ms / 1e3,
            contacts=trial.contacts,
            limits=None if limits is None else tuple(map(tuple, limits)),
            sensors=layout.sensors,
        )
        sizes = Sizes.of(trial, mount(self.subject.robot, contract.imu))
        return Shape(physics, varied_fields(scene, trial.params), layout, sizes)

    def rig(self, physics: Physics) -> ActuatedRobot:
        if physics not in self.rigs:
            limits = None if physics.limits is None else np.array(physics.limits)
            settings: dict[str, Any] = physics._asdict() | {"limits": limits}
            self.rigs[physics] = actuate_robot(self.subject.robot, **settings)
        return self.rigs[physics]

    def machine(self, shape: Shape) -> CompiledBatch:
        if shape not in self._machines:
            rig, key = self.rig(shape.physics), (shape.physics, shape.fields)
            if key not in self.engines:
                self.engines[key] = make_engine(self.engine, rig.plant, replace(self.options, fields=shape.fields))
            task, engine = LeggedTask(rig, shape.layout, self.subject.functions), self.engines[key]
            if (controller := (task.constants, shape.sizes)) not in self.drivers:
                self.drivers[controller] = RolloutLoop(task, self.subject.policy, engine.devices)
            self._machines[shape] = CompiledBatch(task, engine, self.drivers[controller], shape)
        return self._machines[shape]

    def table(self, machine: CompiledBatch, trials: Sequence[Trial]) -> TrialBatch:
        """`trials` as arrays, padded to the engine's lanes with copies of the last."""
        rig, shape, lanes = machine.task.rig, machine.shape, machine.engine.lanes
        parts = []
        for trial in trials:
            contract, _, arrays = self.contract(trial)
            row, draft = build_row(rig, contract, arrays, trial, shape.sizes)
            key = trial.rng("faults").integers(2**32, size=2, dtype=np.uint32)
            parts.append((row, key, {name: draft.field(name) for name in shape.fields}, draft.gains))
        rows, keys, fields, gains = take(stack(parts), np.minimum(np.arange(lanes), len(trials) - 1))
        return TrialBatch(rows, keys, rig.world(fields, gains), np.arange(lanes) < len(trials))

    def _chunks(self, trials: Sequence[Trial], like: Shape | None) -> list[tuple[CompiledBatch, Sequence[int]]]:
        shapes = [like or self.shape(trial) for trial in trials]
        if len({shape.physics.timestep for shape in shapes}) > MAX_TIMESTEPS:
            raise InvalidInput(f"axis timestep_ms: each value compiles its own model; give at most {MAX_TIMESTEPS}")
        machines = [self.machine(shape) for shape in shapes]
        groups: dict[CompiledBatch, list[int]] = {}
        for index, machine in enumerate(machines):
            groups.setdefault(machine, []).append(index)
        chunks = split(list(groups.values()), lambda i: trials[i].seconds, machines[0].engine) if trials else []
        return [(machines[chunk[0]], chunk) for chunk in chunks]

    def _simulate(
        self,
        trials: Sequence[Trial],
        label: str,
        finish: Callable[[CompiledBatch, dict[int, Snapshot]], None],
        *,
        like: Shape | None = None,
        resume: Sequence[Snapshot] | None = None,
        span: tuple[float, float | None] = (0.0, None),
        watch: Callable[[Step], None] | None = None,
    ) -> None:
        """Run each trial over `span`, in s, and hand the last snapshots of each chunk to `finish`."""
        chunks, simulated = self._chunks(trials, like), []
        lengths = [(span[1] or trial.seconds) - span[0] for trial in trials]

        def job(machine: CompiledBatch, chunk: Sequence[int]) -> None:
            dt, lanes, done = machine.task.dt, machine.engine.lanes, 0.0

            def on_step(step: Step) -> None:
                nonlocal done
                self._pool.checkpoint()
                self.progress.advance(amount := dt * int(step.live.sum()))
                done += amount
                if watch:
                    watch(step)

            start = resume and stack([resume[chunk[min(lane, len(chunk) - 1)]] for lane in range(lanes)])
            limit = step_at(span[1], dt) if span[1] else NO_LIMIT
            end = machine.driver.run(
                machine.engine, self.table(machine, [trials[i] for i in chunk]), on_step, start or None, limit
            )
            finish(machine, {index: take(end, lane) for lane, index in enumerate(chunk)})
            self.progress.advance(max(sum(lengths[i] for i in chunk) - done, 0))  # trials that ended early
            simulated.append(done)

        if chunks:
            self.progress.start(label, sum(lengths))
            self._pool.run([partial(job, *chunk) for chunk in chunks], chunks[0][0].engine.workers)
        self.simulated_s += sum(sorted(simulated))

    def _warm(self, trials: Sequence[Trial], fork_s: float, label: str) -> list[Snapshot]:
        """Each trial at `fork_s`. Trials that differ only in later pushes share one run up to there."""
        if any(push.at < fork_s for trial in trials for push in trial.pushes):
            raise ValueError("a push comes before the fork")
        keys = [(f"{len(t.pushes)} {t.model_dump_json(exclude={'pushes'})}", fork_s) for t in trials]
        cold = list({key: t for key, t in zip(keys, trials) if key not in self._warmed}.items())

        def keep(_: CompiledBatch, ends: dict[int, Snapshot]) -> None:
            self._warmed.update({cold[index][0]: end for index, end in ends.items()})

        self._simulate([trial for _, trial in cold], f"{label}: warming up", keep, span=(0.0, fork_s))
        return [self._warmed[key] for key in keys]

    def _key(self, trial: Trial, like: Shape | None) -> str:
        borrowed = like and (like.physics, sorted(like.fields), like.sizes)
        return trial_key(
            (self.engine, self.options.chunk, self.options.iterations, self.options.contacts, borrowed), trial
        )

    def run(
        self,
        trials: Sequence[Trial],
        label: str,
        *,
        fork_s: float = 0.0,
        like: Shape | None = None,
        watch: Callable[[Step], None] | None = None,
    ) -> list[Outcome]:
        """The outcomes, in order. `fork_s` only saves work. `like` borrows a wider shape's programs."""
        chunks = None if watch else self.chunks
        keys = [self._key(trial, like) for trial in trials] if chunks else []
        outcomes = {i: found for i, key in enumerate(keys) if chunks and (found := chunks.find(key, trials[i]))}
        for shape in dict.fromkeys(like or self.shape(trials[i]) for i in outcomes):
            self.machine(shape)  # so that the manifest and findings are those of a run that found nothing
        self.simulated_s += sum(outcome.seconds - fork_s for outcome in outcomes.values())
        left = [index for index in range(len(trials)) if index not in outcomes]
        wanted = [trials[index] for index in left]

        def keep(machine: CompiledBatch, ends: dict[int, Snapshot]) -> None:
            new = {left[i]: outcome_of(machine.task, wanted[i], end.loop.state, self.engine) for i, end in ends.items()}
            outcomes.update(new)
            if chunks:
                chunks.save({keys[index]: outcome for index, outcome in new.items()})

        resume = self._warm(wanted, fork_s, label) if fork_s else None
        self._simulate(wanted, label, keep, like=like, resume=resume, span=(fork_s, None), watch=watch)
        return [outcomes[index] for index in range(len(trials))]
