"""The height scan: how far the ground is below the robot on a grid that turns with its heading, and its faults."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import jax
import jax.numpy as jnp

from gkjax.contract import Contract
from gkjax.contract.pipeline import push
from gkjax.contract.terms import FIELDS_BY_KIND, SCAN, Term, scan_points
from gkjax.core import Array, rotations
from gkjax.core.errors import InvalidInput
from gkjax.envs.legged.clip_poses import skeleton_of
from gkjax.envs.legged.faults import MAX_LATENCY_S
from gkjax.motion.skeleton import BodyPose, Skeleton
from gkjax.sim.ground import Ground
from gkjax.sim.robot import Robot


class ScanFaults(NamedTuple):
    """How one trial's height scans are imperfect."""

    noise: Array = 0.0  # m, the half-width of uniform noise
    offset: Array = 0.0  # m by which the ground seems higher than it is
    latency: Array = 0.0  # s, rounded to a control step
    blind: Array = 0.0  # the share of the rays that report a level floor under a standing robot


class ScanMemory(NamedTuple):
    """What the scans carry from one control step to the next."""

    key: jax.Array
    readings: jax.Array  # () how many there have been
    poses: jax.Array  # (control steps, scans, 4) the x, y, z and yaw of each scan's body, the newest first


@dataclass(frozen=True)
class Scanner:
    """One height scan on a robot.

    Attributes:
        name: The term's name.
        term: Its grid and its offset.
        spine: The links from the base to the body that carries it, which is the last.
    """

    name: str
    term: Term
    spine: Skeleton

    def pose(self, base: BodyPose, joint_pos: Array) -> Array:
        """Return the x, y, z and yaw of its body."""
        xp = joint_pos.__array_namespace__()
        body = base.then(self.spine.poses(joint_pos).of_link(len(self.spine.links) - 1))
        return xp.concatenate([body.position, rotations.roll_pitch_yaw(body.quat)[2][None]])

    def heights(self, ground: Ground, pose: Array) -> Array:
        """Return how far the ground is below the body along each ray, before the offset is taken off."""
        xp = pose.__array_namespace__()
        rays = pose[:3] + rotations.turn(xp.asarray(scan_points(self.term)), pose[3])
        return xp.broadcast_to(pose[2] - ground.height(rays), len(rays))


def scanners(robot: Robot, contract: Contract) -> tuple[Scanner, ...]:
    """Return a contract's height scans, or refuse one on a body that the robot lacks."""
    found = []
    for name, term in contract.terms.items():
        if term.kind != SCAN:
            continue
        body = robot.scene.find("body", term.body, f"terms.{name}.body") if term.body else robot.base
        if body not in robot.bodies:
            raise InvalidInput(f"terms.{name}.body: {term.body} is no part of the robot; name one of its bodies")
        skeleton = skeleton_of(robot)
        link = skeleton.bodies.index(robot.scene.model.body(body).name) if term.body else 0
        grid = Term(kind=SCAN, scale=(1.0,), **term.model_dump(include=set(FIELDS_BY_KIND[SCAN])))
        found.append(Scanner(name, grid, skeleton.only([link])[0]))
    return tuple(found)


def at_start(key: jax.Array, poses: jax.Array, dt: float) -> ScanMemory:
    """Return the memory of a robot whose scans' bodies have long had these poses."""
    past = jnp.tile(poses, (math.ceil(MAX_LATENCY_S / dt) + 1, 1, 1))
    return ScanMemory(jax.random.fold_in(key, 1), jnp.zeros((), jnp.int32), past)


def remember(memory: ScanMemory, poses: jax.Array) -> ScanMemory:
    """Return the memory with the poses of one more control step."""
    return ScanMemory(memory.key, memory.readings + 1, push(memory.poses, poses))


def read(
    each: tuple[Scanner, ...], ground: Ground, faults: ScanFaults, memory: ScanMemory, standing: Array, dt: float
) -> dict[str, jax.Array]:
    """Return what each scan reports, by its name. `standing` is the height of each one's body when the robot stands."""
    poses = memory.poses[jnp.round(faults.latency / dt).astype(int)]
    values = {}
    for number, scanner in enumerate(each):
        heights = scanner.heights(ground, poses[number])
        key = jax.random.fold_in(memory.key, number)
        is_blind = jax.random.uniform(key, heights.shape) < faults.blind  # the same rays at every step
        noise = jax.random.uniform(jax.random.fold_in(key, memory.readings), heights.shape, minval=-1)
        heights = jnp.where(is_blind, standing[number], heights - faults.offset + faults.noise * noise)
        values[scanner.name] = heights - scanner.term.offset
    return values
