"""The goal of a motion tracker: follow a clip. It gives the policy its terms, and measures the errors.

A dancer may crouch, roll or lie down. So a robot has fallen only when it is down by the usual test, and the clip is not
down in the same way.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import Signals
from gkjax.contract.terms import MOTION_KINDS
from gkjax.core import Array, rotations
from gkjax.envs.legged.goals import Situation
from gkjax.envs.legged.terminations import Posture
from gkjax.motion.clips import Clip
from gkjax.motion.playback import Playback, Reference, motion_term, read_frame
from gkjax.motion.skeleton import BodyPose, Skeleton
from gkjax.sim.robot import Robot

_SMOOTHING_S = 1.0  # an error must last about this long to count
_PREFIX = "motion."  # of the keys in `Outcome.observed`


class Errors(NamedTuple):
    """How far a robot is from its clip at one moment."""

    joint: Array  # rad, the mean over the joints
    body: Array  # the mean over the bodies as a share of the standing height, with the drift and the heading taken out
    height: Array  # the largest error in the height of any body, as a share of the standing height
    heading: Array  # rad


class TrackingSums(NamedTuple):
    """What has been measured against the clip so far. Per-joint arrays are in the robot's order."""

    total: Array  # (4,) the sums of `Errors` over the steps
    smoothed: Array  # (4,) their present smoothed values
    worst: Array  # (4,) the highest of those
    worst_frame: Array  # (4,) the clip's frame at which each was reached
    moments: Array  # (4, joints) the sums of the robot's angle, the clip's, their product, and the clip's squared
    joint_error: Array  # (joints,) the sum of each joint's error
    peak_speed: Array  # (joints,) rad/s
    drift: Array  # () m between the robot's base and the clip's, along the ground, at the last step
    frames: Array  # (2,) the clip's frame at the start, and at the last step

    @classmethod
    def empty(cls, joints: int, first: jax.Array) -> "TrackingSums":
        """Return the sums of a trial that is about to start at the frame `first`."""
        errors = jnp.zeros(len(Errors._fields), jnp.float32)
        by_joint = jnp.zeros(joints, jnp.float32)
        moments = jnp.zeros((4, joints), jnp.float32)
        return cls(errors, errors, errors, errors, moments, by_joint, by_joint, errors[0], jnp.stack([first, first]))


class Following(NamedTuple):
    """How one trial followed its clip.

    Attributes:
        from_s: The time in the clip at which it started.
        to_s: The time in the clip at which it ended.
        mean: The mean errors.
        worst: The highest of each error, after smoothing over about a second.
        worst_s: The time in the clip at which each of those was reached.
        asked_rad: The rms motion of the clip's joints about their own means.
        followed: The share of that motion which the robot's joints made.
        joint_errors: The mean error of each joint in rad.
        peak_speed: The highest speed of each joint in rad/s.
        drift_m: The distance along the ground between the robot's base and the clip's, at the end.
        body_error_m: The mean error of the bodies in m.
        sees_heading: Whether the policy is told of the clip's heading.
    """

    from_s: float
    to_s: float
    mean: Errors
    worst: Errors
    worst_s: Errors
    asked_rad: float
    followed: float
    joint_errors: np.ndarray
    peak_speed: np.ndarray
    drift_m: float
    body_error_m: float
    sees_heading: bool

    @classmethod
    def from_sums(cls, sums: TrackingSums, steps: int, fps: float, height: float, sees_heading: bool) -> "Following":
        """Turn the sums of a finished trial into means. `height` is the robot's standing height in m."""
        count = max(steps, 1)
        own, wanted, product, squared = sums.moments.astype(float) / count
        asked = max(float(np.mean(squared - wanted**2)), 1e-12)
        mean = Errors(*(sums.total.astype(float) / count).tolist())
        from_s, to_s = (sums.frames.astype(float) / fps).round(3).tolist()
        return cls(
            from_s=from_s,
            to_s=to_s,
            mean=mean,
            worst=Errors(*sums.worst.tolist()),
            worst_s=Errors(*(sums.worst_frame.astype(float) / fps).round(3).tolist()),
            asked_rad=math.sqrt(asked),
            followed=float(np.mean(product - own * wanted)) / asked,
            joint_errors=sums.joint_error / count,
            peak_speed=sums.peak_speed.copy(),
            drift_m=float(sums.drift),
            body_error_m=mean.body * height,
            sees_heading=sees_heading,
        )

    @classmethod
    def within(cls, observed: Mapping[str, np.ndarray]) -> "Following | None":
        """Return the record in an outcome's `observed`, or None if that is not of a motion."""
        if f"{_PREFIX}mean" not in observed:
            return None
        values = {name: np.asarray(observed[_PREFIX + name]) for name in cls._fields}
        plain: dict[str, Any] = {name: value if value.ndim else value.item() for name, value in values.items()}
        for name in ("mean", "worst", "worst_s"):
            plain[name] = Errors(*values[name].tolist())
        return cls(**plain)

    def observed(self) -> dict[str, np.ndarray]:
        """Return the record as `Outcome.observed` holds it."""
        return {_PREFIX + name: np.asarray(value) for name, value in self._asdict().items()}


class Comparison(NamedTuple):
    """A robot beside its clip at one moment."""

    errors: Errors
    frame: Array
    joint_pos: Array  # the clip's
    joint_vel: Array  # the clip's
    base: BodyPose  # the clip's
    posture: Posture  # the clip's


@dataclass(frozen=True)
class ReferenceMotion:
    """Follow a clip. Its targets are a `Playback`, and its methods are pure JAX functions of one trial.

    Attributes:
        digest: The clip's.
        skeleton: The robot's.
        anchors: The links that a trial may take for its anchor, or for the body whose pose the clip holds.
        ahead: For each term of the motion, by its name, the policy steps that it looks ahead.
    """

    digest: str
    skeleton: Skeleton
    anchors: tuple[int, ...]
    ahead: tuple[tuple[str, tuple[int, ...]], ...]
    clip: Clip = field(compare=False, repr=False)

    @classmethod
    def of(cls, reference: Reference, contract: Contract, robot: Robot) -> "ReferenceMotion":
        """Return the goal of a contract's trials. All the links from the base to the trunk share one program."""
        skeleton = reference.skeleton
        trunk = skeleton.bodies.index(robot.scene.model.body(robot.trunk).name)
        anchors = {0, *(link for end in (trunk, reference.anchor, reference.held) for link in skeleton.chain(end))}
        ahead = sorted((name, term.ahead) for name, term in contract.terms.items() if term.kind in MOTION_KINDS)
        return cls(reference.clip.digest, skeleton, tuple(sorted(anchors)), tuple(ahead), reference.clip)

    def command(self, targets: Playback, now: Situation) -> jax.Array:
        """Return a velocity command of zero, for a policy that observes one beside its clip."""
        return jnp.zeros(3, jnp.float32)

    def arrived(self, targets: Playback, now: Situation) -> jax.Array:
        """Return false twice, since there is no place to arrive at."""
        return jnp.zeros(2, bool)

    def term(
        self, kind: str, name: str, playback: Playback, step: jax.Array, base: BodyPose, joint_pos: Array, order: Array
    ) -> jax.Array:
        """Return the raw value of a term, for a robot whose sensors give `base` and `joint_pos`.

        `order` is the place of each of the policy's joints among the robot's.
        """
        frames = playback.frame(step + np.array(dict(self.ahead)[name]))
        frame = read_frame(self.clip.table, playback, frames)
        spine, numbers = self.skeleton.only(self.anchors)
        anchor = jnp.asarray(numbers)[playback.anchor]
        links = spine.poses(frame.joint_pos)
        wanted = frame.base(links, jnp.asarray(numbers)[playback.held]).then(links.of_link(anchor))
        offset = base.then(spine.poses(joint_pos).of_link(anchor)).inverse().then(wanted)
        return jnp.ravel(motion_term(kind, frame, order, offset, frames / playback.last))

    def compare(self, playback: Playback, step: jax.Array, now: Situation, robot: Robot) -> Comparison:
        """Compare a robot with the frame that is due at a step."""
        number = playback.frame(step)
        frame = read_frame(self.clip.table, playback, number)
        joint_pos = now.qpos[robot.qpos_index]
        own_links, links = (
            BodyPose(*pose) for pose in zip(*self.skeleton.poses(jnp.stack([joint_pos, frame.joint_pos])))
        )
        base = frame.base(links, playback.held)
        heading = rotations.yaw_between(base.quat, now.posture.quat)
        facing_alike = rotations.compose(rotations.from_yaw(heading), base.quat)
        gaps = rotations.rotate(now.posture.quat, own_links.position) - rotations.rotate(facing_alike, links.position)
        gaps += (now.position - base.position) * np.array([0, 0, 1], np.float32)
        errors = Errors(
            joint=jnp.abs(joint_pos - frame.joint_pos).mean(),
            body=jnp.linalg.norm(gaps, axis=1).mean() / now.posture.standing_height,
            height=jnp.abs(gaps[:, 2]).max() / now.posture.standing_height,
            heading=jnp.abs(heading),
        )
        posture = now.posture._replace(quat=base.quat, height=robot.centre_height(base.position, base.quat))
        return Comparison(errors, number, frame.joint_pos, frame.joint_vel, base, posture)


def measure(sums: TrackingSums, beside: Comparison, now: Situation, signals: Signals, dt: float) -> TrackingSums:
    """Return the sums after one more control step."""
    joint_pos = signals.joint_pos
    errors = jnp.stack(beside.errors)
    smoothed = sums.smoothed + (errors - sums.smoothed) * -math.expm1(-dt / _SMOOTHING_S)
    wanted = beside.joint_pos
    return TrackingSums(
        total=sums.total + errors,
        smoothed=smoothed,
        worst=jnp.maximum(sums.worst, smoothed),
        worst_frame=jnp.where(smoothed > sums.worst, beside.frame, sums.worst_frame),
        moments=sums.moments + jnp.stack([joint_pos, wanted, joint_pos * wanted, wanted**2]),
        joint_error=sums.joint_error + jnp.abs(joint_pos - wanted),
        peak_speed=jnp.maximum(sums.peak_speed, jnp.abs(signals.joint_vel)),
        drift=jnp.linalg.norm((now.position - beside.base.position)[:2]),
        frames=jnp.stack([sums.frames[0], beside.frame]),
    )
