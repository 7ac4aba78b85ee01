"""Running candidates on probes."""

from collections.abc import Mapping, Sequence

from gkjax.behavior.searches import Notebook
from gkjax.diagnosis.repair.candidates import Candidate
from gkjax.diagnosis.repair.probes import IMPOSSIBLE, Probe, mark
from gkjax.errors import GkjaxError
from gkjax.rollout.lab import Lab
from gkjax.tasks.legged.outcome import Outcome
from gkjax.tasks.legged.trial import Trial


class Track:
    def __init__(self, lab: Lab) -> None:
        self.lab, self.notebook = lab, Notebook(lab)

    def _trial(self, candidate: Candidate, probe: Probe) -> Trial:
        return probe.trial(candidate.overrides(self.lab.contract), candidate.params)

    def _can_run(self, trial: Trial) -> bool:
        """The rules know no robot, so one may propose, say, a stiffness for a wheel."""
        try:
            self.lab.native.rig(self.lab.native.shape(trial).physics)
        except GkjaxError:
            if not trial.changes:
                raise
            return False
        return True

    def run(self, wanted: Mapping[Candidate, Sequence[Probe]], stage: str, label: str, native: bool = False) -> None:
        """Fill in the candidates' marks."""
        trials = {
            (c, p): self._trial(c, p) for c, probes in wanted.items() for p in probes if native or p not in c.marks
        }
        possible = {pair: trial for pair, trial in trials.items() if self._can_run(trial)}
        outcomes = dict(zip(possible, self.notebook.run(list(possible.values()), stage, native=native, label=label)))
        for candidate, probe in trials:
            candidate.marks[probe] = mark(outcome) if (outcome := outcomes.get((candidate, probe))) else IMPOSSIBLE

    def outcomes(self, candidate: Candidate, probes: Sequence[Probe]) -> list[Outcome]:
        """Of probes that have run natively."""
        return self.notebook.run([self._trial(candidate, probe) for probe in probes], "", native=True)
