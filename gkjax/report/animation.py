"""The robot as an SVG that moves by itself, so that a report needs neither OpenGL nor a script.

The camera is orthographic and follows the base. Each link is drawn as the outline of its convex hull, with a fixed
number of corners, so that the browser can blend one frame into the next.
"""

import functools
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import mujoco
import numpy as np

from gkjax.core import rotations
from gkjax.sim.footage import Footage, visible_geoms

_WIDTH = 480
_HEIGHT = 360
_FPS = 16
_HOLD_S = 1.0  # on the last frame, before it starts again
_FRAMES_IN_ORDER = 8  # the links are sorted by depth once for so many frames
_STILLS = 4
_MOST_SHAPES = 64
_MESH_SAMPLE = 4000
_ELEVATION = np.radians(16)
_AZIMUTH = np.radians(24)  # from the robot's right side toward its front, or toward its back where it climbs
_PROFILES = 7  # of the ground, side by side
_PROFILE_POINTS = 900
_INK = "#0f172a"
_FILLS = ("#93c5fd", "#e2e8f0", "#3b82f6")  # left, middle and right

_Geom = mujoco.mjtGeom
_CORNERS = np.linspace(0, 2 * np.pi, 12, endpoint=False) + 0.1
_OUTWARD = np.c_[np.cos(_CORNERS), np.sin(_CORNERS)]
_GRID = np.array([point for point in itertools.product((-2, -1, 0, 1, 2), repeat=3) if any(point)], float)
_AROUND = _GRID / np.linalg.norm(_GRID, axis=1, keepdims=True)


class _Shape(NamedTuple):
    """Points on the hull of a link, or of one of its geoms, in the link's frame."""

    body: int
    points: np.ndarray


def _hull_points(model: mujoco.MjModel, geom: int) -> np.ndarray:
    """Return a geom's furthest point in each of many directions, in its body's frame."""
    size = model.geom_size[geom]
    ends = np.sign(_AROUND) * (0, 0, size[1])
    match _Geom(int(model.geom_type[geom])):
        case _Geom.mjGEOM_MESH | _Geom.mjGEOM_SDF:
            mesh = model.geom_dataid[geom]
            first = model.mesh_vertadr[mesh]
            count = model.mesh_vertnum[mesh]
            points = model.mesh_vert[first : first + count : count // _MESH_SAMPLE + 1]
        case _Geom.mjGEOM_SPHERE:
            points = _AROUND * size[0]
        case _Geom.mjGEOM_CAPSULE:
            points = _AROUND * size[0] + ends
        case _Geom.mjGEOM_CYLINDER:
            level = _AROUND * (1, 1, 0)
            points = size[0] * level / np.maximum(np.linalg.norm(level, axis=1, keepdims=True), 1e-9) + ends
        case _Geom.mjGEOM_ELLIPSOID:
            points = _AROUND * size
        case _:
            points = np.sign(_AROUND) * size
    points = rotations.rotate(model.geom_quat[geom], np.asarray(points, float)) + model.geom_pos[geom]
    return points[np.unique(np.argmax(points @ _AROUND.T, axis=0))]


def _shapes(footage: Footage) -> list[_Shape]:
    """Return what is to be drawn. Where there are very many geoms, those of one link become one shape."""
    model = footage.model
    geoms = visible_geoms(model)
    geoms = geoms[~np.isin(model.geom_type[geoms], (int(_Geom.mjGEOM_PLANE), int(_Geom.mjGEOM_HFIELD)))]
    if footage.stage.ground is not None:  # the ground is drawn apart
        geoms = geoms[model.body_weldid[model.geom_bodyid[geoms]] > 0]
    groups: dict[tuple[int, ...], list[np.ndarray]] = {}
    distinct = {(model.geom_bodyid[geom], model.geom_dataid[geom], *model.geom_pos[geom]): geom for geom in geoms}
    for geom in distinct.values():
        key = (int(model.geom_bodyid[geom]), geom if len(distinct) <= _MOST_SHAPES else 0)
        groups.setdefault(key, []).append(_hull_points(model, geom))
    shapes = [_Shape(body, np.vstack(points)) for (body, _), points in groups.items()]
    return shapes + list(_bones(model, shapes))


def _bones(model: mujoco.MjModel, shapes: Sequence[_Shape]) -> Iterator[_Shape]:
    """Yield a thin rod wherever a link's geoms do not reach the next joint, as in a model made for collisions only."""
    for child in np.flatnonzero((model.body_parentid[model.body_parentid] > 0) & (model.body_jntnum > 0)):
        body = int(model.body_parentid[child])
        end = model.body_pos[child]
        length = np.linalg.norm(end)
        points = np.vstack([np.zeros(3), *(shape.points for shape in shapes if shape.body == body)])
        if np.linalg.norm(end - end.clip(points.min(axis=0), points.max(axis=0))) > 0.1 * length:
            yield _Shape(body, np.vstack([0.05 * length * _AROUND + tip for tip in (0, end)]))


def _poses(model: mujoco.MjModel, qpos: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the position `(frames, bodies, 3)` and the rotation `(frames, bodies, 3, 3)` of every body."""
    data = mujoco.MjData(model)
    positions = []
    turns = []
    for row in qpos:
        data.qpos = row
        mujoco.mj_kinematics(model, data)
        positions.append(data.xpos.copy())
        turns.append(data.xmat.reshape(-1, 3, 3).copy())
    return np.array(positions), np.array(turns)


def _smoothed(values: np.ndarray) -> np.ndarray:
    padded = np.pad(values, ((_FPS // 2, _FPS // 2), (0, 0)), "reflect", reflect_type="odd")
    return np.asarray(np.lib.stride_tricks.sliding_window_view(padded, _FPS + 1, axis=0).mean(axis=-1))


def _path(points: np.ndarray) -> str:
    """Return a line through points as SVG path data, in half pixels and with each point counted from the last."""
    whole = np.round(2 * points).astype(int)
    steps = np.diff(whole, axis=0).ravel().tolist()
    return f"M{whole[0, 0]} {whole[0, 1]}l" + " ".join(map(str, steps)).replace(" -", "-")


def _without_straight_runs(points: np.ndarray) -> np.ndarray:
    bends = np.abs(np.diff(points, 2, axis=0)).max(axis=1) > 1e-3
    return points[np.r_[True, bends, True]]


class Drawing:
    """A stretch of footage as the camera sees it. All that it writes is numbers and gkjax's own words."""

    def __init__(self, footage: Footage, start_s: float, end_s: float) -> None:
        self._footage = footage
        has_plane = (footage.model.geom_type == int(_Geom.mjGEOM_PLANE)).any()
        self._has_floor = footage.stage.ground is not None or has_plane
        self._times = np.linspace(start_s, end_s, max(round((end_s - start_s) * _FPS) + 1, 2))
        self._rows = footage.rows_at(self._times)
        positions, turns = _poses(footage.model, footage.qpos[self._rows])
        self._positions = positions
        base = footage.stage.base
        self._heading = float(np.arctan2(turns[0, base, 1, 0], turns[0, base, 0, 0])) if footage.stage.ground else 0.0

        shapes = _shapes(footage)
        (standing,), (upright,) = _poses(footage.model, footage.model.qpos0[None])
        at_rest = [standing[body] + points @ upright[body].T for body, points in shapes]
        size = max(np.ptp(np.vstack(at_rest), axis=0) * (0.75, 0.75, 1))
        self._size_m = float(size)
        heights = self._ground_height(positions[:, base] + 0.5 * size * rotations.turn(np.eye(3)[0], self._heading))
        self._axes = self._camera_axes(climbs=heights.max() > heights[0] + 0.01 * size) * 0.6 * _HEIGHT / size
        sideways = np.array([points[:, 1].mean() for points in at_rest]) - standing[base, 1]
        self._fills = [_FILLS[1 - int(np.sign(offset)) * (abs(offset) > 0.02 * size)] for offset in sideways]

        target = _smoothed(positions[:, base])
        target[:, 2] = _smoothed(self._ground_height(positions[:, base])[:, None])[:, 0] + 0.42 * size
        if not self._has_floor:
            target[:, 2] = np.vstack(at_rest)[:, 2].mean()
        self._target = target
        seen = [
            (positions[:, body, None] + points @ turns[:, body].swapaxes(1, 2) - target[:, None]) @ self._axes.T
            for body, points in shapes
        ]
        self._depths = np.array([points[..., 2].mean(axis=1) for points in seen]).T
        self._outlines = [
            np.take_along_axis(points[..., :2], np.argmax(points[..., :2] @ _OUTWARD.T, axis=1)[..., None], axis=1)
            for points in seen
        ]

    def _camera_axes(self, climbs: bool) -> np.ndarray:
        """Return the screen's right, the screen's down, and the way toward the camera, in the world's axes."""
        angle = self._heading + (-_AZIMUTH if climbs else _AZIMUTH)
        right = np.array([np.cos(angle), np.sin(angle), 0])
        level = np.array([np.sin(angle), -np.cos(angle), 0])
        toward = np.cos(_ELEVATION) * level + (0, 0, np.sin(_ELEVATION))
        return np.array([right, np.cross(right, toward), toward])

    def _ground_height(self, positions: np.ndarray) -> np.ndarray:
        ground = self._footage.stage.ground
        return np.broadcast_to(0.0 if ground is None else ground.height(positions), positions.shape[:-1])

    @functools.cached_property
    def _ground(self) -> str:
        """A strip of ground around the path, as profiles side by side and lines across them every 0.5 m."""
        if not self._has_floor:
            return ""
        path = rotations.turn(self._target - self._target[0], -self._heading)
        reach = 1.4 * self._size_m
        along = np.linspace(path[:, 0].min() - reach, path[:, 0].max() + reach, _PROFILE_POINTS)
        across = np.linspace(path[:, 1].max() + 0.45 * self._size_m, path[:, 1].min() - 0.45 * self._size_m, _PROFILES)
        rising = np.argsort(path[:, 0])
        above = np.interp(along, path[rising, 0], path[rising, 2]) + 0.5 * self._size_m
        grid = np.stack(np.broadcast_arrays(along, across[:, None], above), axis=-1)
        world = rotations.turn(grid, self._heading) + self._target[0]
        world[..., 2] = self._ground_height(world)
        profiles = ((world - self._target[0]) @ self._axes.T)[..., :2]
        marks = np.flatnonzero(np.diff(np.floor(along / 0.5)))
        parts = []
        for far, near in itertools.pairwise(profiles):
            edge = _without_straight_runs(near)
            band = np.vstack([_without_straight_runs(far), edge[::-1]])
            side = np.vstack([edge, edge[[-1, 0]] + (0, 2 * _HEIGHT)])
            lines = "".join(_path(np.array([far[mark], near[mark]])) for mark in marks)
            parts.append(f'<path d="{_path(band)}z{lines}"/><path d="{_path(side)}z" stroke="none"/>')
        parts.append(f'<path d="{_path(side)}z" fill="#cfd8e3"/>')
        return f'<g fill="#e8edf3" stroke="#b4c0cf" stroke-width="1.4">{"".join(parts)}</g>'

    def _shift(self, frame: int) -> str:
        """Return by how much the ground has moved across the screen."""
        x, y, _ = np.round(2 * self._axes @ (self._target[0] - self._target[frame])).astype(int)
        return f"{x} {y}"

    def _arrow(self, frame: int) -> str:
        """Return the arrow of a push that is acting, with its tip on the body."""
        push = self._footage.push_at(int(self._rows[frame]))
        if push is None or self._times[frame] > self._footage.time[-1] + 1e-6:
            return "M0 0"
        body, arrow, _ = push
        tip = (self._axes @ (self._positions[frame, body] - self._target[frame]))[:2]
        shaft = (self._axes @ arrow)[:2]
        ahead = 12 * shaft / max(np.linalg.norm(shaft), 1e-9)
        beside = 0.6 * ahead[::-1] * (1, -1)
        return _path(np.array([tip - shaft, tip, tip - ahead + beside, tip, tip - ahead - beside]))

    def _still(self, frame: int) -> str:
        links = (
            f'<path d="{_path(self._outlines[shape][frame])}z" fill="{self._fills[shape]}"/>'
            for shape in np.argsort(self._depths[frame])
        )
        ground = f'<g transform="translate({self._shift(frame)})">{self._ground}</g>'
        arrow = f'<path d="{self._arrow(frame)}" {_ARROW_STYLE}/>'
        return _scene(ground, "".join(links), arrow) + _label(f"{self._times[frame]:.1f} s")

    def stills(self) -> str:
        """Return a row of stills, from the first frame to the last."""
        last = np.flatnonzero(self._rows == self._rows[-1])[0]
        panels = [
            f'<svg x="{place * (_WIDTH + 8)}" width="{_WIDTH}" height="{_HEIGHT}">{self._still(frame)}</svg>'
            for place, frame in enumerate(np.linspace(0, last, _STILLS).round().astype(int))
        ]
        return _file(_STILLS * (_WIDTH + 8) - 8, "".join(panels))

    def moving(self) -> str:
        """Return the animation, which repeats for ever."""
        last = len(self._times) - 1
        runs = [range(first, min(first + _FRAMES_IN_ORDER, last) + 1) for first in range(0, last, _FRAMES_IN_ORDER)]
        orders = [np.argsort(self._depths[list(run)].mean(axis=0)) for run in runs]
        frames = list(itertools.chain.from_iterable(runs))
        links = []
        for slot in range(len(self._outlines)):
            shapes = [order[slot] for order in orders]
            outlines = [_path(self._outlines[shape][frame]) + "z" for shape, run in zip(shapes, runs) for frame in run]
            fills = [self._fills[shape] for shape in shapes]
            changes = self._animate("d", frames, outlines) + self._animate(
                "fill", [run[0] for run in runs], fills, False
            )
            links.append(f'<path d="{outlines[0]}" fill="{fills[0]}">{changes}</path>')
        every = range(last + 1)
        slide = self._animate("transform", every, map(self._shift, every))
        slide = slide.replace("<animate ", '<animateTransform type="translate" ')
        arrow = f'<path d="M0 0" {_ARROW_STYLE}>{self._animate("d", every, map(self._arrow, every), False)}</path>'
        clock = self._animate("width", [0, last], ["0", str(_WIDTH)])
        bar = f'<rect y="{_HEIGHT - 4}" width="0" height="4" fill="#2563eb">{clock}</rect>'
        label = _label(f"{self._times[0]:.1f} to {self._times[-1]:.1f} s")
        return _file(_WIDTH, _scene(f"<g>{slide}{self._ground}</g>", "".join(links), arrow) + bar + label)

    def _animate(self, attribute: str, frames: Sequence[int], values: Iterable[str], blend: bool = True) -> str:
        """Return the element that gives an attribute these values at these frames, and then holds the last."""
        seconds = self._times[-1] - self._times[0] + _HOLD_S
        shares = [f"{share:.3f}".lstrip("0") for share in (self._times[list(frames)] - self._times[0]) / seconds]
        listed = list(values)
        return (
            f'<animate attributeName="{attribute}" dur="{seconds:.3f}s" repeatCount="indefinite" '
            f'calcMode="{"linear" if blend else "discrete"}" keyTimes="{";".join(shares)};1" '
            f'values="{";".join([*listed, listed[-1]])}"/>'
        )


_ARROW_STYLE = 'fill="none" stroke="#dc2626" stroke-width="8" stroke-linecap="round"'


def _scene(ground: str, links: str, arrow: str) -> str:
    return (
        f'<rect width="{_WIDTH}" height="{_HEIGHT}" fill="#f8fafc"/>'
        f'<g transform="translate({_WIDTH // 2} {_HEIGHT // 2}) scale(.5)" stroke-linejoin="round">'
        f'{ground}<g stroke="{_INK}" stroke-width="2">{links}</g>{arrow}</g>'
    )


def _label(text: str) -> str:
    return f'<text x="12" y="28" font-family="sans-serif" font-size="18" fill="#475569">{text}</text>'


def _file(width: int, content: str) -> str:
    return f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {_HEIGHT}">{content}</svg>'
