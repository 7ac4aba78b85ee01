"""Telling terms apart with no state at hand: a velocity is the rate of change of a position."""

from collections.abc import Mapping

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gkjax.diagnosis.inference.recognise import Reading

_WINDOW = 3  # steps
_RELATED, _EACH_RELATED = 0.6, 0.1  # correlations, of all columns together and of each


def _slope(rate: np.ndarray, change: np.ndarray, reset: np.ndarray) -> float | None:
    """`rate` for each unit of `change` in a step. Sums over a few steps soften impacts that fall between rows."""
    whole = ~sliding_window_view(reset[1:], _WINDOW).any(axis=-1)
    sides = ((rate[1:] + rate[:-1]) / 2, change)
    rate, change = (sliding_window_view(side, _WINDOW, axis=0).sum(axis=-1)[whole] for side in sides)
    both, rates, changes = (rate * change).sum(axis=0), (rate**2).sum(axis=0), (change**2).sum(axis=0)
    if both.sum() <= _RELATED * np.sqrt(rates.sum() * changes.sum()):
        return None
    return float(both.sum() / changes.sum()) if (both > _EACH_RELATED * np.sqrt(rates * changes)).all() else None


def find_resets(obs: np.ndarray, action: np.ndarray) -> np.ndarray:
    """For a log that marks none: the rows whose observation has zeros where the previous action would be."""
    cleared = sliding_window_view(obs == 0, min(action.shape[1], obs.shape[1]), axis=1).all(axis=-1).sum(axis=1)
    return np.append(True, (cleared[1:] > cleared[:-1]) & action[:-1].any(axis=1))


def step_scales(terms: Mapping[str, Reading], reset: np.ndarray) -> dict[str, float] | None:
    """The scales of the gyro and the joint velocities over the policy's period, or None if they are no such terms.

    That of the joint velocities is relative to the joint positions' own.
    """
    if not {"base_ang_vel", "projected_gravity", "joint_pos_rel", "joint_vel_rel"} <= terms.keys():
        return None
    spin, down = terms["base_ang_vel"].values, terms["projected_gravity"].values
    gyro = _slope(np.cross(down, spin), np.diff(down, axis=0), reset)
    joints = _slope(terms["joint_vel_rel"].values, np.diff(terms["joint_pos_rel"].values, axis=0), reset)
    return {"base_ang_vel": gyro, "joint_vel_rel": joints} if gyro and joints else None
