"""Exact intervals for rates, exact paired tests, and Wald's sequential test."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import betainc, betaincinv, ndtr, stdtrit

POWER = 0.8
_MAX_EXACT_PAIRS = 400
_SHARE_OF_ALPHA_FOR_LOSSES = 0.9


def lower_bound(events: int, trials: int, confidence: float = 0.95) -> float:
    """Return the one-sided Clopper-Pearson lower bound on the rate of an event."""
    if not events:
        return 0.0
    return float(betaincinv(events, trials - events + 1, 1 - confidence))


def upper_bound(events: int, trials: int, confidence: float = 0.95) -> float:
    """Return the one-sided Clopper-Pearson upper bound on the rate of an event."""
    if events >= trials:
        return 1.0
    return float(betaincinv(events + 1, trials - events, confidence))


def interval(events: int, trials: int, confidence: float = 0.95) -> tuple[float, float]:
    """Return the two-sided Clopper-Pearson interval for the rate of an event. With no trials it is (0, 1)."""
    each_side = (1 + confidence) / 2
    return lower_bound(events, trials, each_side), upper_bound(events, trials, each_side)


def shared_interval(events: int, trials: int, draws: int) -> tuple[float, float]:
    """Return the 95% interval for a rate among trials that come from only so many independent draws."""
    share = events * draws / max(trials, 1)
    return interval(math.floor(share), draws)[0], interval(math.ceil(share), draws)[1]


def mean_interval(values: Sequence[float], confidence: float = 0.95) -> tuple[float, float]:
    """Return Student's interval for the mean of at least two values."""
    quantile = stdtrit(len(values) - 1, (1 + confidence) / 2)
    half_width = quantile * np.std(values, ddof=1) / math.sqrt(len(values))
    mean = np.mean(values)
    return float(mean - half_width), float(mean + half_width)


def sign_test(wins: int, losses: int) -> float:
    """Return the chance of at least so many wins, if each pair that differs is as likely to be won as lost.

    This is the one-sided exact sign test. On pairs of pass and fail it is McNemar's test.
    """
    if not wins:
        return 1.0
    return float(betainc(wins, losses + 1, 0.5))


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values for the number of tests by Holm's method, and return them in the order given."""
    count = len(p_values)
    adjusted = [1.0] * count
    highest = 0.0
    smallest_first = sorted(range(count), key=lambda index: p_values[index])
    for rank, index in enumerate(smallest_first):
        highest = max(highest, min(1.0, (count - rank) * p_values[index]))
        adjusted[index] = highest
    return adjusted


class Sprt(NamedTuple):
    """Wald's sequential probability ratio test of a success rate.

    The test adds up the log-likelihood ratio of the outcomes, and stops when the sum leaves its bounds.

    Attributes:
        p0: A success rate that should fail, as should any lower one.
        p1: A success rate that should pass, as should any higher one.
        alpha: The chance of a pass when the rate is `p0`.
        beta: The chance of a failure when the rate is `p1`.
    """

    p0: float
    p1: float
    alpha: float
    beta: float

    @property
    def bounds(self) -> tuple[float, float]:
        """The log-likelihood ratio at which the test fails, and the one at which it passes."""
        return math.log(self.beta / (1 - self.alpha)), math.log((1 - self.beta) / self.alpha)

    def evidence(self, success: bool) -> float:
        """Return what one outcome adds to the log-likelihood ratio."""
        if success:
            return math.log(self.p1 / self.p0)
        return math.log((1 - self.p1) / (1 - self.p0))

    def path(self, outcomes: Iterable[bool]) -> list[float]:
        """Return the log-likelihood ratio at the start, and after each outcome up to the one that decides."""
        ratios = [0.0]
        for success in outcomes:
            if self.decision(ratios[-1]) is not None:
                break
            ratios.append(ratios[-1] + self.evidence(success))
        return ratios

    def decision(self, ratio: float) -> bool | None:
        """Return True for a pass at this log-likelihood ratio, False for a failure, and None while undecided."""
        low, high = self.bounds
        if ratio >= high:
            return True
        if ratio <= low:
            return False
        return None

    def to_pass(self, ratio: float = 0.0) -> int:
        """Return how many successes in a row would pass, starting from this log-likelihood ratio."""
        return max(1, math.ceil((self.bounds[1] - ratio) / self.evidence(True)))


def signed_rank(differences: Sequence[float]) -> tuple[float, float]:
    """Run Wilcoxon's signed-rank test of whether paired differences lie above zero.

    Differences of zero are dropped. The p-value is exact, ties included, for up to 400 differences. For more it comes
    from the normal approximation.

    Returns:
        The one-sided p-value, and the rank-biserial correlation, which is an effect size from -1 to 1.
    """
    values = np.array([value for value in differences if value])
    if not len(values):
        return 1.0, 0.0
    _, group, ties = np.unique(np.abs(values), return_inverse=True, return_counts=True)
    ranks = (2 * np.cumsum(ties) - ties + 1)[group]  # doubled, so that the mean rank of a tie is a whole number
    positive_sum = int(ranks[values > 0].sum())
    total = int(ranks.sum())
    correlation = 2 * positive_sum / total - 1
    if len(values) > _MAX_EXACT_PAIRS:
        return float(ndtr((total - 2 * positive_sum + 2) / np.linalg.norm(ranks))), correlation

    # The chance of each sum of positive ranks, when every sign is a fair coin.
    chances = np.zeros(total + 1)
    chances[0] = 1
    for rank in ranks:
        chances[rank:] += chances[:-rank]
        chances /= 2
    return min(1.0, float(chances[positive_sum:].sum())), correlation


def drop_bound(lost: int, won: int, pairs: int, alpha: float) -> float:
    """Return an upper bound on how far a candidate's success rate lies below its baseline's.

    It joins exact bounds on the rate of pairs lost and on the rate of pairs won. Few are won against a good baseline,
    so the losses get most of `alpha`.

    Args:
        lost: The pairs in which only the baseline succeeded.
        won: The pairs in which only the candidate succeeded.
        pairs: All pairs.
        alpha: The largest chance that the bound is too low.
    """
    alpha_for_losses = _SHARE_OF_ALPHA_FOR_LOSSES * alpha
    return upper_bound(lost, pairs, 1 - alpha_for_losses) - lower_bound(won, pairs, 1 - alpha + alpha_for_losses)


def detectable_drop(pairs: int, alpha: float) -> float | None:
    """Return the smallest drop in the success rate that McNemar's test finds with 80% power, if no pair is won.

    The result is None where there are too few pairs to find any drop.
    """
    losses_needed = math.floor(-math.log2(alpha)) + 1
    if losses_needed > pairs:
        return None
    return float(betaincinv(losses_needed, pairs - losses_needed + 1, POWER))
