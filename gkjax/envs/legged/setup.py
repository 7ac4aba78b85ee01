"""The three files under study, loaded and checked against each other."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gkjax.contract import Contract, assumptions, load_contract
from gkjax.contract.load import check_widths
from gkjax.core.errors import InvalidInput
from gkjax.core.files import PathLike
from gkjax.core.programs import use_disk_cache
from gkjax.core.result import Finding
from gkjax.envs.legged.custom import TermFunction, check_function
from gkjax.envs.legged.imu import mount
from gkjax.policy import Policy, load_policy
from gkjax.sim.actuators import held_by_scene, scene_limits
from gkjax.sim.drives import find_sensor
from gkjax.sim.robot import Robot, robot_of
from gkjax.sim.scene import Scene, load_scene

Limits = Literal["scene", "contract"]

PENETRATION_M = 0.002
_DROP = 0.15  # of the standing height


@dataclass(frozen=True, eq=False)
class PolicySetup:
    policy: Policy
    contract: Contract
    robot: Robot
    limits: Limits = "scene"  # whose torque limits act
    functions: Mapping[str, TermFunction] = field(default_factory=dict)  # the user's own terms

    def check(self, contract: Contract, origin: object) -> None:
        """Refuse a contract that this policy and this robot cannot run under."""
        own = self.contract
        if set(contract.joints) != set(own.joints):
            raise InvalidInput("joints: a trial may reorder the contract's joints, but not name others")
        wheels = [set(either.action.velocity_joints or ()) for either in (contract, own)]
        if contract.keyframe != own.keyframe or wheels[0] != wheels[1]:
            raise InvalidInput("keyframe, action.velocity_joints: a trial cannot change them; use set= for the study")
        check_widths(contract, origin, self.policy.obs_width, self.policy.action_width, self.policy.name)
        check_places(self.robot, contract, origin)
        for name, term in contract.terms.items():
            if term.kind == "custom":
                check_function(self.functions, contract, name, origin)

    def torque_limits(self, contract: Contract) -> np.ndarray | None:
        """`(joints, 2)` in the robot's order where `contract`'s limits are to act, else None."""
        if self.limits == "scene" or contract.effort_limit is None:
            return None
        by_name = dict(zip(contract.joints, contract.effort_limit))
        return np.outer([by_name[name] for name in self.robot.joint_names], (-1, 1))

    def findings(self) -> list[Finding]:
        """What is assumed or odd before anything moves. None of it changes a verdict."""
        return assumptions(self.contract) + start_findings(self.robot) + self._actuator_findings() + self._ideal()

    def _ideal(self) -> list[Finding]:
        sensed = ", ".join(name for name, term in self.contract.terms.items() if term.kind == "sensor")
        text = f"MuJoCo's sensors are read as they are, so sensor latency, noise and bias do not reach {sensed}"
        return [Finding("SENSORS_IDEAL", text)] if sensed else []

    def _actuator_findings(self) -> list[Finding]:
        robot, findings = self.robot, []
        model, held = robot.scene.model, held_by_scene(robot)
        idle = {
            model.joint(j).name: own for j, own in robot.scene.actuators_by_joint().items() if j not in robot.joints
        }
        if kept := [name for name, own in idle.items() if own[0] in held]:
            text = f"the policy does not drive {', '.join(kept)}; the scene's servos hold them as the keyframe has them"
            findings.append(Finding("JOINTS_NOT_DRIVEN", text))
        if loose := [name for name in idle if name not in kept]:
            text = f"the policy does not drive {', '.join(loose)}; the scene's actuators there get a control of 0"
            text += ". To hold them, add them to the contract's joints and leave them out of action.joints"
            findings.append(Finding("JOINTS_NOT_DRIVEN", text))
        unlimited = np.array(robot.joint_names)[~np.isfinite(scene_limits(robot)[0]).all(axis=1)]
        if self.limits == "scene" and len(unlimited):
            findings.append(Finding("TORQUE_UNLIMITED", f"the scene states no torque limit for {', '.join(unlimited)}"))
        return findings


def check_places(robot: Robot, contract: Contract, origin: object) -> None:
    """Refuse an IMU or a sensor that the scene lacks."""
    mount(robot, contract.imu)
    for name, term in contract.terms.items():
        if term.sensor and (width := robot.scene.model.sensor_dim[find_sensor(robot, term.sensor)]) != term.width:
            raise InvalidInput(
                f"{origin}: terms.{name}: {term.width} columns, and the sensor {term.sensor} gives {width}; "
                "correct its width"
            )


def start_findings(robot: Robot) -> list[Finding]:
    height = f"; a base height of {robot.floor_height + robot.standing_height:.3f} m puts them on it"
    if robot.clearance < -PENETRATION_M:
        return [Finding("START_PENETRATES", f"the feet start {-robot.clearance * 1e3:.0f} mm inside the floor{height}")]
    if robot.clearance > _DROP * robot.standing_height:
        return [Finding("START_ABOVE_FLOOR", f"the feet start {robot.clearance * 1e3:.0f} mm above the floor{height}")]
    return []


def join(
    policy: PathLike,
    contract: Contract,
    origin: object,
    scene: Scene,
    limits: Limits = "scene",
    functions: Mapping[str, TermFunction] | None = None,
) -> PolicySetup:
    """The subject of a study. `origin` names the contract's file."""
    use_disk_cache()
    if limits == "contract" and contract.effort_limit is None:
        raise InvalidInput(f"{origin}: effort_limit: limits=contract needs it; add preset= or set.effort_limit=")
    for name in functions or ():
        if name not in contract.terms or contract.terms[name].kind != "custom":
            raise InvalidInput(f"functions.{name}: {origin} has no such term; add `{name}: {{kind: custom, width: N}}`")
    network = load_policy(policy, contract.inputs)
    check_widths(contract, origin, network.obs_width, network.action_width, policy)
    subject = PolicySetup(network, contract, robot_of(scene, contract), limits, functions or {})
    subject.check(contract, origin)
    return subject


def load_setup(
    policy: PathLike,
    contract: PathLike,
    scene: PathLike,
    *,
    also: PathLike | None = None,
    robot: str | None = None,
    preset: str | None = None,
    changes: Mapping[str, Any] | None = None,
    limits: Limits = "scene",
    functions: Mapping[str, TermFunction] | None = None,
) -> PolicySetup:
    world = load_scene(scene)
    terms = load_contract(contract, world.naming(robot), preset, changes, also=also, policy=policy)
    return join(policy, terms, contract, world, limits, functions)
