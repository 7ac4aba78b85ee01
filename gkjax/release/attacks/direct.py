"""The attacks that need no training: uniform noise, and projected gradient steps through the victim."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.envs.scored import Case
from gkjax.policy import Policy
from gkjax.release.attacks.budget import UNSEEN
from gkjax.release.attacks.duel import AdversarialEnv, Attacker, Bout, Stake

_GRADIENT_STEPS = 6
_STRIDE = 0.4  # of the budget, so that five steps cross it


class Noise(AdversarialEnv):
    def observe(self, stake: Stake, bout: Bout) -> tuple[Bout, jax.Array]:
        key, use = jax.random.split(bout.key)
        return bout._replace(key=key), jax.random.uniform(use, (self.budget.width,), jnp.float32, -1, 1)


class Gradient(Noise):
    """Moves the victim's action as far as it can from the one for the true observation.

    From a random start at each step it shakes the victim. From its previous answer it leans on it, which
    defeats other policies. Terms that the victim does not observe keep their start.
    """

    def observe(self, stake: Stake, bout: Bout) -> tuple[Bout, jax.Array]:
        bout, noise = super().observe(stake, bout)
        clean = self.respond(stake, bout, jnp.zeros_like(noise)).action

        def harm(asked: jax.Array) -> jax.Array:
            action = self.respond(stake, bout, asked).action
            if self.arena.spaces.action.discrete:
                return (
                    jnp.where(jnp.arange(len(clean)) == clean.argmax(), -jnp.inf, action).max() - action[clean.argmax()]
                )
            return jnp.sum((action - clean) ** 2)

        def climb(_: int, asked: jax.Array) -> jax.Array:
            return jnp.clip(asked + _STRIDE * jnp.sign(jnp.nan_to_num(jax.grad(harm)(asked))), -1, 1)

        start = jnp.where(stake.steady & bout.asked.any(), bout.asked, noise)
        return bout, jax.lax.fori_loop(0, _GRADIENT_STEPS, climb, start)


class _Steady(Attacker):
    def rows(self, rows: Any, cases: Sequence[Case]) -> Stake:
        return super().rows(rows, cases)._replace(steady=np.ones(len(cases), bool))


def why_no_gradient(duel: AdversarialEnv) -> str | None:
    if duel.victim.callback:
        return "a Python function has no gradient"
    return "the budget covers nothing that the policy observes" if set(duel.budget.sizes) <= set(UNSEEN) else None


def direct_attackers(duel: AdversarialEnv) -> dict[str, Attacker]:
    """By name. Nothing is compiled until one plays."""
    parts, width = (duel.arena, duel.victim, duel.budget), duel.budget.width
    unchanged = Policy(lambda params, carry, obs: (carry, obs), (), (), width, width)
    erratic, steady = (kind(Gradient(*parts), unchanged, duel.victim) for kind in (Attacker, _Steady))
    steady.drivers = erratic.drivers
    return {"random": Attacker(Noise(*parts), unchanged, duel.victim), "gradient": erratic, "steady_gradient": steady}
