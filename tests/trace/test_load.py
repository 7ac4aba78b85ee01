"""Loading the files that the recorder writes, whole or damaged."""

import io
import zipfile
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from gkjax import InvalidInput, Unsupported, example
from gkjax.cli.main import main
from gkjax.trace import STATE, ChannelName, archive, load_trace
from tests.diagnosis import harness

SAMPLES = Path(__file__).parents[1] / "samples"


@pytest.fixture(scope="module")
def rows():
    return harness.simulate(rows=60)


def test_every_convention_gives_the_same_state(rows, tmp_path):
    qpos = rows["qpos"].copy()
    qvel = rows["qvel"].copy()
    base = Rotation.from_quat(qpos[:, 3:7], scalar_first=True)
    qpos[:, 3:7] = base.as_quat()
    qvel[:, :3] = base.inv().apply(qvel[:, :3])
    qvel[:, 3:6] = base.apply(qvel[:, 3:6])
    other = {"quat_order": "xyzw", "ang_vel_frame": "world", "lin_vel_frame": "body"}
    layout = harness.manifest()["state_layout"] | other
    trace = load_trace(harness.save(tmp_path / "log.npz", rows | {"qpos": qpos, "qvel": qvel}, state_layout=layout))
    names = ("base_pos", "base_quat", "joint_pos", "base_lin_vel", "base_ang_vel", "joint_vel")
    state = np.hstack([trace.at_steps(ChannelName(name)) for name in names])
    np.testing.assert_allclose(state, np.hstack([rows["qpos"], rows["qvel"]]), atol=1e-5)


@pytest.mark.parametrize("name", ["trace_v1.npz", "trace_journal_v1.part"])
def test_stored_formats_still_load(name):
    trace = load_trace(SAMPLES / name)
    assert trace.robot_joints == ("hip", "knee") and trace.episode_step.tolist() == [0, 1, 2, 0]
    assert trace.obs[:, 0].tolist() == [0, 1, 2, 3] and trace.at_steps(ChannelName.EFFORT).shape == (4, 2)


def truncated(path, rows):
    path.write_bytes(harness.save(path, rows).read_bytes()[:20_000])


def with_member(path, rows, content):
    with zipfile.ZipFile(harness.save(path, rows), "a", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("extra.npy", content)


def lying_header(path, rows):
    text = io.BytesIO()
    np.lib.format.write_array_header_1_0(text, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)})
    with_member(path, rows, text.getvalue())


def changed(**arrays):
    return lambda path, rows: harness.save(path, rows | {key: change(rows[key]) for key, change in arrays.items()})


def without(key):
    return lambda path, rows: harness.save(path, {name: array for name, array in rows.items() if name != key})


@pytest.mark.slow
@pytest.mark.parametrize(
    ("write", "cause"),
    [
        (truncated, "truncated"),
        (lambda path, _: path.write_bytes(b""), "not an .npz archive"),
        (lambda *_: None, "not found"),
        (lying_header, "extra: truncated"),
        (lambda path, rows: with_member(path, rows, bytes(2**20)), "over the 0 MiB limit"),
        (changed(action=lambda a: a[:-1]), "action: ragged, with 59 rows where obs has 60"),
        (changed(obs=lambda a: np.array([*a[:-1], a[-1, :5]], object)), "obs: a pickled array"),
        (changed(qvel=lambda a: np.where(np.arange(60)[:, None] == 7, np.nan, a)), "qvel: row 7 holds NaN"),
        (changed(qpos=lambda a: a[:, :-1]), "qpos: has shape (60, 18); give (rows, 19)"),
        (changed(qpos=lambda a: np.roll(a, 7, axis=1)), "not a unit quaternion"),
        (changed(obs=lambda a: a[:, 1:]), "obs: 140 columns"),
        (changed(command=lambda a: a.astype(str)), "command: should hold numbers"),
        *((without(key), f"{key}: missing") for key in ("obs", "qvel")),
        (lambda path, rows: np.savez(path, **rows), "meta: missing"),
        (lambda path, rows: np.savez(path, meta="{", **rows), "meta: not JSON"),
        (lambda path, rows: harness.save(path, rows, state_layout={"joint_names": ["a"]}), "quat_order: missing"),
        (lambda path, rows: harness.save(path, rows, target_joint_names=None), "target_joint_names: missing"),
        (lambda path, rows: harness.save(path, rows, target_joint_names=list("abcdefghijkl")), "is not listed"),
        (
            lambda path, rows: harness.save(path, rows | {"episode_step": 2 * np.arange(60)}),
            "episode_step: it rises by 2",
        ),
    ],
)
def test_a_bad_file_gets_exit_2_and_its_cause(rows, tmp_path, capsys, monkeypatch, write, cause):
    monkeypatch.setattr(archive, "MAX_BYTES", 2**19)
    path = tmp_path / "log.npz"
    write(path, rows)
    assert main(["verify", f"trace={path}", f"contract={example.CONTRACT}", f"out={tmp_path}"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line and "log.npz" in line


@pytest.mark.slow
def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    content = (SAMPLES / "trace_v1.npz").read_bytes()
    path = tmp_path / "log.npz"
    intact = load_trace(SAMPLES / "trace_v1.npz")
    for at in range(0, len(content), 5):
        path.write_bytes(content[:at] + bytes([content[at] ^ 0xFF]) + content[at + 1 :])
        try:
            assert np.array_equal(load_trace(path, STATE).obs, intact.obs)
        except InvalidInput as error:
            assert "log.npz" in str(error)


def test_a_later_version_is_unsupported(rows, tmp_path):
    with pytest.raises(Unsupported, match="gaitkeeper/trace/v2"):
        load_trace(harness.save(tmp_path / "log.npz", rows, schema="gaitkeeper/trace/v2"))
