"""The reference engine: C MuJoCo in float64, through `mujoco.batch`."""

import contextlib

import mujoco
import numpy as np
from mujoco.batch import Batch, SimulationError

from gkjax.core import Array
from gkjax.core.programs import Devices
from gkjax.sim.engines import EngineOptions
from gkjax.sim.plant import Inputs, ModelOverrides, Plant, State, StepOutput
from gkjax.sim.private_apis import changes_constants

# The policy's matrix products round differently at different batch sizes, so the size never follows the number of
# trials. Each thread runs its own chunk, controller included, and so no core waits for another.
LANES = 64

_UNSTABLE = [int(getattr(mujoco.mjtWarning, f"mjWARN_BAD{name}")) for name in ("QPOS", "QVEL", "QACC", "CTRL")]
_RECORDED = ("qpos", "qvel", "qfrc_actuator")  # the first three fields of a `StepOutput`
_FORCES = ("cfrc_ext", "contact_force")  # `mj_step` does not compute them, and computing them takes its contacts


def set_fields(batch: Batch, overrides: ModelOverrides) -> None:
    """Give each simulation of a batch its own model fields, and the constants that follow from them."""
    for name, values in overrides.fields.items():
        batch.expand(name)[:] = values
    if changes_constants(overrides.fields):
        batch.set_const()


class _DerivedFields:
    """Fields of MjData beyond a `StepOutput`, for a plant's sensing and for whoever watches.

    `contact_force` is `(lanes, substeps, nbody)` in N: the size of the net force of the contacts on each body.
    """

    def __init__(self, plant: Plant, batch: Batch, names: set[str]) -> None:
        model = plant.model
        self._model = model
        self._batch = batch
        self._data = mujoco.MjData(model) if batch.persistent else None
        force_shapes = {"cfrc_ext": (model.nbody, 6), "contact_force": (plant.substeps, model.nbody)}
        self.values = {}
        for name in names:
            self.values[name] = np.zeros((batch.nsim, *force_shapes[name])) if name in _FORCES else batch.bind(name)

    def _data_with_forces(self, lane: int) -> mujoco.MjData:
        data = self._batch.get_data(lane, self._data)
        mujoco.mj_rnePostConstraint(self._model, data)
        return data

    def after_substep(self, lanes: np.ndarray, substep: int) -> None:
        if "contact_force" not in self.values:
            return
        for lane in lanes.tolist():
            data = self._data_with_forces(lane)
            of_contacts = data.cfrc_ext[:, 3:] - data.xfrc_applied[:, :3]
            self.values["contact_force"][lane, substep] = np.linalg.norm(of_contacts, axis=1)

    def after_step(self, lanes: np.ndarray) -> None:
        if "cfrc_ext" not in self.values:
            return
        for lane in lanes.tolist():
            self.values["cfrc_ext"][lane] = self._data_with_forces(lane).cfrc_ext


class NativeSimulations:
    """A chunk of simulations in C MuJoCo. It is reused once closed, since a `Batch` copies the model's meshes."""

    def __init__(self, plant: Plant, lanes: int, watched: frozenset[str]) -> None:
        derived = {*watched, *(plant.sensing.fields if plant.sensing else ())}
        self._plant = plant
        self._batch = Batch(plant.model, lanes, nthread=1, persistent=not derived.isdisjoint(_FORCES))
        self._derived = _DerivedFields(plant, self._batch, derived)
        self.watched = {name: self._derived.values[name] for name in watched}
        self.current = State(*(self._batch.bind(name) for name in State._fields))  # views, which may be written
        self._force = self._batch.bind("xfrc_applied")[..., :3]
        self._sensors = self._batch.bind("sensordata")
        self._output = plant.blank_output(lanes)
        self._hold = plant.held.every if plant.held else plant.substeps  # substeps between updates of the controls
        self._stride = 1 if "contact_force" in watched else self._hold  # substeps in one call of MuJoCo
        self._ctrl = np.zeros((lanes, self._hold, plant.model.nu))
        self._recorded = {name: np.zeros(part[:, : self._stride].shape) for name, part in zip(_RECORDED, self._output)}
        self._gains: Array = None
        self._idle: list[NativeSimulations] = []

    def load(self, overrides: ModelOverrides, idle: list["NativeSimulations"]) -> None:
        """Take on the overrides of a new chunk. `idle` is the list to join when closed."""
        self._gains = overrides.gains
        self._idle = idle
        set_fields(self._batch, overrides)

    def field(self, name: str) -> np.ndarray:
        """Return a model field as each simulation has it, such as a constant that follows from the overrides."""
        return self._batch.expand(name)

    def close(self) -> None:
        """Join the engine's idle simulations."""
        self._idle.append(self)
        self._idle = []  # with no cycle left, the memory is freed with the engine

    def place(self, state: State, mask: np.ndarray) -> None:
        """Restart the simulations in `mask` from `state`."""
        self._batch.reset(np.flatnonzero(mask))
        for own, given in zip(self.current, state):
            own[mask] = np.asarray(given)[mask]

    def state(self) -> State:
        """Return a copy of the state of every simulation."""
        return State(*(part.copy() for part in self.current))

    def step(self, inputs: Inputs, live: Array) -> StepOutput:
        """Advance the `live` simulations by a control step."""
        plant = self._plant
        output = self._output
        lanes = np.flatnonzero(live)
        targets, force, kick = (np.asarray(part)[lanes] for part in inputs)
        self._force[lanes] = force
        self.current.qvel[lanes] += kick
        ctrl = self._ctrl[: len(lanes)]
        output.diverged[:] = False
        for first in range(0, plant.substeps, self._stride):
            offset = first % self._hold
            if offset == 0:
                ctrl[..., plant.controls] = self._controls(lanes, targets[:, first : first + self._hold])
            self._roll_out(lanes, ctrl[:, offset : offset + self._stride], first)
        self._derived.after_step(lanes)
        with np.errstate(over="ignore", invalid="ignore"):
            output.sensors[:] = plant.sensing.read(self._derived.values) if plant.sensing else self._sensors
        output.diverged[:] |= self._batch.warning[:, _UNSTABLE, 1].any(axis=1)
        return output

    def _controls(self, lanes: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Return what MuJoCo's actuators are given: the targets, or the torque of a PD law outside MuJoCo."""
        held = self._plant.held
        if held is None:
            return targets
        torque = held.torque(self._gains[lanes], targets[:, 0], self.current.qpos[lanes], self.current.qvel[lanes])
        return torque[:, None]

    def _roll_out(self, lanes: np.ndarray, ctrl: np.ndarray, first: int) -> None:
        """Take one stride of substeps, the first of which is number `first` of the control step."""
        recorded = {name: part[: len(lanes)] for name, part in self._recorded.items()}
        with contextlib.suppress(SimulationError):  # the others ran, and `status` marks those that did not
            self._batch.rollout(self._stride, ctrl, record=_RECORDED, ids=lanes, out=recorded)
        self._output.diverged[lanes] |= self._batch.status[lanes] != 0
        with np.errstate(over="ignore"):
            for part, name in zip(self._output, _RECORDED):
                part[lanes, first : first + self._stride] = recorded[name]
        self._derived.after_substep(lanes, first)


class NativeEngine:
    """Steps the plant as it is. All the overrides that it is given must name the same fields."""

    skips_finished = True
    code_digest: str | None = None

    def __init__(self, plant: Plant, options: EngineOptions) -> None:
        self.plant = plant
        self.lanes = options.chunk or LANES
        self.workers = options.threads
        self.devices = Devices.cpu()
        self.overflowed = 0
        self.changes: list[str] = []
        self._idle: list[NativeSimulations] = []
        self._watched = options.watched

    def open(self, overrides: ModelOverrides) -> NativeSimulations:
        """Return a chunk of simulations, each with its own row of `overrides`."""
        try:
            simulations = self._idle.pop()
        except IndexError:
            simulations = NativeSimulations(self.plant, self.lanes, self._watched)
        simulations.load(overrides, self._idle)
        return simulations
