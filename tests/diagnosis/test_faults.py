"""Faults injected into the bundled biped by the independent harness."""

import dataclasses

import numpy as np
import pytest

from gkjax import example
from gkjax.contract import dump_contract, load_contract
from tests.diagnosis import faults
from tests.diagnosis.harness import CONTRACT, JOINTS, KP, LIMIT, Wiring, message, named, simulate, wired
from tests.support import codes

NOISE = {"base_ang_vel": 0.2, "projected_gravity": 0.05, "joint_pos_rel": 0.01, "joint_vel_rel": 1.5}


@pytest.mark.slow
def test_random_faults_are_mostly_named_and_never_misnamed(tmp_path):
    exact = 0
    for seed in range(40):
        outcome, labels, result = faults.attempt(seed, tmp_path)
        assert outcome != "misnamed", (seed, labels, result.causes)
        assert result.verdict != "PASS" or not labels
        exact += outcome == "exact"
    assert exact >= 39


def test_a_clean_log_passes(verify, clean):
    result = verify(clean, policy=example.POLICY)
    assert (result.verdict, result.evidence, result.causes) == ("PASS", "L1", [])
    assert verify(clean, {"kind": "golden"}, policy=example.POLICY).evidence == "L2"
    assert verify(clean, {"kind": "golden"}).evidence == "L1"
    for flag in ("written_by_gkjax", "written_by_gaitkeeper_runner"):
        own = verify(clean, {"kind": "golden", flag: True}, policy=example.POLICY)
        assert (own.verdict, own.evidence, "SELF_CONSISTENT" in codes(own)) == ("PASS", "L1", True)


@pytest.mark.slow
def test_a_wrong_history_hides_no_wrong_scale(verify):
    wiring = dataclasses.replace(wired(joint_vel_rel={"gain": 2.0}), frame_major=True, newest_first=True, fill="zeros")
    result = verify(simulate(wiring))
    assert named(result) == [
        ("history", "init"),
        ("history", "layout"),
        ("history", "order"),
        ("joint_vel_rel", "scale"),
    ]


@pytest.mark.slow
def test_a_cause_gives_the_joint_the_size_and_the_line(verify, tmp_path):
    gain = np.where(np.array(JOINTS) == "left_knee_joint", 1.5, 1)
    (cause,) = verify(simulate(wired(joint_vel_rel={"gain": gain})), out=tmp_path / "out").causes
    lines = example.CONTRACT.read_text().splitlines()
    line = 1 + next(i for i, text in enumerate(lines) if text.startswith("  joint_vel_rel"))
    assert "left_knee_joint 0.075 for 0.05 (1.5 times)" in cause.message
    assert f"terms.joint_vel_rel.scale (contract.yaml line {line})" in cause.message
    report = (tmp_path / "out" / "report.html").read_text()
    assert "Expected against recorded" in report and "left_knee_joint 0.075" in report


@pytest.mark.slow
@pytest.mark.parametrize("frame_major", [False, True])
def test_terms_in_another_order(verify, frame_major):
    terms = list(CONTRACT.terms)
    terms[2:4] = reversed(terms[2:4])
    result = verify(simulate(Wiring(terms=terms, frame_major=frame_major)))
    layout = [("history", "layout")] if frame_major else []
    assert named(result) == layout + [(term, "order") for term in terms[2:4]]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("stages", "expected"),
    [
        ({"joint_pos_rel": {"every": 3}}, [("joint_pos_rel", "rate")]),
        ({"base_ang_vel": {"delay": 14}}, [("base_ang_vel", "delay")]),
        ({"target": {"gain": np.arange(12) > 1}}, [("target", "unfilled")]),
        ({"target": {"variant": "relative", "delay": 2}}, [("target", "delay"), ("target", "relative")]),
    ],
)
def test_rarer_faults(verify, stages, expected):
    assert named(verify(simulate(wired(**stages)))) == expected


@pytest.mark.slow
def test_a_contracts_own_delay_filter_and_clip_are_no_faults(verify):
    stated = {"terms.joint_vel_rel.filter": 0.7, "terms.joint_vel_rel.clip": [-2, 2], "action.delay_steps": 1}
    stages = {"joint_vel_rel": {"smoothing": 0.7, "clip": 2}, "target": {"delay": 1, "empty_line": True}}
    assert verify(simulate(wired(**stages)), set=stated).verdict == "PASS"
    stages["target"]["gain"] = 0.9
    assert named(verify(simulate(wired(**stages)), set=stated)) == [("target", "scale")]
    left_out = [("joint_vel_rel", "clip"), ("joint_vel_rel", "filter"), ("target", "delay")]
    assert named(verify(simulate(), set=stated)) == left_out


def test_a_log_that_starts_within_an_episode(verify, clean):
    late = {key: array[37:] for key, array in clean.items()}
    steps = np.concatenate([np.arange(len(part)) for part in np.split(clean["reset"], np.flatnonzero(clean["reset"]))])
    assert verify(late | {"episode_step": steps[37:]}).verdict == "PASS"
    assert verify(late).verdict == "PASS"
    assert verify({key: array[:190] for key, array in late.items()}).verdict == "UNDETERMINED"  # the clock is unknown


@pytest.mark.slow
@pytest.mark.parametrize("command", [(0, 0, 0), (0.5, 0, 0), (0.4, 0.1, 0.3)])
def test_one_command_is_undetermined(verify, command):
    result = verify(simulate(commands=[command]), policy=example.POLICY)
    assert (result.verdict, result.exit_code, result.causes) == ("UNDETERMINED", 5, [])
    assert "change the command" in message(result, "UNDER_EXCITED")


def test_axes_that_move_together_are_undetermined(verify):
    result = verify(simulate(commands=[(0.2, 0.2, 0.1), (0.3, 0.3, -0.4), (0.1, 0.1, 0.5)]))
    assert result.verdict == "UNDETERMINED"
    assert "make vx and vy differ" in message(result, "UNDER_EXCITED")


def test_explanations_that_tie_are_not_named(verify):
    result = verify(simulate(wired(velocity_commands={"gain": 1.5}), commands=[(0.4, 0, 0)]))
    assert named(result) == [("velocity_commands", "unexplained")]
    assert "tie" in result.causes[0].message


def test_what_no_chain_reproduces_is_unexplained(verify, clean):
    target = clean["target"].copy()
    effort = clean["effort"].copy()
    target[:, 3] += 0.1 * target[:, 3] ** 2
    assert named(verify({k: v for k, v in clean.items() if k != "effort"} | {"target": target})) == [
        ("target", "unexplained")
    ]
    effort[100:140, 3] += 2
    assert named(verify(clean | {"effort": effort})) == [("kp", "unexplained")]


@pytest.mark.slow
def test_noise_passes_only_where_the_trace_states_it(verify):
    stages = {term: {"noise": size} for term, size in NOISE.items()}
    noisy = simulate(wired(**stages))
    stated = verify(noisy, {"obs_noise": NOISE})
    assert stated.verdict == "PASS"
    assert all(term in message(stated, "OBSERVATION_NOISE") for term in NOISE)
    unstated = verify(noisy)
    assert (unstated.verdict, unstated.causes, "UNSTATED_NOISE" in codes(unstated)) == ("UNDETERMINED", [], True)
    stages["base_ang_vel"]["variant"] = "world"
    stages["joint_pos_rel"]["delay"] = 1
    stages["joint_vel_rel"]["gain"] = 0.6
    expected = [("base_ang_vel", "frame"), ("joint_pos_rel", "delay"), ("joint_vel_rel", "scale")]
    assert named(verify(simulate(wired(**stages)), {"obs_noise": NOISE})) == expected


def test_lower_effort_limits_are_reported_and_are_no_mismatch(verify):
    log = simulate(Wiring(limit=LIMIT / 4))
    assert len(verify(log).summary["falls_s"]) == log["reset"].sum() - 2 > 0  # it begins twice without a fall
    assert "left_knee_joint at 10," in message(verify(log, set={"effort_limit": None}), "EFFORT_CLIPPED")
    result = verify(log)
    assert result.verdict == "TASK_FAILURE_OBSERVED" and not result.causes
    assert "left_knee_joint clips at 10 for 40" in message(result, "LIMIT_DIFFERENCE_ACTIVE")
    assert result.summary["effort_clip_levels"]["left_knee_joint"] == pytest.approx(10)


@pytest.mark.slow
def test_rounding_is_forgiven_only_in_an_export(verify, tmp_path):
    log = simulate(Wiring(kp=KP + np.linspace(0.02, 0.045, 12)))
    assert named(verify(log)) == [("kp", "scale")]
    exported = load_contract(example.CONTRACT)
    exported.sources["kp"] = type(exported.sources["kp"]).FILE
    path = tmp_path / "exported.yaml"
    path.write_text(dump_contract(exported))
    result = verify(log, contract=path)
    assert (result.verdict, "export_rounding" in codes(result)) == ("PASS", True)
    assert named(verify(simulate(Wiring(kp=KP * 1.002)), contract=path)) == [("kp", "scale")]


@pytest.mark.parametrize(
    ("channel", "skipped", "says"),
    [("target", ["target"], "record target"), ("effort", ["kp", "kd"], "record effort")],
)
def test_a_check_is_skipped_without_its_channel(verify, clean, channel, skipped, says):
    result = verify({name: array for name, array in clean.items() if name != channel}, policy=example.POLICY)
    assert result.verdict == "PASS"
    assert [check["term"] for check in result.summary["checks"] if check["status"] == "skipped"] == skipped
    assert message(result, "NOT_CHECKED").endswith(says)


def test_terms_at_another_imu_are_left_open(verify, clean):
    result = verify(clean, set={"imu": "torso"})
    assert (result.verdict, result.causes) == ("UNDETERMINED", [])
    assert "base_ang_vel was not checked: it is measured at torso" in message(result, "NOT_CHECKED")


def test_a_log_with_one_episode_passes_and_is_told_to_reset(verify, clean):
    assert "RECORD_NEXT" not in codes(verify(clean))
    result = verify({name: array[:230] for name, array in clean.items()})
    assert result.verdict == "PASS"
    assert "reset once while walking" in message(result, "RECORD_NEXT")


def test_measured_efforts_leave_the_gains_open(verify, clean):
    noise = np.random.default_rng(0).normal(0, 0.05, clean["effort"].shape)
    result = verify(clean | {"effort": clean["effort"] + noise})
    assert (result.verdict, result.causes) == ("UNDETERMINED", [])
    assert "only within noise" in message(result, "GAINS_UNCONFIRMED")


def test_another_policy_rate(verify, clean):
    assert named(verify(clean, {"policy_dt": 0.01})) == [("target", "rate")]
