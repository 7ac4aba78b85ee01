"""Rotations as unit quaternions of shape `(..., 4)`, in MuJoCo's order w, x, y, z.

Every function takes NumPy arrays or JAX arrays, and returns the kind that it was given.
"""

import numpy as np

from gkjax.core import Array

_NEXT = np.array([1, 2, 0])
_PREVIOUS = np.array([2, 0, 1])


def _cross(first: Array, second: Array) -> Array:
    """NumPy's own function takes ten times as long for one vector, and every trial's start needs dozens."""
    if isinstance(first, np.ndarray) and isinstance(second, np.ndarray):
        return first[..., _NEXT] * second[..., _PREVIOUS] - first[..., _PREVIOUS] * second[..., _NEXT]
    return first.__array_namespace__().cross(first, second)


def rotate(quat: Array, vector: Array) -> Array:
    """Express a vector `(..., 3)` that is given in a body's frame in the world's frame.

    `quat` is the orientation of the body in the world.
    """
    real = quat[..., :1]
    imaginary = quat[..., 1:]
    twice_cross = 2 * _cross(imaginary, vector)
    return vector + real * twice_cross + _cross(imaginary, twice_cross)


def inverse(quat: Array) -> Array:
    """Return the rotation that undoes `quat`."""
    xp = quat.__array_namespace__()
    return xp.concatenate([quat[..., :1], -quat[..., 1:]], axis=-1)


def compose(first: Array, second: Array) -> Array:
    """Return the orientation in the world of a body whose orientation is `second` in a frame that has `first`."""
    xp = (first + second).__array_namespace__()
    w, x, y, z = (first[..., index] for index in range(4))
    a, b, c, d = (second[..., index] for index in range(4))
    parts = [
        w * a - x * b - y * c - z * d,
        w * b + x * a + y * d - z * c,
        w * c - x * d + y * a + z * b,
        w * d + x * c - y * b + z * a,
    ]
    return xp.stack(parts, axis=-1)


def between(start: Array, end: Array) -> Array:
    """Return the shortest rotation that takes the direction of `start` to that of `end`, which is not opposite."""
    xp = start.__array_namespace__()
    lengths = xp.sqrt(xp.sum(start**2, axis=-1, keepdims=True) * xp.sum(end**2, axis=-1, keepdims=True))
    real = lengths + xp.sum(start * end, axis=-1, keepdims=True)
    return normalised(xp.concatenate([real, xp.cross(start, end)], axis=-1))


def normalised(quat: Array) -> Array:
    """Return a quaternion scaled to unit length."""
    xp = quat.__array_namespace__()
    return quat / xp.sqrt(xp.sum(quat**2, axis=-1, keepdims=True) + 1e-30)


def from_yaw(yaw: Array) -> Array:
    """Return the rotation by `yaw` radians about the vertical. `yaw` must be an array."""
    xp = yaw.__array_namespace__()
    zero = xp.zeros_like(yaw)
    return xp.stack([xp.cos(yaw / 2), zero, zero, xp.sin(yaw / 2)], axis=-1)


def yaw_between(start: Array, end: Array) -> Array:
    """Return the turn about the vertical, from -pi to pi, that brings one orientation nearest to another.

    Unlike a difference of two Euler angles, it is well defined for a body that lies on its back or its face.
    """
    relative = compose(end, inverse(start))
    xp = relative.__array_namespace__()
    w = relative[..., 0]
    z = relative[..., 3]
    return xp.arctan2(2 * w * z, w * w - z * z)


def unrotate(quat: Array, vector: Array) -> Array:
    """Express a vector `(..., 3)` that is given in the world's frame in a body's frame.

    `quat` is the orientation of the body in the world.
    """
    return rotate(inverse(quat), vector)


def from_axis_angle(axis: Array, angle: Array) -> Array:
    """Return the rotation by `angle` radians about the unit vector `axis`."""
    xp = axis.__array_namespace__()
    half_angle = xp.asarray(angle)[..., None] / 2
    return xp.concatenate([xp.cos(half_angle), xp.sin(half_angle) * axis], axis=-1)


def roll_pitch_yaw(quat: Array) -> tuple[Array, Array, Array]:
    """Return the Euler angles in radians for which the rotation is Rz(yaw) Ry(pitch) Rx(roll)."""
    xp = quat.__array_namespace__()
    w, x, y, z = (quat[..., index] for index in range(4))
    roll = xp.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    pitch = xp.arcsin(xp.clip(2 * (w * y - z * x), -1, 1))
    yaw = xp.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    return roll, pitch, yaw


def turn(vector: Array, yaw: Array) -> Array:
    """Turn a vector `(..., 3)` about the vertical by `yaw` radians, anticlockwise as seen from above."""
    xp = vector.__array_namespace__()
    cos = xp.cos(yaw)
    sin = xp.sin(yaw)
    x = vector[..., 0]
    y = vector[..., 1]
    return xp.stack([cos * x - sin * y, sin * x + cos * y, vector[..., 2]], axis=-1)
