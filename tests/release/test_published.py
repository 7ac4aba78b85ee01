"""cotter's own batteries and policies, unchanged but for their length."""

import pytest

import gkjax
from gkjax import InvalidInput
from tests.release.toys import checks
from tests.support import codes

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def zips(data):
    return data / "gym_policies"


def test_the_pendulum_passes_at_18_of_18(zips):
    only = ["performance", "safety", "regression"]
    result = gkjax.gate(zips / "inverted_pendulum.yaml", zips / "victim_ppo_inverted_pendulum.zip", only=only)
    performance = checks(result)["success_rate"]
    assert (result.exit_code, performance["successes"], performance["episodes"]) == (0, 18, 18)
    assert codes(result) == {"NOTHING_COLLIDES", "SAME_POLICY", "SECTIONS_LEFT_OUT"}


def test_the_ants_torque_is_seen_after_the_gear(zips):
    safety = {"n_episodes": 1, "limits": {"torque": 100}}
    result = gkjax.gate(zips / "ant.yaml", zips / "victim_ant.zip", only=["safety"], safety=safety)
    found = checks(result)
    assert [name for name, check in found.items() if check["status"] != "PASS"] == ["torque"]
    assert (found["torque"]["worst"]["value"], found["cotter/actuator_forces"]["worst"]["value"]) == (150, 1)
    assert result.trials[0]["info.x_position"] > 1


def test_an_untrained_ant_is_no_pass_after_three_episodes(zips):
    result = gkjax.gate(zips / "ant.yaml", zips / "victim_ant_randominit.zip", only=["performance"], seeds=3)
    assert (result.verdict, result.exit_code) == ("INCONCLUSIVE", 5)


def test_fetch_reach_beats_its_untrained_baseline(zips):
    files = zips / "victim_ppo_fetch_reach.zip", zips / "victim_fetch_reach_randominit.zip"
    better, worse = (gkjax.compare(zips / "fetch_reach.yaml", *pair, seeds=6, chunk=2) for pair in (files, files[::-1]))
    assert (better.exit_code, worse.exit_code, checks(worse)["paired_success"]["p_value"]) == (0, 1, 0.5**6)


def test_a_policy_for_other_spaces_is_refused(zips):
    with pytest.raises(InvalidInput, match=r"observation_space: Box\(105,\) is not Box\(4,\) of InvertedPendulum-v5"):
        gkjax.compare(zips / "inverted_pendulum.yaml", zips / "victim_ant.zip")
