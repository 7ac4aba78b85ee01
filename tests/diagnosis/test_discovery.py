"""`doctor FOLDER`: which files it picks, and when it asks."""

import shutil

import pytest

from gkjax import InvalidInput, example
from gkjax.cli.main import main
from gkjax.core.result import Result, Verdict
from gkjax.diagnosis.discovery import find_files


@pytest.fixture
def repository(tmp_path):
    files = {
        "logs/run é/exported/policy.onnx": example.POLICY,
        "logs/run é/params/contract.yaml": example.CONTRACT,
        "logs/older/params/contract.yaml": example.CONTRACT,
        ".venv/other.onnx": example.POLICY,
        "robots/biped.xml": example.SCENE,
    }
    for name, source in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, tmp_path / name)
    (tmp_path / "robots/world.xml").write_text('<mujoco><include file="biped.xml"/></mujoco>')
    (tmp_path / "package.xml").write_text("<package/>")
    (tmp_path / "logs/run é/params/agent.yaml").write_text("seed: 1")
    (tmp_path / "logs/run é/weights.pt").write_bytes(b"no network")
    return tmp_path


def test_the_one_policy_its_nearest_config_and_the_whole_scene(repository):
    found = [file.relative_to(repository).as_posix() for file in find_files(repository, None, None, None)]
    assert found == ["logs/run é/exported/policy.onnx", "logs/run é/params/contract.yaml", "robots/world.xml"]


@pytest.mark.parametrize(
    ("key", "source", "copy"),
    [
        ("policy", example.POLICY, "second.onnx"),
        ("scene", example.SCENE, "second.xml"),
        ("contract", example.CONTRACT, "logs/run é/second.yaml"),
    ],
)
def test_a_choice_is_left_to_the_user(repository, key, source, copy):
    shutil.copy(source, repository / copy)
    with pytest.raises(InvalidInput, match=f"{key}: there is a choice of .*second.*; give {key}=PATH"):
        find_files(repository, None, None, None)


def test_a_refused_file_is_named_with_its_cause(repository):
    (repository / "logs/run é/exported/policy.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(InvalidInput, match=r"policy: found none .*policy\.onnx.*git lfs pull"):
        find_files(repository, None, None, None)


def test_the_command_takes_a_bare_folder_and_says_what_it_picked(repository, monkeypatch, capsys):
    monkeypatch.setattr("gkjax.diagnosis.doctor.run_doctor", lambda *_, **__: Result("doctor", Verdict.PASS, "Fine."))
    assert main(["doctor", str(repository), f"scene={example.SCENE}", f"out={repository / 'out'}"]) == 0
    assert "FILES_PICKED" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("folder", "names"),
    [
        ("h1_rl_gym", ["motion.pt", "h1.yaml", "scene.xml"]),
        ("field/tron1", ["policy.onnx", "params.yaml", "robot.xml"]),
        ("field/lite3", ["policy.onnx", "contract.yaml", "Lite3.xml"]),
    ],
)
def test_public_folders(data, folder, names):
    assert [file.name for file in find_files(data / folder, None, None, None)] == names
