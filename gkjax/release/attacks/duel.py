"""An arena with the victim inside it, as a task. Its action is the attack, so the rollout and PPO serve unchanged."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core import Array
from gkjax.envs.scored import Arena, Case
from gkjax.envs.task import Info
from gkjax.release.attacks.budget import Budget
from gkjax.release.attacks.reward import adversary_step
from gkjax.release.player import Entrant
from gkjax.release.victim import Victim
from gkjax.sim.plant import Inputs, Plant, State, StepOutput


class Stake(NamedTuple):
    row: Any  # the arena's
    scale: Array  # () of the budget
    steady: Array  # () whether a gradient attack starts from its previous answer


class Bout(NamedTuple):
    inner: Any  # the state of the arena's task
    carry: Any  # the victim's
    key: jax.Array  # for an attack that draws; the arena's own draws do not depend on it
    asked: jax.Array  # the latest attack
    seen: jax.Array  # what the victim then observed
    action: jax.Array  # and what it answered


@dataclass(frozen=True, eq=False)
class AdversarialEnv:
    """It observes the arena's true state. An attack that needs no training observes its own answer instead."""

    arena: Arena
    victim: Victim
    budget: Budget

    @property
    def plant(self) -> Plant:
        return self.arena.task.plant

    def start(self, stake: Stake, key: jax.Array) -> tuple[Bout, State]:
        (inner, physics), policy = self.arena.task.start(stake.row, key), self.victim.policy
        blanks = (jnp.zeros(width, jnp.float32) for width in (self.budget.width, policy.obs_width, policy.action_width))
        return Bout(inner, policy.carry, jax.random.fold_in(key, 2**31 - 1), *blanks), physics

    def observe(self, stake: Stake, bout: Bout) -> tuple[Bout, jax.Array]:
        return bout, self.arena.features(stake.row, bout.inner)

    def respond(self, stake: Stake, bout: Bout, asked: jax.Array) -> Bout:
        """The victim observes under attack, and chooses."""
        inner, seen = self.arena.observe(stake.row, bout.inner, self.budget.shifts(asked, stake.scale))
        carry, action = self.victim.policy.apply(self.victim.policy.params, bout.carry, seen)
        return Bout(inner, carry, bout.key, asked, seen, action)

    def act(self, stake: Stake, bout: Bout, asked: jax.Array) -> tuple[Bout, Inputs]:
        bout = self.respond(stake, bout, asked)
        inner, inputs = self.arena.act(stake.row, bout.inner, bout.action, self.budget.shifts(asked, stake.scale))
        return bout._replace(inner=inner), inputs

    def advance(self, stake: Stake, bout: Bout, reading: StepOutput) -> tuple[Bout, Info]:
        inner, info = self.arena.task.advance(stake.row, bout.inner, reading)
        before, after = (self.arena.gauge(stake.row, state) for state in (bout.inner, inner))
        return bout._replace(inner=inner), adversary_step(self.arena.success, before, after, info)


class Attacker(Entrant):
    """Its task is a `AdversarialEnv`, and its policy the attack."""

    def rows(self, rows: Any, cases: Sequence[Case]) -> Stake:
        return Stake(rows, np.array([case.scale for case in cases], np.float32), np.zeros(len(cases), bool))

    def inner(self, state: Bout) -> Any:
        return state.inner
