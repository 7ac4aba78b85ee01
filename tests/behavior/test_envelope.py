from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gkjax
from gkjax.contract import override
from gkjax.rollout.search import TrialLog
from gkjax.studies.envelope import run_envelope
from gkjax.studies.envelope.edges import LONG_S, confirm, rough_edges, spread
from tests.behavior import imagined as made_up
from tests.support import BIPED, codes

pytestmark = pytest.mark.slow


def imagined(contract, edge, late):
    """An evaluator whose robot ignores speeds up to `edge`, and in short runs only shuffles up to `late`."""

    def outcome(trial):
        command = np.array(trial.schedule[0][1:])
        size = np.abs(command).max()
        share = 0 if size <= edge else 0.1 if size <= late and trial.seconds < LONG_S else 0.9
        segment = SimpleNamespace(velocity=share * command, action_std=share, joint_speed=share, contact_switches=share)
        return SimpleNamespace(trial=trial, status="upright", upright=True, engine="native", segments=[segment])

    runner = SimpleNamespace(run=lambda trials, *_, **__: [outcome(trial) for trial in trials])
    return SimpleNamespace(contract=contract, run=runner.run, native=runner)


@given(st.integers(0, 90), st.integers(0, 30))
def test_edges_are_found_to_a_hundredth_even_after_a_late_start(evaluator, hundredths, lateness):
    log = TrialLog(imagined(evaluator.env.contract, hundredths / 100, (hundredths + lateness) / 100))
    edges = log.solve([confirm(edge) for edge in log.solve(rough_edges(evaluator.env.contract, 4), "")], "")
    limits = np.ravel(evaluator.env.contract.commands.limits.rows)
    assert [edge.value for edge in edges] == np.clip(limits, -hundredths / 100, hundredths / 100).tolist()


@given(st.floats(-3, 3), st.floats(0, 3), st.integers(1, 8))
def test_swept_values_stay_in_range_and_hold_zero(low, width, intervals):
    values = spread((low, low + width), intervals)
    assert low - 0.01 <= values[0] and values[-1] <= low + width + 0.01
    assert 0 in values or not low <= 0 <= low + width


def envelope_of(evaluator, respond, **changes):
    """The envelope of a robot whose velocity is `respond(command)`."""

    def run(trials, *_, **__):
        return [made_up.outcome(trial, respond(np.array(trial.schedule[0][1:]))) for trial in trials]

    env = SimpleNamespace(contract=override(evaluator.env.contract, {"commands.stand_threshold": None, **changes}))
    made = SimpleNamespace(env=env, run=run, simulated_s=0, is_rough=False)
    return run_envelope(made, resolution=4, probing=False, fragile=False, punch_n=(1, 1), seed=0, seeds=1)


@pytest.mark.parametrize(
    ("respond", "code", "found"),
    [
        (lambda command: command * (np.abs(command) > 0.01), 0, set()),
        (lambda command: command * (np.abs(command) > 0.2), 0, {"DEAD_ZONE"}),
        (lambda command: command * (1, 1, -0.5 if 0 < command[2] <= 0.2 else 1), 0, {"POLICY_HABIT"}),
        (lambda command: command * (1, 1, bool(command[0])), 0, {"DEAD_ZONE"}),
        (lambda command: command * (1, 0.35, 1.6), 0, set()),
        (lambda command: command * (0.35 if command[0] < 0 else 1, 1, 1), 0, set()),
        (lambda command: command * (1, 1, command[2] > 0), 5, {"AXIS_NOT_FOLLOWED"}),
        (lambda command: command * (1, 1, 2.5), 5, {"AXIS_NOT_FOLLOWED"}),
        (lambda command: command + np.array([0, 0.3, 0]) * (command[0] > 0), 5, {"COMMAND_NOT_FOLLOWED"}),
    ],
    ids=[
        "tiny zone",
        "dead zone",
        "small turn",
        "turns walking",
        "loose",
        "slow backwards",
        "one way",
        "spins",
        "crabs",
    ],
)
def test_habits_are_findings_and_gross_faults_fail(evaluator, respond, code, found):
    study = envelope_of(evaluator, respond)
    assert (study.exit_code, codes(study) - {"CONTRACT_NOT_EXCLUDED"}) == (code, found)


def test_the_biped_follows_its_range_and_stands_by_design():
    result = gkjax.envelope(*BIPED, resolution=2, fragility=True, punch_n=20, seeds=3)
    summary = result.summary
    assert (result.exit_code, summary["falls"]) == (0, 0)
    assert [summary["dead_zone"][axis] for axis in ("vx", "vy")] == [[-0.09, 0.09]] * 2
    assert "STANDS_BY_DESIGN" in codes(result) and "DEAD_ZONE" not in codes(result)
    assert np.max(summary["maps"]["vx_wz"]["error"]) < 0.25
    assert {row["drive"] for row in summary["standstill"]} == {"native_implicit", "python_pd"}
    assert summary["pushes"]["punches"]["survived"] == 3
    assert [row["walks"] for row in summary["fragility"] if row["change"] in ({}, {"kp_scale": 1.2})] == [4, 4]


def test_a_wider_dead_zone_than_the_design_is_a_finding():
    result = gkjax.envelope(*BIPED, resolution=1, probes=False, set={"commands.stand_threshold": 0.02})
    assert "DEAD_ZONE" in codes(result) and "vx from -0.09 to 0.09" in result.headline


def test_a_robot_that_falls_everywhere_has_no_dead_zone():
    result = gkjax.envelope(*BIPED, resolution=1, seeds=1, set={"kp": 2})
    assert (result.exit_code, "falls at every command" in result.headline) == (5, True)
    assert not np.any(list(result.summary["dead_zone"].values())) and "DEAD_ZONE" not in codes(result)


def test_a_flipped_command_is_a_wrong_sign_and_no_pass():
    result = gkjax.envelope(*BIPED, resolution=1, probes=False, set={"terms.velocity_commands.scale": [2, -2, 0.5]})
    assert result.exit_code == 5 and "WRONG_SIGN" in codes(result)
    assert result.summary["dead_zone"]["vy"] == pytest.approx([-0.09, 0.09])


def test_a_fragile_row_is_numerical_only_where_a_stability_check_fires():
    result = gkjax.envelope(*BIPED, resolution=1, probes=False, fragility=True, drive="python_pd")
    numerical = [row["change"] for row in result.summary["fragility"] if row["numerical"]]
    assert numerical == [{"armature_scale": 0}]


@pytest.mark.parametrize(
    ("respond", "has_range", "verdict"),
    [
        (lambda command: command * (command[0] > 0, 1, 1), False, "UNDETERMINED"),
        (lambda command: (abs(command[0]), *command[1:]), False, "UNDETERMINED"),
        (lambda command: command * (command[0] > 0, 1, 1), True, "TASK_FAILURE_OBSERVED"),
        (lambda command: command * (command[0] > 0, 1, 0), False, "TASK_FAILURE_OBSERVED"),
    ],
    ids=["stands", "walks forward", "was trained to", "cannot turn either"],
)
def test_walking_backwards_is_owed_only_where_a_file_says_so(evaluator, respond, has_range, verdict):
    no_range = {} if has_range else {"commands.limits": None, "commands.trained": None}
    study = envelope_of(evaluator, respond, **no_range)
    assert (study.verdict, "BACKWARDS_NOT_PROMISED" in codes(study)) == (verdict, verdict == "UNDETERMINED")
