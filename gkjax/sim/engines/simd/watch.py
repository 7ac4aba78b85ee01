"""Watches for what the kernel leaves out: a link against another or against the floor, and a tendon at its limit.

A small kernel clears most poses with simple shapes around the links, and C MuJoCo looks at the rest. Neighbouring
links are too close for simple shapes. For them the kernel checks that each joint is within a range in which a seeded
sample of poses showed no contact.
"""

import itertools
import math
from typing import NamedTuple

import mujoco
import numpy as np

from gkjax.sim.engines.simd.collision import Floor
from gkjax.sim.engines.simd.kernel import BoundKernel, Kernel
from gkjax.sim.engines.simd.model import LaneModel, disabled, refusal
from gkjax.sim.engines.simd.nearby import Nearby, TerrainParts
from gkjax.sim.engines.simd.smooth import Kinematics, kinematics
from gkjax.sim.engines.simd.spatial import TINY, constant
from gkjax.sim.engines.simd.terrain import Box, for_each_box
from gkjax.sim.engines.simd.tracing import (
    KernelTrace,
    LookupTable,
    Mask,
    Number,
    clip,
    maximum,
    minimum,
    shared_row,
    sqrt,
    vector,
    where,
)
from gkjax.sim.ground import can_collide
from gkjax.sim.plant import Plant
from gkjax.sim.robot import ancestors

_Geom = mujoco.mjtGeom
_ALOFT = 100.0  # m; at this height a robot can touch only itself
_NEIGHBOURS = 4  # links with at most so many joints between them
_SAMPLED_POSES = 3000
_CLEAR_SHARE = 0.85  # of the way from the usual pose to one with a contact
_PAIRS_AT_ONCE = 4
_UPWARD = 0.2  # the z of a normal; under it, a sole is against a height field's side


class Capsule(NamedTuple):
    """A capsule in a body's frame."""

    start: np.ndarray
    span: np.ndarray  # from the start to the other end
    radius: float


def _outline(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Return spheres `(count, 4)` in the body's frame whose convex hull holds the geom and its margin."""
    size = model.geom_size[geom]
    radius = 0.0
    match _Geom(int(model.geom_type[geom])):
        case _Geom.mjGEOM_SPHERE:
            points = np.zeros((1, 3))
            radius = size[0]
        case _Geom.mjGEOM_CAPSULE:
            points = np.array([[0, 0, -size[1]], [0, 0, size[1]]])
            radius = size[0]
        case _Geom.mjGEOM_CYLINDER:
            angles = np.linspace(0, 2 * np.pi, 16, endpoint=False)
            reach = size[0] / math.cos(angles[1] / 2)
            points = np.array([(reach * np.cos(a), reach * np.sin(a), z) for a in angles for z in (-size[1], size[1])])
        case _Geom.mjGEOM_MESH:
            mesh = model.geom_dataid[geom]
            points = model.mesh_vert[model.mesh_vertadr[mesh] :][: model.mesh_vertnum[mesh]].astype(float)
        case _:
            points = model.geom_aabb[geom, :3] + model.geom_aabb[geom, 3:] * list(itertools.product((-1, 1), repeat=3))
    rotation = np.zeros(9)
    mujoco.mju_quat2Mat(rotation, model.geom_quat[geom])
    centres = model.geom_pos[geom] + points @ rotation.reshape(3, 3).T
    return np.c_[centres, np.full(len(points), radius + _margin(model, geom))]


def _margin(model: mujoco.MjModel, geom: int) -> float:
    paired = (model.pair_geom1 == geom) | (model.pair_geom2 == geom)
    return float(max(model.geom_margin[geom], 0.0, *model.pair_margin[paired]))


def bounding_capsule(spheres: np.ndarray) -> Capsule:
    """Return a capsule that holds these spheres, and lies along their longest axis."""
    centres = spheres[:, :3]
    radii = spheres[:, 3]
    offsets = centres - centres.mean(axis=0)
    axes = np.linalg.eigh(offsets.T @ offsets)[1]
    local = centres @ axes
    middle = 0.5 * (local.min(axis=0) + local.max(axis=0))
    aside = np.linalg.norm(local[:, :2] - middle[:2], axis=1)
    radius = float((aside + radii).max())
    slack = np.sqrt(np.maximum((radius - radii) ** 2 - aside**2, 0))
    ends = ((local[:, 2] + slack).min(), (local[:, 2] - slack).max())
    return Capsule(axes @ [*middle[:2], ends[0]], axes[:, 2] * (ends[1] - ends[0]), radius)


def squared_distance(first: np.ndarray, second: np.ndarray) -> Number:
    """Return the squared distance between two line segments, each given by its start and then its span."""
    apart = first[:3] - second[:3]
    ours = first[3:]
    theirs = second[3:]
    our_length = ours.dot(ours) + TINY
    their_length = theirs.dot(theirs) + TINY
    aligned = ours.dot(theirs)
    crossing = maximum(our_length * their_length - aligned * aligned, TINY)
    along_ours = clip((aligned * theirs.dot(apart) - their_length * ours.dot(apart)) / crossing, 0.0, 1.0)
    along_theirs = clip((aligned * along_ours + theirs.dot(apart)) / their_length, 0.0, 1.0)
    along_ours = clip((aligned * along_theirs - ours.dot(apart)) / our_length, 0.0, 1.0)
    gap = apart + ours * along_ours - theirs * along_theirs
    return gap.dot(gap)


def _geom_pairs(model: mujoco.MjModel, geoms: list[int]) -> list[tuple[int, int]]:
    """Return the pairs among these geoms that MuJoCo would collide."""
    pairs = {tuple(sorted(pair)) for pair in zip(model.pair_geom1.tolist(), model.pair_geom2.tolist())}
    excluded = set(model.exclude_signature.tolist())
    for first, second in itertools.combinations(geoms, 2):
        low, high = sorted(model.geom_bodyid[[first, second]].tolist())
        upper, lower = sorted(model.body_weldid[[low, high]])
        adjacent = model.body_weldid[model.body_parentid[lower]] == upper and not disabled(model, "FILTERPARENT")
        if upper != lower and not adjacent and (low << 16) + high not in excluded and can_collide(model, first, second):
            pairs.add((first, second))
    return sorted((first, second) for first, second in pairs if first in geoms and second in geoms)


def _joints_between(model: mujoco.MjModel, first: int, second: int) -> np.ndarray:
    between = set(ancestors(model, first)) ^ set(ancestors(model, second))
    return np.flatnonzero(np.isin(model.jnt_bodyid, list(between)))


class ExactCheck:
    """Asks C MuJoCo for the contacts that the kernel does not have. One thread may use it."""

    def __init__(self, plant: Plant, floor: Floor, model: mujoco.MjModel | None = None) -> None:
        assert plant.contact_geoms
        self._model = model or plant.model
        self._data = mujoco.MjData(self._model)
        terrain = floor.terrain
        soles = plant.contact_geoms[0].tolist()
        legs = [*soles, *itertools.chain(*terrain.links)] if terrain else soles
        pairs = set(itertools.product(terrain.solid if terrain else [floor.geom], legs))
        self._modelled = pairs | {pair[::-1] for pair in pairs}
        self._on_field = {(terrain.field, sole) for sole in soles} if terrain else set()  # the field always comes first

    def contacts(self, qpos: np.ndarray) -> list[list[int]]:
        """Return the two geoms of each such contact."""
        data = self._data
        data.qpos = qpos
        mujoco.mj_kinematics(self._model, data)
        mujoco.mj_collision(self._model, data)
        found = []
        for number, pair in enumerate(data.contact.geom.tolist()):
            is_on_top = tuple(pair) in self._on_field and data.contact.frame[number, 2] > _UPWARD
            if not is_on_top and tuple(pair) not in self._modelled:
                found.append(pair)
        return found


def _aloft(plant: Plant, floor: Floor) -> np.ndarray:
    qpos = np.array(plant.model.qpos0 if plant.usual_qpos is None else plant.usual_qpos)
    qpos[:3] = (0, 0, floor.height + _ALOFT)
    return qpos


def _clear_ranges(plant: Plant, floor: Floor, neighbours: dict[tuple[int, int], np.ndarray]) -> np.ndarray:
    """Return ranges `(joints, 2)` about the usual pose, in which no sampled pose has two neighbours touching.

    `neighbours` holds the joints between each pair of neighbouring bodies.
    """
    model = plant.model
    qpos = _aloft(plant, floor)
    usual = qpos[6:].copy()  # by joint, with a place for the free joint
    reach = np.where(model.jnt_limited[:, None], model.jnt_range - usual[:, None], (-np.pi, np.pi))
    clear = np.tile((-np.inf, np.inf), (model.njnt, 1))
    check = ExactCheck(plant, floor)
    rng = np.random.default_rng(0)
    for spread in np.linspace(0, np.pi, _SAMPLED_POSES if neighbours else 0):
        bounds = np.clip(np.clip(reach * 1.05, clear[:, :1], clear[:, 1:]), -spread, spread)
        moved = bounds[:, 0] + np.ptp(bounds, axis=1) * rng.beta(0.4, 0.4, model.njnt)  # mostly near the corners
        qpos[7:] = (usual + moved)[1:]
        for geoms in check.contacts(qpos):
            low, high = sorted(model.geom_bodyid[geoms].tolist())
            joints = neighbours.get((low, high), np.zeros(0, int))
            if len(joints) and ((clear[joints, 0] <= moved[joints]) & (moved[joints] <= clear[joints, 1])).all():
                joint = joints[np.abs(moved[joints]).argmax()]
                clear[joint, int(moved[joint] > 0)] = _CLEAR_SHARE * moved[joint]
    return usual[:, None] + clear


def _lowest_point(model: LaneModel, posed: Kinematics, geom: int) -> Number:
    """Return a height, measured from the base, below which no part of a geom or its margin reaches."""
    mj = model.mj
    frame = posed.geom(model, geom)
    up = frame.mat[2]
    box = model["geom_aabb"][geom]
    by_box = frame.pos[2] + up.dot(box[:3]) - np.abs(up).dot(box[3:])
    if mj.geom_type[geom] == int(_Geom.mjGEOM_CYLINDER):
        by_box = frame.pos[2] - box[3] * sqrt(up[:2].dot(up[:2])) - box[5] * abs(up[2])
    capsule = bounding_capsule(_outline(mj, geom))
    body = posed.bodies[mj.geom_bodyid[geom]]
    ends = [body.point(constant(end))[2] for end in (capsule.start, capsule.start + capsule.span)]
    return maximum(by_box - _margin(mj, geom), minimum(*ends) - capsule.radius)


def _near_terrain(model: LaneModel, posed: Kinematics, z: Number, parts: TerrainParts, soles: np.ndarray) -> Mask:
    """Say whether a geom that the kernel does not collide is near any box, or one that it does is near a hollow box."""
    mj = model.mj
    legs = [*soles.tolist(), *itertools.chain(*parts.links)]
    own = np.flatnonzero(np.isin(mj.geom_bodyid, model.bodies)).tolist()
    margin = max(_margin(mj, geom) for geom in parts.static)
    segments = []
    for geom in own:
        if any(can_collide(mj, geom, other) for other in parts.static):
            capsule = bounding_capsule(_outline(mj, geom))
            body = posed.bodies[mj.geom_bodyid[geom]]
            centre = body.point(constant(capsule.start + capsule.span / 2)) + vector([0.0, 0.0, z])
            reach = capsule.radius + margin + (np.linalg.norm(capsule.span) / 2 if geom in legs else 0)
            segments.append((centre, None if geom in legs else body.mat.dot(constant(capsule.span / 2)), float(reach)))

    def nearest(base: np.ndarray, row: np.ndarray, least: Number) -> list[Number]:
        box = Box.of(row)
        for centre, half_span, reach in segments:
            point = box.local(centre + vector([*base, 0.0]))
            if half_span is not None:
                span = half_span.dot(box.frame.mat)
                point = point + span * box.nearest_on(point, span)
            outside = box.outside(point)
            least = minimum(
                outside.dot(outside) - reach**2 + (row[-1] * 2 * reach**2 if half_span is None else 0.0), least
            )
        return [least]

    return for_each_box(model.trace, nearest, 1.0)[1][0] < 0


def _capsules_overlap(
    model: LaneModel, posed: Kinematics, capsules: dict[int, Capsule], pairs: list[tuple[int, int]]
) -> Mask:
    """Say whether the capsules of any of these pairs of bodies overlap."""
    if not pairs:
        return False
    bodies = list(capsules)
    segments = []
    for body, capsule in capsules.items():
        frame = posed.bodies[body]
        segments.append([*frame.point(constant(capsule.start)), *frame.mat.dot(constant(capsule.span))])
    segment = model.trace.stack(segments)
    rows = [(bodies.index(a), bodies.index(b), (capsules[a].radius + capsules[b].radius) ** 2) for a, b in pairs]
    table = LookupTable(
        np.pad(rows, ((0, -len(rows) % _PAIRS_AT_ONCE), (0, 0)), "edge").reshape(-1, 3 * _PAIRS_AT_ONCE)
    )

    def nearest(row: Number, least: Number) -> tuple[list[Number], Mask]:
        for first, second, reach in shared_row(table, row).reshape(-1, 3):
            least = minimum(squared_distance(segment(first), segment(second)) - reach, least)
        return [row + 1, least], row + 1 < len(table.rows)

    return model.trace.repeat(nearest, 0.0, math.inf)[1] < 0


def _tendon_at_limit(model: LaneModel, qpos: np.ndarray) -> Mask:
    mj = model.mj
    taut: Mask = False
    for tendon in np.flatnonzero(mj.tendon_limited):
        wraps = slice(mj.tendon_adr[tendon], mj.tendon_adr[tendon] + mj.tendon_num[tendon])
        length = model["wrap_prm"][wraps].dot(qpos[mj.jnt_qposadr[mj.wrap_objid[wraps]]])
        low, high = model["tendon_range"][tendon]
        taut = taut | (minimum(length - low, high - length) < model["tendon_margin"][tendon])
    return taut


def trace_watch(plant: Plant, floor: Floor) -> KernelTrace:
    """Record the kernel that reads `qpos` and fills `alarms`.

    Its four columns say that a tendon is at its limit, that a link is near the floor, that two distant links are near
    each other, and that a joint has left its clear range.
    """
    assert plant.contact_geoms
    mj = plant.model
    trace = KernelTrace()
    model = LaneModel(mj, frozenset(), trace)
    qpos = trace.read("qpos", mj.nq)
    posed = kinematics(model, qpos)
    geoms = np.flatnonzero(np.isin(mj.geom_bodyid, model.bodies)).tolist()

    soles = plant.contact_geoms[0]
    if floor.terrain:
        near_floor = _near_terrain(model, posed, qpos[2], floor.terrain, soles)
        trace.write("soles", np.ravel([posed.geom(model, sole).pos for sole in soles.tolist()]))
    else:
        lowest: Number = math.inf
        for geom in geoms:
            if geom not in soles and can_collide(mj, geom, floor.geom):
                lowest = minimum(_lowest_point(model, posed, geom), lowest)
        near_floor = lowest + qpos[2] < floor.height + _margin(mj, floor.geom)

    pairs = _geom_pairs(mj, geoms)
    outlines: dict[int, list[np.ndarray]] = {}
    for geom in np.unique(pairs).astype(int).tolist():
        outlines.setdefault(int(mj.geom_bodyid[geom]), []).append(_outline(mj, geom))
    capsules = {body: bounding_capsule(np.concatenate(own)) for body, own in outlines.items()}
    bodies = sorted({(int(min(own)), int(max(own))) for own in mj.geom_bodyid[np.array(pairs, int)]})
    between = {pair: _joints_between(mj, *pair) for pair in bodies}
    neighbours = {pair: joints for pair, joints in between.items() if len(joints) <= _NEIGHBOURS}
    near_link = _capsules_overlap(model, posed, capsules, [pair for pair in bodies if pair not in neighbours])

    outside: Mask = False
    for position, (low, high) in zip(qpos[7:], _clear_ranges(plant, floor, neighbours)[1:].tolist()):
        outside = outside | (position < low) | (position > high)
    alarms = (_tendon_at_limit(model, qpos), near_floor, near_link, outside)
    trace.write("alarms", [where(alarm, 1.0, 0.0) for alarm in alarms])
    return trace


def check_usual_pose(plant: Plant, floor: Floor) -> None:
    """Refuse a robot that touches itself as it stands, since every step of it would go to C MuJoCo."""
    for geoms in ExactCheck(plant, floor).contacts(_aloft(plant, floor)):
        names = " and ".join(plant.model.body(body).name for body in plant.model.geom_bodyid[geoms])
        raise refusal(f"links that touch in the default pose, as {names} do")


class Watch:
    """Says which poses have something that the kernel leaves out. One thread may use it."""

    def __init__(self, plant: Plant, floor: Floor, kernel: Kernel, lanes: int) -> None:
        self._qpos = np.zeros((lanes, plant.model.nq), np.float32)
        self.alarms = np.zeros((lanes, 4), np.float32)
        self.nearby = Nearby(plant, floor.terrain, lanes) if floor.terrain else None
        ground = {**self.nearby.arrays, "soles": self.nearby.soles} if self.nearby else {}
        self._kernel = BoundKernel(kernel, lanes, {"qpos": self._qpos, "alarms": self.alarms, **ground})
        self._exact = ExactCheck(plant, floor, self.nearby.model if self.nearby else None)

    def needs_mujoco(self, lanes: np.ndarray, qpos: np.ndarray) -> np.ndarray:
        """Say for each of `lanes` whether its row of `qpos` is such a pose. The answer depends on that row alone."""
        nearby = self.nearby
        first = 0 if nearby else 2  # on a level plane, x and y do not matter
        self._qpos[:, first:] = qpos[:, first:]
        if nearby:
            nearby.move(lanes, self._qpos)
        self._kernel(lanes)
        alarms = self.alarms[lanes] > 0
        needed = alarms[:, 0] | (nearby.beyond[lanes] if nearby else False)
        for place in np.flatnonzero(alarms.any(axis=1) & ~needed).tolist():
            pose = self._qpos[lanes[place]]
            if nearby:
                nearby.enter(lanes[place])
            needed[place] = not np.isfinite(pose).all() or bool(self._exact.contacts(pose))
        return needed
