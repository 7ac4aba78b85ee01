"""The findings of `verify`, `residual`, `infer` and `deviation`, and the wording of their causes.

The mistakes that `verify` names at boundaries B, A and C are in `mismatches`.
"""

from collections.abc import Mapping, Sequence

from gkjax.core.findings import FindingKind, Severity
from gkjax.core.result import Cause

_LISTED = 6

# A joint's or an axis's name, the value that was found, and the value that was expected.
Compared = tuple[str, float, float]


def short_list(items: Sequence[str]) -> str:
    """Join the first few items with commas, and count the rest."""
    text = ", ".join(items[:_LISTED])
    if len(items) > _LISTED:
        text += f" and {len(items) - _LISTED} more"
    return text


# What was not checked.

POLICY_NOT_CHECKED = FindingKind(
    "NOT_CHECKED",
    Severity.WARNING,
    "A check was left out, because an input or a channel of the trace that it needs is absent.",
    "boundary B was not checked: give policy=PATH",
    "Give or record what the message names, and run again.",
)
TARGETS_NOT_CHECKED = POLICY_NOT_CHECKED.reworded("the joint targets were not checked: record {lacking}")
GAINS_NOT_CHECKED = POLICY_NOT_CHECKED.reworded("the gains were not checked: record {lacking}")
SENSOR_TERM_NOT_CHECKED = POLICY_NOT_CHECKED.reworded(
    "{term} was not checked: it is the scene's sensor {sensor}, which a trace's state cannot rebuild"
)
CUSTOM_TERM_NOT_CHECKED = POLICY_NOT_CHECKED.reworded(
    "{term} was not checked: it is your own function, which a trace's state cannot rebuild"
)
SCAN_NOT_CHECKED = POLICY_NOT_CHECKED.reworded("{term} was not checked: a trace does not hold the ground that it saw")
YAW_NOT_CHECKED = POLICY_NOT_CHECKED.reworded(
    "{term} was not checked: a trace does not say where the IMU's yaw is zero"
)
IMU_TERM_NOT_CHECKED = POLICY_NOT_CHECKED.reworded(
    "{term} was not checked: it is measured at {imu}; add scene=PATH to say where that is"
)
SCENE_NOT_JUDGED = POLICY_NOT_CHECKED.reworded(
    "the scene was not judged: physics comes after the contract is confirmed",
    "Settle the causes and findings of boundaries B, A and C first.",
)
SCENE_NOT_RUN = POLICY_NOT_CHECKED.reworded(
    "the scene only gave the robot's shape, and nothing ran on it: give policy=PATH"
)
KEYS_NEED_SCENE = FindingKind(
    "KEY_UNUSED",
    Severity.WARNING,
    "A key was given that had no effect.",
    "without scene= and policy= nothing runs, so {keys} had no effect",
    "Add scene=PATH, or remove the key.",
)
DRIVE_NOT_COMPARED = KEYS_NEED_SCENE.reworded(
    "drive= had no effect, since deviation does not compare how the PD law is simulated", "Remove the key."
)

# The recording.

UNDER_EXCITED = FindingKind(
    "UNDER_EXCITED",
    Severity.FAILURE,
    "The trace has too little motion to show every mistake, so it cannot pass.",
    "{advice}",
    "Record again as the message says; gkjax.recorder.scheduled_command gives a schedule that is enough.",
)
RECORD_NEXT = FindingKind(
    "RECORD_NEXT",
    Severity.NOTE,
    "A richer recording would show further kinds of mistake.",
    "{advice}",
    "Add this to the next recording.",
)
SELF_CONSISTENT = FindingKind(
    "SELF_CONSISTENT",
    Severity.NOTE,
    "An evaluator wrote the trace, so agreement says nothing about the training environment.",
    "an evaluator wrote this trace, so it is no independent reference",
    "Record a trace in the training environment or on the robot.",
)
RECORDING_UNFINISHED = FindingKind(
    "RECORDING_UNFINISHED",
    Severity.NOTE,
    "The recorder was not closed, so its journal was read up to the last whole row.",
    "the recorder stopped after {rows} rows",
    "Close the recorder, or use it in a with block.",
)


def vary_columns(term: str, columns: Sequence[str]) -> str:
    """Return the advice for columns that never move."""
    return f"vary {short_list(columns)} in {term}: a wrong scale, sign or delay there would not show"


def separate_columns(term: str, first: str, second: str) -> str:
    """Return the advice for two columns that move alike."""
    return f"make {first} and {second} differ in {term}: a swap of the two would not show"


def turn_base(term: str, hidden_mistake: str) -> str:
    """Return the advice for a base that moves too little to tell one frame from another."""
    return f"turn and tilt the base: it would not show if {term} {hidden_mistake}"


# Noise and rounding.

OBSERVATION_NOISE = FindingKind(
    "OBSERVATION_NOISE",
    Severity.NOTE,
    "A term carries the white noise that the trace states, and was judged within it.",
    "{term} carries white noise, of standard deviation {size:.3g} before its scale, as the trace states; "
    "it was judged within that noise",
    "Record with the noise off to find smaller mistakes, or several in one term.",
)
UNSTATED_NOISE = FindingKind(
    "UNSTATED_NOISE",
    Severity.FAILURE,
    "A signal carries white noise that the trace does not state, so its boundary stays open.",
    "{term} carries white noise, of standard deviation {size:.3g} before its scale, which the trace does not state; "
    "record with the noise off",
    "Record with the noise off, or state an observation's noise as obs_noise.",
)
UNSTATED_OBSERVATION_NOISE = UNSTATED_NOISE.reworded(
    f"{UNSTATED_NOISE.wording}, or state it as obs_noise in the manifest"
)


def _rounded_signal(term: str, scales: Sequence[Compared], offsets: Sequence[tuple[str, float]]) -> str:
    items = [f"scale of {label} {found:.4g} for {stated:g}" for label, found, stated in scales]
    items += [f"offset of {label} {shift:+.2g}" for label, shift in offsets]
    return f"{term} agrees within the config's rounding: {short_list(items)}"


def _rounded_gains(term: str, gains: Sequence[Compared]) -> str:
    items = [f"{joint} {found:.4g} for {stated:g}" for joint, found, stated in gains]
    return f"{term} agrees within the config's rounding: {short_list(items)}"


def _rounded_fields(values: Sequence[tuple[str, Compared]]) -> str:
    items = [f"{field} of {label} {deployed:.4g} for {trained:.4g}" for field, (label, deployed, trained) in values]
    return f"within the export's rounding, the furthest first: {short_list(items)}"


SIGNAL_ROUNDED = FindingKind(
    "export_rounding",
    Severity.NOTE,
    "A number differs, but only within half a unit of the last digit that the config prints.",
    _rounded_signal,
    "Export the config with more digits if the difference matters.",
)
GAINS_ROUNDED = SIGNAL_ROUNDED.reworded(_rounded_gains)
FIELDS_ROUNDED = SIGNAL_ROUNDED.reworded(_rounded_fields)

# Efforts and their limits.


def _efforts_clip(levels: Mapping[str, float]) -> str:
    items = ", ".join(f"{joint} at {level:.4g}" for joint, level in levels.items())
    return f"the contract states no limits, and efforts clip (N m): {items}"


def _other_limits_act(clips: Sequence[Compared], peaks: Sequence[Compared]) -> str:
    items = [f"{joint} clips at {level:.4g} for {stated:g}" for joint, level, stated in clips]
    items += [f"{joint} reaches {peak:.4g} for {stated:g}" for joint, peak, stated in peaks]
    return f"the trace's effort limits are not the contract's (N m): {', '.join(items)}"


def _other_limits(limits: Sequence[Compared]) -> str:
    items = [f"{joint} {deployed:g} for {trained:g}" for joint, deployed, trained in limits]
    return f"effort limits differ (N m): {short_list(items)}"


EFFORT_CLIPPED = FindingKind(
    "EFFORT_CLIPPED",
    Severity.NOTE,
    "The recorded efforts clip, and the contract states no limits to compare the levels with.",
    _efforts_clip,
    "Check the levels against the limits that the policy was trained with.",
)
LIMIT_DIFFERENCE_ACTIVE = FindingKind(
    "LIMIT_DIFFERENCE_ACTIVE",
    Severity.WARNING,
    "The recorded efforts clip at other levels than the contract's limits, or go beyond them.",
    _other_limits_act,
    "Make the limits agree, or run the policy under the recorded ones to see whether it matters.",
)
LIMIT_DIFFERENCE = FindingKind(
    "LIMIT_DIFFERENCE",
    Severity.WARNING,
    "The deployment has other effort limits than training had.",
    _other_limits,
    "Run the policy under the deployed limits to see whether it matters.",
)
EFFORTS_NOISY = FindingKind(
    "GAINS_UNCONFIRMED",
    Severity.FAILURE,
    "The gains of some joints cannot be read from their efforts, so boundary C stays open.",
    "the efforts of {joints} follow the PD law only within noise; record the commanded torque, not a measured one",
    "Record the commanded torque, in motion that stays within the limits.",
)
EFFORTS_SPEED_LIMITED = EFFORTS_NOISY.reworded(
    "the efforts of {joints} fall short of the PD law on some large demands, as under a limit that depends on speed"
)
EFFORTS_SATURATED = EFFORTS_NOISY.reworded(
    "the efforts of {joints} hardly leave their limits, so the gains cannot be read; record gentler motion"
)

# Boundary D and the fitted parameters.

HOW_TO_RECORD_PHYSICS = (
    "record p/qpos, p/qvel, p/ctrl, p/step and p/substep for at least {min_steps} physics steps in a row, "
    "and list every push in the manifest"
)
DYNAMICS_NOT_CHECKED = POLICY_NOT_CHECKED.reworded(f"boundary D was not checked: {HOW_TO_RECORD_PHYSICS}")

_WITHOUT_SOURCE = "Without it D is uncalibrated and there is no counterfactual, which rules out PHYSICS"
NO_SOURCE_MODEL = FindingKind(
    "NO_SOURCE_MODEL",
    Severity.WARNING,
    "The model that the trace was simulated on is not available, so the residual has no floor.",
    f"the trace names no MuJoCo source model; ship the simulated MJCF as model.xml in its manifest. {_WITHOUT_SOURCE}",
    "Record with source_model=, and move the trace and the model together.",
)
SOURCE_MODEL_UNUSABLE = NO_SOURCE_MODEL.reworded("the source model cannot be used ({error}). " + _WITHOUT_SOURCE)
FLOOR_HIGH = FindingKind(
    "FLOOR_HIGH",
    Severity.WARNING,
    "The source model does not explain its own trace, so a small residual confirms nothing.",
    "the source model does not explain its own trace under the drive {drive}, so its floor is high; "
    "give the drive= that was used, or the model as simulated",
    "Give the drive that was used, or the model as it was simulated.",
)


def _not_identified(rival_bodies: Sequence[tuple[str, Sequence[str]]], parameters: Sequence[tuple[str, str]]) -> str:
    parts = [f"mass on {body} is not told from mass on {short_list(rivals)}" for body, rivals in rival_bodies]
    if parameters:
        items = [f"{parameter} of {element}" for parameter, element in parameters]
        parts.append(f"the motion does not determine the {short_list(items)}")
    return "; ".join(parts)


NOT_IDENTIFIED = FindingKind(
    "NOT_IDENTIFIED",
    Severity.NOTE,
    "The recorded motion does not determine some of the fitted parameters.",
    _not_identified,
    "Record motion in which those joints and bodies move more, and independently.",
)
NOTHING_FITTED = NOT_IDENTIFIED.reworded("no parameter was fitted: too few steps have joints that move freely")
FIT_POOR = FindingKind(
    "FIT_POOR",
    Severity.WARNING,
    "The fitted parameters leave much of the residual, so the models differ in something else too.",
    "the fitted parameters explain only {explained:.0%} of the residual that no contact could; "
    "the model differs in something else, so take them as hints",
    "Compare the geometry, inertias and drives of the two models.",
)

# Inferring a contract.

SEVERAL_LAYOUTS = FindingKind(
    "AMBIGUOUS",
    Severity.FAILURE,
    "The trace does not settle a single layout of the observation.",
    "{count} layouts fit, such as [{first}] and [{second}]",
    "Record the state too, with varied commands, and with noise, clips and filters off.",
)
NO_RATES_FOUND = SEVERAL_LAYOUTS.reworded(
    "no columns are the rates of change of others, as gyro and joint velocities are; record the state too"
)
UNKNOWN_COLUMNS = SEVERAL_LAYOUTS.reworded(
    "the columns from {first} of {width} on are no known term, or fit two alike; each column must "
    "vary, with no noise, clip or filter"
)
LAYOUT_REFUTED = SEVERAL_LAYOUTS.reworded("under the only layout that fits, {term} {mismatch}")
SCALE_ESTIMATED = FindingKind(
    "APPROXIMATE",
    Severity.WARNING,
    "The trace bounds or suggests a value of the inferred contract, and does not fix it.",
    "{term}'s scale is about {estimate:.2g}, from the change between rows",
    "Check the value in contract.yaml against the training config.",
)
SCALE_GUESSED = SCALE_ESTIMATED.reworded(f"{SCALE_ESTIMATED.wording}; {{written:g}} is written")
THRESHOLD_GUESSED = SCALE_ESTIMATED.reworded(
    "gait_phase's zero_below lies between {low:.3g} and {high:.3g}; {written:.3g} is written"
)
FIELDS_MISSING = FindingKind(
    "FIELDS_MISSING",
    Severity.WARNING,
    "The trace does not show some fields, so the inferred contract is incomplete.",
    "the trace does not show {fields}, so they are null in contract.yaml; "
    "fill them in, or give contract=PATH or set.FIELD=VALUE",
    "Fill them in, or give contract= or set.FIELD=.",
)
OVERRIDE_NEEDS_WHOLE_CONTRACT = KEYS_NEED_SCENE.reworded(
    "set.{key} applies only once no field is missing", "Give the missing fields too."
)

# Causes. A `place` says where the user's config states a field, as in "kp (deploy.yaml line 7)".


def contract_cause(boundary: str, term: str, pattern: str, text: str, place: str | None) -> Cause:
    """Return the cause for a mismatch between a trace and its contract."""
    message = f"{term} {text}"
    if place:
        message += f". Correct the recorded code, or {place}"
    return Cause(boundary, term, pattern, message)


def deviating_numbers(place: str, values: Sequence[Compared]) -> str:
    """Word a list of numbers that a deployment has otherwise than training."""
    items = [f"{label} {deployed:.4g} for {trained:.4g}" for label, deployed, trained in values]
    return f"{place} differs from training: {short_list(items)}"


def deviating_setting(place: str, deployed: object, trained: object) -> str:
    """Word a setting that a deployment has otherwise than training."""
    return f"{place} is {deployed!s:.80}, and {trained!s:.80} in training"


def deviating_terms(place: str, deployed_layout: str, trained_layout: str) -> str:
    """Word an observation that is made of other terms than in training."""
    return f"{place} gives {deployed_layout}, and training has {trained_layout}"


def deviating_joint_order(place: str, moved: Sequence[tuple[str, int, int]]) -> str:
    """Word joints that are listed in another order. `moved` holds each one's name, deployed and trained place."""
    items = [f"{joint} is at {deployed} for {trained}" for joint, deployed, trained in moved]
    return f"{place} has another order: {short_list(items)}"
