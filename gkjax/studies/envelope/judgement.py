"""What the judge makes of an envelope as a whole.

Healthy policies miss many single commands: they ignore small ones, turn only while they walk, or slide forward while
they step sideways. So an envelope fails only on what none of them does. docs/benchmarks.md gives the evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from gkjax.contract import Contract
from gkjax.envs.legged.env import walking_command
from gkjax.envs.legged.judge import AXES, ENOUGH, SMALL, TRACKED, asks_to_stand, judge_axes, judge_trial
from gkjax.envs.trial import Outcome, Trial
from gkjax.studies.envelope.edges import command_ranges, constant

_LARGE = 0.5  # of the limit on that side


@dataclass(frozen=True)
class UnfollowedSide:
    """One direction of one axis, in which no large command is followed, from standing or while walking."""

    axis: str
    command: float  # the one that is followed best
    achieved: float


@dataclass(frozen=True)
class BasicFailure:
    """How the robot fails to stand, or to walk straight ahead."""

    command: tuple[float, ...]
    achieved: list[float]
    kinds: tuple[str, ...]


def basic_trials(contract: Contract) -> list[Trial]:
    """Return what every healthy policy passes: walking straight ahead, and standing if that is in range."""
    may_stand = all(low <= 0 <= high for low, high in command_ranges(contract).rows)
    return [constant(walking_command(contract)), *[constant((0.0, 0.0, 0.0))] * may_stand]


def basic_failures(contract: Contract, outcomes: Sequence[Outcome]) -> list[BasicFailure]:
    """Judge the outcomes of `basic_trials`. A fall is counted with the envelope's other falls."""
    failures = []
    for outcome in outcomes:
        kinds = judge_trial(outcome, contract.commands.stand_threshold).failures
        if kinds and outcome.upright:
            failures.append(BasicFailure(outcome.trial.schedule[0][1:], outcome.segments[0].velocity.tolist(), kinds))
    return failures


def _is_followed(outcome: Outcome, axis: int, limit: float) -> bool:
    command = outcome.trial.schedule[0][1:]
    velocity = outcome.segments[0].velocity
    kind = judge_axes(command, velocity, None)[axis]
    if kind == "too fast":
        return False
    if kind == "shortfall" and abs(command[axis]) >= abs(limit) - 1e-9:  # the whole range is small
        return True
    is_hard = axis == 1 or (axis == 0 and limit < 0)  # healthy bipeds reach only a third sideways or backwards
    return bool(velocity[axis] / command[axis] >= (TRACKED if is_hard else ENOUGH))


def unfollowed_sides(contract: Contract, outcomes: Sequence[Outcome]) -> list[UnfollowedSide]:
    """Return the directions in which the robot stays upright, and follows none of the large commands."""
    threshold = contract.commands.stand_threshold
    moving = [own for own in outcomes if own.upright and not asks_to_stand(own.trial.schedule[0][1:], threshold)]
    sides = []
    for axis, (low, high) in enumerate(command_ranges(contract).rows):
        for limit in (min(low, 0), max(high, 0)):
            if abs(limit) <= SMALL[axis]:
                continue
            large = [own for own in moving if own.trial.schedule[0][1 + axis] / limit >= _LARGE]
            if large and not any(_is_followed(outcome, axis, limit) for outcome in large):
                pairs = [(own.trial.schedule[0][1 + axis], float(own.segments[0].velocity[axis])) for own in large]
                sides.append(UnfollowedSide(AXES[axis], *min(pairs, key=lambda pair: abs(pair[1] / pair[0] - 1))))
    return sides


def fails_unless_backwards(contract: Contract, outcomes: Sequence[Outcome]) -> bool:
    """Say whether the robot falls, or leaves a direction unfollowed, at commands that do not ask it to walk back."""
    others = [outcome for outcome in outcomes if outcome.trial.schedule[0][1] >= 0]
    return any(outcome.fell for outcome in others) or bool(unfollowed_sides(contract, others))
