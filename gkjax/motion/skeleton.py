"""Forward kinematics: where a robot's bodies are, given its joint angles.

The functions take NumPy or JAX arrays with any leading axes, so a rollout and a check of a whole trace share them.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gkjax.core import Array, names, rotations

if TYPE_CHECKING:
    import mujoco

TORSO = "torso_link"  # the anchor of every stack that gkjax reads, on a robot that has one
_SLIDE = 2  # MuJoCo's number for that kind of joint
_ZERO = (0.0, 0.0, 0.0)
_IDENTITY = (1.0, 0.0, 0.0, 0.0)
_WAIST = {"waist_yaw_joint": (0.0, 0.0, 1.0), "waist_roll_joint": (1.0, 0.0, 0.0), "waist_pitch_joint": (0.0, 1.0, 0.0)}


class BodyPose(NamedTuple):
    """A position `(..., 3)` in m and an orientation `(..., 4)`."""

    position: Array
    quat: Array

    def then(self, other: "BodyPose") -> "BodyPose":
        """Return a pose that is given in this one's frame, in the frame that this one is given in."""
        position = self.position + rotations.rotate(self.quat, other.position)
        return BodyPose(position, rotations.compose(self.quat, other.quat))

    def inverse(self) -> "BodyPose":
        """Return the pose of the outer frame in this one's."""
        return BodyPose(-rotations.unrotate(self.quat, self.position), rotations.inverse(self.quat))

    def of_link(self, link: Array) -> "BodyPose":
        """Pick from poses that have an axis of links. With None, add such an axis."""
        return BodyPose(self.position[..., link, :], self.quat[..., link, :])


class Link(NamedTuple):
    """A fixed move from the parent, and then a joint. A body with several joints is a link for each."""

    name: str  # of its body, or empty for all of a body's links but the last
    parent: int
    offset: tuple[float, ...] = _ZERO
    quat: tuple[float, ...] = _IDENTITY
    joint: int = 0  # its place among the joint angles
    hinge: tuple[float, ...] = _ZERO  # the axis of a hinge
    slide: tuple[float, ...] = _ZERO  # the axis of a slide
    pivot: tuple[float, ...] = _ZERO  # where the hinge is in the body
    rest: float = 0.0  # the angle at which the model is drawn


@functools.lru_cache(maxsize=16)
def _as_arrays(links: tuple[Link, ...]) -> dict[str, np.ndarray]:
    return {name: np.array(values) for name, values in zip(Link._fields, zip(*links))}


@dataclass(frozen=True)
class Skeleton:
    """A robot's links, each after its parent. The first is the floating base.

    Attributes:
        links: The links.
        joints: The joints whose angles it takes, in order. Any other stays as the model draws it.
        has_lengths: Whether it came from a model. Otherwise it gives only orientations.
    """

    links: tuple[Link, ...]
    joints: tuple[str, ...]
    has_lengths: bool = True

    @classmethod
    def of_model(cls, model: "mujoco.MjModel", base: int, joints: Sequence[int], named: Sequence[str]) -> "Skeleton":
        """Return the skeleton under the body `base`, which takes the angles of `joints`. `named` are their names."""
        links = [Link(model.body(base).name, 0)]
        link_of_body = {base: 0}
        for body in range(base + 1, model.nbody):
            if model.body_rootid[body] != base:
                continue
            link = Link("", link_of_body[model.body_parentid[body]])
            link = link._replace(
                offset=tuple(model.body_pos[body].tolist()), quat=tuple(model.body_quat[body].tolist())
            )
            own = sorted((joint, place) for place, joint in enumerate(joints) if model.jnt_bodyid[joint] == body)
            for joint, place in own:
                axis = tuple(model.jnt_axis[joint].tolist())
                link = link._replace(slide=axis) if model.jnt_type[joint] == _SLIDE else link._replace(hinge=axis)
                rest = float(model.qpos0[model.jnt_qposadr[joint]])
                links.append(link._replace(joint=place, pivot=tuple(model.jnt_pos[joint].tolist()), rest=rest))
                link = Link("", len(links) - 1)
            if not own:
                links.append(link)
            links[-1] = links[-1]._replace(name=model.body(body).name)
            link_of_body[body] = len(links) - 1
        return cls(tuple(links), tuple(named))

    @classmethod
    def of_waist(cls, joints: Sequence[str]) -> "Skeleton":
        """Return the way from the pelvis to the torso as the deploy stacks write it down, for use with no model."""
        links = [Link("pelvis", 0)]
        for name, axis in _WAIST.items():
            place = names.find(name, joints)
            if place is not None:
                links.append(Link("", len(links) - 1, joint=place, hinge=axis))
        if len(links) > 1:
            links[-1] = links[-1]._replace(name=TORSO)
        return cls(tuple(links), tuple(joints), has_lengths=False)

    @property
    def bodies(self) -> list[str]:
        """The name of each link's body."""
        return [link.name for link in self.links]

    def chain(self, link: int) -> list[int]:
        """Return the links from the base to this one, without the base."""
        return [*self.chain(self.links[link].parent), link] if link else []

    def only(self, wanted: Sequence[int]) -> "tuple[Skeleton, np.ndarray]":
        """Return the part that leads to some links, and for each of this one's links its number in that part."""
        kept = sorted({0, *(link for end in wanted for link in self.chain(end))})
        numbers = np.zeros(len(self.links), int)
        numbers[kept] = range(len(kept))
        links = [self.links[link]._replace(parent=int(numbers[self.links[link].parent])) for link in kept]
        return Skeleton(tuple(links), self.joints, self.has_lengths), numbers

    def poses(self, joint_pos: Array) -> BodyPose:
        """Return every link's pose in the base's frame, with an axis of links before the last."""
        xp = joint_pos.__array_namespace__()
        fields = _as_arrays(self.links)
        hinge, slide, pivot, offset, quat, rest = (
            xp.asarray(fields[name], joint_pos.dtype) for name in ("hinge", "slide", "pivot", "offset", "quat", "rest")
        )
        travel = joint_pos[..., fields["joint"]] - rest
        turn = rotations.from_axis_angle(hinge, travel * fields["hinge"].any(axis=1))
        poses = BodyPose(offset + xp.zeros_like(travel)[..., None], rotations.compose(quat, turn))
        if fields["slide"].any() or fields["pivot"].any():
            moved = pivot - rotations.rotate(turn, pivot) + slide * travel[..., None]
            poses = poses._replace(position=offset + rotations.rotate(quat, moved))
        # Each round doubles how far up its chain a pose reaches, so a depth of ten takes four rounds.
        reached = fields["parent"]
        while reached.any():
            poses = poses.of_link(reached).then(poses)
            reached = reached[reached]
        return poses
