"""MJX against the native engine, on the bundled robot."""

import numpy as np
import pytest

import gkjax
from gkjax.envs.trial import Push
from tests.release import toys
from tests.support import BIPED, MJX, ON_A_FLOOR, Alone, bits, codes, walk

pytestmark = [pytest.mark.xdist_group("mjx"), pytest.mark.slow]  # on one worker, so that each program compiles once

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
    return Alone(evaluator, "mjx", chunk=MJX["chunk"])


def gap(these, those):
    """The median distance between the end points of paired trials."""
    return float(np.median([np.linalg.norm(a.displacement - b.displacement) for a, b in zip(these, those)]))


@pytest.mark.parametrize("axis", [*ON_A_FLOOR, "body_mass.left_foot"])
def test_every_axis_changes_the_motion_and_the_engines_agree_on_how(evaluator, mjx, axis):
    plain, trials = ([walk(0.8, seed=s, params=p) for s in range(8)] for p in ({}, {axis: VALUES.get(axis, 1.5)}))
    native = evaluator.run(trials, "")
    effect, disagreement = gap(native, evaluator.run(plain, "")), gap(native, mjx.run(trials))
    assert effect > 1e-3
    assert disagreement < effect / 3


@pytest.mark.parametrize(
    "changes",
    [{}, {"drive": "python_pd"}, {"drive": "standin_implicit"}, {"drive": "explicit_zoh", "sim_dt": 0.01, "kd": 0.5}],
    ids=lambda changes: changes.get("drive", "native_implicit"),
)
def test_every_drive_agrees(evaluator, mjx, changes):
    trials = [walk(0.6, seed=seed, changes=changes) for seed in range(4)]
    native, lowered = evaluator.run(trials, ""), mjx.run(trials)
    assert gap(native, lowered) < 3e-3
    np.testing.assert_allclose(native[0].peak_torque, lowered[0].peak_torque, atol=1)


def test_a_result_depends_on_neither_threads_nor_company(mjx):
    trials = [walk(0.4, seed=seed) for seed in range(20)]
    crowd = mjx.run(trials)
    mjx.engine(trials[0]).workers = 1
    assert [bits(outcome) for outcome in mjx.run([trials[19], trials[2]])] == [bits(crowd[19]), bits(crowd[2])]
    assert len(set(map(bits, crowd))) == len(crowd)


def test_a_diverged_trial_stops_no_other(mjx):
    blown = walk(0.4, pushes=(Push(at=0.2, force=(9e8, 0, 0)),))
    diverged, other = mjx.run([blown, walk(0.4)])
    assert (diverged.status, bits(other)) == ("diverged", bits(mjx.run([walk(0.4)])[0]))


def test_a_fork_changes_no_bit(mjx):
    trials = [walk(0.6, pushes=(Push(at=0.3, force=(0, force, 0)),)) for force in (10, 40)]
    assert list(map(bits, mjx.run(trials, fork_s=0.3))) == list(map(bits, mjx.run(trials)))


def test_run_end_to_end():
    result = gkjax.run(*BIPED, seeds=8, seconds=3, **MJX)
    assert (result.exit_code, result.manifest["engine"], result.summary["falls"]) == (0, "mjx", 0)
    assert result.summary["tracking"]["vx"]["achieved"] == pytest.approx(0.5, rel=0.25)
    assert result.manifest["lowering"][0]["agrees"] and "SCENE_LOWERED" in codes(result)
    assert {row["engine"] for row in result.trials} == {"mjx"}


def test_falls_on_mjx_are_audited_or_all_confirmed_natively():
    keys = {"axes": {"friction": [0.02, 1]}, "seeds": 4, "seconds": 2, **MJX}
    audited = gkjax.grid(*BIPED, **keys)
    assert [(row["status"], row["engine"]) for row in audited.trials] == [("fell", "mjx")] * 4 + [
        ("upright", "mjx")
    ] * 4
    assert audited.manifest["engine_comparisons"][0]["holds"] and audited.manifest["replayed_natively"] >= 4
    confirmed = gkjax.grid(*BIPED, **keys, confirm="all")
    assert [row["engine"] for row in confirmed.trials] == ["native"] * 4 + ["mjx"] * 4


def test_a_legged_gate_runs_on_mjx(tmp_path):
    sections = {"performance": {"p0": 0.4, "p1": 0.8}, "regression": {"baseline": str(BIPED[0]), "n_pairs": 6}}
    result = gkjax.gate(toys.battery(tmp_path, toys.BIPED, **sections), **MJX)
    assert (result.exit_code, result.manifest["engine"]) == (0, "mjx")
    assert {row["engine"] for row in result.trials} == {"mjx"} and result.manifest["engine_comparisons"][0]["holds"]
    assert "SCENE_LOWERED" in codes(result)


@pytest.mark.long
def test_the_envelope_is_found_on_mjx_and_confirmed_natively():
    result = gkjax.envelope(*BIPED, resolution=1, probes=False, **MJX)
    assert (result.exit_code, result.manifest["engine"]) == (0, "mjx")
    assert [result.summary["dead_zone"][axis] for axis in ("vx", "vy")] == [[-0.09, 0.09]] * 2
    assert {row["engine"] for row in result.trials if abs(row["command_vy"]) in (0.09, 0.1)} == {"native"}


def test_the_memory_estimate_covers_what_xla_plans(mjx):
    mjx.run([trial := walk(0.1)])
    engine = mjx.engine(trial)
    plan = engine.step.compiled.memory_analysis()
    planned = plan.temp_size_in_bytes + plan.argument_size_in_bytes + plan.output_size_in_bytes
    assert planned < engine.lane_bytes * MJX["chunk"] < 20 * planned
