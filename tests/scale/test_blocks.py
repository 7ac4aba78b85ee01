"""A run of more trials than stay in memory gives the counts and the rows of one that keeps them all."""

import pickle

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gkjax
from gkjax.core.spool import SpooledRows
from tests.support import BIPED, codes

KEYS = {"seeds": 70, "seconds": 2.5, "vary": {"friction": (0.02, 0.6)}}
COUNTS = ("trials", "falls", "diverged", "fall_rate", "fall_rate_ci95", "sim_seconds")


@pytest.mark.slow
def test_blocks_change_no_count_and_no_row(monkeypatch, tmp_path):
    whole = gkjax.run(*BIPED, **KEYS, out=tmp_path / "whole")
    assert 0 < whole.summary["falls"] < 70
    monkeypatch.setattr("gkjax.studies.run.BLOCK", 16)
    for shard in range(2):
        gkjax.run(*BIPED, **KEYS, shards=2, shard=shard, out=tmp_path / f"shards/{shard}")
    blocks = gkjax.run(*BIPED, **KEYS, out=tmp_path / "blocks")
    merged = gkjax.merge(tmp_path / "shards", out=tmp_path / "merged")
    for name, result in {"blocks": blocks, "merged": merged}.items():
        assert result.verdict == whole.verdict and "DETAIL_OF_ONE_BLOCK" in codes(result)
        assert [result.summary[key] for key in COUNTS] == [whole.summary[key] for key in COUNTS]
        assert (tmp_path / name / "trials.csv").read_bytes() == (tmp_path / "whole/trials.csv").read_bytes()


@given(st.lists(st.lists(st.dictionaries(st.text(), st.none() | st.integers() | st.text()), max_size=4), max_size=4))
def test_spooled_rows_are_a_list(blocks):
    rows = SpooledRows()
    for block in blocks:
        rows.extend(block)
    expected = [row for block in blocks for row in block]
    assert list(rows) == rows[:] == pickle.loads(pickle.dumps(rows)) == expected and rows[::-2] == expected[::-2]
