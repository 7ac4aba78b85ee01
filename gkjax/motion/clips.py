"""Reading a clip from a CSV table, an NPZ archive, or the ONNX export of the policy that tracks it.

Each gives the pose of one body and the angle of every joint, frame by frame. The other bodies follow from those.
"""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np

from gkjax.contract.model import QuatOrder
from gkjax.contract.terms import MAX_JOINTS
from gkjax.core.csv_io import read_rows
from gkjax.core.errors import InvalidInput
from gkjax.core.file_kinds import HEAD_BYTES, file_kind
from gkjax.core.files import MAX_POLICY_BYTES, MIB, PathLike, existing_file
from gkjax.core.names import bare
from gkjax.core.schema import MAX_MAGNITUDE
from gkjax.trace.archive import read_archive

MAX_FRAMES = 200_000
MAX_CSV_BYTES = 64 * MIB
POSE_WIDTH = 7  # a position and a quaternion
_TWIST_WIDTH = 6
_UNIT_LENGTH = 0.02  # how far from 1 the length of a printed quaternion may be
_CSV_LAYOUT = "each row should hold the root's x, y, z, its quaternion, and then the joints' angles"


@dataclass(frozen=True, eq=False)
class Clip:
    """A clip as its file holds it.

    Attributes:
        path: The file.
        kind: Its format.
        position: `(frames, 3)` m, of the root or of the anchor, over a floor at 0.
        quat: `(frames, 4)`, of the same body and in the file's own order. Neighbouring frames have the same sign.
        quat_order: The order that the format gives its quaternions.
        joint_pos: `(frames, columns)` rad.
        joint_vel: `(frames, columns)` rad/s, if the file holds them.
        fps: The frame rate, if the file states one.
        joint_names: The joint of each column, if the file names them.
        body: The name of the body whose pose it holds, if the file names it.
        holds_anchor: Whether that body is the anchor. Otherwise, and with no name, it is the root.
    """

    path: Path
    kind: Literal["csv", "npz", "onnx"]
    position: np.ndarray
    quat: np.ndarray
    quat_order: QuatOrder
    joint_pos: np.ndarray
    joint_vel: np.ndarray | None = None
    fps: float | None = None
    joint_names: tuple[str, ...] | None = None
    body: str | None = None
    holds_anchor: bool = False

    @property
    def frames(self) -> int:
        """The number of frames."""
        return len(self.position)

    @functools.cached_property
    def table(self) -> np.ndarray:
        """A row for each frame: the pose, the angles, and their velocities or else their change to the next frame."""
        change = np.diff(self.joint_pos, axis=0)
        rates = np.vstack([change, change[-1:]]) if self.joint_vel is None else self.joint_vel
        return np.hstack([self.position, self.quat, self.joint_pos, rates]).astype(np.float32)

    @functools.cached_property
    def digest(self) -> str:
        """A hash of its numbers."""
        return hashlib.sha256(self.table.tobytes()).hexdigest()

    @property
    def fingerprinted_by(self) -> str:
        """What stands for the clip in the key of a stored program."""
        return self.digest


def _is_number(cell: str) -> bool:
    try:
        float(cell)
    except ValueError:
        return False
    return True


def _from_csv(path: Path) -> Clip:
    """A first row of words is a header. Its last columns name the joints, and the root's may give the order w first."""
    rows = read_rows(path, "motion", MAX_CSV_BYTES)
    rows = [(number, cells if cells[-1] else cells[:-1]) for number, cells in rows]
    header = rows.pop(0)[1] if rows and not any(map(_is_number, rows[0][1])) else []
    width = len(header or (rows[0][1] if rows else ()))
    if width <= POSE_WIDTH:
        raise InvalidInput(f"{path}: motion: {width} columns; {_CSV_LAYOUT}, with commas between them")
    values = np.empty((len(rows), width))
    for row, (number, cells) in zip(values, rows):
        if len(cells) != width or not all(map(_is_number, cells)):
            raise InvalidInput(f"{path}: line {number}: should hold {width} numbers, as the first does; correct it")
        row[:] = [float(cell) for cell in cells]
    position, quat, joint_pos = np.split(values, [3, POSE_WIDTH], axis=1)
    order: QuatOrder = "wxyz" if header and header[3].lower().endswith("w") else "xyzw"
    return Clip(path, "csv", position, quat, order, joint_pos, joint_names=tuple(header[POSE_WIDTH:]) or None)


def _numbers(path: Path, arrays: Mapping[str, np.ndarray], name: str, *shape: int | None) -> np.ndarray:
    """Return an array that has a row for each frame, with `shape` after that. None stands for any size."""
    if name not in arrays:
        raise InvalidInput(f"{path}: {name}: missing, so it holds no clip that gkjax reads; see docs/motion.md")
    values = arrays[name]
    wanted = (len(arrays["joint_pos"]) if arrays["joint_pos"].ndim else None, *shape)
    fits = values.ndim == len(wanted) and all(size in (None, own) for size, own in zip(wanted, values.shape))
    if not fits or values.dtype.kind not in "fiu" or not values.size:
        sizes = ", ".join("any" if size is None else str(size) for size in wanted)
        raise InvalidInput(f"{path}: {name}: has the shape {values.shape}; save numbers of the shape ({sizes})")
    return values.astype(float)


def _names(arrays: Mapping[str, np.ndarray], name: str) -> tuple[str, ...] | None:
    return tuple(arrays[name].ravel().astype(str).tolist()) if name in arrays else None


def _from_tables(path: Path, kind: Literal["npz", "onnx"], arrays: Mapping[str, np.ndarray]) -> Clip:
    """Read BeyondMimic's tables of bodies, or holosoma's table of its anchor."""
    joint_pos = _numbers(path, arrays, "joint_pos", None)
    joint_vel = _numbers(path, arrays, "joint_vel", None) if "joint_vel" in arrays else None
    if joint_vel is not None and joint_pos.shape[1] == joint_vel.shape[1] + 1:  # holosoma's are qpos and qvel
        joint_pos = joint_pos[:, POSE_WIDTH:]
        joint_vel = joint_vel[:, _TWIST_WIDTH:]
    if joint_vel is not None and joint_vel.shape != joint_pos.shape:
        raise InvalidInput(f"{path}: joint_vel: has the shape {joint_vel.shape}; give it that of joint_pos")
    joints = _names(arrays, "joint_names")
    if "ref_quat_xyzw" in arrays:
        position = _numbers(path, arrays, "ref_pos_xyz", 3)
        quat = _numbers(path, arrays, "ref_quat_xyzw", 4)
        return Clip(path, kind, position, quat, "xyzw", joint_pos, joint_vel, joint_names=joints, holds_anchor=True)
    positions = _numbers(path, arrays, "body_pos_w", None, 3)
    quats = _numbers(path, arrays, "body_quat_w", positions.shape[1], 4)
    bodies = _names(arrays, "body_names") or ()
    first = int(len(bodies) == positions.shape[1] > 1 and bare(bodies[0]) == "world")
    body = bodies[first] if bodies else None
    return Clip(path, kind, positions[:, first], quats[:, first], "wxyz", joint_pos, joint_vel, None, joints, body)


def _from_npz(path: Path) -> Clip:
    arrays = read_archive(path, "motion")
    clip = _from_tables(path, "npz", arrays)
    if "fps" not in arrays:
        return clip
    fps = arrays["fps"]
    if fps.size != 1 or fps.dtype.kind not in "fiu" or not 1 <= fps.item() <= 10_000:
        raise InvalidInput(f"{path}: fps: should be one number of frames a second, from 1 to 10,000; correct it")
    return dataclasses.replace(clip, fps=float(fps.item()))


def _from_onnx(path: Path) -> Clip | None:
    """Each output of the clip is one row of a constant table. Return None for an export that has no such tables."""
    from onnx import numpy_helper

    from gkjax.policy.onnx_file import read_model

    model, _ = read_model(path, "motion")
    constants = {tensor.name: tensor for tensor in model.graph.initializer}
    for node in model.graph.node:
        if node.op_type == "Constant" and node.attribute and node.attribute[0].HasField("t"):
            constants[node.output[0]] = node.attribute[0].t
    outputs = {value.name for value in model.graph.output}
    arrays = {}
    for node in model.graph.node:
        if node.op_type == "Gather" and outputs.intersection(node.output) and node.input[0] in constants:
            arrays[node.output[0]] = numpy_helper.to_array(constants[node.input[0]])
    if "joint_pos" not in arrays:
        return None
    for entry in model.metadata_props:
        if entry.key in ("joint_names", "body_names") and isinstance(entry.value, str):
            arrays[entry.key] = np.array([name.strip() for name in entry.value.split(",")])
    return _from_tables(path, "onnx", arrays)


def _checked(clip: Clip) -> Clip:
    """Refuse numbers that no motion has, and give the quaternions unit length and one sign."""
    path = clip.path
    columns = clip.joint_pos.shape[1]
    if not 2 <= clip.frames <= MAX_FRAMES or not 0 < columns <= MAX_JOINTS:
        limits = f"2 to {MAX_FRAMES:,} frames of at most {MAX_JOINTS} joints"
        raise InvalidInput(f"{path}: motion: {clip.frames} frames of {columns} joints; give {limits}")
    if clip.joint_names and len(clip.joint_names) != columns:
        raise InvalidInput(f"{path}: joint_names: {len(clip.joint_names)} names for {columns} joints; correct them")
    parts = [clip.position, clip.quat, clip.joint_pos, *([] if clip.joint_vel is None else [clip.joint_vel])]
    is_sound = (np.abs(np.hstack(parts)) < MAX_MAGNITUDE).all(axis=1)
    if not is_sound.all():
        raise InvalidInput(f"{path}: frame {is_sound.argmin()}: a value is not a finite number; correct it")
    lengths = np.linalg.norm(clip.quat, axis=1)
    is_unit = np.abs(lengths - 1) < _UNIT_LENGTH
    if not is_unit.all():
        frame = is_unit.argmin()
        fix = _CSV_LAYOUT if clip.kind == "csv" else "save unit quaternions"
        raise InvalidInput(f"{path}: frame {frame}: the root's quaternion has a length of {lengths[frame]:.3g}; {fix}")
    flips = np.sum(clip.quat[1:] * clip.quat[:-1], axis=1) < 0
    signs = np.cumprod(np.where(np.append(False, flips), -1, 1))
    return dataclasses.replace(clip, quat=clip.quat * (signs / lengths)[:, None])


def _head(file: Path) -> bytes:
    try:
        with file.open("rb") as stream:
            return stream.read(HEAD_BYTES)
    except OSError as error:
        raise InvalidInput(f"{file}: cannot read the motion file ({error.strerror})") from None


def clip_in_policy(policy: PathLike) -> Clip | None:
    """Return the clip that a policy's own file holds, or None if it holds none."""
    file = existing_file(policy, "policy", MAX_POLICY_BYTES)
    clip = _from_onnx(file) if _head(file).startswith(b"\x08") else None
    return clip and _checked(clip)


def load_clip(path: PathLike) -> Clip:
    """Read a clip, whose format is recognised by its content."""
    file = existing_file(path, "motion", MAX_POLICY_BYTES)
    head = _head(file)
    if head.startswith(b"PK"):
        return _checked(_from_npz(file))
    if head.startswith(b"\x08"):
        clip = clip_in_policy(file)
        if clip is None:
            raise InvalidInput(f"{file}: motion: this ONNX file holds no clip; give the clip's CSV or NPZ file")
        return clip
    other = file_kind(head)
    if other and "CSV" not in other.name:
        raise InvalidInput(
            f"{file}: motion: {other.name}, and not a clip; give a CSV or NPZ file, as in docs/motion.md"
        )
    return _checked(_from_csv(file))
