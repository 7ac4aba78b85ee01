"""Environments whose episodes succeed or fail by a battery's criterion, and which an adversary can attack."""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import jax
import mujoco

from gkjax.core import Array
from gkjax.envs.env import Env, Task, TrialBatch
from gkjax.envs.trial import Outcome, Success, Trial
from gkjax.policy.spaces import Spaces
from gkjax.sim.film import Stage
from gkjax.sim.plant import Inputs

PURPOSES = ("performance", "safety", "regression", "adversarial", "training", "validation", "risk")
_RESIDUES = 8  # fixed, so that a further purpose changes no seed

Shifts = Mapping[str, jax.Array]  # what an attack adds to each term, in the term's unit


def draw(base: int, purpose: str, scenario: str, count: int, first: int = 0) -> list[Trial]:
    """Return a stretch of one stream of seeds. Each purpose has its own remainder, so no two ever share a seed."""
    start = int.from_bytes(hashlib.sha256(f"{base} {purpose} {scenario}".encode()).digest()[:4]) + first
    seeds = [((start + index) * _RESIDUES + PURPOSES.index(purpose)) % 2**31 for index in range(count)]
    return [Trial(seed=seed, scenario=scenario) for seed in seeds]


def draw_mixed(base: int, purpose: str, scenarios: Sequence[str], count: int) -> list[Trial]:
    """Return `count` trials that take the scenarios in turn."""
    streams = [draw(base, purpose, scenario, math.ceil(count / len(scenarios))) for scenario in scenarios]
    return [trial for turn in zip(*streams) for trial in turn][:count]


def sane(episodes: Sequence[Outcome]) -> list[Outcome]:
    """Return the episodes that did not diverge. A diverged one is neither a success nor a failure."""
    return [episode for episode in episodes if not episode.diverged]


def success_rate(episodes: Sequence[Outcome]) -> float | None:
    """Return the share of successes among the episodes that did not diverge, or None if there are none."""
    counted = sane(episodes)
    return sum(episode.success for episode in counted) / len(counted) if counted else None


class Gauge(NamedTuple):
    """How an episode stands, for an adversary's reward."""

    length: jax.Array
    total: jax.Array
    info: jax.Array  # at the key of the criterion of success
    danger: jax.Array  # from 0, to 1 at the edge of failure
    diverged: jax.Array


class ScoredEnv(Env, Protocol):
    """What the release checks and the adversary need of an environment. All of its trials have one shape."""

    name: str
    success: Success
    scenarios: tuple[str, ...]  # one empty name where there are none
    spaces: Spaces
    dt: float | None  # s in a control step, where the environment says
    model: mujoco.MjModel | None
    action_names: Sequence[str]
    info_keys: Sequence[str]  # the infos whose largest size an episode keeps, as `peak.KEY` in `Outcome.observed`
    terms: Mapping[str, int]  # what an attack can shift to some effect, with the width of each
    description: Mapping[str, Any]  # all that tells this environment from another, as JSON
    versions: Mapping[str, str]  # of the packages that only this environment uses

    def task(self, shape: Any = None) -> Task:
        """Return the task, which is the same for every trial."""

    def training_batch(self, starts: Sequence[Sequence[Trial]]) -> TrialBatch:
        """Return a table with one row for each lane, from the trials that the lane may restart in."""

    def stage(self, trial: Trial) -> Stage | None:
        """Return the stage on which to film an episode, or None if its scene alone is not enough for that."""

    def commanded(self, state: Any) -> Array:
        """Return what the actuators were told in the step that led to the task's `state`."""

    def observe(self, row: Any, state: Any, shifts: Shifts) -> tuple[Any, jax.Array]:
        """Do the task's `observe` under attack."""

    def act(self, row: Any, state: Any, action: jax.Array, shifts: Shifts) -> tuple[Any, Inputs]:
        """Do the task's `act` under attack."""

    def features(self, row: Any, state: Any) -> jax.Array:
        """Return what an adversary sees."""

    def gauge(self, row: Any, state: Any) -> Gauge:
        """Return how the episode stands."""
