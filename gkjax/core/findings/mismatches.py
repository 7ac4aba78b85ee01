"""The catalogue of mistakes that `verify` can name: each one's pattern, wording and cost.

The text of a mismatch continues a sentence that begins with the signal's name, as in "base_ang_vel is in the world
frame, not the base frame". Where several sets of mismatches reproduce a recorded signal, the cheapest set is named.
A cost says how much of a coincidence it would be for the mistake to fit by chance.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gkjax.core.findings.diagnosis import short_list

DISCRETE_COST = 1.0  # one of a few alternatives, such as a sign or a frame
FITTED_COST = 1.5  # a number that was fitted, such as a scale
BY_COLUMN_COST = 0.125  # added where the columns are not all affected alike
_LESS_USUAL_COST = 0.25  # added so that a more usual mistake wins a tie

UNEXPLAINED = "unexplained"
HISTORY_LAYOUTS = {"term_major": "term by term", "frame_major": "frame by frame"}
HISTORY_ORDERS = {"oldest_first": "oldest first", "newest_first": "newest first"}
_HISTORY_FILLS = {
    "repeat_first": "is filled with the first frame at a reset",
    "zeros": "starts with zeros at a reset",
    "kept": "is kept across a reset",
}
_STARTS = {
    "repeat": "starts from its first value",
    "zero": "starts at zero",
    "rest": "starts from a zero input",
    "kept": "is kept across a reset",
    "other": "starts each episode from values of its own",
}

Labels = tuple[str, ...]


class Mismatch(NamedTuple):
    """One way in which a recorded signal departs from the contract.

    Attributes:
        pattern: The kind of mistake, as `Cause.pattern` gives it.
        text: What is wrong, in words that follow the signal's name.
        key: The last part of the contract's field that it concerns, if there is one.
        cost: What it adds to the cost of an explanation.
        columns: The joints or axes that are affected, where the mistake is not in the whole signal.
        size: The mistake's number, such as a factor, a delay or a level.
    """

    pattern: str
    text: str
    key: str = ""
    cost: float = DISCRETE_COST
    columns: Labels = ()
    size: float | None = None


# The signal was computed from something else.

WORLD_FRAME = Mismatch("frame", "is in the world frame, not the base frame")
TRANSPOSED_ROTATION = Mismatch("frame", "is rotated the wrong way, by R where the transpose of R is needed")
HEADING_FRAME = Mismatch("frame", "is in the heading frame, which leaves out the base's roll and pitch")
ROTATED_TWICE = Mismatch("frame", "is rotated into the base frame although it was there already")
XYZW_READ_AS_WXYZ = Mismatch("quaternion", "is computed from an xyzw quaternion read as wxyz")
WXYZ_READ_AS_XYZW = Mismatch("quaternion", "is computed from a wxyz quaternion read as xyzw")
FINITE_DIFFERENCE = Mismatch("source", "is a finite difference of the joint positions, and not their velocity")
TARGET_AS_LAST_ACTION = Mismatch("source", "holds the joint target, and not the raw action")
LAST_ACTION_KEPT = Mismatch("init", "is kept across a reset, where it should start at zero")
LAST_ACTION_UNCLIPPED = Mismatch("clip", "is taken before the contract's raw clip")
RELATIVE_ACTION = Mismatch(
    "relative", "is the action added to the current joint position, and the contract adds it to the offset", "relative"
)
ABSOLUTE_ACTION = Mismatch(
    "relative", "is the action added to the offset, and the contract adds it to the current position", "relative"
)


def wrong_constant(found: list[float], stated: list[float], varies: bool) -> Mismatch:
    """A term that should be constant has another value, or varies."""
    text = f"starts as {found}, and the contract has {stated} throughout"
    return Mismatch(UNEXPLAINED if varies else "offset", text, "value")


# The gait clock.

CLOCK_KEPT = Mismatch("init", "has a clock that is kept across a reset")
CLOCK_READ_AFTER_ADVANCING = Mismatch(
    "delay", "is read after its clock advances, so it is 1 step early", cost=DISCRETE_COST - BY_COLUMN_COST
)
CLOCK_READ_BEFORE_ADVANCING = Mismatch(
    "delay", "is read before its clock advances, so it is 1 step late", cost=DISCRETE_COST - BY_COLUMN_COST
)


def clock_period(found_s: float, stated_s: float) -> Mismatch:
    """The clock runs at another rate."""
    text = f"has a period of {found_s:.4g} s, and the contract has {stated_s:g} s"
    return Mismatch("rate", text, "period", FITTED_COST, size=found_s)


def clock_never_zeroed(stated: float) -> Mismatch:
    """The clock runs for commands that are smaller than the contract's threshold."""
    return Mismatch("threshold", f"runs on for commands under {stated:g}, where the contract zeroes it", "zero_below")


def clock_threshold(low: float, high: float, stated: float) -> Mismatch:
    """The clock is zeroed below a threshold that lies between `low` and `high`."""
    text = f"is zeroed for commands up to {low:.3g} and runs from {high:.3g}, and the contract has {stated:g}"
    return Mismatch("threshold", text, "zero_below", DISCRETE_COST + BY_COLUMN_COST)


# Timing and filtering.

NEVER_REFRESHED = Mismatch("unfilled", "keeps its first value for the whole episode")


def policy_rate(found_s: float, stated_s: float) -> Mismatch:
    """The policy ran with another period."""
    text = f"is updated at {1 / found_s:.4g} Hz by the trace's own clock, and the contract has {1 / stated_s:.4g} Hz"
    return Mismatch("rate", text, "policy_dt", size=found_s)


def refreshed_every(steps: int) -> Mismatch:
    """The signal is held for several policy steps at a time."""
    return Mismatch("rate", f"is refreshed only every {steps} steps", size=steps)


def delay(steps: int, stated: int) -> Mismatch:
    """The signal is delayed by another number of steps. A delay of -1 is a row that was logged too late."""
    if steps < 0:
        text = "is 1 step early, as when a row is logged after the step"
    elif steps == 1:
        text = "is 1 step late"
    else:
        text = f"is {steps} steps late"
    if stated:
        text += f" where the contract has {stated}"
    return Mismatch("delay", text, "delay_steps", size=steps)


def column_delays(columns: Labels, steps: np.ndarray) -> Mismatch:
    """Only some columns are delayed, or some by more than others."""
    items = short_list([f"{label} by {count}" for label, count in zip(columns, steps)])
    cost = DISCRETE_COST + BY_COLUMN_COST
    return Mismatch("delay", f"is late in some columns, in steps: {items}", "", cost, columns, float(steps.max()))


def part_step_delay(steps: float, columns: Labels) -> Mismatch:
    """The signal is delayed by no whole number of steps."""
    which = f" in {short_list(columns)}" if columns else ""
    text = f"is about {steps:.2g} of a step late{which}, or is a blend of two steps' values"
    return Mismatch("delay", text, "", FITTED_COST, columns, steps)


def low_pass_filter(smoothing: float, stated: float) -> Mismatch:
    """The signal has another first-order filter. A smoothing of 1 is no filter."""
    if smoothing == 1:
        return Mismatch("filter", f"is not filtered, and the contract has {stated:g}", "filter", size=1.0)
    text = f"is low-pass filtered, y += {smoothing:.3g} (x - y) at each step"
    if stated < 1:
        text += f", where the contract has {stated:g}"
    return Mismatch("filter", text, "filter", FITTED_COST, size=smoothing)


def wrong_start(start: str) -> Mismatch:
    """The contract's own delay line or filter begins an episode in another way."""
    cost = FITTED_COST if start == "other" else DISCRETE_COST
    return Mismatch("init", f"has a delay line or filter that {_STARTS[start]}", cost=cost)


def with_start(mismatch: Mismatch, start: str) -> Mismatch:
    """Add to a wrong delay or filter how it begins an episode. A way that is not known makes it less likely."""
    cost = mismatch.cost + FITTED_COST if start == "other" else mismatch.cost
    return mismatch._replace(text=f"{mismatch.text} (it {_STARTS[start]})", cost=cost)


# The order of the columns.


def permutation(labels: Sequence[str], read_from: np.ndarray) -> Mismatch:
    """Column j holds what belongs in column `read_from[j]`. One that is read twice makes that less likely."""
    moved = [(labels[column], labels[other]) for column, other in enumerate(read_from) if other != column]
    pairs = short_list([f"{label} holds {other}" for label, other in moved])
    text = f"has {len(moved)} of {len(labels)} columns out of place: {pairs}"
    has_copies = len(set(read_from.tolist())) < len(read_from)
    cost = DISCRETE_COST + FITTED_COST if has_copies else DISCRETE_COST
    return Mismatch("permutation", text, "joints", cost, tuple(label for label, _ in moved))


def fixed_rotation(degrees: float, axis: np.ndarray) -> Mismatch:
    """A vector is measured in a frame that is turned against the base."""
    about = ", ".join(f"{round(value, 2) + 0.0:g}" for value in axis)  # adding 0 turns -0 into 0
    text = f"is rotated by a fixed {degrees:.3g} degrees about ({about}), as by a sensor that is mounted askew"
    return Mismatch("frame", text, cost=FITTED_COST + _LESS_USUAL_COST, size=degrees)


# Scales, offsets and clips.


def opposite_sign(columns: Labels = ()) -> Mismatch:
    """Some columns have the opposite sign. With no `columns`, the whole signal has."""
    if not columns:
        return Mismatch("sign", "has the opposite sign", "scale")
    text = f"has the opposite sign for {short_list(columns)}"
    return Mismatch("sign", text, "scale", DISCRETE_COST + BY_COLUMN_COST, columns)


def common_scale(factor: float, exact: bool, found: np.ndarray, stated: np.ndarray) -> Mismatch:
    """Every column is scaled by the same factor, or by nearly the same if it is not `exact`."""
    times = f"{factor:.3g} times" if exact else f"about {factor:.3g} times"
    text = f"is scaled {times} the contract's"
    if np.ptp(stated) == 0:
        text += f" {stated[0]:g}, so {found[0]:.4g}"
    return Mismatch("scale", text, "scale", FITTED_COST, size=factor)


def column_scales(columns: Labels, found: np.ndarray, stated: np.ndarray, ratios: np.ndarray, alike: bool) -> Mismatch:
    """Some columns have other scales. `alike` says that they are all wrong by the same factor."""
    items = [
        f"{label} {value:.4g} for {expected:g} ({ratio:.3g} times)"
        for label, value, expected, ratio in zip(columns, found, stated, ratios)
    ]
    cost = FITTED_COST if alike else FITTED_COST + BY_COLUMN_COST
    text = f"is scaled unlike the contract: {short_list(items)}"
    return Mismatch("scale", text, "scale", cost, columns, float(np.median(ratios)))


def offset(columns: Labels, shifts: np.ndarray, alike: bool, is_default_pose: bool) -> Mismatch:
    """Some columns are shifted. `is_default_pose` says that the shifts are those of a pose that was left out."""
    items = short_list([f"{label} {shift:+.4g}" for label, shift in zip(columns, shifts)])
    text = f"leaves out the default pose, which offsets {items}" if is_default_pose else f"is offset: {items}"
    cost = FITTED_COST if alike else FITTED_COST + BY_COLUMN_COST
    largest = float(shifts[np.abs(shifts).argmax()])
    return Mismatch("offset", text, "offset", cost, columns, largest)


def default_pose_applied(columns: Labels, shifts: np.ndarray, sign: int) -> Mismatch:
    """The shifts are the joints' default angles, which do not belong in this signal, or not twice."""
    items = short_list([f"{label} {shift:+.4g}" for label, shift in zip(columns, shifts)])
    text = f"has the default pose {'added to' if sign > 0 else 'subtracted from'} it, which offsets {items}"
    return Mismatch("offset", text, "", FITTED_COST, columns, float(shifts[np.abs(shifts).argmax()]))


def always_zero(columns: Labels, whole_signal: bool) -> Mismatch:
    """Some columns stay zero."""
    which = "" if whole_signal else f" for {short_list(columns)}"
    return Mismatch("unfilled", f"is always zero{which}: it is never filled in", columns=columns)


def never_changes(columns: Labels, values: np.ndarray, whole_signal: bool) -> Mismatch:
    """Some columns stay at values other than zero."""
    items = short_list([f"{label} stays at {value:.4g}" for label, value in zip(columns, values)])
    cost = DISCRETE_COST + _LESS_USUAL_COST if whole_signal else FITTED_COST
    return Mismatch("unfilled", f"never changes: {items}", cost=cost, columns=columns)


def clip_missing(columns: Labels) -> Mismatch:
    """Some columns go beyond the contract's clip."""
    return Mismatch("clip", f"passes the contract's clip for {short_list(columns)}", "clip", columns=columns)


def too_few_clipped(columns: Labels, count: int) -> Mismatch:
    """So few values fall short that any glitch could be the reason."""
    return Mismatch(UNEXPLAINED, f"falls short on {count} rows for {short_list(columns)}", cost=FITTED_COST)


def common_clip(columns: Labels, level: float, count: int, before_scale: bool) -> Mismatch:
    """`count` values are clipped at one level, which applies before or after the scale."""
    when = " before the scale" if before_scale else ""
    text = f"is clipped at {level:.4g}{when} ({count} values of {short_list(columns)})"
    return Mismatch("clip", text, "raw_clip" if before_scale else "clip", FITTED_COST, columns, level)


def column_clips(columns: Labels, levels: Sequence[tuple[str, float]], after_filter: bool = False) -> Mismatch:
    """Each column is clipped at levels of its own. `levels` holds a label and a level for each."""
    items = short_list([f"{label} at {level:.4g}" for label, level in levels])
    if after_filter:
        cost = FITTED_COST + _LESS_USUAL_COST
        return Mismatch("clip", f"is clipped after the filter: {items}", "clip", cost, columns)
    return Mismatch("clip", f"is clipped: {items}", "clip", FITTED_COST + BY_COLUMN_COST, columns)


# The arrangement of the observation.


def term_order(found: int, stated: int) -> Mismatch:
    """A term is at another place in the observation. Places count from 0."""
    return Mismatch("order", f"is term {found + 1} of the observation, and the contract lists it as term {stated + 1}")


def history_arrangement(key: str, found: str, stated: str) -> Mismatch:
    """The history has another `layout` or `order`, as `key` says."""
    words = HISTORY_LAYOUTS | HISTORY_ORDERS
    return Mismatch(key, f"is {words[found]}, and the contract has it {words[stated]}", key)


def history_reversed(terms: Sequence[str]) -> Mismatch:
    """The history of some terms is in the opposite order to that of the others."""
    return Mismatch("order", f"runs the other way for {short_list(terms)} than for the other terms", "order")


def history_fill(found: str | None, stated: str) -> Mismatch:
    """The history is filled in another way at a reset. `found` is None where no single known way fits."""
    text = "holds other values after a reset" if found is None else _HISTORY_FILLS[found]
    return Mismatch("init", f"{text}, and the contract's {_HISTORY_FILLS[stated]}", "fill")


def history_empty(terms: Sequence[str]) -> Mismatch:
    """The older frames of some terms are zero."""
    return Mismatch("unfilled", f"is never filled for {short_list(terms)}: the older frames stay zero")


def history_repeated(terms: Sequence[str]) -> Mismatch:
    """The older frames of some terms are copies of the newest."""
    return Mismatch("unfilled", f"never shifts for {short_list(terms)}: every frame is the newest")


def history_unknown(terms: Sequence[str]) -> Mismatch:
    """The older frames of some terms hold something else."""
    text = f"does not hold the earlier rows' frames for {short_list(terms)}, in any known layout"
    return Mismatch(UNEXPLAINED, text)


# The policy.

RECURRENT_STATE_KEPT = Mismatch("init", "keeps its recurrent state across a reset")
RECURRENT_STATE_DROPPED = Mismatch("init", "starts from a zero recurrent state at every step")
NORMALISER_SKIPPED = Mismatch(
    "mismatch", "was run without its observation normaliser, which this file holds; export it with the normaliser"
)
NORMALISER_MISSING = Mismatch(
    "mismatch",
    "lacks the observation normaliser that the trace's policy had: a shift and a scale for each input "
    "reproduce the recorded actions; export it with the normaliser",
)


def another_policy(wrong_rows: int, rows: int, largest: float, worst_joint: str) -> Mismatch:
    """The policy gives other actions, for no reason that could be found."""
    text = (
        f"gives other actions than the recorded ones on {wrong_rows} of {rows} rows, by up to "
        f"{largest:.3g} ({worst_joint}); check that it is the checkpoint and the export that the trace ran"
    )
    return Mismatch("mismatch", text, size=largest)


# The PD gains.


def zero_gains(joints: Labels) -> Mismatch:
    """A gain is zero on some joints."""
    return Mismatch("unfilled", f"is zero for {short_list(joints)}", columns=joints)


def gains_on_wrong_joints(joints: Labels, found: np.ndarray, stated: np.ndarray, list_order: str | None) -> Mismatch:
    """Some joints have other joints' gains.

    `list_order` is `policy` or `robot` where a list in that order, indexed in the other order, would do this.
    """
    text = "is bound to the wrong joints"
    if list_order:
        index_order = "robot" if list_order == "policy" else "policy"
        text += f", as when a list in the {list_order}'s order is indexed in the {index_order}'s order"
    items = [f"{joint} has {value:.4g} for {expected:g}" for joint, value, expected in zip(joints, found, stated)]
    return Mismatch("permutation", f"{text}: {short_list(items)}", columns=joints)


def gains_scaled_or_moved(scaled: Mismatch) -> Mismatch:
    """Wrong scales fit the gains, and so does a wrong order."""
    return Mismatch(UNEXPLAINED, f"{scaled.text}; a wrong order with one wrong value fits as well")


def gains_partly_unread(mismatch: Mismatch) -> Mismatch:
    """Withdraw the pattern of a wrong gain, because the gains of other joints are not known."""
    text = f"{mismatch.text}; other joints' gains cannot be read, so a wrong order is not excluded"
    return mismatch._replace(pattern=UNEXPLAINED, text=text)


def not_a_pd_law(joints: Labels) -> Mismatch:
    """No gains give the efforts of some joints. The text follows `kp`."""
    text = f"and kd: no values give the efforts of {short_list(joints)}, so the drive is not kp (target - q) - kd qd"
    return Mismatch(UNEXPLAINED, text, columns=joints)


def measured_elsewhere(found: str, stated: str) -> Mismatch:
    """An IMU's signal is that of another body or site."""
    return Mismatch("frame", f"is that of {found}, and not of {stated}", "imu", DISCRETE_COST + _LESS_USUAL_COST)


def gravity_length(norm: float) -> Mismatch:
    """Gravity, judged from the observations alone, is no unit vector."""
    return Mismatch("scale", f"has a norm of {norm:.3g}, and should be a unit vector", "scale", size=norm)


GRAVITY_UP = Mismatch("sign", "points up, as an accelerometer's reading does, and should point down")

# No mistake can be named.

NOTHING_FITS = "no combination of the known kinds of mistake reproduces it"
TOO_LITTLE_SIGNAL = "the trace has too little signal to confirm a cause; record more varied motion"


def explanations_tie(explanations: Sequence[Sequence[Mismatch]]) -> str:
    """Return the reason for `unexplained` where several explanations are equally simple."""
    rivals = []
    for mismatches in explanations[:3]:
        rivals.append("[" + " and ".join(mismatch.text for mismatch in mismatches) + "]")
    return f"two explanations tie, {' or '.join(rivals)}; record more varied motion and commands"


def unexplained(
    reason: str, *, columns: Labels, wrong_rows: int, rows: int, largest: float, worst_column: str, worst_row: int
) -> Mismatch:
    """The signal differs, and no mistake is named for the given `reason`."""
    text = (
        f"differs on {wrong_rows} of {rows} rows in {short_list(columns)}, by up to {largest:.3g} "
        f"({worst_column}, row {worst_row}); {reason}"
    )
    return Mismatch(UNEXPLAINED, text, columns=columns, size=largest)


# A motion tracker's clip is played otherwise.

COLUMN_BY_COLUMN = Mismatch("layout", "lists the rotation's two columns one after the other, and not row by row")


def clip_rate(found: float, stated: float) -> Mismatch:
    """The clip advances at another frame rate."""
    text = f"plays the clip at a frame rate of {found:.3g}, and the contract's is {stated:g}"
    return Mismatch("rate", text if found else "stays on one frame of the clip", "motion.fps", size=found)


def clip_columns(moved: Sequence[tuple[str, str]]) -> Mismatch:
    """The clip's columns go to other joints. Each pair is a column's own joint, and the one that gets it."""
    pairs = short_list([f"{theirs} gets the column of {ours}" for ours, theirs in moved])
    text = f"reads the clip in another joint order: {pairs}"
    return Mismatch("permutation", text, "motion.columns", columns=tuple(theirs for _, theirs in moved))


def clip_lag(steps: float) -> Mismatch:
    """The clip starts late."""
    return Mismatch("delay", f"is {steps:.0f} steps behind the clip", "delay_steps", size=round(steps))


def other_clip(name: str) -> Mismatch:
    """The recorded reference is another motion."""
    text = f"holds another clip: it is no part of {name}, at any frame rate or in any joint order"
    return Mismatch("other_clip", text, "motion.file")


def clip_quaternion(stored: str, read: str) -> Mismatch:
    """The clip's quaternions are read in the other order."""
    return Mismatch(
        "quaternion", f"has the wrong quaternion order: the clip's {stored} is read as {read}", "motion.quat_order"
    )


def other_anchor(body: str, stated: str, side: str) -> Mismatch:
    """Another body is the anchor on the `robot`, in the `clip`, or in `both`."""
    where = {"both": "", "robot": " on the robot's side", "clip": " on the clip's side"}[side]
    return Mismatch("anchor", f"takes {body} as the anchor{where}, and the contract's is {stated}", "motion.anchor")


def heading_not_aligned(gap: float) -> Mismatch:
    """The clip keeps its own heading."""
    text = f"has no heading alignment: the clip is not turned to the robot's start, which is {gap:.2g} rad off"
    return Mismatch("heading", text, "motion.align", size=gap)


def heading_off(gap: float) -> Mismatch:
    """The clip is turned, but not to the robot's heading at the start."""
    text = f"has a heading alignment that is {gap:.2g} rad from the robot's heading at the start"
    return Mismatch("heading", text, "motion.align", size=gap)
