"""What the scene says about a robot's joints: their usual orders, their chains and their mirror images."""

import re
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import mujoco
import numpy as np

from gkjax.core.names import bare
from gkjax.sim.actuators import scene_limits
from gkjax.sim.robot import Robot, ancestors
from gkjax.studies.check import mirror_pairs

Order = tuple[str, ...]


@dataclass(frozen=True)
class Anatomy:
    """The build of a robot, by the names of its joints."""

    orders: dict[str, Order]  # by a description of each; the first is the actuators'
    chains: dict[str, frozenset[str]]  # the legs, the ankles, the waist and the arms
    joint_kinds: dict[str, frozenset[str]]  # the same joint of every leg, such as the knees
    mirror_pairs: tuple[tuple[str, str, float], ...]  # left, right, and the sign that mirrors an angle
    opposites: dict[str, str]  # on four legs, the same joint at the other end
    rest: dict[str, float]  # the angles in which the model is drawn
    ranges: dict[str, tuple[float, float]]  # of the joints that have one
    efforts: dict[str, float]  # the torque limits of the joints that have one
    keyframes: dict[str, dict[str, float]]
    imu_places: tuple[str, ...]  # where an IMU would read otherwise than on the floating base, the likeliest first


def _walk(robot: Robot, rank: Callable[[int], int | str], breadth_first: bool) -> Order:
    """Return the joints as a tool that walks the tree meets them. Each joint is a level, as in a URDF."""
    model = robot.scene.model
    ids = robot.joints.tolist()
    children: dict[int | None, list[int]] = {}
    for child in ids:
        above = ancestors(model, model.jnt_bodyid[child])
        parent = max((other for other in ids if other < child and model.jnt_bodyid[other] in above), default=None)
        children.setdefault(parent, []).append(child)
    waiting: deque[int | None] = deque([None])
    met = []
    while waiting:
        joint = waiting.popleft()
        met.append(joint)
        below = sorted(children.get(joint, ()), key=rank)
        if breadth_first:
            waiting.extend(below)
        else:
            waiting.extendleft(reversed(below))
    return tuple(robot.joint_names[ids.index(joint)] for joint in met[1:])


def _orders(robot: Robot) -> dict[str, Order]:
    model = robot.scene.model
    names = dict(zip(robot.joints.tolist(), robot.joint_names))
    driven = [model.joint(name).id for name in robot.scene.driven_joints()]

    def by_name(joint: int) -> str:
        return bare(names[joint])

    found = {
        "the scene's actuator order": tuple(names[j] for j in dict.fromkeys([*driven, *sorted(names)]) if j in names),
        "the scene's joint order": tuple(names[joint] for joint in sorted(names)),
        "breadth-first order": _walk(robot, by_name, breadth_first=True),
        "breadth-first order with the scene's branches": _walk(robot, int, breadth_first=True),
        "depth-first order by name": _walk(robot, by_name, breadth_first=False),
        "alphabetical order": tuple(sorted(robot.joint_names, key=bare)),
    }
    return {next(name for name in found if found[name] == order): order for order in found.values()}


def _legs(robot: Robot) -> list[list[str]]:
    """Return each leg's joints, from the hip down."""
    model = robot.scene.model
    chains = [set(ancestors(model, foot)) for foot in robot.feet]
    shared = set.intersection(*chains) if len(chains) > 1 else set()
    joints = sorted(zip(robot.joints, robot.joint_names))
    return [[name for joint, name in joints if model.jnt_bodyid[joint] in chain - shared] for chain in chains]


def _chains(robot: Robot) -> dict[str, frozenset[str]]:
    legs = _legs(robot)
    on_legs = frozenset(name for leg in legs for name in leg)
    arms = frozenset(robot.arms)
    chains = {
        "the legs": on_legs,
        "the ankles": frozenset(name for leg in legs for name in leg[4:]),
        "the waist": frozenset(robot.joint_names) - on_legs - arms,
        "the arms": arms,
    }
    return {name: joints for name, joints in chains.items() if 0 < len(joints) < len(robot.joint_names)}


def _joint_kinds(robot: Robot) -> dict[str, frozenset[str]]:
    """Name each kind by the words that its joints' names share, or else by listing them."""
    kinds = {}
    for joints in zip(*_legs(robot)):
        words = [re.findall(r"[^\W_]+", bare(joint)) for joint in joints]
        shared = [word for word in words[0] if all(word in own for own in words) and word.lower() != "joint"]
        name = f"the {' '.join(shared)} joints"
        kinds[name if shared and name not in kinds else ", ".join(joints)] = frozenset(joints)
    return kinds


def _opposites(robot: Robot, pairs: tuple[tuple[str, str, float], ...]) -> dict[str, str]:
    legs = _legs(robot)
    lefts = {left for left, _, _ in pairs}
    sides = [[leg for leg in legs if leg and (leg[-1] in lefts) == side] for side in (True, False)]
    if any(len(side) != 2 or len(side[0]) != len(side[1]) for side in sides):
        return {}
    return {a: b for front, rear in sides for a, b in (*zip(front, rear), *zip(rear, front))}


def _imu_places(robot: Robot) -> tuple[str, ...]:
    """Return the body that carries the legs, the trunk, and wherever the scene has a gyro."""
    model = robot.scene.model
    gyros = model.sensor_objid[model.sensor_type == int(mujoco.mjtSensor.mjSENS_GYRO)]
    sites = [site for site in gyros if model.site_bodyid[site] in robot.bodies]
    hips = max(set.intersection(*(set(ancestors(model, foot)) for foot in robot.feet)))
    bodies = [hips, robot.trunk, *model.site_bodyid[sites]]
    moving = [model.body(body).name for body in bodies if model.body_weldid[body] != robot.base]
    turned = [model.site(site).name for site in sites if abs(model.site_quat[site, 0]) < 0.999]
    return tuple(dict.fromkeys(filter(None, [*moving, *turned])))


def anatomy_of(robot: Robot) -> Anatomy:
    """Read a robot's build from its scene."""
    model = robot.scene.model
    names = robot.joint_names
    pairs = tuple((names[left], names[right], sign) for left, right, sign in mirror_pairs(robot))
    limits = scene_limits(robot)[0][:, 1].tolist()

    def by_name(qpos: np.ndarray) -> dict[str, float]:
        return dict(zip(names, qpos[robot.qpos_index].tolist()))

    return Anatomy(
        orders=_orders(robot),
        chains=_chains(robot),
        joint_kinds=_joint_kinds(robot),
        mirror_pairs=pairs,
        opposites=_opposites(robot, pairs),
        rest=by_name(model.qpos0),
        ranges={n: tuple(model.jnt_range[j].tolist()) for n, j in zip(names, robot.joints) if model.jnt_limited[j]},
        efforts={name: limit for name, limit in zip(names, limits) if np.isfinite(limit)},
        keyframes={model.key(i).name or str(i): by_name(qpos) for i, qpos in enumerate(model.key_qpos)},
        imu_places=_imu_places(robot),
    )
