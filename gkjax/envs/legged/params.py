"""A trial's `params`: named axes, or any MuJoCo model field written as `field.element.column`."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from mujoco import batch

from gkjax.core.caching import while_it_lives
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.envs.legged.axes import AXES, MODEL_FIELDS, TrialWorld, acting_on
from gkjax.sim import course
from gkjax.sim.plant import read_field
from gkjax.sim.scene import Scene

_ELEMENTS = {
    "body": "body",
    "geom": "geom",
    "jnt": "joint",
    "dof": "joint",
    "site": "site",
    "pair": "pair",
    "tendon": "tendon",
    "eq": "eq",
}
_REPLACED = {
    "actuator_": "the drive replaces the actuators; use kp_scale, kd_scale or motor_strength",
    "opt.timestep": "the step must divide the policy's; use timestep_ms",
    "geom_size": "collision bounds would not follow it; edit the scene",
    "geom_pos": "collision bounds would not follow it; edit the scene",
    "geom_quat": "collision bounds would not follow it; edit the scene",
}
# The whole-number fields that a trial may set, with their values.
_CHOICES: dict[str, Container[int]] = {
    **dict.fromkeys(("geom_condim", "pair_dim"), (1, 3, 4, 6)),
    **dict.fromkeys(("jnt_limited", "jnt_actfrclimited", "opt.cone"), (0, 1)),
    **dict.fromkeys(("opt.iterations", "opt.ls_iterations", "opt.noslip_iterations"), range(2**31)),
    "opt.solver": (0, 1, 2),
    "geom_priority": range(-(2**31), 2**31),
}
_DERIVED = ("invweight0", "subtreemass", "_M0", "rbound", "aabb", "length0", "dof_length", "body_margin")
_NEVER_NEGATIVE = ("mass", "inertia", "armature", "damping", "friction", "frictionloss")


@dataclass(frozen=True, eq=False)
class FieldTarget:
    """The entries of a model field that a parameter sets."""

    field: str
    index: Any


def _rows(scene: Scene, field: str, element: str, where: str) -> Any:
    """Return the rows of a field that `element` means: a name, an index, or `*`."""
    model = scene.model
    prefix = field.split("_")[0]
    if element == "*":  # the world body and free joints have no such properties to set
        free = model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
        return {"dof": ~free[model.dof_jntid], "jnt": ~free, "body": slice(1, None)}.get(prefix, slice(None))
    if element.isdecimal() and int(element) < len(read_field(model, field)):
        return int(element)
    if prefix not in _ELEMENTS:
        raise InvalidInput(f"{where}: {field} has no element {element}; give an index or *")
    found = scene.find(_ELEMENTS[prefix], element, where)
    return model.dof_jntid == found if prefix == "dof" else found


def _variable_field(scene: Scene, field: str, where: str) -> np.ndarray:
    """Return a field's values in the scene, or refuse a field that a trial may not set."""
    if field not in batch.MODEL_FIELDS:
        raise InvalidInput(f"{where}: not an axis or a MuJoCo model field; {suggest(field, [*AXES, *MODEL_FIELDS])}")
    for prefix, reason in _REPLACED.items():
        if field.startswith(prefix):
            raise Unsupported(f"{where}: {reason}")
    if field.endswith(_DERIVED):
        raise InvalidInput(f"{where}: MuJoCo computes this field from others; vary those")
    values = np.asarray(read_field(scene.model, field))
    if (values.dtype.kind != "f" and field not in _CHOICES) or not values.size:
        raise Unsupported(f"{where}: this scene has no real-valued {field} to vary")
    return values


@while_it_lives
def field_target(scene: Scene, name: str) -> FieldTarget:
    """Return where a name such as `opt.impratio`, `body_mass.torso` or `geom_friction.floor.0` points."""
    where = f"axis {name}"
    parts = name.split(".")
    has_rows = parts[0] != "opt"
    field = parts[0] if has_rows else ".".join(parts[:2])
    rest = parts[1:] if has_rows else parts[2:]
    values = _variable_field(scene, field, where)
    index = []
    if has_rows:
        index.append(_rows(scene, field, rest.pop(0) if rest else "*", where))
    if values.ndim > len(index):
        if not (rest and rest[0].isdecimal() and int(rest[0]) < values.shape[-1]):
            example = f"{field}.NAME.0" if has_rows else f"{field}.0"
            raise InvalidInput(f"{where}: give a column from 0 to {values.shape[-1] - 1}, as in {example}")
        index.append(int(rest.pop(0)))
    if rest:
        raise InvalidInput(f"{where}: {field} has nothing called {rest[0]} there; remove it")
    return FieldTarget(field, tuple(index))


def check_params(scene: Scene, params: Mapping[str, float]) -> None:
    """Refuse a name that is neither an axis nor a model field of this scene, and a value that it cannot take."""
    for name, value in params.items():
        if name in AXES:
            low, high = AXES[name].allowed
            if not low <= value <= high:
                raise InvalidInput(
                    f"axis {name}: {value:g} is out of range; give {low:g} to {high:g} {AXES[name].unit}"
                )
            continue
        field = field_target(scene, name).field
        if value < 0 and field.endswith(_NEVER_NEGATIVE):
            raise InvalidInput(f"axis {name}: {value:g} is negative; give 0 or more")
        if field in _CHOICES and (value % 1 or int(value) not in _CHOICES[field]):
            raise InvalidInput(f"axis {name}: MuJoCo does not take {value:g} there; give one of its whole numbers")


def varied_fields(scene: Scene, params: Mapping[str, float]) -> frozenset[str]:
    """Return the model fields that must have a value for each trial."""
    named = {field_target(scene, name).field for name in params if name not in AXES}
    if not named and not any(AXES[name].acts_on == "model" for name in params):
        return frozenset()
    return _present(scene, MODEL_FIELDS) | named


@while_it_lives
def _present(scene: Scene, fields: tuple[str, ...]) -> frozenset[str]:
    return frozenset(field for field in fields if np.size(read_field(scene.model, field)))


def _follow_torque_limits(world: TrialWorld) -> None:
    """Give the drives the joints' new limits, since a drive's own `forcerange` would hide one that is raised."""
    joints = world.robot.joints
    limits = world.field("jnt_actfrcrange")
    changed = (limits != world.plant.model.jnt_actfrcrange)[joints].any(axis=1)
    world.edit("actuator_forcerange")[world.plant.controls[changed]] = limits[joints[changed]]


def apply_params(world: TrialWorld, params: Mapping[str, float]) -> None:
    """Put a trial's parameters into its world. Model fields come first, so that an axis acts on top of them."""
    for name, value in params.items():
        if name not in AXES:
            target = field_target(world.robot.scene, name)
            world.edit(target.field)[target.index] = value
    if "jnt_actfrcrange" in world.edited:
        _follow_torque_limits(world)
    for name, axis in AXES.items():
        if name in params:
            axis.apply(world, params[name])


def check_terrain(params: Mapping[str, float], leg: float, has_scan: bool) -> None:
    """Refuse terrain that cannot be laid for a robot that stands `leg` m high, and faults of a scan that it lacks."""
    kinds = acting_on("ground", params)
    laid = [name for name in kinds if params[name]]
    if len(laid) > 1:
        raise InvalidInput(f"axes {' and '.join(laid)}: a trial has one kind of terrain; run each by itself")
    for name in laid:
        if AXES[name].unit == "m" and params[name] > leg:
            raise InvalidInput(
                f"axis {name}: {params[name]:g} m is higher than the robot stands; give at most {leg:.3f}"
            )
    moving = [name for name in params if name.partition(".")[0] in course.FIELDS]
    if kinds and moving:
        raise Unsupported(f"axis {moving[0]}: generated terrain uses that field; edit the scene instead")
    for name in () if has_scan else acting_on("scan", params):
        raise InvalidInput(f"axis {name}: the policy observes no height_scan; remove this axis")
