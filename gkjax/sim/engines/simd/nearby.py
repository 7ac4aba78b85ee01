"""Ground that is not one level plane, as the kernels are given it: the boxes and the patches that are near each robot.

A plane is a very wide box. Any geom that the kernel cannot collide is listed by its bounding box and marked as hollow,
so that a robot which comes near it is looked at by C MuJoCo.
"""

import copy
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

import mujoco
import numpy as np

from gkjax.sim.engines.simd.model import refusal
from gkjax.sim.ground import can_collide, lowest_point
from gkjax.sim.plant import Plant
from gkjax.sim.robot import ancestors

MOST_BOXES = 32
BOX_WIDTH = 16  # its centre, its rotation, its half sizes, and 1 if it is solid
NO_BOX = np.array([0, 0, -1e3, *np.eye(3).ravel(), 0, 0, 0, 0])
PATCH = np.array([(row, column) for row in (-1, 0, 1) for column in (-1, 0, 1)])  # vertices about the nearest one

_Geom = mujoco.mjtGeom
_SLENDER = (int(_Geom.mjGEOM_CAPSULE), int(_Geom.mjGEOM_CYLINDER), int(_Geom.mjGEOM_BOX))
_ROUND = (int(_Geom.mjGEOM_SPHERE), int(_Geom.mjGEOM_CAPSULE))  # on the trunk, such as a chin that meets a high step
_PLANE_HALF = (1e4, 1e4, 0.5)
_LOW_ON_A_LEG = 0.7  # of the base's height over the soles
_FINEST_CELL = 3.0  # radii of a sole; in a finer height field it touches more triangles than the kernel has room for
_CELL = 0.25  # of the robot's reach; the boxes are chosen again when its base enters another cell
_SETTINGS = ("contype", "conaffinity", "condim", "priority", "friction", "solref", "solimp", "margin")
_PAIR_SETTINGS = ("dim", "friction", "solref", "solimp", "margin")


class TerrainParts(NamedTuple):
    """Which geoms the kernel collides on uneven ground.

    Attributes:
        static: Every static geom that the robot can touch.
        solid: Those boxes and planes that it collides. They all have the contact parameters of `geom`.
        geom: One of those, or else the height field.
        field: The height field that it collides with the soles, if any.
        links: For each shin and thigh, and for the trunk, its geoms that it collides with boxes.
        reach: How far from the base any part of the robot can be, in m.
    """

    static: tuple[int, ...]
    solid: tuple[int, ...]
    geom: int
    field: int | None
    links: tuple[tuple[int, ...], ...]
    reach: float


def _behaviour(model: mujoco.MjModel, geom: int) -> object:
    """Return a value that is equal for geoms which behave alike in contact."""
    own = [getattr(model, f"geom_{name}")[geom].tobytes() for name in _SETTINGS]
    for pair in np.flatnonzero((model.pair_geom1 == geom) | (model.pair_geom2 == geom)):
        own.append(bytes(model.pair_geom1[pair] + model.pair_geom2[pair] - geom))
        own += [getattr(model, f"pair_{name}")[pair].tobytes() for name in _PAIR_SETTINGS]
    return tuple(sorted(own[len(_SETTINGS) :])), tuple(own[: len(_SETTINGS)])


def _low_links(plant: Plant, data: mujoco.MjData, ground: int) -> tuple[tuple[int, ...], ...]:
    assert plant.contact_geoms
    model = plant.model
    soles = plant.contact_geoms[0].tolist()
    base = int(model.jnt_bodyid[0])
    bottom = min(lowest_point(model, data, sole) for sole in soles)
    ceiling = bottom + _LOW_ON_A_LEG * (data.xpos[base, 2] - bottom)
    links = []
    for body in sorted({body for sole in soles for body in ancestors(model, model.geom_bodyid[sole])}):
        shapes = _ROUND if body == base else _SLENDER
        geoms = np.flatnonzero((model.geom_bodyid == body) & np.isin(model.geom_type, shapes)).tolist()
        low = [geom for geom in geoms if can_collide(model, geom, ground) and lowest_point(model, data, geom) < ceiling]
        links.append(tuple(geom for geom in low if _behaviour(model, geom) == _behaviour(model, low[0])))
    return tuple(filter(None, links))


def _reach(model: mujoco.MjModel, geom: int) -> float:
    chain = ancestors(model, model.geom_bodyid[geom])[:-1]
    joints = np.isin(model.jnt_bodyid, chain)
    travel = np.abs(model.jnt_range[joints & (model.jnt_type == int(mujoco.mjtJoint.mjJNT_SLIDE))]).max(axis=1).sum()
    offsets = np.vstack([model.body_pos[chain], 2 * model.jnt_pos[joints], model.geom_pos[geom]])
    return float(np.linalg.norm(offsets, axis=1).sum() + travel + model.geom_rbound[geom])


def find_terrain(plant: Plant, static: list[int], own: list[int]) -> TerrainParts:
    """Choose what the kernel collides among the `static` geoms and the robot's `own`."""
    assert plant.contact_geoms
    model = plant.model
    soles = plant.contact_geoms[0]
    if (model.geom_type[soles] != int(_Geom.mjGEOM_SPHERE)).any():
        raise refusal("uneven ground under feet that are not spheres")
    data = mujoco.MjData(model)
    data.qpos = model.qpos0 if plant.usual_qpos is None else plant.usual_qpos
    mujoco.mj_kinematics(model, data)

    def is_coarse_field(geom: int) -> bool:
        if model.geom_type[geom] != int(_Geom.mjGEOM_HFIELD) or data.geom_xmat[geom, 8] < 1 - 1e-9:
            return False
        field = model.hfield(model.geom_dataid[geom])
        cells = np.array(field.data.shape[::-1]) - 1
        return bool(
            cells.min() > 1 and (2 * field.size[:2] / cells).min() >= _FINEST_CELL * model.geom_size[soles].max()
        )

    boxes = [geom for geom in static if model.geom_type[geom] in (int(_Geom.mjGEOM_PLANE), int(_Geom.mjGEOM_BOX))]
    fields = list(filter(is_coarse_field, static))
    behaviours = {geom: _behaviour(model, geom) for geom in boxes + fields if geom in plant.contact_geoms[1]}
    if not behaviours:
        raise refusal("ground with no plane, box or coarse height field")
    ((commonest, _),) = Counter(behaviours.values()).most_common(1)
    alike = [geom for geom, behaviour in behaviours.items() if behaviour == commonest]
    return TerrainParts(
        static=tuple(static),
        solid=tuple(geom for geom in alike if geom in boxes),
        geom=alike[0],
        field=next((geom for geom in alike if geom in fields), None),
        links=_low_links(plant, data, alike[0]),
        reach=max(_reach(model, geom) for geom in own if any(can_collide(model, geom, other) for other in static)),
    )


class Nearby:
    """Keeps the arrays `boxes`, `place` and `patches` that the kernels read. One thread may use it.

    Positions in them count from the middle of the cell that the base is in, so that float32 is enough anywhere.

    Attributes:
        arrays: `place` holds the base's x and y, the number of boxes, and 1 if a sole is near the height field.
        beyond: For each lane, whether these arrays cannot hold its ground, so that only C MuJoCo can step it.
        soles: For each lane, the position of each sole from the base. The watch's kernel writes it.
    """

    def __init__(self, plant: Plant, parts: TerrainParts, lanes: int) -> None:
        assert plant.contact_geoms
        count = len(plant.contact_geoms[0])
        self._plant = plant
        self._parts = parts
        self._cell_m = _CELL * parts.reach
        self._fields: Mapping[str, np.ndarray] = {}
        self.model = copy.copy(plant.model) if plant.ground_fields else plant.model
        self._cells = np.full((lanes, 3), np.nan)
        self._unlike = np.zeros(lanes, bool)
        self.beyond = np.zeros(lanes, bool)
        self.soles = np.zeros((lanes, 3 * count), np.float32)
        self.arrays = {
            "boxes": np.zeros((lanes, MOST_BOXES * BOX_WIDTH), np.float32),
            "place": np.zeros((lanes, 4), np.float32),
            "patches": np.zeros((lanes, count * len(PATCH) * 3), np.float32),
        }
        self.load({})

    def enter(self, lane: int) -> None:
        """Give `model` the ground of a lane."""
        for name, values in self._fields.items():
            getattr(self.model, name)[:] = values[lane]

    def load(self, fields: Mapping[str, np.ndarray]) -> None:
        """Take on the model fields of a new chunk."""
        parts = self._parts
        model = self.model
        lanes = len(self._cells)
        self._fields = {name: fields[name] for name in self._plant.ground_fields if name in fields}
        self._cells[:] = np.nan
        self._unlike[:] = False
        collided = [*parts.solid, *([] if parts.field is None else [parts.field])]
        for name in {f"geom_{setting}" for setting in _SETTINGS} & fields.keys():
            self._unlike |= (fields[name][:, collided] != fields[name][:, [parts.geom]]).reshape(lanes, -1).any(axis=1)

        static = list(parts.static)
        is_plane = model.geom_type[static] == int(_Geom.mjGEOM_PLANE)
        data = mujoco.MjData(model)
        tables = []
        poses = []
        for lane in range(lanes if self._fields else 1):
            self.enter(lane)
            mujoco.mj_kinematics(model, data)
            bounds = np.where(is_plane[:, None], (0, 0, -_PLANE_HALF[2], *_PLANE_HALF), model.geom_aabb[static])
            if parts.field is not None:
                asset = model.geom_dataid[parts.field]
                _, _, top, base = model.hfield_size[asset]
                bounds[static.index(parts.field), [2, 5]] = ((top - base) / 2, (top + base) / 2)
                poses.append([*data.geom_xpos[parts.field], *data.geom_xmat[parts.field, [0, 3]], asset])
            rotation = data.geom_xmat[static]
            centres = data.geom_xpos[static] + np.einsum("gij,gj->gi", rotation.reshape(-1, 3, 3), bounds[:, :3])
            tables.append(np.c_[centres, rotation, bounds[:, 3:], np.isin(static, parts.solid)])
        self._boxes = np.broadcast_to(tables, (lanes, *tables[0].shape))
        self._field_poses = np.broadcast_to(poses or np.zeros((1, 6)), (lanes, 6))

    def _choose_boxes(self, lanes: np.ndarray) -> None:
        middle = self._cells[lanes] * self._cell_m
        boxes = self._boxes[lanes]
        local = np.einsum(
            "lgij,lgi->lgj", boxes[..., 3:12].reshape(len(lanes), -1, 3, 3), middle[:, None] - boxes[..., :3]
        )
        distance = np.linalg.norm(np.maximum(np.abs(local) - boxes[..., 12:15], 0), axis=-1)
        is_near = distance < self._parts.reach + self._cell_m
        order = np.argsort(~is_near, axis=1, kind="stable")[:, :MOST_BOXES]
        chosen = np.take_along_axis(boxes, order[..., None], axis=1)
        chosen[..., :2] -= middle[:, None, :2]
        rows = np.tile(NO_BOX, (len(lanes), MOST_BOXES, 1))
        rows[:, : order.shape[1]] = np.where(np.take_along_axis(is_near, order, axis=1)[..., None], chosen, NO_BOX)
        self.arrays["boxes"][lanes] = rows.reshape(len(lanes), -1)
        self.arrays["place"][lanes, 2] = np.minimum(is_near.sum(axis=1), MOST_BOXES)
        self.beyond[lanes] = self._unlike[lanes] | (is_near.sum(axis=1) > MOST_BOXES)
        if self._parts.field is not None:
            self.arrays["place"][lanes, 3] = is_near[:, self._parts.static.index(self._parts.field)]

    def move(self, lanes: np.ndarray, qpos: np.ndarray) -> None:
        """Bring `boxes` and `place` up to date for these lanes' rows of `qpos`."""
        position = np.nan_to_num(qpos[lanes, :3].astype(float), posinf=0, neginf=0)
        cells = np.round(position / self._cell_m)
        moved = lanes[(cells != self._cells[lanes]).any(axis=1)]
        self._cells[lanes] = cells
        if len(moved):
            self._choose_boxes(moved)
            self.arrays["patches"][moved] = NO_BOX[2]
        self.arrays["place"][lanes, :2] = position[:, :2] - cells[:, :2] * self._cell_m

    def lay_patches(self, lanes: np.ndarray, qpos: np.ndarray) -> None:
        """Put into `patches` the height field's vertices around each sole. `move` must come first."""
        lanes = lanes[self.arrays["place"][lanes, 3] > 0]
        if not len(lanes):
            return
        model = self.model
        pose = self._field_poses[lanes]
        asset = pose[:, 5].astype(int)
        origin = (pose[:, 0] + 1j * pose[:, 1])[:, None]  # places on the level are complex numbers here
        turn = (pose[:, 3] + 1j * pose[:, 4])[:, None]
        half_x, half_y, top, _ = model.hfield_size[asset].T[..., None]
        columns = model.hfield_ncol[asset][:, None]
        rows = model.hfield_nrow[asset][:, None]
        soles = self.soles[lanes].reshape(len(lanes), -1, 3) + qpos[lanes, None, :3]
        local = (soles[..., 0] + 1j * soles[..., 1] - origin) / turn

        def around(place: np.ndarray, half: np.ndarray, count: np.ndarray, offsets: np.ndarray) -> np.ndarray:
            nearest = np.clip(np.round((place / half + 1) * (count - 1) / 2), 1, count - 2).astype(int)
            return (nearest[..., None] + offsets).reshape(len(lanes), -1)

        row = around(local.imag, half_y, rows, PATCH[:, 0])
        column = around(local.real, half_x, columns, PATCH[:, 1])
        height = pose[:, 2:3] + top * model.hfield_data[model.hfield_adr[asset][:, None] + row * columns + column]
        level = origin + turn * (half_x * (2 * column / (columns - 1) - 1) + 1j * half_y * (2 * row / (rows - 1) - 1))
        level -= (self._cells[lanes, :1] + 1j * self._cells[lanes, 1:2]) * self._cell_m
        self.arrays["patches"][lanes] = np.dstack([level.real, level.imag, height]).reshape(len(lanes), -1)
