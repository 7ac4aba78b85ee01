"""Generated terrain: stairs, a ramp, rough ground or blocks, laid across a robot's way and scaled to its legs.

One model holds all the kinds, parked under the floor. A trial raises the one that it needs by setting the positions of
some geoms, so a sweep over kinds and heights compiles once. MuJoCo's collision bounds stay true because the model is
compiled with everything at its highest.
"""

import dataclasses
import functools
import hashlib
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from gkjax.core import Array, rotations
from gkjax.sim.obstacles import CONTACT_SETTINGS, bare_scene, obstacle_geoms
from gkjax.sim.robot import Robot, find_robot
from gkjax.sim.surface import HeightField

STEPS = 6  # risers in a flight of stairs. Every kind is as long as so many treads.
STEEPEST_DEG = 45.0
FIELDS = frozenset({"body_pos", "body_quat", "geom_pos", "geom_dataid"})  # what a trial sets

_USUAL_TREAD_M = 0.3
_TILES = (4, 12)  # along the way and across it
_BUMPS = (19, 121)  # likewise
_BUMP_SCALES = 1.15 ** -np.arange(28.0)  # of the legs; MuJoCo cannot scale a height field for each trial
_HALF_WIDTH = 20  # treads
_LANDING_M = 500.0
_PARKED_M = -1000.0
_PREFIX = "gkjax_"
_PARTS = ("stairs", "ramp", "blocks", "bumps")


class Course(NamedTuple):
    """One trial's terrain. At most one kind is not zero."""

    rise: Array = 0.0  # m for each step, negative for stairs down
    gradient: Array = 0.0  # of the ramp, negative for one that leads down
    blocks: Array = np.zeros(_TILES)  # m, the height of each
    bump_scale: Array = 0.0  # m, the full height of the rough ground's height field
    bump_sunk: Array = 0.0  # m by which that lies under the floor
    bump_shift: Array = 0.0  # m to the left


@functools.cache
def _bumps() -> np.ndarray:
    """Return the one pattern of rough ground, from 0 to 1, with a row for each y. Its border is on the floor."""
    pattern = np.pad(np.random.default_rng(0).uniform(size=np.array(_BUMPS[::-1]) - 2), 1)
    return np.asarray(pattern / pattern.max(), np.float32)


@dataclass(frozen=True)
class Track:
    """Where a robot's courses lie. They lead along the scene's x.

    Attributes:
        leg: The robot's standing height in m, which is the highest that a step, a block or a bump can be.
        tread: The depth of a step in m.
        begin: The x at which the terrain begins.
        centre: The y of its middle.
        level: The floor's height.
        finish: The x at which the robot's base is across, with all its feet.
    """

    leg: float
    tread: float
    begin: float
    centre: float
    level: float
    finish: float

    @classmethod
    def of(cls, robot: Robot) -> "Track":
        """Return the track of a robot. Its treads are a building's, unless the robot is too small or large."""
        leg = robot.standing_height
        tread = float(np.clip(_USUAL_TREAD_M, 0.4 * leg, 1.2 * leg))
        x, y, _ = robot.start_position.tolist()
        begin = x + robot.reach + leg + tread
        return cls(leg, tread, begin, y, robot.start_ground_height, begin + STEPS * tread + robot.reach)

    @property
    def length(self) -> float:
        """The length of the terrain in m."""
        return STEPS * self.tread

    @property
    def tile(self) -> float:
        """The side of a block in m."""
        return self.length / _TILES[0]

    @property
    def half_width(self) -> float:
        """How far to each side of the middle every kind of terrain reaches, in m."""
        return self.tile * _TILES[1] / 2

    def with_blocks(self, height: float, rng: np.random.Generator) -> Course:
        """Return blocks of random heights up to `height`."""
        return Course(blocks=rng.uniform(0, height, _TILES))

    def with_bumps(self, height: float, rng: np.random.Generator) -> Course:
        """Return rough ground whose highest bump is `height` over the floor."""
        scale = min(scale for scale in (self.leg * _BUMP_SCALES).tolist() if scale >= height)
        shift = rng.uniform(-1, 1) * (_HALF_WIDTH * self.tread - self.half_width)
        return Course(bump_scale=scale, bump_sunk=scale - height, bump_shift=shift) if height else Course()

    def climb(self, course: Course) -> Array:
        """Return by how much the ground beyond the terrain is higher than that before it."""
        return course.rise * STEPS + course.gradient * self.length

    def start_height(self, course: Course) -> float:
        """Return how far over the floor the robot starts."""
        return max(-float(self.climb(course)), 0.0)


class CourseGround(NamedTuple):
    """The `Ground` of one trial. The course's arrays may be JAX's."""

    track: Track
    course: Course

    @property
    def is_level(self) -> bool:
        """False, since a compiled program cannot know."""
        return False

    def height(self, position: Array) -> Array:
        """Return the ground's height under positions `(..., 2 or 3)`."""
        xp = position.__array_namespace__()
        track, course = self
        along = position[..., 0] - track.begin
        across = position[..., 1] - track.centre
        steps = xp.clip(xp.floor(along / track.tread) + 1, 0, STEPS)
        profile = course.rise * steps + course.gradient * xp.clip(along, 0, track.length)
        profile = profile + xp.maximum(-track.climb(course), 0)
        profile = xp.where(xp.abs(across) <= _HALF_WIDTH * track.tread, profile, 0)

        tile = xp.floor(xp.stack([along, across + track.half_width], axis=-1) / track.tile).astype(int)
        on_a_tile = xp.clip(tile, 0, np.array(_TILES) - 1)
        block = xp.where((tile == on_a_tile).all(axis=-1), course.blocks[on_a_tile[..., 0], on_a_tile[..., 1]], 0)

        half = np.array([track.length / 2, _HALF_WIDTH * track.tread])
        pattern = HeightField(np.array([half[0], 0, 0]), np.eye(2), half, _bumps())
        bump = pattern.heights(xp.stack([along, across - course.bump_shift], axis=-1))[..., 0]
        bump = xp.maximum(xp.maximum(bump, 0) * course.bump_scale - course.bump_sunk, 0)
        return track.level + profile + block + bump


def _add_terrain(spec: mujoco.MjSpec, track: Track, floor: mujoco.MjsGeom) -> None:
    """Add a static body for each kind. Each geom touches the robot as the floor does, through its pairs too."""
    settings = {key: getattr(floor, key) for key in CONTACT_SETTINGS}
    pairs = [pair for pair in spec.pairs if floor.name and floor.name in (pair.geomname1, pair.geomname2)]
    place = (track.begin, track.centre, _PARKED_M)
    bodies = {part: spec.worldbody.add_body(name=_PREFIX + part, pos=place) for part in _PARTS}

    def add(part: str, shade: int, **shape: Any) -> None:
        name = f"{_PREFIX}{part}_{len(bodies[part].geoms)}"
        grey = 0.55 + 0.1 * (shade % 2)
        bodies[part].add_geom(name=name, mass=0, group=0, rgba=(grey, grey, grey, 1), **settings, **shape)
        for pair in pairs:
            other = pair.geomname2 if pair.geomname1 == floor.name else pair.geomname1
            own = {key: getattr(pair, key) for key in ("condim", "friction", "solref", "solimp", "margin", "gap")}
            spec.add_pair(geomname1=name, geomname2=other, **own)

    def add_box(part: str, shade: int, start: float, end: float, y: float, half_width: float, depth: float) -> None:
        size = ((end - start) / 2, half_width, depth / 2)
        add(part, shade, type=mujoco.mjtGeom.mjGEOM_BOX, size=size, pos=((start + end) / 2, y, -depth / 2))

    wide = _HALF_WIDTH * track.tread
    deep = 1.1 * max(STEPS * track.leg, track.length)
    edges = [-_LANDING_M, *(step * track.tread for step in range(STEPS + 1)), _LANDING_M]
    for step, (start, end) in enumerate(itertools.pairwise(edges)):
        add_box("stairs", step, start, end, 0, wide, deep)
    add_box("ramp", 0, -1.5 * track.length, 0, 0, wide, track.tread)
    for row, column in np.ndindex(_TILES):
        y = (column + 0.5) * track.tile - track.half_width
        add_box("blocks", row + column, row * track.tile, (row + 1) * track.tile, y, track.tile / 2, 1.1 * track.leg)
    for number, scale in enumerate(_BUMP_SCALES):
        size = (track.length / 2, wide, scale * track.leg, track.tread)
        grid = {"nrow": _BUMPS[1], "ncol": _BUMPS[0], "userdata": _bumps().ravel()}
        spec.add_hfield(name=f"{_PREFIX}bumps_{number}", size=size, **grid)
    add("bumps", 0, type=mujoco.mjtGeom.mjGEOM_HFIELD, hfieldname=f"{_PREFIX}bumps_0", pos=(track.length / 2, 0, 0))


def on_track(robot: Robot, track: Track) -> Robot:
    """Return the robot in a scene that holds the parked terrain, and none of its own scene's obstacles."""

    def found_in(scene: Any) -> Robot:
        keyframe = None if robot.keyframe is None else scene.model.key(robot.keyframe).name
        wheels = np.array(robot.joint_names)[robot.wheels].tolist()
        return find_robot(scene, robot.joint_names, robot.start[robot.qpos_index].tolist(), keyframe, wheels)

    bare = found_in(bare_scene(robot)) if obstacle_geoms(robot) else robot
    spec = bare.scene.spec.copy()
    spec.compile()  # which puts its geoms in the order of their ids
    spec.stat.extent = bare.scene.model.stat.extent  # or the camera would be set up for a scene of a kilometre
    _add_terrain(spec, track, spec.geoms[bare.floor[0]])
    model = spec.copy().compile()
    digest = hashlib.sha256(f"track {bare.scene.digest}".encode()).hexdigest()
    scene = dataclasses.replace(bare.scene, spec=spec, model=model, digest=digest)
    floor = np.append(bare.floor, np.arange(bare.scene.model.ngeom, model.ngeom))
    return dataclasses.replace(bare, scene=scene, floor=floor, start=robot.start)


def lay(model: mujoco.MjModel, track: Track, course: Course, edit: Callable[[str], np.ndarray]) -> None:
    """Raise a course in a model that `on_track` made. `edit` returns a field of the model, to be changed in place."""
    stairs, ramp, blocks, bumps = (model.body(_PREFIX + part) for part in _PARTS)
    places = edit("body_pos")

    def raise_boxes(body: Any, tops: np.ndarray) -> None:
        """A box that is not higher than the floor stays well under it, or a foot would have two contacts there."""
        places[body.id, 2] = track.level + tops.max()
        lowered = np.where(tops > 1e-9, tops, -track.leg) - tops.max()
        edit("geom_pos")[body.geomadr[0] :][: len(tops), 2] += lowered

    before = track.start_height(course)
    beyond = before + track.climb(course)
    if course.rise:
        raise_boxes(stairs, before + course.rise * np.minimum(np.arange(STEPS + 2), STEPS))
    if course.gradient:
        raise_boxes(stairs, np.array([before, *[0] * STEPS, beyond]))
        is_up = course.gradient > 0
        places[ramp.id] = (track.begin + is_up * track.length, track.centre, track.level + max(before, beyond))
        pitch = rotations.from_axis_angle(np.array([0.0, 1, 0]), -math.atan(abs(course.gradient)))
        edit("body_quat")[ramp.id] = rotations.compose(rotations.from_yaw(np.float64(0 if is_up else np.pi)), pitch)
    if course.blocks.any():
        raise_boxes(blocks, course.blocks.ravel())
    if course.bump_scale:
        places[bumps.id, 1:] = (track.centre + course.bump_shift, track.level - course.bump_sunk)
        edit("geom_dataid")[bumps.geomadr[0]] += np.abs(track.leg * _BUMP_SCALES - course.bump_scale).argmin()
