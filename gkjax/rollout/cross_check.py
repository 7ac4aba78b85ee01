"""How an approximate engine is checked against the reference: a probe before the study, and an audit after it.

The probe compares a few short walks closely. The audit replays a sample of the study's own trials, failures and
successes alike, and compares only how they end. A trial near a fall is chaotic, so a different ending counts against
the engine only where the reference does not also end it both ways after a tiny nudge.
"""

import dataclasses
import math
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gkjax.core import stats
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout.runner import Agent

YAW_RATE_TOLERANCE = 0.02  # rad/s; too small a solver budget shows first as a turn that nobody asked for
_TOLERANCE_M = 0.01
_RELATIVE_TOLERANCE = 0.03  # of the distance walked

_SAMPLED_SHARE = 0.004  # of a study's trials, for the failures and again for the successes
_FEWEST_SAMPLED = 2  # of each
_FEWEST_UNPROBED = 8  # of each, where no probe has vouched for the engine
_MOST_SAMPLED = 64
_FIRST_FAILURES = 4  # so many stages of a study have their first failure replayed
_NUDGES = (4, 20)  # how many nudged copies of a disputed trial run at first, and in all
_UNEXPLAINED_SHARE = 0.05  # of the sample
_ALPHA = 0.01


@dataclass(frozen=True)
class Agreement:
    """How closely the probe's walks agree between an engine and the reference."""

    trials: int
    different_ends: int  # trials that stay upright on one engine only
    error_m: float  # the median distance between the end points of those that stay upright on both
    tolerance_m: float
    yaw_rate_error: float  # rad/s, the median over the same trials
    chaotic: bool = False  # whether the reference differs from itself as much after a tiny nudge

    @property
    def holds(self) -> bool:
        """Whether the engine may stand in. One odd trial is allowed, since a robot falls at a chaotic moment."""
        close = self.error_m <= self.tolerance_m and self.yaw_rate_error <= YAW_RATE_TOLERANCE
        return self.chaotic or (close and self.different_ends <= 1)


def compare_walks(approximate: Sequence[Outcome], exact: Sequence[Outcome]) -> Agreement:
    """Compare the probe's walks on two engines."""
    pairs = list(zip(approximate, exact))
    upright = [(ours, theirs) for ours, theirs in pairs if ours.upright and theirs.upright]
    gaps = [math.dist(ours.displacement, theirs.displacement) for ours, theirs in upright]
    turns = [abs(ours.segments[0].velocity[2] - theirs.segments[0].velocity[2]) for ours, theirs in upright]
    return Agreement(
        trials=len(pairs),
        different_ends=sum(ours.upright != theirs.upright for ours, theirs in pairs),
        error_m=float(np.median(gaps or [0.0])),
        tolerance_m=_TOLERANCE_M + _RELATIVE_TOLERANCE * float(np.median([outcome.distance_m for outcome in exact])),
        yaw_rate_error=float(np.median(turns or [0.0])),
    )


def allowing_for_chaos(engine: Agreement, nudged: Agreement) -> Agreement:
    """Excuse an engine's disagreement if nudged copies on the reference disagree as much, as for a flailing robot."""
    no_worse = (
        engine.different_ends <= nudged.different_ends + 1
        and engine.error_m <= max(engine.tolerance_m, 2 * nudged.error_m)
        and engine.yaw_rate_error <= max(YAW_RATE_TOLERANCE, 2 * nudged.yaw_rate_error)
    )
    return dataclasses.replace(engine, chaotic=no_worse and not nudged.holds)


class Claim(NamedTuple):
    """What an approximate engine said of one trial."""

    agent: Agent
    trial: Trial
    succeeded: bool
    stage: str
    ahead: bool = False  # whether it was drawn at random before it ran, and has been replayed beside the study


@dataclass(frozen=True)
class Audit:
    """What replaying a sample of a study's trials on the reference showed."""

    trials: int  # that ran on the approximate engine
    replayed: int
    differing: int  # of those, how many ended otherwise
    unexplained: int  # of those, how many never ended the engine's way however they were nudged
    holds: bool


# Runs trials on the reference, each with the agent beside it, and says which succeed.
Replay = Callable[[Sequence[tuple[Agent, Trial]]], list[bool]]


def sample_size(trials: int, probed: bool) -> int:
    """Return how many failures, and how many successes, are replayed of so many trials."""
    return int(
        np.clip(math.ceil(_SAMPLED_SHARE * trials), _FEWEST_SAMPLED if probed else _FEWEST_UNPROBED, _MOST_SAMPLED)
    )


def sample(claims: Sequence[Claim], probed: bool = True, dropped: int = 0) -> list[Claim]:
    """Return the claims to replay: the first failures, and a seeded sample of the failures and of the successes.

    `dropped` counts further claims, of which these are already a sample.
    """
    size = sample_size(len(claims) + dropped, probed)
    failures = [index for index, claim in enumerate(claims) if not claim.succeeded]
    successes = [index for index, claim in enumerate(claims) if claim.succeeded]
    first_of_stage: dict[str, int] = {}
    for index in failures:
        first_of_stage.setdefault(claims[index].stage, index)
    chosen = set(list(first_of_stage.values())[:_FIRST_FAILURES])
    rng = np.random.default_rng([len(claims), zlib.crc32(claims[0].trial.model_dump_json().encode())])
    for group in (failures, successes):
        chosen.update(sorted(rng.permutation(group).tolist(), key=lambda index: not claims[index].ahead)[:size])
    return [claims[index] for index in sorted(chosen)]


def _unexplained(disputed: Sequence[Claim], replay: Replay) -> list[Claim]:
    """Return the disputed claims that no nudged copy bears out on the reference."""
    done = 0
    for count in _NUDGES:
        nudges = range(done + 1, count + 1)
        endings = replay([(claim.agent, claim.trial.but(nudge=nudge)) for claim in disputed for nudge in nudges])
        by_claim = np.reshape(endings, (len(disputed), len(nudges)))
        disputed = [claim for claim, own in zip(disputed, by_claim) if not (own == claim.succeeded).any()]
        done = count
    return list(disputed)


def _differs_more_than_chaos(chosen: Sequence[Claim], exact: Sequence[bool], replay: Replay) -> bool:
    """Say whether the engine disagrees with the reference significantly more often than a nudged reference does."""
    by_engine = np.array([claim.succeeded for claim in chosen]) != exact
    if stats.sign_test(int(by_engine.sum()), 0) >= _ALPHA:
        return False
    by_nudge = np.array(replay([(claim.agent, claim.trial.but(nudge=1)) for claim in chosen])) != exact
    return stats.sign_test(int((by_engine & ~by_nudge).sum()), int((by_nudge & ~by_engine).sum())) < _ALPHA


def audit(claims: Sequence[Claim], replay: Replay, probed: bool = True, dropped: int = 0) -> Audit:
    """Replay a sample of the claims on the reference, and say whether the engine's outcomes may stand."""
    chosen = sample(claims, probed, dropped)
    exact = replay([(claim.agent, claim.trial) for claim in chosen])
    disputed = [claim for claim, succeeded in zip(chosen, exact) if claim.succeeded != succeeded]
    unexplained = _unexplained(disputed, replay)
    holds = len(unexplained) <= _UNEXPLAINED_SHARE * len(chosen) and not _differs_more_than_chaos(chosen, exact, replay)
    return Audit(len(claims) + dropped, len(chosen), len(disputed), len(unexplained), holds)
