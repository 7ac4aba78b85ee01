"""Candidate contracts: making them from edits, pricing them before they run, and running them on probes."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from gkjax.contract import Contract
from gkjax.core.errors import GkjaxError
from gkjax.diagnosis.repair.anatomy import anatomy_of
from gkjax.diagnosis.repair.clip_edits import ClipEdits
from gkjax.diagnosis.repair.edits import Edit, applied, differences, possible_edits
from gkjax.diagnosis.repair.priors import PriorCost, WeightPriors, config_priors
from gkjax.diagnosis.repair.probes import CANNOT_RUN, Probe, ProbeScore, failures, is_rare, score_of
from gkjax.envs.legged.setup import PolicySetup
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.search import TrialLog

_PLAINLY_FAILED = 6.0  # the loss beyond which one probe is no harder than another
_FULL_WEIGHT = 4.0  # nats of loss


def tempered(loss: float) -> float:
    """Weigh the total loss of a contract that walks.

    A policy's habits show on every probe, and stiff gains may track better than the true ones do. So beyond what most
    healthy policies lose, a loss says less and less against a contract.
    """
    return loss if loss < _FULL_WEIGHT else _FULL_WEIGHT * (1 + math.log(loss / _FULL_WEIGHT) / 2)


@dataclass(eq=False)
class EditedContract:
    """A candidate: the given contract with some edits, and how it has done so far. With no edits it is the original.

    Attributes:
        edits: The edits, in the order in which they were made.
        changes: The fields that differ from the original's, with their values.
        cost: How unlikely it was before it ran, in nats beside the original's 0.
        parent: The candidate that lacks the last edit.
        params: Changes to the model, for a test of the scene.
        scores: Its score on each probe that it has run.
    """

    edits: tuple[Edit, ...] = ()
    changes: dict[str, Any] = field(default_factory=dict)
    cost: float = 0.0
    parent: "EditedContract | None" = None
    params: dict[str, float] = field(default_factory=dict)
    scores: dict[Probe, ProbeScore] = field(default_factory=dict)

    @property
    def key(self) -> tuple[object, ...]:
        """A value that is equal for equal contracts, whichever edits led to them."""
        return tuple(self.changes.items())

    @property
    def text(self) -> str:
        """The edits in words."""
        return "; ".join(edit.text for edit in self.edits)

    @property
    def added_oddity(self) -> float:
        """How much more unusual the edits make the contract, in nats. It is negative if they remove something odd."""
        return self.cost - sum(edit.cost for edit in self.edits)

    def overrides(self, original: Contract) -> dict[str, Any]:
        """Return the changes for `override`, under which an offset that no file states would follow a new pose."""
        kept = {"action.offset": original.action.offset} if "default_pose" in self.changes else {}
        return kept | self.changes

    def loss(self, probes: Collection[Probe]) -> float:
        """Return the total loss over those of the probes that it has run."""
        return sum(self.scores[probe].loss for probe in probes if probe in self.scores)

    def failures(self, probes: Collection[Probe]) -> list[Probe]:
        """Return those of the probes on which it did not walk. It must have run them."""
        return failures({probe: self.scores[probe] for probe in probes})

    def rarely_fails(self, probes: Collection[Probe]) -> bool:
        """Say whether it fails no more of the probes than a working contract may. It must have run them."""
        return is_rare(len(self.failures(probes)), len(probes))

    def walks(self, probes: Collection[Probe]) -> bool:
        """Say whether it has run every one of the probes, stayed upright on each, and rarely failed."""
        return all(probe in self.scores and self.scores[probe].upright for probe in probes) and self.rarely_fails(
            probes
        )

    def worst_first(self, probes: Collection[Probe]) -> list[Probe]:
        """Return the probes, with those first on which it did worst. Plain failures keep their order."""
        losses = {probe: min(score.loss, _PLAINLY_FAILED) for probe, score in self.scores.items()}
        return sorted(probes, key=lambda probe: -losses.get(probe, 0))


class EditSpace:
    """The contracts that edits lead to from the given one, and the cost of each.

    Args:
        setup: The given contract, with its policy and robot.
        named: The per-joint fields that the user's file ties to joint names, and not to places in a list.
    """

    def __init__(self, setup: PolicySetup, named: Collection[str]) -> None:
        self.original = setup.contract
        self.anatomy = anatomy_of(setup.robot)
        self._named = named
        self._weight_priors = WeightPriors(setup.policy)
        self._clip = ClipEdits(setup, self.anatomy) if setup.contract.motion else None
        self.has_foreign_clip = bool(self._clip and self._clip.is_foreign(self.original))
        self.may_lack_normaliser = self._weight_priors.may_lack_normaliser(self.original)
        self._original_nats = self._nats(self.original)

    def priors(self, contract: Contract) -> list[PriorCost]:
        """Return all that is unusual about a contract."""
        of_clip = self._clip.priors(contract) if self._clip else ()
        return [*of_clip, *config_priors(contract, self.anatomy), *self._weight_priors(contract)]

    def _nats(self, contract: Contract) -> float:
        return sum(prior.nats for prior in self.priors(contract))

    def is_unusual(self, candidate: EditedContract, nats: float) -> bool:
        """Say whether any one field of a candidate's contract is at least so unusual."""
        by_field: dict[str, float] = {}
        for prior in self.priors(self.contract(candidate)):
            by_field[prior.field] = by_field.get(prior.field, 0.0) + prior.nats
        return max(by_field.values()) >= nats

    def contract(self, candidate: EditedContract) -> Contract:
        """Return a candidate's whole contract."""
        return applied(self.original, candidate.changes)

    def child(self, parent: EditedContract, edit: Edit) -> EditedContract:
        """Return the candidate that has one more edit."""
        edits = (*parent.edits, edit)
        changes = differences(self.original, parent.changes | dict(edit.values))
        cost = sum(each.cost for each in edits) + self._nats(applied(self.original, changes)) - self._original_nats
        return EditedContract(edits, changes, cost, parent)

    def _edits(self, contract: Contract) -> list[Edit]:
        if self._clip and self._clip.is_foreign(contract):
            return list(self._clip.other_clips(contract))
        return [
            *(self._clip.edits(contract) if self._clip else ()),
            *possible_edits(contract, self.anatomy, self._named),
        ]

    def children(self, parent: EditedContract) -> list[EditedContract]:
        """Return every contract that is one more edit away, each by its cheapest edit."""
        contract = self.contract(parent)
        cheapest: dict[object, Edit] = {}
        for edit in sorted(self._edits(contract), key=lambda edit: edit.cost):
            changes = differences(contract, edit.values)
            if changes:
                cheapest.setdefault(tuple(changes.items()), edit)
        return [self.child(parent, edit) for edit in cheapest.values()]


class CandidateEvaluator:
    """Runs candidates on probes, and lists the trials for trials.csv."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self.log = TrialLog(evaluator)
        self._others: list[CandidateEvaluator] = []

    def elsewhere(self, evaluator: Evaluator) -> "CandidateEvaluator":
        """Return a runner for another scene, whose trials are counted with these. They cannot be replayed."""
        self._others.append(CandidateEvaluator(evaluator))
        return self._others[-1]

    @property
    def trials(self) -> int:
        """How many trials have run."""
        return len(self.log.outcomes) + sum(other.trials for other in self._others)

    @property
    def simulated_s(self) -> float:
        """The time that they simulated."""
        return self.evaluator.simulated_s + sum(other.simulated_s for other in self._others)

    def run(
        self, wanted: Mapping[EditedContract, Sequence[Probe]], stage: str, label: str, exact: bool = False
    ) -> None:
        """Fill in each candidate's scores on its probes, in one batch.

        Args:
            wanted: The probes of each candidate.
            stage: The trials' stage in trials.csv.
            label: What the progress bar says.
            exact: Run on the reference engine, and replace any score that another engine gave.
        """
        trials = {}
        for candidate, probes in wanted.items():
            for probe in probes:
                if exact or probe not in candidate.scores:
                    trials[candidate, probe] = self._trial(candidate, probe)
        possible = {pair: trial for pair, trial in trials.items() if self._can_run(trial)}
        outcomes = dict(zip(possible, self.log.run(list(possible.values()), stage, exact=exact, label=label)))
        for candidate, probe in trials:
            outcome = outcomes.get((candidate, probe))
            candidate.scores[probe] = score_of(outcome, self.evaluator.env.contract) if outcome else CANNOT_RUN

    def outcomes(self, candidate: EditedContract, probes: Sequence[Probe]) -> list[Outcome]:
        """Return the outcomes of probes that the candidate has run."""
        return self.log.run([self._trial(candidate, probe) for probe in probes], "")

    def _trial(self, candidate: EditedContract, probe: Probe) -> Trial:
        return probe.trial(candidate.overrides(self.evaluator.env.contract), candidate.params)

    def _can_run(self, trial: Trial) -> bool:
        """An edit may not suit the robot, such as one that gives a wheel a stiffness."""
        env = self.evaluator.env
        try:
            env.actuated(env.shape(trial))
        except GkjaxError:
            if not trial.changes:
                raise
            return False
        return True
