"""What a policy observes and does, described as Gymnasium's spaces are, but without importing Gymnasium."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

_BOUNDS_TOLERANCE = 1e-5  # relative


class Part(NamedTuple):
    """A Box or a Discrete space, on its own or as one entry of a Dict.

    Attributes:
        shape: A Box's shape, or the number of a Discrete's choices.
        discrete: Whether it is a Discrete. One that is observed is one-hot, and an action has a score for each choice.
        key: Its key in a Dict.
    """

    shape: tuple[int, ...]
    discrete: bool = False
    key: str | None = None

    @property
    def width(self) -> int:
        """The number of values when it is flattened."""
        return math.prod(self.shape)

    def __str__(self) -> str:
        kind = f"Discrete({self.shape[0]})" if self.discrete else f"Box{self.shape}"
        return kind if self.key is None else f"{self.key}: {kind}"


@dataclass(frozen=True, eq=False)
class Spaces:
    """The observation space and the action space of a policy or an environment.

    Attributes:
        observation: The parts of the observation. A policy gets them flattened and joined in this order.
        action: The action.
        low: The lower bound on each value of the action.
        high: The upper bound on each.
    """

    observation: tuple[Part, ...]
    action: Part
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def unbounded(cls, observation: tuple[Part, ...], action: Part) -> "Spaces":
        """Return spaces whose action has no bounds."""
        return cls(observation, action, np.full(action.width, -np.inf), np.full(action.width, np.inf))

    @property
    def obs_width(self) -> int:
        """The number of values in the flattened observation."""
        return sum(part.width for part in self.observation)

    @property
    def slices(self) -> dict[str | None, slice]:
        """The columns of each part in the flattened observation, by the part's key."""
        slices = {}
        start = 0
        for part in self.observation:
            slices[part.key] = slice(start, start + part.width)
            start += part.width
        return slices

    def describe_observation(self) -> str:
        """Return the observation's parts in Gymnasium's words, such as `goal: Box(3,), state: Box(10,)`."""
        return ", ".join(str(part) for part in self.observation)

    def difference(self, other: "Spaces") -> str | None:
        """Say how these spaces differ from `other`, as `field: difference`, or return None if they are the same."""
        if self.observation != other.observation:
            return f"observation_space: {self.describe_observation():.200} is not {other.describe_observation():.200}"
        if self.action != other.action:
            return f"action_space: {self.action} is not {other.action}"
        same_low = np.isclose(self.low, other.low, rtol=_BOUNDS_TOLERANCE)
        same_high = np.isclose(self.high, other.high, rtol=_BOUNDS_TOLERANCE)
        differing = np.flatnonzero(~(same_low & same_high))
        if len(differing) and np.isfinite(other.low).any():
            index = int(differing[0])
            return f"action_space: action {index} from {self._bounds(index)} is not from {other._bounds(index)}"
        return None

    def _bounds(self, index: int) -> str:
        return f"{self.low[index]:g} to {self.high[index]:g}"
