"""The one rollout: any task and any policy, a chunk of trials at a time, on any engine."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core import Array
from gkjax.core.programs import select, storable
from gkjax.core.pytrees import Packing
from gkjax.envs.task import Task
from gkjax.policy import Policy
from gkjax.sim.engines.devices import Devices
from gkjax.sim.plant import Engine, Inputs, ModelOverrides, State, StepOutput

T = TypeVar("T")
NO_LIMIT = 2**31 - 1


class TrialBatch(NamedTuple):
    """The table: a pytree with one row for each of the engine's lanes."""

    rows: Any  # the task's
    keys: Array  # (lanes, 2) raw PRNG keys
    world: ModelOverrides
    real: Array  # (lanes,) false where a lane is only padding


class Loop(NamedTuple):
    state: Any  # the task's
    carry: Any  # the policy's
    steps: Array
    done: Array


class Snapshot(NamedTuple):
    """Trials between two control steps. Resuming from it changes no bit of what follows."""

    loop: Loop
    physics: State


class Step(NamedTuple):
    """One control step of every lane, for whoever watches. Copy what you keep: its arrays are reused."""

    state: Callable[[], Any]  # gives the task's, after it acted and before the physics moved
    obs: Array
    action: Array
    reading: StepOutput
    live: np.ndarray
    watched: Mapping[str, np.ndarray]


class _Decision(NamedTuple):
    inputs: Inputs
    live: Array
    obs: Array
    action: Array


storable(_Decision)


def stack(trees: Sequence[T]) -> T:
    """Pytrees of one shape as one pytree with a leading axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *trees)


def take(tree: T, index: Any) -> T:
    return jax.tree.map(lambda leaf: leaf[index], tree)


def single_precision(tree: T) -> T:
    """32-bit leaves, whether or not the host program has switched JAX to 64 bits."""
    return jax.tree.map(lambda x: x.astype({"f": np.float32, "i": np.int32}.get(x.dtype.kind, x.dtype)), tree)


def _begin(task: Task, policy: Policy, row: Any, key: Array) -> Snapshot:
    state, physics = task.start(row, key)
    return Snapshot(Loop(state, policy.carry, jnp.zeros((), jnp.int32), jnp.zeros((), bool)), physics)


def _tick(
    task: Task, policy: Policy, params: Any, limit: Array, row: Any, loop: Loop, reading: StepOutput, stepped: Array
) -> tuple[Loop, _Decision]:
    """Take in the last control step, if there was one, and prepare the next."""
    state, info = task.advance(row, loop.state, reading)
    loop = select(stepped, Loop(state, loop.carry, loop.steps + 1, info.terminated | info.truncated), loop)
    live = ~loop.done & (loop.steps < limit)
    state, obs = task.observe(row, loop.state)
    carry, action = policy.apply(params, loop.carry, obs)
    state, inputs = task.act(row, state, action)
    return select(live, loop._replace(state=state, carry=carry), loop), _Decision(inputs, live, obs, action)


class _PackedTick:
    """`_tick` over all lanes, with the table and the loop each as one array."""

    def __init__(self, task: Task, policy: Policy) -> None:
        self._task, self._policy = task, replace(policy, name="", files=())  # so that a moved file is not traced again

    def fit(self, rows: Any, loop: Loop) -> None:
        self.rows, self.loops = Packing(rows), Packing(loop)

    def tick(
        self, params: Any, limit: Array, rows: Array, loop: Array, reading: StepOutput, stepped: Array
    ) -> tuple[Array, _Decision]:
        tick = jax.vmap(partial(_tick, self._task, self._policy, params, limit))
        new, decision = tick(self.rows.unpack(rows), self.loops.unpack(loop), reading, stepped)
        return self.loops.pack(new), decision


class RolloutLoop:
    """The compiled controller for tables of one shape. `run` may be called from several threads at once."""

    def __init__(self, task: Task, policy: Policy, devices: Devices) -> None:
        self._params, self._packed = devices.put(policy.params, whole=True), _PackedTick(task, policy)
        self._begin = devices.program(jax.vmap(partial(_begin, task, policy)), arguments=2)
        self._tick = devices.program(self._packed.tick, arguments=6, whole=2, origin=self._packed)

    def run(
        self,
        engine: Engine,
        trials: TrialBatch,
        watch: Callable[[Step], None],
        resume: Snapshot | None = None,
        limit: int = NO_LIMIT,
        params: Any = None,
    ) -> Snapshot:
        """Run until every trial is done, or has taken `limit` control steps since its start.

        `params` stand in for the policy's own, with no new compilation.
        """
        params = self._params if params is None else engine.devices.put(params, whole=True)
        table = single_precision(trials.rows)
        start, physics = resume or jax.device_get(self._begin(table, trials.keys))
        start = start._replace(done=start.done | ~trials.real)
        self._packed.fit(table, start)
        last = engine.devices.put(np.int32(limit), whole=True)
        rows, loop = engine.devices.put((self._packed.rows.pack(table), self._packed.loops.pack(start)))
        reading, live = engine.plant.blank_reading(engine.lanes), np.zeros(engine.lanes, bool)

        def unpacked() -> Loop:
            return self._packed.loops.unpack(np.asarray(loop))

        with contextlib.closing(engine.open(trials.world)) as simulations:
            simulations.place(physics, np.ones(engine.lanes, bool))
            while True:
                loop, decision = self._tick(params, last, rows, loop, reading, live)
                if not (live := np.asarray(decision.live)).any():
                    return Snapshot(unpacked(), simulations.state())
                reading = simulations.step(decision.inputs, live)
                watch(Step(lambda: unpacked().state, decision.obs, decision.action, reading, live, simulations.watched))
