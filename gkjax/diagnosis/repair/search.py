"""The search: best first over edits, with successive halving over the probes.

A candidate's score is its cost plus its loss, both in nats. Losses are never negative, so once one candidate walks,
only those that cost little more than it does are left to try: they are its rivals. While none walks, the search tries
every single edit, then a fit of the default pose, and then further edits for as long as something improves.
"""

import math
import time
from collections.abc import Sequence
from typing import Literal

from gkjax.diagnosis.repair.candidates import CandidateEvaluator, EditedContract, EditSpace, tempered
from gkjax.diagnosis.repair.pose_fit import fit_pose
from gkjax.diagnosis.repair.screening import Screening

RIVAL = 2.5  # nats from the best score, within which another candidate explains the failure as well
_FIRST_WAVE = 64  # candidates that take their first probe together
_WAVE = 192
_RUNGS = ((3, 20), (99, 6))  # so many probes, for so many of the best
_PARENTS = 6  # candidates that get another edit, in each round
_PATIENCE = 3  # rounds of further edits that may pass with no improvement
_IMPROVEMENT = 0.9  # of the lowest loss so far
_BENEFIT_OF_THE_DOUBT = 2.5  # nats by which a contract that walks must be beaten
_LESS_UNUSUAL = 1.5  # nats by which an edit of a contract that walks must make it more conventional
_USUAL_LOSS = 0.4  # on one probe, of a healthy policy
CLEAN_LOSS = 0.6  # about half of the healthy policies stay under it
_MOST_TO_GAIN = 2.0  # nats of loss that a rarer edit is expected to save over one that walks

# Why a search ended: nothing left could do as well as the best, nothing improved any more, or the time ran out.
Ending = Literal["settled", "no_progress", "out_of_time"]


class EditSearch:
    """Searches for edits under which the robot walks on the probes.

    Args:
        runner: Runs the candidates.
        space: Makes them.
        given: The given contract and the probes. If it walks, only edits that remove something unusual are tried.
        max_edits: The most edits in one candidate.
        scene_score: The score of a change to the scene under which the given contract walks, for an edit to beat.
    """

    def __init__(
        self,
        runner: CandidateEvaluator,
        space: EditSpace,
        given: Screening,
        max_edits: int,
        scene_score: float = math.inf,
    ) -> None:
        original, probes, _, walks = given
        self.runner = runner
        self.space = space
        self.original = original
        self.probes = probes
        self.ending: Ending = "settled"
        self._max_edits = max_edits
        self._original_walks = walks
        self._known: dict[object, EditedContract] = {original.key: original}
        self._rejected: set[EditedContract] = set()
        self._expanded: set[EditedContract] = set()
        self._rounds = 0
        self._idle_rounds = 0
        self._pose_fitted = False
        self._score_to_beat = self.score(original) - _BENEFIT_OF_THE_DOUBT if walks else scene_score

    @property
    def tried(self) -> list[EditedContract]:
        """The candidates that have run at least one probe, with the original first."""
        return [candidate for candidate in self._known.values() if candidate.scores]

    def score(self, candidate: EditedContract) -> float:
        """Return a candidate's cost plus its loss so far. It only grows as the candidate runs more probes."""
        return candidate.cost + tempered(candidate.loss(self.probes))

    def go_on(self, seed: int, deadline: float) -> None:
        """Search until one of the endings. `deadline` is a time of the monotonic clock."""
        self._expand([self.original])
        while time.monotonic() < deadline:
            lowest = self._lowest_loss()
            singles_left = any(len(each.edits) == 1 for each in self._untried())
            is_open = not self.walking() and self._score_to_beat == math.inf
            if is_open and not singles_left:
                if self._idle_rounds >= _PATIENCE:
                    self.ending = "no_progress"
                    return
                self._widen(seed, deadline)
            if not (self._round() or (is_open and self._parents())):
                if not self._original_walks and not all(map(self._is_convincing, self.walking()[:1])):
                    self._fit_pose(seed, deadline)
                self.ending = "no_progress" if is_open and not self.walking() else "settled"
                return
            if not singles_left:
                self._idle_rounds = 0 if self._lowest_loss() < _IMPROVEMENT * lowest else self._idle_rounds + 1
        self.ending = "out_of_time"

    def reject(self, candidate: EditedContract) -> None:
        """Rule out a candidate that failed its confirmation, so that the search can go on."""
        self._rejected.add(candidate)

    def walking(self) -> list[EditedContract]:
        """Return those that walk and are worth their edits, the best first."""
        walking = [each for each in self._known.values() if each.walks(self.probes) and each not in self._rejected]
        better = [each for each in walking if each.edits and self.score(each) < self._score_to_beat]
        return sorted((each for each in better if not self._has_needless_edit(each, better)), key=self.score)

    def closest(self) -> list[EditedContract]:
        """Run the best of those that stayed upright at first on every probe, and return any that halve the loss."""
        hopeful = [each for each in self.tried if each.edits and next(iter(each.scores.values())).upright]
        best = sorted(hopeful, key=lambda each: each.cost + self._expected_loss(each))[: _RUNGS[-1][1]]
        self.runner.run(dict.fromkeys(best, self.probes), "search", "Trying the closest")
        better = [each for each in best if each.loss(self.probes) < self.original.loss(self.probes) / 2]
        return sorted(better, key=lambda each: each.cost + each.loss(self.probes))

    def _has_needless_edit(self, candidate: EditedContract, walking: Sequence[EditedContract]) -> bool:
        """Say whether a part of its changes walks too, unless the other edits remove something unusual."""
        return any(
            other.changes.items() < candidate.changes.items()
            and len(other.edits) < len(candidate.edits)
            and not (self._is_less_unusual(candidate, other) and self.score(candidate) < self.score(other))
            for other in walking
        )

    @staticmethod
    def _is_less_unusual(candidate: EditedContract, other: EditedContract) -> bool:
        return candidate.added_oddity < other.added_oddity - _LESS_UNUSUAL

    def _expected_loss(self, candidate: EditedContract) -> float:
        """Estimate its loss over all the probes from those that it has run."""
        losses = [candidate.scores[probe].loss for probe in self.probes if probe in candidate.scores]
        return sum(losses) / len(losses) * len(self.probes)

    def _lowest_loss(self) -> float:
        return min(self._expected_loss(each) for each in self.tried if each.edits or each is self.original)

    def _promise(self, candidate: EditedContract) -> float:
        """A parent that lasts longer or tracks better is likelier to have one mistake fewer. Lower is better."""
        return 2.5 * math.log1p(self._expected_loss(candidate))

    def _parents(self) -> list[EditedContract]:
        parents = [each for each in self.tried if len(each.edits) < self._max_edits and each not in self._expanded]
        return sorted(parents, key=lambda each: each.cost + self._promise(each))[:_PARENTS]

    def _widen(self, seed: int, deadline: float) -> None:
        """No single edit walks, so fit the pose, and if that does not help give the best candidates another edit."""
        self._fit_pose(seed, deadline)
        if not self.walking():
            self._expand(self._parents())

    def _fit_pose(self, seed: int, deadline: float) -> None:
        if not self._pose_fitted and not self.space.has_foreign_clip:
            self._pose_fitted = True
            for fitted in fit_pose(self.runner, self.space, self.original, self.probes, seed, deadline):
                self._known.setdefault(fitted.key, fitted)

    def _is_convincing(self, candidate: EditedContract) -> bool:
        """Say whether a candidate that walks leaves no reason to suspect the pose."""
        is_size = any(edit.is_size or edit.may_compensate for edit in candidate.edits)
        return not is_size or candidate.loss(self.probes) < CLEAN_LOSS * len(self.probes)

    def _expand(self, parents: Sequence[EditedContract]) -> None:
        """Give each of these candidates one more edit. One that walks only gets edits that make it less unusual."""
        for parent in (each for each in parents if each not in self._expanded):
            self._expanded.add(parent)
            walks = self._original_walks or (parent is not self.original and parent in self.walking())
            if walks and not self.space.is_unusual(parent, _LESS_UNUSUAL):
                continue
            for child in self.space.children(parent):
                if walks and not self._is_less_unusual(child, parent):
                    continue
                known = self._known.setdefault(child.key, child)
                if child.cost < known.cost and len(child.edits) <= len(known.edits):
                    known.edits = child.edits
                    known.cost = child.cost
                    known.parent = parent

    def _bound(self) -> float:
        """Return the score that a candidate must stay under to matter."""
        return min([self._score_to_beat, *(self.score(each) + RIVAL for each in self.walking())])

    def _untried(self) -> list[EditedContract]:
        """Return the candidates that have not run and may still matter, the likeliest first."""
        usual = _USUAL_LOSS * len(self.probes)
        limit = self._score_to_beat
        for each in self.walking():
            limit = min(limit, each.cost + RIVAL + min(max(each.loss(self.probes) - usual, 0), _MOST_TO_GAIN))
        promises = {parent: self._promise(parent) for parent in self._expanded}
        untried = [each for each in self._known.values() if not each.scores and each.cost < limit]
        untried.sort(key=lambda each: each.cost + promises[each.parent or self.original])
        cheap = [each for each in untried if not self._can_wait(each)]
        if self.walking() or any(len(each.edits) == 1 for each in cheap):
            return cheap
        return [each for each in untried if len(each.edits) == 1] or cheap

    @staticmethod
    def _can_wait(candidate: EditedContract) -> bool:
        """An edit that needs its own program waits until no other single edit walks, unless it removes an oddity."""
        parent_oddity = candidate.parent.added_oddity if candidate.parent else 0.0
        return candidate.edits[-1].compiles and candidate.added_oddity > parent_oddity - 1

    def _round(self) -> bool:
        """Try a wave of new candidates and promote the best. Say whether there was anything left to try."""
        self._rounds += 1
        label = f"Searching, round {self._rounds}"
        self._expand([each for each in self.walking()[:1] if len(each.edits) < self._max_edits])
        wave = self._untried()[: _FIRST_WAVE if self._rounds == 1 else _WAVE]
        self._run(wave, 1, f"{label}: {len(wave)} contracts")
        busy = bool(wave)
        for count, room in _RUNGS:
            bound = self._bound()
            hopeful = [each for each in self.tried if self._deserves(each, count, bound)]
            best = sorted(hopeful, key=self._hopeful_score)[:room]
            are_few = len(best) <= _RUNGS[-1][1] // 2  # then a round of its own costs more than it saves
            self._run(best, len(self.probes) if are_few else count, f"{label}: the best {len(best)}")
            busy |= bool(best)
        return busy

    def _hopeful_score(self, candidate: EditedContract) -> float:
        return candidate.cost + tempered(self._expected_loss(candidate) / 2)

    def _deserves(self, candidate: EditedContract, count: int, bound: float) -> bool:
        """Say whether a candidate should go on to `count` probes: it has walked so far, and may still beat `bound`."""
        done = [probe for probe in self.probes if probe in candidate.scores]
        fewest = 1 if count == _RUNGS[0][0] else 2
        if not fewest <= len(done) < min(count, len(self.probes)):
            return False
        probe, first = next(iter(candidate.scores.items()))
        mends_first = first.walks and not (first.ignored and self.original.scores[probe].ignored)
        has_walked = mends_first and candidate.walks(done)
        return has_walked and max(self.score(candidate), self._hopeful_score(candidate)) < bound

    def _run(self, candidates: Sequence[EditedContract], count: int, label: str) -> None:
        wanted = {each: (each.parent or self.original).worst_first(self.probes)[:count] for each in candidates}
        self.runner.run(wanted, "search", label)
