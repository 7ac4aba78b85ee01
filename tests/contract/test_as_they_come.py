"""Files from the field that are easy to refuse or to misread."""

import pickle

import pytest
import yaml

import gkjax
from gkjax import InvalidInput
from gkjax.contract import Naming, Source, load_contract
from gkjax.envs.legged.task_files import load_task
from gkjax.sim.scene import load_scene
from tests.contract.samples import CART, CONFIGS, MJLAB, ORDER, exported
from tests.support import BIPED, codes, edited

H1_2_LEG = ("hip_yaw", "hip_pitch", "hip_roll", "knee", "ankle_pitch", "ankle_roll")
G1_LEG = ("hip_pitch", "hip_roll", "hip_yaw", "knee", "ankle_pitch", "ankle_roll")


def legs(folder, parts):
    """The naming of a scene with two legs whose joints are in this order."""
    bodies = ""
    for side in ("left", "right"):
        bodies += "".join(f'<body><joint name="{side}_{part}_joint"/><geom size="0.1"/>' for part in parts)
        bodies += "</body>" * len(parts)
    (folder / "legs.xml").write_text(f'<mujoco><worldbody><body><geom size="1"/>{bodies}</body></worldbody></mujoco>')
    return load_scene(folder / "legs.xml").naming


def test_a_table_is_used_only_for_its_own_robot(tmp_path):
    config = yaml.safe_load((CONFIGS / "gym_robot.yaml").read_text()) | {
        "num_actions": 12,
        "num_obs": 47,
        "leg_joint2motor_idx": list(range(12)),
        "kps": list(range(12)),
        "kds": 1,
        "default_angles": 0,
        "arm_waist_joint2motor_idx": [12],
    }
    path = tmp_path / "h1_2.yaml"
    path.write_text(yaml.safe_dump(config))
    h1_2 = load_contract(path, legs(tmp_path, H1_2_LEG)())
    assert (h1_2.joints[0], h1_2.kp[:2], len(h1_2.joints)) == ("left_hip_yaw_joint", (0, 1), 12)
    with pytest.raises(InvalidInput, match="another robot's table"):
        load_contract(path, legs(tmp_path, H1_2_LEG)("g1"))
    with pytest.raises(InvalidInput, match="robot=g1 or robot=scene"):  # a trace does not show its limbs
        load_contract(path, Naming(joints=h1_2.joints))
    assert load_contract(path, legs(tmp_path, G1_LEG)()).sources["joints"] == Source.FILE_TABLE


def test_a_policy_in_another_order_than_its_scene(tmp_path):
    data = yaml.safe_load((CONFIGS / "gym_mujoco.yaml").read_text())
    names = [f"j{index}" for index in range(data["num_actions"])]
    path = tmp_path / "go2.yaml"
    path.write_text(yaml.safe_dump(data | {"mujoco_joint_names": names, "model_joint_names": names[::-1]}))
    contract = load_contract(path)
    assert (
        contract.joints == contract.action_joints[::-1] == contract.term_joints("joint_vel_rel")[::-1] == tuple(names)
    )


def test_mjlab_metadata_with_a_passive_joint(tmp_path):
    policy = exported(tmp_path, MJLAB | {"joint_stiffness": "40,41,0,0", "joint_damping": "1,2,3,4"}, actions=4)
    scene = edited(CART, tmp_path, ('<position joint="neck" kp="5" kv="0.2"/>', ""))
    contract = gkjax.inspect(policy=policy, scene=scene).summary["contract"]
    assert (contract["kd"]["neck"], contract["kd"]["right_hip"]) == (0, 2)
    assert contract["action"]["joints"] == [joint for joint in ORDER if joint != "neck"]
    drafted = gkjax.inspect(policy=policy)
    assert "which are passive" in drafted.summary["gaps"]["kp"] and "CONTRACT_INCOMPLETE" in codes(drafted)


def test_the_metadata_fills_a_draft(tmp_path):
    terms = {"base_ang_vel": None, "joint_pos_rel": None, "velocity_commands": None}
    stated = {"policy_dt": 0.01, "default_pose": [1, 2, 3, 4, 5], "kd": 1, "action": {"scale": 1}, "terms": terms}
    path = tmp_path / "draft.yaml"
    path.write_text(yaml.safe_dump({"schema": "gkjax/contract/v1", "joints": "???", "kp": "???", **stated}))
    contract = load_contract(path, policy=exported(tmp_path, MJLAB))
    assert (contract.joints, contract.kp[1], contract.default_pose[1]) == (ORDER, 5, 2)
    with pytest.raises(InvalidInput, match=r"joints, kp: the draft still has \?\?\?"):
        gkjax.inspect(path, policy=exported(tmp_path, {}))
    with pytest.raises(InvalidInput, match="default_pose: 4 values for 5 joints"):
        load_contract(edited(path, tmp_path, ("- 5\n", "")), policy=exported(tmp_path, MJLAB))


@pytest.mark.parametrize(
    "text",
    [
        "t;vx;vy;wz\r\n0;0,5;0;0\r\n2;0;0;-0,25\r\n",
        "# a, b\n0\t0.5\t0\t0\n2\t0\t0\t-0.25\n",
        "0,\t0.5,\t0,\t0\n2,\t0,\t0,\t-0.25\n",
    ],
)
def test_a_schedule_with_semicolons_or_tabs(tmp_path, text):
    (tmp_path / "walk.csv").write_bytes(text.encode())
    assert [list(row) for row in load_task(tmp_path / "walk.csv").schedule] == [[0, 0.5, 0, 0], [2, 0, 0, -0.25]]


@pytest.mark.parametrize("key", ["policy", "contract"])
@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"t,q0,q1\n0,1,2\n", "a CSV table"),
        (b"\x89MCAP0\r\n\x01", "an MCAP recording"),
        (pickle.dumps({"brax.training": 1}), "a pickle of JAX parameters"),
    ],
)
def test_a_sound_file_of_another_kind_is_named(tmp_path, key, content, kind):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(InvalidInput, match=f"file: {kind}"):
        gkjax.inspect(**dict(zip(("policy", "contract", "scene"), BIPED)) | {key: tmp_path / "file"})


def test_a_tracker_that_takes_two_more_terms(data):
    cause = r"takes 160 .* give 154 .* motion_anchor_pos_b \(3\) and base_lin_vel \(3\) would make up the 6"
    with pytest.raises(InvalidInput, match=cause):
        gkjax.inspect(data / "cases/tracker_154.yaml", policy=data / "cases/tracker_160.onnx")


def test_a_walker_that_also_takes_its_velocity(tmp_path):
    with pytest.raises(InvalidInput, match=r"base_lin_vel \(3\) would make up the 3"):
        gkjax.inspect(policy=exported(tmp_path, MJLAB, obs=14))
