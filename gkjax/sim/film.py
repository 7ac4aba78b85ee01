"""Filming a motion, in a process of its own.

MuJoCo picks its OpenGL backend when it is imported, and a broken driver can take the whole process down.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import mujoco
import numpy as np

from gkjax.core.errors import Unsupported
from gkjax.sim.ground import Ground
from gkjax.sim.robot import Robot
from gkjax.sim.scene import load_scene

FPS = 25
MAX_FRAMES = 1500
_WIDTH = 480
_HEIGHT = 368
_TIMEOUT_S = 900
_COMPILED = "stage.mjb"
_GHOST_RGBA = (0.1, 0.8, 0.3, 0.3)


class Stage(NamedTuple):
    """What the camera needs to know in order to film a scene."""

    scene: str
    base: int  # the body that the camera follows
    height: float  # m, which sets the camera's distance
    ground: Ground | None = None  # the camera rises and falls with it
    base_qpos: int = 0
    model: mujoco.MjModel | None = None  # in place of the scene's
    scene_model: mujoco.MjModel | None = None

    @property
    def drawn_model(self) -> mujoco.MjModel:
        """The model to draw: the one with generated terrain if there is one, and else the scene's."""
        return self.model or self.scene_model

    @classmethod
    def of(cls, robot: Robot) -> "Stage":
        """Return the stage on which the camera follows this robot."""
        return cls(
            str(robot.scene.path),
            robot.base,
            robot.standing_height,
            robot.ground,
            robot.base_qpos,
            None,
            robot.scene.model,
        )


def _rise(stage: Stage, qpos: np.ndarray) -> np.ndarray:
    """Return by how much the ground under the robot has risen at each frame, smoothed so that a step is no jolt."""
    if stage.ground is None or stage.ground.is_level:
        return np.zeros(len(qpos))
    height = stage.ground.height(qpos[:, stage.base_qpos : stage.base_qpos + 3].astype(float))
    smoothed = np.convolve(np.pad(height, FPS // 2, "edge"), np.full(FPS, 1 / FPS), "valid")
    return np.asarray(smoothed - smoothed[0])


def film(stage: Stage, qpos: np.ndarray, dt: float, suffix: str, ghost: np.ndarray | None = None) -> bytes:
    """Return a `gif` or `mp4` of `qpos (steps, nq)`, whose rows are `dt` s apart. A long motion is sped up.

    `ghost` is a second motion of the same shape, which is drawn translucent.
    """
    stride = max(round(1 / (FPS * dt)), 1)
    speed_up = math.ceil(len(qpos) / (stride * MAX_FRAMES))
    environment = dict(os.environ)
    if sys.platform == "linux" and not os.environ.get("DISPLAY"):
        environment.setdefault("MUJOCO_GL", "egl")
    with tempfile.TemporaryDirectory() as folder:
        motion = Path(folder) / "motion.npz"
        video = Path(folder) / f"replay.{suffix}"
        poses = np.stack([qpos] if ghost is None else [qpos, ghost], axis=1)[:: stride * speed_up]
        np.savez(motion, poses=poses, rise=_rise(stage, poses[:, 0]))
        scene = stage.scene
        if stage.model:
            scene = str(Path(folder) / _COMPILED)
            mujoco.mj_saveModel(stage.model, scene)
        arguments = [scene, str(motion), str(video), stage.base, stage.height, stride * dt]
        command = [sys.executable, "-P", "-m", __name__, json.dumps(arguments)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=_TIMEOUT_S, check=False)
        if done.returncode:
            cause = done.stdout.strip() or "the renderer could not start"
            raise Unsupported(f"video: {cause}; it needs OpenGL (on Linux, libegl1), and mp4 also the video extra")
        return video.read_bytes()


def _add_ghost(model: mujoco.MjModel, data: mujoco.MjData, qpos: np.ndarray, scene: mujoco.MjvScene) -> None:
    first = scene.ngeom
    data.qpos = qpos
    mujoco.mj_kinematics(model, data)
    mujoco.mjv_addGeoms(model, data, mujoco.MjvOption(), mujoco.MjvPerturb(), mujoco.mjtCatBit.mjCAT_DYNAMIC, scene)
    for geom in scene.geoms[first : scene.ngeom]:
        geom.rgba = _GHOST_RGBA
        geom.matid = -1
        geom.transparent = 1


def _frames(scene: str, motion: str, base: int, height: float) -> Iterator[np.ndarray]:
    model = mujoco.MjModel.from_binary_path(scene) if Path(scene).name == _COMPILED else load_scene(scene).model
    arrays = np.load(motion)
    model.vis.global_.offwidth = _WIDTH
    model.vis.global_.offheight = _HEIGHT
    model.vis.quality.offsamples = 0
    camera = mujoco.MjvCamera()
    camera.distance = 3.2 * height + 0.3
    camera.azimuth = 130
    camera.elevation = -15
    data = mujoco.MjData(model)
    with mujoco.Renderer(model, _HEIGHT, _WIDTH) as renderer:
        for index, (qpos, *ghosts) in enumerate(arrays["poses"]):
            data.qpos = qpos
            mujoco.mj_kinematics(model, data)
            mujoco.mj_camlight(model, data)
            camera.lookat[:2] = data.xpos[base, :2]
            if index == 0:
                levels = data.xpos[base, 2] - 0.15 * height + arrays["rise"]
            camera.lookat[2] = levels[index]
            renderer.update_scene(data, camera)
            for ghost in ghosts:
                _add_ghost(model, data, ghost, renderer.scene)
            for flag in (mujoco.mjtRndFlag.mjRND_SHADOW, mujoco.mjtRndFlag.mjRND_REFLECTION):
                renderer.scene.flags[flag] = False  # each would draw every mesh again, often with no GPU
            yield renderer.render()


def _write(scene: str, motion: str, video: str, base: int, height: float, frame_s: float) -> None:
    frames = _frames(scene, motion, base, height)
    if video.endswith(".mp4"):
        import imageio_ffmpeg

        writer = imageio_ffmpeg.write_frames(video, (_WIDTH, _HEIGHT), fps=1 / frame_s)
        writer.send(None)
        for frame in frames:
            writer.send(frame)
        writer.close()
    else:
        from PIL import Image

        first, *rest = (Image.fromarray(frame).quantize(128, Image.Quantize.FASTOCTREE) for frame in frames)
        first.save(video, save_all=True, append_images=rest, duration=round(frame_s * 1e3), loop=0)


if __name__ == "__main__":
    try:
        _write(*json.loads(sys.argv[1]))
    except Exception as error:  # the parent turns it into one line
        print(f"{type(error).__name__}: {error}".splitlines()[0])
        sys.exit(1)
