"""The one rollout: any task and any policy, a chunk of trials at a time, on any engine."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core import Array
from gkjax.core.programs import Devices, Program, storable
from gkjax.core.pytrees import Packing, select, single_precision, take
from gkjax.envs.env import Task, TrialBatch
from gkjax.policy import Policy
from gkjax.policy.ops.layers import vectorised_elu
from gkjax.sim.engines import Engine
from gkjax.sim.plant import Inputs, State, StepOutput
from gkjax.sim.private_apis import cpu_with_one_thread

NO_LIMIT = 2**31 - 1
_BETWEEN_VISITS = 25  # control steps
_IDLE_CORES: list[Devices] = []


class LoopState(NamedTuple):
    """What the controller carries from one control step to the next."""

    state: Any  # the task's
    carry: Any  # the policy's
    steps: Array
    done: Array


class Snapshot(NamedTuple):
    """Trials between two control steps. Resuming from it gives the same bits as never having stopped."""

    loop: LoopState
    physics: State


class Step(NamedTuple):
    """One control step of every lane, for whoever watches. Copy what you keep, because its arrays are reused."""

    state: Callable[[], Any]  # returns the task's state after it acted and before the physics moved
    obs: Array
    action: Array
    output: StepOutput
    live: np.ndarray
    watched: Mapping[str, np.ndarray]
    inputs: Inputs | None = None


class _Decision(NamedTuple):
    inputs: Inputs
    live: Array
    obs: Array
    action: Array


storable(_Decision)


class _Blocks(NamedTuple):
    """The lanes that the controller is to take, in blocks of one size. Copies of the last lane fill its block."""

    lanes: Array  # (blocks, size)
    used: Array  # how many of the blocks

    @classmethod
    def of(cls, wanted: np.ndarray, size: int) -> "_Blocks":
        chosen = np.flatnonzero(wanted)
        lanes = np.full((math.ceil(len(wanted) / size), size), chosen.max(initial=0), np.int32)
        lanes.flat[: len(chosen)] = chosen
        return cls(lanes, np.int32(math.ceil(len(chosen) / size)))


def _begin(task: Task, policy: Policy, row: Any, key: Array) -> Snapshot:
    state, physics = task.start(row, key)
    return Snapshot(LoopState(state, policy.carry, jnp.zeros((), jnp.int32), jnp.zeros((), bool)), physics)


def _control(
    task: Task, policy: Policy, params: Any, limit: Array, row: Any, loop: LoopState, output: StepOutput, stepped: Array
) -> tuple[LoopState, _Decision]:
    """Take in one trial's last control step, if it has `stepped`, and prepare its next."""
    state, info = task.advance(row, loop.state, output)
    loop = select(stepped, LoopState(state, loop.carry, loop.steps + 1, info.terminated | info.truncated), loop)
    live = ~loop.done & (loop.steps < limit)
    state, obs = task.observe(row, loop.state)
    carry, action = policy.apply(params, loop.carry, obs)
    state, inputs = task.act(row, state, action)
    return select(live, loop._replace(state=state, carry=carry), loop), _Decision(inputs, live, obs, action)


class _Controller:
    """`_control` over all lanes, with the table and the loop's state each packed into one array."""

    def __init__(self, task: Task, policy: Policy) -> None:
        self._task = task
        self._policy = dataclasses.replace(policy, name="", files=())  # so that a moved file is not traced again

    def fit(self, rows: Any, loop: LoopState) -> None:
        self.rows = Packing(rows)
        self.loops = Packing(loop)

    def control(
        self, params: Any, limit: Array, rows: Array, loop: Array, output: StepOutput, stepped: Array
    ) -> tuple[Array, _Decision]:
        each_lane = jax.vmap(partial(_control, self._task, self._policy, params, limit))
        new, decision = each_lane(self.rows.unpack(rows), self.loops.unpack(loop), output, stepped)
        return self.loops.pack(new), decision

    def control_in_blocks(
        self, params: Any, limit: Array, rows: Array, loop: Array, output: StepOutput, stepped: Array, blocks: _Blocks
    ) -> tuple[Array, _Decision]:
        """Do as `control` does for the lanes in `blocks`. The others' decisions are all zeros."""

        @jax.jit  # so that it is traced once, for its shapes and for the loop
        def control_lanes(loop: Array, lanes: Array) -> tuple[Array, _Decision]:
            given = jax.lax.optimization_barrier(take((rows, loop, output, stepped), lanes))
            with vectorised_elu():
                return jax.lax.optimization_barrier(self.control(params, limit, *given))

        def block(number: Array, results: tuple[Array, _Decision]) -> tuple[Array, _Decision]:
            lanes = blocks.lanes[number]
            own = control_lanes(results[0], lanes)  # XLA would copy the whole of `loop` if that were read instead
            return jax.tree.map(lambda whole, part: whole.at[lanes].set(part, mode="promise_in_bounds"), results, own)

        _, shapes = jax.eval_shape(control_lanes, loop, blocks.lanes[0])
        nothing = jax.tree.map(lambda part: jnp.zeros((len(stepped), *part.shape[1:]), part.dtype), shapes)
        return jax.lax.fori_loop(0, blocks.used, block, (loop, nothing))


class RolloutLoop:
    """Alternates the compiled controller with an engine's step, for tables of one shape.

    The controller is the task, the pipeline and the policy in one vmapped program. `run` may be called from several
    threads at once.

    With a `block`, the controller takes the live lanes so many at a time. A lane that has finished then costs nothing,
    and a trial's bits do not depend on the size of the chunk.
    """

    def __init__(self, task: Task, policy: Policy, devices: Devices, block: int | None = None) -> None:
        controller = _Controller(task, policy)
        self._controller = controller
        self._block = block
        self._begin = devices.program(jax.vmap(partial(_begin, task, policy)), arguments=2)
        if block:
            self._control = Program(
                controller.control_in_blocks, devices.first, controller, quick=True, donate_argnums=3
            )
        else:
            self._control = devices.program(controller.control, arguments=6, whole=2, origin=controller)

    @contextlib.contextmanager
    def _devices_for(self, engine: Engine) -> Iterator[Devices]:
        """Lend each chunk in blocks a thread of its own. In XLA's shared pool it would wait a quarter of its time."""
        if not self._block:
            yield engine.devices
            return
        try:
            core = _IDLE_CORES.pop()
        except IndexError:
            core = Devices([cpu_with_one_thread()])
        try:
            yield core
        finally:
            _IDLE_CORES.append(core)

    def run(
        self,
        engine: Engine,
        batch: TrialBatch,
        params: Any,
        on_step: Callable[[Step], None],
        resume: Snapshot | None = None,
        limit: int = NO_LIMIT,
        unwatched_steps: int = 0,
    ) -> Snapshot:
        """Run a chunk until every trial is done, and return where they ended.

        Args:
            engine: What steps the physics.
            batch: The trials, padded to the engine's lanes.
            params: The policy's weights, on the engine's devices.
            on_step: Called after each control step.
            resume: Where to go on from, in place of the trials' start.
            limit: The most control steps that a trial takes since its start.
            unwatched_steps: For so many steps, queue the work on the device and look only now and then whether any
                trial is left. `on_step` is then called late, and only its `live` is filled in.
        """
        controller = self._controller
        table = single_precision(batch.rows)
        start, physics = resume or jax.device_get(self._begin(table, batch.keys))
        start = start._replace(done=start.done | ~batch.real)
        controller.fit(table, start)
        output = engine.plant.blank_output(engine.lanes)
        live: Array = np.zeros(engine.lanes, bool)
        wanted = ~start.done

        def unpacked() -> LoopState:
            return controller.loops.unpack(np.asarray(loop))

        with self._devices_for(engine) as devices, contextlib.closing(engine.open(batch.overrides)) as simulations:
            weights, last_step = devices.put((params, np.int32(limit)), whole=True)
            rows, loop = devices.put((controller.rows.pack(table), controller.loops.pack(start)))
            simulations.place(physics, batch.real if self._block else np.ones(engine.lanes, bool))
            waiting: list[Step] = []
            for number in itertools.count(1):
                which = (live, _Blocks.of(wanted, self._block)) if self._block else (live,)
                loop, decision = self._control.run_on(devices.first, weights, last_step, rows, loop, output, *which)
                live = decision.live
                is_visit = number > unwatched_steps or number % _BETWEEN_VISITS == 0 or self._block
                if is_visit:
                    live = np.asarray(live)
                    wanted = live
                    for step in waiting:
                        on_step(step._replace(live=np.asarray(step.live)))
                    waiting.clear()
                    if not live.any():
                        break
                output = simulations.step(decision.inputs, live)
                step = Step(
                    lambda: unpacked().state,
                    decision.obs,
                    decision.action,
                    output,
                    live,
                    simulations.watched,
                    decision.inputs,
                )
                if is_visit:
                    on_step(step)
                else:
                    waiting.append(Step(step.state, None, None, StepOutput(None, None, None, None, None), live, {}))
            return Snapshot(unpacked(), simulations.state())
