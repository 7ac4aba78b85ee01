"""What the move to the target showed, in words."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from gkjax.core.result import Cause
from gkjax.diagnosis.dynamics.study import listed
from gkjax.diagnosis.transfer.counterfactual import Attempt, groups_of
from gkjax.diagnosis.transfer.differences import UNLIMITED, Difference
from gkjax.diagnosis.transfer.remedy import PATCHED, Remedy
from gkjax.envs.legged.judge import describe

_QUANTITIES = {
    "body_mass": ("mass", " kg"),
    "body_ipos": ("centre of mass", " m"),
    "body_iquat": ("axes of inertia", ""),
    "body_inertia": ("inertia", " kg m2"),
    "dof_armature": ("armature", " kg m2"),
    "dof_damping": ("damping", " N m s"),
    "dof_frictionloss": ("joint friction", " N m"),
    "jnt_actfrcrange": ("torque limit", " N m"),
}
_SPELLED_OUT = 3


def _number(value: np.ndarray) -> str:
    if np.abs(value).max() >= UNLIMITED:
        return "unlimited"
    return f"{value.item():.4g}" if value.size == 1 else "(" + ", ".join(f"{v:.4g}" for v in value) + ")"


def _changes(differences: Sequence[Difference]) -> str:
    """Elements with the same change share a phrase."""
    phrases: dict[tuple[str, str], dict[str, None]] = {}
    for d in differences:
        quantity, unit = _QUANTITIES.get(d.field, (d.field.partition("_")[2] if d.row is not None else "option", ""))
        moved = ~np.isclose(d.target, d.source)
        own, theirs = (d.target[moved], d.source[moved]) if d.field.endswith("friction") else (d.target, d.source)
        text = f"is {_number(own)}{unit} here and {_number(theirs)} in the source"
        if d.field == "body_mass":
            text += f", {abs(float(own - theirs)):.4g} kg {'more' if own > theirs else 'less'}"
        phrases.setdefault((quantity, text), {})[d.element] = None
    parts = [
        f"the {quantity} {'' if quantity == 'option' else 'of '}{listed(list(elements))} {text}"
        for (quantity, text), elements in phrases.items()
    ]
    if len(parts) > _SPELLED_OUT:
        parts[_SPELLED_OUT:] = [f"{len(parts) - _SPELLED_OUT} more values differ"]
    return "; ".join(parts)


def causes_of(found: Sequence[Attempt], remedy: Remedy | None) -> list[Cause]:
    """One for each group. `remedy` narrows the first attempt."""
    causes: dict[str, Cause] = {}
    for attempt in found:
        swap = remedy.swap if remedy and attempt is found[0] else attempt.swap
        for group in groups_of(swap):
            others = " and ".join(other for other in groups_of(swap) if other != group)
            effect = "restores the walk" if attempt.restores else "helps, and does not restore the walk"
            text = f"{_changes([d for d in swap if d.group == group])}. Taking the source's"
            text += f", together with its {others}, {effect}" if others else f" {effect}"
            causes.setdefault(group, Cause("D", group, "parameter", text))
    return list(causes.values())


def remedy_sentence(remedy: Remedy | None) -> str:
    if remedy is None:
        return ""
    text = ""
    if edge := remedy.summary["threshold"]:
        text = (
            f" It starts to fail between {edge['passes_at']:.0%} and {edge['fails_at']:.0%} of the way from the source."
        )
    patched = remedy.summary["patched"]
    if remedy.xml:
        seeds = patched["seeds"]
        return f"{text} {PATCHED} keeps up with the source on {seeds - patched['lost']} of {seeds} seeds."
    return f"{text} No {PATCHED} was written, since {patched['reason']}."


def first_failure(nominal: Mapping[str, Any], side: str) -> str:
    """Such as `fall from 2.5 s, at vx 0.5 m/s`."""
    worst = nominal[side]["first_failures"][0]
    segment = nominal["segments"][worst["segment"]]
    return f"{worst['kind']} in the segment from {segment['start_s']:g} s, {describe(segment['command'])}"


def nominal_sentence(nominal: Mapping[str, Any]) -> str:
    seeds, reference = nominal["target"]["trials"], nominal["reference"]
    if nominal["status"] == "open":
        how = first_failure(nominal, "target")
        return f"The target fails early on most seeds ({how}), and yet not significantly more than the {reference}."
    if nominal["status"] == "fail":
        how = first_failure(nominal, "target")
        return f"The target does worse than the {reference} on {nominal['lost']} of {seeds} seeds ({how})."
    return f"The target keeps up with the {reference} on {seeds - nominal['lost']} of {seeds} seeds."
