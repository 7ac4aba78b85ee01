"""An environment with the policy under test inside it, as a task whose action is the attack.

The rollout and PPO therefore serve an attack unchanged. The attacks that need no training are here too: uniform noise,
and projected gradient steps through the policy.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.core import Array
from gkjax.core.caching import digest
from gkjax.core.findings.release import NO_GRADIENT_OF_A_FUNCTION, NO_GRADIENT_UNOBSERVED
from gkjax.core.result import Finding
from gkjax.envs.env import Info, Task
from gkjax.envs.scored import Gauge, ScoredEnv
from gkjax.envs.trial import Success, Trial
from gkjax.policy import Policy
from gkjax.release.attacks.budget import UNSEEN, Budget
from gkjax.release.candidate import PolicyUnderTest
from gkjax.rollout.runner import Agent
from gkjax.sim.plant import Inputs, Plant, State, StepOutput

_GRADIENT_STEPS = 6
_GRADIENT_STRIDE = 0.4  # of the budget, so that five steps cross it
_REWARD_HINT = 0.1  # a flag may never move under noise, and then the victim's own reward shows the way


class AttackRow(NamedTuple):
    """One attacked trial's row of the table."""

    row: Any  # the environment's
    scale: Array  # () the share of the budget that may be used
    steady: Array  # () whether a gradient attack starts from its previous answer


class AttackState(NamedTuple):
    """What an attacked trial carries from one control step to the next."""

    inner: Any  # the state of the environment's task
    carry: Any  # the victim's
    key: jax.Array  # for an attack that draws; the environment's own draws do not depend on it
    asked: jax.Array  # the latest attack
    seen: jax.Array  # what the victim then observed
    action: jax.Array  # and what it answered


def _trouble(success: Success, gauge: Gauge) -> jax.Array:
    """Return a number that rises as the episode nears failure."""
    info = jnp.nan_to_num(gauge.info, posinf=0, neginf=0)
    by_criterion = {"min_return": -gauge.total, "min_info": -info, "info_flag": -(info != 0).astype(jnp.float32)}
    return by_criterion.get(success.type, gauge.danger)


def adversary_step(success: Success, before: Gauge, after: Gauge, victim: Info) -> Info:
    """Turn the victim's step into the adversary's.

    The adversary is paid when the battery's own criterion fails, and for each step towards that. A diverged
    simulation earns nothing.
    """
    met = ~victim.terminated if success.legged else success.met(after.length, after.total, after.info)
    failed = (victim.terminated | victim.truncated) & ~met
    prize = max(1.0, abs(success.value or 0)) if success.type in ("min_return", "min_info") else 1.0
    reward = _trouble(success, after) - _trouble(success, before) + prize * failed
    if success.type == "info_flag":
        reward -= _REWARD_HINT * jnp.tanh(victim.reward)
    return victim._replace(reward=jnp.where(after.diverged, 0, reward))


@dataclass(frozen=True, eq=False)
class AdversarialEnv:
    """The task of an adversary, which observes the environment's true state and shifts terms within a budget."""

    env: ScoredEnv
    victim: PolicyUnderTest
    budget: Budget

    @property
    def plant(self) -> Plant:
        """The model that the engine steps."""
        return self.env.task().plant

    def start(self, row: AttackRow, key: jax.Array) -> tuple[AttackState, State]:
        """Begin an episode, with nothing asked yet."""
        inner, physics = self.env.task().start(row.row, key)
        policy = self.victim.policy
        blanks = (jnp.zeros(width, jnp.float32) for width in (self.budget.width, policy.obs_width, policy.action_width))
        return AttackState(inner, policy.carry, jax.random.fold_in(key, 2**31 - 1), *blanks), physics

    def observe(self, row: AttackRow, state: AttackState) -> tuple[AttackState, jax.Array]:
        """Return what the adversary sees."""
        return state, self.env.features(row.row, state.inner)

    def respond(self, row: AttackRow, state: AttackState, asked: jax.Array) -> AttackState:
        """Let the victim observe under the attack `asked`, and choose its action."""
        inner, seen = self.env.observe(row.row, state.inner, self.budget.shifts(asked, row.scale))
        carry, action = self.victim.policy.apply(self.victim.policy.params, state.carry, seen)
        return AttackState(inner, carry, state.key, asked, seen, action)

    def act(self, row: AttackRow, state: AttackState, asked: jax.Array) -> tuple[AttackState, Inputs]:
        """Attack, and carry out the victim's answer."""
        state = self.respond(row, state, asked)
        inner, inputs = self.env.act(row.row, state.inner, state.action, self.budget.shifts(asked, row.scale))
        return state._replace(inner=inner), inputs

    def advance(self, row: AttackRow, state: AttackState, output: StepOutput) -> tuple[AttackState, Info]:
        """Advance the victim's episode, and return the adversary's reward."""
        inner, info = self.env.task().advance(row.row, state.inner, output)
        before = self.env.gauge(row.row, state.inner)
        after = self.env.gauge(row.row, inner)
        return state._replace(inner=inner), adversary_step(self.env.success, before, after, info)


class NoiseAttack(AdversarialEnv):
    """Uniform noise. It needs no policy of its own, so what it observes is already its answer."""

    def observe(self, row: AttackRow, state: AttackState) -> tuple[AttackState, jax.Array]:
        """Draw the attack."""
        key, noise_key = jax.random.split(state.key)
        return state._replace(key=key), jax.random.uniform(noise_key, (self.budget.width,), jnp.float32, -1, 1)


class GradientAttack(NoiseAttack):
    """Moves the victim's action as far as it can from the one for the true observation.

    From a random start at each step it shakes the victim. From its previous answer it leans on it steadily, which
    defeats other policies. Terms that the victim does not observe keep their start.
    """

    def observe(self, row: AttackRow, state: AttackState) -> tuple[AttackState, jax.Array]:
        """Climb the gradient of the harm done, and return the attack."""
        state, noise = super().observe(row, state)
        clean = self.respond(row, state, jnp.zeros_like(noise)).action

        def harm(asked: jax.Array) -> jax.Array:
            action = self.respond(row, state, asked).action
            if self.env.spaces.action.discrete:
                others = jnp.where(jnp.arange(len(clean)) == clean.argmax(), -jnp.inf, action)
                return others.max() - action[clean.argmax()]
            return jnp.sum((action - clean) ** 2)

        def climb(_: int, asked: jax.Array) -> jax.Array:
            return jnp.clip(asked + _GRADIENT_STRIDE * jnp.sign(jnp.nan_to_num(jax.grad(harm)(asked))), -1, 1)

        start = jnp.where(row.steady & state.asked.any(), state.asked, noise)
        return state, jax.lax.fori_loop(0, _GRADIENT_STEPS, climb, start)


class Attacker(Agent):
    """An attack as the evaluator runs it.

    Args:
        attack: The task, which holds the victim.
        policy: What chooses the shifts.
        name: What tells it from other attacks in the cache. With None its outcomes are never cached.
        steady: Whether a gradient attack starts from its previous answer.
    """

    def __init__(self, attack: AdversarialEnv, policy: Policy, name: str | None, steady: bool = False) -> None:
        victim = attack.victim.agent
        key = digest([name, victim.key, attack.budget.sizes]) if name and victim.key else None
        super().__init__(policy, key, victim.check)
        self.attack = attack
        self._steady = steady

    def task(self, task: Task) -> Task:
        """Return the attack, which already holds the environment's task."""
        return self.attack

    def rows(self, rows: Any, trials: Sequence[Trial]) -> AttackRow:
        """Add each trial's share of the budget to the environment's rows."""
        scales = np.array([trial.attack_scale for trial in trials], np.float32)
        return AttackRow(rows, scales, np.full(len(trials), self._steady))

    def inner(self, state: AttackState) -> Any:
        """Return the state of the environment's task."""
        return state.inner


def why_no_gradient(attack: AdversarialEnv) -> Finding | None:
    """Return the reason why the gradient attack cannot run, if there is one."""
    if attack.victim.callback:
        return NO_GRADIENT_OF_A_FUNCTION()
    if set(attack.budget.sizes) <= set(UNSEEN):
        return NO_GRADIENT_UNOBSERVED()
    return None


def direct_attackers(attack: AdversarialEnv) -> dict[str, Attacker]:
    """Return the attacks that need no training, by name. Nothing is compiled until one of them runs."""
    parts = (attack.env, attack.victim, attack.budget)
    unchanged = Policy(lambda params, carry, obs: (carry, obs), (), (), attack.budget.width, attack.budget.width)
    erratic = Attacker(GradientAttack(*parts), unchanged, "gradient")
    steady = Attacker(erratic.attack, unchanged, "steady_gradient", steady=True)
    steady.loops = erratic.loops
    return {
        "random": Attacker(NoiseAttack(*parts), unchanged, "random"),
        "gradient": erratic,
        "steady_gradient": steady,
    }
