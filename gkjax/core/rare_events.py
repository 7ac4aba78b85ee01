"""The probability of a rare failure, by adaptive importance sampling on the unit cube.

The cross-entropy method moves a mixture of normals, in the cube's normal scores, towards the trials that come nearest
to failing. Later trials are drawn from that mixture and weighted back. A share of them is always drawn plainly, which
bounds every weight. See Rubinstein and Kroese, The Cross-Entropy Method (2004), and Hesterberg,
Technometrics 37 (1995).
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.special import gammaincinv, logsumexp, ndtr

from gkjax.core import stats

Method = Literal["auto", "plain", "importance"]
ROUND = 1000  # trials
_LARGEST_ROUND = 8000
_COMMON = 20  # failures in the first round, with which plain sampling is about as good
_MOST_CLIMBS = 6  # rounds
_ELITE = 0.1  # of a round
_ENOUGH_FAILURES = 30  # to fit a mixture to
_FEWEST_WEIGHED = 3  # rounds; with fewer, a rare heavy weight is too easily missed
_PLAIN_SHARE = 0.08
_EARLIER_SHARE = 0.17  # for the mixtures of the climb, which may hold a way of failing that the last one has lost
_MOST_MODES = 4
_LEAST_DEVIATION = 0.6
_LEAST_INSIDE = 0.2  # for a mode well inside an axis, where a narrow one loses no tail
_NARROW = 0.2  # in the log of a deviation
_WIDENED = 1.15
_SIGNIFICANT = 3.0  # standard errors
FEWEST_EFFECTIVE = 20
LARGEST_SHARE = 0.2  # of the estimate, that one trial may carry


class Endings(NamedTuple):
    """How some trials ended. `nearness` is larger for a trial that came nearer to failing, on any scale."""

    failed: np.ndarray
    nearness: np.ndarray


# Runs a trial at each point `(trials, axes)` of the unit cube. It is also given each one's weight, or None while the
# trials only guide the search. Whatever else is random must be drawn afresh for every trial.
Simulate = Callable[[np.ndarray, np.ndarray | None], Endings]


class Mixture(NamedTuple):
    """Normal distributions with independent axes: `(modes,)` shares, and `(modes, axes)` means and deviations."""

    shares: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    @classmethod
    def plain(cls, axes: int) -> "Mixture":
        """Return the mixture that is uniform on the cube."""
        return cls(np.ones(1), np.zeros((1, axes)), np.ones((1, axes)))

    @classmethod
    def joined(cls, parts: list[tuple[float, "Mixture"]]) -> "Mixture":
        """Return several mixtures as one, each with its share."""
        shares, means, deviations = map(
            np.concatenate, zip(*(own._replace(shares=own.shares * share) for share, own in parts))
        )
        return cls(shares / shares.sum(), means, deviations)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Return normal scores `(count, axes)`."""
        modes = rng.choice(len(self.shares), count, p=self.shares)
        return rng.normal(self.means[modes], self.deviations[modes])

    def log_parts(self, scores: np.ndarray) -> np.ndarray:
        """Return the log of each mode's part of the density, against the plain density, as `(points, modes)`."""
        squares = ((scores[:, None] - self.means) / self.deviations) ** 2 - scores[:, None] ** 2
        return np.asarray(np.log(self.shares) - (0.5 * squares + np.log(self.deviations)).sum(axis=2))

    def weights(self, scores: np.ndarray) -> np.ndarray:
        """Return how much likelier each point is under plain sampling than under this mixture."""
        return np.asarray(np.exp(-logsumexp(self.log_parts(scores), axis=1)))


def effective_count(weights: np.ndarray) -> float:
    """Return how many equal weights would give as steady a sum."""
    return float(weights.sum() ** 2 / (weights**2).sum()) if weights.any() else 0.0


def _modes(scores: np.ndarray, weights: np.ndarray, belonging: np.ndarray) -> Mixture:
    """Fit a mode to each column of `belonging`. An axis stays plain in a mode unless its points clearly avoid that."""
    parts = []
    for own in (belonging * weights[:, None]).T:
        count = effective_count(own)
        if count >= 3:
            mean = np.average(scores, axis=0, weights=own)
            deviation = np.sqrt(np.average((scores - mean) ** 2, axis=0, weights=own))
            is_narrow = np.log(deviation + 1e-9) < -_SIGNIFICANT / np.sqrt(count) - _NARROW
            matters = is_narrow | (np.abs(mean) > _SIGNIFICANT / np.sqrt(count))
            least = np.clip(_LEAST_DEVIATION * np.abs(mean), _LEAST_INSIDE, _LEAST_DEVIATION)
            parts.append((own.sum(), mean * matters, np.where(matters, np.maximum(deviation, least), 1)))
    if not parts:
        return Mixture.plain(scores.shape[1])
    shares, means, deviations = map(np.array, zip(*parts))
    return Mixture(shares / shares.sum(), means, deviations)


def fit_mixture(scores: np.ndarray, weights: np.ndarray, rng: np.random.Generator) -> Mixture:
    """Fit weighted points by expectation and maximisation, with as many modes as Schwarz's criterion allows."""
    count = effective_count(weights)
    fits = []
    for modes in (1, *[*range(2, _MOST_MODES + 1)] * 3):
        centres = scores[rng.choice(len(scores), modes, p=weights / weights.sum())]
        mixture = Mixture(np.ones(modes) / modes, centres, np.ones_like(centres))
        for _ in range(12):
            parts = mixture.log_parts(scores)
            mixture = _modes(scores, weights, np.exp(parts - logsumexp(parts, axis=1, keepdims=True)))
        likelihood = -count * np.average(np.log(mixture.weights(scores)), weights=weights)
        numbers = len(mixture.shares) + 2 * np.count_nonzero(mixture.means)
        fits.append((likelihood - 0.5 * numbers * np.log(count), mixture))
    return max(fits, key=lambda fit: fit[0])[1]


@dataclass(frozen=True, eq=False)
class RareEstimate:
    """The probability of a failure.

    Attributes:
        method: `plain` or `importance`.
        probability: The estimate, or None if the trials do not support one.
        ci95: Its interval. Without an estimate, that is what the plain trials alone show.
        trials: All that were run, with those of the search.
        effective_failures: How many failures of plain sampling the estimate is worth.
        largest_share: The share of the estimate that its heaviest trial carries.
        failures: The numbers of the trials that failed, counted in the order in which they ran.
        scores: The normal scores of those.
        weights: How likely each of those is under plain sampling, against the others.
    """

    method: str
    probability: float | None
    ci95: tuple[float, float]
    trials: int
    effective_failures: float
    largest_share: float
    failures: np.ndarray
    scores: np.ndarray
    weights: np.ndarray


def weighted_interval(weights: np.ndarray, trials: int) -> tuple[float, float]:
    """Return the 95% interval for a weighted count, by Fay and Feuer, Statistics in Medicine 16 (1997)."""
    ends = []
    for own, level in ((weights, 0.025), (np.append(weights, weights.max()), 0.975)):
        shape = effective_count(own)
        ends.append(min(float(gammaincinv(shape, level) * own.sum() / shape / trials), 1.0))
    return ends[0], ends[1]


class _Sampler:
    """Runs rounds of trials, and keeps the failures."""

    def __init__(self, simulate: Simulate, axes: int, rng: np.random.Generator) -> None:
        self.rng = rng
        self.plain = Mixture.plain(axes)
        self.rounds: list[tuple[float, Mixture]] = []
        self.trials = 0
        self.failures = np.zeros(0, int)
        self.scores = np.zeros((0, axes))
        self._simulate = simulate

    def run(self, mixture: Mixture, count: int, is_counted: bool) -> tuple[np.ndarray, Endings]:
        scores = mixture.draw(self.rng, count)
        endings = self._simulate(ndtr(scores), mixture.weights(scores) if is_counted else None)
        self.failures = np.append(self.failures, self.trials + np.flatnonzero(endings.failed))
        self.scores = np.vstack([self.scores, scores[endings.failed]])
        self.rounds.append((count, mixture))
        self.trials += count
        return scores, endings

    def pooled_weights(self, scores: np.ndarray) -> np.ndarray:
        """Return weights for points of any round, as if all had been drawn from all the rounds together."""
        return Mixture.joined(self.rounds).weights(scores)

    def towards(self, scores: np.ndarray) -> Mixture:
        """Return a mixture around these points. It is a little wider than they are, and favours the smaller modes."""
        weights = self.pooled_weights(scores)
        fitted = fit_mixture(scores, np.minimum(weights, np.quantile(weights, 0.95)), self.rng)
        deviations = np.where(fitted.means, np.minimum(_WIDENED * fitted.deviations, 1.1), 1.0)
        return Mixture.joined([(1.0, Mixture(np.sqrt(fitted.shares), fitted.means, deviations))])


def _plain(sampler: _Sampler, most: int, enough: float) -> RareEstimate:
    while sampler.trials < most and len(sampler.failures) < enough:
        sampler.run(sampler.plain, min(sampler.trials, _LARGEST_ROUND, most - sampler.trials), True)
    count = len(sampler.failures)
    interval = stats.interval(count, sampler.trials)
    facts = (sampler.trials, count, 1 / max(count, 1), sampler.failures, sampler.scores, np.ones(count))
    return RareEstimate("plain", count / sampler.trials, interval, *facts)


def _climb(sampler: _Sampler, scores: np.ndarray, endings: Endings, most: int) -> list[Mixture]:
    """Move towards the failures, a tenth of the trials at a time. Return each mixture on the way."""
    climbed: list[Mixture] = []
    while len(sampler.failures) < _ENOUGH_FAILURES and len(climbed) < _MOST_CLIMBS and sampler.trials + ROUND <= most:
        nearness = np.where(endings.failed, np.inf, endings.nearness)
        climbed.append(sampler.towards(scores[np.argsort(-nearness, kind="stable")[: round(_ELITE * len(scores))]]))
        scores, endings = sampler.run(Mixture.joined([(_PLAIN_SHARE, sampler.plain), (1, climbed[-1])]), ROUND, False)
    return climbed


def estimate_probability(
    simulate: Simulate, axes: int, *, method: Method, most: int, precision: float, seed: int
) -> RareEstimate:
    """Estimate how likely a trial is to fail at a uniform point of the unit cube.

    Args:
        simulate: Runs the trials.
        axes: The cube's dimension.
        method: With `auto`, the sampling is plain if failures are common, or if nothing guides a search.
        most: The most trials to run.
        precision: Stop once the 95% interval reaches about this share of the estimate to each side.
        seed: For the points.
    """
    sampler = _Sampler(simulate, axes, np.random.default_rng([seed, axes]))
    enough = (1.96 / precision) ** 2 if precision else np.inf
    scores, first = sampler.run(sampler.plain, min(ROUND, most), True)
    is_common = first.failed.sum() >= _COMMON
    is_unguided = not axes or most < (_FEWEST_WEIGHED + 2) * ROUND or not np.ptp(np.nan_to_num(first.nearness))
    if method == "plain" or (method == "auto" and (is_common or is_unguided)):
        return _plain(sampler, most, enough)

    climbed = _climb(sampler, scores, first, most - _FEWEST_WEIGHED * ROUND) or [sampler.plain]
    kept = [(_PLAIN_SHARE, sampler.plain), *((_EARLIER_SHARE / len(climbed), own) for own in climbed)]
    weights = np.zeros(0)
    counted = 0
    while sampler.trials < most and (counted < _FEWEST_WEIGHED * ROUND or effective_count(weights) < enough):
        aimed = (
            sampler.towards(sampler.scores[-4 * ROUND :]) if len(sampler.failures) >= _ENOUGH_FAILURES else climbed[-1]
        )
        mixture = Mixture.joined([*kept, (1 - _PLAIN_SHARE - _EARLIER_SHARE, aimed)])
        count = min(max(ROUND, counted // 2), _LARGEST_ROUND, most - sampler.trials)
        scores, endings = sampler.run(mixture, count, True)
        weights = np.append(weights, mixture.weights(scores[endings.failed]))
        counted += count

    effective = effective_count(weights)
    largest = float(weights.max() / weights.sum()) if effective else 1.0
    facts = (
        sampler.trials,
        effective,
        largest,
        sampler.failures,
        sampler.scores,
        sampler.pooled_weights(sampler.scores),
    )
    if effective < FEWEST_EFFECTIVE or largest > LARGEST_SHARE:
        return RareEstimate("importance", None, stats.interval(int(first.failed.sum()), len(first.failed)), *facts)
    return RareEstimate("importance", float(weights.sum() / counted), weighted_interval(weights, counted), *facts)
