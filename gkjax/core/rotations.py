"""Unit quaternions `(..., 4)` in wxyz order, for NumPy and JAX arrays alike."""

from gkjax.core import Array


def rotate(quat: Array, vector: Array) -> Array:
    """`vector (..., 3)`, given in the rotated frame, in the parent frame."""
    xp = quat.__array_namespace__()
    twice = 2 * xp.cross(quat[..., 1:], vector)
    return vector + quat[..., :1] * twice + xp.cross(quat[..., 1:], twice)


def inverse(quat: Array) -> Array:
    return quat.__array_namespace__().concatenate([quat[..., :1], -quat[..., 1:]], axis=-1)


def unrotate(quat: Array, vector: Array) -> Array:
    """`vector (..., 3)`, given in the parent frame, in the rotated frame."""
    return rotate(inverse(quat), vector)


def from_axis_angle(axis: Array, angle: Array) -> Array:
    """The rotation by `angle` (rad) about the unit vector `axis`."""
    xp = axis.__array_namespace__()
    half = xp.asarray(angle)[..., None] / 2
    return xp.concatenate([xp.cos(half), xp.sin(half) * axis], axis=-1)


def roll_pitch_yaw(quat: Array) -> tuple[Array, Array, Array]:
    """Euler angles in rad, such that the rotation is Rz(yaw) Ry(pitch) Rx(roll)."""
    xp = quat.__array_namespace__()
    w, x, y, z = (quat[..., i] for i in range(4))
    roll = xp.arctan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    pitch = xp.arcsin(xp.clip(2 * (w * y - z * x), -1, 1))
    return roll, pitch, xp.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


def turn(vector: Array, yaw: Array) -> Array:
    """`vector (..., 3)` turned about the vertical by `yaw` (rad)."""
    xp = vector.__array_namespace__()
    cos, sin, x, y = xp.cos(yaw), xp.sin(yaw), vector[..., 0], vector[..., 1]
    return xp.stack([cos * x - sin * y, sin * x + cos * y, vector[..., 2]], axis=-1)
