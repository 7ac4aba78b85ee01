"""Warp against the native engine. It needs the warp extra, and its kernels take minutes to build the first time."""

import numpy as np
import pytest

import gkjax
from tests.support import BIPED, Alone, codes, open_evaluator, walk

pytest.importorskip("warp", reason="needs the warp extra")
pytestmark = pytest.mark.xdist_group("warp")


def gaps(evaluator, trials, chunk):
    alone = Alone(evaluator, "warp", 1, chunk)
    pairs = list(zip(evaluator.run(trials, ""), alone.run(trials)))
    assert all(own.upright for pair in pairs for own in pair)
    return [float(np.linalg.norm(a.displacement - b.displacement)) for a, b in pairs]


def test_the_g1_as_shipped_walks_as_it_does_natively(g1):
    apart = gaps(open_evaluator(*g1), [walk(2.0), walk(2.0, seed=1)], chunk=2)
    print(f"the walks end {max(apart):.1e} m apart")
    assert max(apart) < 0.01


def test_each_trial_has_its_own_model(evaluator):
    trials = [walk(0.8, params={"payload_kg": kg, "friction": grip}) for kg, grip in ((0, 1), (6, 0.3))]
    light, heavy = evaluator.run(trials, "")
    assert max(gaps(evaluator, trials, chunk=2)) < np.linalg.norm(light.displacement - heavy.displacement) / 3


def test_an_overflow_is_reported_and_decides_nothing():
    result = gkjax.run(*BIPED, seeds=2, seconds=1, engine="warp", chunk=2, max_contacts=1)
    assert "CONTACT_OVERFLOW" in codes(result)
    assert repr(result.trials) == repr(gkjax.run(*BIPED, seeds=2, seconds=1, engine="native").trials)
