"""Reading a golden trace, a harness log or a recorder's journal, and checking every array."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gkjax.core import rotations
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import PathLike, read_bytes
from gkjax.core.schema import MAX_MAGNITUDE, validate
from gkjax.recorder import journal
from gkjax.recorder.manifest import GOLDEN_ARRAYS, GOLDEN_MANIFEST, LIVE_CONTRACT, SCHEMA
from gkjax.trace.archive import MAX_MANIFEST_BYTES, is_journal, parse_json, read_archive, read_journal
from gkjax.trace.model import Manifest, Physics, StateLayout, Trace

MAX_ROWS = 200_000
_PHYSICS_EXTRAS = ("effort", "xfrc", "xfrc_body", "qacc", "contact", "time")
_UNIT_TOLERANCE = 0.02


@dataclass(frozen=True)
class _Arrays:
    """A file's arrays, each handed out only once it is checked against the row count of `leader`."""

    path: Path
    arrays: dict[str, np.ndarray]
    leader: str

    def numbers(self, name: str) -> np.ndarray:
        if name not in self.arrays:
            raise InvalidInput(
                f"{self.path}: {name}: missing; record it (the file holds {', '.join(self.arrays):.200})"
            )
        array, where = self.arrays[name], f"{self.path}: {name}"
        if array.dtype.kind not in "biuf" or not array.ndim:
            raise InvalidInput(f"{where}: should hold numbers, one row for each step, not {array.dtype} {array.shape}")
        if len(array) != (rows := len(self.arrays[self.leader])):
            raise InvalidInput(
                f"{where}: ragged, with {len(array)} rows where {self.leader} has {rows}; record each step"
            )
        if array.dtype == np.float16:
            raise InvalidInput(f"{where}: float16 is too coarse to compare; record it as float32")
        array = array.astype(float)
        if not (sane := np.abs(array) < MAX_MAGNITUDE).all():
            at = np.unravel_index(sane.argmin(), sane.shape)
            value = str(array[at]).replace("nan", "NaN")
            raise InvalidInput(f"{where}: row {at[0]} holds {value}; cut the trace before it, or record it again")
        return array

    def table(self, name: str, width: int | None = None) -> np.ndarray:
        array = self.numbers(name)
        if array.ndim == 3 and array.shape[1] == 1:  # a batch of one robot
            array = array[:, 0]
        if array.ndim != 2 or array.shape[1] != (width or max(array.shape[1], 1)):
            shape = f"(rows, {width or 'columns'})"
            raise InvalidInput(f"{self.path}: {name}: has shape {array.shape}; give {shape}, as the manifest implies")
        return array

    def counts(self, name: str) -> np.ndarray:
        array = self.numbers(name)
        if array.size != len(array) or (array < 0).any() or (array % 1).any():
            raise InvalidInput(f"{self.path}: {name}: should hold one flag or count for each row")
        return array.reshape(-1).astype(int)

    def state(self, prefix: str, layout: StateLayout) -> tuple[np.ndarray, np.ndarray]:
        """qpos and qvel in MuJoCo's conventions."""
        count = len(layout.joint_names)
        qpos, qvel = self.table(f"{prefix}qpos", 7 + count), self.table(f"{prefix}qvel", 6 + count)
        norm = np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
        if (off := np.abs(norm[:, 0] - 1) > _UNIT_TOLERANCE).any():
            raise InvalidInput(
                f"{self.path}: {prefix}qpos: columns 3 to 6 of row {off.argmax()} are not a unit quaternion; "
                "give the base's position, its quaternion, then the joints"
            )
        quat = qpos[:, 3:7] = np.roll(qpos[:, 3:7] / norm, layout.quat_order == "xyzw", axis=1)
        if layout.lin_vel_frame == "body":
            qvel[:, :3] = rotations.rotate(quat, qvel[:, :3])
        if layout.ang_vel_frame == "world":
            qvel[:, 3:6] = rotations.unrotate(quat, qvel[:, 3:6])
        return qpos, qvel


def _open(path: Path) -> tuple[tuple[Path, ...], dict[str, np.ndarray], dict[str, Any] | None]:
    """The files that the trace is made of, its arrays and its manifest."""
    if path.name == GOLDEN_MANIFEST:
        path = path.parent
    file = path / GOLDEN_ARRAYS if path.is_dir() else path
    if not file.exists() and (part := Path(f"{path}{journal.SUFFIX}")).exists():
        file = part
    if is_journal(file):
        return (file,), *read_journal(file)
    arrays, beside = read_archive(file), file.with_name(GOLDEN_MANIFEST)
    meta = arrays.pop("meta", None)
    if file.name == GOLDEN_ARRAYS and (meta is None or beside.exists()):
        return (file, beside), arrays, parse_json(read_bytes(beside, "manifest", MAX_MANIFEST_BYTES), beside)
    if meta is not None and (meta.size != 1 or meta.dtype.kind not in "US"):
        raise InvalidInput(f"{file}: meta: should be one string; write the manifest with json.dumps")
    return (file,), arrays, None if meta is None else parse_json(meta.item(), f"{file}: meta")


def _manifest(data: dict[str, Any] | None, where: Path, with_state: bool) -> Manifest:
    if data is None:
        if with_state:
            raise InvalidInput(f"{where}: meta: missing; add the manifest as JSON, or record with gkjax.recorder")
        return Manifest()
    if (schema := data.get("schema")) != SCHEMA:
        refusal = Unsupported if str(schema).startswith("gaitkeeper/trace/") else InvalidInput
        raise refusal(f"{where}: schema: gkjax reads {SCHEMA}, not {schema}; write the trace in that format")
    manifest = validate(Manifest, data, where)
    layout = manifest.state_layout
    if with_state and layout is None:
        raise InvalidInput(f"{where}: state_layout: missing; add joint_names, quat_order and the velocities' frames")
    if layout and not layout.free_joint:
        raise Unsupported(f"{where}: state_layout.free_joint: only a floating base is supported")
    for names in (layout and layout.joint_names, manifest.target_joint_names, manifest.effort_joint_names):
        if repeated := [name for name, count in Counter(names or ()).items() if count > 1]:
            raise InvalidInput(f"{where}: joint_names: {repeated[0]} is listed twice; list each joint once")
    return manifest


def steps_since(reset: np.ndarray) -> np.ndarray:
    index = np.arange(len(reset))
    return index - np.maximum.accumulate(index * reset)


def _episodes(arrays: _Arrays, rows: int, required: bool) -> tuple[np.ndarray, np.ndarray]:
    """`reset`, and the rows since it. Only a trace that starts within an episode needs `episode_step`."""
    reset = arrays.counts("reset") > 0 if required or "reset" in arrays.arrays else np.arange(rows) == 0
    step = steps_since(reset)
    if "episode_step" in arrays.arrays:
        stated = arrays.counts("episode_step")
        step += stated[0] * (np.cumsum(reset) == 0)
        if (wrong := stated != step).any():
            row = wrong.argmax()
            raise InvalidInput(
                f"{arrays.path}: episode_step: row {row} holds {stated[row]} where reset implies {step[row]}; "
                "record every policy step, and set reset on each episode's first row"
            )
        reset = step == 0
    return reset, step


def _physics(arrays: _Arrays, layout: StateLayout | None, rows: int) -> Physics | None:
    if layout is None or "p/qpos" not in arrays.arrays:
        return None
    fine = _Arrays(arrays.path, arrays.arrays, "p/qpos")
    qpos, qvel = fine.state("p/", layout)
    step = fine.counts("p/step")
    if (step >= rows).any():
        raise InvalidInput(f"{arrays.path}: p/step: {step.max()} is past the trace's {rows} rows; cut both alike")
    held = [name for name in _PHYSICS_EXTRAS if f"p/{name}" in fine.arrays]
    extras = {name: fine.arrays["p/xfrc_body"] if name == "xfrc_body" else fine.numbers(f"p/{name}") for name in held}
    return Physics(qpos, qvel, fine.table("p/ctrl"), step, fine.counts("p/substep"), extras)


def _by_joint(arrays: _Arrays, name: str, names: tuple[str, ...] | None, key: str) -> np.ndarray | None:
    if name not in arrays.arrays:
        return None
    if names is None:
        raise InvalidInput(f"{arrays.path}: {key}: missing from the manifest; list the joints of {name}, in order")
    return arrays.table(name, len(names))


def _effort(arrays: _Arrays, manifest: Manifest, physics: Physics | None, rows: int) -> np.ndarray | None:
    """A golden trace keeps it with the physics steps; a row's own is that of its first."""
    names, key = manifest.effort_joint_names, "effort_joint_names"
    if "effort" in arrays.arrays or physics is None:
        return _by_joint(arrays, "effort", names, key)
    fine, first = _by_joint(_Arrays(arrays.path, arrays.arrays, "p/qpos"), "p/effort", names, key), physics.substep == 0
    return fine[first] if fine is not None and np.array_equal(physics.step[first], np.arange(rows)) else None


def load_trace(path: PathLike, need_state: bool = True) -> Trace:
    """The trace at `path`. Without `need_state`, observations and actions alone will do."""
    path = Path(path).expanduser()
    files, held, data = _open(path)
    arrays = _Arrays(files[0], held, "obs")
    obs = arrays.table("obs")
    if not 2 <= (rows := len(obs)) <= MAX_ROWS:
        raise InvalidInput(f"{files[0]}: obs: {rows} rows; record between 2 and {MAX_ROWS:,}")
    with_state, absent = need_state or "qpos" in held, np.zeros((rows, 0))
    manifest = _manifest(data, files[-1], with_state)
    layout = manifest.state_layout if with_state else None
    qpos, qvel = arrays.state("", layout) if layout else (absent, absent)
    reset, step = _episodes(arrays, rows, with_state)
    physics, live = _physics(arrays, layout, rows), files[0].with_name(LIVE_CONTRACT)
    return Trace(
        path=path,
        files=files,
        manifest=manifest,
        obs=obs,
        action=arrays.table("action"),
        reset=reset,
        step=step,
        command=arrays.table("command", 3) if with_state or "command" in held else absent,
        qpos=qpos,
        qvel=qvel,
        target=_by_joint(arrays, "target", manifest.target_joint_names, "target_joint_names"),
        effort=_effort(arrays, manifest, physics, rows),
        physics=physics,
        live_contract=live if files[0].name == GOLDEN_ARRAYS and live.is_file() else None,
        unfinished=files[0].suffix == journal.SUFFIX,
    )
