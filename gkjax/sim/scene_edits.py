"""Edits that make a spec fit to walk in: a floor, a free base, and joints that hold their motors' inertia.

Each function that changes how the scene behaves appends a finding to `changes`.
"""

import mujoco
import numpy as np

from gkjax.core.findings import scenes as findings
from gkjax.core.result import Finding
from gkjax.sim.ground import lowest_point

JOINT_TRANSMISSIONS = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))

_FREE = mujoco.mjtJoint.mjJNT_FREE
_BALL = mujoco.mjtJoint.mjJNT_BALL
_SLIDE = mujoco.mjtJoint.mjJNT_SLIDE
_HINGE = mujoco.mjtJoint.mjJNT_HINGE
# The ways in which a model spells out six degrees of freedom, as the types of the joints in any order.
_SPELT_OUT_BASES = [sorted(map(int, turning + [_SLIDE] * 3)) for turning in ([_BALL], [_HINGE] * 3)]
_SLEEP = int(mujoco.mjtEnableBit.mjENBL_SLEEP)


def _static_geoms(body: mujoco.MjsBody) -> list[mujoco.MjsGeom]:
    if body.joints or body.mocap:
        return []
    return [*body.geoms, *(geom for child in body.bodies for geom in _static_geoms(child))]


def add_floor(spec: mujoco.MjSpec, changes: list[Finding]) -> bool:
    """Add a plane at a height of zero if nothing static can be touched, and say whether one was added.

    It takes the file's <default>, as a floor in a scene that included the file would, and the name that the file's
    contact pairs expect of it.
    """
    paired = {name for pair in spec.pairs for name in (pair.geomname1, pair.geomname2)}
    if any(geom.contype or geom.conaffinity or geom.name in paired for geom in _static_geoms(spec.worldbody)):
        return False
    if not any(joint.type in (_FREE, _SLIDE) for joint in spec.joints):
        return False
    taken = {geom.name for geom in spec.geoms}
    expected = sorted(paired - taken)
    name = expected[0] if len(expected) == 1 else "floor"
    touching = int(np.bitwise_or.reduce([0, *(geom.conaffinity for geom in spec.geoms)]))
    touched = int(np.bitwise_or.reduce([0, *(geom.contype for geom in spec.geoms)]))
    floor = spec.worldbody.add_geom(
        name="" if name in taken else name,
        type=mujoco.mjtGeom.mjGEOM_PLANE,
        size=(0, 0, 0.05),
        pos=(0, 0, 0),
        contype=touching,
        conaffinity=touched,
        group=0,
    )
    floor.condim = max(floor.condim, 3)
    changes.append(findings.FLOOR_ADDED(mu=floor.friction[0]))
    return True


def _spelt_out_base(model: mujoco.MjModel, root: int) -> list[int]:
    """Return the joints that let a root body, and the lone bodies under it, move freely. None may be held back."""
    joints: list[int] = []
    body = root
    while True:
        first = model.body_jntadr[body]
        joints += range(first, first + model.body_jntnum[body])
        children = np.flatnonzero(model.body_parentid == body)
        if sorted(model.jnt_type[joints]) in _SPELT_OUT_BASES:
            break
        if len(children) != 1:
            return []
        body = children[0]

    actuated = model.actuator_trnid[np.isin(model.actuator_trntype, JOINT_TRANSMISSIONS), 0]
    if np.isin(joints, actuated).any() or model.jnt_stiffness[joints].any():
        return []
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    for kind in (_SLIDE, _HINGE):
        axes = data.xaxis[[joint for joint in joints if model.jnt_type[joint] == int(kind)]]
        if len(axes) and np.linalg.matrix_rank(axes) < len(axes):
            return []
    return joints


def _keyframes_with_free_base(model: mujoco.MjModel, root: int, joints: list[int]) -> list[np.ndarray]:
    """Return each keyframe's qpos with the root's position and quaternion in the place of these joints."""
    first = model.jnt_qposadr[joints[0]]
    end = model.jnt_qposadr[joints[-1] + 1] if joints[-1] + 1 < model.njnt else model.nq
    last_body = model.jnt_bodyid[joints[-1]]
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    from_world = np.zeros(7)
    mujoco.mju_negPose(from_world[:3], from_world[3:], data.xpos[last_body], data.xquat[last_body])
    root_in_last = np.zeros(7)
    mujoco.mju_mulPose(
        root_in_last[:3], root_in_last[3:], from_world[:3], from_world[3:], data.xpos[root], data.xquat[root]
    )
    converted = []
    for qpos in model.key_qpos:
        data.qpos = qpos
        mujoco.mj_kinematics(model, data)
        pose = np.zeros(7)
        mujoco.mju_mulPose(
            pose[:3], pose[3:], data.xpos[last_body], data.xquat[last_body], root_in_last[:3], root_in_last[3:]
        )
        converted.append(np.concatenate([qpos[:first], pose, qpos[end:]]))
    return converted


def free_the_base(spec: mujoco.MjSpec, model: mujoco.MjModel, changes: list[Finding]) -> bool:
    """Put a free joint in the place of three slides and a ball, or of three slides and three hinges.

    `model` is `spec` compiled. Say whether anything was replaced.
    """
    for root in (np.flatnonzero(model.body_parentid[1:] == 0) + 1).tolist():
        joints = _spelt_out_base(model, root)
        if joints:
            break
    else:
        return False
    for key, qpos in zip(spec.keys, _keyframes_with_free_base(model, root, joints)):
        key.qpos = qpos
        key.qvel = []
    names = [model.joint(joint).name for joint in joints]
    for sensor in spec.sensors:
        if sensor.objtype == mujoco.mjtObj.mjOBJ_JOINT and sensor.objname in names:
            spec.delete(sensor)
    top_bodies = spec.worldbody.bodies
    body = top_bodies[int(np.count_nonzero(model.body_parentid[1:root] == 0))]
    for joint in body.find_all(mujoco.mjtObj.mjOBJ_JOINT)[: len(joints)]:
        spec.delete(joint)
    body.add_freejoint()
    listed = ", ".join(names) if all(names) else f"its {len(names)} joints"
    changes.append(findings.BASE_JOINTS_REPLACED(body=body.name or "the base", joints=listed))
    dofs = np.isin(model.dof_jntid, joints)
    if model.dof_damping[dofs].any() or model.dof_armature[dofs].any() or model.dof_frictionloss[dofs].any():
        changes.append(findings.BASE_FORCES_DROPPED())
    return True


def raise_base(spec: mujoco.MjSpec, model: mujoco.MjModel, changes: list[Finding]) -> bool:
    """Lift a robot that a file with no floor leaves at the origin, until it stands. Say whether it was lifted."""
    floating = model.jnt_bodyid[model.jnt_type == int(_FREE)]
    if len(floating) != 1 or model.body_pos[floating[0], 2] > 0:
        return False
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    geoms = np.flatnonzero(model.body_rootid[model.geom_bodyid] == floating[0]).tolist()
    body = next(joint.parent for joint in spec.joints if joint.type == _FREE)
    body.pos[2] -= min((lowest_point(model, data, geom) for geom in geoms), default=0.0)
    changes.append(findings.BASE_RAISED(body=body.name or "the base"))
    return True


def move_rotors_to_joints(spec: mujoco.MjSpec) -> bool:
    """Add each actuator's armature and damping to its joint's, so that they stay when a drive takes its place.

    MuJoCo applies both through the square of the gear, so the scene moves as before. Say whether there were any.
    """
    moved = False
    for actuator in spec.actuators:
        if int(actuator.trntype) in JOINT_TRANSMISSIONS and (actuator.armature or actuator.damping.any()):
            joint = spec.joint(actuator.target)
            joint.armature += actuator.gear[0] ** 2 * actuator.armature
            joint.damping = joint.damping + actuator.gear[0] ** 2 * actuator.damping
            actuator.armature = 0
            actuator.damping = np.zeros_like(actuator.damping)
            moved = True
    return moved


def keep_awake(spec: mujoco.MjSpec, changes: list[Finding]) -> bool:
    """Turn sleeping off, which no batch of simulations supports. Say whether it was on."""
    if not spec.option.enableflags & _SLEEP:
        return False
    spec.option.enableflags &= ~_SLEEP
    for body in spec.bodies:
        body.sleep = mujoco.mjtSleepPolicy.mjSLEEP_AUTO
    changes.append(findings.SLEEP_OFF())
    return True
