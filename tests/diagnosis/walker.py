"""Any velocity policy on a robot with hidden parameters, logged as hardware logs it: noisy, and with no odometry.

It is written on MuJoCo and onnxruntime. It takes only the config's numbers from gkjax.
"""

from collections import deque
from dataclasses import dataclass

import mujoco
import numpy as np
from scipy.spatial.transform import Rotation

from gkjax.contract import load_contract
from gkjax.sim.scene import load_scene
from tests.diagnosis import defects, harness

TIMESTEP = 0.001


@dataclass
class Hidden:
    """How the robot differs from its scene."""

    action_latency_ms: float = 0.0
    motor_strength: float = 1.0
    payload_kg: float = 0.0
    armature: float = 0.01
    joint_damping: float = 0.1
    joint_friction: float = 0.1

    @classmethod
    def draw(cls, rng, most_delay_ms=20, most_payload_kg=2.0):
        return cls(
            float(rng.integers(2, most_delay_ms + 1)),
            *rng.uniform([0.8, 0, 0.008, 0.03, 0.05], [1.1, most_payload_kg, 0.025, 0.25, 0.35]),
        )


def walk(policy, config, scene, hidden, seed, seconds=30.0, noise=1.0):
    """Return a log's arrays and its joints. A robot that falls is stood up again."""
    rng = np.random.default_rng(seed)
    contract = load_contract(config, load_scene(scene).naming())
    model = mujoco.MjModel.from_xml_path(str(scene))
    model.opt.timestep = TIMESTEP
    model.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
    joints = [model.joint(name).id for name in contract.joints]
    places, dofs = model.jnt_qposadr[joints], model.jnt_dofadr[joints]
    limits = np.array([model.actuator_ctrlrange[model.actuator_trnid[:, 0] == joint][0, 1] for joint in joints])
    model.dof_armature[dofs] = hidden.armature
    model.dof_damping[dofs] = hidden.joint_damping
    model.dof_frictionloss[dofs] = hidden.joint_friction
    model.body_mass[model.body_mass.argmax()] += hidden.payload_kg
    data = mujoco.MjData(model)
    mujoco.mj_setConst(model, data)
    pose, kp, kd = map(np.array, (contract.default_pose, contract.kp, contract.kd))
    act = harness.network(policy)
    log = []
    step = 0
    for row in range(round(seconds / contract.policy_dt)):
        if row == 0 or abs(data.qpos[4:6]).max() > 0.45 or data.qpos[2] < 0.15:
            mujoco.mj_resetData(model, data)
            data.qpos[places] = pose
            action, frames, step = np.zeros(len(pose)), [], 0
            line = deque([pose] * round(hidden.action_latency_ms / 1e3 / TIMESTEP))
        if row % 150 == 0:
            command = rng.uniform([-0.3, -0.25, -0.2], [0.8, 0.25, 0.2])
        rotation = Rotation.from_quat(data.qpos[3:7], scalar_first=True)
        rotation = rotation * Rotation.from_rotvec(rng.normal(0, 0.003 * noise, 3))
        sensed = {
            "joint_pos": data.qpos[places] + rng.normal(0, 0.001 * noise, len(pose)),
            "joint_vel": data.qvel[dofs] + rng.normal(0, 0.1 * noise, len(pose)),
            "quat": rotation.as_quat(scalar_first=True),
            "ang_vel": data.qvel[3:6] + rng.normal(0, 0.02 * noise, 3),
        }
        angle = 2 * np.pi * (step + 1) * contract.policy_dt / harness.PERIOD
        raw = {
            "base_ang_vel": sensed["ang_vel"],
            "projected_gravity": rotation.inv().apply([0, 0, -1]),
            "velocity_commands": command,
            "joint_pos_rel": sensed["joint_pos"] - pose,
            "joint_vel_rel": sensed["joint_vel"],
            "last_action": action,
            "gait_phase": np.array([np.sin(angle), np.cos(angle)]) * (np.linalg.norm(command) >= harness.STAND),
        }
        frame = {name: raw[term.kind] * term.scale for name, term in contract.terms.items()}
        frames = [*(frames or [frame] * max(term.history for term in contract.terms.values()))[1:], frame]
        action = act(np.concatenate([own[name] for name in contract.terms for own in frames]))
        target = pose + action * contract.action.scale
        log.append({"time": row * contract.policy_dt, **sensed, "target": target, "command": command})
        for _ in range(round(contract.policy_dt / TIMESTEP)):
            line.append(target)
            torque = kp * (line.popleft() - data.qpos[places]) - kd * data.qvel[dofs]
            data.qfrc_applied[dofs] = hidden.motor_strength * np.clip(torque, -limits, limits)
            mujoco.mj_step(model, data)
        step += 1
    return {key: np.array([entry[key] for entry in log]) for key in log[0]}, contract.joints


def logged(folder, *files, **keys):
    """Walk, write the log as a CSV, and return the keys that read it."""
    return defects.save_table(folder / "walk.csv", *walk(*files, **keys), digits="%.5f")
