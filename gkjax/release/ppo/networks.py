"""The actor, the critic, and the running statistics that normalise what they see."""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

_STD_FLOOR = 1e-2  # so that an input which hardly varied in training is not amplified without bound


class Mlp(nn.Module):
    widths: tuple[int, ...]
    last_gain: float = 1.0

    @nn.compact
    def __call__(self, x: jax.Array) -> jax.Array:
        for width in self.widths[:-1]:
            x = nn.elu(nn.Dense(width, precision="highest")(x))
        last = nn.initializers.variance_scaling(self.last_gain**2, "fan_in", "uniform")
        return nn.Dense(self.widths[-1], kernel_init=last, precision="highest")(x)


class Moments(NamedTuple):
    samples: jax.Array
    mean: jax.Array
    var: jax.Array

    @classmethod
    def none(cls, width: int) -> "Moments":
        return cls(jnp.zeros((), jnp.float32), jnp.zeros(width, jnp.float32), jnp.ones(width, jnp.float32))

    @property
    def std(self) -> jax.Array:
        return jnp.sqrt(self.var) + _STD_FLOOR

    def normalise(self, x: jax.Array) -> jax.Array:
        return (x - self.mean) / self.std

    def including(self, batch: jax.Array) -> "Moments":
        """The moments of all samples so far and of `batch (n, width)` together."""
        share = len(batch) / (self.samples + len(batch))
        shift = batch.mean(axis=0) - self.mean
        var = (1 - share) * self.var + share * batch.var(axis=0) + share * (1 - share) * shift**2
        return Moments(self.samples + len(batch), self.mean + share * shift, var)


class Agent(NamedTuple):
    """`weights` holds `actor`, `critic` and `log_std`, and is all that gradients change."""

    weights: dict[str, Any]
    obs: Moments
    view: Moments  # of the critic's input
    returns: Moments | None = None  # where the critic gives its value in standard deviations of the return


class Networks(NamedTuple):
    actor: Mlp
    critic: Mlp

    def init(self, key: jax.Array, obs_width: int, view_width: int, std: float) -> Agent:
        first, second = jax.random.split(key)
        weights = {
            "actor": self.actor.init(first, jnp.zeros(obs_width, jnp.float32)),
            "critic": self.critic.init(second, jnp.zeros(view_width, jnp.float32)),
            "log_std": jnp.full(self.actor.widths[-1], np.log(std), jnp.float32),
        }
        return Agent(weights, Moments.none(obs_width), Moments.none(view_width))

    def mean_action(self, agent: Agent, obs: jax.Array) -> jax.Array:
        return jnp.asarray(self.actor.apply(agent.weights["actor"], agent.obs.normalise(obs)))

    def value(self, agent: Agent, view: jax.Array) -> jax.Array:
        value = jnp.asarray(self.critic.apply(agent.weights["critic"], agent.view.normalise(view)))
        return (agent.returns.mean + agent.returns.std * value if agent.returns else value)[..., 0]


def log_prob(agent: Agent, mean: jax.Array, action: jax.Array) -> jax.Array:
    return jax.scipy.stats.norm.logpdf(action, mean, jnp.exp(agent.weights["log_std"])).sum(axis=-1)
