"""The findings of `risk`, and of a battery's bound on it."""

from collections.abc import Sequence
from typing import Any

from gkjax.core.findings import FindingKind, Severity


def in_words(conditions: Sequence[Any]) -> str:
    """Return what some failures have in common, such as `friction under 0.35 together with kick_mps over 0.8`."""
    first, *others = [
        f"{own.axis} {own.side} {own.value:g}" if own.upto is None else f"{own.axis} from {own.value:g} to {own.upto:g}"
        for own in conditions
    ] or ["no range in particular"]
    return f"{first} together with {' and '.join(others)}" if others else first


def one_in(probability: float) -> str:
    """Return a probability as `1 in 3,400`, or as a percentage if it is large."""
    if probability >= 0.01 or not probability:
        return f"{100 * probability:.3g}%"
    return f"1 in {float(f'{1 / probability:.2g}'):,.0f}"


def _way(way: Any) -> str:
    replay = (
        "none of those replayed fails on C MuJoCo" if way.trial is None else f"trial {way.trial} shows it on C MuJoCo"
    )
    return f"{way.share:.0%} of the failures come with {in_words(way.conditions)}; {replay}"


def _widen(ends: Sequence[tuple[str, str, float]]) -> str:
    parts = [f"{axis} {'up' if side == 'over' else 'down'} past {end:g}" for axis, side, end in ends]
    return f"in training, take {', and '.join(parts)}"


def _scope(is_guided: bool) -> str:
    text = "the figure holds for this model, these ranges and this length of trial, and not for the real robot"
    return f"{text}; a way to fail that gives no warning in the posture may be missed" if is_guided else text


WAY_TO_FAIL = FindingKind(
    "WAY_TO_FAIL",
    Severity.WARNING,
    "Some of the failures have these conditions in common.",
    _way,
    "Watch that trial with gkjax replay.",
)
WIDEN_IN_TRAINING = FindingKind(
    "WIDEN_IN_TRAINING",
    Severity.NOTE,
    "The failures gather at these ends of the ranges.",
    _widen,
    "Train with those ranges wider, or keep the robot away from those conditions.",
)
ESTIMATE_WITHHELD = FindingKind(
    "RISK_WITHHELD",
    Severity.FAILURE,
    "Too few failures, or too uneven weights, support no estimate. The interval is that of the plain trials alone.",
    "no estimate is given: {failures} trials failed, and their weights make them worth {effective:.0f} plain ones",
    "Raise max_trials, or use method=plain.",
)
BOUND_UNDECIDED = FindingKind(
    "RISK_UNDECIDED",
    Severity.FAILURE,
    "The interval of the probability holds the bound that was asked for.",
    "after {trials} trials, the bound of {bound:g} lies within the interval",
    "Raise max_trials, and lower precision.",
)
DIVERGED_COUNTED = FindingKind(
    "RISK_DIVERGED",
    Severity.WARNING,
    "Some simulations diverged, and were counted as failures.",
    "{count} simulations diverged, and are counted as failures",
    "Narrow the ranges, or shorten the scene's time step.",
)
ONLY_FALLS_COUNTED = FindingKind(
    "RISK_ONLY_FALLS",
    Severity.WARNING,
    "Some trials were too short, or too disturbed, to judge more than whether the robot fell.",
    "in {count} of {trials} trials only a fall could count, since too little was left to judge the tracking",
    "Give more seconds, or ask for failure=fall.",
)
RISK_SCOPE = FindingKind(
    "RISK_SCOPE",
    Severity.NOTE,
    "A probability of failure is that of the simulation, under the ranges that were drawn.",
    _scope,
    "Fit the model to the robot with gkjax fit, and choose ranges that cover its work.",
)
