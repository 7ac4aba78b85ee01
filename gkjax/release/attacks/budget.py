"""How far an attack may shift each term. Every attack asks for a vector, and only this file turns it into shifts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gkjax.core.errors import InvalidInput, suggest

if TYPE_CHECKING:
    from gkjax.envs.scored import ScoredEnv, Shifts

UNITS = {
    "gyro": "rad/s",
    "base_velocity": "m/s",
    "encoder": "rad",
    "joint_speed": "rad/s",
    "push": "N",
    "command": "m/s",
    "command_yaw": "rad/s",
}
UNSEEN = ("action", "push")  # these act after the policy


def _not_above(size: float) -> np.float32:
    """Round down to float32, so that rounding never takes an attack past its budget."""
    single = np.float32(size)
    return single if float(single) <= size else np.nextafter(single, np.float32(0))


@dataclass(frozen=True)
class Budget:
    """An L-infinity bound for each term: on each of its elements, at each control step."""

    sizes: Mapping[str, float]
    widths: Mapping[str, int]

    @classmethod
    def of(cls, sizes: Mapping[str, float], env: "ScoredEnv") -> "Budget":
        """Return the budget of these sizes, or refuse a term that an attack cannot shift in this environment."""
        for term in sizes:
            if term not in env.terms:
                fix = suggest(term, env.terms) if env.terms else "remove the section"
                raise InvalidInput(f"adversarial: {term} would change nothing that this policy sees or does; {fix}")
        return cls(dict(sorted(sizes.items())), {term: env.terms[term] for term in sorted(sizes)})

    @property
    def width(self) -> int:
        """The length of the vector that an attack asks for."""
        return sum(self.widths.values())

    def shifts(self, asked: Any, scale: Any) -> "Shifts":
        """Return each term's shift. In `asked (..., width)`, 1 stands for the term's whole budget times `scale`."""
        import jax.numpy as jnp  # every report imports this module, and `inspect` has no time for JAX

        parts = jnp.split(jnp.clip(jnp.nan_to_num(asked), -1, 1), np.cumsum(list(self.widths.values()))[:-1], axis=-1)
        return {term: part * (scale * _not_above(size)) for (term, size), part in zip(self.sizes.items(), parts)}

    def scaled(self, scale: float) -> dict[str, float]:
        """Return each term's size times `scale`."""
        return {term: float(f"{size * scale:.12g}") for term, size in self.sizes.items()}


def budget_text(sizes: Mapping[str, float]) -> str:
    """Return a budget in words, such as `gyro 0.3 rad/s, push 20 N`."""
    return ", ".join(f"{term} {size:.3g} {UNITS.get(term, '')}".rstrip() for term, size in sizes.items())
