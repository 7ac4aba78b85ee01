"""Scenes as they come: what is added or changed so that they run, and that the rest stays as it was."""

import re
import shutil

import mujoco
import numpy as np
import pytest

import gkjax
from gkjax import InvalidInput, example
from gkjax.sim.robot import find_robot
from gkjax.sim.scene import load_scene
from tests.support import BIPED, codes, edited, open_evaluator, walk

FLOOR = re.search(r'<geom name="floor".*/>', example.SCENE.read_text())[0]
FREE = '<freejoint name="base"/>'
BARE = 'armature="0" damping="0"'
SLIDES = "".join(f'<joint type="slide" axis="{axis}" {BARE}/>' for axis in ("1 0 0", "0 1 0", "0 0 1"))
HINGES = SLIDES.replace("slide", "hinge")
OPTION = '<option timestep="0.005"/>'
SHELL = [("<asset>", '<asset><mesh file="shell.stl"/><texture type="2d" file="skin.png"/>')]
TETRAHEDRON = "v 0 0 0\nv 0.1 0 0\nv 0 0.1 0\nv 0 0 0.1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
INERTIAL = '<inertial><mass value="2"/><inertia ixx="0.1" iyy="0.1" izz="0.1" ixy="0" ixz="0" iyz="0"/></inertial>'
URDF = f"""<?xml version="1.0"?>
<!-- <mujoco> in a comment -->
<robot name="hopper">
  <link name="trunk">{INERTIAL}
    <visual><geometry><mesh filename="package://hopper/meshes/gone.dae"/></geometry></visual>
    <collision><geometry><mesh filename="package://hopper/meshes/trunk.dae"/></geometry></collision>
  </link>
  <link name="imu"/>
  <link name="leg">{INERTIAL}
    <collision><origin xyz="0 0 -0.4"/><geometry><sphere radius="0.05"/></geometry></collision>
  </link>
  <joint name="mount" type="fixed"><parent link="trunk"/><child link="imu"/></joint>
  <joint name="hip" type="revolute"><parent link="trunk"/><child link="leg"/><origin xyz="0 0 -0.1"/>
    <axis xyz="0 1 0"/><limit lower="-1" upper="1.5" effort="33" velocity="9"/><dynamics damping="0.2"/>
  </joint>
</robot>
"""


def messages(scene):
    return " / ".join(change.message for change in scene.changes)


def motion(model):
    """The robot's state after it has toppled for a while under fixed torques."""
    data = mujoco.MjData(model)
    data.ctrl = np.linspace(-2, 2, model.nu)
    mujoco.mj_step(model, data, 60)
    return data.qpos


@pytest.mark.parametrize(
    ("replacements", "change"),
    [
        ([(FLOOR, "")], "a level floor was added"),
        ([(FREE, f'{SLIDES}<joint type="ball" name="turn" {BARE}/>')], "a free joint on torso takes the place of"),
        ([(FREE, SLIDES + HINGES)], "a free joint on torso takes the place of"),
        ([(OPTION, '<option timestep="0.005"><flag sensornoise="enable"/></option>')], "<flag sensornoise> was rem"),
        ([(OPTION, '<option timestep="0.005" collision="all" mpr_iterations="9"/>')], 'written ccd_iterations="9"'),
        ([(OPTION, '<option timestep="0.005"><flag sleep="enable"/></option>')], "sleeping was turned off"),
        ([*SHELL, (FREE, f'{FREE}<geom class="shoe" type="mesh" mesh="shell" mass="0"/>')], "shell.stl, skin.png"),
    ],
    ids=["no floor", "slides and a ball", "slides and hinges", "dropped", "renamed", "sleep", "visual mesh"],
)
def test_a_completed_scene_moves_as_the_whole_one_does(tmp_path, replacements, change):
    scene = load_scene(edited(example.SCENE, tmp_path, *replacements))
    written = mujoco.MjModel.from_xml_string(scene.files()["scene.completed.xml"].decode())
    expected = motion(mujoco.MjModel.from_xml_path(str(example.SCENE)))
    assert change in messages(scene)
    np.testing.assert_allclose(motion(scene.model), expected, atol=1e-9)
    np.testing.assert_allclose(motion(written), expected, atol=1e-4)


def test_a_name_in_capitals_with_an_old_include(tmp_path):
    (tmp_path / "parts").mkdir()
    edited(
        example.SCENE, tmp_path / "parts", ('<compiler angle="radian"', '<compiler convexhull="true" angle="radian"')
    )
    (tmp_path / "scene.XML").write_text('<mujoco><include file="parts/scene.xml"/></mujoco>')
    assert "convexhull" in messages(load_scene(tmp_path / "scene.XML"))
    whole = load_scene(shutil.copy(example.SCENE, tmp_path / "whole.XML"))
    assert (whole.changes, whole.files(), whole.digest) == ((), {}, load_scene(example.SCENE).digest)


def test_a_keyframe_follows_the_new_base(tmp_path):
    key = f'<keyframe><key name="home" qpos="1 2 0.1 0 0 0 1 {"0.1 " * 12}"/></keyframe><actuator>'
    path = edited(example.SCENE, tmp_path, (FREE, f'{SLIDES}<joint type="ball"/>'), ("<actuator>", key))
    scene = load_scene(path)
    np.testing.assert_allclose(scene.model.key_qpos[0, :8], [1, 2, 0.667, 0, 0, 0, 1, 0.1], atol=1e-12)
    assert "none of the damping" in messages(scene)


def test_the_floor_gets_the_name_that_the_pairs_expect(tmp_path):
    pair = '<contact><pair geom1="ground" geom2="left_heel_a"/></contact><actuator>'
    scene = load_scene(edited(example.SCENE, tmp_path, (FLOOR, ""), ("<actuator>", pair)))
    assert scene.model.geom("ground").type == int(mujoco.mjtGeom.mjGEOM_PLANE)


@pytest.mark.parametrize(
    ("replacements", "cause"),
    [
        ([*SHELL, (FREE, f'{FREE}<geom type="mesh" mesh="shell" mass="0"/>')], "shell.stl: this mesh is missing"),
        ([*SHELL, (FREE, f'{FREE}<geom class="shoe" type="mesh" mesh="shell"/>')], "gives a body its mass"),
        ([(OPTION, '<option timestap="0.005"/>')], "timestap"),
        ([(example.SCENE.read_text(), "a,b,c\n1,2,3\n")], "a CSV table, and not a scene"),
    ],
)
def test_what_would_change_the_physics_is_refused(tmp_path, replacements, cause):
    with pytest.raises(InvalidInput, match=cause):
        load_scene(edited(example.SCENE, tmp_path, *replacements))


def package(folder, text=URDF):
    (folder / "hopper-main/urdf").mkdir(parents=True)
    (folder / "hopper-main/meshes").mkdir()
    (folder / "hopper-main/meshes/trunk.obj").write_text(TETRAHEDRON)
    path = folder / "hopper-main/urdf/hopper.urdf"
    path.write_text(text)
    return path


def test_a_urdf_gets_a_base_a_floor_and_motors(tmp_path):
    scene = load_scene(package(tmp_path))
    model = scene.model
    assert (model.nq, model.nu, model.nmesh, model.body_subtreemass[0], model.body("imu").id) == (8, 1, 1, 4, 2)
    assert (model.jnt_range[1].tolist(), model.jnt_actfrcrange[1].tolist()) == ([-1, 1.5], [-33, 33])
    robot = find_robot(scene, ["hip"], [1.0])
    assert (robot.start_position[2], robot.clearance) == pytest.approx((0.1 + 0.4 * np.cos(1) + 0.05, 0))
    assert len(scene.changes) == 7 and "package://hopper/meshes/trunk.dae" in messages(scene)
    (tmp_path / "again.xml").write_bytes(scene.files()["scene.completed.xml"])
    again = load_scene(tmp_path / "again.xml")
    assert again.changes == ()
    np.testing.assert_allclose(motion(again.model), motion(model), atol=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("trunk.dae", "other.stl", "other.stl: this collision mesh was not found"),
        ("</robot>", "", "not well-formed"),
        ('name="hopper">', 'name="hopper" xmlns:xacro="http://ros.org/xacro"><xacro:leg/>', "a xacro template"),
    ],
)
def test_bad_urdfs(tmp_path, old, new, cause):
    with pytest.raises(InvalidInput, match=cause):
        load_scene(package(tmp_path, URDF.replace(old, new)))


def test_a_motors_armature_and_damping_outlive_it(tmp_path):
    path = edited(example.SCENE, tmp_path, ("<motor ", '<motor gear="2" armature="0.01" damping="0.1 0.02" '))
    np.testing.assert_allclose(motion(load_scene(path).model), motion(mujoco.MjModel.from_xml_path(str(path))))
    env = open_evaluator(*BIPED[:2], path).env
    driven = env.actuated(env.shape(walk())).plant.model
    assert (driven.dof_armature[-1], driven.dof_damping[-1]) == pytest.approx((0.05, 0.45))


@pytest.mark.slow
def test_a_motors_delay_is_a_latency(evaluator, tmp_path):
    path = edited(example.SCENE, tmp_path, ("<motor ", '<motor delay="0.08" nsample="20" '))
    delayed = open_evaluator(*BIPED[:2], path)
    (outcome,) = delayed.run([walk(6)], "")
    (expected,) = evaluator.run([walk(6, params={"action_latency_ms": 80})], "")
    assert (outcome.status, outcome.seconds) == ("fell", expected.seconds)
    assert "ACTUATOR_DELAY" in {finding.code for finding in delayed.findings()}


@pytest.mark.slow
def test_a_study_lists_the_changes_and_writes_the_scene(tmp_path):
    asleep = (OPTION, '<option timestep="0.005"><flag sleep="enable"/></option>')
    path = edited(example.SCENE, tmp_path, (FLOOR, ""), asleep)
    result = gkjax.run(*BIPED[:2], path, seconds=2, seeds=1, engine="native", out=tmp_path / "out")
    assert (result.summary["falls"], "SCENE_CHANGED" in codes(result)) == (0, True)
    assert load_scene(tmp_path / "out/scene.completed.xml").changes == ()
    assert "scene.completed.xml" in gkjax.inspect(example.CONTRACT, scene=path).files


@pytest.mark.parametrize(
    "element",
    [
        '<equality><joint joint1="left_knee_joint" joint2="nothing"/></equality>',
        '<actuator><motor joint="nothing"/></actuator>',
        '<contact><exclude body1="left_foot" body2="nothing"/></contact>',
    ],
)
def test_an_element_that_names_something_missing_is_refused_and_not_dropped(tmp_path, element):
    with pytest.raises(gkjax.InvalidInput, match="nothing"):
        load_scene(edited(example.SCENE, tmp_path, ("</mujoco>", f"{element}</mujoco>")))


def test_a_motor_with_no_limit_is_reported(tmp_path):
    scene = edited(example.SCENE, tmp_path, (' ctrlrange="-40 40"', ""))
    (finding,) = (own for own in open_evaluator(*BIPED[:2], scene).findings() if own.code == "TORQUE_UNLIMITED")
    assert "left_knee_joint, right_knee_joint" in finding.message


@pytest.mark.slow
@pytest.mark.parametrize("origin_m", [-0.04, 0.0, 0.06])
def test_a_base_whose_origin_is_at_the_feet_walks_and_falls_as_any_other(tmp_path, origin_m):
    spec = mujoco.MjSpec.from_file(str(example.SCENE))
    torso = spec.body("torso")
    lowered = torso.pos[2] - origin_m
    torso.pos[2] = origin_m
    for part in (*torso.geoms, *torso.bodies):
        part.pos[2] += lowered
    scene = tmp_path / "scene.xml"
    scene.write_text(spec.to_xml())
    trials = [walk(3.0), walk(3.0).but(changes={"kp": 1.0})]
    (walked, sunk), (usual, usually_sunk) = (
        open_evaluator(example.POLICY, example.CONTRACT, file).run(trials, "") for file in (scene, example.SCENE)
    )
    assert walked.upright and walked.distance_m == pytest.approx(usual.distance_m, rel=0.05)
    assert sunk.fell and sunk.seconds == pytest.approx(usually_sunk.seconds, abs=0.1)
