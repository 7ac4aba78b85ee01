"""Contacts between a plane and a mesh or a box on MJX, chosen as C MuJoCo chooses them.

MJX keeps only the vertices within 1 mm of the deepest. A foot that sinks a few millimetres then rocks on one edge,
and the robot walks differently. C MuJoCo keeps the corners of the lowest face, however deep each is. MJX has no
option for this, so its table of colliders holds this rule while a step is traced, and at no other time.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import jax.numpy as jnp
from mujoco.mjx._src import collision_convex, collision_driver, math
from mujoco.mjx._src.types import GeomType

from gkjax.core import Array

_PAIRS = ((GeomType.PLANE, GeomType.MESH), (GeomType.PLANE, GeomType.BOX))
_LEVEL = 1e-6  # m: vertices this close in height are equally deep
_APART = 1.0  # m: the distance of a contact that is not used
_TRACING = threading.RLock()


def _corners(face: Array, normal: Array, first: Array) -> Array:
    """Four of a polygon's vertices: `first`, the farthest from it, and the farthest on each side of those two."""
    spokes = face - face[first]
    across = jnp.sum(spokes**2, axis=1).argmax()
    side = spokes @ jnp.cross(normal, spokes[across])
    return jnp.array([first, across, side.argmax(), side.argmin()])


@collision_convex.collider(ncon=4)
def _plane_mesh(plane: Any, mesh: Any) -> tuple[Array, Array, Array]:
    up = plane.mat[:, 2]
    origin, normal = (plane.pos - mesh.pos) @ mesh.mat, up @ mesh.mat
    heights = jnp.sum((mesh.face - origin) * normal, axis=-1)
    lowest = jnp.where(heights.min(axis=1) <= heights.min() + _LEVEL, mesh.face_normal @ normal, jnp.inf).argmin()
    face, height = mesh.face[lowest], heights[lowest]
    points = face[corners := _corners(face, mesh.face_normal[lowest], height.argmin())]
    repeated = jnp.tril((points[:, None] == points).all(axis=-1), -1).any(axis=1)  # a face is padded with repeats
    dist = jnp.where(repeated, _APART, height[corners])
    return dist, mesh.pos + points @ mesh.mat.T - 0.5 * dist[:, None] * up, jnp.stack([math.make_frame(up)] * 4)


@contextlib.contextmanager
def native_mesh_contacts() -> Iterator[None]:
    table = collision_driver._COLLISION_FUNC
    with _TRACING:
        own = {pair: table[pair] for pair in _PAIRS}
        table.update(dict.fromkeys(_PAIRS, _plane_mesh))
        try:
            yield
        finally:
            table.update(own)
