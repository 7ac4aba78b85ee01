"""The channels of a trace, and the seam at which another kind of log is added."""

import json

import numpy as np
import pytest

import gkjax
from gkjax import InvalidInput, Unsupported, example
from gkjax import trace as traces
from gkjax.trace import Channel, ChannelName, Trace, TraceLoader, load_trace
from tests.diagnosis import harness

JOINTS = harness.manifest()["state_layout"]["joint_names"]


def load_json_log(path, needs):
    """A whole loader, for a made-up format that gives each channel its own times."""
    channels = {}
    for name, logged in json.loads(path.read_text()).items():
        channels[ChannelName(name)] = Channel(np.array(logged["times"]), np.array(logged["values"]), tuple(JOINTS))
    return Trace(path, (path,), channels)


@pytest.fixture
def json_log(monkeypatch, tmp_path):
    """Register the loader, and return a function that writes a log for it."""
    loader = TraceLoader(accepts=lambda path: path.suffix == ".json", load=load_json_log)
    monkeypatch.setattr(traces, "LOADERS", [loader, *traces.LOADERS])

    def write(channels):
        path = tmp_path / "log.json"
        logged = {name: {"times": t.tolist(), "values": values.tolist()} for name, (t, values) in channels.items()}
        path.write_text(json.dumps(logged))
        return path

    return write


@pytest.fixture(scope="module")
def channels():
    """A run with a late target. It has no odometry and no efforts, and its joints are logged twice as often."""
    rows = harness.simulate(harness.wired(target={"delay": 1}), rows=200)
    steps = 5 + harness.DT * np.arange(200)
    half_steps = 5 + harness.DT * np.arange(400) / 2

    def twice_as_often(values):
        return half_steps, np.stack([values, values + 1], axis=1).reshape(400, -1)

    return {
        **{name: (steps, rows[name]) for name in ("obs", "action", "command", "reset", "target")},
        "base_quat": (steps, rows["qpos"][:, 3:7]),
        "base_lin_vel": (steps, rows["qvel"][:, :3]),
        "base_ang_vel": (steps, rows["qvel"][:, 3:6]),
        "joint_pos": twice_as_often(rows["qpos"][:, 7:]),
        "joint_vel": twice_as_often(rows["qvel"][:, 6:]),
    }


def test_a_registered_loader_serves_every_command(json_log, channels):
    log = json_log(channels)
    result = gkjax.verify(log, policy=example.POLICY, contract=example.CONTRACT)
    assert harness.named(result) == [("target", "delay")]
    assert harness.message(result, "NOT_CHECKED") == "the gains were not checked: record effort"
    assert gkjax.infer(log).summary["contract"]["action"]["delay_steps"] == 1
    assert gkjax.deviation(example.CONTRACT, reference=example.CONTRACT, trace=log).verdict == "PASS"


def test_a_check_says_which_channel_it_lacked(json_log, channels):
    log = json_log({name: channel for name, channel in channels.items() if name != "base_quat"})
    result = gkjax.verify(log, contract=example.CONTRACT)
    assert "projected_gravity was not checked: record base_quat" in harness.message(result, "NOT_CHECKED")
    with pytest.raises(InvalidInput, match=r"log\.json: base_quat: missing; record it"):
        gkjax.residual(log, example.SCENE, contract=example.CONTRACT)
    assert list(gkjax.infer(log).summary["terms"]) == list(harness.CONTRACT.terms)


@pytest.mark.parametrize(("skew_s", "step"), [(0.002, 0), (-0.02, 199)])
def test_a_sample_from_another_time_never_stands_in(json_log, channels, skew_s, step):
    times, values = channels["base_ang_vel"]
    log = json_log(channels | {"base_ang_vel": (times + skew_s, values)})
    with pytest.raises(Unsupported, match=f"base_ang_vel: has no sample at policy step {step};"):
        gkjax.verify(log, contract=example.CONTRACT)


def test_a_recording_has_only_the_channels_that_it_holds(tmp_path):
    rows = harness.simulate(rows=10)
    full = load_trace(harness.save(tmp_path / "full.npz", rows))
    assert full.time_unit == "seconds"
    assert full.channels[ChannelName.EFFORT].times == pytest.approx(harness.DT * np.arange(10))
    assert not full.has(ChannelName.PHYSICS_QPOS)

    np.savez(tmp_path / "bare.npz", obs=rows["obs"], action=rows["action"])
    bare = load_trace(tmp_path / "bare.npz")
    assert (list(bare.channels), bare.time_unit) == (["obs", "action"], "steps")
