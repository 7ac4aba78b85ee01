"""A log cut into short stretches, each of which can be replayed from its own first state."""

from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from gkjax.contract import Contract
from gkjax.core import rotations
from gkjax.core.errors import InvalidInput
from gkjax.core.findings.fit import VELOCITIES_DERIVED
from gkjax.core.result import Finding
from gkjax.diagnosis.logs.conduct import find_falls
from gkjax.diagnosis.logs.signals import implied_period
from gkjax.diagnosis.replay import replay
from gkjax.sim.ground import lowest_point
from gkjax.sim.robot import Robot
from gkjax.trace import ChannelName, Trace

MAX_DELAY_S = 0.1
SETTLING_S = 0.2  # at the start of a stretch, while the base finds its height and speed; it is not judged
_STRETCH_S = 1.0
_STEP_S = 0.02  # between comparisons with the log
_ON_THE_GROUND = 0.01  # of the standing height: how far above the lowest sole another counts as planted
_BEFORE_A_FALL_S = 0.3
_FALLEN = 0.93  # the w and z of a quaternion at a tilt of 0.75 rad
_SINK = 0.002  # of the standing height


@dataclass(frozen=True, eq=False)
class JointLog:
    """What a replay needs of a log, with evenly spaced rows and with the joints in the robot's order.

    Attributes:
        period: The seconds between rows.
        position: The joint positions.
        velocity: The joint velocities.
        target: The targets that were sent. A row's target acts from that row's moment on, plus the delay.
        quat: The base's orientation, or None if it was not logged.
        spin: The base's angular velocity in its own frame, or None.
        gains: The kp and kd of each joint, as `(2, joints)`.
        usable: Whether each row goes on from the row before, with the robot upright and under those gains.
    """

    period: float
    position: np.ndarray
    velocity: np.ndarray
    target: np.ndarray
    quat: np.ndarray | None
    spin: np.ndarray | None
    gains: np.ndarray
    usable: np.ndarray

    @property
    def rows_in_a_step(self) -> int:
        """How many rows lie between two comparisons."""
        return max(round(_STEP_S / self.period), 1)

    @property
    def step_s(self) -> float:
        """The seconds between two comparisons."""
        return self.rows_in_a_step * self.period

    @property
    def steps(self) -> int:
        """How many comparisons a stretch has, with those while it settles."""
        return round(_STRETCH_S / self.step_s)

    @property
    def settling_steps(self) -> int:
        """How many of a stretch's first comparisons are not judged."""
        return round(SETTLING_S / self.step_s)

    @property
    def rows_before(self) -> int:
        """How many rows before a stretch hold targets that may still be on their way."""
        return int(np.ceil(MAX_DELAY_S / self.period)) + 1

    def stretches(self, first: int, end: int, most: int) -> np.ndarray:
        """Return the first rows of up to `most` stretches, whose judged parts follow each other in a range."""
        length = self.steps * self.rows_in_a_step
        broken = np.cumsum(~self.usable)
        starts = []
        row = max(first, self.rows_before)
        while row + length < min(end, len(self.usable)):
            if broken[row + length] == broken[row - self.rows_before]:
                starts.append(row)
                row += length - self.settling_steps * self.rows_in_a_step
            else:
                row += self.rows_in_a_step
        chosen = np.unique(np.linspace(0, len(starts) - 1, min(most, len(starts))).round().astype(int))
        return np.array(starts, int)[chosen]

    def orientation(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the base's orientation and angular velocity on some rows. With no IMU, it is level and still."""
        quat = np.tile((1.0, 0.0, 0.0, 0.0), (*rows.shape, 1)) if self.quat is None else self.quat[rows]
        return quat, np.zeros((*rows.shape, 3)) if self.spin is None else self.spin[rows]


def _period(trace: Trace, contract: Contract | None) -> float:
    if trace.time_unit == "seconds" and trace.follows.any():
        return float(np.diff(trace.times)[trace.follows[1:]].mean())
    if contract and trace.has(ChannelName.OBS):
        return contract.policy_dt
    implied = implied_period(trace)
    hint = f"; its velocities imply about {implied:.2g} s" if implied else ""
    raise InvalidInput(f"{trace.path}: time: the log has no clock{hint}; give dt=SECONDS between its rows")


def _gains(trace: Trace, robot: Robot, contract: Contract | None) -> tuple[np.ndarray, np.ndarray]:
    """Return the gains that the log mostly has, and which rows have them."""
    if trace.has(ChannelName.KP, ChannelName.KD):
        sent = np.stack([trace.by_joint(name, robot.joint_names) for name in (ChannelName.KP, ChannelName.KD)], axis=1)
        usual = np.median(sent, axis=0)
        return usual, np.isclose(sent, usual, rtol=1e-3).all(axis=(1, 2))
    if contract is None:
        raise InvalidInput(f"{trace.path}: kp, kd: the log does not hold the gains; add contract=PATH")
    return np.array([contract.kp, contract.kd]), np.ones(len(trace.times), bool)


def joint_log(trace: Trace, robot: Robot, contract: Contract | None, found: list[Finding]) -> JointLog:
    """Return what a replay needs of a trace, or refuse a trace that lacks it. Any contract has the robot's joints."""
    joints = robot.joint_names
    period = _period(trace, contract)
    gains, has_gains = _gains(trace, robot, contract)
    position = trace.by_joint(ChannelName.JOINT_POS, joints)
    if trace.has(ChannelName.TARGET):
        target = trace.by_joint(ChannelName.TARGET, joints)
    elif contract and trace.has(ChannelName.ACTION) and trace.action.shape[1] == len(contract.action_joints):
        target = replay(trace, contract).target
    else:
        raise InvalidInput(
            f"{trace.path}: target: missing; record the joint targets, or the actions with contract=PATH"
        )
    if trace.has(ChannelName.FEEDFORWARD):
        stiffness = np.where(robot.wheels, gains[1], gains[0])
        target = target + trace.by_joint(ChannelName.FEEDFORWARD, joints) / np.where(stiffness, stiffness, np.inf)
    if trace.has(ChannelName.JOINT_VEL):
        velocity = trace.by_joint(ChannelName.JOINT_VEL, joints)
    else:
        velocity = np.gradient(position, period, axis=0)
        found.append(VELOCITIES_DERIVED())

    usable = trace.follows & has_gains
    quat, spin = (
        trace.at_steps(name) if trace.has(name) else None for name in (ChannelName.BASE_QUAT, ChannelName.BASE_ANG_VEL)
    )
    if quat is not None and not (contract and contract.motion):
        usable &= np.hypot(quat[:, 0], quat[:, 3]) > _FALLEN
        for row in find_falls(trace, period).tolist():
            usable[max(row - round(_BEFORE_A_FALL_S / period), 0) : row + 1] = False
    return JointLog(period, position, velocity, target, quat, spin, gains, usable)


class Footing(NamedTuple):
    """A logged pose in the scene, with its lowest sole on the ground.

    Attributes:
        qpos: The scene's positions.
        qvel: The scene's velocities, in which the planted soles stand still. So no odometry is needed.
        jacobian: How the planted soles move on average with each degree of freedom, as `(3, nv)`.
    """

    qpos: np.ndarray
    qvel: np.ndarray
    jacobian: np.ndarray


def footing(robot: Robot, log: JointLog, row: int, data: mujoco.MjData) -> Footing:
    """Stand the robot on the ground as a row has it. `data` is for scratch."""
    model = robot.scene.model
    place = robot.base_qpos
    dof = robot.base_dof
    quat, spin = log.orientation(np.array(row))
    data.qpos = robot.start
    data.qpos[place + 3 : place + 7] = rotations.normalised(quat)
    data.qpos[robot.qpos_index] = np.where(robot.wheels, 0, log.position[row])
    qvel = np.zeros(model.nv)
    qvel[robot.dof_index] = log.velocity[row]
    qvel[dof + 3 : dof + 6] = spin
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    heights = np.array([lowest_point(model, data, sole) for sole in robot.soles])
    is_planted = heights < heights.min() + _ON_THE_GROUND * robot.standing_height
    jacobians = np.zeros((is_planted.sum(), 3, model.nv))
    for jacobian, sole, height in zip(jacobians, robot.soles[is_planted], heights[is_planted]):
        mujoco.mj_jac(model, data, jacobian, None, np.append(data.geom_xpos[sole, :2], height), model.geom_bodyid[sole])
    qvel[dof : dof + 3] = -np.median(jacobians @ qvel, axis=0)
    qpos = data.qpos.copy()
    qpos[place + 2] += robot.start_ground_height - heights.min() - _SINK * robot.standing_height
    return Footing(qpos, qvel, jacobians.mean(axis=0))
