"""Rotations as unit quaternions of shape `(..., 4)`, in MuJoCo's order w, x, y, z.

Every function takes NumPy arrays or JAX arrays, and returns the kind that it was given.
"""

from gkjax.core import Array


def rotate(quat: Array, vector: Array) -> Array:
    """Express a vector `(..., 3)` that is given in a body's frame in the world's frame.

    `quat` is the orientation of the body in the world.
    """
    xp = quat.__array_namespace__()
    real = quat[..., :1]
    imaginary = quat[..., 1:]
    twice_cross = 2 * xp.cross(imaginary, vector)
    return vector + real * twice_cross + xp.cross(imaginary, twice_cross)


def inverse(quat: Array) -> Array:
    """Return the rotation that undoes `quat`."""
    xp = quat.__array_namespace__()
    return xp.concatenate([quat[..., :1], -quat[..., 1:]], axis=-1)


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
