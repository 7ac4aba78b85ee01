"""Which element of the target model is which of the source: by name without prefixes, and else by structure."""

from dataclasses import dataclass

import mujoco
import numpy as np

from gkjax.core import names
from gkjax.sim.robot import Robot, collides


@dataclass(frozen=True, eq=False)
class ModelMatching:
    """The elements that two models of one robot share. Each map takes an id of the target to the source's.

    Attributes:
        target: The robot in the scene that is judged.
        source: The robot in the model that the trace was simulated on.
        joints: The robot's joints, apart from the base's.
        bodies: The robot's bodies.
        geoms: The collision geoms that are the same geom in both models.
        surfaces: Those, and the soles and floors that only play the same part.
        pairs: The explicit contact pairs.
    """

    target: Robot
    source: Robot
    joints: dict[int, int]
    bodies: dict[int, int]
    geoms: dict[int, int]
    surfaces: dict[int, int]
    pairs: dict[int, int]

    @property
    def models(self) -> tuple[mujoco.MjModel, mujoco.MjModel]:
        """The target's model and the source's."""
        return self.target.scene.model, self.source.scene.model


def match_models(target: Robot, source: Robot) -> ModelMatching:
    """Pair up the joints, bodies, geoms and contact pairs of two models of one robot."""
    joints = _match_by_name(target, source, "joint", _limb_joints(target), _limb_joints(source))
    bodies = _match_bodies(target, source, joints)
    geoms = _match_geoms(target, source, bodies)
    surfaces = _match_by_role(target, source, bodies) | geoms
    pairs = _match_pairs(target.scene.model, source.scene.model, geoms)
    return ModelMatching(target, source, joints, bodies, geoms, surfaces, pairs)


def contact_geoms(robot: Robot) -> np.ndarray:
    """Return the geoms whose contacts can matter: the robot's and the floor's."""
    return np.union1d(robot.colliders, robot.floor)


def element_name(robot: Robot, kind: str, index: int) -> str:
    """Return the name of a `joint`, `body` or `geom` without its prefix, or its kind and id if it has none."""
    return names.bare(getattr(robot.scene.model, kind)(index).name) or f"{kind} {index}"


def _limb_joints(robot: Robot) -> np.ndarray:
    bodies = robot.scene.model.jnt_bodyid
    return np.flatnonzero(np.isin(bodies, robot.bodies) & (bodies != robot.base))


def _match_by_name(
    target: Robot, source: Robot, kind: str, target_ids: np.ndarray, source_ids: np.ndarray
) -> dict[int, int]:
    target_names = target.scene.names(kind)
    source_names = source.scene.names(kind)
    matched = {}
    for target_id in target_ids.tolist():
        name = target_names[target_id]
        source_id = names.find(name, source_names) if name else None
        if source_id is not None and source_id in source_ids:
            matched[target_id] = source_id
    return matched


def _match_bodies(target: Robot, source: Robot, joints: dict[int, int]) -> dict[int, int]:
    """Match bodies by their joints, and those that are left by name."""
    target_bodies = target.scene.model.jnt_bodyid
    source_bodies = source.scene.model.jnt_bodyid
    matched = {int(target_bodies[joint]): int(source_bodies[other]) for joint, other in joints.items()}
    matched[target.base] = source.base
    taken = set(matched.values())
    for body, other in _match_by_name(target, source, "body", target.bodies, source.bodies).items():
        if body not in matched and other not in taken:
            matched[body] = other
    return matched


def _match_geoms(target: Robot, source: Robot, bodies: dict[int, int]) -> dict[int, int]:
    """Match geoms by name. Those that are left are paired in order, on a floor or a body that has as many in both."""
    matched = _match_by_name(target, source, "geom", contact_geoms(target), contact_geoms(source))
    groups = [(target.floor, source.floor)]
    groups += [(_colliders_of(target, body), _colliders_of(source, other)) for body, other in bodies.items()]
    for target_geoms, source_geoms in groups:
        target_left = [geom for geom in target_geoms.tolist() if geom not in matched]
        source_left = [geom for geom in source_geoms.tolist() if geom not in matched.values()]
        if len(target_left) == len(source_left):
            matched.update(zip(target_left, source_left))
    return matched


def _colliders_of(robot: Robot, body: int) -> np.ndarray:
    model = robot.scene.model
    return np.flatnonzero((model.geom_bodyid == body) & collides(model))


def _match_by_role(target: Robot, source: Robot, bodies: dict[int, int]) -> dict[int, int]:
    """Match every floor to the source's first, and every sole to the first sole of the same foot.

    Feet of another shape then still have a friction to compare.
    """
    first_soles: dict[int | None, int] = {}
    for sole in source.soles.tolist():
        first_soles.setdefault(int(source.scene.model.geom_bodyid[sole]), sole)
    matched = dict.fromkeys(target.floor.tolist(), int(source.floor[0]))
    for sole in target.soles.tolist():
        foot = bodies.get(int(target.scene.model.geom_bodyid[sole]))
        if foot in first_soles:
            matched[sole] = first_soles[foot]
    return matched


def _match_pairs(target: mujoco.MjModel, source: mujoco.MjModel, geoms: dict[int, int]) -> dict[int, int]:
    source_pairs: dict[frozenset[int | None], int] = {}
    for pair, both in enumerate(zip(source.pair_geom1.tolist(), source.pair_geom2.tolist())):
        source_pairs[frozenset(both)] = pair
    matched = {}
    for pair, both in enumerate(zip(target.pair_geom1.tolist(), target.pair_geom2.tolist())):
        in_source = frozenset(geoms.get(geom) for geom in both)
        if in_source in source_pairs:
            matched[pair] = source_pairs[in_source]
    return matched
