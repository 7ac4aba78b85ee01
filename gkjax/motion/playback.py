"""Playing a clip to a policy: which frame is due, where the reference then is, and the terms that the policy gets.

A `Reference` joins a clip, a skeleton and a contract. How the clip is read is all in its `Playback`, which is arrays,
so trials that differ in the rate, the anchor or the order of the columns share one compiled program.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gkjax.contract import Contract, Source
from gkjax.contract.model import Motion, QuatOrder
from gkjax.core import Array, names, rotations
from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.files import PathLike
from gkjax.motion.clips import POSE_WIDTH, Clip, clip_in_policy, load_clip
from gkjax.motion.skeleton import TORSO, BodyPose, Skeleton

QUAT_COLUMNS = {"wxyz": (0, 1, 2, 3), "xyzw": (3, 0, 1, 2)}  # where w, x, y and z are
_AXES = np.eye(3, dtype=np.float32)


class Playback(NamedTuple):
    """How one trial plays its clip. Links and joints are the skeleton's."""

    first: Array  # () the frame at the trial's start
    last: Array  # () the frame at which the clip ends
    frames_per_step: Array  # ()
    velocity_gain: Array  # () turns the last columns of the clip's table into rad/s
    columns: Array  # (joints,) the clip's column for each joint
    quat_columns: Array  # (4,)
    held: Array  # () the link whose pose the clip holds
    anchor: Array  # () a link
    placement: BodyPose  # of the clip's world in the scene

    def frame(self, step: Array) -> Array:
        """Return the frame, with its fraction, that is due so many policy steps after the start."""
        frame = self.first + step * self.frames_per_step
        return frame.clip(0, self.last)


class ClipFrame(NamedTuple):
    """What the clip holds at one moment, placed in the scene."""

    held: BodyPose
    joint_pos: Array
    joint_vel: Array

    def base(self, links: BodyPose, held: Array) -> BodyPose:
        """Return the pose of the reference's base, given the poses of its links in that base's frame."""
        return self.held.then(links.of_link(held).inverse())


def read_frame(table: Array, playback: Playback, frame: Array) -> ClipFrame:
    """Interpolate a clip's table at frames of any shape. `frame` says whether the result is in NumPy or JAX."""
    xp = frame.__array_namespace__()
    before = xp.clip(xp.floor(frame).astype(int), 0, len(table) - 2)
    rows = xp.asarray(table)
    row = rows[before] + (frame - before)[..., None] * (rows[before + 1] - rows[before])
    columns = (table.shape[1] - POSE_WIDTH) // 2
    pose = BodyPose(row[..., :3], rotations.normalised(row[..., 3 + playback.quat_columns]))
    return ClipFrame(
        held=playback.placement.then(pose),
        joint_pos=row[..., POSE_WIDTH + playback.columns],
        joint_vel=row[..., POSE_WIDTH + columns + playback.columns] * playback.velocity_gain,
    )


def orientation_columns(quat: Array) -> Array:
    """Return the first two columns of a rotation's matrix, row by row, as `(..., 6)`."""
    xp = quat.__array_namespace__()
    columns = [rotations.rotate(quat, axis) for axis in _AXES[:2]]
    return xp.stack(columns, axis=-1).reshape(*quat.shape[:-1], 6)


def motion_term(kind: str, frame: ClipFrame, order: Array, offset: BodyPose, phase: Array) -> Array:
    """Return the raw value of a term of a motion.

    Args:
        kind: One of `MOTION_KINDS`.
        frame: The clip at the moment that the term looks at.
        order: The place of each of the policy's joints among the frame's.
        offset: The pose of the reference's anchor in the frame of the robot's.
        phase: The share of the clip that has been played.
    """
    xp = phase.__array_namespace__()
    if kind == "motion_anchor_ori_b":
        return orientation_columns(offset.quat)
    if kind == "motion_anchor_pos_b":
        return offset.position
    if kind == "motion_phase":
        return phase[..., None]
    position = frame.joint_pos[..., order]
    velocity = frame.joint_vel[..., order]
    if kind == "motion_command":
        return xp.concatenate([position, velocity], axis=-1)
    return position if kind == "motion_joint_pos" else velocity


@dataclass(frozen=True, eq=False)
class Reference:
    """A clip as a contract plays it on a robot, with all that the contract leaves open settled.

    Attributes:
        clip: The clip.
        skeleton: The robot's.
        fps: How many frames are played in a second.
        policy_dt: The seconds in a policy step.
        quat_order: How the clip's quaternions are read.
        columns: The joint in each of the clip's columns.
        anchor: The anchor's link.
        held: The link whose pose the clip holds.
        first: The frame at which playing starts.
        last: The frame at which it ends.
        align: Whether the clip is turned to the robot's heading at the start.
    """

    clip: Clip
    skeleton: Skeleton
    fps: float
    policy_dt: float
    quat_order: QuatOrder
    columns: tuple[str, ...]
    anchor: int
    held: int
    first: float
    last: float
    align: bool

    @property
    def anchor_name(self) -> str:
        """The name of the anchor's body."""
        return self.skeleton.links[self.anchor].name

    @functools.cached_property
    def _joint_columns(self) -> np.ndarray:
        return np.array([names.find(joint, self.columns) for joint in self.skeleton.joints])

    @functools.cached_property
    def _spine(self) -> tuple[Skeleton, np.ndarray]:
        return self.skeleton.only([self.anchor, self.held])

    def seconds(self, start: float | None = None) -> float:
        """Return for how long the clip plays from a frame, or from its first, in whole policy steps."""
        frames = self.last - (self.first if start is None else start)
        return round(max(math.floor(frames / self.fps / self.policy_dt + 1e-6), 1) * self.policy_dt, 9)

    def playback(self, start: float | None = None) -> Playback:
        """Return the playback from a frame, or from the first, with the clip left in its own world."""
        return Playback(
            first=np.float64(self.first if start is None else start),
            last=np.float64(self.last),
            frames_per_step=np.float64(self.fps * self.policy_dt),
            velocity_gain=np.float64(self.fps if self.clip.joint_vel is None else 1),
            columns=self._joint_columns,
            quat_columns=np.array(QUAT_COLUMNS[self.quat_order]),
            held=np.int64(self.held),
            anchor=np.int64(self.anchor),
            placement=BodyPose(np.zeros(3), np.array([1.0, 0, 0, 0])),
        )

    def at(self, frames: Array, playback: Playback | None = None) -> tuple[ClipFrame, BodyPose]:
        """Return what the clip holds at some frames, and the pose of its base there."""
        frame = read_frame(self.clip.table, playback or self.playback(), np.asarray(frames, float))
        spine, numbers = self._spine
        return frame, frame.base(spine.poses(frame.joint_pos), numbers[self.held]) if self.held else frame.held

    def posed(self, frames: Array) -> BodyPose:
        """Return the pose of every link at some frames, in the clip's own world."""
        frame, base = self.at(frames)
        return base.of_link(None).then(self.skeleton.poses(frame.joint_pos))

    def placed(self, start: float, base: BodyPose, joint_pos: np.ndarray, floor: float) -> Playback:
        """Return the playback from a frame, with the clip moved to where a robot stands and turned to its heading.

        The heading is the anchor's. The clip keeps its own heights over the `floor`.
        """
        frame, wanted = self.at(start)
        spine, numbers = self._spine
        anchors = spine.poses(np.array([joint_pos, frame.joint_pos])).of_link(numbers[self.anchor])
        _, _, yaws = rotations.roll_pitch_yaw(rotations.compose(np.array([base.quat, wanted.quat]), anchors.quat))
        turn = rotations.from_yaw(np.float64(yaws[0] - yaws[1] if self.align else 0))
        shift = base.position - rotations.rotate(turn, wanted.position)
        return self.playback(start)._replace(placement=BodyPose(np.append(shift[:2], floor), turn))


def find_clip(motion: Motion, policy: PathLike | None, origin: object) -> Clip:
    """Read the clip that a contract names, or else the one that the policy's file holds."""
    if motion.file:
        return load_clip(motion.file)
    clip = clip_in_policy(policy) if policy else None
    if clip is None:
        raise InvalidInput(
            f"{origin}: motion: the policy tracks a clip, and no file names or holds one; add motion=PATH, and for a "
            "CSV also motion_fps="
        )
    return clip


def _frame_rate(clip: Clip, contract: Contract, motion: Motion) -> float:
    if motion.fps or clip.fps:
        return motion.fps or clip.fps or 0.0
    if clip.kind == "onnx":  # its input counts policy steps
        return 1 / contract.policy_dt
    raise InvalidInput(f"{clip.path}: motion_fps: nothing states this clip's frame rate; add motion_fps=, such as 30")


def _column_names(clip: Clip, contract: Contract, motion: Motion, robot_order: Sequence[str]) -> tuple[str, ...]:
    """Return the joint in each column. Unless names say otherwise, a CSV follows the SDK and the others the policy."""
    count = clip.joint_pos.shape[1]

    def covers(order: Sequence[str]) -> bool:
        return all(names.find(joint, order) is not None for joint in contract.joints)

    stated = motion.columns or clip.joint_names
    if stated:
        where = "motion.columns" if motion.columns else "joint names"
        if len(stated) != count or not covers(stated):
            absent = [joint for joint in contract.joints if names.find(joint, stated) is None]
            problem = f"{absent[0]} is not among them" if absent else f"{len(stated)} names for {count} joint columns"
            raise InvalidInput(f"{clip.path}: {where}: {problem}; name each column with set.motion.columns=[...]")
        return stated
    sdk = motion.sdk_order or tuple(robot_order)
    driven = tuple(joint for joint in sdk if names.find(joint, contract.joints) is not None)
    for order in (driven, sdk, tuple(robot_order)) if clip.kind == "csv" else (contract.joints,):
        if len(order) == count and covers(order):
            return order
    raise InvalidInput(
        f"{clip.path}: motion: {count} joint columns, and the contract has {len(contract.joints)} joints; give this "
        "robot's clip, or name each column with set.motion.columns=[...]"
    )


def _link(skeleton: Skeleton, body: str, where: str) -> int:
    link = names.find(body, skeleton.bodies)
    if link is None and skeleton.has_lengths:
        raise InvalidInput(f"{where}: the robot has no body {body:.80}; {suggest(body, filter(None, skeleton.bodies))}")
    return link or 0


def reference_of(clip: Clip, contract: Contract, skeleton: Skeleton, robot_order: Sequence[str]) -> Reference:
    """Settle how a contract plays a clip, or refuse a clip that does not fit.

    Args:
        clip: The clip.
        contract: A contract that has a motion.
        skeleton: The robot's. One that has no lengths takes any body that it does not know for the base.
        robot_order: The robot's joints in the order of its motors, which stands in for an SDK order that is not stated.
    """
    motion = contract.motion
    assert motion
    fps = _frame_rate(clip, contract, motion)
    anchor = names.find(TORSO, skeleton.bodies) or 0
    if motion.anchor:
        anchor = _link(skeleton, motion.anchor, "motion.anchor")
    held = _link(skeleton, clip.body, f"{clip.path}: body_names") if clip.body else 0
    if clip.holds_anchor:  # it is the anchor of training, which a key of the user's does not change
        is_exported = contract.sources["motion.anchor"] == Source.FILE
        held = anchor if is_exported else names.find(TORSO, skeleton.bodies) or anchor
    first = (motion.start_s or 0.0) * fps
    last = min((motion.end_s or math.inf) * fps, clip.frames - 1)
    if first >= last:
        raise InvalidInput(f"{clip.path}: motion.start_s: playing ends at {last / fps:.3g} s; start before that")
    return Reference(
        clip=clip,
        skeleton=skeleton,
        fps=fps,
        policy_dt=contract.policy_dt,
        quat_order=motion.quat_order or clip.quat_order,
        columns=_column_names(clip, contract, motion, robot_order),
        anchor=anchor,
        held=held,
        first=first,
        last=last,
        align=motion.align,
    )
