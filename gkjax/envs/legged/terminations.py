"""The one test of whether a robot has fallen, for a simulated trial and for a recorded log alike."""

from typing import NamedTuple

from gkjax.core import Array, rotations

FALL_HEIGHT = 0.6  # of the standing height
FALL_TILT = 1.0  # rad of roll or pitch
BELOW_CLIP = 0.3  # of the standing height; training ends an episode at about as much
OFF_CLIP_TILT = 0.8  # rad between the directions of gravity in the robot's base and in the clip's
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

    def _off_clip(self, clip: "Posture") -> tuple[Array, Array]:
        """Return how far the robot is below a clip and how far it is tilted from it, each as a share of its limit."""
        xp = self.quat.__array_namespace__()
        up = xp.asarray([0, 0, 1], self.quat.dtype)
        cosine = xp.sum(rotations.unrotate(self.quat, up) * rotations.unrotate(clip.quat, up), axis=-1)
        below = (clip.height - self.height) / (BELOW_CLIP * self.standing_height)
        return below, xp.arccos(xp.clip(cosine, -1, 1)) / OFF_CLIP_TILT

    def fallen_from(self, clip: "Posture") -> Array:
        """Say whether the robot is down, and the clip that it tracks is not down in the same way."""
        below, tilted = self._off_clip(clip)
        return self.fallen & ((below > 1) | (tilted > 1))

    def danger_beside(self, clip: "Posture") -> Array:
        """Return `danger` for a robot that tracks a clip."""
        xp = self.quat.__array_namespace__()
        return xp.clip(xp.maximum(*self._off_clip(clip)), 0, 1)


def has_run_away(qvel: Array) -> Array:
    """Say whether velocities are so large, or so far from being numbers, that the simulation has diverged."""
    xp = qvel.__array_namespace__()
    return ~xp.all(xp.abs(qvel) < RUNAWAY_SPEED)
