"""`deviation` between the bundled biped's contract and changed copies of it."""

import numpy as np
import pytest

import gkjax
from gkjax import example
from tests.diagnosis.harness import CONTRACT, KP, message, named, save


def deviation(changes, **keys):
    return gkjax.deviation(example.CONTRACT, reference=example.CONTRACT, set=changes, **keys)


def test_a_contract_matches_itself():
    result = deviation({})
    assert (result.verdict, result.findings, result.summary["deviations"]) == ("PASS", [], [])


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"kp": KP[::-1].tolist()}, ("kp", "permutation")),
        ({"action.delay_steps": 1}, ("target", "delay")),
        ({"terms.gait_phase.period": 0.8}, ("gait_phase", "rate")),
        ({"history.fill": "zeros"}, ("history", "init")),
    ],
)
def test_each_change_has_the_pattern_that_verify_would_name(changes, cause):
    result = deviation(changes)
    assert (result.verdict, named(result)) == ("CONTRACT", [cause])


def test_other_effort_limits_are_a_finding_and_no_cause():
    result = deviation({"effort_limit.left_knee_joint": 25})
    assert result.verdict == "PASS"
    assert message(result, "LIMIT_DIFFERENCE").endswith("left_knee_joint 25 for 40")


@pytest.mark.slow
def test_a_trace_sizes_each_change(clean, tmp_path):
    changes = {"action.scale.left_knee_joint": 0.5, "terms.base_ang_vel.scale": -0.25, "history.order": "newest_first"}
    result = deviation(changes, trace=save(tmp_path / "log.npz", clean), out=tmp_path)
    assert named(result) == [("base_ang_vel", "sign"), ("history", "order"), ("target", "scale")]
    errors = result.summary["target_error_rad"]
    knee_actions = clean["action"][:, CONTRACT.joints.index("left_knee_joint")]
    assert errors["left_knee_joint"]["max"] == pytest.approx(0.25 * np.abs(knee_actions).max())
    assert errors["right_knee_joint"]["max"] == 0
