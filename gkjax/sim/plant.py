"""What an engine steps: a model that is ready to be controlled, and what goes in and out of one control step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from gkjax.core import Array
from gkjax.core.programs import storable
from gkjax.core.pytrees import aligned_zeros


class State(NamedTuple):
    """All that a simulation needs to go on exactly as it would have. The names are those of `MjData`."""

    qpos: Array
    qvel: Array
    act: Array
    qacc_warmstart: Array


class Inputs(NamedTuple):
    """What acts on one simulation during one control step."""

    ctrl: Array  # (substeps, controls) for the plant's `controls`
    force: Array  # (nbody, 3) N, in the world's axes, at each body's centre of mass
    kick: Array  # (nv,) added to qvel before the first substep


class StepOutput(NamedTuple):
    """What one simulation did during one control step."""

    qpos: Array  # (substeps, nq) after each substep
    qvel: Array  # (substeps, nv) after each substep
    effort: Array  # (substeps, nv) the actuators' joint forces during each substep
    sensors: Array  # (nsensordata,) during the last substep, or what the plant's `sensing` reads
    diverged: Array  # () true if the numbers above mean nothing


storable(State, Inputs, StepOutput)


@dataclass(frozen=True, eq=False)
class HeldPD:
    """A PD law outside MuJoCo, whose torque is computed every `every` substeps and held. `Inputs.ctrl` is its target.

    The target of a wheel, whose kp is 0, is a velocity.
    """

    every: int
    qpos_index: np.ndarray
    dof_index: np.ndarray
    wheels: np.ndarray  # (controls,) bool

    def torque(self, gains: Array, target: Array, qpos: Array, qvel: Array) -> Array:
        """Return the torque before MuJoCo clips it. `gains` is `(..., 2, controls)`, with kp and then kd."""
        kp = gains[..., 0, :]
        kd = gains[..., 1, :]
        torque = kp * (target - qpos[..., self.qpos_index]) - kd * qvel[..., self.dof_index]
        if self.wheels.any():
            torque = torque + kd * target * self.wheels
        return torque


@dataclass(frozen=True, eq=False)
class Sensing:
    """Sensors of a task's own making, read in the engine's precision at the end of a control step."""

    width: int
    fields: tuple[str, ...]  # of MjData, as `mj_step` and then `mj_rnePostConstraint` leave them
    read: Callable[[Mapping[str, Array]], Array]  # gives `(..., width)`, with the array library of the fields


@dataclass(frozen=True, eq=False)
class Plant:
    """A model that is ready to be controlled."""

    model: mujoco.MjModel
    substeps: int  # physics steps in a control step
    controls: np.ndarray  # the entries of ctrl that the task sets; the others stay zero
    held: HeldPD | None = None
    contact_geoms: tuple[np.ndarray, np.ndarray] | None = None  # (soles, ground): what every engine must collide
    sensing: Sensing | None = None
    usual_qpos: np.ndarray | None = None  # a pose in which the robot spends its time, such as standing
    gain_fields: frozenset[str] = frozenset()  # model fields that hold the drive's gains, beside the actuators' own
    ground_fields: frozenset[str] = frozenset()  # model fields in which trials differ only for static geoms

    def blank_output(self, lanes: int) -> StepOutput:
        """Return the output of a control step for so many simulations, filled with zeros."""
        model = self.model
        sensors = self.sensing.width if self.sensing else model.nsensordata
        return StepOutput(
            qpos=aligned_zeros((lanes, self.substeps, model.nq)),
            qvel=aligned_zeros((lanes, self.substeps, model.nv)),
            effort=aligned_zeros((lanes, self.substeps, model.nv)),
            sensors=aligned_zeros((lanes, sensors)),
            diverged=np.zeros(lanes, bool),
        )


class ModelOverrides(NamedTuple):
    """What differs between the simulations of a chunk. Every array has one row for each."""

    fields: Mapping[str, Array]  # MjModel fields by name, such as `body_mass` or `opt.gravity`
    gains: Array | None = None  # for a plant with held PD


def read_field(model: Any, name: str) -> Any:
    """Return a model's field by the name that `ModelOverrides` uses for it."""
    if name.startswith("opt."):
        return getattr(model.opt, name.removeprefix("opt."))
    return getattr(model, name)
