"""A trial's `params`: named axes, or any MuJoCo model field written as `field.element.column`."""

from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np
from mujoco import batch

from gkjax.core.caching import while_it_lives
from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.envs.legged.axes import AXES, MODEL_FIELDS, Draft, read_field
from gkjax.sim.scene import Scene

_ELEMENTS = {"body": "body", "geom": "geom", "jnt": "joint", "dof": "joint", "site": "site", "pair": "pair"}
_ELEMENTS |= {"tendon": "tendon", "eq": "eq"}
_REPLACED = {
    "actuator_": "the drive replaces the actuators; use kp_scale, kd_scale or motor_strength",
    "opt.timestep": "the step must divide the policy's; use timestep_ms",
    "geom_size": "collision bounds would not follow it; edit the scene",
    "geom_pos": "collision bounds would not follow it; edit the scene",
    "geom_quat": "collision bounds would not follow it; edit the scene",
}
# The whole-number fields that a trial may set, with their values. They vary on the native engine only.
_CHOICES: dict[str, Container[int]] = {
    **dict.fromkeys(("geom_condim", "pair_dim"), (1, 3, 4, 6)),
    **dict.fromkeys(("jnt_limited", "jnt_actfrclimited", "opt.cone"), (0, 1)),
    **dict.fromkeys(("opt.iterations", "opt.ls_iterations", "opt.noslip_iterations"), range(2**31)),
    "opt.solver": (0, 1, 2),
    "geom_priority": range(-(2**31), 2**31),
}
_DERIVED = ("invweight0", "subtreemass", "_M0", "rbound", "aabb", "length0", "dof_length", "body_margin")


@dataclass(frozen=True, eq=False)
class FieldTarget:
    field: str
    index: Any


def _rows(scene: Scene, field: str, element: str, where: str) -> Any:
    model, prefix = scene.model, field.split("_")[0]
    free = model.jnt_type == int(mujoco.mjtJoint.mjJNT_FREE)
    if element == "*":  # the world body and free joints have no such properties to set
        return {"dof": ~free[model.dof_jntid], "jnt": ~free, "body": slice(1, None)}.get(prefix, slice(None))
    if element.isdecimal() and int(element) < len(read_field(model, field)):
        return int(element)
    if prefix not in _ELEMENTS:
        raise InvalidInput(f"{where}: {field} has no element {element}; give an index or *")
    found = scene.find(_ELEMENTS[prefix], element, where)
    return model.dof_jntid == found if prefix == "dof" else found


@while_it_lives
def field_target(scene: Scene, name: str) -> FieldTarget:
    """Where `opt.impratio`, `dof_damping`, `body_mass.torso` or `geom_friction.floor.0` points."""
    parts, where = name.split("."), f"axis {name}"
    split = 2 if parts[0] == "opt" else 1
    field, rest = ".".join(parts[:split]), parts[split:]
    if field not in batch.MODEL_FIELDS:
        raise InvalidInput(f"{where}: not an axis or a MuJoCo model field; {suggest(field, [*AXES, *MODEL_FIELDS])}")
    if reason := next((why for prefix, why in _REPLACED.items() if field.startswith(prefix)), None):
        raise Unsupported(f"{where}: {reason}")
    if field.endswith(_DERIVED):
        raise InvalidInput(f"{where}: MuJoCo computes this field from others; vary those")
    values = np.asarray(read_field(scene.model, field))
    if (values.dtype.kind != "f" and field not in _CHOICES) or not values.size:
        raise Unsupported(f"{where}: this scene has no real-valued {field} to vary")
    has_rows = split == 1
    index = [_rows(scene, field, rest.pop(0) if rest else "*", where)] if has_rows else []
    if values.ndim > has_rows:
        if not (rest and rest[0].isdecimal() and int(rest[0]) < values.shape[-1]):
            example = f"{field}.{'NAME.' if has_rows else ''}0"
            raise InvalidInput(f"{where}: give a column from 0 to {values.shape[-1] - 1}, as in {example}")
        index.append(int(rest.pop(0)))
    if rest:
        raise InvalidInput(f"{where}: {field} has nothing called {rest[0]} there; remove it")
    return FieldTarget(field, tuple(index))


def check_params(scene: Scene, params: Mapping[str, float]) -> None:
    for name, value in params.items():
        if name not in AXES:
            field = field_target(scene, name).field
            if value < 0 and field.endswith(("mass", "inertia", "armature", "damping", "friction", "frictionloss")):
                raise InvalidInput(f"axis {name}: {value:g} is negative; give 0 or more")
            if field in _CHOICES and (value % 1 or int(value) not in _CHOICES[field]):
                raise InvalidInput(f"axis {name}: MuJoCo does not take {value:g} there; give one of its whole numbers")
            continue
        low, high = AXES[name].allowed
        if not low <= value <= high:
            raise InvalidInput(f"axis {name}: {value:g} is out of range; give {low:g} to {high:g} {AXES[name].unit}")


def varied_fields(scene: Scene, params: Mapping[str, float]) -> frozenset[str]:
    """The model fields that must have a value for each trial."""
    named = {field_target(scene, name).field for name in params if name not in AXES}
    if not named and not any(AXES[name].acts_on == "model" for name in params):
        return frozenset()
    return frozenset(named | {field for field in MODEL_FIELDS if np.size(read_field(scene.model, field))})


def _follow_torque_limits(draft: Draft) -> None:
    """A drive's own `forcerange` would otherwise hide a joint limit that is raised."""
    joints, limits = draft.robot.joints, draft.field("jnt_actfrcrange")
    changed = (limits != draft.plant.model.jnt_actfrcrange)[joints].any(axis=1)
    draft.edit("actuator_forcerange")[draft.plant.controls[changed]] = limits[joints[changed]]


def apply_params(draft: Draft, params: Mapping[str, float]) -> None:
    """Model fields first, so that an axis acts on top of them."""
    for name, value in params.items():
        if name not in AXES:
            target = field_target(draft.robot.scene, name)
            draft.edit(target.field)[target.index] = value
    if "jnt_actfrcrange" in draft.edited:
        _follow_torque_limits(draft)
    for name, axis in AXES.items():
        if name in params:
            axis.apply(draft, params[name])
