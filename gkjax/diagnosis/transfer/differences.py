"""Every parameter of the target that differs from the source's and can be given the source's value."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import mujoco
import numpy as np

from gkjax.core import rotations
from gkjax.core.names import bare
from gkjax.diagnosis.transfer.matching import Matching
from gkjax.envs.legged.axes import read_field
from gkjax.sim.actuators import scene_limits
from gkjax.sim.robot import Robot, ancestors

GROUPS = ("armature", "damping", "ranges", "effort", "mass", "placement", "contact", "solver")
UNLIMITED = 1e6  # stands for a range that is switched off

_DOF_FIELDS = {"dof_armature": "armature", "dof_damping": "damping", "dof_frictionloss": "damping"}
_JOINT_FIELDS = {"jnt_stiffness": "damping", "jnt_solref": "ranges", "jnt_solimp": "ranges"}
_JOINT_FIELDS |= {"jnt_axis": "placement", "jnt_pos": "placement"}
_GEOM_FIELDS = ("friction", "solref", "solimp", "margin", "gap", "condim", "priority")
_PAIR_FIELDS = ("friction", "solref", "solimp", "margin", "gap", "dim")
_SOLVER = ("timestep", "solver", "cone", "impratio", "iterations", "ls_iterations", "noslip_iterations", "tolerance")
_MEDIUM = ("gravity", "density", "viscosity", "wind")
_SWITCHES = {"jnt_range": "jnt_limited", "jnt_actfrcrange": "jnt_actfrclimited"}


@dataclass(frozen=True, eq=False)
class Difference:
    """One row of one model field."""

    group: str
    element: str  # the body or joint that it belongs to, or the option's name
    field: str
    row: int | None  # in the target's field; options have none
    target: np.ndarray
    source: np.ndarray

    @property
    def quantity(self) -> str:
        """Principal inertias mean nothing without their axes, so the two go together."""
        return "body_inertia" if self.field == "body_iquat" else self.field

    @property
    def gradual(self) -> bool:
        """Whether values between the two are meaningful, and can share a batch."""
        ends = np.array([self.target, self.source])
        changes_form = self.field.endswith("solref") and bool((np.prod(ends, axis=0) < 0).any())
        stepwise = ends.dtype.kind != "f" or self.field == "opt.timestep" or np.abs(ends).max() >= UNLIMITED
        return not (changes_form or stepwise)

    def params(self, share: float = 0.0) -> dict[str, float]:
        """As a trial's params, `share` of the way from the source's value to the target's."""
        value = self.source + share * (self.target - self.source)
        if self.field == "opt.timestep":
            return {"timestep_ms": 1e3 * float(value)}
        if self.field.endswith(("quat", "axis")):
            value = value / np.linalg.norm(value)
        name = self.field if self.row is None else f"{self.field}.{self.row}"
        if not value.ndim:
            return {name: float(value)}
        params = {f"{name}.{i}": float(value[i]) for i in range(len(value))}
        if self.field in _SWITCHES and self.target[1] >= UNLIMITED:
            params[f"{_SWITCHES[self.field]}.{self.row}"] = 1.0
        return params

    def data(self) -> dict[str, Any]:
        sides = {"source": self.source.tolist(), "target": self.target.tolist()}
        return {"group": self.group, "element": self.element, "field": self.field} | sides


def same(a: Any, b: Any) -> bool:
    """Within what a model file's printed digits or float32 lose."""
    return np.shape(a) == np.shape(b) and bool(
        np.allclose(a, b, rtol=2e-5, atol=1e-9 + 2e-6 * np.abs(b).max(initial=0))
    )


def _differing(group: str, element: str, field: str, row: int | None, own: Any, theirs: Any) -> Iterator[Difference]:
    own, theirs = np.array(own), np.array(theirs)
    if field.endswith("quat") and own @ theirs < 0:
        theirs = -theirs
    if not (np.allclose(own, theirs, rtol=1e-5, atol=1e-6) if field.endswith("pos") else same(own, theirs)):
        yield Difference(group, element, field, row, own, theirs)


def label(robot: Robot, kind: str, index: int) -> str:
    return bare(getattr(robot.scene.model, kind)(index).name) or f"{kind} {index}"


def _range(model: mujoco.MjModel, joint: int) -> np.ndarray:
    return np.asarray(model.jnt_range[joint] if model.jnt_limited[joint] else (-UNLIMITED, UNLIMITED))


def _joints(matching: Matching) -> Iterator[Difference]:
    here, there = matching.target.scene.model, matching.source.scene.model
    for i, j in matching.joints.items():
        name, dof, their_dof = label(matching.target, "joint", i), int(here.jnt_dofadr[i]), there.jnt_dofadr[j]
        for field, group in _DOF_FIELDS.items():
            yield from _differing(group, name, field, dof, getattr(here, field)[dof], getattr(there, field)[their_dof])
        for field, group in _JOINT_FIELDS.items():
            yield from _differing(group, name, field, i, getattr(here, field)[i], getattr(there, field)[j])
        yield from _differing("ranges", name, "jnt_range", i, _range(here, i), _range(there, j))


def _efforts(matching: Matching) -> Iterator[Difference]:
    limits = [np.clip(scene_limits(robot)[0], -UNLIMITED, UNLIMITED) for robot in (matching.target, matching.source)]
    for joint, own, theirs in zip(matching.target.joints.tolist(), *limits):
        yield from _differing("effort", label(matching.target, "joint", joint), "jnt_actfrcrange", joint, own, theirs)


def _tensor(quat: np.ndarray, inertia: np.ndarray) -> np.ndarray:
    axes = rotations.rotate(quat, np.eye(3)).T
    return np.asarray(axes @ np.diag(inertia) @ axes.T)


def _inertial(model: mujoco.MjModel, body: int, extras: list[int]) -> tuple[Any, ...]:
    """The mass, centre, axes and principal inertias of `body`, with the `extras` that are welded below it."""
    if not extras:
        return model.body_mass[body], model.body_ipos[body], model.body_iquat[body], model.body_inertia[body]
    mujoco.mj_kinematics(model, data := mujoco.MjData(model))
    parts, into = [body, *extras], data.xmat[body].reshape(3, 3).T
    masses, centres = model.body_mass[parts], (data.xipos[parts] - data.xpos[body]) @ into.T
    centre, tensor = masses @ centres / masses.sum(), np.zeros((3, 3))
    for part, mass, arm in zip(parts, masses, centres - centre):
        axes = into @ data.ximat[part].reshape(3, 3)
        tensor += axes @ np.diag(model.body_inertia[part]) @ axes.T + mass * (
            arm @ arm * np.eye(3) - np.outer(arm, arm)
        )
    inertia, axes = np.linalg.eigh(tensor)
    mujoco.mju_mat2Quat(quat := np.zeros(4), (axes * np.linalg.det(axes)).flatten())
    return masses.sum(), centre, quat, inertia


def _welded_extras(matching: Matching) -> dict[int, list[int]]:
    """The source's massive, jointless bodies that the target lacks, by the matched body that carries them."""
    there, matched, extras = matching.source.scene.model, set(matching.bodies.values()), dict[int, list[int]]()
    for body in set(matching.source.bodies.tolist()) - matched:
        carrier = next(above for above in ancestors(there, body) if above in matched)
        if there.body_mass[body] and there.body_weldid[body] == there.body_weldid[carrier]:
            extras.setdefault(carrier, []).append(body)
    return extras


def _masses(matching: Matching) -> Iterator[Difference]:
    """A jointless body that only the target has, such as a payload, weighs nothing in the source."""
    here, there, extras = matching.target.scene.model, matching.source.scene.model, _welded_extras(matching)
    for i in matching.target.bodies.tolist():
        name, own = label(matching.target, "body", i), _inertial(here, i, [])
        if (j := matching.bodies.get(i)) is not None:
            theirs = _inertial(there, j, extras.get(j, []))
            yield from _differing("mass", name, "body_gravcomp", i, here.body_gravcomp[i], there.body_gravcomp[j])
        elif here.body_jntnum[i]:
            continue
        else:
            theirs = (0.0, own[1], own[2], np.zeros(3))
        yield from _differing("mass", name, "body_mass", i, own[0], theirs[0])
        yield from _differing("mass", name, "body_ipos", i, own[1], theirs[1])
        if not same(_tensor(*own[2:]), _tensor(*theirs[2:])):
            yield from _differing("mass", name, "body_iquat", i, own[2], theirs[2])
            yield from _differing("mass", name, "body_inertia", i, own[3], theirs[3])


def _placements(matching: Matching) -> Iterator[Difference]:
    here, there = matching.target.scene.model, matching.source.scene.model
    for i, j in matching.bodies.items():
        if matching.bodies.get(here.body_parentid[i]) == there.body_parentid[j]:
            for field in ("body_pos", "body_quat"):
                sides = getattr(here, field)[i], getattr(there, field)[j]
                yield from _differing("placement", label(matching.target, "body", i), field, i, *sides)


def _contacts(matching: Matching) -> Iterator[Difference]:
    robot, here, there = matching.target, matching.target.scene.model, matching.source.scene.model

    def owner(geom: int) -> str:
        return label(robot, "geom", geom) if geom in robot.floor else label(robot, "body", here.geom_bodyid[geom])

    for i, j in matching.surfaces.items():
        for field in (f"geom_{name}" for name in _GEOM_FIELDS):
            yield from _differing("contact", owner(i), field, i, getattr(here, field)[i], getattr(there, field)[j])
    for i, j in matching.pairs.items():
        name = owner(here.pair_geom2[i] if here.pair_geom1[i] in robot.floor else here.pair_geom1[i])
        for field in (f"pair_{name}" for name in _PAIR_FIELDS):
            yield from _differing("contact", name, field, i, getattr(here, field)[i], getattr(there, field)[j])


def _options(matching: Matching) -> Iterator[Difference]:
    for name in _SOLVER + _MEDIUM:
        sides = (read_field(robot.scene.model, f"opt.{name}") for robot in (matching.target, matching.source))
        yield from _differing("solver", name, f"opt.{name}", None, *sides)


def find_differences(matching: Matching, efforts: bool = True) -> list[Difference]:
    """Without `efforts` the scenes' torque limits do not act, and are not compared."""
    finders = (_joints, *[_efforts] * efforts, _masses, _placements, _contacts, _options)
    return sorted((found for find in finders for found in find(matching)), key=lambda d: GROUPS.index(d.group))
