"""One control step as a kernel: MuJoCo's `mj_step` in a loop, with the drive, the pushes and the record of each step.

The kernel reads `qpos`, `qvel` and `qacc_warmstart` of a `State`, and `ctrl`, `force` and `kick` of `Inputs`.
On uneven ground it also reads the arrays of `Nearby`.
It fills `qpos_after`, `qvel_after`, `effort` and `sensors` of a `StepOutput`, and `ending`, whose columns are `Ending`.
"""

from typing import Any

import mujoco
import numpy as np

from gkjax.sim.engines.simd import constraint, smooth, spatial
from gkjax.sim.engines.simd.collision import Floor, collision
from gkjax.sim.engines.simd.model import LaneModel, disabled
from gkjax.sim.engines.simd.sensors import Sensed, sensordata
from gkjax.sim.engines.simd.smooth import Tree
from gkjax.sim.engines.simd.solver import MOST_ITERATIONS, Solution, Solver
from gkjax.sim.engines.simd.terrain import TerrainCollision
from gkjax.sim.engines.simd.tracing import KernelTrace, Mask, Number, is_zero, sqrt, vector, where
from gkjax.sim.plant import Plant

# A scene that allows no more iterations than this was tuned with an unfinished solver, so its steps are copied closely.
_TIGHT_BUDGET = 5


class Ending:
    """The columns of the array `ending`."""

    TRAVEL = slice(0, 2)  # how far the base moved in x and y
    MAGNITUDE = 2  # the sum of the sizes of all controls and accelerations, which is not finite if one of them was not
    QACC = slice(3, None)


def _solve(tree: Tree, solver: Solver, warm: np.ndarray, unbalanced: np.ndarray) -> Solution:
    budget = int(tree.model.mj.opt.iterations)
    if budget <= _TIGHT_BUDGET:
        return solver.solve(*solver.better_start(warm, unbalanced), budget)
    converged = solver.solve(warm, unbalanced, MOST_ITERATIONS)
    return converged._replace(unbalanced=spatial.zeros(len(warm)))


def _implicit(tree: Tree, solution: Solution, actuator_damping: np.ndarray) -> np.ndarray:
    """Return the acceleration that is integrated, with the damping taken at the end of the step."""
    model = tree.model
    damping = smooth.with_actuators(model, "damping")
    if model.mj.opt.integrator == int(mujoco.mjtIntegrator.mjINT_IMPLICITFAST):
        damping = damping + actuator_damping
    elif disabled(model.mj, "EULERDAMP") or all(map(is_zero, damping)):
        return solution.qacc
    damping = damping * model["opt.timestep"]
    diagonal = smooth.with_actuators(model, "armature") + damping
    return solution.qacc + tree.solve(diagonal, {}, solution.unbalanced - damping * solution.qacc, {})[0]


def _integrate_position(qpos: np.ndarray, qvel: np.ndarray, timestep: Number) -> np.ndarray:
    """Move the robot at its new velocity, as `mj_integratePos` does."""
    turn = qvel[3:6] * timestep
    angle = sqrt(turn.dot(turn) + spatial.TINY)
    sine, cosine = spatial.half_angle(angle)
    quat = spatial.normalized(spatial.quat_product(qpos[3:7], vector([cosine, *(turn * (sine / angle))])))
    return np.concatenate([qpos[:3] + qvel[:3] * timestep, quat, qpos[7:] + qvel[6:] * timestep])


class _ControlStep:
    """Records the kernel. While it runs, the base's x and y count from where the control step began."""

    def __init__(self, plant: Plant, varied: frozenset[str], floor: Floor) -> None:
        assert plant.contact_geoms
        self.trace = KernelTrace()
        self._plant = plant
        self._soles = plant.contact_geoms[0]
        self._floor = floor
        self._model = LaneModel(plant.model, varied, self.trace)
        mj = plant.model
        self._force = self.trace.read("force", 3 * mj.nbody).reshape(-1, 3)
        qpos = self.trace.read("qpos", mj.nq, double=True)
        self._origin = vector([*qpos[:2], *spatial.zeros(mj.nq - 2)])
        qvel = self.trace.read("qvel", mj.nv, double=True) + self.trace.read("kick", mj.nv)
        warm = self.trace.read("qacc_warmstart", mj.nv, double=True)
        start = vector([0.0, 0.0, *qpos[2:3], *spatial.normalized(qpos[3:7]), *qpos[7:]])
        self._terrain = None
        if floor.terrain:
            posed = smooth.kinematics(self._model, start)
            self._terrain = TerrainCollision(self._model, floor.terrain, self._soles, posed, start[2])
        torque = spatial.zeros(len(plant.controls) if plant.held else 1)
        qpos, _, qacc, _, _, _, magnitude = self.trace.repeat(self._substep, start, qvel, warm, torque, 0.0, 0.0, 0.0)
        self.trace.write("ending", [*qpos[:2], magnitude, *qacc])

    def _held_torque(self, target: np.ndarray, qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
        assert self._plant.held
        gains = vector(self.trace.parameter("gains", index) for index in range(2 * len(target)))
        return self._plant.held.torque(gains.reshape(2, -1), target, qpos, qvel)

    def _step(self, qpos: np.ndarray, qvel: np.ndarray, warm: np.ndarray, ctrl: np.ndarray) -> tuple[Any, ...]:
        """Take one physics step, and return what its sensors may read, its solution and the new velocity."""
        model = self._model
        tree = Tree(model, qpos)
        actuators = smooth.actuation(model, qpos, qvel, ctrl)
        needed = tree.rne(qvel, warm, self._force) + smooth.with_actuators(model, "armature") * warm
        unbalanced = smooth.passive(model, qpos, qvel) + actuators.on_joints - needed
        if self._terrain:
            contacts = self._terrain.contacts(tree.kinematics, qpos)
        else:
            contacts = collision(model, tree.kinematics, qpos[2] - self._floor.height, self._floor.geom, self._soles)
        velocities = tree.motions(qvel)
        constraints = [
            *constraint.dry_friction(model, qvel),
            *constraint.joint_limits(model, qpos, qvel),
            *(constraint.contact_constraint(model, contact, velocities) for contact in contacts),
        ]
        solution = _solve(tree, Solver(tree, constraints), warm, unbalanced)
        sensed = Sensed(tree, (self._origin + qpos)[:3], qpos, qvel, solution.qacc, actuators, contacts)
        return sensed, solution, qvel + _implicit(tree, solution, actuators.damping) * model["opt.timestep"]

    def _substep(self, *carried: Any) -> tuple[list[Any], Mask]:
        qpos, qvel, warm, torque, substep, next_update, magnitude = carried
        plant = self._plant
        trace = self.trace
        target = trace.read("ctrl", len(plant.controls), substep)
        ctrl = spatial.zeros(plant.model.nu)
        ctrl[plant.controls] = target
        if plant.held:
            holding = substep < next_update
            torque = vector(where(holding, *pair) for pair in zip(torque, self._held_torque(target, qpos, qvel)))
            next_update = where(holding, next_update, next_update + trace.parameter("hold", 0))
            ctrl[plant.controls] = torque
        sensed, solution, qvel = self._step(qpos, qvel, warm, ctrl)
        qpos = _integrate_position(qpos, qvel, self._model["opt.timestep"])
        magnitude = magnitude + np.abs(ctrl).sum() + np.abs(solution.qacc).sum()
        trace.write("qpos_after", self._origin + qpos, substep)
        trace.write("qvel_after", qvel, substep)
        trace.write("effort", sensed.actuators.on_joints, substep)
        trace.write("sensors", sensordata(sensed))
        counts = [substep + 1, next_update, magnitude]
        return [qpos, qvel, solution.qacc, torque, *counts], substep + 1 < trace.parameter("substeps", 0)


def trace_control_step(plant: Plant, varied: frozenset[str], floor: Floor) -> KernelTrace:
    """Record a plant's control step, in which the model fields `varied` differ from lane to lane.

    Beside the model's fields, its parameters are `substeps`, and for a held PD law `hold` and `gains`.
    """
    return _ControlStep(plant, varied, floor).trace
