"""Finding the robot, its feet, its floor and its limits in scenes written in different ways."""

import re

import numpy as np
import pytest

import gkjax
from gkjax import InvalidInput, example
from gkjax.envs.legged.setup import load_setup
from gkjax.envs.legged.start import Start
from gkjax.sim.actuators import scene_limits
from gkjax.studies.margins.ladders import foot_contact
from gkjax.studies.stability import LinearizedPlant
from tests.support import BIPED, edited, open_evaluator, walk

FLOOR = re.search(r'<geom name="floor".*/>', example.SCENE.read_text())[0]
STANDING = 0.1 + 0.44 * np.cos(0.35) + 0.05
KNEE = '<motor name="left_knee" joint="left_knee_joint" ctrlrange="-40 40"/>'


def lab_with(tmp_path, *replacements, **keys):
    return open_evaluator(*BIPED[:2], edited(example.SCENE, tmp_path, *replacements), **keys)


def test_the_bipeds_measures_match_its_drawing(evaluator):
    robot = evaluator.env.robot
    assert robot.standing_height == pytest.approx(STANDING)
    assert (len(robot.soles), len(robot.feet), robot.arms) == (8, 2, [])
    assert robot.scene.model.body(robot.trunk).name == "torso"


@pytest.mark.slow
@pytest.mark.parametrize(
    "replacements",
    [
        [(FLOOR, f'<body name="ground" pos="0 0 2">{FLOOR}</body>'), ('pos="0 0 0.567"', 'pos="0 0 2.567"')],
        [(KNEE, ""), ("<actuator>", f"<actuator>{KNEE}")],
        [(KNEE, '<position joint="left_knee_joint" kp="3" ctrlrange="0 0.1" forcerange="-40 40"/>')],
        [
            ("<default>\n", '<default><general gear="2" dyntype="filter" dynprm="0.5" gainprm="4"/>\n'),
            ("<motor ", '<motor gear="1" '),
        ],
        [('name="left_', 'name="robot/left_'), ('joint="left_', 'joint="robot/left_')],
        [("<worldbody>", '<worldbody><body pos="3 3 1"><freejoint/><geom size="0.1"/></body>')],
    ],
    ids=["floor on a body", "actuator order", "position actuator", "defaults", "prefixes", "another free body"],
)
def test_how_a_scene_is_written_does_not_change_the_walk(evaluator, tmp_path, replacements):
    (outcome,) = lab_with(tmp_path, *replacements).run([walk(1)], "")
    np.testing.assert_allclose(outcome.displacement, evaluator.run([walk(1)], "")[0].displacement, atol=1e-4)


@pytest.mark.slow
def test_a_box_can_be_the_floor(tmp_path):
    evaluator = lab_with(tmp_path, (FLOOR, '<geom type="box" size="5 5 1" pos="0 0 -1" conaffinity="1"/>'))
    assert evaluator.run([walk()], "")[0].distance_m == pytest.approx(0.95, abs=0.1)


@pytest.mark.parametrize(
    ("replacements", "limit"),
    [
        ([(KNEE, '<motor joint="left_knee_joint" gear="4" ctrlrange="-1 1"/>')], 4),
        ([(KNEE, '<motor joint="left_knee_joint" gear="-2" ctrlrange="-9 9" forcerange="-2.5 2.5"/>')], 5),
        ([('name="left_knee_joint"', 'name="left_knee_joint" actuatorfrcrange="-3 3"')], 3),
    ],
)
def test_the_smallest_stated_torque_limit_acts(tmp_path, replacements, limit):
    evaluator = lab_with(tmp_path, *replacements)
    knee = evaluator.env.robot.joint_names.index("left_knee_joint")
    assert scene_limits(evaluator.env.robot)[0][knee].tolist() == [-limit, limit]
    (outcome,) = evaluator.run([walk(1)], "")
    assert outcome.peak_torque[knee] == limit
    assert outcome.saturation[knee] > 0.05


def test_the_contracts_limits_act_on_request():
    keys = {"changes": {"effort_limit.*_knee_joint": 6}}
    peaks = [
        open_evaluator(*BIPED, limits=whose, **keys).run([walk(1)], "")[0].peak_torque[6]
        for whose in ("contract", "scene")
    ]
    assert peaks[0] == 6 < peaks[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    "replacement",
    [
        ('<geom size="0.01" mass="0"', '<geom size="0.01" mass="0" priority="1" friction="0.7"'),
        (
            "<actuator>",
            "<contact>"
            + "".join(
                f'<pair geom1="floor" geom2="{side}_{end}_{edge}" friction="0.7 0.7"/>'
                for side in ("left", "right")
                for end in ("heel", "toe")
                for edge in "ab"
            )
            + "</contact><actuator>",
        ),
    ],
    ids=["priority", "pairs"],
)
def test_friction_is_the_one_that_acts(tmp_path, replacement):
    evaluator = lab_with(tmp_path, replacement)
    assert foot_contact(evaluator.env.robot)[0] == 0.7
    assert [outcome.status for outcome in evaluator.run([walk(params={"friction": mu}) for mu in (0.03, 1)], "")] == [
        "fell",
        "upright",
    ]


def test_an_uphill_slope_pulls_against_the_heading(evaluator):
    assert LinearizedPlant.of(evaluator, walk(params={"slope_deg": 30})).model.opt.gravity == pytest.approx(
        (-4.905, 0, -8.4957), abs=1e-3
    )


@pytest.mark.parametrize(("height", "code"), [("0.54", "START_PENETRATES"), ("0.7", "START_ABOVE_FLOOR")])
def test_an_odd_start_is_a_finding(tmp_path, height, code):
    assert code in {finding.code for finding in lab_with(tmp_path, ("0.567", height)).findings()}


@pytest.mark.parametrize(
    ("in_scene", "wanted", "height", "moved"),
    [
        ("0.567", None, 0.567, False),
        ("1.5", None, STANDING, True),
        ("0.3", None, STANDING, True),
        ("1.5", "scene", 1.5, False),
        ("0.7", "ground", STANDING, False),
        ("1.5", 0.6, 0.6, False),
    ],
)
def test_the_height_that_a_trial_starts_at(tmp_path, in_scene, wanted, height, moved):
    env = lab_with(tmp_path, ("0.567", in_scene), start=Start(height=wanted)).env
    row, _ = env.row(env.shape(walk()), walk())
    assert row.qpos[2] == pytest.approx(height)
    assert ("START_MOVED" in {finding.code for finding in env.findings()}) == moved


@pytest.mark.parametrize("start", [{"height": "floor"}, {"height": -1}, {"hieght": 1}])
def test_a_bad_start_is_refused(start):
    with pytest.raises(InvalidInput, match=r"start\.h"):
        gkjax.run(*BIPED, start=start)


@pytest.mark.parametrize(
    ("replacement", "cause"),
    [
        ((FLOOR, FLOOR.replace('conaffinity="1"', "")), "no floor"),
        (("left_knee_joint", "left_kneecap"), "no joint named left_knee_joint"),
        (('<freejoint name="base"/>', ""), "floating base"),
        (("</mujoco>", ""), "cannot load"),
    ],
)
def test_bad_scenes(tmp_path, replacement, cause):
    with pytest.raises(InvalidInput, match=f"scene.xml.*{cause}"):
        load_setup(*BIPED[:2], edited(example.SCENE, tmp_path, replacement))


def test_the_g1s_parts_are_found_from_its_structure(g1):
    robot = load_setup(*g1).robot
    assert (robot.scene.model.body(robot.trunk).name, len(robot.soles), len(robot.arms)) == ("torso_link", 8, 14)
    assert all(re.search("shoulder|elbow|wrist", name) for name in robot.arms)
