"""What an adversary is paid for: the failure of the battery's own criterion, and each step towards it."""

import jax
import jax.numpy as jnp

from gkjax.envs.scored import Gauge, Success
from gkjax.envs.task import Info

_HINT = 0.1  # a flag may never move under noise, and then the victim's own reward shows the way


def _trouble(success: Success, gauge: Gauge) -> jax.Array:
    """Rises as the episode nears failure."""
    info = jnp.nan_to_num(gauge.info, posinf=0, neginf=0)
    own = {"min_return": -gauge.total, "min_info": -info, "info_flag": -(info != 0).astype(jnp.float32)}
    return own.get(success.type, gauge.danger)


def adversary_step(success: Success, before: Gauge, after: Gauge, victim: Info) -> Info:
    """The victim's step as the adversary's. A diverged simulation earns nothing."""
    met = ~victim.terminated if success.legged else success.met(after.length, after.total, after.info)
    failed = (victim.terminated | victim.truncated) & ~met
    prize = max(1.0, abs(success.value or 0)) if success.type in ("min_return", "min_info") else 1.0
    reward = _trouble(success, after) - _trouble(success, before) + prize * failed
    if success.type == "info_flag":
        reward -= _HINT * jnp.tanh(victim.reward)
    return victim._replace(reward=jnp.where(after.diverged, 0, reward))
