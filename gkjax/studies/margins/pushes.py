"""The largest push survived, by direction and gait phase. Every branch forks from one warmed-up walk."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gkjax.envs.trial import PUNCH_S, Push, Trial, horizontal
from gkjax.motion.playback import Reference
from gkjax.rollout.recording import record
from gkjax.rollout.search import Bracket, Search, TrialLog, halving, narrow

WARM_UP_S = 3.0
_ON_CLIP_S = 0.5  # for which a motion tracker runs before its push
_RECOVERY_S = 2.5
_LARGEST_MPS = 4.8  # the search ends at the push that would change the whole robot's speed by this
_BISECTIONS = 6
_PERIODS_S = (0.2, 1.5)
_PERIODIC = 0.6  # correlation of the joint positions with themselves one period later
_DIRECTIONS = 8
_PHASES = 6


@dataclass(frozen=True)
class PushDirection:
    """The push that the robot takes in one direction, at the weakest phase of its gait."""

    direction_deg: float  # to the left of the robot's heading; it says which way the robot is pushed
    survived_n: float
    failed_n: float | None  # None if it survives the largest that was tried
    by_phase_n: tuple[float, ...]


@dataclass(frozen=True)
class PushMargins:
    """The pushes that the robot takes, from every side."""

    body: str
    duration_s: float
    gait_period_s: float | None
    phases: int
    directions: list[PushDirection]


def gait_period(joint_pos: np.ndarray, dt: float) -> float | None:
    """Return the shortest lag at which `joint_pos (steps, joints)` repeats, or None if the robot has no gait."""
    motion = joint_pos - joint_pos.mean(axis=0)
    lags = np.arange(max(round(_PERIODS_S[0] / dt), 1), min(round(_PERIODS_S[1] / dt), len(motion) * 2 // 3))
    if len(lags) < 3 or motion.std() < 0.01:
        return None
    likeness = np.array([np.corrcoef(motion[lag:].ravel(), motion[:-lag].ravel())[0, 1] for lag in lags])
    middle = likeness[1:-1]
    peaks = (middle >= likeness[:-2]) & (middle >= likeness[2:]) & (middle > max(_PERIODIC, 0.9 * middle.max()))
    return round(float(lags[1:-1][peaks][0] * dt), 6) if peaks.any() else None


def _largest(template: Trial, at: float, angle: float, top: float) -> Search[tuple[float, float | None]]:
    """Find the largest force survived and the smallest not survived. That is None if even `top` is survived."""

    def survives(forces: Sequence[float]) -> Search[Sequence[bool]]:
        outcomes = yield [template.but(pushes=(Push(at=at, force=horizontal(force, angle)),)) for force in forces]
        return [outcome.upright for outcome in outcomes]

    found = yield from narrow(Bracket(0.0, top), survives, halving(_BISECTIONS))
    if found.high == top and all((yield from survives([top]))):
        return top, None
    return found


def _gait_phases(log: TrialLog, template: Trial) -> tuple[float | None, list[tuple[Trial, float]]]:
    """Return the gait's period, and a trial with the time of a push for each of its phases."""
    robot = log.evaluator.env.robot
    dt = log.evaluator.env.contract.policy_dt
    _, walk = record(log.evaluator, template.but(noiseless=True, seconds=WARM_UP_S + 2))
    period = gait_period(walk.qpos[walk.time >= WARM_UP_S - 1][:, robot.qpos_index], dt)
    times = [WARM_UP_S + round((period or 0) * phase / _PHASES / dt) * dt for phase in range(_PHASES if period else 1)]
    branch = template.but(noiseless=True, seconds=round(times[-1] + _RECOVERY_S, 6))
    return period, [(branch, round(at, 6)) for at in times]


def _clip_moments(reference: Reference, template: Trial) -> list[tuple[Trial, float]]:
    """Return a trial with the time of a push for each of some moments that are spread over a clip."""
    latest = max(reference.last - (_ON_CLIP_S + _RECOVERY_S) * reference.fps, reference.first)
    frames = np.unique(np.linspace(reference.first, latest, _PHASES).astype(int)).tolist()
    branch = template.but(noiseless=True, seconds=_ON_CLIP_S + _RECOVERY_S)
    return [(branch.but(frame=frame), _ON_CLIP_S) for frame in frames]


def push_margins(log: TrialLog, template: Trial) -> PushMargins:
    """Find the largest push that the robot survives while it does `template`."""
    robot = log.evaluator.env.robot
    reference = log.evaluator.env.reference
    period, times = (None, _clip_moments(reference, template)) if reference else _gait_phases(log, template)
    top = round(robot.mass * _LARGEST_MPS / PUNCH_S)
    angles = np.arange(_DIRECTIONS) * 360 / _DIRECTIONS
    searches = [_largest(branch, at, np.radians(angle), top) for angle in angles for branch, at in times]
    brackets = log.solve(searches, "Pushes by direction", fork_s=times[0][1])
    directions = []
    for index, angle in enumerate(angles.tolist()):
        survived, failed = zip(*brackets[index * len(times) : (index + 1) * len(times)])
        weakest = int(np.argmin(survived))
        directions.append(PushDirection(angle, survived[weakest], failed[weakest], survived))
    return PushMargins(robot.scene.model.body(robot.trunk).name, PUNCH_S, period, len(times), directions)
