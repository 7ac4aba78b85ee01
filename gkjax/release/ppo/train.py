"""Training a policy on a task with PPO."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import jax
import numpy as np

from gkjax.core.programs import Program, use_disk_cache
from gkjax.envs.task import Task
from gkjax.policy import Policy
from gkjax.release.ppo.episodes import Episodes, View
from gkjax.release.ppo.loops import compiled_rounds, hosted_rounds
from gkjax.release.ppo.networks import Agent, Mlp, Moments, Networks
from gkjax.release.ppo.ppo import Learner, PpoConfig, update
from gkjax.rollout.loop import TrialBatch, single_precision, take
from gkjax.sim.plant import Engine, PureEngine


@dataclass(frozen=True, eq=False)
class Trained:
    """The learner after `updates` updates, with the figures of its last round of experience."""

    networks: Networks
    agent: Agent
    updates: int
    steps: int  # control steps of experience in all
    reward: float  # the mean for a step
    failure_rate: float  # the share of steps that ended an episode in failure

    def policy(self) -> Policy:
        """The mean action, with the normaliser built in."""

        def apply(agent: Agent, carry: Any, obs: jax.Array) -> tuple[Any, jax.Array]:
            return carry, self.networks.mean_action(agent, obs)

        return Policy(apply, self.agent, (), len(self.agent.obs.mean), self.networks.actor.widths[-1])


def _begin(
    networks: Networks, config: PpoConfig, widths: tuple[int, int], environments: tuple[int, int], seed: jax.Array
) -> tuple[Learner, jax.Array]:
    """The untrained learner and a key for each environment, in one program, since each would compile its own."""
    weights_key, learner_key, envs_key = jax.random.split(jax.random.PRNGKey(seed), 3)
    agent = networks.init(weights_key, *widths, config.initial_std)
    agent = agent._replace(returns=Moments.none(1) if config.scaled_value else None)
    return Learner(agent, config.optimiser().init(agent.weights), learner_key), jax.random.split(envs_key, environments)


def train(
    task: Task,
    tables: Sequence[TrialBatch],
    engine: Engine,
    action_width: int,
    config: PpoConfig,
    *,
    view: View = lambda row, state, obs: obs,
    progress: Callable[[Trained], bool | None] | None = None,
) -> Trained:
    """Each row of `tables` is one environment, which `task.start` restarts with a fresh key.

    `view` gives the critic's input, which may hold more than the policy observes. `progress` sees each update,
    and ends the training by returning true.
    """
    use_disk_cache()
    with jax.default_device(engine.device):
        tables = [table._replace(rows=single_precision(table.rows)) for table in tables]
        episodes = Episodes(task, view, action_width, config.slow_noise)
        env, _ = jax.eval_shape(episodes.start, take(tables[0].rows, 0), np.zeros(2, np.uint32))
        critic = Mlp((*config.hidden, 1), last_gain=0.01 if config.scaled_value else 1.0)
        networks = Networks(Mlp((*config.hidden, action_width), last_gain=0.01), critic)
        begin = partial(_begin, networks, config, (len(env.obs), len(env.view)), (len(tables), engine.lanes))
        learner, keys = Program(begin, engine.device)(np.uint32(config.seed))
        tables = [table._replace(keys=own) for table, own in zip(tables, np.asarray(keys))]
        loop: Any = compiled_rounds if isinstance(engine, PureEngine) else hosted_rounds
        rounds = loop(episodes, networks, partial(update, networks, config), config.horizon, engine, tables, learner)

        trained = Trained(networks, learner.agent, 0, 0, np.nan, np.nan)
        for count, (learner, summary) in enumerate(islice(rounds, config.updates), start=1):
            reward, failure_rate = np.asarray(summary).tolist()
            if not np.isfinite([reward, *np.asarray(learner.agent.weights["log_std"])]).all():
                raise FloatingPointError(f"PPO diverged at update {count}")
            steps = count * config.horizon * engine.lanes * len(tables)
            trained = Trained(networks, learner.agent, count, steps, reward, failure_rate)
            if progress and progress(trained):
                break
    return trained
