"""Collecting experience and updating: in one compiled program on a pure JAX engine, and from the host on others."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from gkjax.core.programs import Program
from gkjax.core.pytrees import concatenate, select, stack
from gkjax.core.threads import Pool
from gkjax.envs.env import TrialBatch
from gkjax.release.ppo.experience import Exploration, Explorer
from gkjax.release.ppo.networks import Networks
from gkjax.release.ppo.update import Experience, Learner
from gkjax.sim.engines import Engine, PureEngine
from gkjax.sim.plant import ModelOverrides, State

Update = Callable[[Learner, Experience], Learner]
Rounds = Iterator[tuple[Learner, Any]]  # after each update: the learner, and that round's summary


def summarise(experience: Experience) -> jax.Array:
    """Return the mean reward for a step, and the share of steps that ended in failure."""
    return jax.numpy.stack([experience.reward.mean(), experience.terminated.mean()])


def compiled_rounds(
    exploration: Exploration,
    networks: Networks,
    update: Update,
    horizon: int,
    engine: PureEngine,
    batches: Sequence[TrialBatch],
    learner: Learner,
) -> Rounds:
    """Yield after each update. Physics, exploration and gradient steps are one program, with no visit to the host."""
    batch = concatenate(batches)

    def one_round(
        rows: Any, overrides: ModelOverrides, carry: tuple[Learner, Explorer, State]
    ) -> tuple[Any, jax.Array]:
        learner, envs, physics = carry

        def one_step(
            row: Any, own: ModelOverrides, env: Explorer, state: State
        ) -> tuple[tuple[Explorer, State], Experience]:
            env, inputs, choice = exploration.explore(networks, learner.model, row, env)
            state, output = engine.advance(own, state, inputs, True)
            env, fresh, over, experience = exploration.settle(row, env, choice, output)
            return (env, select(over, fresh, state)), experience

        step = jax.vmap(one_step)
        (envs, physics), experience = jax.lax.scan(
            lambda now, _: step(rows, overrides, *now), (envs, physics), length=horizon
        )
        return (update(learner, experience), envs, physics), summarise(experience)

    rows, overrides = jax.device_put(
        (batch.rows, engine.complete(batch.overrides, len(batch.real))), engine.devices.first
    )
    program = Program(one_round, engine.devices.first)
    carry = (learner, *Program(jax.vmap(exploration.start), engine.devices.first)(rows, batch.keys))
    while True:
        carry, summary = program(rows, overrides, carry)
        yield carry[0], summary


def hosted_rounds(
    exploration: Exploration,
    networks: Networks,
    update: Update,
    horizon: int,
    engine: Engine,
    batches: Sequence[TrialBatch],
    learner: Learner,
) -> Rounds:
    """Yield after each update. One thread collects each batch, and the result does not depend on their number."""
    start = Program(jax.vmap(exploration.start), engine.devices.first)
    explore = Program(jax.vmap(partial(exploration.explore, networks), in_axes=(None, 0, 0)), engine.devices.first)
    settle = Program(jax.vmap(exploration.settle), engine.devices.first)
    learn = Program(
        lambda learner, experience: (update(learner, experience), summarise(experience)), engine.devices.first
    )
    everyone = np.ones(engine.lanes, bool)
    pool = Pool()
    rows = [jax.device_put(batch.rows, engine.devices.first) for batch in batches]
    simulations = [engine.open(batch.overrides) for batch in batches]
    envs = []
    for own, batch, simulation in zip(rows, batches, simulations):
        env, physics = start(own, batch.keys)
        simulation.place(physics, everyone)
        envs.append(env)
    collected: dict[int, Experience] = {}

    def collect(part: int) -> None:
        steps = []
        for _ in range(horizon):
            pool.checkpoint()
            env, inputs, choice = explore(learner.model, rows[part], envs[part])
            envs[part], fresh, over, experience = settle(
                rows[part], env, choice, simulations[part].step(inputs, everyone)
            )
            over = np.asarray(over)
            if over.any():
                simulations[part].place(fresh, over)
            steps.append(experience)
        collected[part] = stack(steps)

    while True:
        pool.run([partial(collect, part) for part in range(len(batches))], engine.workers)
        learner, summary = learn(learner, concatenate([collected[part] for part in range(len(batches))], axis=1))
        yield learner, summary
