import io
import os
import shutil

import numpy as np
import pytest
from PIL import Image

import gkjax
from gkjax import InvalidInput, Unsupported, example
from tests.support import BIPED, SAMPLES, codes, edited

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    out = tmp_path_factory.mktemp("grid")
    axes = {"friction": [0.02, 1], "sensor_noise": [1], "push_n": [20]}
    return out, gkjax.grid(*BIPED, axes=axes, seeds=2, seconds=1, set={"action.scale": 0.26}, out=out)


@pytest.mark.parametrize("number", [1, 3])
def test_a_row_repeats_bit_for_bit(study, number):
    folder, stored = study
    result, row = gkjax.replay(folder, number, video="none"), stored.trials[number]
    assert (result.summary["status"], result.summary["distance_m"]) == (row["status"], row["distance_m"])
    arrays = np.load(io.BytesIO(result.files["trajectory.npz"]))
    assert arrays["qpos"].shape == (round(row["seconds"] / 0.02), 19)
    np.testing.assert_allclose(arrays["target"][:, 6], 0.7 + 0.26 * arrays["action"][:, 6], atol=1e-6)


def test_rows_of_an_adaptive_study_repeat_too(tmp_path):
    rows = gkjax.envelope(*BIPED, resolution=1, seeds=1, out=tmp_path).trials
    for row in (rows[0], rows[-1], next(row for row in rows if row["fell"])):
        assert gkjax.replay(tmp_path, row["trial"], video="none").summary["distance_m"] == row["distance_m"]


def test_the_stored_v1_sample_replays(tmp_path):
    result = gkjax.replay(
        SAMPLES / "result.v1", 1, video="none", policy=example.POLICY, scene=example.SCENE, out=tmp_path
    )
    assert (result.summary["status"], result.summary["distance_m"]) == ("upright", pytest.approx(0.4185, abs=0.01))


@pytest.mark.parametrize("video", ["gif", "mp4"])
def test_the_video_shows_motion(study, video):
    try:
        content = gkjax.replay(study[0], 3, video=video).files[f"replay.{video}"]
    except Unsupported as error:
        if os.environ.get("GKJAX_REQUIRE_OPENGL"):
            raise
        pytest.skip(str(error))
    if video == "mp4":
        assert content[4:8] == b"ftyp" and len(content) > 10_000
    else:
        assert Image.open(io.BytesIO(content)).n_frames == 25  # Pillow merges frames that are alike


def test_without_opengl_there_is_a_finding_and_still_a_trajectory(study, monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "disable")
    result = gkjax.replay(study[0], 3)
    assert "NO_VIDEO" in codes(result) and list(result.files) == ["trajectory.npz"]


def test_refusals(study, tmp_path):
    folder = study[0]
    with pytest.raises(InvalidInput, match="no trial 4"):
        gkjax.replay(folder, 4)
    with pytest.raises(InvalidInput, match="not the one that the study ran"):
        gkjax.replay(folder, scene=edited(example.SCENE, tmp_path, ('mass="5"', 'mass="6"')))
    with pytest.raises(InvalidInput, match="would overwrite"):
        gkjax.replay(folder, out=folder)
    shutil.copytree(folder, copy := tmp_path / "copy")
    edited(copy / "trials.csv", copy, ('""seconds""', '""secs""'))
    with pytest.raises(InvalidInput, match=r"trials\.csv: trial 0: setup: secs"):
        gkjax.replay(copy)
    (copy / "result.json").write_text("{")
    with pytest.raises(InvalidInput, match=r"result\.json: not the JSON"):
        gkjax.replay(copy)
