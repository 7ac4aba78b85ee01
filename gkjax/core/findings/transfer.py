"""The findings of `verify` with a target scene, and the wording of the causes that it finds in the physics."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gkjax.core.findings import FindingKind, Severity
from gkjax.core.findings.diagnosis import POLICY_NOT_CHECKED, short_list
from gkjax.core.findings.simulation import CONTRACT_NOT_EXCLUDED
from gkjax.core.result import Cause

UNLIMITED = 1e6  # stands for the end of a range that is switched off
_SPELLED_OUT = 3  # changes in one cause; the rest are counted
# What a model's field is called in a sentence, and its unit.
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

# The nominal run and the task.

SOURCE_FAILS = FindingKind(
    "SOURCE_FAILS",
    Severity.WARNING,
    "The source model fails the trace's own commands on some seeds.",
    "the source fails {failed} of {seeds} seeds ({how}), so the target is not judged past that on them",
    "Check that the source model is the one that was simulated, or record gentler commands.",
)
TOO_FEW_SEEDS_LOST = FindingKind(
    "NOT_SIGNIFICANT",
    Severity.WARNING,
    "The target does worse than the reference on some seeds, which are too few to rule out chance.",
    "the target loses {lost} seeds ({how}), too few to be sure; raise seeds",
    "Raise seeds.",
)
NO_WALK_JUDGED = FindingKind(
    "NO_WALK_JUDGED",
    Severity.WARNING,
    "The nominal run could judge only falls and standing.",
    "the reference tracks no command that lasts a second, so the nominal run judges no walking; "
    "record longer commands, with the base's velocity",
    "Record commands that last a few seconds each, with the base's linear velocity.",
)
NOMINAL_CUT = FindingKind(
    "NOMINAL_CUT",
    Severity.NOTE,
    "The trace is longer than the nominal run may be.",
    "the nominal run covers the trace's first {seconds:g} s",
    "Cut the trace so that the part in question comes first.",
)
TASK_NOT_RUN = POLICY_NOT_CHECKED.reworded(
    "the task was not run, since the nominal run does not pass", "Settle the nominal run first."
)
TASK_FAILURE_UNEXPLAINED = CONTRACT_NOT_EXCLUDED.reworded(
    "the task's failure is laid on nothing, and a silent contract error in what the trace never did is not excluded",
    "Record a trace with the task's own commands, and verify that.",
)


def failure_in_segment(kind: str, start_s: float, command: str) -> str:
    """Word a run's first failure, such as `fall in the segment from 2.5 s, vx 0.5 m/s`."""
    return f"{kind} in the segment from {start_s:g} s, {command}"


# What no counterfactual can copy.

NOT_SWAPPABLE = FindingKind(
    "NOT_SWAPPABLE",
    Severity.WARNING,
    "The two models differ in something that no counterfactual can copy, so that cannot be named as a cause.",
    lambda descriptions: f"no counterfactual can copy {'; '.join(descriptions)}",
    "Copy these from the source model by hand, and run again.",
)
# By the size of `mjModel` that differs.
OTHER_COUNTS = {
    "neq": "the number of equality constraints",
    "ntendon": "the number of tendons",
    "npair": "the number of contact pairs",
    "nexclude": "the number of excluded pairs",
}


def other_geometry(owners: Sequence[str]) -> str:
    """Word collision geoms that differ, by the bodies that have them."""
    return f"the collision geometry of {short_list(owners)}"


def other_bodies(bodies: Sequence[str]) -> str:
    """Word moving bodies that only one model has."""
    return f"jointed bodies that one model lacks: {short_list(bodies)}"


def other_option(name: str) -> str:
    """Word an option that differs."""
    return f"the option {name}"


def other_start_height(target_m: float, source_m: float) -> str:
    """Word a start at another height above the ground."""
    return f"the start height, {target_m:.3f} m for the source's {source_m:.3f} m"


def other_model_fields(fields: Sequence[str]) -> str:
    """Word any further fields of `mjModel` that differ."""
    return f"the model fields {short_list(fields)}"


# The counterfactual.

COUNTERFACTUAL_WITHOUT_RESIDUAL = FindingKind(
    "COUNTERFACTUAL",
    Severity.WARNING,
    "Taking the source's values helps, but the rest of the evidence for a verdict of PHYSICS is missing.",
    "no cause is named, since the trace's residual is not above a calibrated floor. But {cause}",
    "Record a golden trace with its physics steps and its source model.",
)
COUNTERFACTUAL_WITHOUT_GOLDEN_TRACE = COUNTERFACTUAL_WITHOUT_RESIDUAL.reworded(
    "no cause is named, since only a golden trace on which B, A and C pass excludes a contract error. But {cause}"
)


def patch_does_not_load(error: Exception) -> str:
    """Say why a patched scene that MuJoCo refuses is not written."""
    return "it does not load: " + " ".join(str(error).split())


def patch_loses_seeds(lost: int, seeds: int) -> str:
    """Say why a patched scene that still fails is not written."""
    return f"it loses {lost} of {seeds} seeds"


@dataclass(frozen=True)
class ParameterChange:
    """A value that the target model has otherwise than the source.

    Attributes:
        group: The group of parameters that it is in.
        element: The body, joint or floor that it belongs to, or the name of the option.
        field: The field of `mjModel`, such as `body_mass` or `opt.timestep`.
        source: The source's value.
        target: The target's value.
    """

    group: str
    element: str
    field: str
    source: float | list[float]
    target: float | list[float]


def physics_cause(group: str, swapped: Sequence[ParameterChange], restores: bool) -> Cause:
    """Return the cause for one group, out of changes that together restore the walk, or only help."""
    changes = _describe_changes([change for change in swapped if change.group == group])
    effect = "restores the walk" if restores else "helps, and does not restore the walk"
    other_groups = " and ".join(dict.fromkeys(change.group for change in swapped if change.group != group))
    together = f", together with its {other_groups}," if other_groups else ""
    return Cause("D", group, "parameter", f"{changes}. Taking the source's{together} {effect}")


def _describe_changes(changes: Sequence[ParameterChange]) -> str:
    """Word some changes, with one phrase for all the elements that change alike."""
    elements: dict[tuple[str, str], list[str]] = {}
    for change in changes:
        elements.setdefault(_subject_and_values(change), []).append(change.element)
    phrases = [
        f"{subject} {short_list(list(dict.fromkeys(names)))} {values}" for (subject, values), names in elements.items()
    ]
    if len(phrases) > _SPELLED_OUT:
        phrases = [*phrases[:_SPELLED_OUT], f"{len(phrases) - _SPELLED_OUT} more values differ"]
    return "; ".join(phrases)


def _subject_and_values(change: ParameterChange) -> tuple[str, str]:
    """Return the words before and after an element's name, such as `the mass of` and `is 9 kg here and 8 ...`."""
    quantity, unit = _QUANTITIES.get(change.field, (change.field.partition("_")[2], ""))
    subject = "the option" if change.field.startswith("opt.") else f"the {quantity} of"
    target = np.array(change.target)
    source = np.array(change.source)
    if change.field.endswith("friction"):  # of its several coefficients, only those that differ are shown
        differs = ~np.isclose(target, source)
        target = target[differs]
        source = source[differs]
    values = f"is {_number(target)}{unit} here and {_number(source)} in the source"
    if change.field == "body_mass":
        values += f", {abs(float(target - source)):.4g} kg {'more' if target > source else 'less'}"
    return subject, values


def _number(value: np.ndarray) -> str:
    if np.abs(value).max() >= UNLIMITED:
        return "unlimited"
    if value.size == 1:
        return f"{value.item():.4g}"
    return "(" + ", ".join(f"{part:.4g}" for part in value) + ")"
