"""The SIMD engine: MuJoCo's step, compiled for one model, with one simulation in each lane of the CPU's vectors.

The kernel has the contacts of the soles with the ground, and those of the shins and thighs with boxes. A control step
that begins or ends with any other contact, or whose numbers are not finite, is taken again by C MuJoCo for
that one simulation.
"""

from collections.abc import Mapping

import numpy as np

from gkjax.core import Array
from gkjax.core.programs import Devices
from gkjax.sim.engines import EngineOptions
from gkjax.sim.engines.native import LANES, NativeSimulations
from gkjax.sim.engines.simd.collision import find_floor
from gkjax.sim.engines.simd.kernel import BoundKernel, Kernel
from gkjax.sim.engines.simd.model import ALWAYS_GIVEN, DERIVED, check_model, model_digest, refusal
from gkjax.sim.engines.simd.sensors import check_sensors
from gkjax.sim.engines.simd.step import Ending, trace_control_step
from gkjax.sim.engines.simd.watch import Watch, check_usual_pose, trace_watch
from gkjax.sim.plant import Inputs, ModelOverrides, Plant, State, StepOutput, read_field

_SOUND_MAGNITUDE = 1e9  # MuJoCo calls a step unstable where one number passes 1e10
_ON_A_FLOOR = ("a contact other than a sole's with the floor counts only in control steps that begin or end with it",)
_ON_TERRAIN = (
    "a sole has its two deepest contacts with the ground, and a shin, a thigh or a chin its deepest with a box",
    "any other contact counts only in control steps that begin or end with it",
)


class SimdSimulations:
    """A chunk of simulations. Their state lives in C MuJoCo's arrays, so that either may take a lane's next step."""

    watched: Mapping[str, Array] = {}

    def __init__(self, engine: "SimdEngine") -> None:
        plant = engine.plant
        model = plant.model
        lanes = engine.lanes
        self._plant = plant
        self._native = NativeSimulations(plant, lanes, frozenset())
        self._state = self._native.current
        self._output = plant.blank_output(lanes)
        self._inputs = Inputs(
            ctrl=np.zeros((lanes, plant.substeps, len(plant.controls)), np.float32),
            force=np.zeros((lanes, model.nbody, 3), np.float32),
            kick=np.zeros((lanes, model.nv), np.float32),
        )
        self.ending = np.zeros((lanes, Ending.QACC.start + model.nv), np.float32)
        results = dict(zip(("qpos_after", "qvel_after", "effort", "sensors"), self._output), ending=self.ending)
        self._watch = Watch(plant, engine.floor, engine.watch_kernel, lanes)
        self._nearby = self._watch.nearby
        given = self._state._asdict() | self._inputs._asdict() | (self._nearby.arrays if self._nearby else {})
        self._kernel = BoundKernel(engine.kernel, lanes, given | results)
        self._touching = np.zeros(lanes, bool)  # whether the present pose has a contact that the kernel lacks
        self._idle: list[SimdSimulations] = []
        self.native_steps = 0  # control steps of single simulations that C MuJoCo has taken

    def load(self, overrides: ModelOverrides, idle: list["SimdSimulations"]) -> None:
        """Take on the overrides of a new chunk. `idle` is the list to join when closed."""
        plant = self._plant
        self._idle = idle
        self._native.load(overrides, [])
        if self._nearby:
            self._nearby.load(overrides.fields)
        given = {
            **overrides.fields,
            "gains": overrides.gains,
            "substeps": np.array([plant.substeps]),
            "hold": np.array([plant.held.every if plant.held else 1]),
        }

        def values_of(name: str) -> np.ndarray:
            if name in DERIVED:
                return self._native.field(name)
            return np.asarray(given[name]) if name in given else np.array([read_field(plant.model, name)])

        self._kernel.set_parameters(values_of)

    def close(self) -> None:
        """Join the engine's idle simulations."""
        self._idle.append(self)
        self._idle = []

    def place(self, state: State, mask: np.ndarray) -> None:
        """Restart the simulations in `mask` from `state`."""
        self._native.place(state, mask)
        lanes = np.flatnonzero(mask)
        self._touching[lanes] = self._watch.needs_mujoco(lanes, self._state.qpos)

    def state(self) -> State:
        """Return a copy of the state of every simulation."""
        return self._native.state()

    def step(self, inputs: Inputs, live: Array) -> StepOutput:
        """Advance the `live` simulations by a control step."""
        used = int(np.flatnonzero(live).max(initial=-1)) + 1  # a small batch fills only the first lanes
        for own, given in zip(self._inputs, inputs):
            own[:used] = np.asarray(given)[:used]
        output = self._output
        lanes = np.flatnonzero(live & ~self._touching)
        if self._nearby:
            self._nearby.move(lanes, self._state.qpos)
            self._nearby.lay_patches(lanes, self._state.qpos)
        self._kernel(lanes)
        sound = self.ending[lanes, Ending.MAGNITUDE] < _SOUND_MAGNITUDE
        kept = lanes[sound & ~self._watch.needs_mujoco(lanes, output.qpos[:, -1])]
        self._keep(kept)
        output.diverged[:] = False
        left = np.array(live)
        left[kept] = False
        if left.any():
            self._step_natively(left)
        return output

    def _keep(self, lanes: np.ndarray) -> None:
        """Make the kernel's results the state of these lanes. The base's x and y add up in float64."""
        state = self._state
        ending = self.ending[lanes]
        state.qpos[lanes, :2] += ending[:, Ending.TRAVEL]
        state.qpos[lanes, 2:] = self._output.qpos[lanes, -1, 2:]
        state.qvel[lanes] = self._output.qvel[lanes, -1]
        state.qacc_warmstart[lanes] = ending[:, Ending.QACC]

    def _step_natively(self, mask: np.ndarray) -> None:
        lanes = np.flatnonzero(mask)
        for own, exact in zip(self._output, self._native.step(self._inputs, mask)):
            own[lanes] = exact[lanes]
        self._touching[lanes] = self._watch.needs_mujoco(lanes, self._state.qpos)
        self.native_steps += len(lanes)


class SimdEngine:
    """Steps a legged robot. All the overrides that it is given must name the same fields."""

    skips_finished = True

    def __init__(self, plant: Plant, options: EngineOptions) -> None:
        if options.watched:
            raise refusal(f"a request for MuJoCo's {min(options.watched)}")
        fields = (options.fields | plant.gain_fields) - plant.ground_fields
        check_model(plant, fields)
        assert plant.contact_geoms
        soles = plant.contact_geoms[0]
        floor = find_floor(plant)
        check_sensors(plant.model, soles)
        check_usual_pose(plant, floor)
        self.plant = plant
        self.floor = floor
        self._fields = fields | ALWAYS_GIVEN | plant.ground_fields
        self.lanes = options.chunk or LANES
        self.workers = options.threads
        self.devices = Devices.cpu()
        self.overflowed = 0
        self.changes = [*(_ON_TERRAIN if floor.terrain else _ON_A_FLOOR), "float32 in place of float64"]
        self._idle: list[SimdSimulations] = []
        wheels = plant.held and plant.held.wheels.tolist()
        stepping = ["step", model_digest(plant.model), soles.tolist(), plant.controls.tolist(), wheels, floor]
        usual = None if plant.usual_qpos is None else plant.usual_qpos[7:].tolist()
        watching = ["watch", model_digest(plant.model, geometry_only=True), soles.tolist(), usual, floor]
        self.kernel = Kernel.of([*stepping, sorted(fields)], lambda: trace_control_step(plant, fields, floor))
        self.watch_kernel = Kernel.of(watching, lambda: trace_watch(plant, floor))
        self.code_digest: str | None = self.kernel.digest + self.watch_kernel.digest

    def open(self, overrides: ModelOverrides) -> SimdSimulations:
        """Return a chunk of simulations, each with its own row of `overrides`."""
        assert self._fields.issuperset(overrides.fields), "the kernel holds one of these fields as a constant"
        try:
            simulations = self._idle.pop()
        except IndexError:
            simulations = SimdSimulations(self)
        simulations.load(overrides, self._idle)
        return simulations
