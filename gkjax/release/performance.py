"""Does it succeed often enough? Wald's sequential test, fed with episodes in the order of their seeds."""

from dataclasses import dataclass, field

from gkjax.core.result import NOT_STORED, STORED_INLINE
from gkjax.core.stats import Sprt
from gkjax.envs.scored import draw, sane
from gkjax.envs.trial import Outcome
from gkjax.release.battery import Performance, in_scenario
from gkjax.release.gate_run import GateRun, SuccessCount, check_status, means
from gkjax.rollout.shards import WHOLE

_SMALLEST_WAVE = 8


@dataclass(frozen=True, kw_only=True)
class PerformanceCheck:
    """The sequential test of one scenario."""

    name: str
    category: str = "performance"
    status: str
    detail: str = ""  # the report words it
    counts: SuccessCount = field(metadata=STORED_INLINE)
    p0: float
    p1: float
    alpha: float
    beta: float
    n_max: int
    means: dict[str, float]
    scenario: str | None
    log_likelihood_ratio: list[float]  # from 0, and after each episode
    bounds: list[float]
    decision: bool | None = field(metadata=NOT_STORED)
    more_to_pass: int = field(metadata=NOT_STORED)  # unbroken successes that would pass from where it stopped


def _run_waves(run: GateRun, test: Sprt, n_max: int, scenario: str) -> list[Outcome]:
    """Run episodes until the test decides, in waves that are each just large enough to pass."""
    label = in_scenario("Performance", scenario)
    if run.shard != WHOLE:  # only the merge knows where the test stops, so a shard runs all that it could need
        return run.evaluator.run(run.trials("performance", scenario, n_max), label)
    episodes: list[Outcome] = []
    ratio = 0.0
    while test.decision(ratio) is None and len(episodes) < n_max:
        count = min(max(test.to_pass(ratio), _SMALLEST_WAVE), n_max - len(episodes))
        episodes += run.evaluator.run(draw(run.seed, "performance", scenario, count, len(episodes)), label)
        ratio = test.path(episode.success for episode in sane(episodes))[-1]
    return episodes


def _check(run: GateRun, section: Performance, scenario: str) -> PerformanceCheck:
    test = Sprt(section.p0, section.p1, section.alpha, section.beta)
    episodes = _run_waves(run, test, section.n_max, scenario)
    path = test.path(episode.success for episode in sane(episodes))
    decision = test.decision(path[-1])
    if decision is not None:  # episodes after the one that decides are dropped
        deciding = sane(episodes)[len(path) - 2]
        episodes = episodes[: episodes.index(deciding) + 1]
    run.require(episodes, run.env.success.key, "success.key")
    run.log("performance", episodes)
    counts = SuccessCount.of(episodes)
    return PerformanceCheck(
        name=in_scenario("success_rate", scenario),
        status=check_status(decision, counts.diverged),
        counts=counts,
        **test._asdict(),
        n_max=section.n_max,
        means=means(episodes),
        scenario=scenario or None,
        log_likelihood_ratio=path,
        bounds=list(test.bounds),
        decision=decision,
        more_to_pass=test.to_pass(path[-1]),
    )


def check_performance(run: GateRun, section: Performance) -> list[PerformanceCheck]:
    """Run one test for each scenario. All must pass, so the chance of a false pass stays within alpha."""
    return [_check(run, section, scenario) for scenario in run.env.scenarios]
