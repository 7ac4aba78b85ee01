"""Third-party policies, against figures that were measured with other harnesses."""

import numpy as np
import pytest

import gkjax
from gkjax.contract import override
from gkjax.contract.naming import TABLES
from gkjax.rollout.recording import record
from gkjax.studies.check import symmetry
from gkjax.studies.stability import LinearizedPlant
from tests.support import MJX, codes, open_evaluator, walk

pytestmark = [pytest.mark.slow, pytest.mark.long]


@pytest.fixture(scope="module")
def g1_lab(g1):
    return open_evaluator(*g1)


@pytest.mark.parametrize(
    ("config", "scene", "metres"),
    [
        ("g1_rl_lab/deploy.yaml", "g1_unitree_mujoco/scene_29dof.xml", 4.69),
        ("g1_rl_lab/deploy.2025-07.yaml", "g1_unitree_mujoco/scene_29dof.xml", 4.69),
        ("g1_rl_mjlab/deploy.yaml", "g1_unitree_mujoco/scene_29dof.xml", 4.28),
        ("g1_retrained/deploy.yaml", "g1_unitree_mujoco/scene_29dof.xml", 4.71),
        ("go2_rl_lab/deploy.yaml", "go2_unitree_mujoco/scene.xml", 3.74),
    ],
)
def test_the_walk(data, config, scene, metres):
    result = gkjax.run((data / config).with_name("policy.onnx"), data / config, data / scene, seeds=1)
    assert (result.exit_code, result.summary["distance_m"]) == (0, pytest.approx(metres, rel=0.02))


def test_a_scene_with_prefixes_servos_and_a_floor_on_a_body(data):
    files = ("g1_rl_mjlab/policy.onnx", "g1_rl_mjlab/deploy.yaml", "traces/mjlab_g1_a/model_xml/scene.xml")
    assert gkjax.run(*(data / name for name in files), seeds=2, seconds=3).exit_code == 0


def test_drives_zero_action_and_no_armature(g1_lab):
    drives = ("native_implicit", "explicit_zoh", "python_pd", "standin_implicit")
    trials = [walk(10, changes={"drive": drive}) for drive in drives]
    trials += [walk(10, changes={"drive": "explicit_zoh", "sim_dt": 0.005}), walk(3, zero_action=True)]
    trials += [walk(3, changes={"drive": drive}, params={"armature": 0}) for drive in ("python_pd", "native_implicit")]
    *walks, slow, limp, explicit, implicit = g1_lab.run(trials, "")
    assert [o.distance_m for o in (*walks, slow)] == pytest.approx([4.69, 4.69, 4.69, 4.65, 4.95], abs=0.02)
    assert "wrist" in g1_lab.env.robot.joint_names[slow.saturation.argmax()] and slow.saturation.max() > 0.5
    assert limp.fell and 1 < limp.seconds < 2
    assert explicit.fell and explicit.seconds < 1 and implicit.upright


def test_the_pd_margin_and_the_unstable_modes(g1_lab):
    margins = LinearizedPlant.of(g1_lab, walk()).pd_margins(record(g1_lab, walk())[1].qpos)
    assert "wrist_roll" in g1_lab.env.robot.joint_names[margins.argmax()] and margins.max() == pytest.approx(
        3.88, abs=0.01
    )
    trials = [walk(changes={"drive": "python_pd"}, params=params) for params in ({}, {"armature": 0})]
    nominal, bare = (LinearizedPlant.of(g1_lab, trial).modes() for trial in trials)
    assert (nominal.unstable, nominal.tipping, bare.unstable + bare.tipping) == (0, 1, 11)


def test_symmetry_sees_lists_read_in_the_wrong_order(g1_lab):
    contract = g1_lab.env.contract
    slots = [TABLES["g1"].index(name) for name in contract.joints]

    def counts(**changes):
        return [
            len(pairs) for pairs in symmetry(g1_lab.env.robot, override(contract, changes)).details.mismatched.values()
        ]

    assert counts() == [0, 0, 0]
    assert counts(default_pose=np.array(contract.default_pose)[slots].tolist()) == [9, 0, 0]
    assert counts(**{k: np.array(getattr(contract, k))[np.argsort(slots)].tolist() for k in ("kp", "kd")}) == [0, 3, 3]


def test_the_g1s_envelope(g1, tmp_path):
    summary = gkjax.envelope(*g1, resolution=2, out=tmp_path).summary
    (back, forward), (right, left) = summary["dead_zone"]["vx"], summary["dead_zone"]["vy"]
    assert -0.20 < back <= -0.15 and 0.20 <= forward < 0.22
    assert -0.28 < right <= -0.25 and 0.25 <= left < 0.28
    assert summary["dead_zone"]["wz"] == [-0.2, 0.2]
    assert sorted(row["share"] for row in summary["yaw_while_walking"]) == pytest.approx([0.67, 0.73], abs=0.01)
    assert {row["state"] for row in summary["standstill"]} == {"still"}
    assert all(row["after_kick"] == ("moving" if row["command"][1] else "still") for row in summary["standstill"])
    assert (summary["pushes"]["punches"]["survived"], summary["pushes"]["punches"]["trials"]) == (0, 10)


def test_issue145(g1, tmp_path):
    result = gkjax.task(*g1, task="issue145", seeds=2, out=tmp_path)
    assert (result.verdict, result.evidence, result.exit_code) == ("TASK_FAILURE_OBSERVED", "L1", 5)
    assert [s["kind"] for s in result.summary["segments"] if s["kind"]] == ["dead zone"] * 5 + ["fall"]
    assert result.summary["fall_time_s"]["median"] == pytest.approx(27.4, abs=0.15)
    assert {"CONTRACT_NOT_EXCLUDED", "CONTROLLER_ASSUMED"} <= codes(result)


def test_a_broken_config_falls_and_has_no_dead_zone(data, g1):
    result = gkjax.envelope(g1[0], data / "broken_configs/deploy0.yaml", g1[2], resolution=1, seeds=1)
    assert result.exit_code == 5 and "falls at every command" in result.headline
    assert not np.any(list(result.summary["dead_zone"].values())) and "DEAD_ZONE" not in codes(result)


def test_every_study_runs_on_the_go2(go2, tmp_path):
    assert gkjax.envelope(*go2, resolution=1, probes=False, out=tmp_path).summary["follows"]
    checks = {check["name"]: check for check in gkjax.check(*go2, out=tmp_path).summary["checks"]}
    assert (checks["symmetry"]["status"], checks["symmetry"]["details"]["pairs"]) == ("pass", 6)
    assert gkjax.task(*go2, task="issue145", seeds=1, out=tmp_path).summary["segments"][0]["judged"] == 1
    (friction,) = gkjax.margins(*go2, axes="friction", seeds=4, seconds=2, pushes=False).summary["margins"]
    assert friction["inner"]["value"] < friction["nominal"] == 0.4  # the feet's, which have priority
    cells = gkjax.grid(*go2, axes={"payload_kg": [0, 60]}, seeds=1, seconds=2, out=tmp_path).summary["cells"]
    assert [cell["falls"] for cell in cells] == [0, 1]
    assert gkjax.replay(tmp_path, 1, video="none").summary["reproduced"]


def test_mjx_walks_the_g1_as_the_native_engine_does(g1):
    result = gkjax.run(*g1, seeds=1, **MJX)
    assert (result.trials[0]["engine"], result.summary["distance_m"]) == ("mjx", pytest.approx(4.689, rel=0.02))


def test_a_solver_budget_that_falls_is_not_the_policys_failure(g1):
    result = gkjax.run(*g1, seeds=2, seconds=3, solver_iterations=1, **MJX)
    assert result.manifest["lowering"][0]["different_ends"] > 0
    assert (result.exit_code, result.summary["falls"], result.manifest["engine"]) == (0, 0, "native")
    assert "LOWERING_MISMATCH" in codes(result)
