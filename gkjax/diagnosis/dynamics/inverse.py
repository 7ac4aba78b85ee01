"""Discrete inverse dynamics of recorded steps on one model, with the trace's step and the contract's drive."""

from collections.abc import Iterator
from functools import cached_property

import mujoco
import numpy as np

from gkjax.contract import DEFAULT_DRIVE, Contract
from gkjax.core import names
from gkjax.diagnosis.dynamics.steps import NEIGHBOURS, Steps
from gkjax.sim.actuators import scene_limits
from gkjax.sim.drives import actuate_robot
from gkjax.sim.robot import Robot, ancestors

_NEAR_GROUND = 0.01  # of the standing height
_NEAR_LIMIT = 0.95  # of the torque limit
_SLIDE = int(mujoco.mjtJoint.mjJNT_SLIDE)
_AFTER_VELOCITY = int(mujoco.mjtStage.mjSTAGE_VEL)


def pushed_body(robot: Robot, name: str) -> int:
    """The trunk stands in for a body that this model lacks."""
    found = names.find(name, robot.scene.names("body"))
    return robot.trunk if found is None else found


class Playback:
    """`steps` in a model's own coordinates. Joints that the trace does not list rest at their reference."""

    def __init__(self, robot: Robot, contract: Contract, steps: Steps, limits: np.ndarray | None = None) -> None:
        self.robot, self.steps, self.geoms = robot, steps, robot.colliders
        step, rows = steps.timestep, steps.rows
        period = step * (int(steps.physics.substep.max()) + 1)
        held = max(step, contract.sim_dt or step)
        rig = actuate_robot(robot, contract.drive or DEFAULT_DRIVE, period, sim_dt=held, timestep=step, limits=limits)
        self.model, self._controls = rig.plant.model, rig.plant.controls
        gains = np.array([contract.kp, contract.kd])
        for name, values in rig.overrides({}, gains[None]).fields.items():
            getattr(self.model, name)[:] = values[0]
        if self.model.opt.integrator == int(mujoco.mjtIntegrator.mjINT_RK4):  # it has no discrete inverse
            self.model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
        self.model.opt.enableflags |= int(mujoco.mjtEnableBit.mjENBL_INVDISCRETE)

        self.qpos, self.qvel = self._state(rows)
        self.qacc = (self._state(rows + 1)[1] - self.qvel) / step
        every = rig.plant.held.every if rig.plant.held else 1
        qpos, qvel = self._state(np.maximum(rows - steps.physics.substep[rows] % every, 0))
        demand = gains[0] * (steps.target - qpos[:, robot.qpos_index]) - gains[1] * qvel[:, robot.dof_index]
        self._ctrl = demand if rig.plant.held else steps.target
        low, high = _NEAR_LIMIT * (scene_limits(robot)[0] if limits is None else limits).T
        stated = _NEAR_LIMIT * np.array(contract.effort_limit or np.inf)
        self.saturated = (demand < low) | (demand > high) | (np.abs(demand) > stated)  # (rows, joints)

    @cached_property
    def _listed(self) -> tuple[list[int], list[int]]:
        """The trace's joints that the model has, and their ids."""
        known = self.robot.scene.names("joint")
        found = {column: names.find(name, known) for column, name in enumerate(self.steps.joints)}
        single = {c: j for c, j in found.items() if j is not None and self.model.jnt_type[j] >= _SLIDE}
        return list(single), list(single.values())

    def _state(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        model, robot, (columns, joints) = self.model, self.robot, self._listed
        position, velocity = self.steps.physics.qpos[rows], self.steps.physics.qvel[rows]
        qpos, qvel = np.tile(model.qpos0, (len(rows), 1)), np.zeros((len(rows), model.nv))
        qpos[:, robot.base_qpos : robot.base_qpos + 7] = position[:, :7]
        qvel[:, robot.base_dof : robot.base_dof + 6] = velocity[:, :6]
        qpos[:, model.jnt_qposadr[joints]] = position[:, 7:][:, columns]
        qvel[:, model.jnt_dofadr[joints]] = velocity[:, 6:][:, columns]
        return qpos, qvel

    @cached_property
    def moves(self) -> np.ndarray:
        """`(bodies, nv)`: whether the degree of freedom moves the body."""
        model = self.model
        return np.array([np.isin(model.dof_bodyid, ancestors(model, body)) for body in range(model.nbody)])

    @cached_property
    def grounded(self) -> np.ndarray:
        """`(rows, geoms)`: whether the geom's box is near the ground on the row or beside it."""
        model, data, geoms = self.model, mujoco.MjData(self.model), self.geoms
        rows = self.steps.rows[:, None] + (-NEIGHBOURS, 0, NEIGHBOURS)
        needed, where = np.unique(rows, return_inverse=True)
        height, up = np.zeros((len(needed), model.ngeom)), np.zeros((len(needed), model.ngeom, 3))
        qpos, own_height, own_up = data.qpos, data.geom_xpos[:, 2], data.geom_xmat[:, 6:]
        for i, qpos[:] in enumerate(self._state(needed)[0]):
            mujoco.mj_kinematics(model, data)
            height[i], up[i] = own_height, own_up
        up, box = up[:, geoms], model.geom_aabb[geoms]
        lowest = height[:, geoms] + (up * box[:, :3] - np.abs(up) * box[:, 3:]).sum(axis=2)
        near = np.asarray(lowest < self.robot.start_ground_height + _NEAR_GROUND * self.robot.standing_height)
        return np.asarray(near[where.reshape(rows.shape)].any(axis=1))

    def residuals(self, model: mujoco.MjModel) -> Iterator[tuple[mujoco.MjData, np.ndarray]]:
        """For each row, `model`'s data and the force `(nv,)` that it needs beyond the drive and the pushes."""
        data, zero = mujoco.MjData(model), np.zeros(3)
        pushes = [
            (pushed_body(self.robot, name), force, np.asarray(force.any(axis=1))) for name, force in self.steps.pushes
        ]
        qpos, qvel, qacc, ctrl = data.qpos, data.qvel, data.qacc, data.ctrl
        needed, driven = data.qfrc_inverse, data.qfrc_actuator
        for row in range(len(self.qpos)):
            qpos[:], qvel[:], ctrl[self._controls] = self.qpos[row], self.qvel[row], self._ctrl[row]
            mujoco.mj_invPosition(model, data)
            mujoco.mj_invVelocity(model, data)
            mujoco.mj_fwdActuation(model, data)  # an implicit step depends on whether the drive is at its limit
            qacc[:] = self.qacc[row]
            mujoco.mj_inverseSkip(model, data, _AFTER_VELOCITY, 1)
            residual = needed - driven
            for body, force, active in pushes:
                if active[row]:
                    mujoco.mj_applyFT(model, data, -force[row], zero, data.xipos[body], body, residual)
            yield data, residual

    def measure(self) -> tuple[np.ndarray, np.ndarray]:
        """The residual at the root and then at the joints `(rows, 6 + joints)`, and the clean `(rows, joints)`."""
        model, robot = self.model, self.robot
        residual, touched = np.zeros_like(self.qvel), np.zeros((len(self.qvel), model.ngeom), bool)
        for row, (data, residual[row]) in enumerate(self.residuals(model)):
            touched[row, data.contact.geom] = True
        touched[:, self.geoms] |= self.grounded
        loaded = touched @ self.moves[model.geom_bodyid][:, robot.dof_index]
        return residual[:, np.r_[robot.base_dof + np.arange(6), robot.dof_index]], ~loaded & ~self.saturated
