"""The deploy stacks of rl_sar, booster_gym, holosoma and LimX, against values worked by hand and their own walks."""

import json
import shutil

import numpy as np
import pytest

import gkjax
from gkjax import InvalidInput, Unsupported
from gkjax.contract import Naming, Source, load_contract, override, pipeline
from gkjax.contract.compare import differing
from gkjax.contract.load import load_draft
from gkjax.contract.rewrite import Rewriter
from tests.contract.samples import CONFIGS, HOLOSOMA, NAMED, ORDER, exported
from tests.support import edited

RL_SAR = CONFIGS / "cart/rolling/config.yaml"
BOOSTER = CONFIGS / "booster_deploy.yaml"
TRAINING = CONFIGS / "booster_train.yaml"
LIMX = CONFIGS / "limx.yaml"


def observations(contract, steps, command=(1.0, 2.0, 3.0)):
    """At step s every joint is at s + 1 and moves at 10, and the action is 20."""
    layout, arrays = pipeline.compile_contract(contract)
    memory = pipeline.init(layout, "numpy")
    ones = np.ones(len(contract.joints))
    for step in range(steps):
        vectors = np.array([[0.0, 0, 0], [4, 4, 4], [0, 0, -1]])
        signals = pipeline.Signals(*vectors, ones * (step + 1), ones * 10, np.array(command))
        memory, obs = pipeline.observe(layout, arrays, memory, signals)
        memory, target = pipeline.actuate(arrays, memory, np.full(layout.action_width, 20.0), signals.joint_pos)
    return obs, target


def test_rl_sar():
    contract = load_contract(RL_SAR)
    assert (contract.joints, contract.policy_dt, contract.effort_limit) == (ORDER, 0.01, (9,) * 5)
    assert contract.action.velocity_joints == ("left_wheel", "right_wheel") and not contract.notes
    obs, target = observations(contract, 3)
    oldest = [0] * 13
    first = [1.5, 1.5, 0.75, 0.7, 1, 0.7, 0, 0, *[0.5] * 5]
    third = [1.5, 1.5, 0.75, 1.5, 1.5, 1.5, 0, 0, *[0.5] * 5]
    np.testing.assert_allclose(obs, oldest + first + third, atol=1e-6)
    np.testing.assert_allclose(target, [1.05, 0.75, 1.05, 15, 15], atol=1e-6)


def test_rl_sar_away_from_its_base_file(tmp_path):
    scene = Naming(joints=["left_hip", "left_wheel", "right_hip", "right_wheel", "neck"])
    contract = load_contract(edited(RL_SAR, tmp_path), scene)
    assert (contract.joints, contract.sources["policy_dt"]) == (ORDER, Source.INFERRED)
    assert "no base.yaml" in contract.notes[0]
    with pytest.raises(InvalidInput, match=r"give the config\.yaml beside the policy"):
        load_contract(CONFIGS / "cart/base.yaml")


def test_rl_sars_clip_by_joint_bounds_the_targets(tmp_path):
    contract = load_contract(edited(RL_SAR, tmp_path, ("[3, 3, 3, 3, 3]", "[1, 3, 3, 2, 3]")), NAMED)
    np.testing.assert_allclose(observations(contract, 1)[1], [0.55, 0.75, 1.05, 10, 15], atol=1e-6)


def test_booster_drives_the_last_motors():
    legs = load_contract(BOOSTER, Naming(joints=["a", "b"]))
    assert (legs.joints, legs.kp, legs.kd, legs.policy_dt) == (("a", "b"), (40, 50), (1.5, 2.5), 0.01)
    whole = load_contract(BOOSTER, Naming(joints=list("xyzab")))
    obs, target = observations(whole, 21)  # a quarter of a cycle
    np.testing.assert_allclose(obs, [0, 0, -1, 1, 1, 1, 2, 4, 0.75, 0, 1, 20.7, 21.3, 0.5, 0.5, 1, 1], atol=1e-5)
    np.testing.assert_allclose(target, [0, 0.1, 0, 0.8, 0.2], atol=1e-6)
    assert not observations(legs, 1, (0.0, 0, 0))[0][9:11].any()


def test_boosters_training_config_goes_by_parts_of_names():
    contract = load_contract(TRAINING, NAMED)
    assert (contract.kp, contract.default_pose) == ((40, 5, 40, 1, 1), (0.3, 0, 0.2, 0, 0))
    assert (contract.terms["gait_phase"].period, contract.commands.trained.wz) == (0.5, (-2, 2))
    assert "joints" in load_draft(TRAINING).gaps
    with pytest.raises(InvalidInput, match=r"control\.stiffness: no key is a part of the name tail"):
        load_contract(TRAINING, Naming(order=(*ORDER[:4], "tail")))


def test_limx_feeds_an_encoder_and_an_actor():
    contract = load_contract(LIMX)
    assert contract.inputs == {"after_latent": 30, "encoder": 54}

    def frame(step, action):
        angle = 2 * np.pi * 0.04 * step
        positions = step - np.array([0.3, 0, 0, 0, 0.2])
        return [
            1,
            1,
            1,
            0,
            0,
            -1,
            *positions,
            *[0.5] * 5,
            *[action] * 5,
            np.sin(angle),
            np.cos(angle),
            2,
            0.5,
            0.5,
            0.1,
        ]

    expected = [*frame(2, 10), 1.5, 2, 1.5, *frame(1, 0), *frame(2, 10)]
    np.testing.assert_allclose(observations(contract, 2)[0], expected, atol=1e-5)
    reordered = load_contract(LIMX, changes={"joints": list(ORDER)})
    assert reordered.default_pose == (0.3, 0, 0.2, 0, 0)


def test_limx_on_wheels(tmp_path):
    changes = [("decimation", "wheel_joint_damping: 0.8, decimation"), ("27,", "20, jointpos_idxs: [0, 1, 2, 4],")]
    contract = load_contract(edited(LIMX, tmp_path, *changes))
    assert (contract.action.velocity_joints, contract.kp[3], contract.action.scale[3]) == (("right_wheel",), 0, 0.8)
    assert "right_wheel" not in contract.term_joints("past_joint_pos_rel") and "gait_phase" not in contract.terms


def experiment(**terms):
    control = {"action_scale": 0.5, "action_clip_value": 4, "clip_actions": True}
    robot = {"init_state": {"default_joint_angles": {"a": 0.1, "b": 0.2}}, "dof_effort_limit_list": [80.5, 9]}
    config = {
        "robot": robot | {"control": control | {"action_scales_by_effort_limit_over_p_gain": True}},
        "simulator": {"config": {"sim": {"fps": 200, "control_decimation": 2}}},
        "command": {"setup_terms": {"locomotion_gait": {"params": {"gait_period": 0.04}}}},
        "observation": {"groups": {"actor_obs": {"terms": {k: {"func": f"m:{k}", **v} for k, v in terms.items()}}}},
    }
    return HOLOSOMA | {"experiment_config": json.dumps(config)}


def test_holosoma_sorts_its_terms_by_name(tmp_path):
    terms = {"sin_phase": {}, "dof_pos": {"scale": 2}, "command_lin_vel": {}, "cos_phase": {}, "command_ang_vel": {}}
    contract = load_contract(exported(tmp_path, experiment(**terms)))
    obs, target = observations(contract, 1)
    np.testing.assert_allclose(obs, [3, 1, 2, 0, 0, 1.8, 1.6, 1, -1], atol=1e-6)
    np.testing.assert_allclose(target, [4.1, 0.4], atol=1e-6)
    np.testing.assert_allclose(observations(contract, 1, (0.0, 0, 0))[0][[3, 4, 7, 8]], [-1, -1, 0, 0], atol=1e-6)
    with pytest.raises(Unsupported, match="no term for m:height_scan"):
        load_contract(exported(tmp_path, experiment(height_scan={})))


def test_holosomas_tracker_is_not_taken_for_a_walker(data):
    contract = load_draft(data / "field/holosoma/fastsac_g1_29dof_dancing.onnx").complete()
    assert list(contract.terms)[-2:] == ["motion_command", "motion_anchor_ori_b"] and contract.obs_width == 154


@pytest.mark.parametrize(
    ("source", "old", "key"),
    [
        (RL_SAR, "  clip_obs:", "action_delay"),
        (BOOSTER, "  gait_frequency:", "policy.action_delay"),
        (TRAINING, "  action_scale:", "control.action_delay"),
        (LIMX, "  loop_frequency:", "action_delay"),
    ],
)
def test_a_key_that_a_fork_has_added_is_reported(tmp_path, source, old, key):
    contract = load_contract(edited(source, tmp_path, (old, f"  action_delay: 2\n{old}")), NAMED)
    assert f"gkjax does not know, and has not applied: {key}" in contract.notes


@pytest.mark.parametrize(
    ("source", "changes"),
    [
        (RL_SAR, {"kp.neck": 7, "terms.joint_vel_rel.scale": 0.1, "history.order": "newest_first"}),
        (RL_SAR, {"term_order": ["joint_vel_rel", "velocity_commands", "joint_pos_rel"], "action.raw_clip": [-1, 1]}),
        (RL_SAR, {"joints": ["right_hip", "neck", "left_hip", "left_wheel", "right_wheel"]}),
        (BOOSTER, {"kd.right_wheel": 1, "terms.gait_phase.period": 0.5, "policy_dt": 0.02}),
        (TRAINING, {"kp.*_hip": 60, "action.scale": 1, "terms.joint_vel_rel.scale": 0.1}),
        (LIMX, {"kd": 2, "default_pose.neck": 0.1, "terms.velocity_commands.scale": 1}),
    ],
)
def test_an_edit_is_written_in_the_files_own_format(tmp_path, source, changes):
    path = shutil.copytree(CONFIGS, tmp_path / "configs") / source.relative_to(CONFIGS)
    before = load_contract(path, NAMED)
    wanted = override(before, changes)
    rewritten = Rewriter(path, NAMED)(before, wanted)
    assert rewritten.in_kind
    path.write_text(rewritten.after)
    assert differing(wanted, load_contract(path, NAMED)) == []


def test_an_edit_with_no_place_gives_a_gkjax_contract():
    before = load_contract(LIMX)
    assert Rewriter(LIMX, Naming())(before, override(before, {"kp.neck": 1})).unwritable == ["kp"]


GO2 = "../go2_unitree_mujoco/scene.xml"
HOLOSOMA_G1 = "holosoma/fastsac_g1_29dof.onnx"


@pytest.mark.long
@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "config", "scene", "metres"),
    [
        ("rl_sar/go2/himloco/himloco.pt", "rl_sar/go2/himloco/config.yaml", GO2, 4.20),
        ("booster_gym/T1.pt", "booster_gym/train.T1.yaml", "booster_gym/T1_locomotion.xml", 4.17),
        (HOLOSOMA_G1, HOLOSOMA_G1, "holosoma/scenes/scene_g1_29dof_wbt_plane.xml", 3.95),
        ("go2_rl_gym/go2_cts_150k.pt", "go2_rl_gym/go2.yaml", "go2_rl_gym/flat.xml", 3.82),
        ("tron1/policy.onnx", "tron1/params.yaml", "tron1/robot.xml", 5.42),
    ],
    ids=["rl_sar", "booster_gym", "holosoma", "go2_rl_gym", "limx"],
)
def test_a_public_policy_walks_from_its_own_files(data, policy, config, scene, metres):
    files = (data / "field" / name for name in (policy, config, scene))
    result = gkjax.run(*files, command=(0.5, 0, 0), seconds=10, seeds=1, engine="native")
    assert (result.summary["falls"], result.summary["distance_m"]) == (0, pytest.approx(metres, rel=0.03))
