"""Adaptive searches that share their batches.

A search is a generator: it yields the trials that it needs next, is sent their outcomes, and returns its
answer. `together` joins searches into one, so each round is one batch however many are under way.
"""

from collections.abc import Generator, Sequence
from typing import Any, TypeVar

from gkjax.envs.outcome import Outcome
from gkjax.envs.trial import Trial
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator

T = TypeVar("T")
Search = Generator[Sequence[Trial], Sequence[Outcome], T]


def together(searches: Sequence[Search[Any]]) -> Search[list[Any]]:
    answers: dict[int, Any] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(searches)))
    while True:
        wanted = {}
        for index, reply in replies.items():
            try:
                wanted[index] = searches[index].send(reply)
            except StopIteration as end:
                answers[index] = end.value
        if not wanted:
            return [answers[index] for index in range(len(searches))]
        outcomes = iter((yield [trial for trials in wanted.values() for trial in trials]))
        replies = {index: [next(outcomes) for _ in trials] for index, trials in wanted.items()}


def once(trials: Sequence[Trial]) -> Search[Sequence[Outcome]]:
    return (yield trials)


class TrialLog:
    """Runs searches in an evaluator, never runs a trial twice, and keeps every outcome for trials.csv."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self._kept: dict[str, tuple[str, Outcome]] = {}

    @property
    def outcomes(self) -> list[Outcome]:
        return [outcome for _, outcome in self._kept.values()]

    def run(
        self, trials: Sequence[Trial], stage: str, *, native: bool = False, fork_s: float = 0.0, label: str = ""
    ) -> list[Outcome]:
        """With `native`, a trial that has only run on MJX runs again, and the native outcome replaces it."""
        keys = [trial.model_dump_json() for trial in trials]
        new = {key: trial for key, trial in zip(keys, trials) if not self._known(key, native)}
        run = self.evaluator.native.run if native else self.evaluator.run
        self._kept |= zip(new, ((stage, outcome) for outcome in run(list(new.values()), label or stage, fork_s=fork_s)))
        return [self._kept[key][1] for key in keys]

    def solve(
        self, searches: Sequence[Search[Any]], stage: str, *, native: bool = False, fork_s: float = 0.0
    ) -> list[Any]:
        """The answer of each search."""
        joined, rounds = together([self._without_repeats(search, native) for search in searches]), 0
        outcomes: Any = None
        while True:
            try:
                trials = joined.send(outcomes)
            except StopIteration as end:
                return list(end.value)
            rounds += 1
            outcomes = self.run(trials, stage, native=native, fork_s=fork_s, label=f"{stage}, round {rounds}")

    def _without_repeats(self, search: Search[T], native: bool) -> Search[T]:
        """`search`, answered at once wherever it asks only for what has run. So it does not lose a round."""
        outcomes: Any = None
        while True:
            try:
                trials = search.send(outcomes)
            except StopIteration as end:
                return end.value
            known = [self._known(trial.model_dump_json(), native) for trial in trials]
            outcomes = known if all(known) else (yield trials)

    def _known(self, key: str, native: bool) -> Outcome | None:
        _, outcome = self._kept.get(key, ("", None))
        return None if outcome and native and outcome.engine != "native" else outcome

    def rows(self) -> list[dict[str, Any]]:
        return tables.trial_rows(self.outcomes, [{"stage": stage} for stage, _ in self._kept.values()])
