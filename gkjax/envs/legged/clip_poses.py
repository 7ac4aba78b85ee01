"""A clip as states of a scene: for a trial that starts in the middle of it, for a ghost, and for its contacts."""

from typing import NamedTuple

import mujoco
import numpy as np

from gkjax.core import rotations
from gkjax.core.caching import while_it_lives
from gkjax.core.errors import InvalidInput
from gkjax.envs.legged.start import StartFrame
from gkjax.envs.trial import Trial
from gkjax.motion.playback import Playback, Reference
from gkjax.motion.skeleton import BodyPose, Skeleton
from gkjax.sim.ground import can_collide, lowest_point
from gkjax.sim.robot import Robot

_NEAR_GROUND = 0.06  # of the standing height; a robot that tracks well is this far from its clip
_CONTACT_EVERY_S = 0.1
_MOST_CONTACT_FRAMES = 2000


class ClipStart(NamedTuple):
    """How a motion tracker's trial starts."""

    qpos: np.ndarray
    qvel: np.ndarray
    playback: Playback
    seconds: float  # that are left of the clip


def skeleton_of(robot: Robot) -> Skeleton:
    """Return a robot's skeleton, which takes the joints in the robot's order."""
    return Skeleton.of_model(robot.scene.model, robot.base, robot.joints.tolist(), robot.joint_names)


def scene_qpos(robot: Robot, reference: Reference, frames: np.ndarray, playback: Playback | None = None) -> np.ndarray:
    """Return the scene's qpos `(frames, nq)` with the robot posed as the clip is at some frames."""
    frame, base = reference.at(frames, playback)
    qpos = np.tile(robot.start, (len(frames), 1))
    qpos[:, robot.base_qpos : robot.base_qpos + 7] = np.hstack(base)
    qpos[:, robot.qpos_index] = frame.joint_pos
    return qpos


def first_frame(reference: Reference, trial: Trial, wanted: StartFrame) -> int | None:
    """Return the frame at which a trial starts on the clip, or None if it starts standing."""
    wanted = wanted if trial.frame is None else trial.frame
    if wanted == "random":
        latest = max(reference.last - trial.seconds * reference.fps, reference.first)
        return int(trial.rng("frame").uniform(reference.first, latest))
    if wanted is not None and wanted >= reference.last:
        raise InvalidInput(
            f"start.frame: {reference.clip.path.name} ends at frame {reference.last:g}; give an earlier one"
        )
    return wanted


@while_it_lives
def _state_on_clip(reference: Reference, place: tuple[Robot, int]) -> tuple[np.ndarray, np.ndarray]:
    """Return the qpos and qvel at a frame, in the clip's own world. A sole that is inside the floor is lifted out."""
    robot, frame = place
    model = robot.scene.model
    qpos, following = scene_qpos(robot, reference, np.array([frame, frame + 1]))
    qvel = np.zeros(model.nv)
    mujoco.mj_differentiatePos(model, qvel, 1 / reference.fps, qpos, following)
    data = mujoco.MjData(model)
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    qpos[robot.base_qpos + 2] -= min(0, *(lowest_point(model, data, sole) for sole in robot.soles))
    return qpos, qvel


def clip_start(
    robot: Robot, reference: Reference, trial: Trial, wanted: StartFrame, standing: np.ndarray, noise: np.ndarray
) -> ClipStart:
    """Return how a trial starts: standing with the clip at its beginning, or moving as the clip does at a frame.

    Args:
        robot: The robot.
        reference: Its clip.
        trial: The trial.
        wanted: The study's `start.frame`, which the trial's own replaces.
        standing: The qpos in which the trial would start standing. It gives the place and the heading either way.
        noise: What the trial's seed adds to each joint's angle.
    """
    frame = first_frame(reference, trial, wanted)
    base = slice(robot.base_qpos, robot.base_qpos + 7)
    qpos = standing
    qvel = np.zeros(robot.scene.model.nv)
    if frame is not None:
        qpos, qvel = (array.copy() for array in _state_on_clip(reference, (robot, frame)))
        turn = rotations.from_yaw(rotations.yaw_between(qpos[base][3:], standing[base][3:]))
        position = np.append(standing[base][:2], qpos[base][2] + robot.start_ground_height)
        qpos[base] = np.append(position, rotations.compose(turn, qpos[base][3:]))
        linear = slice(robot.base_dof, robot.base_dof + 3)
        qvel[linear] = rotations.rotate(turn, qvel[linear])
        qpos[robot.qpos_index] += noise
    first = reference.first if frame is None else frame
    pose = BodyPose(*np.split(qpos[base], [3]))
    playback = reference.placed(first, pose, qpos[robot.qpos_index], robot.start_ground_height)
    return ClipStart(qpos, qvel, playback, reference.seconds(first))


class GroundContacts(NamedTuple):
    """How a clip meets the floor, at some of its frames."""

    seconds: np.ndarray  # (frames,) in the clip
    lowest_sole: np.ndarray  # (frames,) m
    others: dict[int, float]  # each other geom that comes near the floor, with the time at which it first does


@while_it_lives
def ground_contacts(reference: Reference, robot: Robot) -> GroundContacts:
    """Pose the robot all along a clip, and find what is near the floor."""
    model = robot.scene.model
    count = min(round(reference.seconds() / _CONTACT_EVERY_S) + 2, _MOST_CONTACT_FRAMES)
    frames = np.linspace(reference.first, reference.last, count)
    bodies = np.array([geom for geom in robot.colliders if can_collide(model, geom, robot.floor[0])], int)
    bodies = bodies[~np.isin(model.geom_bodyid[bodies], robot.feet)]
    near = _NEAR_GROUND * robot.standing_height
    data = mujoco.MjData(model)

    def pose(qpos: np.ndarray) -> np.ndarray:
        """Return the height of each geom's centre."""
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        return np.array(data.geom_xpos[bodies, 2])

    # A shin's lower end is near the floor even while the robot stands, so its centre must have come down too.
    halfway = (pose(robot.standing()) - robot.start_ground_height) / 2
    others: dict[int, float] = {}
    soles = []
    for frame, qpos in zip(frames.tolist(), scene_qpos(robot, reference, frames)):
        centres = pose(qpos)
        for geom in bodies[(centres < halfway) & (centres - model.geom_rbound[bodies] < near)].tolist():
            if geom not in others and lowest_point(model, data, geom) < near:
                others[geom] = frame / reference.fps
        soles.append(min(lowest_point(model, data, sole) for sole in robot.soles))
    return GroundContacts(frames / reference.fps, np.array(soles), others)
