"""The one test of whether a robot has fallen, for a simulated trial and for a recorded log alike."""

from typing import NamedTuple

from gkjax.core import Array, rotations

FALL_HEIGHT = 0.6  # of the standing height
FALL_TILT = 1.0  # rad of roll or pitch
RUNAWAY_SPEED = 1e4  # rad/s or m/s; an unstable integration passes this long before MuJoCo's own limit


class Posture(NamedTuple):
    """How a robot stands. The arrays may be NumPy's or JAX's, and may have leading axes."""

    quat: Array  # (..., 4) of the base, wxyz
    height: Array  # (...) m of the robot's centre above the ground under it
    standing_height: Array  # m; what `height` is when the robot stands in its default pose

    @property
    def too_low(self) -> Array:
        """Whether the base has sunk far below its standing height."""
        return self.height < FALL_HEIGHT * self.standing_height

    @property
    def too_tilted(self) -> Array:
        """Whether the base has rolled or pitched past the limit."""
        xp = self.quat.__array_namespace__()
        roll, pitch, _ = rotations.roll_pitch_yaw(self.quat)
        return xp.maximum(xp.abs(roll), xp.abs(pitch)) > FALL_TILT

    @property
    def fallen(self) -> Array:
        """Whether the robot has fallen."""
        return self.too_low | self.too_tilted

    @property
    def danger(self) -> Array:
        """How near the robot is to a fall, from 0 when it stands upright to 1 at the edge."""
        xp = self.quat.__array_namespace__()
        roll, pitch, _ = rotations.roll_pitch_yaw(self.quat)
        sunk = (1 - self.height / self.standing_height) / (1 - FALL_HEIGHT)
        return xp.clip(xp.maximum(xp.hypot(roll, pitch) / FALL_TILT, sunk), 0, 1)


def has_run_away(qvel: Array) -> Array:
    """Say whether velocities are so large, or so far from being numbers, that the simulation has diverged."""
    xp = qvel.__array_namespace__()
    return ~xp.all(xp.abs(qvel) < RUNAWAY_SPEED)
