"""Findings of `repair` and `doctor`: what is odd about a config, what an edit shows, and what to do next."""

from collections.abc import Sequence
from typing import Any

from gkjax.core.findings import FindingKind, Severity
from gkjax.core.findings.studies import DEAD_ZONE

# Records of `gkjax.diagnosis.repair`, which this package may not import.
Walks = Any  # a `WalkRecord`
Control = Any  # a `SceneControl`
Loop = Any  # an `OwnLoop`


def _symptom(kind: str, axis: str | None, command: float | None, achieved: float | None) -> str:
    if achieved is None:
        return kind
    if axis is None:
        return f"its joint targets reverse by {achieved:.2g} rad at every step"
    return f"on {axis} it achieves {achieved:z.2f} for a command of {command:g}"


def does(record: Walks) -> str:
    """Return the verb for a robot that does what is asked."""
    return "follows its clip" if record.tracks else "walks"


def conduct(record: Walks) -> str:
    """Say what the robot does, as the end of a sentence that begins "the robot"."""
    of_all = f"of {record.trials} trials"
    if record.bad_actions:
        return f"gets an action from the policy that is not a usable number in {record.bad_actions} {of_all}"
    if record.falls:
        return f"falls in {record.falls} {of_all}" + (", and its joint targets shake" if record.shakes else "")
    if record.diverged:
        return f"diverges in {record.diverged} {of_all}"
    if record.walks < record.trials:
        return f"fails {record.trials - record.walks} {of_all} ({_symptom(*record.symptom)})"
    if record.tracks:
        return "leaves its clip only now and then"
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
    "start": "the feet start {found:+.2g} m from the ground, and when they start on it",
    "friction": "the friction between the feet and the floor is {found:.2g}, and at {tried:g}",
    "armature": "the scene has joints with an armature of {found:.2g}, and with {tried:.2g}",
    "limits": "the scene has a torque limit of {found:.3g} where the config states {tried:.3g}, and under the latter",
    "timestep_ms": "the scene's step is {found:g} ms, and at {tried:g} ms",
}
_SCENE_STEPS = {
    "obstacles": "leave the config as it is; use a flat scene, or train the policy on such ground",
    "start": "give start.height=ground, and set the base's height in the scene",
    "friction": "raise the friction in the scene, and leave the config as it is",
    "armature": "give the scene's joints the armature of training, and leave the config as it is",
    "limits": "give limits=contract, or put the config's torque limits in the scene, and leave the config as it is",
    "timestep_ms": "shorten the scene's timestep, and leave the config as it is",
}
_DIRECTIONS = ("ahead", "to the left", "behind", "to the right")
_DRIVES = {"python_pd": "a loop that computes the PD torque at every step", "scene": "the scene's own actuators"}


def _place(obstacle: Any) -> str:
    shape = {"hfield": "height field"}.get(obstacle.shape, obstacle.shape)
    what = f"the {shape} {obstacle.name}".rstrip()
    if obstacle.distance_m < 0.05:
        return f"on {what}, where it starts"
    direction = _DIRECTIONS[round(obstacle.bearing_deg / 90) % 4]
    return f"at {what}, {obstacle.height_m:.2g} m high and {obstacle.distance_m:.1f} m {direction}"


def own_loop_failure(loop: Loop) -> str:
    """Say that the robot fails under the drive that the user probably has."""
    how = "does not follow its command" if loop.first_end_s is None else f"falls after {loop.first_end_s:.2g} s"
    return (
        f"under {_DRIVES[loop.drive]} (drive={loop.drive}), which your own code probably uses, the robot {how}, "
        "although it walks under an implicit drive"
    )


def scene_test(control: Control, loop: Loop | None = None) -> str:
    """Say what a scene has, and how the given contract does with that put right."""
    if control.obstacle:
        return f"the robot walks on the bare floor, and fails {_place(control.obstacle)}"
    if control.name == "obstacles":
        return "the robot fails on the bare floor too, so the edits were tried there"
    change = _SCENE_CHANGES[control.name].format(found=control.found, tried=control.tried)
    return f"{change} the given config walks" + (f" under drive={loop.drive} too" if loop else " unchanged")


def scene_step(control: Control) -> str:
    """Say what to do about a scene in which the given contract walks once it is put right."""
    return _SCENE_STEPS[control.name]


SCENE_SUSPECT = FindingKind(
    "SCENE_SUSPECT",
    Severity.WARNING,
    "Something about the scene is odd, and the given config was tried with that put right.",
    scene_test,
    "If the robot then walks, correct the scene and leave the config as it is.",
)
OWN_LOOP_FAILS = FindingKind(
    "OWN_LOOP_FAILS",
    Severity.FAILURE,
    "The robot walks under gkjax's drive, and fails under the one that a plain MuJoCo loop on this scene has.",
    own_loop_failure,
    "Correct the scene's armature or step. If your loop has another drive, name it with the key drive.",
)
OUT_OF_TIME = FindingKind(
    "OUT_OF_TIME",
    Severity.WARNING,
    "The search for a repair stopped because its time ran out.",
    "the search ran out of its {budget_s:g} s after {contracts} contracts, with more left to try",
    "Raise budget_s.",
)
STILL_FALLS = FindingKind(
    "MAY_COMPENSATE",
    Severity.WARNING,
    "The edit makes the robot walk, and there is a reason to think that it only makes up for another fault.",
    "it still falls in {falls} of {trials} trials",
    "Compare the edited field with the training config before you use it.",
)
STILL_TRACKS_BADLY = STILL_FALLS.reworded("it still follows what is asked worse than healthy policies do")
HAS_A_RIVAL = STILL_FALLS.reworded("another edit does as well ({edit})")
SCENE_DOES_AS_WELL = STILL_FALLS.reworded("a change to the scene does as well")
MORE_UNUSUAL = STILL_FALLS.reworded("the edited config is more unusual than the given one")
RIVALS_UNTRIED = STILL_FALLS.reworded("the time ran out before its rivals were tried")
COMMON_CRUTCH = STILL_FALLS.reworded(lambda term: f"such a change to {_subject(term)} can make up for other faults")


def _values_alike(edit: str, factors: Sequence[float], values: Sequence[float] | None) -> str:
    span = "{:g} to {:g} times the repaired values".format(*factors)
    if values:
        span = "values from {:g} to {:g}".format(*sorted(values))
    return (
        f"{edit}: {span} work as well, and behavior cannot tell them apart; "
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
    "behavior cannot tell the repair from an edit of other fields: {edits}",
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
    "the edit works in this scene, which does not prove that training used it; gkjax verify on a trace does",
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


# The steps of NO_REPAIR_FOUND. Each is given only where the evidence points to it.
STEP_CHECK_OWN_LOOP = "run gkjax check with drive={drive}, or name the drive that your loop does have"
STEP_EXPORT_AGAIN = "export the policy again, and check its normaliser for a division by zero"
STEP_ADD_NORMALISER = (
    "export the policy again with its normaliser: the file holds none, the config scales no joint velocity, "
    "and no edit keeps the robot up"
)
STEP_OWN_CLIP = "give the clip that this policy was trained on, as motion=PATH"
STEP_CLOSEST = "compare with the training config the field of the edit that helped most ({edit})"
STEP_CLUE = "find out why {clue}"
STEP_JITTER = "see whether the policy shakes in training too, and if so train with a penalty on the action rate"
STEP_AXIS = "see whether the policy follows {axis} in the training simulator"
STEP_MORE_TIME = "raise budget_s from {budget_s:g}"
STEP_RECORD = "record a trace in the training simulator and run gkjax verify, since these files point to no cause"

NO_REPAIR_FOUND = FindingKind(
    "NO_REPAIR_FOUND",
    Severity.FAILURE,
    "The robot does not walk, and no edit that was tried makes it.",
    lambda steps: f"next, {'; '.join(steps)}",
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
    "default_pose": "the default pose",
    "imu": "where the IMU is read",
    "drive": "the drive",
    "motion_fps": "the clip's frame rate",
    "motion_quaternion": "the clip's quaternion order",
    "motion_joints": "the clip's joint order",
    "motion_anchor": "the anchor",
    "motion_heading": "the heading alignment",
    "motion_file": "the choice of clip",
}


def _subject(term: str) -> str:
    return _SUBJECTS.get(term, f"the {term} settings")


def _look_at(terms: Sequence[str], before: Walks) -> str:
    subjects = dict.fromkeys(map(_subject, terms))
    return f"look at {' and '.join(subjects)}: with this config the robot {conduct(before)}"


def use_repaired_file(name: str, edits: Sequence[str], after: Walks) -> str:
    """Word the step that follows a repair."""
    return f"use {name} ({'; '.join(edits)}), with which it {does(after)} in {after.walks} of {after.trials}"


def check_helpful_edit(name: str, edits: Sequence[str], doubts: Sequence[str]) -> str:
    """Word the step that follows an edit which may be a crutch."""
    return (
        f"compare {name} ({'; '.join(edits)}) with the training config: it works, but may only compensate, "
        f"since {' and '.join(doubts)}"
    )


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
EDIT_HELPS = FindingKind(
    "EDIT_HELPS",
    Severity.FAILURE,
    "The robot does not walk under the config. An edit makes it, and may only make up for another fault.",
    lambda before: f"the robot {conduct(before)}",
    "Compare repaired.yaml with the training config.",
)
FAILS_WHEN_VARIED = FindingKind(
    "FAILS_WHEN_VARIED",
    Severity.WARNING,
    "Some trials fail when friction, mass, latency, noise and pushes vary in moderate ranges.",
    "{failed} of {trials} trials fail under vary=typical, of which {falls} fall",
    "Find the disturbance that does it with gkjax margins.",
)
FAILS = FindingKind(
    "FAILS",
    Severity.FAILURE,
    "The robot fails a study, although its config needs no repair.",
    "{headline}",
    "Record a trace of what fails in the training simulator, and run gkjax verify on it.",
)
STEP_FLAT_SCENE = "Run it again on a flat scene, since these trials may have met the obstacles in this one."
NEEDS_FRICTION = FindingKind(
    "THIN_MARGIN",
    Severity.WARNING,
    "The policy takes less of a disturbance than real use brings.",
    "it needs a friction of {value:g}",
    "Train with lower friction.",
)
TAKES_LITTLE_LATENCY = NEEDS_FRICTION.reworded("it takes only {value:g} ms of latency", "Train with action delays.")
