"""Where a posed model's geoms are against the ground."""

from collections.abc import Sequence

import mujoco
import numpy as np


def can_collide(model: mujoco.MjModel, a: int, b: int) -> bool:
    paired = any({a, b} == {g1, g2} for g1, g2 in zip(model.pair_geom1, model.pair_geom2))
    kind, affinity = model.geom_contype, model.geom_conaffinity
    return paired or bool(kind[a] & affinity[b] or kind[b] & affinity[a])


def lowest_point(model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> float:
    up, size = data.geom_xmat[geom, 6:], model.geom_size[geom]  # the world's z in the geom's frame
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
            first = model.mesh_vertadr[mesh := model.geom_dataid[geom]]
            reach = -(model.mesh_vert[first : first + model.mesh_vertnum[mesh]] @ up).min()
        case _:
            reach = size @ np.abs(up)
    return float(data.geom_xpos[geom, 2] - reach)


def floor_height(model: mujoco.MjModel, data: mujoco.MjData, geoms: Sequence[int], point: np.ndarray) -> float | None:
    """The height of the nearest of `geoms` straight below `point`."""
    down, heights = np.array([0.0, 0.0, -1.0]), []
    for geom in geoms:
        match kind := mujoco.mjtGeom(int(model.geom_type[geom])):
            case mujoco.mjtGeom.mjGEOM_HFIELD:
                distance = mujoco.mj_rayHfield(model, data, geom, point, down)
            case mujoco.mjtGeom.mjGEOM_MESH | mujoco.mjtGeom.mjGEOM_SDF:
                distance = mujoco.mj_rayMesh(model, data, geom, point, down)
            case _:  # a plane collides beyond its drawn size
                size = model.geom_size[geom] * (kind != mujoco.mjtGeom.mjGEOM_PLANE)
                distance = mujoco.mju_rayGeom(data.geom_xpos[geom], data.geom_xmat[geom], size, point, down, kind)
        if distance >= 0:
            heights.append(float(point[2] - distance))
    return max(heights, default=None)
