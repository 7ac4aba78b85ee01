"""Reading clips and the configs that name them, and the kinematics that pose a robot as a clip is."""

import shutil

import mujoco
import numpy as np
import onnx
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from onnx import helper, numpy_helper
from scipy.spatial.transform import Rotation

import gkjax
from gkjax import InvalidInput, Unsupported, example
from gkjax.contract import Naming, load_contract, override
from gkjax.core import rotations
from gkjax.motion.clips import load_clip
from gkjax.motion.playback import find_clip, reference_of
from gkjax.motion.skeleton import Skeleton
from tests.support import BIPED, SAMPLES

ROWS = np.loadtxt(example.DANCE_CLIP, delimiter=",")
TEXT = example.DANCE_CLIP.read_text()
CONTRACT = load_contract(example.DANCE_CONTRACT)
MODEL = mujoco.MjModel.from_xml_path(str(example.SCENE))
MOTORS = [MODEL.joint(joint).name for joint in MODEL.actuator_trnid[:, 0]]
SKELETON = Skeleton.of_model(MODEL, 1, [MODEL.joint(name).id for name in CONTRACT.joints], CONTRACT.joints)
IN_POLICY_ORDER = ROWS[:, 7:][:, [MOTORS.index(joint) for joint in CONTRACT.joints]]
TABLES = {
    "joint_pos": IN_POLICY_ORDER,
    "joint_vel": np.gradient(IN_POLICY_ORDER, axis=0) * 30,
    "body_pos_w": ROWS[:, None, :3],
    "body_quat_w": np.roll(ROWS[:, None, 3:7], 1, axis=2),
}


def played(path, **changes):
    contract = override(CONTRACT, {"motion.file": str(path), **{f"motion.{key}": own for key, own in changes.items()}})
    return reference_of(find_clip(contract.motion, None, "config"), contract, SKELETON, MOTORS)


def assert_is_the_dance(reference):
    frame, base = reference.at(np.arange(len(ROWS)))
    assert reference.seconds() == 9
    np.testing.assert_allclose(frame.joint_pos, IN_POLICY_ORDER, atol=1e-5)
    np.testing.assert_allclose(np.hstack(base), ROWS[:, [0, 1, 2, 6, 3, 4, 5]], atol=1e-4)


def export_with_clip(path, tables=TABLES, uses_frame=False):
    """The bundled tracker as BeyondMimic exports one, with a second input that picks a row of each table."""
    model = onnx.load(example.DANCE_POLICY)
    graph = model.graph
    graph.input.append(helper.make_tensor_value_info("time_step", onnx.TensorProto.FLOAT, (1, 1)))
    graph.node.append(helper.make_node("Cast", ["time_step"], ["frame"], to=onnx.TensorProto.INT64))
    for name, table in tables.items():
        graph.initializer.append(numpy_helper.from_array(np.float32(table), f"all_{name}"))
        graph.node.append(helper.make_node("Gather", [f"all_{name}", "frame"], [name]))
        graph.output.append(helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
    if uses_frame:
        graph.node.append(helper.make_node("Add", ["actions", "time_step"], ["timed_actions"]))
        graph.output[0].name = "timed_actions"
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        "# made by hand\n\n" + TEXT.replace("\n", ",\n"),
        TEXT.replace(",", ";").replace(".", ","),
        TEXT.replace(",", "\t"),
        "\n".join(", ".join(f"{value:e}" for value in row) for row in ROWS),
        ",".join(["x", "y", "z", "qx", "qy", "qz", "qw", *MOTORS]) + "\n" + TEXT,
    ],
)
def test_a_csv_as_people_save_it(text, tmp_path):
    (path := tmp_path / "ma danse é.csv").write_bytes(text.encode())
    assert_is_the_dance(played(path))


def test_a_header_gives_the_order_of_the_quaternion_and_of_the_joints(tmp_path):
    header = ",".join(["x", "y", "z", "qw", "qx", "qy", "qz", *CONTRACT.joints])
    rows = np.c_[ROWS[:, [0, 1, 2, 6, 3, 4, 5]], IN_POLICY_ORDER]
    np.savetxt(tmp_path / "named.csv", rows, delimiter=",", header=header, comments="")
    assert_is_the_dance(played(tmp_path / "named.csv"))


def test_a_quaternion_that_changes_its_sign_is_interpolated_the_short_way(tmp_path):
    rows = ROWS.copy()
    rows[1::2, 3:7] *= -1
    np.savetxt(tmp_path / "flips.csv", rows, delimiter=",")
    halfway = np.arange(len(rows) - 1) + 0.5
    flipped, plain = (played(path).at(halfway)[1].quat for path in (tmp_path / "flips.csv", example.DANCE_CLIP))
    np.testing.assert_allclose(flipped, plain, atol=1e-6)


def test_archives_of_beyondmimic_and_of_holosoma(tmp_path):
    np.savez(tmp_path / "mimic.npz", fps=[30], **TABLES)
    assert_is_the_dance(played(tmp_path / "mimic.npz", fps=None))
    with_world = {name: np.hstack([0 * TABLES[name], TABLES[name]]) for name in ("body_pos_w", "body_quat_w")}
    whole_state = {"joint_pos": ROWS, "joint_vel": np.zeros((len(ROWS), 18))}
    np.savez(
        tmp_path / "holo.npz", fps=30, joint_names=MOTORS, body_names=["world", "torso"], **with_world, **whole_state
    )
    assert_is_the_dance(played(tmp_path / "holo.npz", fps=None))


def test_a_policy_that_holds_its_clip_plays_one_frame_in_each_step(tmp_path):
    policy = export_with_clip(tmp_path / "policy.onnx")
    assert_is_the_dance(played(policy))
    assert played(policy, fps=None).fps == 50
    assert gkjax.load_policy(policy).obs_width == CONTRACT.obs_width
    with pytest.raises(Unsupported, match="its action depends on its input time_step"):
        gkjax.load_policy(export_with_clip(tmp_path / "timed.onnx", uses_frame=True))


def without_line(number, change):
    lines = TEXT.splitlines()
    lines[number - 1] = change(lines[number - 1])
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "0 columns"),
        (TEXT.replace(",", " "), "1 columns; each row should hold"),
        (TEXT.splitlines()[0], "1 frames"),
        (without_line(9, lambda line: line[:40]), "line 9: should hold 19 numbers"),
        (without_line(9, lambda line: "#N/A" + line[line.index(",") :]), "line 9: should hold 19 numbers"),
        (without_line(9, lambda line: "nan" + line[line.index(",") :]), "frame 8: a value is not a finite number"),
        ("\n".join(f"{index},{line}" for index, line in enumerate(TEXT.splitlines())), "quaternion has a length of"),
        (TEXT.replace("\n", ",0\n"), "13 joint columns, and the contract has 12"),
        ("version https://git-lfs.github.com/spec/v1", "a Git LFS pointer"),
    ],
)
def test_a_bad_csv_is_refused_with_its_place(text, cause, tmp_path):
    (path := tmp_path / "clip.csv").write_text(text)
    with pytest.raises(InvalidInput, match=f"clip.csv: .*{cause}"):
        played(path)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"body_quat_w": None}, "body_quat_w: missing"),
        ({"joint_pos": None}, "joint_pos: missing"),
        ({"body_pos_w": TABLES["body_pos_w"][1:]}, "body_pos_w: has the shape"),
        ({"joint_vel": TABLES["joint_vel"][:, :5]}, "joint_vel: has the shape"),
        ({"fps": [0]}, "fps: should be one number"),
        ({"fps": None}, "nothing states this clip's frame rate"),
        ({"joint_names": ["knee"] * 12}, "left_hip_yaw_joint is not among them"),
        ({"joint_pos": np.array([{}] * 3)}, "a pickled array"),
    ],
)
def test_a_bad_archive_is_refused_with_its_field(changes, cause, tmp_path):
    arrays = {name: value for name, value in (TABLES | {"fps": 30} | changes).items() if value is not None}
    np.savez(tmp_path / "clip.npz", **arrays)
    with pytest.raises(InvalidInput, match=f"clip.npz: .*{cause}"):
        played(tmp_path / "clip.npz", fps=None)


def test_what_nothing_states_is_asked_for():
    with pytest.raises(InvalidInput, match="nothing states this clip's frame rate; add motion_fps="):
        played(example.DANCE_CLIP, fps=None)
    with pytest.raises(InvalidInput, match="no file names or holds one; add motion=PATH"):
        gkjax.run(example.DANCE_POLICY, example.DANCE_CONTRACT, example.SCENE, set={"motion.file": None})
    with pytest.raises(InvalidInput, match="holds no clip"):
        load_clip(example.DANCE_POLICY)
    with pytest.raises(InvalidInput, match="the robot has no body torsa; did you mean torso"):
        played(example.DANCE_CLIP, anchor="torsa")
    with pytest.raises(InvalidInput, match="no term that observes a clip"):
        gkjax.run(*BIPED, motion_fps=30)
    with pytest.raises(InvalidInput, match="this policy tracks no clip"):
        gkjax.run(*BIPED, start={"frame": 3})


def test_a_contract_keeps_its_motion_through_a_file(tmp_path):
    gkjax.inspect(example.DANCE_CONTRACT, motion_fps=60, out=tmp_path)
    motion = load_contract(tmp_path / "contract.yaml").motion
    assert (motion.file, motion.fps, motion.anchor) == (str(example.DANCE_CLIP), 60, "torso")


def test_a_stored_contract_with_a_motion_opens():
    contract = load_contract(SAMPLES / "contract.motion.v1.yaml")
    assert contract.motion.file == str(SAMPLES / "clip.csv") and contract.terms["motion_command"].ahead == (0, 5)
    assert (contract.obs_width, contract.motion.quat_order, contract.motion.end_s) == (15, "wxyz", 3)


def test_unitrees_controller_names_the_clip_of_a_deploy_yaml(data, tmp_path):
    params = tmp_path / "config/policy/mimic/dance/params"
    params.mkdir(parents=True)
    shutil.copy(data / "field/mjlab_dance/deploy.yaml", params)
    state = {"policy_dir": "config/policy/mimic/dance/", "motion_file": "clips/dance.csv", "fps": 60, "time_end": 20}
    other = state | {"policy_dir": "config/policy/mimic/kick", "fps": 30}
    (tmp_path / "config/config.yaml").write_text(yaml.safe_dump({"FSM": {"_": {}, "Kick": other, "Dance": state}}))
    motion = load_contract(params / "deploy.yaml", Naming("g1")).motion
    assert (motion.file, motion.fps, motion.end_s) == (str(tmp_path / "clips/dance.csv"), 60, 20)


def test_beyondmimics_env_yaml(data, tmp_path):
    text = (data / "isaac_lab/g1_23dof_env.yaml").read_text()
    text = text.replace("command_name: base_velocity", "command_name: motion")
    text = text.replace("\ncommands:\n", "\ncommands:\n  motion: {motion_file: a.npz, anchor_body_name: pelvis}\n")
    (tmp_path / "env.yaml").write_text(text)
    contract = load_contract(tmp_path / "env.yaml", Naming("g1"))
    assert contract.terms["motion_command"].width == 46
    assert (contract.motion.file, contract.motion.anchor) == (str(tmp_path / "a.npz"), "pelvis")


LINKAGE = mujoco.MjModel.from_xml_string("""
<mujoco><default><geom size=".1"/></default><worldbody><body name="base"><freejoint/><geom/>
  <body name="two" pos=".1 .2 .3" euler="10 20 30"><geom/>
    <joint name="a" axis="1 1 0" pos=".05 0 .02" ref="20"/><joint name="b" axis="0 0 1" pos="0 .1 0"/>
    <body name="welded" pos="0 0 .2" euler="0 40 0"><geom/>
      <body name="slider" pos=".3 0 0"><joint name="c" type="slide" axis="0 1 1"/><geom/>
        <body name="tip" pos="0 .1 0"><joint name="d" axis="0 1 0"/><geom/></body></body></body></body>
  <body name="idle" pos="0 -.2 0"><joint name="undriven"/><geom/></body>
</body></worldbody></mujoco>""")


@given(st.lists(st.floats(-3, 3), min_size=4, max_size=4))
def test_the_skeleton_poses_every_body_as_mujoco_does(angles):
    joints = [LINKAGE.joint(name).id for name in "dbca"]
    skeleton = Skeleton.of_model(LINKAGE, 1, joints, "dbca")
    data = mujoco.MjData(LINKAGE)
    data.qpos[LINKAGE.jnt_qposadr[joints]] = angles
    mujoco.mj_kinematics(LINKAGE, data)
    poses = skeleton.poses(np.array(angles))
    links = [skeleton.bodies.index(LINKAGE.body(body).name) for body in range(1, LINKAGE.nbody)]
    np.testing.assert_allclose(poses.position[links], data.xpos[1:], atol=1e-9)
    np.testing.assert_allclose(np.abs(np.sum(poses.quat[links] * data.xquat[1:], axis=1)), 1, atol=1e-9)


@given(st.integers(0, 2**16), st.floats(-3, 3))
def test_composed_rotations_are_scipys(seed, yaw):
    first, second = Rotation.random(2, rng=seed)
    ours, theirs = (own.as_quat(scalar_first=True) for own in (first, second))
    assert Rotation.from_quat(rotations.compose(ours, theirs), scalar_first=True).approx_equal(first * second)
    turned = (Rotation.from_euler("z", yaw) * first).as_quat(scalar_first=True)
    assert rotations.yaw_between(ours, turned) == pytest.approx(yaw, abs=1e-9)
    start, end = first.apply([0, 0, 2]), second.apply([0, 0, 2])
    np.testing.assert_allclose(rotations.rotate(rotations.between(start, end), start), end, atol=1e-6)
