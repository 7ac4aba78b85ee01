"""Trials on the target with some of the source's values, in one batch."""

from collections.abc import Sequence

import numpy as np

from gkjax.diagnosis.transfer.differences import Difference
from gkjax.envs.legged.axes import MODEL_FIELDS
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout.search import TrialLog

Swap = tuple[Difference, ...]

# What MJX varies between the trials of one program. A swap of anything else runs natively.
_ON_MJX = {*MODEL_FIELDS, "body_iquat", "body_pos", "body_quat", "jnt_range", "jnt_stiffness", "geom_solimp"}


class Swapper:
    def __init__(self, log: TrialLog, differences: Sequence[Difference]) -> None:
        self.log, self.differences = log, tuple(differences)
        self._unchanged: dict[str, float] = {}  # every trial names every field, so that they share chunks
        for difference in {d.field: d for d in differences if d.field in _ON_MJX and d.gradual}.values():
            self._unchanged |= difference.params(1.0)

    def trial(self, trial: Trial, swap: Swap, share: float = 0.0) -> Trial:
        """`share` of the way from the source's values back to the target's."""
        params = dict(self._unchanged)
        for difference in swap:
            params |= difference.params(share)
        return trial.model_copy(update={"params": dict(sorted(params.items()))})

    def run(self, trials: Sequence[Trial], stage: str, exact: bool = False) -> list[Outcome]:
        def on_mjx(trial: Trial) -> bool:
            return all(name.rstrip(".0123456789") in _ON_MJX for name in trial.params)

        batched = np.array([not exact and not self.log.evaluator.is_exact and on_mjx(t) for t in trials], bool)
        outcomes: dict[int, Outcome] = {}
        for natively in (False, True):
            indices = np.flatnonzero(batched != natively).tolist()
            outcomes |= zip(indices, self.log.run([trials[i] for i in indices], stage, exact=natively))
        return [outcomes[index] for index in range(len(trials))]

    def each(
        self, swaps: Sequence[Swap], trials: Sequence[Trial], stage: str, exact: bool = False
    ) -> list[list[Outcome]]:
        """The outcomes of `trials` under each swap."""
        outcomes = iter(self.run([self.trial(trial, swap) for swap in swaps for trial in trials], stage, exact))
        return [[next(outcomes) for _ in trials] for _ in swaps]
