"""Exact intervals for rates."""

from scipy.special import betaincinv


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
