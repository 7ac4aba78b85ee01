"""The trace's commands and pushes as a trial, and how far through it a run gets."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gkjax.contract import Contract
from gkjax.core import names, rotations
from gkjax.diagnosis.verify.clip_terms import played_clip
from gkjax.envs.legged.judge import judge, judge_segment
from gkjax.envs.legged.terminations import Posture
from gkjax.envs.legged.timeline import AFTER_PUSH_S
from gkjax.envs.trial import MAX_PUSHES, Outcome, Push, ScheduleRow, Segment, Trial
from gkjax.motion.playback import Reference
from gkjax.sim.robot import Robot
from gkjax.studies.motion import NO_COMMAND
from gkjax.trace import ChannelName, Trace

MAX_SECONDS = 120.0
MIN_SEGMENT_S = 1.0
_AFTER_RESET_S = 1.0  # is not judged
_AVERAGING_S = 2.0  # commands that change too often to be judged are averaged over this long
_AT_LIMIT = 0.99  # of the effort limit


@dataclass(frozen=True, eq=False)
class ReferenceSchedule:
    """What the robot in a trace was asked to do, cut into segments of one command each.

    Attributes:
        trial: A trial with the trace's commands and pushes, and no resets.
        judged: Whether each segment's tracking is judged. A fall counts in any segment.
        passed_by_trace: How many segments the recorded robot got through before it fell.
        stand_threshold: The size of command below which the policy was taught to stand.
        tracks: Whether its one segment is a clip, and not a command.
    """

    trial: Trial
    judged: np.ndarray
    passed_by_trace: int
    stand_threshold: float | None
    tracks: bool = False

    @property
    def segment_count(self) -> int:
        """The number of segments."""
        return len(self.judged)

    @property
    def judged_walking(self) -> np.ndarray:
        """Whether each segment is judged and asks the robot to move."""
        moving = [self.tracks or any(command) for _, *command in self.trial.schedule]
        return np.asarray(self.judged & moving)

    def first_failure(self, outcome: Outcome) -> tuple[int, str | None]:
        """Return the first segment that a run fails and the kind of failure, or `segment_count` and None."""
        judgements = judge(outcome, self.stand_threshold)
        for index, ((_, end), judgement) in enumerate(zip(self.trial.spans(), judgements)):
            ends_here = outcome.seconds <= end + 1e-9 or index == self.segment_count - 1
            if ends_here and not outcome.upright:
                return index, "fall" if outcome.fell else "divergence"
            if self.judged[index] and judgement.failures:
                return index, judgement.failures[0]
        return self.segment_count, None

    def segments_passed(self, outcomes: Sequence[Outcome]) -> np.ndarray:
        """Return how many segments each run gets through before its first failure."""
        return np.array([self.first_failure(outcome)[0] for outcome in outcomes], int)

    def tracked_by(self, source: Sequence[Outcome]) -> "ReferenceSchedule":
        """Stop judging the segments that the source fails to track on any seed. Its falls are compared seed by seed."""
        judged = self.judged.copy()
        for outcome in source:
            for index, judgement in enumerate(judge(outcome, self.stand_threshold)):
                if any(kind != "fall" for kind in judgement.failures):
                    judged[index] = False
        return dataclasses.replace(self, judged=judged)


def clip_schedule(trace: Trace, contract: Contract, robot: Robot, reference: Reference) -> ReferenceSchedule:
    """Return one segment that plays a tracker's clip as far as the trace's first episode did, from where that began.

    An episode that began at the clip's first frame starts standing.
    """
    frames = played_clip(trace, contract, reference).timing.frames
    rows = (np.cumsum(trace.reset) <= trace.reset[0]) & (frames <= reference.last)
    first = int(np.clip(frames[0], reference.first, reference.last - 1))
    seconds = round(min(max(rows.sum(), 1) * contract.policy_dt, reference.seconds(first), MAX_SECONDS), 6)
    trial = Trial(
        seconds=seconds,
        schedule=NO_COMMAND,
        pushes=_pushes(trace, robot, seconds),
        frame=first if first > reference.first + 1 else None,
    )
    quat = trace.at_steps(ChannelName.BASE_QUAT)[rows]
    _, base = reference.at(frames[rows].clip(0))
    wanted = Posture(
        base.quat, robot.centre_height(base.position, base.quat) + robot.start_ground_height, robot.standing_height
    )
    height = wanted.height
    if trace.has(ChannelName.BASE_POS):
        height = robot.centre_height(trace.at_steps(ChannelName.BASE_POS)[rows], quat) + robot.start_ground_height
    has_fallen = Posture(quat, height, robot.standing_height).fallen_from(wanted).any()
    return ReferenceSchedule(trial, np.array([True]), int(not has_fallen), None, tracks=True)


def reference_schedule(trace: Trace, contract: Contract, robot: Robot) -> ReferenceSchedule:
    """Turn the first `MAX_SECONDS` of a trace into a schedule for a robot. Only what the trace tracks is judged."""
    policy_dt = contract.policy_dt
    commands = trace.at_steps(ChannelName.COMMAND)[: round(MAX_SECONDS / policy_dt)]
    seconds = round(len(commands) * policy_dt, 6)
    trial = Trial(
        seconds=seconds, schedule=command_segments(commands, policy_dt), pushes=_pushes(trace, robot, seconds)
    )
    fall_s = _fall_time(trace, policy_dt, robot)
    return ReferenceSchedule(
        trial=trial,
        judged=_tracked_segments(trace, contract, trial),
        passed_by_trace=sum(end < fall_s for _, end in trial.spans()),
        stand_threshold=contract.commands.stand_threshold,
    )


def command_segments(commands: np.ndarray, policy_dt: float) -> tuple[ScheduleRow, ...]:
    """Cut the command of each policy step into segments, with a new one wherever it changes."""
    changes = (np.diff(commands, axis=0) != 0).any(axis=1)
    starts = np.flatnonzero(np.append(True, changes))
    if len(starts) > 2 * len(commands) * policy_dt / MIN_SEGMENT_S:
        starts = np.arange(0, len(commands), round(_AVERAGING_S / policy_dt))
    rows = []
    for start, segment in zip(starts.tolist(), np.split(commands, starts[1:])):
        vx, vy, wz = segment.mean(axis=0).round(6).tolist()
        rows.append((round(start * policy_dt, 6), vx, vy, wz))
    return tuple(rows)


def _pushes(trace: Trace, robot: Robot, seconds: float) -> tuple[Push, ...]:
    """Return the manifest's pushes. One on a body that the robot lacks acts on its trunk."""
    bodies = robot.scene.names("body")
    pushes = []
    for start, duration, body, force in trace.manifest.pushes or ():
        if start < seconds and duration:
            known_body = None if names.find(body, bodies) is None else body
            pushes.append(Push(at=start, duration=duration, force=force, world=True, body=known_body))
    return tuple(pushes[:MAX_PUSHES])


def _fall_time(trace: Trace, policy_dt: float, robot: Robot) -> float:
    """Return when the recorded robot first falls, or infinity. Its height counts only if the trace records one."""
    quat = trace.at_steps(ChannelName.BASE_QUAT)
    height = np.zeros(len(quat))
    if trace.has(ChannelName.BASE_POS):
        # The trace's heights count from the ground under its own start, wherever the scene puts that ground.
        position = trace.at_steps(ChannelName.BASE_POS)
        height = robot.centre_height(position, quat) + robot.ground.height(position[0])
    posture = Posture(quat, height, standing_height=height[0])
    fallen = posture.fallen if height[0] > 0 else posture.too_tilted
    return float(fallen.argmax() * policy_dt) if fallen.any() else np.inf


def _tracked_segments(trace: Trace, contract: Contract, trial: Trial) -> np.ndarray:
    """Return whether the trace itself passes each segment, on the steps on which a trial would be judged."""
    policy_dt = contract.policy_dt
    quat = trace.at_steps(ChannelName.BASE_QUAT)
    times = (np.arange(len(quat)) + 0.5) * policy_dt
    in_first_episode = np.cumsum(trace.reset) <= trace.reset[0]  # a trial starts from rest too
    undisturbed = in_first_episode | (trace.episode_step * policy_dt >= _AFTER_RESET_S)
    for push in trial.pushes:
        undisturbed &= (times < push.at) | (times > push.at + push.duration + AFTER_PUSH_S)

    linear = rotations.unrotate(quat, trace.at_steps(ChannelName.BASE_LIN_VEL))
    velocity = np.column_stack([linear[:, :2], trace.at_steps(ChannelName.BASE_ANG_VEL)[:, 2]])
    saturated = np.zeros((len(quat), 1))
    if trace.has(ChannelName.EFFORT) and contract.effort_limit:
        effort = trace.by_joint(ChannelName.EFFORT, contract.joints)
        saturated = np.abs(effort) >= _AT_LIMIT * np.array(contract.effort_limit)

    tracked = []
    for (start, end), (_, *command) in zip(trial.spans(), trial.schedule):
        steps = undisturbed & (times > start + trial.settle * (end - start)) & (times < end)
        if end - start < MIN_SEGMENT_S - 1e-9 or not steps.any():
            tracked.append(False)
            continue
        segment = Segment(
            judged_s=steps.sum() * policy_dt,
            velocity=velocity[steps].mean(axis=0),
            saturation=saturated[steps].mean(axis=0),
            action_std=0.0,
            joint_speed=0.0,
            contact_switches=0,
            at_place=False,
            at_pose=False,
        )
        tracked.append(not judge_segment(tuple(command), segment, contract.commands.stand_threshold).failures)
    return np.array(tracked)
