"""Findings of `repair` and `doctor`: what is odd about a config, what an edit shows, and what to do next."""

from collections.abc import Sequence
from typing import Any

from gkjax.core.findings import FindingKind, Severity
from gkjax.core.findings.studies import DEAD_ZONE

Walks = Any  # a `WalkRecord` of `gkjax.diagnosis.repair`, which this package may not import


def conduct(record: Walks) -> str:
    """Say what the robot does, as the end of a sentence that begins "the robot"."""
    if record.falls:
        return f"falls in {record.falls} of {record.trials} trials"
    if record.diverged:
        return f"diverges in {record.diverged} of {record.trials} trials"
    if record.walks < record.trials:
        return f"does not follow its command in {record.trials - record.walks} of {record.trials} trials"
    return f"walks at {record.speed_share:.0%} of the commanded speed" if record.speed_share else "stays upright"


SIDES_DIFFER = FindingKind(
    "CONTRACT_CLUE",
    Severity.WARNING,
    "Something about the config is unusual, or does not fit the policy's weights.",
    "{field} differs between left and right on {pairs} pairs of joints",
    "Compare that field with the training config.",
)
JOINT_ORDER_UNUSUAL = SIDES_DIFFER.reworded("the joints are in no order that a simulator would list them in")
POSE_OUT_OF_RANGE = SIDES_DIFFER.reworded("the default pose is outside the range of {joint}")
OFFSET_IS_NOT_POSE = SIDES_DIFFER.reworded("the action offset is not the default pose")
DAMPING_UNUSUAL = SIDES_DIFFER.reworded("kd is {ratio:.2g} of kp, where {usual:g} is usual")
SCALE_NEGATIVE = SIDES_DIFFER.reworded("{field} is negative")
RATE_UNUSUAL = SIDES_DIFFER.reworded(
    "the policy runs at {hz:.3g} Hz, and most are trained at 50; check the training config"
)
NORMALISER_DISAGREES = SIDES_DIFFER.reworded(
    "the policy's normaliser saw {term} {factor:.2g} times as large as this contract makes it"
)
NORMALISER_LACKS_GRAVITY = SIDES_DIFFER.reworded(
    "the policy's normaliser did not see gravity where and as this contract puts {term}"
)

_SCENE_CHANGES = {
    "friction": "the friction between the feet and the floor is {found:.2g}, and at {tried:g}",
    "armature": "the scene's joints have no armature, and with {tried:g}",
}


def scene_change(name: str, found: float, tried: float) -> str:
    """Say what a scene has and what was tried in its place, as the start of a sentence."""
    return _SCENE_CHANGES[name].format(found=found, tried=tried)


def _scene_suspect(name: str, found: float, tried: float, walks: bool) -> str:
    return f"{scene_change(name, found, tried)} the given contract {'walks unchanged' if walks else 'still fails'}"


SCENE_SUSPECT = FindingKind(
    "SCENE_SUSPECT",
    Severity.WARNING,
    "Something about the scene is odd, and the given config was tried with that put right.",
    _scene_suspect,
    "If the robot then walks, correct the scene and leave the config as it is.",
)


def _values_alike(edit: str, factors: Sequence[float], values: Sequence[float] | None) -> str:
    span = "{:g} to {:g} times the repaired values".format(*factors)
    if values:
        span = "values from {:g} to {:g}".format(*sorted(values))
    return (
        f"{edit}: {span} walk as well, and behavior cannot tell them apart; "
        "take the value from the training config if you have it"
    )


VALUES_ALIKE = FindingKind(
    "VALUES_ALIKE",
    Severity.NOTE,
    "A range of values walks as well as the repaired one.",
    _values_alike,
    "Take the value from the training config.",
)
OTHER_REPAIR = FindingKind(
    "OTHER_REPAIR",
    Severity.WARNING,
    "An edit of another field walks as well.",
    "behavior cannot tell the repair from this one, which is rarer: {edit}",
    "Compare both fields with the training config.",
)


def _format_changed(name: str, unwritable: Sequence[str]) -> str:
    why = f"has no place for {', '.join(unwritable)}" if unwritable else "cannot be edited"
    return f"the given file {why}, so {name} is a gkjax contract"


FORMAT_CHANGED = FindingKind(
    "FORMAT_CHANGED",
    Severity.NOTE,
    "The edit could not be written in the given config's own format.",
    _format_changed,
    "Make the same edit where your own controller reads that field.",
)
OVERRIDE_REPAIRED = FindingKind(
    "OVERRIDE_REPAIRED",
    Severity.NOTE,
    "The mistake was in a `set` or `drive` key.",
    "with {name}, leave out your override of {fields}",
    "Leave that key out.",
)
REPAIR_NOT_PROOF = FindingKind(
    "REPAIR_NOT_PROOF",
    Severity.NOTE,
    "Walking does not prove that a config is the one of training.",
    "the edit makes it walk in this scene, which does not prove that training used it; gkjax verify on a trace does",
    "Record a trace in the training simulator, and run gkjax verify.",
)
CLOSEST_EDIT = FindingKind(
    "CLOSEST_EDIT",
    Severity.NOTE,
    "The best edit that is not a repair.",
    "not a repair, but the closest: {text} (upright in {upright} of {trials} trials, "
    "and following its command in {walks})",
    "Compare that field with the training config.",
)


def _next_steps(scene_faults: Sequence[str], spent_s: float | None) -> str:
    steps = [f"correct the scene's {name}" for name in scene_faults]
    if not steps:
        steps = [f"raise budget_s from {spent_s:g}"] if spent_s else []
        steps.append(
            "check that the policy file is the trained checkpoint, with its normaliser; compare the config with the "
            "training one (gkjax deviation); or record a trace in the training simulator and run gkjax verify"
        )
    return f"next, {'; '.join(steps)}"


NO_REPAIR_FOUND = FindingKind(
    "NO_REPAIR_FOUND",
    Severity.FAILURE,
    "The robot does not walk, and no edit that was tried makes it.",
    _next_steps,
    "Follow the message's steps.",
)
STANDS_AT_SMALL_COMMANDS = DEAD_ZONE.reworded(
    "it stands still at some small commands and follows larger ones, which is the policy's own habit; "
    "gkjax envelope maps it"
)
RARE_FAILURE = FindingKind(
    "RARE_FAILURE",
    Severity.WARNING,
    "A config that needs no repair still failed a few trials.",
    "{failed} trials failed, too few to trace to the contract; try gkjax run",
    "Measure the rate with gkjax run and more seeds.",
)

# doctor

_SUBJECTS = {
    "gains": "the gains",
    "joints": "the joint order",
    "terms": "the order of the terms",
    "policy_dt": "the rate",
}


def _look_at(terms: Sequence[str], before: Walks) -> str:
    subjects = dict.fromkeys(_SUBJECTS.get(term, f"the {term} settings") for term in terms)
    return f"look at {' and '.join(subjects)}: with this config the robot {conduct(before)}"


def use_repaired_file(name: str, edits: Sequence[str], after: Walks) -> str:
    """Word the step that follows a repair."""
    return f"use {name} ({'; '.join(edits)}), with which it walks in {after.walks} of {after.trials}"


def with_next_step(problem: str, next_step: str) -> str:
    """Join a problem and what to do about it."""
    return f"{problem}. Next, {next_step}"


REPAIRED = FindingKind(
    "REPAIRED",
    Severity.FAILURE,
    "The config has a mistake, and an edit mends it.",
    _look_at,
    "Use repaired.yaml, and run gkjax doctor again with it.",
)
FAILS = FindingKind(
    "FAILS",
    Severity.FAILURE,
    "The robot fails a study, although its config needs no repair.",
    "{headline}",
    "No edit of the config helps; record a trace in the training simulator, and run gkjax verify on it.",
)
NEEDS_FRICTION = FindingKind(
    "THIN_MARGIN",
    Severity.WARNING,
    "The policy takes less of a disturbance than real use brings.",
    "it needs a friction of {value:g}",
    "Train with lower friction.",
)
TAKES_LITTLE_LATENCY = NEEDS_FRICTION.reworded("it takes only {value:g} ms of latency", "Train with action delays.")
