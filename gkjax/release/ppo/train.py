"""Training a policy on a task with PPO."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from typing import Any

import jax
import numpy as np

from gkjax.core.programs import Program, use_disk_cache
from gkjax.core.pytrees import single_precision, take
from gkjax.envs.env import Task, TrialBatch
from gkjax.policy import Policy
from gkjax.release.ppo.experience import Exploration, View
from gkjax.release.ppo.loops import compiled_rounds, hosted_rounds
from gkjax.release.ppo.networks import ActorCritic, Mlp, Networks, RunningMoments
from gkjax.release.ppo.update import Learner, PpoConfig, update
from gkjax.sim.engines import Engine, PureEngine


@dataclass(frozen=True, eq=False)
class Trained:
    """The learner after `updates` updates, with the figures of its last round of experience."""

    networks: Networks
    model: ActorCritic
    updates: int
    steps: int  # control steps of experience in all
    reward: float  # the mean for a step
    failure_rate: float  # the share of steps that ended an episode in failure

    def policy(self) -> Policy:
        """Return the policy that takes the mean action, with the normaliser built in."""

        def apply(model: ActorCritic, carry: Any, obs: jax.Array) -> tuple[Any, jax.Array]:
            return carry, self.networks.mean_action(model, obs)

        return Policy(apply, self.model, (), len(self.model.obs.mean), self.networks.actor.widths[-1])


def _begin(
    networks: Networks, config: PpoConfig, widths: tuple[int, int], environments: tuple[int, int], seed: jax.Array
) -> tuple[Learner, jax.Array]:
    """Return the untrained learner and a key for each environment. It is one program, to compile only once."""
    weights_key, learner_key, envs_key = jax.random.split(jax.random.PRNGKey(seed), 3)
    model = networks.init(weights_key, *widths, config.initial_std)
    model = model._replace(returns=RunningMoments.none(1) if config.scaled_value else None)
    return Learner(model, config.optimiser().init(model.weights), learner_key), jax.random.split(envs_key, environments)


def train(
    task: Task,
    batches: Sequence[TrialBatch],
    engine: Engine,
    action_width: int,
    config: PpoConfig,
    *,
    view: View = lambda row, state, obs: obs,
    progress: Callable[[Trained], bool | None] | None = None,
    warm_start: Callable[[ActorCritic], ActorCritic] | None = None,
) -> Trained:
    """Train a policy on a task, and return it with the figures of its last update.

    Each row of `batches` is one environment, which `task.start` restarts with a fresh key.
    `view` gives the critic's input, which may hold more than the policy observes. `progress` sees each update,
    and ends the training by returning true. `warm_start` replaces the untrained model.
    """
    use_disk_cache()
    with jax.default_device(engine.devices.first):
        batches = [batch._replace(rows=single_precision(batch.rows)) for batch in batches]
        exploration = Exploration(task, view, action_width, config.slow_noise)
        env, _ = jax.eval_shape(exploration.start, take(batches[0].rows, 0), np.zeros(2, np.uint32))
        critic = Mlp((*config.hidden, 1), last_gain=0.01 if config.scaled_value else 1.0)
        networks = Networks(Mlp((*config.hidden, action_width), last_gain=0.01), critic)
        begin = partial(_begin, networks, config, (len(env.obs), len(env.view)), (len(batches), engine.lanes))
        learner, keys = Program(begin, engine.devices.first)(np.uint32(config.seed))
        if warm_start:
            learner = learner._replace(model=warm_start(learner.model))
        batches = [batch._replace(keys=own) for batch, own in zip(batches, np.asarray(keys))]
        loop: Any = compiled_rounds if isinstance(engine, PureEngine) else hosted_rounds
        rounds = loop(
            exploration, networks, partial(update, networks, config), config.horizon, engine, batches, learner
        )

        trained = Trained(networks, learner.model, 0, 0, np.nan, np.nan)
        for count, (learner, summary) in enumerate(islice(rounds, config.updates), start=1):
            reward, failure_rate = np.asarray(summary).tolist()
            if not np.isfinite([reward, *np.asarray(learner.model.weights["log_std"])]).all():
                raise FloatingPointError(f"PPO diverged at update {count}")
            steps = count * config.horizon * engine.lanes * len(batches)
            trained = Trained(networks, learner.model, count, steps, reward, failure_rate)
            if progress and progress(trained):
                break
    return trained
