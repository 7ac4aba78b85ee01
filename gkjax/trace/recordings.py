"""The loaders of `gaitkeeper/trace/v1`, the format that `gkjax.recorder` writes.

It has three forms: a golden trace's folder, a harness log's single `.npz` file, and the journal that a recorder
leaves when it is not closed. All three hold the same named arrays, with one row for each policy step, and a
manifest. The arrays whose names begin with `p/` have one row for each physics step instead.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from gkjax.core import rotations
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.files import read_bytes
from gkjax.core.findings.logs import ROWS_UNFILLED
from gkjax.core.schema import MAX_MAGNITUDE, validate
from gkjax.recorder import journal
from gkjax.recorder.manifest import GOLDEN_ARRAYS, GOLDEN_MANIFEST, LIVE_CONTRACT, SCHEMA
from gkjax.trace.archive import MAX_MANIFEST_BYTES, is_journal, parse_json, read_archive, read_journal
from gkjax.trace.model import STATE, Channel, ChannelName, StateLayout, Trace, TraceManifest, rounding_error

MAX_ROWS = 200_000
_COMMAND_WIDTH = 3
_QUATERNION_NORM_TOLERANCE = 0.02
_STATE_JOINTS_FIELD = "state_layout.joint_names"
# A damaged number in any of these means that the recording is damaged, so even those that nothing reads are checked.
_OPTIONAL_PHYSICS_ARRAYS = ("p/effort", "p/xfrc", "p/qacc", "p/contact", "p/time")

_Channels = dict[ChannelName, Channel]


@dataclass(frozen=True)
class _Arrays:
    """A file's arrays. Each is checked when it is asked for, and must have as many rows as the one called `leader`."""

    path: Path
    arrays: dict[str, np.ndarray]
    leader: str

    def __contains__(self, name: str) -> bool:
        return name in self.arrays

    def of_physics_steps(self) -> "_Arrays":
        """Return the same arrays, checked against the number of physics steps."""
        return _Arrays(self.path, self.arrays, leader="p/qpos")

    def numbers(self, name: str) -> np.ndarray:
        """Return a copy of an array of any shape as finite float64 numbers."""
        where = f"{self.path}: {name}"
        if name not in self.arrays:
            raise InvalidInput(f"{where}: missing; record it (the file holds {', '.join(self.arrays):.200})")
        array = self.arrays[name]
        if array.dtype.kind not in "biuf" or not array.ndim:
            raise InvalidInput(f"{where}: should hold numbers, one row for each step, not {array.dtype} {array.shape}")
        rows = len(self.arrays[self.leader])
        if len(array) != rows:
            raise InvalidInput(
                f"{where}: ragged, with {len(array)} rows where {self.leader} has {rows}; record each step"
            )

        array = array.astype(float)
        sane = np.abs(array) < MAX_MAGNITUDE
        if not sane.all():
            first = np.unravel_index(sane.argmin(), sane.shape)
            value = str(array[first]).replace("nan", "NaN")
            raise InvalidInput(f"{where}: row {first[0]} holds {value}; cut the trace before it, or record it again")
        return array

    def table(self, name: str, width: int | None = None) -> np.ndarray:
        """Return an array of rows and columns. Without a `width`, any number of columns but none will do."""
        array = self.numbers(name)
        if array.ndim == 3 and array.shape[1] == 1:  # a batch of one robot
            array = array[:, 0]
        if array.ndim != 2 or array.shape[1] == 0 or width not in (None, array.shape[1]):
            shape = f"(rows, {width or 'columns'})"
            raise InvalidInput(f"{self.path}: {name}: has shape {array.shape}; give {shape}, as the manifest implies")
        return array

    def counts(self, name: str) -> np.ndarray:
        """Return an array that holds one whole number for each row."""
        array = self.numbers(name)
        if array.size != len(array) or (array < 0).any() or (array % 1).any():
            raise InvalidInput(f"{self.path}: {name}: should hold one flag or count for each row")
        return array.reshape(-1).astype(int)

    def joint_table(self, name: str, joints: tuple[str, ...] | None, joints_field: str) -> np.ndarray:
        """Return an array with one column for each of the joints that the manifest lists at `joints_field`."""
        if joints is None:
            raise InvalidInput(
                f"{self.path}: {joints_field}: missing from the manifest; list the joints of {name}, in order"
            )
        return self.table(name, len(joints))

    def state(self, prefix: str, layout: StateLayout) -> tuple[np.ndarray, np.ndarray]:
        """Return `qpos` and `qvel`, converted to MuJoCo's conventions."""
        joint_count = len(layout.joint_names)
        qpos = self.table(f"{prefix}qpos", 7 + joint_count)
        qvel = self.table(f"{prefix}qvel", 6 + joint_count)
        norm = np.linalg.norm(qpos[:, 3:7], axis=1, keepdims=True)
        not_unit = np.abs(norm[:, 0] - 1) > _QUATERNION_NORM_TOLERANCE
        if not_unit.any():
            raise InvalidInput(
                f"{self.path}: {prefix}qpos: columns 3 to 6 of row {not_unit.argmax()} are not a unit quaternion; "
                "give the base's position, its quaternion, then the joints"
            )

        quat = qpos[:, 3:7] / norm
        if layout.quat_order == "xyzw":
            quat = np.roll(quat, 1, axis=1)
        qpos[:, 3:7] = quat
        if layout.lin_vel_frame == "body":
            qvel[:, :3] = rotations.rotate(quat, qvel[:, :3])
        if layout.ang_vel_frame == "world":
            qvel[:, 3:6] = rotations.unrotate(quat, qvel[:, 3:6])
        return qpos, qvel


def holds_journal(path: Path) -> bool:
    """Return whether `path` is a recorder's journal, or the trace that an unfinished journal was to become."""
    return is_journal(_data_file(path))


def load_journal(path: Path, needs: Collection[ChannelName]) -> Trace:
    """Read a recorder's journal up to its last whole row."""
    file = _data_file(path)
    arrays, manifest = read_journal(file)
    return _build_trace(path, (file,), arrays, manifest, needs)


def load_archive(path: Path, needs: Collection[ChannelName]) -> Trace:
    """Read a golden trace, whose manifest is a file beside its arrays, or a harness log, which holds its own."""
    file = _data_file(path)
    arrays = read_archive(file)
    meta = arrays.pop("meta", None)
    manifest_file = file.with_name(GOLDEN_MANIFEST)
    if file.name == GOLDEN_ARRAYS and (meta is None or manifest_file.exists()):
        text = read_bytes(manifest_file, "manifest", MAX_MANIFEST_BYTES)
        return _build_trace(path, (file, manifest_file), arrays, parse_json(text, manifest_file), needs)
    if meta is None:
        return _build_trace(path, (file,), arrays, None, needs)
    if meta.size != 1 or meta.dtype.kind not in "US":
        raise InvalidInput(f"{file}: meta: should be one string; write the manifest with json.dumps")
    return _build_trace(path, (file,), arrays, parse_json(meta.item(), f"{file}: meta"), needs)


def _data_file(path: Path) -> Path:
    """Return the file that holds the arrays of the trace at `path`."""
    if path.name == GOLDEN_MANIFEST:
        path = path.parent
    file = path / GOLDEN_ARRAYS if path.is_dir() else path
    unfinished = Path(f"{path}{journal.SUFFIX}")
    if not file.exists() and unfinished.exists():
        return unfinished
    return file


def _build_trace(
    path: Path,
    files: tuple[Path, ...],
    held: dict[str, np.ndarray],
    manifest_data: dict[str, Any] | None,
    needs: Collection[ChannelName],
) -> Trace:
    """Check a file's arrays against its manifest, and make channels of them.

    A file holds either observations and actions alone, or those with the state, the command and the resets.
    """
    arrays = _Arrays(files[0], held, leader="obs")
    obs = arrays.table("obs")
    notes = []
    filled = obs.any(axis=1) | (arrays.table("qpos").any(axis=1) if "qpos" in arrays else True)
    if 2 <= filled.sum() < len(obs) and "p/qpos" not in arrays:
        notes.append(ROWS_UNFILLED(count=len(obs) - filled.sum(), rows=len(obs)))
        held = {name: array[filled] if array.shape[:1] == filled.shape else array for name, array in held.items()}
        arrays = _Arrays(files[0], held, leader="obs")
        obs = obs[filled]
    if not 2 <= len(obs) <= MAX_ROWS:
        raise InvalidInput(f"{files[0]}: obs: {len(obs)} rows; record between 2 and {MAX_ROWS:,}")
    with_state = "qpos" in arrays or any(name in needs for name in STATE)
    manifest = _checked_manifest(manifest_data, files[-1], with_state)
    layout = manifest.state_layout if with_state else None
    times = np.arange(len(obs)) * (manifest.policy_dt or 1.0)

    channels = {ChannelName.OBS: Channel(times, obs)}
    if layout:
        channels |= _state_channels(arrays, layout, times)
    channels |= _episode_channels(arrays, times, required=ChannelName.RESET in needs)
    if layout and "p/qpos" in arrays:
        channels |= _physics_channels(arrays.of_physics_steps(), manifest, layout, times)
    if "action" in arrays:
        channels[ChannelName.ACTION] = Channel(times, arrays.table("action"))
    is_velocity = "command" in arrays and held["command"].shape[-1:] == (_COMMAND_WIDTH,)  # a tracker's may be anything
    if is_velocity or ChannelName.COMMAND in needs:
        channels[ChannelName.COMMAND] = Channel(times, arrays.table("command", _COMMAND_WIDTH))
    if "target" in arrays:
        joints = manifest.target_joint_names
        target = arrays.joint_table("target", joints, "target_joint_names")
        channels[ChannelName.TARGET] = Channel(times, target, joints or (), "target_joint_names")
    effort = _effort(arrays, manifest, channels)
    if effort is not None:
        channels[ChannelName.EFFORT] = Channel(times, effort, manifest.effort_joint_names or (), "effort_joint_names")

    for name in {ChannelName.OBS, ChannelName.ACTION, ChannelName.TARGET, ChannelName.EFFORT} & channels.keys():
        channels[name] = replace(channels[name], error=rounding_error(channels[name].values))

    live_contract = files[0].with_name(LIVE_CONTRACT)
    return Trace(
        path=path,
        files=files,
        channels=channels,
        manifest=manifest,
        time_unit="seconds" if manifest.policy_dt else "steps",
        live_contract=live_contract if files[0].name == GOLDEN_ARRAYS and live_contract.is_file() else None,
        unfinished=files[0].suffix == journal.SUFFIX,
        notes=tuple(notes),
    )


def _checked_manifest(data: dict[str, Any] | None, where: Path, with_state: bool) -> TraceManifest:
    if data is None:
        if with_state:
            raise InvalidInput(f"{where}: meta: missing; add the manifest as JSON, or record with gkjax.recorder")
        return TraceManifest()
    schema = data.get("schema")
    if schema != SCHEMA:
        refusal = Unsupported if str(schema).startswith("gaitkeeper/trace/") else InvalidInput
        raise refusal(f"{where}: schema: gkjax reads {SCHEMA}, not {schema}; write the trace in that format")

    manifest = validate(TraceManifest, data, where)
    layout = manifest.state_layout
    if with_state and layout is None:
        raise InvalidInput(f"{where}: state_layout: missing; add joint_names, quat_order and the velocities' frames")
    if layout and not layout.free_joint:
        raise Unsupported(f"{where}: state_layout.free_joint: only a floating base is supported")
    state_joints = layout.joint_names if layout else None
    for joints in (state_joints, manifest.target_joint_names, manifest.effort_joint_names):
        for joint, count in Counter(joints or ()).items():
            if count > 1:
                raise InvalidInput(f"{where}: joint_names: {joint} is listed twice; list each joint once")
    return manifest


def _state_channels(arrays: _Arrays, layout: StateLayout, times: np.ndarray) -> _Channels:
    qpos, qvel = arrays.state("", layout)
    of_qpos = np.broadcast_to(rounding_error(arrays.table("qpos")), qpos.shape[1:])
    of_qvel = np.broadcast_to(rounding_error(arrays.table("qvel")), qvel.shape[1:])
    joints = (layout.joint_names, _STATE_JOINTS_FIELD)
    return {
        ChannelName.BASE_POS: Channel(times, qpos[:, :3], error=of_qpos[:3]),
        ChannelName.BASE_QUAT: Channel(times, qpos[:, 3:7], error=of_qpos[3:7].max()),
        ChannelName.BASE_LIN_VEL: Channel(times, qvel[:, :3], error=of_qvel[:3].max()),
        ChannelName.BASE_ANG_VEL: Channel(times, qvel[:, 3:6], error=of_qvel[3:6].max()),
        ChannelName.JOINT_POS: Channel(times, qpos[:, 7:], *joints, error=of_qpos[7:]),
        ChannelName.JOINT_VEL: Channel(times, qvel[:, 6:], *joints, error=of_qvel[6:]),
    }


def _episode_channels(arrays: _Arrays, times: np.ndarray, required: bool) -> _Channels:
    """Read where episodes begin. `episode_step` adds something to a trace that starts late, or that has lost rows."""
    if required or "reset" in arrays:
        reset = arrays.counts("reset") > 0
    elif "episode_step" in arrays:
        reset = np.arange(len(times)) == 0
    else:
        return {}

    if "episode_step" not in arrays:
        return {ChannelName.RESET: Channel(times, reset)}
    step = arrays.counts("episode_step")
    return {ChannelName.RESET: Channel(times, step == 0), ChannelName.EPISODE_STEP: Channel(times, step)}


def _physics_channels(
    arrays: _Arrays, manifest: TraceManifest, layout: StateLayout, policy_times: np.ndarray
) -> _Channels:
    qpos, qvel = arrays.state("p/", layout)
    step = arrays.counts("p/step")
    rows = len(policy_times)
    if (step >= rows).any():
        raise InvalidInput(f"{arrays.path}: p/step: {step.max()} is past the trace's {rows} rows; cut both alike")
    optional = {name: arrays.numbers(name) for name in _OPTIONAL_PHYSICS_ARRAYS if name in arrays}
    target = arrays.table("p/ctrl")
    substep = arrays.counts("p/substep")

    timestep = (manifest.policy_dt or 1.0) / (substep.max(initial=0) + 1)
    times = policy_times[step] + substep * timestep
    channels = {
        ChannelName.PHYSICS_QPOS: Channel(times, qpos, layout.joint_names, _STATE_JOINTS_FIELD),
        ChannelName.PHYSICS_QVEL: Channel(times, qvel, layout.joint_names, _STATE_JOINTS_FIELD),
        ChannelName.PHYSICS_TARGET: Channel(times, target, layout.joint_names, _STATE_JOINTS_FIELD),
        ChannelName.PHYSICS_STEP: Channel(times, step),
        ChannelName.PHYSICS_SUBSTEP: Channel(times, substep),
    }
    if manifest.target_joint_names:
        channels[ChannelName.PHYSICS_TARGET] = Channel(times, target, manifest.target_joint_names, "target_joint_names")
    if "p/xfrc" in optional:
        channels[ChannelName.PHYSICS_FORCE] = Channel(times, optional["p/xfrc"])
    return channels


def _effort(arrays: _Arrays, manifest: TraceManifest, channels: _Channels) -> np.ndarray | None:
    """Return the effort at each policy step, or None if the file does not hold it for every step.

    A golden trace may keep efforts with its physics steps. A policy step's effort is then that of its first one.
    """
    joints = manifest.effort_joint_names
    if "effort" in arrays:
        return arrays.joint_table("effort", joints, "effort_joint_names")
    if "p/effort" not in arrays or ChannelName.PHYSICS_STEP not in channels:
        return None
    effort = arrays.of_physics_steps().joint_table("p/effort", joints, "effort_joint_names")
    is_first = channels[ChannelName.PHYSICS_SUBSTEP].values == 0
    covered_steps = channels[ChannelName.PHYSICS_STEP].values[is_first]
    every_step = np.arange(len(channels[ChannelName.OBS].times))
    return effort[is_first] if np.array_equal(covered_steps, every_step) else None
