"""Logs that are tables or bags, as their loggers write them."""

import json
import sqlite3

import numpy as np
import pyarrow
import pytest
import yaml
from pyarrow import parquet

import gkjax
from gkjax import InvalidInput, Unsupported
from gkjax.trace import load_trace, tables
from tests.diagnosis import defects
from tests.support import SAMPLES, codes
from tests.trace import unitree

COLUMNS = SAMPLES / "columns.v1.yaml"
HEADER = "t,q0,q1,v0,v1,hip_target,knee_target,kp"
ROWS = ["1000,0.1,0.2,1,2,0.3,0.4,20", "1005,0.5,-1e-3,3,4,0.7,0.8,20", "1010,0.9,1.0,5,6,1.1,1.2,20"]
CLEAN = "\n".join([HEADER, *ROWS, ""])


def loaded(tmp_path, text, columns=COLUMNS, name="log é.csv"):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_trace(tmp_path / name, columns=columns)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "# run 7\n\n" + CLEAN.replace("\n1010", "\n# paused\n\n1010"),
        "# " + CLEAN,
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " "),
        CLEAN + "1015,0.3",
        CLEAN + "0,0,0,0,0,0,0,0\n",
        CLEAN + "1015,nan,0.3,1,1,1,,20\n",
    ],
)
def test_a_table_as_people_save_it(text, tmp_path):
    trace = loaded(tmp_path, text)
    assert trace.times.tolist() == pytest.approx([0, 0.005, 0.01])
    assert trace.by_joint("joint_pos", ["knee"]).ravel().tolist() == [0.2, -0.001, 1.0]
    assert trace.at_steps("joint_vel").tolist() == [[1, 2], [3, 4], [5, 6]]
    assert trace.at_steps("target")[2].tolist() == [1.1, 1.2] and trace.at_steps("kp").shape == (3, 2)
    assert not trace.has("base_quat") and not trace.has("kd")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (CLEAN.replace("0.5", "oops"), "column q0: 'oops' is not a number"),
        (CLEAN.replace("q1", "q2"), "have a gap"),
        (CLEAN.replace("v1", "v0"), "v0 is named twice"),
        (CLEAN.replace("knee_target", "kne_target"), "target: .* has no column knee_target; .*kne_target"),
        (CLEAN.replace("3,4,", "3,"), "cannot be read as a table"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (HEADER, "no rows"),
        ("", "no rows"),
    ],
)
def test_a_bad_table_is_refused_in_a_line(text, words, tmp_path):
    with pytest.raises(InvalidInput, match=words) as refusal:
        loaded(tmp_path, text)
    assert "\n" not in str(refusal.value)


def test_bad_mappings(tmp_path):
    for old, new, error, words in [
        ("/v1", "/v2", Unsupported, "upgrade"),
        ("[hip, knee]", "[hip]", InvalidInput, "2 columns for 1 joints"),
        ("time: 0", "time: 0\ndt: 0.1", InvalidInput, "keep one"),
        ("3:5", "3:50", InvalidInput, "it has 8"),
        ("kp: kp", "kpp: kp", InvalidInput, "kpp: unknown key"),
    ]:
        (tmp_path / "columns.yaml").write_text(COLUMNS.read_text().replace(old, new))
        with pytest.raises(error, match=words):
            loaded(tmp_path, CLEAN, tmp_path / "columns.yaml")


def test_unknown_headers_get_a_draft_that_reads_the_log(tmp_path):
    text = "stamp,pos_0,pos_1,vel_0,vel_1,pos_cmd_0,pos_cmd_1,kp\n" + "\n".join(ROWS)
    with pytest.raises(InvalidInput, match="correct this guess") as refusal:
        loaded(tmp_path, text, None)
    guess = yaml.safe_load(str(refusal.value).partition("columns=columns.yaml: ")[2]) | {"joints": ["hip", "knee"]}
    (tmp_path / "columns.yaml").write_text(json.dumps(guess))
    assert loaded(tmp_path, text, tmp_path / "columns.yaml").at_steps("target")[0].tolist() == [0.3, 0.4]


def test_lists_in_cells_and_parquet(tmp_path, monkeypatch):
    rows = [[0.1, 0.2], [0.3, 0.4], [0.5, 0.6]]
    text = "time,joint_pos\n" + "".join(f'{0.02 * row},"{values}"\n' for row, values in enumerate(rows))
    assert loaded(tmp_path, text, None).at_steps("joint_pos").tolist() == rows
    parquet.write_table(pyarrow.table({"time": [0, 0.02, 0.04], "joint_pos": rows}), tmp_path / "log.parquet")
    assert load_trace(tmp_path / "log.parquet").at_steps("joint_pos").tolist() == rows
    monkeypatch.setattr(tables, "MAX_VALUES", 8)
    with pytest.raises(InvalidInput, match="over the limit"):
        load_trace(tmp_path / "log.parquet")


def write(path, ending="", **blocks):
    """Write each block's columns as `name_0` and so on, or as `name` if it has one."""
    names = [key if values.ndim == 1 else f"{key}_{i}" for key, values in blocks.items() for i in range(values[0].size)]
    lines = [
        ",".join(names),
        *(",".join(f"{value:.6g}" for value in row) for row in np.column_stack([*blocks.values()])),
    ]
    path.write_text("".join(f"{line}{ending}\n" for line in lines))
    return path


def test_known_loggers(tmp_path):
    log = unitree.wave(12, 40)
    q, dq, target = log["joint_pos"], log["joint_vel"], log["target"]
    sar = write(tmp_path / "motor.csv", ",", tau_cal=dq, tau_est=q, joint_pos=q, joint_pos_target=target, joint_vel=dq)
    rpy = np.c_[0 * log["time"], 0 * log["time"], 0.2 * log["time"]]
    deploy = write(
        tmp_path / "run.csv", time=log["time"], q_des=target, q=q, dq=dq, tau=dq, imu_rpy=rpy, ang_vel=log["ang_vel"]
    )
    (tmp_path / "groot").mkdir()
    for name, values in {"q": q, "dq": dq, "base_quat": log["quat"], "base_ang_vel": log["ang_vel"]}.items():
        kept = np.arange(40) != (7 if name == "dq" else -1)
        write(
            tmp_path / f"groot/{name}.csv",
            index=np.arange(40)[kept],
            time_ms=1e3 * log["time"][kept],
            **{name: values[kept]},
        )
    for path, logger, order in [
        (sar, "rl_sar", "policy"),
        (deploy, "unitree_cpp_deploy", "sdk"),
        (tmp_path / "groot", "GR00T", "sdk"),
    ]:
        trace = load_trace(path)
        assert trace.joint_order == order and any(logger in note.message for note in trace.notes)
        assert trace.at_steps("joint_vel")[-1] == pytest.approx(dq[-1], rel=1e-5)
        assert logger == "rl_sar" or trace.at_steps("base_quat")[-1] == pytest.approx(log["quat"][-1], abs=1e-6)
    assert len(trace.times) == 39 and trace.times[-1] == pytest.approx(0.078)


@pytest.mark.parametrize(("storage", "package"), [("SQLITE3", "unitree_go"), ("MCAP", "unitree_hg")])
def test_a_bag_gives_the_result_of_the_csv_of_the_same_run(storage, package, data, tmp_path):
    arrays = unitree.wave(12, 600)
    bag = unitree.write_bag(tmp_path / "bag", arrays, package, storage)
    table = defects.save_table(tmp_path / "log.csv", arrays, ["sdk"])
    table["columns"].write_text(table["columns"].read_text().replace("[sdk]", "sdk"))
    for name, channel in load_trace(table["trace"], columns=table["columns"]).channels.items():
        assert load_trace(bag).at_steps(name) == pytest.approx(channel.values, abs=1e-7)
    keys = {"contract": data / "go2_rl_lab/deploy.yaml", "robot": "go2"}
    of_bag, of_table = gkjax.verify(bag, **keys), gkjax.verify(**table, **keys)
    assert [(cause.term, cause.pattern) for cause in of_bag.causes] == [("kp", "scale")]
    assert (of_bag.causes, of_bag.summary, codes(of_bag) - {"LOG_COLUMNS"}) == (
        of_table.causes,
        of_table.summary,
        codes(of_table),
    )
    assert len(load_trace(next(bag.glob("bag*.*"))).times) == 600


def test_a_bag_without_definitions_takes_the_packages_own(tmp_path):
    bag = unitree.write_bag(tmp_path / "bag", unitree.wave(12, 20))
    with sqlite3.connect(next(bag.glob("*.db3"))) as database:
        database.execute("DELETE FROM message_definitions")
    with pytest.raises(InvalidInput, match="copy unitree_go/msg into"):
        load_trace(bag)
    (bag / "unitree_go/msg").mkdir(parents=True)
    for name, text in unitree.definitions("unitree_go").items():
        (bag / f"unitree_go/msg/{name}.msg").write_text(text)
    assert load_trace(bag).at_steps("joint_pos").shape == (20, 12)
    next(bag.glob("*.db3")).write_bytes(b"cut")
    with pytest.raises(InvalidInput, match="cannot be read as a ROS 2 bag"):
        load_trace(bag)


def test_headers_are_recognised_in_any_case(tmp_path):
    (path := tmp_path / "log.csv").write_text("Time,Joint Pos 0,JOINT_POS_1\n0,1,2\n0.02,3,4\n")
    assert load_trace(path).channels["joint_pos"].values.tolist() == [[1, 2], [3, 4]]
