"""The robot without its constraints: kinematics, inertia, and the forces of motion, springs and actuators.

The functions take their names from MuJoCo's stages. Positions are measured from the base, so that float32 is as precise
far from the origin as near it.
"""

from collections.abc import Mapping
from typing import NamedTuple

import mujoco
import numpy as np

from gkjax.sim.engines.simd import spatial
from gkjax.sim.engines.simd.model import LaneModel, disabled
from gkjax.sim.engines.simd.spatial import Inertia, constant, cross, join, symmetric, zeros
from gkjax.sim.engines.simd.tracing import Number, clip, vector, where

Wrenches = Mapping[int, np.ndarray]  # spatial forces, each under the last degree of freedom that moves its body


class Frame(NamedTuple):
    """A position, and a rotation as a matrix."""

    pos: np.ndarray
    mat: np.ndarray

    def point(self, local: np.ndarray) -> np.ndarray:
        """Return where a point that is fixed in this frame lies."""
        return self.pos + self.mat.dot(local)

    def child(self, pos: np.ndarray, quat: np.ndarray) -> "Frame":
        """Return a frame that is fixed in this one."""
        return Frame(self.point(pos), self.mat.dot(spatial.quat_matrix(quat)))


class Kinematics(NamedTuple):
    """Where the robot's bodies are, and how each degree of freedom moves them."""

    bodies: dict[int, Frame]
    cdof: list[np.ndarray]  # the spatial motion at a unit velocity of each degree of freedom

    def geom(self, model: LaneModel, geom: int) -> Frame:
        """Return a geom's frame."""
        return self.bodies[model.mj.geom_bodyid[geom]].child(model["geom_pos"][geom], model["geom_quat"][geom])


def _through_joint(model: LaneModel, joint: int, frame: Frame, qpos: np.ndarray) -> tuple[Frame, np.ndarray]:
    """Return a frame as a hinge or a slide has moved it, and that joint's spatial axis."""
    address = model.mj.jnt_qposadr[joint]
    moved = qpos[address] - model["qpos0"][address]
    local_axis = model["jnt_axis"][joint]
    axis = frame.mat.dot(local_axis)
    if model.mj.jnt_type[joint] == int(mujoco.mjtJoint.mjJNT_SLIDE):
        return Frame(frame.pos + axis * moved, frame.mat), join(zeros(3), axis)
    anchor = frame.point(model["jnt_pos"][joint])
    mat = frame.mat.dot(spatial.rotation_about(local_axis, moved))
    return Frame(anchor - mat.dot(model["jnt_pos"][joint]), mat), join(axis, cross(anchor, axis))


def kinematics(model: LaneModel, qpos: np.ndarray) -> Kinematics:
    """Place every body of the robot, as `mj_kinematics` and `mj_comPos` do."""
    base = Frame(zeros(3), spatial.quat_matrix(qpos[3:7]))
    bodies = {model.base: base}
    cdof = [join(zeros(3), axis) for axis in constant(np.eye(3))]
    cdof += [join(axis, zeros(3)) for axis in base.mat.T]
    for body in model.bodies[1:]:
        frame = bodies[model.mj.body_parentid[body]].child(model["body_pos"][body], model["body_quat"][body])
        for joint in model.joints(body):
            frame, axis = _through_joint(model, joint, frame, qpos)
            cdof.append(axis)
        bodies[body] = frame
    return Kinematics(bodies, cdof)


class Tree:
    """The robot in one pose, with the passes along its tree that need no mass matrix."""

    def __init__(self, model: LaneModel, qpos: np.ndarray) -> None:
        self.model = model
        self.kinematics = kinematics(model, qpos)
        self._cdof = self.kinematics.cdof
        self._parents: list[int] = model.mj.dof_parentid.tolist()
        self.centres: dict[int, np.ndarray] = {}
        self.inertias: dict[int, Inertia] = {}  # of all the bodies that follow a degree of freedom rigidly
        for body, frame in self.kinematics.bodies.items():
            centre, axes = frame.child(model["body_ipos"][body], model["body_iquat"][body])
            own = Inertia.of(model["body_mass"][body], centre, axes, model["body_inertia"][body])
            dof = model.last_dof(body)
            welded = self.inertias.get(dof)
            self.inertias[dof] = Inertia(*(a + b for a, b in zip(own, welded))) if welded else own
            self.centres[body] = centre

    def motions(self, rates: np.ndarray) -> list[np.ndarray]:
        """Return the spatial motion after each degree of freedom at these joint velocities, as `mj_comVel` does."""
        motions: list[np.ndarray] = []
        for parent, axis, rate in zip(self._parents, self._cdof, rates):
            motions.append((motions[parent] if parent >= 0 else zeros(6)) + axis * rate)
        return motions

    def accelerations(self, qvel: np.ndarray, qacc: np.ndarray) -> list[np.ndarray]:
        """Return the spatial acceleration after each degree of freedom. As in MuJoCo, gravity counts as rising."""
        velocities = self.motions(qvel)
        gravity = zeros(3) if disabled(self.model.mj, "GRAVITY") else self.model["opt.gravity"]
        accelerations: list[np.ndarray] = []
        for dof, (parent, axis) in enumerate(zip(self._parents, self._cdof)):
            total = accelerations[parent] if parent >= 0 else join(zeros(3), -gravity)
            if dof >= 3:
                carrier = velocities[2 if dof < 6 else parent]  # the base's three rotations happen at once
                total = total + spatial.cross_motion(carrier, axis * qvel[dof])
            accelerations.append(total + axis * qacc[dof])
        return accelerations

    def joint_forces(self, wrenches: Wrenches) -> np.ndarray:
        """Return the force on each degree of freedom that spatial forces on the bodies amount to."""
        carried = [wrenches.get(dof, zeros(6)) for dof in range(len(self._parents))]
        forces = zeros(len(carried))
        for dof, parent in reversed(list(enumerate(self._parents))):
            forces[dof] = self._cdof[dof].dot(carried[dof])
            if parent >= 0:
                carried[parent] = carried[parent] + carried[dof]
        return forces

    def rne(self, qvel: np.ndarray, qacc: np.ndarray, applied: np.ndarray) -> np.ndarray:
        """Return the joint forces that `qacc` takes, when the forces `applied` act at the bodies' centres of mass."""
        model = self.model
        velocities = self.motions(qvel)
        accelerations = self.accelerations(qvel, qacc)
        needed = {}
        for dof, inertia in self.inertias.items():
            momentum = inertia.times(velocities[dof])
            needed[dof] = inertia.times(accelerations[dof]) + spatial.cross_force(velocities[dof], momentum)
        for body, centre in self.centres.items():
            force = applied[body]
            if not disabled(model.mj, "GRAVITY"):
                force = force - model["opt.gravity"] * (model["body_mass"][body] * model["body_gravcomp"][body])
            needed[model.last_dof(body)] = needed[model.last_dof(body)] - spatial.wrench_at(centre, force)
        return self.joint_forces(needed)

    def solve(
        self, diagonal: np.ndarray, added: Mapping[int, np.ndarray], forces: np.ndarray, wrenches: Wrenches
    ) -> tuple[np.ndarray, Number]:
        """Solve `H x = g` by Featherstone's articulated-body algorithm, and return `x` and its product with `g`.

        A contact with the ground stiffens one body, and a joint's constraint one diagonal entry. The Hessian of
        MuJoCo's solver is therefore the mass matrix of a heavier robot, and the cost is linear in the joints.

        Args:
            diagonal: What `H` has on its diagonal beyond the bodies' inertia, the armature included.
            added: 6 by 6 matrices that `H` adds to the bodies' inertia, under the same keys as `Wrenches`.
            forces: The part of `g` that acts on the joints.
            wrenches: The part of `g` that acts on the bodies.
        """
        count = len(self._parents)
        inertias = [added.get(dof, constant(np.zeros((6, 6)))) for dof in range(count)]
        carried = [wrenches.get(dof, zeros(6)) for dof in range(count)]
        couplings = [zeros(6)] * count
        solution = zeros(count)
        product: Number = 0.0
        for dof, parent in reversed(list(enumerate(self._parents))):
            inertia = inertias[dof] + self.inertias[dof].matrix() if dof in self.inertias else inertias[dof]
            axis = self._cdof[dof]
            column = inertia.dot(axis)
            inverse = 1 / (diagonal[dof] + axis.dot(column))
            force = forces[dof] + axis.dot(carried[dof])
            couplings[dof] = column * inverse
            solution[dof] = force * inverse
            product = product + force * solution[dof]
            if parent >= 0:
                inertias[parent] = inertias[parent] + _less_outer_product(inertia, couplings[dof], column)
                carried[parent] = carried[parent] + (carried[dof] - couplings[dof] * force)
        motions: list[np.ndarray] = []
        for dof, parent in enumerate(self._parents):
            above = motions[parent] if parent >= 0 else zeros(6)
            solution[dof] = solution[dof] - couplings[dof].dot(above)
            motions.append(above + self._cdof[dof] * solution[dof])
        return solution, product


def _less_outer_product(matrix: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    return symmetric(6, lambda row, column: matrix[row, column] - left[row] * right[column])


def with_actuators(model: LaneModel, name: str) -> np.ndarray:
    """Return each degree of freedom's `armature` or `damping`, with what its actuators add through their gears."""
    total = model[f"dof_{name}"].copy()
    for actuator, joint in enumerate(model.mj.actuator_trnid[:, 0]):
        gear = model["actuator_gear"][actuator, 0]
        total[model.mj.jnt_dofadr[joint]] += model[f"actuator_{name}"][actuator] * gear * gear
    return total


def passive(model: LaneModel, qpos: np.ndarray, qvel: np.ndarray) -> np.ndarray:
    """Return the forces of the joints' springs and dampers, as `mj_passive` does."""
    mj = model.mj
    forces = -with_actuators(model, "damping") * qvel
    for joint in range(1, mj.njnt):
        address = mj.jnt_qposadr[joint]
        forces[mj.jnt_dofadr[joint]] -= model["jnt_stiffness"][joint] * (qpos[address] - model["qpos_spring"][address])
    return forces


class ActuatorForces(NamedTuple):
    """What the actuators do in one step."""

    of_actuators: np.ndarray  # MuJoCo's `actuator_force`
    on_joints: np.ndarray  # MuJoCo's `qfrc_actuator`
    damping: np.ndarray  # how fast that falls as the joint speeds up; it is zero while a limit holds the force


def _limited(force: Number, damping: Number, bounds: np.ndarray) -> tuple[Number, Number]:
    low, high = bounds
    return clip(force, low, high), where((force > low) & (force < high), damping, 0.0)


def actuation(model: LaneModel, qpos: np.ndarray, qvel: np.ndarray, ctrl: np.ndarray) -> ActuatorForces:
    """Return the forces of motors and servos, as `mj_fwdActuation` does."""
    mj = model.mj
    of_actuators = []
    on_joints = zeros(mj.nv)
    dampings = zeros(mj.nv)
    for actuator, joint in enumerate(mj.actuator_trnid[:, 0]):
        dof = mj.jnt_dofadr[joint]
        gear = model["actuator_gear"][actuator, 0]
        control = ctrl[actuator]
        if mj.actuator_ctrllimited[actuator]:
            control = clip(control, *model["actuator_ctrlrange"][actuator])
        bias, by_length, by_velocity = model["actuator_biasprm"][actuator, :3] * float(mj.actuator_biastype[actuator])
        force = model["actuator_gainprm"][actuator, 0] * control + bias
        force = force + by_length * gear * qpos[mj.jnt_qposadr[joint]] + by_velocity * gear * qvel[dof]
        damping = -by_velocity * gear * gear
        if mj.actuator_forcelimited[actuator]:
            force, damping = _limited(force, damping, model["actuator_forcerange"][actuator])
        of_actuators.append(force)
        on_joints[dof] += force * gear
        dampings[dof] += damping
    for joint in np.flatnonzero(mj.jnt_actfrclimited):
        dof = mj.jnt_dofadr[joint]
        on_joints[dof], dampings[dof] = _limited(on_joints[dof], dampings[dof], model["jnt_actfrcrange"][joint])
    return ActuatorForces(vector(of_actuators), on_joints, dampings)
