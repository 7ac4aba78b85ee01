"""The contract that is saved with a golden trace."""

import pytest

import gkjax
from gkjax.contract import load_contract
from gkjax.contract.build import assign
from gkjax.contract.formats.gaitkeeper import stated_noise
from gkjax.core.yaml_io import dump_yaml


def live(path, **changes):
    terms = [{"id": "base_ang_vel", "scale": [0.2] * 3, "noise": {"n_min": -0.1, "n_max": 0.1}}, {"id": "last_action"}]
    fields = {
        "schema": "gaitkeeper/contract/v3",
        "timing": {"policy_dt": 0.02, "sim_dt": 0.005},
        "policy_io.joints.names": ["hip", "knee"],
        "policy_io.observation_groups.policy": {"terms": terms, "history": {"length": 2, "init": "zeros"}},
        "control.actions.joint_pos": {"scale": {"knee": 0.5, "hip": 0.25}, "offset": 0},
        "control.default_joint_pos": {"hip": 0, "knee": 0.3},
        "control.actuators": {"kind": "explicit_pd", "pd_period": "sim_step", "kp": 40, "kd": 1},
        "provenance": {"control.actuators": {"from": "live"}},
    }
    data = {}
    for key, value in (fields | changes).items():
        assign(data, key, value)
    path.write_text(dump_yaml(data))
    return data


def test_it_is_read_by_name(tmp_path):
    path = tmp_path / "live.yaml"
    data = live(path)
    contract = load_contract(path)
    assert (contract.action.scale, contract.drive, contract.history.fill) == ((0.25, 0.5), "explicit_zoh", "zeros")
    assert (contract.obs_width, contract.sources["kp"], contract.sources["default_pose"]) == (10, "live", "file")
    assert stated_noise(data, path) == {"base_ang_vel": 0.1}


@pytest.mark.parametrize(
    ("field", "value", "refusal"),
    [
        ("schema", "gaitkeeper/contract/v4", gkjax.Unsupported),
        ("control.actuators.kp", None, gkjax.InvalidInput),
        ("control.actuators.encoder_bias", {"hip": 0.01}, gkjax.Unsupported),
        ("policy_io.imu.rotation_in_root", [0, 1, 0, 0], gkjax.Unsupported),
        ("policy_io.observation_groups.policy.terms", [{"id": "height_scan"}], gkjax.Unsupported),
    ],
)
def test_what_cannot_be_represented_is_refused(tmp_path, field, value, refusal):
    path = tmp_path / "live.yaml"
    live(path, **{field: value})
    with pytest.raises(refusal, match=field):
        load_contract(path)
