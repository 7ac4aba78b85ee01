"""Lowering a model to what MJX runs, and runs quickly. Ids stay the same, and every change is listed."""

import contextlib
import copy
import math
from collections.abc import Collection
from typing import Any

import jax.numpy as jnp
import mujoco
import numpy as np

from gkjax.core import Array
from gkjax.core.errors import Unsupported
from gkjax.sim import private_apis
from gkjax.sim.plant import Plant

_MIN_LINE_SEARCH = 2  # MJX pays for every step of the line search, and a Newton iteration buys more than several
_MJX_INTEGRATORS = ("mjINT_EULER", "mjINT_RK4", "mjINT_IMPLICITFAST")
_EQUALLY_DEEP_M = 1e-6
_UNUSED_CONTACT_M = 1.0  # the distance that is reported for a contact that does not exist
_CORNERS = 4
_MOST_PAIRS = 64


def _keep_foot_contacts(model: mujoco.MjModel, soles: np.ndarray, ground: np.ndarray) -> list[str]:
    """Let only the soles collide, since MJX computes every candidate pair at every step. A <pair> stays as it is."""
    colliding = (model.geom_contype | model.geom_conaffinity) != 0
    dropped = np.setdiff1d(np.flatnonzero(colliding), np.concatenate([soles, ground]))
    model.geom_contype[:] = 0
    model.geom_conaffinity[:] = 0
    model.geom_contype[soles] = colliding[soles]
    model.geom_conaffinity[ground] = colliding[ground]
    if not colliding.any():
        return []
    return [f"only {len(soles)} foot geoms collide, and only with the floor; {len(dropped)} other geoms do not"]


def set_solver(option: mujoco.MjOption, iterations: int | None) -> list[str]:
    """Choose a solver and an integrator that MJX has, and return the changes. With no `iterations` the budget stays."""
    changes = []
    if option.solver == int(mujoco.mjtSolver.mjSOL_PGS):
        option.solver = mujoco.mjtSolver.mjSOL_NEWTON
        changes.append("solver PGS becomes Newton")
    limits = {}
    if iterations:
        limits["iterations"] = iterations
        limits["ls_iterations"] = max(_MIN_LINE_SEARCH, 2 * iterations - 4)
    limits["noslip_iterations"] = 0
    for name, limit in limits.items():
        if getattr(option, name) > limit:
            changes.append(f"solver {name} {getattr(option, name)} become {limit}")
            setattr(option, name, limit)
    integrator = mujoco.mjtIntegrator(option.integrator).name
    if integrator not in _MJX_INTEGRATORS:
        option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        changes.append(f"integrator {integrator.removeprefix('mjINT_').lower()} becomes implicitfast")
    if option.enableflags:
        changes.append(f"the optional features in enableflags {option.enableflags} are off")
        option.enableflags = 0
    return changes


def lower(plant: Plant, iterations: int, varied: Collection[str] = ()) -> tuple[mujoco.MjModel, list[str]]:
    """Return the model for MJX and the changes made. `varied` names the fields that will differ between trials."""
    if plant.ground_fields:
        raise Unsupported("engine: MJX cannot give each trial its own generated terrain; use engine=simd")
    pairs = math.prod(map(len, plant.contact_geoms or ()))
    if plant.contact_geoms and len(plant.contact_geoms[1]) > 1 and pairs > _MOST_PAIRS:
        raise Unsupported(
            f"engine: MJX would try {pairs} pairs of a foot and the ground at every step, and takes at most "
            f"{_MOST_PAIRS}; use engine=simd"
        )
    model = copy.copy(plant.model)
    changes = _keep_foot_contacts(model, *plant.contact_geoms) if plant.contact_geoms else []
    changes += set_solver(model.opt, iterations)
    if "dof_frictionloss" in varied:  # MJX keeps a friction row only where this model has friction
        jointed = model.jnt_type[model.dof_jntid] != int(mujoco.mjtJoint.mjJNT_FREE)
        model.dof_frictionloss[jointed] = 1.0
    return model, [*changes, "float32 in place of float64"]


def _face_corners(face: Array, normal: Array, first: Array) -> Array:
    """Pick four of a polygon's vertices: `first`, the farthest from it, and the farthest on each side of those two."""
    spokes = face - face[first]
    opposite = jnp.sum(spokes**2, axis=1).argmax()
    side = spokes @ jnp.cross(normal, spokes[opposite])
    return jnp.array([first, opposite, side.argmax(), side.argmin()])


def _plane_convex(plane: Any, mesh: Any) -> tuple[Array, Array, Array]:
    """Return the distance, position and frame of the contacts at the corners of a convex geom's lowest face."""
    up = plane.mat[:, 2]
    origin = (plane.pos - mesh.pos) @ mesh.mat
    normal = up @ mesh.mat
    heights = jnp.sum((mesh.face - origin) * normal, axis=-1)
    has_deepest = heights.min(axis=1) <= heights.min() + _EQUALLY_DEEP_M
    lowest = jnp.where(has_deepest, mesh.face_normal @ normal, jnp.inf).argmin()
    corners = _face_corners(mesh.face[lowest], mesh.face_normal[lowest], heights[lowest].argmin())
    points = mesh.face[lowest][corners]
    repeated = jnp.tril((points[:, None] == points).all(axis=-1), -1).any(axis=1)  # a face is padded with repeats
    distance = jnp.where(repeated, _UNUSED_CONTACT_M, heights[lowest][corners])
    position = mesh.pos + points @ mesh.mat.T - 0.5 * distance[:, None] * up
    return distance, position, jnp.stack([private_apis.mjx_contact_frame(up)] * _CORNERS)


def native_mesh_contacts() -> contextlib.AbstractContextManager[None]:
    """Make MJX choose the contacts of a mesh or a box on a plane as C MuJoCo does, while a step is traced.

    MJX keeps only the vertices within 1 mm of the deepest. A foot that sinks a few millimetres then rocks on one
    edge, and the robot walks differently. C MuJoCo keeps the corners of the lowest face, however deep each is.
    """
    return private_apis.mjx_plane_collider(_plane_convex, _CORNERS)
