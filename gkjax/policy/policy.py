"""A policy as a pure function of one sample."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import jax

Carry = tuple[Any, ...]


@dataclass(frozen=True, eq=False)
class Policy:
    """`apply(params, carry, obs) -> (carry, action)`, which jit, vmap and grad accept.

    `obs` is `(obs_width,)` and `action` is `(action_width,)`, both float32. `carry` holds the recurrent
    state at reset, all zeros, and is empty for a feed-forward policy. `files` lists what was read: the
    model, then its external weights.
    """

    apply: Callable[[Any, Carry, "jax.Array"], tuple[Carry, "jax.Array"]]
    params: Any
    carry: Carry
    obs_width: int
    action_width: int
    name: str = "policy"
    metadata: Mapping[str, str] = field(default_factory=dict)
    files: tuple[Path, ...] = ()
