"""Which element of the source model is which of the target: by name without prefixes, else by structure."""

from dataclasses import dataclass

import numpy as np

from gkjax.core import names
from gkjax.sim.robot import Robot, collides


@dataclass(frozen=True, eq=False)
class Matching:
    """Each map takes a target's id to the source's."""

    target: Robot
    source: Robot
    joints: dict[int, int]
    bodies: dict[int, int]
    geoms: dict[int, int]  # the same geom
    surfaces: dict[int, int]  # those, and soles or floors that only play the same part
    pairs: dict[int, int]


def _by_name(target: Robot, source: Robot, kind: str, own: np.ndarray, theirs: np.ndarray) -> dict[int, int]:
    here, there = target.scene.names(kind), source.scene.names(kind)
    found = {int(i): names.find(here[i], there) for i in own if here[i]}
    return {i: j for i, j in found.items() if j is not None and j in theirs}


def _hinges(robot: Robot) -> np.ndarray:
    bodies = robot.scene.model.jnt_bodyid
    return np.flatnonzero(np.isin(bodies, robot.bodies) & (bodies != robot.base))


def surfaces(robot: Robot) -> np.ndarray:
    """The geoms whose contacts can matter: the robot's, and the floor's."""
    return np.union1d(robot.colliders, robot.floor)


def _geoms(target: Robot, source: Robot, bodies: dict[int, int]) -> dict[int, int]:
    """Geoms that no name matches are paired in order, on bodies that have as many of them."""
    found = _by_name(target, source, "geom", surfaces(target), surfaces(source))
    here, there = target.scene.model, source.scene.model
    places = [(target.floor, source.floor)] + [
        (
            np.flatnonzero((here.geom_bodyid == i) & collides(here)),
            np.flatnonzero((there.geom_bodyid == j) & collides(there)),
        )
        for i, j in bodies.items()
    ]
    for own, theirs in places:
        left = [g for g in own.tolist() if g not in found], [g for g in theirs.tolist() if g not in found.values()]
        if len(left[0]) == len(left[1]):
            found |= zip(*left)
    return found


def _stand_ins(target: Robot, source: Robot, bodies: dict[int, int]) -> dict[int, int]:
    """Feet of another shape still have a friction to compare: that of the same foot's first sole."""
    soles = {int(source.scene.model.geom_bodyid[sole]): int(sole) for sole in source.soles[::-1]}
    feet = {int(sole): bodies.get(int(target.scene.model.geom_bodyid[sole])) for sole in target.soles}
    floors = dict.fromkeys(target.floor.tolist(), int(source.floor[0]))
    return floors | {sole: soles[foot] for sole, foot in feet.items() if foot in soles}


def match(target: Robot, source: Robot) -> Matching:
    here, there = target.scene.model, source.scene.model
    joints = _by_name(target, source, "joint", _hinges(target), _hinges(source))
    bodies = {int(here.jnt_bodyid[i]): int(there.jnt_bodyid[j]) for i, j in joints.items()} | {target.base: source.base}
    named = _by_name(target, source, "body", target.bodies, source.bodies)
    bodies |= {i: j for i, j in named.items() if i not in bodies and j not in bodies.values()}
    geoms = _geoms(target, source, bodies)
    theirs = {frozenset(pair): j for j, pair in enumerate(zip(there.pair_geom1.tolist(), there.pair_geom2.tolist()))}
    own = [frozenset(map(geoms.get, pair)) for pair in zip(here.pair_geom1.tolist(), here.pair_geom2.tolist())]
    pairs = {i: theirs[pair] for i, pair in enumerate(own) if pair in theirs}
    return Matching(target, source, joints, bodies, geoms, _stand_ins(target, source, bodies) | geoms, pairs)
