"""The recorder, and its hook for mjlab."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import gkjax
from gkjax import example
from gkjax.recorder import Recorder, scheduled_command
from gkjax.recorder.isaac_lab import IsaacLabRecorder
from gkjax.recorder.mjlab import MjlabRecorder
from gkjax.trace import ChannelName, load_trace
from tests.diagnosis import harness

NAMES = harness.manifest()["state_layout"]["joint_names"]
ROW = {"obs": [0.0], "action": [0.0], "command": [0, 0, 0], "qpos": [0, 0, 1, 1, 0, 0, 0, 0], "qvel": [0] * 7}
CRASH = f"""
import os, sys
before = set(sys.modules)
from gkjax.recorder import Recorder
loaded = {{name.split(".")[0] for name in sys.modules.keys() - before}} - set(sys.stdlib_module_names)
assert loaded == {{"gkjax", "numpy"}}, loaded
recorder = Recorder(sys.argv[1], ["hip"], 0.02)
for _ in range(30):
    recorder.add(**{ROW})
os._exit(9)
"""


@pytest.mark.slow
@pytest.mark.parametrize(("golden", "level"), [(False, "L1"), (True, "L2")])
def test_the_recommended_schedule_verifies(tmp_path, golden, level):
    rows = harness.simulate(rows=700, commands=[scheduled_command(row * harness.DT) for row in range(700)])
    with Recorder(tmp_path / "walk", NAMES, harness.DT, golden=golden) as recorder:
        for row in range(700):
            recorder.add(**{key: array[row] for key, array in rows.items()})
            if row == 150:
                assert any("change the command in vy, wz" in advice for advice in recorder.missing())
    assert recorder.missing() == [] and [path.name for path in tmp_path.iterdir()] == ["walk"]
    result = gkjax.verify(tmp_path / "walk", policy=example.POLICY, contract=example.CONTRACT)
    assert (result.verdict, result.evidence) == ("PASS", level)


@pytest.mark.slow
def test_it_needs_numpy_alone_and_a_crash_keeps_its_rows(tmp_path):
    done = subprocess.run([sys.executable, "-c", CRASH, tmp_path / "log.npz"], capture_output=True, timeout=60)
    assert done.returncode == 9, done.stderr
    part = tmp_path / "log.npz.part"
    part.write_bytes(part.read_bytes()[:-5])
    trace = load_trace(tmp_path / "log.npz")
    assert (len(trace.obs), trace.unfinished) == (29, True)
    with pytest.raises(gkjax.InvalidInput, match="unfinished recording"):
        Recorder(tmp_path / "log.npz", ["hip"], 0.02)


def test_an_open_recording_verifies_and_says_that_it_is_unfinished(tmp_path):
    rows = harness.simulate(rows=200)
    with Recorder(tmp_path / "log.npz", NAMES, harness.DT) as recorder:
        for row in range(200):
            recorder.add(**{key: array[row] for key, array in rows.items()})
        result = gkjax.verify(tmp_path / "log.npz", contract=example.CONTRACT)
    assert result.verdict == "PASS"
    assert harness.message(result, "RECORDING_UNFINISHED") == "the recorder stopped after 200 rows"


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"qpos": [0] * 7}, "qpos: 7 values; give 8"), ({"obs": [np.nan]}, "obs: holds NaN"), ({"target": [0]}, "target")],
)
def test_a_bad_row_is_refused_and_the_others_are_kept(tmp_path, change, cause):
    with pytest.raises(gkjax.InvalidInput, match=cause), Recorder(tmp_path / "log.npz", ["hip"], 0.02) as recorder:
        for row in (ROW, ROW, ROW | change):
            recorder.add(**row)
    assert len(load_trace(tmp_path / "log.npz").obs) == 2


class Tensor(np.ndarray):
    detach = cpu = numpy = lambda self: self


def tensor(*values):
    return np.array([values], float).view(Tensor)


def test_the_mjlab_hook_takes_the_first_substeps_effort(tmp_path):
    """On a stand-in with the attributes that the hook reads."""
    zero = tensor(0)
    three = tensor(0, 0, 0)
    data = SimpleNamespace(root_link_pos_w=three, root_link_lin_vel_w=three, root_link_ang_vel_b=three, joint_pos=zero)
    vars(data).update(root_link_quat_w=tensor(1, 0, 0, 0), joint_vel=zero, encoder_bias=zero, joint_pos_target=zero)
    data.qfrc_actuator = tensor(0)
    term = SimpleNamespace(func=np.sin, noise=SimpleNamespace(n_min=-0.2, n_max=0.1))
    env = SimpleNamespace(
        scene={"robot": SimpleNamespace(data=data, joint_names=["hip"])},
        sim=SimpleNamespace(step=lambda: data.qfrc_actuator.__iadd__(1)),
        observation_manager=SimpleNamespace(active_terms={"actor": ["gyro"]}, get_term_cfg=lambda *_: term),
        command_manager=SimpleNamespace(get_command=lambda _: three),
        step=lambda _: [env.sim.step() for _ in range(4)],
        step_dt=0.02,
    )
    with MjlabRecorder(env, tmp_path / "golden") as recorder:
        for length in (0, 1, 0):
            env.episode_length_buf = [length]
            recorder.step({"actor": zero}, zero)
    trace = load_trace(tmp_path / "golden")
    assert (trace.at_steps(ChannelName.EFFORT)[:, 0].tolist(), trace.reset.tolist()) == ([1, 5, 9], [True, False, True])
    assert (trace.manifest.kind, trace.manifest.obs_noise["gyro"]) == ("golden", 0.2)


def isaac_lab_env(handles_decimation):
    """A stand-in with the attributes that the hook reads. Its robot has turned a quarter, in xyzw."""
    three = tensor(0, 0, 0)
    fields = dict.fromkeys(["root_link_pos_w", "root_link_lin_vel_w", "root_link_ang_vel_b"], three)
    fields |= {"root_link_quat_w": tensor(0, 0, 0.6, 0.8), "joint_pos": tensor(0), "joint_vel": tensor(0)}
    data = SimpleNamespace(**{name: SimpleNamespace(torch=value) for name, value in fields.items()})
    effort = SimpleNamespace(torch=tensor(0))
    targets = SimpleNamespace(position=SimpleNamespace(torch=tensor(0.5)))
    actuators = SimpleNamespace(applied_effort=effort, target_command=targets)
    group = SimpleNamespace(gyro=SimpleNamespace(func=np.sin, noise=SimpleNamespace(std=0.3)))
    physics = SimpleNamespace(handles_decimation=lambda: handles_decimation)
    env = SimpleNamespace(
        scene={"robot": SimpleNamespace(data=data, actuators=actuators, joint_names=["hip"])},
        sim=SimpleNamespace(step=lambda render: effort.torch.__iadd__(1), physics_manager=physics),
        observation_manager=SimpleNamespace(active_terms={"policy": ["gyro"]}, cfg=SimpleNamespace(policy=group)),
        command_manager=SimpleNamespace(get_command=lambda _: three),
        step=lambda _: [env.sim.step(render=False) for _ in range(4)],
        step_dt=0.02,
        episode_length_buf=[1],
    )
    return env


@pytest.mark.parametrize("handles_decimation", [False, True])
def test_the_isaac_lab_hook_reads_xyzw_and_takes_no_effort_of_a_later_state(tmp_path, handles_decimation):
    with IsaacLabRecorder(isaac_lab_env(handles_decimation), tmp_path / "golden") as recorder:
        for _ in range(3):
            recorder.step({"policy": tensor(0)}, tensor(0))
    trace = load_trace(tmp_path / "golden")
    np.testing.assert_allclose(trace.at_steps(ChannelName.BASE_QUAT)[0], [0.8, 0, 0, 0.6], atol=1e-6)
    assert trace.manifest.obs_noise["gyro"] == 0.3
    if handles_decimation:
        assert not trace.has(ChannelName.EFFORT)
    else:
        assert trace.at_steps(ChannelName.EFFORT)[:, 0].tolist() == [1, 5, 9]


def test_the_isaac_lab_hook_refuses_an_earlier_release(tmp_path):
    env = isaac_lab_env(False)
    env.scene["robot"].data.root_link_quat_w = tensor(1, 0, 0, 0)
    with pytest.raises(gkjax.Unsupported, match="needs Isaac Lab 3"):
        IsaacLabRecorder(env, tmp_path / "golden")
