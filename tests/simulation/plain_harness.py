"""One biped in plain MuJoCo and onnxruntime, written from the definitions and sharing no code with gkjax."""

import mujoco
import numpy as np
import onnxruntime
from scipy.spatial.transform import Rotation

from gkjax import example

ORDER = np.array([0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11])  # the scene's joint for each of the policy's
POSE = np.tile([0, 0, -0.35, 0.7, -0.35, 0], 2)
KP, KD = np.tile([30, 40, 40, 50, 20, 20], 2), np.tile([1, 1.2, 1.2, 1.5, 0.6, 0.6], 2)


def _terms(data, command, action, step):
    gravity = Rotation.from_quat(data.qpos[3:7], scalar_first=True).inv().apply([0, 0, -1])
    angle = 2 * np.pi * (step + 1) * 0.02 / 0.6
    joints = [(data.qpos[7:] - POSE)[ORDER], 0.05 * data.qvel[6:][ORDER]]
    clock = np.array([np.sin(angle), np.cos(angle)]) * (np.linalg.norm(command) >= 0.1)
    return [0.25 * data.qvel[3:6], gravity, np.multiply(command, [2, 2, 0.5]), *joints, action, clock]


def walk(drive, seconds, timestep=0.005, hold=1, latency_steps=0, edit=None, each_step=None, scene=example.SCENE):
    """The final qpos at 0.5 m/s. The scene's own motors clip the torque, which is held for `hold` steps."""
    model = mujoco.MjModel.from_xml_path(str(scene))
    model.opt.timestep = timestep
    if drive == "standin_implicit":
        model.dof_damping[6:] += KD + timestep * KP
    if drive == "native_implicit":
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
        model.jnt_actfrclimited[1:], model.jnt_actfrcrange[1:] = True, model.actuator_ctrlrange
        model.actuator_ctrllimited[:], model.actuator_biastype[:] = False, mujoco.mjtBias.mjBIAS_AFFINE
        model.actuator_gainprm[:, 0], model.actuator_biasprm[:, 1], model.actuator_biasprm[:, 2] = KP, -KP, -KD
    data, session = mujoco.MjData(model), onnxruntime.InferenceSession(example.POLICY)
    if edit:
        edit(model)
        mujoco.mj_setConst(model, data)
    data.qpos[7:] = POSE
    frames, action, line = [], np.zeros(12), [POSE] * latency_steps
    for step in range(round(seconds / 0.02)):
        now = _terms(data, (0.5, 0, 0), action, step)
        frames = [*(frames or [now] * 3)[1:], now]
        obs = np.concatenate([frame[term] for term in range(7) for frame in frames])
        action = session.run(None, {"obs": obs[None].astype(np.float32)})[0][0]
        if each_step:
            each_step(step, data)
        for substep in range(round(0.02 / timestep)):
            line.append(POSE + 0.25 * action[np.argsort(ORDER)])
            target = line.pop(0)
            if drive == "native_implicit":
                data.ctrl = target
            elif substep % hold == 0:
                data.ctrl = KP * (target - data.qpos[7:]) - KD * data.qvel[6:] * (drive != "standin_implicit")
            mujoco.mj_step(model, data)
    return data.qpos.copy()
