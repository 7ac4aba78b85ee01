"""One task for every Gymnasium environment. What differs between them is how a reading is understood."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gkjax.core import Array
from gkjax.core.programs import select
from gkjax.envs.task import Info
from gkjax.policy.spaces import Spaces
from gkjax.sim.plant import Inputs, Plant, State, StepOutput


class Start(NamedTuple):
    """What Gymnasium's `reset` gave for one seed. A row holds several, and an episode draws one."""

    physics: State
    obs: Array
    memory: Array


class Sensed(NamedTuple):
    """What Gymnasium's `step` would return."""

    obs: Array
    reward: Array
    terminated: Array
    truncated: Array
    info: Array  # in the order of the task's `info_keys`; NaN where the step gave none
    memory: Array  # what the next step needs of this one
    danger: Array  # from 0, to 1 at the edge of termination; 0 where that is not known


class Gym(NamedTuple):
    step: jax.Array
    action: jax.Array
    last: Sensed
    total: jax.Array  # the return so far
    peak: jax.Array  # the largest size of each info so far, or NaN
    peak_step: jax.Array
    diverged: jax.Array


@dataclass(frozen=True, eq=False)
class GymTask:
    """Actions are clipped to their space, as Stable-Baselines3 does."""

    plant: Plant
    spaces: Spaces
    info_keys: tuple[str, ...]
    max_steps: int
    sense: Callable[[Array, Array, StepOutput], Sensed]  # (memory, action, reading)

    def start(self, row: Start, key: jax.Array) -> tuple[Gym, State]:
        index = jax.random.randint(key, (), 0, len(row.obs)) if len(row.obs) > 1 else 0
        start = jax.tree.map(lambda leaf: leaf[index], row)
        zero, no = jnp.zeros((), jnp.float32), jnp.zeros((), bool)
        unknown = jnp.full(len(self.info_keys), jnp.nan, jnp.float32)
        state = Gym(
            step=jnp.zeros((), jnp.int32),
            action=jnp.zeros(self.spaces.action.width, jnp.float32),
            last=Sensed(start.obs, zero, no, no, unknown, start.memory, zero),
            total=zero,
            peak=unknown,
            peak_step=jnp.zeros(len(self.info_keys), jnp.int32),
            diverged=no,
        )
        return state, start.physics

    def observe(self, row: Start, state: Gym) -> tuple[Gym, jax.Array]:
        return state, state.last.obs

    def act(self, row: Start, state: Gym, action: jax.Array) -> tuple[Gym, Inputs]:
        model, action = self.plant.model, jnp.clip(action, self.spaces.low, self.spaces.high).astype(jnp.float32)
        force, kick = jnp.zeros((model.nbody, 3), jnp.float32), jnp.zeros(model.nv, jnp.float32)
        return state._replace(action=action), Inputs(jnp.tile(action, (self.plant.substeps, 1)), force, kick)

    def advance(self, row: Start, state: Gym, reading: StepOutput) -> tuple[Gym, Info]:
        """A diverged episode keeps its last sane state."""
        now = self.sense(state.last.memory, state.action, reading)
        size = jnp.abs(now.info)
        higher = ~jnp.isnan(size) & ~(size <= state.peak)
        moved = state._replace(
            step=state.step + 1,
            last=now,
            total=state.total + now.reward,
            peak=jnp.where(higher, size, state.peak),
            peak_step=jnp.where(higher, state.step, state.peak_step),
        )
        diverged = reading.diverged | ~(jnp.isfinite(now.obs).all() & jnp.isfinite(now.reward))
        state = select(diverged, state._replace(diverged=diverged), moved)
        over = diverged | now.terminated
        return state, Info(
            jnp.where(diverged, 0, now.reward), over, ~over & (now.truncated | (state.step >= self.max_steps))
        )
