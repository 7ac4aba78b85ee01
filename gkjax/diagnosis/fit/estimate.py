"""Finding the model that replays a log best, and how well the log determines it.

A wide search gives a start, and robust least squares refines it. An interval has two parts: the scatter between
stretches, and how far the answer moves when the method itself is changed, which stands for what no model captures.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import optimize
from scipy.special import stdtrit
from scipy.stats import qmc

from gkjax.diagnosis.fit.parameters import DELAY, Unknowns

_CANDIDATES = 256
_SEARCHED_SIZES = 4  # how many of an unknown's own sizes the search goes from its nominal value
_SEARCHED_DELAY_MS = 60
_SCOUTED_STRETCHES = 6
_DIFFERENCE = 0.25  # of an unknown's size: a step that is well above the roughness of contacts
_ITERATIONS = 10
_LONGEST_STEP = 3.0  # sizes
_SETTLED = 0.04  # sizes
_CLEARLY_WORSE = 1.03  # times the misfit
_OUTLIER = 2.0  # standard deviations
_WHOLE_PRIOR = 0.02  # the weight, in standard deviations, that holds an unknown which nothing else determines
_CORRECTION_PRIOR = 2.0  # and that holds a correction by joint near zero

# Gives errors `(candidates, stretches, steps, joints)` for candidates `(candidates, unknowns)` and first rows.
Replay = Callable[[Unknowns, np.ndarray, np.ndarray], np.ndarray]


@dataclass(frozen=True, eq=False)
class ModelFit:
    """The best values, with the errors that they leave and their derivatives by each unknown in its own size."""

    unknowns: Unknowns
    values: np.ndarray
    errors: np.ndarray  # (stretches, steps, joints) rad
    derivatives: np.ndarray  # (stretches, steps, joints, unknowns)

    @property
    def misfit(self) -> float:
        """The geometric mean over the joints of the mean absolute error, by which two models are compared."""
        return float(misfit(self.errors))


def misfit(errors: np.ndarray) -> np.ndarray:
    """Reduce errors `(..., stretches, steps, joints)` as `ModelFit.misfit` does."""
    return np.asarray(np.exp(np.log(np.abs(errors).mean(axis=(-3, -2)) + 1e-6).mean(axis=-1)))


def _spread(errors: np.ndarray) -> np.ndarray:
    """Return each joint's typical error. No joint counts for much more than the usual one."""
    spread = 1.48 * np.median(np.abs(errors), axis=(0, 1))
    return np.asarray(np.maximum(spread, 0.5 * np.median(spread)) + 1e-5)


def _priors(unknowns: Unknowns) -> np.ndarray:
    return np.array([_CORRECTION_PRIOR if entry.joints else _WHOLE_PRIOR for entry in unknowns.entries])


def search(replay: Replay, unknowns: Unknowns, starts: np.ndarray, seed: int) -> np.ndarray:
    """Return the best of many candidates that are spread over the likely models, judged on a few stretches."""
    nominal = unknowns.array("nominal")
    low, high = unknowns.array("bounds").T
    reach = np.where(unknowns.array("name") == DELAY, _SEARCHED_DELAY_MS, _SEARCHED_SIZES * unknowns.array("size"))
    points = qmc.Sobol(len(nominal), rng=seed).random(_CANDIDATES)
    candidates = qmc.scale(points, np.maximum(nominal - reach, low), np.minimum(nominal + reach, high))
    candidates[0] = nominal
    few = starts[:: -(-len(starts) // _SCOUTED_STRETCHES)]
    return np.asarray(candidates[misfit(replay(unknowns, candidates, few)).argmin()])


def linearised(replay: Replay, unknowns: Unknowns, values: np.ndarray, starts: np.ndarray) -> ModelFit:
    """Return the errors at some values with their derivatives, from one batch of central differences."""
    sizes = unknowns.array("size")
    steps = np.diag(_DIFFERENCE * sizes)
    around = np.clip([values + steps, values - steps], *unknowns.array("bounds").T)
    errors = replay(unknowns, np.vstack([values, *around]), starts)
    higher, lower = np.split(errors[1:], 2)
    return ModelFit(
        unknowns, values, errors[0], np.moveaxis(higher - lower, 0, -1) * sizes / np.diag(around[0] - around[1])
    )


def _normal_equations(estimate: ModelFit) -> tuple[np.ndarray, np.ndarray]:
    """Return the inverse curvature of the robust cost, and each stretch's share of its gradient."""
    spread = _spread(estimate.errors)
    errors = estimate.errors / spread
    derivatives = estimate.derivatives / spread[:, None]
    weights = 1 / np.sqrt(1 + (errors / _OUTLIER) ** 2)
    flat = (derivatives * weights[..., None] ** 1.5).reshape(-1, derivatives.shape[-1])
    curvature = flat.T @ flat + np.diag(_priors(estimate.unknowns) ** 2)
    return np.linalg.inv(curvature), np.einsum("stj,stju->su", errors * weights, derivatives)


def one_step(estimate: ModelFit) -> np.ndarray:
    """Return the values after one step of Gauss and Newton, within their bounds."""
    unknowns = estimate.unknowns
    sizes = unknowns.array("size")
    inverse, gradients = _normal_equations(estimate)
    from_nominal = (estimate.values - unknowns.array("nominal")) / sizes
    free_step = -inverse @ (gradients.sum(axis=0) + _priors(unknowns) ** 2 * from_nominal)
    root = np.linalg.cholesky(np.linalg.inv(inverse)).T
    room = np.clip((unknowns.array("bounds").T - estimate.values) / sizes, -_LONGEST_STEP, _LONGEST_STEP)
    return np.asarray(estimate.values + sizes * optimize.lsq_linear(root, root @ free_step, tuple(room), "bvls").x)


def refine(replay: Replay, unknowns: Unknowns, start: np.ndarray, starts: np.ndarray) -> ModelFit:
    """Return the values nearest to `start` that leave the least error.

    Contacts make the error rough, so a method that accepts only steps downhill would stall short of the answer. Here a
    step is shortened only if it is clearly worse.
    """
    best = linearised(replay, unknowns, start, starts)
    share = 1.0
    for _ in range(_ITERATIONS):
        step = share * (one_step(best) - best.values)
        if np.abs(step / unknowns.array("size")).max() < _SETTLED:
            break
        tried = linearised(replay, unknowns, best.values + step, starts)
        if tried.misfit > _CLEARLY_WORSE * best.misfit:
            share /= 2
        else:
            best = tried
    return best


@dataclass(frozen=True, eq=False)
class Uncertainty:
    """How far an estimate may be off.

    Attributes:
        covariance: From the scatter between stretches, already widened to 95%.
        shift: How far the estimate moves under another method.
        correlation: How alike the unknowns act on the replay. Near 1 or -1, two cannot be told apart.
    """

    covariance: np.ndarray
    shift: np.ndarray
    correlation: np.ndarray

    @classmethod
    def of(cls, estimate: ModelFit, otherwise: ModelFit) -> "Uncertainty":
        """Judge an estimate, given the same values linearised under another method."""
        sizes = estimate.unknowns.array("size")
        inverse, gradients = _normal_equations(estimate)
        count = len(gradients)
        centred = gradients - gradients.mean(axis=0)
        scatter = inverse @ (centred.T @ centred) @ inverse * count / (count - 1) + inverse
        other_inverse, other_gradients = _normal_equations(otherwise)
        shift = other_inverse @ other_gradients.sum(axis=0) - inverse @ gradients.sum(axis=0)
        deviations = np.sqrt(np.diag(inverse))
        covariance = scatter * np.outer(sizes, sizes) * stdtrit(count - 1, 0.975) ** 2
        return cls(covariance, shift * sizes, inverse / np.outer(deviations, deviations))

    def half_width(self, weights: np.ndarray) -> float:
        """Return half of the 95% interval of a weighted sum of the unknowns."""
        return float(np.sqrt(weights @ self.covariance @ weights) + abs(weights @ self.shift))
