import numpy as np
import pytest

import gkjax
from gkjax import example
from gkjax.contract import Source, override
from gkjax.studies import check as checks
from gkjax.studies.check import symmetry
from gkjax.studies.stability import LinearizedPlant
from tests.support import BIPED, codes, edited, open_evaluator, walk


def statuses(result):
    return {check["name"]: check["status"] for check in result.summary["checks"]}


@pytest.mark.slow
def test_the_biped_passes_every_check():
    result = gkjax.check(*BIPED)
    names = ("symmetry", "pd_margin", "linear_modes", "command_range", "torque_limits", "provenance")
    assert statuses(result) == dict.fromkeys((*names, "start_pose", "ctrlrange"), "pass")
    assert result.exit_code == 0


@pytest.mark.slow
def test_faults_in_the_scene_and_the_schedule_are_each_named(tmp_path):
    knee = '<motor name="left_knee" joint="left_knee_joint" ctrlrange="-40 40"/>'
    servo = '<position joint="left_knee_joint" ctrlrange="0.6 0.8" forcerange="-40 40"/>'
    scene = edited(example.SCENE, tmp_path, (knee, servo), ("0.567", "0.555"))
    (schedule := tmp_path / "a.csv").write_text("0,0.05,0,0\n2,1.5,0,0")
    changes = {"effort_limit.right_knee_joint": 2, "kd.left_knee_joint": 1.6, "commands.stand_threshold": 0.01}
    result = gkjax.check(*BIPED[:2], scene, schedule=schedule, set=changes)
    warned = dict.fromkeys(("command_range", "torque_limits", "start_pose", "ctrlrange"), "warn")
    found = {name: status for name, status in statuses(result).items() if status != "pass"}
    assert found == {"symmetry": "warn", **warned}  # it walks all the same
    assert result.exit_code == 0 and {"LIMIT_DIFFERENCE_ACTIVE", "CTRLRANGE"} <= codes(result)
    problems = result.summary["checks"][3]["details"]["problems"]
    assert ["dead zone" in problems[0], "outside the trained range" in problems[1]] == [True, True]


@pytest.mark.slow
def test_unlike_sides_fail_where_the_walk_does():
    result = gkjax.check(*BIPED, set={"default_pose.left_hip_yaw_joint": 0.3, "terms.velocity_commands.scale": 0})
    assert (result.exit_code, statuses(result)["symmetry"]) == (5, "fail") and "WALK_FAILED" in codes(result)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["t1_booster_gym", "go2_robot_lab", "lite3", "g1_holosoma", "g1_playground"])
def test_a_healthy_robot_has_no_unstable_mode(data, name):
    """The T1 stands just where its heels touch, and the others tip over in slow complex pairs."""
    from benchmarks.healthy import HEALTHY

    plant = LinearizedPlant.of(open_evaluator(*HEALTHY[name].files), walk())
    assert (plant.modes().unstable, plant.shaking_joints) == (0, [])


def test_a_margin_that_no_simulation_confirms_is_only_a_warning(evaluator):
    """With no armature the ankle is past its margin in the air, and the floor holds it still while the robot stands."""
    plant = LinearizedPlant.of(evaluator, walk(changes={"drive": "python_pd"}, params={"armature": 0}))
    start = [evaluator.env.robot.start]
    assert checks.pd_margin(plant, start).status == "warn"
    seen = checks.pd_margin(plant, start, evaluator.env.robot.joint_names)
    assert (seen.status, seen.finding.code) == ("fail", "PD_MARGIN")


@pytest.mark.parametrize(
    ("pose", "mismatched"),
    [
        ({"left_hip_roll_joint": 0.1, "right_hip_roll_joint": -0.1}, 0),
        ({"*_hip_roll_joint": 0.1, "*_hip_yaw_*": 0.1}, 2),
    ],
)
def test_roll_and_yaw_are_negated_across_the_mirror(evaluator, pose, mismatched):
    check = symmetry(evaluator.env.robot, override(evaluator.env.contract, {"default_pose": pose}))
    assert (check.details.pairs, len(check.details.mismatched["default_pose"])) == (6, mismatched)


def test_the_pd_margin_of_a_joint_that_is_all_armature(evaluator):
    margins = LinearizedPlant.of(evaluator, walk(params={"armature": 100})).pd_margins([evaluator.env.robot.start])
    expected = (2 * np.array(evaluator.env.contract.kd) * 0.005 + np.array(evaluator.env.contract.kp) * 0.005**2) / 100
    np.testing.assert_allclose(margins, expected, rtol=5e-3)


@pytest.mark.parametrize(
    ("changes", "margin", "modes"),
    [
        ({"drive": "native_implicit"}, "warn", "pass"),
        ({"drive": "python_pd"}, "fail", "fail"),
        ({"drive": "explicit_zoh", "sim_dt": 0.01}, "fail", "fail"),
    ],
)
def test_no_armature_binds_explicit_drives_only(evaluator, changes, margin, modes):
    on = LinearizedPlant.of(
        evaluator, walk(changes=changes, params={"armature": 0, "kd_scale": 20 if margin == "fail" else 2})
    )
    assert (checks.pd_margin(on, [evaluator.env.robot.start]).status, checks.linear_modes(on).status) == (margin, modes)


def test_a_held_drive_is_stable_where_its_margin_says_so(evaluator):
    on = LinearizedPlant.of(evaluator, walk(changes={"drive": "explicit_zoh"}, params={"timestep_ms": 1}))
    assert on.pd_period == pytest.approx(0.005) and on.modes().unstable == 0


def test_links_that_overlap_at_the_start_are_named(tmp_path):
    scene = edited(example.SCENE, tmp_path, ('contype="1" conaffinity="0"', 'contype="1" conaffinity="1"'))
    crossed = {"default_pose": {"left_hip_roll_joint": -0.25, "right_hip_roll_joint": 0.25}}
    assert (
        "left_shin and right_shin overlap"
        in checks.start_pose(open_evaluator(*BIPED[:2], scene, changes=crossed).env.robot).finding.message
    )


def test_conflicting_sources_fail_and_missing_facts_are_skipped(evaluator):
    assert checks.provenance(override(evaluator.env.contract, {"kp": 1}, Source.CONFLICTING)).status == "fail"
    assert (
        checks.command_range(override(evaluator.env.contract, {"commands.trained": None}), [], []).status == "skipped"
    )
