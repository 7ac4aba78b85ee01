"""The gate's tests against SciPy and hand-worked values, and their error rates."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import PermutationMethod, binom, wilcoxon

from gkjax.core import stats
from gkjax.envs.scored import PURPOSES, draw
from gkjax.envs.trial import Outcome, Trial
from gkjax.release.battery import Regression
from gkjax.release.regression import Pair, judge_pairs


@pytest.mark.parametrize(("p0", "p1", "count"), [(0.8, 0.95, 18), (0.5, 0.8, 7), (0.4, 0.6, 8)])
def test_unbroken_successes_pass_at(p0, p1, count):
    test = stats.Sprt(p0, p1, 0.05, 0.05)
    path = test.path([True] * 50)
    assert (len(path) - 1, test.to_pass(), test.decision(path[-1])) == (count, count, True)


@pytest.mark.parametrize("test", [stats.Sprt(0.8, 0.95, 0.05, 0.05), stats.Sprt(0.5, 0.8, 0.05, 0.1)])
def test_the_sequential_test_errs_within_its_risks(test):
    def share(rate, decision):
        runs = np.random.default_rng(0).random((2000, 200)) < rate
        return np.mean([test.decision(test.path(run)[-1]) is decision for run in runs.tolist()])

    assert 0 < share(test.p0, True) <= test.alpha and 0 < share(test.p1, False) <= test.beta


@pytest.mark.slow
@given(st.lists(st.integers(-4, 4).filter(bool), min_size=2, max_size=7))
def test_signed_ranks_are_exact_with_ties(values):
    theirs = wilcoxon(values, alternative="greater", method=PermutationMethod(n_resamples=np.inf))
    p_value, effect = stats.signed_rank([0, *values])
    assert p_value == pytest.approx(theirs.pvalue)
    assert effect == pytest.approx(4 * theirs.statistic / (len(values) * (len(values) + 1)) - 1)


def test_many_signed_ranks_are_normal():
    values = np.random.default_rng(0).normal(0.1, 1, 500).round(1)
    theirs = wilcoxon(values, alternative="greater", method="approx", correction=True)
    assert stats.signed_rank(values.tolist())[0] == pytest.approx(theirs.pvalue)


def test_the_detectable_drop_has_its_power():
    assert binom.sf(4, 30, stats.detectable_drop(30, 0.05)) == pytest.approx(0.8)  # 5 losses are the fewest
    assert stats.detectable_drop(4, 0.05) is None


def statuses(before, after, **section):
    def episode(score):
        return Outcome(Trial(), "native", "ended", 1.0, success=score > 0, length=1, total=score)

    pairs = [Pair(episode(one), episode(other)) for one, other in zip(before, after)]
    return [check.status for check in judge_pairs(pairs, Regression(**section), [""])]


@pytest.mark.slow
def test_equal_policies_fail_within_alpha():
    runs = np.random.default_rng(0).normal(0.5, 1, (1000, 2, 20)).tolist()
    assert 0 < np.mean(["FAIL" in statuses(*run) for run in runs]) <= 0.05


@pytest.mark.slow
def test_a_drop_of_the_margin_passes_within_alpha():
    runs = np.where(np.random.default_rng(0).random((600, 40)) < 0.2, -1.0, 1.0).tolist()
    assert 0 < np.mean([statuses([1] * 40, run, margin=0.2)[0] == "PASS" for run in runs]) <= 0.05


def test_too_few_pairs_decide_nothing():
    assert statuses([1] * 4, [-1] * 4) == statuses([1] * 4, [1] * 4) == ["INCONCLUSIVE"] * 2
    assert [statuses([1] * count, [1] * count, margin=0.1)[0] for count in (29, 30)] == ["INCONCLUSIVE", "PASS"]


@given(st.integers(0, 2**63 - 1), st.integers(0, 2**63 - 1), st.text(max_size=3))
def test_no_two_purposes_share_a_seed_whatever_the_base_seeds(one, other, scenario):
    remainders = [
        {case.seed % 8 for base in (one, other) for case in draw(base, purpose, scenario, 20)} for purpose in PURPOSES
    ]
    assert sum(map(len, remainders)) == len(set.union(*remainders)) == len(PURPOSES)
