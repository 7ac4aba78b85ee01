"""One PPO update, as a pure function of the experience."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from gkjax.release.ppo.networks import Agent, Networks, log_prob


@dataclass(frozen=True)
class PpoConfig:
    updates: int
    horizon: int = 24  # control steps that each environment takes between updates
    epochs: int = 4
    minibatches: int = 8
    hidden: tuple[int, ...] = (128, 128)
    learning_rate: float = 1e-3  # at the start; it falls linearly to a tenth
    discount: float = 0.99
    gae_lambda: float = 0.95
    clip: float = 0.2
    entropy_bonus: float = 0.0
    initial_std: float = 0.5
    max_grad_norm: float = 1.0
    slow_noise: float = 0.0  # the share of the exploration's variance that drifts, for effects that take many steps
    scaled_value: bool = False  # for rewards in units that nobody chose
    seed: int = 0

    def optimiser(self) -> optax.GradientTransformation:
        steps = self.updates * self.epochs * self.minibatches
        rate = optax.linear_schedule(self.learning_rate, self.learning_rate / 10, steps)
        return optax.chain(optax.clip_by_global_norm(self.max_grad_norm), optax.adam(rate))


class Experience(NamedTuple):
    """Leading axes are (time, environment)."""

    obs: jax.Array
    view: jax.Array  # what the critic saw
    action: jax.Array
    log_prob: jax.Array
    reward: jax.Array
    next_view: jax.Array  # where the step led, before any reset
    terminated: jax.Array
    truncated: jax.Array


class Learner(NamedTuple):
    agent: Agent
    optimiser: Any
    key: jax.Array


def advantages(
    experience: Experience, value: jax.Array, next_value: jax.Array, discount: float, gae_lambda: float
) -> jax.Array:
    """Generalised advantage estimates. An episode that only ran out of time is worth its next state's value."""
    surprise = experience.reward + discount * jnp.where(experience.terminated, 0, next_value) - value
    carried = discount * gae_lambda * ~(experience.terminated | experience.truncated)

    def back(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        now = step[0] + step[1] * later
        return now, now

    return jax.lax.scan(back, jnp.zeros_like(surprise[0]), (surprise, carried), reverse=True)[1]


class _Batch(NamedTuple):
    obs: jax.Array
    view: jax.Array
    action: jax.Array
    log_prob: jax.Array
    advantage: jax.Array
    target: jax.Array


def _loss(weights: Any, agent: Agent, batch: _Batch, networks: Networks, config: PpoConfig) -> jax.Array:
    agent = agent._replace(weights=weights)
    ratio = jnp.exp(log_prob(agent, networks.mean_action(agent, batch.obs), batch.action) - batch.log_prob)
    clipped = jnp.clip(ratio, 1 - config.clip, 1 + config.clip)
    gain = jnp.minimum(ratio * batch.advantage, clipped * batch.advantage).mean()
    value_error = jnp.mean((networks.value(agent, batch.view) - batch.target) ** 2)
    if agent.returns:
        value_error /= agent.returns.std[0] ** 2
    return value_error / 2 - gain - config.entropy_bonus * weights["log_std"].sum()


def _flatten(experience: Experience, agent: Agent, networks: Networks, config: PpoConfig) -> _Batch:
    value, next_value = networks.value(agent, experience.view), networks.value(agent, experience.next_view)
    advantage = advantages(experience, value, next_value, config.discount, config.gae_lambda)
    standard = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    batch = _Batch(*experience[:4], standard, advantage + value)  # type: ignore[call-arg]
    return _Batch(*(part.reshape(-1, *part.shape[2:]) for part in batch))


def update(networks: Networks, config: PpoConfig, learner: Learner, experience: Experience) -> Learner:
    """The inputs' normalisers move only afterwards, so the stored log-probabilities stay those of the agent."""
    agent, optimiser = learner.agent, config.optimiser()
    batch = _flatten(experience, agent, networks, config)
    if agent.returns:
        agent = agent._replace(returns=agent.returns.including(batch.target[:, None]))
    key, shuffle = jax.random.split(learner.key)
    size = len(batch.obs) // config.minibatches
    orders = jax.vmap(lambda k: jax.random.permutation(k, len(batch.obs)))(jax.random.split(shuffle, config.epochs))

    def descend(carry: tuple[Any, Any], rows: jax.Array) -> tuple[tuple[Any, Any], None]:
        weights, state = carry
        gradient = jax.grad(_loss)(weights, agent, _Batch(*(part[rows] for part in batch)), networks, config)
        step, state = optimiser.update(gradient, state)
        return (optax.apply_updates(weights, step), state), None

    minibatches = orders[:, : size * config.minibatches].reshape(-1, size)
    (weights, state), _ = jax.lax.scan(descend, (agent.weights, learner.optimiser), minibatches)
    moments = agent.obs.including(batch.obs), agent.view.including(batch.view), agent.returns
    return Learner(Agent(weights, *moments), state, key)
