"""MuJoCo's soft constraints: dry friction, joint limits and contacts, as its Computation chapter defines them.

A constraint's residual is its acceleration less its reference acceleration, `J qacc - aref`. Its law gives the force
at a residual, and the stiffness, which is how fast that force falls as the residual grows.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import mujoco
import numpy as np

from gkjax.sim.engines.simd.collision import Contact
from gkjax.sim.engines.simd.model import LaneModel, disabled
from gkjax.sim.engines.simd.spatial import TINY, cross, join, symmetric, wrench_at, zeros
from gkjax.sim.engines.simd.tracing import Number, clip, floor, is_zero, maximum, minimum, sqrt, vector, where

_IMPEDANCE_RANGE = (1e-4, 0.9999)  # MuJoCo's mjMINIMP and mjMAXIMP
_POWER_BITS = (3, 8)  # how many binary digits of solimp's power count, before and after the point


class Response(NamedTuple):
    """What a constraint does at one residual."""

    force: np.ndarray  # (dim,)
    stiffness: np.ndarray  # (dim, dim)
    cost: Number


class Constraint(NamedTuple):
    """A constraint on one joint, or on one body against the floor."""

    dof: int  # the joint's degree of freedom, or the last that moves the body
    jacobian: np.ndarray | None  # (dim, 6) from the body's spatial motion; None on a joint
    aref: np.ndarray  # (dim,)
    invweight: np.ndarray  # (dim,) about what acceleration a unit of force gives
    law: Callable[[np.ndarray], Response]


def _power(base: Number, exponent: Number) -> Number:
    """Raise a number between 0 and 1 to a power by squares and square roots. A constant power leaves few of them."""
    whole, fractional = _POWER_BITS
    factors = {1.0: base}
    for bit in range(1, whole):
        factors[2.0**bit] = factors[2.0 ** (bit - 1)] * factors[2.0 ** (bit - 1)]
    for bit in range(1, fractional + 1):
        factors[0.5**bit] = sqrt(factors[0.5 ** (bit - 1)])
    result: Number = 1.0
    left = floor(exponent * 2.0**fractional + 0.5) * 0.5**fractional
    for weight in sorted(factors, reverse=True):
        result = result * where(left < weight, 1.0, factors[weight])
        left = where(left < weight, left, left - weight)
    return result


def impedance(solimp: np.ndarray, violation: Number) -> Number:
    """Return how firmly a constraint acts, between 0 and 1, when it is violated by so much."""
    at_contact, at_width, midpoint = (clip(solimp[index], *_IMPEDANCE_RANGE) for index in (0, 1, 3))
    width = solimp[2]
    depth = minimum(abs(violation) * (1 / maximum(width, TINY)), 1.0)
    early = depth < midpoint
    scale = where(early, midpoint, 1 - midpoint)
    toward_middle = where(early, depth / midpoint, (1 - depth) / (1 - midpoint))
    curve = scale * _power(toward_middle, maximum(solimp[4], 1.0))
    share = where(width > TINY, where(early, curve, 1 - curve), 0.5)
    return at_contact + share * (at_width - at_contact)


def _spring_and_damper(model: LaneModel, solref: np.ndarray, solimp: np.ndarray) -> tuple[Number, Number]:
    """Return the k and b of the reference acceleration, `-b * velocity - k * impedance * violation`."""
    firmest = clip(solimp[1], *_IMPEDANCE_RANGE)
    first, second = solref
    time = first if disabled(model.mj, "REFSAFE") else maximum(first, 2 * model["opt.timestep"])
    product = firmest * time * second
    spring = where(first > 0, 1 / maximum(product * product, TINY), -first / (firmest * firmest))
    damper = where(first > 0, 2 / maximum(firmest * time, TINY), -second / firmest)
    return spring, damper


def _stiffness(imp: Number, invweight: Number) -> Number:
    """Return MuJoCo's `efc_D`."""
    return imp / maximum((1 - imp) * invweight, TINY)


def _bounded(stiffness: Number, low: Number, high: Number, residual: np.ndarray) -> Response:
    """The law of a single force that stays between two bounds."""
    (own,) = residual
    wanted = -stiffness * own
    force = clip(wanted, low, high)
    free = True if high is math.inf else wanted < high
    cost = -force * own - 0.5 * force * force / maximum(stiffness, TINY)
    return Response(vector([force]), np.array([[where(free & (wanted > low), stiffness, 0.0)]], object), cost)


def _pyramidal(stiffness: Number, friction: np.ndarray, residual: np.ndarray) -> Response:
    """The law of a pyramid of friction, whose every edge pushes and never pulls."""
    dim = len(residual)
    force = zeros(dim)
    hessian = zeros(dim * dim).reshape(dim, dim)
    cost: Number = 0.0
    for axis, mu in enumerate(friction, 1):
        edges = (residual[0] + mu * residual[axis], residual[0] - mu * residual[axis])
        plus, minus = (where(edge < 0, stiffness, 0.0) for edge in edges)
        pulls = (plus * edges[0], minus * edges[1])
        force[0] -= pulls[0] + pulls[1]
        force[axis] = mu * (pulls[1] - pulls[0])
        hessian[0, 0] += plus + minus
        hessian[0, axis] = hessian[axis, 0] = mu * (plus - minus)
        hessian[axis, axis] = mu * mu * (plus + minus)
        cost = cost + 0.5 * (pulls[0] * edges[0] + pulls[1] * edges[1])
    return Response(force, hessian, cost)


def _elliptic(stiffness: Number, friction: np.ndarray, mu: Number, residual: np.ndarray) -> Response:
    """The law of an elliptic cone. A contact either parts, or sticks, or slides with its force on the cone.

    In coordinates scaled by the friction the cone is round, and `mu` is its slope.
    """
    scales = vector([mu, *friction])
    scaled = residual * scales
    normal = scaled[0]
    tangential = sqrt(scaled[1:].dot(scaled[1:]) + TINY)
    overshoot = normal - mu * tangential
    outside = mu * normal + tangential
    sticking = where(outside > 0, 0.0, stiffness * (1 / (mu * mu)))
    sliding = where((outside > 0) & (overshoot < 0), stiffness * (1 / (mu * mu * (1 + mu * mu))), 0.0)
    direction = vector([0.0, *(scaled[1:] / tangential)])
    gradient = vector([1.0, *(direction[1:] * -mu)])
    bending = sliding * overshoot * -mu / tangential

    def entry(row: int, column: int) -> Number:
        total = sliding * gradient[row] * gradient[column] - bending * direction[row] * direction[column]
        if row == column:
            total = total + sticking + (bending if row else 0.0)
        return total * (scales[row] * scales[column])

    force = -(scaled * sticking + gradient * (sliding * overshoot)) * scales
    cost = 0.5 * (sticking * scaled.dot(scaled) + sliding * overshoot * overshoot)
    return Response(force, symmetric(len(residual), entry), cost)


def dry_friction(model: LaneModel, qvel: np.ndarray) -> Iterator[Constraint]:
    """Yield the friction of each degree of freedom that has any, or that may have in some lane."""
    if disabled(model.mj, "FRICTIONLOSS"):
        return
    for dof, loss in enumerate(model["dof_frictionloss"]):
        if is_zero(loss):
            continue
        solimp = model["dof_solimp"][dof]
        invweight = model["dof_invweight0"][dof]
        _, damper = _spring_and_damper(model, model["dof_solref"][dof], solimp)
        law = partial(_bounded, _stiffness(impedance(solimp, 0.0), invweight), -loss, loss)
        yield Constraint(dof, None, vector([-damper * qvel[dof]]), vector([invweight]), law)


def joint_limits(model: LaneModel, qpos: np.ndarray, qvel: np.ndarray) -> Iterator[Constraint]:
    """Yield the nearer limit of each joint that has limits."""
    mj = model.mj
    if disabled(mj, "LIMIT"):
        return
    for joint in np.flatnonzero(mj.jnt_limited).tolist():
        dof = int(mj.jnt_dofadr[joint])
        low, high = model["jnt_range"][joint]
        position = qpos[mj.jnt_qposadr[joint]]
        at_low = position < 0.5 * (low + high)
        violation = minimum(position - low, high - position) - model["jnt_margin"][joint]
        solimp = model["jnt_solimp"][joint]
        invweight = model["dof_invweight0"][dof]
        imp = impedance(solimp, violation)
        spring, damper = _spring_and_damper(model, model["jnt_solref"][joint], solimp)
        aref = -damper * qvel[dof] - where(at_low, spring, -spring) * imp * violation
        stiffness = where(violation < 0, _stiffness(imp, invweight), 0.0)
        law = partial(_bounded, stiffness, where(at_low, 0.0, -math.inf), where(at_low, math.inf, 0.0))
        yield Constraint(dof, None, vector([aref]), vector([invweight]), law)


def contact_constraint(model: LaneModel, contact: Contact, velocities: list[np.ndarray]) -> Constraint:
    """Return a contact's constraint, given the spatial velocity after each degree of freedom."""
    dim, margin, frictions, solref, solimp = contact.parameters
    friction = frictions[: dim - 1]
    body = model.mj.geom_bodyid[contact.geom]
    dof = model.last_dof(body)
    axes = (contact.normal, contact.tangent, cross(contact.normal, contact.tangent))
    rows = [wrench_at(contact.pos, axis) for axis in axes] + [join(axis, zeros(3)) for axis in axes]
    jacobian = np.array(rows[:dim], object)
    violation = contact.dist - margin
    imp = impedance(solimp, violation)
    spring, damper = _spring_and_damper(model, solref, solimp)
    aref = jacobian.dot(velocities[dof]) * -damper
    aref[0] -= spring * imp * violation
    invweight = np.repeat(model["body_invweight0"][body], 3)[:dim]
    stiffness = where(violation < 0, _stiffness(imp, invweight[0]), 0.0)
    mu = frictions[0] * (1 / sqrt(model["opt.impratio"]))
    if dim == 1:
        law = partial(_bounded, stiffness, 0.0, math.inf)
    elif model.mj.opt.cone == int(mujoco.mjtCone.mjCONE_ELLIPTIC):
        law = partial(_elliptic, stiffness, friction, mu)
    else:
        law = partial(_pyramidal, stiffness * (1 / (2 * mu * mu * (1 + friction[0] * friction[0]))), friction)
    return Constraint(dof, jacobian, aref, invweight, law)
