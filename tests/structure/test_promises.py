"""Programs and files from an earlier release keep working. The samples were written by that release."""

import csv
import json
import shutil

import numpy as np
import pytest

import gkjax
from gkjax import example
from tests.structure import public_api
from tests.support import SAMPLES

RELEASES = sorted(SAMPLES.glob("api.v*.json"))


def promised(part):
    entries = {entry for file in RELEASES for entry in json.loads(file.read_text())[part].split(" | ")}
    assert entries
    return entries


def test_every_public_name_and_argument_is_still_there():
    assert promised("names") - set(public_api.names()) == set()


def test_every_key_is_still_there():
    assert promised("keys") - set(public_api.keys()) == set()


@pytest.mark.slow
@pytest.mark.parametrize("command", public_api.STUDIES)
def test_every_summary_field_and_column_is_still_there(command):
    assert promised(command) - set(public_api.fields(command)) == set()


def assert_same_archive(new, stored):
    with np.load(new) as ours, np.load(stored) as theirs:
        for name, values in theirs.items():
            assert (ours[name].shape, ours[name].dtype.kind) == (values.shape, values.dtype.kind), name
            if values.dtype.kind == "f":
                np.testing.assert_allclose(ours[name][:5], values[:5], atol=1e-3, err_msg=name)
            else:
                np.testing.assert_array_equal(ours[name], values, err_msg=name)


@pytest.mark.slow
def test_a_stored_trial_gives_the_stored_trajectory(tmp_path):
    gkjax.replay(SAMPLES / "result.v1", 1, video="none", policy=example.POLICY, scene=example.SCENE, out=tmp_path)
    assert_same_archive(tmp_path / "trajectory.npz", SAMPLES / "trajectory.v1.npz")


@pytest.mark.slow
def test_a_stored_battery_replays_and_gives_the_stored_episode_and_rows(tmp_path, monkeypatch):
    shutil.copytree(SAMPLES / "episodes.v1", tmp_path / "stored")
    for file in (example.POLICY, example.CONTRACT, example.SCENE, tmp_path / "stored/walk.yaml"):
        shutil.copy(file, tmp_path)
    monkeypatch.chdir(tmp_path)
    assert gkjax.replay("stored", 1, video="none", out="shown").summary["reproduced"]
    assert_same_archive("shown/episode.npz", SAMPLES / "episode.v1.npz")

    gkjax.gate("walk.yaml", engine="native", out="again")
    stored, again = (
        csv.DictReader((tmp_path / name / "trials.csv").read_text().splitlines()) for name in ("stored", "again")
    )
    columns = ("schema", "category", "seed", "scenario", "policy", "status", "length")
    assert set(stored.fieldnames) <= set(again.fieldnames)
    assert [[row[name] for name in columns] for row in stored] == [[row[name] for name in columns] for row in again]
