"""One PPO update, as a pure function of the experience."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from gkjax.release.ppo.networks import ActorCritic, Networks, log_prob


@dataclass(frozen=True)
class PpoConfig:
    """The settings of a training."""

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
        """Return Adam with clipped gradients and a falling learning rate."""
        steps = self.updates * self.epochs * self.minibatches
        rate = optax.linear_schedule(self.learning_rate, self.learning_rate / 10, steps)
        return optax.chain(optax.clip_by_global_norm(self.max_grad_norm), optax.adam(rate))


class Experience(NamedTuple):
    """The steps that were taken between two updates. The leading axes are (time, environment)."""

    obs: jax.Array
    view: jax.Array  # what the critic saw
    action: jax.Array
    log_prob: jax.Array
    reward: jax.Array
    next_view: jax.Array  # where the step led, before any reset
    terminated: jax.Array
    truncated: jax.Array


class Learner(NamedTuple):
    """What an update changes."""

    model: ActorCritic
    optimiser: Any
    key: jax.Array


def advantages(
    experience: Experience, value: jax.Array, next_value: jax.Array, discount: float, gae_lambda: float
) -> jax.Array:
    """Return generalised advantage estimates. An episode that only ran out of time is worth its next state's value."""
    surprise = experience.reward + discount * jnp.where(experience.terminated, 0, next_value) - value
    carried = discount * gae_lambda * ~(experience.terminated | experience.truncated)

    def back(later: jax.Array, step: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        now = step[0] + step[1] * later
        return now, now

    return jax.lax.scan(back, jnp.zeros_like(surprise[0]), (surprise, carried), reverse=True)[1]


class _Samples(NamedTuple):
    obs: jax.Array
    view: jax.Array
    action: jax.Array
    log_prob: jax.Array
    advantage: jax.Array
    target: jax.Array


def _loss(weights: Any, model: ActorCritic, batch: _Samples, networks: Networks, config: PpoConfig) -> jax.Array:
    model = model._replace(weights=weights)
    ratio = jnp.exp(log_prob(model, networks.mean_action(model, batch.obs), batch.action) - batch.log_prob)
    clipped = jnp.clip(ratio, 1 - config.clip, 1 + config.clip)
    gain = jnp.minimum(ratio * batch.advantage, clipped * batch.advantage).mean()
    value_error = jnp.mean((networks.value(model, batch.view) - batch.target) ** 2)
    if model.returns:
        value_error /= model.returns.std[0] ** 2
    return value_error / 2 - gain - config.entropy_bonus * weights["log_std"].sum()


def _flatten(experience: Experience, model: ActorCritic, networks: Networks, config: PpoConfig) -> _Samples:
    value = networks.value(model, experience.view)
    next_value = networks.value(model, experience.next_view)
    advantage = advantages(experience, value, next_value, config.discount, config.gae_lambda)
    standard = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
    batch = _Samples(*experience[:4], standard, advantage + value)  # type: ignore[call-arg]
    return _Samples(*(part.reshape(-1, *part.shape[2:]) for part in batch))


def update(networks: Networks, config: PpoConfig, learner: Learner, experience: Experience) -> Learner:
    """Take several epochs of gradient steps on the experience.

    The normalisers of the inputs move only afterwards, so the stored log-probabilities stay those of the policy that
    acted.
    """
    model = learner.model
    optimiser = config.optimiser()
    batch = _flatten(experience, model, networks, config)
    if model.returns:
        model = model._replace(returns=model.returns.including(batch.target[:, None]))
    key, shuffle = jax.random.split(learner.key)
    size = len(batch.obs) // config.minibatches
    orders = jax.vmap(lambda k: jax.random.permutation(k, len(batch.obs)))(jax.random.split(shuffle, config.epochs))

    def descend(carry: tuple[Any, Any], rows: jax.Array) -> tuple[tuple[Any, Any], None]:
        weights, state = carry
        gradient = jax.grad(_loss)(weights, model, _Samples(*(part[rows] for part in batch)), networks, config)
        step, state = optimiser.update(gradient, state)
        return (optax.apply_updates(weights, step), state), None

    minibatches = orders[:, : size * config.minibatches].reshape(-1, size)
    (weights, state), _ = jax.lax.scan(descend, (model.weights, learner.optimiser), minibatches)
    moments = model.obs.including(batch.obs), model.view.including(batch.view), model.returns
    return Learner(ActorCritic(weights, *moments), state, key)
