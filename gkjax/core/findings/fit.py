"""The findings of `fit`."""

from collections.abc import Sequence

from gkjax.core.findings import FindingKind, Severity
from gkjax.core.findings.diagnosis import KEYS_NEED_SCENE, NOT_IDENTIFIED, POLICY_NOT_CHECKED, RECORD_NEXT
from gkjax.core.result import Cause

_AMOUNTS = {
    "action_latency_ms": "{:.0f} ms of delay",
    "motor_strength": "{:.0%} of its motors' strength",
    "payload_kg": "a payload of {:.2g} kg",
    "armature": "an armature of {:.2g} kg m2",
    "joint_damping": "a joint damping of {:.2g} N m s",
    "joint_friction": "a dry friction of {:.2g} N m",
}
_TO_RECORD = {
    "action_latency_ms": "quick changes of the targets, such as steps or a fast gait",
    "motor_strength": "the joints under a known load, such as the robot's own weight",
    "payload_kg": "the robot walking, with its IMU",
    "armature": "fast swings of the legs in the air",
    "joint_damping": "the joints at several speeds",
    "joint_friction": "slow motions that reverse",
}


def amount(axis: str, value: float) -> str:
    """Return a fitted value in words, such as `18 ms of delay`."""
    return _AMOUNTS[axis].format(value)


def what_to_record(axes: Sequence[str]) -> str:
    """Return the advice for a log that does not determine these axes."""
    return "; ".join(f"for {axis}, record {_TO_RECORD[axis]}" for axis in axes)


def failure_cause(axis: str, value: float, failures: int, without: int, seeds: int) -> Cause:
    """Return the cause for a fitted difference that makes the policy fail on the twin."""
    message = (
        f"the robot has {amount(axis, value)}: the policy fails on the twin in {failures} of {seeds} trials, "
        f"and in {without} with only that undone"
    )
    return Cause("D", axis, "parameter", message)


SUPPORT_FOUND = FindingKind(
    "FIT_SUPPORT",
    Severity.NOTE,
    "The fit chose whether the robot hangs or stands, by which replays the log better.",
    "the log replays better with the robot {chosen}, so it was fitted that way",
    "Give support=hung or support=ground if that is wrong.",
)
NO_IMU = FindingKind(
    "FIT_NO_IMU",
    Severity.WARNING,
    "The log has no orientation, so a robot on the ground was taken to stay level.",
    "the log has no IMU, so the base was taken to stay level; the intervals do not allow for that",
    "Record the orientation and the gyro too.",
)
VELOCITIES_DERIVED = FindingKind(
    "FIT_VELOCITIES",
    Severity.NOTE,
    "The log has no joint velocities, so they were taken from the positions.",
    "the log has no joint velocities, so they were taken from the changes of position",
    "Record joint_vel too.",
)
RATE_IN_DOUBT = FindingKind(
    "FIT_RATE",
    Severity.WARNING,
    "The log's rate is in doubt, and the fitted values depend on it.",
    "the fitted values hold only if the stated rate is right; a wrong rate shows as another strength and armature",
    "Log a time with each row, and fit again.",
)
UNDETERMINED_AXES = NOT_IDENTIFIED.reworded(lambda axes: f"the log does not determine {', '.join(axes)}")
CONFOUNDED = NOT_IDENTIFIED.reworded(
    lambda pairs: "the log hardly tells " + ", or ".join(f"{first} from {second}" for first, second in pairs)
)
RECORD_FOR_FIT = RECORD_NEXT.reworded(what_to_record)
REPLAY_POOR = FindingKind(
    "FIT_MISSES",
    Severity.FAILURE,
    "Even the fitted model does not move like the log, so its parameters mean little.",
    "the twin leaves a joint error of {error:.3f} rad, where the joints move by {motion:.3f}; "
    "the robot differs in something that was not fitted",
    "Check the scene, the joints' order and signs, the gains, the log's rate, and support=.",
)
AT_A_BOUND = REPLAY_POOR.reworded(
    "{axis} ended at {value:.3g}, the edge of what is searched, so something else is probably wrong"
)
NO_BETTER = FindingKind(
    "FIT_NO_BETTER",
    Severity.WARNING,
    "On rows that were not fitted, the twin is worse than the scene as given.",
    "on the rows that were not fitted, the error rises from {before:.4f} to {after:.4f} rad",
    "Fit a longer log, in which both halves hold the same kinds of motion.",
)
LOOP_NOT_CLOSED = POLICY_NOT_CHECKED.reworded("the policy was not run on the twin: give policy=PATH and contract=PATH")
KEYS_NEED_POLICY = KEYS_NEED_SCENE.reworded(
    "without policy= no trial runs, so {keys} had no effect", "Add policy=PATH."
)
ROBOT_SHAKES = FindingKind(
    "LOG_SHAKES",
    Severity.FAILURE,
    "The logged targets reverse from step to step by more than those of a healthy policy do.",
    "the robot shakes in this log: its targets reverse by {size:.3f} rad at each step, and under {line:g} is healthy",
    "See whether the twin shakes too, and which difference causes it.",
)
FAILURE_NOT_REPRODUCED = FindingKind(
    "FAILURE_NOT_REPRODUCED",
    Severity.WARNING,
    "The robot fails in the log, and the policy does not fail on the twin.",
    "the logged failure does not come back on the twin, in {seeds} trials, so the fitted differences do not explain it",
    "Run gkjax verify on the log, and try sensor_latency_ms, sensor_noise and friction on the twin with gkjax margins.",
)
FAILS_ON_THE_TWIN = FindingKind(
    "FAILS_ON_TWIN",
    Severity.FAILURE,
    "The policy falls or shakes on the fitted model.",
    "the policy falls or shakes on the twin in {twin} of {seeds} trials, and on the scene as given in {scene}",
    "Remove the difference that is named from the robot, or train with it.",
)
PAST_THE_MARGIN = FindingKind(
    "PAST_MARGIN",
    Severity.WARNING,
    "A fitted value lies beyond the furthest at which the policy had no failure.",
    lambda axis, fitted, takes: f"the robot has {amount(axis, fitted)}, and the policy takes {amount(axis, takes)}",
    "Bring the robot within the margin, or widen that range in training.",
)
