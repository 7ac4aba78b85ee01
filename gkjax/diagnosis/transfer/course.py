"""The trace's commands and pushes as a trial, and how far along it a run gets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gkjax.contract import Contract
from gkjax.core import names, rotations
from gkjax.envs.legged.judge import MIN_SEGMENT_S, judge, judge_segment
from gkjax.envs.legged.terminations import Posture
from gkjax.envs.legged.timeline import AFTER_PUSH_S
from gkjax.envs.trial import MAX_PUSHES, Outcome, Push, ScheduleRow, Segment, Trial
from gkjax.sim.robot import Robot
from gkjax.trace import Trace

MAX_SECONDS = 120.0
_AFTER_RESET_S = 1.0
_BLOCK_S = 2.0  # commands that never rest are averaged over this long


@dataclass(frozen=True, eq=False)
class ReferenceSchedule:
    trial: Trial
    kept: np.ndarray  # for each segment, whether its tracking is judged
    trace_reach: int
    stand_threshold: float | None

    @property
    def walks(self) -> np.ndarray:
        """For each segment, whether it is judged and asks the robot to move."""
        return np.asarray(self.kept & [any(row[1:]) for row in self.trial.schedule])

    def stumble(self, outcome: Outcome) -> tuple[int, str | None]:
        """The first segment that the run fails, and how. A run that never does reaches past the last."""
        for index, ((_, end), judgement) in enumerate(zip(self.trial.spans(), judge(outcome, self.stand_threshold))):
            if not outcome.upright and (outcome.seconds <= end + 1e-9 or index == len(self.kept) - 1):
                return index, "fall" if outcome.fell else "divergence"
            if self.kept[index] and judgement.failures:
                return index, judgement.failures[0]
        return len(self.kept), None

    def reach(self, outcomes: Sequence[Outcome]) -> np.ndarray:
        return np.array([self.stumble(outcome)[0] for outcome in outcomes], int)

    def without_missed(self, source: Sequence[Outcome]) -> "ReferenceSchedule":
        """Without the segments that the source does not track on every seed. Its falls are compared seed by seed."""
        missed = [[set(j.failures) - {"fall"} != set() for j in judge(o, self.stand_threshold)] for o in source]
        return replace(self, kept=self.kept & ~np.any(missed, axis=0))


def _schedule(command: np.ndarray, dt: float) -> tuple[ScheduleRow, ...]:
    starts = np.flatnonzero(np.r_[True, (np.diff(command, axis=0) != 0).any(axis=1)])
    if len(starts) > 2 * len(command) * dt / MIN_SEGMENT_S:
        starts = np.arange(0, len(command), round(_BLOCK_S / dt))
    means = [part.mean(axis=0).round(6).tolist() for part in np.split(command, starts[1:])]
    return tuple((round(start * dt, 6), vx, vy, wz) for start, (vx, vy, wz) in zip(starts.tolist(), means))


def _pushes(trace: Trace, robot: Robot, seconds: float) -> tuple[Push, ...]:
    """The trunk stands in for a body that the target lacks."""
    bodies = robot.scene.names("body")
    pushes = [
        Push(at=at, duration=span, force=force, world=True, body=None if names.find(body, bodies) is None else body)
        for at, span, body, force in trace.manifest.pushes or ()
        if at < seconds and span
    ]
    return tuple(pushes[:MAX_PUSHES])


def _fall_time(trace: Trace, dt: float) -> float:
    """The height counts only where the trace records one."""
    height = trace.qpos[:, 2]
    posture = Posture(trace.qpos[:, 3:7], height, height[0])
    fallen = posture.fallen if height[0] > 0 else posture.too_tilted
    return float(fallen.argmax() * dt) if fallen.any() else np.inf


def _tracked(trace: Trace, contract: Contract, trial: Trial) -> np.ndarray:
    """The segments that the trace itself passes, on the rows on which a trial would be judged."""
    dt, quat = contract.policy_dt, trace.qpos[:, 3:7]
    time, calm = (np.arange(len(quat)) + 0.5) * dt, trace.step * dt >= _AFTER_RESET_S
    calm |= np.cumsum(trace.reset) <= trace.reset[0]  # a trial has the first start too
    for push in trial.pushes:
        calm &= (time < push.at) | (time > push.at + push.duration + AFTER_PUSH_S)
    velocity = np.column_stack([rotations.unrotate(quat, trace.qvel[:, :3])[:, :2], trace.qvel[:, 5]])
    saturated = np.zeros((len(quat), 1))
    if trace.effort is not None and contract.effort_limit:
        effort = trace.effort[:, trace.columns("effort", contract.joints)]
        saturated = np.abs(effort) >= 0.99 * np.array(contract.effort_limit)
    passed = []
    for (start, end), (_, *command) in zip(trial.spans(), trial.schedule):
        rows = calm & (time > start + trial.settle * (end - start)) & (time < end)
        if end - start < MIN_SEGMENT_S - 1e-9 or not rows.any():
            passed.append(False)
            continue
        means = velocity[rows].mean(axis=0), saturated[rows].mean(axis=0)
        segment = Segment(rows.sum() * dt, *means, 0.0, 0.0, 0, False, False)
        passed.append(not judge_segment(tuple(command), segment, contract.commands.stand_threshold).failures)
    return np.array(passed)


def course_of(trace: Trace, contract: Contract, robot: Robot) -> ReferenceSchedule:
    dt = contract.policy_dt
    command = trace.command[: round(MAX_SECONDS / dt)]
    seconds = round(len(command) * dt, 6)
    trial = Trial(seconds=seconds, schedule=_schedule(command, dt), pushes=_pushes(trace, robot, seconds))
    fell_s = _fall_time(trace, dt)
    reach = sum(end < fell_s for _, end in trial.spans())
    return ReferenceSchedule(trial, _tracked(trace, contract, trial), reach, contract.commands.stand_threshold)
