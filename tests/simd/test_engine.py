"""Whole trials on the SIMD engine against the native one, and what keeps a wrong kernel from deciding a result."""

import math
from pathlib import Path

import numpy as np
import pytest

import gkjax
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.envs.trial import Push
from gkjax.sim.engines.simd import SimdSimulations, kernel, smooth
from tests.simulation.test_mjx import VALUES, gap
from tests.support import BIPED, ON_A_FLOOR, Alone, bits, codes, edited, open_evaluator, walk

pytestmark = pytest.mark.slow
CONTRACTS = Path(__file__).parents[2] / "conf/contracts"


@pytest.fixture(scope="module")
def simd(evaluator):
    return Alone(evaluator, "simd")


@pytest.fixture
def native_steps(monkeypatch):
    """How many control steps of single simulations the SIMD engine hands to C MuJoCo."""
    counts = []
    step_natively = SimdSimulations._step_natively

    def counting(self, mask):
        counts.append(int(mask.sum()))
        step_natively(self, mask)

    monkeypatch.setattr(SimdSimulations, "_step_natively", counting)
    return counts


@pytest.mark.parametrize("axis", [*ON_A_FLOOR, "body_mass.left_foot"])
def test_every_axis_may_differ_from_lane_to_lane(evaluator, simd, axis):
    value = VALUES.get(axis, 1.5)
    trials = [walk(0.8, seed=seed, params={axis: value * (1, 0.8)[seed % 2]}) for seed in range(8)]
    native = evaluator.run(trials, "")
    effect = gap(native, evaluator.run([trial.but(params={}) for trial in trials], ""))
    ours = simd.run(trials)
    assert max(gap(native[first::2], ours[first::2]) for first in (0, 1)) < effect / 10


@pytest.mark.parametrize(
    "changes",
    [{}, {"drive": "python_pd"}, {"drive": "standin_implicit"}, {"drive": "explicit_zoh", "sim_dt": 0.01, "kd": 0.5}],
    ids=lambda changes: changes.get("drive", "native_implicit"),
)
def test_every_drive_agrees(evaluator, simd, changes):
    trials = [walk(0.6, seed=seed, changes=changes) for seed in range(4)]
    native = evaluator.run(trials, "")
    ours = simd.run(trials)
    assert gap(native, ours) < 1e-4
    np.testing.assert_allclose(native[0].peak_torque, ours[0].peak_torque, atol=0.1)


def test_a_trial_does_not_depend_on_its_neighbours_the_threads_or_the_chunk(evaluator, simd):
    trials = [walk(1.0, seed=seed, pushes=(Push(at=0.1, force=(0, 6.0 * seed, 0)),)) for seed in range(70)]
    crowd = simd.run(trials)
    assert 5 < sum(outcome.fell for outcome in crowd) < 65  # so lanes finish early, and the others move between blocks
    for few in (Alone(evaluator, "simd", threads=1), Alone(evaluator, "simd", chunk=3)):
        assert list(map(bits, few.run(trials[::-11]))) == list(map(bits, crowd[::-11]))


def test_a_lane_that_turns_to_nan_harms_no_other(simd):
    calm = [walk(0.4, seed=seed) for seed in range(3)]
    blown = walk(0.4, pushes=(Push(at=0.2, force=(9e8, 0, 0)),))
    diverged, *others = simd.run([blown, *calm])
    assert diverged.status == "diverged" and list(map(bits, others)) == list(map(bits, simd.run(calm)))


def test_nan_in_the_state_stays_in_its_lane(simd, monkeypatch):
    trials = [walk(0.4, seed=seed) for seed in range(4)]
    clean = simd.run(trials)
    place = SimdSimulations.place

    def poisoned(self, state, mask):
        qvel = np.array(state.qvel)
        qvel[0] = np.nan
        place(self, state._replace(qvel=qvel), mask)

    monkeypatch.setattr(SimdSimulations, "place", poisoned)
    monkeypatch.setattr(simd.engine(trials[0]), "workers", 1)
    first, *others = simd.run(trials)
    assert first.status == "diverged" and list(map(bits, others)) == list(map(bits, clean[1:]))


def test_a_fork_changes_no_bit(simd):
    trials = [walk(0.6, pushes=(Push(at=0.3, force=(0, force, 0)),)) for force in (10, 40)]
    assert list(map(bits, simd.run(trials, fork_s=0.3))) == list(map(bits, simd.run(trials)))


def test_auto_picks_it_and_a_row_replays_exactly(tmp_path):
    result = gkjax.run(*BIPED, seeds=8, seconds=2, out=tmp_path / "run")
    assert result.manifest["engine"] == "simd" and {row["engine"] for row in result.trials} == {"simd"}
    assert result.manifest["lowering"][0]["agrees"] and result.manifest["engine_comparisons"][0]["holds"]
    again = gkjax.replay(tmp_path / "run", 5, video="none")
    assert again.summary["reproduced"]
    assert again.manifest["engine"] == "simd"


def test_confirm_all_gives_every_fall_natively_and_such_a_row_replays_exactly(tmp_path):
    keys = {"axes": {"friction": [0.02, 1]}, "seeds": 3, "seconds": 2, "confirm": "all", "out": tmp_path / "grid"}
    rows = gkjax.grid(*BIPED, **keys).trials
    assert [(row["status"], row["engine"]) for row in rows] == [("fell", "native")] * 3 + [("upright", "simd")] * 3
    assert gkjax.replay(tmp_path / "grid", 1, video="none").summary["reproduced"]


def test_a_scene_that_it_cannot_take_runs_natively_with_the_reason(tmp_path):
    addition = '<equality><joint joint1="left_knee_joint" joint2="right_knee_joint" active="false"/></equality>'
    reason = "equality"
    files = (*BIPED[:2], edited(BIPED[2], tmp_path, ("</mujoco>", f"{addition}</mujoco>")))
    result = gkjax.run(*files, seeds=2, seconds=2)
    (finding,) = (finding for finding in result.findings if finding.code == "ENGINE_FALLBACK")
    assert reason in finding.message and result.manifest["engine"] == "native"
    with pytest.raises(Unsupported, match=f"{reason}.*use engine=native"):
        gkjax.run(*files, seeds=2, seconds=2, engine="simd")


def test_a_broken_kernel_is_caught(tmp_path, monkeypatch):
    passive = smooth.passive
    monkeypatch.setattr(smooth, "passive", lambda model, qpos, qvel: passive(model, qpos, qvel) - qvel * 2.0)
    monkeypatch.setattr(kernel, "_LOADED", {})
    monkeypatch.setattr("gkjax.core.caching.cache_dir", lambda: tmp_path)
    result = gkjax.run(*BIPED, seeds=4, seconds=2)
    assert "LOWERING_MISMATCH" in codes(result) and {row["engine"] for row in result.trials} == {"native"}


def test_machine_code_is_kept_and_avx2_can_be_asked_for(evaluator, monkeypatch):
    if "+avx2" not in kernel.target().features:
        pytest.skip("this CPU has no AVX2")
    trials = [walk(0.4)]
    monkeypatch.setenv("GKJAX_SIMD", "avx2")
    first = Alone(evaluator, "simd").run(trials)
    assert kernel.target().width == 8 and gap(first, evaluator.run(trials, "")) < 1e-4
    monkeypatch.setattr(kernel, "_LOADED", {})
    monkeypatch.setattr(kernel, "_compile", None)
    assert bits(Alone(evaluator, "simd").run(trials)[0]) == bits(first[0])
    monkeypatch.setenv("GKJAX_SIMD", "sse9")
    with pytest.raises(InvalidInput, match="GKJAX_SIMD"):
        kernel.target()


def test_vectors_of_four_as_on_arm_give_the_same_walk(evaluator, monkeypatch):
    monkeypatch.setattr(kernel, "target", lambda host=kernel.target(): host._replace(width=4))  # noqa: B008
    trials = [walk(0.4, seed=seed) for seed in range(5)]
    assert gap(Alone(evaluator, "simd").run(trials), evaluator.run(trials, "")) < 1e-4


def test_legs_that_cross_collide_as_they_do_natively(g1, native_steps):
    crossed = {"default_pose.left_hip_roll_joint": -0.35, "default_pose.right_hip_roll_joint": 0.35}
    evaluator = open_evaluator(*g1)
    trials = [walk(0.4, seed=seed, changes=crossed, zero_action=True) for seed in range(4)]
    assert gap(Alone(evaluator, "simd").run(trials), evaluator.run(trials, "")) < 1e-3
    assert sum(native_steps) > 0


GO2 = "go2_unitree_mujoco/scene.xml"
G1 = "g1_unitree_mujoco/scene_29dof.xml"
PUBLIC = {
    "g1": ("g1_rl_lab/policy.onnx", "g1_rl_lab/deploy.yaml", G1),
    "go2": ("go2_rl_lab/policy.onnx", "go2_rl_lab/deploy.yaml", GO2),
    "h1": ("h1_rl_gym/motion.pt", "h1_rl_gym/h1.yaml", "h1_rl_gym/scene.xml"),
    "playground_go1": ("playground/go1_policy.onnx", CONTRACTS / "playground_go1.yaml", "playground/go1_scene.xml"),
    "tron1": ("field/tron1/policy.onnx", "field/tron1/params.yaml", "field/tron1/robot.xml"),
}


@pytest.mark.long
@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_policy_walks_as_far_as_natively(data, native_steps, name):
    evaluator = open_evaluator(*(data / file for file in PUBLIC[name]))
    trials = [walk(5.0).but(nudge=nudge) for nudge in range(8)]  # rounding alone moves one walk of the Go1 by 1%
    ours = Alone(evaluator, "simd").run(trials)
    distances = [sum(outcome.distance_m for outcome in own) for own in (ours, evaluator.run(trials, ""))]
    assert math.isclose(*distances, rel_tol=0.01)
    assert sum(native_steps) < 0.05 * sum(outcome.length for outcome in ours)
