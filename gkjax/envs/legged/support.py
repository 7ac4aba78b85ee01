"""Whether something other than its legs holds a robot up, in which case staying upright shows nothing.

Test scenes often weld the torso, hang it from a tendon or switch gravity off, and are then used by mistake. These have
one thing in common, whatever way they are written: with the ground taken away, the robot does not drop.
"""

import copy
import math
from collections.abc import Mapping

import mujoco

from gkjax.envs.legged.terminations import FALL_HEIGHT
from gkjax.sim.robot import Robot

_WEAKEST_GRAVITY = 1.0  # m/s2, which is less than the Moon's
_SHARE_OF_FREE_FALL = 0.8
_STEP_S = 0.002


def is_weightless(params: Mapping[str, float]) -> bool:
    """Say whether a trial's parameters take the robot's weight away."""
    if params.get("opt.gravity.2", -math.inf) > -_WEAKEST_GRAVITY:
        return True
    return max(params.get(name, 0) for name in ("body_gravcomp", "body_gravcomp.*")) > 1 - _SHARE_OF_FREE_FALL


def is_held_up(robot: Robot) -> bool:
    """Drop the robot with no contacts and no drives, and say whether it comes down much less than in free fall."""
    gravity = -float(robot.scene.model.opt.gravity[2])
    if gravity < _WEAKEST_GRAVITY:
        return True
    model = copy.copy(robot.scene.model)
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_CONTACT) | int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
    model.opt.timestep = min(model.opt.timestep, _STEP_S)
    data = mujoco.MjData(model)
    data.qpos = robot.start
    mujoco.mj_forward(model, data)
    top = float(data.subtree_com[robot.base, 2])
    drop = FALL_HEIGHT * robot.standing_height + max(robot.clearance, 0)
    mujoco.mj_step(model, data, math.ceil(math.sqrt(2 * drop / gravity) / model.opt.timestep))
    if data.warning.number.any():  # the simulation broke down and was reset, so it shows nothing
        return False
    return bool(top - data.subtree_com[robot.base, 2] < _SHARE_OF_FREE_FALL * drop)
