"""Writing the target as one MJCF file, with some of the source's values in place of its own."""

from collections.abc import Sequence
from typing import Any

import mujoco
import numpy as np

from gkjax.core import rotations
from gkjax.core.findings.transfer import UNLIMITED
from gkjax.diagnosis.transfer.differences import ModelDifference
from gkjax.sim.actuators import is_motor
from gkjax.sim.scene import Scene
from gkjax.sim.scene_files import standalone

# An attribute of `MjSpec` is named as the model's field is without its prefix, except for these.
_ATTRIBUTES = {"jnt_solref": "solref_limit", "jnt_solimp": "solimp_limit", "pair_dim": "condim"}
_ENUMS = {"opt.solver": mujoco.mjtSolver, "opt.cone": mujoco.mjtCone}
_POLYNOMIALS = ("dof_damping", "jnt_stiffness")  # the model's field is the first of several coefficients
_INERTIAL = ("mass", "ipos", "iquat", "inertia")


def patched_xml(scene: Scene, swap: Sequence[ModelDifference]) -> str:
    """Return the MJCF of a scene with the source's value for each of these differences.

    The text stands alone: its includes are written out, and the paths of its assets are absolute.
    """
    spec = standalone(scene.spec)
    spec.compile()
    model = scene.model
    elements: dict[str, dict[int, Any]] = {
        "body": {body.id: body for body in spec.bodies},
        "jnt": {joint.id: joint for joint in spec.joints},
        "dof": {int(model.jnt_dofadr[joint.id]): joint for joint in spec.joints},
        "geom": {geom.id: geom for geom in spec.geoms},
        "pair": {pair.id: pair for pair in spec.pairs},
    }
    _make_inertials_explicit(spec, model, swap)

    for difference in swap:
        kind = difference.field.partition("_")[0]
        element = spec.option if difference.row is None else elements[kind][difference.row]
        if difference.field in ("body_pos", "body_quat"):
            _move_body(element, model, difference)
        elif difference.field == "jnt_actfrcrange":
            _limit_torque(spec, scene, element, difference.source)
        elif difference.field == "jnt_range":
            element.limited, element.range = _switch_and_range(difference.source)
        else:
            _set_attribute(element, difference)
    spec.compiler.savecompiled = False
    spec.compiler.savecanonical = True
    return str(spec.to_xml())


def _make_inertials_explicit(spec: mujoco.MjSpec, model: mujoco.MjModel, swap: Sequence[ModelDifference]) -> None:
    """Write out the inertial that the compiler derived for each body whose inertial changes, so that a part of it can.

    Where the compiler would rescale or derive them all again, that is turned off and all are written out.
    """
    changed = {difference.row for difference in swap if difference.field.removeprefix("body_") in _INERTIAL}
    always_derived = spec.compiler.inertiafromgeom == mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE
    if changed and (spec.compiler.settotalmass > 0 or always_derived):
        changed = set(range(1, model.nbody))
        spec.compiler.settotalmass = -1
        spec.compiler.inertiafromgeom = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO
    for body in spec.bodies:
        if body.id in changed:
            body.explicitinertial = True
            body.fullinertia = [np.nan, 0, 0, 0, 0, 0]  # NaN marks it as not given
            for name in _INERTIAL:
                setattr(body, name, getattr(model, f"body_{name}")[body.id])


def _move_body(body: Any, model: mujoco.MjModel, difference: ModelDifference) -> None:
    """Set a body's position or orientation. The file states it in the body's <frame>, and the model in its parent."""
    parent_to_frame = np.zeros(4)
    quat_in_frame = body.quat / np.linalg.norm(body.quat)
    mujoco.mju_mulQuat(parent_to_frame, quat_in_frame, rotations.inverse(model.body_quat[body.id]))
    if difference.field == "body_pos":
        body.pos = body.pos + rotations.rotate(parent_to_frame, difference.source - difference.target)
    else:
        mujoco.mju_mulQuat(body.quat, parent_to_frame, difference.source)


def _switch_and_range(limit: np.ndarray, gain: float = 1.0) -> tuple[bool, np.ndarray]:
    """Return whether a limit is on, and the range that MJCF states for it before a `gain` is applied."""
    if limit[1] >= UNLIMITED:
        return False, np.zeros(2)
    return True, np.sort(limit / gain)


def _limit_torque(spec: mujoco.MjSpec, scene: Scene, joint: Any, limit: np.ndarray) -> None:
    """Set a joint's torque limit, and every limit of its actuators too, because the tightest one acts."""
    model = scene.model
    joint.actfrclimited, joint.actfrcrange = _switch_and_range(limit)
    for index in scene.actuators_by_joint().get(joint.id, ()):
        actuator = spec.actuators[index]
        gear = model.actuator_gear[index, 0]
        if model.actuator_forcelimited[index]:
            actuator.forcelimited, actuator.forcerange = _switch_and_range(limit, gear)
        if is_motor(model, index) and model.actuator_ctrllimited[model.actuator_ctrladr[index]]:
            actuator.ctrllimited, actuator.ctrlrange = _switch_and_range(limit, gear * model.actuator_gainprm[index, 0])


def _set_attribute(element: Any, difference: ModelDifference) -> None:
    field = difference.field
    without_prefix = field.removeprefix("opt.") if difference.row is None else field.partition("_")[2]
    name = _ATTRIBUTES.get(field, without_prefix)
    value = difference.source.tolist()
    if field in _POLYNOMIALS:
        value = [value, *getattr(element, name)[1:]]
    elif field in _ENUMS:
        value = _ENUMS[field](value)
    setattr(element, name, value)
