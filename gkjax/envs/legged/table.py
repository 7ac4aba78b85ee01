"""From a legged trial to its row in the table of arrays that the rollout consumes."""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import Arrays
from gkjax.contract.terms import SCAN
from gkjax.core import Array, rotations
from gkjax.envs.legged.axes import AXES, TrialWorld, acting_on
from gkjax.envs.legged.clip_poses import clip_start
from gkjax.envs.legged.crossing import STEERING_GAIN, Steering
from gkjax.envs.legged.faults import Faults
from gkjax.envs.legged.goals import Goal
from gkjax.envs.legged.imu import Mount, mount
from gkjax.envs.legged.params import apply_params
from gkjax.envs.legged.scan import ScanFaults
from gkjax.envs.legged.start import Start, StartHeight, start_clearance
from gkjax.envs.legged.timeline import Pushes, Segments, pushes_of, segments_of, step_at
from gkjax.envs.trial import Trial
from gkjax.motion.playback import Reference
from gkjax.sim.course import Course, Track, lay
from gkjax.sim.drives import ActuatedRobot
from gkjax.sim.robot import Robot

JOINT_NOISE = 0.02  # rad, the standard deviation of each joint at the start
YAW_JITTER_DEG = 3.0  # to each side, at the start of a trial on terrain
_NUDGE = 0.003  # the standard deviation by which a nudge changes each gain, as a share of it
_SMALLEST_ROOM = 8
_UP = np.array([0.0, 0, 1])


def _room_for(count: int) -> int:
    """Round a count up to a power of two, so that few sizes of array need a program of their own."""
    return max(_SMALLEST_ROOM, 1 << (count - 1).bit_length())


@dataclass(frozen=True)
class Sizes:
    """The sizes of the arrays in a row."""

    segments: int
    pushes: int
    faults: bool
    imu_links: int = 0

    @classmethod
    def of(cls, trial: Trial, imu: Mount | None = None, delayed: bool = False) -> "Sizes":
        """Return the sizes that one trial needs. `delayed` says that the scene's actuators have a delay."""
        kinds = [AXES[name].acts_on for name in trial.params if name in AXES]
        return cls(
            segments=_room_for(len(trial.schedule)),
            pushes=_room_for(len(trial.pushes) + kinds.count("pushes")),
            faults=delayed or "faults" in kinds,
            imu_links=len(imu.offset) if imu else 0,
        )


class LeggedRow(NamedTuple):
    """One trial as arrays. Per-joint arrays are in the robot's order."""

    pipeline: Arrays
    steps: Array  # () its length
    qpos: Array  # (nq,) at the start
    standing_height: Array  # () m, in this trial's default pose
    down: Array  # (3,) the direction of gravity
    torque_bounds: Array  # (2, joints)
    action_gain: Array  # () 0 for the baseline with zero actions, and otherwise 1
    segments: Segments
    targets: Any  # the goal's
    pushes: Pushes
    faults: Faults | None
    imu: Mount | None
    sensors: Array | None  # what the scene's observed sensors read at the start
    qvel: Array | None = None  # (nv,) at the start, for a robot that may not start at rest
    steering: Steering | None = None
    course: Course | None = None
    ends_across: Array | None = None  # () as in `Trial`
    scan: ScanFaults | None = None


def is_on_terrain(trial: Trial, robot: Robot) -> bool:
    """Say whether a trial's ground is generated, or is a scene's that is not level."""
    return not robot.ground.is_level or bool(acting_on("ground", trial.params))


def start_draws(trial: Trial, robot: Robot, start: Start, joints: int) -> tuple[float, np.ndarray]:
    """Return the yaw at which a trial starts, and the noise on its joints. Its seed draws both."""
    yaw = 0.0
    noise = np.zeros(joints)
    if not trial.noiseless:
        rng = trial.rng("start")
        yaw = rng.uniform(-np.pi, np.pi)
        noise = rng.normal(0, JOINT_NOISE, joints)
    if isinstance(start.yaw_deg, float):
        yaw = math.radians(start.yaw_deg)
    elif start.yaw_deg is None and is_on_terrain(trial, robot):
        yaw *= YAW_JITTER_DEG / 180
    return yaw + math.radians(trial.params.get("approach_deg", 0)), noise


def _standing(robot: Robot, pose: np.ndarray, yaw: float, noise: np.ndarray, height: StartHeight) -> np.ndarray:
    """Return the qpos of a robot that starts standing."""
    standing_height = robot.height_at(pose)
    qpos = robot.start.copy()
    in_scene = start_clearance(robot, "scene", standing_height)
    qpos[robot.base_qpos + 2] += start_clearance(robot, height, standing_height) - in_scene
    qpos[robot.base_qpos + 3 : robot.base_qpos + 7] = rotations.from_axis_angle(_UP, yaw)
    qpos[robot.qpos_index] = (pose if robot.keyframe is None else robot.start[robot.qpos_index]) + noise
    return qpos


def _first_sensor_values(actuated: ActuatedRobot, qpos: np.ndarray) -> np.ndarray:
    data = mujoco.MjData(actuated.plant.model)
    data.qpos = qpos
    mujoco.mj_forward(actuated.plant.model, data)
    return np.array(data.sensordata[: actuated.sensed])


def build_row(
    actuated: ActuatedRobot,
    contract: Contract,
    pipeline: Arrays,
    goal: Goal | Reference,
    trial: Trial,
    sizes: Sizes,
    start: Start,
    track: Track | None = None,
) -> tuple[LeggedRow, TrialWorld]:
    """Return a trial's row, and the world that holds its model fields and its gains. A tracker's goal is its clip."""
    robot = actuated.robot
    dt = contract.policy_dt
    pose = np.array(contract.default_pose)[pipeline.target_index]
    gains = np.array([contract.kp, contract.kd])[:, pipeline.target_index]
    if trial.nudge:
        gains *= 1 + trial.rng(f"nudge {trial.nudge}").normal(0, _NUDGE, gains.shape)
    yaw, noise = start_draws(trial, robot, start, len(pose))
    qpos = _standing(robot, pose, yaw, noise, start.height)
    qvel = None
    if isinstance(goal, Reference):
        qpos, qvel, targets, seconds_left = clip_start(robot, goal, trial, start.frame, qpos, noise)
        trial = trial.but(seconds=min(trial.seconds, seconds_left))
    else:
        targets = goal.targets(trial, contract, np.append(robot.start_position[:2], yaw), sizes.segments)
    world = TrialWorld(actuated, trial, gains, yaw, track)
    apply_params(world, trial.params)
    if track:
        lay(actuated.plant.model, track, world.course, world.edit)
        qpos[robot.base_qpos + 2] += track.start_height(world.course)
    gain = start.steer
    if gain is None:
        gain = STEERING_GAIN * is_on_terrain(trial, robot)
    steers = contract.motion is None and bool(track or not robot.ground.is_level or start.steer)
    gravity = world.field("opt.gravity")
    limited = actuated.plant.model.jnt_actfrclimited[robot.joints]
    bounds = np.where(limited[:, None], world.field("jnt_actfrcrange")[robot.joints], (-np.inf, np.inf))
    row = LeggedRow(
        pipeline=pipeline,
        steps=max(1, step_at(trial.seconds, dt)),
        qpos=qpos,
        standing_height=robot.height_at(pose),
        down=gravity / np.linalg.norm(gravity) if gravity.any() else np.array([0.0, 0, -1]),
        torque_bounds=bounds.T,
        action_gain=0.0 if trial.zero_action else 1.0,
        segments=segments_of(trial, robot, pose, dt, sizes.segments),
        targets=targets,
        pushes=pushes_of(world.pushes, robot, dt, sizes.pushes),
        faults=world.faults if sizes.faults else None,
        imu=mount(robot, contract.imu),
        sensors=_first_sensor_values(actuated, qpos) if actuated.sensed else None,
        qvel=qvel,
        steering=Steering.of(trial, contract, yaw, gain) if steers else None,
        course=world.course if track else None,
        ends_across=trial.ends_across if track else None,
        scan=world.scan if any(term.kind == SCAN for term in contract.terms.values()) else None,
    )
    return row, world
