"""A scene's own actuators: their torque limits, and putting a drive in their place."""

import mujoco
import numpy as np

from gkjax.core.errors import InvalidInput
from gkjax.sim.robot import Robot

_UNLIMITED = (-np.inf, np.inf)


def is_motor(model: mujoco.MjModel, actuator: int) -> bool:
    """Say whether an actuator's force is simply its control times a gain."""
    fixed = model.actuator_gaintype[actuator] == int(mujoco.mjtGain.mjGAIN_FIXED)
    return bool(fixed and not model.actuator_biastype[actuator] and not model.actuator_dyntype[actuator])


def _actuator_limits(model: mujoco.MjModel, actuator: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the range of joint torque that its `forcerange` allows, and the one that a motor's `ctrlrange` allows."""
    gear = model.actuator_gear[actuator, 0]
    ctrl = model.actuator_ctrladr[actuator]
    by_force = np.array(_UNLIMITED)
    by_ctrl = np.array(_UNLIMITED)
    if model.actuator_forcelimited[actuator]:
        by_force = np.sort(model.actuator_forcerange[actuator] * gear)
    if is_motor(model, actuator) and model.actuator_ctrllimited[ctrl]:
        by_ctrl = np.sort(model.actuator_ctrlrange[ctrl] * model.actuator_gainprm[actuator, 0] * gear)
    return by_force, by_ctrl


def _overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.array([max(first[0], second[0]), min(first[1], second[1])])


def scene_limits(robot: Robot) -> tuple[np.ndarray, np.ndarray]:
    """Return two arrays `(joints, 2)` of torque ranges: the tightest that the scene states, and `forcerange` alone."""
    model = robot.scene.model
    by_joint = robot.scene.actuators_by_joint()
    tightest = np.tile(_UNLIMITED, (len(robot.joints), 1))
    by_force = tightest.copy()
    for index, joint in enumerate(robot.joints):
        limits = [_actuator_limits(model, actuator) for actuator in by_joint.get(joint, ())]
        if limits:
            tightest[index] = sum(_overlap(*pair) for pair in limits)
            by_force[index] = sum(force for force, _ in limits)
        if model.jnt_actfrclimited[joint]:
            tightest[index] = _overlap(tightest[index], model.jnt_actfrcrange[joint])
    return tightest, by_force


def replace_actuators(spec: mujoco.MjSpec, robot: Robot, affine: bool, limits: np.ndarray | None) -> None:
    """Replace the actuators on the policy's joints with one drive each, as the last actuators of `spec`.

    A `forcerange` stays one, because `implicitfast` treats it unlike a joint's limit while it is reached.

    Args:
        spec: A copy of the scene's spec, which is edited.
        robot: The robot in that scene.
        affine: Whether the drives are PD servos inside MuJoCo, and not plain motors.
        limits: Torque ranges `(joints, 2)` to use in place of the scene's.
    """
    model = robot.scene.model
    by_joint = robot.scene.actuators_by_joint()
    actuators = list(spec.actuators)
    if limits is None:
        tightest, by_force = scene_limits(robot)
    else:
        tightest = limits
        by_force = np.full_like(limits, np.inf)
    for joint, joint_range, force_range in zip(robot.joints, tightest, by_force):
        replaced = by_joint.get(joint, [])
        for actuator in replaced:
            spec.delete(actuators[actuator])
        driven = spec.joint(model.joint(joint).name)
        limited = bool(np.isfinite(joint_range).all())
        driven.actfrclimited = limited
        driven.actfrcrange = joint_range if limited else (0, 0)
        drive = _add_drive(spec, driven.name, force_range, affine)
        if replaced:  # a sensor may name it
            drive.name = model.actuator(replaced[0]).name


def _add_drive(spec: mujoco.MjSpec, joint: str, force_range: np.ndarray, affine: bool) -> mujoco.MjsActuator:
    """Add an actuator with nothing left of the scene's <default>. Its gains are set for each trial."""
    drive = spec.add_actuator(target=joint, trntype=mujoco.mjtTrn.mjTRN_JOINT)
    drive.set_to_motor()
    drive.gear = (1, 0, 0, 0, 0, 0)
    drive.ctrllimited = False
    drive.actlimited = False
    limited = bool(np.isfinite(force_range).all())
    drive.forcelimited = limited
    drive.forcerange = force_range if limited else (0, 0)
    drive.biasprm[:] = 0
    drive.inheritrange = 0
    drive.armature = 0  # the joint holds the replaced actuator's armature and damping, and the task applies its delay
    drive.damping = np.zeros_like(drive.damping)
    drive.delay = 0
    drive.nsample = 0
    drive.biastype = mujoco.mjtBias.mjBIAS_AFFINE if affine else mujoco.mjtBias.mjBIAS_NONE
    return drive


def keep_control_ranges(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Make the drives, which are the last actuators, clamp their targets as the scene's own servos do."""
    model = robot.scene.model
    servos = robot.scene.servos()
    by_joint = robot.scene.actuators_by_joint()
    drives = list(spec.actuators)[-len(robot.joints) :]
    for drive, joint, name, wheel in zip(drives, robot.joints, robot.joint_names, robot.wheels):
        if joint not in servos or (servos[joint][0] == 0) != wheel:
            raise InvalidInput(
                f"{robot.scene.path}: drive=scene needs one plain {'velocity' if wheel else 'position'} actuator "
                f"with a gear of 1 on {name}; choose another drive"
            )
        ctrl = model.actuator_ctrladr[by_joint[joint][0]]
        if model.actuator_ctrllimited[ctrl]:
            drive.ctrllimited = True
            drive.ctrlrange = model.actuator_ctrlrange[ctrl]


def held_by_scene(robot: Robot) -> dict[int, float]:
    """Return the position servos on joints outside the contract, each with its joint's angle in the keyframe."""
    if robot.keyframe is None:
        return {}
    scene = robot.scene
    by_joint = scene.actuators_by_joint()
    angles = robot.start[scene.model.jnt_qposadr]
    idle = [joint for joint, (kp, _) in scene.servos().items() if kp and joint not in robot.joints]
    return {by_joint[joint][0]: float(angles[joint]) for joint in idle}


def hold_idle_servos(spec: mujoco.MjSpec, robot: Robot) -> None:
    """Make the servos of `held_by_scene` hold their angle. It goes into the bias, since their controls stay zero."""
    actuators = list(spec.actuators)
    for index, angle in held_by_scene(robot).items():
        servo = actuators[index]
        servo.biasprm[0] = servo.gainprm[0] * angle
        servo.ctrllimited = False
        servo.inheritrange = 0
