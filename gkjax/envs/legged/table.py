"""From trials to the table of arrays that the rollout consumes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import mujoco
import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import Arrays
from gkjax.core import Array, names, rotations
from gkjax.core.errors import InvalidInput, suggest
from gkjax.envs.legged.axes import AXES, Draft
from gkjax.envs.legged.faults import Faults
from gkjax.envs.legged.imu import Mount, mount
from gkjax.envs.legged.params import apply_params
from gkjax.envs.trial import Push, Trial
from gkjax.sim.drives import ActuatedRobot

JOINT_NOISE = 0.02  # rad, standard deviation at the start
_NEVER = 2**30


@dataclass(frozen=True)
class Sizes:
    """The shapes of a row. They follow from one trial alone, so its program never depends on other trials."""

    segments: int
    pushes: int
    faults: bool
    imu_links: int = 0

    @classmethod
    def of(cls, trial: Trial, imu: Mount | None = None) -> "Sizes":
        def room(count: int) -> int:
            return max(8, 1 << (count - 1).bit_length())

        kinds = [AXES[name].acts_on for name in trial.params if name in AXES]
        pushes = len(trial.pushes) + kinds.count("pushes")
        return cls(room(len(trial.schedule)), room(pushes), "faults" in kinds, len(imu.offset) if imu else 0)


class Plan(NamedTuple):
    """The segments of a trial. Times are in control steps."""

    start: Array  # (segments,)
    judged_from: Array  # (segments,)
    goal: Array  # (segments, 3) a command, or a world pose (x, y, yaw) when following waypoints
    waypoints: Array  # ()
    limits: Array  # (2, 3) on the follower's commands
    held: Array  # (joints,) bool
    held_pose: Array  # (segments, joints) rad


class Pushes(NamedTuple):
    start: Array  # (pushes,) in control steps, fractions included
    end: Array  # (pushes,)
    force: Array  # (pushes, 3)
    kick: Array  # (pushes, 3)
    body: Array  # (pushes,)
    world: Array  # (pushes,)


class Row(NamedTuple):
    """One trial. Per-joint arrays are in the robot's order."""

    pipeline: Arrays
    steps: Array  # ()
    qpos: Array  # (nq,) at the start
    standing_height: Array  # () m, in this trial's default pose
    down: Array  # (3,) the direction of gravity
    torque_bounds: Array  # (2, joints)
    action_gain: Array  # () 0 for the zero-action baseline, else 1
    plan: Plan
    pushes: Pushes
    faults: Faults | None
    imu: Mount | None
    sensors: Array | None  # what the scene's observed sensors read at the start


def _padded(values: Sequence[Array], size: int, fill: float, width: tuple[int, ...] = ()) -> np.ndarray:
    array = np.full((size, *width), fill)
    array[: len(values)] = np.reshape(values, (len(values), *width))
    return array


def step_at(seconds: float, dt: float) -> int:
    """The first control step that starts at or after a time."""
    return math.ceil(seconds / dt - 1e-6)


def _held(trial: Trial, joints: Sequence[str]) -> np.ndarray:
    held = np.zeros(len(joints), bool)
    for name in trial.held:
        if (index := names.find(name, joints)) is None:
            raise InvalidInput(f"held: the contract has no joint {name}; {suggest(name, joints)}")
        held[index] = True
    return held


def _plan(draft: Draft, contract: Contract, pose: np.ndarray, size: int) -> Plan:
    trial, dt, robot = draft.trial, contract.policy_dt, draft.robot
    goal = np.array(trial.schedule)[:, 1:]
    if trial.waypoints:
        origin = (*robot.start[robot.base_qpos : robot.base_qpos + 2], draft.yaw)
        goal = rotations.turn(goal, draft.yaw) + origin
    held_pose = np.tile(pose, (size, 1))
    if trial.held_motion:
        held_pose[1:] += trial.held_motion * trial.rng("held").uniform(-1, 1, held_pose[1:].shape)
        limited = robot.scene.model.jnt_limited[robot.joints].astype(bool)
        held_pose[:, limited] = np.clip(held_pose[:, limited], *robot.scene.model.jnt_range[robot.joints][limited].T)
    limits = contract.commands.limits or contract.commands.trained
    return Plan(
        start=_padded([step_at(row[0], dt) for row in trial.schedule], size, _NEVER),
        judged_from=_padded([step_at(a + trial.settle * (b - a), dt) for a, b in trial.spans()], size, _NEVER),
        goal=_padded(list(goal), size, 0.0, (3,)),
        waypoints=trial.waypoints,
        limits=np.array(limits.rows if limits else [(-np.inf, np.inf)] * 3).T,
        held=_held(trial, robot.joint_names),
        held_pose=held_pose,
    )


def _pushes(draft: Draft, dt: float, size: int) -> Pushes:
    def body(push: Push) -> int:
        return draft.robot.scene.find("body", push.body, "a push") if push.body else draft.robot.trunk

    pushes = draft.pushes
    return Pushes(
        start=_padded([round(push.at / dt, 4) for push in pushes], size, float(_NEVER)),
        end=_padded([round((push.at + push.duration) / dt, 4) for push in pushes], size, float(_NEVER)),
        force=_padded([push.force for push in pushes], size, 0.0, (3,)),
        kick=_padded([push.kick for push in pushes], size, 0.0, (3,)),
        body=_padded([body(push) for push in pushes], size, 0),
        world=_padded([push.world for push in pushes], size, False),
    )


def _first_reading(rig: ActuatedRobot, qpos: np.ndarray) -> np.ndarray:
    data = mujoco.MjData(rig.plant.model)
    data.qpos = qpos
    mujoco.mj_forward(rig.plant.model, data)
    return np.array(data.sensordata[: rig.sensed])


def build_row(
    rig: ActuatedRobot, contract: Contract, pipeline: Arrays, trial: Trial, sizes: Sizes
) -> tuple[Row, Draft]:
    """The trial's row, and the draft that holds its model fields and gains."""
    robot, order = rig.robot, pipeline.target_index
    pose, rng = np.array(contract.default_pose)[order], trial.rng("start")
    yaw = 0.0 if trial.noiseless else rng.uniform(-np.pi, np.pi)
    qpos = robot.start.copy()
    qpos[robot.base_qpos + 3 : robot.base_qpos + 7] = rotations.from_axis_angle(np.array([0.0, 0, 1]), yaw)
    first = pose if robot.keyframe is None else robot.start[robot.qpos_index]
    qpos[robot.qpos_index] = first + (0 if trial.noiseless else rng.normal(0, JOINT_NOISE, len(pose)))

    draft = Draft(rig, trial, np.array([contract.kp, contract.kd])[:, order], yaw)
    apply_params(draft, trial.params)
    gravity, limited = draft.field("opt.gravity"), rig.plant.model.jnt_actfrclimited[robot.joints]
    bounds = np.where(limited[:, None], draft.field("jnt_actfrcrange")[robot.joints], (-np.inf, np.inf))
    row = Row(
        pipeline=pipeline,
        steps=max(1, step_at(trial.seconds, contract.policy_dt)),
        qpos=qpos,
        standing_height=robot.height_at(pose),
        down=gravity / np.linalg.norm(gravity) if gravity.any() else np.array([0.0, 0, -1]),
        torque_bounds=bounds.T,
        action_gain=0.0 if trial.zero_action else 1.0,
        plan=_plan(draft, contract, pose, sizes.segments),
        pushes=_pushes(draft, contract.policy_dt, sizes.pushes),
        faults=draft.faults if sizes.faults else None,
        imu=mount(robot, contract.imu),
        sensors=_first_reading(rig, qpos) if rig.sensed else None,
    )
    return row, draft
