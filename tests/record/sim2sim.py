"""A sim-to-sim script for the bundled biped, as a user would write one. It imports nothing of gkjax.

python sim2sim.py FOLDER STYLE...
"""

import sys
import time
from pathlib import Path

import mujoco
import mujoco.viewer
import numpy as np
import onnxruntime

FOLDER = Path(sys.argv[1])
STYLE = sys.argv[2:]
PARTS = ("hip_yaw", "hip_roll", "hip_pitch", "knee", "ankle_pitch", "ankle_roll")
JOINTS = [f"{side}_{part}_joint" for part in PARTS for side in ("left", "right")]
POSE = np.repeat([0, 0, -0.35, 0.7, -0.35, 0], 2)
KP = np.repeat([30, 40, 40, 50, 20, 20], 2)
KD = np.repeat([1.0, 1.2, 1.2, 1.5, 0.6, 0.6], 2)
COMMAND = np.array([0.4, 0.1, -0.2] if "turning" in STYLE else [0.5, 0, 0])

if "servos" in STYLE:
    spec = mujoco.MjSpec.from_file(str(FOLDER / "scene.xml"))
    for actuator in spec.actuators:
        index = JOINTS.index(actuator.target)
        actuator.set_to_position(KP[index], kv=KD[index])
        actuator.ctrllimited = False
    spec.add_sensor(name="gyro", type=mujoco.mjtSensor.mjSENS_GYRO, objtype=mujoco.mjtObj.mjOBJ_SITE, objname="box")
    spec.worldbody.bodies[0].add_site(name="box")
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    model = spec.compile()
else:
    model = mujoco.MjModel.from_xml_path(str(FOLDER / "scene.xml"))
model.opt.timestep = 0.0025
data = mujoco.MjData(model)
session = onnxruntime.InferenceSession(str(FOLDER / "policy.onnx"))
positions = [model.joint(name).qposadr[0] for name in JOINTS]
speeds = [model.joint(name).dofadr[0] for name in JOINTS]
motors = [model.actuator(name.removesuffix("_joint")).id for name in JOINTS]
data.qpos[positions] = POSE
frames = []
action = np.zeros(12)
target = POSE


def act():
    global action
    inverse = np.zeros(9)
    mujoco.mju_quat2Mat(inverse, data.qpos[3:7] * (1, -1, -1, -1))
    gyro = data.sensor("gyro").data if "servos" in STYLE else data.qvel[3:6]
    if "gyro_twice" in STYLE:
        gyro = inverse.reshape(3, 3) @ gyro
    angle = 2 * np.pi * (len(frames) + 1) * 0.02 / 0.6
    body = [0.25 * gyro, -inverse.reshape(3, 3)[:, 2], COMMAND * (2, 2, 0.5)]
    legs = [data.qpos[positions] - POSE, 0.05 * data.qvel[speeds], action]
    frames.append([*body, *legs, [np.sin(angle), np.cos(angle)]])
    latest = [frames[max(len(frames) - age, 0)] for age in (3, 2, 1)]
    obs = np.concatenate([part for term in zip(*latest) for part in term]).astype(np.float32)
    action = session.run(None, {session.get_inputs()[0].name: obs[None]})[0][0]
    if "crash" in STYLE and len(frames) == 10:
        raise RuntimeError("the joystick is unplugged\nPlug it in.")


def control(model, data):
    global target
    step = round(data.time / model.opt.timestep)
    if step == 8 * len(frames):
        act()
        target = 0.5 * target + 0.5 * (POSE + 0.25 * action) if "filter" in STYLE else POSE + 0.25 * action
    if "servos" in STYLE:
        data.ctrl[motors] = target
    elif step % 2 == 0 or "held" not in STYLE:
        data.ctrl[motors] = KP * (target - data.qpos[positions]) - KD * data.qvel[speeds]


if "callback" in STYLE:
    mujoco.set_mjcb_control(control)
    mujoco.viewer.launch(model, data)
with mujoco.viewer.launch_passive(model, data) as viewer:
    viewer.cam.distance = 3
    while viewer.is_running():
        control(model, data)
        mujoco.mj_step(model, data)
        mujoco.mjv_applyPerturbForce(model, data, viewer.perturb)
        viewer.sync()
        time.sleep(1.0)
