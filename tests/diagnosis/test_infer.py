"""`infer` on logs of the bundled biped, whose contract is known."""

import dataclasses
import re

import numpy as np
import pytest

import gkjax
from gkjax import example
from gkjax.contract import load_contract
from tests.diagnosis.harness import CONTRACT, Wiring, message, save, simulate, wired
from tests.support import codes


def same_as_the_biped(path):
    found = load_contract(path)
    assert (found.joints, found.terms, found.history) == (CONTRACT.joints, CONTRACT.terms, CONTRACT.history)
    for field in ("kp", "kd", "default_pose", "policy_dt"):
        assert getattr(found, field) == pytest.approx(getattr(CONTRACT, field))
    assert found.action == CONTRACT.action


def test_a_full_log_gives_the_whole_contract(clean, tmp_path):
    result = gkjax.infer(save(tmp_path / "log.npz", clean), out=tmp_path)
    assert (result.verdict, result.summary["missing"]) == ("PASS", [])
    same_as_the_biped(tmp_path / "contract.yaml")


def test_another_layout(tmp_path):
    terms = list(CONTRACT.terms)[::-1]
    wiring = dataclasses.replace(wired(base_ang_vel={"delay": 1}), terms=terms, frame_major=True, newest_first=True)
    summary = gkjax.infer(save(tmp_path / "log.npz", simulate(dataclasses.replace(wiring, fill="zeros")))).summary
    assert summary["history"] == {"layout": "frame_major", "order": "newest_first", "fill": "zeros"}
    assert list(summary["terms"]) == terms and summary["terms"]["base_ang_vel"]["delay_steps"] == 1


def test_observations_and_actions_alone(clean, tmp_path):
    log = tmp_path / "bare.npz"
    np.savez(log, obs=clean["obs"], action=clean["action"])
    alone = gkjax.infer(log, out=tmp_path)
    assert [(name, term["history"]) for name, term in alone.summary["terms"].items()] == [
        (n, 3) for n in CONTRACT.terms
    ]
    assert {"joints", "kp", "terms.velocity_commands.scale"} <= set(alone.summary["missing"])
    with pytest.raises(gkjax.InvalidInput, match="joints"):
        load_contract(tmp_path / "contract.yaml")
    with_base = gkjax.infer(log, contract=example.CONTRACT, out=tmp_path)
    assert re.search("base_ang_vel's scale is about .*; 0.25 is written", message(with_base, "APPROXIMATE"))
    same_as_the_biped(tmp_path / "contract.yaml")


def test_gains_come_from_the_user_where_no_efforts_were_recorded(clean, tmp_path):
    log = save(tmp_path / "log.npz", {key: array for key, array in clean.items() if key != "effort"})
    incomplete = gkjax.infer(log, set={"drive": "python_pd"})
    assert incomplete.summary["missing"] == ["kp", "kd"]
    assert "does not show kp, kd" in message(incomplete, "FIELDS_MISSING")
    assert "set.drive applies only" in message(incomplete, "KEY_UNUSED")
    gkjax.infer(log, set={"kp": list(CONTRACT.kp), "kd": list(CONTRACT.kd)}, out=tmp_path)
    same_as_the_biped(tmp_path / "contract.yaml")


@pytest.mark.slow
@pytest.mark.parametrize(
    "keys",
    [
        {"commands": [(0.5, 0, 0)]},
        {"commands": [(0.2, 0.2, 0.1), (0.3, 0.3, -0.4)]},
        {"wiring": Wiring(fill="kept")},
        {"wiring": wired(joint_vel_rel={"order": np.roll(np.arange(12), 1)})},
    ],
)
def test_it_abstains(tmp_path, keys):
    result = gkjax.infer(save(tmp_path / "log.npz", simulate(**keys)), out=tmp_path)
    assert (result.verdict, "AMBIGUOUS" in codes(result)) == ("UNDETERMINED", True)
    assert not (tmp_path / "contract.yaml").exists()
