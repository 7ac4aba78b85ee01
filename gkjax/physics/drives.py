"""The four ways to turn joint targets into torque, each built from MuJoCo's own actuators."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import mujoco
import numpy as np

from gkjax.contract import Drive
from gkjax.physics.engine import HeldPD, Plant, World
from gkjax.physics.robot import Robot

_INTEGRATOR = mujoco.mjtIntegrator
_DENSE_UP_TO = 60  # degrees of freedom; a dense Jacobian is the faster one for a robot, and gives the same motion


@dataclass(frozen=True, eq=False)
class Rig:
    """A robot with a drive in place of the scene's actuators on the policy's joints."""

    robot: Robot
    drive: Drive
    plant: Plant
    notes: tuple[str, ...]  # what was changed to make the steps fit

    @property
    def timestep(self) -> float:
        return float(self.plant.model.opt.timestep)

    def world(self, fields: Mapping[str, np.ndarray], gains: np.ndarray) -> World:
        """`fields` with PD `gains (n, 2, joints)` written in the way that this drive applies them."""
        if self.plant.held:
            return World(fields, gains)
        model, controls, fields = self.plant.model, self.plant.controls, dict(fields)

        def column(name: str) -> np.ndarray:
            value = fields.get(name, getattr(model, name))
            fields[name] = np.broadcast_to(value, (len(gains), *getattr(model, name).shape)).copy()
            return fields[name]

        kp, kd = gains[:, 0], gains[:, 1]
        column("actuator_gainprm")[:, controls, 0] = kp
        column("actuator_biasprm")[:, controls, 1] = -kp
        if self.drive == "standin_implicit":
            column("dof_damping")[:, self.robot.dof_index] += kd + self.timestep * kp
        else:
            column("actuator_biasprm")[:, controls, 2] = -kd
        return World(fields)


def is_motor(model: mujoco.MjModel, actuator: int) -> bool:
    fixed = model.actuator_gaintype[actuator] == int(mujoco.mjtGain.mjGAIN_FIXED)
    return bool(fixed and not model.actuator_biastype[actuator] and not model.actuator_dyntype[actuator])


def _actuator_limits(model: mujoco.MjModel, actuator: int) -> tuple[np.ndarray, np.ndarray]:
    """The joint torque range that its `forcerange` allows, and that which a motor's `ctrlrange` allows."""
    gear, ctrl = model.actuator_gear[actuator, 0], model.actuator_ctrladr[actuator]
    by_force = by_ctrl = np.array([-np.inf, np.inf])
    if model.actuator_forcelimited[actuator]:
        by_force = np.sort(model.actuator_forcerange[actuator] * gear)
    if is_motor(model, actuator) and model.actuator_ctrllimited[ctrl]:
        by_ctrl = np.sort(model.actuator_ctrlrange[ctrl] * model.actuator_gainprm[actuator, 0] * gear)
    return by_force, by_ctrl


def _overlap(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.array([max(a[0], b[0]), min(a[1], b[1])])


def scene_limits(robot: Robot) -> tuple[np.ndarray, np.ndarray]:
    """`(joints, 2)` torque ranges: the tightest that the scene states, and what `forcerange` alone states."""
    model, by_joint = robot.scene.model, robot.scene.actuators_by_joint()
    tightest, by_force = np.tile([-np.inf, np.inf], (2, len(robot.joints), 1))
    for i, joint in enumerate(robot.joints):
        if limits := [_actuator_limits(model, actuator) for actuator in by_joint.get(joint, ())]:
            tightest[i] = sum(_overlap(*pair) for pair in limits)
            by_force[i] = sum(force for force, _ in limits)
        if model.jnt_actfrclimited[joint]:
            tightest[i] = _overlap(tightest[i], model.jnt_actfrcrange[joint])
    return tightest, by_force


def _replace_actuators(spec: mujoco.MjSpec, robot: Robot, affine: bool, limits: np.ndarray | None) -> None:
    """A `forcerange` stays one, since `implicitfast` treats it unlike a joint's limit while it is reached."""
    by_joint, actuators = robot.scene.actuators_by_joint(), list(spec.actuators)
    tightest, by_force = scene_limits(robot) if limits is None else (limits, np.full_like(limits, np.inf))
    for joint, limit, force in zip(robot.joints, tightest, by_force):
        for actuator in by_joint.get(joint, ()):
            spec.delete(actuators[actuator])
        limited, forcelimited = bool(np.isfinite(limit).all()), bool(np.isfinite(force).all())
        driven = spec.joint(robot.scene.model.joint(joint).name)
        driven.actfrclimited, driven.actfrcrange = limited, limit if limited else (0, 0)
        drive = spec.add_actuator(target=driven.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        drive.set_to_motor()  # whatever the scene's <default> says
        drive.gear, drive.ctrllimited, drive.actlimited = (1, 0, 0, 0, 0, 0), False, False
        drive.forcelimited, drive.forcerange = forcelimited, force if forcelimited else (0, 0)
        drive.biasprm[:], drive.inheritrange = 0, 0
        drive.biastype = mujoco.mjtBias.mjBIAS_AFFINE if affine else mujoco.mjtBias.mjBIAS_NONE


def _sense_contacts(spec: mujoco.MjSpec, robot: Robot) -> None:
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


def _steps_in(period: float, step: float) -> int:
    return max(1, math.ceil(period / step - 1e-6))


def _integrator(drive: Drive, scene: int) -> mujoco.mjtIntegrator:
    """Under an explicit drive `implicitfast` is left with joint damping alone, which Euler treats alike."""
    if drive == "native_implicit":
        return _INTEGRATOR.mjINT_IMPLICITFAST
    if drive == "standin_implicit" or scene == int(_INTEGRATOR.mjINT_IMPLICITFAST):
        return _INTEGRATOR.mjINT_EULER
    return _INTEGRATOR(scene)


def build_rig(
    robot: Robot,
    drive: Drive,
    policy_dt: float,
    *,
    sim_dt: float | None = None,
    timestep: float | None = None,
    limits: np.ndarray | None = None,
    contacts: bool = False,
) -> Rig:
    """`sim_dt` is the training step, `timestep` replaces the scene's, and `limits (joints, 2)` its torques."""
    spec, shipped = robot.scene.spec.copy(), robot.scene.model
    wanted = timestep or float(shipped.opt.timestep)
    updates = round(policy_dt / sim_dt) if drive == "explicit_zoh" and sim_dt else _steps_in(policy_dt, wanted)
    every = _steps_in(policy_dt / updates, wanted)
    step = policy_dt / (updates * every)
    integrator = _integrator(drive, int(shipped.opt.integrator))
    explicit = drive in ("explicit_zoh", "python_pd")
    held = explicit and (every > 1 or integrator != _INTEGRATOR.mjINT_EULER)

    for unused in (*spec.sensors, *spec.keys):  # sensors cost time, and keys are sized for the old actuators
        spec.delete(unused)
    _replace_actuators(spec, robot, affine=not held, limits=limits)
    spec.option.timestep, spec.option.integrator = step, integrator
    if drive == "standin_implicit" or shipped.opt.integrator == int(_INTEGRATOR.mjINT_IMPLICITFAST):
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
        held=HeldPD(every, robot.qpos_index, robot.dof_index) if held else None,
        contact_geoms=(robot.soles, robot.floor),
    )
    shrunk = f"MuJoCo's step is {step * 1e3:.4g} ms and not {wanted * 1e3:.4g} ms, to divide the control period"
    return Rig(robot, drive, plant, () if math.isclose(step, wanted, rel_tol=1e-6) else (shrunk,))
