"""What a scene holds besides its floor: finding the obstacle at a place, and taking them all away."""

import dataclasses
import hashlib
import math
from dataclasses import dataclass

import mujoco
import numpy as np

from gkjax.sim.ground import height_below
from gkjax.sim.robot import Robot
from gkjax.sim.scene import Scene

_SAME_HEIGHT_M = 1e-6
CONTACT_SETTINGS = ("contype", "conaffinity", "condim", "priority", "friction", "solref", "solimp", "margin")


@dataclass(frozen=True)
class Obstacle:
    """A static geom, as seen from where the robot starts.

    Attributes:
        name: Its name in the scene, which may be empty.
        shape: MuJoCo's type of geom, such as `box` or `hfield`.
        height_m: How far its top is above the ground at the start.
        distance_m: How far away its nearest side is.
        bearing_deg: In which direction that is: 0 is the scene's x, and 90 its y.
    """

    name: str
    shape: str
    height_m: float
    distance_m: float
    bearing_deg: float


def _at_rest(model: mujoco.MjModel) -> mujoco.MjData:
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return data


def _support(robot: Robot, data: mujoco.MjData) -> int:
    """Return the geom that the robot starts on, and a plane if one is as high as any other."""
    model = robot.scene.model
    above = robot.start_position + np.array([0, 0, robot.centre_m + _SAME_HEIGHT_M])

    def rank(geom: int) -> tuple[bool, bool]:
        height = height_below(model, data, [geom], above)
        carries = height is not None and abs(height - robot.ground.height(above)) < _SAME_HEIGHT_M
        return carries, _is_level_plane(model, data, geom)

    return int(max(robot.floor, key=rank))


def _is_level_plane(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> bool:
    return bool(model.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_PLANE) and data.geom_xmat[geom, 8] > 1 - 1e-9)


def obstacle_geoms(robot: Robot) -> list[int]:
    """Return the static geoms that the feet can touch, but for a level plane that the robot starts on."""
    model = robot.scene.model
    data = _at_rest(model)
    support = _support(robot, data)
    return [int(geom) for geom in robot.floor if geom != support or not _is_level_plane(model, data, geom)]


def obstacle_near(robot: Robot, place: np.ndarray) -> Obstacle:
    """Return the obstacle whose bounding box is nearest to a place (x, y). The scene must have one."""
    model = robot.scene.model
    data = _at_rest(model)
    start = robot.start_position[:2]

    def bounds(geom: int) -> tuple[np.ndarray, np.ndarray]:
        rotation = data.geom_xmat[geom].reshape(3, 3)
        centre = data.geom_xpos[geom] + rotation @ model.geom_aabb[geom, :3]
        reach = np.abs(rotation) @ model.geom_aabb[geom, 3:]
        return centre - reach, centre + reach

    def way_to(geom: int, point: np.ndarray) -> np.ndarray:
        low, high = bounds(geom)
        return np.asarray(np.clip(point, low[:2], high[:2]) - point)

    geom = min(obstacle_geoms(robot), key=lambda own: [math.hypot(*way_to(own, point)) for point in (place, start)])
    way = way_to(geom, start)
    return Obstacle(
        name=model.geom(geom).name,
        shape=mujoco.mjtGeom(int(model.geom_type[geom])).name.removeprefix("mjGEOM_").lower(),
        height_m=float(bounds(geom)[1][2] - robot.start_ground_height),
        distance_m=math.hypot(*way),
        bearing_deg=math.degrees(math.atan2(way[1], way[0])),
    )


def bare_scene(robot: Robot) -> Scene:
    """Return the robot's scene with nothing to touch but a level plane, at the height of the ground at the start."""
    scene = robot.scene
    model = scene.model
    support = _support(robot, _at_rest(model))
    obstacles = obstacle_geoms(robot)
    spec = scene.spec.copy()
    spec.compile()  # which puts its geoms in the order of their ids
    geoms = list(spec.geoms)
    if support in obstacles:
        settings = {key: getattr(geoms[support], key) for key in CONTACT_SETTINGS}
        place = (0, 0, robot.start_ground_height)
        plane = spec.worldbody.add_geom(type=mujoco.mjtGeom.mjGEOM_PLANE, size=(0, 0, 0.05), pos=place, **settings)
        name = geoms[support].name
        geoms[support].name = ""
        plane.name = name  # so that it takes over the contact pairs
    gone = {geoms[geom].name for geom in obstacles}
    for pair in spec.pairs:
        if gone & {pair.geomname1, pair.geomname2}:
            spec.delete(pair)
    for geom in obstacles:
        geoms[geom].contype = 0
        geoms[geom].conaffinity = 0
    digest = hashlib.sha256(f"bare {scene.digest}".encode()).hexdigest()
    return dataclasses.replace(scene, spec=spec, model=spec.copy().compile(), digest=digest)
