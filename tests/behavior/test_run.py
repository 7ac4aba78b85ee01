import pytest

import gkjax
from gkjax import InvalidInput, Unsupported
from tests.support import BIPED, codes

pytestmark = pytest.mark.slow


def test_trial_0_is_noiseless_and_base_seeds_share_no_other():
    first, second = (gkjax.run(*BIPED, seeds=4, seconds=1, seed=seed).trials for seed in (0, 1))
    assert first[0]["distance_m"] == second[0]["distance_m"]
    assert len({row["distance_m"] for row in first + second}) == 7


def test_falls_come_with_an_interval_and_the_zero_action_time():
    result = gkjax.run(*BIPED, seeds=5, seconds=4, params={"friction": 0.02})
    summary = result.summary
    assert (result.verdict, result.exit_code, summary["falls"]) == ("TASK_FAILURE_OBSERVED", 5, 5)
    assert summary["fall_rate_ci95"] == pytest.approx([0.025 ** (1 / 5), 1])
    assert summary["sim_seconds"] == pytest.approx(sum(row["seconds"] for row in result.trials))
    assert {"FALL_TIME", "CONTRACT_NOT_EXCLUDED"} <= codes(result)


def test_an_unstable_drive_is_named_in_place_of_the_baseline():
    result = gkjax.run(*BIPED, seeds=2, seconds=3, drive="python_pd", params={"armature": 0, "kd_scale": 3})
    assert "PD_MARGIN_EXCEEDED" in codes(result) and "FALL_TIME" not in codes(result)


def test_standing_up_without_following_the_command_is_no_pass():
    result = gkjax.run(*BIPED, seeds=2, seconds=3, set={"terms.velocity_commands.scale": 0})
    assert (result.summary["falls"], result.exit_code) == (0, 5)
    assert "COMMAND_IGNORED" in codes(result)


def test_standing_below_the_stand_threshold_is_by_design():
    assert gkjax.run(*BIPED, seeds=2, seconds=3, command=(0.05, 0, 0)).exit_code == 0


def test_divergence_is_counted_apart_and_is_no_pass():
    result = gkjax.run(*BIPED, seeds=3, seconds=1, params={"opt.gravity.2": -9e8})
    summary = result.summary
    assert (result.verdict, summary["falls"], summary["diverged"], summary["distance_m"]) == (
        "UNDETERMINED",
        0,
        3,
        None,
    )


def test_a_shrunken_step_is_reported():
    result = gkjax.run(*BIPED, seeds=1, seconds=0.1, drive="explicit_zoh", params={"timestep_ms": 2})
    assert result.manifest["drives"] == [{"drive": "explicit_zoh", "timestep": pytest.approx(0.005 / 3)}]
    assert "STEP_CHANGED" in codes(result)


@pytest.mark.parametrize(
    ("params", "error", "cause"),
    [
        ({"fiction": 1}, InvalidInput, "did you mean friction"),
        ({"payload_kg": -1}, InvalidInput, "out of range"),
        ({"action_latency_ms": 500}, InvalidInput, "0 to 200 ms"),
        ({"body_mass.trunk": 1}, InvalidInput, "no body named trunk"),
        ({"body_mass.torso": -1}, InvalidInput, "negative"),
        ({"geom_friction.floor": 1}, InvalidInput, "give a column"),
        ({"dof_invweight0": 1}, InvalidInput, "computes this field"),
        ({"actuator_gainprm.0.0": 1}, Unsupported, "kp_scale"),
        ({"geom_type.floor": 1}, Unsupported, "real-valued"),
        ({"geom_condim.floor": 2}, InvalidInput, "whole numbers"),
    ],
)
def test_bad_params(params, error, cause):
    with pytest.raises(error, match=cause):
        gkjax.run(*BIPED, seeds=1, seconds=0.1, params=params)
