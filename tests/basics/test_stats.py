import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from gkjax.core import stats


@given(st.integers(1, 5000).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n))))
def test_bounds_agree_with_scipy(counts):
    assert stats.interval(*counts) == pytest.approx(tuple(binomtest(*counts).proportion_ci()), abs=1e-9)
    assert stats.upper_bound(*counts) == pytest.approx(binomtest(*counts, alternative="less").proportion_ci().high)
    assert stats.lower_bound(*counts) == pytest.approx(binomtest(*counts, alternative="greater").proportion_ci().low)


def test_59_clean_trials_are_the_fewest_that_show_under_5_percent():
    assert stats.upper_bound(0, 59) < 0.05 < stats.upper_bound(0, 58)


def test_no_trials_show_nothing():
    assert stats.interval(0, 0) == (0, 1)


def test_paired_tests():
    assert stats.sign_test(30, 0) == pytest.approx(9.31e-10, rel=1e-3)
    assert (stats.sign_test(4, 1), stats.sign_test(0, 3)) == pytest.approx((6 / 32, 1))
    assert stats.holm([0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
