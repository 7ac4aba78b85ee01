"""The search: best first over edits, with successive halving over the probes.

A candidate's score is its cost plus its loss, both in nats. Losses are never negative, so once one candidate walks,
only those that cost less than its score are left to try. That is what ends the search.
"""

import math
import time
from collections.abc import Sequence

from gkjax.diagnosis.repair.candidates import CandidateEvaluator, EditedContract, EditSpace
from gkjax.diagnosis.repair.probes import FALL, Probe

_WAVE = 96  # candidates that take their first probe together
_RUNGS = ((3, 16), (99, 6))  # so many probes, for so many of the best
_PARENTS = 6  # candidates that get another edit, in each round
_BENEFIT_OF_THE_DOUBT = 6.0  # nats by which a contract that walks must be beaten
_WIDE_OPEN = 2 * FALL  # a bound above which a round that finds nothing new does not end the search
_LEAST_SAVING = 1.0  # nats of loss that each edit must save


class EditSearch:
    """Searches for edits under which the robot walks on every probe.

    Args:
        runner: Runs the candidates.
        space: Makes them.
        original: The given contract, which has run the probes.
        probes: The probes to search on.
        max_edits: The most edits in one candidate.
    """

    def __init__(
        self,
        runner: CandidateEvaluator,
        space: EditSpace,
        original: EditedContract,
        probes: Sequence[Probe],
        max_edits: int,
    ) -> None:
        self.runner = runner
        self.space = space
        self.original = original
        self.probes = probes
        self.exhausted = False
        self._max_edits = max_edits
        self._known: dict[object, EditedContract] = {original.key: original}
        self._rejected: set[EditedContract] = set()
        self._expanded: set[EditedContract] = set()
        self._rounds = 0
        self._score_to_beat = original.loss(probes) - _BENEFIT_OF_THE_DOUBT * original.walks(probes)

    @property
    def tried(self) -> list[EditedContract]:
        """The candidates that have run at least one probe, with the original first."""
        return [candidate for candidate in self._known.values() if candidate.scores]

    def score(self, candidate: EditedContract) -> float:
        """Return a candidate's cost plus its loss so far. It only grows as the candidate runs more probes."""
        return candidate.cost + candidate.loss(self.probes)

    def go_on(self, deadline: float) -> None:
        """Search until nothing could beat the best that walks, or until the monotonic clock passes `deadline`."""
        while not self.exhausted and time.monotonic() < deadline:
            bound = min(map(self.score, self.walking()), default=self._score_to_beat)
            self.exhausted = not self._round(bound)

    def reject(self, candidate: EditedContract) -> None:
        """Rule out a candidate that failed its confirmation, so that the search can go on."""
        self._rejected.add(candidate)
        self.exhausted = False

    def walking(self) -> list[EditedContract]:
        """Return those that walk on every probe and score better than the original, the best first."""
        walking = [each for each in self._known.values() if each.walks(self.probes) and each not in self._rejected]
        better = [each for each in walking if each.edits and self.score(each) < self._score_to_beat]
        return sorted((each for each in better if not self._has_needless_edit(each, walking)), key=self.score)

    def closest(self) -> list[EditedContract]:
        """Run the best of those that stayed upright at first on every probe, and return them in order."""
        hopeful = [each for each in self.tried if each.edits and next(iter(each.scores.values())).upright]
        best = sorted(hopeful, key=lambda each: each.cost + self._expected_loss(each))[: _RUNGS[-1][1]]
        self.runner.run(dict.fromkeys(best, self.probes), "search", "Trying the closest")
        return sorted((each for each in best if self.score(each) < self._score_to_beat), key=self.score)

    def _has_needless_edit(self, candidate: EditedContract, walking: Sequence[EditedContract]) -> bool:
        """Say whether a part of its changes does as well."""
        return any(
            other.changes.items() < candidate.changes.items()
            and len(other.edits) < len(candidate.edits)
            and other.loss(self.probes) < candidate.loss(self.probes) + _LEAST_SAVING
            for other in walking
        )

    def _expected_loss(self, candidate: EditedContract) -> float:
        """Estimate its loss over all the probes from those that it has run."""
        losses = [candidate.scores[probe].loss for probe in self.probes if probe in candidate.scores]
        return sum(losses) / len(losses) * len(self.probes)

    def _cost_as_parent(self, candidate: EditedContract) -> float:
        """A parent that lasts longer or tracks better is likelier to have one mistake fewer."""
        return 2.5 * math.log1p(self._expected_loss(candidate))

    def _probes_for(self, candidate: EditedContract) -> list[Probe]:
        """Return the probes, with those first on which its parent did worst. Falls keep their order."""
        scores = candidate.parent.scores if candidate.parent else {}
        return sorted(self.probes, key=lambda probe: -min(scores[probe].loss, FALL) if probe in scores else 0)

    def _expand(self) -> bool:
        """Give the most promising candidates one more edit, and say whether there were any."""
        parents = [each for each in self.tried if len(each.edits) < self._max_edits and each not in self._expanded]
        for parent in sorted(parents, key=lambda each: each.cost + self._cost_as_parent(each))[:_PARENTS]:
            self._expanded.add(parent)
            for child in self.space.children(parent):
                known = self._known.setdefault(child.key, child)
                if child.cost < known.cost and len(child.edits) <= len(known.edits):
                    known.edits = child.edits
                    known.cost = child.cost
                    known.parent = parent
        return bool(parents)

    def _round(self, bound: float) -> bool:
        """Try a wave of new candidates and promote the best. Say whether there was anything left to try."""
        expanded = self._expand()
        self._rounds += 1
        label = f"Searching, round {self._rounds}"
        parent_costs = {parent: self._cost_as_parent(parent) for parent in self._expanded}
        untried = [each for each in self._known.values() if not each.scores and each.cost < bound]
        wave = sorted(untried, key=lambda each: each.cost + parent_costs[each.parent or self.original])[:_WAVE]
        self._run(wave, 1, f"{label}: {len(wave)} contracts")
        busy = bool(wave) or (bound > _WIDE_OPEN and expanded)
        for count, room in _RUNGS:
            hopeful = [each for each in self.tried if self._deserves(each, count, bound)]
            best = sorted(hopeful, key=self._hopeful_score)[:room]
            self._run(best, count, f"{label}: the best {len(best)}")
            busy |= bool(best)
        return busy

    def _hopeful_score(self, candidate: EditedContract) -> float:
        return candidate.cost + self._expected_loss(candidate) / 2

    def _deserves(self, candidate: EditedContract, count: int, bound: float) -> bool:
        """Say whether a candidate should go on to `count` probes: it has walked so far, and may still beat `bound`."""
        done = sum(probe in candidate.scores for probe in self.probes)
        fewest = 1 if count == _RUNGS[0][0] else 2
        return (
            fewest <= done < min(count, len(self.probes))
            and all(score.walks for score in candidate.scores.values())
            and self.score(candidate) < bound
            and self._hopeful_score(candidate) < bound
        )

    def _run(self, candidates: Sequence[EditedContract], count: int, label: str) -> None:
        self.runner.run({each: self._probes_for(each)[:count] for each in candidates}, "search", label)
