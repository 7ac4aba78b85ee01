"""The bundled biped in closed loop, with mistakes on request.

It is written from the definitions, on MuJoCo and onnxruntime, and shares no code with the pipeline or the diagnosis.
"""

import copy
import functools
import json
from dataclasses import dataclass, field

import mujoco
import numpy as np
import onnxruntime
from scipy.spatial.transform import Rotation

from gkjax import example
from gkjax.contract import load_contract

CONTRACT = load_contract(example.CONTRACT)
JOINTS = list(CONTRACT.joints)
POSE = np.array(CONTRACT.default_pose)
KP = np.array(CONTRACT.kp)
KD = np.array(CONTRACT.kd)
LIMIT = np.array(CONTRACT.effort_limit)
DT = 0.02  # s
SUBSTEPS = 4
HISTORY = 3
PERIOD = 0.6  # s, of the gait clock
STAND = 0.1  # the clock is zero for smaller commands
ACTION_SCALE = 0.25


@dataclass
class Stage:
    """What happens to one signal on its way, in this order."""

    order: np.ndarray | None = None
    rotation: np.ndarray | None = None
    gain: np.ndarray | float = 1.0
    offset: np.ndarray | float = 0.0
    noise: float = 0.0
    clip: float = np.inf
    smoothing: float = 1.0
    delay: int = 0
    empty_line: bool = False
    every: int = 1
    variant: str = ""  # another way of computing the signal
    clipped: int = 0  # how many values the clip has cut
    line: list = field(default_factory=list)

    def __call__(self, value, step, rng):
        value = value if self.order is None else value[self.order]
        value = value if self.rotation is None else self.rotation @ value
        value = self.gain * value + self.offset + rng.uniform(-self.noise, self.noise, len(value))
        self.clipped += int((np.abs(value) > self.clip).sum())
        value = np.clip(value, -self.clip, self.clip)
        self.line = self.line if step else []
        self.line.append(self.smoothing * value + (1 - self.smoothing) * self.line[-1] if step else value)
        read = step - step % self.every - self.delay
        return 0 * value if read < 0 and self.empty_line else self.line[max(read, 0)]


@dataclass
class Wiring:
    """How the control loop is put together. With no arguments, it is as the contract says."""

    stages: dict = field(default_factory=lambda: {name: Stage() for name in (*CONTRACT.terms, "target")})
    terms: list = field(default_factory=lambda: list(CONTRACT.terms))
    frame_major: bool = False
    newest_first: bool = False
    fill: str = "repeat"
    period: float = PERIOD
    kp: np.ndarray = field(default_factory=KP.copy)
    kd: np.ndarray = field(default_factory=KD.copy)
    limit: np.ndarray = field(default_factory=LIMIT.copy)


@functools.cache
def model():
    scene = mujoco.MjModel.from_xml_path(str(example.SCENE))
    scene.opt.timestep = DT / SUBSTEPS
    scene.opt.disableflags |= int(mujoco.mjtDisableBit.mjDSBL_ACTUATION)
    return scene


@functools.cache
def network(path=example.POLICY):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(str(path), options)
    name = session.get_inputs()[0].name
    return lambda obs: session.run(None, {name: obs[None].astype(np.float32)})[0][0].astype(float)


def _in_base(world, quat, variant):
    """`world` as a correct or a mistaken loop brings it into the base frame."""
    if variant == "world":
        return world
    read = {"as_xyzw": np.roll(quat, 1), "as_wxyz": np.roll(quat, -1)}.get(variant, quat)
    matrix = np.zeros(9)
    mujoco.mju_quat2Mat(matrix, read)
    return (matrix.reshape(3, 3) if variant == "transposed" else matrix.reshape(3, 3).T) @ world


def raw_terms(wiring, data, index, command, last_action, step, row):
    """Return each term before its stage and its scale. `index` says where the model has each of the policy's joints."""
    quat = data.qpos[3:7]
    variant = {name: stage.variant for name, stage in wiring.stages.items()}
    spin = _in_base(data.qvel[3:6], quat, "transposed")
    angle = 2 * np.pi * ((row if variant["gait_phase"] == "kept" else step) + 1) * DT / wiring.period
    return {
        "base_ang_vel": _in_base(spin, quat, variant["base_ang_vel"]),
        "projected_gravity": _in_base(np.array([0, 0, -1.0]), quat, variant["projected_gravity"]),
        "velocity_commands": command,
        "joint_pos_rel": data.qpos[7 + index] - POSE,
        "joint_vel_rel": data.qvel[6 + index],
        "last_action": last_action * (step > 0 or variant["last_action"] == "kept"),
        "gait_phase": np.array([np.sin(angle), np.cos(angle)]) * (np.linalg.norm(command) >= STAND),
    }


def stack(wiring, frames):
    """Return the observation for a history of frames, which is given with the oldest first."""
    frames = frames[::-1] if wiring.newest_first else frames
    if wiring.frame_major:
        return np.concatenate([frame[name] for frame in frames for name in wiring.terms])
    return np.concatenate([frame[name] for name in wiring.terms for frame in frames])


def _restart(data, index, rng):
    mujoco.mj_resetData(model(), data)
    data.qpos[3:7] = Rotation.from_euler("z", rng.uniform(-np.pi, np.pi)).as_quat(scalar_first=True)
    data.qpos[7 + index] = POSE + rng.normal(0, 0.02, len(POSE))


def _drive(wiring, data, index, target):
    """The torques of the first physics step."""
    torques = []
    for _ in range(SUBSTEPS):
        demand = wiring.kp * (target - data.qpos[7 + index]) - wiring.kd * data.qvel[6 + index]
        torques.append(np.clip(demand, -wiring.limit, wiring.limit))
        data.qfrc_applied[6 + index] = torques[-1]
        mujoco.mj_step(model(), data)
    return torques[0]


def _state_after(seconds, wiring, data, index, target):
    later = copy.copy(data)
    demand = wiring.kp * (target - data.qpos[7 + index]) - wiring.kd * data.qvel[6 + index]
    later.qfrc_applied[6 + index] = np.clip(demand, -wiring.limit, wiring.limit)
    model().opt.timestep = seconds
    mujoco.mj_step(model(), later)
    model().opt.timestep = DT / SUBSTEPS
    return {"qpos": later.qpos.copy(), "qvel": later.qvel.copy()}


def simulate(wiring=None, seed=0, rows=400, commands=None, policy=None, skew=0.0):
    """A harness log's arrays. The robot is reset when it falls, and once part of the way through.

    The state is logged `skew` seconds after the observation, which is less than a physics step.
    """
    wiring = wiring or Wiring()
    policy = policy or network()
    rng = np.random.default_rng(seed)
    data = mujoco.MjData(model())
    index = np.array([model().joint(name).qposadr[0] - 7 for name in JOINTS])
    if commands is None:
        commands = np.vstack([np.zeros(3), rng.uniform([-0.4, -0.3, -0.8], [0.8, 0.3, 0.8], (9, 3))])
    to_model_order = np.argsort(index)
    log = []
    frames = []
    action = np.zeros(len(JOINTS))
    step = 0
    for row in range(rows):
        if row in (0, rows * 7 // 12) or data.qpos[2] < 0.6 * model().qpos0[2] or np.abs(data.qvel).max() > 200:
            _restart(data, index, rng)
            step = 0
        command = np.array(commands[row * len(commands) // rows], float)
        raw = raw_terms(wiring, data, index, command, action, step, row)
        frame = {name: wiring.stages[name](raw[name], step, rng) * CONTRACT.terms[name].scale for name in raw}
        if not row or (not step and wiring.fill != "kept"):
            frames = [frame if wiring.fill == "repeat" else {name: 0 * frame[name] for name in frame}] * HISTORY
        frames = [*frames[1:], frame]
        obs = stack(wiring, frames).astype(np.float32)
        action = policy(obs)
        stage = wiring.stages["target"]
        offset = data.qpos[7 + index] if stage.variant == "relative" else POSE
        target = offset + ACTION_SCALE * stage(action, step, rng)
        state = {"qpos": data.qpos.copy(), "qvel": data.qvel.copy(), "command": command, "reset": step == 0}
        state |= _state_after(skew, wiring, data, index, target) if skew else {}
        effort = _drive(wiring, data, index, target)
        control = {"obs": obs, "action": action, "target": target[to_model_order], "effort": effort[to_model_order]}
        log.append(state | control)
        step = 0 if np.abs(action).max() > 100 else step + 1
    return {key: np.array([entry[key] for entry in log], bool if key == "reset" else np.float32) for key in log[0]}


def manifest(**changes):
    names = [model().joint(i).name for i in range(1, model().njnt)]
    layout = {"joint_names": names, "quat_order": "wxyz", "ang_vel_frame": "body", "lin_vel_frame": "world"}
    stated = {"state_layout": layout, "target_joint_names": names, "effort_joint_names": names, "policy_dt": DT}
    return {"schema": "gaitkeeper/trace/v1", "kind": "harness"} | stated | changes


def save(path, arrays, **changes):
    np.savez(path, meta=json.dumps(manifest(**changes)), **arrays)
    return path


def wired(**stages):
    """The contract's wiring, but for the stages that are given as dicts of their fields."""
    wiring = Wiring()
    wiring.stages |= {name: Stage(**fields) for name, fields in stages.items()}
    return wiring


def named(result):
    return sorted((cause.term, cause.pattern) for cause in result.causes)


def message(result, code):
    """Return the messages of a result's findings that have this code, of which there must be one."""
    messages = [finding.message for finding in result.findings if finding.code == code]
    assert messages, f"no {code} among {result.findings}"
    return "\n".join(messages)
