"""A trace in memory: optional, timestamped channels, and a manifest that says how they were recorded.

Whatever conventions a file has, its loader gives the values in SI units and in the frames that `ChannelName` lists,
which are MuJoCo's. A signal that was not recorded is a channel that is absent, and never a channel of zeros.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import ConfigDict, Field

from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.names import find
from gkjax.core.schema import NonNegative, Number, Positive, Record, Vector

_SAME_TIME_S = 1e-6
_JointNames = Annotated[tuple[str, ...], Field(min_length=1, max_length=512)]


class ChannelName(StrEnum):
    """The signals that a trace may hold."""

    OBS = "obs"  # the policy's input; its times are those of the policy's steps
    ACTION = "action"  # the policy's raw output
    COMMAND = "command"  # what the robot was asked to do
    RESET = "reset"  # true on the first step of each episode
    EPISODE_STEP = "episode_step"  # policy steps since the episode began

    BASE_POS = "base_pos"  # m, in the world frame
    BASE_QUAT = "base_quat"  # a unit quaternion in wxyz order
    BASE_LIN_VEL = "base_lin_vel"  # m/s, in the world frame
    BASE_ANG_VEL = "base_ang_vel"  # rad/s, in the base frame
    JOINT_POS = "joint_pos"  # rad
    JOINT_VEL = "joint_vel"  # rad/s
    TARGET = "target"  # rad: the joint targets that the action gave
    EFFORT = "effort"  # N m: the commanded torques

    # A simulator's record of each physics step, with the state before that step.
    PHYSICS_QPOS = "p/qpos"  # the base's position and quaternion, then the joints
    PHYSICS_QVEL = "p/qvel"  # the base's linear and angular velocity, then the joints
    PHYSICS_TARGET = "p/ctrl"  # the joint targets
    PHYSICS_STEP = "p/step"  # the policy step that it belongs to
    PHYSICS_SUBSTEP = "p/substep"  # its place within that policy step
    PHYSICS_FORCE = "p/xfrc"  # N: the external force


# The state that observations are built from. No observation reads the base's position.
STATE = (
    ChannelName.BASE_QUAT,
    ChannelName.BASE_LIN_VEL,
    ChannelName.BASE_ANG_VEL,
    ChannelName.JOINT_POS,
    ChannelName.JOINT_VEL,
)


@dataclass(frozen=True, eq=False)
class Channel:
    """One recorded signal.

    Attributes:
        times: When each sample was taken, in increasing order. The unit is that of `Trace.time_unit`.
        values: One row for each sample.
        joints: The joint of each column, for a signal that has one value for each joint.
        joints_field: Where the file lists `joints`, for messages.
    """

    times: np.ndarray
    values: np.ndarray
    joints: tuple[str, ...] = ()
    joints_field: str = "joints"


class _OpenRecord(Record):
    """A part of a manifest. Recorders add keys of their own, which are ignored."""

    model_config = ConfigDict(extra="ignore")


class StateLayout(_OpenRecord):
    """The joint order and the conventions of a file's `qpos` and `qvel`."""

    joint_names: _JointNames
    quat_order: Literal["wxyz", "xyzw"]
    ang_vel_frame: Literal["body", "world"]
    lin_vel_frame: Literal["body", "world"]
    free_joint: bool = True


class SourceModel(_OpenRecord):
    """The model that the trace was simulated on."""

    xml: str | None = None  # relative to the trace


class TraceManifest(_OpenRecord):
    """What a recording says about itself. Every field is optional."""

    kind: Literal["golden", "harness"] = "harness"  # a golden trace comes from the training environment
    state_layout: StateLayout | None = None
    target_joint_names: _JointNames | None = None
    effort_joint_names: _JointNames | None = None
    policy_joint_names: _JointNames | None = None
    policy_dt: Positive | None = None
    sim_dt: Positive | None = None
    decimation: Annotated[int, Field(ge=1)] | None = None
    engine: str | None = None
    framework: dict[str, object] | str | None = None
    model: SourceModel | None = None
    schedule: tuple[tuple[NonNegative, Number, Number, Number], ...] | None = None  # (time, command)
    pushes: tuple[tuple[NonNegative, NonNegative, str, Vector], ...] | None = None  # (time, duration, body, force)
    obs_noise: dict[str, NonNegative] = Field(default_factory=dict)  # half-widths by term, before the scale
    written_by_gaitkeeper_runner: bool = False
    written_by_gkjax: bool = False


def steps_since_reset(reset: np.ndarray) -> np.ndarray:
    """Count, for each row, the rows since the last reset. Before the first reset, count from the first row."""
    rows = np.arange(len(reset))
    last_reset = np.maximum.accumulate(np.where(reset, rows, 0))
    return rows - last_reset


@dataclass(frozen=True, eq=False)
class Trace:
    """A recording of a policy in someone else's loop.

    Most checks read channels through `at_steps`. Its row k holds the state that observation k was built from, the
    action that the observation gave, or the target that the action gave.

    Attributes:
        path: The path that the user gave.
        files: The files that the trace was read from, with the one that holds the values first.
        channels: The signals that were recorded.
        manifest: What the recording says about itself.
        time_unit: What the channels' times count. A file that states no times and no rate has only its steps.
        live_contract: The contract that was saved with a golden trace, if there is one.
        unfinished: Whether the recorder stopped before it closed the trace.
    """

    path: Path
    files: tuple[Path, ...]
    channels: Mapping[ChannelName, Channel]
    manifest: TraceManifest = dataclasses.field(default_factory=TraceManifest)
    time_unit: Literal["seconds", "steps"] = "seconds"
    live_contract: Path | None = None
    unfinished: bool = False

    def has(self, *names: ChannelName) -> bool:
        """Return whether all of these channels were recorded."""
        return all(name in self.channels for name in names)

    def at_steps(self, name: ChannelName) -> np.ndarray:
        """Return a channel's values at the policy's steps, with one row for each observation.

        Raises:
            Unsupported: The channel has no sample at some step. A neighbouring sample is not taken in its place,
                because the difference would be blamed on the recorded code.
        """
        channel = self.channels[name]
        steps = self.channels[ChannelName.OBS].times
        if channel.times is steps:
            return channel.values
        rows = np.searchsorted(channel.times, steps - _SAME_TIME_S)
        sample_times = np.append(channel.times, np.inf)[rows]
        missed = sample_times > steps + _SAME_TIME_S
        if missed.any():
            raise Unsupported(
                f"{self.path}: {name}: has no sample at policy step {missed.argmax()}; record it with each observation"
            )
        return channel.values[rows]

    def joint_columns(self, name: ChannelName, joints: Sequence[str]) -> np.ndarray:
        """Return the place of each of `joints` among the joints of a channel.

        Raises:
            InvalidInput: The channel lacks one of the joints.
        """
        channel = self.channels[name]
        columns = []
        for joint in joints:
            column = find(joint, channel.joints)
            if column is None:
                fix = suggest(joint, channel.joints)
                raise InvalidInput(f"{self.path}: {channel.joints_field}: the contract's {joint} is not listed; {fix}")
            columns.append(column)
        return np.array(columns, int)

    def by_joint(self, name: ChannelName, joints: Sequence[str]) -> np.ndarray:
        """Return a channel's values at the policy's steps, with one column for each of `joints`."""
        return self.at_steps(name)[:, self.joint_columns(name, joints)]

    def with_resets(self, reset: np.ndarray) -> "Trace":
        """Return the trace with its episodes beginning at the policy steps where `reset` is true."""
        times = self.channels[ChannelName.OBS].times
        channels = dict(self.channels)
        channels[ChannelName.RESET] = Channel(times, reset)
        channels[ChannelName.EPISODE_STEP] = Channel(times, steps_since_reset(reset))
        return dataclasses.replace(self, channels=channels)

    @property
    def obs(self) -> np.ndarray:
        """The observation at each policy step."""
        return self.channels[ChannelName.OBS].values

    @property
    def action(self) -> np.ndarray:
        """The policy's raw action at each policy step."""
        return self.at_steps(ChannelName.ACTION)

    @property
    def reset(self) -> np.ndarray:
        """Whether an episode begins at each policy step. A trace that does not say is taken as one episode."""
        if self.has(ChannelName.RESET):
            return self.at_steps(ChannelName.RESET)
        return np.arange(len(self.obs)) == 0

    @property
    def episode_step(self) -> np.ndarray:
        """How many policy steps ago the episode began, at each policy step."""
        if self.has(ChannelName.EPISODE_STEP):
            return self.at_steps(ChannelName.EPISODE_STEP)
        return steps_since_reset(self.reset)

    @property
    def after_first_reset(self) -> np.ndarray:
        """Whether each policy step is in an episode whose beginning was recorded."""
        return np.cumsum(self.reset) > 0

    @property
    def robot_joints(self) -> tuple[str, ...]:
        """The joints in the order in which the robot takes its targets, as far as the trace says."""
        layout = self.manifest.state_layout
        if self.has(ChannelName.TARGET):
            return self.channels[ChannelName.TARGET].joints
        if self.manifest.target_joint_names:
            return self.manifest.target_joint_names
        if self.has(ChannelName.JOINT_POS):
            return self.channels[ChannelName.JOINT_POS].joints
        return layout.joint_names if layout else ()

    @property
    def written_by_evaluator(self) -> bool:
        """Whether an evaluator's own loop wrote the trace, so that it is no independent reference."""
        return self.manifest.written_by_gkjax or self.manifest.written_by_gaitkeeper_runner

    @property
    def source_model(self) -> Path | None:
        """The MJCF that the trace was simulated on, if the manifest names one."""
        model = self.manifest.model
        if model is None or not model.xml:
            return None
        return self.files[0].parent / model.xml
