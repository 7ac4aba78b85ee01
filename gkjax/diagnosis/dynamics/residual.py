"""The size of the residual at the root and at each joint, against the floor that the source model leaves.

Even the model that a trace was simulated on leaves a small residual. That is the floor, and the target's residual
counts only where it is well above it.
"""

import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from gkjax.core.result import NOT_STORED, STORED_INLINE
from gkjax.diagnosis.dynamics.inverse import InverseDynamics
from gkjax.diagnosis.verdict import DynamicsStatus
from gkjax.sim.robot import Robot, ancestors

ABOVE_FLOOR = 3.0  # times the floor
# These are shares of the robot's weight for a force, and of its weight times its height for a torque. Below the
# first two lies the rounding of a model file, which contacts amplify.
CLEAN_RESOLUTION = 1e-5
_LOADED_RESOLUTION = 5e-4
_MAX_ROOT_FLOOR = 0.05  # a source model that leaves more does not explain its own trace
_MAX_JOINT_FLOOR = _MAX_ROOT_FLOOR**2

_GRAVITY = 9.81  # m/s2
_OUTLIER_SHARE = 0.01  # of the steps, which is dropped from each figure, the largest first
_MIN_OUTLIERS = 3
_MIN_STEPS = 20


@dataclass(frozen=True)
class ResidualLevel:
    """The root mean square of one residual, in N or N m. A figure is None where there are too few steps.

    Attributes:
        rms: On the target model.
        floor: On the source model, or None if there is none.
        above: Whether the target's is above the floor, or None if there is no floor.
        rows: The number of steps.
        ratio: The target's over the floor, which counts as at least what can be resolved.
    """

    rms: float | None
    floor: float | None
    above: bool | None
    rows: int
    ratio: float = field(metadata=NOT_STORED)


@dataclass(frozen=True)
class RootResidual:
    """The force and the torque that the base would need from nowhere."""

    force: ResidualLevel
    torque: ResidualLevel


@dataclass(frozen=True)
class JointResidual:
    """A joint's residual on its clean steps, which have no contact below it and no saturation, and on the others."""

    clean: ResidualLevel
    loaded: ResidualLevel

    @property
    def above(self) -> bool:
        """Whether either is above the floor."""
        return bool(self.clean.above or self.loaded.above)


@dataclass(frozen=True)
class WorstJoint:
    """The joint of a chain that is furthest above its floor, and its residual."""

    joint: str
    level: ResidualLevel = field(metadata=STORED_INLINE)


@dataclass(frozen=True)
class ChainResidual:
    """A run of joints between branches of the kinematic tree: its joints, those above the floor, and the worst."""

    joints: list[str]
    above: list[str]
    clean: WorstJoint
    loaded: WorstJoint


@dataclass(frozen=True)
class Residual:
    """The residual of a trace on the target model.

    Attributes:
        status: `uncalibrated` where nothing is above a floor and there is no floor that can be trusted.
        root: The residual at the base.
        chains: The worst residual of each chain of joints.
        joints: Each joint's residual.
        above: The joints that are above the floor, after `root` if the base is.
        source_explains_trace: Whether the floor is low, or None if there is no source model.
    """

    status: DynamicsStatus
    root: RootResidual
    chains: list[ChainResidual]
    joints: dict[str, JointResidual]
    above: list[str] = field(metadata=NOT_STORED)
    source_explains_trace: bool | None = field(metadata=NOT_STORED)


def typical_force(robot: Robot) -> float:
    """Return the robot's weight in N."""
    return robot.mass * _GRAVITY


def typical_torque(robot: Robot) -> float:
    """Return the robot's weight times its standing height, in N m."""
    return typical_force(robot) * robot.standing_height


def measure_residual(target: InverseDynamics, source: InverseDynamics | None) -> Residual:
    """Measure the residual on the target, and the floor on the source, over the same steps.

    `source` may be `target` itself, or None where there is no source model.
    """
    on_target, clean = target.measure()
    on_source = None
    if source is target:
        on_source = on_target
    elif source is not None:
        on_source, clean_on_source = source.measure()
        clean = clean & clean_on_source

    def level(steps: np.ndarray, columns: slice, resolution: float) -> ResidualLevel:
        rms = _trimmed_rms(on_target[steps, columns])
        floor = None if on_source is None else _trimmed_rms(on_source[steps, columns])
        ratio = (rms or 0.0) / max(floor or 0.0, resolution)
        above = None if floor is None else ratio > ABOVE_FLOOR
        return ResidualLevel(rms, floor, above, int(steps.sum()), ratio)

    force = typical_force(target.robot)
    torque = typical_torque(target.robot)
    every_step = np.ones(len(on_target), bool)
    root = RootResidual(
        force=level(every_step, slice(0, 3), _LOADED_RESOLUTION * force),
        torque=level(every_step, slice(3, 6), _LOADED_RESOLUTION * torque),
    )
    joints = {}
    for index, name in enumerate(target.robot.joint_names):
        column = slice(6 + index, 7 + index)
        joints[name] = JointResidual(
            clean=level(clean[:, index], column, CLEAN_RESOLUTION * torque),
            loaded=level(~clean[:, index], column, _LOADED_RESOLUTION * torque),
        )

    explains = None
    if source is not None:
        joint_floor = max(joint.clean.floor or 0.0 for joint in joints.values())
        explains = (root.force.floor or 0.0) < _MAX_ROOT_FLOOR * force and joint_floor < _MAX_JOINT_FLOOR * torque
    above = ["root"] if root.force.above or root.torque.above else []
    above += [name for name, joint in joints.items() if joint.above]
    chains = [_chain_residual(chain, joints) for chain in kinematic_chains(target.robot)]
    return Residual(_status(above, explains), root, chains, joints, above, explains)


def _status(above: list[str], source_explains_trace: bool | None) -> DynamicsStatus:
    if above:
        return "above_floor"
    return "at_floor" if source_explains_trace else "uncalibrated"


def _trimmed_rms(values: np.ndarray) -> float | None:
    """Return the root mean square of the norms of the rows, without the largest few."""
    if len(values) < _MIN_STEPS:
        return None
    squares = np.sort((values**2).sum(axis=1))
    outliers = max(math.ceil(_OUTLIER_SHARE * len(squares)), _MIN_OUTLIERS)
    return float(np.sqrt(squares[:-outliers].mean()))


def _chain_residual(chain: list[str], joints: dict[str, JointResidual]) -> ChainResidual:
    worst_clean = max(chain, key=lambda name: joints[name].clean.ratio)
    worst_loaded = max(chain, key=lambda name: joints[name].loaded.ratio)
    return ChainResidual(
        joints=chain,
        above=[name for name in chain if joints[name].above],
        clean=WorstJoint(worst_clean, joints[worst_clean].clean),
        loaded=WorstJoint(worst_loaded, joints[worst_loaded].loaded),
    )


def kinematic_chains(robot: Robot) -> list[list[str]]:
    """Return the runs of the robot's joints between the branches of its kinematic tree."""
    model = robot.scene.model
    names = dict(zip(robot.joints.tolist(), robot.joint_names))
    parents = {}
    for joint in sorted(names):
        bodies_above = ancestors(model, model.jnt_bodyid[joint])
        joints_above = [other for other in names if other < joint and model.jnt_bodyid[other] in bodies_above]
        parents[joint] = max(joints_above, default=None)
    child_counts = Counter(parents.values())

    chains: list[list[str]] = []
    chain_of: dict[int, list[str]] = {}
    for joint, parent in parents.items():
        if parent is None or child_counts[parent] > 1:
            chain_of[joint] = []
            chains.append(chain_of[joint])
        else:
            chain_of[joint] = chain_of[parent]
        chain_of[joint].append(names[joint])
    return chains
