"""A policy as a pure function of one observation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jax

Carry = tuple[Any, ...]  # the arrays of a policy's recurrent state


@dataclass(frozen=True, eq=False)
class Policy:
    """A policy as a function that `jax.jit`, `jax.vmap` and `jax.grad` accept.

        carry, action = policy.apply(policy.params, policy.carry, obs)

    Attributes:
        apply: The function. `obs` has the shape `(obs_width,)` and `action` has `(action_width,)`, both in float32.
        params: The weights.
        carry: The recurrent state at a reset. It is empty for a feed-forward policy.
        obs_width: The number of values in an observation.
        action_width: The number of values in an action.
        name: What to call the policy, which is usually its file's path.
        metadata: The text entries of an ONNX file.
        files: The files that were read: the model, and then any that hold its weights or its encoder.
    """

    apply: Callable[[Any, Carry, "jax.Array"], tuple[Carry, "jax.Array"]]
    params: Any
    carry: Carry
    obs_width: int
    action_width: int
    name: str = "policy"
    metadata: Mapping[str, str] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
