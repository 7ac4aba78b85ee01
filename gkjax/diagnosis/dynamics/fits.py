"""Fitting armature, damping, joint friction and added mass to a trace. No verdict rests on these fits.

The fit is linear least squares on the equations of `equations`. It works on Gram matrices, in which the last row and
column belong to the residual, because it is repeated for many subsets of the parameters and of the steps.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gkjax.core.names import bare
from gkjax.diagnosis.dynamics.equations import JOINT_PARAMETERS, MotionEquations, build_equations
from gkjax.diagnosis.dynamics.inverse import InverseDynamics
from gkjax.diagnosis.dynamics.residual import ABOVE_FLOOR, CLEAN_RESOLUTION, typical_torque
from gkjax.sim.robot import Robot

_JACKKNIFE_BLOCKS = 16  # stretches of time that are left out in turn
_STUDENT_T_95 = 2.131  # for 15 degrees of freedom
_OUTLIER_SHARE = 0.02  # of the steps
_OUTLIER_PASSES = 2
_MIN_STEPS = 30  # on which a parameter must act
_NO_EFFECT = 1e-6
_MAX_INFLATION = 1e3  # the variance inflation at which a parameter is not told from the others
_MAX_MASSES = 2
_MIN_MASS_BENEFIT = 0.25  # the share of the remaining error that a mass must remove
_RIVAL_ERROR = 1.1  # a mass on another body that leaves at most this many times the error is as good an answer
_RIDGE = 1e-10
_FIRST_MOMENT = "first_moment"  # kg m about the scene's centre of mass; the only parameter that may be negative


@dataclass(frozen=True)
class FittedParameter:
    """One parameter of the model that the trace was recorded on.

    Attributes:
        parameter: `armature`, `damping`, `friction`, `mass`, or `first_moment_` and an axis.
        element: The joint or the body.
        scene: Its value in the target scene.
        trace: Its fitted value.
        excess: The scene's value less the fitted one.
        ci95: A 95% jackknife interval of the excess.
        differs: Whether the excess is outside that interval of zero, and its effect is above the error that is left.
        or_on: For a mass, the other bodies on which it would fit as well.
    """

    parameter: str
    element: str
    scene: float
    trace: float
    excess: float
    ci95: list[float]
    differs: bool
    or_on: list[str]


@dataclass(frozen=True)
class UnidentifiedParameter:
    """A parameter that the recorded motion does not determine, and its joint or body."""

    parameter: str
    element: str


@dataclass(frozen=True)
class ParameterFits:
    """All the fits. `explained` is the share of the squared residual that they remove, or None if there was none."""

    parameters: list[FittedParameter]
    not_identified: list[UnidentifiedParameter]
    explained: float | None


class _Parameter(NamedTuple):
    """What one column of the equations stands for."""

    name: str
    element: str
    scene_value: float


def fit_parameters(dynamics: InverseDynamics) -> ParameterFits | None:
    """Fit the parameters to the judged steps. Return None if too few steps have any motion with known forces."""
    equations = build_equations(dynamics)
    if len(np.unique(equations.step)) < _MIN_STEPS:
        return None
    resolution = ABOVE_FLOOR * CLEAN_RESOLUTION * typical_torque(dynamics.robot)
    return _fit(equations, _parameters(dynamics.robot), resolution)


def _parameters(robot: Robot) -> list[_Parameter]:
    """Return the parameters in the order of the columns of `MotionEquations`."""
    model = robot.scene.model
    parameters = []
    for name, field in JOINT_PARAMETERS.items():
        for joint, dof in zip(robot.joint_names, robot.dof_index):
            parameters.append(_Parameter(name, bare(joint), float(getattr(model, field)[dof])))
    for axis in "xyz":
        parameters.append(_Parameter(f"{_FIRST_MOMENT}_{axis}", bare(model.body(robot.trunk).name), 0.0))
    for body in robot.bodies:
        element = bare(model.body(body).name) or f"body {body}"
        parameters.append(_Parameter("mass", element, float(model.body_mass[body])))
    return parameters


def _fit(equations: MotionEquations, parameters: list[_Parameter], resolution: float) -> ParameterFits:
    """Fit the equations. `resolution` is the smallest residual on one step, in N m, that means anything."""
    table = np.column_stack([equations.always_fitted, equations.masses, equations.residual])
    first_mass = equations.always_fitted.shape[1]
    first_of_step = np.flatnonzero(np.diff(equations.step, prepend=-1))
    active_steps = np.logical_or.reduceat(np.abs(table[:, :-1]) > _NO_EFFECT, first_of_step).sum(axis=0)
    norms = np.append(np.maximum(np.linalg.norm(table[:, :-1], axis=0), _NO_EFFECT), 1.0)
    table /= norms
    kept = _without_outliers(table, equations.step)
    block_grams = _block_grams(table[kept], equations.step[kept])
    gram = block_grams.sum(axis=0)

    active = np.flatnonzero(active_steps >= _MIN_STEPS).tolist()
    columns = [column for column in active if column < first_mass]
    negligible_error = resolution**2 * len(first_of_step)
    masses = _choose_masses(gram, columns, [column for column in active if column >= first_mass], negligible_error)
    columns += masses
    coefficients, error = _solve(gram, columns)
    half_widths = _jackknife_half_widths(block_grams, columns)
    inflations = _variance_inflations(gram, columns)
    noticeable = max(resolution, np.sqrt(error / kept.sum()))

    fitted = []
    unidentified = [parameters[column] for column in range(first_mass) if column not in active]
    for column, coefficient, half_width, inflation in zip(columns, coefficients, half_widths, inflations):
        parameter = parameters[column]
        excess = float(coefficient / norms[column])
        margin = float(half_width / norms[column])
        root_steps = np.sqrt(active_steps[column])
        clearly_negative = excess - margin > 1.1 * parameter.scene_value + resolution / norms[column] * root_steps
        if inflation > _MAX_INFLATION or (clearly_negative and not parameter.name.startswith(_FIRST_MOMENT)):
            unidentified.append(parameter)
            continue
        result = FittedParameter(
            parameter=parameter.name,
            element=parameter.element,
            scene=parameter.scene_value,
            trace=parameter.scene_value - excess,
            excess=excess,
            ci95=[excess - margin, excess + margin],
            differs=bool(abs(coefficient) > max(half_width, noticeable * root_steps)),
            or_on=[parameters[rival].element for rival in masses.get(column, ())],
        )
        fitted.append(result)

    total_error = gram[-1, -1]
    return ParameterFits(
        parameters=fitted,
        not_identified=[UnidentifiedParameter(each.name, each.element) for each in unidentified],
        explained=float(1 - error / total_error) if total_error > negligible_error else None,
    )


def _solve(gram: np.ndarray, columns: list[int]) -> tuple[np.ndarray, float]:
    """Fit the residual with these columns. Return their coefficients and the sum of squares that is left."""
    products = gram[columns, -1]
    coefficients = np.linalg.solve(gram[np.ix_(columns, columns)] + _RIDGE * np.eye(len(columns)), products)
    return coefficients, max(float(gram[-1, -1] - coefficients @ products), 0.0)


def _without_outliers(table: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Return which equations to keep. An impact that was not recorded spoils all the equations of its step."""

    def typical(errors: np.ndarray) -> np.ndarray:
        step_errors = np.bincount(step, errors**2)
        return np.asarray(step_errors[step] <= np.quantile(step_errors, 1 - _OUTLIER_SHARE))

    every_column = list(range(table.shape[1] - 1))
    kept = typical(table[:, -1])
    for _ in range(_OUTLIER_PASSES):
        rows = table[kept]
        coefficients, _ = _solve(rows.T @ rows, every_column)
        kept = typical(table @ np.append(-coefficients, 1))
    return kept


def _block_grams(table: np.ndarray, step: np.ndarray) -> np.ndarray:
    """Cut the equations into equal stretches of time, and return the Gram matrix of each."""
    edges = np.searchsorted(step, np.linspace(step[0], step[-1] + 1, _JACKKNIFE_BLOCKS + 1)[1:-1])
    return np.array([block.T @ block for block in np.split(table, edges)])


def _choose_masses(
    gram: np.ndarray, columns: list[int], candidates: list[int], negligible_error: float
) -> dict[int, list[int]]:
    """Add masses one at a time while each removes much of the error. A mass for every body would fit anything.

    Returns:
        For the column of each chosen mass, the columns that would have done about as well.
    """
    chosen: dict[int, list[int]] = {}
    for _ in range(_MAX_MASSES):
        _, before = _solve(gram, [*columns, *chosen])
        errors = {mass: _solve(gram, [*columns, *chosen, mass])[1] for mass in candidates if mass not in chosen}
        if not errors:
            break
        best, *others = sorted(errors, key=lambda mass: errors[mass])
        if before - errors[best] < max(_MIN_MASS_BENEFIT * before, negligible_error):
            break
        chosen[best] = [mass for mass in others if errors[mass] <= _RIVAL_ERROR * errors[best] + negligible_error]
    return chosen


def _jackknife_half_widths(block_grams: np.ndarray, columns: list[int]) -> np.ndarray:
    gram = block_grams.sum(axis=0)
    without_each_block = np.array([_solve(gram - block, columns)[0] for block in block_grams])
    return _STUDENT_T_95 * np.sqrt((_JACKKNIFE_BLOCKS - 1) * without_each_block.var(axis=0))


def _variance_inflations(gram: np.ndarray, columns: list[int]) -> np.ndarray:
    """Return how many times each coefficient's variance is raised by its column's likeness to the others."""
    own = gram[np.ix_(columns, columns)]
    return np.diag(np.linalg.inv(own + _RIDGE * np.eye(len(columns)))) * np.diag(own)
