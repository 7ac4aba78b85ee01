import csv
import io
import re

import pytest

import gkjax
from gkjax import Finding, Result, Verdict, example
from gkjax.cli.job import LogLines
from gkjax.report.console import print_result
from gkjax.report.write import write_result
from tests.support import BIPED, edited


@pytest.mark.slow
def test_users_text_stays_text(tmp_path, capsys):
    name = "=cmd|<b>[red]$x$_joint"
    rename = ("left_knee_joint", name)
    contract = edited(example.CONTRACT, tmp_path, ("left_knee_joint", f'"{name}"'), ("*_knee_joint", "*[e$]_joint"))
    scene = edited(example.SCENE, tmp_path, (rename[0], name.replace("<", "&lt;")))
    result = gkjax.check(example.POLICY, contract, scene, set={"kd": 30}, out=tmp_path / "o")
    print_result(Result("run", Verdict.PASS, name, findings=[Finding("X", f"at {name}")]), None)
    assert capsys.readouterr().out.count(name) == 2
    page = (tmp_path / "o/report.html").read_text()
    assert name in str(result.summary) and "<b>" not in page
    assert not re.search(r"<script|<link|https?://|src=\"(?!data:)", page)


def test_a_spreadsheet_finds_no_formula(tmp_path):
    manifest = {"inputs": {}, "config": {}, "versions": {}}
    write_result(
        Result("run", Verdict.PASS, "", manifest=manifest, trials=[{"=a": "@b", "c": -1.5, "d": float("nan")}]),
        tmp_path,
    )
    assert list(csv.reader(io.StringIO((tmp_path / "trials.csv").read_text()))) == [
        ["'=a", "c", "d"],
        ["'@b", "-1.5", ""],
    ]


def test_progress_adds_up_even_when_trials_end_early():
    class Counter(gkjax.Progress):
        def __init__(self):
            self.stages = []

        def start(self, label, total):
            self.stages.append((total, []))

        def advance(self, amount):
            self.stages[-1][1].append(amount)

    gkjax.run(
        *BIPED, seeds=3, seconds=2, zero_action=True, set={"kp": 1}, engine="native", progress=(counter := Counter())
    )
    ((total, amounts),) = counter.stages
    assert (total, round(sum(amounts), 6)) == (6, 6) and len(amounts) > 10


def test_a_log_gets_a_progress_line_now_and_then(capsys, monkeypatch):
    clock = iter([0, 1, 2, 6, 7])
    monkeypatch.setattr("gkjax.cli.job.time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    (lines := LogLines()).start("Running", 4)
    for _ in range(3):
        lines.advance(1)
    assert capsys.readouterr().err == "Running: 50%\n"
