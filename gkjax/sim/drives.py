"""A robot made ready for a policy: a drive that turns joint targets into torque, and the sensors that are read."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from gkjax.contract import Drive
from gkjax.core.errors import Unsupported
from gkjax.sim.actuators import hold_idle_servos, keep_control_ranges, replace_actuators
from gkjax.sim.plant import HeldPD, ModelOverrides, Plant
from gkjax.sim.robot import Robot

EXPLICIT_DRIVES = ("explicit_zoh", "python_pd")

_EULER = mujoco.mjtIntegrator.mjINT_EULER
_IMPLICITFAST = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
_DENSE_UP_TO = 60  # degrees of freedom; a dense Jacobian is the faster one for a robot, and gives the same motion
_SENSOR_SETTINGS = (
    "type",
    "objtype",
    "objname",
    "reftype",
    "refname",
    "intprm",
    "cutoff",
    "datatype",
    "needstage",
    "dim",
)
_COMPUTED_ELSEWHERE = (int(mujoco.mjtSensor.mjSENS_USER), int(mujoco.mjtSensor.mjSENS_PLUGIN))


@dataclass(frozen=True, eq=False)
class ActuatedRobot:
    """A robot with a drive in place of the scene's actuators on the policy's joints."""

    robot: Robot
    drive: Drive
    plant: Plant
    wanted_timestep: float  # s; `timestep` is shorter where this does not divide the control period
    sensed: int = 0  # so many values of sensordata are the scene's own sensors, and the rest count contacts

    @property
    def timestep(self) -> float:
        """MuJoCo's step in s."""
        return float(self.plant.model.opt.timestep)

    @property
    def explicit(self) -> bool:
        """Whether the integrator takes the drive's torque as given, so that high gains can make it unstable."""
        if self.drive == "scene":
            return int(self.plant.model.opt.integrator) in (int(_EULER), int(mujoco.mjtIntegrator.mjINT_RK4))
        return self.drive in EXPLICIT_DRIVES

    def overrides(self, fields: Mapping[str, np.ndarray], gains: np.ndarray) -> ModelOverrides:
        """Return `fields` together with the PD `gains (trials, 2, joints)`, in the form that this drive takes them."""
        if self.plant.held:
            return ModelOverrides(fields, gains)
        model = self.plant.model
        controls = self.plant.controls
        fields = dict(fields)

        def for_each_trial(name: str) -> np.ndarray:
            nominal = getattr(model, name)
            fields[name] = np.broadcast_to(fields.get(name, nominal), (len(gains), *nominal.shape)).copy()
            return fields[name]

        kp = gains[:, 0]
        kd = gains[:, 1]
        for_each_trial("actuator_gainprm")[:, controls, 0] = np.where(self.robot.wheels, kd, kp)
        bias = for_each_trial("actuator_biasprm")
        bias[:, controls, 1] = -kp
        if self.drive == "standin_implicit":
            for_each_trial("dof_damping")[:, self.robot.dof_index] += kd + self.timestep * kp
        else:
            bias[:, controls, 2] = -kd
        return ModelOverrides(fields)


def find_sensor(robot: Robot, name: str) -> int:
    """Return the id of one of the scene's sensors, or refuse one that an actuated robot cannot compute."""
    scene = robot.scene
    model = scene.model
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


def _keep_sensors(spec: mujoco.MjSpec, robot: Robot, names: Sequence[str]) -> int:
    """Add the scene's sensors of these names to `spec`, which has none, and return their total width."""
    shipped = list(robot.scene.spec.sensors)
    width = 0
    for name in names:
        index = find_sensor(robot, name)
        spec.add_sensor(name=name, **{key: getattr(shipped[index], key) for key in _SENSOR_SETTINGS})
        spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_SENSOR)
        width += int(robot.scene.model.sensor_dim[index])
    return width


def _sense_contacts(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Add a sensor for each sole that counts its contacts. `spec` is compiled, so its geoms are in order of id."""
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


def _steps_in(period: float, step: float) -> int:
    return max(1, math.ceil(period / step - 1e-6))


def _integrator(drive: Drive, of_scene: int) -> mujoco.mjtIntegrator:
    """Choose the integrator. An explicit drive leaves `implicitfast` only joint damping, which Euler treats alike."""
    if drive == "native_implicit":
        return _IMPLICITFAST
    if drive == "scene":
        return mujoco.mjtIntegrator(of_scene)
    if drive == "standin_implicit" or of_scene == int(_IMPLICITFAST):
        return _EULER
    return mujoco.mjtIntegrator(of_scene)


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
    """Compile a copy of the robot's scene with a drive on the policy's joints.

    Args:
        robot: The robot in its scene.
        drive: How targets become torque.
        policy_dt: The control period in s. MuJoCo's step shrinks until it divides this.
        sim_dt: The step in training, for which `explicit_zoh` holds its torque.
        timestep: A step to use in place of the scene's.
        limits: Torque ranges `(joints, 2)` to use in place of the scene's.
        contacts: Whether to count the contacts of each sole.
        sensors: The scene's sensors to keep. The others only cost time.
    """
    shipped = robot.scene.model
    wanted = timestep or float(shipped.opt.timestep)
    updates = round(policy_dt / sim_dt) if drive == "explicit_zoh" and sim_dt else _steps_in(policy_dt, wanted)
    every = _steps_in(policy_dt / updates, wanted)
    integrator = _integrator(drive, int(shipped.opt.integrator))
    held = drive in EXPLICIT_DRIVES and (every > 1 or integrator != _EULER)

    spec = robot.scene.spec.copy()
    for unused in (*spec.sensors, *spec.keys):  # the keys are sized for the old actuators
        spec.delete(unused)
    hold_idle_servos(spec, robot)
    replace_actuators(spec, robot, affine=not held, limits=limits)
    if drive == "scene":
        keep_control_ranges(spec, robot)
    sensed = _keep_sensors(spec, robot, sensors)
    spec.option.timestep = policy_dt / (updates * every)
    spec.option.integrator = integrator
    if drive == "standin_implicit" or shipped.opt.integrator == int(_IMPLICITFAST):
        spec.option.disableflags &= ~int(mujoco.mjtDisableBit.mjDSBL_EULERDAMP)
    if shipped.nv <= _DENSE_UP_TO:
        spec.option.jacobian = mujoco.mjtJacobian.mjJAC_DENSE
    model = spec.compile()
    if contacts:
        _sense_contacts(spec, robot)
        model = spec.compile()
    plant = Plant(
        model=model,
        substeps=updates * every,
        controls=np.arange(model.nu - len(robot.joints), model.nu),
        held=HeldPD(every, robot.qpos_index, robot.dof_index, robot.wheels) if held else None,
        contact_geoms=(robot.soles, robot.floor),
        usual_qpos=robot.start,
        gain_fields=frozenset({"dof_damping"} if drive == "standin_implicit" else ()),
    )
    return ActuatedRobot(robot, drive, plant, wanted, sensed)
