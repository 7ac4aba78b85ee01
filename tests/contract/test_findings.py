"""Each finding about a contract appears for its own reason, and not otherwise."""

from gkjax.contract import assumptions, load_contract
from tests.contract.samples import CONFIGS, NAMED
from tests.support import edited

DEPLOY = CONFIGS / "deploy.yaml"


def messages(contract):
    return {finding.code: finding.message for finding in assumptions(contract)}


def test_a_named_config_only_lists_what_it_leaves_out():
    found = messages(load_contract(DEPLOY, NAMED))
    assert list(found) == ["CONTROLLER_ASSUMED"]
    assert found["CONTROLLER_ASSUMED"].startswith("no file states sim_dt, drive (native_implicit is used)")
    assert "sim_dt" not in messages(load_contract(DEPLOY, NAMED, changes={"sim_dt": 0.002}))["CONTROLLER_ASSUMED"]


def test_slots_that_nothing_names():
    assert "add scene=PATH" in messages(load_contract(DEPLOY))["JOINTS_UNNAMED"]


def test_a_second_config_with_another_rate(tmp_path):
    other = edited(DEPLOY, tmp_path, ("step_dt: 0.02", "step_dt: 0.04"))
    found = messages(load_contract(DEPLOY, NAMED, also=other))
    assert found["SOURCES_CONFLICT"] == f"policy_dt: 0.02 here, and 0.04 in {other.name}"
    assert found["CONTROLLER_ASSUMED"].endswith("sources disagree on policy_dt")


def test_a_key_that_a_fork_has_added(tmp_path):
    fork = edited(CONFIGS / "gym_mujoco.yaml", tmp_path, ("num_obs: 26", "num_obs: 26\ngait_hz: 2"))
    assert messages(load_contract(fork, NAMED))["NOT_APPLIED"].endswith("has not applied: gait_hz")
