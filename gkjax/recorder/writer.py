"""The recorder."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from gkjax.core.errors import InvalidInput
from gkjax.recorder import journal
from gkjax.recorder.excitation import find_gaps
from gkjax.recorder.manifest import GOLDEN_ARRAYS, GOLDEN_MANIFEST, describe, write_archive

Frame = Literal["body", "world"]
_CHOICES = {"quat_order": ("wxyz", "xyzw"), "ang_vel_frame": ("body", "world"), "lin_vel_frame": ("body", "world")}


class Recorder:
    """Writes one row for each policy step, as a trace that `gkjax verify` reads.

    `path` is an `.npz` file, or a folder where `golden` says that this loop is the training environment.
    `joint_names` is the order of the joints in `qpos`, `qvel`, `target` and `effort`. `obs_noise` gives the
    half-width of the noise that is added to a term on purpose, before its scale. `source_model` is the MJCF that
    this loop simulates; the trace holds its relative path. Rows go to `PATH.part` as they come, and `close` turns
    that file into the trace. After a crash, `verify` reads `PATH.part` itself.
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
        layout: dict[str, str] = {"quat_order": quat_order, "ang_vel_frame": ang_vel_frame}
        layout["lin_vel_frame"] = lin_vel_frame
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
        self._joints, self._step = len(joint_names), 0
        self._widths: dict[str, int] = {}
        self._part = self.path.with_name(self.path.name + journal.SUFFIX)
        self._part.parent.mkdir(parents=True, exist_ok=True)
        try:
            self._stream = self._part.open("xb")
        except FileExistsError:
            raise InvalidInput(f"{self._part}: holds an unfinished recording; move it or choose another path") from None
        self._final: list[str] = []

    def add(
        self,
        *,
        obs: ArrayLike,
        action: ArrayLike,
        command: ArrayLike,
        qpos: ArrayLike,
        qvel: ArrayLike,
        target: ArrayLike | None = None,
        effort: ArrayLike | None = None,
        reset: bool = False,
        substeps: Sequence[tuple[ArrayLike, ArrayLike]] | None = None,
    ) -> None:
        """One row: the state that `obs` was built from, the policy's raw `action`, and that action's `target`.

        `qpos` is the base's position and quaternion, then the joints. `qvel` is the base's linear and angular
        velocity, then the joints. `effort` is the PD torque at this state. `reset` marks an episode's first row.
        `substeps` holds `(qpos, qvel)` before each physics step under this `target`, which boundary D needs.
        """
        step = 0 if reset else self._step
        given = {"obs": obs, "action": action, "command": command, "qpos": qpos, "qvel": qvel}
        optional = {name: value for name, value in (("target", target), ("effort", effort)) if value is not None}
        if substeps is not None:
            optional |= self._substeps(substeps, has_target=target is not None)
        values = given | optional | {"reset": step == 0, "episode_step": step}
        row = {name: np.asarray(value, journal.NUMBER).ravel() for name, value in values.items()}
        self._check(row)
        if not self._widths:
            self._widths = {name: len(value) for name, value in row.items()}
            self._stream.write(journal.header(self._manifest_in(self._part.parent), self._widths))
        self._stream.write(np.concatenate(list(row.values())).tobytes())
        self._stream.flush()
        self._step = step + 1

    def _substeps(self, substeps: Sequence[tuple[ArrayLike, ArrayLike]], has_target: bool) -> dict[str, ArrayLike]:
        sizes = (7 + self._joints, 6 + self._joints)
        if not has_target or {tuple(map(np.size, state)) for state in substeps} != {sizes}:
            raise InvalidInput(f"{self.path}: substeps: give target too, and pairs of (qpos, qvel) of sizes {sizes}")
        return {name: np.concatenate(states, axis=None) for name, states in zip(("p/qpos", "p/qvel"), zip(*substeps))}

    def _manifest_in(self, folder: Path) -> dict[str, Any]:
        model = {"model": {"xml": os.path.relpath(self._model, folder.resolve())}} if self._model else {}
        return self._manifest | model

    def _check(self, row: Mapping[str, np.ndarray]) -> None:
        count = self._joints
        widths = self._widths or {"command": 3, "qpos": 7 + count, "qvel": 6 + count, "target": count, "effort": count}
        if self._widths and (odd := row.keys() ^ widths.keys()):
            raise InvalidInput(f"{self.path}: {min(odd)}: given on some rows only; give it on every row or on none")
        for name, value in row.items():
            if len(value) != widths.get(name, len(value)):
                raise InvalidInput(f"{self.path}: {name}: {len(value)} values; give {widths[name]}, for one robot")
            if not np.isfinite(value).all():
                raise InvalidInput(f"{self.path}: {name}: holds NaN or infinity; stop or reset the simulation")

    def _arrays(self) -> dict[str, np.ndarray]:
        return journal.unpack(self._part.read_bytes().partition(b"\n")[2], self._widths)

    def missing(self) -> list[str]:
        """What the rows so far lack, each as something to do. It reads them all, so ask now and then."""
        if self._stream.closed:
            return self._final
        if not self._widths:
            return ["record some steps; there are none"]
        rows = self._arrays()
        quat = np.roll(rows["qpos"][:, 3:7], self._manifest["state_layout"]["quat_order"] == "xyzw", axis=1)
        return [gap.advice for gap in find_gaps(rows["command"], quat, rows["qvel"][:, 6:], rows["reset"])]

    def close(self) -> None:
        """Write the trace. With no rows, nothing is written."""
        if self._stream.closed:
            return
        self._final = self.missing()
        self._stream.close()
        if self._widths:
            archive, golden = self.path, self._manifest["kind"] == "golden"
            manifest = self._manifest_in(self.path if golden else self.path.parent)
            if golden:
                self.path.mkdir(exist_ok=True)
                (self.path / GOLDEN_MANIFEST).write_text(json.dumps(manifest, indent=1), encoding="utf-8")
                archive = self.path / GOLDEN_ARRAYS
            scratch = archive.with_name(archive.name + ".tmp")
            with scratch.open("wb") as stream:
                write_archive(stream, self._arrays(), manifest)
            scratch.replace(archive)
        self._part.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()
