"""Choosing among the candidates that walk, and confirming the choice natively on seeds and commands of its own."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gkjax.core import stats
from gkjax.diagnosis.repair.candidates import Candidate
from gkjax.diagnosis.repair.probes import Probe, battery, fresh
from gkjax.diagnosis.repair.search import Search
from gkjax.diagnosis.repair.track import CandidateEvaluator
from gkjax.envs.trial import Outcome
from gkjax.rollout import tables

ALPHA = 0.01
_FINALISTS, _CLOSE = 4, 3.0  # at most so many, within so many nats of the best
_TIE = 0.25  # nats on one probe
_ALLOWED = 0.1  # the share of fresh probes that a working contract may fail


@dataclass(frozen=True)
class Confirmation:
    probes: Sequence[Probe]
    wins: int
    losses: int
    walks: bool
    original_walks: bool

    @property
    def p_value(self) -> float:
        return stats.sign_test(self.wins, self.losses)

    @property
    def holds(self) -> bool:
        return self.walks and self.p_value < ALPHA


def finalists(search: Search, seed: int) -> list[Candidate]:
    """The best that walk, in order. Where it is close, a second set of probes has as much say as the first."""
    walking = search.walking()
    close = [c for c in walking[:_FINALISTS] if search.score(c) < search.score(walking[0]) + _CLOSE]
    if len(close) < 2:
        return close
    second = battery(search.rules.original, seed, second=True)
    search.track.run(dict.fromkeys(close, second), "final", f"Comparing the best {len(close)}")
    return sorted(close, key=lambda c: c.cost + c.loss([*search.probes, *second]) / 2)


def confirm(search: Search, winner: Candidate, seed: int, attempt: int) -> Confirmation:
    """Some of the commands lie near those on which the winner gained most, so a fault at one speed can be shown."""
    root = search.root
    gains = {probe: root.marks[probe].loss - winner.marks[probe].loss for probe in search.probes}
    telling = [probe for probe, gain in gains.items() if gain >= max(gains.values()) / 2] or list(gains)
    probes = fresh(search.rules.original, seed, 1 + attempt, telling)
    search.track.run({winner: probes, root: probes}, "confirmation", "Confirming on fresh seeds", exact=True)
    gaps = np.array([root.marks[probe].loss - winner.marks[probe].loss for probe in probes])

    top = max(probe.command[0] for probe in probes)
    dead = {p for p in probes if p.command[0] < top and root.marks[p].dead_zone and winner.marks[p].dead_zone}

    def walks(candidate: Candidate) -> bool:
        return sum(not candidate.marks[p].sound for p in probes if p not in dead) <= _ALLOWED * len(probes)

    return Confirmation(probes, int((gaps > _TIE).sum()), int((gaps < -_TIE).sum()), walks(winner), walks(root))


def _speed(outcome: Outcome) -> float | None:
    return float(outcome.segments[0].velocity[0]) if outcome.upright else None


def record(track: CandidateEvaluator, candidate: Candidate, probes: Sequence[Probe]) -> dict[str, Any]:
    """How a candidate did, for the summary."""
    outcomes = track.outcomes(candidate, probes)
    shares = [speed / p.command[0] for p, o in zip(probes, outcomes) if p.command[0] > 0 and (speed := _speed(o))]
    return vars(tables.FallCount.of(outcomes)) | {
        "walks": sum(candidate.marks[probe].sound for probe in probes),
        "speed_share": tables.mean(shares),
        "speeds": [[probe.command[0], _speed(outcome)] for probe, outcome in zip(probes, outcomes)],
    }
