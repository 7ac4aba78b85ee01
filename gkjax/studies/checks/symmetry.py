"""Whether the left and right sides of a contract agree. Sides are paired by geometry, not by name."""

import mujoco
import numpy as np

from gkjax.contract import Contract
from gkjax.sim.robot import Robot, ancestors
from gkjax.studies.checks.check import Check, some

_MIRROR = np.array([1, -1, 1])
_SAME_PLACE = 0.02  # of the standing height
_PARALLEL = 0.99


def mirror_pairs(robot: Robot) -> list[tuple[int, int, float]]:
    """(left, right, sign): in a symmetric pose, the right joint's angle is sign times the left's."""
    model, data = robot.scene.model, mujoco.MjData(robot.scene.model)
    data.qpos[robot.base_qpos : robot.base_qpos + 7] = (0, 0, 0, 1, 0, 0, 0)
    mujoco.mj_kinematics(model, data)
    anchors, axes, near = data.xanchor[robot.joints], data.xaxis[robot.joints], _SAME_PLACE * robot.standing_height
    depth = [len(ancestors(model, body)) for body in model.jnt_bodyid[robot.joints]]
    pairs = []
    for left in np.flatnonzero(anchors[:, 1] > near / 2).tolist():
        hinge = model.jnt_type[robot.joints[left]] == int(mujoco.mjtJoint.mjJNT_HINGE)
        alignment = axes @ (axes[left] * _MIRROR) * (-1 if hinge else 1)  # a mirror reverses a rotation
        apart = np.linalg.norm(anchors - anchors[left] * _MIRROR, axis=1)
        twins = np.flatnonzero((apart < near) & (np.abs(alignment) > _PARALLEL) & np.equal(depth, depth[left]))
        if len(twins) == 1:
            pairs.append((left, int(twins[0]), float(np.sign(alignment[twins[0]]))))
    return pairs


def symmetry(robot: Robot, contract: Contract) -> Check:
    if not (pairs := mirror_pairs(robot)):
        return Check("symmetry", "skipped", "the robot has no mirrored joints")
    rest = robot.scene.model.qpos0[robot.qpos_index]
    fields = {"default_pose": contract.default_pose - rest, "kp": contract.kp, "kd": contract.kd}
    mismatched = {
        name: [
            [contract.joints[left], contract.joints[right]]
            for left, right, sign in pairs
            if not np.isclose(values[right], values[left] * (sign if name == "default_pose" else 1), 1e-3, 1e-3)
        ]
        for name, values in fields.items()
    }
    details = {"pairs": len(pairs), "mismatched": mismatched}
    if not any(mismatched.values()):
        return Check("symmetry", "pass", f"all {len(pairs)} mirrored pairs agree on pose, kp and kd", details)
    parts = [f"{name} on {len(own)} ({some([a for a, _ in own], 2)})" for name, own in mismatched.items() if own]
    text = f"of {len(pairs)} mirrored pairs, the sides differ in {'; '.join(parts)}"
    return Check("symmetry", "fail", f"{text}; is a list in the wrong joint order?", details)
