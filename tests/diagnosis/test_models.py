"""Comparing two models, and writing one with the other's values."""

import mujoco
import numpy as np
import pytest

from gkjax import example
from gkjax.diagnosis.transfer.differences import GROUPS, find_differences
from gkjax.diagnosis.transfer.matching import match_models
from gkjax.diagnosis.transfer.patch import patched_xml
from gkjax.diagnosis.transfer.unswappable import find_unswappable
from gkjax.sim.robot import find_robot
from gkjax.sim.scene import load_scene
from tests.diagnosis import golden
from tests.diagnosis.harness import JOINTS, POSE
from tests.support import bits, edited, open_evaluator, walk


def robot(path):
    return find_robot(load_scene(path), JOINTS, POSE)


def compare(target, source):
    matching = match_models(target, source)
    differences = find_differences(matching)
    return differences, *find_unswappable(matching, differences)


def patched(target, source, folder):
    folder.mkdir()
    path = folder / "patched.xml"
    path.write_text(patched_xml(target.scene, compare(target, source)[0]))
    return path


def everything(spec):
    golden.joints("knee", armature=0.02, damping=[0.1, 0, 0], frictionloss=0.1, limited=False, range=(0, 0))(spec)
    spec.actuator("left_knee").ctrllimited = False
    spec.actuator("right_knee").forcerange = (-3, 3)
    spec.body("torso").geoms[1].mass = 1.5
    spec.body("left_shin").pos[0] = 0.01
    spec.body("right_foot").quat = (1, 0, 0, 0.05)
    floor = spec.geom("floor")
    floor.priority = 2
    floor.condim = 4
    floor.friction[0] = 0.4
    spec.option.timestep = 0.004
    spec.option.cone = mujoco.mjtCone.mjCONE_ELLIPTIC
    spec.option.iterations = 2


@pytest.mark.parametrize("backwards", [False, True])
def test_every_group_is_found_and_patched(tmp_path, backwards):
    models = [robot(golden.variant(tmp_path / "a.xml", everything, prefix="robot/")), robot(example.SCENE)]
    target, source = models[::-1] if backwards else models
    differences, unswappable, swaps_give_source = compare(target, source)
    assert ({difference.group for difference in differences}, unswappable, swaps_give_source) == (set(GROUPS), [], True)
    assert compare(robot(patched(target, source, tmp_path / "out")), source) == ([], [], True)


@pytest.mark.slow
def test_a_trial_with_every_swap_moves_as_the_source_does(tmp_path, evaluator):
    target = open_evaluator(
        example.POLICY, example.CONTRACT, golden.variant(tmp_path / "a.xml", everything), robot="scene"
    )
    params = {}
    for difference in compare(target.env.robot, evaluator.env.robot)[0]:
        params |= difference.params()
    swapped, unswapped = target.run([walk(1, params=params), walk(1)], "")
    (source,) = evaluator.run([walk(1)], "")
    assert swapped.displacement == pytest.approx(source.displacement, abs=1e-4) and bits(unswapped) != bits(swapped)


@pytest.mark.filterwarnings("ignore:.*settotalmass")
def test_a_patch_keeps_includes_meshes_degrees_and_frames(tmp_path):
    (tmp_path / "shapes").mkdir()
    (tmp_path / "shapes/peak.obj").write_text(
        "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
    )
    edited(
        example.SCENE,
        tmp_path,
        ('angle="radian"', 'angle="degree" meshdir="shapes" settotalmass="20"'),
        ("<asset>", '<asset><mesh file="peak.obj"/>'),
        ('<freejoint name="base"/>', '<freejoint name="base"/><geom type="mesh" mesh="peak" contype="0" mass="0"/>'),
        ('<body name="left_foot">', '<frame pos="0.01 0 0" euler="0 0 10"><body name="left_foot">'),
        ('0.095 -0.03 -0.04"/>\n                </body>', '0.095 -0.03 -0.04"/>\n                </body></frame>'),
        ('<body name="right_foot">', '<frame><body name="right_foot">'),
    )
    outer = tmp_path / "outer.xml"
    outer.write_text('<mujoco><include file="scene.xml"/></mujoco>')
    target = robot(outer)
    source = robot(example.SCENE)
    assert {difference.group for difference in compare(target, source)[0]} == {"ranges", "mass", "placement"}
    assert compare(robot(patched(target, source, tmp_path / "out")), source)[0] == []


def test_a_body_that_only_the_source_has_is_folded_into_its_parent(tmp_path):
    target = robot(example.SCENE)
    source = robot(golden.variant(tmp_path / "a.xml", golden.payload(3)))
    masses = []
    for model in (robot(patched(target, source, tmp_path / "out")).scene.model, source.scene.model):
        data = mujoco.MjData(model)
        mujoco.mj_forward(model, data)
        masses.append(np.array(data.crb[1]))
    assert masses[0] == pytest.approx(masses[1], abs=1e-5)
