import jax.numpy as jnp
import numpy as np
import pytest

from gkjax.core.programs import traced_before
from gkjax.envs.legged.task import LeggedTask
from tests.support import BIPED, bits, open_evaluator, walk

ARGS = ({"x": np.ones(3, np.float32)},)


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr("gkjax.core.caching.cache_dir", lambda: tmp_path)
    return tmp_path / "traced"


def times(factor, origin, args=ARGS):
    return traced_before(lambda given: jnp.sum(factor * given["x"]), origin, args, "cpu")(*args).item()


def test_a_program_is_known_by_its_origin_and_its_shapes(cache):
    assert times(2, {"a": np.arange(3)}) == 6
    assert times(5, {"a": np.arange(3)}) == 6  # the stored one
    assert times(5, {"a": np.arange(4)}) == 15
    assert times(5, {"a": np.arange(3)}, ({"x": np.ones(2, np.float32)},)) == 10


def test_a_damaged_program_is_traced_again(cache):
    times(2, "origin")
    (file,) = cache.iterdir()
    file.write_bytes(file.read_bytes()[:-9])
    assert times(5, "origin") == 15


@pytest.mark.parametrize("origin", [times, lambda: 0])
def test_a_users_code_is_never_taken_from_the_cache(cache, origin):
    assert (times(2, origin), times(5, origin)) == (6, 15) and not cache.exists()


@pytest.mark.slow
def test_a_second_study_traces_no_controller_and_gives_the_same_bits(monkeypatch):
    (first,) = open_evaluator(*BIPED).run([walk(0.2)], "")
    monkeypatch.setattr(LeggedTask, "act", None)
    assert bits(open_evaluator(*BIPED).run([walk(0.2)], "")[0]) == bits(first)
