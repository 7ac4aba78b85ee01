"""What the release checks and the adversary need of an environment."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, Self

import jax
import mujoco
from pydantic import model_validator

from gkjax.core import Array
from gkjax.core.result import Finding
from gkjax.core.schema import Number, Record
from gkjax.envs.task import Task
from gkjax.policy.spaces import Spaces
from gkjax.rollout.loop import Step, TrialBatch
from gkjax.sim.film import Stage
from gkjax.sim.plant import Engine, EngineOptions, Inputs

PURPOSES = ("performance", "safety", "regression", "adversarial", "training", "validation")
_RESIDUES = 8  # fixed, so that a further purpose changes no seed
_NEEDS = {"min_length": {"value"}, "min_return": {"value"}, "info_flag": {"key"}, "min_info": {"key", "value"}}


class Case(NamedTuple):
    seed: int
    scenario: str = ""
    scale: float = 1.0  # of an attack's budget


def draw(base: int, purpose: str, scenario: str, count: int, first: int = 0) -> list[Case]:
    """A stretch of one stream of seeds. Each purpose has its own remainder, so no two ever share a seed."""
    start = int.from_bytes(hashlib.sha256(f"{base} {purpose} {scenario}".encode()).digest()[:4]) + first
    return [Case(((start + i) * _RESIDUES + PURPOSES.index(purpose)) % 2**31, scenario) for i in range(count)]


def mixed(base: int, purpose: str, scenarios: Sequence[str], count: int) -> list[Case]:
    """`count` cases that take the scenarios in turn."""
    streams = [draw(base, purpose, scenario, -(-count // len(scenarios))) for scenario in scenarios]
    return [case for turn in zip(*streams) for case in turn][:count]


@dataclass(frozen=True, eq=False, slots=True)
class Episode:
    """`info` holds the last step's, NaN where it gave none. `peaks` holds each info's largest size, and its step."""

    case: Case
    engine: str
    success: bool
    diverged: bool
    length: int
    total: float
    info: Mapping[str, float]
    peaks: Mapping[str, tuple[float, int]] = field(default_factory=dict)

    def metric(self, name: str) -> float:
        return {"return": self.total, "length": self.length, **self.info}[name]


def sane(episodes: Sequence[Episode]) -> list[Episode]:
    """A diverged simulation is neither a success nor a failure."""
    return [episode for episode in episodes if not episode.diverged]


def success_rate(episodes: Sequence[Episode]) -> float | None:
    counted = sane(episodes)
    return sum(episode.success for episode in counted) / len(counted) if counted else None


class Success(Record):
    """`upright` and `task` are for a legged robot, and its arena judges them."""

    type: Literal["min_length", "min_return", "info_flag", "min_info", "upright", "task"]
    key: str | None = None
    value: Number | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        for name in ("key", "value"):
            if (needed := name in _NEEDS.get(self.type, ())) == (getattr(self, name) is None):
                raise ValueError(
                    f"{self.type} {'needs a' if needed else 'takes no'} {name}; {'add' if needed else 'remove'} it"
                )
        return self

    @property
    def legged(self) -> bool:
        return self.type not in _NEEDS

    def met(self, length: Any, total: Any, info: Any) -> Any:
        """On numbers or JAX arrays. `info` is the value at `key`."""
        if self.type == "info_flag":
            return abs(info) > 0
        return (
            not self.legged and {"min_length": length, "min_return": total, "min_info": info}[self.type] >= self.value
        )

    def score(self, episode: Episode) -> float:
        """Lower is further from success."""
        name = {"min_return": "return", "min_info": self.key}.get(self.type) or "length"
        return 0.0 if self.type == "info_flag" else episode.metric(name)

    def __str__(self) -> str:
        subject = {"min_length": "length", "min_return": "return"}.get(self.type, self.key or self.type)
        return subject if self.value is None else f"{subject} at least {self.value:g}"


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

    def table(self, engine: Engine, cases: Sequence[Sequence[Case]]) -> TrialBatch:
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
