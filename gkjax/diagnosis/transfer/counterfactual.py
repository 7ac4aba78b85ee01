"""Which of the source's values bring the walk back: groups, then pairs, then bodies and joints, then how much."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gkjax.core import stats
from gkjax.diagnosis.transfer.differences import Difference
from gkjax.diagnosis.transfer.nominal import ALPHA, Nominal, p_worse
from gkjax.diagnosis.transfer.swaps import Swap, Swapper
from gkjax.envs.trial import Outcome

_SCREENING_SEEDS = 3
_PARTS = 4  # into which a round of narrowing cuts what is left
_MAX_ROUNDS = 8
_RUNGS = 7


def groups_of(swap: Swap) -> list[str]:
    return list(dict.fromkeys(difference.group for difference in swap))


@dataclass(frozen=True)
class Attempt:
    swap: Swap
    seeds: int
    lost: int  # seeds on which it does worse than the source
    p: float  # that it wins back seeds that the target loses, after Holm's correction
    as_source: bool  # it is not significantly worse than the source

    @property
    def changes(self) -> bool:
        return self.p < ALPHA

    @property
    def restores(self) -> bool:
        return self.changes and self.as_source

    def data(self) -> dict[str, Any]:
        figures = {"seeds": self.seeds, "lost": self.lost, "p": self.p}
        return {"groups": groups_of(self.swap)} | figures | {"changes": self.changes, "restores": self.restores}


class Counterfactual:
    def __init__(self, swapper: Swapper, nominal: Nominal) -> None:
        self._swapper, self._nominal = swapper, nominal
        self._lost = nominal.lost(nominal.target)
        worst_first = np.argsort(nominal.course.reach(nominal.target) - nominal.reference, kind="stable")
        self._failing = [int(index) for index in worst_first if self._lost[index]]
        self._tried: dict[Swap, Sequence[Outcome] | None] = {}  # None for one that did not get past the screening

    @property
    def attempts(self) -> list[Attempt]:
        """Whatever was screened counts in the correction."""
        nominal, full = self._nominal, {swap: outcomes for swap, outcomes in self._tried.items() if outcomes}
        raw = [p_worse(nominal.lost(outcomes), self._lost) for outcomes in full.values()]
        adjusted = stats.holm(raw + [1.0] * (len(self._tried) - len(full)))
        return [
            Attempt(swap, len(outcomes), int(nominal.lost(outcomes).sum()), p, nominal.p_worse(outcomes) >= ALPHA)
            for (swap, outcomes), p in zip(full.items(), adjusted)
        ]

    def _try(self, swaps: Sequence[Swap], stage: str) -> None:
        """What wins seeds back on MJX runs again natively, since a verdict would rest on it."""
        self._tried |= zip(swaps, self._swapper.each(swaps, self._nominal.trials, stage))
        better = [attempt.swap for attempt in self.attempts if attempt.changes]
        self._tried |= zip(better, self._swapper.each(better, self._nominal.trials, stage, exact=True))

    def _keeps_up(self, outcomes: Sequence[Outcome], seeds: Sequence[int]) -> np.ndarray:
        return np.asarray(self._nominal.course.reach(outcomes) >= self._nominal.reference[list(seeds)])

    def _screen(self, swaps: Sequence[Swap], stage: str, brief: bool = False) -> list[Swap]:
        """Those that do as well as the source on the seeds where the target does worst.

        A `brief` screening ends one segment after the target's failure.
        """
        nominal, seeds = self._nominal, self._failing[:_SCREENING_SEEDS]
        trials = [nominal.trials[seed] for seed in seeds]
        if brief:
            spans, last = trials[0].spans(), nominal.course.reach(nominal.target)[seeds].max()
            seconds = spans[min(last + 1, len(spans) - 1)][1]
            trials = [trial.model_copy(update={"seconds": seconds}) for trial in trials]
        results = self._swapper.each(swaps, trials, stage)
        return [swap for swap, outcomes in zip(swaps, results) if self._keeps_up(outcomes, seeds).all()]

    def _narrow_by(self, swap: Swap, key: Callable[[Difference], str], stage: str, brief: bool = False) -> Swap:
        """Delta debugging in wide rounds: each tries every part alone, and all but each part."""
        count = _PARTS
        for _ in range(_MAX_ROUNDS):
            if len(units := list(dict.fromkeys(map(key, swap)))) == 1:
                break
            parts = [set(part) for part in np.array_split(units, min(count, len(units)))]
            alone = [tuple(d for d in swap if key(d) in part) for part in parts]
            without = [tuple(d for d in swap if key(d) not in part) for part in parts]
            if enough := self._screen(list(dict.fromkeys(alone + without)), stage, brief):
                swap = min(enough, key=lambda smaller: len(set(map(key, smaller))))
                count = _PARTS if swap in alone else count
            elif count >= len(units):
                break
            else:
                count *= 2
        return swap

    def narrow(self, swap: Swap, brief: bool) -> Swap:
        swap = self._narrow_by(swap, lambda d: f"{d.group} {d.quantity}", "Narrowing to fields", brief)
        return self._narrow_by(swap, lambda d: f"{d.group} {d.element}", "Narrowing to bodies and joints", brief)

    def search(self) -> list[Attempt]:
        """The smallest sets of groups that restore the walk, best first; else the one that helps most, if any does."""
        every = self._swapper.differences
        singles = [tuple(d for d in every if d.group == group) for group in groups_of(every)]
        self._try(singles, "Swapping each group")
        if len(singles) > 1 and not self._restoring():
            pairs = [first + second for first, second in itertools.combinations(singles, 2)]
            self._tried |= dict.fromkeys(pairs)
            self._try(pairs if len(pairs) == 1 else self._screen(pairs, "Screening pairs"), "Swapping pairs of groups")
        if len(singles) > 2 and not self._restoring() and self._screen([every], "Swapping every group"):
            self._try([self._narrow_by(every, lambda d: d.group, "Narrowing to groups")], "Swapping several groups")
        helping = sorted((attempt for attempt in self.attempts if attempt.changes), key=lambda attempt: attempt.lost)
        return self._restoring() or helping[:1]

    def _restoring(self) -> list[Attempt]:
        restoring = [attempt for attempt in self.attempts if attempt.restores]
        return sorted(restoring, key=lambda attempt: (attempt.lost, len(attempt.swap)))

    def threshold(self, swap: Swap) -> dict[str, Any] | None:
        """Where it starts to fail between the source's values, at 0, and the target's. None where no between exists."""
        if not all(difference.gradual for difference in swap):
            return None
        shares, seeds = np.arange(1, _RUNGS + 1) / (_RUNGS + 1), np.resize(self._failing, _RUNGS).tolist()
        trials = [self._swapper.trial(self._nominal.trials[i], swap, share) for i, share in zip(seeds, shares.tolist())]
        passed = self._keeps_up(self._swapper.run(trials, "Finding the threshold"), seeds)
        first = float(min(shares[~passed], default=1.0))
        rungs = [{"fraction": share, "passes": ok} for share, ok in zip(shares.tolist(), passed.tolist())]
        return {"passes_at": first - 1 / (_RUNGS + 1), "fails_at": first, "rungs": rungs}
