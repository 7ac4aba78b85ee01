"""Golden traces of the bundled biped with their physics steps, stepped by plain MuJoCo."""

import json

import mujoco
import numpy as np

from gkjax import example
from gkjax.recorder import Recorder
from tests.diagnosis import harness
from tests.diagnosis.harness import ACTION_SCALE, CONTRACT, DT, JOINTS, KD, KP, LIMIT, POSE, SUBSTEPS

COMMANDS = [(0, 0, 0), (0.5, 0, 0), (0.4, 0.2, 0.5), (-0.3, -0.2, -0.5)]
ROWS_EACH = 60
PUSH = (0.3, 0.1, "torso", (10.0, -10.0, 0.0))


def variant(path, *edits, prefix=""):
    """The biped's scene after each edit of its spec, with `prefix` on its names."""
    spec = mujoco.MjSpec.from_file(str(example.SCENE))
    for edit in edits:
        edit(spec)
    for element in (*spec.bodies[1:], *spec.joints, *spec.geoms):
        element.name = element.name and prefix + element.name
    for actuator in spec.actuators:
        actuator.target = prefix + actuator.target
    spec.compile()
    path.write_text(spec.to_xml())
    return path


def joints(pattern, **values):
    def edit(spec):
        for joint in (joint for joint in spec.joints[1:] if pattern in joint.name):
            for name, value in values.items():
                setattr(joint, name, value)

    return edit


def friction(value):
    def edit(spec):
        for geom in spec.geoms:
            geom.friction[0] = value

    return edit


def payload(kg):
    def edit(spec):
        pack = spec.body("torso").add_body(name="pack", pos=(-0.05, 0, 0.1))
        pack.add_geom(size=[0.05], mass=kg, contype=0)

    return edit


def _driven(scene, implicit):
    """The model with a position servo on each joint, and those actuators in the policy's order."""
    spec = mujoco.MjSpec.from_file(str(scene))
    by_joint = {actuator.target.split("/")[-1]: (i, actuator) for i, actuator in enumerate(spec.actuators)}
    for name, kp, kd, limit in zip(JOINTS, KP, KD, LIMIT):
        actuator = by_joint[name][1]
        actuator.set_to_position(kp=kp, kv=kd)
        actuator.ctrllimited = False
        actuator.forcelimited = True
        actuator.forcerange = (-limit, limit)
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST if implicit else mujoco.mjtIntegrator.mjINT_EULER
    return spec.compile(), np.array([by_joint[name][0] for name in JOINTS])


def record(folder, scene, implicit=True, ship=True, kicks=()):
    """A golden trace on `scene`. At the rows in `kicks` every velocity jumps, which the trace does not state."""
    model, index = _driven(scene, implicit)
    data = mujoco.MjData(model)
    data.qpos[3:7] = (np.cos(0.4), 0, 0, np.sin(0.4))
    data.qpos[7 + index] = POSE
    wiring = harness.Wiring()
    frames = []
    action = np.zeros(len(JOINTS))
    push_start, push_duration, _, push_force = PUSH
    pushed_rows = range(round(push_start / DT), round((push_start + push_duration) / DT))
    model_joints = np.array(JOINTS)[np.argsort(index)]
    with Recorder(folder, model_joints, DT, golden=True, source_model=scene if ship else None) as recorder:
        for row, command in enumerate(np.repeat(COMMANDS, ROWS_EACH, axis=0)):
            raw = harness.raw_terms(wiring, data, index, command, action, row, row)
            frame = {name: raw[name] * CONTRACT.terms[name].scale for name in raw}
            frames = [*(frames or [frame] * harness.HISTORY)[1:], frame]
            obs = harness.stack(wiring, frames)
            action = harness.network()(obs)
            data.ctrl[index] = POSE + ACTION_SCALE * action
            data.xfrc_applied[1, :3] = push_force if row in pushed_rows else 0
            states = []
            for substep in range(SUBSTEPS):
                if row in kicks and substep == 2:
                    data.qvel += 0.05
                states.append((data.qpos.copy(), data.qvel.copy()))
                mujoco.mj_step(model, data)
            state = dict(zip(("qpos", "qvel"), states[0]))
            recorder.add(obs=obs, action=action, command=command, **state, target=data.ctrl, substeps=states)
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"pushes": [PUSH]}))
    return folder
