"""Is it worse than the baseline? Paired tests on shared seeds, over all scenarios and in each."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gkjax.core import stats
from gkjax.core.result import Finding
from gkjax.envs.scored import Episode, draw
from gkjax.release.battery import Regression, in_scenario, regression_groups
from gkjax.release.bench import Bench, Check, make_check, tally
from gkjax.release.player import Entrant
from gkjax.release.victim import Victim

Pairs = Sequence[tuple[Episode, Episode]]  # the baseline's, then the candidate's


@dataclass(frozen=True)
class Paired:
    """One test that the candidate is worse."""

    name: str
    p_value: float
    pairs: int
    detail: str
    figures: dict[str, Any]
    within_margin: bool | None = None  # None with no margin
    scenario: str = ""


def compare_success(pairs: Pairs, section: Regression, alpha_each: float) -> Paired:
    lost, won = (sum(pair[side].success and not pair[1 - side].success for pair in pairs) for side in (0, 1))
    before, after = (tally([pair[side] for pair in pairs]) for side in (0, 1))
    bound, detectable = (
        stats.drop_bound(lost, won, len(pairs), section.alpha),
        stats.detectable_drop(len(pairs), alpha_each),
    )
    figures = {"test": "McNemar", "lost": lost, "won": won, "baseline": before, "candidate": after}
    figures |= {"odds_ratio": lost / won if won else None, "drop": (lost - won) / max(len(pairs), 1)}
    figures |= {"drop_upper_bound": bound, "margin": section.margin, "detectable_drop": detectable}
    detail = f"{after['successes']} of {len(pairs)} succeed against the baseline's {before['successes']}"
    detail += f"; a drop of {detectable:.0%} could be detected" if detectable else "; no drop could be detected"
    if section.margin:
        detail += f"; the drop is at most {bound:.1%}, for a margin of {section.margin:.1%}"
    within = bound < section.margin if section.margin else None
    return Paired("success", stats.sign_test(lost, won), len(pairs), detail, figures, within)


def compare_metric(pairs: Pairs, section: Regression) -> Paired:
    values = np.array([[episode.metric(section.metric) for episode in pair] for pair in pairs], float).reshape(-1, 2)
    drops, (before, after) = values[:, 0] - values[:, 1], values.sum(axis=0) / max(len(pairs), 1)
    p_value, effect = stats.signed_rank(drops.tolist())
    figures = {"test": "Wilcoxon", "metric": section.metric, "baseline_mean": before, "candidate_mean": after}
    figures |= {"rank_biserial": effect, "margin": section.metric_margin}
    detail, within = f"the mean {section.metric} is {after:.4g} against the baseline's {before:.4g}", None
    if section.metric_margin:
        figures["margin_p_value"] = stats.signed_rank((section.metric_margin - drops).tolist())[0]
        within = figures["margin_p_value"] < section.alpha
        detail += f"; a drop under the margin of {section.metric_margin:g} is {'' if within else 'not '}shown"
    return Paired(section.metric, p_value, len(pairs), detail, figures, within)


def decide(test: Paired, adjusted: float, alpha: float) -> tuple[bool | None, str]:
    """A failure needs Holm's adjusted p, so that all the tests together raise a false alarm within alpha."""
    if test.within_margin:
        return True, ""
    if adjusted < alpha:
        return False, ""
    if test.within_margin is False or 0.5**test.pairs >= alpha:
        return None, "; raise n_pairs"
    if test.p_value < alpha and not test.scenario:
        return None, f"; allowing for the other tests p is {adjusted:.3g}, so raise n_pairs"
    return True, ""


def judge_pairs(pairs: Pairs, section: Regression, scenarios: Sequence[str]) -> list[Check]:
    groups = {name: [p for p in pairs if name in ("", p[0].case.scenario)] for name in regression_groups(scenarios)}
    tests = []
    for scenario, group in groups.items():
        counted = [pair for pair in group if not (pair[0].diverged or pair[1].diverged)]
        both = compare_success(counted, section, section.alpha / (2 * len(groups))), compare_metric(counted, section)
        tests += [dataclasses.replace(test, scenario=scenario) for test in both]
    checks = []
    for test, adjusted in zip(tests, stats.holm([test.p_value for test in tests])):
        passed, advice = decide(test, adjusted, section.alpha)
        figures = {"scenario": test.scenario or None, "pairs": test.pairs, "p_value": test.p_value}
        figures |= {"p_adjusted": adjusted, "alpha": section.alpha, **test.figures}
        name, detail = (
            in_scenario(f"paired_{test.name}", test.scenario),
            f"{test.detail}; p = {test.p_value:.3g}{advice}",
        )
        checks.append(
            make_check(
                "regression", name, passed, detail, [e for pair in groups[test.scenario] for e in pair], **figures
            )
        )
    return checks


def check_regression(bench: Bench, section: Regression, baseline: Victim) -> list[Check]:
    arena, candidate = bench.arena, bench.candidate.victim
    cases = [case for name in arena.scenarios for case in draw(bench.seed, "regression", name, section.n_pairs)]
    before = after = bench.player.play(bench.candidate, cases, "Regression: the candidate")
    if baseline.digest and baseline.digest == candidate.digest:
        bench.findings.append(
            Finding("SAME_POLICY", "the baseline is the candidate itself, so its episodes were played once")
        )
    else:
        before = bench.player.play(Entrant(arena.task, baseline.policy, baseline), cases, "Regression: the baseline")
    if "policy_vecnormalize" in candidate.inputs and not section.vecnormalize:
        text = "the candidate has statistics and the baseline has none; if it needs them, add regression.vecnormalize"
        bench.findings.append(Finding("BASELINE_NOT_NORMALISED", text))
    bench.require([*before, *after], arena.success.key, "success.key")
    bench.require([*before, *after], section.metric, "regression.metric", every=True)
    bench.log("regression", after)
    bench.log("regression", before, policy="baseline")
    return judge_pairs(list(zip(before, after)), section, arena.scenarios)
