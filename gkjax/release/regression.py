"""Is it worse than the baseline? Paired tests on shared seeds, over all scenarios and in each."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

from gkjax.core import stats
from gkjax.core.findings.release import BASELINE_NOT_NORMALISED, NEITHER_SUCCEEDS, SAME_POLICY, TASK_LOST
from gkjax.core.result import NOT_STORED, STORED_IF_SET, STORED_INLINE
from gkjax.envs.legged.scenarios import DOES_TASK
from gkjax.envs.trial import Outcome
from gkjax.release.battery import Regression, in_scenario, regression_groups
from gkjax.release.candidate import PolicyUnderTest
from gkjax.release.gate_run import GateRun, SuccessCount, check_status, count_diverged

Shortfall = Literal["too few pairs", "lost to the correction"] | None  # why a test is undecided


class Pair(NamedTuple):
    """The episodes of both policies on one seed."""

    baseline: Outcome
    candidate: Outcome


@dataclass(frozen=True, kw_only=True)
class SuccessComparison:
    """McNemar's test that the candidate succeeds less often."""

    test: str = "McNemar"
    p_value: float
    lost: int  # seeds on which only the baseline succeeds
    won: int  # seeds on which only the candidate does
    baseline: SuccessCount
    candidate: SuccessCount
    odds_ratio: float | None
    drop: float
    drop_upper_bound: float
    margin: float | None
    detectable_drop: float | None
    within_margin: bool | None = field(metadata=NOT_STORED)  # None with no margin


@dataclass(frozen=True, kw_only=True)
class MetricComparison:
    """Wilcoxon's test that a metric is lower for the candidate."""

    test: str = "Wilcoxon"
    p_value: float
    metric: str
    baseline_mean: float
    candidate_mean: float
    rank_biserial: float
    tolerance: float
    margin: float | None
    margin_p_value: float | None = field(metadata=STORED_IF_SET)
    within_margin: bool | None = field(metadata=NOT_STORED)  # None with no margin


Comparison = SuccessComparison | MetricComparison


@dataclass(frozen=True, kw_only=True)
class RegressionCheck:
    """One paired test, judged together with the others of its battery."""

    name: str
    category: str = "regression"
    status: str
    detail: str = ""  # the report words it
    scenario: str | None
    pairs: int
    p_adjusted: float
    alpha: float
    comparison: Comparison = field(metadata=STORED_INLINE)
    shortfall: Shortfall = field(metadata=NOT_STORED)
    diverged: int = field(metadata=NOT_STORED)


def compare_success(pairs: Sequence[Pair], section: Regression, alpha_each: float) -> SuccessComparison:
    """Compare how often the two policies succeed. `alpha_each` is alpha shared among all the tests."""
    lost = sum(pair.baseline.success and not pair.candidate.success for pair in pairs)
    won = sum(pair.candidate.success and not pair.baseline.success for pair in pairs)
    bound = stats.drop_bound(lost, won, len(pairs), section.alpha)
    return SuccessComparison(
        p_value=stats.sign_test(lost, won),
        lost=lost,
        won=won,
        baseline=SuccessCount.of([pair.baseline for pair in pairs]),
        candidate=SuccessCount.of([pair.candidate for pair in pairs]),
        odds_ratio=lost / won if won else None,
        drop=(lost - won) / max(len(pairs), 1),
        drop_upper_bound=bound,
        margin=section.margin,
        detectable_drop=stats.detectable_drop(len(pairs), alpha_each),
        within_margin=bound < section.margin if section.margin else None,
    )


def compare_metric(pairs: Sequence[Pair], section: Regression) -> MetricComparison:
    """Compare the battery's metric between the two policies."""
    values = np.array([[episode.metric(section.metric) for episode in pair] for pair in pairs], float).reshape(-1, 2)
    drops = values[:, 0] - values[:, 1]
    baseline_mean, candidate_mean = values.sum(axis=0) / max(len(pairs), 1)
    p_value, _ = stats.signed_rank((drops - section.tolerance).tolist())
    _, effect = stats.signed_rank(drops.tolist())
    margin_p_value = None
    if section.metric_margin:
        margin_p_value, _ = stats.signed_rank((section.metric_margin - drops).tolist())
    return MetricComparison(
        p_value=p_value,
        metric=section.metric,
        baseline_mean=baseline_mean,
        candidate_mean=candidate_mean,
        rank_biserial=effect,
        tolerance=section.tolerance,
        margin=section.metric_margin,
        margin_p_value=margin_p_value,
        within_margin=None if margin_p_value is None else margin_p_value < section.alpha,
    )


def decide(
    comparison: Comparison, pairs: int, adjusted: float, alpha: float, tests: int, pooled: bool
) -> tuple[bool | None, Shortfall]:
    """Say whether a test passes, or why it is undecided.

    A failure needs Holm's `adjusted` p, so that all the tests together raise a false alarm within alpha. So a pass
    needs enough pairs that the worst outcome would have failed after that correction.
    """
    if comparison.within_margin:
        return True, None
    if adjusted < alpha:
        return False, None
    if comparison.within_margin is False or tests * 0.5**pairs >= alpha:
        return None, "too few pairs"
    if comparison.p_value < alpha and (pooled or isinstance(comparison, SuccessComparison)):
        return None, "lost to the correction"
    return True, None


def judge_pairs(pairs: Sequence[Pair], section: Regression, scenarios: Sequence[str]) -> list[RegressionCheck]:
    """Test the success and the metric, over all scenarios together and then in each of several."""
    groups = regression_groups(scenarios)
    tests: list[tuple[str, str, Comparison, int, int]] = []
    for scenario in groups:
        group = [pair for pair in pairs if scenario in ("", pair.baseline.trial.scenario)]
        counted = [pair for pair in group if not count_diverged(pair)]
        diverged = sum(map(count_diverged, group))
        by_success = compare_success(counted, section, section.alpha / (2 * len(groups)))
        tests.append((scenario, "success", by_success, len(counted), diverged))
        tests.append((scenario, section.metric, compare_metric(counted, section), len(counted), diverged))
    checks = []
    adjusted = stats.holm([test[2].p_value for test in tests])
    for (scenario, name, comparison, count, diverged), p_adjusted in zip(tests, adjusted):
        passed, shortfall = decide(comparison, count, p_adjusted, section.alpha, len(tests), pooled=not scenario)
        check = RegressionCheck(
            name=in_scenario(f"paired_{name}", scenario),
            status=check_status(passed, diverged),
            scenario=scenario or None,
            pairs=count,
            p_adjusted=p_adjusted,
            alpha=section.alpha,
            comparison=comparison,
            shortfall=shortfall,
            diverged=diverged,
        )
        checks.append(check)
    return checks


def _doubt_if_the_task_is_lost(run: GateRun, pairs: Sequence[Pair], alpha: float) -> None:
    """Equal errors can hide a gross fault, as where the baseline turns too fast and the candidate not at all."""
    changes = [pair.candidate.info[DOES_TASK] - pair.baseline.info[DOES_TASK] for pair in pairs]
    lost = changes.count(-1)
    if stats.sign_test(lost, changes.count(1)) < alpha:
        run.withhold("regression", TASK_LOST(lost=lost, pairs=len(pairs)))


def check_regression(run: GateRun, section: Regression, baseline: PolicyUnderTest) -> list[RegressionCheck]:
    """Run both policies on the same seeds, and compare them."""
    trials = [trial for name in run.env.scenarios for trial in run.trials("regression", name, section.n_pairs)]
    after = run.evaluator.run(trials, "Regression: the candidate")
    if baseline.digest and baseline.digest == run.candidate.digest:
        run.findings.append(SAME_POLICY())
        before = after
    else:
        before = run.evaluator.run(trials, "Regression: the baseline", agent=baseline.agent)
    if {episode.engine for episode in before} != {episode.engine for episode in after}:  # pairs need one engine
        after = run.evaluator.run(trials, "Regression: the candidate", exact=True)
        before = run.evaluator.run(trials, "Regression: the baseline", exact=True, agent=baseline.agent)
    if "policy_vecnormalize" in run.candidate.inputs and not section.vecnormalize:
        run.findings.append(BASELINE_NOT_NORMALISED())
    run.require([*before, *after], run.env.success.key, "success.key")
    run.require([*before, *after], section.metric, "regression.metric", in_every=True)
    run.log("regression", after)
    run.log("regression", before, policy="baseline")
    for scenario in run.env.scenarios:
        if not any(own.success for own in (*before, *after) if own.trial.scenario == scenario):
            run.withhold("regression", NEITHER_SUCCEEDS(scenario=scenario))
    pairs = list(map(Pair, before, after))
    checks = judge_pairs(pairs, section, run.env.scenarios)
    has_failed = any(check.status == "FAIL" for check in checks)
    if section.metric == "tracking" and run.env.success.type != "task" and not has_failed:
        _doubt_if_the_task_is_lost(run, pairs, section.alpha)
    return checks
