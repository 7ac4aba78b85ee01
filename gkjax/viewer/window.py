"""The server, and the scene in it: the ground, the robot, its ghost, its contacts and the push on it."""

import contextlib
import html
import io
import time
from collections.abc import Callable, Iterator
from typing import Any

import mujoco
import numpy as np
import trimesh
import viser

from gkjax.sim.film import Stage
from gkjax.sim.footage import visible_geoms

HOST = "127.0.0.1"
_FRAME_S = 0.04
_MOST_CONTACTS = 64
_GHOST = (22, 163, 74)
_RED = (220, 38, 38)
_ORANGE = (245, 158, 11)
_Geom = mujoco.mjtGeom


def _height_field(model: mujoco.MjModel, asset: int) -> trimesh.Trimesh:
    heights = model.hfield(asset).data
    half_x, half_y, top, _ = model.hfield_size[asset]
    rows, columns = heights.shape
    x, y = np.meshgrid(np.linspace(-half_x, half_x, columns), np.linspace(-half_y, half_y, rows))
    corners = (np.arange(rows - 1)[:, None] * columns + np.arange(columns - 1)).reshape(-1, 1)
    faces = np.vstack([np.add(corners, offsets) for offsets in ((0, 1, columns + 1), (0, columns + 1, columns))])
    return trimesh.Trimesh(np.c_[x.ravel(), y.ravel(), top * heights.ravel()], faces, process=False)


def mesh_of(model: mujoco.MjModel, geom: int) -> trimesh.Trimesh:
    """Return any geom but a plane as a mesh in its body's frame."""
    size = model.geom_size[geom]
    asset = model.geom_dataid[geom]
    match _Geom(int(model.geom_type[geom])):
        case _Geom.mjGEOM_MESH | _Geom.mjGEOM_SDF:
            vertices = model.mesh_vert[model.mesh_vertadr[asset] :][: model.mesh_vertnum[asset]]
            faces = model.mesh_face[model.mesh_faceadr[asset] :][: model.mesh_facenum[asset]]
            mesh = trimesh.Trimesh(vertices, faces, process=False)
        case _Geom.mjGEOM_HFIELD:
            mesh = _height_field(model, asset)
        case _Geom.mjGEOM_SPHERE:
            mesh = trimesh.creation.icosphere(2, size[0])
        case _Geom.mjGEOM_ELLIPSOID:
            mesh = trimesh.creation.icosphere(2).apply_scale(size)
        case _Geom.mjGEOM_CAPSULE:
            mesh = trimesh.creation.capsule(2 * size[1], size[0], (12, 12))
        case _Geom.mjGEOM_CYLINDER:
            mesh = trimesh.creation.cylinder(size[0], 2 * size[1])
        case _:
            mesh = trimesh.creation.box(2 * size)
    placement = trimesh.transformations.quaternion_matrix(model.geom_quat[geom])
    placement[:3, 3] = model.geom_pos[geom]
    return mesh.apply_transform(placement)


def _colour(model: mujoco.MjModel, geom: int) -> tuple[int, ...]:
    material = model.geom_matid[geom]
    rgba = model.geom_rgba[geom] if material < 0 else model.mat_rgba[material]
    return tuple(int(40 + 200 * share) for share in rgba[:3].clip(0, 1))  # pure black and white would show no shape


class _Figure:
    """A model's geoms under one node of the page's scene. A ghost has only those that move."""

    def __init__(self, scene: viser.SceneApi, name: str, model: mujoco.MjModel, is_ghost: bool) -> None:
        self._model = model
        self.data = mujoco.MjData(model)
        mujoco.mj_kinematics(model, self.data)
        self.root = scene.add_frame(name, show_axes=False)
        self._bodies: dict[int, viser.FrameHandle] = {}
        parts: dict[tuple[int, tuple[int, ...]], list[trimesh.Trimesh]] = {}
        is_static = model.body_weldid[model.geom_bodyid] == 0
        solid = np.flatnonzero(is_static & (model.geom_contype | model.geom_conaffinity).astype(bool))
        for geom in np.union1d(visible_geoms(model), solid):
            if is_ghost and is_static[geom]:
                continue
            if model.geom_type[geom] == int(_Geom.mjGEOM_PLANE):
                turn = np.zeros(4)
                mujoco.mju_mat2Quat(turn, self.data.geom_xmat[geom])
                scene.add_grid(f"{name}/floor{geom}", 400, 400, position=self.data.geom_xpos[geom], wxyz=turn)
                continue
            colour = _GHOST if is_ghost else _colour(model, geom)
            parts.setdefault((int(model.geom_bodyid[geom]), colour), []).append(mesh_of(model, geom))
        for number, ((body, colour), meshes) in enumerate(parts.items()):
            if body not in self._bodies:
                self._bodies[body] = scene.add_frame(f"{name}/{body}", show_axes=False)
            mesh: Any = trimesh.util.concatenate(meshes)
            scene.add_mesh_simple(
                f"{name}/{body}/{number}",
                mesh.vertices,
                mesh.faces,
                color=colour,  # type: ignore[arg-type]
                opacity=0.3 if is_ghost else None,
                flat_shading=True,
                cast_shadow=not is_ghost,
            )

    def pose(self, qpos: np.ndarray) -> None:
        self.data.qpos = qpos
        mujoco.mj_kinematics(self._model, self.data)
        for body, frame in self._bodies.items():
            frame.position = self.data.xpos[body].copy()
            frame.wxyz = self.data.xquat[body].copy()


class Window:
    """The page's scene, with the switches that every mode has. The world moves, so that the robot stays in view."""

    def __init__(self, server: viser.ViserServer, stage: Stage, about: str, ghost: str | None) -> None:
        self.gui = server.gui
        self._server = server
        self._stage = stage
        self._model = stage.drawn_model
        scene = server.scene
        server.initial_camera.position = np.array([-0.8, -2.0, 1.1]) * (stage.height + 0.2)  # clear of stairs ahead
        server.initial_camera.look_at = (0, 0, 0.7 * stage.height)
        self._world = scene.add_frame("/world", show_axes=False)
        self._robot = _Figure(scene, "/world/robot", self._model, is_ghost=False)
        self._ghost = _Figure(scene, "/world/ghost", self._model, is_ghost=True) if ghost else None
        self._contacts: list[viser.IcosphereHandle] = []
        self._arrow: viser.SceneNodeHandle | None = None
        self.gui.add_html(f'<p style="margin:.4em .8em;font-size:.85em">{html.escape(about)}</p>')
        with self.gui.add_folder("Show", order=1000):
            self._follows = self.gui.add_checkbox("Follow the robot", True)
            self._shows_contacts = self.gui.add_checkbox("Contacts", True)
            self._shows_ghost = self.gui.add_checkbox("Ghost", True, hint=ghost) if ghost else None
            self._base: Any = self.gui.add_text("Base, m", "", disabled=True)
            self._push: Any = self.gui.add_text("Push", "none", disabled=True)

    def show(self, qpos: np.ndarray, ghost: np.ndarray | None, push: tuple[int, np.ndarray, str] | None) -> None:
        """Pose the robot and its ghost, and draw a push as `Footage.push_at` gives it."""
        data = self._robot.data
        with self._server.atomic():
            self._robot.pose(qpos)
            base = data.xpos[self._stage.base]
            self._base.value = ", ".join(f"{value:z.2f}" for value in base)
            if self._follows.value:
                ground = self._stage.ground.height(base) if self._stage.ground else 0.0
                self._world.position = (-base[0], -base[1], -float(ground))
            if self._ghost and self._shows_ghost and ghost is not None:
                self._ghost.root.visible = self._shows_ghost.value
                self._ghost.pose(ghost)
            self._show_contacts()
            self._show_push(push)

    def _show_contacts(self) -> None:
        mujoco.mj_collision(self._model, self._robot.data)
        points = self._robot.data.contact.pos[: _MOST_CONTACTS * self._shows_contacts.value]
        for number in range(len(self._contacts), len(points)):
            name = f"/world/contact{number}"
            self._contacts.append(self._server.scene.add_icosphere(name, 0.025 * self._stage.height, _ORANGE))
        for number, dot in enumerate(self._contacts):
            dot.visible = number < len(points)
            if dot.visible:
                dot.position = points[number].copy()

    def _show_push(self, push: tuple[int, np.ndarray, str] | None) -> None:
        self._push.value = push[2] if push else "none"
        if self._arrow:
            self._arrow.visible = False
        if push:
            body, arrow, _ = push
            tip = self._robot.data.xipos[body]
            width = 0.02 * self._stage.height
            self._arrow = self._server.scene.add_arrows(
                "/world/push",
                np.array([[tip - 1.3 * arrow, tip - 0.3 * arrow]]),
                _RED,
                shaft_radius=width,
                head_radius=3 * width,
                head_length=6 * width,
            )


@contextlib.contextmanager
def serving(port: int) -> Iterator[viser.ViserServer]:
    """Serve on loopback, at `port` or the first free one after it."""
    with contextlib.redirect_stdout(io.StringIO()):  # viser prints a banner of its own
        server = viser.ViserServer(HOST, port, "gkjax", verbose=False)
    server.gui.configure_theme(show_share_button=False, show_logo=False)  # sharing would open a tunnel to the internet
    try:
        yield server
    finally:
        with contextlib.redirect_stdout(io.StringIO()):
            server.stop()


def keep_open(server: viser.ViserServer, seconds: float | None, tick: Callable[[float], None]) -> None:
    """Say where the page is, and call `tick` with the time since its last call, until Ctrl-C or for so many seconds."""
    port = server.get_port()
    tick(0.0)
    with contextlib.suppress(KeyboardInterrupt):
        print(f"The viewer is at http://{HOST}:{port}. Press Ctrl-C to close it.")
        print(f"From another machine, first run: ssh -N -L {port}:{HOST}:{port} THIS_MACHINE", flush=True)
        began = time.monotonic()
        last = began
        while seconds is None or last - began < seconds:
            time.sleep(max(last + _FRAME_S - time.monotonic(), 0))
            now = time.monotonic()
            if server.get_clients():
                tick(now - last)
            last = now
