"""The counterfactual: which of the source's values, swapped into the target, bring the walk back.

The search tries each group of parameters, then pairs of groups, and then all of them. What restores the walk is
narrowed to its fields and to its bodies or joints, and at last to how large the difference must be.
"""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from gkjax.core import stats
from gkjax.core.result import NOT_STORED
from gkjax.diagnosis.transfer.differences import ModelDifference
from gkjax.diagnosis.transfer.nominal import ALPHA, NominalRun, p_smaller
from gkjax.envs.legged.axes import MODEL_FIELDS
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout.search import Bracket, TrialLog, narrow_now

# Some differences, each of which is given the source's value.
Swap = tuple[ModelDifference, ...]

# The fields that any engine can vary between the trials of one batch. A swap of any other runs on the reference.
_BATCHED_FIELDS = {*MODEL_FIELDS, "body_iquat", "body_pos", "body_quat", "jnt_range", "jnt_stiffness", "geom_solimp"}
_SCREENING_SEEDS = 3
_FIRST_PARTS = 4  # into which a round of narrowing cuts what is left
_MAX_ROUNDS = 8
_THRESHOLD_SHARES = [eighth / 8 for eighth in range(1, 8)]


@dataclass(frozen=True)
class SwapAttempt:
    """A swap that ran on every seed.

    Attributes:
        groups: The groups that it takes values from.
        seeds: The number of seeds.
        lost: The number on which it still does worse than the source.
        p: The p-value that it wins back seeds which the target loses, after Holm's correction.
        changes: Whether that is significant.
        restores: Whether it is, and the swap is also not significantly worse than the source.
        swap: The differences that were swapped.
    """

    groups: list[str]
    seeds: int
    lost: int
    p: float
    changes: bool
    restores: bool
    swap: Swap = field(metadata=NOT_STORED)


@dataclass(frozen=True)
class ThresholdTrial:
    """One trial at a fraction of the way from the source's values to the target's."""

    fraction: float
    passes: bool


@dataclass(frozen=True)
class FailureThreshold:
    """Between which fractions of the way from the source's values to the target's the robot starts to fail."""

    passes_at: float
    fails_at: float
    trials: list[ThresholdTrial] = field(metadata={"key": "rungs"})


def groups_of(swap: Swap) -> list[str]:
    """Return the groups that a swap takes values from, in order."""
    return list(dict.fromkeys(difference.group for difference in swap))


class SwapRunner:
    """Runs trials on the target with some of the source's values, in as few batches as it can.

    Args:
        log: Runs the trials, and lists them for trials.csv.
        differences: Every difference that may be swapped.
    """

    def __init__(self, log: TrialLog, differences: Sequence[ModelDifference]) -> None:
        self.log = log
        self.differences = tuple(differences)
        # Trials share a batch only if they name the same fields. So each names one row of every field, unchanged.
        one_of_each_field = {
            difference.field: difference
            for difference in differences
            if difference.field in _BATCHED_FIELDS and difference.gradual
        }
        self._unchanged: dict[str, float] = {}
        for difference in one_of_each_field.values():
            self._unchanged |= difference.params(share=1.0)

    def swapped(self, trial: Trial, swap: Swap, share: float = 0.0) -> Trial:
        """Return a trial with the swapped values, or with those `share` of the way back to the target's."""
        params = dict(self._unchanged)
        for difference in swap:
            params |= difference.params(share)
        return trial.but(params=dict(sorted(params.items())))

    def run(self, trials: Sequence[Trial], stage: str, exact: bool = False) -> list[Outcome]:
        """Return the outcomes of trials from `swapped`. With `exact`, they all come from the reference engine."""
        all_exact = exact or self.log.evaluator.is_exact
        needs_exact = [all_exact or not _can_batch(trial) for trial in trials]
        outcomes: dict[int, Outcome] = {}
        for run_exact in (False, True):
            indices = [index for index, needed in enumerate(needs_exact) if needed == run_exact]
            outcomes.update(zip(indices, self.log.run([trials[index] for index in indices], stage, exact=run_exact)))
        return [outcomes[index] for index in range(len(trials))]

    def run_each(
        self, swaps: Sequence[Swap], trials: Sequence[Trial], stage: str, exact: bool = False
    ) -> list[list[Outcome]]:
        """Return, for each swap, the outcomes of the trials under it."""
        swapped = [self.swapped(trial, swap) for swap, trial in itertools.product(swaps, trials)]
        outcomes = self.run(swapped, stage, exact)
        return [outcomes[start : start + len(trials)] for start in range(0, len(outcomes), len(trials))]


def _can_batch(trial: Trial) -> bool:
    fields = [name.rstrip(".0123456789") for name in trial.params]  # without the row and the column
    return all(name in _BATCHED_FIELDS for name in fields)


class CounterfactualSearch:
    """Searches for the smallest swap that wins back the seeds which the target loses in a failed nominal run."""

    def __init__(self, runner: SwapRunner, nominal: NominalRun) -> None:
        self._runner = runner
        self._nominal = nominal
        self._target_lost = nominal.lost(nominal.target)
        shortfall = nominal.schedule.segments_passed(nominal.target) - nominal.required
        worst_first = np.argsort(shortfall, kind="stable").tolist()
        self._lost_seeds = [seed for seed in worst_first if self._target_lost[seed]]
        self._tried: dict[Swap, Sequence[Outcome] | None] = {}  # None for a swap that the screening stopped

    @property
    def attempts(self) -> list[SwapAttempt]:
        """The swaps that ran on every seed. Those that were only screened count in Holm's correction too."""
        nominal = self._nominal
        finished = {swap: outcomes for swap, outcomes in self._tried.items() if outcomes}
        p_values = [p_smaller(nominal.lost(outcomes), self._target_lost) for outcomes in finished.values()]
        screened_out = [1.0] * (len(self._tried) - len(finished))
        attempts = []
        for (swap, outcomes), p in zip(finished.items(), stats.holm(p_values + screened_out)):
            changes = p < ALPHA
            restores = changes and nominal.p_worse(outcomes) >= ALPHA
            lost = int(nominal.lost(outcomes).sum())
            attempts.append(SwapAttempt(groups_of(swap), len(outcomes), lost, p, changes, restores, swap))
        return attempts

    def find_groups(self) -> list[SwapAttempt]:
        """Return the smallest sets of groups that restore the walk, the best first.

        If none does, return the one swap that helps most, or nothing if none helps significantly.
        """
        everything = self._runner.differences
        singles = [_part_of(everything, _by_group, {group}) for group in groups_of(everything)]
        self._attempt(singles, "Swapping each group")

        if len(singles) > 1 and not self._restoring():
            pairs = [first + second for first, second in itertools.combinations(singles, 2)]
            self._tried |= dict.fromkeys(pairs)
            promising = pairs if len(pairs) == 1 else self._screen(pairs, "Screening pairs")
            self._attempt(promising, "Swapping pairs of groups")

        if len(singles) > 2 and not self._restoring() and self._screen([everything], "Swapping every group"):
            several = self._narrow_by(everything, _by_group, "Narrowing to groups")
            self._attempt([several], "Swapping several groups")

        helping = sorted((attempt for attempt in self.attempts if attempt.changes), key=lambda attempt: attempt.lost)
        return self._restoring() or helping[:1]

    def narrow(self, swap: Swap, brief: bool) -> Swap:
        """Narrow a swap to the fields, and then to the bodies and joints, that are enough on the worst seeds.

        With `brief`, each trial ends one segment after the target's failure.
        """
        swap = self._narrow_by(swap, _by_quantity, "Narrowing to fields", brief)
        return self._narrow_by(swap, _by_element, "Narrowing to bodies and joints", brief)

    def threshold(self, swap: Swap) -> FailureThreshold | None:
        """Find how far from the source's values the robot starts to fail, or return None if there is no between."""
        if not all(difference.gradual for difference in swap):
            return None
        seeds = np.resize(self._lost_seeds, len(_THRESHOLD_SHARES)).tolist()
        trials = [
            self._runner.swapped(self._nominal.trials[seed], swap, share)
            for seed, share in zip(seeds, _THRESHOLD_SHARES)
        ]
        outcomes = self._runner.run(trials, "Finding the threshold")
        passes = dict(zip(_THRESHOLD_SHARES, self._keeps_up(outcomes, seeds).tolist()))

        def shares_within(bracket: Bracket[float]) -> list[float]:
            return [share for share in _THRESHOLD_SHARES if bracket.low < share < bracket.high]

        edge = narrow_now(Bracket(0.0, 1.0), lambda share: passes[share], shares_within)
        return FailureThreshold(edge.low, edge.high, [ThresholdTrial(*trial) for trial in passes.items()])

    def _restoring(self) -> list[SwapAttempt]:
        restoring = [attempt for attempt in self.attempts if attempt.restores]
        return sorted(restoring, key=lambda attempt: (attempt.lost, len(attempt.swap)))

    def _attempt(self, swaps: Sequence[Swap], stage: str) -> None:
        """Run swaps on every seed. A verdict would rest on one that wins seeds back, so no rough engine runs that."""
        trials = self._nominal.trials
        self._tried.update(zip(swaps, self._runner.run_each(swaps, trials, stage)))
        better = [attempt.swap for attempt in self.attempts if attempt.changes]
        exact = self._runner.log.evaluator.is_rough
        self._tried.update(zip(better, self._runner.run_each(better, trials, stage, exact)))

    def _keeps_up(self, outcomes: Sequence[Outcome], seeds: list[int]) -> np.ndarray:
        return np.asarray(self._nominal.schedule.segments_passed(outcomes) >= self._nominal.required[seeds])

    def _screen(self, swaps: Sequence[Swap], stage: str, brief: bool = False) -> list[Swap]:
        """Return the swaps that do as well as the source on the few seeds where the target does worst."""
        nominal = self._nominal
        seeds = self._lost_seeds[:_SCREENING_SEEDS]
        trials = [nominal.trials[seed] for seed in seeds]
        if brief:
            spans = trials[0].spans()
            latest_failure = nominal.schedule.segments_passed(nominal.target)[seeds].max()
            _, end_s = spans[min(latest_failure + 1, len(spans) - 1)]
            trials = [trial.but(seconds=end_s) for trial in trials]
        results = self._runner.run_each(swaps, trials, stage)
        return [swap for swap, outcomes in zip(swaps, results) if self._keeps_up(outcomes, seeds).all()]

    def _narrow_by(self, swap: Swap, unit_of: "_UnitOf", stage: str, brief: bool = False) -> Swap:
        return minimise_swap(swap, unit_of, lambda swaps: self._screen(swaps, stage, brief))


# Names the unit that a difference belongs to. Narrowing keeps or drops each unit as a whole.
_UnitOf = Callable[[ModelDifference], str]


def _by_group(difference: ModelDifference) -> str:
    return difference.group


def _by_quantity(difference: ModelDifference) -> str:
    return f"{difference.group} {difference.quantity}"


def _by_element(difference: ModelDifference) -> str:
    return f"{difference.group} {difference.element}"


def _part_of(swap: Swap, unit_of: _UnitOf, units: set[str]) -> Swap:
    return tuple(difference for difference in swap if unit_of(difference) in units)


def minimise_swap(swap: Swap, unit_of: _UnitOf, screen: Callable[[list[Swap]], list[Swap]]) -> Swap:
    """Shrink a swap by delta debugging. Each round is one batch: every part alone, and all but each part.

    Args:
        swap: A swap that is enough.
        unit_of: Names the unit that each difference belongs to.
        screen: Returns those of some swaps that are enough.
    """
    part_count = _FIRST_PARTS
    for _ in range(_MAX_ROUNDS):
        units = list(dict.fromkeys(map(unit_of, swap)))
        if len(units) == 1:
            break
        parts = [set(part) for part in np.array_split(units, min(part_count, len(units)))]
        alone = [_part_of(swap, unit_of, part) for part in parts]
        without = [_part_of(swap, unit_of, set(units) - part) for part in parts]
        enough = screen(list(dict.fromkeys(alone + without)))
        if enough:
            swap = min(enough, key=lambda smaller: len(set(map(unit_of, smaller))))
            if swap in alone:
                part_count = _FIRST_PARTS
        elif part_count >= len(units):
            break
        else:
            part_count *= 2
    return swap
