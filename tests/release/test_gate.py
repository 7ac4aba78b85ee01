"""Whole batteries: verdicts, reports, and what must not depend on what."""

import copy
import dataclasses
import json
from xml.etree import ElementTree

import gymnasium
import numpy as np
import pytest

import gkjax
from gkjax import InvalidInput, Unsupported, example
from gkjax.cli.main import main
from gkjax.core.files import sha256
from gkjax.policy import Policy
from gkjax.policy.sb3 import load_sb3
from gkjax.report.write import plain
from gkjax.sim.engines.native import NativeEngine
from tests.release.toys import BIPED, PENDULUM, SLIDER, Slider, balance, battery, checks, seek
from tests.support import SAMPLES, codes

pytestmark = pytest.mark.slow

pytest_plugins = ["pytester"]
MARKUP = "<b>|x*"


def test_failures_are_counted_in_the_order_of_the_seeds(tmp_path):
    def timid(obs):
        return seek(obs) * (obs["desired_goal"] < 0.2)

    result = gkjax.gate(battery(tmp_path, SLIDER, performance={}), timid)
    goals = [np.random.default_rng(row["seed"]).uniform(-1, 1) for row in result.trials]
    ratios = np.cumsum([np.log(0.95 / 0.8 if goal < 0.2 else 0.05 / 0.2) for goal in goals])
    assert result.exit_code == 1 and (ratios <= -np.log(19)).tolist() == [False] * (len(goals) - 1) + [True]


def test_a_limit_on_an_info(tmp_path):
    result = gkjax.gate(battery(tmp_path, SLIDER, safety={"n_episodes": 8, "limits": {"speed": 0.5}}), seek)
    goals = np.abs([np.random.default_rng(row["seed"]).uniform(-1, 1) for row in result.trials])
    (check,) = result.summary["checks"]
    assert (check["violations"], check["first"]["trial"]) == ((goals > 0.5).sum(), (goals > 0.5).argmax())


def test_actions_that_are_not_numbers_never_pass(tmp_path):
    path = battery(tmp_path, PENDULUM, performance={"n_max": 8}, safety={"n_episodes": 2, "limits": {"torque": 1}})
    result = gkjax.gate(path, lambda obs: [np.nan])
    assert checks(result)["success_rate"]["status"] == "FAIL" and "POLICY_NOT_FINITE" in codes(result)


@pytest.mark.parametrize(("gear", "reported"), [(1, "mjx"), (-1, "native")])
def test_a_failure_that_only_mjx_has_is_overturned(gear, reported, tmp_path, monkeypatch):
    """The native engine stands in for MJX, with its motor as it is or reversed."""

    def make_engine(kind, plant, options):
        model = copy.copy(plant.model)
        model.actuator_gear *= gear if kind.name == "mjx" else 1
        return NativeEngine(dataclasses.replace(plant, model=model), options)

    monkeypatch.setattr("gkjax.sim.engines.EngineKind.make", make_engine)
    result = gkjax.gate(battery(tmp_path, PENDULUM, performance={}), balance, engine="mjx", chunk=32)
    assert [row["engine"] for row in result.trials] == [reported] * 18 and result.manifest["replayed_natively"] >= 8
    assert result.exit_code == 0 and ("ENGINES_DISAGREE" in codes(result)) == (gear < 0)


@pytest.fixture(scope="module")
def legged(tmp_path_factory):
    """The candidate is the baseline, except that it goes limp when told to turn."""
    good, folder = gkjax.load_policy(example.POLICY), tmp_path_factory.mktemp("legged")

    def apply(params, carry, obs):
        carry, action = good.apply(params, carry, obs)
        return carry, action * (obs[26] == 0)

    path = battery(
        folder,
        BIPED,
        scenarios={"walk": {"params": {"payload_kg": 1}}, MARKUP: {"task": {"command": [0, 0, 0.5], "seconds": 3}}},
        performance={"p0": 0.4, "p1": 0.9},
        safety={"n_episodes": 2, "limits": {"torque": {"*_knee_joint": 5}, "contact_force": 1e4, "action_rate": 1e3}},
        regression={"baseline": str(example.POLICY), "n_pairs": 8, "metric": "tracking"},
        report_junit="ci/gate.xml",
    )
    candidate = Policy(apply, good.params, good.carry, good.obs_width, good.action_width)
    return folder, candidate, gkjax.gate(path, candidate, out=folder, threads=2)


@pytest.mark.xdist_group("legged gate")
def test_a_legged_comparison_says_where_it_is_worse(legged):
    found = checks(legged[2])
    for name in ("success_rate", "paired_success", "paired_tracking"):
        assert (found[f"{name} in walk"]["status"], found[f"{name} in {MARKUP}"]["status"]) == ("PASS", "FAIL")
    assert found["torque"]["status"] == "FAIL" and found["torque"]["first"]["joint"].endswith("knee_joint")
    assert 50 < found["contact_force"]["worst"]["value"] < 1e4 and found["action_rate"]["worst"]["value"] > 0


@pytest.mark.xdist_group("legged gate")
def test_neither_threads_nor_other_categories_change_a_bit(legged):
    folder, candidate, whole = legged
    alone = gkjax.compare(folder / "battery.yaml", candidate, threads=1, report_junit=folder / "other.xml")
    rows = [row for row in whole.trials if row["category"] == "regression"]
    assert [row | {"trial": 0} for row in alone.trials] == [row | {"trial": 0} for row in rows]
    assert plain(alone.summary["checks"]) == plain(whole.summary["checks"][-6:])


@pytest.mark.xdist_group("legged gate")
def test_every_report_names_its_origins_and_keeps_text_as_text(legged):
    folder, _, result = legged
    texts = {name: (folder / name).read_text() for name in ("result.json", "report.html", "report.md", "junit.xml")}
    for text in texts.values():
        assert sha256(example.SCENE) in text and result.manifest["versions"]["mujoco"] in text and "seed" in text
    assert "<b>|" not in texts["report.html"] and r"\<b\>\|x\*" in texts["report.md"]
    suite = ElementTree.parse(folder / "ci/gate.xml").find("testsuite")
    failed = [case.get("name") for case in suite.iter("testcase") if case.find("failure") is not None]
    assert failed == [name for name, check in checks(result).items() if check["status"] == "FAIL"]
    assert (int(suite.get("tests")), int(suite.get("failures"))) == (len(checks(result)), len(failed))


def test_the_command_line_takes_cotters_spellings_and_edits_sections(tmp_path):
    words = ["--config", str(SAMPLES / "battery.v1.yaml"), "--policy", str(SAMPLES / "sb3/ppo.zip"), f"out={tmp_path}"]
    assert main(["gate", *words]) == 2
    words[3] = str(example.POLICY)
    edits = ["only=safety", "safety.n_episodes=1", "safety.limits.cotter/joint_velocities=0.1"]
    assert main(["gate", *words, *edits]) == 1
    found = json.loads((tmp_path / "result.json").read_text())["summary"]["checks"]
    assert [(check["status"], check["episodes"]) for check in found] == [("PASS", 1), ("FAIL", 1)]


def test_pytest_runs_each_check_as_a_test(pytester):
    limits = {"torque": 1e3, "joint_speed": 0.01}
    path = battery(pytester.path, BIPED, performance={"n_max": 2}, safety={"n_episodes": 1, "limits": limits})
    path.rename("walk.battery.yaml")
    recorded = pytester.inline_run("-p", "gkjax.pytest_plugin")
    passed, _, failed = ([report.head_line for report in reports] for reports in recorded.listoutcomes())
    assert (passed, failed) == (["safety[torque]"], ["performance[success_rate]", "safety[joint_speed]"])


@pytest.mark.parametrize(
    ("base", "changes", "refusal", "message"),
    [
        (PENDULUM, {"perfomance": {}}, InvalidInput, "perfomance: unknown key; did you mean performance"),
        (PENDULUM, {}, InvalidInput, "checks nothing"),
        (PENDULUM, {"performance": None}, InvalidInput, "performance: is empty"),
        (PENDULUM, {"performance": {"p0": 0.99}}, InvalidInput, "performance: p0"),
        (PENDULUM, {"performance": {"n_max": 10**9}}, InvalidInput, "performance.n_max"),
        (PENDULUM, {"schema": "gkjax/battery/v2"}, Unsupported, "schema"),
        (PENDULUM, {"env": "os:Env-v0", "performance": {}}, InvalidInput, "env: os:Env-v0 would import a module"),
        (PENDULUM, {"env": "Hoper-v5", "performance": {}}, InvalidInput, "env: .* did you mean Hopper-v5"),
        (PENDULUM, {"success": SLIDER["success"], "performance": {}}, InvalidInput, "success.key: .* no is_success"),
        (PENDULUM, {"regression": {"margin": None}}, InvalidInput, "regression: margin: is empty"),
        (PENDULUM, {"regression": {}}, InvalidInput, "regression.baseline: missing"),
        (PENDULUM, {"safety": {"limits": {"contact_force": 1}}}, InvalidInput, "safety.* this signal is empty"),
        (PENDULUM, {"safety": {"limits": {"torque": {"hinge": 1}}}}, InvalidInput, "safety.* is empty in hinge"),
        (PENDULUM, {"safety": {"limits": {"torque": {"knee": 1}}}}, InvalidInput, "safety.* nothing matches knee"),
        (SLIDER, {"safety": {"limits": {"cotter/contact_forces": 1}}}, InvalidInput, "safety.* never computes this"),
        (SLIDER, {"safety": {"limits": {"heat": 1}}}, InvalidInput, "safety.limits.heat: .* never gave this signal"),
        (BIPED, {"env": "Ant-v5"}, InvalidInput, "scene: is for a legged robot"),
    ],
)
def test_a_bad_battery_is_refused_in_one_line(base, changes, refusal, message, tmp_path):
    with pytest.raises(refusal, match=rf"battery\.yaml: {message}"):
        gkjax.gate(battery(tmp_path, base, **changes), seek if base is SLIDER else balance)


def test_an_error_in_a_python_policy_is_the_users(tmp_path):
    with pytest.raises(InvalidInput, match="ZeroDivisionError"):
        gkjax.gate(battery(tmp_path, SLIDER, performance={}), lambda obs: 1 / 0)


def test_a_baseline_without_statistics_and_a_battery_that_names_another_algorithm(tmp_path):
    class Fitting(Slider):
        """The sample policy's spaces, on an environment that ends at once."""

        spaces = load_sb3(SAMPLES / "sb3/ppo.zip")[1].spaces
        observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (spaces.obs_width,))
        action_space = gymnasium.spaces.Box(*(np.float32(bound) for bound in (spaces.low, spaces.high)))

        def _seen(self):
            return np.full(self.spaces.obs_width, self.goal, np.float32)

    gymnasium.register("Fitting-v0", Fitting, max_episode_steps=1)
    path = battery(tmp_path, SLIDER, env="Fitting-v0", algo="SAC", vecnormalize=str(SAMPLES / "sb3/ppo.pkl"))
    result = gkjax.compare(path, SAMPLES / "sb3/ppo.zip", SAMPLES / "sb3/ppo.zip", seeds=2)
    assert {"ALGO_DIFFERS", "BASELINE_NOT_NORMALISED"} <= codes(result)
