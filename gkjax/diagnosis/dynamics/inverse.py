"""The discrete inverse dynamics of recorded steps on one model, with the trace's step and the contract's drive."""

from collections.abc import Iterator
from functools import cached_property

import mujoco
import numpy as np

from gkjax.contract import DEFAULT_DRIVE, Contract
from gkjax.core import names
from gkjax.diagnosis.dynamics.steps import NEIGHBOURS, PhysicsSteps
from gkjax.sim.actuators import scene_limits
from gkjax.sim.drives import actuate_robot
from gkjax.sim.robot import Robot, ancestors

_NEAR_GROUND = 0.01  # of the standing height
_NEAR_LIMIT = 0.95  # of the torque limit
_ONE_DOF_JOINTS = (int(mujoco.mjtJoint.mjJNT_SLIDE), int(mujoco.mjtJoint.mjJNT_HINGE))
_AFTER_VELOCITY = int(mujoco.mjtStage.mjSTAGE_VEL)


class InverseDynamics:
    """A trace's judged steps in one model's coordinates, and the forces that the model needs to follow them.

    Joints of the model that the trace does not list rest at their reference position.

    Args:
        robot: The robot in the model.
        contract: Gives the drive and its gains.
        steps: The recorded steps.
        limits: Torque limits `(joints, 2)` that replace the scene's.

    Attributes:
        model: The scene's model with the contract's drive and the trace's step.
        qpos: The model's position before each judged step.
        qvel: Its velocity before each judged step.
        qacc: Its acceleration during each judged step.
        saturated: Whether each of the robot's joints is near its torque limit on each judged step.
    """

    def __init__(self, robot: Robot, contract: Contract, steps: PhysicsSteps, limits: np.ndarray | None = None) -> None:
        self.robot = robot
        self.steps = steps
        timestep = steps.timestep
        actuated = actuate_robot(
            robot,
            contract.drive or DEFAULT_DRIVE,
            timestep * (int(steps.substep.max()) + 1),
            sim_dt=max(timestep, contract.sim_dt or timestep),
            timestep=timestep,
            limits=limits,
        )
        plant = actuated.plant
        self.model = plant.model
        gains = np.array([contract.kp, contract.kd])
        for field, values in actuated.overrides({}, gains[None]).fields.items():
            getattr(self.model, field)[:] = values[0]
        if self.model.opt.integrator == int(mujoco.mjtIntegrator.mjINT_RK4):  # it has no discrete inverse
            self.model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
        self.model.opt.enableflags |= int(mujoco.mjtEnableBit.mjENBL_INVDISCRETE)

        self.qpos, self.qvel = self._state(steps.judged)
        _, next_qvel = self._state(steps.judged + 1)
        self.qacc = (next_qvel - self.qvel) / timestep

        # A drive that holds its torque for several steps computed it from the state at the first of them.
        steps_held = plant.held.every if plant.held else 1
        qpos, qvel = self._state(np.maximum(steps.judged - steps.substep[steps.judged] % steps_held, 0))
        kp, kd = gains
        demand = kp * (steps.target - qpos[:, robot.qpos_index]) - kd * qvel[:, robot.dof_index]
        self._controls = plant.controls
        self._ctrl = demand if plant.held else steps.target

        low, high = _NEAR_LIMIT * (scene_limits(robot)[0] if limits is None else limits).T
        contract_limit = _NEAR_LIMIT * np.array(contract.effort_limit or np.inf)
        self.saturated = (demand < low) | (demand > high) | (np.abs(demand) > contract_limit)

    @cached_property
    def moves_body(self) -> np.ndarray:
        """Whether each degree of freedom moves each body, as `(bodies, nv)`."""
        model = self.model
        return np.array([np.isin(model.dof_bodyid, ancestors(model, body)) for body in range(model.nbody)])

    @cached_property
    def near_ground(self) -> np.ndarray:
        """Whether the bounding box of each of the robot's colliders is near the ground, on or beside each step."""
        model = self.model
        geoms = self.robot.colliders
        with_neighbours = self.steps.judged[:, None] + (-NEIGHBOURS, 0, NEIGHBOURS)
        needed, place_in_needed = np.unique(with_neighbours, return_inverse=True)

        data = mujoco.MjData(model)
        qpos = data.qpos
        geom_xpos = data.geom_xpos
        geom_up = data.geom_xmat[:, 6:]  # the world's z axis in each geom's frame
        position = np.zeros((len(needed), model.ngeom, 3))
        up = np.zeros((len(needed), model.ngeom, 3))
        for index, pose in enumerate(self._state(needed)[0]):
            qpos[:] = pose
            mujoco.mj_kinematics(model, data)
            position[index] = geom_xpos
            up[index] = geom_up
        position = position[:, geoms]
        up = up[:, geoms]

        box_centre = model.geom_aabb[geoms, :3]
        box_half_size = model.geom_aabb[geoms, 3:]
        lowest = position[..., 2] + (up * box_centre - np.abs(up) * box_half_size).sum(axis=2)
        near = np.asarray(lowest < self.robot.ground.height(position) + _NEAR_GROUND * self.robot.standing_height)
        return np.asarray(near[place_in_needed.reshape(with_neighbours.shape)].any(axis=1))

    def residuals(self, model: mujoco.MjModel) -> Iterator[tuple[mujoco.MjData, np.ndarray]]:
        """Go through the judged steps on `model`, which is `self.model` or a copy with other options.

        Yields:
            The model's data at the step, which is reused for the next one, and the generalised force `(nv,)` that
            the step needs beyond the drive and the pushes.
        """
        data = mujoco.MjData(model)
        no_torque = np.zeros(3)
        pushes = [
            (self._pushed_body(name), force, np.asarray(force.any(axis=1))) for name, force in self.steps.pushes.items()
        ]
        # Each look-up of a field builds a new view, so they are taken once.
        qpos = data.qpos
        qvel = data.qvel
        qacc = data.qacc
        ctrl = data.ctrl
        needed_force = data.qfrc_inverse
        drive_force = data.qfrc_actuator
        for step in range(len(self.qpos)):
            qpos[:] = self.qpos[step]
            qvel[:] = self.qvel[step]
            ctrl[self._controls] = self._ctrl[step]
            mujoco.mj_invPosition(model, data)
            mujoco.mj_invVelocity(model, data)
            mujoco.mj_fwdActuation(model, data)  # an implicit step depends on whether the drive is at its limit
            qacc[:] = self.qacc[step]
            mujoco.mj_inverseSkip(model, data, _AFTER_VELOCITY, 1)
            residual = needed_force - drive_force
            for body, force, active in pushes:
                if active[step]:
                    mujoco.mj_applyFT(model, data, -force[step], no_torque, data.xipos[body], body, residual)
            yield data, residual

    def measure(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the residual on each judged step, and whether each joint is clean on it.

        The residual is `(steps, 6 + joints)`, with the root's force and torque first. A joint is clean if it is
        below its torque limit, and nothing that it moves touches anything or is near the ground.
        """
        model = self.model
        robot = self.robot
        residuals = np.zeros_like(self.qvel)
        touching = np.zeros((len(self.qvel), model.ngeom), bool)
        for step, (data, residual) in enumerate(self.residuals(model)):
            residuals[step] = residual
            touching[step, data.contact.geom] = True
        touching[:, robot.colliders] |= self.near_ground
        loaded = touching @ self.moves_body[model.geom_bodyid][:, robot.dof_index]
        dofs = np.concatenate([robot.base_dof + np.arange(6), robot.dof_index])
        return residuals[:, dofs], ~loaded & ~self.saturated

    def _pushed_body(self, name: str) -> int:
        """Return a body's id. The trunk stands in for a body that this model lacks."""
        body = names.find(name, self.robot.scene.names("body"))
        return self.robot.trunk if body is None else body

    @cached_property
    def _joint_ids(self) -> dict[int, int]:
        """The model's id for each of the trace's joints that it has, by the joint's place in the trace."""
        known = self.robot.scene.names("joint")
        ids = {}
        for column, name in enumerate(self.steps.joints):
            joint = names.find(name, known)
            if joint is not None and self.model.jnt_type[joint] in _ONE_DOF_JOINTS:
                ids[column] = joint
        return ids

    def _state(self, steps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the model's `qpos` and `qvel` before each of these recorded steps."""
        model = self.model
        robot = self.robot
        columns = list(self._joint_ids)
        joints = list(self._joint_ids.values())
        recorded_qpos = self.steps.qpos[steps]
        recorded_qvel = self.steps.qvel[steps]

        qpos = np.tile(model.qpos0, (len(steps), 1))
        qpos[:, robot.base_qpos : robot.base_qpos + 7] = recorded_qpos[:, :7]
        qpos[:, model.jnt_qposadr[joints]] = recorded_qpos[:, 7:][:, columns]
        qvel = np.zeros((len(steps), model.nv))
        qvel[:, robot.base_dof : robot.base_dof + 6] = recorded_qvel[:, :6]
        qvel[:, model.jnt_dofadr[joints]] = recorded_qvel[:, 6:][:, columns]
        return qpos, qvel
