"""What the checks of one run of a battery share: the evaluator, the candidate, and the log of episodes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from gkjax.core import stats
from gkjax.core.errors import InvalidInput
from gkjax.core.findings.release import EPISODES_IDENTICAL
from gkjax.core.result import Finding, Verdict
from gkjax.core.schema import Count, NonNegative, Number, Record
from gkjax.envs.scored import ScoredEnv, draw, sane, success_rate
from gkjax.envs.trial import Outcome, Trial
from gkjax.release.candidate import PolicyUnderTest
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.runner import Agent
from gkjax.rollout.shards import WHOLE, Shard

EPISODE_SCHEMA = "gkjax/episodes/v1"


class EpisodeSetup(Record):
    """The `setup` column of trials.csv. With the battery and its files, it is all that a replay needs."""

    seed: Count
    scenario: str = ""
    policy: Literal["policy", "baseline"] = "policy"
    attack: Literal["random", "ppo", "gradient", "steady_gradient"] | None = None
    scale: NonNegative = 1.0  # of the battery's budget
    params: dict[str, Number] = Field(default_factory=dict)  # axes whose values were chosen, and not drawn by the seed

    @property
    def trial(self) -> Trial:
        """The trial that this row stands for."""
        return Trial(seed=self.seed, scenario=self.scenario, attack_scale=self.scale, params=self.params)


def status_of(episode: Outcome) -> str:
    """Return `success`, `failure` or `diverged`."""
    if episode.diverged:
        return "diverged"
    return "success" if episode.success else "failure"


def are_copies(episodes: Sequence[Outcome]) -> bool:
    """Say whether these are several runs of one and the same episode, as where an environment ignores its seed.

    Some copies among others are fair draws from an environment with few starts, and each of them counts.
    """
    return len(episodes) > 1 and len({episode.fingerprint for episode in episodes}) == 1


def interval_of(events: int, episodes: Sequence[Outcome]) -> list[float]:
    """Return the 95% interval for the rate of an event among these episodes, which count once if they are copies."""
    if are_copies(episodes):
        return list(stats.interval(min(events, 1), 1))
    return list(stats.interval(events, len(episodes)))


@dataclass(frozen=True)
class SuccessCount:
    """How many of some episodes succeeded. Those that diverged are counted apart."""

    episodes: int
    successes: int
    diverged: int
    success_rate: float | None
    success_rate_ci95: list[float]

    @classmethod
    def of(cls, episodes: Sequence[Outcome]) -> "SuccessCount":
        """Count these episodes."""
        counted = sane(episodes)
        successes = sum(episode.success for episode in counted)
        interval = interval_of(successes, counted)
        return cls(len(counted), successes, len(episodes) - len(counted), success_rate(counted), interval)


def means(episodes: Sequence[Outcome]) -> dict[str, float]:
    """Return the mean of the return, the length and each info, over the episodes that did not diverge."""
    counted = sane(episodes)
    names = ["return", "length", *counted[0].info] if counted else []
    return {name: math.fsum(episode.metric(name) for episode in counted) / len(counted) for name in names}


def count_diverged(episodes: Sequence[Outcome]) -> int:
    """Return how many of the episodes could not be simulated."""
    return sum(episode.diverged for episode in episodes)


def check_status(passed: bool | None, diverged: int) -> str:
    """Return a check's status, where None is too little evidence. Nothing passes over episodes that diverged."""
    if passed is None or (passed and diverged):
        return str(Verdict.INCONCLUSIVE)
    return str(Verdict.PASS if passed else Verdict.FAIL)


class GateRun:
    """One run of a battery, to which each check adds its episodes, findings and files."""

    def __init__(
        self, path: Path, seed: int, evaluator: Evaluator[ScoredEnv], candidate: PolicyUnderTest, shard: Shard = WHOLE
    ) -> None:
        self.path = path
        self.seed = seed
        self.evaluator = evaluator
        self.env = evaluator.env
        self.candidate = candidate
        self.shard = shard
        self.rows: list[dict[str, Any]] = []
        self.findings: list[Finding] = []
        self.manifest: dict[str, Any] = {}
        self.files: dict[str, bytes] = {}
        self.attackers: dict[str, Agent] = {}  # by the name that their rows give
        self.withheld: dict[str, Finding] = {}  # by category, why none of its checks may pass
        self.undisturbed: list[Outcome] = []  # the candidate's episodes with no attack

    def withhold(self, category: str, reason: Finding) -> None:
        """Let no check of a category pass, because its episodes did not test what it claims."""
        self.withheld.setdefault(category, reason)
        self.findings.append(reason)

    def trials(self, purpose: str, scenario: str, count: int) -> Sequence[Trial]:
        """Return this shard's share of the first `count` trials of one stream of seeds."""
        return self.shard.take(draw(self.seed, purpose, scenario, count), f"{purpose} episodes")

    def log(self, category: str, episodes: Sequence[Outcome], **setup: Any) -> list[int]:
        """Give each episode a row of trials.csv, and return their numbers. `setup` holds its policy and attack."""
        first = len(self.rows)
        if not any(setup.values()):
            self.undisturbed += episodes
            if category != "safety" and are_copies(sane(episodes)):
                self.withhold(category, EPISODES_IDENTICAL(env=self.env.name))
        for number, episode in enumerate(episodes, first):
            trial = episode.trial
            own = EpisodeSetup(
                seed=trial.seed, scenario=trial.scenario, scale=trial.attack_scale, params=trial.params, **setup
            )
            row = {
                "trial": number,
                "category": category,
                **own.model_dump(exclude={"params"}),
                "status": status_of(episode),
                "length": episode.length,
                "return": episode.total,
                "engine": episode.engine,
                **{f"info.{name}": value for name, value in episode.info.items()},
                "schema": EPISODE_SCHEMA,
                "setup": own.model_dump_json(exclude_defaults=True),
            }
            self.rows.append(row)
        return list(range(first, len(self.rows)))

    def require(self, episodes: Sequence[Outcome], key: str | None, field: str, in_every: bool = False) -> None:
        """Refuse the battery's `field` if no episode ended with the info `key`, or with `in_every` if any did not."""
        missing = [math.isnan(episode.metric(key)) for episode in sane(episodes)] if key else []
        if missing and (any(missing) if in_every else all(missing)):
            raise InvalidInput(
                f"{field}: the last step of {self.env.name} gave no number as {key}; give a key of its info"
            )
