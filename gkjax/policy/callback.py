"""A Python function as a policy. The compiled controller calls back to it, with one observation at a time."""

import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gkjax.core.errors import InvalidInput
from gkjax.policy.policy import Carry, Policy
from gkjax.policy.spaces import Part, Spaces


def _in_own_form(values: np.ndarray, part: Part) -> Any:
    """Turn a part of the flat observation into what the environment itself would give."""
    if part.discrete:
        return int(values.argmax())
    return values.reshape(part.shape).copy()


class Callback:
    """Wraps a user's function from an observation to an action, both in the forms of a Gymnasium environment.

    Episodes run interleaved, so the function must keep no state between calls.

    Attributes:
        name: The function's name.
    """

    def __init__(self, function: Callable[[Any], Any], spaces: Spaces) -> None:
        self.name = getattr(function, "__qualname__", type(function).__qualname__)
        self._function = function
        self._spaces = spaces
        self._slices = spaces.slices
        self._lock = threading.Lock()
        self._error: Exception | None = None

    def policy(self) -> Policy:
        """Return the function as a policy. Call `check` after running it."""
        action_shape = jax.ShapeDtypeStruct((self._spaces.action.width,), np.float32)

        def apply(params: Any, carry: Carry, obs: jax.Array) -> tuple[Carry, jax.Array]:
            return carry, jax.pure_callback(self._act_on_batch, action_shape, obs, vmap_method="expand_dims")

        return Policy(apply, (), (), self._spaces.obs_width, self._spaces.action.width, self.name)

    def check(self) -> None:
        """Refuse the policy if the function has raised an error, which could not cross the compiled program."""
        if self._error:
            cause = f"{type(self._error).__name__}: {self._error}"
            raise InvalidInput(
                f"policy: {self.name} failed ({cause}); make it map an observation to an action"
            ) from self._error

    def _act(self, obs: np.ndarray) -> np.ndarray:
        parts = {part.key: _in_own_form(obs[self._slices[part.key]], part) for part in self._spaces.observation}
        observation = parts.get(None, parts)  # only the parts of a Dict have keys
        action = np.asarray(self._function(observation), np.float32).ravel()
        space = self._spaces.action
        if space.discrete and action.size == 1 and action[0] in range(space.width):
            return np.arange(space.width) == action
        if action.size != space.width:
            raise ValueError(f"its result of {action.size} numbers is not in {space}")
        return action

    def _act_on_batch(self, batch: Any) -> np.ndarray:
        """Call the function once for each distinct observation, since the padding of a batch repeats one."""
        batch = np.asarray(batch)
        distinct, inverse = np.unique(batch.reshape(-1, batch.shape[-1]), axis=0, return_inverse=True)
        actions = np.zeros((len(distinct), self._spaces.action.width), np.float32)
        with self._lock:
            for index, obs in enumerate(distinct):
                if self._error:
                    break
                try:
                    actions[index] = self._act(obs)
                except Exception as error:  # it is the user's code, which may raise anything
                    self._error = error
        return actions[inverse.ravel()].reshape(*batch.shape[:-1], -1)
