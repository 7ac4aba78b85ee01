"""An IMU on any body or site. Its signals follow from the state alone, so every engine and a late sensor agree."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from gkjax.contract.model import ROOT_COM
from gkjax.contract.pipeline import Signals
from gkjax.core import Array, names, rotations
from gkjax.core.caching import while_it_lives
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.sim.robot import Robot, ancestors

_LINKS_MULTIPLE = 4  # so that IMUs on the base and on a torso share one compiled program
_ZERO = np.zeros(3)
_IDENTITY = np.array([1.0, 0, 0, 0])

Pose = tuple[np.ndarray, np.ndarray]  # a position and a quaternion


class Mount(NamedTuple):
    """The way from the base to the IMU. Each link is a fixed move and then a joint, and the last has no joint."""

    offset: Array  # (links, 3) m, in the frame before
    quat: Array  # (links, 4)
    hinge: Array = _ZERO  # (links, 3) the axis of a hinge, or zero
    slide: Array = _ZERO  # (links, 3) the axis of a slide, or zero
    qpos_index: Array = 0  # (links,)
    dof_index: Array = 0  # (links,)
    reference: Array = 0.0  # (links,) the joint's qpos0


def locate_imu(robot: Robot, name: str) -> tuple[int, Pose]:
    """Return the body that carries the IMU, and its pose there. A site wins over a body of the same name."""
    model = robot.scene.model
    sites = robot.scene.names("site")
    bodies = robot.scene.names("body")
    site = names.find(name, sites)
    body = names.find(name, bodies)
    pose = (_ZERO, _IDENTITY)
    if site is not None:
        body = int(model.site_bodyid[site])
        pose = (model.site_pos[site], model.site_quat[site])
    if body is None and name == ROOT_COM:
        return robot.base, (model.body_ipos[robot.base], _IDENTITY)
    if body is None:
        hint = suggest(name, filter(None, [*sites, *bodies[1:]]))
        raise InvalidInput(f"{robot.scene.path}: no site or body named {name}, which the contract's imu needs; {hint}")
    if body not in robot.bodies:
        raise InvalidInput(f"{robot.scene.path}: imu: {name} is not on the robot; name one of its sites or bodies")
    return body, pose


def _compose(first: Pose, second: Pose) -> Pose:
    position = np.zeros(3)
    quat = np.zeros(4)
    mujoco.mju_mulPose(position, quat, *first, *second)
    return position, quat


def _link(model: mujoco.MjModel, joint: int, pose: Pose) -> Mount:
    """Return the link that ends in a hinge or a slide, where `pose` leads to the joint's body."""
    is_hinge = model.jnt_type[joint] == int(mujoco.mjtJoint.mjJNT_HINGE)
    return Mount(
        *_compose(pose, (model.jnt_pos[joint], _IDENTITY)),
        hinge=model.jnt_axis[joint] * is_hinge,
        slide=model.jnt_axis[joint] * (not is_hinge),
        qpos_index=model.jnt_qposadr[joint],
        dof_index=model.jnt_dofadr[joint],
        reference=model.qpos0[model.jnt_qposadr[joint]],
    )


@while_it_lives
def mount(robot: Robot, name: str | None) -> Mount | None:
    """Return the way to the site or body of that name, or None for an IMU at the floating base."""
    if name is None:
        return None
    model = robot.scene.model
    carrier, on_carrier = locate_imu(robot, name)
    links = []
    pose = (_ZERO, _IDENTITY)
    below_the_base = ancestors(model, carrier)[:-1]
    for body in reversed(below_the_base):
        pose = _compose(pose, (model.body_pos[body], model.body_quat[body]))
        for joint in np.flatnonzero(model.jnt_bodyid == body).tolist():
            if model.jnt_type[joint] < int(mujoco.mjtJoint.mjJNT_SLIDE):
                raise Unsupported(f"{robot.scene.path}: imu: a ball joint lies between the base and {name}; move it")
            links.append(_link(model, joint, pose))
            pose = (-model.jnt_pos[joint], _IDENTITY)
    while (len(links) + 1) % _LINKS_MULTIPLE:
        links.append(Mount(_ZERO, _IDENTITY))
    links.append(Mount(*_compose(pose, on_carrier)))
    return Mount(*map(np.array, zip(*links)))


def carry(imu: Mount, qpos: Array, qvel: Array, base: Signals) -> Signals:
    """Return the signals that the IMU measures, from those of the base."""

    def into_frame(vectors: Array, offset: Array, quat: Array) -> Array:
        return rotations.unrotate(quat, vectors.at[0].add(jnp.cross(vectors[1], offset)))

    def across_link(vectors: Array, link: Mount) -> tuple[Array, None]:
        travel = qpos[link.qpos_index] - link.reference
        turn = rotations.from_axis_angle(link.hinge, travel * link.hinge.any())
        vectors = into_frame(vectors, link.offset, link.quat)
        vectors = into_frame(vectors, link.slide * travel, turn)
        return vectors.at[:2].add(jnp.stack([link.slide, link.hinge]) * qvel[link.dof_index]), None

    # A Python loop over the links would take XLA far longer to compile than this scan.
    at_base = jnp.stack([base.lin_vel, base.ang_vel, base.gravity])
    (linear, angular, gravity), _ = jax.lax.scan(across_link, at_base, imu)
    return base._replace(lin_vel=linear, ang_vel=angular, gravity=gravity)
