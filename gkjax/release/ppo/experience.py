"""One environment that explores and restarts by itself: the two pure halves of a step, around the physics."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gkjax.core.pytrees import select
from gkjax.envs.env import Task
from gkjax.release.ppo.networks import ActorCritic, Networks, log_prob
from gkjax.release.ppo.update import Experience
from gkjax.sim.plant import Inputs, State, StepOutput

_DRIFT_MEMORY = 0.97  # from one step to the next

View = Callable[[Any, Any, jax.Array], jax.Array]  # (row, state, obs) -> the critic's input


class Explorer(NamedTuple):
    """One environment between two steps."""

    state: Any  # the task's, having observed
    obs: jax.Array
    view: jax.Array
    key: jax.Array
    drift: jax.Array  # the slow part of the exploration, which outlasts an episode


class SampledAction(NamedTuple):
    """An action that was drawn, with its log-density."""

    action: jax.Array
    log_prob: jax.Array


@dataclass(frozen=True)
class Exploration:
    """The pure functions of one environment. A step is `explore`, the engine, and then `settle`."""

    task: Task
    view: View
    action_width: int
    slow_noise: float

    def _look(self, row: Any, state: Any, key: jax.Array) -> Explorer:
        state, obs = self.task.observe(row, state)
        return Explorer(state, obs, self.view(row, state, obs), key, jnp.zeros(self.action_width, jnp.float32))

    def start(self, row: Any, key: jax.Array) -> tuple[Explorer, State]:
        """Begin an episode."""
        key, episode = jax.random.split(key)
        state, physics = self.task.start(row, episode)
        return self._look(row, state, key), physics

    def _noise(self, drift: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
        """Return the next drift, and noise that is standard normal at any one step."""
        if not self.slow_noise:
            return drift, jax.random.normal(key, drift.shape, jnp.float32)
        white, nudge = jax.random.normal(key, (2, *drift.shape), jnp.float32)
        drift = _DRIFT_MEMORY * drift + (1 - _DRIFT_MEMORY**2) ** 0.5 * nudge
        return drift, self.slow_noise**0.5 * drift + (1 - self.slow_noise) ** 0.5 * white

    def explore(
        self, networks: Networks, model: ActorCritic, row: Any, env: Explorer
    ) -> tuple[Explorer, Inputs, SampledAction]:
        """Draw an action, and return what it does to the simulation."""
        key, use = jax.random.split(env.key)
        mean = networks.mean_action(model, env.obs)
        drift, noise = self._noise(env.drift, use)
        action = mean + jnp.exp(model.weights["log_std"]) * noise
        state, inputs = self.task.act(row, env.state, action)
        return (
            env._replace(state=state, key=key, drift=drift),
            inputs,
            SampledAction(action, log_prob(model, mean, action)),
        )

    def settle(
        self, row: Any, env: Explorer, choice: SampledAction, output: StepOutput
    ) -> tuple[Explorer, State, jax.Array, Experience]:
        """Return the next environment, a fresh physical state, whether to restart from it, and the experience."""
        state, info = self.task.advance(row, env.state, output)
        onward = self._look(row, state, env.key)
        fresh, physics = self.start(row, env.key)
        over = info.terminated | info.truncated
        next_view = jnp.where(info.terminated, env.view, onward.view)  # unused then, and perhaps not finite
        experience = Experience(env.obs, env.view, *choice, info.reward, next_view, info.terminated, info.truncated)
        return select(over, fresh, onward)._replace(drift=env.drift), physics, over, experience
