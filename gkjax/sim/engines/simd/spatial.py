"""Rotations and spatial vectors of traced numbers.

As in MuJoCo, a spatial vector has its rotation first and its translation second. All of them are written in the
world's axes about one point, so that the vectors of different bodies can simply be added.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gkjax.sim.engines.simd.tracing import Number, floor, maximum, sqrt, vector

TINY = 1e-15  # MuJoCo's mjMINVAL, which keeps divisions finite
_SINE = [(-1) ** k / math.factorial(2 * k + 1) for k in range(6)]
_COSINE = [(-1) ** k / math.factorial(2 * k) for k in range(7)]


def zeros(size: int) -> np.ndarray:
    """Return a vector of zeros to which traced numbers can be added."""
    return vector([0.0] * size)


def constant(values: np.ndarray) -> np.ndarray:
    """Return floats for use in a trace. Rounding errors are removed, so that zeros and ones cost no operation."""
    return np.round(np.asarray(values, float), 14).astype(object)


def join(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """Return the spatial vector with these two halves."""
    return np.concatenate([rotation, translation])


def cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Return the cross product."""
    return vector([a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]])


def normalized(values: np.ndarray) -> np.ndarray:
    """Return a vector scaled to a length of one. A vector of zeros stays as it is."""
    return values * (1 / sqrt(maximum(values.dot(values), TINY)))


def symmetric(size: int, entry: Callable[[int, int], Number]) -> np.ndarray:
    """Return a symmetric matrix, of which only one triangle is computed."""
    matrix = np.empty((size, size), object)
    for row in range(size):
        for column in range(row, size):
            matrix[row, column] = matrix[column, row] = entry(row, column)
    return matrix


def _polynomial(coefficients: list[float], x: Number) -> Number:
    total: Number = 0.0
    for coefficient in reversed(coefficients):
        total = total * x + coefficient
    return total


def half_angle(angle: Number) -> tuple[Number, Number]:
    """Return the sine and cosine of half the angle, after whole turns have been taken out of it."""
    half = 0.5 * angle - math.pi * floor(angle * (0.5 / math.pi) + 0.5)
    square = half * half
    return half * _polynomial(_SINE, square), _polynomial(_COSINE, square)


def sine_and_cosine(angle: Number) -> tuple[Number, Number]:
    """Return the sine and the cosine, to the precision of float32."""
    half_sine, half_cosine = half_angle(angle)
    twice = half_sine + half_sine
    return twice * half_cosine, 1 - twice * half_sine


def rotation_about(axis: np.ndarray, angle: Number) -> np.ndarray:
    """Return the matrix of a rotation about a constant unit axis."""
    sine, cosine = sine_and_cosine(angle)
    along = np.outer(axis, axis)
    return along + (constant(np.eye(3)) - along) * cosine + skew(axis) * sine


def skew(a: np.ndarray) -> np.ndarray:
    """Return the matrix that takes the cross product with `a`."""
    return np.array([[0.0, -a[2], a[1]], [a[2], 0.0, -a[0]], [-a[1], a[0], 0.0]], object)


def quat_product(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the product of two quaternions, wxyz."""
    real = first[0] * second[0] - first[1:].dot(second[1:])
    return vector([real, *(second[1:] * first[0] + first[1:] * second[0] + cross(first[1:], second[1:]))])


def quat_matrix(quat: np.ndarray) -> np.ndarray:
    """Return the rotation matrix of a unit quaternion, wxyz."""
    w, x, y, z = quat
    rows = [
        [1 - 2 * (y * y + z * z), 2 * (x * y - w * z), 2 * (x * z + w * y)],
        [2 * (x * y + w * z), 1 - 2 * (x * x + z * z), 2 * (y * z - w * x)],
        [2 * (x * z - w * y), 2 * (y * z + w * x), 1 - 2 * (x * x + y * y)],
    ]
    if all(isinstance(part, float) for part in quat):
        return constant(np.array(rows))
    return np.array(rows, object)


def cross_motion(velocity: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Return how fast a motion vector changes when it moves with `velocity`."""
    spin = velocity[:3]
    return join(cross(spin, motion[:3]), cross(spin, motion[3:]) + cross(velocity[3:], motion[:3]))


def cross_force(velocity: np.ndarray, force: np.ndarray) -> np.ndarray:
    """Return how fast a force or a momentum changes when it moves with `velocity`."""
    spin = velocity[:3]
    return join(cross(spin, force[:3]) + cross(velocity[3:], force[3:]), cross(spin, force[3:]))


def wrench_at(point: np.ndarray, force: np.ndarray) -> np.ndarray:
    """Return the spatial force of a force that acts at a point."""
    return join(cross(point, force), force)


def at_point(motion: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Return the linear velocity or acceleration that a spatial motion has at a point."""
    return motion[3:] + cross(motion[:3], point)


class Inertia(NamedTuple):
    """A rigid body's spatial inertia, with the ten numbers of MuJoCo's `cinert`."""

    rotational: np.ndarray  # (3, 3) about the common point
    moment: np.ndarray  # (3,) the mass times the position of its centre
    mass: Number

    @classmethod
    def of(cls, mass: Number, centre: np.ndarray, axes: np.ndarray, principal: np.ndarray) -> "Inertia":
        """Return the inertia of a body whose principal axes are the columns of `axes`."""
        moment = centre * mass
        isotropic = principal[2] + moment.dot(centre)
        weighted = axes[:, :2] * (principal[:2] - principal[2])

        def entry(row: int, column: int) -> Number:
            diagonal = isotropic if row == column else 0.0
            return diagonal + weighted[row].dot(axes[column, :2]) - moment[row] * centre[column]

        return cls(symmetric(3, entry), moment, mass)

    def times(self, motion: np.ndarray) -> np.ndarray:
        """Return the momentum at a velocity, or the force that an acceleration takes."""
        angular = self.rotational.dot(motion[:3]) + cross(self.moment, motion[3:])
        return join(angular, motion[3:] * self.mass - cross(self.moment, motion[:3]))

    def matrix(self) -> np.ndarray:
        """Return it as a 6 by 6 matrix."""
        coupling = skew(self.moment)
        return np.block([[self.rotational, coupling], [coupling.T, constant(np.eye(3)) * self.mass]])
