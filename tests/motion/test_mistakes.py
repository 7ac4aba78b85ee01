"""A motion tracker's own mistakes, as `verify` names them in a plain loop's trace and `repair` finds them in files."""

import dataclasses
import json

import numpy as np
import pytest

import gkjax
from gkjax import example
from gkjax.contract import load_contract
from tests.motion.plain_tracker import PlainTracker, table_of_csv
from tests.support import codes, edited

DANCE = (example.DANCE_POLICY, example.DANCE_CONTRACT, example.SCENE)
CONTRACT = load_contract(example.DANCE_CONTRACT)
TABLE = table_of_csv(example.DANCE_CLIP, 30)
LEGS_SWAPPED = [*range(6, 12), *range(6)]
POLICY_ORDER = [0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11]
pytestmark = pytest.mark.slow


def another_dance():
    """Small steps on the spot, with the knees bending in turn."""
    rows = np.tile(TABLE.rows[0], (300, 1))
    for side, phase in ((7, 0), (13, np.pi)):
        bend = np.maximum(np.sin(np.arange(300) / 3 + phase), 0)[:, None]
        rows[:, side : side + 6] += bend * (0.3, 0, -0.15, 0.3, -0.15, 0)
    return dataclasses.replace(TABLE, rows=rows)


def recorded(tmp_path, table=TABLE, contract=CONTRACT, yaw=1.0, from_s=0.0, **keys):
    plain = PlainTracker(example.DANCE_POLICY, contract, example.SCENE, table, **{"anchor": "torso", **keys})
    plain.run(6.5 - from_s, yaw, tmp_path / "trace.npz", from_s)
    return tmp_path / "trace.npz"


def verified(trace, **keys):
    return gkjax.verify(trace, **{"policy": example.DANCE_POLICY, "contract": example.DANCE_CONTRACT, **keys})


def causes(result):
    return [(cause.term, cause.pattern) for cause in result.causes]


def changed(trace, change):
    arrays = dict(np.load(trace))
    change(arrays)
    np.savez(trace, **arrays)
    return trace


@pytest.mark.parametrize("keys", [{}, {"blend": False}, {"from_s": 2.3}, {"yaw": 0.0}])
def test_a_right_loop_passes_however_it_interpolates_and_wherever_it_starts(keys, tmp_path):
    result = verified(recorded(tmp_path, **keys))
    assert (result.exit_code, result.causes) == (0, [])
    assert ("CLIP_TIMING_DIFFERS" in codes(result)) == ("blend" in keys)
    assert ("another heading" in str(result.findings)) == (keys in ({"yaw": 0.0}, {"from_s": 2.3}))


def test_with_a_scene_the_clip_runs_in_closed_loop(tmp_path):
    trace = recorded(tmp_path)
    result = verified(trace, scene=example.SCENE, engine="native", out=tmp_path / "same")
    assert (result.exit_code, result.summary["nominal"]["status"]) == (0, "pass")
    tilted = edited(example.SCENE, tmp_path, ("<option ", '<option gravity="4 0 -9" '))
    assert verified(trace, scene=tilted, engine="native").summary["nominal"]["status"] == "fail"


@pytest.mark.parametrize(
    ("keys", "cause", "words"),
    [
        ({"table": dataclasses.replace(TABLE, fps=50)}, ("motion_command", "rate"), "frame rate of 50"),
        ({"table": dataclasses.replace(TABLE, fps=37)}, ("motion_command", "rate"), "frame rate of 37"),
        ({"table": TABLE.with_columns(LEGS_SWAPPED)}, ("motion_command", "permutation"), "another joint order"),
        ({"table": TABLE.with_columns(POLICY_ORDER)}, ("motion_command", "permutation"), "another joint order"),
        ({"table": another_dance()}, ("motion_command", "other_clip"), "no part of dance.csv"),
        ({"table": TABLE.with_w_first()}, ("motion_anchor_ori_b", "quaternion"), "wxyz is read as xyzw"),
        ({"anchor": "left_thigh"}, ("motion_anchor_ori_b", "anchor"), "takes left_thigh as the anchor,"),
        ({"align": False}, ("motion_anchor_ori_b", "heading"), "no heading alignment"),
    ],
)
def test_verify_names_the_mistake_and_no_other(keys, cause, words, tmp_path):
    result = verified(recorded(tmp_path, **keys), scene=example.SCENE)
    assert (result.exit_code, causes(result)) == (1, [cause]) and words in result.causes[0].message


def test_the_mistake_may_be_in_the_contract_and_not_in_the_loop(tmp_path):
    trace = recorded(tmp_path)
    assert causes(verified(trace, motion_fps=60)) == [("motion_command", "rate")]
    assert causes(verified(trace, set={"motion.quat_order": "wxyz"})) == [("motion_anchor_ori_b", "quaternion")]


def test_an_order_that_nothing_states_is_neither_blamed_nor_passed(tmp_path):
    result = verified(recorded(tmp_path), set={"motion.sdk_order": None})
    assert (result.exit_code, result.causes) == (5, []) and "nothing states their order" in str(result.findings)


def test_an_anchor_that_needs_the_model_is_not_blamed_without_it(tmp_path):
    result = verified(recorded(tmp_path, anchor="left_thigh"), set={"motion.anchor": "left_thigh"})
    assert (result.exit_code, result.causes) == (5, []) and "CLIP_TERM_NOT_CHECKED" in codes(result)


@pytest.mark.parametrize(
    ("columns", "change", "cause"),
    [
        (slice(12, 24), lambda values: values * 0.05, ("motion_command", "scale")),
        (slice(0, 24), lambda values: values * 2, ("motion_command", "scale")),
        (slice(0, 12), lambda values: values - CONTRACT.default_pose, ("motion_command", "offset")),
        (slice(24, 30), lambda values: values[:, [0, 2, 4, 1, 3, 5]], ("motion_anchor_ori_b", "layout")),
    ],
)
def test_an_ordinary_mistake_in_a_clips_term_is_not_taken_for_another_clip(columns, change, cause, tmp_path):
    def plant(arrays):
        arrays["obs"][:, columns] = change(arrays["obs"][:, columns])

    assert causes(verified(changed(recorded(tmp_path), plant), policy=None)) == [cause]


def test_a_trace_from_training_has_noise_and_starts_anywhere_with_no_alignment(tmp_path):
    def as_training(arrays):
        arrays["obs"][:, 24:30] += np.random.default_rng(0).uniform(-0.05, 0.05, (len(arrays["obs"]), 6))
        arrays["command"] = arrays["obs"][:, :24]
        facts = {"kind": "golden", "obs_noise": {"motion_anchor_ori_b": 0.05}}
        arrays["meta"] = json.dumps(json.loads(str(arrays["meta"])) | facts)

    result = verified(changed(recorded(tmp_path, from_s=3.1, align=False), as_training), policy=None)
    assert (result.summary["boundaries"]["A"], result.causes) == ("pass", [])


def test_the_anchors_position_is_checked(tmp_path):
    as_position = edited(example.DANCE_CONTRACT, tmp_path, ("  base_ang_vel:", "  motion_anchor_pos_b:"))
    keys = {"contract": as_position, "motion": example.DANCE_CLIP, "policy": None}
    trace = recorded(tmp_path, contract=load_contract(as_position))
    assert verified(trace, **keys).summary["boundaries"]["A"] == "pass"

    def negate(arrays):
        arrays["obs"][:, 30:33] *= -1

    assert causes(verified(changed(trace, negate), **keys)) == [("motion_anchor_pos_b", "sign")]


@pytest.mark.parametrize(
    ("table", "term"),
    [
        (TABLE.with_w_first(), "motion_quaternion"),
        pytest.param(TABLE.with_columns(POLICY_ORDER), "motion_joints", marks=pytest.mark.long),
        pytest.param(dataclasses.replace(TABLE, fps=120), "motion_fps", marks=pytest.mark.long),
    ],
)
def test_repair_finds_how_the_clip_is_misread(table, term, tmp_path):
    clip = table.write_csv(tmp_path / "clip.csv")
    result = gkjax.repair(*DANCE, motion=clip, motion_fps=table.fps, out=tmp_path / "out")
    assert (result.summary["status"], [edit["term"] for edit in result.summary["edits"]]) == ("repaired", [term])
    assert "CLIP_CLUE" in codes(result)
    repaired = tmp_path / "out/repaired.yaml"
    again = gkjax.run(example.DANCE_POLICY, repaired, example.SCENE, motion=clip, seeds=2, engine="native")
    assert again.summary["motion"]["joint_error_rad"] < 0.05


@pytest.mark.long
def test_repair_finds_the_policys_own_clip_beside_it(tmp_path):
    result = gkjax.repair(*DANCE, motion=another_dance().write_csv(tmp_path / "steps.csv"))
    assert [edit["text"] for edit in result.summary["edits"]] == ["play dance.csv"]
    assert "another policy's clip" in result.summary["clues"][0]


@pytest.mark.long
@pytest.mark.parametrize(
    ("changes", "term"), [({"motion.align": False}, "motion_heading"), ({"action.scale": 1.5}, "action")]
)
def test_repair_finds_a_mistake_in_the_contract(changes, term):
    assert {edit["term"] for edit in gkjax.repair(*DANCE, set=changes).summary["edits"]} == {term}
