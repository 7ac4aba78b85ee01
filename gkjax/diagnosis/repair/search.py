"""The search: best first over edits, with successive halving over the probes.

A candidate's score is its cost plus its loss, both in nats. Losses are never negative, so once one candidate
walks, only those that cost less than its score are left to try. That is what ends the search.
"""

import math
import time
from collections.abc import Sequence

from gkjax.diagnosis.repair.candidates import Candidate, Rules
from gkjax.diagnosis.repair.probes import FALL, Probe
from gkjax.diagnosis.repair.track import CandidateEvaluator

_WAVE = 96  # candidates that take their first probe together
_RUNGS = ((3, 16), (99, 6))  # so many probes, for so many of the best
_PARENTS = 6  # candidates that get another edit, in each round
_BENEFIT_OF_THE_DOUBT = 6.0  # nats by which a contract that walks must be beaten
_WIDE_OPEN = 2 * FALL  # a bound above which a round that finds nothing new does not end the search
_EARNS_ITS_PLACE = 1.0  # nats of loss that each edit must save


class Search:
    def __init__(
        self, track: CandidateEvaluator, rules: Rules, root: Candidate, probes: Sequence[Probe], depth: int
    ) -> None:
        self.track, self.rules, self.root, self.probes, self._depth = track, rules, root, probes, depth
        self.known: dict[object, Candidate] = {root.key: root}
        self.rejected: set[Candidate] = set()
        self._ceiling = root.loss(probes) - _BENEFIT_OF_THE_DOUBT * root.is_sound(probes)
        self.rounds = 0
        self.exhausted = False
        self._expanded: set[Candidate] = set()

    def score(self, candidate: Candidate) -> float:
        """It only grows as the candidate runs more probes."""
        return candidate.cost + candidate.loss(self.probes)

    def _is_needless(self, candidate: Candidate, walking: Sequence[Candidate]) -> bool:
        """Whether a part of its changes does as well."""
        return any(
            other.changes.items() < candidate.changes.items()
            and len(other.edits) < len(candidate.edits)
            and other.loss(self.probes) < candidate.loss(self.probes) + _EARNS_ITS_PLACE
            for other in walking
        )

    def walking(self) -> list[Candidate]:
        """Those that are sound on every probe and score better than the original, the best first."""
        sound = [c for c in self.known.values() if c.is_sound(self.probes) and c not in self.rejected]
        better = [c for c in sound if c.edits and self.score(c) < self._ceiling]
        return sorted((c for c in better if not self._is_needless(c, sound)), key=self.score)

    def _guess(self, candidate: Candidate) -> float:
        """Its loss over all the probes, from those that it has run."""
        own = [candidate.marks[probe].loss for probe in self.probes if probe in candidate.marks]
        return sum(own) / len(own) * len(self.probes)

    def closest(self) -> list[Candidate]:
        """Of those that stayed upright at first, the best."""
        hopeful = [c for c in self.known.values() if c.edits and c.marks and next(iter(c.marks.values())).upright]
        best = sorted(hopeful, key=lambda c: c.cost + self._guess(c))[: _RUNGS[-1][1]]
        self.track.run(dict.fromkeys(best, self.probes), "search", "Trying the closest")
        return sorted((c for c in best if self.score(c) < self._ceiling), key=self.score)

    def _badness(self, candidate: Candidate) -> float:
        """In nats. A parent that lasts longer or tracks better is likelier to have one mistake fewer."""
        return 2.5 * math.log1p(self._guess(candidate))

    def _telling(self, candidate: Candidate) -> list[Probe]:
        """The probes, with those first on which its parent did worst. Falls keep their order."""
        marks = candidate.parent.marks if candidate.parent else {}
        return sorted(self.probes, key=lambda probe: -min(marks[probe].loss, FALL) if probe in marks else 0)

    def _expand(self) -> None:
        open_ = [c for c in self.known.values() if c.marks and len(c.edits) < self._depth and c not in self._expanded]
        for parent in sorted(open_, key=lambda c: c.cost + self._badness(c))[:_PARENTS]:
            self._expanded.add(parent)
            for child in self.rules.children(parent):
                twin = self.known.setdefault(child.key, child)
                if child.cost < twin.cost and len(child.edits) <= len(twin.edits):
                    twin.edits, twin.cost, twin.parent = child.edits, child.cost, parent

    def _round(self, bound: float) -> bool:
        """Whether there was anything left to try."""
        before = len(self._expanded)
        self._expand()
        self.rounds += 1
        label = f"Searching, round {self.rounds}"
        badness = {parent: self._badness(parent) for parent in self._expanded}
        new = [c for c in self.known.values() if not c.marks and c.cost < bound]
        wave = sorted(new, key=lambda c: c.cost + badness[c.parent or self.root])[:_WAVE]
        self.track.run({c: self._telling(c)[:1] for c in wave}, "search", f"{label}: {len(wave)} contracts")
        busy = bool(wave) or (bound > _WIDE_OPEN and len(self._expanded) > before)
        for count, room in _RUNGS:
            hopeful = [
                c
                for c in self.known.values()
                if 0 < sum(probe in c.marks for probe in self.probes) < min(count, len(self.probes))
                and (count == _RUNGS[0][0] or len(c.marks) > 1)
                and all(own.sound for own in c.marks.values())
                and self.score(c) < bound
                and c.cost + self._guess(c) / 2 < bound
            ]
            best = sorted(hopeful, key=lambda c: c.cost + self._guess(c) / 2)[:room]
            self.track.run({c: self._telling(c)[:count] for c in best}, "search", f"{label}: the best {len(best)}")
            busy |= bool(best)
        return busy

    def go_on(self, deadline: float) -> None:
        """Until nothing could beat the best that walks, or the monotonic clock passes `deadline`."""
        while not self.exhausted and time.monotonic() < deadline:
            bound = min(map(self.score, self.walking()), default=self._ceiling)
            self.exhausted = not self._round(bound)

    def reject(self, candidate: Candidate) -> None:
        self.rejected.add(candidate)
        self.exhausted = False
