"""The answer leads: one short sentence, a command that can be pasted, and each finding once."""

import json
import pickle
import shlex
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import gkjax
from gkjax import Cause, Finding, Result, Verdict, example
from gkjax.cli.main import main
from gkjax.report import wording
from gkjax.report.console import EVIDENCE_LINES, print_result
from gkjax.report.next_step import next_step
from tests.support import BIPED, edited

WORDS = st.lists(st.text("abc-,é", min_size=1, max_size=260), min_size=1, max_size=60).map(" ".join)


@given(WORDS)
def test_a_headline_is_short_and_no_word_of_it_is_lost(sentence):
    headline, remarks = wording.headline_and_remarks([sentence, "More."])
    assert len(headline) <= 200 and remarks[-1] == "More."
    assert "".join([headline, *remarks[:-1]]).replace("...", "").replace(" ", "") == sentence.replace(" ", "")


def test_findings_are_merged_and_the_weightiest_come_first():
    given = [("RESUMED", "n"), ("DEAD_ZONE", "vx"), ("FALLS", "f"), ("DEAD_ZONE", "vy"), ("DEAD_ZONE", "vx")]
    merged = wording.merged(Finding(*own) for own in given)
    assert merged == [Finding("FALLS", "f"), Finding("DEAD_ZONE", "vx; vy"), Finding("RESUMED", "n")]


def test_the_console_keeps_to_a_screen_and_says_letters_in_words(capsys):
    causes = [Cause("A", "joint_vel_rel", "scale", f"mistake {number}") for number in range(40)]
    result = Result("other", Verdict.CONTRACT, "It differs.", causes=causes, findings=[Finding("RESUMED", "a note")])
    print_result(result, None)
    lines = capsys.readouterr().out.splitlines()
    assert lines[0] == "CONTRACT: It differs." and lines[2] == "In the observation (A): mistake 0"
    assert len(lines) == 1 + EVIDENCE_LINES + 2 and lines[-3] == "..." and lines[-1].endswith("the contract (L1).")
    print_result(result, None, more=True)
    text = capsys.readouterr().out
    assert "mistake 39" in text and "RESUMED: a note" in text


def pasted(text):
    """The words of the command that an answer gives as the next."""
    lines = text.splitlines()
    assert lines[2].startswith("Next: ")
    return shlex.split(lines[3])


@pytest.mark.slow
def test_pasting_each_next_command_leads_from_a_fall_to_a_repair(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (folder := Path("my robot's é")).mkdir()
    policy = shutil.copy(example.POLICY, folder)
    files = [f"policy={policy}", f"contract={example.CONTRACT}", f"scene={example.SCENE}"]
    keys = ["set.terms.joint_vel_rel.scale=1", "set.action.scale=0.25", "start.height=ground"]
    assert main(["run", *files, *keys, "seeds=4", "seconds=1"]) == 5
    repair = pasted(capsys.readouterr().out)
    assert repair[:2] == ["gkjax", "repair"] and set(keys) <= set(repair)
    assert main([*repair[1:], "out=mended"]) == 5
    doctor = pasted(capsys.readouterr().out)
    assert doctor[:2] == ["gkjax", "doctor"] and "contract=mended/repaired.yaml" in doctor
    assert keys[0] not in doctor and keys[2] in doctor  # the first was the mistake
    assert main(["run", *doctor[2:], "seeds=4", "seconds=1"]) == 0
    assert pasted(capsys.readouterr().out)[-1] == "vary=typical"


@pytest.mark.parametrize(
    "keys",
    [
        {"set": {"kp": {"*_knee_joint": 50.0, "*": 40}}},
        {"set": {"commands.limits.vx": [-1e-3, 1]}, "start": {"yaw_deg": "random"}},
        {"drive": "python_pd", "limits": "contract", "functions": {"own": "my terms.py:f"}},
    ],
)
def test_a_next_command_carries_the_keys_as_they_were_given(keys, monkeypatch):
    inputs = {name: {"path": str(path)} for name, path in zip(("policy", "contract", "scene"), BIPED)}
    result = Result("envelope", Verdict.TASK_FAILURE_OBSERVED, "", manifest={"inputs": inputs, "config": keys})
    seen = {}
    monkeypatch.setattr("gkjax.cli.launch.run_job", lambda name, keys, *_: seen.update(keys))
    main(shlex.split(next_step(result).command)[1:])

    def flat(value, path=""):
        if not isinstance(value, dict):
            return {path: value}
        return {key: item for name, own in value.items() for key, item in flat(own, f"{path}.{name}").items()}

    assert seen["policy"] == str(example.POLICY) and flat(keys).items() <= flat(seen).items()


@pytest.mark.slow
def test_more_prints_the_notes_and_every_row(tmp_path, capsys):
    words = ["inspect", "setup=biped", f"out={tmp_path}"]
    assert main(words) == 0
    short = capsys.readouterr().out
    assert main([*words, "more=true"]) == 0
    assert "Fields and their sources" in capsys.readouterr().out and "Fields and their sources" not in short
    assert main([*words, "more=yes"]) == 2


@pytest.mark.slow
def test_a_result_shows_itself_in_a_notebook_and_can_be_pickled(tmp_path, monkeypatch):
    plain = gkjax.run(*BIPED, seeds=2, seconds=1)
    monkeypatch.setitem(__import__("sys").modules, "ipykernel", json)
    result = pickle.loads(pickle.dumps(gkjax.run(*BIPED, seeds=2, seconds=1)))
    assert result.headline in result._repr_html_() and "does not fail, moving" in result._repr_html_()
    assert plain.headline in plain._repr_html_() and not plain._pictures


@pytest.mark.slow
def test_the_users_own_repaired_yaml_is_not_what_the_next_command_tests(tmp_path):
    faulty = edited(example.CONTRACT, tmp_path, ("joint_vel_rel: {scale: 0.05,", "joint_vel_rel: {scale: 1,"))
    (tmp_path / "o").mkdir()
    (tmp_path / "o/repaired.yaml").write_text("mine")
    result = gkjax.repair(example.POLICY, faulty, example.SCENE, out=tmp_path / "o")
    assert next_step(result).command == f"gkjax doctor setup=biped contract={tmp_path}/o/repaired.new.yaml"
    assert [own.title for own in result._pictures] == ["The config as given", "Repaired"]
    assert "falls after" in result._pictures[0].caption and "stays upright" in result._pictures[1].caption


def test_a_finding_does_not_repeat_what_was_said_above_it():
    first = Finding("FAILS", "it falls. Next, train it, since it slips")
    findings = [first, Finding("FRAGILE", "it slips; it falls"), Finding("JITTER", "it shakes")]
    result = Result("doctor", Verdict.TASK_FAILURE_OBSERVED, "It falls.", findings=findings)
    assert [wording.untold(own, result) for own in findings] == ["Next, train it, since it slips", "", "it shakes"]
