"""What became of a trial."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from gkjax.envs.legged.task import Legged, LeggedTask
from gkjax.envs.trial import Trial

Status = Literal["upright", "fell", "diverged"]


@dataclass(frozen=True, eq=False, slots=True)
class Segment:
    """Means over the judged part of one segment. They are NaN when none of it was reached."""

    judged_s: float
    velocity: np.ndarray  # (3,) vx, vy, wz in the base frame
    saturation: np.ndarray  # (joints,) share of the time at the torque limit
    action_std: float  # over time, then the mean over the joints
    joint_speed: float  # rad/s
    contact_switches: int  # counted only when the trial asks for contacts
    at_place: bool  # a waypoint's position was reached at some step
    at_pose: bool  # and its heading with it


@dataclass(frozen=True, eq=False, slots=True)
class Outcome:
    """Per-joint arrays are in the order of the robot's `joint_names`."""

    trial: Trial
    engine: str
    status: Status
    seconds: float  # simulated, up to the fall or the end
    displacement: np.ndarray  # (2,) m, in the world's x and y
    segments: tuple[Segment, ...]
    saturation: np.ndarray  # (joints,) over the whole trial
    peak_torque: np.ndarray  # (joints,) N m
    target_range: np.ndarray  # (2, joints) rad

    @property
    def upright(self) -> bool:
        return self.status == "upright"

    @property
    def fell(self) -> bool:
        return self.status == "fell"

    @property
    def distance_m(self) -> float:
        return float(np.linalg.norm(self.displacement))


def _segment(state: Legged, index: int, dt: float) -> Segment:
    sums, (at_place, at_pose) = state.tally.judged, state.tally.arrived[index]
    steps = float(sums.steps[index])
    per_step = 1 / steps if steps else np.nan
    mean, square = sums.action[index].astype(float) * per_step
    return Segment(
        judged_s=steps * dt,
        velocity=sums.velocity[index].astype(float) * per_step,
        saturation=sums.saturated[index] * per_step,
        action_std=float(np.sqrt(np.maximum(square - mean**2, 0)).mean()),
        joint_speed=float(sums.joint_speed[index]) * per_step,
        contact_switches=int(sums.switches[index]),
        at_place=bool(at_place),
        at_pose=bool(at_pose),
    )


def outcome_of(task: LeggedTask, trial: Trial, state: Legged, engine: str) -> Outcome:
    """`state` is the trial's last, as NumPy arrays."""
    steps, start = int(state.step), task.rig.robot.start.astype(np.float32)
    first = task.rig.robot.base_qpos
    return Outcome(
        trial=trial,
        engine=engine,
        status="diverged" if state.diverged else "fell" if state.fell else "upright",
        seconds=round(steps * task.dt, 9),
        displacement=(np.asarray(state.qpos) - start)[first : first + 2].astype(float),
        segments=tuple(_segment(state, i, task.dt) for i in range(len(trial.schedule))),
        saturation=state.tally.saturated / max(steps, 1),
        peak_torque=state.tally.peak_torque.copy(),
        target_range=state.tally.target_range.copy(),
    )
