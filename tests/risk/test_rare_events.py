"""The estimator, on problems whose answer is known."""

import numpy as np
import pytest
from scipy.stats import chi2

from gkjax.core.rare_events import Endings, estimate_probability, weighted_interval
from tests.risk import problems

KEYS = {"method": "auto", "most": 8000, "precision": 0.15, "seed": 0}


@pytest.mark.slow
@pytest.mark.parametrize("name", problems.PROBLEMS)
def test_the_interval_covers_one_in_ten_thousand(name):
    estimates = [problems.estimate(name, seed, most=10_000) for seed in range(4)]
    assert sum(own.ci95[0] <= problems.ANSWER <= own.ci95[1] for own in estimates) >= 3
    assert np.mean([own.probability for own in estimates]) == pytest.approx(problems.ANSWER, rel=0.15)
    assert all(own.ci95[1] < 3 * own.ci95[0] for own in estimates)  # plain sampling would have seen one failure


def test_a_narrow_band_inside_an_axis_is_found():
    def simulate(points, weights):
        excess = np.minimum(0.01 - np.abs(points[:, 0] - 0.5), 0.01 - points[:, 1])
        return Endings(excess > 0, excess)

    assert estimate_probability(simulate, 4, **KEYS).probability == pytest.approx(2e-4, rel=0.25)


def test_equal_weights_give_poissons_interval():
    expected = (chi2.ppf(0.025, 2 * 30) / 2000, chi2.ppf(0.975, 2 * 31) / 2000)
    assert weighted_interval(np.ones(30), 1000) == pytest.approx(expected)


def test_common_failures_are_sampled_plainly():
    estimate = estimate_probability(lambda points, _: Endings(points[:, 0] < 0.1, -points[:, 0]), 3, **KEYS)
    assert estimate.method == "plain" and estimate.ci95[0] < 0.1 < estimate.ci95[1] and estimate.trials < 8000


def test_a_guide_that_leads_away_from_the_failures_gives_no_estimate():
    estimate = estimate_probability(lambda points, _: Endings(points[:, 0] < 1e-4, points[:, 0]), 3, **KEYS)
    assert estimate.probability is None and estimate.ci95[0] <= 1e-4 <= estimate.ci95[1]
