"""The findings about a log itself: how it was read, what is wrong with it, and what it shows the robot doing."""

from collections.abc import Sequence

from gkjax.core.findings import FindingKind, Severity
from gkjax.core.findings.diagnosis import EFFORTS_NOISY, POLICY_NOT_CHECKED, short_list


def _rows(rows: Sequence[int]) -> str:
    return f"row{'s' * (len(rows) > 1)} {short_list([str(row) for row in rows])}"


# How it was read.

COLUMNS_RECOGNISED = FindingKind(
    "LOG_COLUMNS",
    Severity.NOTE,
    "The log's columns were recognised by their headers.",
    lambda logger, signals: f"read {f'as a log of {logger}' if logger else 'by its headers'}: {', '.join(signals)}",
    "Give columns=PATH to read it otherwise.",
)
JOINTS_ASSUMED = FindingKind(
    "LOG_JOINT_ORDER",
    Severity.WARNING,
    "The log does not name its joints, so their order was chosen to fit it.",
    "the log names no joints, so its {signal} were taken to be in {order}",
    "List the joints' names as joints: in a file, and give it as columns=PATH.",
)
JOINTS_FROM_POLICY = FindingKind(
    "LOG_JOINTS_UNCONFIRMED",
    Severity.FAILURE,
    "The order of the log's joints was read from the policy's own inputs or outputs, so a wrong order cannot show.",
    "the log names no joints, and only the policy's own columns say which is which, so a wrong order would not show",
    "List the joints' names as joints: in a file and give it as columns=PATH, or give the scene that wrote the log.",
)
ACTION_DERIVED = FindingKind(
    "LOG_ACTION_DERIVED",
    Severity.NOTE,
    "The log holds no actions, so each was taken from the next row's observation.",
    "the log holds no actions, so each was taken from {term} in the next row",
    "Record the action too, so that the policy and that term are checked apart.",
)

# Its rows.

ROWS_UNFILLED = FindingKind(
    "LOG_ROWS_EMPTY",
    Severity.NOTE,
    "Some of the log's rows were never filled in, or have empty cells, and were left out.",
    "{count} of {rows} rows were never filled in, and were left out",
    "Nothing, unless the logger should have filled them.",
)
ROWS_INCOMPLETE = ROWS_UNFILLED.reworded(
    "{count} rows have an empty cell or no finite number in {key}, from row {first} on, and were left out"
)
LAST_LINE_CUT = ROWS_UNFILLED.reworded("the last line of {file} is cut off, and was left out")
ROWS_REPEATED = FindingKind(
    "LOG_ROWS_REPEATED",
    Severity.NOTE,
    "Some rows repeat the row before, as when a logger runs faster than the policy or the sensors.",
    lambda rows: f"the log repeats the step before in {_rows(rows)}; each step was judged once",
    "Log once for each step of the policy.",
)
STATES_REPEATED = ROWS_REPEATED.reworded(
    "{count} of {rows} rows repeat the joint state of the row before while the robot moves",
    "Log each state once, as it arrives.",
)
ROWS_LOST = FindingKind(
    "LOG_ROWS_LOST",
    Severity.WARNING,
    "The log lacks some of the policy's steps, so nothing that depends on those was judged.",
    lambda rows: f"the log has lost steps before {_rows(rows)}; what depends on them was not judged",
    "Log every step of the policy, with a counter or a time.",
)
EVERY_NTH_ROW = ROWS_LOST.reworded(
    "the log holds only one of every {stride} steps; what depends on the steps between was not judged"
)
STARTS_MID_RUN = FindingKind(
    "LOG_STARTS_MID_RUN",
    Severity.NOTE,
    "The log begins after the policy did, so its first rows depend on steps that it lacks.",
    "the log begins while the policy is already running; what depends on earlier steps was not judged",
    "Start the logger before the policy.",
)
RESETS_MOVED = FindingKind(
    "LOG_RESETS",
    Severity.NOTE,
    "The log's reset flags are not where its episodes begin, and were corrected.",
    lambda rows: f"the reset flag is a row off at {_rows(rows)}; it was moved to where the episode begins",
    "Set the flag on the first row of each episode.",
)
RESETS_FOUND = RESETS_MOVED.reworded(lambda rows: f"an episode begins with no reset flag at {_rows(rows)}")

# Its clock and its precision.

CLOCK_UNEVEN = FindingKind(
    "LOG_CLOCK",
    Severity.NOTE,
    "The time between the log's rows varies.",
    "rows are {period_ms:.3g} ms apart, with a jitter of {jitter_ms:.2g} ms and at most {longest_ms:.3g} ms",
    "If the control loop itself is so uneven, try action_latency_ms in gkjax margins.",
)
COARSE = FindingKind(
    "LOG_PRECISION",
    Severity.NOTE,
    "The log's numbers are rounded, and were judged within their rounding.",
    "its numbers are rounded, by up to {error:.1g}, and were judged within that",
    "Log six digits or more to find smaller mistakes.",
)
LOGGED_NOISE = FindingKind(
    "LOG_NOISE",
    Severity.NOTE,
    "The logged state carries noise that the policy did not see, and was judged within it.",
    "the logged state behind {term} carries noise of standard deviation {size:.3g} that the observation lacks; "
    "it was judged within that noise",
    "Log the very values that the observation is built from.",
)
SKEWED = FindingKind(
    "LOG_SKEW",
    Severity.WARNING,
    "The state was logged a moment after or before the observation was built, and was judged loosely for it.",
    lambda sensors, lag_ms, share: (
        f"the log has {sensors} from about {abs(lag_ms):.2g} ms {'after' if lag_ms > 0 else 'before'} the moment that "
        f"the observation shows; this was allowed for, so a mild filter, or a velocity's scale within {share:.0%}, "
        "would not show"
    ),
    "Log the very values that the observation is built from.",
)
ROW_LAG = FindingKind(
    "LOG_ROW_LAG",
    Severity.FAILURE,
    "Each observation belongs to the state of another row. That is the logger's doing, or else a real delay.",
    lambda lag_ms, rows: (
        f"each observation was built from the state of {abs(rows):.2g} row{'s' * (abs(rows) > 1)} "
        f"{'before' if rows > 0 else 'after'} its own ({abs(lag_ms):.2g} ms), which was allowed for; "
        "if the logger does not cause this lag, the policy acts on a state that is so old"
    ),
    "Log the state that the observation is built from. If the lag is real, try sensor_latency_ms in gkjax margins.",
)

# Its signals against each other.

VELOCITIES_DISAGREE = FindingKind(
    "LOG_VELOCITIES",
    Severity.WARNING,
    "The logged velocities are not the rates of change of the logged positions, at the stated rate.",
    lambda implied_ms, stated_ms: (
        f"the velocities disagree with the stated rate: positions and velocities imply about {implied_ms:.2g} ms "
        f"between rows, and not {stated_ms:.3g}; the velocities are {abs(stated_ms / implied_ms - 1):.0%} "
        f"{'above' if implied_ms < stated_ms else 'below'} the differences of the positions"
    ),
    "Log a time with each row. In a simulator, check that a control step takes as many physics steps as it should.",
)
RATE_DISAGREES = FindingKind(
    "LOG_RATE",
    Severity.FAILURE,
    "The robot moves far more or less between rows than its velocities and the stated rate allow.",
    VELOCITIES_DISAGREE.wording,
    VELOCITIES_DISAGREE.next_step,
)
IN_DEGREES = FindingKind(
    "LOG_UNITS",
    Severity.NOTE,
    "A signal is logged in degrees, and was converted.",
    "{signal} is in degrees, and was converted to radians",
    "Nothing, unless the policy is given degrees too.",
)
WRAPPED = FindingKind(
    "LOG_WRAP",
    Severity.WARNING,
    "A joint's logged angle is a whole turn off, and was brought back.",
    lambda joints: f"{short_list(joints)} is a whole turn off in some or all rows, and was brought back",
    "Check that the drive and the policy do not see the same jump.",
)
IMU_REREAD = FindingKind(
    "LOG_IMU",
    Severity.WARNING,
    "The logged orientation and gyro do not agree as they were described.",
    "the orientation agrees with the gyro only if {reading}, so it was read that way",
    "Correct quat_order, ang_vel_frame or the columns.",
)
IMU_DISAGREES = IMU_REREAD.reworded("the orientation does not change as the gyro says, in any usual convention")
IMU_STALE = IMU_REREAD.reworded(
    "the orientation changes in only {share:.0%} of the rows, so it is refreshed more slowly than the rest",
    "Check that the policy does not get the same stale orientation.",
)
NOT_FOLLOWING = FindingKind(
    "LOG_TARGETS_NOT_FOLLOWED",
    Severity.WARNING,
    "The joints do not go where their logged targets say.",
    "the joints do not follow their targets: the best moves only {share:.0%} as far as its target does",
    "Look for a second program that sends commands, for gains that are lower than stated, or for a wrong joint order.",
)
ROBOT_FALLS = FindingKind(
    "LOG_FALLS",
    Severity.FAILURE,
    "The robot falls in the log, so the log is no pass even where it agrees with the contract.",
    lambda times: (
        f"the robot falls {'once' if len(times) == 1 else f'{len(times)} times'} in this log, "
        f"at {short_list([f'{time:.1f}' for time in times])} s"
    ),
    "Mend any cause that is named. If there is none, run gkjax fit on the log to see how the robot differs.",
)

# What could not be checked for want of a channel.

TERMS_LACK_CHANNEL = POLICY_NOT_CHECKED.reworded("{term} was not checked: record {channel}")
NO_OBSERVATIONS = POLICY_NOT_CHECKED.reworded("the observations and the policy were not checked: record obs and action")
STEPS_LACKING = POLICY_NOT_CHECKED.reworded("{term} was not checked: it depends on steps that the log lacks")
CHANNEL_ASSUMED = POLICY_NOT_CHECKED.reworded(
    "{term} differs, but the log's {channel} was derived or its frame was guessed; record it, or state its frame"
)
GAINS_AT_ANOTHER_MOMENT = POLICY_NOT_CHECKED.reworded(
    "the gains were not checked: the efforts were not computed from the logged state; record kp and kd"
)
GAINS_IN_DOUBT = EFFORTS_NOISY.reworded(
    "the efforts of {joints} fit another kp far better than the stated one, but the log is too rough to name it",
    "Record kp and kd as they are sent.",
)
