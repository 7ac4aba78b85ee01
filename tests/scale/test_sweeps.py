import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import scipy.stats

import gkjax
from gkjax import Result, Verdict, example
from gkjax.cli.main import main
from gkjax.cli.sweep import jobs_at_once
from gkjax.core import stats
from gkjax.core.threads import usable_cores
from gkjax.report.views import to_result
from gkjax.studies.sweep import Job, Measure, measures, summarise
from tests.support import BIPED, answer

SWEEP = ["run", "-m", "setup=biped", "seeds=4", "seconds=0.6"]


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stored(folder):
    return json.loads(Path(folder, "result.json").read_text())


@pytest.mark.slow
def test_joblib_finishes_the_other_jobs_and_gives_the_numbers_of_single_runs():
    shutil.copy(example.POLICY, "b é.onnx")
    launcher = ["hydra/launcher=joblib", "hydra.launcher.n_jobs=2"]
    assert main([*SWEEP, *launcher, f"policy={example.POLICY},none.onnx,b é.onnx", "out=o"]) == 2
    gkjax.run(*BIPED, seeds=4, seconds=0.6, out="single")
    for job in "02":
        assert Path(f"o/{job}/trials.csv").read_bytes() == Path("single/trials.csv").read_bytes()
        assert stored(f"o/{job}")["manifest"]["threads"] == max(1, usable_cores() // 2)
    jobs = stored("o")["summary"]["jobs"]
    assert [(job["job"], job["rank"], job["exit_code"]) for job in jobs] == [(0, 1, 0), (2, 1, 0), (1, None, 2)]
    assert "b é.onnx" in Path("o/report.html").read_text() and not list(Path("o").glob("*/chunks"))


@pytest.mark.slow
def test_the_slurm_config_runs_shards_on_submitits_local_executor(capsys):
    assert main([*SWEEP, "hydra/launcher=slurm", "--cfg", "hydra"]) == 0
    assert "SlurmLauncher" in (text := capsys.readouterr().out) and "max_num_timeout: 3" in text
    words = [*SWEEP, "hydra/launcher=submitit_local", "shards=2", "shard=range(2)", "out=o"]
    subprocess.run([sys.executable, "-m", "gkjax", *words], check=True)  # importing submitit closes logging's streams
    assert gkjax.merge("o").summary == gkjax.run(*BIPED, seeds=4, seconds=0.6).summary


@pytest.mark.slow
def test_an_interrupted_sweep_reports_what_finished_and_does_not_run_it_again(monkeypatch):
    from gkjax.studies.run import run_seeds

    def stopping(evaluator, trial, seed, *rest):
        if seed == 1:
            raise KeyboardInterrupt
        return run_seeds(evaluator, trial, seed, *rest)

    with monkeypatch.context() as patch:
        patch.setattr("gkjax.studies.run.run_seeds", stopping)
        assert main([*SWEEP, "seed=0,1,2", "out=o"]) == 130
    assert [job["verdict"] for job in stored("o")["summary"]["jobs"]] == ["PASS", "UNFINISHED", "UNFINISHED"]
    assert main([*SWEEP, "seed=0,1,2", "out=o"]) == 0
    assert ["RESUMED" in str(stored(f"o/{job}")["findings"]) for job in range(3)] == [True, False, False]


def test_a_crash_in_one_job_spares_the_others_and_exits_70(monkeypatch):
    monkeypatch.setattr("gkjax.studies.run.run_seeds", lambda *_: 1 / 0)
    assert main([*SWEEP, "seconds=1,0", "out=o"]) == stored("o")["exit_code"] == 70
    assert stored("o/1")["exit_code"] == 2


@pytest.mark.slow
def test_entries_of_one_key_sweep_together():
    words = ["params.friction=0.9", "params.body_mass.torso=range(5,7)", "set.kp.*_knee_joint=55", "set.kd.*=1"]
    assert main([*SWEEP, *words, "hydra.sweep.dir=o"]) == 0
    for job, kg in enumerate((5, 6)):
        config = stored(f"o/{job}")["manifest"]["config"]
        assert config["params"] == {"friction": 0.9, "body_mass.torso": kg}
        assert config["set"] == {"kp.*_knee_joint": 55, "kd.*": 1}


def test_a_later_value_replaces_a_swept_one():
    assert main(["inspect", "-m", "setup=biped", "set.action.scale=0.2,0.3", "set.action.scale=0.4", "out=o"]) == 0
    assert len(stored("o")["summary"]["jobs"]) == 1


@pytest.mark.slow
def test_a_command_with_no_measures_sweeps_too():
    assert main(["inspect", "-m", "setup=biped", "set.action.scale=0.2,0.3", "out=o"]) == 0
    assert [job["keys"] for job in stored("o")["summary"]["jobs"]] == [{"set.action.scale": v} for v in (0.2, 0.3)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["hydra/launcher=joblib"], "add -m"),
        (["-m", "hydra.sweep.subdir=x"], "names its own folders"),
        (["hydra.mode=MULTIRUN"], "needs -m"),
        (["-m", "seed=range(1000000000)"], "1 to 10000 jobs"),
        (["-m", "seed=0,1", "hydra/launcher=nobody"], "nobody"),
    ],
)
def test_a_sweep_that_cannot_start_is_one_line(capsys, words, cause):
    assert main(["run", "setup=biped", *words]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("launcher", "count", "expected"),
    [({"n_jobs": -1}, 3, 3), ({"n_jobs": -1}, 20, 8), ({"n_jobs": -2}, None, 7), ({"n_jobs": 2}, 5, 2)],
)
def test_how_many_jobs_share_eight_cores(monkeypatch, launcher, count, expected):
    monkeypatch.setattr("gkjax.cli.sweep.usable_cores", lambda: 8)
    assert jobs_at_once({"_target_": "x.JoblibLauncher", **launcher}, count) == expected
    assert jobs_at_once({"_target_": "x.SlurmLauncher"}, count) == 1


def test_a_job_outranks_another_only_where_the_intervals_show_it():
    def job(number, falls, error):
        own = [Measure("falls", falls / 100, *stats.interval(falls, 100)), Measure("error", error, error, error + 0.01)]
        return Job(number, {"policy": number}, Verdict.PASS, measures=own)

    result = to_result(summarise("run", [job(0, 40, 0.01), job(1, 0, 0.2), job(2, 0, 0.1), job(3, 2, 0.02)]))
    assert [(row["job"], row["rank"]) for row in result.summary["jobs"]] == [(2, 1), (3, 1), (1, 2), (0, 4)]
    assert "do not tell the best 2 apart" in result.headline


def walked(seed, vx=0.5, wz=0.0, **more):
    command = {"command_vx": 0.5, "command_vy": 0, "command_wz": 0, "vx": vx, "vy": 0, "wz": wz, "jitter_rad": 0}
    return command | {"seed": seed, "seconds": 4, "distance_m": seed, "fell": False, "failed": wz > 0.3} | more


def measured(rows):
    return measures(Result("run", Verdict.PASS, "", trials=rows))


def test_the_measures_of_a_walk_agree_with_scipy():
    rows = [walked(0, 0.4), walked(1, 0.7), walked(2, 0.55), walked(3, fell=True, failed=True), {"status": "diverged"}]
    for copies in (1, 5):  # as the cells of a grid share their seeds
        _, falls, speed, *_ = measured(rows * copies)
        assert falls[1:4] == pytest.approx((0.25, *scipy.stats.binomtest(1, 4).proportion_ci()))
        assert speed[2:4] == pytest.approx(tuple(scipy.stats.ttest_1samp([0.1, 0.2, 0.05], 0).confidence_interval()))


def test_walking_in_circles_ranks_last_and_a_hair_of_speed_ranks_nothing():
    walks = [(0.5, 0.76), (0.52, 0), (0.521, 0)]
    rows = [[walked(seed, *own) for seed in range(3)] for own in walks]
    jobs = [Job(number, {"policy": number}, Verdict.PASS, measures=measured(own)) for number, own in enumerate(rows)]
    result = to_result(summarise("run", jobs))
    assert [(row["job"], row["rank"]) for row in result.summary["jobs"]] == [(1, 1), (2, 1), (0, 3)]
    assert "do not tell the best 2 apart. Only the start varied" in answer(result)
