"""Armature, damping, joint friction and added mass, fitted to the trace alone. No verdict rests on them."""

from typing import Any

import numpy as np

from gkjax.core.names import bare
from gkjax.diagnosis.dynamics.equations import JOINT_FIELDS, Equations, build_equations
from gkjax.diagnosis.dynamics.inverse import Playback
from gkjax.diagnosis.dynamics.residual import ABOVE, RESOLUTION_CLEAN, scales

_BLOCKS, _STUDENT_95 = 16, 2.131  # stretches of time that are left out in turn, and t for 15 degrees of freedom
_OUTLIERS = 0.02  # the share of the rows that the second pass leaves out
_MIN_ROWS = 30
_COLLINEAR = 1e3  # the variance inflation at which a parameter is not told from the others
_MAX_MASSES = 2
_MASS_GAIN = 0.25  # the share of the remaining error that a mass must remove
_RIVAL = 1.1  # another body whose mass leaves at most this much of the error is as good an answer
_RIDGE = 1e-10
_MOMENT = "first_moment"  # kg m about the scene's centre of mass, and the one parameter that may be negative


def _solve(gram: np.ndarray, columns: list[int]) -> tuple[np.ndarray, float]:
    """The coefficients and the squared error. The last column of `gram` is the residual's."""
    moment = gram[columns, -1]
    fitted = np.linalg.solve(gram[np.ix_(columns, columns)] + _RIDGE * np.eye(len(columns)), moment)
    return fitted, max(float(gram[-1, -1] - fitted @ moment), 0.0)


def _add_masses(gram: np.ndarray, columns: list[int], masses: list[int], least: float) -> dict[int, list[int]]:
    """The few masses that the trace calls for, each with its rivals. A mass for every body would fit anything."""
    chosen: dict[int, list[int]] = {}
    for _ in range(_MAX_MASSES):
        before = _solve(gram, [*columns, *chosen])[1]
        after = {mass: _solve(gram, [*columns, *chosen, mass])[1] for mass in masses if mass not in chosen}
        if not after or before - (best := min(after.values())) < max(_MASS_GAIN * before, least):
            break
        first, *rivals = sorted((mass for mass in after if after[mass] <= _RIVAL * best + least), key=after.__getitem__)
        chosen[first] = rivals
    return chosen


def _grams(table: np.ndarray, row: np.ndarray) -> np.ndarray:
    edges = np.searchsorted(row, np.linspace(row[0], row[-1] + 1, _BLOCKS + 1)[1:-1])
    return np.array([block.T @ block for block in np.split(table, edges)])


def _without_outliers(table: np.ndarray, row: np.ndarray) -> np.ndarray:
    """Whether each equation is kept. An impact that was not recorded spoils its whole row."""
    error = table[:, -1]
    for _ in range(2):
        size = np.bincount(row, error**2)
        keep = size[row] <= np.quantile(size, 1 - _OUTLIERS)
        fitted, _ = _solve((part := table[keep]).T @ part, list(range(table.shape[1] - 1)))
        error = table @ np.append(-fitted, 1)
    size = np.bincount(row, error**2)
    return np.asarray(size[row] <= np.quantile(size, 1 - _OUTLIERS))


def _labels(playback: Playback) -> list[dict[str, Any]]:
    robot, model = playback.robot, playback.robot.scene.model
    labels = [
        {"parameter": parameter, "element": bare(name), "scene": float(getattr(model, field)[dof])}
        for parameter, field in JOINT_FIELDS.items()
        for name, dof in zip(robot.joint_names, robot.dof_index)
    ]
    trunk = bare(model.body(robot.trunk).name)
    labels += [{"parameter": f"{_MOMENT}_{axis}", "element": trunk, "scene": 0.0} for axis in "xyz"]
    masses = [(bare(model.body(body).name) or f"body {body}", float(model.body_mass[body])) for body in robot.bodies]
    return labels + [{"parameter": "mass", "element": name, "scene": mass} for name, mass in masses]


def _estimates(grams: np.ndarray, columns: list[int]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The coefficients, the half-widths of their jackknife intervals, and their variance inflation."""
    gram = grams.sum(axis=0)
    partial = np.array([_solve(gram - block, columns)[0] for block in grams])
    own = gram[np.ix_(columns, columns)]
    inflation = np.diag(np.linalg.inv(own + _RIDGE * np.eye(len(columns)))) * np.diag(own)
    return _solve(gram, columns)[0], _STUDENT_95 * np.sqrt((_BLOCKS - 1) * partial.var(axis=0)), inflation


def _fit(equations: Equations, labels: list[dict[str, Any]], resolution: float) -> dict[str, Any]:
    table, count = np.column_stack([equations.fixed, equations.masses, equations.residual]), equations.fixed.shape[1]
    norm = np.append(np.maximum(np.linalg.norm(table[:, :-1], axis=0), 1e-6), 1.0)
    starts = np.flatnonzero(np.diff(equations.row, prepend=-1))
    rows = np.logical_or.reduceat(np.abs(table[:, :-1]) > 1e-6, starts).sum(axis=0)
    table /= norm
    keep = _without_outliers(table, equations.row)
    grams, seen = _grams(table[keep], equations.row[keep]), np.flatnonzero(rows >= _MIN_ROWS).tolist()
    gram, columns = grams.sum(axis=0), [column for column in seen if column < count]
    masses = _add_masses(gram, columns, [column for column in seen if column >= count], resolution**2 * len(starts))
    columns += masses
    error = _solve(gram, columns)[1]
    noticeable = max(resolution, np.sqrt(error / keep.sum()))
    parameters, unknown = [], [labels[column] for column in range(count) if column not in seen]
    for column, fitted, width, inflation in zip(columns, *_estimates(grams, columns)):
        label, excess, margin = labels[column], float(fitted / norm[column]), float(width / norm[column])
        negative = excess - margin > 1.1 * label["scene"] + resolution / norm[column] * np.sqrt(rows[column])
        if inflation > _COLLINEAR or (negative and not label["parameter"].startswith(_MOMENT)):
            unknown.append(label)
            continue
        found = {
            "trace": label["scene"] - excess,
            "excess": excess,
            "ci95": [excess - margin, excess + margin],
        }
        found["differs"] = bool(abs(fitted) > max(width, noticeable * np.sqrt(rows[column])))
        found["or_on"] = [labels[rival]["element"] for rival in masses.get(column, ())]
        parameters.append(label | found)
    return {
        "parameters": parameters,
        "not_identified": [{key: label[key] for key in ("parameter", "element")} for label in unknown],
        "explained": float(1 - error / gram[-1, -1]) if gram[-1, -1] > resolution**2 * len(starts) else None,
    }


def fit_parameters(playback: Playback) -> dict[str, Any] | None:
    """`excess` is the scene's value less the trace's. None where too few rows have a known force."""
    equations = build_equations(playback)
    if len(np.unique(equations.row)) < _MIN_ROWS:
        return None
    return _fit(equations, _labels(playback), ABOVE * RESOLUTION_CLEAN * scales(playback.robot)[1])
