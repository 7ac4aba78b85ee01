"""The one judge of whether a robot did what its velocity commands or its clip asked.

It looks at all three axes, whether they are commanded or not, at overshoot and at jitter. A gross fault is a failure.
A mild one is a habit of the policy, and only a remark. docs/benchmarks.md gives the evidence for each line.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gkjax.core.findings.studies import describe as describe
from gkjax.envs.legged.crossing import Crossing
from gkjax.envs.legged.metrics import Smoothed
from gkjax.envs.legged.tracking import Errors, Following
from gkjax.envs.trial import Outcome, Segment

AXES = ("vx", "vy", "wz")
UNITS = ("m/s", "m/s", "rad/s")

# Shares of the command.
TRACKED = 0.2  # less than that is ignoring it
ENOUGH = 0.5
ENOUGH_BESIDE = 1 / 3  # of vy or wz, while another axis is followed
OVERSHOOT = 1.25
TOO_FAST = (1.5, 1.5, 1.8)  # on each axis

# Errors on each axis, in its unit.
SMALL = (0.1, 0.1, 0.15)  # up to this, an error is no failure, whatever share of a small command it is
GROSS = (0.2, 0.2, 0.3)

# Turning that was not asked for, in rad/s: a habit, and a failure.
CIRCLING_FORWARD = (0.1, 0.15)
CIRCLING_BACK = (0.15, 0.2)

DRIFT_MPS = (0.05, 0.25)  # of a robot that should stand: a habit, and a failure
JITTER_RAD = (0.06, 0.1)  # likewise
SATURATED = 0.2  # of the time at the torque limit

# A motion tracker's errors, each smoothed over about a second, and the name of the failure past each line.
CLIP_LINES = Errors(joint=0.35, body=0.2, height=0.4, heading=1.0)
_CLIP_FAILURES = Errors("off the pose", "off the clip", "wrong height", "wrong heading")
OFF_CLIP = ("ignores the clip", *_CLIP_FAILURES)
_ASKS_TO_MOVE = 0.1  # rad rms; of a clip that moves less, the share that is followed means nothing
_ASKS_A_LOT = 0.2  # a healthy tracker may skip a smaller movement than this
_SKIPPED_S = 5.0  # for up to so long

ON_TERRAIN = ("stuck", "off the course", "not across")

STEADY_S = 2.0  # a shorter segment is mostly transient
_STEADY_IN_OLD_SHARDS_S = 1.0  # they hold only the mean velocity, so there is no other way to judge them
_CLEAR_S = 0.8  # of a segment's judged part must be clear of pushes
_CARRIED_S = 0.5  # a push moves the robot about as far as its added speed would in this time

FAILURES = (
    "bad action",
    "fall",
    *ON_TERRAIN,
    "wrong sign",
    "dead zone",
    "partial",
    "too fast",
    "veering",
    "drift",
    "tracking error",
    *OFF_CLIP,
    "jitter",
    "torque limit",
)


def is_tracked(command: float, achieved: float) -> bool:
    """Say whether the robot responds to a command on one axis, which must not be zero."""
    return bool(achieved / command >= TRACKED)


def along(axis: int, value: float) -> tuple[float, float, float]:
    """Return the command that has `value` on one axis and zero on the others."""
    vx, vy, wz = (value if index == axis else 0.0 for index in range(3))
    return vx, vy, wz


def stands_by_design(command: Sequence[float], threshold: float | None) -> bool:
    """Say whether the policy was taught to stand at a command this small."""
    return bool(threshold and math.hypot(*command) < threshold)


def asks_to_stand(command: Sequence[float], threshold: float | None) -> bool:
    """Say whether standing is the right answer to a command, because it is by design or too small to measure."""
    return stands_by_design(command, threshold) or max(map(abs, command)) < DRIFT_MPS[0]


class Judgement(NamedTuple):
    """How one segment, or one whole trial, went."""

    judged: bool
    failures: tuple[str, ...] = ()  # from `FAILURES`, in its order
    remarks: tuple[str, ...] = ()  # habits, which are reported and are no failure

    @property
    def passed(self) -> bool:
        """Whether it was judged, and did not fail."""
        return self.judged and not self.failures


def _judgement(kinds: Sequence[str | None], judged: bool = True) -> Judgement:
    failures = tuple(kind for kind in FAILURES if kind in kinds)
    remarks = tuple(dict.fromkeys(kind for kind in kinds if kind and kind not in FAILURES))
    return Judgement(judged, failures, remarks)


def _commanded_axis(axis: int, wanted: float, achieved: float, follows_another: bool) -> str | None:
    ratio = achieved / wanted
    error = abs(achieved - wanted)
    if ratio > TOO_FAST[axis] and error > GROSS[axis]:
        return "too fast"
    if ratio >= ENOUGH:
        return "overshoot" if ratio > OVERSHOOT and error > SMALL[axis] else None
    if error <= SMALL[axis] and (follows_another or ratio >= TRACKED):
        return "shortfall"
    if axis and follows_another and ratio >= ENOUGH_BESIDE:
        return "shortfall"
    if ratio >= TRACKED:
        return "partial"
    return "wrong sign" if ratio <= -TRACKED else "dead zone"


def _uncommanded_axis(axis: int, speed: float, commanded_vx: float = 0.0) -> str | None:
    habit, failure = SMALL[axis], GROSS[axis]
    if axis == 2 and abs(commanded_vx) >= DRIFT_MPS[0]:
        habit, failure = CIRCLING_FORWARD if commanded_vx > 0 else CIRCLING_BACK
    if speed > failure:
        return "veering"
    return "uncommanded motion" if speed > habit else None


def judge_axes(
    command: Sequence[float], velocity: Sequence[float] | np.ndarray, stand_threshold: float | None, slack: float = 0.0
) -> list[str | None]:
    """Return for vx, vy and wz the failure or the habit that a mean velocity shows, or None where there is neither.

    `slack` is the uncommanded speed in m/s that pushes can account for.
    """
    if asks_to_stand(command, stand_threshold):
        speed = math.hypot(*velocity[:2]) - math.hypot(*command[:2]) - slack
        kinds = [None, None, _uncommanded_axis(2, abs(velocity[2]) - abs(command[2]))]
        if speed >= DRIFT_MPS[0]:
            kinds[int(abs(velocity[1]) > abs(velocity[0]))] = "drift" if speed >= DRIFT_MPS[1] else "creep"
        return kinds
    asked = [abs(wanted) >= DRIFT_MPS[0] for wanted in command]
    follows = any(asked[axis] and velocity[axis] / command[axis] >= ENOUGH for axis in range(3))
    kinds = []
    for axis, (wanted, achieved) in enumerate(zip(command, velocity)):
        if asked[axis]:
            kinds.append(_commanded_axis(axis, wanted, achieved, follows))
        else:
            kinds.append(_uncommanded_axis(axis, abs(achieved - wanted) - slack * (axis < 2), command[0]))
    return kinds


def _jitter(size: float) -> str | None:
    if size > JITTER_RAD[1]:
        return "jitter"
    return "tremor" if size > JITTER_RAD[0] else None


def judge_segment(command: Sequence[float] | None, segment: Segment, stand_threshold: float | None) -> Judgement:
    """Judge a steady segment that the robot got through. `command` is None when a waypoint follower gave them."""
    kinds = [_jitter(segment.jitter)]
    if command is not None:
        kinds += judge_axes(command, segment.velocity, stand_threshold)
        if any(command) and stands_by_design(command, stand_threshold):
            kinds.append("stands by design")
    if segment.saturation.max() > SATURATED:
        kinds.append("torque limit")
    return _judgement(kinds)


class _Stretch(NamedTuple):
    """Some segments taken together."""

    seconds: float
    means: Smoothed
    jitter: float
    pushed_mps: float

    @staticmethod
    def of(segments: Sequence[Segment]) -> "_Stretch":
        weights = [segment.reached_s for segment in segments]
        means = np.average([segment.smoothed for segment in segments], axis=0, weights=weights)
        jitter = math.sqrt(np.average([segment.jitter**2 for segment in segments], weights=weights))
        return _Stretch(sum(weights), Smoothed(*means), jitter, sum(segment.pushed_mps for segment in segments))

    @property
    def strays(self) -> bool:
        """Whether the rms tracking error is gross on some axis. A push would be taken for an error."""
        allowed = np.array(GROSS) + (1 - ENOUGH) * np.sqrt(self.means.command_squared)
        return not self.pushed_mps and bool((np.sqrt(self.means.error_squared) > allowed).any())


def judge_changing(
    commands: Sequence[Sequence[float]], segments: Sequence[Segment], stand_threshold: float | None
) -> Judgement:
    """Judge segments that are too short or too shaken to be judged alone, by how the smoothed command is tracked.

    The share that is achieved on an axis is the slope of the velocity against the command. The segments are not judged
    if they ask for so little that a robot which ignored them would pass.
    """
    stretch = _Stretch.of(segments)
    means = stretch.means
    moving = [command for command in commands if not asks_to_stand(command, stand_threshold)]
    largest = np.abs(moving).max(axis=0) if moving else np.zeros(3)
    size = np.minimum(largest, np.sqrt(means.command_squared * stretch.seconds))  # as if it had lasted for 1 s
    asked = size >= np.minimum(np.maximum(largest, DRIFT_MPS[0]), SMALL)
    slope = means.product / np.where(asked, means.command_squared, 1)
    velocity = np.where(asked, slope * size, means.velocity - means.command)
    slack = stretch.pushed_mps * _CARRIED_S / stretch.seconds
    kinds = [_jitter(stretch.jitter), "tracking error" if stretch.strays else None]
    if moving and not asked.any():
        return _judgement(kinds, judged=False)
    return _judgement(kinds + judge_axes((size * asked).tolist(), velocity, None, slack))


def is_steady(span: tuple[float, float], segment: Segment) -> bool:
    """Say whether a segment is long and calm enough to be judged alone, by its mean velocity."""
    shortest = STEADY_S if len(segment.smoothed) else _STEADY_IN_OLD_SHARDS_S
    return span[1] - span[0] >= shortest - 1e-9 and segment.judged_s >= min(_CLEAR_S, (span[1] - span[0]) / 5)


def _judge_the_rest(outcome: Outcome, rest: Sequence[int], stand_threshold: float | None) -> Judgement:
    """If the segments ask for too little by themselves, add those that follow them, in which the response lies."""
    for indices in (set(rest), {*rest, *(index + 1 for index in rest)}):
        reached = [index for index, own in enumerate(outcome.segments) if index in indices and own.reached_s]
        if not reached:
            return Judgement(False)
        commands = [outcome.trial.schedule[index][1:] for index in reached]
        judgement = judge_changing(commands, [outcome.segments[index] for index in reached], stand_threshold)
        if judgement.judged or not outcome.upright:
            break
    return judgement


def _judge_leg_of_tour(segment: Segment) -> Judgement:
    judgement = judge_segment(None, segment, None)
    strays = segment.reached_s >= STEADY_S and _Stretch.of([segment]).strays
    return _judgement([*judgement.failures, *judgement.remarks, "tracking error" if strays else None])


def _judge_motion(outcome: Outcome, following: Following) -> Judgement:
    """Judge a tracker that stayed up. Recovering from a push takes it off the clip, so then only its means count."""
    segment = outcome.segments[0]
    errors = following.mean if segment.pushed_mps else following.worst
    if not following.sees_heading:
        errors = errors._replace(heading=0.0)
    kinds = [kind for kind, error, line in zip(_CLIP_FAILURES, errors, CLIP_LINES) if error > line]
    skips_much = following.asked_rad >= _ASKS_A_LOT and following.followed < ENOUGH
    skips_long = following.asked_rad >= _ASKS_TO_MOVE and following.followed < TRACKED and outcome.seconds > _SKIPPED_S
    if (skips_much or skips_long) and not segment.pushed_mps:
        kinds.append("ignores the clip")
    return _judgement([*kinds, _jitter(segment.jitter)])


def _with_terrain(outcome: Outcome, crossing: Crossing, judgements: list[Judgement]) -> list[Judgement]:
    """Add what the terrain shows. Being stuck explains a wrong speed, and so takes the place of such a failure.

    A robot must cross generated terrain if it is told to walk twice as far. With less time, that is not judged.
    """
    if outcome.trial.ends_across and outcome.upright:
        judgements = [Judgement(True) for _ in judgements]
    if crossing.stuck_s:
        index = max(index for index, span in enumerate(outcome.trial.spans()) if span[0] < crossing.stuck_s)
        judgements[index] = _judgement(["stuck", *({"fall", "bad action"} & set(judgements[index].failures))])
    elif crossing.on_course and outcome.upright and not crossing.across:
        had_time = outcome.trial.ends_across or crossing.time_allowed >= 1 / ENOUGH
        kind = "off the course" if crossing.astray else "not across" if had_time else None
        last = judgements[-1]
        judgements[-1] = _judgement([*last.failures, *last.remarks, kind], judged=bool(kind or last.failures))
    return judgements


def judge(outcome: Outcome, stand_threshold: float | None) -> list[Judgement]:
    """Judge each segment. A fall counts where it happened, and nothing after a fall or a divergence is judged."""
    judgements = _judge_segments(outcome, stand_threshold)
    crossing = Crossing.within(outcome.observed)
    return _with_terrain(outcome, crossing, judgements) if crossing and not outcome.diverged else judgements


def _judge_segments(outcome: Outcome, stand_threshold: float | None) -> list[Judgement]:
    trial = outcome.trial
    judgements = [Judgement(False)] * len(trial.schedule)
    following = Following.within(outcome.observed)
    rest = []
    for index, (span, segment) in enumerate(zip(trial.spans(), outcome.segments)):
        is_last = index == len(trial.schedule) - 1
        if not outcome.upright and (outcome.seconds <= span[1] + 1e-9 or is_last):
            if outcome.fell:
                judgements[index] = Judgement(True, ("bad action" if outcome.bad_action else "fall",))
            break
        if following:
            judgements[index] = _judge_motion(outcome, following)
        elif trial.waypoints:
            judgements[index] = _judge_leg_of_tour(segment)
        elif is_steady(span, segment):
            judgements[index] = judge_segment(trial.schedule[index][1:], segment, stand_threshold)
        else:
            rest.append(index)
    together = _judge_the_rest(outcome, rest, stand_threshold)
    for index in rest:
        judgements[index] = together
    return judgements


def judge_trial(outcome: Outcome, stand_threshold: float | None) -> Judgement:
    """Judge a whole trial of a study, which counts as judged only if all of its segments are.

    Time at the torque limit fails a task, and is only a remark here. A trial shorter than `STEADY_S` can only fall.
    """
    if outcome.upright and outcome.trial.seconds < STEADY_S:
        return Judgement(False)
    each = judge(outcome, stand_threshold)
    kinds = [kind for own in each for kind in (*own.failures, *own.remarks)]
    kinds = ["saturation" if kind == "torque limit" else kind for kind in kinds]
    return _judgement(kinds, judged=outcome.fell or all(own.judged for own in each))


def tracking_error(outcome: Outcome) -> float:
    """Return the distance between achieved and commanded (vx, vy, wz), as a mean over the segments.

    A segment that was never reached counts as standing still, and on a tour as an error of 1. For a motion tracker it
    is the mean error of the joints in rad, and the part of a trial that a fall cut off counts as an error of 1.
    """
    following = Following.within(outcome.observed)
    if following:
        reached = 1.0 if outcome.upright else outcome.seconds / outcome.trial.seconds
        return float(reached * following.mean.joint + 1 - reached)
    trial = outcome.trial
    errors = []
    for row, span, segment in zip(trial.schedule, trial.spans(), outcome.segments):
        if not trial.waypoints and is_steady(span, segment):
            errors.append(math.dist(row[1:], segment.velocity))
        elif not segment.reached_s:
            errors.append(1.0 if trial.waypoints else math.hypot(*row[1:]))
        elif not trial.waypoints and not outcome.upright and outcome.seconds <= span[1]:
            errors.append(math.hypot(*row[1:]))
        else:
            errors.append(math.sqrt(Smoothed(*segment.smoothed).error_squared.sum()))
    return float(np.mean(errors))
