"""The ways to turn joint targets into torque, each built from MuJoCo's own actuators."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from gkjax.contract import Drive
from gkjax.core import Array
from gkjax.core.errors import Unsupported
from gkjax.sim.actuators import hold_idle_servos, keep_control_ranges, replace_actuators
from gkjax.sim.actuators import scene_limits as scene_limits
from gkjax.sim.plant import HeldPD, ModelOverrides, Plant
from gkjax.sim.robot import Robot

_INTEGRATOR = mujoco.mjtIntegrator
_EXPLICIT = ("explicit_zoh", "python_pd")
_DENSE_UP_TO = 60  # degrees of freedom; a dense Jacobian is the faster one for a robot, and gives the same motion


@dataclass(frozen=True, eq=False)
class _WheeledPD(HeldPD):
    """The target of a wheel, whose kp is 0, is a velocity."""

    wheels: np.ndarray

    def torque(self, gains: Array, target: Array, qpos: Array, qvel: Array) -> Array:
        return super().torque(gains, target, qpos, qvel) + gains[..., 1, :] * target * self.wheels


@dataclass(frozen=True, eq=False)
class ActuatedRobot:
    """A robot with a drive in place of the scene's actuators on the policy's joints."""

    robot: Robot
    drive: Drive
    plant: Plant
    notes: tuple[str, ...]  # what was changed to make the steps fit
    sensed: int = 0  # the first values of sensordata are the scene's own sensors, and the rest count contacts

    @property
    def timestep(self) -> float:
        return float(self.plant.model.opt.timestep)

    @property
    def explicit(self) -> bool:
        """Whether the integrator takes the drive's torque as given, so that high gains can make it unstable."""
        stepped = (int(_INTEGRATOR.mjINT_EULER), int(_INTEGRATOR.mjINT_RK4))
        return self.drive in _EXPLICIT or (self.drive == "scene" and int(self.plant.model.opt.integrator) in stepped)

    def world(self, fields: Mapping[str, np.ndarray], gains: np.ndarray) -> ModelOverrides:
        """`fields` with PD `gains (n, 2, joints)` written in the way that this drive applies them."""
        if self.plant.held:
            return ModelOverrides(fields, gains)
        model, controls, fields = self.plant.model, self.plant.controls, dict(fields)

        def column(name: str) -> np.ndarray:
            value = fields.get(name, getattr(model, name))
            fields[name] = np.broadcast_to(value, (len(gains), *getattr(model, name).shape)).copy()
            return fields[name]

        kp, kd = gains[:, 0], gains[:, 1]
        column("actuator_gainprm")[:, controls, 0] = np.where(self.robot.wheels, kd, kp)
        column("actuator_biasprm")[:, controls, 1] = -kp
        if self.drive == "standin_implicit":
            column("dof_damping")[:, self.robot.dof_index] += kd + self.timestep * kp
        else:
            column("actuator_biasprm")[:, controls, 2] = -kd
        return ModelOverrides(fields)


def _steps_in(period: float, step: float) -> int:
    return max(1, math.ceil(period / step - 1e-6))


def _integrator(drive: Drive, scene: int) -> mujoco.mjtIntegrator:
    """Under an explicit drive `implicitfast` is left with joint damping alone, which Euler treats alike."""
    if drive == "native_implicit":
        return _INTEGRATOR.mjINT_IMPLICITFAST
    if drive == "scene":
        return _INTEGRATOR(scene)
    if drive == "standin_implicit" or scene == int(_INTEGRATOR.mjINT_IMPLICITFAST):
        return _INTEGRATOR.mjINT_EULER
    return _INTEGRATOR(scene)


def _held_pd(robot: Robot, every: int) -> HeldPD:
    places = every, robot.qpos_index, robot.dof_index
    return _WheeledPD(*places, robot.wheels) if robot.wheels.any() else HeldPD(*places)


def actuate_robot(
    robot: Robot,
    drive: Drive,
    policy_dt: float,
    *,
    sim_dt: float | None = None,
    timestep: float | None = None,
    limits: np.ndarray | None = None,
    contacts: bool = False,
    sensors: Sequence[str] = (),
) -> ActuatedRobot:
    """`sim_dt` is the training step, `timestep` replaces the scene's, and `limits (joints, 2)` its torques."""
    spec, shipped = robot.scene.spec.copy(), robot.scene.model
    wanted = timestep or float(shipped.opt.timestep)
    updates = round(policy_dt / sim_dt) if drive == "explicit_zoh" and sim_dt else _steps_in(policy_dt, wanted)
    every = _steps_in(policy_dt / updates, wanted)
    step = policy_dt / (updates * every)
    integrator = _integrator(drive, int(shipped.opt.integrator))
    held = drive in _EXPLICIT and (every > 1 or integrator != _INTEGRATOR.mjINT_EULER)

    for unused in (*spec.sensors, *spec.keys):  # sensors cost time, and keys are sized for the old actuators
        spec.delete(unused)
    hold_idle_servos(spec, robot)
    replace_actuators(spec, robot, affine=not held, limits=limits)
    if drive == "scene":
        keep_control_ranges(spec, robot)
    sensed = keep_sensors(spec, robot, sensors)
    spec.option.timestep, spec.option.integrator = step, integrator
    if drive == "standin_implicit" or shipped.opt.integrator == int(_INTEGRATOR.mjINT_IMPLICITFAST):
        spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)
    if shipped.nv <= _DENSE_UP_TO:
        spec.option.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
    model = spec.compile()
    if contacts:
        sense_contacts(spec, robot)
        model = spec.compile()
    plant = Plant(
        model=model,
        substeps=updates * every,
        controls=np.arange(model.nu - len(robot.joints), model.nu),
        held=_held_pd(robot, every) if held else None,
        contact_geoms=(robot.soles, robot.floor),
    )
    shrunk = f"MuJoCo's step is {step * 1e3:.4g} ms and not {wanted * 1e3:.4g} ms, to divide the control period"
    return ActuatedRobot(robot, drive, plant, () if math.isclose(step, wanted, rel_tol=1e-6) else (shrunk,), sensed)


_COPIED = ("type", "objtype", "objname", "reftype", "refname", "intprm", "cutoff", "datatype", "needstage", "dim")
_COMPUTED_ELSEWHERE = (int(mujoco.mjtSensor.mjSENS_USER), int(mujoco.mjtSensor.mjSENS_PLUGIN))


def find_sensor(robot: Robot, name: str) -> int:
    """The id of one of the scene's sensors, once it is known that a rig can compute it."""
    scene, model = robot.scene, robot.scene.model
    index = scene.find("sensor", name, "the contract")
    if int(model.sensor_type[index]) in _COMPUTED_ELSEWHERE or model.sensor_history[index, 0]:
        raise Unsupported(
            f"{scene.path}: sensor {name} needs a callback, a plugin or a history; use a plain sensor, "
            "with the term's delay_steps for its delay"
        )
    on_actuator = model.sensor_objtype[index] == int(mujoco.mjtObj.mjOBJ_ACTUATOR)
    if on_actuator and model.actuator_gear[model.sensor_objid[index], 0] != 1:
        raise Unsupported(
            f"{scene.path}: sensor {name} reads a geared actuator, which the drive replaces; sense its joint"
        )
    return index


def keep_sensors(spec: mujoco.MjSpec, robot: Robot, names: Sequence[str]) -> int:
    """Add the scene's sensors of these names to `spec`, which has none. Gives their total width."""
    shipped, width = list(robot.scene.spec.sensors) if names else [], 0
    for name in names:
        index = find_sensor(robot, name)
        spec.add_sensor(name=name, **{key: getattr(shipped[index], key) for key in _COPIED})
        spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        width += int(robot.scene.model.sensor_dim[index])
    return width


def sense_contacts(spec: mujoco.MjSpec, robot: Robot) -> None:
    """One sensor for each sole counts its contacts. `spec` is compiled, so its geoms are in id order."""
    geoms = list(spec.geoms)
    for sole in robot.soles:
        geoms[sole].name = geoms[sole].name or f"gkjax_sole_{sole}"
        spec.add_sensor(
            type=mujoco.mjtSensor.mjSENS_CONTACT,
            objtype=mujoco.mjtObj.mjOBJ_GEOM,
            objname=geoms[sole].name,
            intprm=(1, 0, 1),  # `found`, not reduced, one slot
        )
    spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
