"""The policy on the twin: does the logged failure come back, what causes it, and how near are the policy's margins?"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gkjax.core import stats
from gkjax.diagnosis.fit.parameters import DELAY, PAYLOAD, STRENGTH
from gkjax.envs.legged.env import walking_command
from gkjax.envs.legged.judge import JITTER_RAD
from gkjax.envs.trial import Outcome, ScheduleRow, Trial, steady
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.search import TrialLog
from gkjax.studies.margins.ladders import CLEAN_RUN, RATE, Criterion, find_margin, ladders
from gkjax.studies.motion import clip_trial

SEEDS = 32
_SECONDS = 12.0
_MARGIN_S = 4.0
_SEGMENT_S = 2.0
_ALPHA = 0.05
_BRACKETED = (DELAY, STRENGTH, PAYLOAD)


@dataclass(frozen=True)
class Failures:
    """In how many of the `SEEDS` trials the robot fell, and in how many it fell or shook."""

    falls: int
    failures: int


@dataclass(frozen=True)
class Headroom:
    """A fitted value beside the policy's margin on the scene as given.

    Attributes:
        axis: The axis.
        fitted: The robot's value.
        takes: The furthest value at which no trial failed.
        fails_at: The nearest value at which over 5% did, if one was found.
    """

    axis: str
    fitted: float
    takes: float
    fails_at: float | None

    @property
    def is_beyond(self) -> bool:
        """Whether the robot is past what the policy was shown to take."""
        return self.fitted < self.takes if self.axis == STRENGTH else self.fitted > self.takes


@dataclass(frozen=True)
class ClosedLoop:
    """What the policy does on the scene and on its twin, under the log's commands and with sensor noise off.

    Attributes:
        seeds: How many trials each model had.
        scene: The failures on the scene as given.
        twin: The failures on the twin.
        without: The failures on the twin with one fitted difference undone, by its axis.
        causes: The differences whose undoing wins seeds back, beyond chance.
        margins: The fitted values that `margins` has an axis for.
    """

    seeds: int
    scene: Failures
    twin: Failures
    without: Mapping[str, Failures]
    causes: Sequence[str]
    margins: Sequence[Headroom]


def logged_schedule(commands: np.ndarray, period: float, end: int) -> tuple[ScheduleRow, ...]:
    """Return the logged commands that lead up to a row, as a schedule of a few steady segments."""
    each = max(round(_SEGMENT_S / period), 1)
    firsts = range(max(end - round(_SECONDS / _SEGMENT_S - 1) * each, 0), max(end, 1), each)
    medians = [np.median(commands[first : first + each], axis=0).round(3).tolist() for first in firsts]
    return tuple((number * _SEGMENT_S, vx, vy, wz) for number, (vx, vy, wz) in enumerate(medians))


def _fails(outcome: Outcome) -> bool:
    return not outcome.upright or max(segment.jitter for segment in outcome.segments) > JITTER_RAD[0]


def _margins(log: TrialLog, fitted: Mapping[str, float], seed: int) -> list[Headroom]:
    env = log.evaluator.env
    walk = Trial(seconds=_MARGIN_S, schedule=steady(walking_command(env.contract)))
    template = clip_trial(log.evaluator, None, _MARGIN_S) if env.reference else walk
    criterion = Criterion(template, seed, env.contract.commands.stand_threshold)
    nominal = criterion.count(log.run(criterion.trials({}, CLEAN_RUN), "Undisturbed"))
    if nominal.upper_bound >= RATE:
        return []
    axes = [axis for axis in _BRACKETED if axis in fitted]
    chosen = ladders(env.robot, env.contract, env.actuated(env.shape(template)).timestep, axes)
    found = log.solve([find_margin(criterion, ladder, nominal) for ladder in chosen], "Bracketing")
    return [
        Headroom(own.axis, fitted[own.axis], own.inner.value, own.outer.value if own.outer else None) for own in found
    ]


def close_the_loop(
    log: TrialLog,
    params: Mapping[str, Mapping[str, float]],
    fitted: Mapping[str, float],
    schedule: tuple[ScheduleRow, ...],
    seed: int,
) -> ClosedLoop:
    """Run the policy on the scene, on the twin, and on the twin with each difference undone.

    Args:
        log: Where the trials run.
        params: What `twin.trial_params` returns.
        fitted: The fitted value of each axis.
        schedule: The logged commands, or nothing for a walk straight ahead.
        seed: The base seed.
    """
    evaluator: Evaluator = log.evaluator
    env = evaluator.env
    walk = Trial(seconds=_SECONDS, schedule=schedule or steady(walking_command(env.contract)))
    criterion = Criterion(clip_trial(evaluator, None, None) if env.reference else walk, seed, None)

    def model(axes: Sequence[str]) -> list[Trial]:
        return criterion.trials({name: value for axis in axes for name, value in params[axis].items()}, SEEDS)

    def count(outcomes: Sequence[Outcome]) -> Failures:
        return Failures(sum(outcome.fell for outcome in outcomes), sum(map(_fails, outcomes)))

    both = log.run([*model([]), *model(list(params))], "Running the scene and its twin")
    on_twin = both[SEEDS:]
    without = {}
    chances = []
    for axis in params if any(map(_fails, on_twin)) else ():
        outcomes = log.run(model([other for other in params if other != axis]), "Undoing each difference")
        without[axis] = count(outcomes)
        changes = [int(_fails(before)) - _fails(after) for before, after in zip(on_twin, outcomes)]
        chances.append(stats.sign_test(changes.count(1), changes.count(-1)))
    causes = [axis for axis, chance in zip(without, stats.holm(chances)) if chance < _ALPHA]
    causes.sort(key=lambda axis: without[axis].failures)
    return ClosedLoop(SEEDS, count(both[:SEEDS]), count(on_twin), without, causes, _margins(log, fitted, seed))
