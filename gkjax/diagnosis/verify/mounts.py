"""What an IMU would read on each part of the robot, worked out from a trace's state and a scene's kinematics."""

import mujoco
import numpy as np

from gkjax.contract import Contract
from gkjax.core import rotations
from gkjax.core.names import bare, find
from gkjax.diagnosis.replay import ImuReading, base_imu
from gkjax.envs.legged.imu import locate_imu
from gkjax.sim.robot import robot_of
from gkjax.sim.scene import Scene
from gkjax.trace import ChannelName, Trace

_NEEDS = (
    ChannelName.OBS,
    ChannelName.BASE_QUAT,
    ChannelName.BASE_ANG_VEL,
    ChannelName.JOINT_POS,
    ChannelName.JOINT_VEL,
)
_MOST_READINGS = 4_000_000  # rows times places; a longer trace is read only at the contract's own IMU and the trunk


def read_imus(scene: Scene, contract: Contract, trace: Trace) -> dict[str, ImuReading]:
    """Return the reading at each body and then each site of the robot by its name, and at the contract's own `imu`."""
    if not trace.has(*_NEEDS):
        return {}
    robot = robot_of(scene, contract)
    model = scene.model
    names = [model.body(body).name for body in robot.bodies]
    names += [model.site(site).name for site in np.flatnonzero(np.isin(model.site_bodyid, robot.bodies))]
    if len(names) * len(trace.times) > _MOST_READINGS:
        names = [model.body(robot.base).name, model.body(robot.trunk).name]
    places = {bare(name): locate_imu(robot, name) for name in names if name}
    if contract.imu:
        places[contract.imu] = locate_imu(robot, contract.imu)
    bodies = np.array([body for body, _ in places.values()])

    logged = trace.channels[ChannelName.JOINT_POS].joints
    found = {joint: find(joint, scene.names("joint")) for joint in logged}
    columns = [column for column, joint in enumerate(found.values()) if joint is not None]
    joints = [joint for joint in found.values() if joint is not None]
    base = base_imu(trace)
    qpos = np.tile(robot.start, (len(trace.times), 1))
    qpos[:, robot.base_qpos + 3 : robot.base_qpos + 7] = base.quat
    qpos[:, model.jnt_qposadr[joints]] = trace.at_steps(ChannelName.JOINT_POS)[:, columns]
    qvel = np.zeros((len(qpos), model.nv))
    qvel[:, robot.base_dof : robot.base_dof + 6] = np.c_[rotations.rotate(base.quat, base.lin_vel), base.ang_vel]
    qvel[:, model.jnt_dofadr[joints]] = trace.by_joint(ChannelName.JOINT_VEL, logged)[:, columns]

    data = mujoco.MjData(model)
    rows = []
    for position, velocity in zip(qpos, qvel):
        data.qpos = position
        data.qvel = velocity
        mujoco.mj_kinematics(model, data)
        mujoco.mj_comPos(model, data)
        mujoco.mj_comVel(model, data)
        rows.append(np.c_[data.xquat[bodies], data.xpos[bodies] - data.subtree_com[robot.base], data.cvel[bodies]])
    readings = {}
    for (name, (_, (offset, turn))), values in zip(places.items(), np.swapaxes(rows, 0, 1)):
        body_quat, from_centre, spin, speed_at_centre = np.split(values, (4, 7, 10), axis=1)
        speed = speed_at_centre + np.cross(spin, from_centre + rotations.rotate(body_quat, offset))
        quat = rotations.compose(body_quat, turn)
        readings[name] = ImuReading(quat, rotations.unrotate(quat, speed), rotations.unrotate(quat, spin))
    return readings
