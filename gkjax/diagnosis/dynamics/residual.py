"""The residual by chain and at the root, against the floor that the source model leaves."""

import math
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gkjax.diagnosis.dynamics.inverse import Playback
from gkjax.sim.robot import Robot, ancestors

ABOVE = 3.0  # times the floor
_OUTLIERS = 0.01  # the share of the rows that is dropped from each figure, largest first
_MIN_ROWS = 20
# Shares of the robot's weight, or of its weight times its height. Below the first two lies the rounding of a model
# file, which contacts amplify. A source model that leaves more than the third does not explain its own trace.
RESOLUTION_CLEAN, _RESOLUTION_LOADED, _UNEXPLAINED = 1e-5, 5e-4, 0.05

Status = Literal["at_floor", "above_floor", "uncalibrated"]


@dataclass(frozen=True)
class Level:
    """A root mean square on the target, and the same on the source. None where there are too few rows."""

    rms: float | None
    floor: float | None
    resolution: float
    rows: int

    @property
    def ratio(self) -> float:
        """Over the floor, or over the resolution where there is none."""
        return (self.rms or 0.0) / max(self.floor or 0.0, self.resolution)

    @property
    def above(self) -> bool | None:
        return None if self.floor is None else self.ratio > ABOVE

    def data(self) -> dict[str, Any]:
        return {"rms": self.rms, "floor": self.floor, "above": self.above, "rows": self.rows}


@dataclass(frozen=True)
class Residual:
    root: dict[str, Level]  # force and torque
    joints: dict[str, dict[str, Level]]  # for each joint, on its clean and its loaded rows
    chains: list[list[str]]
    source_explains: bool | None  # None with no source model

    @property
    def above(self) -> list[str]:
        """The joints, and `root`, that are above the floor."""
        parts = {"root": self.root, **self.joints}
        return [name for name, levels in parts.items() if any(level.above for level in levels.values())]

    @property
    def status(self) -> Status:
        return "above_floor" if self.above else "at_floor" if self.source_explains else "uncalibrated"

    def _chain(self, joints: list[str]) -> dict[str, Any]:
        """Each figure is that of the chain's worst joint."""
        chain: dict[str, Any] = {"joints": joints, "above": [name for name in joints if name in self.above]}
        for rows in ("clean", "loaded"):
            worst = joints[int(np.argmax([self.joints[name][rows].ratio for name in joints]))]
            chain[rows] = {"joint": worst} | self.joints[worst][rows].data()
        return chain

    def data(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "root": {name: level.data() for name, level in self.root.items()},
            "chains": [self._chain(joints) for joints in self.chains],
            "joints": {name: {k: level.data() for k, level in own.items()} for name, own in self.joints.items()},
        }


def scales(robot: Robot) -> tuple[float, float]:
    """A force and a torque that are typical of the robot."""
    weight = robot.mass * 9.81
    return weight, weight * robot.standing_height


def chains(robot: Robot) -> list[list[str]]:
    """The runs of joints between the branches of the kinematic tree."""
    model, named = robot.scene.model, dict(zip(robot.joints.tolist(), robot.joint_names))
    above = {}
    for joint in sorted(named):
        line = ancestors(model, model.jnt_bodyid[joint])
        above[joint] = max((j for j in named if j < joint and model.jnt_bodyid[j] in line), default=None)
    chain_of: dict[int, list[str]] = {}
    found: list[list[str]] = []
    for joint, parent in above.items():
        if parent is None or list(above.values()).count(parent) > 1:
            found.append([])
            chain_of[joint] = found[-1]
        else:
            chain_of[joint] = chain_of[parent]
        chain_of[joint].append(named[joint])
    return found


def _rms(values: np.ndarray) -> float | None:
    """Of the norms of `(rows, columns)`, without the outliers."""
    if len(values) < _MIN_ROWS:
        return None
    squares = np.sort((values**2).sum(axis=1))
    return float(np.sqrt(squares[: -max(math.ceil(_OUTLIERS * len(squares)), 3)].mean()))


def measure_residual(target: Playback, source: Playback | None) -> Residual:
    """Both models are judged on the same rows. `source` may be `target` itself."""
    own, clean = target.measure()
    floor = None
    if source:
        floor, also_clean = (own, clean) if source is target else source.measure()
        clean = clean & also_clean
    force, torque = scales(target.robot)

    def level(rows: np.ndarray, first: int, width: int, resolution: float) -> Level:
        part = np.s_[rows, first : first + width]
        return Level(_rms(own[part]), None if floor is None else _rms(floor[part]), resolution, int(rows.sum()))

    every = np.ones(len(own), bool)
    root = {
        "force": level(every, 0, 3, _RESOLUTION_LOADED * force),
        "torque": level(every, 3, 3, _RESOLUTION_LOADED * torque),
    }
    joints = {
        name: {
            "clean": level(clean[:, i], 6 + i, 1, RESOLUTION_CLEAN * torque),
            "loaded": level(~clean[:, i], 6 + i, 1, _RESOLUTION_LOADED * torque),
        }
        for i, name in enumerate(target.robot.joint_names)
    }
    worst_joint = max(levels["clean"].floor or 0.0 for levels in joints.values())
    explains = (root["force"].floor or 0.0) < _UNEXPLAINED * force and worst_joint < _UNEXPLAINED**2 * torque
    return Residual(root, joints, chains(target.robot), explains if source else None)
