"""Broken copies of a healthy policy: it misreads its command, shakes, goes limp, or gives NaN.

The fault is part of the policy's parameters, so one compiled program serves every copy. Whether a copy is broken is
decided without the judge, by where the robot ends up.
"""

import dataclasses
import math
import random
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from gkjax import Policy
from gkjax.contract import Contract, pipeline
from gkjax.contract.terms import OUTSIDE_KINDS

SECONDS = 8.0
_GROSS_MISS = 0.6  # of the length of a walk at 0.5 m/s


class Fault(NamedTuple):
    """What is done to a policy, and the scenario in which that matters."""

    kind: str = "none"
    scenario: str = "walk"
    gain: tuple[float, ...] = (1.0, 1.0, 1.0)  # on vx, vy and wz as the policy sees them
    bias: tuple[float, ...] = (0.0, 0.0, 0.0)
    shake_rad: float = 0.0  # added to every target, with the opposite sign at the next step
    strength: float = 1.0  # on the action, from `after_s` on
    after_s: float = 0.0

    @property
    def is_plain_to_see(self) -> bool:
        """Whether the copy is broken wherever it ends up."""
        return bool(self.shake_rad or math.isnan(self.strength))


def draw_faults(rng: random.Random) -> list[Fault]:
    """Return one fault of each kind, with a random size and side."""
    side = rng.choice((-1, 1))
    return [
        Fault("circles", bias=(0, 0, side * rng.uniform(0.4, 1.0))),
        Fault("crabs", bias=(0, side * rng.uniform(0.4, 1.0), 0)),
        Fault("too fast", gain=(rng.uniform(1.8, 3.0), 1, 1)),
        Fault("too slow", gain=(rng.uniform(0.0, 0.45), 1, 1)),
        Fault("backwards", "turn", gain=(-rng.uniform(0.5, 1.0), 1, 1)),
        Fault("cannot turn", "turn", gain=(1, 1, rng.uniform(0.0, 0.2))),
        Fault("turns the wrong way", "turn", gain=(1, 1, -rng.uniform(0.5, 1.5))),
        Fault("walks off", "stand", bias=(side * rng.uniform(0.5, 0.9), 0, 0)),
        Fault("jitters", shake_rad=rng.uniform(0.15, 0.3)),
        Fault("stops", strength=0.0, after_s=rng.uniform(1.0, 3.0)),
        Fault("gives NaN", strength=math.nan, after_s=rng.uniform(0.0, 7.5)),
    ]


def misses_grossly(command: tuple[float, ...], displacement: np.ndarray) -> bool:
    """Say whether a robot that started along x ends far from where a command of (vx, 0, wz) leads."""
    vx, _, wz = command
    ideal = (vx * math.sin(wz * SECONDS) / wz, vx * (1 - math.cos(wz * SECONDS)) / wz) if wz else (vx * SECONDS, 0)
    return math.dist(ideal, displacement) > _GROSS_MISS * 0.5 * SECONDS


def _command_columns(contract: Contract) -> np.ndarray:
    """Return `(3, observations)`: how each observation changes with vx, vy and wz."""
    layout, arrays = pipeline.compile_contract(contract)
    slopes = []
    for axis in range(3):
        ends = []
        for step in (0.0, 0.01):
            joints = np.zeros(len(contract.joints))
            command = np.full(3, 0.15) + step * np.eye(3)[axis]
            signals = pipeline.Signals(np.zeros(3), np.zeros(3), np.array([0, 0, -1.0]), joints, joints, command)
            outside = [np.zeros(term.width) for term in contract.terms.values() if term.kind in OUTSIDE_KINDS]
            memory = pipeline.init(layout, "numpy")
            for _ in range(layout.frames + 1):
                memory, obs = pipeline.observe(layout, arrays, memory, signals, outside)
                memory, _ = pipeline.actuate(arrays, memory, np.zeros(layout.action_width), joints)
            ends.append(obs)
        slopes.append((ends[1] - ends[0]) / 0.01)
    return np.array(slopes)


class Breakable:
    """A policy whose fault can be changed between studies."""

    def __init__(self, healthy: Policy, contract: Contract) -> None:
        self._columns = _command_columns(contract)
        self._contract = contract
        self._fault: dict[str, Any] = {}
        self.set(Fault())

        def apply(params: Any, carry: Any, obs: Any) -> tuple[Any, Any]:
            weights, fault = params
            *inner, step = carry
            inner, action = healthy.apply(weights, tuple(inner), obs * fault["gain"] + fault["bias"])
            action *= jnp.where(step >= fault["after"], fault["strength"], 1)
            return (*inner, step + 1), action + fault["shake"] * (1 - 2 * (step % 2))

        params = (healthy.params, self._fault)
        self.policy = dataclasses.replace(healthy, apply=apply, params=params, carry=(*healthy.carry, np.float32(0)))

    def set(self, fault: Fault) -> None:
        """Give the policy this fault, in place of its last."""
        scale = np.abs(self._contract.action.scale)
        values = {
            "gain": 1 + (np.array(fault.gain) - 1) @ (np.abs(self._columns) > 1e-3),
            "bias": np.array(fault.bias) @ self._columns,
            "shake": fault.shake_rad / scale,
            "strength": fault.strength,
            "after": fault.after_s / self._contract.policy_dt,
        }
        self._fault.update({name: np.asarray(value, np.float32) for name, value in values.items()})
