import csv
import itertools
import json
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

import gkjax
from gkjax.cli.main import main
from gkjax.core.programs import fitting_chunk
from tests.support import BIPED, MJX, codes

ROUNDING = 5e-5  # seeds differ by a hundred times as much


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.xdist_group("mjx")
def test_four_simulated_devices_give_the_trials_of_one(tmp_path):
    """The program that is shared among devices is compiled apart, and XLA may round its last bits differently."""
    words = ["run", "setup=biped", "seeds=35", "seconds=0.4", *(f"{key}={value}" for key, value in MJX.items())]
    four = os.environ | {"JAX_NUM_CPU_DEVICES": "4", "JAX_PLATFORMS": "cpu"}
    for name, environment in (("four", four), ("one", four | {"JAX_NUM_CPU_DEVICES": "1"})):
        line = [sys.executable, "-m", "gkjax", *words, f"out={tmp_path / name}"]
        subprocess.run(line, env=environment, check=True, capture_output=True, timeout=900)
    manifest = json.loads((tmp_path / "four/result.json").read_text())["manifest"]
    assert (manifest["engine"], manifest["devices"], manifest["chunk"]) == ("mjx", 4, MJX["chunk"])
    shared, alone = (
        list(csv.reader((tmp_path / name / "trials.csv").read_text().splitlines())) for name in ("four", "one")
    )
    assert len(shared) == len(alone) == 36
    for ours, theirs in zip(itertools.chain(*shared), itertools.chain(*alone)):
        assert ours == theirs or float(ours) == pytest.approx(float(theirs), abs=ROUNDING)


def card(gib):
    return SimpleNamespace(memory_stats=lambda: {"bytes_limit": gib * 2**30}, device_kind="card")


@pytest.mark.parametrize(("gib", "at_once", "chunk"), [(80, 1, 4096), (1, 1, 512), (1, 4, 128), (1e-4, 1, 1)])
def test_the_chunk_fits_the_memory(gib, at_once, chunk):
    assert fitting_chunk(None, 4096, 2**20, card(gib), at_once) == chunk


def test_a_chunk_that_cannot_fit_is_refused():
    assert fitting_chunk(800, 4096, 2**20, card(1), 1) == 800
    with pytest.raises(gkjax.InvalidInput, match=r"chunk: .* give at most 819"):
        fitting_chunk(900, 4096, 2**20, card(1), 1)


def test_warp_without_its_extra_is_unsupported(monkeypatch, capsys, tmp_path):
    import gkjax.sim.engines.mjx  # noqa: F401  (it must not meet the hidden Warp)

    monkeypatch.setitem(sys.modules, "warp", None)
    assert main(["run", "setup=biped", "engine=warp", f"out={tmp_path}"]) == 6
    assert "warp extra" in capsys.readouterr().err


def test_a_key_for_another_engine_is_reported():
    assert "KEY_UNUSED" in codes(gkjax.run(*BIPED, seeds=1, seconds=0.1, engine="native", max_contacts=9))
