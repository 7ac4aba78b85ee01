"""Lowering a model to what MJX runs, and runs quickly. Ids stay the same, and every change is listed."""

import contextlib
import copy
import io
from collections.abc import Collection
from typing import Any

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
from mujoco.batch import Batch

from gkjax.core import Array
from gkjax.core.errors import Unsupported
from gkjax.core.programs import select
from gkjax.core.threads import mjx_workers
from gkjax.sim.engines.devices import Devices, fitting_chunk
from gkjax.sim.engines.native import set_fields
from gkjax.sim.plant import EngineOptions, Inputs, ModelOverrides, Plant, Sensing, State, StepOutput

_MIN_LINE_SEARCH = 2  # MJX pays for every line-search step, and a Newton iteration buys more than several of them
_MJX_INTEGRATORS = ("mjINT_EULER", "mjINT_RK4", "mjINT_IMPLICITFAST")


def _keep_foot_contacts(model: mujoco.MjModel, soles: np.ndarray, floor: np.ndarray) -> list[str]:
    """MJX computes every candidate pair at every step. Explicit <pair> elements stay as they are."""
    colliding = (model.geom_contype | model.geom_conaffinity) != 0
    dropped = np.setdiff1d(np.flatnonzero(colliding), np.concatenate([soles, floor]))
    model.geom_contype[:] = model.geom_conaffinity[:] = 0
    model.geom_contype[soles] = colliding[soles]
    model.geom_conaffinity[floor] = colliding[floor]
    if not colliding.any():
        return []
    return [f"only {len(soles)} foot geoms collide, and only with the floor; {len(dropped)} other geoms do not"]


def set_solver(option: mujoco.MjOption, iterations: int | None) -> list[str]:
    """With no `iterations`, the budget stays as it is."""
    changes = []
    if option.solver == int(mujoco.mjtSolver.mjSOL_PGS):
        option.solver = mujoco.mjtSolver.mjSOL_NEWTON
        changes.append("solver PGS becomes Newton")
    budget = (
        {"iterations": iterations, "ls_iterations": max(_MIN_LINE_SEARCH, 2 * iterations - 4)} if iterations else {}
    )
    for name, limit in (budget | {"noslip_iterations": 0}).items():
        if getattr(option, name) > limit:
            changes.append(f"solver {name} {getattr(option, name)} become {limit}")
            setattr(option, name, limit)
    if (integrator := mujoco.mjtIntegrator(option.integrator).name) not in _MJX_INTEGRATORS:
        option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        changes.append(f"integrator {integrator.removeprefix('mjINT_').lower()} becomes implicitfast")
    if option.enableflags:
        changes.append(f"the optional features in enableflags {option.enableflags} are off")
        option.enableflags = 0
    return changes


def lower(plant: Plant, iterations: int, varied: Collection[str] = ()) -> tuple[mujoco.MjModel, list[str]]:
    """The model for MJX and the changes made. `varied` names the fields that will differ between trials."""
    model = copy.copy(plant.model)
    changes = _keep_foot_contacts(model, *plant.contact_geoms) if plant.contact_geoms else []
    changes += set_solver(model.opt, iterations)
    if "dof_frictionloss" in varied:  # MJX keeps a friction row only where this model has friction
        jointed = model.jnt_type[model.dof_jntid] != int(mujoco.mjtJoint.mjJNT_FREE)
        model.dof_frictionloss[jointed] = 1.0
    return model, [*changes, "float32 in place of float64"]


with contextlib.redirect_stdout(io.StringIO()):  # MJX prints when Warp is absent
    from mujoco import mjx

    from gkjax.sim.private_apis import native_mesh_contacts

_ITERATIONS = 3  # with 2 the G1 walks as far, but veers
_ITERATIONS_WHEN_VARIED = 6  # feet that slip need more, and a probe on the nominal model cannot show it
_ACCELERATOR_LANES = 4096
_COPIES = 6  # of its data that a step holds at once, with room to spare
_NO_FRICTION = 1e-9
_DERIVED = ("body_subtreemass", "body_invweight0", "dof_invweight0", "tendon_invweight0")


def _get(model: Any, name: str) -> Any:
    return getattr(model.opt, name[4:], None) if name.startswith("opt.") else getattr(model, name, None)


def _sense(sensing: Sensing, model: Any, data: Any) -> Array:
    data = mjx.rne_postconstraint(model, data) if "cfrc_ext" in sensing.fields else data
    return sensing.read(
        {name: getattr(data._impl if hasattr(data._impl, name) else data, name) for name in sensing.fields}
    )


class MjxEngine:
    name = "MJX"
    cpu_lanes = 32
    is_pure_jax = True  # so that it can be stored, and several threads or devices may step at once
    skips_finished = False

    def __init__(self, plant: Plant, options: EngineOptions) -> None:
        self.plant, self.device, self.overflowed = plant, jax.local_devices()[0], 0
        on_cpu, local = self.device.platform == "cpu", jax.local_devices()
        room = (mjx_workers(max(options.threads, len(local))) if on_cpu else len(local)) if self.is_pure_jax else 1
        self.devices = Devices(local[: room if options.spread else 1])
        self.workers = min(options.threads, room // len(self.devices.all)) if on_cpu else 1
        lowered, self.changes = self._lower(options)
        try:
            self._model = self._put_model(lowered)
            usual, at_once = (self.cpu_lanes, room) if on_cpu else (_ACCELERATOR_LANES, 1)
            self.lane_bytes = self._lane_bytes(lowered)
            chunk = fitting_chunk(options.chunk, usual, self.lane_bytes, self.device, at_once)
            self._data, self.lanes = self._make_data(lowered, chunk), chunk * len(self.devices.all)
        except (NotImplementedError, ValueError) as error:
            raise Unsupported(f"engine: {self.name} cannot run this scene ({error}); use engine=native") from None
        for name in options.fields:
            if not isinstance(_get(self._model, name), jax.Array):
                raise Unsupported(f"engine: {self.name} cannot vary {name} between trials; use engine=native")
        if len(self.devices.all) > 1:  # a constant that is committed to one device would tie the program to it
            self._model, self._data = jax.tree.map(jnp.asarray, jax.device_get((self._model, self._data)))
        origin = (plant, lowered) if self.is_pure_jax else None
        self.step = self.devices.program(jax.vmap(self._advance), arguments=5, origin=origin)

    def _lower(self, options: EngineOptions) -> tuple[mujoco.MjModel, list[str]]:
        iterations = options.iterations or (_ITERATIONS_WHEN_VARIED if options.fields else _ITERATIONS)
        return lower(self.plant, iterations, options.fields)

    def _put_model(self, model: mujoco.MjModel) -> Any:
        return mjx.put_model(model, impl="jax")

    def _make_data(self, model: mujoco.MjModel, lanes: int) -> Any:
        return mjx.make_data(model, impl="jax")

    def _faults(self, data: Any) -> tuple[Array, Array]:
        """Whether the step was unstable in a way that its numbers hide, and whether a buffer overflowed."""
        return jnp.zeros((), bool), jnp.zeros((), bool)

    def _lane_bytes(self, model: mujoco.MjModel) -> int:
        """More than one simulation takes while it steps."""
        arrays = jax.tree.leaves((self._make_data(model, 1), self.plant.blank_reading(1)))
        return _COPIES * sum(array.nbytes for array in arrays)

    def advance(self, world: ModelOverrides, state: State, inputs: Inputs, live: Array) -> tuple[State, StepOutput]:
        """One control step of one simulation: a pure function that a larger program may vmap and scan."""
        return self._advance(world, state, inputs, live, jnp.zeros((), bool))[:2]

    def _advance(
        self, world: ModelOverrides, state: State, inputs: Inputs, live: Array, overflowed: Array
    ) -> tuple[State, StepOutput, Array]:
        plant, model = self.plant, self._model.tree_replace(dict(world.fields))
        data = self._data.replace(xfrc_applied=jnp.pad(inputs.force, ((0, 0), (0, 3))))

        def substep(carry: tuple[State, Array], index: Array) -> tuple[tuple[State, Array], tuple[StepOutput, Array]]:
            now, ctrl = carry
            if plant.held:
                torque = plant.held.torque(world.gains, inputs.ctrl[index], now.qpos, now.qvel)
                ctrl = jnp.where(index % plant.held.every == 0, torque, ctrl)
            else:
                ctrl = inputs.ctrl[index]
            with jax.default_matmul_precision("highest"), native_mesh_contacts():
                new = mjx.step(model, data.replace(ctrl=data.ctrl.at[plant.controls].set(ctrl), **now._asdict()))
                sensors = _sense(plant.sensing, model, new) if plant.sensing else new.sensordata
            sane = jnp.all(jnp.abs(jnp.concatenate([new.qpos, new.qvel, new.qacc, ctrl])) <= mujoco.mjMAXVAL)
            after = State(*(getattr(new, name) for name in State._fields))
            unstable, full = self._faults(new)
            reading = StepOutput(new.qpos, new.qvel, new.qfrc_actuator, sensors, ~sane | unstable | full)
            return (after, ctrl), (reading, full)

        start = (state._replace(qvel=state.qvel + inputs.kick), inputs.ctrl[0])
        (end, _), (steps, full) = jax.lax.scan(substep, start, jnp.arange(plant.substeps))
        reading = steps._replace(sensors=steps.sensors[-1], diverged=steps.diverged.any())
        return select(live, end, state), reading, overflowed | (live & full.any())

    def complete(self, world: ModelOverrides, count: int) -> ModelOverrides:
        """`world` in float32, with the constants that C MuJoCo derives from its fields."""
        fields = dict(world.fields)
        if not fields.keys().isdisjoint(mujoco.MjModel._setconst_inputs):
            set_fields(batch := Batch(self.plant.model, count, nthread=1), world)
            fields |= {name: batch.expand(name).copy() for name in _DERIVED if _get(self.plant.model, name).size}
        if "dof_frictionloss" in fields:  # MJX reads a friction row with a limit of 0 as having no limit
            fields["dof_frictionloss"] = np.maximum(fields["dof_frictionloss"], _NO_FRICTION)
        return jax.tree.map(lambda x: np.asarray(x, np.float32), ModelOverrides(fields, world.gains))

    def open(self, world: ModelOverrides) -> "MjxSimulations":
        return MjxSimulations(self, self.devices.put(self.complete(world, self.lanes)))


class MjxSimulations:
    def __init__(self, engine: MjxEngine, world: ModelOverrides) -> None:
        self._engine, self._world, model = engine, world, engine.plant.model
        self.watched: dict[str, np.ndarray] = {}
        sizes = (model.nq, model.nv, model.na, model.nv)
        self._state = State(*(np.zeros((engine.lanes, size), np.float32) for size in sizes))
        self._overflowed = engine.devices.put(np.zeros(engine.lanes, bool))

    def place(self, state: State, mask: np.ndarray) -> None:
        mixed = (np.where(mask[:, None], new, old).astype(np.float32) for new, old in zip(state, self._state))
        self._state = self._engine.devices.put(State(*mixed))

    def state(self) -> State:
        return State(*map(np.asarray, self._state))

    def step(self, inputs: Inputs, live: Array) -> StepOutput:
        arguments = (self._world, self._state, inputs, live, self._overflowed)
        self._state, reading, self._overflowed = self._engine.step(*arguments)
        return reading

    def close(self) -> None:
        self._engine.overflowed += int(np.count_nonzero(self._overflowed))
