"""The bundled robot and the script that trains it."""

import subprocess
import sys
from pathlib import Path

import pytest

import gkjax
from gkjax import example
from tests.support import BIPED

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("command", [(0.5, 0, 0), (-0.3, 0, 0), (0, 0.25, 0), (0, -0.25, 0), (0, 0, 0.6), (0, 0, -0.6)])
def test_it_tracks_within_a_quarter(command):
    summary = gkjax.run(*BIPED, command=command, seeds=8, seconds=6).summary
    assert summary["falls"] == 0
    assert [row["achieved"] for row in summary["tracking"].values()] == pytest.approx(
        command, abs=0.25 * abs(sum(command))
    )


def test_its_files_are_small_and_like_a_real_export(evaluator):
    assert sum(path.stat().st_size for path in BIPED) < 1e6
    assert list(evaluator.env.contract.joints) != evaluator.env.robot.scene.driven_joints()


def test_the_training_script_writes_a_policy_that_fits_its_contract(tmp_path):
    script = Path(__file__).parents[2] / "scripts" / "train_biped.py"
    subprocess.run([sys.executable, script, "--updates=1", "--envs=16", f"--out={tmp_path}"], check=True, timeout=600)
    assert (
        gkjax.inspect(tmp_path / "contract.yaml", policy=tmp_path / "policy.onnx", scene=example.SCENE).exit_code == 0
    )
