"""Walks over terrain: headings, falls, being stuck, the engines, and the study of the hardest ground."""

import json

import numpy as np
import pytest

import gkjax
from gkjax import InvalidInput, example
from gkjax.envs.legged.crossing import Crossing
from gkjax.rollout.recording import record
from gkjax.sim.engines import ENGINES
from tests.support import BIPED, Alone, codes, edited, open_evaluator, walk

CLIMB = (example.CLIMB_POLICY, example.CLIMB_CONTRACT, example.SCENE)
WALL = '<geom name="wall" type="box" pos="2.1 0 0.5" size="0.1 3 0.5" conaffinity="1"/>'
pytestmark = pytest.mark.slow


def biped_among(tmp_path, geoms):
    return (*BIPED[:2], edited(example.SCENE, tmp_path, ("<worldbody>", f"<worldbody>{geoms}")))


def rough_go2(data, scene):
    folder = data / "field/go2_rl_gym"
    return folder / "go2_cts_150k.pt", folder / "go2.yaml", folder / scene


def flat_go2(data, scene):
    return data / "go2_rl_lab/policy.onnx", data / "go2_rl_lab/deploy.yaml", data / scene


def go2_at_a_wall(data, tmp_path):
    folder = data / "field/go2_rl_gym"
    world = f'<worldbody><geom type="plane" size="0 0 1"/>{WALL}</worldbody>'
    (tmp_path / "wall.xml").write_text(f'<mujoco><include file="{folder / "go2.xml"}"/>{world}</mujoco>')
    return folder / "go2_cts_150k.pt", folder / "go2.yaml", tmp_path / "wall.xml"


@pytest.mark.parametrize(("scene", "reference", "end_z"), [("stairs.xml", 4.03, 0.66), ("down.xml", 4.00, 0.31)])
def test_every_seed_takes_the_stairs_as_the_reference_does(scene, reference, end_z, data):
    evaluator = open_evaluator(*rough_go2(data, scene))
    outcomes = evaluator.run([walk(10, seed=seed) for seed in range(1, 9)], "")
    assert all(evaluator.env.succeeds(own) and Crossing.within(own.observed).met for own in outcomes)
    assert [own.progress_m for own in outcomes] == pytest.approx([reference] * 8, rel=0.06)
    assert 0.005 < max(abs(own.start_yaw) for own in outcomes) < np.radians(3)
    assert record(evaluator, walk(10))[1].qpos[-1, 2] == pytest.approx(end_z, abs=0.04)


def test_walking_down_steps_is_no_fall(data):
    result = gkjax.run(*flat_go2(data, "cases/go2_steps_down.xml"), seeds=4, engine="native")
    assert (result.exit_code, result.summary["terrain"]["met"]) == (0, 4)
    assert all(row["progress_m"] > 3.8 and abs(row["start_yaw_deg"]) < 3 for row in result.trials)


def test_a_wall_fails_a_run_and_a_gate(data, tmp_path):
    files = go2_at_a_wall(data, tmp_path)
    result = gkjax.run(*files, seeds=2, engine="native")
    assert (result.exit_code, result.summary["failure_kinds"]) == (5, {"stuck": 2})
    (message,) = [finding.message for finding in result.findings if finding.code == "STUCK"]
    assert "at x 1.6" in message or "at x 1.7" in message
    assert "the box wall, whose top is 1 m" in message
    battery = dict(zip(("policy", "contract", "scene"), map(str, files)))
    battery |= {"task": {"command": [0.5, 0, 0], "seconds": 8}, "performance": {}}
    (tmp_path / "battery.yaml").write_text(json.dumps(battery))
    assert gkjax.gate(tmp_path / "battery.yaml", engine="native").exit_code == 1


def test_a_trial_that_walks_away_has_not_met_the_terrain(tmp_path):
    result = gkjax.run(*biped_among(tmp_path, WALL), seeds=2, seconds=3, start={"yaw_deg": 180}, engine="native")
    assert result.summary["terrain"]["met"] == 0 and "never met the terrain" in result.headline
    assert {"TERRAIN_NOT_MET", "GROUND_NOT_LEVEL"} <= set(codes(result))


def test_a_trial_that_is_too_short_to_cross_is_no_pass():
    result = gkjax.run(*BIPED, seeds=2, seconds=2, params={"stairs_up_m": 0.3}, engine="native")
    assert (result.exit_code, result.summary["failed"], result.summary["terrain"]["crossed"]) == (5, 0, 0)
    assert "TERRAIN_NOT_MET" in codes(result)


def test_steering_holds_the_heading_of_a_policy_that_circles(data):
    circles = (data / "cases/biped_circles.onnx", *BIPED[1:])
    turning = []
    for start in ({}, {"steer": 2}):
        turning.append(gkjax.run(*circles, seeds=1, seconds=6, start=start, engine="native").trials[0]["wz"])
    assert abs(turning[0]) > 0.15 and abs(turning[1]) < 0.04


def test_a_scene_that_mjx_cannot_take_runs_under_auto(data, monkeypatch):
    monkeypatch.setattr("gkjax.rollout.evaluator.resolve_engine", lambda name, legged: ENGINES["mjx"])
    result = gkjax.run(*flat_go2(data, "field/go2_obstacles/scene_terrain.xml"), seeds=1, seconds=1)
    assert (result.exit_code, result.manifest["engine"]) == (0, "native") and "ENGINE_FALLBACK" in codes(result)


@pytest.mark.long
def test_mjx_takes_a_few_boxes(tmp_path):
    evaluator = open_evaluator(*biped_among(tmp_path, WALL.replace('pos="2.1 0 0.5"', 'pos="0.25 0 -0.49"')))
    trials = [walk(0.8, seed=seed) for seed in range(4)]
    pairs = zip(evaluator.run(trials, ""), Alone(evaluator, "mjx").run(trials))
    assert np.median([np.abs(ours.displacement - theirs.displacement).max() for ours, theirs in pairs]) < 5e-3


@pytest.fixture(scope="module")
def go2_engines(data):
    native = open_evaluator(*rough_go2(data, "flat.xml"))
    return native, Alone(native, "simd")


@pytest.mark.parametrize(
    "params",
    [{"stairs_up_m": 0.15}, {"stairs_down_m": 0.15}, {"ramp_deg": 20}, {"rough_m": 0.06}, {"blocks_m": 0.1}],
    ids=lambda params: next(iter(params)),
)
@pytest.mark.xdist_group("go2_terrain")
def test_a_step_of_the_simd_engine_on_terrain_is_mujocos(params, go2_engines):
    """Whole walks are chaotic, so each control step starts from the state that C MuJoCo had."""
    native, simd = go2_engines
    trial = walk(4.0, seed=1, command=(0.8, 0, 0), params=params)
    _, walked = record(native, trial)
    env = native.env
    shape = env.shape(trial)
    engine = simd.engine(trial)
    rows = np.linspace(70, len(walked.qpos) - 2, engine.lanes).astype(int)
    simulations = engine.open(env.batch(shape, [trial] * engine.lanes).overrides)
    state = simulations.state()
    everyone = np.ones(engine.lanes, bool)
    simulations.place(state._replace(qpos=walked.qpos[rows], qvel=walked.qvel[rows]), everyone)
    inputs = simulations._inputs._replace(ctrl=np.repeat(walked.target[rows, None], engine.plant.substeps, axis=1))
    before = simulations.native_steps
    errors = np.abs(simulations.step(inputs, everyone).qpos[:, -1] - walked.qpos[rows + 1]).max(axis=1)
    assert simulations.native_steps - before < 0.1 * engine.lanes
    exact_share = 0.3 if "rough_m" in params else 0.6  # near a vertex, MuJoCo gives a sole more than two contacts
    assert np.mean(errors < 1e-4) > exact_share and np.quantile(errors, 0.9) < 5e-3
    simulations.close()


def test_the_simd_engine_leaves_other_shapes_to_mujoco(tmp_path):
    log = '<geom type="cylinder" pos="0.3 0 -0.08" size="0.1 1" euler="1.5708 0 0" conaffinity="1"/>'
    native = open_evaluator(*biped_among(tmp_path, log))
    trials = [walk(1.2, seed=seed) for seed in range(6)]
    exact = np.array([own.displacement for own in native.run(trials, "")])
    level = np.array([own.progress_m for own in open_evaluator(*BIPED).run(trials, "")])
    fast = np.array([own.displacement for own in Alone(native, "simd").run(trials)])
    assert np.median(np.abs(fast - exact)) < np.median(np.abs(level - exact[:, 0])) / 5


def test_a_sweep_over_kinds_and_heights_compiles_once():
    evaluator = open_evaluator(*BIPED)
    courses = ({"stairs_up_m": 0.01}, {"stairs_up_m": 0.2}, {"rough_m": 0.02}, {"ramp_deg": -5})
    assert len({evaluator.env.shape(walk(params=params)) for params in courses}) == 1


def test_the_trained_policy_needs_its_scan():
    axes = {"scan_blind": [0, 1]}
    cells = gkjax.grid(*CLIMB, axes=axes, params={"stairs_up_m": 0.05}, seeds=16, seconds=12).summary["cells"]
    seeing, blind = (cell["terrain"]["crossed"] for cell in cells)
    assert seeing >= 14 and blind <= 4


@pytest.mark.long
def test_terrain_brackets_each_kind_and_a_replay_repeats(tmp_path):
    result = gkjax.terrain(*CLIMB, kinds=["stairs_up", "slope"], out=tmp_path / "terrain")
    walker = gkjax.terrain(*BIPED, kinds="stairs_up").summary["levels"]["stairs_up"]
    levels = result.summary["levels"]
    assert result.exit_code == 0 and [own["unit"] for own in levels.values()] == ["m", "deg"]
    assert walker["passed"] < levels["stairs_up"]["passed"] < levels["stairs_up"]["failed"]
    assert levels["stairs_up"]["at_passed"]["trials"] == 59 and levels["stairs_up"]["how"]
    assert "From the side" in (tmp_path / "terrain/report.html").read_text()
    failure = next(row["trial"] for row in result.trials if row["failure"])
    assert gkjax.replay(tmp_path / "terrain", failure, video="none").summary["reproduced"]


def test_a_policy_that_fails_on_the_level_gets_no_brackets(data):
    result = gkjax.terrain(data / "cases/biped_stands.onnx", *BIPED[1:], kinds="rough")
    assert (result.exit_code, result.summary["levels"]) == (5, {}) and "too slow 59" in result.headline


@pytest.mark.long
def test_margins_and_a_battery_with_an_attack_take_terrain(tmp_path):
    (margin,) = gkjax.margins(*BIPED, axes="blocks_m", pushes=False, seeds=0).summary["margins"]
    assert margin["inner"]["value"] < margin["outer"]["value"] < 0.15
    battery = dict(zip(("policy", "contract", "scene"), map(str, CLIMB)))
    scenarios = {"level": {}, "high": {"params": {"stairs_up_m": 0.3}}}
    battery |= {"task": {"command": [0.7, 0, 0], "seconds": 9}, "scenarios": scenarios, "performance": {}}
    (tmp_path / "battery.yaml").write_text(json.dumps(battery))
    rows = gkjax.gate(tmp_path / "battery.yaml").trials
    assert {(row["scenario"], row["status"]) for row in rows} == {("level", "success"), ("high", "failure")}


def test_keys_that_terrain_sets_itself_are_refused():
    with pytest.raises(InvalidInput, match="terrain sets this axis"):
        gkjax.terrain(*BIPED, params={"rough_m": 0.01})


def test_a_result_from_before_steering_replays_as_it_ran(tmp_path):
    files = biped_among(tmp_path, WALL)
    keys = {"seeds": 2, "seconds": 1, "engine": "native", "start": {"yaw_deg": "random", "steer": 0}}
    gkjax.run(*files, out=tmp_path / "old", **keys)
    table = tmp_path / "old/trials.csv"
    table.write_text(table.read_text().replace("progress_m", "other"))
    stored = json.loads((tmp_path / "old/result.json").read_text())
    stored["manifest"]["config"]["start"] = None
    (tmp_path / "old/result.json").write_text(json.dumps(stored))
    assert gkjax.replay(tmp_path / "old", 1, video="none").summary["reproduced"]
