"""The nominal run: the trace's course on the target and on the source, over paired seeds."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from gkjax.core import stats
from gkjax.diagnosis.transfer.course import ReferenceSchedule
from gkjax.envs.trial import Outcome, Trial, trial_seed
from gkjax.rollout import tables

ALPHA = 0.05
DECISIVE = math.ceil(-math.log2(ALPHA))  # the fewest lost seeds that a sign test can call significant
_FIRST_SEEDS = 8

Run = Callable[[Sequence[Trial]], Sequence[Outcome]]


def p_worse(reach: np.ndarray, reference: np.ndarray) -> float:
    return stats.sign_test(int((reach < reference).sum()), int((reach > reference).sum()))


def run_until_decided(
    run: Run, trials: Sequence[Trial], course: ReferenceSchedule, reference: np.ndarray
) -> list[Outcome]:
    """Stops once the seeds that are lost and those that are left are too few to make a significant loss."""
    outcomes: list[Outcome] = []
    wanted = max(len(trials) - DECISIVE + 1, _FIRST_SEEDS)
    while len(outcomes) < min(wanted, len(trials)):
        outcomes += run(trials[len(outcomes) : wanted])
        wanted = len(trials) - DECISIVE + 1 + int((course.reach(outcomes) < reference[: len(outcomes)]).sum())
    return outcomes


@dataclass(frozen=True, eq=False)
class Nominal:
    course: ReferenceSchedule
    trials: list[Trial]
    target: Sequence[Outcome]
    source: Sequence[Outcome] | None  # None where the trace itself is the reference

    @property
    def reference(self) -> np.ndarray:
        """How far each seed has to get."""
        return self.course.reach(self.source) if self.source else np.full(len(self.trials), self.course.trace_reach)

    def lost(self, outcomes: Sequence[Outcome]) -> np.ndarray:
        return np.asarray(self.course.reach(outcomes) < self.reference[: len(outcomes)])

    def p_worse(self, outcomes: Sequence[Outcome]) -> float:
        return p_worse(self.course.reach(outcomes), self.reference[: len(outcomes)])

    @property
    def status(self) -> Literal["pass", "fail", "open"]:
        """Open where the target is not shown to be worse, and yet most seeds fail before most of the walk."""
        if self.p_worse(self.target) < ALPHA:
            return "fail"
        reach = int(np.median(self.course.reach(self.target)))
        moving = self.course.walks
        done = reach == len(moving) or (reach >= self.course.trace_reach and moving[:reach].any())
        return "pass" if done or moving[:reach].sum() > moving[reach:].sum() else "open"

    def _side(self, outcomes: Sequence[Outcome]) -> dict[str, Any]:
        stumbles = [self.course.stumble(outcome) for outcome in outcomes]
        return tables.counts(outcomes) | {
            "failed": sum(kind is not None for _, kind in stumbles),
            "first_failures": [
                {"segment": index, "kind": kind, "seeds": count}
                for (index, kind), count in Counter(stumbles).most_common()
                if kind
            ],
        }

    def data(self) -> dict[str, Any]:
        trial = self.course.trial
        return {
            "status": self.status,
            "reference": "source" if self.source else "trace",
            "seconds": trial.seconds,
            "lost": int(self.lost(self.target).sum()),
            "p": self.p_worse(self.target),
            "segments": [
                {"start_s": start, "end_s": end, "command": list(row[1:]), "judged": bool(kept)}
                for (start, end), row, kept in zip(trial.spans(), trial.schedule, self.course.kept)
            ],
            "target": self._side(self.target),
            "source": self._side(self.source) if self.source else None,
        }


def run_nominal(course: ReferenceSchedule, seed: int, seeds: int, on_target: Run, on_source: Run | None) -> Nominal:
    """A target that seldom fails cannot be significantly worse than the source, which then need not run."""
    trials = [course.trial.model_copy(update={"seed": trial_seed(seed, index)}) for index in range(seeds)]
    whole = np.full(seeds, len(course.kept))
    target = run_until_decided(on_target, trials, course, whole)
    if on_source is None or (course.reach(target) < len(course.kept)).sum() < DECISIVE:
        return Nominal(course, trials, target, None)
    source = on_source(trials)
    return Nominal(course.without_missed(source), trials, target, source)
