"""The studies of a motion tracker, on the bundled dance and on public ones."""

import dataclasses
import io

import numpy as np
import pytest
from scipy.special import expit

import gkjax
from gkjax import InvalidInput, Unsupported, example
from gkjax.contract import load_contract
from gkjax.envs.legged.judge import judge_trial
from gkjax.envs.legged.terminations import Posture
from gkjax.envs.legged.tracking import Following
from gkjax.envs.trial import Trial
from gkjax.policy import Policy
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.recording import record
from gkjax.sim.engines import ENGINES, EngineOptions
from gkjax.studies.fragility import fit_limits, pushed_trial
from gkjax.studies.motion import NO_COMMAND
from tests.motion.plain_tracker import PlainTracker, table_of_csv
from tests.release import toys
from tests.support import BIPED, Alone, codes, edited, open_evaluator

DANCE = (example.DANCE_POLICY, example.DANCE_CONTRACT, example.SCENE)
TABLE = table_of_csv(example.DANCE_CLIP, 30)
slow = pytest.mark.slow


def dance(seconds=9.0, **fields):
    return Trial(**{"seconds": seconds, "schedule": NO_COMMAND, "noiseless": "seed" not in fields, **fields})


def with_rows(rows, tmp_path):
    return dataclasses.replace(TABLE, rows=rows).write_csv(tmp_path / "clip.csv")


@pytest.fixture(scope="module")
def dancer():
    return open_evaluator(*DANCE)


@slow
def test_a_trial_is_a_plain_loops(dancer):
    plain = PlainTracker(example.DANCE_POLICY, load_contract(example.DANCE_CONTRACT), example.SCENE, TABLE, "torso")
    obs, errors, _ = plain.run(9, yaw=2.0)
    turned = dataclasses.replace(
        dancer.env.setup, start=dancer.env.setup.start.model_copy(update={"yaw_deg": np.degrees(2.0)})
    )
    outcome, trajectory = record(Evaluator.of_setup(turned, dancer.choice), dance(changes={"drive": "python_pd"}))
    np.testing.assert_allclose(trajectory.obs[:50], obs[:50], atol=2e-3)
    np.testing.assert_allclose(trajectory.obs[:, :24], obs[:, :24], atol=2e-3)
    assert Following.within(outcome.observed).mean.joint == pytest.approx(errors.mean(), rel=0.02)


@slow
def test_future_frames_the_phase_and_the_anchors_position(dancer, tmp_path):
    terms = "  motion_joint_pos: {ahead: [0, 15]}\n  motion_phase:\n  motion_anchor_pos_b: {ahead: 50}\n"
    contract = load_contract(
        edited(example.DANCE_CONTRACT, tmp_path, ("  motion_command: {scale: 1}\n", terms)),
        changes={"motion.file": str(example.DANCE_CLIP), "motion.anchor": "left_foot"},
    )
    idle = Policy(lambda _, carry, obs: (carry, 0 * obs[:12]), (), (), contract.obs_width, 12)
    setup = dataclasses.replace(dancer.env.setup, policy=idle, contract=contract)
    _, trajectory = record(Evaluator.of_setup(setup, dancer.choice), dance(0.1, frame=105))
    plain = PlainTracker(example.DANCE_POLICY, contract, example.SCENE, TABLE, "left_foot")
    now, _ = plain.reference(3.5)
    foot = plain.ghost.body("left_foot").xpos.copy()
    later, _ = plain.reference(3.8)
    plain.reference(4.5)
    expected = [*now, *later, 105 / 270, *(plain.ghost.body("left_foot").xpos - foot)]
    np.testing.assert_allclose(trajectory.obs[0, :28], expected, atol=2e-3)


@slow
def test_the_bow_is_no_fall_although_it_would_be_a_walkers(dancer):
    outcome, trajectory = record(dancer, dance())
    assert Posture(trajectory.qpos[:, 3:7], trajectory.qpos[:, 2], 0.563).fallen.any()
    assert judge_trial(outcome, None).passed


def test_what_counts_as_a_fall():
    upright, lying = np.array([1.0, 0, 0, 0]), np.array([0.707, 0, 0.707, 0])
    standing, crouching, down = Posture(upright, 0.8, 0.8), Posture(upright, 0.4, 0.8), Posture(lying, 0.1, 0.8)
    jumping = Posture(upright, 1.2, 0.8)
    assert down.fallen_from(standing) and down.fallen_from(crouching) and crouching.fallen_from(standing)
    assert not any(own.fallen_from(clip) for own, clip in ((down, down), (crouching, crouching), (standing, jumping)))


@slow
def test_a_robot_that_only_stands_does_not_pass():
    stiff = {"kp": 400, "kd": 8}
    result = gkjax.run(*DANCE, zero_action=True, set=stiff, seconds=2, seeds=2, engine="native")
    assert result.summary["falls"] == 0 and "ignores the clip" in result.summary["failure_kinds"]
    assert result.exit_code == 5 and "CLIP_NOT_FOLLOWED" in codes(result)


@slow
def test_run_plays_the_whole_clip_and_replay_shows_it_beside_the_robot(tmp_path):
    result = gkjax.run(*DANCE, seeds=8, set={"velocity_limit": 2}, out=tmp_path / "run")
    motion = result.summary["motion"]
    assert (result.exit_code, motion["completed"], {row["seconds"] for row in result.trials}) == (0, 1, {9})
    assert motion["joint_error_rad"] < 0.05 and motion["drift_m"] < 0.2
    assert {"CLIP_PLAYED", "JOINT_TOO_FAST"} <= codes(result)
    assert np.ptp([row["start_yaw_deg"] for row in result.trials]) > 180

    shown = gkjax.replay(tmp_path / "run", 3, video="none", out=tmp_path / "shown")
    with np.load(io.BytesIO(shown.files["trajectory.npz"])) as arrays:
        assert shown.summary["reproduced"]
        assert np.abs(arrays["qpos"] - arrays["reference_qpos"])[:, :7].max() < 0.2


@slow
def test_a_trial_starts_at_any_frame_and_ends_with_the_clip():
    result = gkjax.run(*DANCE, start={"frame": 135, "yaw_deg": 90}, seconds=20, seeds=2, engine="native")
    assert result.exit_code == 0 and "no trial lasts the 20 s" in str(result.findings)
    assert {(row["clip_from_s"], row["clip_to_s"], row["start_yaw_deg"]) for row in result.trials} == {(4.5, 9, 90)}
    with pytest.raises(InvalidInput, match="ends at frame 270"):
        gkjax.run(*DANCE, start={"frame": 270})


@slow
def test_simd_tracks_as_native_does(dancer):
    trials = [dance(seed=seed, frame=frame) for seed, frame in enumerate((None, 60, 130))]
    for ours, exact in zip(Alone(dancer, "simd").run(trials), dancer.run(trials, "")):
        errors = [Following.within(own.observed).mean for own in (ours, exact)]
        np.testing.assert_allclose(*errors, rtol=0.03)


@pytest.mark.long
def test_mjx_tracks_as_native_does(dancer):
    trials = [dance(3.0, seed=seed, frame=frame) for seed, frame in enumerate((None, 120))]
    for ours, exact in zip(Alone(dancer, "mjx", chunk=8).run(trials), dancer.run(trials, "")):
        errors = [Following.within(own.observed).mean.joint for own in (ours, exact)]
        np.testing.assert_allclose(*errors, rtol=0.05)


@slow
def test_an_engine_with_only_the_soles_contacts_is_told_of_a_clip_that_kneels(dancer, tmp_path):
    kneeling = np.tile([0, 0, 0.352, 0, 0, 0, 1, *[0, 0, 0, 1.65, 0.6, 0] * 2], (30, 1))
    env = open_evaluator(*DANCE, changes={"motion.file": str(with_rows(kneeling, tmp_path))}).env

    def colliding(own):
        model = own.make_engine(ENGINES["mjx"], own.shape(dance()), EngineOptions(1, 8)).plant
        return {model.model.body(body).name for body in model.model.geom_bodyid[model.contact_geoms[0]]}

    assert colliding(dancer.env) == {"left_foot", "right_foot"}
    assert {"left_shin", "right_shin"} <= colliding(env)


@slow
def test_check_says_where_a_clip_asks_too_much(tmp_path):
    assert {check["status"] for check in gkjax.check(*DANCE).summary["checks"]} == {"pass"}
    rows = TABLE.rows.copy()
    rows[240, 7] = 0.9
    result = gkjax.check(*DANCE, motion=with_rows(rows, tmp_path))
    (message,) = [finding.message for finding in result.findings if finding.code == "CLIP_ASKS_TOO_MUCH"]
    assert "range of left_hip_yaw_joint at 8.0 s (0.9 rad, limit 0.7)" in message
    assert "speed of left_hip_yaw_joint at 8.0 s" in message and result.exit_code == 0


@pytest.mark.parametrize(
    ("command", "keys", "error"),
    [
        (gkjax.envelope, {}, Unsupported),
        (gkjax.task, {"task": "tour"}, Unsupported),
        (gkjax.run, {"command": (0.5, 0, 0)}, InvalidInput),
    ],
)
def test_commands_about_velocity_say_so_in_a_line(command, keys, error):
    with pytest.raises(error, match="tracks a clip and takes no velocity command"):
        command(*DANCE, **keys)


def test_a_walker_has_no_fragility_map():
    with pytest.raises(Unsupported, match="use gkjax margins"):
        gkjax.fragility(*BIPED)


def test_the_fit_finds_known_limits():
    rng = np.random.default_rng(0)
    limits = np.log([60, 100, 180])
    groups = rng.integers(3, size=900)
    forces = np.exp(rng.uniform(3.5, 5.7, 900))
    fell = rng.uniform(size=900) < expit(6 * (np.log(forces) - limits[groups]))
    found, errors = fit_limits(groups, forces, fell, 3, usual=90)
    assert (np.abs(found - limits) < 3 * errors).all() and errors.max() < 0.06


@slow
def test_the_fragility_map_finds_a_weak_second_that_native_trials_bear_out(dancer, tmp_path):
    result = gkjax.fragility(*DANCE, seeds=16, out=tmp_path)
    moments = result.summary["moments"]
    assert result.exit_code == 0 and "is weakest at" in result.headline
    assert sorted(moment["start_s"] for moment in moments) == list(range(8))
    falls = []
    for moment in (moments[0], moments[-1]):
        span = (moment["start_s"], moment["end_s"])
        trials = [pushed_trial(dancer.env.reference, span, result.summary["push_n"], 10**9 + own) for own in range(96)]
        falls.append(sum(outcome.fell for outcome in dancer.run(trials, "")))
    assert falls[0] > falls[1] + 10


@slow
def test_a_tracker_that_falls_by_itself_gets_no_map():
    result = gkjax.fragility(*DANCE, set={"action.scale": -0.5})
    assert (result.exit_code, result.summary["moments"]) == (5, []) and "FALLS_UNPUSHED" in codes(result)


@pytest.mark.long
def test_grid_margins_and_doctor_take_a_tracker(tmp_path):
    cells = gkjax.grid(*DANCE, axes={"action_latency_ms": [200, 0]}, seeds=4, out=tmp_path / "grid").summary["cells"]
    assert [cell["motion"]["completed"] for cell in cells] == [0, 1]
    result = gkjax.margins(*DANCE, axes=["action_latency_ms", "imu_tilt_deg"], seeds=8, out=tmp_path / "margins")
    assert "stretches of 4 s from all along dance.csv" in result.headline
    assert all(margin["outer"] for margin in result.summary["margins"])  # a tilted IMU reaches the anchor's term
    assert gkjax.doctor(*DANCE, seeds=8, out=tmp_path / "doctor").exit_code == 0


@pytest.mark.long
def test_a_battery_takes_a_tracker(tmp_path):
    files = dict(zip(("policy", "contract", "scene"), map(str, DANCE)))
    sections = {
        "performance": {},
        "safety": {"limits": {"torque": 41}, "n_episodes": 4},
        "regression": {"baseline": files["policy"], "n_pairs": 8},
        "adversarial": {"budgets": {"gravity": 0.01, "push": 2}, "timesteps": 2000, "n_episodes": 8, "curve": False},
    }
    battery = toys.battery(tmp_path, files, **sections)
    assert gkjax.gate(battery, out=tmp_path / "gate").exit_code == 0
    assert gkjax.replay(tmp_path / "gate", 0, video="none", out=tmp_path / "shown").summary["reproduced"]
    assert gkjax.gate(battery, only="performance", motion_fps=120).exit_code == 1
    strong = gkjax.attack(battery, adversarial={"budgets": {"push": 80}, "train": False})
    assert strong.summary["success_rate"]["clean"] == 1 and strong.exit_code == 1
    worse = gkjax.compare(battery, lambda obs: np.zeros(12), baseline=example.DANCE_POLICY)
    assert worse.exit_code == 1
    with pytest.raises(InvalidInput, match="tracks a clip and takes no commands"):
        gkjax.gate(toys.battery(tmp_path, files | {"task": "tour"}, performance={}))


G1 = "g1_unitree_mujoco/scene_29dof.xml"
DANCE_102 = "field/rl_sar/g1/whole_body_tracking/dance_102"
HOLOSOMA = "field/holosoma/fastsac_g1_29dof_dancing.onnx"


@pytest.mark.long
@pytest.mark.parametrize(
    ("files", "clip", "seconds", "joint_error"),
    [
        (("field/mjlab_dance/policy.onnx", "field/mjlab_dance/deploy.yaml", G1), "dance1_subject2.csv", 30, 0.090),
        ((f"{DANCE_102}/policy.pt", f"{DANCE_102}/config.yaml", G1), None, 30, 0.066),
        (("field/spinkick/spinkick_safe.onnx", "field/spinkick/spinkick_safe.onnx", G1), None, None, 0.133),
        ((HOLOSOMA, HOLOSOMA, "field/holosoma/scenes/scene_g1_29dof_wbt_plane.xml"), None, 29, 0.102),
    ],
)
def test_public_trackers_run_as_shipped(data, files, clip, seconds, joint_error):
    files = [data / name for name in files]
    keys = {"motion": files[0].with_name(clip), "motion_fps": 30} if clip else {}
    result = gkjax.run(*files, seconds=seconds, seeds=2, engine="native", **keys)
    assert result.exit_code == 0 and "NOT_APPLIED" not in codes(result)
    assert result.summary["motion"]["joint_error_rad"] == pytest.approx(joint_error, rel=0.05)
