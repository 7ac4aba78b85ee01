"""What a clip says for or against the way in which it is played, before anything runs.

There are two witnesses. The clip itself should keep within the robot's joints and stand on the floor. And a policy's
normaliser holds the mean and the spread of the reference that it saw in training, which is a fingerprint of its clip.
"""

from typing import NamedTuple

import numpy as np

from gkjax.contract import Contract
from gkjax.contract.pipeline import observation_columns
from gkjax.motion.playback import Reference

_SAMPLED_FRAMES = 400
_LEAST_SPREAD = 0.05  # rad; a joint that hardly moves in the clip says little
_SAME_MOTION = 0.05  # a `gap`
_MOVING = 0.2  # rad/s rms


class Excess(NamedTuple):
    """Where a clip asks more of one joint than it has."""

    joint: str
    asked: float  # at the worst moment
    limit: float
    at_s: float  # that moment in the clip
    seconds: float  # for how long in all


def every_frame(reference: Reference) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the number of each frame that is played, with its joint angles and speeds in the skeleton's order."""
    frames = np.arange(int(reference.first), int(reference.last) + 1)
    columns = reference.playback().columns
    joint_pos = reference.clip.joint_pos[:, columns]
    change = np.diff(joint_pos, axis=0)
    return frames, joint_pos[frames], change[np.minimum(frames, len(change) - 1)] * reference.fps


def excesses(reference: Reference, values: np.ndarray, bounds: np.ndarray, slack: float) -> list[Excess]:
    """Return each joint that leaves its bounds `(joints, 2)` by more than `slack`, the worst first.

    `values` has a row for each of `every_frame`.
    """
    nearest = np.clip(values, *bounds.T)
    over = np.abs(values - nearest)
    found = []
    for joint in np.argsort(-over.max(axis=0), kind="stable"):
        worst = int(over[:, joint].argmax())
        frames = int((over[:, joint] > slack).sum())
        if frames:
            at_s = (int(reference.first) + worst) / reference.fps
            name = reference.skeleton.joints[joint]
            found.append(Excess(name, values[worst, joint], nearest[worst, joint], at_s, frames / reference.fps))
    return found


def sliding(reference: Reference) -> float:
    """Return the usual speed in m/s of whichever body is stillest, plus ten times its usual height in m over the floor.

    A robot that stands, steps or lies has some body at rest near the floor nearly all the time. A clip whose columns
    are read wrongly swings its feet about in the air.
    """
    frames = np.linspace(reference.first, reference.last - 1, _SAMPLED_FRAMES)
    now, then = (reference.posed(frames + step).position for step in (0, 1))
    speed = np.linalg.norm(then - now, axis=-1) * reference.fps
    return float(np.median((speed + 10 * np.abs(now[..., 2])).min(axis=1)))


def rate_of_velocities(reference: Reference) -> float | None:
    """Return the frame rate at which a clip's stored velocities are those of its angles, if it stores any that fit."""
    stored = reference.clip.joint_vel
    if stored is None:
        return None
    change = np.gradient(reference.clip.joint_pos, axis=0)
    product = float(np.sum(stored * change))
    sizes = float(np.linalg.norm(stored) * np.linalg.norm(change))
    return product / float(np.sum(change**2)) if product > 0.9 * sizes else None


class TrainingClip(NamedTuple):
    """The reference that a policy saw in training, by its normaliser. Joints are in the contract's order."""

    mean: np.ndarray  # rad
    spread: np.ndarray  # rad
    speed: np.ndarray | None  # rad/s, the spread of the velocities

    @classmethod
    def of(cls, contract: Contract, mean: np.ndarray, std: np.ndarray) -> "TrainingClip | None":
        """Pick the reference's columns out of a normaliser, or return None if the policy observes no joint of it."""
        count = len(contract.joints)
        found: dict[str, np.ndarray] = {}
        for name, frames in observation_columns(contract).items():
            term = contract.terms[name]
            if 0 in term.scale:
                continue
            unscaled = np.array([mean[frames[0]] / term.scale, std[frames[0]] / np.abs(term.scale)])
            found[term.kind] = unscaled[:, :count]
            if term.kind == "motion_command":
                found |= {"motion_joint_pos": unscaled[:, :count], "motion_joint_vel": unscaled[:, count : 2 * count]}
        if "motion_joint_pos" not in found:
            return None
        speed = found["motion_joint_vel"][1] if "motion_joint_vel" in found else None
        return cls(found["motion_joint_pos"][0], found["motion_joint_pos"][1], speed)

    def gaps(self, joint_pos: np.ndarray) -> np.ndarray:
        """Return how unlike each of the policy's joints each column of a clip is, as `(joints, columns)`.

        It is the distance between their means and spreads, as a share of the spread.
        """
        spread = joint_pos.std(axis=0)
        apart = np.hypot(self.mean[:, None] - joint_pos.mean(axis=0), self.spread[:, None] - spread)
        return np.asarray(apart / np.maximum((self.spread[:, None] + spread) / 2, _LEAST_SPREAD))

    def gap(self, reference: Reference, contract: Contract) -> float:
        """Return how unlike training the clip is as it is played: the mean of `gaps` over the joints."""
        order = [reference.skeleton.joints.index(joint) for joint in contract.joints]
        return float(np.diag(self.gaps(every_frame(reference)[1][:, order])).mean())

    def best_columns(self, reference: Reference) -> tuple[np.ndarray, float]:
        """Return the clip's column that is most like each of the policy's joints, and the `gap` under that order."""
        from scipy.optimize import linear_sum_assignment

        gaps = self.gaps(reference.clip.joint_pos)
        joints, columns = linear_sum_assignment(gaps)
        return columns, float(gaps[joints, columns].mean())

    def rate(self, reference: Reference, contract: Contract) -> float | None:
        """Return the frame rate at which the clip's joints move as fast as they did in training."""
        order = [reference.skeleton.joints.index(joint) for joint in contract.joints]
        _, joint_pos, joint_vel = every_frame(reference)
        speed = joint_vel[:, order].std(axis=0)
        moving = (joint_pos[:, order].std(axis=0) > _LEAST_SPREAD) & (speed > _MOVING)
        if self.speed is None or not moving.any():
            return None
        return reference.fps * float(np.median(self.speed[moving] / speed[moving]))


def columns_like(given: Reference, other: Reference) -> tuple[str, ...] | None:
    """Return the joint in each column under which a clip is the same motion as another, or None if it is not."""
    angles = every_frame(other)[1]
    columns, gap = TrainingClip(angles.mean(axis=0), angles.std(axis=0), None).best_columns(given)
    if gap > _SAME_MOTION:
        return None
    if np.array_equal(columns, given.playback().columns):
        return given.columns
    by_column = dict(zip(columns.tolist(), other.skeleton.joints))
    return tuple(by_column.get(index, f"unused {index}") for index in range(len(given.columns)))
