"""The engine for accelerators: MJX in float32, vmapped over a chunk and scanned over a control step.

The physics is one compiled program, apart from the controller's. It depends on the scene and the drive alone, so every
policy, contract and study shares it, and the slow compilation is paid once.
"""

import contextlib
import io
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco.batch import Batch

from gkjax.core import Array
from gkjax.core.errors import Unsupported
from gkjax.core.programs import Devices, fitting_chunk
from gkjax.core.pytrees import select
from gkjax.core.threads import xla_workers
from gkjax.sim.engines import EngineOptions
from gkjax.sim.engines.lowering import lower, native_mesh_contacts
from gkjax.sim.engines.native import set_fields
from gkjax.sim.plant import Inputs, ModelOverrides, Plant, Sensing, State, StepOutput, read_field
from gkjax.sim.private_apis import changes_constants, mjx_data_field

with contextlib.redirect_stdout(io.StringIO()):  # MJX prints when Warp is absent
    from mujoco import mjx

_ITERATIONS = 3  # with 2 the G1 walks as far, but veers
_ITERATIONS_WHEN_VARIED = 6  # feet that slip need more, and a probe on the nominal model cannot show it
_ACCELERATOR_LANES = 4096
_DATA_COPIES = 6  # how many copies of its data a step holds at once, with room to spare
_NO_FRICTION = 1e-9
_CONSTANTS = ("body_subtreemass", "body_invweight0", "dof_invweight0", "tendon_invweight0")  # set by mj_setConst


def _can_vary(model: Any, name: str) -> bool:
    try:
        return isinstance(read_field(model, name), jax.Array)
    except AttributeError:
        return False


def _sense(sensing: Sensing, model: Any, data: Any) -> Array:
    if "cfrc_ext" in sensing.fields:
        data = mjx.rne_postconstraint(model, data)
    return sensing.read({name: mjx_data_field(data, name) for name in sensing.fields})


class MjxEngine:
    """Steps a lowered copy of the plant with MJX's JAX implementation."""

    title = "MJX"
    cpu_lanes = 32
    is_pure_jax = True  # so that its program can be stored, and several threads or devices may step at once
    skips_finished = False
    code_digest: str | None = None

    def __init__(self, plant: Plant, options: EngineOptions) -> None:
        self.plant = plant
        self.overflowed = 0
        self._threads = options.threads
        usual_chunk, chunks_at_once = self._choose_devices(options)
        lowered, self.changes = self._lower(options)
        try:
            self._model = self._put_model(lowered)
            self.lane_bytes = self._lane_bytes(lowered)
            chunk = fitting_chunk(options.chunk, usual_chunk, self.lane_bytes, self.devices.first, chunks_at_once)
            self._data = self._make_data(lowered, chunk)
        except (NotImplementedError, ValueError) as error:
            raise Unsupported(f"engine: {self.title} cannot run this scene ({error}); use engine=native") from None
        self.lanes = chunk * len(self.devices.all)
        for name in options.fields:
            if not _can_vary(self._model, name):
                raise Unsupported(f"engine: {self.title} cannot vary {name} between trials; use engine=native")
        if len(self.devices.all) > 1:  # a constant that is committed to one device would tie the program to it
            self._model, self._data = jax.tree.map(jnp.asarray, jax.device_get((self._model, self._data)))
        origin = (plant, lowered) if self.is_pure_jax else None
        self.step = self.devices.program(jax.vmap(self._advance), arguments=5, origin=origin)

    def _choose_devices(self, options: EngineOptions) -> tuple[int, int]:
        """Set `devices` and `workers`. Return the usual size of a chunk, and how many share a device's memory."""
        local = jax.local_devices()
        on_cpu = local[0].platform == "cpu"
        programs_at_once = 1
        if self.is_pure_jax:
            programs_at_once = xla_workers(max(options.threads, len(local))) if on_cpu else len(local)
        self.devices = Devices(local[: programs_at_once if options.spread else 1])
        if on_cpu:
            self.workers = min(options.threads, programs_at_once // len(self.devices.all))
            return self.cpu_lanes, programs_at_once
        self.workers = 1
        return min(options.trials or _ACCELERATOR_LANES, _ACCELERATOR_LANES), 1

    def _lower(self, options: EngineOptions) -> tuple[mujoco.MjModel, list[str]]:
        usual = _ITERATIONS_WHEN_VARIED if options.fields else _ITERATIONS
        return lower(self.plant, options.iterations or usual, options.fields)

    def _put_model(self, model: mujoco.MjModel) -> Any:
        return mjx.put_model(model, impl="jax")

    def _make_data(self, model: mujoco.MjModel, lanes: int) -> Any:
        return mjx.make_data(model, impl="jax")

    def _faults(self, data: Any) -> tuple[Array, Array]:
        """Say whether the step was unstable in a way that its numbers hide, and whether a buffer overflowed."""
        return jnp.zeros((), bool), jnp.zeros((), bool)

    def _lane_bytes(self, model: mujoco.MjModel) -> int:
        """Return an upper bound on the memory that one simulation takes while it steps."""
        arrays = jax.tree.leaves((self._make_data(model, 1), self.plant.blank_output(1)))
        return _DATA_COPIES * sum(array.nbytes for array in arrays)

    def advance(self, overrides: ModelOverrides, state: State, inputs: Inputs, live: Array) -> tuple[State, StepOutput]:
        """Take one control step of one simulation. This is a pure function that a larger program may vmap and scan."""
        state, output, _ = self._advance(overrides, state, inputs, live, jnp.zeros((), bool))
        return state, output

    def _advance(
        self, overrides: ModelOverrides, state: State, inputs: Inputs, live: Array, overflowed: Array
    ) -> tuple[State, StepOutput, Array]:
        plant = self.plant
        model = self._model.tree_replace(dict(overrides.fields))
        data = self._data.replace(xfrc_applied=jnp.pad(inputs.force, ((0, 0), (0, 3))))

        def substep(carry: tuple[State, Array], index: Array) -> tuple[tuple[State, Array], tuple[StepOutput, Array]]:
            before, ctrl = carry
            if plant.held:
                torque = plant.held.torque(overrides.gains, inputs.ctrl[index], before.qpos, before.qvel)
                ctrl = jnp.where(index % plant.held.every == 0, torque, ctrl)
            else:
                ctrl = inputs.ctrl[index]
            with jax.default_matmul_precision("highest"), native_mesh_contacts():
                new = mjx.step(model, data.replace(ctrl=data.ctrl.at[plant.controls].set(ctrl), **before._asdict()))
                sensors = _sense(plant.sensing, model, new) if plant.sensing else new.sensordata
            sane = jnp.all(jnp.abs(jnp.concatenate([new.qpos, new.qvel, new.qacc, ctrl])) <= mujoco.mjMAXVAL)
            unstable, full = self._faults(new)
            after = State(*(getattr(new, name) for name in State._fields))
            output = StepOutput(new.qpos, new.qvel, new.qfrc_actuator, sensors, ~sane | unstable | full)
            return (after, ctrl), (output, full)

        kicked = state._replace(qvel=state.qvel + inputs.kick)
        (end, _), (substeps, full) = jax.lax.scan(substep, (kicked, inputs.ctrl[0]), jnp.arange(plant.substeps))
        output = substeps._replace(sensors=substeps.sensors[-1], diverged=substeps.diverged.any())
        return select(live, end, state), output, overflowed | (live & full.any())

    def complete(self, overrides: ModelOverrides, count: int) -> ModelOverrides:
        """Return the overrides in float32, with the constants that C MuJoCo derives from their fields."""
        fields = dict(overrides.fields)
        if changes_constants(fields):
            is_last = [(values == values[-1]).reshape(count, -1).all(axis=1) for values in fields.values()]
            is_copy = np.all(is_last, axis=0)  # the padding repeats one trial
            is_copy[-1] = False
            batch = Batch(self.plant.model, count - int(is_copy.sum()), nthread=self._threads)
            set_fields(batch, ModelOverrides({name: values[~is_copy] for name, values in fields.items()}))
            rows = np.where(is_copy, -1, np.cumsum(~is_copy) - 1)
            for name in _CONSTANTS:
                if read_field(self.plant.model, name).size:
                    fields[name] = batch.expand(name)[rows]
        if "dof_frictionloss" in fields:  # MJX reads a friction row with a limit of 0 as having no limit
            fields["dof_frictionloss"] = np.maximum(fields["dof_frictionloss"], _NO_FRICTION)
        return jax.tree.map(lambda values: np.asarray(values, np.float32), ModelOverrides(fields, overrides.gains))

    def open(self, overrides: ModelOverrides) -> "MjxSimulations":
        """Return a chunk of simulations, each with its own row of `overrides`."""
        return MjxSimulations(self, self.devices.put(self.complete(overrides, self.lanes)))


class MjxSimulations:
    """A chunk of simulations whose state stays on the engine's devices."""

    def __init__(self, engine: MjxEngine, overrides: ModelOverrides) -> None:
        model = engine.plant.model
        self._engine = engine
        self._overrides = overrides
        self.watched: dict[str, np.ndarray] = {}
        sizes = (model.nq, model.nv, model.na, model.nv)
        self._state = State(*(np.zeros((engine.lanes, size), np.float32) for size in sizes))
        self._overflowed = engine.devices.put(np.zeros(engine.lanes, bool))

    def place(self, state: State, mask: np.ndarray) -> None:
        """Restart the simulations in `mask` from `state`."""
        mixed = (np.where(mask[:, None], new, old).astype(np.float32) for new, old in zip(state, self._state))
        self._state = self._engine.devices.put(State(*mixed))

    def state(self) -> State:
        """Return a copy of the state of every simulation."""
        return State(*map(np.asarray, self._state))

    def step(self, inputs: Inputs, live: Array) -> StepOutput:
        """Advance the `live` simulations by a control step."""
        arguments = (self._overrides, self._state, inputs, live, self._overflowed)
        self._state, output, self._overflowed = self._engine.step(*arguments)
        return output

    def close(self) -> None:
        """Add this chunk's overflows to the engine's count."""
        self._engine.overflowed += int(np.count_nonzero(self._overflowed))
