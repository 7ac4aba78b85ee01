"""Exact intervals for rates, exact paired tests, and Wald's sequential test."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, stdtrit

POWER = 0.8
_EXACT_PAIRS = 400
_ALPHA_FOR_LOSSES = 0.9


def lower_bound(events: int, trials: int, confidence: float = 0.95) -> float:
    """The one-sided Clopper-Pearson lower bound on a rate."""
    return float(betaincinv(events, trials - events + 1, 1 - confidence)) if events else 0.0


def upper_bound(events: int, trials: int, confidence: float = 0.95) -> float:
    """The one-sided Clopper-Pearson upper bound on a rate."""
    return float(betaincinv(events + 1, trials - events, confidence)) if events < trials else 1.0


def interval(events: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """The two-sided Clopper-Pearson interval. With no trials it is (0, 1)."""
    each_side = (1 + confidence) / 2
    return lower_bound(events, trials, each_side), upper_bound(events, trials, each_side)


def mean_interval(values: Sequence[float], confidence: float = 0.95) -> tuple[float, float]:
    """Student's interval for the mean of at least two values."""
    half = stdtrit(len(values) - 1, (1 + confidence) / 2) * np.std(values, ddof=1) / math.sqrt(len(values))
    return float(np.mean(values) - half), float(np.mean(values) + half)


def sign_test(wins: int, losses: int) -> float:
    """The one-sided exact p of so many wins among the pairs that differ. On pass and fail, it is McNemar's test."""
    return float(betainc(wins, losses + 1, 0.5)) if wins else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted


class Sprt(NamedTuple):
    """Wald's test of a success rate of at most `p0` against one of at least `p1`."""

    p0: float
    p1: float
    alpha: float
    beta: float

    @property
    def bounds(self) -> tuple[float, float]:
        return math.log(self.beta / (1 - self.alpha)), math.log((1 - self.beta) / self.alpha)

    def evidence(self, success: bool) -> float:
        return math.log(self.p1 / self.p0 if success else (1 - self.p1) / (1 - self.p0))

    def path(self, outcomes: Iterable[bool]) -> list[float]:
        """The log-likelihood ratio, from 0 and after each outcome up to the one that decides."""
        path = [0.0]
        for success in outcomes:
            if self.decision(path[-1]) is not None:
                break
            path.append(path[-1] + self.evidence(success))
        return path

    def decision(self, ratio: float) -> bool | None:
        low, high = self.bounds
        return True if ratio >= high else False if ratio <= low else None

    def to_pass(self, ratio: float = 0.0) -> int:
        """How many unbroken successes would pass from here."""
        return max(1, math.ceil((self.bounds[1] - ratio) / self.evidence(True)))


def signed_rank(differences: Sequence[float]) -> tuple[float, float]:
    """Wilcoxon's one-sided p that the differences lie above 0, and their rank-biserial correlation.

    Zeros are dropped. The p is exact, ties included, for up to 400 differences, and normal beyond.
    """
    values = np.array([value for value in differences if value])
    if not len(values):
        return 1.0, 0.0
    _, group, ties = np.unique(np.abs(values), return_inverse=True, return_counts=True)
    ranks = (2 * np.cumsum(ties) - ties + 1)[group]  # doubled, so that a shared rank is whole
    above, total = int(ranks[values > 0].sum()), int(ranks.sum())
    if len(values) > _EXACT_PAIRS:
        return float(ndtr((total - 2 * above + 2) / np.linalg.norm(ranks))), 2 * above / total - 1
    chances = np.zeros(total + 1)
    chances[0] = 1
    for rank in ranks:
        chances[rank:] += chances[:-rank]
        chances /= 2
    return min(1.0, float(chances[above:].sum())), 2 * above / total - 1


def drop_bound(lost: int, won: int, pairs: int, alpha: float) -> float:
    """An upper bound on the fall in a paired success rate, which is too low in at most `alpha` of all runs.

    It joins exact bounds on the rates of pairs lost and won. Few are won against a good baseline, so the
    losses get most of `alpha`.
    """
    for_losses = _ALPHA_FOR_LOSSES * alpha
    return upper_bound(lost, pairs, 1 - for_losses) - lower_bound(won, pairs, 1 - alpha + for_losses)


def detectable_drop(pairs: int, alpha: float) -> float | None:
    """The smallest fall in success that McNemar's test finds with 80% power, if no pair is won. None for no fall."""
    needed = math.floor(-math.log2(alpha)) + 1
    return float(betaincinv(needed, pairs - needed + 1, POWER)) if needed <= pairs else None
