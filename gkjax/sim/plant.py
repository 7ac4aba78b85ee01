"""What an engine is: something that steps a fixed number of simulations through one control step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

import mujoco
import numpy as np

from gkjax.core import Array
from gkjax.core.programs import storable
from gkjax.sim.engines.devices import Devices


class State(NamedTuple):
    """All that a simulation needs to go on exactly as it would have."""

    qpos: Array
    qvel: Array
    act: Array
    qacc_warmstart: Array


class Inputs(NamedTuple):
    """What acts on one simulation during one control step."""

    ctrl: Array  # (substeps, controls) for the plant's `controls`
    force: Array  # (nbody, 3) N, world frame, at each body's centre of mass
    kick: Array  # (nv,) added to qvel before the first substep


class StepOutput(NamedTuple):
    """What one simulation did during one control step."""

    qpos: Array  # (substeps, nq) after each substep
    qvel: Array  # (substeps, nv)
    effort: Array  # (substeps, nv) the actuators' joint forces during each substep
    sensors: Array  # (nsensordata,) during the last substep, or what the plant's `sensing` reads
    diverged: Array  # () the numbers above mean nothing


storable(State, Inputs, StepOutput)


@dataclass(frozen=True, eq=False)
class HeldPD:
    """PD torque computed outside MuJoCo every `every` substeps, and held. `Inputs.ctrl` is its target."""

    every: int
    qpos_index: np.ndarray
    dof_index: np.ndarray

    def torque(self, gains: Array, target: Array, qpos: Array, qvel: Array) -> Array:
        """`gains` is `(..., 2, controls)`: kp and kd. MuJoCo clips the result."""
        error = target - qpos[..., self.qpos_index]
        return gains[..., 0, :] * error - gains[..., 1, :] * qvel[..., self.dof_index]


@dataclass(frozen=True, eq=False)
class Sensing:
    """Sensors of a task's own making, read in the engine's precision at the end of a control step."""

    width: int
    fields: tuple[str, ...]  # of MjData, as `mj_step` and then `mj_rnePostConstraint` leave them
    read: Callable[[Mapping[str, Array]], Array]  # `(..., width)`, by the array library of the fields


@dataclass(frozen=True, eq=False)
class Plant:
    """A model that is ready to be controlled."""

    model: mujoco.MjModel
    substeps: int  # physics steps in a control step
    controls: np.ndarray  # the entries of ctrl that the task sets; the others stay zero
    held: HeldPD | None = None
    contact_geoms: tuple[np.ndarray, np.ndarray] | None = None  # (soles, floor): what MJX must collide
    sensing: Sensing | None = None

    def blank_reading(self, lanes: int) -> StepOutput:
        model, steps = self.model, self.substeps
        width = self.sensing.width if self.sensing else model.nsensordata
        shapes = ((steps, model.nq), (steps, model.nv), (steps, model.nv), (width,))
        qpos, qvel, effort, sensors = (np.zeros((lanes, *shape), np.float32) for shape in shapes)
        return StepOutput(qpos, qvel, effort, sensors, np.zeros(lanes, bool))


class ModelOverrides(NamedTuple):
    """What differs between simulations. Every array has one row for each."""

    fields: Mapping[str, Array]  # MjModel fields by name, such as `body_mass` or `opt.gravity`
    gains: Array | None = None  # for a plant with held PD


class Simulations(Protocol):
    """Simulations in progress. Every argument and result has one row for each."""

    @property
    def watched(self) -> Mapping[str, np.ndarray]:
        """The options' `watched`, after the last step."""

    def place(self, state: State, mask: np.ndarray) -> None:
        """Restart the simulations in `mask` from `state`."""

    def step(self, inputs: Inputs, live: Array) -> StepOutput:
        """Advance the `live` simulations by a control step. The others keep their state.

        The next call may overwrite the result.
        """

    def state(self) -> State: ...

    def close(self) -> None: ...


@dataclass(frozen=True)
class EngineOptions:
    threads: int  # chunks that run at once on a CPU
    chunk: int | None = None  # simulations in a chunk
    iterations: int | None = None  # MJX's solver budget
    contacts: int | None = None  # the size of Warp's contact buffer, for each simulation
    spread: bool = False  # on MJX, give a chunk to each local device, so that `lanes` is their sum
    fields: frozenset[str] = field(default_factory=frozenset)  # the keys of `ModelOverrides.fields`
    watched: frozenset[str] = field(default_factory=frozenset)  # MjData fields, or `contact_force`; not on MJX


class Engine(Protocol):
    plant: Plant
    lanes: int  # simulations in a chunk; results are bit-identical at a given number
    workers: int  # chunks that may run at once
    device: Any  # the JAX device on which the controller runs
    devices: Devices  # those among which the lanes are shared; `device` is the first
    overflowed: int  # simulations so far that a full buffer has ended as diverged
    skips_finished: bool  # whether a lane that is not live costs nothing
    changes: list[str]  # how the stepped model differs from the plant's

    def open(self, world: ModelOverrides) -> Simulations: ...


@runtime_checkable
class PureEngine(Engine, Protocol):
    """An engine whose step is a JAX function, so that a larger program can hold it."""

    def advance(self, world: ModelOverrides, state: State, inputs: Inputs, live: Array) -> tuple[State, StepOutput]:
        """One control step of one simulation."""

    def complete(self, world: ModelOverrides, count: int) -> ModelOverrides:
        """`world`, of `count` rows, as `advance` takes it."""
