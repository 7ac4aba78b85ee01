"""An output folder holds one run, and no file of the user's is lost. Also what is kept between runs."""

import json
import os
import shutil
import subprocess
import sys
import zlib
from pathlib import Path

import pytest

import gkjax
from gkjax import InvalidInput, example
from gkjax.cli.main import main
from gkjax.core.programs import remove_damaged_entries
from gkjax.envs.legged.env import LeggedEnv
from gkjax.envs.legged.setup import load_setup
from gkjax.report.folder import OutputFolder
from tests.release import toys
from tests.support import BIPED, SAMPLES, codes, edited

pytestmark = pytest.mark.slow

INSPECT = ["inspect", "setup=biped", "out=o"]
QUICK = {"performance": {"p0": 0.01, "p1": 0.99}, "task": {"command": [0.5, 0, 0], "seconds": 0.2}}


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def visible(folder="o"):
    return sorted(path.name for path in Path(folder).iterdir() if not path.name.startswith("."))


def verdict(folder="o"):
    return json.loads(Path(folder, "result.json").read_text())["verdict"]


def green_gate(**keys):
    path = toys.battery(Path(), toys.BIPED | QUICK, **keys)
    assert main(["gate", str(path), "out=o"]) == 0
    return str(path)


def test_an_edited_file_stays_and_an_untouched_one_is_replaced():
    assert main(INSPECT) == main([*INSPECT, "set.action.scale=0.3"]) == 0
    assert visible() == ["contract.yaml", "report.html", "result.json"]
    mine = Path("o/contract.yaml").read_text() + "# filled in\n"
    Path("o/contract.yaml").write_text(mine)
    for _ in range(2):
        assert "FILE_KEPT" in codes(gkjax.inspect(example.CONTRACT, out="o"))
        assert Path("o/contract.yaml").read_text() == mine and "0.25" in Path("o/contract.new.yaml").read_text()


def test_infer_spares_a_contract_of_the_users(data):
    Path("o").mkdir()
    Path("o/contract.yaml").write_text("mine")
    assert "FILE_KEPT" in codes(gkjax.infer(data / "traces/mjlab_g1_a", out="o"))
    assert Path("o/contract.yaml").read_text() == "mine"


@pytest.mark.parametrize("name", ["report.md", "junit.xml", "trials.csv", "result.json", "report.html"])
def test_a_report_of_the_users_stops_a_gate_before_it_runs(name, monkeypatch, capsys):
    monkeypatch.setattr("gkjax.rollout.evaluator.Evaluator.run", None)
    Path("o").mkdir()
    Path("o", name).write_text("mine")
    assert main(["gate", str(toys.battery(Path(), toys.BIPED | QUICK)), "out=o"]) == 2
    assert Path("o", name).read_text() == "mine" and "did not write this file" in capsys.readouterr().err


def test_a_further_report_replaces_only_its_own_earlier_copy():
    path = green_gate(report_md="notes.txt", report="copy.json", report_html="copy.html")
    assert main(["gate", path]) == 0
    for text in (Path("notes.txt").read_text() + "my remark\n", "my notes"):
        Path("notes.txt").write_text(text)
        assert main(["gate", path]) == 2 and Path("notes.txt").read_text() == text


@pytest.mark.parametrize("word", ["policy=cut.onnx", "seeds=0", "sede=1", "performance.p0=[1"])
def test_a_refused_gate_leaves_no_green_report(word):
    path = green_gate(report_junit="ci/junit.xml")
    Path("cut.onnx").write_bytes(example.POLICY.read_bytes()[:5000])
    assert main(["gate", path, word, "out=o"]) == 2
    assert (visible(), verdict()) == (["result.json"], "INVALID_INPUT") and not list(Path("o").rglob("*.xml"))
    assert word != "policy=cut.onnx" or not Path("ci/junit.xml").exists()
    assert json.loads(Path("o/.previous/result.json.old").read_text())["verdict"] == "PASS"
    assert main(["gate", path, "out=o"]) == 0 and not Path("o/.previous").exists()


def test_a_write_that_fails_half_way_publishes_nothing(monkeypatch):
    def full_disk(*_):
        raise OSError(28, "No space left on device")

    path = green_gate()
    with monkeypatch.context() as patch:
        patch.setitem(gkjax.report.write._CHECK_REPORTS, "report.md", full_disk)
        with pytest.raises(InvalidInput, match="No space left"):
            gkjax.gate(path, out="o")
    assert visible() == ["chunks"]
    assert "RESUMED" in codes(gkjax.gate(path, out="o"))


def test_a_second_command_leaves_nothing_of_the_first_but_its_own_inputs():
    green_gate()
    assert main(INSPECT) == 0 and visible() == ["contract.yaml", "report.html", "result.json"]
    short = {"seeds": 1, "seconds": 0.2, "out": "o"}
    for _ in range(2):
        gkjax.run(example.POLICY, "o/contract.yaml", example.SCENE, **short)
        assert "contract.yaml" in visible()
    assert "EARLIER_FILES_MOVED" in codes(gkjax.run(*BIPED, **short))
    assert visible() == ["report.html", "result.json", "trials.csv"] and Path("o/.previous/contract.yaml").exists()


def test_a_shorter_sweep_leaves_no_result_of_the_longer_one():
    assert main([*INSPECT, "-m", "set.action.scale=0.2,0.3,0.4"]) == main([*INSPECT, "-m", "set.kp=20,30"]) == 0
    assert sorted(str(path.parent) for path in Path("o").rglob("result.json")) == ["o", "o/0", "o/1"]


@pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot lock a folder")
def test_two_commands_cannot_write_to_one_folder_at_once():
    assert main(INSPECT) == 0
    with OutputFolder(Path("o")).claimed():
        other = subprocess.run([sys.executable, "-m", "gkjax", *INSPECT], capture_output=True, text=True, check=False)
    assert (other.returncode, verdict()) == (2, "PASS") and "another gkjax command" in other.stderr
    assert main(INSPECT) == 0


def test_an_earlier_releases_folder_is_replaced_but_not_what_was_edited_in_it():
    shutil.copytree(SAMPLES / "result.v1", "o", copy_function=shutil.copyfile)
    shutil.copytree("o", "edited")
    later = Path("edited/result.json").stat().st_mtime + 60
    os.utime("edited/trials.csv", (later, later))
    assert main(INSPECT) == main([*INSPECT, "out=edited"]) == 0
    assert ["trials.csv" in visible(folder) for folder in ("o", "edited")] == [False, True]


def test_entries_of_the_compile_cache_that_are_cut_short_are_removed(tmp_path):
    entry = zlib.compress(bytes(range(256)) * 9)
    for name in "ab":
        Path(f"{name}-cache").write_bytes(entry)
    remove_damaged_entries(tmp_path)
    Path("b-cache").write_bytes(entry[:100])
    Path("c-cache").touch()
    remove_damaged_entries(tmp_path)
    assert [path.name for path in tmp_path.glob("*-cache")] == ["a-cache"]


def test_a_scene_edited_in_its_seventh_digit_shares_no_trials(tmp_path):
    scene = edited(example.SCENE, tmp_path, ('mass="5"', 'mass="5.000001"'))
    assert LeggedEnv(load_setup(*BIPED[:2], scene)).identity() != LeggedEnv(load_setup(*BIPED)).identity()


def test_shards_of_an_earlier_release_merge_from_their_rows(monkeypatch):
    monkeypatch.setattr("gkjax.rollout.loop.RolloutLoop.run", None)
    monkeypatch.chdir(example.POLICY.parent)  # the sample names its files from there
    merged = gkjax.merge(SAMPLES / "shards.v1")
    assert {"MERGED_FROM_ROWS", "JITTER_NOT_STORED"} <= codes(merged)
    assert (merged.verdict, merged.summary["trials"]) == ("PASS", 4)
    assert merged.summary["distance_m"] == pytest.approx(0.9399109986982176, abs=1e-12)  # that release's own merge
