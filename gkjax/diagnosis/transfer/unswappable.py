"""What still differs between the two models once every difference has been swapped."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import mujoco
import numpy as np
from mujoco import batch

from gkjax.core.findings import transfer as findings
from gkjax.diagnosis.transfer.differences import ModelDifference, same_values
from gkjax.diagnosis.transfer.matching import ModelMatching, contact_geoms, element_name
from gkjax.envs.legged.axes import read_field
from gkjax.sim.robot import Robot

_SAME_HEIGHT_M = 1e-3
_OPTION_FLAGS = ("integrator", "solmix", "fricmix", "disableflags", "enableflags")
_SHAPE_FIELDS = ("geom_type", "geom_size", "geom_pos", "geom_quat", "geom_contype", "geom_conaffinity")
# A field is compared row by row if its name starts as one of these does, and does not end as one of the others.
_PHYSICAL = ("body_", "jnt_", "dof_", "geom_", "pair_", "exclude_", "eq_", "tendon_", "wrap_", "opt.", "qpos")
_DERIVED = ("invweight0", "subtreemass", "_M0", "length0", "dof_length", "sameframe", "simple", "simplenum")
_COMPARED_ELSEWHERE = ("actfrcrange", "actfrclimited", "actuatorid", "jnt_range", "jnt_limited", "body_margin")
_COSMETIC = ("_rgba", "_matid", "_group")


class Unswappable(NamedTuple):
    """What no counterfactual can copy from the source.

    Attributes:
        descriptions: Each such difference, in words.
        swaps_give_source: Whether the target with every difference swapped is the source, in all that moves it.
    """

    descriptions: list[str]
    swaps_give_source: bool


def find_unswappable(matching: ModelMatching, differences: Sequence[ModelDifference]) -> Unswappable:
    """Compare the two models in everything that `differences` does not hold."""
    descriptions = _structural_differences(matching)
    other_fields = _other_fields(matching, differences)
    if other_fields and not descriptions:
        descriptions.append(findings.other_model_fields(other_fields))

    target, source = matching.models
    same_shapes = same_values(target.mesh_vert, source.mesh_vert) and same_values(
        target.hfield_data, source.hfield_data
    )
    only_driven_by_policy = _has_no_other_actuators(matching.target) and _has_no_other_actuators(matching.source)
    nothing_left = other_fields == [] and not descriptions
    return Unswappable(descriptions, nothing_left and only_driven_by_policy and same_shapes)


def _structural_differences(matching: ModelMatching) -> list[str]:
    target, source = matching.models
    found = []
    owners = _owners_of_other_geometry(matching)
    if owners:
        found.append(findings.other_geometry(owners))
    bodies = _unmatched_jointed_bodies(matching.target, matching.bodies.keys())
    bodies += _unmatched_jointed_bodies(matching.source, matching.bodies.values())
    if bodies:
        found.append(findings.other_bodies(bodies))
    for size, description in findings.OTHER_COUNTS.items():
        if getattr(target, size) != getattr(source, size):
            found.append(description)
    for flag in _OPTION_FLAGS:
        if getattr(target.opt, flag) != getattr(source.opt, flag):
            found.append(findings.other_option(flag))
    target_height = _start_height(matching.target)
    source_height = _start_height(matching.source)
    if abs(target_height - source_height) > _SAME_HEIGHT_M:
        found.append(findings.other_start_height(target_height, source_height))
    return found


def _owners_of_other_geometry(matching: ModelMatching) -> list[str]:
    """Return the bodies, or the floor, whose collision geoms differ in number, shape, place or filter."""
    alike = {geom: other for geom, other in matching.geoms.items() if _same_shape(matching, geom, other)}
    owners = []
    for robot, alike_geoms in ((matching.target, set(alike)), (matching.source, set(alike.values()))):
        for geom in contact_geoms(robot):
            if geom not in alike_geoms:
                body = robot.scene.model.geom_bodyid[geom]
                owners.append("the floor" if geom in robot.floor else element_name(robot, "body", body))
    return list(dict.fromkeys(owners))


def _same_shape(matching: ModelMatching, geom: int, source_geom: int) -> bool:
    target, source = matching.models
    is_plane = target.geom_type[geom] == int(mujoco.mjtGeom.mjGEOM_PLANE)
    for field in _SHAPE_FIELDS:
        if is_plane and field == "geom_size":  # a plane's size only says how it is drawn
            continue
        if not np.allclose(getattr(target, field)[geom], getattr(source, field)[source_geom], atol=1e-5):
            return False
    return True


def _unmatched_jointed_bodies(robot: Robot, matched: Collection[int]) -> list[str]:
    joint_counts = robot.scene.model.body_jntnum
    return [element_name(robot, "body", body) for body in robot.bodies if body not in matched and joint_counts[body]]


def _start_height(robot: Robot) -> float:
    position = robot.start[robot.base_qpos : robot.base_qpos + 3]
    return float(position[2] - robot.ground.height(position))


def _has_no_other_actuators(robot: Robot) -> bool:
    return set(robot.scene.actuators_by_joint()) <= set(robot.joints)


def _other_fields(matching: ModelMatching, differences: Sequence[ModelDifference]) -> list[str] | None:
    """Return the physical fields that differ beyond `differences`, or None if the models number things differently."""
    for ids in (matching.bodies, matching.joints, matching.surfaces, matching.pairs):
        if any(target_id != source_id for target_id, source_id in ids.items()):
            return None
    target, source = matching.models
    fields = []
    for field in sorted(batch.MODEL_FIELDS):
        if not field.startswith(_PHYSICAL) or field.endswith(_DERIVED + _COMPARED_ELSEWHERE + _COSMETIC):
            continue
        swapped = np.array(read_field(target, field))
        in_source = np.array(read_field(source, field))
        if swapped.shape != in_source.shape:
            return None
        for difference in differences:
            if difference.field == field:
                row = () if difference.row is None else difference.row
                swapped[row] = in_source[row]
        if not same_values(swapped, in_source):
            fields.append(field)
    return fields
