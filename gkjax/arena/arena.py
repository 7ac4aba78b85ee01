"""What the release checks and the adversary need of an environment."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import mujoco

from gkjax.arena.episodes import Case, Episode, Success
from gkjax.physics.engine import Array, Engine, EngineOptions, Inputs
from gkjax.physics.film import Stage
from gkjax.policy.spaces import Spaces
from gkjax.result import Finding
from gkjax.rollout.driver import Step, Trials
from gkjax.tasks.task import Task

LANES = 32  # a check plays a few dozen episodes, and the policy is computed for every lane

Shifts = Mapping[str, jax.Array]  # what an attack adds to each term, in the term's unit


class Gauge(NamedTuple):
    """How an episode stands, for an adversary's reward."""

    length: jax.Array
    total: jax.Array
    info: jax.Array  # at the success criterion's key
    danger: jax.Array  # from 0, to 1 at the edge of failure
    diverged: jax.Array


class Arena(Protocol):
    name: str
    success: Success
    scenarios: tuple[str, ...]  # one empty name where there are none
    spaces: Spaces
    dt: float | None  # s in a control step, where the environment says
    max_steps: int
    model: mujoco.MjModel | None
    stage: Stage | None  # where its scene alone is enough to film it
    stepped_by_us: bool  # false through Gymnasium's vector API
    action_names: Sequence[str]
    terms: Mapping[str, int]  # what an attack can shift to some effect, with the width of each
    identity: Mapping[str, Any]  # as JSON: all that tells this arena from another
    versions: Mapping[str, str]  # of the packages that only this arena uses
    findings: Sequence[Finding]

    @property
    def task(self) -> Task: ...

    def engine(self, name: str, options: EngineOptions) -> Engine: ...

    def table(self, engine: Engine, cases: Sequence[Sequence[Case]]) -> Trials:
        """One row for each of the engine's lanes, from the cases that the lane may start in."""

    def episode(self, case: Case, state: Any, engine: str) -> Episode:
        """From the task's last state, as NumPy arrays."""

    def commanded(self, step: Step) -> Array:
        """`(lanes, actions)` what the actuators were told."""

    def observe(self, row: Any, state: Any, shifts: Shifts) -> tuple[Any, jax.Array]:
        """The task's `observe` under attack."""

    def act(self, row: Any, state: Any, action: jax.Array, shifts: Shifts) -> tuple[Any, Inputs]:
        """The task's `act` under attack."""

    def features(self, row: Any, state: Any) -> jax.Array:
        """What an adversary sees."""

    def gauge(self, row: Any, state: Any) -> Gauge: ...
