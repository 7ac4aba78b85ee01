"""Fields of MjData beyond a `StepOutput`, from the native engine: for a plant's sensing, and for whoever watches."""

import contextlib

import jax
import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from gkjax.core import Array
from gkjax.sim.engines.devices import Devices
from gkjax.sim.plant import EngineOptions, Inputs, ModelOverrides, Plant, State, StepOutput


def _fields(plant: Plant, watched: frozenset[str]) -> set[str]:
    return {*watched, *(plant.sensing.fields if plant.sensing else ())}


def needs_whole_data(plant: Plant, watched: frozenset[str]) -> bool:
    """`mj_step` does not compute the forces on bodies, and computing them afterwards takes the step's contacts."""
    return not _fields(plant, watched).isdisjoint({"cfrc_ext", "contact_force"})


class Derived:
    """`contact_force` is `(lanes, substeps, nbody)` in N: the size of the net force of contacts on each body."""

    def __init__(self, plant: Plant, batch: Batch, watched: frozenset[str]) -> None:
        model = plant.model
        self._plant, self._batch = plant, batch
        self._data = mujoco.MjData(model) if batch.persistent else None
        own = {"cfrc_ext": (model.nbody, 6), "contact_force": (plant.substeps, model.nbody)}
        self._fields = {
            name: np.zeros((batch.nsim, *own[name])) if name in own else batch.bind(name)
            for name in _fields(plant, watched)
        }
        self.watched = {name: self._fields[name] for name in watched}

    def _with_forces(self, lane: int) -> mujoco.MjData:
        data = self._batch.get_data(lane, self._data)
        mujoco.mj_rnePostConstraint(self._plant.model, data)
        return data

    def after_substep(self, ids: np.ndarray, substep: int) -> None:
        if (forces := self._fields.get("contact_force")) is not None:
            for lane in ids.tolist():
                data = self._with_forces(lane)
                forces[lane, substep] = np.linalg.norm(data.cfrc_ext[:, 3:] - data.xfrc_applied[:, :3], axis=1)

    def after_step(self, ids: np.ndarray) -> None:
        if (wrenches := self._fields.get("cfrc_ext")) is not None:
            for lane in ids.tolist():
                wrenches[lane] = self._with_forces(lane).cfrc_ext

    def sense(self) -> np.ndarray:
        assert self._plant.sensing
        with np.errstate(over="ignore", invalid="ignore"):
            return self._plant.sensing.read(self._fields).astype(np.float32)


# The policy's matrix products round differently at different batch sizes, so the size never follows the
# number of trials. Each thread runs its own chunk, controller included, and so no core waits for another.
LANES = 64

_UNSTABLE = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC", "CTRL")]
_RECORD = ("qpos", "qvel", "qfrc_actuator")


def set_fields(batch: Batch, world: ModelOverrides) -> None:
    """Give each simulation the world's fields, and the constants that follow from them."""
    for name, values in world.fields.items():
        batch.expand(name)[:] = values
    if not world.fields.keys().isdisjoint(mujoco.MjModel._setconst_inputs):
        batch.set_const()


class NativeSimulations:
    """Kept for the next chunk when closed, since a `Batch` copies the model with all its meshes."""

    def __init__(self, plant: Plant, lanes: int, watched: frozenset[str]) -> None:
        self._plant = plant
        self._batch = Batch(plant.model, lanes, nthread=1, persistent=needs_whole_data(plant, watched))
        self._derived = Derived(plant, self._batch, watched)
        self.watched = self._derived.watched
        self._state = State(*(self._batch.bind(name) for name in State._fields))
        self._force, self._sensors = self._batch.bind("xfrc_applied")[..., :3], self._batch.bind("sensordata")
        self._every = plant.held.every if plant.held else plant.substeps
        self._reading = plant.blank_reading(lanes)
        self._stride = 1 if "contact_force" in watched else self._every
        self._ctrl = np.zeros((lanes, self._every, plant.model.nu))
        self._out = {name: np.zeros(part[:, : self._stride].shape) for name, part in zip(_RECORD, self._reading)}

    def load(self, world: ModelOverrides, idle: list["NativeSimulations"]) -> None:
        self._gains, self._idle = world.gains, idle
        set_fields(self._batch, world)

    def close(self) -> None:
        idle, self._idle = self._idle, []  # with no cycle left, the memory is freed with the engine
        idle.append(self)

    def place(self, state: State, mask: np.ndarray) -> None:
        self._batch.reset(np.flatnonzero(mask))
        for own, given in zip(self._state, state):
            own[mask] = np.asarray(given)[mask]

    def state(self) -> State:
        return State(*(part.copy() for part in self._state))

    def step(self, inputs: Inputs, live: Array) -> StepOutput:
        plant, batch, reading, every, stride = self._plant, self._batch, self._reading, self._every, self._stride
        ids = np.flatnonzero(live)
        wanted, force, kick = (np.asarray(part)[ids] for part in inputs)
        self._force[ids] = force
        self._state.qvel[ids] += kick
        ctrl, out = self._ctrl[: len(ids)], {name: part[: len(ids)] for name, part in self._out.items()}
        reading.diverged[:] = False
        for first in range(0, plant.substeps, stride):
            if not (offset := first % every):
                ctrl[..., plant.controls] = self._controls(ids, wanted[:, first : first + every])
            with contextlib.suppress(SimulationError):  # the others ran; `status` marks those that did not
                batch.rollout(stride, ctrl[:, offset : offset + stride], record=_RECORD, ids=ids, out=out)
            reading.diverged[ids] |= batch.status[ids] != 0
            with np.errstate(over="ignore"):
                for part, name in zip(reading, _RECORD):
                    part[ids, first : first + stride] = out[name]
            self._derived.after_substep(ids, first)
        self._derived.after_step(ids)
        reading.sensors[:] = self._derived.sense() if plant.sensing else self._sensors
        reading.diverged[:] |= batch.warning[:, _UNSTABLE, 1].any(axis=1)
        return reading

    def _controls(self, ids: np.ndarray, wanted: np.ndarray) -> np.ndarray:
        if (held := self._plant.held) is None or self._gains is None:
            return wanted
        return held.torque(self._gains[ids], wanted[:, 0], self._state.qpos[ids], self._state.qvel[ids])[:, None]


class NativeEngine:
    """Every world that it opens must have the same fields."""

    skips_finished = True

    def __init__(self, plant: Plant, options: EngineOptions) -> None:
        self.plant, self.lanes, self.workers = plant, options.chunk or LANES, options.threads
        self.device = jax.devices("cpu")[0]
        self.devices, self.overflowed = Devices([self.device]), 0
        self.changes: list[str] = []
        self._idle: list[NativeSimulations] = []
        self._watched = options.watched

    def open(self, world: ModelOverrides) -> NativeSimulations:
        try:
            simulations = self._idle.pop()
        except IndexError:
            simulations = NativeSimulations(self.plant, self.lanes, self._watched)
        simulations.load(world, self._idle)
        return simulations
