"""Resuming and merging. The plain run of the same study is the reference."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import gkjax
from gkjax import example
from gkjax.cli.main import main
from gkjax.envs.legged.env import LeggedEnv
from gkjax.envs.legged.setup import load_setup
from gkjax.rollout.cache import TrialCache
from tests.policy.models import model, node
from tests.release import toys
from tests.support import BIPED, SAMPLES, bits, codes, edited, walk

pytestmark = pytest.mark.slow

RUN = {"seeds": 10, "seconds": 0.6, "chunk": 2, "threads": 1}
PENDULUM = {"env": "InvertedPendulum-v5", "max_steps": 20, "success": {"type": "min_length", "value": 15}}


def still_cart(folder):
    graph = model([node("MatMul", "obs,w", "actions")], {"w": np.zeros((4, 1), np.float32)}, {"obs": [1, 4]})
    path = folder / "still.onnx"
    path.write_bytes(graph.SerializeToString())
    return path


class CtrlC(gkjax.Progress):
    def __init__(self, after):
        self.left = after

    def advance(self, amount):
        self.left -= amount
        if self.left < 0:
            raise KeyboardInterrupt


def table(folder):
    return (folder / "trials.csv").read_bytes()


def interrupted(out, files=BIPED, **keys):
    with pytest.raises(KeyboardInterrupt) as stop:
        gkjax.run(*files, **RUN | keys, out=out, progress=CtrlC(after=3))
    return stop.value


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    gkjax.run(*BIPED, **RUN, out=(out := tmp_path_factory.mktemp("plain")))
    return out


@pytest.fixture(scope="module")
def shards(tmp_path_factory):
    root = tmp_path_factory.mktemp("shards é")
    for number in range(4):
        assert "SHARD" in codes(gkjax.run(*BIPED, **RUN, shards=4, shard=number, out=root / str(number)))
    return root


def test_an_interrupted_study_leaves_its_trials_and_goes_on_from_them(tmp_path, plain):
    assert "4 trials" in interrupted(tmp_path).__notes__[0]
    assert table(plain).startswith((tmp_path / "trials.partial.csv").read_bytes())
    resumed = gkjax.run(*BIPED, **RUN, out=tmp_path)
    assert "4 trials" in next(finding.message for finding in resumed.findings if finding.code == "RESUMED")
    assert table(tmp_path) == table(plain)
    assert resumed.summary == json.loads((plain / "result.json").read_text())["summary"]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["report.html", "result.json", "trials.csv"]


def test_a_damaged_chunk_is_reported_and_run_again(tmp_path, plain):
    interrupted(tmp_path)
    first = next(tmp_path.glob("chunks/*/*.npz"))
    first.write_bytes(first.read_bytes()[:900])
    assert {"CHUNK_DAMAGED", "RESUMED"} <= codes(gkjax.run(*BIPED, **RUN, out=tmp_path))
    assert table(tmp_path) == table(plain)


@pytest.mark.parametrize("change", [{"set": {"action.scale": 0.24}}, {"params": {"friction": 0.9}}, {"seed": 1}])
def test_another_study_takes_nothing_from_the_chunks(tmp_path, change):
    interrupted(tmp_path)
    assert "RESUMED" not in codes(gkjax.run(*BIPED, **RUN | change, out=tmp_path))


def test_a_subject_is_known_by_its_content(tmp_path):
    moved = [shutil.copy(file, tmp_path) for file in BIPED]
    assert LeggedEnv(load_setup(*moved)).identity() == (own := LeggedEnv(load_setup(*BIPED)).identity())
    edited(example.SCENE, tmp_path, ('mass="5"', 'mass="5.1"'))
    assert LeggedEnv(load_setup(*moved)).identity() != own


def test_a_chunk_gives_back_every_bit(evaluator, tmp_path):
    trials = [walk(0.4), walk(0.4, seed=3, schedule=((0, 0.3, 0, 0), (0.2, 0, 0, 0), (9, 0, 0, 0)))]
    TrialCache(tmp_path).save(saved := dict(zip("ab", evaluator.run(trials, ""))))
    for key, outcome in saved.items():
        found = TrialCache(tmp_path).find(key, outcome.trial)
        assert bits(found) == bits(outcome) and repr(found) == repr(outcome)


@pytest.mark.parametrize("version", ["v1", "v2", "v3"])
def test_the_stored_sample_opens(version):
    outcome = TrialCache(SAMPLES / f"chunk.{version}").find("a", walk())
    assert (outcome.status, outcome.seconds, len(outcome.segments)) == ("upright", 0.4, 1)
    assert np.isfinite(outcome.segments[0].velocity).all()


@pytest.mark.parametrize(("sent", "code"), [(signal.SIGKILL, -9), (signal.SIGTERM, 143)])
def test_a_killed_process_resumes(tmp_path, sent, code):
    words = ["run", "setup=biped", "seeds=60", "seconds=1", "chunk=2", "threads=1"]
    line = [sys.executable, "-m", "gkjax", *words, f"out={tmp_path}/killed"]
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as child:
        while len(list(tmp_path.glob("killed/chunks/*/[!.]*"))) < 2:
            assert child.poll() is None
            time.sleep(0.005)
        os.kill(child.pid, sent)
        errors = child.communicate()[1]
    assert child.returncode == code and "Traceback" not in errors
    assert ("to go on, repeat with out=" in errors) == (sent == signal.SIGTERM)
    assert main([*words, f"out={tmp_path}/killed"]) == main([*words, f"out={tmp_path}/plain"]) == 0
    assert table(tmp_path / "killed") == table(tmp_path / "plain")
    assert "RESUMED" in (tmp_path / "killed/result.json").read_text()


def test_four_shards_merge_to_the_plain_run_with_no_trial_run_again(shards, plain, tmp_path, monkeypatch):
    assert [len(table(shards / name).splitlines()) - 1 for name in "0123"] == [3, 3, 2, 2]
    with monkeypatch.context() as patch:
        patch.setattr("gkjax.rollout.loop.RolloutLoop.run", None)
        assert main(["merge", *(str(shards / name) for name in "2031"), f"out={tmp_path}"]) == 0
        assert gkjax.merge(shards).summary == json.loads((plain / "result.json").read_text())["summary"]
    assert table(tmp_path) == table(plain)
    assert gkjax.replay(tmp_path, 7, video="none").summary["reproduced"]


@pytest.mark.parametrize(
    ("study", "keys"),
    [
        (gkjax.grid, {"axes": {"friction": [0.03, 1], "payload_kg": [0, 1]}, "seeds": 1, "seconds": 0.6}),
        (gkjax.task, {"schedule": SAMPLES / "task.v1.yaml", "seeds": 3}),
    ],
)
def test_other_studies_merge_too(study, keys, tmp_path):
    for number in range(2):
        study(*BIPED, **keys, shards=2, shard=number, out=tmp_path / str(number))
    merged, whole = gkjax.merge(tmp_path), study(*BIPED, **keys)
    assert repr((merged.trials, merged.summary, merged.verdict)) == repr((whole.trials, whole.summary, whole.verdict))


@pytest.mark.parametrize("base", [toys.BIPED | {"safety": {"n_episodes": 4, "limits": {"torque": 30}}}, PENDULUM])
def test_a_battery_shards_merges_and_resumes(base, tmp_path, monkeypatch):
    path = toys.battery(tmp_path, base, performance={"p0": 0.4, "p1": 0.8, "n_max": 8}, report_md="notes.md")
    policy = still_cart(tmp_path) if base is PENDULUM else None
    keys = {"engine": "native", "chunk": 2, "threads": 1}
    for number in range(2):
        assert "SHARD" in codes(gkjax.gate(path, policy, **keys, shards=2, shard=number, out=tmp_path / f"{number}"))
    assert not (tmp_path / "notes.md").exists()
    with monkeypatch.context() as patch:
        patch.setattr("gkjax.rollout.loop.RolloutLoop.run", None)
        merged = gkjax.merge(tmp_path)
    assert (tmp_path / "notes.md").exists()

    with pytest.raises(KeyboardInterrupt) as stop:
        gkjax.gate(path, policy, **keys, out=tmp_path / "whole", progress=CtrlC(after=3 if base is PENDULUM else 7))
    assert "to go on, repeat with out=" in stop.value.__notes__[0]
    whole = gkjax.gate(path, policy, **keys, out=tmp_path / "whole")
    assert "RESUMED" in codes(whole)
    assert repr((merged.trials, merged.summary, merged.verdict)) == repr((whole.trials, whole.summary, whole.verdict))


def test_a_merge_refuses_what_is_not_one_whole_study(shards, plain, tmp_path):
    own = [shards / name for name in "0123"]
    gkjax.run(*BIPED, **RUN | {"seconds": 0.4}, shards=4, shard=3, out=tmp_path / "other")
    shutil.copytree(own[0], tmp_path / "twin")
    shutil.copytree(own[3], tmp_path / "bare", ignore=shutil.ignore_patterns("chunks"))
    cases = {
        "of 4 shards, 1,3 not found": own[::2],
        "seconds: differs": [*own[:3], tmp_path / "other"],
        "is shard 0 too": [*own, tmp_path / "twin"],
        "copy the shard's whole folder": [*own[:3], tmp_path / "bare"],
        "no finished shard": [plain],
        "no such folder": [tmp_path / "none"],
    }
    for cause, folders in cases.items():
        with pytest.raises(gkjax.InvalidInput, match=cause):
            gkjax.merge(folders)
    with pytest.raises(gkjax.InvalidInput, match="overwrite"):
        gkjax.merge(shards, out=own[1])


def test_a_merge_refuses_a_changed_file_and_runs_no_stored_function(tmp_path):
    contract = edited(example.CONTRACT, tmp_path)
    for number in range(2):
        gkjax.run(example.POLICY, contract, example.SCENE, **RUN, shards=2, shard=number, out=tmp_path / str(number))
        data = json.loads((file := tmp_path / f"{number}/result.json").read_text())
        data["manifest"]["config"]["functions"] = {"term": f"{tmp_path}/code.py:term"}
        file.write_text(json.dumps(data))
    (tmp_path / "code.py").write_text("raise SystemExit")
    assert gkjax.merge(tmp_path).summary["trials"] == 10
    edited(example.CONTRACT, tmp_path, ("  scale: 0.25\n", "  scale: 0.24\n"))
    with pytest.raises(gkjax.InvalidInput, match="this contract is not the one"):
        gkjax.merge(tmp_path)


@pytest.mark.parametrize("keys", [{"shard": 0}, {"shards": 2}, {"shards": 2, "shard": 2}, {"shards": 11, "shard": 0}])
def test_impossible_shards_are_refused(keys):
    with pytest.raises(gkjax.InvalidInput, match="shard"):
        gkjax.run(*BIPED, **RUN, **keys)
