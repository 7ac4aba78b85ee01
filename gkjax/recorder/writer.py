"""The recorder, which writes a trace from the user's own simulator or robot loop."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from gkjax.core.errors import InvalidInput
from gkjax.recorder import journal
from gkjax.recorder.excitation import AXES, find_gaps
from gkjax.recorder.manifest import GOLDEN_ARRAYS, GOLDEN_MANIFEST, describe, write_archive

Frame = Literal["body", "world"]
_CHOICES = {"quat_order": ("wxyz", "xyzw"), "ang_vel_frame": ("body", "world"), "lin_vel_frame": ("body", "world")}


class Recorder:
    """Writes one row for each policy step, as a trace that `gkjax verify` reads.

    Rows go to `PATH.part` as they come, and `close` turns that file into the trace. After a crash, `verify` reads
    `PATH.part` itself. Use the recorder in a `with` block, which closes it.

    Args:
        path: The `.npz` file to write, or the folder for a golden trace.
        joint_names: The order of the joints in `qpos`, `qvel`, `target` and `effort`.
        policy_dt: The policy's period in seconds.
        quat_order: The order of the base's quaternion in `qpos`.
        ang_vel_frame: The frame of the base's angular velocity in `qvel`.
        lin_vel_frame: The frame of the base's linear velocity in `qvel`.
        golden: Whether this loop is the training environment.
        obs_noise: The half-width of the noise that is added to each term on purpose, before its scale.
        source_model: The MJCF that this loop simulates. The trace holds its relative path.
    """

    def __init__(
        self,
        path: str | os.PathLike[str],
        joint_names: Sequence[str],
        policy_dt: float,
        *,
        quat_order: Literal["wxyz", "xyzw"] = "wxyz",
        ang_vel_frame: Frame = "body",
        lin_vel_frame: Frame = "world",
        golden: bool = False,
        obs_noise: Mapping[str, float] | None = None,
        source_model: str | os.PathLike[str] | None = None,
    ) -> None:
        self.path = Path(path).expanduser()
        layout: dict[str, str] = {
            "quat_order": quat_order,
            "ang_vel_frame": ang_vel_frame,
            "lin_vel_frame": lin_vel_frame,
        }
        for key, choices in _CHOICES.items():
            if layout[key] not in choices:
                raise InvalidInput(f"{self.path}: {key}: choose {' or '.join(choices)}, not {layout[key]!r}")
        if not 0 < policy_dt <= 1:
            raise InvalidInput(f"{self.path}: policy_dt: give the policy's period in seconds, not {policy_dt}")
        self._manifest = describe("golden" if golden else "harness", joint_names, policy_dt, **layout)
        self._manifest["obs_noise"] = {name: float(size) for name, size in (obs_noise or {}).items()}
        self._model = None if source_model is None else Path(source_model).expanduser().resolve()
        if self._model and not self._model.is_file():
            raise InvalidInput(f"{self._model}: source_model: no such file; give the MJCF that this loop simulates")

        self._joint_count = len(joint_names)
        self._episode_step = 0
        self._widths: dict[str, int] = {}  # of each array, as the first row sets them
        self._missing_at_close: list[str] = []
        self._journal = self.path.with_name(self.path.name + journal.SUFFIX)
        self._journal.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._stream = self._journal.open("xb")
        except FileExistsError:
            message = f"{self._journal}: holds an unfinished recording; move it or choose another path"
            raise InvalidInput(message) from None

    def add(
        self,
        *,
        obs: ArrayLike,
        action: ArrayLike,
        command: ArrayLike | None = None,
        qpos: ArrayLike,
        qvel: ArrayLike,
        target: ArrayLike | None = None,
        effort: ArrayLike | None = None,
        reset: bool = False,
        substeps: Sequence[tuple[ArrayLike, ArrayLike]] | None = None,
    ) -> None:
        """Record one policy step. Give each optional value on every step or on none.

        Args:
            obs: The observation that the policy was given.
            action: The policy's raw output.
            command: The command (vx, vy, wz). A motion tracker has none.
            qpos: The base's position and quaternion, then the joint positions, that `obs` was built from.
            qvel: The base's linear and angular velocity, then the joint velocities, at the same instant.
            target: The joint targets that `action` gave.
            effort: The PD torques at this state.
            reset: Whether this is the first step of an episode.
            substeps: `(qpos, qvel)` before each physics step under this `target`. Boundary D needs them.

        Raises:
            InvalidInput: A value has the wrong size or is not finite. The earlier rows are kept.
        """
        step = 0 if reset else self._episode_step
        values = {"obs": obs, "action": action, "command": command, "qpos": qpos, "qvel": qvel}
        if command is None:
            del values["command"]
        if target is not None:
            values["target"] = target
        if effort is not None:
            values["effort"] = effort
        if substeps is not None:
            values |= self._physics_states(substeps, has_target=target is not None)
        values["reset"] = step == 0
        values["episode_step"] = step
        row = {name: np.asarray(value, journal.NUMBER).ravel() for name, value in values.items()}
        self._check(row)

        if not self._widths:
            self._widths = {name: len(value) for name, value in row.items()}
            self._stream.write(journal.header(self._manifest_in(self._journal.parent), self._widths))
        self._stream.write(np.concatenate(list(row.values())).tobytes())
        self._stream.flush()
        self._episode_step = step + 1

    def missing(self) -> list[str]:
        """Return what the rows so far lack, each as something to do. This reads every row, so do not call it often."""
        if self._stream.closed:
            return self._missing_at_close
        if not self._widths:
            return ["record some steps; there are none"]
        arrays = self._read_back()
        quat = arrays["qpos"][:, 3:7]
        if self._manifest["state_layout"]["quat_order"] == "xyzw":
            quat = np.roll(quat, 1, axis=1)
        command = arrays.get("command", np.zeros((len(quat), len(AXES))))
        gaps = find_gaps(command, quat, arrays["qvel"][:, 6:], arrays["reset"], AXES if "command" in arrays else ())
        return [gap.advice for gap in gaps]

    def close(self) -> None:
        """Write the trace and remove the journal. With no rows, nothing is written."""
        if self._stream.closed:
            return
        self._missing_at_close = self.missing()
        self._stream.close()
        if self._widths:
            self._write_trace()
        self._journal.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()

    def _physics_states(
        self, substeps: Sequence[tuple[ArrayLike, ArrayLike]], has_target: bool
    ) -> dict[str, ArrayLike]:
        """Return the states of one policy step's physics steps, side by side."""
        sizes = (7 + self._joint_count, 6 + self._joint_count)
        given_sizes = {tuple(map(np.size, state)) for state in substeps}
        if not has_target or given_sizes != {sizes}:
            raise InvalidInput(f"{self.path}: substeps: give target too, and pairs of (qpos, qvel) of sizes {sizes}")
        positions, velocities = zip(*substeps)
        return {"p/qpos": np.concatenate(positions, axis=None), "p/qvel": np.concatenate(velocities, axis=None)}

    def _check(self, row: Mapping[str, np.ndarray]) -> None:
        """Refuse a row that does not fit the robot, or is unlike the rows before it."""
        if self._widths:
            widths = self._widths
            on_some_rows = row.keys() ^ widths.keys()
            if on_some_rows:
                name = min(on_some_rows)
                raise InvalidInput(f"{self.path}: {name}: given on some rows only; give it on every row or on none")
        else:
            joints = self._joint_count
            widths = {"command": len(AXES), "qpos": 7 + joints, "qvel": 6 + joints, "target": joints, "effort": joints}
        for name, value in row.items():
            if name in widths and len(value) != widths[name]:
                raise InvalidInput(f"{self.path}: {name}: {len(value)} values; give {widths[name]}, for one robot")
            if not np.isfinite(value).all():
                raise InvalidInput(f"{self.path}: {name}: holds NaN or infinity; stop or reset the simulation")

    def _manifest_in(self, folder: Path) -> dict[str, Any]:
        """Return the manifest for a file in `folder`, which the source model's path is relative to."""
        if self._model is None:
            return self._manifest
        return self._manifest | {"model": {"xml": os.path.relpath(self._model, folder.resolve())}}

    def _read_back(self) -> dict[str, np.ndarray]:
        _, _, records = self._journal.read_bytes().partition(b"\n")
        return journal.unpack(records, self._widths)

    def _write_trace(self) -> None:
        if self._manifest["kind"] == "golden":
            manifest = self._manifest_in(self.path)
            self.path.mkdir(exist_ok=True)
            (self.path / GOLDEN_MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
            archive = self.path / GOLDEN_ARRAYS
        else:
            manifest = self._manifest_in(self.path.parent)
            archive = self.path
        scratch = archive.with_name(archive.name + ".tmp")
        with scratch.open("wb") as stream:
            write_archive(stream, self._read_back(), manifest)
        scratch.replace(archive)
