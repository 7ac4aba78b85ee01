"""The interface between a task and the drivers that run it: evaluation and learning alike."""

from typing import Any, NamedTuple, Protocol

import jax

from gkjax.sim.plant import Inputs, Plant, State, StepOutput


class Info(NamedTuple):
    """What one control step led to."""

    reward: jax.Array
    terminated: jax.Array  # the episode failed or finished, and has no future
    truncated: jax.Array  # it only ran out of time


class Task(Protocol):
    """Pure functions of one trial, which a driver vmaps.

    `row` is the trial's row of the table, and never changes. `state` is the task's own pytree.
    Each control step is `observe`, the policy, `act`, the engine, `advance`.
    """

    @property
    def plant(self) -> Plant: ...

    def start(self, row: Any, key: jax.Array) -> tuple[Any, State]:
        """The task's state and the simulation's at the start of an episode."""

    def observe(self, row: Any, state: Any) -> tuple[Any, jax.Array]: ...

    def act(self, row: Any, state: Any, action: jax.Array) -> tuple[Any, Inputs]: ...

    def advance(self, row: Any, state: Any, reading: StepOutput) -> tuple[Any, Info]: ...
