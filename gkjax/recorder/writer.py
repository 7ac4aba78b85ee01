"""The recorder."""

import json
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from gkjax.errors import InvalidInput
from gkjax.recorder import journal
from gkjax.recorder.excitation import find_gaps
from gkjax.recorder.manifest import GOLDEN_ARRAYS, GOLDEN_MANIFEST, describe, write_archive

Frame = Literal["body", "world"]
_CHOICES = {"quat_order": ("wxyz", "xyzw"), "ang_vel_frame": ("body", "world"), "lin_vel_frame": ("body", "world")}


class Recorder:
    """Writes one row for each policy step, as a trace that `gkjax verify` reads.

    `path` is an `.npz` file, or a folder where `golden` says that this loop is the training environment.
    `joint_names` is the order of the joints in `qpos`, `qvel`, `target` and `effort`. `obs_noise` gives the
    half-width of the noise that is added to a term on purpose, before its scale. Rows go to `PATH.part` as they
    come, and `close` turns that file into the trace. After a crash, `verify` reads `PATH.part` itself.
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
    ) -> None:
        """One row: the state that `obs` was built from, the policy's raw `action`, and that action's `target`.

        `qpos` is the base's position and quaternion, then the joints. `qvel` is the base's linear and angular
        velocity, then the joints. `effort` is the PD torque at this state. `reset` marks an episode's first row.
        """
        step = 0 if reset else self._step
        given = {"obs": obs, "action": action, "command": command, "qpos": qpos, "qvel": qvel}
        optional = {name: value for name, value in (("target", target), ("effort", effort)) if value is not None}
        values = given | optional | {"reset": step == 0, "episode_step": step}
        row = {name: np.asarray(value, journal.NUMBER).ravel() for name, value in values.items()}
        self._check(row)
        if not self._widths:
            self._widths = {name: len(value) for name, value in row.items()}
            self._stream.write(journal.header(self._manifest, self._widths))
        self._stream.write(np.concatenate(list(row.values())).tobytes())
        self._stream.flush()
        self._step = step + 1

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
            archive = self.path
            if self._manifest["kind"] == "golden":
                self.path.mkdir(exist_ok=True)
                (self.path / GOLDEN_MANIFEST).write_text(json.dumps(self._manifest, indent=1), encoding="utf-8")
                archive = self.path / GOLDEN_ARRAYS
            scratch = archive.with_name(archive.name + ".tmp")
            with scratch.open("wb") as stream:
                write_archive(stream, self._arrays(), self._manifest)
            scratch.replace(archive)
        self._part.unlink()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        self.close()
