"""Collecting experience and updating: in one compiled program on MJX, and from the host on other engines."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import jax
import numpy as np

from gkjax.core.programs import Program, select
from gkjax.release.ppo.episodes import Env, Episodes
from gkjax.release.ppo.networks import Networks
from gkjax.release.ppo.ppo import Experience, Learner
from gkjax.rollout.loop import TrialBatch, stack
from gkjax.rollout.pool import Pool
from gkjax.sim.plant import Engine, ModelOverrides, PureEngine, State

Update = Callable[[Learner, Experience], Learner]
Rounds = Iterator[tuple[Learner, Any]]  # after each update: the learner, and that round's summary


def summarise(experience: Experience) -> jax.Array:
    """The mean reward for a step, and the share of steps that ended in failure."""
    return jax.numpy.stack([experience.reward.mean(), experience.terminated.mean()])


def _joined(trees: Sequence[Any], axis: int = 0) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *trees)


def compiled_rounds(
    episodes: Episodes,
    networks: Networks,
    update: Update,
    horizon: int,
    engine: PureEngine,
    tables: Sequence[TrialBatch],
    learner: Learner,
) -> Rounds:
    """Physics, exploration and the gradient steps, as one program with no traffic to the host."""
    table = _joined(tables)

    def one_round(rows: Any, world: ModelOverrides, carry: tuple[Learner, Env, State]) -> tuple[Any, jax.Array]:
        learner, envs, physics = carry

        def one_step(row: Any, own: ModelOverrides, env: Env, state: State) -> tuple[tuple[Env, State], Experience]:
            env, inputs, choice = episodes.explore(networks, learner.agent, row, env)
            state, reading = engine.advance(own, state, inputs, True)
            env, fresh, over, experience = episodes.settle(row, env, choice, reading)
            return (env, select(over, fresh, state)), experience

        step = jax.vmap(one_step)
        (envs, physics), experience = jax.lax.scan(
            lambda now, _: step(rows, world, *now), (envs, physics), length=horizon
        )
        return (update(learner, experience), envs, physics), summarise(experience)

    rows, world = jax.device_put((table.rows, engine.complete(table.world, len(table.real))), engine.device)
    program = Program(one_round, engine.device)
    carry = (learner, *Program(jax.vmap(episodes.start), engine.device)(rows, table.keys))
    while True:
        carry, summary = program(rows, world, carry)
        yield carry[0], summary


def hosted_rounds(
    episodes: Episodes,
    networks: Networks,
    update: Update,
    horizon: int,
    engine: Engine,
    tables: Sequence[TrialBatch],
    learner: Learner,
) -> Rounds:
    """Each table is collected by one thread. The result does not depend on how many threads there are."""
    start = Program(jax.vmap(episodes.start), engine.device)
    explore = Program(jax.vmap(partial(episodes.explore, networks), in_axes=(None, 0, 0)), engine.device)
    settle = Program(jax.vmap(episodes.settle), engine.device)
    learn = Program(lambda learner, experience: (update(learner, experience), summarise(experience)), engine.device)
    everyone, pool = np.ones(engine.lanes, bool), Pool()
    rows = [jax.device_put(table.rows, engine.device) for table in tables]
    simulations, envs = [engine.open(table.world) for table in tables], []
    for own, table, simulation in zip(rows, tables, simulations):
        env, physics = start(own, table.keys)
        simulation.place(physics, everyone)
        envs.append(env)
    collected: dict[int, Experience] = {}

    def collect(part: int) -> None:
        steps = []
        for _ in range(horizon):
            pool.checkpoint()
            env, inputs, choice = explore(learner.agent, rows[part], envs[part])
            envs[part], fresh, over, experience = settle(
                rows[part], env, choice, simulations[part].step(inputs, everyone)
            )
            if (over := np.asarray(over)).any():
                simulations[part].place(fresh, over)
            steps.append(experience)
        collected[part] = stack(steps)

    while True:
        pool.run([partial(collect, part) for part in range(len(tables))], engine.workers)
        learner, summary = learn(learner, _joined([collected[part] for part in range(len(tables))], axis=1))
        yield learner, summary
