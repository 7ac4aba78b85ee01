"""`record` on scripts of our own, whose true contract is the bundled one."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gkjax
from gkjax import example
from gkjax.cli.main import main
from gkjax.contract import load_contract
from gkjax.diagnosis.record.commands import ColumnResponse, columns_of_axes
from gkjax.diagnosis.record.terms import find_frames
from tests.support import codes

pytestmark = pytest.mark.slow

SCRIPT = Path(__file__).with_name("sim2sim.py")
TRUTH = load_contract(example.CONTRACT)


def script(*style):
    return [sys.executable, str(SCRIPT), str(example.SCENE.parent), *style]


def assert_is_the_bundled_contract(path):
    recorded = load_contract(path)
    assert (recorded.joints, recorded.policy_dt, recorded.history) == (TRUTH.joints, TRUTH.policy_dt, TRUTH.history)
    for field in ("kp", "kd", "default_pose"):
        assert getattr(recorded, field) == pytest.approx(getattr(TRUTH, field), abs=1e-4)
    assert recorded.action.scale == pytest.approx(TRUTH.action.scale)
    assert list(recorded.terms) == list(TRUTH.terms) and recorded.terms["gait_phase"].period == 0.6
    for name, term in TRUTH.terms.items():
        assert (recorded.terms[name].scale, recorded.terms[name].history) == (pytest.approx(term.scale), term.history)
    return recorded


def test_a_script_with_a_viewer_and_torques(tmp_path):
    assert (
        main(["record", f"out={tmp_path}", "command=[0.4,0.1,-0.2]", "seconds=4", "--", *script("turning", "-m")]) == 0
    )
    assert assert_is_the_bundled_contract(tmp_path / "contract.yaml").drive == "python_pd"
    assert 'timestep="0.0025"' in (tmp_path / "scene.xml").read_text()
    checked = gkjax.verify(tmp_path / "trace.npz", contract=example.CONTRACT, policy=example.POLICY)
    assert not checked.causes


@pytest.mark.parametrize(
    ("style", "drive", "notes"),
    [(("servos",), "scene", {"SENSORS_A_STEP_LATE"}), (("callback", "held"), "explicit_zoh", {"SCRIPT_CHANGES_MODEL"})],
)
def test_a_constant_command_is_found_in_closed_loop(tmp_path, style, drive, notes):
    result = gkjax.record(script(*style), command=(0.5, 0, 0), seconds=4, out=tmp_path)
    assert result.exit_code == 0 and codes(result) >= {"COMMAND_SCALE_GUESSED", *notes}
    assert assert_is_the_bundled_contract(tmp_path / "contract.yaml").drive == drive
    assert result.summary["contract_velocity"][0] == pytest.approx(result.summary["script_velocity"][0], rel=0.03)


def test_a_wrong_gyro_is_a_named_gap_and_verify_finds_it_in_the_trace(tmp_path):
    result = gkjax.record(script("gyro_twice", "turning"), command=(0.4, 0.1, -0.2), seconds=3, out=tmp_path)
    assert result.exit_code == 5 and "RECORDING_GAP" in codes(result) and "columns 6 to 8" in result.findings[0].message
    checked = gkjax.verify(tmp_path / "trace.npz", contract=example.CONTRACT)
    assert [(cause.term, cause.pattern) for cause in checked.causes] == [("base_ang_vel", "frame")]


def test_filtered_targets_give_no_contract():
    result = gkjax.record(script("filter"), seconds=2)
    assert (
        result.exit_code == 5
        and "PD law" in result.findings[0].message
        and set(result.files) == {"scene.xml", "trace.npz"}
    )


def test_a_script_that_ends_early_or_limits_its_torque_is_still_read(tmp_path):
    text = SCRIPT.read_text().replace("viewer.is_running()", "data.time < 3")
    (tmp_path / "short.py").write_text(
        text.replace("viewer.sync()", "").replace(
            "    control(model, data)\n", "    control(model, data)\n        data.ctrl = np.clip(data.ctrl, -14, 14)\n"
        )
    )
    result = gkjax.record([sys.executable, str(tmp_path / "short.py"), str(example.SCENE.parent)])
    assert codes(result) >= {"SCRIPT_ENDED_EARLY", "SCRIPT_AT_TORQUE_LIMIT"} and "contract.yaml" in result.files


def test_another_mujoco_is_named_when_the_robot_moves_otherwise(tmp_path):
    """The script poses as an old MuJoCo, with a flag for sensor noise and a drag that gkjax does not see."""
    text = SCRIPT.read_text().replace("        viewer.sync()", "        data.xfrc_applied[1, 0] = -8")
    (tmp_path / "old.py").write_text(text)
    start = f"""
import runpy, sys, types, sitecustomize
hook = sys.meta_path.pop(0)
import mujoco
sys.meta_path.insert(0, hook)
mujoco.__version__ = "2.3.6"
mujoco.mjtEnableBit = types.SimpleNamespace(mjENBL_SENSORNOISE=mujoco.mjtEnableBit.mjENBL_ENERGY)
sitecustomize._tap_mujoco(hook._tap, mujoco)
runpy.run_path({str(tmp_path / "old.py")!r})
"""
    scene = example.SCENE.read_text().replace("<worldbody>", '<option><flag energy="enable"/></option><worldbody>')
    (tmp_path / "scene.xml").write_text(scene)
    (tmp_path / "policy.onnx").write_bytes(example.POLICY.read_bytes())
    result = gkjax.record([sys.executable, "-c", start, str(tmp_path)], command=(0.5, 0, 0), seconds=3)
    assert result.exit_code == 5 and "under the script in MuJoCo 2.3.6" in result.findings[0].message
    assert "SENSOR_NOISE_TURNED_OFF" in codes(result)


@pytest.mark.parametrize(
    ("places", "sideways", "expected"),
    [
        ([4, 5, 6], (0, 0.05, 0), [0, 1, 2]),
        ([4, 5, 9], (0, 0.05, 0), [0, None, 2]),
        ([4, 5, 6], (0, 0.01, 0), [0, None, 2]),
        ([4, 5, 6], (0.07, 0.05, 0), [0, None, 2]),
    ],
    ids=["between", "apart", "no_response", "another_axis"],
)
def test_a_weak_axis_counts_only_where_it_completes_the_command(places, sideways, expected):
    responses = [ColumnResponse(0.6, np.array(velocity)) for velocity in [(0.3, 0, 0), sideways, (0, 0, 0.5)]]
    assert columns_of_axes(responses, places) == expected


@pytest.mark.parametrize(
    ("line", "code", "cause"),
    [
        (script("crash"), 2, "after 10 calls of a policy (RuntimeError: the joystick is unplugged Plug it in.)"),
        ([sys.executable, "-c", "print(1)"], 6, "never called mujoco.mj_step"),
        (["no-such-program"], 2, "cannot be run"),
        ([sys.executable, "-c", "import time; time.sleep(99)"], 2, "raise timeout_s"),
    ],
    ids=["crash", "no_physics", "no_program", "waits"],
)
def test_a_script_that_cannot_be_recorded_gets_one_line(tmp_path, capsys, line, code, cause):
    timeout = 0.5 if "timeout" in cause else 99
    assert main(["record", f"out={tmp_path}", f"timeout_s={timeout}", "--", *line]) == code
    (message,) = capsys.readouterr().err.splitlines()
    assert cause in message


def test_the_tap_imports_nothing_of_gkjax_and_no_library_before_the_script_does():
    tap = Path(gkjax.__file__).parent / "recorder/tap"
    environment = {"PYTHONPATH": str(tap), "GKJAX_TAP": '{"path": "unused", "seconds": 1}'}
    line = (
        "import sys, sitecustomize; print({'gkjax', 'numpy', 'mujoco'} & set(sys.modules), 'Tap' in dir(sitecustomize))"
    )
    assert subprocess.check_output([sys.executable, "-c", line], env=environment, text=True) == "set() True\n"


@pytest.mark.parametrize("layout", ["term_major", "frame_major"])
@pytest.mark.parametrize("order", ["oldest_first", "newest_first"])
@pytest.mark.parametrize("fill", ["zeros", "repeat_first"])
def test_every_layout_of_history_is_found(layout, order, fill):
    rng = np.random.default_rng(0)
    terms = [rng.normal(size=(60, 3)), np.tile([1.0, 0, 0], (60, 1)), np.full((60, 1), 0.7), rng.normal(size=(60, 5))]
    ages = range(4) if order == "newest_first" else range(3, -1, -1)

    def past(term, age):
        return np.vstack([np.repeat(term[:1] * (fill == "repeat_first"), age, axis=0), term[: len(term) - age]])

    parts = [[past(term, age) for age in ages] for term in terms]
    obs = np.hstack([part for row in (parts if layout == "term_major" else zip(*parts)) for part in row])
    frames = find_frames(obs)
    assert frames.history == {"layout": layout, "order": order, "fill": fill} and set(frames.lengths.values()) == {4}
    np.testing.assert_array_equal(obs[:, list(frames.lengths)], np.hstack(terms))
