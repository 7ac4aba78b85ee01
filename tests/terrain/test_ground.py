"""The ground's height and the height scan, against MuJoCo's own rays, and the scans that other projects configure."""

import copy
import json

import jax
import jax.numpy as jnp
import mujoco
import numpy as np
import pytest
import yaml

import gkjax
from gkjax import InvalidInput, Unsupported, example
from gkjax.contract import Naming, load_contract
from gkjax.contract.terms import Term, scan_points
from gkjax.core.yaml_io import read_yaml
from gkjax.rollout.recording import record
from gkjax.sim.ground import find_ground
from tests.support import BIPED, SAMPLES, edited, open_evaluator, walk

CLIMB = (example.CLIMB_POLICY, example.CLIMB_CONTRACT, example.SCENE)
BUMPS = " ".join(f"{value:.2f}" for value in np.random.default_rng(0).uniform(size=7 * 9))
ASSETS = f"""<asset><hfield name="bumps" nrow="7" ncol="9" size="1.2 0.9 0.25 0.1" elevation="{BUMPS}"/>
<mesh name="rock" vertex="-1 -1 0  1 -0.8 0  0.9 1 0  -0.7 0.9 0  0.2 0.1 0.4  -0.3 0.2 0.3"/></asset>"""
SHAPES = {
    "tilted plane": '<geom type="plane" size="0 0 1" euler="8 -12 0"/>',
    "boxes": '<geom type="box" size=".5 .4 .1" euler="0 0 25"/>'
    '<geom type="box" size=".3 .9 .2" pos=".6 0 0" euler="9 20 5"/>',
    "height field": '<geom type="hfield" hfield="bumps" pos=".1 -.2 .02" euler="0 0 35"/>',
    "tilted height field": '<geom type="hfield" hfield="bumps" pos="0 0 .3" euler="5 -7 35"/>',
    "mesh": '<geom type="mesh" mesh="rock" euler="0 0 40"/>',
    "sphere and ellipsoid": '<geom size=".4" pos=".5 .5 0"/><geom type="ellipsoid" size=".7 .3 .2" euler="20 30 40"/>',
    "cylinders": '<geom type="cylinder" size=".4 .2" pos="-.6 0 0"/>'
    '<geom type="cylinder" size=".2 .6" euler="60 10 0"/>',
    "log": '<geom type="cylinder" size=".2 .6" euler="90 0 0"/>',
    "capsule": '<geom type="capsule" size=".2 .6" euler="70 25 0"/>',
    "bridge overhead": '<geom type="box" size="1 .3 .05" pos="0 0 1.5"/>',
}


def by_rays(model, data, starts, skipped_body=-1):
    down = np.array([0, 0, -1.0])
    groups = np.array([1, 0, 0, 0, 0, 0], np.uint8)
    return np.array(
        [start[2] - mujoco.mj_ray(model, data, start, down, groups, 1, skipped_body, None) for start in starts]
    )


def posed(model):
    data = mujoco.MjData(model)
    mujoco.mj_kinematics(model, data)
    return data


def hiding_the_robot(model, robot):
    model = copy.copy(model)
    model.geom_group[np.isin(model.geom_bodyid, robot.bodies)] = 3
    return model


@pytest.mark.parametrize("shape", SHAPES)
def test_the_height_is_that_of_a_ray(shape):
    xml = f'<mujoco>{ASSETS}<worldbody><geom type="plane" size="0 0 1"/>{SHAPES[shape]}</worldbody></mujoco>'
    model = mujoco.MjModel.from_xml_string(xml)
    data = posed(model)
    ground = find_ground(model, data, list(range(model.ngeom)), np.array([0, 0, 1.0]))
    starts = np.c_[np.random.default_rng(1).uniform(-1.5, 1.5, (2000, 2)), np.ones(2000)]
    expected = by_rays(model, data, starts)
    assert not ground.is_level and (np.ptp(expected) > 0.15) == (shape != "bridge overhead")
    np.testing.assert_allclose(ground.height(starts), expected, atol=1e-6)
    np.testing.assert_allclose(jax.jit(ground.height)(jnp.asarray(starts)), expected, atol=1e-3)


@pytest.mark.parametrize(
    ("axis", "size", "highest"),
    [
        ("stairs_up_m", 0.07, 0.42),
        ("stairs_down_m", 0.5, 3.0),
        ("ramp_deg", 45, 1.8),
        ("ramp_deg", -10, 0.3174),
        ("rough_m", 0.083, 0.083),
        ("blocks_m", 0.1, 0.1),
    ],
)
def test_generated_terrain_is_where_the_controller_believes_it_to_be(axis, size, highest, evaluator):
    trial = walk(seed=3, params={axis: size})
    model = hiding_the_robot(evaluator.env.stage(trial).model, evaluator.env.robot)
    starts = np.random.default_rng(2).uniform((-0.5, -6.5, 5), (3.5, 6.5, 5), (4000, 3))
    expected = by_rays(model, posed(model), starts)
    assert highest * 0.9 < expected.max() < highest + 1e-4
    np.testing.assert_allclose(evaluator.env.ground(trial).height(starts), expected, atol=1e-5)


def test_the_real_scenes_agree_with_rays(data):
    for scene in ("go2_obstacles/scene_terrain.xml", "go2_rl_gym/stairs.xml"):
        files = (data / "go2_rl_lab/policy.onnx", data / "go2_rl_lab/deploy.yaml", data / "field" / scene)
        robot = open_evaluator(*files).env.robot
        model = hiding_the_robot(robot.scene.model, robot)
        starts = np.random.default_rng(3).uniform((-3, -1, 4), (8, 8, 4), (3000, 3))
        np.testing.assert_allclose(robot.ground.height(starts), by_rays(model, posed(model), starts), atol=1e-5)


def scans(evaluator, seconds=0.3, **params):
    _, trajectory = record(evaluator, walk(seconds, seed=1, params={"rough_m": 0.04, **params}, zero_action=True))
    return trajectory.obs[:, -18:] / 5 + 0.55, trajectory.qpos


@pytest.mark.slow
def test_the_scan_in_a_trial_is_that_of_rays_from_its_body():
    changes = {"terms.height_scan.body": "left_thigh", "terms.height_scan.origin": [1.3, 0.1, 2]}
    evaluator = open_evaluator(*CLIMB, changes=changes)
    seen, qpos = scans(evaluator, approach_deg=25)
    model = hiding_the_robot(evaluator.env.stage(walk(seed=1, params={"rough_m": 0.04})).model, evaluator.env.robot)
    data = mujoco.MjData(model)
    for row, pose in zip(seen, qpos):
        data.qpos = pose
        mujoco.mj_kinematics(model, data)
        body = data.body("left_thigh")
        heading = np.exp(1j * np.arctan2(body.xmat[3], body.xmat[0]))
        grid = [(x + 1j * y) * heading for y in (0, 0.1, 0.2) for x in np.linspace(1.05, 1.55, 6)]
        starts = body.xpos + np.c_[np.real(grid), np.imag(grid), np.full(18, 2)]
        np.testing.assert_allclose(row, body.xpos[2] - by_rays(model, data, starts), atol=1e-4)
    assert np.ptp(seen[0]) > 0.01


@pytest.mark.slow
def test_each_fault_of_the_scan():
    evaluator = open_evaluator(*CLIMB, changes={"terms.height_scan.origin": [1.3, 0, 0]})
    clean, _ = scans(evaluator)
    np.testing.assert_allclose(scans(evaluator, scan_offset_m=0.03)[0], clean - 0.03, atol=1e-5)
    np.testing.assert_allclose(scans(evaluator, scan_latency_ms=60)[0][3:], clean[:-3], atol=1e-5)
    np.testing.assert_allclose(scans(evaluator, scan_blind=1)[0], evaluator.env.robot.standing_height, atol=1e-5)
    is_lost = np.abs(scans(evaluator, scan_blind=0.5)[0] - clean) > 1e-5
    assert 3 < is_lost[-1].sum() < 15 and (is_lost[-1] == is_lost[-2]).all()
    noise = scans(evaluator, scan_noise_m=0.02)[0] - clean
    assert np.abs(noise).max() < 0.0201 and noise.std(axis=0).mean() == pytest.approx(0.02 / 3**0.5, rel=0.15)


def test_the_order_of_the_rays():
    fields = {"kind": "height_scan", "scale": 1, "size": (0.2, 0.1)}
    assert scan_points(Term(**fields))[:, 0] == pytest.approx([-0.1, 0, 0.1] * 2)
    assert scan_points(Term(**fields, ordering="yx"))[:, 1] == pytest.approx([-0.05, 0.05] * 3)


def with_scan(data, tmp_path, params, **scene):
    config = json.loads(json.dumps(read_yaml(data / "isaac_lab/g1_23dof_env.yaml", "contract"), default=str))
    config["scene"] |= scene
    scan = {"func": "isaaclab.envs.mdp.observations:height_scan", "params": params, "clip": [-1, 1]}
    config["observations"]["policy"]["scan"] = scan
    (tmp_path / "env.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    return tmp_path / "env.yaml"


def test_isaac_labs_ray_caster(data, tmp_path):
    sensor = read_yaml(data / "isaac_lab/go2_direct_env.yaml", "contract")["height_scanner"]
    sensor = json.loads(json.dumps(sensor, default=str)) | {"offset": {"pos": [0.1, 0, 20]}}
    path = with_scan(data, tmp_path, {"sensor_cfg": {"name": "height_scanner"}}, height_scanner=sensor)
    term = load_contract(path, Naming("g1")).terms["scan"]
    assert (term.width, term.offset, term.origin, term.body, term.clip) == (16, 0.5, (0.1, 0, 20), "base", (-1, 1))
    own = load_contract(path, Naming("g1"), None, {"terms.scan.kind": "custom", "terms.scan.width": 16})
    assert (own.terms["scan"].kind, own.terms["scan"].width) == ("custom", 16)
    path = with_scan(data, tmp_path, {"sensor_cfg": {"name": "eye"}}, eye=sensor | {"ray_alignment": "base"})
    with pytest.raises(Unsupported, match="do not follow the heading alone"):
        load_contract(path, Naming("g1"))


def test_mjlabs_ray_caster(data, tmp_path):
    pattern = {"size": [0.56, 0.2], "resolution": 0.1}
    sensor = {"name": "terrain_scan", "frame": {"type": "body", "name": "pelvis"}, "ray_alignment": "yaw"}
    path = with_scan(data, tmp_path, {"sensor_name": "terrain_scan"}, sensors=[sensor | {"pattern": pattern}])
    term = load_contract(path, Naming("g1")).terms["scan"]
    assert (term.offset, term.body) == (0, "pelvis")
    assert scan_points(term)[:7, 0] == pytest.approx(np.arange(-0.28, 0.33, 0.1))


def test_a_stored_contract_with_a_scan_opens():
    term = load_contract(SAMPLES / "contract.scan.v1.yaml").terms["height_scan"]
    assert (term.width, term.ordering, term.offset) == (187, "yx", 0.5)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("size: [0.5, 0.2], ", "", "size: missing"),
        ("size: [0.5, 0.2]", "size: [50, 20]", "over 4096 rays"),
        ("size: [0.5, 0.2]", "size: 3", "size"),
        ("resolution: 0.1", "resolution: 0", "resolution"),
        ("resolution: 0.1", "resolution: 0.1, body: trunk", "no body named trunk"),
    ],
)
def test_a_scan_that_cannot_be_made_is_refused(old, new, words, tmp_path):
    with pytest.raises(InvalidInput, match=words):
        gkjax.run(CLIMB[0], edited(CLIMB[1], tmp_path, (old, new)), CLIMB[2], seeds=1)


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"scan_blind": 1}, "observes no height_scan"),
        ({"stairs_up_m": 0.1, "rough_m": 0.1}, "one kind of terrain"),
        ({"stairs_up_m": 8}, "higher than the robot stands"),
    ],
)
def test_terrain_that_cannot_be_laid_is_refused(params, words):
    with pytest.raises(InvalidInput, match=words):
        gkjax.run(*BIPED, params=params, seeds=1)
