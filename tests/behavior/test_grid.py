import pytest

import gkjax
from gkjax import InvalidInput
from gkjax.core.programs import Program
from gkjax.studies.grid import run_grid
from tests.support import BIPED, codes, open_evaluator, walk

pytestmark = pytest.mark.slow


def test_every_cell_gets_the_same_seeds_and_its_own_interval(tmp_path):
    result = gkjax.grid(
        *BIPED, axes={"friction": [0.02, 1], "kp_scale": [1, 1.1], "payload_kg": 1}, seeds=3, seconds=2, out=tmp_path
    )
    cells = result.summary["cells"]
    assert [(cell["values"]["friction"], cell["falls"]) for cell in cells] == [(0.02, 3), (0.02, 3), (1, 0), (1, 0)]
    assert cells[3]["fall_rate_ci95"] == pytest.approx([0, 1 - 0.025 ** (1 / 3)])
    assert [row["seed"] for row in result.trials] == [0, 1, 2] * 4
    assert (result.summary["trials"], result.summary["falls"], result.exit_code) == (12, 6, 5)


def test_a_grid_compiles_no_more_for_more_cells(monkeypatch):
    made, init = [], Program.__init__
    monkeypatch.setattr(Program, "__init__", lambda self, *args: (made.append(self), init(self, *args))[1])
    axes = {"action_latency_ms": [0, 5, 30], "mass_scale": [1, 1.2], "push_n": [0, 9], "opt.impratio": [1, 5]}
    run_grid(open_evaluator(*BIPED), walk(0.1), axes, None, 0, 1)
    assert len(made) == 2  # the start and the control step


def test_a_sobol_sample_fills_the_box_evenly(tmp_path):
    result = gkjax.grid(
        *BIPED, axes={"friction": [0.5, 1], "payload_kg": [0, 2]}, sobol=16, seeds=1, seconds=0.1, out=tmp_path
    )
    boxes = {
        (int((c["values"]["friction"] - 0.5) * 8), int(c["values"]["payload_kg"] * 2)) for c in result.summary["cells"]
    }
    assert boxes == {(i, j) for i in range(4) for j in range(4)}


def test_an_axis_that_changes_nothing_is_a_finding(tmp_path):
    axes = {"geom_friction.floor.0": [0.1, 0.2]}  # the feet's friction of 1 wins
    assert "AXIS_WITHOUT_EFFECT" in codes(gkjax.grid(*BIPED, axes=axes, seeds=2, seconds=0.5, out=tmp_path))
    assert "AXIS_WITHOUT_EFFECT" not in codes(gkjax.grid(*BIPED, axes={"friction": [0.1, 0.2]}, seeds=2, seconds=0.5))


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"axes": {}}, "axes"),
        ({"axes": {"timestep_ms": [1, 5]}, "sobol": 64, "engine": "native"}, "at most 12"),
        ({"axes": {"friction": [1, 1]}}, "listed twice"),
        ({"axes": {"friction": [1, 2, 3]}, "sobol": 4}, r"\[low,high\]"),
        ({"axes": {"friction": [1]}, "params": {"friction": 1}}, "also fixed"),
        ({"axes": {name: list(range(1, 100)) for name in ("friction", "kp_scale", "kd_scale")}}, "over 1000000"),
    ],
)
def test_bad_grids(keys, cause):
    with pytest.raises(InvalidInput, match=cause):
        gkjax.grid(*BIPED, **keys)
