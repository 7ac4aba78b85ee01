"""The fitted model as MJCF, and as the parameters of a trial on the scene that it was fitted to."""

import numpy as np

from gkjax.diagnosis.fit.parameters import DELAY, JOINT_FIELDS, PAYLOAD, STRENGTH, Unknowns
from gkjax.sim.scene import AXIS_PREFIX
from gkjax.sim.scene_files import standalone

TWIN = "twin.xml"


def trial_params(unknowns: Unknowns, values: np.ndarray) -> dict[str, dict[str, float]]:
    """Return, for each fitted axis, the `params` that give the scene its fitted value."""
    robot = unknowns.robot
    params = {name: {name: round(float(unknowns.whole(values, name)), 4)} for name in (DELAY, STRENGTH)}
    for name, field in JOINT_FIELDS.items():
        params[name] = {
            f"{field}.{dof}": value for dof, value in zip(robot.dof_index, unknowns.of_joints(values, name).tolist())
        }
    if PAYLOAD in unknowns.array("name"):
        mass = robot.scene.model.body_mass[robot.trunk] + unknowns.whole(values, PAYLOAD)
        params[PAYLOAD] = {f"body_mass.{robot.trunk}": float(mass)}
    return params


def twin_xml(unknowns: Unknowns, values: np.ndarray) -> str:
    """Return the scene with the fitted joints and trunk. The delay and the strength go into numerics of its own."""
    robot = unknowns.robot
    model = robot.scene.model
    spec = standalone(robot.scene.spec)
    armature, damping, friction = (unknowns.of_joints(values, name).tolist() for name in JOINT_FIELDS)
    for place, number in enumerate(robot.joints):
        joint = spec.joint(model.joint(number).name)
        joint.armature = armature[place]
        joint.damping[0] = damping[place]
        joint.frictionloss = friction[place]
    payload = float(unknowns.whole(values, PAYLOAD))
    if payload:
        trunk = spec.bodies[robot.trunk]
        trunk.explicitinertial = True
        trunk.fullinertia = np.full(6, np.nan)
        trunk.mass = model.body_mass[robot.trunk] + payload
        trunk.inertia = model.body_inertia[robot.trunk]
        trunk.ipos = model.body_ipos[robot.trunk]
        trunk.iquat = model.body_iquat[robot.trunk]
    for actuator in spec.actuators:  # the fitted delay is the whole delay
        actuator.delay = 0
    for numeric in list(spec.numerics):
        if numeric.name.startswith(AXIS_PREFIX):
            spec.delete(numeric)
    for name in (DELAY, STRENGTH):
        spec.add_numeric(name=AXIS_PREFIX + name, data=[round(float(unknowns.whole(values, name)), 4)], size=1)
    return str(spec.to_xml())
