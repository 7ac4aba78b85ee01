"""The target as one MJCF file, with some of the source's values."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import mujoco
import numpy as np

from gkjax.core import rotations
from gkjax.diagnosis.transfer.differences import UNLIMITED, Difference
from gkjax.sim.actuators import is_motor
from gkjax.sim.scene import Scene

_ATTRIBUTES = {"jnt_solref": "solref_limit", "jnt_solimp": "solimp_limit", "pair_dim": "condim"}
_INERTIAL = ("mass", "ipos", "iquat", "inertia")
_ENUMS = {"opt.solver": mujoco.mjtSolver, "opt.cone": mujoco.mjtCone}
_ALWAYS, _AUTO = mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_TRUE, mujoco.mjtInertiaFromGeom.mjINERTIAFROMGEOM_AUTO


def _standalone(scene: Scene) -> mujoco.MjSpec:
    """The scene with its includes written out, in radians and quaternions, and with absolute paths to its assets."""
    spec = scene.spec.copy()
    folder = Path(spec.modelfiledir)
    for asset in (*spec.meshes, *spec.hfields, *spec.skins):
        if asset.file:
            asset.name = asset.name or Path(asset.file).stem
            asset.file = str(folder / getattr(asset, "compiler", spec.compiler).meshdir / asset.file)
    for texture in spec.textures:
        home = folder / texture.compiler.texturedir
        texture.file = texture.file and str(home / texture.file)
        texture.cubefiles = [file and str(home / file) for file in texture.cubefiles]
    spec.compiler.savecompiled, spec.compiler.savecanonical, spec.strippath = False, True, False
    return mujoco.MjSpec.from_string(spec.to_xml())


def _state_inertial(body: Any, model: mujoco.MjModel) -> None:
    """Write out the inertial that the compiler derived, so that one part of it can change."""
    body.explicitinertial, body.fullinertia = True, [np.nan, 0, 0, 0, 0, 0]
    for name in _INERTIAL:
        setattr(body, name, getattr(model, f"body_{name}")[body.id])


def _move(body: Any, model: mujoco.MjModel, difference: Difference) -> None:
    """The body's pose is written in its <frame>, if it is in one, and the difference in its parent."""
    into_frame, written = np.zeros(4), body.quat / np.linalg.norm(body.quat)
    mujoco.mju_mulQuat(into_frame, written, rotations.inverse(model.body_quat[body.id]))
    if difference.field == "body_pos":
        body.pos = body.pos + rotations.rotate(into_frame, difference.source - difference.target)
    else:
        mujoco.mju_mulQuat(body.quat, into_frame, difference.source)


def _limit_torque(spec: mujoco.MjSpec, scene: Scene, joint: Any, limit: np.ndarray) -> None:
    """Every limit that the scene states on the joint follows, since the tightest one acts."""
    model, limited = scene.model, bool(limit[1] < UNLIMITED)
    joint.actfrclimited, joint.actfrcrange = limited, limit * limited
    for index in scene.actuators_by_joint().get(joint.id, ()):
        actuator, gear = spec.actuators[index], model.actuator_gear[index, 0]
        if model.actuator_forcelimited[index]:
            actuator.forcelimited, actuator.forcerange = limited, np.sort(limit / gear) * limited
        if is_motor(model, index) and model.actuator_ctrllimited[model.actuator_ctrladr[index]]:
            gain = gear * model.actuator_gainprm[index, 0]
            actuator.ctrllimited, actuator.ctrlrange = limited, np.sort(limit / gain) * limited


def _assign(element: Any, difference: Difference) -> None:
    name = _ATTRIBUTES.get(difference.field, difference.field.replace("opt.", "opt_").partition("_")[2])
    value = difference.source.tolist()
    if difference.field in ("dof_damping", "jnt_stiffness"):  # the first of a polynomial's coefficients
        value = [value, *getattr(element, name)[1:]]
    setattr(element, name, _ENUMS[difference.field](value) if difference.field in _ENUMS else value)


def patched_xml(scene: Scene, swap: Sequence[Difference]) -> str:
    spec, model = _standalone(scene), scene.model
    spec.compile()
    lists = {"body": spec.bodies, "jnt": spec.joints, "geom": spec.geoms, "pair": spec.pairs}
    elements = {kind: {element.id: element for element in found} for kind, found in lists.items()}
    elements["dof"] = {int(model.jnt_dofadr[index]): joint for index, joint in elements["jnt"].items()}
    weighed = {d.row for d in swap if d.field.removeprefix("body_") in _INERTIAL}
    if weighed and (spec.compiler.settotalmass > 0 or spec.compiler.inertiafromgeom == _ALWAYS):
        weighed, spec.compiler.settotalmass, spec.compiler.inertiafromgeom = set(range(1, model.nbody)), -1, _AUTO
    for body in weighed:
        _state_inertial(elements["body"][body], model)
    for difference in swap:
        element = spec.option if difference.row is None else elements[difference.field.split("_")[0]][difference.row]
        if difference.field in ("body_pos", "body_quat"):
            _move(element, model, difference)
        elif difference.field == "jnt_actfrcrange":
            _limit_torque(spec, scene, element, difference.source)
        elif difference.field == "jnt_range":
            element.limited = limited = bool(difference.source[1] < UNLIMITED)
            element.range = difference.source * limited
        else:
            _assign(element, difference)
    spec.compiler.savecompiled, spec.compiler.savecanonical = False, True
    return str(spec.to_xml())
