"""MJX against the native engine, on the bundled robot."""

import dataclasses

import numpy as np
import pytest

import gkjax
from gkjax.core.progress import Progress
from gkjax.envs.legged.axes import AXES
from gkjax.envs.trial import Push
from gkjax.rollout.runner import BatchRunner
from gkjax.sim.plant import EngineOptions
from tests.support import BIPED, MJX, bits, codes, open_evaluator, walk

pytestmark = pytest.mark.xdist_group("mjx")  # on one worker, so that each program compiles once

VALUES = {
    "friction": 0.2,
    "contact_softness": 0.05,
    "mass_scale": 1.4,
    "payload_kg": 6,
    "com_x_m": 0.04,
    "com_y_m": 0.04,
    "com_z_m": 0.2,
    "armature": 0.06,
    "armature_scale": 5,
    "joint_damping": 1.5,
    "joint_friction": 1.5,
    "kp_scale": 0.7,
    "kd_scale": 2.5,
    "motor_strength": 0.7,
    "action_latency_ms": 15,
    "sensor_latency_ms": 25,
    "drop_rate": 0.3,
    "sensor_noise": 1.5,
    "gyro_bias": 0.5,
    "imu_tilt_deg": 4,
    "encoder_offset": 0.06,
    "slope_deg": 5,
    "push_n": 40,
    "kick_mps": 0.3,
    "timestep_ms": 1,
}


@pytest.fixture(scope="module")
def mjx(evaluator):
    """MJX alone, with no probe and no native replay to hide behind."""
    return BatchRunner(evaluator.subject, "mjx", EngineOptions(2, MJX["chunk"]), Progress())


def gap(these, those):
    """The median distance between the end points of paired trials."""
    return float(np.median([np.linalg.norm(a.displacement - b.displacement) for a, b in zip(these, those)]))


@pytest.mark.parametrize("axis", [*AXES, "body_mass.left_foot"])
def test_every_axis_changes_the_motion_and_the_engines_agree_on_how(evaluator, mjx, axis):
    plain, trials = ([walk(0.8, seed=s, params=p) for s in range(8)] for p in ({}, {axis: VALUES.get(axis, 1.5)}))
    native = evaluator.run(trials, "")
    effect, disagreement = gap(native, evaluator.run(plain, "")), gap(native, mjx.run(trials, ""))
    assert effect > 1e-3
    assert disagreement < effect / 3


@pytest.mark.parametrize(
    "changes",
    [{}, {"drive": "python_pd"}, {"drive": "standin_implicit"}, {"drive": "explicit_zoh", "sim_dt": 0.01, "kd": 0.5}],
    ids=lambda changes: changes.get("drive", "native_implicit"),
)
def test_every_drive_agrees(evaluator, mjx, changes):
    trials = [walk(0.6, seed=seed, changes=changes) for seed in range(4)]
    native, lowered = evaluator.run(trials, ""), mjx.run(trials, "")
    assert gap(native, lowered) < 3e-3
    np.testing.assert_allclose(native[0].peak_torque, lowered[0].peak_torque, atol=1)


def test_a_result_depends_on_neither_threads_nor_company(mjx):
    trials = [walk(0.4, seed=seed) for seed in range(20)]
    crowd = mjx.run(trials, "")
    mjx.machine(mjx.shape(trials[0])).engine.workers = 1
    assert [bits(outcome) for outcome in mjx.run([trials[19], trials[2]], "")] == [bits(crowd[19]), bits(crowd[2])]
    assert len(set(map(bits, crowd))) == len(crowd)


def test_a_diverged_trial_stops_no_other(mjx):
    blown = walk(0.4, pushes=(Push(at=0.2, force=(9e8, 0, 0)),))
    diverged, other = mjx.run([blown, walk(0.4)], "")
    assert (diverged.status, bits(other)) == ("diverged", bits(mjx.run([walk(0.4)], "")[0]))


def test_a_fork_changes_no_bit(mjx):
    trials = [walk(0.6, pushes=(Push(at=0.3, force=(0, force, 0)),)) for force in (10, 40)]
    assert list(map(bits, mjx.run(trials, "", fork_s=0.3))) == list(map(bits, mjx.run(trials, "")))


def test_run_end_to_end():
    result = gkjax.run(*BIPED, seeds=8, seconds=3, **MJX)
    assert (result.exit_code, result.manifest["engine"], result.summary["falls"]) == (0, "mjx", 0)
    assert result.summary["tracking"]["vx"]["achieved"] == pytest.approx(0.5, rel=0.25)
    assert result.manifest["lowering"][0]["agrees"] and "SCENE_LOWERED" in codes(result)
    assert {row["engine"] for row in result.trials} == {"mjx"}


def test_falls_on_mjx_are_confirmed_natively():
    result = gkjax.grid(*BIPED, axes={"friction": [0.02, 1]}, seeds=4, seconds=2, **MJX)
    assert [(row["status"], row["engine"]) for row in result.trials] == [("fell", "native")] * 4 + [
        ("upright", "mjx")
    ] * 4
    assert result.manifest["replayed_natively"] == 4


def test_a_fall_that_only_mjx_saw_is_overturned_and_reported(monkeypatch):
    evaluator, run = open_evaluator(*BIPED, **MJX), BatchRunner.run

    def with_a_false_fall(self, trials, label, **keys):
        outcomes = run(self, trials, label, **keys)
        return [
            dataclasses.replace(o, status="fell") if (o.engine, o.trial.seed) == ("mjx", 99) else o for o in outcomes
        ]

    monkeypatch.setattr(BatchRunner, "run", with_a_false_fall)
    outcomes = evaluator.run([walk(0.4, seed=seed) for seed in (98, 99)], "")
    assert [(outcome.status, outcome.engine) for outcome in outcomes] == [("upright", "mjx"), ("upright", "native")]
    assert "ENGINES_DISAGREE" in {finding.code for finding in evaluator.findings()}


def test_the_envelope_is_found_on_mjx_and_confirmed_natively():
    result = gkjax.envelope(*BIPED, resolution=1, probes=False, **MJX)
    assert (result.exit_code, result.manifest["engine"]) == (0, "mjx")
    assert [result.summary["dead_zone"][axis] for axis in ("vx", "vy")] == [[-0.09, 0.09]] * 2
    assert {row["engine"] for row in result.trials if abs(row["command_vy"]) in (0.09, 0.1)} == {"native"}


def test_the_memory_estimate_covers_what_xla_plans(mjx):
    mjx.run([trial := walk(0.1)], "")
    engine = mjx.machine(mjx.shape(trial)).engine
    plan = engine.step._compiled.memory_analysis()
    planned = plan.temp_size_in_bytes + plan.argument_size_in_bytes + plan.output_size_in_bytes
    assert planned < engine.lane_bytes * MJX["chunk"] < 20 * planned
