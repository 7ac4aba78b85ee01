"""The native engine and the legged task, against a separate plain harness."""

import dataclasses

import numpy as np
import pytest

from gkjax import example
from gkjax.envs.trial import Push
from gkjax.rollout.evaluator import EngineChoice, Evaluator
from gkjax.rollout.recording import record
from gkjax.sim.engines import EngineOptions
from tests.simulation import plain_harness
from tests.support import BIPED, bits, edited, open_evaluator, walk

SECONDS, CLOSE_M = 1.0, 2e-5


def assert_same_end(evaluator, trial, qpos):
    (outcome,) = evaluator.run([trial], "")
    np.testing.assert_allclose(outcome.displacement, qpos[:2], atol=CLOSE_M)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("drive", "changes", "params", "plain"),
    [
        ("native_implicit", {}, {}, {}),
        ("python_pd", {}, {}, {}),
        ("standin_implicit", {}, {}, {}),
        ("explicit_zoh", {"sim_dt": 0.005}, {"timestep_ms": 2}, {"timestep": 0.005 / 3, "hold": 3}),
        ("native_implicit", {}, {"action_latency_ms": 25}, {"latency_steps": 5}),
    ],
)
def test_each_drive_moves_as_its_definition(evaluator, drive, changes, params, plain):
    trial = walk(SECONDS, changes={"drive": drive, **changes}, params=params)
    assert_same_end(evaluator, trial, plain_harness.walk(drive, SECONDS, **plain))


def test_the_drives_differ_by_more_than_that_tolerance():
    ends = [plain_harness.walk(drive, SECONDS)[:2] for drive in ("native_implicit", "python_pd", "standin_implicit")]
    assert min(np.abs(ends[i] - ends[i - 1]).max() for i in range(3)) > 5 * CLOSE_M


@pytest.mark.slow
@pytest.mark.parametrize("integrator", ["implicitfast", "implicit", "RK4"])
def test_python_pd_stays_explicit_under_any_integrator(tmp_path, integrator):
    scene = edited(example.SCENE, tmp_path, ("<option ", f'<option integrator="{integrator}" '))
    qpos = plain_harness.walk("python_pd", SECONDS, scene=scene)
    assert_same_end(open_evaluator(*BIPED[:2], scene), walk(SECONDS, changes={"drive": "python_pd"}), qpos)


def test_model_edits_move_as_the_same_edits_in_mujoco(evaluator):
    def edit(model):
        model.body_mass[1] += 3
        model.body_ipos[1, 0] += 0.02
        model.dof_armature[6:] = 0.03
        model.geom_friction[:, 0] = 0.4

    params = {"payload_kg": 3, "com_x_m": 0.02, "dof_armature": 0.03, "friction": 0.4}
    assert_same_end(evaluator, walk(SECONDS, params=params), plain_harness.walk("native_implicit", SECONDS, edit=edit))


def test_pushes_and_kicks_act_when_and_where_they_are_asked(evaluator):
    def each_step(step, data):
        data.xfrc_applied[4, 1] = 30 * (10 <= step < 15)
        data.qvel[0] += 0.2 * (step == 25)

    pushes = (Push(at=0.2, force=(0, 30, 0), body="left_thigh", world=True), Push(at=0.5, kick=(0.2, 0, 0), world=True))
    assert_same_end(
        evaluator, walk(SECONDS, pushes=pushes), plain_harness.walk("native_implicit", 1, each_step=each_step)
    )


def test_a_push_follows_the_heading(evaluator):
    _, path = record(evaluator, walk(0.2, (0, 0, 0), seed=3, pushes=(Push(at=0, kick=(1, 0, 0)),)))
    yaw = 2 * np.arctan2(path.qpos[0, 6], path.qpos[0, 3])
    assert abs(yaw) > 0.5
    np.testing.assert_allclose(path.qvel[1, :2], (np.cos(yaw), np.sin(yaw)), atol=0.2)


@pytest.mark.slow
def test_sensor_latency_of_a_whole_step_is_a_delay_in_the_contract(evaluator):
    sensed = ("base_ang_vel", "projected_gravity", "joint_pos_rel", "joint_vel_rel")
    delayed = walk(SECONDS, changes={f"terms.{term}.delay_steps": 1 for term in sensed})
    late, delayed, half = evaluator.run(
        [walk(1, params={"sensor_latency_ms": 20}), delayed, walk(1, params={"sensor_latency_ms": 10})], ""
    )
    np.testing.assert_allclose(late.displacement, delayed.displacement, atol=CLOSE_M)
    assert np.abs(half.displacement - late.displacement).max() > 10 * CLOSE_M


def test_held_joints_and_schedules_are_per_trial(evaluator):
    schedule = ((0, 0, 0, 0), (1, 0.4, 0, 0), (3, 0, 0, -0.5))
    held, scheduled = evaluator.run([walk(held=("left_hip_yaw_joint",)), walk(5, schedule=schedule)], "")
    assert np.ptp(held.target_range[:, 0]) == 0 < np.ptp(held.target_range[:, 1])
    achieved = [segment.velocity for segment in scheduled.segments]
    np.testing.assert_allclose(achieved, np.array(schedule)[:, 1:], atol=0.1)


@pytest.mark.slow
def test_recurrent_state_is_carried_and_starts_at_zero_in_every_trial(evaluator):
    def count(params, carry, obs):
        return (carry[0] + 0.01,), carry[0]

    policy = dataclasses.replace(evaluator.env.setup.policy, apply=count, params=(), carry=(np.zeros(12, np.float32),))
    counting = Evaluator.of_setup(
        dataclasses.replace(evaluator.env.setup, policy=policy), EngineChoice("native", EngineOptions(1))
    )
    for _ in range(2):
        np.testing.assert_allclose(record(counting, walk(0.1))[1].action[:, 0], np.arange(5) / 100, atol=1e-7)


@pytest.mark.slow
def test_a_result_depends_on_neither_threads_nor_company(evaluator):
    trials = [walk(0.6, seed=seed, params={"sensor_noise": 1, "payload_kg": seed % 3}) for seed in range(150)]
    crowd = evaluator.run([*trials, walk(0.3)], "")
    alone = open_evaluator(*BIPED, threads=1).run([trials[149], trials[7]], "")
    assert [bits(outcome) for outcome in alone] == [bits(crowd[149]), bits(crowd[7])]
    assert len({bits(outcome) for outcome in crowd}) == len(crowd)


def test_a_fork_changes_no_bit_and_saves_the_work_before_it():
    evaluator = open_evaluator(*BIPED)
    trials = [walk(pushes=(Push(at=1.5, force=(0, force, 0)),)) for force in (10, 40, 400)]
    forked = evaluator.run(trials, "", fork_s=1.5)
    assert evaluator.simulated_s == pytest.approx(1.5 + sum(outcome.seconds - 1.5 for outcome in forked))
    assert list(map(bits, forked)) == list(map(bits, evaluator.run(trials, "")))


def test_a_diverged_trial_is_no_fall_and_stops_no_other(evaluator, capfd):
    blown = walk(1, pushes=(Push(at=0.5, force=(9e8, 0, 0)),))
    before, diverged, after = evaluator.run([walk(1), blown, walk(1)], "")
    assert (diverged.status, diverged.seconds, after.status) == ("diverged", 0.5, "upright")
    assert bits(before) == bits(after) == bits(evaluator.run([walk(1)], "")[0])
    assert capfd.readouterr() == ("", "")


def test_a_fall_is_called_at_the_stated_height_or_tilt(evaluator):
    outcome, path = record(evaluator, walk(5, changes={"kp": 1}))
    assert outcome.fell and len(path.time) == round(outcome.seconds / 0.02)
    assert path.qpos[-1, 2] == pytest.approx(0.6 * evaluator.env.robot.standing_height, abs=0.04)
