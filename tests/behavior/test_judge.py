"""The judge's lines, on values worked by hand, and what seeds draw."""

import pytest
import scipy.stats

import gkjax
from gkjax import InvalidInput
from gkjax.contract import override
from gkjax.envs.legged.judge import judge_segment
from gkjax.envs.legged.variation import TYPICAL, variation_of
from gkjax.rollout import tables
from tests.behavior.imagined import outcome, segment
from tests.support import BIPED, answer, walk


@pytest.mark.parametrize(
    ("command", "velocity", "more", "failures", "remarks"),
    [
        ((0.4, 0, 0), (0.21, 0, 0), {"saturation": 0.2}, (), ()),
        ((0.4, 0, 0), (0.19, 0, 0), {}, ("partial",), ()),
        ((0.4, 0, 0), (-0.07, 0, 0), {}, ("dead zone",), ()),
        ((0, -0.4, 0), (0, 0.3, 0), {}, ("wrong sign",), ()),
        ((0.4, 0, 0.4), (0.4, 0, 0), {"saturation": 0.21}, ("dead zone", "torque limit"), ()),
        ((0.4, 0, 0), (0.55, 0.15, 0), {}, (), ("overshoot", "uncommanded motion")),
        ((0.5, 0, 0), (0.9, 0, 0), {}, ("too fast",), ()),
        ((0.5, 0, 0), (0.5, 0, 0.76), {}, ("veering",), ()),
        ((0.5, 0, 0), (0.5, 0, 0.18), {}, ("veering",), ()),
        ((0.5, 0, 0), (0.5, 0, 0.11), {}, (), ("uncommanded motion",)),
        ((-0.5, 0, 0), (-0.5, 0, 0.18), {}, (), ("uncommanded motion",)),
        ((-0.5, 0, 0), (-0.5, 0, 0.25), {}, ("veering",), ()),
        ((0, 0.4, 0), (0, 0.4, 0.25), {}, (), ("uncommanded motion",)),
        ((0.5, 0, 0.5), (0.5, 0, 0.2), {}, (), ("shortfall",)),
        ((0, 0, 0.5), (0, 0, 0.2), {}, ("partial",), ()),
        ((0.5, 0, 0), (0.5, 0.3, 0), {}, ("veering",), ()),
        ((0.5, 0, 0), (0.375, 0, 0.1), {}, (), ()),
        ((0.5, 0, 0.3), (-0.4, 0, 0.3), {}, ("wrong sign",), ()),
        ((0.5, 0, 0.1), (0.5, 0, 0), {}, (), ("shortfall",)),
        ((0.5, 0, 0), (0.5, 0, 0), {"jitter": 0.11}, ("jitter",), ()),
        ((0, 0, 0), (0.04, 0.04, 0), {}, (), ("creep",)),
        ((0, 0, 0), (0.6, 0, 0), {}, ("drift",), ()),
        ((0, 0, 0), (0, 0, 0.5), {}, ("veering",), ()),
        ((0.05, 0, 0), (0, 0, 0), {}, (), ("stands by design",)),
    ],
)
def test_gross_faults_fail_and_habits_are_remarks(command, velocity, more, failures, remarks):
    assert judge_segment(command, segment(velocity, **more), 0.1) == (True, failures, remarks)


def test_copies_and_shared_seeds_count_once():
    apart = [outcome(walk(seed=seed)) for seed in range(8)]
    in_two_cells = [*apart, *(outcome(own.trial, (0.4, 0, 0)) for own in apart)]
    eight = pytest.approx(tuple(scipy.stats.binomtest(0, 8).proportion_ci()))
    assert tables.FallCount.of(apart).fall_rate_ci95 == eight
    assert tables.FallCount.of(in_two_cells).fall_rate_ci95 == eight
    assert tables.FallCount.of([apart[0]] * 8).fall_rate_ci95 == pytest.approx([0, 0.975])


def test_each_seed_draws_its_own_values_and_a_fixed_axis_stays(evaluator):
    env = evaluator.env
    typical = variation_of("typical", env.robot, env.contract, ["friction"])
    drawn = [typical.drawn(walk(seed=seed, params={"friction": 2})).params for seed in range(200)]
    assert {params["friction"] for params in drawn} == {2} and drawn[0].keys() == TYPICAL.keys()
    assert scipy.stats.kstest([params["mass_scale"] for params in drawn], "uniform", (0.9, 0.2)).pvalue > 0.01
    assert variation_of("training", env.robot, env.contract).ranges == {"friction": (0.5, 1.25), "kick_mps": (0, 0.4)}
    silent = override(env.contract, {"training.floor_friction": None, "training.kick_mps": None})
    with pytest.raises(InvalidInput, match="states no ranges of training"):
        variation_of("training", env.robot, silent)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"vary": "usual"}, "start, typical, training"),
        ({"vary": {"fiction": [0, 1]}}, "did you mean friction"),
        ({"vary": {"friction": 1}}, r"\[low, high\]"),
        ({"vary": {"friction": [0.5, 1]}, "params": {"friction": 1}}, "keep one"),
        ({"vary": {"timestep_ms": [1, 2]}}, "give it to grid"),
    ],
)
def test_a_bad_variation_is_refused(keys, cause):
    with pytest.raises(InvalidInput, match=cause):
        gkjax.run(*BIPED, **keys)


@pytest.mark.slow
def test_a_rate_says_what_varied():
    plain = gkjax.run(*BIPED, seeds=4, seconds=3)
    slippery = gkjax.run(*BIPED, seeds=8, seconds=3, vary={"friction": [0.01, 0.5]})
    assert "Only the start varied" in answer(plain) and "friction 0.01 to 0.5" in answer(slippery)
    by_friction = sorted(slippery.trials, key=lambda row: row["friction"])
    assert (by_friction[0]["failed"], by_friction[-1]["failed"]) == (True, False)
