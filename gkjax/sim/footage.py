"""A robot's motion together with the model that made it, as reports and the viewer show it."""

from dataclasses import dataclass

import mujoco
import numpy as np

from gkjax.core import rotations
from gkjax.sim.film import Stage

_PUSH_SHOWN_S = 0.4  # a kick lasts one step, which nobody would see
_ARROW = 0.7  # of the robot's height, for the strongest push


@dataclass(frozen=True, eq=False)
class Footage:
    """One trial, log or clip.

    Attributes:
        stage: The scene, and the body to follow in it.
        time: The time of each row in s, in rising order.
        qpos: The scene's qpos in each row.
        force: The force from outside in each row in N, along the world's axes, if it is known.
        pushed: The body on which that force acts in each row.
        kick: The jump in the base's velocity in each row in m/s, if it is known.
    """

    stage: Stage
    time: np.ndarray
    qpos: np.ndarray
    force: np.ndarray | None = None
    pushed: np.ndarray | None = None
    kick: np.ndarray | None = None

    @property
    def model(self) -> mujoco.MjModel:
        """The model to draw."""
        return self.stage.drawn_model

    def rows_at(self, times: np.ndarray | float) -> np.ndarray:
        """Return the latest row at each time. Before the start that is the first, and after the end the last."""
        return np.clip(np.searchsorted(self.time, np.asarray(times) + 1e-9) - 1, 0, len(self.time) - 1)

    def with_poses(self, qpos: np.ndarray) -> "Footage":
        """Return other poses at the same times, with no pushes."""
        return Footage(self.stage, self.time, qpos)

    def moved_onto(self, other: "Footage") -> "Footage":
        """Return this motion turned and shifted so that it starts where and as another does, on level ground."""
        ground = self.stage.ground
        if ground is None or not ground.is_level or self.stage.model is not None:
            return self
        first = self.stage.base_qpos
        position = slice(first, first + 3)
        quat = slice(first + 3, first + 7)
        yaw = rotations.yaw_between(self.qpos[0, quat], other.qpos[0, quat])
        qpos = self.qpos.copy()
        start = self.qpos[0, position] * (1, 1, 0)
        qpos[:, position] = rotations.turn(qpos[:, position] - start, yaw) + other.qpos[0, position] * (1, 1, 0)
        qpos[:, quat] = rotations.compose(rotations.from_yaw(yaw), qpos[:, quat])
        return self.with_poses(qpos)

    def push_at(self, row: int) -> tuple[int, np.ndarray, str] | None:
        """Return the latest push of the last moments as its body, an arrow in m, and its size in words."""
        recent = np.arange(int(self.rows_at(self.time[row] - _PUSH_SHOWN_S)), row + 1)
        for values, unit in ((self.force, "N"), (self.kick, "m/s")):
            if values is None or not values[recent].any():
                continue
            last = recent[values[recent].any(axis=1)][-1]
            sizes = np.linalg.norm(values, axis=1)
            body = self.pushed[last] if unit == "N" and self.pushed is not None else self.stage.base
            arrow = _ARROW * self.stage.height * values[last] / sizes.max()
            return int(body), arrow, f"{sizes[last]:.3g} {unit}"
        return None


def visible_geoms(model: mujoco.MjModel) -> np.ndarray:
    """Return the geoms that MuJoCo's own viewer shows. If it would show nothing that moves, return them all."""
    alpha = np.where(model.geom_matid < 0, model.geom_rgba[:, 3], np.r_[model.mat_rgba[:, 3], 1][model.geom_matid])
    shown = (model.geom_group < 3) & (alpha > 0)
    moves = model.body_weldid[model.geom_bodyid] > 0
    return np.flatnonzero(shown | ~(shown & moves).any())
