"""The equations of motion, linear in the parameters, with every unknown force projected out.

Contact forces are unknown, and so is the torque of a joint that is stuck, saturated or at the end of its range.
What remains does not depend on any contact model, so it holds for a trace from another engine.
"""

import copy
from typing import Any, NamedTuple

import mujoco
import numpy as np

from gkjax.core import rotations
from gkjax.diagnosis.dynamics.inverse import Playback

JOINT_FIELDS = {"armature": "dof_armature", "damping": "dof_damping", "friction": "dof_frictionloss"}
_SLIDING = 0.05  # rad/s; dry friction is known only above it
_FRICTION_LAG_S = 0.01  # MuJoCo's soft friction opposes the velocity about this far ahead
_NEAR_STOP = 0.02  # rad
_KEPT = ("cdof", "cvel", "cacc", "xipos", "xquat", "subtree_com", "geom_xpos")


class Equations(NamedTuple):
    """`residual = columns @ excess`, where the excess is the model's parameter less the trace's."""

    residual: np.ndarray  # (equations,)
    fixed: np.ndarray  # (equations, 3 * joints + 3): the joints field by field, then the trunk's first moment
    masses: np.ndarray  # (equations, bodies): a point mass at each of the robot's bodies' centres
    row: np.ndarray  # (equations,) the step that each comes from


def _play(playback: Playback) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    model = copy.copy(playback.model)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT)
    residuals, kept = [], []
    for data, residual in playback.residuals(model):
        mujoco.mj_rnePostConstraint(model, data)
        residuals.append(residual)
        kept.append([getattr(data, name).copy() for name in _KEPT])
    return np.array(residuals), dict(zip(_KEPT, map(np.array, zip(*kept))))


def _mass_columns(playback: Playback, kept: dict[str, np.ndarray], bodies: np.ndarray, shift: Any = 0.0) -> np.ndarray:
    """`(rows, nv, bodies)`, for 1 kg at `shift` from each centre. Spatial vectors are (angular, linear) in MuJoCo."""
    arm = kept["xipos"][:, bodies] + shift - kept["subtree_com"][:, [playback.robot.base]]
    (spin, speed), (turning, gaining) = (np.split(kept[name][:, bodies], 2, 2) for name in ("cvel", "cacc"))
    force = gaining + np.cross(turning, arm) + np.cross(spin, speed + np.cross(spin, arm))  # gravity is in cacc
    wrench = np.concatenate([np.cross(arm, force), force], axis=2)
    return np.asarray(kept["cdof"] @ wrench.transpose(0, 2, 1) * playback.moves[bodies].T)


def _moment_columns(playback: Playback, kept: dict[str, np.ndarray]) -> np.ndarray:
    """`(rows, nv, 3)`, for 1 kg m along each of the trunk's axes. Left out, a moved centre reads as mass in a limb."""
    trunk = np.full(3, playback.robot.trunk)
    axes = rotations.rotate(kept["xquat"][:, trunk], np.eye(3))
    return (_mass_columns(playback, kept, trunk, axes) - _mass_columns(playback, kept, trunk, -axes)) / 2


def _contact_span(playback: Playback, kept: dict[str, np.ndarray]) -> np.ndarray:
    """`(rows, nv, nv)`, whose range holds the contact forces: a point force on a sphere, else any wrench."""
    model, robot, near = playback.model, playback.robot, playback.grounded
    span, bodies = np.zeros((len(near), model.nv, model.nv)), model.geom_bodyid[playback.geoms]
    for body in np.unique(bodies[near.any(axis=0)]):
        own = (bodies == body) & near.any(axis=0)
        rows, (geom, *others) = near[:, own].any(axis=1), playback.geoms[own]
        jacobian = kept["cdof"][rows] * playback.moves[body][:, None]
        if not others and model.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_SPHERE):
            point = kept["geom_xpos"][rows, geom] - (0, 0, model.geom_size[geom, 0])
            arm = point - kept["subtree_com"][rows, robot.base]
            jacobian = jacobian[..., 3:] + np.cross(jacobian[..., :3], arm[:, None])
        span[rows] += jacobian @ jacobian.transpose(0, 2, 1)
    return span


def _known_torques(playback: Playback) -> np.ndarray:
    """`(rows, nv)`: the base, and the driven joints that slide freely."""
    model, robot, dofs = playback.model, playback.robot, playback.robot.dof_index
    now, angle = playback.qvel[:, dofs], playback.qpos[:, robot.qpos_index]
    soon = now + _FRICTION_LAG_S * playback.qacc[:, dofs]
    sliding = (np.minimum(np.abs(now), np.abs(soon)) > _SLIDING) & (now * soon > 0)
    low, high = model.jnt_range[robot.joints].T
    stopped = model.jnt_limited[robot.joints].astype(bool) & (np.minimum(angle - low, high - angle) < _NEAR_STOP)
    known = np.zeros(playback.qvel.shape, bool)
    known[:, robot.base_dof : robot.base_dof + 6] = True
    known[:, dofs] = sliding & ~stopped & ~playback.saturated
    return known


def build_equations(playback: Playback) -> Equations:
    residual, kept = _play(playback)
    dofs, span = playback.robot.dof_index, _contact_span(playback, kept)
    span += ~_known_torques(playback)[:, :, None] * np.eye(playback.model.nv)
    values, vectors = np.linalg.eigh(span)
    row, column = np.nonzero(values < 1e-9)
    free = vectors[row, :, column]  # (equations, nv): motions on which no unknown force does work
    acceleration = playback.qacc[:, dofs]
    after = playback.qvel[:, dofs] + playback.steps.timestep * acceleration  # MuJoCo damps the new velocity
    signals = (acceleration, after, np.sign(playback.qvel[:, dofs]))
    moments, masses = (
        (vectors.transpose(0, 2, 1) @ columns)[row, column]
        for columns in (_moment_columns(playback, kept), _mass_columns(playback, kept, playback.robot.bodies))
    )
    fixed = np.hstack([*(free[:, dofs] * signal[row] for signal in signals), moments])
    return Equations((free * residual[row]).sum(axis=1), fixed, masses, row)
