"""Logs and golden traces that other programs wrote."""

import json

import numpy as np
import pytest

import gkjax
from gkjax.contract import Naming, load_contract
from gkjax.trace import ChannelName, load_trace
from tests.diagnosis.harness import named
from tests.support import codes


def files(data, policy):
    return {"policy": data / policy / "policy.onnx", "contract": data / policy / "deploy.yaml"}


@pytest.mark.slow
@pytest.mark.parametrize("number", range(24))
def test_harness_logs(data, number):
    name = f"log{number:02}.npz"
    label = json.loads((data / "harness_logs" / "labels.json").read_text())[name]
    result = gkjax.verify(data / "harness_logs" / name, **files(data, label["policy"]))
    assert (result.verdict, result.evidence) == (label["verdict"], "L1")
    found = sorted((cause.boundary, cause.term, cause.pattern) for cause in result.causes)
    assert found == sorted((cause["boundary"], cause["term"], cause["pattern"]) for cause in label["causes"])


def test_halved_effort_limits(data):
    log = data / "harness_logs" / "log02.npz"
    plain = gkjax.verify(log, **files(data, "g1_rl_lab"))
    stated = gkjax.verify(log, **files(data, "g1_rl_lab"), preset="unitree_rl_lab_g1_29dof_velocity@4960b84")
    assert plain.verdict == stated.verdict == "PASS"
    assert plain.summary["effort_clip_levels"] and "EFFORT_CLIPPED" in codes(plain)
    assert "LIMIT_DIFFERENCE_ACTIVE" in codes(stated)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mjlab_g1_a", "pybullet_g1"])
def test_golden_traces(data, name):
    trace = data / "traces" / name
    export = files(data, "g1_rl_mjlab")
    live = gkjax.verify(trace, policy=export["policy"])
    assert (live.verdict, live.evidence, set(live.summary["boundaries"].values())) == ("PASS", "L2", {"pass"})
    deployed = gkjax.verify(trace, **export)
    assert named(deployed) == [("target", "scale")] and "export_rounding" in codes(deployed)
    assert "waist_yaw_joint 0.5475 for 0.35" in deployed.causes[0].message


def test_a_golden_trace_keeps_what_dynamics_need(data):
    trace = load_trace(data / "traces" / "mjlab_g1_a")
    qpos = trace.channels[ChannelName.PHYSICS_QPOS]
    assert qpos.values.shape == (5600, 36) and trace.channels[ChannelName.PHYSICS_FORCE].values.shape == (5600, 3)
    assert qpos.times == pytest.approx(0.005 * np.arange(5600))
    assert trace.source_model.is_file() and len(trace.manifest.schedule) == 12
    assert trace.manifest.pushes[0] == (4.0, 0.1, "torso_link", (0, 200, 0))


def test_deviation(data):
    reference = data / "traces" / "mjlab_g1_a" / "contract.live.yaml"
    result = gkjax.deviation(data / "g1_rl_mjlab" / "deploy.yaml", reference=reference)
    scales = {row["column"]: row for row in result.summary["deviations"] if row["field"] == "action.scale"}
    assert named(result) == [("target", "scale")]
    assert [joint for joint, row in scales.items() if row["status"] == "differs"] == ["waist_yaw_joint"]
    assert scales["left_wrist_yaw_joint"]["change"] == pytest.approx(-0.06, abs=0.001)


@pytest.mark.slow
def test_the_g1_walks_with_an_inferred_contract(data, tmp_path):
    summary = gkjax.infer(data / "harness_logs" / "log00.npz", out=tmp_path).summary
    assert [term["scale"] for term in summary["terms"].values()] == [0.2, 1, 1, 1, 0.05, 1]
    assert {term["history"] for term in summary["terms"].values()} == {5}
    assert (summary["history"]["layout"], summary["history"]["order"]) == ("term_major", "oldest_first")
    policy, deploy = files(data, "g1_rl_lab").values()
    assert tuple(summary["joints"]) == load_contract(deploy, Naming("g1")).joints
    scene = data / "g1_unitree_mujoco" / "scene_29dof.xml"
    walk = gkjax.run(policy, tmp_path / "contract.yaml", scene, seeds=1, engine="native")
    assert walk.summary["distance_m"] == pytest.approx(4.69, abs=0.05)
