"""A Python function as a policy. The compiled controller calls back to it, one observation at a time."""

import threading
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from gkjax.core.errors import InvalidInput
from gkjax.policy.policy import Carry, Policy
from gkjax.policy.spaces import Part, Spaces


def _shaped(values: np.ndarray, part: Part) -> Any:
    return int(values.argmax()) if part.discrete else values.reshape(part.shape).copy()


class Callback:
    """`function(observation) -> action`, in the environment's own forms. Episodes interleave, so it keeps no state."""

    def __init__(self, function: Callable[[Any], Any], spaces: Spaces) -> None:
        self._function, self._spaces, self._slices = function, spaces, spaces.slices
        self._lock = threading.Lock()
        self._error: Exception | None = None
        self.name = getattr(function, "__qualname__", type(function).__qualname__)

    def _act(self, obs: np.ndarray) -> np.ndarray:
        parts = {part.key: _shaped(obs[self._slices[part.key]], part) for part in self._spaces.observation}
        action, wanted = np.asarray(self._function(parts.get(None, parts)), np.float32).ravel(), self._spaces.action
        if wanted.discrete and action.size == 1 and action[0] in range(wanted.width):
            return np.arange(wanted.width) == action
        if action.size != wanted.width:
            raise ValueError(f"its result of {action.size} numbers is not in {wanted}")
        return action

    def _act_on_all(self, batch: Any) -> np.ndarray:
        """An error cannot cross the compiled program, so it is kept for `check`."""
        batch = np.asarray(batch)
        rows, inverse = np.unique(batch.reshape(-1, batch.shape[-1]), axis=0, return_inverse=True)  # padding repeats
        actions = np.zeros((len(rows), self._spaces.action.width), np.float32)
        with self._lock:
            try:
                for index, obs in enumerate(() if self._error else rows):
                    actions[index] = self._act(obs)
            except Exception as error:
                self._error = error
        return actions[inverse.ravel()].reshape(*batch.shape[:-1], -1)

    def check(self) -> None:
        if error := self._error:
            cause = f"{type(error).__name__}: {error}"
            raise InvalidInput(
                f"policy: {self.name} failed ({cause}); make it map an observation to an action"
            ) from error

    def policy(self) -> Policy:
        result = jax.ShapeDtypeStruct((self._spaces.action.width,), np.float32)

        def apply(params: Any, carry: Carry, obs: jax.Array) -> tuple[Carry, jax.Array]:
            return carry, jax.pure_callback(self._act_on_all, result, obs, vmap_method="expand_dims")

        return Policy(apply, (), (), self._spaces.obs_width, self._spaces.action.width, self.name)
