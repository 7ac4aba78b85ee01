"""Unitree's deploy.yaml."""

import contextlib

import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from gkjax import GkjaxError, InvalidInput, Unsupported
from gkjax.contract import Naming, Source, load_contract, pipeline
from gkjax.contract.naming import TABLES
from tests.support import edited


def deploy(slots, gains):
    """A config in which slot s has kp 100 + s, and policy joint i has the pose i / 10."""
    count = len(slots)
    return {
        "joint_ids_map": slots,
        "step_dt": 0.02,
        "stiffness": [100.0 + slot for slot in range(gains)],
        "damping": [float(slot) for slot in range(gains)],
        "default_joint_pos": [i / 10 for i in range(count)],
        "actions": {"JointPositionAction": {"scale": [0.25] * count, "offset": [0.0] * count, "clip": None}},
        "observations": {
            "joint_vel_rel": {"params": {}, "clip": None, "scale": [0.05] * count, "history_length": 2},
            "gait_phase": {"params": {"period": 0.8}, "clip": [-5, 5], "scale": None, "history_length": 2},
        },
    }


def load(folder, data, naming=None):
    path = folder / "deploy.yaml"
    path.write_text(yaml.safe_dump(data, sort_keys=False))
    return load_contract(path, naming)


def test_h1_skips_its_empty_slot(tmp_path):
    contract = load(tmp_path, deploy([7, 8, 6, 10, 11, 19, 0], 20), Naming("h1"))
    parts = ("left_hip_yaw", "right_hip_yaw", "torso", "left_ankle", "right_ankle", "left_elbow", "right_hip_roll")
    assert contract.joints == tuple(f"{part}_joint" for part in parts)
    assert contract.kp == (107, 108, 106, 110, 111, 119, 100)
    assert contract.default_pose[:3] == (0, 0.1, 0.2)
    assert contract.sources["joints"] == Source.FILE_TABLE
    with pytest.raises(InvalidInput, match="no joint in slot 9 of the h1"):
        load(tmp_path, deploy([8, 9], 20), Naming("h1"))


def test_a_count_alone_names_nothing(tmp_path):
    contract = load(tmp_path, deploy(list(range(29)), 29))
    assert (contract.joints[3], contract.sources["joints"]) == ("slot_3", Source.UNKNOWN)


def test_an_unknown_robot_takes_the_scenes_actuator_order(tmp_path):
    contract = load(tmp_path, deploy([2, 0, 1], 3), Naming(joints=["a", "b", "c"]))
    assert (contract.joints, contract.sources["joints"]) == (("c", "a", "b"), Source.INFERRED)


def test_a_known_robot_takes_the_table_whatever_the_scenes_order(tmp_path):
    shuffled = [f"robot/{name}" for name in reversed(TABLES["go2"])]
    assert load(tmp_path, deploy([3, 0], 12), Naming(joints=shuffled)).joints == ("FL_hip_joint", "FR_hip_joint")


def test_a_small_robot_with_familiar_names_in_another_order_is_ambiguous(tmp_path):
    names = ["left_hip_yaw_joint", "left_hip_pitch_joint"]
    with pytest.raises(InvalidInput, match="robot=g1 or robot=scene"):
        load(tmp_path, deploy([0, 1], 2), Naming(joints=names))
    assert load(tmp_path, deploy([0, 1], 2), Naming("scene", names)).joints == tuple(names)


def test_switches_and_the_clock(tmp_path):
    data = deploy([0, 1], 2)
    velocity, clock = data["observations"].values()
    data["observations"] = {
        "joint_vel_rel": velocity,
        "scale_first": True,
        "gait_phase": clock,
        "use_gym_history": True,
    }
    contract = load(tmp_path, data)
    assert (contract.history.layout, contract.scale_first, contract.obs_width) == ("frame_major", True, 8)
    angle = 2 * np.pi * 2 * 0.02 / 0.8  # one step at the reset, and one before the first reading
    np.testing.assert_allclose(first_observation(contract)[-2:], [np.sin(angle), np.cos(angle)], atol=1e-6)


def first_observation(contract):
    """Everything turns at 8 rad/s."""
    layout, arrays = pipeline.compile_contract(contract)
    signals = pipeline.Signals(*np.full((3, 3), 8.0), *np.full((2, 2), 8.0), np.ones(3))
    return pipeline.observe(layout, arrays, pipeline.init(layout, "numpy"), signals)[1]


@pytest.mark.parametrize(("place", "gyro", "joint"), [(0, 4, 4), (1, 2.5, 4), (2, 2.5, 2.5)])
def test_scale_first_acts_only_on_the_terms_below_it(tmp_path, place, gyro, joint):
    term = {"params": {}, "clip": [-5, 5], "scale": 0.5, "history_length": 1}
    entries = [("base_ang_vel", term), ("joint_vel_rel", term)]
    entries.insert(place, ("scale_first", True))
    contract = load(tmp_path, deploy([0, 1], 2) | {"observations": dict(entries)})
    assert first_observation(contract)[[0, -1]].tolist() == [gyro, joint]
    assert len(contract.notes) == place


def test_a_switch_at_the_top_is_never_read(tmp_path):
    contract = load(tmp_path, deploy([0, 1], 2) | {"use_gym_history": True})
    assert contract.history.layout == "term_major" and "use_gym_history: Unitree's controller" in contract.notes[0]


@pytest.mark.parametrize(
    ("change", "error", "cause"),
    [
        ({"joint_ids_map": [1, 1]}, InvalidInput, "slot 1 appears twice"),
        ({"joint_ids_map": [0, 5]}, InvalidInput, "stiffness: 2 values"),
        ({"default_joint_pos": [0.0]}, InvalidInput, "default_joint_pos: 1 values where 2"),
        ({"step_dt": 0}, InvalidInput, "step_dt: should be greater"),
        ({"stiffness": [1.0, float("nan")]}, InvalidInput, r"stiffness\[1\]: should be a finite"),
        ({"damping": [1.0, True]}, InvalidInput, r"damping\[1\]: should be a number"),
        ({"stifness": 3}, InvalidInput, "did you mean stiffness"),
        ({"observations": {"height_scan": {"scale": 1, "history_length": 1}}}, Unsupported, "height_scan"),
        ({"observations": {"obs": {"last_action": {"scale": 1}}}}, InvalidInput, "obs.last_action.history_length: mis"),
        ({"actions": {"JointPositionAction": {"scale": 1, "offset": 0, "joint_ids": [2]}}}, InvalidInput, "joint_ids"),
        ({"actions": {"JointEffortAction": {"scale": 1, "offset": 0}}}, Unsupported, "JointEffortAction"),
    ],
)
def test_refusals(tmp_path, change, error, cause):
    with pytest.raises(error, match=f"deploy.yaml.*{cause}"):
        load(tmp_path, deploy([0, 1], 2) | change)


JUNK = st.recursive(
    st.none() | st.booleans() | st.integers(-3, 600) | st.floats() | st.text("ab.*", max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["scale", "a", 1]), inner, max_size=2),
    max_leaves=4,
)


@pytest.mark.slow
@given(st.data())
def test_a_mutated_file_gives_a_contract_or_a_refusal(tmp_path_factory, data):
    for _ in range(8):
        config = node = deploy([1, 0], 2)
        key = data.draw(st.sampled_from(list(node)))
        while isinstance(node[key], dict) and node[key] and data.draw(st.booleans()):
            node, key = node[key], data.draw(st.sampled_from(list(node[key])))
        node[key] = data.draw(JUNK)
        with contextlib.suppress(GkjaxError):
            assert load(tmp_path_factory.getbasetemp(), config).obs_width > 0


def test_g1_gains_are_in_sdk_order_and_the_pose_in_policy_order(data):
    contract = load_contract(data / "g1_rl_lab/deploy.yaml", Naming("g1"))
    by_name = dict(zip(contract.joints, zip(contract.kp, contract.kd, contract.default_pose)))
    assert by_name["left_knee_joint"] == (150, 4, 0.3)
    assert by_name["right_shoulder_roll_joint"] == (40, 10, -0.25)
    assert contract == load_contract(data / "g1_rl_lab/deploy.2025-07.yaml", Naming("g1"))


def test_a_g1_config_saved_on_windows_reads_the_same(data, tmp_path):
    source = data / "g1_rl_lab/deploy.yaml"
    saved = edited(source, tmp_path, ("step_dt: 0.02", "step_dt: 2e-2\t# 50 Hz"))
    saved.write_bytes(b"\xef\xbb\xbf" + saved.read_bytes().replace(b"\n", b"\r\n"))
    assert load_contract(saved) == load_contract(source)
