"""A trace in memory: optional, timestamped channels, and a manifest that says how they were recorded.

Whatever conventions a file has, its loader gives the values in SI units and in the frames that `ChannelName` lists,
which are MuJoCo's. A signal that was not recorded is a channel that is absent, and never a channel of zeros.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import ConfigDict, Field

from gkjax.core.errors import InvalidInput, Unsupported, suggest
from gkjax.core.names import find
from gkjax.core.result import Finding
from gkjax.core.schema import NonNegative, Number, Positive, Record, Vector

_SAME_TIME_S = 1e-6
_SAMPLED_ROWS = 200
_FEWEST_VALUES = 40  # fewer could be round numbers by design, as commands are
UNKNOWN_GAP = 10**6  # ticks; it stands for lost rows that could not be counted
JointOrder = Literal["named", "sdk", "policy", "scene", "unknown"]
_JointNames = Annotated[tuple[str, ...], Field(min_length=1, max_length=512)]


class ChannelName(StrEnum):
    """The signals that a trace may hold."""

    OBS = "obs"  # the policy's input; its times are those of the policy's steps
    ACTION = "action"  # the policy's raw output
    COMMAND = "command"  # what the robot was asked to do
    RESET = "reset"  # true on the first step of each episode
    EPISODE_STEP = "episode_step"  # policy steps since the episode began
    TICK = "tick"  # policy steps since the first row, in a trace that has lost some
    STEP_KNOWN = "step_known"  # whether `episode_step` can be trusted

    BASE_POS = "base_pos"  # m, in the world frame
    BASE_QUAT = "base_quat"  # a unit quaternion in wxyz order
    BASE_LIN_VEL = "base_lin_vel"  # m/s, in the world frame
    BASE_ANG_VEL = "base_ang_vel"  # rad/s, in the base frame
    JOINT_POS = "joint_pos"  # rad
    JOINT_VEL = "joint_vel"  # rad/s
    TARGET = "target"  # rad: the joint targets that the action gave
    EFFORT = "effort"  # N m: the commanded torques
    KP = "kp"  # N m/rad: the stiffness that was sent with the targets
    KD = "kd"  # N m s/rad: the damping that was sent with them
    FEEDFORWARD = "feedforward"  # N m: the torque that was sent with them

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
        error: The most by which a value in each column was rounded when it was written.
        lag_steps: How much later than the observations it was sampled, as a share of a policy step.
        assumed: Whether gkjax had to derive it or guess its frame, so that a mismatch may be gkjax's own.
    """

    times: np.ndarray
    values: np.ndarray
    joints: tuple[str, ...] = ()
    joints_field: str = "joints"
    error: np.ndarray | float = 0.0
    lag_steps: float = 0.0
    assumed: bool = False


def rounding_error(values: np.ndarray) -> np.ndarray | float:
    """Return the most by which each column was rounded, if all values have few digits or fit in a float16."""
    sample = np.unique(np.abs(values[:: max(len(values) // _SAMPLED_ROWS, 1)]))
    sample = sample[sample > 0]
    if len(sample) < _FEWEST_VALUES:
        return 0.0

    def are_multiples(unit: np.ndarray | float) -> bool:
        count = sample / unit
        return bool((np.abs(count - count.round()) <= 2e-7 * count).all())

    largest = np.abs(values).max(axis=0)
    decade = 10 ** np.floor(np.log10(sample))
    for digits in range(1, 6):
        if are_multiples(10.0**-digits):
            return np.full(largest.shape, 0.5 * 10.0**-digits)
        if are_multiples(decade * 10.0 ** (1 - digits)):
            return np.asarray(0.5 * 10 ** (np.floor(np.log10(largest + 1e-30)) + 1 - digits))
    if sample[-1] < 6e4 and np.allclose(sample.astype(np.float16), sample, rtol=2e-7, atol=0):
        return np.spacing((largest * 0.999).astype(np.float16)).astype(float) / 2
    return 0.0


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
        is_table: Whether it is someone's own log, whose format does not promise what belongs in one row.
        joint_order: For channels whose joints have no names yet, the order that their logger is known to use.
        notes: What the loader left out or converted.
    """

    path: Path
    files: tuple[Path, ...]
    channels: Mapping[ChannelName, Channel]
    manifest: TraceManifest = dataclasses.field(default_factory=TraceManifest)
    time_unit: Literal["seconds", "steps"] = "seconds"
    live_contract: Path | None = None
    unfinished: bool = False
    is_table: bool = False
    joint_order: JointOrder = "named"
    notes: tuple[Finding, ...] = ()

    @property
    def times(self) -> np.ndarray:
        """The time of each row. The rows are the policy's steps, or with no observations those of the first channel."""
        return self.channels.get(ChannelName.OBS, next(iter(self.channels.values()))).times

    def select(self, rows: np.ndarray) -> "Trace":
        """Return the trace with only these rows. Its physics steps, which are numbered by row, are left out."""
        times = self.times[rows]
        channels = {
            name: dataclasses.replace(channel, times=times, values=self.at_steps(name)[rows])
            for name, channel in self.channels.items()
            if not name.startswith("p/")
        }
        return dataclasses.replace(self, channels=channels)

    def with_channel(self, name: ChannelName, values: np.ndarray, **changes: Any) -> "Trace":
        """Return the trace with other values, one for each row, in a channel. `changes` are its other fields."""
        channel = self.channels.get(name) or Channel(self.times, values)
        channel = dataclasses.replace(channel, times=self.times, values=values, **changes)
        return dataclasses.replace(self, channels={**self.channels, name: channel})

    def error(self, name: ChannelName) -> float:
        """Return the most by which any value of a channel was rounded. It is 0 for a channel that is absent."""
        return float(np.max(self.channels[name].error)) if name in self.channels else 0.0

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
        steps = self.times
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
        times = self.times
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
        return np.arange(len(self.times)) == 0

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
    def ticks(self) -> np.ndarray:
        """The policy steps since the first row, which jump where rows were lost."""
        return self.at_steps(ChannelName.TICK) if self.has(ChannelName.TICK) else np.arange(len(self.times))

    @property
    def follows(self) -> np.ndarray:
        """Whether each row is the very next step after the row before, in the same episode."""
        return np.append(False, np.diff(self.ticks) == 1) & ~self.reset

    @property
    def unbroken(self) -> np.ndarray:
        """How many of the steps just before each row were recorded. It is infinite if all since a reset were."""
        count = steps_since_reset(~self.follows)
        return np.where(self.reset[np.arange(len(count)) - count], np.inf, count)

    @property
    def step_known(self) -> np.ndarray:
        """Whether it is known, at each policy step, how long ago its episode began."""
        if self.has(ChannelName.STEP_KNOWN):
            return self.at_steps(ChannelName.STEP_KNOWN)
        return self.after_first_reset | (self.episode_step[0] > 0)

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
