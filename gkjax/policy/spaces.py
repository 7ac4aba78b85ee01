"""What a policy observes and does, in the terms of Gymnasium's spaces and without importing it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np


class Part(NamedTuple):
    """A Box, or a Discrete of `shape[0]` choices, which is one-hot when observed and one score each when chosen."""

    shape: tuple[int, ...]
    discrete: bool = False
    key: str | None = None  # in a Dict

    @property
    def width(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        kind = f"Discrete({self.shape[0]})" if self.discrete else f"Box{self.shape}"
        return kind if self.key is None else f"{self.key}: {kind}"


@dataclass(frozen=True, eq=False)
class Spaces:
    """The parts of the observation are flattened and joined in their order."""

    observation: tuple[Part, ...]
    action: Part
    low: np.ndarray  # (action.width,)
    high: np.ndarray

    @classmethod
    def unbounded(cls, observation: tuple[Part, ...], action: Part) -> "Spaces":
        return cls(observation, action, np.full(action.width, -np.inf), np.full(action.width, np.inf))

    @property
    def obs_width(self) -> int:
        return sum(part.width for part in self.observation)

    @property
    def slices(self) -> dict[str | None, slice]:
        ends = np.cumsum([part.width for part in self.observation]).tolist()
        return {part.key: slice(end - part.width, end) for part, end in zip(self.observation, ends)}

    def difference(self, other: "Spaces") -> str | None:
        """How these spaces differ from `other`, as `field: ...`."""
        if self.observation != other.observation:
            own, theirs = (", ".join(map(str, spaces.observation)) for spaces in (self, other))
            return f"observation_space: {own:.200} is not {theirs:.200}"
        if self.action != other.action:
            return f"action_space: {self.action} is not {other.action}"
        same = np.isclose(self.low, other.low, rtol=1e-5) & np.isclose(self.high, other.high, rtol=1e-5)
        if np.isfinite(other.low).any() and not same.all():
            at = int(np.argmin(same))
            own, theirs = (f"{spaces.low[at]:g} to {spaces.high[at]:g}" for spaces in (self, other))
            return f"action_space: action {at} from {own} is not from {theirs}"
        return None
