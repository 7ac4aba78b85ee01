"""Adaptive searches that share their batches, and the one bracketing search.

A search is a generator: it yields the trials that it needs next, is sent their outcomes, and returns its answer.
`together` joins searches into one, so each round is one batch however many searches are under way.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.sim.engines import is_exact

T = TypeVar("T")
Point = TypeVar("Point", int, float)
Search = Generator[Sequence[Trial], Sequence[Outcome], T]


def once(trials: Sequence[Trial]) -> Search[Sequence[Outcome]]:
    """Return a search that asks for these trials, and answers with their outcomes."""
    return (yield trials)


def together(searches: Sequence[Search[Any]]) -> Search[list[Any]]:
    """Return a search that runs these side by side, and answers with the list of their answers."""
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


class Bracket(NamedTuple, Generic[Point]):
    """Two points around an edge. Something holds at `low` and fails at `high`, as tried or as assumed at the start."""

    low: Point
    high: Point


def narrow(
    bracket: Bracket[Point],
    holds_at: Callable[[Sequence[Point]], Search[Sequence[bool]]],
    next_points: Callable[[Bracket[Point]], Sequence[Point]],
) -> Search[Bracket[Point]]:
    """Narrow a bracket around the point at which something stops holding.

    Args:
        bracket: Where to start.
        holds_at: Makes a search that says for each of some points whether it holds there.
        next_points: Gives the points to try in the next round, in rising order, or none to stop.
    """
    points = next_points(bracket)
    while points:
        for point, holds in zip(points, (yield from holds_at(points))):
            if not holds:
                bracket = bracket._replace(high=point)
                break
            bracket = bracket._replace(low=point)
        points = next_points(bracket)
    return bracket


def narrow_now(
    bracket: Bracket[Point], holds: Callable[[Point], bool], next_points: Callable[[Bracket[Point]], Sequence[Point]]
) -> Bracket[Point]:
    """Do `narrow` for a question that a plain function can answer at once."""

    def holds_at(points: Sequence[Point]) -> Search[Sequence[bool]]:
        yield from ()
        return [holds(point) for point in points]

    return _drive(narrow(bracket, holds_at, next_points), lambda trials: [])


def halving(times: int) -> Callable[[Bracket[float]], list[float]]:
    """Return a rule for `narrow` that tries the middle of the bracket so many times."""
    left = iter(range(times))

    def middle(bracket: Bracket[float]) -> list[float]:
        return [] if next(left, None) is None else [(bracket.low + bracket.high) / 2]

    return middle


def _drive(search: Search[T], run: Callable[[Sequence[Trial]], Sequence[Outcome]]) -> T:
    outcomes: Any = None
    while True:
        try:
            trials = search.send(outcomes)
        except StopIteration as end:
            return end.value
        outcomes = run(trials)


class TrialLog:
    """Runs a study's trials and searches in an evaluator, and lists each trial once, with its stage, for trials.csv."""

    def __init__(self, evaluator: Evaluator) -> None:
        self.evaluator = evaluator
        self._entries: dict[str, tuple[str, Outcome]] = {}

    @property
    def outcomes(self) -> list[Outcome]:
        """Every outcome so far, in the order in which the trials were first asked for."""
        return [outcome for _, outcome in self._entries.values()]

    def run(
        self, trials: Sequence[Trial], stage: str, *, exact: bool = False, fork_s: float = 0.0, label: str = ""
    ) -> list[Outcome]:
        """Return the outcomes in order. With `exact`, the reference's outcome replaces an approximate one."""
        keys = [trial.model_dump_json() for trial in trials]
        new = {key: trial for key, trial in zip(keys, trials) if not self._listed(key, exact)}
        outcomes = self.evaluator.run(list(new.values()), label or stage, fork_s=fork_s, exact=exact)
        for key, outcome in zip(new, outcomes):
            self._entries[key] = (stage, outcome)
        return [self._entries[key][1] for key in keys]

    def solve(
        self, searches: Sequence[Search[Any]], stage: str, *, exact: bool = False, fork_s: float = 0.0
    ) -> list[Any]:
        """Run searches side by side, and return the answer of each."""
        rounds = 0

        def run_round(trials: Sequence[Trial]) -> list[Outcome]:
            nonlocal rounds
            rounds += 1
            return self.run(trials, stage, exact=exact, fork_s=fork_s, label=f"{stage}, round {rounds}")

        return _drive(together([self._without_repeats(search, exact) for search in searches]), run_round)

    def _without_repeats(self, search: Search[T], exact: bool) -> Search[T]:
        """Answer a search at once wherever it asks only for what has run, so that it does not lose a round."""
        outcomes: Any = None
        while True:
            try:
                trials = search.send(outcomes)
            except StopIteration as end:
                return end.value
            outcomes = [self._listed(trial.model_dump_json(), exact) for trial in trials]
            if not all(outcomes):
                outcomes = yield trials

    def _listed(self, key: str, exact: bool) -> Outcome | None:
        _, outcome = self._entries.get(key, ("", None))
        return None if outcome and exact and not is_exact(outcome.engine) else outcome

    def rows(self) -> list[dict[str, Any]]:
        """Return the rows of trials.csv."""
        return tables.trial_rows(self.outcomes, [{"stage": stage} for stage, _ in self._entries.values()])
