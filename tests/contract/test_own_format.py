"""gkjax/contract/v1, overrides and presets."""

import pytest

from gkjax import InvalidInput, Unsupported, example
from gkjax.contract import Naming, Source, assumptions, dump_contract, load_contract, override
from tests.support import SAMPLES, edited

PRESET = "unitree_rl_lab_g1_29dof_velocity@4960b84"
SHORT = """
schema: gkjax/contract/v1
joints: [hip, knee]
policy_dt: 0.02
default_pose: [0.1, 0.2]
kp: {"*": 10, knee: 20}
kd: 1
action: {scale: 0.5, clip: [-1, 1]}
terms:
  joint_pos_rel:
  speed: {kind: joint_vel_rel, scale: 0.05, history: 3}
"""


@pytest.fixture
def short(tmp_path):
    path = tmp_path / "short.yaml"
    path.write_text(SHORT)
    return path


def saved(contract, folder):
    path = folder / "saved.yaml"
    path.write_text(dump_contract(contract))
    return path


def test_shorthands_are_written_out_and_gaps_are_marked(short):
    contract = load_contract(short)
    assert (contract.kp, contract.kd, contract.action.offset) == ((10, 20), (1, 1), (0.1, 0.2))
    assert (contract.action.clip, contract.obs_width) == (((-1, 1), (-1, 1)), 8)
    sources = [contract.sources[path] for path in ("kp", "action.offset", "drive", "terms.speed.history")]
    assert sources == ["user", "default", "unknown", "user"]
    assert set(contract.sources) == {path for path, _ in contract.fields()}
    (finding,) = assumptions(contract)
    assert finding.code == "CONTROLLER_ASSUMED"
    assert "action.offset" in finding.message and "kp" not in finding.message


def test_saving_loses_nothing(short, tmp_path):
    for contract in (load_contract(short), load_contract(example.CONTRACT)):
        assert load_contract(saved(contract, tmp_path)) == contract


def test_the_stored_v1_sample_opens():
    contract = load_contract(SAMPLES / "contract.v1.yaml")
    assert (contract.joints[6], contract.kp[6], contract.obs_width) == ("left_knee_joint", 50, 141)
    assert contract.terms["velocity_commands"].scale == (2, 2, 0.5)
    assert contract.sources["velocity_limit"] == Source.UNKNOWN


def test_a_gap_filled_by_hand_becomes_the_users(short, tmp_path):
    path = edited(saved(load_contract(short), tmp_path), tmp_path, ("drive: null", "drive: python_pd"))
    assert load_contract(path).sources["drive"] == Source.USER


def test_overrides_reach_one_joint_and_mark_the_field(short):
    changes = {"kp.hip": 7, "terms": {"speed": {"scale": {"k*": 1}}}, "default_pose": 0.3}
    contract = override(load_contract(short), changes)
    assert (contract.kp, contract.terms["speed"].scale) == ((7, 20), (0.05, 1))
    assert contract.action.offset == (0.3, 0.3)  # it was never stated, so it follows the pose
    assert (contract.sources["default_pose"], contract.sources["action.offset"]) == ("user", "default")


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"action.scal": 1}, "did you mean action.scale"),
        ({"kp.ankle": 1}, "no joint matches ankle"),
        ({"kp": [1, 2, 3]}, "3 values for 2 joints"),
        ({"kd": -1}, "greater than or equal to 0"),
        ({"effort_limit.hip": 5}, "no value for knee"),
        ({"sim_dt": 0.003}, "does not divide"),
        ({"history.layout": "frame_major"}, "same history"),
        ({"joints": ["hip", "hip"]}, "listed twice"),
        ({"action.raw_clip": [1, -1]}, "lower bound first"),
    ],
)
def test_bad_overrides(short, changes, cause):
    with pytest.raises(InvalidInput, match=cause):
        override(load_contract(short), changes)


def test_a_later_version_is_unsupported(short, tmp_path):
    with pytest.raises(Unsupported, match="upgrade"):
        load_contract(edited(short, tmp_path, ("/v1", "/v2")))


def test_slots_saved_without_names_get_them_later(data, tmp_path):
    source = data / "go2_rl_lab/deploy.yaml"
    later = load_contract(saved(load_contract(source), tmp_path), Naming("go2"))
    assert later == load_contract(source, Naming("go2"))
    assert later.joints[:4] == ("FL_hip_joint", "FR_hip_joint", "RL_hip_joint", "RR_hip_joint")


def test_a_preset_fills_gaps_only_and_still_counts_as_assumed(data):
    contract = load_contract(data / "g1_rl_lab/deploy.yaml", Naming("g1"), PRESET, {"sim_dt": 0.004})
    limits = dict(zip(contract.joints, contract.effort_limit))
    assert [limits[f"left_{part}_joint"] for part in ("knee", "hip_yaw", "wrist_yaw", "elbow")] == [139, 88, 5, 25]
    assert [contract.sources[path] for path in ("effort_limit", "sim_dt", "kp")] == ["preset", "user", "file"]
    assert "taken from the preset: drive, effort_limit" in assumptions(contract)[0].message


def test_a_preset_for_another_robot_is_refused():
    with pytest.raises(InvalidInput, match="no joint matches waist_yaw_joint"):
        load_contract(example.CONTRACT, preset=PRESET)
