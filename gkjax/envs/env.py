"""What the evaluator and PPO need of whatever they simulate.

A `Task` is the pure JAX functions of one trial. An `Env` is the host's side: it turns trials into the task's arrays,
and the task's last state into an outcome.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import numpy as np

from gkjax.core import Array
from gkjax.core.pytrees import take
from gkjax.core.result import Finding
from gkjax.envs.trial import Outcome, Trial
from gkjax.sim.engines import Engine, EngineKind, EngineOptions
from gkjax.sim.plant import Inputs, ModelOverrides, Plant, State, StepOutput


class Info(NamedTuple):
    """What one control step led to."""

    reward: jax.Array
    terminated: jax.Array  # the episode failed or finished, and has no future
    truncated: jax.Array  # it only ran out of time


class Task(Protocol):
    """Pure functions of one trial, which a rollout vmaps.

    `row` is the trial's row of the table, and never changes. `state` is the task's own pytree. Each control step calls
    `observe`, the policy, `act`, the engine and `advance`, in that order.
    """

    @property
    def plant(self) -> Plant:
        """The model that the engine steps."""

    def start(self, row: Any, key: jax.Array) -> tuple[Any, State]:
        """Return the task's state and the simulation's at the start of an episode."""

    def observe(self, row: Any, state: Any) -> tuple[Any, jax.Array]:
        """Return the new state and the policy's observation."""

    def act(self, row: Any, state: Any, action: jax.Array) -> tuple[Any, Inputs]:
        """Return the new state and what acts on the simulation during the control step."""

    def advance(self, row: Any, state: Any, output: StepOutput) -> tuple[Any, Info]:
        """Take in what the simulation did, and say whether the episode is over."""


def dealt(lanes: int, devices: int) -> np.ndarray:
    """Return the row of a table that each lane takes."""
    return np.arange(lanes).reshape(-1, devices).T.ravel()


class TrialBatch(NamedTuple):
    """Trials as a table: a pytree whose arrays have one row for each."""

    rows: Any  # the task's
    keys: Array  # (trials, 2) raw PRNG keys
    overrides: ModelOverrides
    real: Array  # (trials,) false where a row is only padding

    def padded(self, lanes: int, devices: int = 1) -> "TrialBatch":
        """Return the table with copies of its last row added, up to an engine's number of lanes.

        The rows are dealt out in turn to the devices, each of which has an equal stretch of the lanes.
        """
        count = len(self.real)
        rows = dealt(lanes, devices)
        return take(self, np.minimum(rows, count - 1))._replace(real=rows < count)


class Env(Protocol):
    """An environment in which trials run.

    Each trial has a shape: a hashable value, made by the environment, that holds all which is static in a compiled
    program. It follows from that trial alone, so a trial gives the same result whichever other trials share its batch.
    """

    own_engine: EngineKind | None  # the only engine that can run it, where there is one

    def shape(self, trial: Trial) -> Any:
        """Return the trial's shape, or refuse a trial that cannot run here."""

    def model_key(self, shape: Any) -> Hashable:
        """Return a value that is equal for shapes that can share one engine."""

    def controller_key(self, shape: Any) -> Hashable:
        """Return a value that is equal for shapes that can share one compiled controller."""

    def task(self, shape: Any) -> Task:
        """Return the task for trials of this shape."""

    def make_engine(self, kind: EngineKind, shape: Any, options: EngineOptions) -> Engine:
        """Return an engine for trials of this shape."""

    def control_period(self, shape: Any) -> float:
        """Return the length of a control step in s, or 1 where the environment has no clock."""

    def duration(self, trial: Trial) -> float:
        """Return the longest that the trial can last, in the unit of `control_period`."""

    def batch(self, shape: Any, trials: Sequence[Trial]) -> TrialBatch:
        """Return trials of one shape as a table."""

    def outcome(self, shape: Any, trial: Trial, state: Any, engine: str) -> Outcome:
        """Return a trial's outcome from the task's last state, which is in NumPy arrays."""

    def succeeds(self, outcome: Outcome) -> bool:
        """Say whether the trial did what was asked. Engines are compared on this."""

    def probe_trials(self, trial: Trial) -> list[Trial]:
        """Return short trials on which to compare an engine with the reference before `trial` runs on it."""

    def identity(self) -> str:
        """Return a hash of all that its outcomes depend on, wherever its files lie."""

    def findings(self) -> list[Finding]:
        """Return what is assumed or odd about the environment itself."""

    def manifest(self) -> dict[str, Any]:
        """Return what a result's manifest should say about the environment."""
