"""Each finding of the studies, provoked by made-up outcomes where that is enough."""

import dataclasses

import numpy as np
import pytest

from gkjax.contract import Source, override
from gkjax.envs.legged.task_files import TaskSpec
from gkjax.studies import check as checks
from gkjax.studies.envelope import run_envelope
from gkjax.studies.margins import run_margins
from gkjax.studies.stability import LinearizedPlant
from gkjax.studies.sweep import Job, summarise
from gkjax.studies.task import run_task
from tests.behavior.imagined import outcome
from tests.support import codes, walk


@pytest.fixture
def robot_that(evaluator, monkeypatch):
    """Return a function that makes the evaluator answer each trial with `behave(trial)`."""

    def made(behave, **changes):
        monkeypatch.setattr(evaluator, "run", lambda trials, *_, **__: [behave(trial) for trial in trials])
        monkeypatch.setattr(evaluator.env, "contract", override(evaluator.env.contract, changes))
        return evaluator

    return made


def envelope(evaluator, probing=False, fragile=False):
    return run_envelope(evaluator, resolution=2, probing=probing, fragile=fragile, punch_n=(9, 9), seed=0, seeds=2)


def falling_if(condition):
    return lambda trial: outcome(trial, status="fell" if condition(trial) else "upright")


def test_a_fall_at_speed_in_an_assumed_range(robot_that):
    no_range = {"commands.limits": None, "commands.trained": None}
    study = envelope(robot_that(falling_if(lambda trial: trial.schedule[0][1] > 0.9), **no_range))
    assert study.exit_code == 5 and {"FALLS", "RANGE_ASSUMED"} <= codes(study)


@pytest.mark.parametrize(("after", "found"), [("upright", {"HYSTERESIS"}), ("fell", {"KICK_NOT_SURVIVED"})])
def test_what_a_kick_does_to_a_robot_that_stands_in_its_dead_zone(robot_that, after, found):
    def behave(trial):
        if trial.pushes:
            return outcome(trial, status=after)
        return outcome(trial) if np.abs(trial.schedule[0][1:]).max() > 0.15 else outcome(trial, (0, 0, 0), moving=0)

    study = envelope(robot_that(behave), probing=True)
    assert study.exit_code == 0 and found <= codes(study)
    assert ("PUSHES_NOT_SURVIVED" in codes(study)) == (after == "fell")


def test_one_change_to_the_physics_that_fells_it(robot_that):
    study = envelope(robot_that(falling_if(lambda trial: trial.params.get("friction") == 0.3)), fragile=True)
    assert [own.message for own in study.findings if own.code == "FRAGILE"] == ["with friction 0.3, 0 of 4 seeds walk"]


def test_a_margin_that_stays_open_and_falls_that_take_several_disturbances(robot_that):
    def behave(trial):
        if len(trial.params) > 1:
            return outcome(trial, status="fell")
        return outcome(trial, status="diverged" if trial.params.get("payload_kg", 0) > 5 else "upright")

    study = run_margins(robot_that(behave), walk(4), axes=["payload_kg"], pushes=False, ranges={}, seed=0, seeds=8)
    assert {"BRACKET_OPEN", "FALLS_WHEN_COMBINED"} <= codes(study)


def test_a_task_beyond_the_trained_range_that_saturates_a_joint(robot_that):
    def behave(trial):
        shares = np.eye(12)[3] / 2
        return dataclasses.replace(outcome(trial, saturation=0.5), saturation=shares, peak_torque=shares)

    study = run_task(robot_that(behave), TaskSpec(schedule=[(0, 2, 0, 0)], seconds=4), {}, 0, 2)
    assert {"COMMAND_OUT_OF_RANGE", "TORQUE_SATURATED", "TASK_NOT_ATTRIBUTED"} <= codes(study)


def test_each_check_has_a_finding_of_its_own(evaluator):
    robot = evaluator.env.robot
    contract = evaluator.env.contract
    stiff = walk(changes={"drive": "python_pd"}, params={"armature": 0, "kd_scale": 20})
    found = [
        checks.symmetry(robot, override(contract, {"kp.left_knee_joint": 9})),
        checks.provenance(override(contract, {"kp": 1}, Source.CONFLICTING)),
        checks.command_range(contract, [], [(2.0, 0.0, 0.0)]),
        checks.start_pose(robot, height=2.0),
        checks.linear_modes(LinearizedPlant.of(evaluator, stiff)),
    ]
    assert [check.finding.code for check in found] == [
        "SYMMETRY",
        "PROVENANCE",
        "COMMAND_RANGE",
        "START_POSE",
        "LINEAR_MODES",
    ]


def test_a_sweep_counts_the_jobs_that_never_finished():
    study = summarise("run", [Job(0), Job(1)])
    assert (study.exit_code, codes(study)) == (70, {"JOBS_UNFINISHED"})
