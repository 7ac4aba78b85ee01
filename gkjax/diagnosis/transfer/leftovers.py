"""What still differs between the models once every difference has been swapped."""

from collections.abc import Sequence

import mujoco
import numpy as np
from mujoco import batch

from gkjax.diagnosis.dynamics.study import listed
from gkjax.diagnosis.transfer.differences import Difference, label, same
from gkjax.diagnosis.transfer.matching import Matching, surfaces
from gkjax.envs.legged.axes import read_field
from gkjax.sim.robot import Robot

_COUNTS = {"neq": "equality constraints", "ntendon": "tendons", "npair": "contact pairs", "nexclude": "excluded pairs"}
_FLAGS = ("integrator", "solmix", "fricmix", "disableflags", "enableflags")
_PHYSICAL = ("body_", "jnt_", "dof_", "geom_", "pair_", "exclude_", "eq_", "tendon_", "wrap_", "opt.", "qpos")
_DERIVED = ("invweight0", "subtreemass", "_M0", "length0", "dof_length", "sameframe", "simple", "simplenum")
_COMPARED_APART = ("actfrcrange", "actfrclimited", "actuatorid", "jnt_range", "jnt_limited", "body_margin")
_COSMETIC = ("_rgba", "_matid", "_group")
_SHAPE = ("geom_type", "geom_size", "geom_pos", "geom_quat", "geom_contype", "geom_conaffinity")


def _geometry(matching: Matching) -> list[str]:
    """The bodies, or floors, whose collision geoms differ in number, shape, place or filter."""
    target, source = matching.target, matching.source
    here, there = target.scene.model, source.scene.model

    def alike(i: int, j: int) -> bool:
        plane = here.geom_type[i] == int(mujoco.mjtGeom.mjGEOM_PLANE)  # its size is only drawn
        fields = [field for field in _SHAPE if not (plane and field == "geom_size")]
        return all(np.allclose(getattr(here, field)[i], getattr(there, field)[j], atol=1e-5) for field in fields)

    def owner(robot: Robot, geom: int) -> str:
        return "the floor" if geom in robot.floor else label(robot, "body", robot.scene.model.geom_bodyid[geom])

    kept = {i: j for i, j in matching.geoms.items() if alike(i, j)}
    owners = [owner(target, geom) for geom in surfaces(target) if geom not in kept]
    return list(dict.fromkeys(owners + [owner(source, geom) for geom in surfaces(source) if geom not in kept.values()]))


def _moving_alone(robot: Robot, matched: Sequence[int]) -> list[str]:
    jointed = robot.scene.model.body_jntnum
    return [label(robot, "body", body) for body in robot.bodies if body not in matched and jointed[body]]


def _other_fields(matching: Matching, differences: Sequence[Difference]) -> list[str] | None:
    """Any other field that differs, index by index. None where the models are laid out differently."""
    here, there = matching.target.scene.model, matching.source.scene.model
    maps = (matching.bodies, matching.joints, matching.surfaces, matching.pairs)
    if any(i != j for found in maps for i, j in found.items()):
        return None
    other = []
    for field in sorted(batch.MODEL_FIELDS):
        if field.startswith(_PHYSICAL) and not field.endswith(_DERIVED + _COMPARED_APART + _COSMETIC):
            own, theirs = np.array(read_field(here, field)), np.array(read_field(there, field))
            if own.shape != theirs.shape:
                return None
            for difference in (d for d in differences if d.field == field):
                row = () if difference.row is None else difference.row
                own[row] = theirs[row]
            other += [field] * (not same(own, theirs))
    return other


def find_leftovers(matching: Matching, differences: Sequence[Difference]) -> tuple[list[str], bool]:
    """What cannot be swapped, in words, and whether the target with every swap is the source in all that moves it."""
    target, source = matching.target, matching.source
    here, there, left = target.scene.model, source.scene.model, []
    if owners := _geometry(matching):
        left.append(f"the collision geometry of {listed(owners)}")
    if bodies := _moving_alone(target, list(matching.bodies)) + _moving_alone(source, list(matching.bodies.values())):
        left.append(f"jointed bodies that one model lacks: {listed(bodies)}")
    left += [
        f"the number of {what}" for count, what in _COUNTS.items() if getattr(here, count) != getattr(there, count)
    ]
    left += [f"the option {flag}" for flag in _FLAGS if getattr(here.opt, flag) != getattr(there.opt, flag)]
    heights = [robot.start[robot.base_qpos + 2] - robot.start_ground_height for robot in (target, source)]
    if abs(heights[0] - heights[1]) > 1e-3:
        left.append(f"the start height, {heights[0]:.3f} m for the source's {heights[1]:.3f} m")
    other = _other_fields(matching, differences)
    if other and not left:
        left.append(f"the model fields {listed(other)}")
    all_driven = all(set(robot.scene.actuators_by_joint()) <= set(robot.joints) for robot in (target, source))
    shaped = all(same(getattr(here, name), getattr(there, name)) for name in ("mesh_vert", "hfield_data"))
    return left, other == [] and not left and all_driven and shaped
