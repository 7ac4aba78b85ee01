"""A plain loop for one motion tracker, as a deploy script has it: C MuJoCo, onnxruntime and SciPy's rotations.

It shares no code with gkjax's clips, kinematics, terms or rollout. It takes from gkjax only the numbers of the config,
and the translation of a TorchScript file. It can make each of this family's mistakes, and record a trace of them.
"""

from dataclasses import dataclass, replace

import mujoco
import numpy as np
import onnx
import onnxruntime
from scipy.spatial.transform import Rotation, Slerp

from gkjax.policy.onnx_file import read_model
from gkjax.recorder import Recorder


@dataclass(frozen=True)
class Table:
    """A clip with the root's quaternion as xyzw, and the joints in the order of the scene's motors."""

    rows: np.ndarray
    fps: float
    velocities: np.ndarray | None = None

    def write_csv(self, path):
        np.savetxt(path, self.rows, fmt="%.6f", delimiter=",")
        return path

    def with_columns(self, order):
        velocities = None if self.velocities is None else self.velocities[:, order]
        return replace(self, rows=np.c_[self.rows[:, :7], self.rows[:, 7:][:, order]], velocities=velocities)

    def with_w_first(self):
        return replace(self, rows=np.c_[self.rows[:, :3], np.roll(self.rows[:, 3:7], 1, axis=1), self.rows[:, 7:]])


def table_of_csv(path, fps):
    return Table(np.loadtxt(path, delimiter=","), fps)


def table_of_export(policy, scene):
    """Ask onnxruntime for every frame of the clip in a policy, as holosoma's controller and mjlab's do."""
    session = onnxruntime.InferenceSession(str(policy))
    names = [output.name for output in session.get_outputs()]
    obs = np.zeros(session.get_inputs()[0].shape, np.float32)
    longest = max(node.attribute[0].t.dims[0] for node in onnx.load(policy).graph.node if _is_table(node))
    model = mujoco.MjModel.from_xml_path(str(scene))
    data = mujoco.MjData(model)
    rows = []
    velocities = []
    for frame in range(longest):
        given = dict(zip(names, session.run(None, {"obs": obs, "time_step": np.float32([[frame]])})))
        if "body_pos_w" in given:
            position = given["body_pos_w"][0, 0]
            root = Rotation.from_quat(given["body_quat_w"][0, 0], scalar_first=True)
        else:
            data.qpos = [0, 0, 0, 1, 0, 0, 0, *given["joint_pos"][0]]
            mujoco.mj_kinematics(model, data)
            torso = data.body("torso_link")
            root = Rotation.from_quat(given["ref_quat_xyzw"][0]) * Rotation.from_matrix(torso.xmat.reshape(3, 3)).inv()
            position = given["ref_pos_xyz"][0] - root.apply(torso.xpos)
        rows.append([*position, *root.as_quat(), *given["joint_pos"][0]])
        velocities.append(given["joint_vel"][0])
    return Table(np.array(rows), 50.0, np.array(velocities))


def _is_table(node):
    return node.op_type == "Constant" and len(node.attribute[0].t.dims) > 1


class PlainTracker:
    """`anchor` is the robot's body, and `clip_anchor` the clip's. Without `blend` it takes the frame before."""

    def __init__(self, policy, contract, scene, table, anchor, clip_anchor=None, align=True, blend=True):
        self.contract = contract
        self.model = mujoco.MjModel.from_xml_path(str(scene))
        self.table = table
        self.anchors = (anchor, clip_anchor or anchor)
        self.align = align
        self.blend = blend
        network, _ = read_model(policy)
        network.ir_version = min(network.ir_version, 10)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(network.SerializeToString(), options)
        motors = [self.model.joint(joint).name for joint in self.model.actuator_trnid[:, 0]]
        self.slots = [motors.index(name) for name in contract.joints]
        self.angles = [self.model.joint(name).qposadr[0] for name in contract.joints]
        self.speeds = [self.model.joint(name).dofadr[0] for name in contract.joints]
        self.roots = Slerp(np.arange(len(table.rows)), Rotation.from_quat(table.rows[:, 3:7]))
        self.ghost = mujoco.MjData(self.model)

    def reference(self, seconds):
        """Pose `self.ghost` as the clip is, and return the joints' angles and velocities in the policy's order."""
        rows = self.table.rows
        frame = min(seconds * self.table.fps + 1e-9, len(rows) - 1)
        frame = frame if self.blend else int(frame)
        velocities = self.table.velocities
        if velocities is None:
            velocities = np.diff(rows[:, 7:], axis=0) * self.table.fps
        row, velocity = (_between(values, frame) for values in (rows, velocities))
        self.ghost.qpos[:7] = [*row[:3], *self.roots(frame).as_quat(scalar_first=True)]
        self.ghost.qpos[self.angles] = row[7:][self.slots]
        mujoco.mj_kinematics(self.model, self.ghost)
        return row[7:][self.slots], velocity[self.slots]

    def _orientations(self, data):
        bodies = (data.body(self.anchors[0]), self.ghost.body(self.anchors[1]))
        return [Rotation.from_matrix(body.xmat.reshape(3, 3)) for body in bodies]

    def _act(self, obs):
        inputs = {port.name: np.zeros((1, 1), np.float32) for port in self.session.get_inputs()}
        first = self.session.get_inputs()[0]
        inputs[first.name] = np.float32(obs).reshape([1] * (len(first.shape) - 1) + [-1])
        return self.session.run(None, inputs)[0].ravel()

    def run(self, seconds, yaw=0.0, trace=None, from_s=0.0):
        """Return the observations, each step's mean joint error, and the base's lowest height as a share of the clip's.

        It starts standing, or with `from_s` on the clip. With `trace`, it records one there.
        """
        contract = self.contract
        model = self.model
        data = mujoco.MjData(model)
        pose = np.array(contract.default_pose)
        data.qpos[self.angles] = pose
        data.qpos[3:7] = Rotation.from_euler("z", yaw).as_quat(scalar_first=True)
        self.reference(from_s)
        if from_s:
            data.qpos = self.ghost.qpos
        mujoco.mj_kinematics(model, data)
        own, wanted = (rotation.as_euler("ZYX")[0] for rotation in self._orientations(data))
        turn = Rotation.from_euler("z", (own - wanted) * self.align)
        shift = (data.qpos[:3] - turn.apply(self.ghost.qpos[:3])) * (1, 1, 0)
        recorder = trace and Recorder(trace, contract.joints, contract.policy_dt)
        action = np.zeros(len(pose))
        observations = []
        errors = []
        lowest = np.inf
        for step in range(round(seconds / contract.policy_dt)):
            joint_pos, joint_vel = self.reference(from_s + step * contract.policy_dt)
            mujoco.mj_kinematics(model, data)
            own, wanted = self._orientations(data)
            ahead = turn.apply(self.ghost.body(self.anchors[1]).xpos) + shift - data.body(self.anchors[0]).xpos
            terms = {
                "motion_command": [*joint_pos, *joint_vel],
                "motion_anchor_ori_b": (own.inv() * turn * wanted).as_matrix()[:, :2].ravel(),
                "motion_anchor_pos_b": own.inv().apply(ahead),
                "base_ang_vel": data.qvel[3:6],
                "joint_pos_rel": data.qpos[self.angles] - pose,
                "joint_vel_rel": data.qvel[self.speeds],
                "last_action": action,
            }
            obs = np.concatenate([np.multiply(terms[term.kind], term.scale) for term in contract.terms.values()])
            action = self._act(obs)
            target = contract.action.offset + action * contract.action.scale
            if recorder:
                qpos = [*data.qpos[:7], *data.qpos[self.angles]]
                qvel = [*data.qvel[:6], *data.qvel[self.speeds]]
                recorder.add(obs=obs, action=action, qpos=qpos, qvel=qvel, target=target)
            observations.append(obs)
            errors.append(np.abs(data.qpos[self.angles] - joint_pos).mean())
            lowest = min(lowest, data.qpos[2] / self.ghost.qpos[2])
            for _ in range(round(contract.policy_dt / model.opt.timestep)):
                torque = contract.kp * (target - data.qpos[self.angles]) - contract.kd * data.qvel[self.speeds]
                data.ctrl[self.slots] = torque
                mujoco.mj_step(model, data)
        if recorder:
            recorder.close()
        return np.array(observations), np.array(errors), lowest


def _between(rows, frame):
    before = min(int(frame), len(rows) - 1)
    after = min(before + 1, len(rows) - 1)
    return rows[before] + (frame - before) * (rows[after] - rows[before])
