"""One task for every Gymnasium environment. What differs between them is how a step's output is understood."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gkjax.core import Array
from gkjax.core.pytrees import select
from gkjax.envs.env import Info
from gkjax.policy.spaces import Spaces
from gkjax.sim.plant import Inputs, Plant, State, StepOutput


class Reset(NamedTuple):
    """What Gymnasium's `reset` gave for one seed. A row of the table holds several, and an episode draws one."""

    physics: State
    obs: Array
    memory: Array


class Transition(NamedTuple):
    """What Gymnasium's `step` would return."""

    obs: Array
    reward: Array
    terminated: Array
    truncated: Array
    info: Array  # in the order of the task's `info_keys`, with NaN where the step gave none
    memory: Array  # what the next step needs of this one
    danger: Array  # from 0, to 1 at the edge of termination; 0 where that is not known


class GymState(NamedTuple):
    """What the task carries from one control step to the next."""

    step: jax.Array
    action: jax.Array
    last: Transition
    total: jax.Array  # the return so far
    peak: jax.Array  # the largest size of each info so far, or NaN
    peak_step: jax.Array
    path: jax.Array  # the sum of the observations so far, which tells this episode from another
    diverged: jax.Array
    bad_action: jax.Array  # the policy gave NaN, which ends the episode as a failure


@dataclass(frozen=True, eq=False)
class GymTask:
    """An episode of a Gymnasium environment."""

    plant: Plant
    spaces: Spaces
    info_keys: tuple[str, ...]
    max_steps: int
    interpret: Callable[[Array, Array, StepOutput], Transition]  # takes the memory, the action and the output

    def start(self, row: Reset, key: jax.Array) -> tuple[GymState, State]:
        """Begin an episode from one of the row's resets."""
        index = jax.random.randint(key, (), 0, len(row.obs)) if len(row.obs) > 1 else 0
        reset = jax.tree.map(lambda leaf: leaf[index], row)
        zero = jnp.zeros((), jnp.float32)
        false = jnp.zeros((), bool)
        unknown = jnp.full(len(self.info_keys), jnp.nan, jnp.float32)
        state = GymState(
            step=jnp.zeros((), jnp.int32),
            action=jnp.zeros(self.spaces.action.width, jnp.float32),
            last=Transition(reset.obs, zero, false, false, unknown, reset.memory, zero),
            total=zero,
            peak=unknown,
            peak_step=jnp.zeros(len(self.info_keys), jnp.int32),
            path=jnp.asarray(reset.obs, jnp.float32),
            diverged=false,
            bad_action=false,
        )
        return state, reset.physics

    def observe(self, row: Reset, state: GymState) -> tuple[GymState, jax.Array]:
        """Return the observation of the last transition."""
        return state, state.last.obs

    def act(self, row: Reset, state: GymState, action: jax.Array) -> tuple[GymState, Inputs]:
        """Clip the action to its space, as Stable-Baselines3 does, and hold it for the control step."""
        model = self.plant.model
        action = jnp.clip(action, self.spaces.low, self.spaces.high).astype(jnp.float32)
        bad_action = ~jnp.isfinite(action).all()
        action = jnp.where(bad_action, state.action, action)
        inputs = Inputs(
            ctrl=jnp.tile(action, (self.plant.substeps, 1)),
            force=jnp.zeros((model.nbody, 3), jnp.float32),
            kick=jnp.zeros(model.nv, jnp.float32),
        )
        return state._replace(action=action, bad_action=bad_action), inputs

    def advance(self, row: Reset, state: GymState, output: StepOutput) -> tuple[GymState, Info]:
        """Take in one transition. A diverged episode keeps its last sane state."""
        now = self.interpret(state.last.memory, state.action, output)
        size = jnp.abs(now.info)
        higher = ~jnp.isnan(size) & ~(size <= state.peak)
        moved = state._replace(
            step=state.step + 1,
            last=now,
            path=state.path + now.obs,
            total=state.total + now.reward,
            peak=jnp.where(higher, size, state.peak),
            peak_step=jnp.where(higher, state.step, state.peak_step),
        )
        diverged = output.diverged | ~(jnp.isfinite(now.obs).all() & jnp.isfinite(now.reward))
        state = select(diverged, state._replace(diverged=diverged), moved)
        terminated = diverged | now.terminated | state.bad_action
        truncated = ~terminated & (now.truncated | (state.step >= self.max_steps))
        return state, Info(jnp.where(diverged, 0, now.reward), terminated, truncated)
