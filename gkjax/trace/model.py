"""A trace in memory. Whatever the file's conventions, states are in MuJoCo's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import ConfigDict, Field

from gkjax.core.errors import InvalidInput, suggest
from gkjax.core.names import find
from gkjax.core.schema import NonNegative, Number, Positive, Record, Vector

Names = Annotated[tuple[str, ...], Field(min_length=1, max_length=512)]


class _Open(Record):
    """Recorders add keys of their own to a manifest."""

    model_config = ConfigDict(extra="ignore")


class StateLayout(_Open):
    joint_names: Names
    quat_order: Literal["wxyz", "xyzw"]
    ang_vel_frame: Literal["body", "world"]
    lin_vel_frame: Literal["body", "world"]
    free_joint: bool = True


class Model(_Open):
    xml: str | None = None  # the source model, relative to the trace


class Manifest(_Open):
    kind: Literal["golden", "harness"] = "harness"
    state_layout: StateLayout | None = None
    target_joint_names: Names | None = None
    effort_joint_names: Names | None = None
    policy_joint_names: Names | None = None
    policy_dt: Positive | None = None
    sim_dt: Positive | None = None
    decimation: Annotated[int, Field(ge=1)] | None = None
    engine: str | None = None
    framework: dict[str, object] | str | None = None
    model: Model | None = None
    schedule: tuple[tuple[NonNegative, Number, Number, Number], ...] | None = None  # (t, vx, vy, wz)
    pushes: tuple[tuple[NonNegative, NonNegative, str, Vector], ...] | None = None  # (t, duration, body, world force)
    obs_noise: dict[str, NonNegative] = Field(default_factory=dict)  # half-widths by term, before the scale
    written_by_gaitkeeper_runner: bool = False
    written_by_gkjax: bool = False


@dataclass(frozen=True, eq=False)
class Physics:
    """The `p/*` arrays: one row for each physics step, with the state before that step."""

    qpos: np.ndarray
    qvel: np.ndarray
    ctrl: np.ndarray
    step: np.ndarray  # the row of the trace that it belongs to
    substep: np.ndarray
    extras: dict[str, np.ndarray]  # those of effort, xfrc, xfrc_body, qacc, contact and time that the file holds


@dataclass(frozen=True, eq=False)
class Trace:
    """Row k holds the state that observation k was built from, the action it gave, and that action's target.

    `qpos` is the base's position and wxyz quaternion, then `joints`. `qvel` is the base's linear velocity in the
    world and its angular velocity in the body, then `joints`. They and `command` have no columns in a trace of
    observations and actions alone.
    """

    path: Path
    files: tuple[Path, ...]
    manifest: Manifest
    obs: np.ndarray
    action: np.ndarray
    reset: np.ndarray
    step: np.ndarray  # rows since the episode began
    command: np.ndarray
    qpos: np.ndarray
    qvel: np.ndarray
    target: np.ndarray | None
    effort: np.ndarray | None
    physics: Physics | None
    live_contract: Path | None
    unfinished: bool  # read from a recorder's journal

    @property
    def joints(self) -> tuple[str, ...]:
        return self.manifest.state_layout.joint_names if self.manifest.state_layout else ()

    @property
    def own(self) -> bool:
        """Whether an evaluator's own runner wrote it, so that it is no independent reference."""
        return self.manifest.written_by_gkjax or self.manifest.written_by_gaitkeeper_runner

    @property
    def source_model(self) -> Path | None:
        model = self.manifest.model
        return self.files[0].parent / model.xml if model and model.xml else None

    def columns(self, array: Literal["state", "target", "effort"], joints: Sequence[str]) -> np.ndarray:
        """Where each of `joints` is among the joints of `array`."""
        key = "state_layout.joint_names" if array == "state" else f"{array}_joint_names"
        names = self.joints if array == "state" else getattr(self.manifest, key)
        found = [find(joint, names) for joint in joints]
        if None in found:
            joint = joints[found.index(None)]
            raise InvalidInput(f"{self.path}: {key}: the contract's {joint} is not listed; {suggest(joint, names)}")
        return np.array(found, int)
