import csv
import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import onnx
import pytest

import gkjax
from gkjax import example
from gkjax.cli import commands
from gkjax.cli.main import main
from tests.support import BIPED, edited

pytestmark = pytest.mark.slow

QUICK = ["run", "setup=biped", "seeds=2", "seconds=0.2"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("GKJAX_DEBUG", raising=False)


def stored(folder="o"):
    return json.loads(Path(folder, "result.json").read_text(), parse_constant=pytest.fail)


def refusal(capsys, words, code=2):
    assert main(words) == code
    (line,) = (line for line in capsys.readouterr().err.splitlines() if not line.endswith("%"))
    return line


def test_run_writes_its_three_files_and_nothing_else(capsys):
    assert main([*QUICK, "command=[0.3,0,1e-1]", "set.kp.*_knee_joint=55", "params.body_mass.torso=6", "out=o"]) == 0
    assert sorted(str(path) for path in Path().rglob("*")) == ["o", "o/report.html", "o/result.json", "o/trials.csv"]
    result, rows = stored(), list(csv.DictReader(Path("o/trials.csv").read_text().splitlines()))
    assert [result[key] for key in ("schema", "command", "verdict", "exit_code")] == [
        "gkjax/result/v1",
        "run",
        "PASS",
        0,
    ]
    assert {"trials", "falls", "distance_m", "sim_seconds"} <= result["summary"].keys()
    assert {"engine", "device", "versions", "inputs", "config"} <= result["manifest"].keys()
    assert result["manifest"]["contract"]["kp"]["right_knee_joint"] == 55
    assert [(row["command_wz"], row["body_mass.torso"]) for row in rows] == [("0.1", "6.0")] * 2
    assert f"engine {result['manifest']['engine']} (chosen by auto)" in capsys.readouterr().out


def test_a_result_with_nothing_measured_is_still_strict_json():
    assert main([*QUICK, "params={opt.gravity.2:-9e8}", "out=o"]) == 5
    assert stored()["summary"]["tracking"]["vx"]["achieved"] is None


@pytest.mark.parametrize("name", ["a b é", "x=1,y=[2]", 'it\'s "${HOME}" \\${x} (1) {a:b} #', "<script>alert(1)"])
def test_any_path_works_as_typed_and_stays_text(name):
    folder = shutil.copytree(example.SCENE.parent, name)
    files = [f"policy={folder}/policy.onnx", "--deploy", f"{folder}/contract.yaml", f"--mjcf={folder}/scene.xml"]
    if "\\" in name:  # MuJoCo itself reads a backslash as a separator
        files[-1] = f"scene={example.SCENE}"
    assert main(["run", *files, "seeds=1", "seconds=0.1", f"out={folder}/o"]) == 0
    assert stored(f"{folder}/o")["manifest"]["inputs"]["policy"]["path"].endswith(f"{name}/policy.onnx")
    assert "<script" not in Path(folder, "o/report.html").read_text()


def test_inspect_writes_a_contract_that_run_accepts(capsys):
    assert main(["inspect", "--config", str(example.CONTRACT), "set.action.scale=0.3", "out=i", "more=true"]) == 0
    assert re.search(r"velocity_limit +- +unknown \(assumed\)", capsys.readouterr().out)
    assert main([*QUICK, "contract=i/contract.yaml", "out=o"]) == 0
    assert stored()["manifest"]["contract"]["action"]["scale"] == 0.3
    assert "overwritten" in refusal(capsys, ["inspect", "contract=i/contract.yaml", "out=i"])


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["policy=none.onnx"], "none.onnx: policy file not found"),
        (["contract=."], "not a file"),
        ([f"contract={example.SCENE}"], "scene.xml"),
        ([f"scene={example.POLICY}"], "policy.onnx: scene: this is neither MJCF nor URDF"),
        (["command=[nan,0,0]"], r"command\[0\]: should be a finite number"),
        (["command=[0.5,0]"], r"command\[2\]: missing"),
        (["command=[0.5,0"], "command=.*cannot be read"),
        (["command=0.5,0,0"], "command=0.5,0,0: ambiguous"),
        (["seconds=0"], "seconds: should be greater than 0"),
        (["seeds=1.5"], "seeds: should be a valid integer"),
        (["seeds=true"], "seeds: should be a number"),
        (["secnds=3"], "secnds: unknown key; did you mean seconds"),
        (["+typo=1"], "typo: unknown key"),
        (["--seeds", "3"], "write seeds=VALUE"),
        (["--policy"], "needs a value"),
        (["stray"], "stray: not a key=value pair"),
        (["engine=gpu"], "engine: should be 'auto', 'native'"),
        (["setup=nobody"], "setup/nobody"),
        (["robot=${nothing}"], "nothing"),
        (["drive=python_pd", "set.drive=explicit_zoh"], "disagree"),
        (["set.terms.last_action.history=1"], r"takes 141 observations.* give 117 \(base_ang_vel 3x3 \+"),
        ([f"out={example.SCENE}/o"], "not a folder"),
    ],
)
def test_bad_input_is_one_line_and_exit_2(capsys, words, cause):
    assert re.search(cause, refusal(capsys, QUICK + words))
    assert not list(Path().iterdir())


def test_bad_files_are_one_line_and_exit_2(capsys, tmp_path):
    Path("cut.onnx").write_bytes(example.POLICY.read_bytes()[:5000])
    onnx.save(onnx.load(example.POLICY), "split.onnx", save_as_external_data=True, location="weights.data")
    Path("weights.data").unlink()
    Path("cut.yaml").write_bytes(example.CONTRACT.read_bytes()[:700])
    floorless = edited(example.SCENE, tmp_path, (' conaffinity="1"', ""))
    causes = {"policy=cut.onnx": "cut.onnx", "policy=split.onnx": "weights.data", "contract=cut.yaml": "cut.yaml"}
    for word, cause in (causes | {f"scene={floorless}": "no floor"}).items():
        assert cause in refusal(capsys, [*QUICK, word])
    assert "policy, contract, scene: missing" in refusal(capsys, ["run"])
    assert "did you mean envelope" in refusal(capsys, ["envelop"])


def test_a_refusal_takes_the_place_of_an_earlier_result_and_keeps_it(capsys):
    assert main([*QUICK, "out=o"]) == 0
    assert "seeds" in refusal(capsys, [*QUICK, "seeds=0", "out=o"])
    refusal(capsys, [*QUICK, "seconds=0", "out=new"])
    assert [(stored(out)["verdict"], stored(out)["exit_code"]) for out in ("o", "new")] == [("INVALID_INPUT", 2)] * 2
    assert Path("o/.previous/trials.csv.old").exists()


def test_a_crash_exits_70_and_never_with_a_verdicts_code(capsys, monkeypatch):
    monkeypatch.setattr("gkjax.studies.run.run_seeds", lambda *_: 1 / 0)
    assert "a bug in gkjax (ZeroDivisionError" in refusal(capsys, QUICK, code=70)


def test_a_sweep_finishes_every_job_and_exits_with_the_worst_code():
    words = ["-m", *QUICK, "seconds=2", f"policy=none.onnx,{example.POLICY}", "params.friction=1,0.02", "out=o"]
    assert main(words) == 2
    assert [stored(f"o/{job}")["exit_code"] for job in range(4)] == [2, 2, 0, 5]
    assert (
        stored("o/2")["summary"]["distance_m"]
        == gkjax.run(*BIPED, seeds=2, seconds=2, params={"friction": 1}).summary["distance_m"]
    )


def test_a_users_own_config_group(capsys):
    Path("mine/setup").mkdir(parents=True)
    files = "\n".join(f"{key}: {path}" for key, path in zip(("policy", "contract", "scene"), BIPED))
    Path("mine/setup/robot.yaml").write_text(f"# @package _global_\n{files}\nseeds: 3\nseconds: 0.1\n")
    assert main(["run", "setup=robot", "--config-dir", "mine", "out=o"]) == 0
    assert stored()["summary"]["trials"] == 3
    Path("mine/setup/robot.yaml").write_text(f"# @package _global_\n{files}\nsede: 3\n")
    assert "sede" in refusal(capsys, ["run", "setup=robot", "--config-dir", "mine"])


def test_cfg_job_prints_the_config_and_runs_nothing(capsys):
    assert main([*QUICK, "--cfg", "job"]) == 0
    assert "seconds: 0.2" in capsys.readouterr().out and not list(Path().iterdir())


@pytest.mark.parametrize("name", commands())
def test_every_command_has_help_and_a_public_function(capsys, name):
    assert main([name, "--help"]) == main(["--help"]) == 0
    text = capsys.readouterr().out
    assert all(f"  {key}=" in text and field.description for key, field in commands()[name].keys.items())
    assert name in gkjax.__all__ and getattr(gkjax, name) is commands()[name].function


def test_help_imports_nothing_heavy():
    code = "import sys; from gkjax.cli.main import main; main(['-h']); assert not {'jax', 'mujoco'} & {*sys.modules}"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=False).returncode == 0


def test_the_demo_runs_from_any_folder(capsys):
    assert main(["demo", "out=o"]) == 0
    summary = stored()["summary"]
    assert (summary["run"]["falls"], summary["envelope"]["follows"]) == (0, True)
    assert Path("o/report.html").read_text().count("<img") == 8
    assert [edit["term"] for edit in summary["repair"]["edits"]] == ["joint_vel_rel"]
    assert gkjax.replay("o", 150, video="none").summary["reproduced"]


def test_the_g1_demo_uses_fetched_files_and_exits_0_although_the_task_fails(data):
    assert main(["demo", "example=g1", "mirror=http://127.0.0.1:1", "out=o"]) == 0
    assert stored()["verdict"] == "TASK_FAILURE_OBSERVED"
