"""The equations of motion, written as linear in the parameters, with every unknown force projected out.

Contact forces are unknown, and so is the torque of a joint that is stuck, saturated or at the end of its range.
Each step's equations are therefore projected onto the motions on which none of those forces does work. What remains
does not depend on any contact model, so it also holds for a trace from another simulator.

Spatial vectors are (angular, linear), about the centre of mass of the whole robot, as in MuJoCo.
"""

import copy
from typing import NamedTuple

import mujoco
import numpy as np

from gkjax.core import rotations
from gkjax.diagnosis.dynamics.inverse import InverseDynamics
from gkjax.sim.ground import Ground

# Each parameter of a joint, and the field of the model that holds it.
JOINT_PARAMETERS = {"armature": "dof_armature", "damping": "dof_damping", "friction": "dof_frictionloss"}
_MIN_SLIDING_SPEED = 0.05  # rad/s; dry friction is known only above it
_FRICTION_LAG_S = 0.01  # MuJoCo's soft friction opposes the velocity about this far ahead
_NEAR_STOP_RAD = 0.02
_SLOPE_STEP_M = 1e-3
_NO_WORK = 1e-9  # an eigenvalue below this belongs to a motion on which no unknown force does work


class MotionEquations(NamedTuple):
    """A linear system: `residual = columns @ excess`, where the excess is the model's parameter less the trace's.

    Attributes:
        residual: The force that is left in each equation.
        always_fitted: The columns of each of `JOINT_PARAMETERS` for each joint, then three of the trunk's first moment.
        masses: The column of a point mass at the centre of each of the robot's bodies.
        step: The judged step that each equation comes from.
    """

    residual: np.ndarray
    always_fitted: np.ndarray
    masses: np.ndarray
    step: np.ndarray


class _Kinematics(NamedTuple):
    """The fields of `mjData` that have these names, each with a leading axis of steps."""

    cdof: np.ndarray
    cvel: np.ndarray
    cacc: np.ndarray
    xipos: np.ndarray
    xquat: np.ndarray
    subtree_com: np.ndarray
    geom_xpos: np.ndarray


def build_equations(dynamics: InverseDynamics) -> MotionEquations:
    """Return the equations of every judged step, with the unknown forces projected out."""
    residual, kinematics = _run_without_contacts(dynamics)
    unknown_span = _contact_span(dynamics, kinematics)
    unknown_span += ~_torque_is_known(dynamics)[:, :, None] * np.eye(dynamics.model.nv)
    eigenvalues, eigenvectors = np.linalg.eigh(unknown_span)
    step, direction = np.nonzero(eigenvalues < _NO_WORK)
    motions = eigenvectors[step, :, direction]  # (equations, nv)

    def projected(forces: np.ndarray) -> np.ndarray:
        return (eigenvectors.transpose(0, 2, 1) @ forces)[step, direction]

    dofs = dynamics.robot.dof_index
    velocity = dynamics.qvel[:, dofs]
    acceleration = dynamics.qacc[:, dofs]
    next_velocity = velocity + dynamics.steps.timestep * acceleration  # MuJoCo damps the velocity after the step
    torques_per_unit = (acceleration, next_velocity, np.sign(velocity))  # in the order of JOINT_PARAMETERS
    joint_columns = [motions[:, dofs] * torque[step] for torque in torques_per_unit]
    return MotionEquations(
        residual=(motions * residual[step]).sum(axis=1),
        always_fitted=np.hstack([*joint_columns, projected(_first_moment_forces(dynamics, kinematics))]),
        masses=projected(_point_mass_forces(dynamics, kinematics, dynamics.robot.bodies)),
        step=step,
    )


def _run_without_contacts(dynamics: InverseDynamics) -> tuple[np.ndarray, _Kinematics]:
    """Return each step's residual with the model's own contacts turned off, and its kinematics."""
    model = copy.copy(dynamics.model)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    residuals = []
    fields: dict[str, list[np.ndarray]] = {name: [] for name in _Kinematics._fields}
    for data, residual in dynamics.residuals(model):
        mujoco.mj_rnePostConstraint(model, data)
        residuals.append(residual)
        for name, values in fields.items():
            values.append(getattr(data, name).copy())
    return np.array(residuals), _Kinematics(**{name: np.array(values) for name, values in fields.items()})


def _point_mass_forces(
    dynamics: InverseDynamics, kinematics: _Kinematics, bodies: np.ndarray, shift: np.ndarray | float = 0.0
) -> np.ndarray:
    """Return the generalised force `(steps, nv, bodies)` that 1 kg needs at `shift` from each body's centre."""
    arm = kinematics.xipos[:, bodies] + shift - kinematics.subtree_com[:, [dynamics.robot.base]]
    angular_vel, linear_vel = np.split(kinematics.cvel[:, bodies], 2, axis=2)
    angular_acc, linear_acc = np.split(kinematics.cacc[:, bodies], 2, axis=2)  # gravity is included
    point_vel = linear_vel + np.cross(angular_vel, arm)
    force = linear_acc + np.cross(angular_acc, arm) + np.cross(angular_vel, point_vel)
    wrench = np.concatenate([np.cross(arm, force), force], axis=2)
    return np.asarray(kinematics.cdof @ wrench.transpose(0, 2, 1) * dynamics.moves_body[bodies].T)


def _first_moment_forces(dynamics: InverseDynamics, kinematics: _Kinematics) -> np.ndarray:
    """Return the generalised force `(steps, nv, 3)` that 1 kg m needs along each of the trunk's axes.

    Without these columns, a trunk whose centre of mass has moved would be fitted as a mass on a limb.
    """
    trunk = np.full(3, dynamics.robot.trunk)
    axes = rotations.rotate(kinematics.xquat[:, trunk], np.eye(3))
    ahead = _point_mass_forces(dynamics, kinematics, trunk, axes)
    behind = _point_mass_forces(dynamics, kinematics, trunk, -axes)
    return (ahead - behind) / 2


def _contact_span(dynamics: InverseDynamics, kinematics: _Kinematics) -> np.ndarray:
    """Return a matrix `(steps, nv, nv)` whose range holds every force that the ground can exert on that step.

    A body that touches with one sphere gets a force at the point of contact. Any other gets any wrench.
    """
    model = dynamics.model
    robot = dynamics.robot
    colliders = robot.colliders
    near = dynamics.near_ground
    ever_near = near.any(axis=0)
    bodies = model.geom_bodyid[colliders]
    span = np.zeros((len(near), model.nv, model.nv))
    for body in np.unique(bodies[ever_near]):
        of_body = (bodies == body) & ever_near
        steps = near[:, of_body].any(axis=1)
        geoms = colliders[of_body]
        jacobian = kinematics.cdof[steps] * dynamics.moves_body[body][:, None]
        if len(geoms) == 1 and model.geom_type[geoms[0]] == int(mujoco.mjtGeom.mjGEOM_SPHERE):
            centre = kinematics.geom_xpos[steps, geoms[0]]
            point = centre - model.geom_size[geoms[0], 0] * ground_normal(robot.ground, centre)
            arm = point - kinematics.subtree_com[steps, robot.base]
            jacobian = jacobian[..., 3:] + np.cross(jacobian[..., :3], arm[:, None])
        span[steps] += jacobian @ jacobian.transpose(0, 2, 1)
    return span


def ground_normal(ground: Ground, positions: np.ndarray) -> np.ndarray:
    """Return the ground's unit normal under each of `positions (steps, 3)`, from its heights on either side."""
    normal = np.ones_like(positions)
    for axis in range(2):
        step = _SLOPE_STEP_M * np.eye(3)[axis]
        normal[:, axis] = (ground.height(positions - step) - ground.height(positions + step)) / (2 * _SLOPE_STEP_M)
    return np.asarray(normal / np.linalg.norm(normal, axis=1, keepdims=True))


def _torque_is_known(dynamics: InverseDynamics) -> np.ndarray:
    """Return `(steps, nv)`, which is true for the base and for the driven joints that slide freely."""
    model = dynamics.model
    robot = dynamics.robot
    velocity = dynamics.qvel[:, robot.dof_index]
    later_velocity = velocity + _FRICTION_LAG_S * dynamics.qacc[:, robot.dof_index]
    fast_enough = np.minimum(np.abs(velocity), np.abs(later_velocity)) > _MIN_SLIDING_SPEED
    sliding = fast_enough & (velocity * later_velocity > 0)

    angle = dynamics.qpos[:, robot.qpos_index]
    low, high = model.jnt_range[robot.joints].T
    limited = model.jnt_limited[robot.joints].astype(bool)
    at_stop = limited & (np.minimum(angle - low, high - angle) < _NEAR_STOP_RAD)

    known = np.zeros(dynamics.qvel.shape, bool)
    known[:, robot.base_dof : robot.base_dof + 6] = True
    known[:, robot.dof_index] = sliding & ~at_stop & ~dynamics.saturated
    return known
