"""The one rule for approximate engines, on a made-up engine whose faults are known."""

import numpy as np
import pytest

import gkjax
from gkjax.core.errors import Unsupported
from gkjax.envs.trial import Trial
from gkjax.rollout.cross_check import Agreement, Claim, allowing_for_chaos, audit, sample
from gkjax.sim.engines import ENGINES, EngineKind
from gkjax.sim.engines.native import NativeEngine
from tests.support import BIPED, codes, edited


def claims(succeeded, stage="Running"):
    return [Claim(None, Trial(seed=seed), bool(own), stage) for seed, own in enumerate(succeeded)]


def reference(margins, noise):
    """A trial succeeds if its margin is positive, and a nudge moves the margin by about `noise`."""

    def replay(wanted):
        moves = [np.random.default_rng([trial.seed, trial.nudge]).normal() * bool(trial.nudge) for _, trial in wanted]
        return [margins[trial.seed] + noise * move > 0 for (_, trial), move in zip(wanted, moves)]

    return replay


def test_the_sample_holds_the_first_failure_and_both_kinds():
    succeeded = np.ones(5000, bool)
    succeeded[1234::7] = False
    chosen = sample(claims(succeeded))
    assert 1234 in [claim.trial.seed for claim in chosen] and chosen == sample(claims(succeeded))
    assert sum(claim.succeeded for claim in chosen) == 20 <= sum(not claim.succeeded for claim in chosen) <= 21


@pytest.mark.slow
def test_an_engine_that_is_only_as_noisy_as_chaos_is_seldom_rejected_and_a_biased_one_nearly_always():
    rejected = {0.0: 0, 1.0: 0}
    for seed in range(30):
        rng = np.random.default_rng(seed)
        margins = rng.normal(size=2000)
        for bias in rejected:
            said = margins + rng.normal(bias, 0.1, 2000) > 0
            rejected[bias] += not audit(claims(said), reference(margins, 0.1)).holds
    assert rejected[0.0] <= 2 and rejected[1.0] >= 27


def test_a_lone_false_failure_is_caught():
    result = audit(claims(np.arange(1000) != 700), reference(np.ones(1000), 0.1))
    assert (result.differing, result.unexplained, result.holds) == (1, 1, False)


def test_a_failed_probe_is_excused_only_where_the_reference_is_as_chaotic():
    calm = Agreement(8, 0, 0.001, 0.03, 0.001)
    flailing = Agreement(8, 3, 0.2, 0.03, 0.3)
    assert allowing_for_chaos(flailing, flailing).holds and not allowing_for_chaos(flailing, calm).holds
    assert not allowing_for_chaos(Agreement(8, 8, 0.0, 0.03, 0.0), flailing).holds


class Shoving(NativeEngine):
    """It knocks the robot over after 1.6 s, when the probe has ended."""

    kick = 5.0
    from_step = 80

    def open(self, overrides):
        simulations = super().open(overrides)
        step, count = type(simulations).step.__get__(simulations), iter(range(10**9))

        def shoved(inputs, live):
            kick = np.array(inputs.kick)
            kick[:, 1] += self.kick * (next(count) == self.from_step)
            return step(inputs._replace(kick=kick), live)

        simulations.step = shoved
        return simulations


class Veering(Shoving):
    kick = 0.3
    from_step = 20


class Choosy(NativeEngine):
    def __init__(self, plant, options):
        raise Unsupported("engine: Toy cannot take tendons; use engine=native")


@pytest.fixture
def auto_picks(monkeypatch):
    def register(engine):
        kind = EngineKind("toy", "Toy", f"{__name__}:{engine.__name__}", on_host=True)
        monkeypatch.setattr(EngineKind, "make", lambda self, *args: (engine if self is kind else NativeEngine)(*args))
        monkeypatch.setitem(ENGINES, "toy", kind)
        monkeypatch.setattr("gkjax.rollout.evaluator.resolve_engine", lambda name, legged: kind)

    return register


@pytest.mark.slow
@pytest.mark.parametrize(
    ("engine", "keys", "code"),
    [
        (Shoving, {}, "ENGINES_DISAGREE"),
        (Shoving, {"confirm": "all"}, "ENGINES_DISAGREE"),
        (Veering, {}, "LOWERING_MISMATCH"),
        (Choosy, {}, "ENGINE_FALLBACK"),
    ],
)
def test_a_faulty_engine_never_decides_the_result(auto_picks, engine, keys, code):
    auto_picks(engine)
    result = gkjax.run(*BIPED, seeds=4, seconds=2.5, **keys)
    assert code in codes(result) and result.exit_code == 0
    assert {row["engine"] for row in result.trials} == {"native"}


@pytest.mark.slow
def test_a_dispute_that_a_nudge_explains_is_only_noted(auto_picks, monkeypatch):
    auto_picks(Shoving)
    monkeypatch.setattr("gkjax.rollout.cross_check._unexplained", lambda disputed, replay: [])
    result = gkjax.run(*BIPED, seeds=2, seconds=2.5)
    assert "NEAR_THE_EDGE" in codes(result) and {row["engine"] for row in result.trials} == {"toy"}


@pytest.mark.slow
def test_a_replay_says_how_it_differs_from_the_reference_and_the_row(auto_picks, monkeypatch, tmp_path):
    auto_picks(Shoving)
    monkeypatch.setattr("gkjax.rollout.cross_check._unexplained", lambda disputed, replay: [])
    gkjax.run(*BIPED, seeds=2, seconds=2.5, out=tmp_path)
    assert codes(gkjax.replay(tmp_path, 0, video="none")) & {"NATIVE_ENDS_OTHERWISE", "REPLAY_DIFFERS"} == {
        "NATIVE_ENDS_OTHERWISE"
    }
    edited(tmp_path / "trials.csv", tmp_path, (",fell,", ",upright,"))
    assert "REPLAY_DIFFERS" in codes(gkjax.replay(tmp_path, 0, video="none"))
