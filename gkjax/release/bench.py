"""What the checks of one run share: the arena, the candidate, and the log of every episode that counted."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

from gkjax.core import stats
from gkjax.core.errors import InvalidInput
from gkjax.core.result import Finding, Verdict
from gkjax.core.schema import Count, NonNegative, Record
from gkjax.envs.scored import Episode, sane, success_rate
from gkjax.release.player import Entrant, Player
from gkjax.release.victim import Victim

EPISODE_SCHEMA = "gkjax/episodes/v1"
Check = dict[str, Any]


class Setup(Record):
    """With the battery and its files, all that it takes to play an episode again."""

    seed: Count
    scenario: str = ""
    policy: Literal["policy", "baseline"] = "policy"
    attack: Literal["random", "ppo", "gradient", "steady_gradient"] | None = None
    scale: NonNegative = 1.0  # of the battery's budget


def status_of(episode: Episode) -> str:
    return "diverged" if episode.diverged else "success" if episode.success else "failure"


def tally(episodes: Sequence[Episode]) -> dict[str, Any]:
    counted = sane(episodes)
    successes = sum(episode.success for episode in counted)
    return {
        "episodes": len(counted),
        "successes": successes,
        "diverged": len(episodes) - len(counted),
        "success_rate": success_rate(counted),
        "success_rate_ci95": list(stats.interval(successes, len(counted))),
    }


def means(episodes: Sequence[Episode]) -> dict[str, float]:
    counted = sane(episodes)
    names = ["return", "length", *counted[0].info] if counted else []
    return {name: math.fsum(episode.metric(name) for episode in counted) / len(counted) for name in names}


def make_check(
    category: str, name: str, passed: bool | None, detail: str, episodes: Sequence[Episode], /, **figures: Any
) -> Check:
    """`passed` is None for too little evidence. Nothing passes over episodes that could not be simulated."""
    if diverged := len(episodes) - len(sane(episodes)):
        passed, detail = (
            None if passed else passed,
            f"{detail}; {diverged} of the simulations diverged, and are left out",
        )
    status = Verdict.INCONCLUSIVE if passed is None else Verdict.PASS if passed else Verdict.FAIL
    return {"name": name, "category": category, "status": str(status), "detail": detail, **figures}


class Bench:
    def __init__(
        self, path: Path, seed: int, player: Player, victim: Victim, inputs: dict[str, dict[str, str]]
    ) -> None:
        self.path, self.seed, self.player, self.arena = path, seed, player, player.arena
        self.candidate = Entrant(self.arena.task, victim.policy, victim)
        self.inputs = dict(inputs)
        self.rows: list[dict[str, Any]] = []
        self.findings: list[Finding] = []
        self.summary: dict[str, Any] = {}
        self.manifest: dict[str, Any] = {}
        self.files: dict[str, bytes] = {}

    def log(self, category: str, episodes: Sequence[Episode], **setup: Any) -> list[int]:
        """Give each episode a row of trials.csv, and return their numbers."""
        first = len(self.rows)
        for number, episode in enumerate(episodes, first):
            own = Setup(**episode.case._asdict(), **setup)
            row = {"trial": number, "category": category, **own.model_dump(), "status": status_of(episode)}
            row |= {"length": episode.length, "return": episode.total, "engine": episode.engine}
            row |= {f"info.{name}": value for name, value in episode.info.items()}
            self.rows.append(row | {"schema": EPISODE_SCHEMA, "setup": own.model_dump_json(exclude_defaults=True)})
        return list(range(first, len(self.rows)))

    def require(self, episodes: Sequence[Episode], key: str | None, field: str, every: bool = False) -> None:
        """Refuse an info that the episodes did not end with."""
        missing = [math.isnan(episode.metric(key)) for episode in sane(episodes)] if key else []
        if missing and (any(missing) if every else all(missing)):
            raise InvalidInput(
                f"{field}: the last step of {self.arena.name} gave no number as {key}; give a key of its info"
            )
