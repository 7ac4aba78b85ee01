"""The sensors that a rig computes: those that the contract observes, and those that count foot contacts."""

from collections.abc import Sequence

import mujoco

from gkjax.errors import Unsupported
from gkjax.physics.robot import Robot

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
