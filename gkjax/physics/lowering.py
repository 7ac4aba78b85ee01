"""Lowering a model to what MJX runs, and runs quickly. Ids stay the same, and every change is listed."""

import copy
from collections.abc import Collection

import mujoco
import numpy as np

from gkjax.physics.engine import Plant

_MIN_LINE_SEARCH = 2  # MJX pays for every line-search step, and a Newton iteration buys more than several of them
_MJX_INTEGRATORS = ("mjINT_EULER", "mjINT_RK4", "mjINT_IMPLICITFAST")


def _keep_foot_contacts(model: mujoco.MjModel, soles: np.ndarray, floor: np.ndarray) -> list[str]:
    """MJX computes every candidate pair at every step. Explicit <pair> elements stay as they are."""
    colliding = (model.geom_contype | model.geom_conaffinity) != 0
    dropped = np.setdiff1d(np.flatnonzero(colliding), np.concatenate([soles, floor]))
    model.geom_contype[:] = model.geom_conaffinity[:] = 0
    model.geom_contype[soles] = colliding[soles]
    model.geom_conaffinity[floor] = colliding[floor]
    if not colliding.any():
        return []
    return [f"only {len(soles)} foot geoms collide, and only with the floor; {len(dropped)} other geoms do not"]


def set_solver(option: mujoco.MjOption, iterations: int | None) -> list[str]:
    """With no `iterations`, the budget stays as it is."""
    changes = []
    if option.solver == int(mujoco.mjtSolver.mjSOL_PGS):
        option.solver = mujoco.mjtSolver.mjSOL_NEWTON
        changes.append("solver PGS becomes Newton")
    budget = (
        {"iterations": iterations, "ls_iterations": max(_MIN_LINE_SEARCH, 2 * iterations - 4)} if iterations else {}
    )
    for name, limit in (budget | {"noslip_iterations": 0}).items():
        if getattr(option, name) > limit:
            changes.append(f"solver {name} {getattr(option, name)} become {limit}")
            setattr(option, name, limit)
    if (integrator := mujoco.mjtIntegrator(option.integrator).name) not in _MJX_INTEGRATORS:
        option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        changes.append(f"integrator {integrator.removeprefix('mjINT_').lower()} becomes implicitfast")
    if option.enableflags:
        changes.append(f"the optional features in enableflags {option.enableflags} are off")
        option.enableflags = 0
    return changes


def lower(plant: Plant, iterations: int, varied: Collection[str] = ()) -> tuple[mujoco.MjModel, list[str]]:
    """The model for MJX and the changes made. `varied` names the fields that will differ between trials."""
    model = copy.copy(plant.model)
    changes = _keep_foot_contacts(model, *plant.contact_geoms) if plant.contact_geoms else []
    changes += set_solver(model.opt, iterations)
    if "dof_frictionloss" in varied:  # MJX keeps a friction row only where this model has friction
        jointed = model.jnt_type[model.dof_jntid] != int(mujoco.mjtJoint.mjJNT_FREE)
        model.dof_frictionloss[jointed] = 1.0
    return model, [*changes, "float32 in place of float64"]
