"""The three files under study, loaded and checked against each other, with any terms that the user computes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gkjax.contract import Contract, assumptions, load_contract
from gkjax.contract.load import check_widths
from gkjax.core.errors import InvalidInput
from gkjax.core.files import PathLike
from gkjax.core.findings import scenes, simulation
from gkjax.core.programs import use_disk_cache
from gkjax.core.result import Finding
from gkjax.envs.legged.clip_poses import skeleton_of
from gkjax.envs.legged.faults import MAX_LATENCY_S
from gkjax.envs.legged.imu import mount
from gkjax.envs.legged.start import Start, start_findings
from gkjax.motion.clips import Clip
from gkjax.motion.playback import Reference, find_clip, reference_of
from gkjax.policy import Policy, load_policy
from gkjax.sim.actuators import held_by_scene, scene_limits
from gkjax.sim.drives import find_sensor
from gkjax.sim.robot import Robot, robot_of
from gkjax.sim.scene import AXIS_PREFIX, Scene, load_scene

Limits = Literal["scene", "contract"]
SCENE_AXES = ("action_latency_ms", "motor_strength")  # MJCF has no place of its own for these


class TermInput(NamedTuple):
    """What a user's term function is given: one robot at one policy step. Sensor faults reach the first five."""

    lin_vel: jax.Array  # (3,) m/s, in the IMU's frame
    ang_vel: jax.Array  # (3,) rad/s, likewise
    gravity: jax.Array  # (3,) unit vector, likewise
    joint_pos: jax.Array  # (joints,) rad, in the order of the contract's joints
    joint_vel: jax.Array  # (joints,) rad/s
    command: jax.Array  # (3,) vx, vy, wz
    last_action: jax.Array  # (actions,)
    time: jax.Array  # () s since the start
    base_pos: jax.Array  # (3,) m, in the world
    base_quat: jax.Array  # (4,) wxyz


TermFunction = Callable[[TermInput], Any]


@dataclass(frozen=True, eq=False)
class PolicySetup:
    """A policy, the contract that it runs under, and the robot that it drives."""

    policy: Policy
    contract: Contract
    robot: Robot
    limits: Limits = "scene"  # whose torque limits act
    functions: Mapping[str, TermFunction] = field(default_factory=dict)  # the user's own terms
    start: Start = field(default_factory=Start)
    _clips: dict[str | None, Clip] = field(default_factory=dict)  # by the file that a contract names

    def reference(self, contract: Contract, origin: object = "contract") -> Reference | None:
        """Return the clip as a contract plays it on this robot, or None for a contract that tracks no clip."""
        motion = contract.motion
        if motion is None:
            return None
        if motion.file not in self._clips:
            self._clips[motion.file] = find_clip(motion, next(iter(self.policy.files), None), origin)
        robot = self.robot
        return reference_of(self._clips[motion.file], contract, skeleton_of(robot), robot.scene.driven_joints())

    def check(self, contract: Contract, origin: object) -> None:
        """Refuse a contract that this policy and this robot cannot run under. `origin` names it in the message."""
        own = self.contract
        if set(contract.joints) != set(own.joints):
            raise InvalidInput("joints: a trial may reorder the contract's joints, but not name others")
        same_wheels = set(contract.action.velocity_joints or ()) == set(own.action.velocity_joints or ())
        if contract.keyframe != own.keyframe or not same_wheels:
            raise InvalidInput("keyframe, action.velocity_joints: a trial cannot change them; use set= for the study")
        check_widths(contract, origin, self.policy.obs_width, self.policy.action_width, self.policy.name)
        check_places(self.robot, contract, origin)
        if self.reference(contract, origin) is None and self.start.frame is not None:
            raise InvalidInput("start.frame: this policy tracks no clip; remove this key")
        if contract.motion and self.start.steer:
            raise InvalidInput("start.steer: this policy tracks a clip and takes no command to turn; remove this key")
        for name, term in contract.terms.items():
            if term.kind == "custom":
                _check_function(self.functions, contract, name, origin)

    def torque_limits(self, contract: Contract) -> np.ndarray | None:
        """Return the contract's torque ranges `(joints, 2)` in the robot's order, or None where the scene's act."""
        if self.limits == "scene" or contract.effort_limit is None:
            return None
        by_name = dict(zip(contract.joints, contract.effort_limit))
        return np.outer([by_name[name] for name in self.robot.joint_names], (-1, 1))

    def findings(self) -> list[Finding]:
        """Return what is assumed or odd before anything moves. None of it changes a verdict."""
        found = [*assumptions(self.contract), *self.robot.scene.changes]
        found += start_findings(self.robot, self.start.height) + self._actuator_findings()
        if self.robot.scene.axes:
            found.append(scenes.SCENE_AXES(axes=self.robot.scene.axes))
        sensed = [name for name, term in self.contract.terms.items() if term.kind == "sensor"]
        if sensed:
            found.append(simulation.SENSORS_IDEAL(terms=", ".join(sensed)))
        return found

    def _actuator_findings(self) -> list[Finding]:
        robot = self.robot
        holding = held_by_scene(robot)
        held: list[str] = []
        loose: list[str] = []
        for joint, actuators in robot.scene.actuators_by_joint().items():
            if joint not in robot.joints:
                group = held if actuators[0] in holding else loose
                group.append(robot.scene.model.joint(joint).name)
        found = []
        if held:
            found.append(simulation.JOINTS_HELD_BY_SCENE(joints=", ".join(held)))
        if loose:
            found.append(simulation.JOINTS_NOT_DRIVEN(joints=", ".join(loose)))
        if robot.delays.any():
            delayed = np.array(robot.joint_names)[robot.delays > 0].tolist()
            found.append(scenes.ACTUATOR_DELAY(joints=scenes.some(delayed), delay_ms=robot.delays.max() * 1e3))
        limits, _ = scene_limits(robot)
        unlimited = np.array(robot.joint_names)[~np.isfinite(limits).all(axis=1)]
        if self.limits == "scene" and len(unlimited):
            found.append(simulation.TORQUE_UNLIMITED(joints=", ".join(unlimited)))
        return found


def _check_function(functions: Mapping[str, TermFunction], contract: Contract, name: str, origin: object) -> None:
    """Refuse a custom term whose function is missing, cannot be traced, or has another width."""
    if name not in functions:
        raise InvalidInput(f"{origin}: terms.{name}: it is your own function; add functions.{name}=file.py:function")
    joints = (len(contract.joints),)
    shapes = TermInput._make(((3,), (3,), (3,), joints, joints, (3,), (len(contract.action_joints),), (), (3,), (4,)))
    given = TermInput._make(jax.ShapeDtypeStruct(shape, jnp.float32) for shape in shapes)
    try:
        size = jax.eval_shape(lambda state: jnp.asarray(functions[name](state), jnp.float32), given).size
    except Exception as error:  # the user's function can raise anything
        first_line = str(error).strip().partition("\n")[0]
        raise InvalidInput(
            f"functions.{name}: JAX cannot trace it ({type(error).__name__}: {first_line}); write it with jax.numpy"
        ) from error
    width = contract.terms[name].width
    if size != width:
        raise InvalidInput(
            f"functions.{name}: it gives {size} values, and {origin} has a width of {width}; correct one"
        )


def check_places(robot: Robot, contract: Contract, origin: object) -> None:
    """Refuse an IMU or a sensor that the scene lacks."""
    mount(robot, contract.imu)
    for name, term in contract.terms.items():
        if not term.sensor:
            continue
        width = robot.scene.model.sensor_dim[find_sensor(robot, term.sensor)]
        if width != term.width:
            raise InvalidInput(
                f"{origin}: terms.{name}: {term.width} columns, and the sensor {term.sensor} gives {width}; "
                "correct its width"
            )


def join(
    policy: PathLike,
    contract: Contract,
    origin: object,
    scene: Scene,
    limits: Limits = "scene",
    functions: Mapping[str, TermFunction] | None = None,
    encoder: PathLike | None = None,
    start: Start | None = None,
) -> PolicySetup:
    """Load a policy, and check it against a contract and a scene that are already loaded.

    `origin` names the contract's file in messages.
    """
    use_disk_cache()
    if limits == "contract" and contract.effort_limit is None:
        raise InvalidInput(f"{origin}: effort_limit: limits=contract needs it; add preset= or set.effort_limit=")
    for name in functions or ():
        if name not in contract.terms or contract.terms[name].kind != "custom":
            raise InvalidInput(f"functions.{name}: {origin} has no such term; add `{name}: {{kind: custom, width: N}}`")
    network = load_policy(policy, contract.inputs, encoder=encoder)
    check_widths(contract, origin, network.obs_width, network.action_width, policy)
    setup = PolicySetup(network, contract, robot_of(scene, contract), limits, functions or {}, start or Start())
    setup.check(contract, origin)
    for name in scene.axes.keys() - set(SCENE_AXES):
        raise InvalidInput(
            f"{scene.path}: numeric {AXIS_PREFIX}{name}: a scene can set only {' and '.join(SCENE_AXES)}"
        )
    if setup.robot.delays.max() > MAX_LATENCY_S:
        raise InvalidInput(f"{scene.path}: an actuator's delay is over the limit of {MAX_LATENCY_S} s; shorten it")
    return setup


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
    encoder: PathLike | None = None,
    start: Start | None = None,
) -> PolicySetup:
    """Load the three files. The other arguments are the commands' keys of the same names, with `changes` for `set`."""
    world = load_scene(scene)
    terms = load_contract(contract, world.naming(robot), preset, changes, also=also, policy=policy)
    return join(policy, terms, contract, world, limits, functions, encoder, start)
