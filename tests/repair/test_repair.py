"""Whole repairs, mostly of mistakes planted in the bundled biped's files. benchmarks/repair.py runs more."""

import numpy as np
import onnx
import pytest
import yaml
from onnx import numpy_helper

import gkjax
from gkjax.envs.legged.setup import load_setup
from gkjax.example import CONTRACT, POLICY, SCENE
from gkjax.sim.obstacles import bare_scene, obstacle_geoms
from gkjax.sim.robot import robot_of
from tests.support import BIPED, codes, edited

pytestmark = pytest.mark.slow

UNSCALED = ("joint_vel_rel: {scale: 0.05,", "joint_vel_rel: {scale: 1,")
WALL = '<geom name="wall" type="box" pos="3.1 0 0.5" size="0.1 0.6 0.5" conaffinity="1"/>'


def test_two_mistakes_are_undone_and_the_given_file_is_left_alone(tmp_path):
    faulty = edited(CONTRACT, tmp_path, UNSCALED, ("  scale: 0.25\n", "  scale: -0.25\n"))
    given = faulty.read_bytes()
    result = gkjax.repair(POLICY, faulty, SCENE, out=tmp_path / "out")
    assert (result.exit_code, result.evidence, result.summary["status"]) == (5, "L1", "repaired")
    assert (tmp_path / "out/repaired.yaml").read_text() == CONTRACT.read_text()
    assert faulty.read_bytes() == given
    assert {change["field"] for change in result.summary["changes"]} == {"terms.joint_vel_rel.scale", "action.scale"}
    assert "REPAIR_NOT_PROOF" in codes(result)
    seeds = {
        stage: {row["seed"] for row in result.trials if row["stage"] == stage} for stage in ("search", "confirmation")
    }
    assert all(seeds.values()) and not seeds["search"] & seeds["confirmation"]


@pytest.mark.long
def test_max_edits_bounds_the_answer(tmp_path):
    faulty = edited(CONTRACT, tmp_path, UNSCALED, ("  scale: 0.25\n", "  scale: -0.25\n"))
    result = gkjax.repair(POLICY, faulty, SCENE, max_edits=1)
    assert result.summary["status"] != "repaired" and len(result.summary["edits"]) <= 1


def test_a_working_contract_gets_no_edit(tmp_path):
    result = gkjax.repair(*BIPED, out=tmp_path)
    assert (result.exit_code, result.summary["status"], result.summary["edits"]) == (0, "not_needed", [])
    assert not (tmp_path / "repaired.yaml").exists()


def test_shuffled_weights_get_no_repair_and_the_time_is_said_to_have_run_out(tmp_path):
    model = onnx.load(POLICY)
    rng = np.random.default_rng(0)
    for tensor in model.graph.initializer:
        array = numpy_helper.to_array(tensor)
        if array.ndim == 2 and min(array.shape) > 1:
            tensor.CopyFrom(numpy_helper.from_array(rng.permuted(array), tensor.name))
    path = tmp_path / "shuffled.onnx"
    onnx.save(model, path)
    result = gkjax.repair(path, CONTRACT, SCENE, budget_s=0.01)
    assert (result.exit_code, result.summary["status"]) == (5, "not_found")
    assert "ran out" in result.headline and {"OUT_OF_TIME", "NO_REPAIR_FOUND"} <= codes(result)


@pytest.mark.parametrize(
    ("replacement", "keys", "told"),
    [
        (('<geom contype="1"', '<geom friction="0.02" contype="1"'), {}, "friction between the feet and the floor"),
        (
            ("</worldbody>", f"{WALL}</worldbody>"),
            {},
            "fails at the box wall, 1 m high and 3.0 m ahead",
        ),
        (("0.567", "0.2"), {"start": {"height": "scene"}}, "when they start on it"),
    ],
    ids=["ice", "wall", "sunk"],
)
def test_a_fault_of_the_scene_is_not_blamed_on_the_config(tmp_path, replacement, keys, told):
    result = gkjax.repair(POLICY, CONTRACT, edited(SCENE, tmp_path, replacement), engine="native", **keys)
    assert (result.exit_code, result.summary["status"], result.summary["edits"]) == (5, "scene", [])
    assert told in result.headline and "SCENE_SUSPECT" in codes(result)


def test_a_mistake_is_found_on_the_bare_floor_of_a_scene_with_obstacles(tmp_path):
    walled = edited(SCENE, tmp_path, ("</worldbody>", f"{WALL}</worldbody>"))
    result = gkjax.repair(POLICY, edited(CONTRACT, tmp_path, UNSCALED), walled, engine="native")
    assert result.summary["status"] == "repaired"
    assert result.files["repaired.yaml"].decode() == CONTRACT.read_text()


def test_the_bare_floor_takes_the_place_of_a_box_that_the_robot_stands_on(tmp_path):
    stage = '<geom name="stage" type="box" pos="0 0 0.2" size="1 1 0.2" conaffinity="1"/></worldbody>'
    setup = load_setup(POLICY, CONTRACT, edited(SCENE, tmp_path, ("</worldbody>", stage), ("0.567", "0.967")))
    assert len(obstacle_geoms(setup.robot)) == 2
    bare = robot_of(bare_scene(setup.robot), setup.contract)
    assert (obstacle_geoms(bare), bare.start_ground_height) == ([], pytest.approx(0.4))


def test_doctor_leads_with_the_repair(tmp_path):
    faulty = edited(CONTRACT, tmp_path, UNSCALED)
    result = gkjax.doctor(POLICY, faulty, SCENE, seeds=4, out=tmp_path / "out")
    assert result.exit_code == 5 and result.summary["advice"][0]["code"] == result.findings[0].code == "REPAIRED"
    assert "joint_vel_rel" in result.headline
    assert yaml.safe_load((tmp_path / "out/repaired.yaml").read_text()) == yaml.safe_load(CONTRACT.read_text())
    page = (tmp_path / "out/report.html").read_text()
    assert page.index("Test the repaired config") < page.index("Repaired, moving") < page.index("The edit")


def test_doctor_has_nothing_to_fix_in_a_healthy_config():
    result = gkjax.doctor(*BIPED, seeds=4, out=None)
    assert result.exit_code == 0 and not any(advice["serious"] for advice in result.summary["advice"])
    assert result.summary["typical"]["varied"]["name"] == "typical"
    assert "margins" in result.summary and "repaired.yaml" not in result.files


def test_the_joint_map_of_a_real_go2_is_restored(data, go2):
    policy, true, scene = go2
    result = gkjax.repair(policy, data / "broken_configs/deploy7.yaml", scene, max_edits=1, out=None)
    assert result.summary["status"] == "repaired"
    assert yaml.safe_load(result.files["repaired.yaml"]) == yaml.safe_load(true.read_text())
