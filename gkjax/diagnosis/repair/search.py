"""The search: best first over edits, with successive halving over the probes.

A candidate's score is its cost plus its loss, both in nats. Losses are never negative, so once one candidate
walks, only those that cost less than its score are left to try. That is what ends the search.
"""

import math
import time
from collections.abc import Mapping, Sequence

from gkjax.behavior.searches import Notebook
from gkjax.diagnosis.repair.candidates import Candidate, Rules
from gkjax.diagnosis.repair.probes import FALL, Probe, mark

_WAVE = 96  # candidates that take their first probe together
_RUNGS = ((3, 16), (6, 6))  # so many probes, for so many of the best
_PARENTS = 6  # candidates that get another edit, in each round
_EARNS_ITS_PLACE = 1.0  # nats of loss that each edit must save


class Search:
    def __init__(self, notebook: Notebook, rules: Rules, root: Candidate, probes: Sequence[Probe], depth: int) -> None:
        self.notebook, self.rules, self.root, self.probes, self._depth = notebook, rules, root, probes, depth
        self.known: dict[object, Candidate] = {root.key: root}
        self.rejected: set[Candidate] = set()
        self.rounds = 0
        self.exhausted = False
        self._expanded: set[Candidate] = set()

    def score(self, candidate: Candidate) -> float:
        """It only grows as the candidate runs more probes."""
        return candidate.cost + candidate.loss(self.probes)

    def run(self, wanted: Mapping[Candidate, Sequence[Probe]], stage: str, label: str = "") -> None:
        pairs = [(c, probe) for c, probes in wanted.items() for probe in probes if probe not in c.marks]
        outcomes = self.notebook.run([probe.trial(c.changes) for c, probe in pairs], stage, label=label)
        for (candidate, probe), outcome in zip(pairs, outcomes):
            candidate.marks[probe] = mark(outcome)

    def _is_whole(self, candidate: Candidate) -> bool:
        return all(probe in candidate.marks for probe in self.probes)

    def _is_needless(self, candidate: Candidate, walking: Sequence[Candidate]) -> bool:
        """Whether a part of its changes does as well."""
        return any(
            other.changes.items() < candidate.changes.items()
            and len(other.edits) < len(candidate.edits)
            and other.loss(self.probes) < candidate.loss(self.probes) + _EARNS_ITS_PLACE
            for other in walking
        )

    def walking(self) -> list[Candidate]:
        """Those that are sound on every probe, the best first. The original may be one."""
        sound = [c for c in self.known.values() if c.is_sound(self.probes) and c not in self.rejected]
        return sorted((c for c in sound if not self._is_needless(c, sound)), key=self.score)

    def _guess(self, candidate: Candidate) -> float:
        """Its loss over all the probes, from those that it has run."""
        own = [candidate.marks[probe].loss for probe in self.probes if probe in candidate.marks]
        return sum(own) / len(own) * len(self.probes)

    def closest(self) -> list[Candidate]:
        return sorted((c for c in self.known.values() if c.edits and self._is_whole(c)), key=self.score)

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
        self.run({c: self._telling(c)[:1] for c in wave}, "search", f"{label}: {len(wave)} contracts")
        busy = bool(wave) or (math.isinf(bound) and len(self._expanded) > before)
        for count, room in _RUNGS:
            hopeful = [
                c
                for c in self.known.values()
                if 0 < len(c.marks) < min(count, len(self.probes))
                and (count == _RUNGS[0][0] or len(c.marks) > 1)
                and all(own.sound for own in c.marks.values())
                and self.score(c) < bound
                and c.cost + self._guess(c) / 2 < bound
            ]
            best = sorted(hopeful, key=lambda c: c.cost + self._guess(c) / 2)[:room]
            self.run({c: self._telling(c)[:count] for c in best}, "search", f"{label}: the best {len(best)}")
            busy |= bool(best)
        return busy

    def go_on(self, deadline: float) -> None:
        """Until nothing could beat the best that walks, or the monotonic clock passes `deadline`."""
        while not self.exhausted and time.monotonic() < deadline:
            bound = min(map(self.score, self.walking()), default=math.inf)
            self.exhausted = not self._round(bound)

    def reject(self, candidate: Candidate) -> None:
        self.rejected.add(candidate)
        self.exhausted = False
