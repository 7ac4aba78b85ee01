"""Exact intervals for rates, and exact paired tests."""

from collections.abc import Sequence

from scipy.special import betainc, betaincinv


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


def sign_test(wins: int, losses: int) -> float:
    """The one-sided exact p of so many wins among the pairs that differ. On pass and fail, it is McNemar's test."""
    return float(betainc(wins, losses + 1, 0.5)) if wins else 1.0


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[index] = highest = max(highest, min(1.0, (len(p_values) - rank) * p_values[index]))
    return adjusted
