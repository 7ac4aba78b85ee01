"""Running candidates on probes."""

from collections.abc import Mapping, Sequence

from gkjax.core.errors import GkjaxError
from gkjax.diagnosis.repair.candidates import Candidate
from gkjax.diagnosis.repair.probes import IMPOSSIBLE, Probe, mark
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.search import TrialLog


class CandidateEvaluator:
    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator, self.log = evaluator, TrialLog(evaluator)

    def _trial(self, candidate: Candidate, probe: Probe) -> Trial:
        return probe.trial(candidate.overrides(self.evaluator.env.contract), candidate.params)

    def _can_run(self, trial: Trial) -> bool:
        """The rules know no robot, so one may propose, say, a stiffness for a wheel."""
        try:
            self.evaluator.env.actuated(self.evaluator.env.shape(trial))
        except GkjaxError:
            if not trial.changes:
                raise
            return False
        return True

    def run(self, wanted: Mapping[Candidate, Sequence[Probe]], stage: str, label: str, exact: bool = False) -> None:
        """Fill in the candidates' marks."""
        trials = {
            (c, p): self._trial(c, p) for c, probes in wanted.items() for p in probes if exact or p not in c.marks
        }
        possible = {pair: trial for pair, trial in trials.items() if self._can_run(trial)}
        outcomes = dict(zip(possible, self.log.run(list(possible.values()), stage, exact=exact, label=label)))
        for candidate, probe in trials:
            candidate.marks[probe] = mark(outcome) if (outcome := outcomes.get((candidate, probe))) else IMPOSSIBLE

    def outcomes(self, candidate: Candidate, probes: Sequence[Probe]) -> list[Outcome]:
        """Of probes that have run natively."""
        return self.log.run([self._trial(candidate, probe) for probe in probes], "", exact=True)
