"""The contacts of a robot's legs with boxes and with a height field.

At the start of a control step each geom picks its nearest boxes from those that `nearby` gives. In each physics step a
sole then keeps its two deepest contacts, and a shin or a thigh its deepest. A sole's are C MuJoCo's own. A link's is
MuJoCo's where its side meets an edge or its end meets a face, and near that elsewhere.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import mujoco
import numpy as np

from gkjax.sim.engines.simd.collision import UP, Contact, contact_parameters
from gkjax.sim.engines.simd.model import LaneModel
from gkjax.sim.engines.simd.nearby import BOX_WIDTH, MOST_BOXES, NO_BOX, PATCH, TerrainParts
from gkjax.sim.engines.simd.smooth import Frame, Kinematics
from gkjax.sim.engines.simd.spatial import TINY, constant, cross, normalized
from gkjax.sim.engines.simd.tracing import KernelTrace, Mask, Number, clip, maximum, minimum, sqrt, vector, where

FAR = 100.0  # m

_BOXES_FOR_A_SOLE = 3
_CONTACTS_OF_A_SOLE = 2
_HALVINGS = 2
_SECANTS = 2
_TRIANGLES = [
    (corner, *others) for corner in (0, 1, 3, 4) for others in ((corner + 1, corner + 4), (corner + 4, corner + 3))
]


def _choose(mask: Mask, if_true: np.ndarray, if_false: np.ndarray) -> np.ndarray:
    return vector(where(mask, ours, theirs) for ours, theirs in zip(if_true, if_false))


def _ranked(kept: Sequence[np.ndarray], new: np.ndarray) -> list[np.ndarray]:
    """Return as many rows as `kept` has: those with the least first entries among them and `new`, in order."""
    rows = []
    for row in kept:
        is_less = new[0] < row[0]
        rows.append(_choose(is_less, new, row))
        new = _choose(is_less, row, new)
    return rows


class Box(NamedTuple):
    """A static box."""

    frame: Frame
    half: np.ndarray

    @classmethod
    def of(cls, row: np.ndarray) -> "Box":
        """Return the box in a row that `nearby` wrote."""
        return cls(Frame(row[:3], row[3:12].reshape(3, 3)), row[12:15])

    def local(self, point: np.ndarray) -> np.ndarray:
        """Return a point in the box's frame."""
        return np.asarray((point - self.frame.pos).dot(self.frame.mat))

    def outside(self, local: np.ndarray) -> np.ndarray:
        """Return the way from the nearest point of the box to a point in its frame."""
        return vector(own - clip(own, -half, half) for own, half in zip(local, self.half))

    def nearest_on(self, centre: np.ndarray, half_span: np.ndarray) -> Number:
        """Return where a segment in the box's frame is nearest to it, from -1 at one end to 1 at the other."""

        def probe(share: Number) -> np.ndarray:
            return vector([share, self.outside(centre + half_span * share).dot(half_span)])

        def secant(low: np.ndarray, high: np.ndarray) -> Number:
            return low[0] + (high[0] - low[0]) * clip(-low[1] / maximum(high[1] - low[1], TINY), 0.0, 1.0)

        low = probe(-1.0)
        high = probe(1.0)
        for round_number in range(_HALVINGS + _SECANTS):
            tried = probe(0.5 * (low[0] + high[0]) if round_number < _HALVINGS else secant(low, high))
            low, high = _choose(tried[1] < 0, tried, low), _choose(tried[1] < 0, high, tried)
        return secant(low, high)

    def against(self, local: np.ndarray) -> np.ndarray:
        """Return the distance of a point from the surface, negative inside, and then the normal there in the world."""
        outside = self.outside(local)
        squared = outside.dot(outside)
        distance = sqrt(squared + TINY)
        inner = vector([-FAR, 0.0, 0.0, 0.0])
        for axis, (own, half) in enumerate(zip(local, self.half)):
            face = vector([abs(own) - half, *(where(own < 0, -1.0, 1.0) if i == axis else 0.0 for i in range(3))])
            inner = _choose(face[0] > inner[0], face, inner)
        found = _choose(squared > 1e-12, vector([distance, *(outside * (1 / distance))]), inner)
        return vector([found[0], *self.frame.mat.dot(found[1:])])


def _against_triangle(corners: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Return the distance of a point from a triangle of a height field, and then the normal.

    The triangle is the top of a prism. A point under it is pushed out through the top, and one beside that is clear.
    """
    sides = np.roll(corners, -1, axis=0) - corners
    normal = normalized(cross(sides[0], sides[1]))
    height = (point - corners[0]).dot(normal)
    is_over: Mask = True
    nearest = vector([FAR, 0.0, 0.0, 1.0])
    for corner, side in zip(corners, sides):
        way = point - corner
        is_over = is_over & (way.dot(cross(normal, side)) > 0)
        gap = way - side * clip(way.dot(side) * (1 / (side.dot(side) + TINY)), 0.0, 1.0)
        nearest = _choose(gap.dot(gap) < nearest[0], vector([gap.dot(gap), *gap]), nearest)
    distance = sqrt(nearest[0] + TINY)
    beside = vector([where(nearest[3] > 0, distance, FAR), *(nearest[1:] * (1 / distance))])
    return _choose(is_over, vector([height, *normal]), beside)


def _tangent(normal: np.ndarray) -> np.ndarray:
    """Return the first axis of friction, as `mju_makeFrame` chooses it."""
    is_sideways = abs(normal[1]) < 0.5
    axis = vector([0.0, where(is_sideways, 1.0, 0.0), where(is_sideways, 0.0, 1.0)])
    return normalized(axis - normal * axis.dot(normal))


def _axis_and_girth(model: LaneModel, geom: int, frame: Frame) -> tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]:
    """Return half of a slender geom's axis, and what gives the way from that axis to its surface against a normal."""
    size = model["geom_size"][geom]
    kind = mujoco.mjtGeom(int(model.mj.geom_type[geom]))
    long = int(np.argmax(size)) if kind == mujoco.mjtGeom.mjGEOM_BOX else 2
    axis = frame.mat[:, long]

    def girth(normal: np.ndarray) -> np.ndarray:
        if kind in (mujoco.mjtGeom.mjGEOM_CAPSULE, mujoco.mjtGeom.mjGEOM_SPHERE):
            return np.asarray(normal * -size[0])
        if kind == mujoco.mjtGeom.mjGEOM_CYLINDER:
            return np.asarray(normalized(normal - axis * normal.dot(axis)) * -size[0])
        across = [side for side in range(3) if side != long]
        ways = [
            frame.mat[:, side] * where(normal.dot(frame.mat[:, side]) > 0, -size[side], size[side]) for side in across
        ]
        return np.asarray(ways[0] + ways[1])

    half_length = size[long if kind == mujoco.mjtGeom.mjGEOM_BOX else 1]
    return axis * (0.0 if kind == mujoco.mjtGeom.mjGEOM_SPHERE else half_length), girth


def for_each_box(trace: KernelTrace, body: Callable[..., Sequence[Any]], *start: Any) -> tuple[np.ndarray, list[Any]]:
    """Run `body(row, *carried)` on each nearby box. It is also given the base's x and y among the boxes, first.

    Return the array `place`, and what was carried at the end.
    """
    place = trace.read("place", 4)
    row_of = trace.stack(trace.read("boxes", MOST_BOXES * BOX_WIDTH).reshape(-1, BOX_WIDTH).tolist())

    def step(number: Number, *carried: Any) -> tuple[list[Any], Mask]:
        return [number + 1, *body(place[:2], row_of(number), *carried)], number + 1 < place[2]

    return place, trace.repeat(step, 0.0, *start)[1:]


class TerrainCollision:
    """Records the choice of boxes for a control step, and then the contacts of each of its physics steps."""

    def __init__(self, model: LaneModel, parts: TerrainParts, soles: np.ndarray, posed: Kinematics, z: Number) -> None:
        self._model = model
        self._parts = parts
        self._soles = soles.tolist()
        counts = dict.fromkeys(self._soles, _BOXES_FOR_A_SOLE) | {geom: 1 for link in parts.links for geom in link}
        centres = [posed.geom(model, geom).pos + UP * z for geom in counts]

        def keep_nearest(base: np.ndarray, row: np.ndarray, *kept: np.ndarray) -> list[np.ndarray]:
            box = Box.of(row)
            following = []
            for centre, own in zip(centres, kept):
                outside = box.outside(box.local(centre + vector([*base, 0.0])))
                distance = where(row[-1] > 0, outside.dot(outside), FAR)
                following.append(np.ravel(_ranked(list(own.reshape(-1, BOX_WIDTH)), vector([distance, *row[:-1]]))))
            return following

        nothing = constant(np.array([FAR, *NO_BOX[:-1]]))
        self._place, kept = for_each_box(model.trace, keep_nearest, *(np.tile(nothing, n) for n in counts.values()))
        self._boxes = {geom: [Box.of(row[1:]) for row in own.reshape(-1, BOX_WIDTH)] for geom, own in zip(counts, kept)}
        if parts.field is not None:
            patches = model.trace.read("patches", len(soles) * len(PATCH) * 3).reshape(len(soles), -1, 3)
            self._triangles = model.trace.stack([patches[:, list(corners)].ravel().tolist() for corners in _TRIANGLES])

    def _on_the_field(self, centres: list[np.ndarray], deepest: list[list[np.ndarray]]) -> list[list[np.ndarray]]:
        def rank(number: Number, *kept: np.ndarray) -> tuple[list[Any], Mask]:
            following = []
            for corners, centre, own in zip(self._triangles(number).reshape(-1, 3, 3), centres, kept):
                found = _against_triangle(corners, centre)
                found[0] = where(self._place[3] > 0, found[0], FAR)
                following.append(np.ravel(_ranked(list(own.reshape(-1, 4)), found)))
            return [number + 1, *following], (number + 1 < len(_TRIANGLES)) & (self._place[3] > 0)

        return [list(own.reshape(-1, 4)) for own in self._model.trace.repeat(rank, 0.0, *map(np.ravel, deepest))[1:]]

    def _contact(self, geom: int, dist: Number, normal: np.ndarray, surface: np.ndarray) -> Contact:
        parameters = contact_parameters(self._model, self._parts.geom, geom)
        return Contact(
            geom,
            minimum(dist, 1.0),
            surface - normal * (0.5 * minimum(dist, 0.0)),
            _tangent(normal),
            parameters,
            normal,
        )

    def _of_a_link(self, link: Sequence[int], posed: Kinematics, base: np.ndarray) -> Contact:
        deepest = vector([FAR, *UP, 0.0, 0.0, 0.0])
        for geom in link:
            frame = posed.geom(self._model, geom)
            half_span, girth = _axis_and_girth(self._model, geom, frame)
            (box,) = self._boxes[geom]
            centre = box.local(frame.pos + base)
            local_span = half_span.dot(box.frame.mat)
            share = box.nearest_on(centre, local_span)
            found = box.against(centre + local_span * share)
            way = girth(found[1:])
            contact = vector([found[0] + way.dot(found[1:]), *found[1:], *(frame.pos + half_span * share + way)])
            (deepest,) = _ranked([deepest], contact)
        return self._contact(link[0], deepest[0], deepest[1:4], deepest[4:])

    def contacts(self, posed: Kinematics, qpos: np.ndarray) -> list[Contact]:
        """Return every possible contact. The base's x and y in `qpos` count from where the control step began."""
        base = vector([*(self._place[:2] + qpos[:2]), qpos[2]])
        centres = [posed.geom(self._model, sole).pos for sole in self._soles]
        deepest = []
        for sole, centre in zip(self._soles, centres):
            kept = [vector([FAR, *UP])] * _CONTACTS_OF_A_SOLE
            for box in self._boxes[sole]:
                kept = _ranked(kept, box.against(box.local(centre + base)))
            deepest.append(kept)
        if self._parts.field is not None:
            deepest = self._on_the_field([centre + base for centre in centres], deepest)
        contacts = []
        for sole, centre, kept in zip(self._soles, centres, deepest):
            radius = self._model["geom_size"][sole, 0]
            contacts += [self._contact(sole, row[0] - radius, row[1:], centre - row[1:] * radius) for row in kept]
        return contacts + [self._of_a_link(link, posed, base) for link in self._parts.links]
