"""The least-squares estimates and statistical tests that explanations are built from.

Arrays are `(rows, columns)`. `x` is a raw signal and `y` is the recorded one. `where` marks the entries that an
estimate may use.
"""

from typing import NamedTuple

import numpy as np

SIGNIFICANT = 36.0  # a rise in the sum of squares, in noise variances: six standard deviations
_TINY = 1e-18  # keeps a division finite where there is no signal
_BIN_ROWS = 12
_MAX_STRETCH = 0.2  # by which a fitted matrix may differ from a rotation
_MAX_AUTOCORRELATION = 5  # standard errors
_MAX_KURTOSIS = 5  # Gaussian noise has 3


class FitCriterion(NamedTuple):
    """When residuals are small enough: each is within the tolerance, or together they are no worse than the noise.

    Attributes:
        tolerance: For each entry, `(rows, columns)`.
        variance: The noise of each column, or None for a signal without noise.
    """

    tolerance: np.ndarray
    variance: np.ndarray | None = None

    def accepts(self, residual: np.ndarray, where: np.ndarray) -> np.ndarray:
        """Return, for each column, whether its residuals are small enough."""
        too_large = (np.abs(residual) > self.tolerance) & where
        exact = ~too_large.any(axis=0)
        if self.variance is None:
            return exact
        squares = (residual**2 * where).sum(axis=0)
        within_noise = squares <= (where.sum(axis=0) + SIGNIFICANT) * self.variance
        return exact | within_noise


class ColumnMoments(NamedTuple):
    """The sums that a straight line through each column needs. `xx` and `xy` are taken about the means."""

    rows: np.ndarray
    mean_x: np.ndarray
    mean_y: np.ndarray
    xx: np.ndarray
    xy: np.ndarray

    @classmethod
    def of(cls, x: np.ndarray, y: np.ndarray, where: np.ndarray) -> "ColumnMoments":
        """Take the moments of the entries in `where`."""
        rows = where.sum(axis=0)
        mean_x = (x * where).sum(axis=0) / np.maximum(rows, 1)
        mean_y = (y * where).sum(axis=0) / np.maximum(rows, 1)
        centred_x = (x - mean_x) * where
        return cls(rows, mean_x, mean_y, (centred_x**2).sum(axis=0), (centred_x * (y - mean_y)).sum(axis=0))

    def fit_line(
        self, prior: np.ndarray, scale_range: np.ndarray | float = np.inf, offset_range: np.ndarray | float = np.inf
    ) -> tuple[np.ndarray, np.ndarray]:
        """Fit y = scale * x + offset to each column, and return the scales and the offsets.

        Args:
            prior: The scale that a column keeps if its entries say nothing.
            scale_range: How far each scale may be from `prior`.
            offset_range: How far each offset may be from zero.
        """
        lowest = prior - scale_range
        highest = prior + scale_range
        ridge = 1e-13 * (self.rows * self.mean_x**2 + 1)
        scale = np.clip((self.xy + ridge * prior) / (self.xx + ridge), lowest, highest)
        offset = np.clip(self.mean_y - scale * self.mean_x, -offset_range, offset_range)

        # The offset may have been cut to its range, so fit the scale again for that offset.
        numerator = self.xy + self.rows * self.mean_x * (self.mean_y - offset) + ridge * prior
        denominator = self.xx + self.rows * self.mean_x**2 + ridge
        return np.clip(numerator / denominator, lowest, highest), offset


def column_extremes(values: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Return each column's lowest and highest value, as `(2, columns)`."""
    lowest = np.where(where, values, np.inf).min(axis=0)
    highest = np.where(where, values, -np.inf).max(axis=0)
    return np.array([lowest, highest])


def unclipped(values: np.ndarray, where: np.ndarray, margin: np.ndarray | float) -> np.ndarray:
    """Return the entries that no clip can have touched: those over `margin` from their column's extremes."""
    lowest, highest = column_extremes(values, where)
    return where & (values > lowest + margin) & (values < highest - margin)


def mean_square(residual: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Return the mean square of each column's entries."""
    return (residual**2 * where).sum(axis=0) / np.maximum(where.sum(axis=0), 1)


def pairwise_errors(x: np.ndarray, y: np.ndarray, where: np.ndarray) -> np.ndarray:
    """Fit a line from every column of `x` to every column of `y`.

    Returns:
        The sum of squares that each line leaves, as `(y columns, x columns)`.
    """
    weight = where.astype(float)
    rows = np.maximum(weight.sum(axis=0), 1)
    x = x - x.mean(axis=0)
    y = (y - (y * weight).sum(axis=0) / rows) * weight
    spread = weight.T @ x**2 - (weight.T @ x) ** 2 / rows[:, None]
    varies = spread > 1e-12 * (x**2).sum(axis=0)
    explained = np.where(varies, (y.T @ x) ** 2 / np.maximum(spread, _TINY), 0)
    return np.maximum((y**2).sum(axis=0)[:, None] - explained, 0)


def match_columns(x: np.ndarray, y: np.ndarray, where: np.ndarray, tolerance: np.ndarray) -> np.ndarray:
    """Return the column of `x` that each column of `y` follows. That is its own, unless another is clearly better."""
    errors = pairwise_errors(x, y, where)
    own = np.arange(y.shape[1])
    rows = np.maximum(where.sum(axis=0), 1)
    acceptable = errors.min(axis=1) * (1 + SIGNIFICANT / rows) + rows * (tolerance / 4) ** 2
    columns = np.where(errors[own, own] <= acceptable, own, errors.argmin(axis=1))

    # A constant column fits anything. If another column has taken its place, it gets one that is left over.
    fits_anything = errors.max(axis=1) <= acceptable
    displaced = own[fits_anything & np.isin(own, columns[~fits_anything])]
    left_over = np.setdiff1d(own, columns)[: len(displaced)]
    columns[displaced[: len(left_over)]] = left_over
    return columns


def _regress_out(values: np.ndarray, regressor: np.ndarray, axis: int) -> np.ndarray:
    """Return `values` without the part that is proportional to `regressor` along `axis`."""
    slope = (values * regressor).sum(axis, keepdims=True) / ((regressor**2).sum(axis, keepdims=True) + _TINY)
    return values - slope * regressor


def _filtered_columns(x: np.ndarray, y: np.ndarray, previous_y: np.ndarray) -> np.ndarray:
    """Return the column of `x` that best explains each column of `y`, once its own previous value is allowed for."""
    x = x - x.mean(axis=0)
    y = y - y.mean(axis=0)
    previous_y = previous_y - previous_y.mean(axis=0)
    spread = (x**2).sum(axis=0) - (previous_y.T @ x) ** 2 / ((previous_y**2).sum(axis=0)[:, None] + _TINY)
    explained = (_regress_out(y, previous_y, axis=0).T @ x) ** 2 / (np.abs(spread) + _TINY)
    return explained.argmax(axis=1)


def smoothing_by_column(x: np.ndarray, y: np.ndarray, previous_y: np.ndarray, where: np.ndarray) -> float:
    """Estimate `a` in y = a f(x) + (1 - a) previous_y, for any f that is linear in pieces and reads any one column.

    The rows are sorted by x and cut into bins, within which f is a line. Each bin gives an estimate, and the
    estimates are weighted by their precision.
    """
    x = x[:, _filtered_columns(x, y, previous_y)]
    order = np.argsort(x, axis=0, kind="stable")[: len(x) // _BIN_ROWS * _BIN_ROWS]

    def binned(values: np.ndarray) -> np.ndarray:
        return np.take_along_axis(values, order, 0).reshape(-1, _BIN_ROWS, y.shape[1])

    mask = binned(where)
    rows = mask.sum(axis=1, keepdims=True)

    def centred(bins: np.ndarray) -> np.ndarray:
        return (bins - (bins * mask).sum(1, keepdims=True) / np.maximum(rows, 1)) * mask

    y_bins = binned(y)
    x_bins = centred(binned(x))
    now = _regress_out(centred(y_bins), x_bins, axis=1)
    before = _regress_out(centred(binned(previous_y)), x_bins, axis=1)
    error = (_regress_out(now, before, axis=1) ** 2).sum(axis=1)
    least_error = 1e-13 * (y_bins**2).sum(axis=1) + _TINY
    weight = np.where(rows[:, 0] >= _BIN_ROWS // 2, 1 / (error + least_error), 0)
    kept_share = (weight * (now * before).sum(axis=1)).sum() / ((weight * (before**2).sum(axis=1)).sum() + _TINY)
    return float(1 - kept_share)


def smoothing_of_mix(x: np.ndarray, y: np.ndarray, previous_y: np.ndarray) -> float:
    """Estimate `a` in y = a (M x + b) + (1 - a) previous_y, for any matrix M."""
    design = np.column_stack([x, np.ones(len(x))])
    both = np.hstack([y, previous_y])
    without_x = both - design @ np.linalg.lstsq(design, both)[0]
    now, before = np.hsplit(without_x, 2)
    return float(1 - (now * before).sum() / ((before**2).sum() + _TINY))


def fit_rotation(x: np.ndarray, y: np.ndarray, where: np.ndarray, with_offset: bool) -> np.ndarray | None:
    """Fit y = diag(scale) R x to 3-vectors, and return the rotation R. Return None if the fit is far from any."""
    design = np.column_stack([x, np.ones(len(x))]) if with_offset else x
    matrix = np.empty((3, 3))
    for axis in range(3):
        used = where[:, axis]
        matrix[axis] = np.linalg.lstsq(design[used], y[used, axis])[0][:3]
    left, stretch, right = np.linalg.svd(matrix / (np.linalg.norm(matrix, axis=1, keepdims=True) + _TINY))
    if np.abs(stretch - 1).max() > _MAX_STRETCH:
        return None
    return left @ right * np.sign(np.linalg.det(left @ right))


def is_white_noise(residual: np.ndarray, where: np.ndarray) -> bool:
    """Return whether every column could be sensor noise: of steady size, and unrelated from row to row."""
    residual = residual * where
    rows = np.maximum(where.sum(axis=0), 1)
    standardised = residual / np.sqrt((residual**2).sum(axis=0) / rows + _TINY)
    autocorrelation = (standardised[1:] * standardised[:-1]).sum(axis=0) / rows
    kurtosis = (standardised**4).sum(axis=0) / rows
    unrelated = np.abs(autocorrelation) < _MAX_AUTOCORRELATION / np.sqrt(rows)
    return bool(unrelated.all() and (kurtosis < _MAX_KURTOSIS).all())
