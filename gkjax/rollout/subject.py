"""The three files under study, loaded and checked against each other."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gkjax.contract import Contract, Naming, assumptions, load_contract
from gkjax.contract.fit import check_widths
from gkjax.errors import InvalidInput
from gkjax.files import PathLike
from gkjax.physics.compiling import use_disk_cache
from gkjax.physics.drives import scene_limits
from gkjax.physics.robot import Robot, find_robot
from gkjax.physics.scene import Scene, load_scene
from gkjax.policy import Policy, load_policy
from gkjax.result import Finding

Limits = Literal["scene", "contract"]

PENETRATION_M = 0.002
_DROP = 0.15  # of the standing height


@dataclass(frozen=True, eq=False)
class Subject:
    policy: Policy
    contract: Contract
    robot: Robot
    limits: Limits = "scene"  # whose torque limits act

    def torque_limits(self, contract: Contract) -> np.ndarray | None:
        """`(joints, 2)` in the robot's order where `contract`'s limits are to act, else None."""
        if self.limits == "scene" or contract.effort_limit is None:
            return None
        by_name = dict(zip(contract.joints, contract.effort_limit))
        return np.outer([by_name[name] for name in self.robot.joint_names], (-1, 1))

    def findings(self) -> list[Finding]:
        """What is assumed or odd before anything moves. None of it changes a verdict."""
        return assumptions(self.contract) + start_findings(self.robot) + self._actuator_findings()

    def _actuator_findings(self) -> list[Finding]:
        robot, findings = self.robot, []
        model = robot.scene.model
        if idle := [model.joint(j).name for j in robot.scene.actuators_by_joint() if j not in robot.joints]:
            text = f"the policy does not drive {', '.join(idle)}; the scene's actuators there get a control of 0"
            findings.append(Finding("JOINTS_NOT_DRIVEN", text))
        unlimited = np.array(robot.joint_names)[~np.isfinite(scene_limits(robot)[0]).all(axis=1)]
        if self.limits == "scene" and len(unlimited):
            findings.append(Finding("TORQUE_UNLIMITED", f"the scene states no torque limit for {', '.join(unlimited)}"))
        return findings


def start_findings(robot: Robot) -> list[Finding]:
    height = f"; a base height of {robot.floor_height + robot.standing_height:.3f} m puts them on it"
    if robot.clearance < -PENETRATION_M:
        return [Finding("START_PENETRATES", f"the feet start {-robot.clearance * 1e3:.0f} mm inside the floor{height}")]
    if robot.clearance > _DROP * robot.standing_height:
        return [Finding("START_ABOVE_FLOOR", f"the feet start {robot.clearance * 1e3:.0f} mm above the floor{height}")]
    return []


def join(policy: PathLike, contract: Contract, origin: object, scene: Scene, limits: Limits = "scene") -> Subject:
    """The subject of a study. `origin` names the contract's file."""
    use_disk_cache()
    if limits == "contract" and contract.effort_limit is None:
        raise InvalidInput(f"{origin}: effort_limit: limits=contract needs it; add preset= or set.effort_limit=")
    network = load_policy(policy)
    check_widths(contract, origin, network.obs_width, network.action_width, policy)
    return Subject(network, contract, find_robot(scene, contract.joints, contract.default_pose), limits)


def load_subject(
    policy: PathLike,
    contract: PathLike,
    scene: PathLike,
    *,
    robot: str | None = None,
    preset: str | None = None,
    changes: Mapping[str, Any] | None = None,
    limits: Limits = "scene",
) -> Subject:
    world = load_scene(scene)
    terms = load_contract(contract, Naming(robot, world.driven_joints(), str(scene)), preset, changes)
    return join(policy, terms, contract, world, limits)
