"""What a legged robot is in a scene: its base, joints, feet and ground, found from structure and not from names."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from gkjax.contract import Contract
from gkjax.core import Array
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.sim.ground import Ground, can_collide, find_ground, lowest_point
from gkjax.sim.scene import Scene

_FOOT_BAND = 0.2  # of the standing height: how far above the lowest foot another foot may start
_SOLE_BAND = 0.02  # of the standing height: how far above a foot's lowest geom its sole extends
_LOW_ORIGIN = 0.5  # of the height of the centre of mass; a base's origin below that says little about a fall
_AROUND_BASE = 0.3 * np.array([[0, 0, 0], [1, 0, 0], [-1, 0, 0], [0, 1, 0], [0, -1, 0]])  # of the standing height
_LEVEL = 0.05  # a quaternion's x and y at a tilt of 0.1 rad


@dataclass(frozen=True, eq=False)
class Robot:
    """A robot in a scene. Ids are the scene's, and per-joint arrays are in the order of `joint_names`."""

    scene: Scene
    joint_names: tuple[str, ...]  # the contract's
    joints: np.ndarray
    base: int  # the body with the free joint
    trunk: int  # the heaviest body that is not part of a leg
    bodies: np.ndarray
    floor: np.ndarray  # the static geoms that the soles can touch
    soles: np.ndarray  # the geoms that carry the robot
    ground: Ground
    standing_height: float  # m, of the centre in the start's pose with the lowest foot on the ground
    start: np.ndarray  # qpos: the scene's base position, level, with the joints at the default pose; or the keyframe's
    wheels: np.ndarray  # (joints,) whether the joint's target is a velocity
    keyframe: int | None = None
    centre_m: float = 0.0  # the centre is the base's origin or, where that is down at the feet, this far above it
    footprint: tuple[tuple[float, float], ...] = ((0.0, 0.0),)  # m, each sole's x and y from the base at the start

    @property
    def reach(self) -> float:
        """How far in m the furthest sole is from under the base, at the start."""
        return float(np.linalg.norm(self.footprint, axis=1).max())

    def centre_height(self, position: Array, quat: Array, ground: Ground | None = None) -> Array:
        """Return the height in m of the robot's centre over the ground, given the base's position and orientation.

        The lowest ground near the base counts, since a robot that leans over a step has not sunk.
        """
        ground = self.ground if ground is None else ground
        if ground.is_level:
            height = position[..., 2] - ground.height(position)
        else:
            near = position[..., None, :] + _AROUND_BASE * self.standing_height + np.array([0, 0, self.centre_m])
            height = position[..., 2] - ground.height(near).min(axis=-1)
        if not self.centre_m:
            return height
        return height + self.centre_m * (1 - 2 * (quat[..., 1] ** 2 + quat[..., 2] ** 2))

    @property
    def qpos_index(self) -> np.ndarray:
        """Where each joint is in qpos."""
        return self.scene.model.jnt_qposadr[self.joints]

    @property
    def dof_index(self) -> np.ndarray:
        """Where each joint is in qvel."""
        return self.scene.model.jnt_dofadr[self.joints]

    @functools.cached_property
    def delays(self) -> np.ndarray:
        """The delay in s of the scene's actuator on each joint."""
        by_joint = self.scene.actuators_by_joint()
        delay = self.scene.model.actuator_delay
        return np.array([delay[by_joint.get(joint, [])].max(initial=0.0) for joint in self.joints])

    @property
    def base_qpos(self) -> int:
        """Where the base's position and then its quaternion begin in qpos."""
        return _base_qpos(self.scene.model, self.base)

    @property
    def base_dof(self) -> int:
        """Where the base's linear and then its angular velocity begin in qvel."""
        return int(self.scene.model.body_dofadr[self.base])

    @property
    def feet(self) -> np.ndarray:
        """The bodies that hold the soles."""
        return np.unique(self.scene.model.geom_bodyid[self.soles])

    @property
    def colliders(self) -> np.ndarray:
        """The robot's geoms that can touch anything."""
        model = self.scene.model
        return np.flatnonzero(np.isin(model.geom_bodyid, self.bodies) & collides(model))

    @property
    def mass(self) -> float:
        """The whole robot's mass in kg."""
        return float(self.scene.model.body_subtreemass[self.base])

    @property
    def arms(self) -> list[str]:
        """The joints that are on no leg, and not between the base and the trunk."""
        model = self.scene.model
        carrying = set()
        for end in (*self.feet, self.trunk):
            carrying.update(ancestors(model, end))
        return [name for name, joint in zip(self.joint_names, self.joints) if model.jnt_bodyid[joint] not in carrying]

    @property
    def start_position(self) -> np.ndarray:
        """The base's position at the start, in m."""
        return self.start[self.base_qpos : self.base_qpos + 3]

    @functools.cached_property
    def start_ground_height(self) -> float:
        """The height in m of the highest ground under a sole at the start."""
        soles = self.start_position + np.c_[self.footprint, np.full(len(self.footprint), self.centre_m)]
        return float(np.max(self.ground.height(soles)))

    @property
    def clearance(self) -> float:
        """The gap in m between the lowest foot and the ground at the start. It is negative for a foot inside it."""
        return float(self.start_position[2] + self.centre_m - self.start_ground_height - self.standing_height)

    def height_at(self, pose: np.ndarray) -> float:
        """Return the standing height that another default pose would give, and at least half of the usual one."""
        if self.keyframe is not None or np.array_equal(pose, self.start[self.qpos_index]):
            return self.standing_height
        data = _posed(self.scene.model, self.base, self.joints, pose.tolist(), None)
        lowest = min(lowest_point(self.scene.model, data, geom) for geom in self.soles)
        return max(float(data.xpos[self.base, 2] + self.centre_m - lowest), self.standing_height / 2)

    def standing(self, sink: float = 0.0) -> np.ndarray:
        """Return the start's qpos, moved so that the lowest foot is `sink` m inside the ground."""
        qpos = self.start.copy()
        qpos[self.base_qpos + 2] -= self.clearance + sink
        return qpos


def ancestors(model: mujoco.MjModel, body: int) -> list[int]:
    """Return `body` and the bodies above it, without the world."""
    chain = []
    while body:
        chain.append(int(body))
        body = model.body_parentid[body]
    return chain


def collides(model: mujoco.MjModel) -> np.ndarray:
    """Say for each geom whether it can touch anything, or is only drawn."""
    paired = np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])
    return np.asarray(paired | (model.geom_contype != 0) | (model.geom_conaffinity != 0))


def _base_qpos(model: mujoco.MjModel, base: int) -> int:
    return int(model.jnt_qposadr[model.body_jntadr[base]])


def _find_soles(model: mujoco.MjModel, lowest: dict[int, float], standing_height: float) -> list[int]:
    """Return the lowest geoms of each foot. A foot is near the floor, with no lower body further down its chain.

    `lowest` holds the height of the lowest point of each geom that can touch the ground.
    """
    body_of = {geom: int(model.geom_bodyid[geom]) for geom in lowest}
    bottoms: dict[int, float] = {}
    for geom, height in lowest.items():
        bottoms[body_of[geom]] = min(height, bottoms.get(body_of[geom], height))
    ceiling = min(bottoms.values()) + _FOOT_BAND * standing_height
    near_floor = {body: height for body, height in bottoms.items() if height < ceiling}
    band = _SOLE_BAND * standing_height

    def is_foot(body: int) -> bool:
        if body not in near_floor:
            return False
        lower = [other for other, height in near_floor.items() if height < near_floor[body] - band]
        return not any(body in ancestors(model, other) for other in lower)

    return [geom for geom, body in body_of.items() if is_foot(body) and lowest[geom] < bottoms[body] + band]


def _find_centre(model: mujoco.MjModel, data: mujoco.MjData, base: int, lowest: dict[int, float]) -> float:
    """Return how far above the base's origin the robot's centre is. Some models put that origin between the soles."""
    geom = min(lowest, key=lowest.__getitem__, default=None)
    if geom is None or model.body_weldid[model.geom_bodyid[geom]] == base:
        return 0.0
    mujoco.mj_comPos(model, data)
    origin = data.xpos[base, 2] - lowest[geom]
    centre_of_mass = data.subtree_com[base, 2] - lowest[geom]
    return float(centre_of_mass - origin) if centre_of_mass > 0 and origin < _LOW_ORIGIN * centre_of_mass else 0.0


def _find_trunk(model: mujoco.MjModel, bodies: np.ndarray, soles: Sequence[int]) -> int:
    chains = [set(ancestors(model, model.geom_bodyid[geom])) for geom in soles]
    legs = set.union(*chains) - set.intersection(*chains)
    return int(max((body for body in bodies if body not in legs), key=lambda body: model.body_mass[body]))


def _find_base(scene: Scene, joints: np.ndarray) -> int:
    model = scene.model
    for joint in joints:
        if model.jnt_type[joint] < int(mujoco.mjtJoint.mjJNT_SLIDE):
            raise Unsupported(f"{scene.path}: joint {model.joint(joint).name} is not a hinge or a slide")
    floating = set(model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)])
    roots = set(model.body_rootid[model.jnt_bodyid[joints]])
    if len(roots) > 1 or not roots <= floating:
        raise InvalidInput(f"{scene.path}: the policy's joints are not on one floating base; add a <freejoint/>")
    return int(roots.pop())


def _find_keyframe(scene: Scene, name: str, base: int) -> int:
    key = scene.find("key", name, "the contract's keyframe")
    first = _base_qpos(scene.model, base)
    if np.linalg.norm(scene.model.key_qpos[key, first + 4 : first + 6]) > _LEVEL:
        raise Unsupported(f"{scene.path}: keyframe {name} tilts the base, and a trial starts level; name another")
    return key


def _posed(
    model: mujoco.MjModel, base: int, joints: np.ndarray, pose: Sequence[float], key: int | None
) -> mujoco.MjData:
    """Return the model with a level base, in `pose` or else in the keyframe `key`."""
    data = mujoco.MjData(model)
    if key is None:
        data.qpos[model.jnt_qposadr[joints]] = pose
    else:
        data.qpos = model.key_qpos[key]
    first = _base_qpos(model, base)
    data.qpos[first + 3 : first + 7] = (1, 0, 0, 0)
    mujoco.mj_kinematics(model, data)
    return data


def _pairs_with_the_world(model: mujoco.MjModel, bodies: np.ndarray) -> list[tuple[int, int]]:
    """Return each pair of a geom on `bodies` and a static geom that it can touch."""
    own = np.flatnonzero(np.isin(model.geom_bodyid, bodies)).tolist()
    static = np.flatnonzero(model.body_dofnum[model.body_weldid[model.geom_bodyid]] == 0).tolist()
    return [(geom, other) for geom in own for other in static if can_collide(model, geom, other)]


def find_robot(
    scene: Scene,
    joint_names: Sequence[str],
    default_pose: Sequence[float],
    keyframe: str | None = None,
    wheels: Sequence[str] = (),
) -> Robot:
    """Find the robot that has these joints in a scene.

    Args:
        scene: The scene, with its floor.
        joint_names: The joints that the policy drives.
        default_pose: The angle of each, in which the robot starts and its feet are found.
        keyframe: A keyframe of the scene to start from instead.
        wheels: The joints whose target is a velocity.
    """
    model = scene.model
    joints = np.array([scene.find("joint", name, "the contract") for name in joint_names])
    if len(set(joints)) < len(joints):
        raise InvalidInput(f"{scene.path}: two of the contract's joints name one joint here; correct the names")
    base = _find_base(scene, joints)
    key = None if keyframe is None else _find_keyframe(scene, keyframe, base)
    data = _posed(model, base, joints, default_pose, key)
    bodies = np.flatnonzero(model.body_rootid == base)
    pairs = _pairs_with_the_world(model, bodies)
    lowest = {geom: lowest_point(model, data, geom) for geom in sorted({geom for geom, _ in pairs})}
    centre_m = _find_centre(model, data, base, lowest)
    centre = data.xpos[base] + (0, 0, centre_m)
    ground = find_ground(model, data, sorted({static for _, static in pairs}), centre + np.array([0, 0, 1e-6]))
    if ground is None:
        raise InvalidInput(
            f"{scene.path}: no floor under the robot that it can collide with; "
            'add <geom type="plane" size="0 0 1"/> below it, with a conaffinity that matches the contype of the feet'
        )
    standing_height = float(centre[2] - min(lowest.values()))
    if standing_height <= 0:
        raise InvalidInput(f"{scene.path}: nothing below the base collides with the floor; give the feet geoms")
    soles = _find_soles(model, lowest, standing_height)
    footprint = (data.geom_xpos[soles] - centre) * (1, 1, 0)
    if not scene.states_height and key is None:
        data.qpos[_base_qpos(model, base) + 2] = np.max(ground.height(centre + footprint)) + standing_height - centre_m
    return Robot(
        scene=scene,
        joint_names=tuple(joint_names),
        joints=joints,
        base=base,
        trunk=_find_trunk(model, bodies, soles),
        bodies=bodies,
        floor=np.unique([static for geom, static in pairs if geom in soles]),
        soles=np.array(soles),
        ground=ground,
        standing_height=standing_height,
        start=data.qpos.copy(),
        wheels=np.array([name in wheels for name in joint_names]),
        keyframe=key,
        centre_m=centre_m,
        footprint=tuple((x, y) for x, y, _ in footprint.tolist()),
    )


def robot_of(scene: Scene, contract: Contract) -> Robot:
    """Find the robot that a contract drives in a scene."""
    wheels = contract.action.velocity_joints or ()
    return find_robot(scene, contract.joints, contract.default_pose, contract.keyframe, wheels)
