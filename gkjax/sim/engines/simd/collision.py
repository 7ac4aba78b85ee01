"""The contacts between a robot's soles and a level floor, at the points that C MuJoCo chooses.

Each geom has a fixed number of possible contacts. One that is not touching stays in the kernel, and exerts no force.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import mujoco
import numpy as np

from gkjax.sim.engines.simd.model import LaneModel, refusal
from gkjax.sim.engines.simd.nearby import TerrainParts, find_terrain
from gkjax.sim.engines.simd.smooth import Frame, Kinematics
from gkjax.sim.engines.simd.spatial import TINY, constant, cross, normalized
from gkjax.sim.engines.simd.tracing import LookupTable, Number, maximum, minimum, own_row, shared_row, vector, where
from gkjax.sim.ground import can_collide
from gkjax.sim.plant import Plant

UP = constant(np.array([0, 0, 1]))

_Geom = mujoco.mjtGeom
_USUAL_TANGENT = constant(np.array([0, 1, 0]))
_NO_CONTACT = UP * 100.0  # an offset that puts a point far above the floor
_LEAST_FRICTION = 1e-5  # MuJoCo's mjMINMU
_VERTICES_AT_ONCE = 16


class ContactParameters(NamedTuple):
    """How a pair of geoms behaves in contact. The names are MuJoCo's."""

    dim: int
    margin: float
    friction: np.ndarray  # (5,) two for sliding, one for turning and two for rolling
    solref: np.ndarray
    solimp: np.ndarray


class Contact(NamedTuple):
    """A point at which the robot may touch the ground."""

    geom: int
    dist: Number
    pos: np.ndarray  # midway between the two surfaces
    tangent: np.ndarray  # the first axis of friction
    parameters: ContactParameters
    normal: np.ndarray = UP


class Floor(NamedTuple):
    """What the robot walks on: a level plane, or else `terrain`, of which `geom` is then one part."""

    geom: int
    height: float
    terrain: TerrainParts | None = None


def find_floor(plant: Plant) -> Floor:
    """Return the ground, or refuse one that the kernel cannot collide with these feet."""
    assert plant.contact_geoms
    model = plant.model
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    moving = model.body_rootid[model.geom_bodyid] == model.jnt_bodyid[0]
    own = np.flatnonzero(moving).tolist()
    floor, *others = (g for g in np.flatnonzero(~moving).tolist() if any(can_collide(model, g, geom) for geom in own))
    if others or model.geom_type[floor] != int(_Geom.mjGEOM_PLANE) or data.geom_xmat[floor, 8] < 1 - 1e-12:
        terrain = find_terrain(plant, [floor, *others], own)
        return Floor(terrain.geom, 0.0, terrain)
    for sole in plant.contact_geoms[0]:
        kind = _Geom(int(model.geom_type[sole]))
        if kind not in _POINTS:
            raise refusal(f"a foot of the type {kind.name.removeprefix('mjGEOM_').lower()}")
    return Floor(floor, float(data.geom_xpos[floor, 2]))


def _mixed(model: LaneModel, first: int, second: int) -> ContactParameters:
    """Combine the parameters of two geoms. The one with the higher priority decides alone, except on the margin."""
    mj = model.mj
    margin = float(mj.geom_margin[first] + mj.geom_margin[second])
    highest = max(mj.geom_priority[[first, second]])
    deciding = [geom for geom in (first, second) if mj.geom_priority[geom] == highest]
    one = deciding[0]
    other = deciding[-1]
    sliding, turning, rolling = map(maximum, model["geom_friction"][one], model["geom_friction"][other])
    ours, theirs = model["geom_solref"][[one, other]]
    standard = (ours[0] > 0) & (theirs[0] > 0)
    return ContactParameters(
        dim=int(max(mj.geom_condim[deciding])),
        margin=margin,
        friction=vector([sliding, sliding, turning, rolling, rolling]),
        solref=vector(where(standard, 0.5 * (a + b), minimum(a, b)) for a, b in zip(ours, theirs)),
        solimp=0.5 * (model["geom_solimp"][one] + model["geom_solimp"][other]),
    )


def contact_parameters(model: LaneModel, floor: int, sole: int) -> ContactParameters:
    """Return the parameters of an explicit <pair> of these geoms, or else those that follow from the geoms."""
    mj = model.mj
    found = _mixed(model, floor, sole)
    for pair, geoms in enumerate(zip(mj.pair_geom1, mj.pair_geom2)):
        if set(geoms) == {floor, sole}:
            own = (model[f"pair_{name}"][pair] for name in ("margin", "friction", "solref", "solimp"))
            found = ContactParameters(int(mj.pair_dim[pair]), *own)
    return found._replace(friction=vector(maximum(value, _LEAST_FRICTION) for value in found.friction))


# Each of the following returns the points of a geom's surface that may touch the floor, as offsets from its centre.


def _sphere(model: LaneModel, geom: int, mat: np.ndarray) -> list[np.ndarray]:
    return [UP * -model["geom_size"][geom, 0]]


def _capsule(model: LaneModel, geom: int, mat: np.ndarray) -> list[np.ndarray]:
    radius, half_length, _ = model["geom_size"][geom]
    return [mat[:, 2] * end - UP * radius for end in (half_length, -half_length)]


def _downward(offset: np.ndarray) -> np.ndarray:
    return offset * where(offset[2] > 0, -1.0, 1.0)


def _box(model: LaneModel, geom: int, mat: np.ndarray) -> list[np.ndarray]:
    """Of each two opposite corners, the lower one."""
    size = model["geom_size"][geom]
    return [_downward(mat.dot(size * vector([x, y, 1.0]))) for x in (-1.0, 1.0) for y in (-1.0, 1.0)]


def _cylinder(model: LaneModel, geom: int, mat: np.ndarray) -> list[np.ndarray]:
    """The lowest point of each rim, and two more that make an equal-sided triangle on the lower rim."""
    radius, half_length, _ = model["geom_size"][geom]
    axis = _downward(mat[:, 2])
    leaning = axis[:2].dot(axis[:2])
    steepest = normalized(vector([axis[0] * axis[2], axis[1] * axis[2], -leaning]))
    outward = vector(where(leaning > TINY, down, level) for down, level in zip(steepest, mat[:, 0])) * radius
    sideways = cross(outward, axis) * (math.sqrt(3) / 2)
    end = axis * half_length
    return [outward + end, outward - end, end - outward * 0.5 + sideways, end - outward * 0.5 - sideways]


def _widest_four(polygon: np.ndarray) -> list[int]:
    """Choose up to four vertices of a convex polygon, the first among them, by MuJoCo's greedy search for area."""
    count = len(polygon)
    corners = list(range(min(count, 4)))

    def area(chosen: list[int]) -> float:
        a, b, c, d = polygon[chosen]
        return float(np.linalg.norm(np.cross(a - c, b - d)))

    def advance(corner: int) -> bool:
        moved = [*corners[:corner], (corners[corner] + 1) % count, *corners[corner + 1 :]]
        gains = area(moved) > area(corners)
        if gains:
            corners[:] = moved
        return gains

    while count > 4 and advance(3):
        for corner in (2, 1):
            while advance(corner):
                pass
    return corners


class _Hull(NamedTuple):
    """A convex mesh as tables. A corner is one vertex of one face, and a vertex's corners are consecutive."""

    scanned: LookupTable  # so many vertices in each row
    vertices: LookupTable  # a vertex, its first corner, and one past its last
    normals: LookupTable  # of each corner's face
    partners: LookupTable  # for each corner, up to three more vertices of its face; each has a 1 after it if it exists


def _hull(model: mujoco.MjModel, mesh: int) -> _Hull:
    points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
    corners: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {}
    for face in range(model.mesh_polyadr[mesh], model.mesh_polyadr[mesh] + model.mesh_polynum[mesh]):
        outline = model.mesh_polyvert[model.mesh_polyvertadr[face] :][: model.mesh_polyvertnum[face]]
        for place, vertex in enumerate(outline.tolist()):
            polygon = points[np.roll(outline, -place)]
            partners = np.zeros((3, 4))
            for row, other in zip(partners, _widest_four(polygon)[1:]):
                row[:] = (*polygon[other], 1)
            corners.setdefault(vertex, []).append((model.mesh_polynormal[face], partners.ravel()))
    if not corners:
        raise refusal("a foot whose mesh has no convex hull")
    used = points[list(corners)]
    counts = np.array([len(own) for own in corners.values()])
    ends = np.cumsum(counts)
    padded = np.pad(used, ((0, -len(used) % _VERTICES_AT_ONCE), (0, 0)), "edge")
    normals, partner_rows = zip(*(corner for own in corners.values() for corner in own))
    tables = (padded.reshape(-1, 3 * _VERTICES_AT_ONCE), np.c_[used, ends - counts, ends], normals, partner_rows)
    return _Hull(*(LookupTable(np.array(rows)) for rows in tables))


def _mesh(model: LaneModel, geom: int, mat: np.ndarray) -> list[np.ndarray]:
    """The lowest vertex, and up to three more from the face at it that points most nearly down."""
    hull = _hull(model.mj, model.mj.geom_dataid[geom])
    up = mat[2]

    def lowest_vertex(row: Number, least: Number, best: Number) -> tuple[list[Number], Number]:
        for place, vertex in enumerate(shared_row(hull.scanned, row).reshape(-1, 3)):
            height = up.dot(vertex)
            best = where(height < least, row * _VERTICES_AT_ONCE + place, best)
            least = minimum(height, least)
        return [row + 1, least, best], row + 1 < len(hull.scanned.rows)

    *lowest, first, end = own_row(hull.vertices, model.trace.repeat(lowest_vertex, 0.0, math.inf, 0.0)[2])

    def lowest_face(corner: Number, least: Number, best: Number) -> tuple[list[Number], Number]:
        facing = where(corner < end, up.dot(own_row(hull.normals, corner)), math.inf)
        return [corner + 1, minimum(facing, least), where(facing < least, corner, best)], corner + 1 < end

    offsets = [mat.dot(vector(lowest))]
    corner = model.trace.repeat(lowest_face, first, math.inf, first)[2]
    for *vertex, exists in own_row(hull.partners, corner).reshape(3, 4):
        offset = mat.dot(vector(vertex))
        offsets.append(offset + _NO_CONTACT * where((exists < 0.5) | (offset[2] > 0), 1.0, 0.0))
    return offsets


_POINTS: dict[mujoco.mjtGeom, Callable[[LaneModel, int, np.ndarray], list[np.ndarray]]] = {
    _Geom.mjGEOM_SPHERE: _sphere,
    _Geom.mjGEOM_CAPSULE: _capsule,
    _Geom.mjGEOM_BOX: _box,
    _Geom.mjGEOM_CYLINDER: _cylinder,
    _Geom.mjGEOM_MESH: _mesh,
}


def _tangent(kind: mujoco.mjtGeom, frame: Frame) -> np.ndarray:
    """Return the first axis of friction, which MuJoCo lays along a capsule."""
    if kind != _Geom.mjGEOM_CAPSULE:
        return _USUAL_TANGENT
    along = vector([*frame.mat[:2, 2], 0.0])
    upright = along.dot(along) < 1e-10
    return vector(where(upright, usual, own) for usual, own in zip(_USUAL_TANGENT, normalized(along)))


def collision(model: LaneModel, posed: Kinematics, height: Number, floor: int, soles: np.ndarray) -> list[Contact]:
    """Return every possible contact of the soles, for a robot whose base is `height` above the floor."""
    contacts = []
    for sole in soles.tolist():
        kind = _Geom(int(model.mj.geom_type[sole]))
        frame = posed.geom(model, sole)
        parameters = contact_parameters(model, floor, sole)
        for offset in _POINTS[kind](model, sole, frame.mat):
            point = frame.pos + offset
            dist = point[2] + height
            contacts.append(Contact(sole, dist, point - UP * (0.5 * dist), _tangent(kind, frame), parameters))
    return contacts
