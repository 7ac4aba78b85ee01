"""The ground: how high it is under any point, and where a posed model's geoms are against it.

Code that needs the ground's height asks a `Ground`, and never assumes a level floor. To add a kind of ground, write a
class that follows the protocol, and list a function that recognises it in `GROUNDS`.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import mujoco
import numpy as np

from gkjax.core import Array
from gkjax.sim.surface import Surface

_DOWN = np.array([0.0, 0.0, -1.0])


class Ground(Protocol):
    """The surface that a robot stands on. Equal grounds share compiled programs, so it must be hashable."""

    @property
    def is_level(self) -> bool:
        """Whether it is equally high everywhere."""

    def height(self, position: Array) -> Array:
        """Return the ground's height in m under positions `(..., 2 or 3)`, which may be NumPy or JAX arrays."""


@dataclass(frozen=True)
class LevelGround:
    """A floor that is equally high everywhere."""

    level: float  # m
    is_level = True

    def height(self, position: Array) -> Array:
        """Return the floor's height, which broadcasts against any positions."""
        return self.level


def height_below(model: mujoco.MjModel, data: mujoco.MjData, geoms: Sequence[int], point: np.ndarray) -> float | None:
    """Return the height of the nearest of `geoms` straight below `point`, or None if none is there."""
    heights = []
    for geom in geoms:
        kind = mujoco.mjtGeom(int(model.geom_type[geom]))
        match kind:
            case mujoco.mjtGeom.mjGEOM_HFIELD:
                distance = mujoco.mj_rayHfield(model, data, geom, point, _DOWN)
            case mujoco.mjtGeom.mjGEOM_MESH | mujoco.mjtGeom.mjGEOM_SDF:
                distance = mujoco.mj_rayMesh(model, data, geom, point, _DOWN)
            case _:
                endless = kind == mujoco.mjtGeom.mjGEOM_PLANE  # a plane collides beyond its drawn size
                size = np.zeros(3) if endless else model.geom_size[geom]
                distance = mujoco.mju_rayGeom(data.geom_xpos[geom], data.geom_xmat[geom], size, point, _DOWN, kind)
        if distance >= 0:
            heights.append(float(point[2] - distance))
    return max(heights, default=None)


def _level_ground(model: mujoco.MjModel, data: mujoco.MjData, geoms: Sequence[int], start: np.ndarray) -> Ground | None:
    """Recognise one level box, or level planes."""
    kinds = model.geom_type[geoms]
    is_box = len(geoms) == 1 and kinds[0] == int(mujoco.mjtGeom.mjGEOM_BOX)
    is_floor = is_box or (kinds == int(mujoco.mjtGeom.mjGEOM_PLANE)).all()
    if not is_floor or (np.abs(data.geom_xmat[geoms, 8]) < 1 - 1e-9).any():
        return None
    level = height_below(model, data, geoms, start)
    return None if level is None else LevelGround(level)


def _own_surface(model: mujoco.MjModel, data: mujoco.MjData, geoms: Sequence[int], start: np.ndarray) -> Ground | None:
    level = height_below(model, data, geoms, start)
    return None if level is None else Surface(model, data, geoms, level)


# Each takes the posed model, the static geoms that the robot can touch and its start. The first to give a ground wins.
GROUNDS: list[Callable[[mujoco.MjModel, mujoco.MjData, Sequence[int], np.ndarray], Ground | None]] = [
    _level_ground,
    _own_surface,
]


def find_ground(model: mujoco.MjModel, data: mujoco.MjData, geoms: Sequence[int], start: np.ndarray) -> Ground | None:
    """Return the ground that these static geoms make, or None if there is none under the position `start`."""
    for recognise in GROUNDS:
        ground = recognise(model, data, geoms, start)
        if ground is not None:
            return ground
    return None


def can_collide(model: mujoco.MjModel, first: int, second: int) -> bool:
    """Say whether two geoms have an explicit pair, or contact types that match."""
    if any({first, second} == set(pair) for pair in zip(model.pair_geom1, model.pair_geom2)):
        return True
    kind = model.geom_contype
    affinity = model.geom_conaffinity
    return bool(kind[first] & affinity[second] or kind[second] & affinity[first])


def lowest_point(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> float:
    """Return the height in m of the lowest point of a posed geom."""
    up = data.geom_xmat[geom, 6:]  # the world's z in the geom's frame
    size = model.geom_size[geom]
    match mujoco.mjtGeom(int(model.geom_type[geom])):
        case mujoco.mjtGeom.mjGEOM_SPHERE:
            reach = size[0]
        case mujoco.mjtGeom.mjGEOM_CAPSULE:
            reach = size[0] + size[1] * abs(up[2])
        case mujoco.mjtGeom.mjGEOM_CYLINDER:
            reach = size[0] * np.hypot(up[0], up[1]) + size[1] * abs(up[2])
        case mujoco.mjtGeom.mjGEOM_ELLIPSOID:
            reach = np.linalg.norm(size * up)
        case mujoco.mjtGeom.mjGEOM_MESH:
            mesh = model.geom_dataid[geom]
            first = model.mesh_vertadr[mesh]
            reach = -(model.mesh_vert[first : first + model.mesh_vertnum[mesh]] @ up).min()
        case _:
            reach = size @ np.abs(up)
    return float(data.geom_xpos[geom, 2] - reach)
