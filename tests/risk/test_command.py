"""`risk` on the bundled robots, and a battery's bound on it."""

import numpy as np
import pytest

import gkjax
from gkjax import InvalidInput, Verdict, example
from gkjax.core import rare_events
from gkjax.studies.risk import _conditions
from tests.release import toys
from tests.support import BIPED, codes, walk

pytestmark = pytest.mark.slow
KICKED = {"vary": {"friction": (0.3, 1.2), "kick_mps": (0, 0.75)}, "failure": "fall", "seconds": 1.5}


@pytest.fixture
def small_rounds(monkeypatch):
    monkeypatch.setattr(rare_events, "ROUND", 300)


def test_the_ways_to_fail_are_named_and_replay_natively(small_rounds, tmp_path):
    result = gkjax.risk(*BIPED, **KICKED, method="importance", max_trials=2100, out=tmp_path)
    summary = result.summary
    assert summary["method"] == "importance" and codes(result) >= {"WAY_TO_FAIL", "WIDEN_IN_TRAINING", "RISK_SCOPE"}
    sampled = [row for row in result.trials if row["stage"] == "weighted"]
    by_hand = np.mean([row["weight"] * (row["status"] == "fell") for row in sampled])
    assert summary["failure_probability"] == pytest.approx(by_hand, rel=1e-4)
    plain = gkjax.run(*BIPED, vary=KICKED["vary"], seconds=1.5, seeds=2000).summary["fall_rate_ci95"]
    assert plain[0] < summary["ci95"][1] and summary["ci95"][0] < plain[1]
    way = summary["ways"][0]
    assert ("kick_mps", "over") in [(own["axis"], own["side"]) for own in way["conditions"]]
    replayed = gkjax.replay(tmp_path, way["trial"], video="none")
    assert (replayed.manifest["engine"], replayed.summary["status"]) == ("native", "fell")
    assert "this model and these ranges" in result.headline


def test_conditions_are_those_that_the_failures_share():
    points = np.random.default_rng(0).uniform([0, 0.8, 0.45, 0], [0.1, 1, 0.6, 1], (2000, 4))
    found = _conditions(points, np.ones(2000), dict.fromkeys("abcd", (0, 100)))
    assert [(own.axis, own.side, round(own.value)) for own in found] == [
        ("a", "under", 9),
        ("c", "between", 46),
        ("b", "over", 82),
    ]


def test_it_abstains_when_the_search_finds_no_failure(small_rounds):
    result = gkjax.risk(*BIPED, vary={"friction": (0.9, 1)}, seconds=0.2, failure="fall", max_trials=1500)
    assert (result.verdict, result.summary["failure_probability"]) == (Verdict.UNDETERMINED, None)
    assert "RISK_WITHHELD" in codes(result) and result.summary["ci95"][1] > 3 / 300


@pytest.mark.parametrize(
    ("friction", "bound", "verdict"),
    [
        ((0.8, 1), 0.1, Verdict.PASS),
        ((0.8, 1), 1e-4, Verdict.UNDETERMINED),
        ((0.01, 0.02), 0.1, Verdict.TASK_FAILURE_OBSERVED),
    ],
)
def test_a_bound_passes_only_if_the_whole_interval_is_under_it(friction, bound, verdict):
    keys = {"vary": {"friction": friction}, "seconds": 2, "failure": "fall", "max_trials": 64}
    result = gkjax.risk(*BIPED, **keys, max_probability=bound)
    assert result.verdict == verdict and ("RISK_UNDECIDED" in codes(result)) == (verdict == Verdict.UNDETERMINED)


def test_trials_too_short_to_judge_are_no_pass():
    result = gkjax.risk(*BIPED, seconds=0.2, max_trials=100, max_probability=0.1)
    assert result.verdict == Verdict.UNDETERMINED and "RISK_ONLY_FALLS" in codes(result)


def test_a_diverged_trial_counts_against_a_pass_and_proves_no_failure():
    result = gkjax.risk(*BIPED, vary={"push_n": (9e5, 1e6)}, seconds=0.4, max_trials=16, max_probability=0.1)
    assert result.verdict == Verdict.UNDETERMINED and "RISK_DIVERGED" in codes(result)


def test_it_takes_a_task_a_motion_and_terrain(tmp_path):
    (schedule := tmp_path / "turn.csv").write_text("0,0.4,0,0\n1,0,0,0.5")
    small = {"max_trials": 16, "vary": {"friction": (0.8, 1)}}
    assert gkjax.risk(*BIPED, schedule=schedule, seconds=3, **small).summary["trials"] == 16
    dance = gkjax.risk(example.DANCE_POLICY, example.DANCE_CONTRACT, example.SCENE, **small)
    assert dance.summary["failures"] == 0
    assert gkjax.risk(*BIPED, params={"stairs_up_m": 0.2}, **small).summary["failures"] == 16


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"method": "importance", "vary": "start"}, "needs ranges"),
        ({"task": "tour", "command": (1, 0, 0)}, "keep one"),
        ({"vary": {"push_time": (0, 1)}}, "no push"),
    ],
)
def test_keys_that_contradict_are_refused(keys, cause):
    with pytest.raises(InvalidInput, match=cause):
        gkjax.risk(*BIPED, **keys)


def test_a_push_goes_where_and_when_it_is_told(evaluator):
    def sideways(**push):
        return evaluator.run([walk(0.4, command=(0, 0, 0), params=push)], "")[0].displacement[1]

    still = sideways()
    assert sideways(kick_mps=0.5, push_direction_deg=90, push_time=0.75) - still == pytest.approx(0.04, abs=0.015)
    assert sideways(kick_mps=0.5, push_direction_deg=-90, push_time=0.75) - still == pytest.approx(-0.04, abs=0.015)
    assert sideways(kick_mps=0.5, push_direction_deg=90, push_time=1) == pytest.approx(still, abs=1e-3)


def test_a_battery_bounds_it_in_each_scenario(tmp_path):
    scenarios = {"dry": {"vary": {"friction": [0.8, 1]}}, "ice": {"vary": {"friction": [0.01, 0.02]}}}
    result = gkjax.gate(
        toys.battery(tmp_path, toys.BIPED, scenarios=scenarios, risk={"max_probability": 0.1, "n_max": 64})
    )
    assert [(check["scenario"], check["status"]) for check in result.summary["checks"]] == [
        ("dry", "PASS"),
        ("ice", "FAIL"),
    ]
    thin = gkjax.gate(toys.battery(tmp_path, toys.BIPED, risk={"max_probability": 1e-4, "n_max": 64}))
    assert (thin.verdict, thin.manifest["engine"]) == (Verdict.INCONCLUSIVE, "simd")
