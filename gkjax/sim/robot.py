"""What a legged robot is in a scene: its base, joints, feet and floor, found from structure and not names."""

from collections.abc import Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from gkjax.contract import Contract
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.sim import ground
from gkjax.sim.scene import Scene

_FOOT_BAND = 0.2  # of the standing height: how far above the lowest foot another foot may start
_SOLE_BAND = 0.02  # of the standing height: how far above a foot's lowest geom its sole extends
_LEVEL = 0.05  # a quaternion's x and y at a tilt of 0.1 rad


@dataclass(frozen=True, eq=False)
class Robot:
    """Ids are the scene's. Per-joint arrays are in the order of `joint_names`, the contract's."""

    scene: Scene
    joint_names: tuple[str, ...]
    joints: np.ndarray
    base: int  # the body with the free joint
    trunk: int  # the heaviest body that is not part of a leg
    bodies: np.ndarray
    floor: np.ndarray  # static geoms that the soles can touch
    soles: np.ndarray  # the geoms that carry the robot
    floor_height: float  # m, under the base at the start
    standing_height: float  # m, of the base in the start's pose with the lowest foot on the floor
    start: np.ndarray  # qpos: the scene's base position, level, joints at the default pose; or the keyframe's
    wheels: np.ndarray  # (joints,) whether the joint's target is a velocity
    keyframe: int | None = None

    @property
    def qpos_index(self) -> np.ndarray:
        return self.scene.model.jnt_qposadr[self.joints]

    @property
    def dof_index(self) -> np.ndarray:
        return self.scene.model.jnt_dofadr[self.joints]

    @property
    def base_qpos(self) -> int:
        return int(self.scene.model.jnt_qposadr[self.scene.model.body_jntadr[self.base]])

    @property
    def base_dof(self) -> int:
        return int(self.scene.model.body_dofadr[self.base])

    @property
    def feet(self) -> np.ndarray:
        return np.unique(self.scene.model.geom_bodyid[self.soles])

    @property
    def colliders(self) -> np.ndarray:
        """The robot's geoms that can touch anything."""
        model = self.scene.model
        return np.flatnonzero(np.isin(model.geom_bodyid, self.bodies) & collides(model))

    @property
    def mass(self) -> float:
        return float(self.scene.model.body_subtreemass[self.base])

    @property
    def arms(self) -> list[str]:
        """The joints that are on no leg, and not between the base and the trunk."""
        model = self.scene.model
        carrying = {body for end in (*self.feet, self.trunk) for body in ancestors(model, end)}
        return [name for name, joint in zip(self.joint_names, self.joints) if model.jnt_bodyid[joint] not in carrying]

    @property
    def clearance(self) -> float:
        """m between the lowest foot and the floor at the start; negative when it starts inside."""
        return float(self.start[self.base_qpos + 2] - self.floor_height - self.standing_height)

    def height_at(self, pose: np.ndarray) -> float:
        """The standing height that another default pose would give. Feet folded up to the base give a low one."""
        if self.keyframe is not None or np.array_equal(pose, self.start[self.qpos_index]):
            return self.standing_height
        data = _posed(self.scene.model, self.base, self.joints, pose.tolist(), None)
        lowest = min(ground.lowest_point(self.scene.model, data, geom) for geom in self.soles)
        return max(float(data.xpos[self.base, 2] - lowest), self.standing_height / 2)

    def standing(self, sink: float = 0.0) -> np.ndarray:
        """The start qpos, moved so that the lowest foot is `sink` m inside the floor."""
        qpos = self.start.copy()
        qpos[self.base_qpos + 2] -= self.clearance + sink
        return qpos


def ancestors(model: mujoco.MjModel, body: int) -> list[int]:
    """`body` and the bodies above it, without the world."""
    chain = []
    while body:
        chain.append(int(body))
        body = model.body_parentid[body]
    return chain


def collides(model: mujoco.MjModel) -> np.ndarray:
    """For each geom, whether it is more than a drawing."""
    paired = np.isin(np.arange(model.ngeom), [model.pair_geom1, model.pair_geom2])
    return np.asarray(paired | (model.geom_contype != 0) | (model.geom_conaffinity != 0))


def _soles(model: mujoco.MjModel, lowest: dict[int, float], height: float) -> list[int]:
    """A foot is the lowest body of its chain, near the floor. Its soles are its lowest geoms."""
    by_body: dict[int, float] = {}
    for geom, z in lowest.items():
        body = int(model.geom_bodyid[geom])
        by_body[body] = min(z, by_body.get(body, z))
    low = {body: z for body, z in by_body.items() if z < min(by_body.values()) + _FOOT_BAND * height}
    level = _SOLE_BAND * height

    def carried(body: int) -> bool:
        return any(z < low[body] - level and body in ancestors(model, other) for other, z in low.items())

    feet = [body for body in low if not carried(body)]
    return [g for g, z in lowest.items() if (b := int(model.geom_bodyid[g])) in feet and z < low[b] + level]


def _trunk(model: mujoco.MjModel, bodies: np.ndarray, soles: Sequence[int]) -> int:
    chains = [set(ancestors(model, model.geom_bodyid[geom])) for geom in soles]
    legs = set.union(*chains) - set.intersection(*chains)
    return int(max((body for body in bodies if body not in legs), key=lambda body: model.body_mass[body]))


def _base(scene: Scene, joints: np.ndarray) -> int:
    model = scene.model
    for joint in joints:
        if model.jnt_type[joint] < int(mujoco.mjtJoint.mjJNT_SLIDE):
            raise Unsupported(f"{scene.path}: joint {model.joint(joint).name} is not a hinge or a slide")
    free = set(model.jnt_bodyid[model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)])
    roots = set(model.body_rootid[model.jnt_bodyid[joints]])
    if len(roots) > 1 or not roots <= free:
        raise InvalidInput(f"{scene.path}: the policy's joints are not on one floating base; add a <freejoint/>")
    return int(roots.pop())


def robot_of(scene: Scene, contract: Contract) -> Robot:
    wheels = contract.action.velocity_joints or ()
    return find_robot(scene, contract.joints, contract.default_pose, contract.keyframe, wheels)


def _posed(
    model: mujoco.MjModel, base: int, joints: np.ndarray, pose: Sequence[float], key: int | None
) -> mujoco.MjData:
    data, first = mujoco.MjData(model), model.jnt_qposadr[model.body_jntadr[base]]
    if key is None:
        data.qpos[model.jnt_qposadr[joints]] = pose
    else:
        data.qpos = model.key_qpos[key]
    data.qpos[first + 3 : first + 7] = (1, 0, 0, 0)
    mujoco.mj_kinematics(model, data)
    return data


def _keyframe(scene: Scene, name: str, base: int) -> int:
    key = scene.find("key", name, "the contract's keyframe")
    first = scene.model.jnt_qposadr[scene.model.body_jntadr[base]]
    if np.linalg.norm(scene.model.key_qpos[key, first + 4 : first + 6]) > _LEVEL:
        raise Unsupported(f"{scene.path}: keyframe {name} tilts the base, and a trial starts level; name another")
    return key


def find_robot(
    scene: Scene,
    joint_names: Sequence[str],
    default_pose: Sequence[float],
    keyframe: str | None = None,
    wheels: Sequence[str] = (),
) -> Robot:
    model = scene.model
    joints = np.array([scene.find("joint", name, "the contract") for name in joint_names])
    if len(set(joints)) < len(joints):
        raise InvalidInput(f"{scene.path}: two of the contract's joints name one joint here; correct the names")
    base = _base(scene, joints)
    key = None if keyframe is None else _keyframe(scene, keyframe, base)
    data = _posed(model, base, joints, default_pose, key)
    bodies = np.flatnonzero(model.body_rootid == base)
    own = np.flatnonzero(np.isin(model.geom_bodyid, bodies))
    static = np.flatnonzero(model.body_dofnum[model.body_weldid[model.geom_bodyid]] == 0)
    pairs = [(g, s) for g in own.tolist() for s in static.tolist() if ground.can_collide(model, g, s)]
    floor_height = ground.floor_height(model, data, sorted({s for _, s in pairs}), data.xpos[base] + (0, 0, 1e-6))
    if floor_height is None:
        raise InvalidInput(
            f"{scene.path}: no floor under the robot that it can collide with; "
            'give the scene file and not the robot alone, or add <geom type="plane" size="0 0 1"/> below it'
        )
    lowest = {geom: ground.lowest_point(model, data, geom) for geom in sorted({g for g, _ in pairs})}
    height = float(data.xpos[base, 2] - min(lowest.values()))
    if height <= 0:
        raise InvalidInput(f"{scene.path}: nothing below the base collides with the floor; give the feet geoms")
    soles = _soles(model, lowest, height)
    return Robot(
        scene=scene,
        joint_names=tuple(joint_names),
        joints=joints,
        base=base,
        trunk=_trunk(model, bodies, soles),
        bodies=bodies,
        floor=np.unique([s for g, s in pairs if g in soles]),
        soles=np.array(soles),
        floor_height=floor_height,
        standing_height=height,
        start=data.qpos.copy(),
        wheels=np.array([name in wheels for name in joint_names]),
        keyframe=key,
    )
