"""A log as the poses of a scene's robot, so that it can be watched."""

import mujoco
import numpy as np

from gkjax.sim.film import Stage
from gkjax.sim.footage import Footage
from gkjax.sim.ground import lowest_point
from gkjax.sim.robot import Robot
from gkjax.trace import ChannelName, Trace

_MOST_ROWS_A_SECOND = 60
_MOST_MESH_ROWS = 2000


def _rest_on_the_ground(robot: Robot, qpos: np.ndarray, time: np.ndarray) -> None:
    """Lower or raise the base until the lowest sole touches the ground. A long log is done at some of its rows."""
    model = robot.scene.model
    data = mujoco.MjData(model)
    rows = np.arange(0, len(qpos), len(qpos) // _MOST_MESH_ROWS + 1)
    lowest = []
    for row in rows:
        data.qpos = qpos[row]
        mujoco.mj_kinematics(model, data)
        lowest.append(min(*(lowest_point(model, data, sole) for sole in robot.soles), data.xpos[robot.bodies, 2].min()))
    qpos[:, robot.base_qpos + 2] += robot.start_ground_height - np.interp(time, time[rows], lowest)


def footage_of(trace: Trace, robot: Robot, step_s: float) -> Footage | None:
    """Return the motion in a log, or None if it has no joint positions.

    Where the log lacks the base's position, the robot stays in one place with its feet on the ground.

    Args:
        trace: The log, as `examine` returns it.
        robot: The robot on which to show it.
        step_s: The time between rows, for a log that has no clock.
    """
    if not trace.has(ChannelName.JOINT_POS):
        return None
    joints = trace.channels[ChannelName.JOINT_POS]
    seconds = (joints.times - joints.times[0]) * (1 if trace.time_unit == "seconds" else step_s)
    _, rows = np.unique(np.floor(seconds * _MOST_ROWS_A_SECOND + 1e-6), return_index=True)
    qpos = np.tile(robot.start, (len(rows), 1))
    qpos[:, robot.qpos_index] = joints.values[rows][:, trace.joint_columns(ChannelName.JOINT_POS, robot.joint_names)]
    for name, first in ((ChannelName.BASE_POS, robot.base_qpos), (ChannelName.BASE_QUAT, robot.base_qpos + 3)):
        if trace.has(name):
            channel = trace.channels[name]
            nearest = np.searchsorted(channel.times, joints.times[rows] - 1e-9).clip(max=len(channel.times) - 1)
            qpos[:, first : first + channel.values.shape[1]] = channel.values[nearest]
    if not trace.has(ChannelName.BASE_POS):
        _rest_on_the_ground(robot, qpos, seconds[rows])
    return Footage(Stage.of(robot), seconds[rows], qpos)
