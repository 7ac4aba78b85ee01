"""Policies and setups that once passed, although the robot did not do what was asked or nothing was tested."""

import gymnasium
import numpy as np
import pytest

import gkjax
from gkjax import InvalidInput, example
from gkjax.cli.main import main
from gkjax.envs.legged.setup import load_setup
from gkjax.envs.legged.support import is_held_up
from gkjax.envs.trial import Outcome, Trial
from gkjax.release.battery import Regression
from gkjax.release.regression import Pair, judge_pairs
from tests.release import toys
from tests.support import BIPED, answer, codes, edited

pytestmark = pytest.mark.slow
KEYS = {"chunk": 8}  # one size, so that the tests share their compiled programs
WALK = {key: value for key, value in toys.BIPED.items() if key != "success"} | {
    "task": {"command": [0.5, 0, 0], "seconds": 3}
}
SHORT_TEST = {"p0": 0.2, "p1": 0.9}
END = "</worldbody>"
HELD = {
    "welded": (END, f'{END}<equality><weld body1="torso"/></equality>'),
    "weightless": ('timestep="0.005"', 'timestep="0.005" gravity="0 0 0"'),
    "hung": (
        END,
        f'<site name="hook" pos="0 0 2"/>{END}<tendon><spatial range="0 1.5"><site site="hook"/><site site="eye"/>'
        "</spatial></tendon>",
    ),
}


@pytest.fixture
def case(data):
    return lambda name: (data / f"cases/biped_{name}.onnx", *BIPED[1:])


@pytest.mark.parametrize(
    ("name", "command", "kind"),
    [
        ("circles", (0.5, 0, 0), "veering"),
        ("crabs", (0.5, 0, 0), "veering"),
        ("too_fast", (0.5, 0, 0), "too fast"),
        ("too_slow", (0.5, 0, 0), "partial"),
        ("jitters", (0, 0, 0), "jitter"),
        ("backwards", (0.5, 0, 0.3), "wrong sign"),
    ],
)
def test_run_and_the_gate_fail_and_compare_finds_it_worse(case, name, command, kind, tmp_path):
    walked = gkjax.run(*case(name), command=command, seeds=2, seconds=3, **KEYS)
    assert walked.exit_code == 5 and walked.summary["failure_kinds"][kind] == 2
    assert ("JITTER" if kind == "jitter" else "COMMAND_NOT_FOLLOWED") in codes(walked)
    battery = toys.battery(tmp_path, WALK, performance=SHORT_TEST)
    assert gkjax.gate(battery, case(name)[0], **KEYS).verdict == "FAIL"
    battery = toys.battery(tmp_path, WALK, success={"type": "upright"})
    compared = gkjax.compare(battery, case(name)[0], example.POLICY, seeds=8, **KEYS)
    assert toys.checks(compared)["paired_tracking"]["status"] == "FAIL" and "TASK_NOT_ASKED" in codes(compared)


def test_walking_in_circles_fails_every_study_and_ranks_last(case, tmp_path, capsys):
    (schedule := tmp_path / "a.csv").write_text("0,0.5,0,0")
    assert gkjax.task(*case("circles"), schedule=schedule, seconds=3, seeds=1, **KEYS).exit_code == 5
    assert gkjax.grid(*case("circles"), axes={"payload_kg": 1}, seconds=3, seeds=1, **KEYS).exit_code == 5
    assert gkjax.margins(*case("circles"), seconds=2, **KEYS).exit_code == 5
    policies = f"policy={case('circles')[0]},{example.POLICY}"
    assert main(["run", "-m", "setup=biped", policies, "seeds=2", "seconds=3", "chunk=8", f"out={tmp_path}"]) == 5
    assert "job 1 (policy=" in " ".join(capsys.readouterr().out.split())


def test_walking_off_under_a_zero_command_fails(tmp_path):
    good = gkjax.load_policy(example.POLICY)

    def apply(params, carry, obs):
        return good.apply(params, carry, obs.at[18:27:3].add(1.2))  # 0.6 m/s more in each frame of the command

    eager = gkjax.Policy(apply, good.params, good.carry, good.obs_width, good.action_width)
    task = {"command": [0, 0, 0], "seconds": 3}
    battery = toys.battery(tmp_path, WALK, task=task, set={"terms.gait_phase.zero_below": None}, performance=SHORT_TEST)
    result = gkjax.gate(battery, eager, **KEYS)
    assert result.verdict == "FAIL" and {row["length"] for row in result.trials} == {150}


@pytest.mark.parametrize(("name", "axes"), [("cannot_turn", {"wz"}), ("too_slow", {"vx", "wz"})])
def test_an_envelope_fails_on_the_axis_that_is_not_followed(case, name, axes):
    result = gkjax.envelope(*case(name), resolution=1, probes=False, **KEYS)
    assert result.exit_code == 5 and {side["axis"] for side in result.summary["unfollowed"]} == axes
    assert "AXIS_NOT_FOLLOWED" in codes(result) and "whole range" not in str(result.findings)


def test_a_robot_that_only_stands_fails_between_pushes_and_under_a_joystick(case, tmp_path):
    pushed = tmp_path / "pushed.yaml"
    pushed.write_text("{schedule: [[0,0,0,0],[1.5,0.5,0,0]], seconds: 6, pushes: [{every: 2, kick_mps: 0.05}]}")
    joystick = tmp_path / "joystick.csv"
    joystick.write_text("\n".join(f"{t:.1f},{0.3 + 0.2 * np.sin(t):.3f},0,0" for t in np.arange(0, 6, 0.1)))
    for schedule in (pushed, joystick):
        battery = toys.battery(tmp_path, WALK, task=schedule.name, performance=SHORT_TEST)
        for files, task_code, gate_code in ((case("stands"), 5, 1), (BIPED, 0, 0)):
            assert gkjax.task(*files, schedule=schedule, seeds=2, **KEYS).exit_code == task_code
            assert gkjax.gate(battery, files[0], **KEYS).exit_code == gate_code


def test_a_push_that_would_never_fire_is_refused(tmp_path):
    task = {"command": [0.5, 0, 0], "seconds": 3, "pushes": [{"every": 2.5, "force_n": 5000}]}
    with pytest.raises(InvalidInput, match="never fires"):
        gkjax.gate(toys.battery(tmp_path, WALK, task=task, performance={}))
    (schedule := tmp_path / "a.csv").write_text("0,0.5,0,0")
    with pytest.raises(InvalidInput, match="never fires"):
        gkjax.task(*BIPED, schedule=schedule, seconds=5, punch_n=5000)


def test_a_gate_refuses_a_segment_that_it_cannot_judge(tmp_path):
    task = {"schedule": [[0, 0, 0, 0], [2.9, 0.3, 0, 0]], "seconds": 3}
    with pytest.raises(InvalidInput, match=r"command at 2\.9 s is too brief"):
        gkjax.gate(toys.battery(tmp_path, WALK, task=task, performance={}), **KEYS)


def held_scene(how, folder):
    eye = ('<freejoint name="base"/>', '<freejoint name="base"/><site name="eye"/>')
    return edited(example.SCENE, folder, eye, HELD[how])


@pytest.mark.parametrize("how", HELD)
def test_every_way_of_holding_a_robot_up_is_seen(how, tmp_path, evaluator):
    assert is_held_up(load_setup(*BIPED[:2], held_scene(how, tmp_path)).robot)
    assert not is_held_up(evaluator.env.robot)


def test_a_robot_that_is_held_up_passes_nothing(tmp_path):
    scene = held_scene("welded", tmp_path)
    battery = toys.battery(tmp_path, toys.BIPED, scene=str(scene), performance=SHORT_TEST, set={"action.scale": 0})
    gate = gkjax.gate(battery, out=tmp_path / "o", **KEYS)
    assert gate.verdict == "INCONCLUSIVE" and "balance was not tested" in answer(gate)
    assert 'errors="1"' in (tmp_path / "o/junit.xml").read_text()
    limp = {"command": (0, 0, 0), "zero_action": True, "seeds": 1, "seconds": 2, **KEYS}
    for result in (gkjax.run(*BIPED[:2], scene, **limp), gkjax.run(*BIPED, params={"opt.gravity.2": 0}, **limp)):
        assert result.verdict == "UNDETERMINED" and "ROBOT_HELD_UP" in codes(result)


def test_limits_and_comparisons_say_nothing_of_a_robot_that_always_falls(tmp_path):
    sections = {"safety": {"limits": {"torque": 999}}, "regression": {"baseline": str(example.POLICY)}}
    result = gkjax.gate(toys.battery(tmp_path, WALK, set={"kp": 1}, **sections), seeds=8, **KEYS)
    assert {check["status"] for check in result.summary["checks"]} == {"INCONCLUSIVE"}
    assert {"SAFETY_ON_FAILURES", "NEITHER_SUCCEEDS"} <= codes(result)


@pytest.mark.parametrize(("pairs", "lost"), [(6, 6), (30, 6)])
def test_a_scenario_that_is_lost_is_not_made_up_for_by_another(pairs, lost):
    def episode(scenario, success):
        return Outcome(Trial(scenario=scenario), "native", "ended", 1.0, success=success, total=1.0)

    both = [Pair(episode("a", True), episode("a", index >= lost)) for index in range(pairs)]
    both += [Pair(episode("b", index >= lost), episode("b", True)) for index in range(pairs)]
    statuses = {check.name: check.status for check in judge_pairs(both, Regression(), ["a", "b"])}
    assert statuses["paired_success in a"] == "INCONCLUSIVE"


def test_equal_tracking_errors_do_not_hide_a_turn_that_is_lost(tmp_path):
    good = gkjax.load_policy(example.POLICY)

    def turning(share):
        def apply(params, carry, obs):
            return good.apply(params, carry, obs.at[20:27:3].multiply(share))

        return gkjax.Policy(apply, good.params, good.carry, good.obs_width, good.action_width)

    battery = toys.battery(tmp_path, toys.BIPED, task={"command": [0.5, 0, 0.3], "seconds": 3})
    result = gkjax.compare(battery, turning(0.3), turning(1.7), seeds=8, **KEYS)
    assert result.verdict == "INCONCLUSIVE" and "only the baseline does its task" in answer(result)


def test_a_hair_less_tracking_is_no_regression(tmp_path):
    good = gkjax.load_policy(example.POLICY)

    def apply(params, carry, obs):
        carry, action = good.apply(params, carry, obs)
        return carry, 1.02 * action

    other = gkjax.Policy(apply, good.params, good.carry, good.obs_width, good.action_width)
    battery = toys.battery(tmp_path, WALK)
    assert gkjax.compare(battery, other, example.POLICY, seeds=8, **KEYS).verdict == "PASS"
    assert gkjax.compare(battery, other, example.POLICY, regression={"tolerance": 0}, seeds=8, **KEYS).verdict == "FAIL"


def test_a_policy_that_gives_nan_fails_and_is_named(case, tmp_path):
    walked = gkjax.run(*case("nan"), seeds=2, seconds=3, **KEYS)
    gate = gkjax.gate(toys.battery(tmp_path, WALK, performance={}), case("nan")[0], **KEYS)
    assert (walked.verdict, gate.verdict) == ("TASK_FAILURE_OBSERVED", "FAIL")
    for result in (walked, gate):
        assert result.findings[0].code == "POLICY_NOT_FINITE" and "biped_nan.onnx" in result.findings[0].message
        assert "DIVERGED" not in codes(result)


def test_a_gate_keeps_within_the_contracts_torque_limits_and_run_says_that_it_does_not(tmp_path):
    battery = toys.battery(tmp_path, WALK, set={"effort_limit": 2}, performance=SHORT_TEST)
    assert [gkjax.gate(battery, limits=limits, **KEYS).verdict for limits in (None, "scene")] == ["FAIL", "PASS"]
    assert "CONTRACT_LIMITS_UNUSED" in codes(gkjax.run(*BIPED, set={"effort_limit": 2}, seeds=1, seconds=1, **KEYS))


def test_a_gates_seeds_draw_what_vary_says(tmp_path):
    battery = toys.battery(tmp_path, WALK, performance=SHORT_TEST)
    assert "Only the start varied" in answer(gkjax.gate(battery, **KEYS))
    assert gkjax.gate(battery, vary={"friction": (0.01, 0.02)}, **KEYS).verdict == "FAIL"


class Unseeded(toys.Slider):
    def reset(self, *, seed=None, options=None):
        return super().reset(seed=0)


gymnasium.register("Unseeded-v0", Unseeded, max_episode_steps=4)


def test_identical_episodes_count_once(tmp_path):
    result = gkjax.gate(toys.battery(tmp_path, toys.SLIDER, env="Unseeded-v0", performance={}), toys.seek)
    assert result.verdict == "INCONCLUSIVE" and "EPISODES_IDENTICAL" in codes(result)
    assert result.summary["checks"][0]["success_rate_ci95"] == pytest.approx([0.025, 1])
