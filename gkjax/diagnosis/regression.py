"""The estimates that the search is built from. Each takes a mask of the entries that it may use."""

from typing import NamedTuple

import numpy as np

from gkjax.diagnosis.channel import SIGNIFICANT

_TINY = 1e-18
_BIN = 12  # rows


class Moments(NamedTuple):
    """By column: the count, the means, and the centred sums of products."""

    n: np.ndarray
    x: np.ndarray
    y: np.ndarray
    xx: np.ndarray
    xy: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, where: np.ndarray) -> "Moments":
        count = where.sum(axis=0)
        mean_x, mean_y = ((side * where).sum(axis=0) / np.maximum(count, 1) for side in (x, y))
        centred = (x - mean_x) * where
        return cls(count, mean_x, mean_y, (centred**2).sum(axis=0), (centred * (y - mean_y)).sum(axis=0))

    def line(self, prior: np.ndarray, reach: np.ndarray | float, slack: np.ndarray | float) -> tuple[np.ndarray, ...]:
        """The least-squares gain within `reach` of `prior`, and offset within `slack` of 0."""
        ridge = 1e-13 * (self.n * self.x**2 + 1)  # a column that says nothing keeps the prior
        gain = np.clip((self.xy + ridge * prior) / (self.xx + ridge), prior - reach, prior + reach)
        offset = np.clip(self.y - gain * self.x, -slack, slack)
        moment = self.xy + self.n * self.x * (self.y - offset) + ridge * prior
        return np.clip(moment / (self.xx + self.n * self.x**2 + ridge), prior - reach, prior + reach), offset


def extremes(values: np.ndarray, where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.where(where, values, np.inf).min(axis=0), np.where(where, values, -np.inf).max(axis=0)


def interior(values: np.ndarray, where: np.ndarray, margin: np.ndarray | float) -> np.ndarray:
    """The entries that no clip can have touched: all but each column's lowest and highest level."""
    low, high = extremes(values, where)
    return where & (values > low + margin) & (values < high - margin)


def pair_errors(x: np.ndarray, y: np.ndarray, where: np.ndarray) -> np.ndarray:
    """(y columns, x columns): the sum of squares that is left by a line through each pair."""
    weight, x = where.astype(float), x - x.mean(axis=0)
    count = np.maximum(weight.sum(axis=0), 1)
    y = (y - (y * weight).sum(axis=0) / count) * weight
    spread = weight.T @ x**2 - (weight.T @ x) ** 2 / count[:, None]
    explained = np.where(spread > 1e-12 * (x**2).sum(axis=0), (y.T @ x) ** 2 / np.maximum(spread, _TINY), 0)
    return np.maximum((y**2).sum(axis=0)[:, None] - explained, 0)


def match_columns(x: np.ndarray, y: np.ndarray, where: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """The column of `x` that each column of `y` follows: its own, unless another is clearly better."""
    errors, own, count = pair_errors(x, y, where), np.arange(y.shape[1]), np.maximum(where.sum(axis=0), 1)
    allowed = errors.min(axis=1) * (1 + SIGNIFICANT / count) + count * (tolerance / 4) ** 2
    columns = np.where(errors[own, own] <= allowed, own, errors.argmin(axis=1))
    mute = errors.max(axis=1) <= allowed  # these fit anything, so they take the columns that are left over
    displaced = own[mute & np.isin(own, columns[~mute])]
    spare = np.setdiff1d(own, columns)[: len(displaced)]
    columns[displaced[: len(spare)]] = spare
    return columns


def _without(values: np.ndarray, regressor: np.ndarray, axis: int) -> np.ndarray:
    slope = (values * regressor).sum(axis, keepdims=True) / ((regressor**2).sum(axis, keepdims=True) + _TINY)
    return values - slope * regressor


def smoothing_by_column(x: np.ndarray, y: np.ndarray, before: np.ndarray, where: np.ndarray) -> float:
    """`a` in y = a f(x) + (1 - a) before, for any f that is linear in pieces and reads any one column.

    Among rows of nearly equal x, f is a line. Each such bin gives an estimate, weighted by its precision.
    """
    centred_x, centred_y, past = (side - side.mean(axis=0) for side in (x, y, before))
    spread = (centred_x**2).sum(axis=0) - (past.T @ centred_x) ** 2 / ((past**2).sum(axis=0)[:, None] + _TINY)
    x = x[:, ((_without(centred_y, past, 0).T @ centred_x) ** 2 / (np.abs(spread) + _TINY)).argmax(axis=1)]
    order = np.argsort(x, axis=0, kind="stable")[: len(x) // _BIN * _BIN]
    mask, *sides = (np.take_along_axis(a, order, 0).reshape(-1, _BIN, y.shape[1]) for a in (where, x, y, before))
    count = mask.sum(axis=1, keepdims=True)
    x, y, past = ((side - (side * mask).sum(1, keepdims=True) / np.maximum(count, 1)) * mask for side in sides)
    y, past = _without(y, x, 1), _without(past, x, 1)
    floor = 1e-13 * (sides[1] ** 2).sum(axis=1) + _TINY
    weight = (count[:, 0] >= _BIN // 2) / ((_without(y, past, 1) ** 2).sum(axis=1) + floor)
    return float(1 - (weight * (y * past).sum(axis=1)).sum() / ((weight * (past**2).sum(axis=1)).sum() + _TINY))


def smoothing_of_mix(x: np.ndarray, y: np.ndarray, before: np.ndarray) -> float:
    """`a` in y = a (M x + b) + (1 - a) before, for any matrix M."""
    design, both = np.column_stack([x, np.ones(len(x))]), np.hstack([y, before])
    now, past = np.hsplit(both - design @ np.linalg.lstsq(design, both)[0], 2)
    return float(1 - (now * past).sum() / ((past**2).sum() + _TINY))


def fit_rotation(x: np.ndarray, y: np.ndarray, where: np.ndarray, intercept: bool) -> np.ndarray | None:
    """The rotation R nearest to y = diag(gain) R x, or None where the fitted map is nothing like one."""
    design = np.column_stack([x, np.ones(len(x))]) if intercept else x
    rows = np.array([np.linalg.lstsq(design[used], column[used])[0][:3] for column, used in zip(y.T, where.T)])
    left, stretch, right = np.linalg.svd(rows / (np.linalg.norm(rows, axis=1, keepdims=True) + _TINY))
    if np.abs(stretch - 1).max() > 0.2:
        return None
    return left @ right * np.sign(np.linalg.det(left @ right))


def is_white(residual: np.ndarray, where: np.ndarray) -> bool:
    """Whether this could be sensor noise: of steady size, and unrelated from row to row."""
    residual = residual * where
    unit = residual / np.sqrt((residual**2).sum(axis=0) / np.maximum(where.sum(axis=0), 1) + _TINY)
    count = np.maximum(where.sum(axis=0), 1)
    echo = (unit[1:] * unit[:-1]).sum(axis=0) / count
    return bool((np.abs(echo) < 5 / np.sqrt(count)).all() and ((unit**4).sum(axis=0) / count < 5).all())
