"""The numbers that `fit` estimates, and the model that a vector of them stands for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gkjax.core.names import bare
from gkjax.diagnosis.fit.stretches import MAX_DELAY_S
from gkjax.sim.robot import Robot

DELAY = "action_latency_ms"
STRENGTH = "motor_strength"
PAYLOAD = "payload_kg"
JOINT_FIELDS = {"armature": "dof_armature", "joint_damping": "dof_damping", "joint_friction": "dof_frictionloss"}
_SIDE = re.compile(r"(?<![a-z])(left|right|front|rear|hind|[fhr][lr]|[lr][fhr]|[lr])(?![a-z])", re.IGNORECASE)


class Unknown(NamedTuple):
    """One number to estimate.

    Attributes:
        name: The axis that it belongs to.
        nominal: Its value in the scene as given. For a field of the joints, that is their mean.
        bounds: The range that is searched.
        size: A change that matters to a robot of this build. An interval must be narrower to count as identified.
        joints: For a correction to some joints only, which those are. Such a correction has a nominal value of 0.
    """

    name: str
    nominal: float
    bounds: tuple[float, float]
    size: float
    joints: tuple[int, ...] = ()


@dataclass(frozen=True, eq=False)
class Unknowns:
    """The layout of a vector of estimates: first those for the whole robot, and then any corrections by joint."""

    robot: Robot
    entries: tuple[Unknown, ...]

    @classmethod
    def of(cls, robot: Robot, gains: np.ndarray, is_hung: bool) -> "Unknowns":
        """Return the unknowns of a whole robot, with sizes that follow its gains. A hung robot shows no payload."""
        kp, kd = np.median(gains, axis=1).tolist()
        sizes = {"armature": 2e-4 * kp, "joint_damping": 0.1 * kd + 2e-3 * kp, "joint_friction": 6e-3 * kp}
        axes = robot.scene.axes
        entries = [
            Unknown(DELAY, axes.get(DELAY, 0.0), (0.0, MAX_DELAY_S * 1e3), 5.0),
            Unknown(STRENGTH, axes.get(STRENGTH, 1.0), (0.2, 2.5), 0.1),
        ]
        for name, field in JOINT_FIELDS.items():
            nominal = float(getattr(robot.scene.model, field)[robot.dof_index].mean())
            size = max(sizes[name], 0.3 * nominal, 1e-4)
            entries.append(Unknown(name, nominal, (0.0, nominal + 30 * size), size))
        if not is_hung:
            lightest = -0.5 * float(robot.scene.model.body_mass[robot.trunk])
            entries.append(Unknown(PAYLOAD, 0.0, (lightest, robot.mass), 0.05 * robot.mass))
        return cls(robot, tuple(entries))

    def by_joint(self) -> "Unknowns":
        """Return these unknowns with a correction for each kind of joint. Left and right, or four legs, share one."""
        kinds: dict[str, list[int]] = {}
        for place, joint in enumerate(self.robot.joint_names):
            kinds.setdefault(_SIDE.sub("", bare(joint)), []).append(place)
        corrections = [
            Unknown(entry.name, 0.0, (-10 * entry.size, 30 * entry.size), entry.size, tuple(joints))
            for entry in self.entries
            if entry.name in JOINT_FIELDS
            for joints in kinds.values()
        ]
        return Unknowns(self.robot, (*self.entries, *corrections))

    def array(self, field: str) -> np.ndarray:
        """Return one field of `Unknown` for every entry."""
        return np.array([getattr(entry, field) for entry in self.entries])

    def whole(self, values: np.ndarray, name: str) -> np.ndarray:
        """Return an unknown of the whole robot from vectors `(..., unknowns)`. One that is not estimated is 0."""
        names: Sequence[str] = [entry.name for entry in self.entries]
        return values[..., names.index(name)] if name in names else np.zeros(values.shape[:-1])

    def joint_map(self, name: str) -> np.ndarray:
        """Return how much each joint's field changes with each unknown, as `(joints, unknowns)`.

        The value for the whole robot scales the scene's armature, where it has any, and adds to its other fields.
        """
        nominal = getattr(self.robot.scene.model, JOINT_FIELDS[name])[self.robot.dof_index]
        shares = nominal / nominal.mean() if name == "armature" and nominal.all() else np.ones(len(nominal))
        columns = np.zeros((len(nominal), len(self.entries)))
        for place, entry in enumerate(self.entries):
            if entry.name == name and entry.joints:
                columns[list(entry.joints), place] = 1
            elif entry.name == name:
                columns[:, place] = shares
        return columns

    def of_joints(self, values: np.ndarray, name: str) -> np.ndarray:
        """Return each joint's armature, damping or friction for vectors `(..., unknowns)`."""
        nominal = getattr(self.robot.scene.model, JOINT_FIELDS[name])[self.robot.dof_index]
        return np.asarray(np.maximum(nominal + (values - self.array("nominal")) @ self.joint_map(name).T, 0))
