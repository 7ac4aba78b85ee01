"""One environment that explores and restarts by itself: the two pure halves of a step, around the physics."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gkjax.core.programs import select
from gkjax.envs.task import Task
from gkjax.release.ppo.networks import Agent, Networks, log_prob
from gkjax.release.ppo.ppo import Experience
from gkjax.sim.plant import Inputs, State, StepOutput

_DRIFT_MEMORY = 0.97  # from one step to the next

View = Callable[[Any, Any, jax.Array], jax.Array]  # (row, state, obs) -> the critic's input


class Env(NamedTuple):
    state: Any  # the task's, having observed
    obs: jax.Array
    view: jax.Array
    key: jax.Array
    drift: jax.Array  # the slow part of the exploration, which outlasts an episode


class Choice(NamedTuple):
    action: jax.Array
    log_prob: jax.Array


@dataclass(frozen=True)
class Episodes:
    task: Task
    view: View
    action_width: int
    slow_noise: float

    def _look(self, row: Any, state: Any, key: jax.Array) -> Env:
        state, obs = self.task.observe(row, state)
        return Env(state, obs, self.view(row, state, obs), key, jnp.zeros(self.action_width, jnp.float32))

    def start(self, row: Any, key: jax.Array) -> tuple[Env, State]:
        key, episode = jax.random.split(key)
        state, physics = self.task.start(row, episode)
        return self._look(row, state, key), physics

    def _noise(self, drift: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """The next drift, and noise that is standard normal at any one step."""
        if not self.slow_noise:
            return drift, jax.random.normal(key, drift.shape, jnp.float32)
        white, nudge = jax.random.normal(key, (2, *drift.shape), jnp.float32)
        drift = _DRIFT_MEMORY * drift + (1 - _DRIFT_MEMORY**2) ** 0.5 * nudge
        return drift, self.slow_noise**0.5 * drift + (1 - self.slow_noise) ** 0.5 * white

    def explore(self, networks: Networks, agent: Agent, row: Any, env: Env) -> tuple[Env, Inputs, Choice]:
        key, use = jax.random.split(env.key)
        mean = networks.mean_action(agent, env.obs)
        drift, noise = self._noise(env.drift, use)
        action = mean + jnp.exp(agent.weights["log_std"]) * noise
        state, inputs = self.task.act(row, env.state, action)
        return env._replace(state=state, key=key, drift=drift), inputs, Choice(action, log_prob(agent, mean, action))

    def settle(
        self, row: Any, env: Env, choice: Choice, reading: StepOutput
    ) -> tuple[Env, State, jax.Array, Experience]:
        """The next environment, a fresh physical state and whether to use it, and what was learned."""
        state, info = self.task.advance(row, env.state, reading)
        onward, (fresh, physics) = self._look(row, state, env.key), self.start(row, env.key)
        over = info.terminated | info.truncated
        next_view = jnp.where(info.terminated, env.view, onward.view)  # unused then, and perhaps not finite
        experience = Experience(env.obs, env.view, *choice, info.reward, next_view, info.terminated, info.truncated)
        return select(over, fresh, onward)._replace(drift=env.drift), physics, over, experience
