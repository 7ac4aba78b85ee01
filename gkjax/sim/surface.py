"""The surface that a scene's own static geoms make: where a ray that points straight down meets them.

Each kind of shape is a table that NumPy and JAX can both search, so a compiled controller needs no simulator for it.
"""

import hashlib
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from gkjax.core import Array

NOTHING = -1e9  # the height of a shape that a ray misses

_Geom = mujoco.mjtGeom
_UPRIGHT = 1 - 1e-9  # a cosine
_FACING_UP = 1e-6  # likewise
_ON_THE_EDGE = 1e-6  # m; so that no ray slips between two triangles in float32
_MOST_CELLS = 2**16
_BOX_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=3)))
_BOX_SIDES = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])


class HeightField(NamedTuple):
    """A level grid of heights. As in MuJoCo, the diagonal from its first corner halves each cell."""

    position: Array  # (3,) of its centre, at a height of 0
    axes: Array  # (2, 2) its x and y in the world, as columns
    half: Array  # (2,) m
    elevation: Array  # (rows along y, columns along x) m

    @classmethod
    def of(cls, model: mujoco.MjModel, data: mujoco.MjData, geom: int) -> "HeightField":
        """Return a posed geom's height field."""
        field = model.hfield(model.geom_dataid[geom])
        axes = data.geom_xmat[geom].reshape(3, 3)[:2, :2].copy()
        return cls(data.geom_xpos[geom].copy(), axes, field.size[:2].copy(), field.data * field.size[2])

    def heights(self, point: Array) -> Array:
        """Return its height at points `(..., 3)`, as `(..., 1)`."""
        xp = point.__array_namespace__()
        elevation = xp.asarray(self.elevation)
        last = np.array(elevation.shape[::-1]) - 1
        local = xp.sum((point[..., :2] - self.position[:2])[..., None] * self.axes, axis=-2)
        place = (local / self.half + 1) * (last / 2)
        corner = xp.clip(xp.floor(place).astype(int), 0, last - 1)
        within = place - corner
        column = corner[..., 0]
        row = corner[..., 1]
        is_lower = within[..., 0] >= within[..., 1]
        first = elevation[row, column]
        middle = elevation[row + 1 - is_lower, column + is_lower]
        opposite = elevation[row + 1, column + 1]
        height = first + within.max(axis=-1) * (middle - first) + within.min(axis=-1) * (opposite - middle)
        return xp.where((xp.abs(local) <= self.half).all(axis=-1), self.position[2] + height, NOTHING)[..., None]


class _Planes(NamedTuple):
    rows: np.ndarray  # (planes, 3) the slope along x, that along y, and the height at the origin

    def heights(self, point: Array) -> Array:
        return point[..., :1] * self.rows[:, 0] + point[..., 1:2] * self.rows[:, 1] + self.rows[:, 2]


class _Triangles(NamedTuple):
    """Triangles that face up, sorted into the square cells of a map.

    A triangle is four linear functions of the way from its first corner: the distance inside each side, and the height.
    """

    corners: np.ndarray  # (triangles, 2)
    functions: np.ndarray  # (triangles, 4, 3)
    low: np.ndarray  # (2,) the map's corner
    cell: float  # m
    by_cell: np.ndarray  # (x, y, most) the triangles that reach each cell, filled up with triangle 0

    @classmethod
    def of(cls, triangles: np.ndarray) -> "_Triangles":
        first = triangles[:, 0]
        flat = triangles[..., :2] - first[:, None, :2]
        sides = np.roll(flat, -1, axis=1) - flat
        inward = sides[..., ::-1] * (-1, 1) / np.linalg.norm(sides, axis=-1, keepdims=True)
        insides = np.dstack([inward, -np.sum(inward * flat, axis=-1)])
        normals = _normals(triangles)
        height = np.c_[-normals[:, :2] / normals[:, 2:], first[:, 2]]

        bounds = np.array([triangles[..., :2].min(axis=1), triangles[..., :2].max(axis=1)])
        low = bounds[0].min(axis=0) - 2 * _ON_THE_EDGE
        extent = bounds[1].max(axis=0) + 2 * _ON_THE_EDGE - low
        usual = float(np.median((bounds[1] - bounds[0]).min(axis=1))) / 2
        cell = max(usual, math.sqrt(extent.prod() / _MOST_CELLS), extent.max() / _MOST_CELLS)
        spans = ((bounds + np.array([-1, 1])[:, None, None] * _ON_THE_EDGE - low) // cell).astype(int)
        counts = np.zeros((extent // cell).astype(int) + 1, int)
        windows = [np.s_[x : far_x + 1, y : far_y + 1] for (x, y), (far_x, far_y) in zip(*spans.tolist())]
        for window in windows:
            counts[window] += 1
        by_cell = np.zeros((*counts.shape, counts.max()), np.int32)
        for number, window in enumerate(windows):
            counts[window] -= 1
            np.put_along_axis(by_cell[window], counts[window][..., None], number, axis=-1)
        return cls(first[:, :2], np.concatenate([insides, height[:, None]], axis=1), low, cell, by_cell)

    def heights(self, point: Array) -> Array:
        xp = point.__array_namespace__()
        last = np.array(self.by_cell.shape[:2]) - 1
        cell = xp.clip(xp.floor((point[..., :2] - self.low) / self.cell).astype(int), 0, last)
        near = xp.asarray(self.by_cell)[cell[..., 0], cell[..., 1]]
        way = point[..., None, :2] - xp.asarray(self.corners)[near]
        functions = xp.asarray(self.functions)[near]
        values = functions[..., 0] * way[..., :1] + functions[..., 1] * way[..., 1:] + functions[..., 2]
        return xp.where(values[..., :3].min(axis=-1) >= -_ON_THE_EDGE, values[..., 3], NOTHING)


class _Rounds(NamedTuple):
    """Ellipsoids and cylinders, each as a unit shape in a scaled frame. A capsule is a cylinder and two spheres."""

    centres: np.ndarray  # (shapes, 3)
    frames: np.ndarray  # (shapes, 3, 3) from the world to the unit shape
    is_ball: np.ndarray  # (shapes,) 1 for an ellipsoid, and 0 for a cylinder along the frame's z

    def heights(self, point: Array) -> Array:
        xp = point.__array_namespace__()
        start = xp.sum(self.frames[..., :2] * (point[..., None, :2] - self.centres[:, :2])[..., None, :], axis=-1)
        up = self.frames[..., 2]
        curved = np.c_[np.ones((len(up), 2)), self.is_ball]
        steepness = np.maximum(np.sum(curved * up**2, axis=-1), 1e-12)
        middle = -xp.sum(curved * up * start, axis=-1) / steepness
        room = 1 - xp.sum(curved * (start + middle[..., None] * up) ** 2, axis=-1)
        half = xp.sqrt(xp.maximum(room, 0) / steepness)
        along = np.where(np.abs(up[:, 2]) < 1e-6, 1e-6, up[:, 2])
        top = xp.minimum(middle + half, 1 / np.abs(along) - start[..., 2] / along)
        bottom = xp.maximum(middle - half, -1 / np.abs(along) - start[..., 2] / along)
        return xp.where((room >= 0) & (top >= bottom), self.centres[:, 2] + top, NOTHING)


def _normals(triangles: np.ndarray) -> np.ndarray:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])


def _halves(quads: np.ndarray) -> np.ndarray:
    return np.concatenate([quads[:, [0, 1, 2]], quads[:, [0, 2, 3]]])


def _own_triangles(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Return the triangles of a box, a mesh or a height field, in the geom's frame."""
    asset = model.geom_dataid[geom]
    if model.geom_type[geom] == int(_Geom.mjGEOM_BOX):
        return _halves((_BOX_CORNERS * model.geom_size[geom])[_BOX_SIDES])
    if model.geom_type[geom] != int(_Geom.mjGEOM_HFIELD):
        faces = model.mesh_face[model.mesh_faceadr[asset] :][: model.mesh_facenum[asset]]
        return np.asarray(model.mesh_vert[model.mesh_vertadr[asset] + faces], float)
    field = model.hfield(asset)
    across = [np.linspace(-half, half, count) for half, count in zip(field.size, field.data.shape[::-1])]
    grid = np.dstack([*np.meshgrid(*across), field.data * field.size[2]])
    grid = np.pad(grid, ((1, 1), (1, 1), (0, 0)), "edge")  # its sides, which face up where it is tilted
    grid[[0, -1], :, 2] = -field.size[3]
    grid[:, [0, -1], 2] = -field.size[3]
    return _halves(np.stack([grid[:-1, :-1], grid[:-1, 1:], grid[1:, 1:], grid[1:, :-1]], axis=2).reshape(-1, 4, 3))


def _own_rounds(kind: mujoco.mjtGeom, size: np.ndarray) -> list[tuple[float, Any, int]]:
    """Return each round part of a geom: its place on the geom's z, its radii, and whether it is an ellipsoid."""
    tube = (0.0, size[[0, 0, 1]], 0)
    if kind == _Geom.mjGEOM_CAPSULE:
        return [tube, *((end, size[[0, 0, 0]], 1) for end in (-size[1], size[1]))]
    if kind == _Geom.mjGEOM_CYLINDER:
        return [tube]
    return [(0.0, size if kind == _Geom.mjGEOM_ELLIPSOID else size[[0, 0, 0]], 1)]


def _tables(model: mujoco.MjModel, data: mujoco.MjData, geoms: Sequence[int]) -> Iterator[Any]:
    planes = []
    rounds = []
    triangles = [np.zeros((0, 3, 3))]
    for geom in geoms:
        kind = _Geom(int(model.geom_type[geom]))
        position = data.geom_xpos[geom]
        rotation = data.geom_xmat[geom].reshape(3, 3)
        up = rotation[:, 2]
        if kind == _Geom.mjGEOM_PLANE:
            planes += [(*(-up[:2] / up[2]), position @ up / up[2])] if up[2] > _FACING_UP else []
        elif kind == _Geom.mjGEOM_HFIELD and up[2] > _UPRIGHT:
            yield HeightField.of(model, data, geom)
        elif kind in (_Geom.mjGEOM_SPHERE, _Geom.mjGEOM_ELLIPSOID, _Geom.mjGEOM_CAPSULE, _Geom.mjGEOM_CYLINDER):
            for along, radii, is_ball in _own_rounds(kind, model.geom_size[geom]):
                rounds.append((position + along * up, (rotation / radii).T, is_ball))
        else:
            triangles.append(position + _own_triangles(model, geom) @ rotation.T)
    faces = np.concatenate(triangles)
    normals = _normals(faces)
    upward = faces[normals[:, 2] > _FACING_UP * np.linalg.norm(normals, axis=1)]
    if planes:
        yield _Planes(np.array(planes))
    if rounds:
        yield _Rounds(*map(np.array, zip(*rounds)))
    if len(upward):
        yield _Triangles.of(upward)


class Surface:
    """The ground of a scene that is not one level floor.

    Args:
        model: The model.
        data: Its posed geoms.
        geoms: The static geoms that make the ground.
        level: The height that stands in where there is no ground, so that a robot which drops there has fallen.
    """

    is_level = False

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData, geoms: Sequence[int], level: float) -> None:
        self._tables = list(_tables(model, data, geoms))
        self._level = level
        parts = [np.asarray(part).tobytes() for table in [*self._tables, [level]] for part in table]
        self.fingerprinted_by = hashlib.sha256(b"".join(parts)).hexdigest()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Surface) and other.fingerprinted_by == self.fingerprinted_by

    def __hash__(self) -> int:
        return hash(self.fingerprinted_by)

    def height(self, position: Array) -> Array:
        """Return the height of the first surface under each position. With no z, that is the highest one."""
        xp = position.__array_namespace__()
        heights = xp.concatenate([table.heights(position) for table in self._tables], axis=-1)
        if position.shape[-1] > 2:
            heights = xp.where(heights <= position[..., 2:], heights, NOTHING)
        highest = heights.max(axis=-1)
        return xp.where(highest > NOTHING / 2, highest, self._level)
