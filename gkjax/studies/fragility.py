"""`fragility`: where in its clip a motion tracker is easiest to push over.

Each trial starts on the clip, is pushed once, and has a little time to recover. There are four rounds:

1. Pushes of widely different sizes find the one that topples the robot about half of the time, over the whole clip.
2. Every second gets that same push, which gives each its chance of failing.
3. The seconds that stand out get pushes near their own limits.
4. The weakest and the strongest are compared on fresh trials, since the ends of any ranking are partly luck.

The limits come from one logistic curve in the logarithm of the force, with a common slope and a level for each second.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from gkjax.core import stats
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.findings import motion as catalogue
from gkjax.core.findings.simulation import CONTRACT_NOT_EXCLUDED
from gkjax.core.findings.studies import TRACKING_NOT_JUDGED
from gkjax.core.result import STORED_INLINE, Study, Verdict
from gkjax.envs.legged.tracking import Following
from gkjax.envs.legged.variation import START, Variation
from gkjax.envs.trial import MAX_SEEDS, PUNCH_S, Outcome, Push, Trial, horizontal, stream, trial_seed
from gkjax.motion.playback import Reference
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.studies.conduct import Conduct, walk_findings
from gkjax.studies.margins.ladders import RATE
from gkjax.studies.motion import NO_COMMAND

LEAD_S = 0.5  # on the clip before the push, for the policy to take over
RECOVERY_S = 1.5  # after it; about 95% of the falls come this soon
_SHORTEST_S = 0.25  # of the last stretch
_SPEEDS_MPS = (0.3, 3.0)  # what the first round's pushes add to the speed of the whole robot
_SCOUTS = 1  # trials for each second in each half of the first round
_UNPUSHED = 2
_CONTENDERS = 4  # seconds at each end of the ranking
_CONFIRMING = 3  # times `seeds`
_GOLDEN = (math.sqrt(5) - 1) / 2  # its multiples spread evenly over a unit
_FEWEST_IN_A_ROUND = 64
_NEAR_LIMIT = 0.2  # in the logarithm of the force
_LEVEL_PRIOR = 0.7  # the deviation of the logarithm of a second's limit, before its own trials count
_SLOPE_PRIOR = (8.0, 8.0)  # its mean and its deviation


@dataclass(frozen=True)
class ClipMoment:
    """One second of the clip.

    Attributes:
        start_s: Where it begins in the clip.
        end_s: Where it ends.
        trials: How many trials got the common push in it.
        failures: How many of those fell.
        failure_rate: Their share.
        failure_rate_ci95: Its interval.
        push_n: The push that topples the robot half of the time, or None if that is beyond those that were tried.
        push_n_ci95: Its interval.
        falls_unpushed: How many of the trials with no push fell.
    """

    start_s: float
    end_s: float
    trials: int
    failures: int
    failure_rate: float
    failure_rate_ci95: list[float]
    push_n: float | None
    push_n_ci95: list[float] | None
    falls_unpushed: int


@dataclass(frozen=True)
class EndsCompared:
    """The weakest and the strongest second on fresh trials, in pairs that share the common push and its side."""

    trials: int  # of each
    weakest_failures: int
    strongest_failures: int
    p_value: float  # of the one-sided sign test


@dataclass(frozen=True)
class FragilitySummary:
    """The fragility map of a clip.

    Attributes:
        totals: The counts of all the trials.
        clip: The name of the clip's file.
        push_n: The common push, which lasts `push_s` and acts on `body` in a random level direction.
        push_s: How long a push lasts.
        body: The body that is pushed.
        varied: What the seeds drew beside the push.
        ends: The weakest second against the strongest.
        moments: Each second, the weakest first. There are none if the robot mostly fails with no push.
        unpushed: How the trials with no push went.
    """

    totals: tables.Totals = field(metadata=STORED_INLINE)
    clip: str
    push_n: float | None
    push_s: float
    body: str
    varied: Variation
    ends: EndsCompared | None
    moments: list[ClipMoment]
    unpushed: Conduct


def stretches(reference: Reference) -> list[tuple[float, float]]:
    """Return the seconds of a clip in which a push has time to act."""
    first = reference.first / reference.fps
    last = reference.last / reference.fps - RECOVERY_S
    starts = np.arange(first, last - _SHORTEST_S).tolist()
    if not starts:
        raise InvalidInput(f"{reference.clip.path}: motion: too short for a push to act; give a clip of 2 s or more")
    return [(round(start, 3), round(min(start + 1, last), 3)) for start in starts]


def pushed_trial(
    reference: Reference, span: tuple[float, float], force: float, seed: int, shares: np.ndarray | None = None
) -> Trial:
    """Return a trial that is pushed once within `span`.

    `shares` gives the moment as a share of the span, and the side as a share of a turn. By default the seed draws them.
    """
    when, side = stream(seed, "fragility").uniform(size=2) if shares is None else shares
    moment = span[0] + float(when) * (span[1] - span[0])
    frame = max(math.floor((moment - LEAD_S) * reference.fps), math.ceil(reference.first))
    at = round(max(moment - frame / reference.fps, 0), 3)
    push = Push(at=at, force=horizontal(force, 2 * np.pi * side))
    seconds = round(at + RECOVERY_S, 3)
    return Trial(seed=seed, seconds=seconds, schedule=NO_COMMAND, frame=frame, pushes=(push,))


def fit_limits(
    groups: np.ndarray, forces: np.ndarray, fell: np.ndarray, count: int, usual: float
) -> tuple[np.ndarray, np.ndarray]:
    """Return for each of `count` groups the logarithm of the force that topples half, and its standard error.

    The chance of a fall is expit(slope * (log force - limit)). Weak priors around the force `usual` keep the fit finite
    where a group always falls or never does.
    """
    from scipy.optimize import minimize
    from scipy.special import expit

    sizes = np.log(forces / usual)

    def cost(unknown: np.ndarray) -> tuple[float, np.ndarray]:
        slope, limits = unknown[0], unknown[1:]
        beyond = sizes - limits[groups]
        surprise = expit(slope * beyond) - fell
        odd_slope = (slope - _SLOPE_PRIOR[0]) / _SLOPE_PRIOR[1]
        value = np.sum(np.logaddexp(0, slope * beyond) - fell * slope * beyond)
        value += (odd_slope**2 + np.sum(limits**2) / _LEVEL_PRIOR**2) / 2
        by_limit = limits / _LEVEL_PRIOR**2 - slope * np.bincount(groups, surprise, count)
        return float(value), np.append(surprise @ beyond + odd_slope / _SLOPE_PRIOR[1], by_limit)

    start = np.append(_SLOPE_PRIOR[0], np.zeros(count))
    fitted = minimize(cost, start, jac=True, bounds=[(0.5, None), *[(None, None)] * count]).x
    slope, limits = fitted[0], fitted[1:]
    chance = expit(slope * (sizes - limits[groups]))
    information = slope**2 * np.bincount(groups, chance * (1 - chance), count) + _LEVEL_PRIOR**-2
    return limits + math.log(usual), information**-0.5


class _Rounds:
    """Runs the rounds, and keeps each trial with its second and its force."""

    def __init__(
        self, evaluator: Evaluator, reference: Reference, seed: int, params: dict[str, float], varied: Variation
    ) -> None:
        self._evaluator = evaluator
        self._reference = reference
        self._seed = seed
        self._params = params
        self._varied = varied
        self.spans = stretches(reference)
        self.outcomes: list[Outcome] = []
        self.columns: list[dict[str, object]] = []
        self._pushed: list[tuple[int, float, bool]] = []

    def count(self, usual: int) -> int:
        """Return how many trials each second gets in a round. A short clip gets more than is usual."""
        return max(usual, math.ceil(_FEWEST_IN_A_ROUND / len(self.spans)))

    def run(self, stage: str, forces: Mapping[int, Sequence[float]], spread: bool = False) -> dict[int, list[Outcome]]:
        """Run a trial for each force of each second, and return the outcomes by second.

        The side from which a push comes matters more than its moment. With `spread`, every second therefore gets the
        same sides and the same moments within it, evenly spread, so that the seconds differ by less luck.
        """
        places = [(second, index, round(force, 1)) for second in forces for index, force in enumerate(forces[second])]
        if len(self.outcomes) + len(places) > MAX_SEEDS:
            raise InvalidInput(f"seeds: {len(self.spans)} seconds of so many are over {MAX_SEEDS} trials; use fewer")
        shift = stream(self._seed, stage).uniform(size=2)
        trials = []
        for number, (second, index, force) in enumerate(places, start=len(self.outcomes)):
            shares = (shift + index * np.array([_GOLDEN, 1 / len(forces[second])])) % 1 if spread else None
            trial = pushed_trial(self._reference, self.spans[second], force, trial_seed(self._seed, number), shares)
            trials.append(self._varied.drawn(trial.but(params=self._params)))
        by_second: dict[int, list[Outcome]] = {}
        for (second, _, force), outcome in zip(places, self._evaluator.run(trials, stage)):
            by_second.setdefault(second, []).append(outcome)
            self.outcomes.append(outcome)
            self.columns.append({"stage": stage, "second": self.spans[second][0], "force_n": force})
            if force and not outcome.diverged:
                self._pushed.append((second, force, outcome.fell))
        return by_second

    def limits(self, usual: float, pooled: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Fit all the pushes so far, by second or with `pooled` for the whole clip. See `fit_limits`."""
        seconds, forces, fell = np.array(self._pushed).reshape(-1, 3).T
        groups = np.zeros(len(seconds), int) if pooled else seconds.astype(int)
        return fit_limits(groups, forces, fell, 1 if pooled else len(self.spans), usual)

    def brackets(self, second: int) -> bool:
        """Say whether a second has seen both a fall and a recovery, without which its limit would be a guess."""
        return len({fell for own, _, fell in self._pushed if own == second}) == 2


def _usual_push(rounds: _Rounds, mass: float, rng: np.random.Generator) -> float:
    """Find the force that topples the robot about half of the time, from pushes of many sizes and then of near ones."""
    lowest, highest = np.log(np.array(_SPEEDS_MPS) * mass / PUNCH_S)
    usual = math.exp((lowest + highest) / 2)
    shape = (len(rounds.spans), rounds.count(_SCOUTS))
    rounds.run("Sizing the push", dict(enumerate(np.exp(rng.uniform(lowest, highest, shape)).tolist())))
    (near,), _ = rounds.limits(usual, pooled=True)
    rounds.run("Sizing the push, again", dict(enumerate(np.exp(rng.normal(near, _NEAR_LIMIT, shape)).tolist())))
    (limit,), _ = rounds.limits(usual, pooled=True)
    return math.exp(limit)


def _moment(
    span: tuple[float, float], common: Sequence[Outcome], limit: tuple[float, float] | None, unpushed: Sequence[Outcome]
) -> ClipMoment:
    counts = tables.FallCount.of(common)
    low, middle, high = (round(math.exp(limit[0] + side * 1.96 * limit[1])) if limit else 0 for side in (-1, 0, 1))
    return ClipMoment(
        start_s=span[0],
        end_s=span[1],
        trials=counts.trials - counts.diverged,
        failures=counts.falls,
        failure_rate=counts.fall_rate or 0.0,
        failure_rate_ci95=counts.fall_rate_ci95,
        push_n=middle if limit else None,
        push_n_ci95=[low, high] if limit else None,
        falls_unpushed=sum(outcome.fell for outcome in unpushed),
    )


def _map(
    rounds: _Rounds, push_n: float, usual: float, seeds: int, unpushed: Mapping[int, Sequence[Outcome]]
) -> tuple[list[ClipMoment], EndsCompared | None]:
    """Run the rounds after the first, and return the seconds with the weakest first."""
    seconds = range(len(rounds.spans))
    common = rounds.run("The common push", dict.fromkeys(seconds, [push_n] * seeds), spread=True)
    limits, _ = rounds.limits(usual)
    order = np.argsort(limits, kind="stable").tolist()
    far = [second for second in seconds if abs(limits[second] - math.log(push_n)) > _NEAR_LIMIT]
    sizes = np.resize([-_NEAR_LIMIT / 2, 0, _NEAR_LIMIT / 2], seeds)
    chosen = sorted({*order[:_CONTENDERS], *order[-_CONTENDERS:], *far})
    rounds.run("Its own limit", {second: np.exp(limits[second] + sizes).tolist() for second in chosen}, spread=True)
    limits, errors = rounds.limits(usual)
    order = np.argsort(limits, kind="stable").tolist()
    moments = []
    for second in order:
        limit = (limits[second], errors[second]) if rounds.brackets(second) else None
        moments.append(_moment(rounds.spans[second], common[second], limit, unpushed[second]))
    if len(order) < 2:
        return moments, None
    ends = dict.fromkeys((order[0], order[-1]), [push_n] * (_CONFIRMING * seeds))
    fresh = rounds.run("Confirming the ends", ends, spread=True).values()
    weak, strong = (np.array([outcome.fell for outcome in own]) for own in fresh)
    p_value = stats.sign_test(int((weak & ~strong).sum()), int((strong & ~weak).sum()))
    return moments, EndsCompared(len(weak), int(weak.sum()), int(strong.sum()), p_value)


def run_fragility(
    evaluator: Evaluator,
    *,
    push_n: float | None,
    params: dict[str, float],
    seed: int,
    seeds: int,
    variation: Variation = START,
) -> Study[FragilitySummary]:
    """Map a tracker's clip.

    Args:
        evaluator: The policy, the contract and the scene.
        push_n: The common push, or None to find the one that topples the robot about half of the time.
        params: Axes that are fixed in every trial.
        seed: The base seed.
        seeds: How many trials in each second get the common push.
        variation: What the seeds draw beside the push.
    """
    env = evaluator.env
    reference = env.reference
    if reference is None:
        raise Unsupported("fragility: it maps a motion tracker's clip, and this policy has none; use gkjax margins")
    if env.setup.start.frame is not None:
        raise InvalidInput("start.frame: fragility starts all along the clip; use set.motion.start_s and end_s instead")
    rounds = _Rounds(evaluator, reference, seed, params, variation)
    unpushed = rounds.run("No push", dict.fromkeys(range(len(rounds.spans)), [0.0] * rounds.count(_UNPUSHED)))
    calm = list(rounds.outcomes)
    conduct = Conduct.of(calm, None)
    moments: list[ClipMoment] = []
    ends = None
    if conduct.failed + sum(outcome.diverged for outcome in calm) <= len(calm) / 2:
        usual = _usual_push(rounds, env.robot.mass, stream(seed, "forces"))
        push_n = push_n or float(f"{usual:.2g}")
        moments, ends = _map(rounds, push_n, usual, seeds, unpushed)

    summary = FragilitySummary(
        totals=tables.Totals.of(rounds.outcomes),
        clip=reference.clip.path.name,
        push_n=push_n if moments else None,
        push_s=PUNCH_S,
        body=env.robot.scene.model.body(env.robot.trunk).name,
        varied=variation,
        ends=ends,
        moments=moments,
        unpushed=conduct,
    )
    findings = [own for own in walk_findings(evaluator, calm, conduct) if own.code != TRACKING_NOT_JUDGED.code]
    fallen = [own for own in (Following.within(outcome.observed) for outcome in calm if outcome.fell) if own]
    if fallen:
        findings.append(catalogue.FALLS_UNPUSHED(times=sorted(own.to_s for own in fallen), trials=len(calm)))
    findings += tables.divergence(rounds.outcomes)
    fails = stats.lower_bound(conduct.failed, len(calm)) > RATE
    verdict = Verdict.TASK_FAILURE_OBSERVED if fails else tables.verdict_of(False, calm)
    if fails:
        findings.append(CONTRACT_NOT_EXCLUDED())
    rows = tables.trial_rows(rounds.outcomes, rounds.columns)
    return Study("fragility", verdict, summary, findings=findings, trials=rows)
