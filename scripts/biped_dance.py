"""Make the bundled biped's clip: a squat, a deep bow, a kick, and a turn in small steps.

    python scripts/biped_dance.py gkjax/example/dance.csv

Key poses place the torso, the feet and the centre of mass. Inverse kinematics finds the joints between them.
The bow tilts the torso further than a walking robot may, so the clip shows that a fall is judged against the clip.
"""

import argparse

import mujoco
import numpy as np
from scipy.interpolate import PchipInterpolator
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from gkjax import example

FPS = 30
STANDING = {
    **{"height": 0.563, "pitch": 0.0, "yaw": 0.0, "weight_left": 0.5},
    **{"left_forward": 0.0, "left_lift": 0.0, "left_yaw": 0.0},
    **{"right_forward": 0.0, "right_lift": 0.0, "right_yaw": 0.0},
}
SIDES = {"left": 0.085, "right": -0.085}  # m from the middle to each ankle
ANKLE_HEIGHT = 0.05
STEP_S = 0.4
TURN = 0.4  # rad in each pair of steps


def key_poses() -> list[tuple[float, dict[str, float]]]:
    """Return the time of each key pose, with what has changed since the one before."""
    keys = [
        (0.0, {}),
        (0.3, {}),
        (1.0, {"height": 0.40, "pitch": 0.3}),
        (1.7, {"height": 0.555, "pitch": 0.0}),
        (2.5, {"height": 0.48, "pitch": 1.2}),
        (2.8, {}),
        (3.6, {"height": 0.545, "pitch": 0.0}),
        (4.0, {"weight_left": 0.08}),
        (4.3, {"left_lift": 0.09, "left_forward": -0.03}),
        (4.6, {"left_lift": 0.17, "left_forward": 0.26, "pitch": -0.1}),
        (4.9, {"left_lift": 0.08, "left_forward": 0.03, "pitch": 0.0}),
        (5.15, {"left_lift": 0.0, "left_forward": 0.0}),
        (5.6, {"weight_left": 0.5}),
    ]
    for step in range(6):
        side = ("left", "right")[step % 2]
        time = 5.7 + step * STEP_S
        yaw = TURN * (step // 2 + 1)
        weight = {"left": 0.25, "right": 0.75}[side]
        keys.append((time + STEP_S / 2, {f"{side}_lift": 0.06, f"{side}_yaw": yaw - TURN / 2, "weight_left": weight}))
        keys.append((time + STEP_S, {f"{side}_lift": 0.0, f"{side}_yaw": yaw, "weight_left": 0.5}))
    return [*keys, (8.6, {"height": 0.563}), (9.0, {})]


def targets() -> list[dict[str, float]]:
    """Return the value of everything in `STANDING` at each frame."""
    times = []
    rows = []
    pose = dict(STANDING)
    for time, changes in key_poses():
        pose |= changes
        pose["yaw"] = (pose["left_yaw"] + pose["right_yaw"]) / 2
        times.append(time)
        rows.append(list(pose.values()))
    values = PchipInterpolator(times, rows)(np.arange(round(times[-1] * FPS) + 1) / FPS)
    return [dict(zip(STANDING, row)) for row in values]


def errors(unknown: np.ndarray, model: mujoco.MjModel, data: mujoco.MjData, wanted: dict[str, float]) -> np.ndarray:
    """Pose the robot with this x, y and these joints, and return how far its feet and its centre of mass are off."""
    torso = Rotation.from_euler("ZY", [wanted["yaw"], wanted["pitch"]]).as_quat(scalar_first=True)
    data.qpos = [*unknown[:2], wanted["height"], *torso, *unknown[2:]]
    mujoco.mj_kinematics(model, data)
    mujoco.mj_comPos(model, data)
    found = []
    support = np.zeros(3)
    for side, weight in zip(SIDES, (wanted["weight_left"], 1 - wanted["weight_left"])):
        heading = Rotation.from_euler("z", wanted[f"{side}_yaw"])
        foot = data.body(f"{side}_foot")
        ankle = [wanted[f"{side}_forward"], SIDES[side], ANKLE_HEIGHT + wanted[f"{side}_lift"]]
        found += [foot.xpos - heading.apply(ankle)]
        found += [0.1 * (heading.inv() * Rotation.from_quat(foot.xquat, scalar_first=True)).as_rotvec()]
        support += weight * heading.apply([0.015, SIDES[side], 0])
    return np.concatenate([*found, (data.subtree_com[1] - support)[:2]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("out")
    args = parser.parse_args()

    model = mujoco.MjModel.from_xml_path(str(example.SCENE))
    data = mujoco.MjData(model)
    bounds = np.vstack([[[-1, 1]] * 2, model.jnt_range[1:] + np.array([0.05, -0.05])]).T
    unknown = np.array([0, 0, *[0, 0, -0.35, 0.7, -0.35, 0] * 2])
    rows = []
    for wanted in targets():
        unknown = least_squares(errors, unknown, bounds=bounds, args=(model, data, wanted)).x
        errors(unknown, model, data, wanted)
        rows.append([*data.qpos[:3], *np.roll(data.qpos[3:7], -1), *data.qpos[7:]])
    np.savetxt(args.out, np.round(rows, 5) + 0.0, fmt="%.5f", delimiter=",")


if __name__ == "__main__":
    main()
