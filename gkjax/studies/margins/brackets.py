"""Bracketing where the failure rate on one ladder passes 5%."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gkjax.core import stats
from gkjax.envs.legged.axes import AXES
from gkjax.envs.legged.judge import is_tracked
from gkjax.envs.trial import Outcome, Trial, trial_seed
from gkjax.rollout.search import Search, together
from gkjax.studies.margins.ladders import Ladder

RATE = 0.05
CLEAN_RUN = 59  # the fewest trials that, with no failure, put the 95% upper bound under RATE
_SCOUTS = 4
_STAGES = (12, 28, CLEAN_RUN)  # a rung is given up at its first failure, so seeds are spent in stages


@dataclass(frozen=True)
class Criterion:
    """A trial fails by a fall, or by ignoring a command axis that the undisturbed robot follows."""

    template: Trial
    seed: int
    followed: tuple[int, ...]

    def trials(self, params: dict[str, float], count: int) -> list[Trial]:
        return [
            self.template.model_copy(update={"seed": trial_seed(self.seed, i), "params": params}) for i in range(count)
        ]

    def fails(self, outcome: Outcome) -> bool:
        segment, command = outcome.segments[0], self.template.schedule[0][1:]
        if not outcome.upright or outcome.trial.params.get("push_n"):  # a push leaves too little to judge
            return outcome.fell
        return any(not is_tracked(command[axis], segment.velocity[axis]) for axis in self.followed)

    def is_clean(self, outcomes: Sequence[Outcome]) -> bool:
        return all(outcome.upright and not self.fails(outcome) for outcome in outcomes)

    def evidence(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        """A diverged trial counts against both bounds, as it might have gone either way."""
        failures, diverged = sum(map(self.fails, outcomes)), sum(o.status == "diverged" for o in outcomes)
        return {
            "trials": len(outcomes),
            "failures": failures,
            "falls": sum(outcome.fell for outcome in outcomes),
            "diverged": diverged,
            "lower_bound": stats.lower_bound(failures, len(outcomes)),
            "upper_bound": stats.upper_bound(failures + diverged, len(outcomes)),
        }


def _scout(criterion: Criterion, ladder: Ladder) -> Search[int]:
    """The first rung at which a few seeds are not all clean, by bisection."""
    low, high = -1, len(ladder.values)
    while high - low > 1:
        middle = (low + high + 1) // 2
        clean = criterion.is_clean((yield criterion.trials({ladder.axis: ladder.values[middle]}, _SCOUTS)))
        low, high = (middle, high) if clean else (low, middle)
    return high


def _inner(criterion: Criterion, ladder: Ladder, below: int) -> Search[dict[str, Any] | None]:
    """The furthest rung under `below` with no failure in a full run."""
    for value in reversed(ladder.values[:below]):
        for count in _STAGES:
            outcomes = yield criterion.trials({ladder.axis: value}, count)
            if not criterion.is_clean(outcomes):
                break
        else:
            return {"value": value, **criterion.evidence(outcomes)}
    return None


def _outer(criterion: Criterion, ladder: Ladder, first: int) -> Search[dict[str, Any] | None]:
    """The nearest rung from `first` on whose failure rate is shown to be over RATE."""
    for value in ladder.values[first:]:
        for count in (_SCOUTS, _STAGES[0]):
            evidence = criterion.evidence((yield criterion.trials({ladder.axis: value}, count)))
            if evidence["lower_bound"] > RATE:
                return {"value": value, **evidence}
    return None


def bracket(criterion: Criterion, ladder: Ladder, nominal: dict[str, Any]) -> Search[dict[str, Any]]:
    """`nominal` is the undisturbed evidence, which is the inner end where not even the first rung is clean."""
    first = yield from _scout(criterion, ladder)
    inner, outer = yield from together([_inner(criterion, ladder, first), _outer(criterion, ladder, first)])
    return {
        "axis": ladder.axis,
        "unit": AXES[ladder.axis].unit,
        "direction": ladder.direction,
        "nominal": ladder.nominal,
        "searched_to": ladder.values[-1],
        "inner": inner or {"value": ladder.nominal, **nominal},
        "outer": outer,
    }
