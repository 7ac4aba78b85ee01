"""Every parameter of the target that differs from the source's, and that can be given the source's value."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import mujoco
import numpy as np

from gkjax.core import rotations
from gkjax.core.findings.transfer import UNLIMITED, ParameterChange
from gkjax.diagnosis.transfer.matching import ModelMatching, element_name
from gkjax.envs.legged.axes import read_field
from gkjax.sim.actuators import scene_limits
from gkjax.sim.robot import ancestors

# The groups of parameters that a counterfactual swaps, and that a cause names.
GROUPS = ("armature", "damping", "ranges", "effort", "mass", "placement", "contact", "solver")

# The group of each field of a degree of freedom, and of a joint.
_DOF_FIELDS = {"dof_armature": "armature", "dof_damping": "damping", "dof_frictionloss": "damping"}
_JOINT_FIELDS = {
    "jnt_stiffness": "damping",
    "jnt_solref": "ranges",
    "jnt_solimp": "ranges",
    "jnt_axis": "placement",
    "jnt_pos": "placement",
}
_GEOM_FIELDS = ("friction", "solref", "solimp", "margin", "gap", "condim", "priority")
_PAIR_FIELDS = ("friction", "solref", "solimp", "margin", "gap", "dim")
_SOLVER = ("timestep", "solver", "cone", "impratio", "iterations", "ls_iterations", "noslip_iterations", "tolerance")
_MEDIUM = ("gravity", "density", "viscosity", "wind")
_RANGE_SWITCHES = {"jnt_range": "jnt_limited", "jnt_actfrcrange": "jnt_actfrclimited"}


@dataclass(frozen=True, eq=False)
class ModelDifference:
    """One row of one model field, which the two models have different values in.

    Attributes:
        group: One of `GROUPS`.
        element: The body, joint or floor that it belongs to, or the name of the option.
        field: The field of `mjModel`, such as `body_mass` or `opt.timestep`.
        row: The row in the target's field. An option has none.
        target: The target's value.
        source: The source's value.
    """

    group: str
    element: str
    field: str
    row: int | None
    target: np.ndarray
    source: np.ndarray

    @property
    def quantity(self) -> str:
        """What it is swapped together with. Principal inertias mean nothing without their axes."""
        return "body_inertia" if self.field == "body_iquat" else self.field

    @property
    def gradual(self) -> bool:
        """Whether the values between the two mean something, and can run in one batch."""
        ends = np.array([self.target, self.source])
        if ends.dtype.kind != "f" or self.field == "opt.timestep" or np.abs(ends).max() >= UNLIMITED:
            return False
        # MuJoCo reads a positive solref as a time constant, and a negative one as a stiffness.
        changes_meaning = self.field.endswith("solref") and (np.prod(ends, axis=0) < 0).any()
        return not changes_meaning

    def params(self, share: float = 0.0) -> dict[str, float]:
        """Return a trial's params for the value that lies `share` of the way from the source's to the target's."""
        value = self.source + share * (self.target - self.source)
        if self.field == "opt.timestep":
            return {"timestep_ms": 1e3 * float(value)}
        if self.field.endswith(("quat", "axis")):
            value = value / np.linalg.norm(value)
        name = self.field if self.row is None else f"{self.field}.{self.row}"
        if not value.ndim:
            return {name: float(value)}
        params = {f"{name}.{index}": float(part) for index, part in enumerate(value)}
        if self.field in _RANGE_SWITCHES and self.target[1] >= UNLIMITED:
            params[f"{_RANGE_SWITCHES[self.field]}.{self.row}"] = 1.0
        return params

    def summary(self) -> ParameterChange:
        """Return the difference as a result holds it."""
        return ParameterChange(self.group, self.element, self.field, self.source.tolist(), self.target.tolist())


class _Inertial(NamedTuple):
    """A body's mass, centre of mass, principal axes and principal inertias, named as in `mjModel`."""

    mass: float
    ipos: np.ndarray
    iquat: np.ndarray
    inertia: np.ndarray

    def tensor(self) -> np.ndarray:
        axes = rotations.rotate(self.iquat, np.eye(3)).T
        return np.asarray(axes @ np.diag(self.inertia) @ axes.T)


def find_differences(matching: ModelMatching, with_efforts: bool = True) -> list[ModelDifference]:
    """Return the differences between two models, in the order of `GROUPS`.

    Leave out `with_efforts` where the contract's torque limits act in place of the scenes' own.
    """
    found = list(_joint_differences(matching))
    if with_efforts:
        found += _effort_differences(matching)
    found += _mass_differences(matching)
    found += _placement_differences(matching)
    found += _contact_differences(matching)
    found += _option_differences(matching)
    return sorted(found, key=lambda difference: GROUPS.index(difference.group))


def same_values(target: Any, source: Any) -> bool:
    """Return whether two values agree within what a model file's printed digits or float32 lose."""
    if np.shape(target) != np.shape(source):
        return False
    return bool(np.allclose(target, source, rtol=2e-5, atol=1e-9 + 2e-6 * np.abs(source).max(initial=0)))


def _compare(
    group: str, element: str, field: str, row: int | None, target: Any, source: Any
) -> Iterator[ModelDifference]:
    """Yield the difference between two values, unless they are the same."""
    target = np.array(target)
    source = np.array(source)
    if field.endswith("quat") and target @ source < 0:  # a quaternion and its negative are the same rotation
        source = -source
    same = np.allclose(target, source, rtol=1e-5, atol=1e-6) if field.endswith("pos") else same_values(target, source)
    if not same:
        yield ModelDifference(group, element, field, row, target, source)


def _compare_rows(
    matching: ModelMatching, group: str, element: str, field: str, row: int, source_row: int
) -> Iterator[ModelDifference]:
    target, source = matching.models
    return _compare(group, element, field, row, getattr(target, field)[row], getattr(source, field)[source_row])


def _joint_range(model: mujoco.MjModel, joint: int) -> np.ndarray:
    return np.asarray(model.jnt_range[joint] if model.jnt_limited[joint] else (-UNLIMITED, UNLIMITED))


def _joint_differences(matching: ModelMatching) -> Iterator[ModelDifference]:
    target, source = matching.models
    for joint, source_joint in matching.joints.items():
        name = element_name(matching.target, "joint", joint)
        dof = int(target.jnt_dofadr[joint])
        for field, group in _DOF_FIELDS.items():
            yield from _compare_rows(matching, group, name, field, dof, source.jnt_dofadr[source_joint])
        for field, group in _JOINT_FIELDS.items():
            yield from _compare_rows(matching, group, name, field, joint, source_joint)
        source_range = _joint_range(source, source_joint)
        yield from _compare("ranges", name, "jnt_range", joint, _joint_range(target, joint), source_range)


def _effort_differences(matching: ModelMatching) -> Iterator[ModelDifference]:
    target_limits = np.clip(scene_limits(matching.target)[0], -UNLIMITED, UNLIMITED)
    source_limits = np.clip(scene_limits(matching.source)[0], -UNLIMITED, UNLIMITED)
    for joint, limit, source_limit in zip(matching.target.joints.tolist(), target_limits, source_limits):
        name = element_name(matching.target, "joint", joint)
        yield from _compare("effort", name, "jnt_actfrcrange", joint, limit, source_limit)


def _mass_differences(matching: ModelMatching) -> Iterator[ModelDifference]:
    """Compare inertials. A jointless body that only one model has, such as a payload, counts as mass."""
    target, source = matching.models
    extra_bodies = _welded_only_in_source(matching)
    for body in matching.target.bodies.tolist():
        name = element_name(matching.target, "body", body)
        in_target = _inertial(target, body)
        source_body = matching.bodies.get(body)
        if source_body is None:
            if target.body_jntnum[body]:
                continue
            in_source = in_target._replace(mass=0.0, inertia=np.zeros(3))
        else:
            in_source = _inertial(source, source_body)
            if source_body in extra_bodies:
                in_source = _combined_inertial(source, source_body, extra_bodies[source_body])
            yield from _compare_rows(matching, "mass", name, "body_gravcomp", body, source_body)

        yield from _compare("mass", name, "body_mass", body, in_target.mass, in_source.mass)
        yield from _compare("mass", name, "body_ipos", body, in_target.ipos, in_source.ipos)
        if not same_values(in_target.tensor(), in_source.tensor()):
            yield from _compare("mass", name, "body_iquat", body, in_target.iquat, in_source.iquat)
            yield from _compare("mass", name, "body_inertia", body, in_target.inertia, in_source.inertia)


def _welded_only_in_source(matching: ModelMatching) -> dict[int, list[int]]:
    """Return the source's jointless bodies with mass that the target lacks, by the matched body that carries them."""
    source = matching.source.scene.model
    matched = set(matching.bodies.values())
    carried: dict[int, list[int]] = {}
    for body in set(matching.source.bodies.tolist()) - matched:
        carrier = next(above for above in ancestors(source, body) if above in matched)
        if source.body_mass[body] and source.body_weldid[body] == source.body_weldid[carrier]:
            carried.setdefault(carrier, []).append(body)
    return carried


def _inertial(model: mujoco.MjModel, body: int) -> _Inertial:
    return _Inertial(model.body_mass[body], model.body_ipos[body], model.body_iquat[body], model.body_inertia[body])


def _combined_inertial(model: mujoco.MjModel, body: int, welded: list[int]) -> _Inertial:
    """Return the inertial of a body together with others that are welded to it, by the parallel axis theorem."""
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    parts = [body, *welded]
    world_to_body = data.xmat[body].reshape(3, 3).T
    masses = model.body_mass[parts]
    centres = (data.xipos[parts] - data.xpos[body]) @ world_to_body.T
    centre = masses @ centres / masses.sum()

    tensor = np.zeros((3, 3))
    for part, mass, arm in zip(parts, masses, centres - centre):
        axes = world_to_body @ data.ximat[part].reshape(3, 3)
        about_own_centre = axes @ np.diag(model.body_inertia[part]) @ axes.T
        tensor += about_own_centre + mass * (arm @ arm * np.eye(3) - np.outer(arm, arm))
    inertia, axes = np.linalg.eigh(tensor)
    right_handed = axes * np.linalg.det(axes)
    quat = np.zeros(4)
    mujoco.mju_mat2Quat(quat, right_handed.flatten())
    return _Inertial(masses.sum(), centre, quat, inertia)


def _placement_differences(matching: ModelMatching) -> Iterator[ModelDifference]:
    target, source = matching.models
    for body, source_body in matching.bodies.items():
        same_parent = matching.bodies.get(target.body_parentid[body]) == source.body_parentid[source_body]
        if same_parent:
            name = element_name(matching.target, "body", body)
            for field in ("body_pos", "body_quat"):
                yield from _compare_rows(matching, "placement", name, field, body, source_body)


def _contact_differences(matching: ModelMatching) -> Iterator[ModelDifference]:
    robot = matching.target
    target = robot.scene.model

    def owner(geom: int) -> str:
        if geom in robot.floor:
            return element_name(robot, "geom", geom)
        return element_name(robot, "body", target.geom_bodyid[geom])

    for geom, source_geom in matching.surfaces.items():
        for field in _GEOM_FIELDS:
            yield from _compare_rows(matching, "contact", owner(geom), f"geom_{field}", geom, source_geom)
    for pair, source_pair in matching.pairs.items():
        first = target.pair_geom1[pair]
        name = owner(target.pair_geom2[pair] if first in robot.floor else first)
        for field in _PAIR_FIELDS:
            yield from _compare_rows(matching, "contact", name, f"pair_{field}", pair, source_pair)


def _option_differences(matching: ModelMatching) -> Iterator[ModelDifference]:
    target, source = matching.models
    for option in _SOLVER + _MEDIUM:
        field = f"opt.{option}"
        yield from _compare("solver", option, field, None, read_field(target, field), read_field(source, field))
