import pytest

import gkjax
from gkjax import InvalidInput
from gkjax.envs.legged.task_files import load_task
from tests.support import BIPED, SAMPLES, codes

pytestmark = pytest.mark.slow

ROWS = ((0, 0, 0, 0), (2, 0.5, 0, 0), (4.5, 0, 0.001, -0.4))


def write(folder, name, text):
    (path := folder / name).write_bytes(text.encode())
    return path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.yaml", "schedule:\r\n- [0, 0, 0, 0]\t# stand\r\n- [2, 0.5, 0, 0]\r\n- [4.5, 0, 1e-3, -.4]\r\n"),
        ("a.json", "[[0,0,0,0], [2,0.5,0,0], [4.5,0,0.001,-0.4]]"),
        ("a.csv", "note,t,vx,vy,wz\nstand,0,0,0,0\n#,1,1,1,1\n,2,0.5,0,0\nturn,4.5,0,0.001,-0.4"),
        ("a.csv", "0,0,0,0\n2,0.5,0,0\n4.5,0,0.001,-0.4"),
        ("é b.CSV", '\ufeff# a walk\r\nT, wz, vx, vy\r\n0,0,0,0\r\n,,,\r\n2,0,"0.5",0\r\n4.5,-0.4,0,1e-3,\r\n\r\n'),
    ],
)
def test_schedules_as_people_write_them(tmp_path, name, text):
    spec = load_task(write(tmp_path, name, text))
    assert (spec.schedule, spec.length) == (ROWS, 7)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.csv", "0,0,0,0\n1,0,5,0,0", "line 2"),
        ("a.csv", "0,nan,0,0", r"schedule\[0\]\[1\].*finite"),
        ("a.csv", "", "no rows"),
        ("a.csv", "0,0,0,0\n#DIV/0!,0.5,0,0", "line 2"),
        ("a.yaml", "schedule: [[1, 0, 0, 0]]", "add a row at 0"),
        ("a.yaml", "schedule: [[0, 0, 0, 0], [3, 0, 0, 0], [2, 0, 0, 0]]", "sort the rows"),
        ("a.yaml", "schedule: [[0, 0, 0, 0], [3, 0, 0, 0]]\nseconds: 2", "after the last row"),
        ("a.yaml", "schedule: [[0, 0, 0, 0]]\npushes: [{at: 50, force_n: 5}]", "after the end"),
        ("a.yaml", "schedule: [[0, 0, 0, 0]]\npushes: [{at: 1}]", "exactly one"),
        ("a.yaml", "shedule: [[0, 0, 0, 0]]", "did you mean schedule"),
    ],
)
def test_bad_schedules(tmp_path, name, text, cause):
    with pytest.raises(InvalidInput, match=f"{name}.*{cause}"):
        load_task(write(tmp_path, name, text))


def test_the_stored_v1_sample_passes():
    result = gkjax.task(*BIPED, schedule=SAMPLES / "task.v1.yaml", seeds=3)
    assert (result.exit_code, result.summary["held"]) == (0, ("left_hip_yaw_joint", "right_hip_yaw_joint"))
    assert [segment["judged"] for segment in result.summary["segments"]] == [3, 3, 3]
    assert result.summary["segments"][2]["achieved"][0] == pytest.approx(0.4, abs=0.1)


def test_a_fall_counts_in_its_segment_and_nothing_after_it_is_judged(tmp_path):
    text = "schedule: [[0, 0.3, 0, 0], [2, 0, 0, 0], [5, 0.3, 0, 0]]\npushes: [{at: 2.5, force: [0, 400, 0]}]"
    result = gkjax.task(*BIPED, schedule=write(tmp_path, "a.yaml", text), seeds=2)
    assert [(s["kind"], s["judged"]) for s in result.summary["segments"]] == [(None, 2), ("fall", 2), (None, 0)]
    assert (result.verdict, result.evidence) == ("TASK_FAILURE_OBSERVED", "L1")
    assert {"CONTRACT_NOT_EXCLUDED", "LENGTH_ASSUMED"} <= codes(result)


def test_a_task_with_nothing_to_judge_is_no_pass(tmp_path):
    result = gkjax.task(*BIPED, schedule=write(tmp_path, "a.csv", "0,0,0,0\n2.9,0.3,0,0"), seconds=3, seeds=2)
    assert result.verdict == "UNDETERMINED" and "NOT_JUDGED" in codes(result)


def test_the_tour_counts_waypoints_beside_survival(tmp_path):
    short = write(tmp_path, "a.yaml", "tour: {count: 3, seconds_each: 5, radius_m: 0.75}")
    walks = gkjax.task(*BIPED, schedule=short, seeds=2, hold="*_ankle_roll_*", hold_motion=0.02)
    deaf = gkjax.task(*BIPED, schedule=short, seeds=2, set={"terms.velocity_commands.scale": 0})
    assert (walks.exit_code, walks.summary["waypoints"]["reached"]) == (0, 3)
    assert (deaf.exit_code, deaf.summary["falls"]) == (5, 0)


def test_issue145_runs_on_a_robot_with_no_arms():
    result = gkjax.task(*BIPED, task="issue145", seeds=1)
    assert "NOTHING_HELD" in codes(result)
    assert 27 < result.summary["fall_time_s"]["first"] < 28
