"""The scene's sensors that contracts and studies read, during one physics step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import mujoco
import numpy as np

from gkjax.sim.engines.simd import spatial
from gkjax.sim.engines.simd.collision import Contact
from gkjax.sim.engines.simd.model import refusal
from gkjax.sim.engines.simd.smooth import ActuatorForces, Frame, Tree
from gkjax.sim.engines.simd.tracing import Number, clip, vector, where

_Object = mujoco.mjtObj
_Sensor = mujoco.mjtSensor
_COUNTING = (1, 0, 1)  # the settings of a contact sensor that only counts

# For each kind of object with a frame: the model's fields for its body, its position and its rotation.
_FRAMES = {
    int(_Object.mjOBJ_SITE): ("site_bodyid", "site_pos", "site_quat"),
    int(_Object.mjOBJ_GEOM): ("geom_bodyid", "geom_pos", "geom_quat"),
    int(_Object.mjOBJ_BODY): (None, "body_ipos", "body_iquat"),
    int(_Object.mjOBJ_XBODY): (None, None, None),
}


@dataclass(frozen=True)
class Sensed:
    """All that a sensor may read: the state before the step, and what the step computed from it."""

    tree: Tree
    position: np.ndarray  # of the base, in the world
    qpos: np.ndarray
    qvel: np.ndarray
    qacc: np.ndarray
    actuators: ActuatorForces
    contacts: Sequence[Contact]


class _Mounted:
    """The frame of a site, a geom or a body of the robot, and its motion in the world's axes."""

    def __init__(self, now: Sensed, kind: int, index: int) -> None:
        model = now.tree.model
        body_field, pos_field, quat_field = _FRAMES[kind]
        self._now = now
        self._body = int(getattr(model.mj, body_field)[index]) if body_field else index
        self._quat = model[quat_field][index] if quat_field else vector([1.0, 0.0, 0.0, 0.0])
        self._dof = model.last_dof(self._body)
        pos = model[pos_field][index] if pos_field else spatial.zeros(3)
        self.frame: Frame = now.tree.kinematics.bodies[self._body].child(pos, self._quat)
        motion = now.tree.motions(now.qvel)[self._dof]
        self.angular = motion[:3]
        self.linear = spatial.at_point(motion, self.frame.pos)

    def acceleration(self) -> np.ndarray:
        now = self._now
        own = now.tree.accelerations(now.qvel, now.qacc)[self._dof]
        return spatial.at_point(own, self.frame.pos) + spatial.cross(self.angular, self.linear)

    def position(self) -> np.ndarray:
        return self._now.position + self.frame.pos

    def quat(self) -> np.ndarray:
        model = self._now.tree.model
        mj = model.mj
        qpos = self._now.qpos
        quat = self._quat
        body = self._body
        while body != model.base:
            for joint in reversed(model.joints(body)):
                if mj.jnt_type[joint] == int(mujoco.mjtJoint.mjJNT_HINGE):
                    address = mj.jnt_qposadr[joint]
                    sine, cosine = spatial.sine_and_cosine(0.5 * (qpos[address] - model["qpos0"][address]))
                    quat = spatial.quat_product(vector([cosine, *(model["jnt_axis"][joint] * sine)]), quat)
            quat = spatial.quat_product(model["body_quat"][body], quat)
            body = mj.body_parentid[body]
        return spatial.quat_product(qpos[3:7], quat)


_ON_FRAMES: dict[mujoco.mjtSensor, Callable[[_Mounted], np.ndarray]] = {
    _Sensor.mjSENS_GYRO: lambda on: on.angular.dot(on.frame.mat),
    _Sensor.mjSENS_VELOCIMETER: lambda on: on.linear.dot(on.frame.mat),
    _Sensor.mjSENS_ACCELEROMETER: lambda on: on.acceleration().dot(on.frame.mat),
    _Sensor.mjSENS_FRAMEPOS: _Mounted.position,
    _Sensor.mjSENS_FRAMEQUAT: _Mounted.quat,
    _Sensor.mjSENS_FRAMEXAXIS: lambda on: on.frame.mat[:, 0],
    _Sensor.mjSENS_FRAMEYAXIS: lambda on: on.frame.mat[:, 1],
    _Sensor.mjSENS_FRAMEZAXIS: lambda on: on.frame.mat[:, 2],
    _Sensor.mjSENS_FRAMELINVEL: lambda on: on.linear,
    _Sensor.mjSENS_FRAMEANGVEL: lambda on: on.angular,
    _Sensor.mjSENS_FRAMELINACC: _Mounted.acceleration,
}


def _contacts_of(now: Sensed, geom: int) -> Number:
    return sum(where(own.dist < own.parameters.margin, 1.0, 0.0) for own in now.contacts if own.geom == geom)


def _dof(now: Sensed, joint: int) -> int:
    return int(now.tree.model.mj.jnt_dofadr[joint])


_SCALARS: dict[mujoco.mjtSensor, Callable[[Sensed, int], Number]] = {
    _Sensor.mjSENS_JOINTPOS: lambda now, joint: now.qpos[_dof(now, joint) + 1],
    _Sensor.mjSENS_JOINTVEL: lambda now, joint: now.qvel[_dof(now, joint)],
    _Sensor.mjSENS_JOINTACTFRC: lambda now, joint: now.actuators.on_joints[_dof(now, joint)],
    _Sensor.mjSENS_ACTUATORFRC: lambda now, actuator: now.actuators.of_actuators[actuator],
    _Sensor.mjSENS_CONTACT: _contacts_of,
}


def _is_modelled(model: mujoco.MjModel, sensor: int, soles: np.ndarray) -> bool:
    kind = _Sensor(int(model.sensor_type[sensor]))
    owner = int(model.sensor_objtype[sensor])
    index = int(model.sensor_objid[sensor])
    if model.sensor_refid[sensor] >= 0:
        return False
    if kind == _Sensor.mjSENS_CONTACT:
        return owner == int(_Object.mjOBJ_GEOM) and index in soles and tuple(model.sensor_intprm[sensor]) == _COUNTING
    if kind in _ON_FRAMES and owner in _FRAMES:
        body_field = _FRAMES[owner][0]
        body = getattr(model, body_field)[index] if body_field else index
        return bool(model.body_rootid[body] == model.jnt_bodyid[0])
    return kind in _SCALARS


def check_sensors(model: mujoco.MjModel, soles: np.ndarray) -> None:
    """Refuse a model with a sensor that the kernel does not compute."""
    for sensor in range(model.nsensor):
        if not _is_modelled(model, sensor, soles):
            raise refusal(f"the sensor {model.sensor(sensor).name}")


def sensordata(now: Sensed) -> np.ndarray:
    """Return what all of the model's sensors read."""
    mj = now.tree.model.mj
    readings = []
    for sensor, index in enumerate(mj.sensor_objid.tolist()):
        kind = _Sensor(int(mj.sensor_type[sensor]))
        if kind in _SCALARS:
            values = vector([_SCALARS[kind](now, index)])
        else:
            values = _ON_FRAMES[kind](_Mounted(now, int(mj.sensor_objtype[sensor]), index))
        cutoff = float(mj.sensor_cutoff[sensor])
        readings += [clip(value, -cutoff, cutoff) if cutoff > 0 else value for value in values]
    return vector(readings)
