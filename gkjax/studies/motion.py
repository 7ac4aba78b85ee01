"""What the studies of a motion tracker share: the trial that they run, and how well many trials followed the clip."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gkjax.contract.edit import rated_speeds
from gkjax.core.errors import InvalidInput, Unsupported
from gkjax.core.findings import motion as catalogue
from gkjax.core.result import Finding
from gkjax.envs.legged.judge import OFF_CLIP, Judgement
from gkjax.envs.legged.tracking import Following
from gkjax.envs.trial import MAX_SECONDS, Outcome, Trial, steady
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.sim.actuators import scene_limits

NO_COMMAND = steady((0.0, 0.0, 0.0))
_WORTH_SAMPLING = 1.5  # times the length of a stretch; a shorter clip is played whole


def refuse_tracker(evaluator: Evaluator, command: str) -> None:
    """Refuse a motion tracker for a command that is about velocity commands."""
    if evaluator.env.reference:
        raise Unsupported(
            f"{command}: this policy tracks a clip and takes no velocity command; use gkjax run, or gkjax fragility"
        )


def clip_trial(evaluator: Evaluator, seconds: float | None, stretch_s: float | None = None) -> Trial:
    """Return a tracker's undisturbed trial, which lasts as long as the clip unless `seconds` is shorter.

    With `stretch_s`, each seed plays a stretch of that usual length from a place of its own, unless the user has chosen
    a frame or the clip is hardly longer. That is for studies which need thousands of trials.
    """
    reference = evaluator.env.reference
    assert reference
    start = evaluator.env.setup.start.frame
    whole = min(reference.seconds(start if isinstance(start, int) else None), MAX_SECONDS)
    if seconds and seconds > whole:
        evaluator.note(catalogue.CLIP_ENDS_SOONER(seconds=seconds, clip_s=whole))
    if start == "random" and not (seconds or stretch_s):
        raise InvalidInput("start.frame: with random, say how long a stretch each seed plays; add seconds=")
    length = seconds or stretch_s or whole
    if stretch_s and start is None and whole > _WORTH_SAMPLING * length:
        return Trial(seconds=length, schedule=NO_COMMAND, frame="random")
    return Trial(seconds=min(seconds or (length if start == "random" else whole), whole), schedule=NO_COMMAND)


@dataclass(frozen=True)
class JointEffort:
    """How one joint followed the clip, and how near its limits it came. A limit is None where nothing states one."""

    joint: str
    error_rad: float
    peak_torque: float  # N m
    torque_limit: float | None
    at_torque_limit: float  # the share of the time
    peak_speed: float  # rad/s
    speed_limit: float | None


@dataclass(frozen=True)
class MotionSummary:
    """How some trials followed their clip. The errors are means over the trials that finished, or over all if none did.

    Attributes:
        clip: The name of the clip's file.
        fps: The rate at which it was played.
        clip_seconds: Its whole length.
        completed: The share of the trials that finished.
        joint_error_rad: The mean absolute error of the joints.
        body_error_m: The mean distance of the bodies from the clip's, with the drift and the heading taken out.
        heading_error_rad: The mean error of the heading.
        drift_m: The distance along the ground between the base and the clip's, at the end.
        falls_at_s: The time in the clip of each fall.
        joints: Each joint's error, torque and speed.
    """

    clip: str
    fps: float
    clip_seconds: float
    completed: float
    joint_error_rad: float
    body_error_m: float
    heading_error_rad: float
    drift_m: float
    falls_at_s: list[float]
    joints: list[JointEffort]


def _followed(outcomes: Sequence[Outcome]) -> list[Following]:
    return [own for own in (Following.within(outcome.observed) for outcome in outcomes) if own]


def _joint_efforts(evaluator: Evaluator, outcomes: Sequence[Outcome]) -> list[JointEffort]:
    env = evaluator.env
    stated = env.setup.torque_limits(env.contract)
    torque_limits = np.abs(scene_limits(env.robot)[0] if stated is None else stated).min(axis=1)
    speed_limits = rated_speeds(env.contract)
    followed = _followed(outcomes)
    return [
        JointEffort(
            joint=name,
            error_rad=tables.mean([own.joint_errors[joint] for own in followed]),
            peak_torque=float(max(outcome.peak_torque[joint] for outcome in outcomes)),
            torque_limit=float(torque_limits[joint]) if np.isfinite(torque_limits[joint]) else None,
            at_torque_limit=tables.mean([outcome.saturation[joint] for outcome in outcomes]),
            peak_speed=float(max(own.peak_speed[joint] for own in followed)),
            speed_limit=speed_limits[joint] if speed_limits else None,
        )
        for joint, name in enumerate(env.robot.joint_names)
    ]


def motion_summary(evaluator: Evaluator, outcomes: Sequence[Outcome]) -> MotionSummary | None:
    """Sum up a tracker's trials. Return None for any other policy, or if every trial diverged."""
    reference = evaluator.env.reference
    sane = [outcome for outcome in outcomes if not outcome.diverged]
    if reference is None or not sane:
        return None
    finished = [outcome for outcome in sane if outcome.upright]
    followed = _followed(finished or sane)
    return MotionSummary(
        clip=reference.clip.path.name,
        fps=reference.fps,
        clip_seconds=reference.seconds(),
        completed=len(finished) / len(sane),
        joint_error_rad=tables.mean([own.mean.joint for own in followed]),
        body_error_m=tables.mean([own.body_error_m for own in followed]),
        heading_error_rad=tables.mean([own.mean.heading for own in followed]),
        drift_m=tables.mean([own.drift_m for own in followed]),
        falls_at_s=[own.to_s for own in _followed([outcome for outcome in sane if outcome.fell])],
        joints=_joint_efforts(evaluator, finished or sane),
    )


def speed_findings(summary: MotionSummary | None) -> list[Finding]:
    """Return a finding if a robot that finishes the clip moves some joint faster than its motor can."""
    joints = summary.joints if summary and summary.completed else ()
    over = [own for own in joints if own.speed_limit and own.peak_speed > own.speed_limit]
    return [catalogue.JOINT_TOO_FAST(joints=over)] if over else []


def clip_findings(outcomes: Sequence[Outcome], judgements: Sequence[Judgement]) -> list[Finding]:
    """Return a finding for each way in which robots that stayed up did not follow the clip."""
    findings = []
    for kind in OFF_CLIP:
        failed = _followed([outcome for outcome, own in zip(outcomes, judgements) if kind in own.failures])
        if failed:
            findings.append(
                catalogue.CLIP_NOT_FOLLOWED(kind=kind, first=failed[0], count=len(failed), of=len(outcomes))
            )
    return findings
