"""A scene's own actuators: their torque limits, and putting a drive in their place."""

import mujoco
import numpy as np

from gkjax.core.errors import InvalidInput
from gkjax.sim.robot import Robot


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


def replace_actuators(spec: mujoco.MjSpec, robot: Robot, affine: bool, limits: np.ndarray | None) -> None:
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
        if by_joint.get(joint):  # a sensor may name it
            drive.name = robot.scene.model.actuator(by_joint[joint][0]).name
        drive.set_to_motor()  # whatever the scene's <default> says
        drive.gear, drive.ctrllimited, drive.actlimited = (1, 0, 0, 0, 0, 0), False, False
        drive.forcelimited, drive.forcerange = forcelimited, force if forcelimited else (0, 0)
        drive.biasprm[:], drive.inheritrange = 0, 0
        drive.biastype = mujoco.mjtBias.mjBIAS_AFFINE if affine else mujoco.mjtBias.mjBIAS_NONE


def keep_control_ranges(spec: mujoco.MjSpec, robot: Robot) -> None:
    """The drives, which are the last actuators, clamp their targets as the scene's own servos do."""
    model, servos, by_joint = robot.scene.model, robot.scene.servos(), robot.scene.actuators_by_joint()
    drives = list(spec.actuators)[-len(robot.joints) :]
    for drive, joint, name, wheel in zip(drives, robot.joints, robot.joint_names, robot.wheels):
        if joint not in servos or (servos[joint][0] == 0) != wheel:
            raise InvalidInput(
                f"{robot.scene.path}: drive=scene needs one plain {'velocity' if wheel else 'position'} actuator "
                f"with a gear of 1 on {name}; choose another drive"
            )
        if model.actuator_ctrllimited[ctrl := model.actuator_ctrladr[by_joint[joint][0]]]:
            drive.ctrllimited, drive.ctrlrange = True, model.actuator_ctrlrange[ctrl]


def held_by_scene(robot: Robot) -> dict[int, float]:
    """The position servos on joints outside the contract, each with the angle that the keyframe starts it at."""
    scene, by_joint = robot.scene, robot.scene.actuators_by_joint()
    idle = [joint for joint, (kp, _) in scene.servos().items() if kp and joint not in robot.joints]
    start = robot.start[scene.model.jnt_qposadr]
    return {} if robot.keyframe is None else {by_joint[joint][0]: float(start[joint]) for joint in idle}


def hold_idle_servos(spec: mujoco.MjSpec, robot: Robot) -> None:
    """An engine leaves their controls at zero, so the angle goes into the bias."""
    actuators = list(spec.actuators)
    for index, angle in held_by_scene(robot).items():
        servo = actuators[index]
        servo.biasprm[0], servo.ctrllimited, servo.inheritrange = servo.gainprm[0] * angle, False, 0
