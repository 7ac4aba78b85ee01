"""One environment that explores and restarts by itself: the two pure halves of a step, around the physics."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gkjax.learning.networks import Agent, Networks, log_prob
from gkjax.learning.ppo import Experience
from gkjax.physics.compiling import select
from gkjax.physics.engine import Inputs, Reading, State
from gkjax.tasks.task import Task

View = Callable[[Any, Any, jax.Array], jax.Array]  # (row, state, obs) -> the critic's input


class Env(NamedTuple):
    state: Any  # the task's, having observed
    obs: jax.Array
    view: jax.Array
    key: jax.Array


class Choice(NamedTuple):
    action: jax.Array
    log_prob: jax.Array


@dataclass(frozen=True)
class Episodes:
    task: Task
    view: View

    def _look(self, row: Any, state: Any, key: jax.Array) -> Env:
        state, obs = self.task.observe(row, state)
        return Env(state, obs, self.view(row, state, obs), key)

    def start(self, row: Any, key: jax.Array) -> tuple[Env, State]:
        key, episode = jax.random.split(key)
        state, physics = self.task.start(row, episode)
        return self._look(row, state, key), physics

    def explore(self, networks: Networks, agent: Agent, row: Any, env: Env) -> tuple[Env, Inputs, Choice]:
        key, use = jax.random.split(env.key)
        mean = networks.mean_action(agent, env.obs)
        action = mean + jnp.exp(agent.weights["log_std"]) * jax.random.normal(use, mean.shape, jnp.float32)
        state, inputs = self.task.act(row, env.state, action)
        return env._replace(state=state, key=key), inputs, Choice(action, log_prob(agent, mean, action))

    def settle(self, row: Any, env: Env, choice: Choice, reading: Reading) -> tuple[Env, State, jax.Array, Experience]:
        """The next environment, a fresh physical state and whether to use it, and what was learned."""
        state, info = self.task.advance(row, env.state, reading)
        onward, (fresh, physics) = self._look(row, state, env.key), self.start(row, env.key)
        over = info.terminated | info.truncated
        next_view = jnp.where(info.terminated, env.view, onward.view)  # unused then, and perhaps not finite
        experience = Experience(env.obs, env.view, *choice, info.reward, next_view, info.terminated, info.truncated)
        return select(over, fresh, onward), physics, over, experience
