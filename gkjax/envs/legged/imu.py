"""An IMU on any body or site. Its signals follow from the state alone, so both engines and a late sensor agree."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import mujoco
import numpy as np

from gkjax.contract.pipeline import Signals
from gkjax.core import Array, names, rotations
from gkjax.core.caching import while_it_lives
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.sim.robot import Robot, ancestors

_ROOM = 4  # links come in multiples of this, so IMUs on the base and on a torso share one compiled program


class Mount(NamedTuple):
    """The way from the base to the IMU. Each link is a fixed move and then a joint; the last has no joint."""

    offset: Array  # (links, 3) m, in the frame before
    quat: Array  # (links, 4)
    hinge: Array  # (links, 3) the joint's axis, or zero
    slide: Array  # (links, 3) likewise
    qpos_index: Array  # (links,)
    dof_index: Array  # (links,)
    reference: Array  # (links,) the joint's qpos0


def _place(robot: Robot, name: str) -> tuple[int, np.ndarray, np.ndarray]:
    """The body that carries the IMU, and its pose there. A site wins over a body of the same name."""
    model, sites, bodies = robot.scene.model, robot.scene.names("site"), robot.scene.names("body")
    if (site := names.find(name, sites)) is not None:
        place = int(model.site_bodyid[site]), model.site_pos[site], model.site_quat[site]
    elif (body := names.find(name, bodies)) is not None:
        place = body, np.zeros(3), np.array([1.0, 0, 0, 0])
    else:
        hint = suggest(name, filter(None, [*sites, *bodies[1:]]))
        raise InvalidInput(f"{robot.scene.path}: no site or body named {name}, which the contract's imu needs; {hint}")
    if place[0] not in robot.bodies:
        raise InvalidInput(f"{robot.scene.path}: imu: {name} is not on the robot; name one of its sites or bodies")
    return place


@while_it_lives
def mount(robot: Robot, name: str | None) -> Mount | None:
    """None for an IMU at the floating base, which needs no work."""
    if name is None:
        return None
    model, (carrier, *on_carrier) = robot.scene.model, _place(robot, name)
    still, unturned = np.zeros(3), np.array([1.0, 0, 0, 0])
    links, pose = [], (still, unturned)

    def moved(by: np.ndarray, turn: np.ndarray = unturned) -> tuple[np.ndarray, np.ndarray]:
        mujoco.mju_mulPose(offset := np.zeros(3), quat := np.zeros(4), *pose, by, turn)
        return offset, quat

    for body in ancestors(model, carrier)[-2::-1]:
        pose = moved(model.body_pos[body], model.body_quat[body])
        for joint in np.flatnonzero(model.jnt_bodyid == body):
            if model.jnt_type[joint] < int(mujoco.mjtJoint.mjJNT_SLIDE):
                raise Unsupported(f"{robot.scene.path}: imu: a ball joint lies between the base and {name}; move it")
            axis, turns = model.jnt_axis[joint], model.jnt_type[joint] == int(mujoco.mjtJoint.mjJNT_HINGE)
            at = model.jnt_qposadr[joint], model.jnt_dofadr[joint], model.qpos0[model.jnt_qposadr[joint]]
            links.append((*moved(model.jnt_pos[joint]), axis * turns, axis * (not turns), *at))
            pose = -model.jnt_pos[joint], unturned
    links += [(still, unturned, still, still, 0, 0, 0.0)] * (-(len(links) + 1) % _ROOM)
    links.append((*moved(*on_carrier), still, still, 0, 0, 0.0))
    return Mount(*map(np.array, zip(*links)))


def carry(imu: Mount, qpos: Array, qvel: Array, base: Signals) -> Signals:
    """The signals of the base, as the IMU has them."""

    def into(vectors: Array, offset: Array, quat: Array) -> Array:
        return rotations.unrotate(quat, vectors.at[0].add(jnp.cross(vectors[1], offset)))

    def across(vectors: Array, link: Mount) -> tuple[Array, None]:
        travel, speed = qpos[link.qpos_index] - link.reference, qvel[link.dof_index]
        turn = rotations.from_axis_angle(link.hinge, travel * link.hinge.any())
        vectors = into(into(vectors, link.offset, link.quat), link.slide * travel, turn)
        return vectors.at[:2].add(jnp.stack([link.slide, link.hinge]) * speed), None

    # Written out, the links take XLA far longer to compile.
    (linear, angular, gravity), _ = jax.lax.scan(across, jnp.stack([base.lin_vel, base.ang_vel, base.gravity]), imu)
    return base._replace(lin_vel=linear, ang_vel=angular, gravity=gravity)
