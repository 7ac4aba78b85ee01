"""The actor, the critic, and the running statistics that normalise what they see."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

_STD_FLOOR = 1e-2  # so that an input which hardly varied in training is not amplified without bound


class Mlp(nn.Module):
    """Dense layers with ELU between them. `last_gain` scales the last layer's initial weights."""

    widths: tuple[int, ...]
    last_gain: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        """Return the last layer's output."""
        for width in self.widths[:-1]:
            x = nn.elu(nn.Dense(width, precision="highest")(x))
        last = nn.initializers.variance_scaling(self.last_gain**2, "fan_in", "uniform")
        return nn.Dense(self.widths[-1], kernel_init=last, precision="highest")(x)


class RunningMoments(NamedTuple):
    """The mean and the variance of all the samples seen so far."""

    samples: jax.Array
    mean: jax.Array
    var: jax.Array

    @classmethod
    def none(cls, width: int) -> "RunningMoments":
        """Return the moments before any sample, which leave values as they are."""
        return cls(jnp.zeros((), jnp.float32), jnp.zeros(width, jnp.float32), jnp.ones(width, jnp.float32))

    @property
    def std(self) -> jax.Array:
        """The standard deviation, kept away from zero."""
        return jnp.sqrt(self.var) + _STD_FLOOR

    def normalise(self, x: jax.Array) -> jax.Array:
        """Return `x` in standard deviations from the mean."""
        return (x - self.mean) / self.std

    def including(self, batch: jax.Array) -> "RunningMoments":
        """Return the moments of all samples so far and of `batch (n, width)` together."""
        share = len(batch) / (self.samples + len(batch))
        shift = batch.mean(axis=0) - self.mean
        var = (1 - share) * self.var + share * batch.var(axis=0) + share * (1 - share) * shift**2
        return RunningMoments(self.samples + len(batch), self.mean + share * shift, var)


class ActorCritic(NamedTuple):
    """All that is learned. `weights` holds `actor`, `critic` and `log_std`, and is all that gradients change."""

    weights: dict[str, Any]
    obs: RunningMoments
    view: RunningMoments  # of the critic's input
    returns: RunningMoments | None = None  # where the critic gives its value in standard deviations of the return


class Networks(NamedTuple):
    """The shapes of the actor and the critic, without their weights."""

    actor: Mlp
    critic: Mlp

    def init(self, key: jax.Array, obs_width: int, view_width: int, std: float) -> ActorCritic:
        """Return random weights, with `std` as the standard deviation of the exploration."""
        first, second = jax.random.split(key)
        weights = {
            "actor": self.actor.init(first, jnp.zeros(obs_width, jnp.float32)),
            "critic": self.critic.init(second, jnp.zeros(view_width, jnp.float32)),
            "log_std": jnp.full(self.actor.widths[-1], np.log(std), jnp.float32),
        }
        return ActorCritic(weights, RunningMoments.none(obs_width), RunningMoments.none(view_width))

    def mean_action(self, model: ActorCritic, obs: jax.Array) -> jax.Array:
        """Return the action with no exploration."""
        return jnp.asarray(self.actor.apply(model.weights["actor"], model.obs.normalise(obs)))

    def value(self, model: ActorCritic, view: jax.Array) -> jax.Array:
        """Return the critic's estimate of the return."""
        value = jnp.asarray(self.critic.apply(model.weights["critic"], model.view.normalise(view)))
        return (model.returns.mean + model.returns.std * value if model.returns else value)[..., 0]


def log_prob(model: ActorCritic, mean: jax.Array, action: jax.Array) -> jax.Array:
    """Return the log-density of an action under the exploration around `mean`."""
    return jax.scipy.stats.norm.logpdf(action, mean, jnp.exp(model.weights["log_std"])).sum(axis=-1)
