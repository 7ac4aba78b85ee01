"""The largest push survived, by direction and gait phase. Every branch forks from one warmed-up walk."""

from typing import Any

import numpy as np

from gkjax.envs.trial import PUNCH_S, Push, Trial, horizontal
from gkjax.rollout.recording import record
from gkjax.rollout.search import Search, TrialLog

WARM_UP_S = 3.0
_RECOVERY_S = 2.5
_LARGEST_MPS = 4.8  # the search ends at the push that would change the whole robot's speed by this
_BISECTIONS = 6
_PERIODS_S = (0.2, 1.5)
_PERIODIC = 0.6  # correlation of the joint positions with themselves one period later
_DIRECTIONS, _PHASES = 8, 6


def gait_period(joint_pos: np.ndarray, dt: float) -> float | None:
    """The shortest lag at which `joint_pos (steps, joints)` repeats, or None if the robot has no gait."""
    motion = joint_pos - joint_pos.mean(axis=0)
    lags = np.arange(max(round(_PERIODS_S[0] / dt), 1), min(round(_PERIODS_S[1] / dt), len(motion) * 2 // 3))
    if len(lags) < 3 or motion.std() < 0.01:
        return None
    likeness = np.array([np.corrcoef(motion[lag:].ravel(), motion[:-lag].ravel())[0, 1] for lag in lags])
    middle = likeness[1:-1]
    peaks = (middle >= likeness[:-2]) & (middle >= likeness[2:]) & (middle > max(_PERIODIC, 0.9 * middle.max()))
    return round(float(lags[1:-1][peaks][0] * dt), 6) if peaks.any() else None


def _largest(template: Trial, at: float, angle: float, top: float) -> Search[tuple[float, float | None]]:
    """The largest force survived and the smallest not survived. That is None if even `top` is survived."""

    def survives(force: float) -> Search[bool]:
        (outcome,) = yield [template.model_copy(update={"pushes": (Push(at=at, force=horizontal(force, angle)),)})]
        return outcome.upright

    low, high = 0.0, top
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if (yield from survives(middle)) else (low, middle)
    return (top, None) if high == top and (yield from survives(top)) else (low, high)


def push_margins(log: TrialLog, template: Trial) -> dict[str, Any]:
    """Directions are in degrees to the left of the robot's heading, and say which way it is pushed."""
    evaluator, dt = log.evaluator, log.evaluator.env.contract.policy_dt
    _, walk = record(evaluator, template.model_copy(update={"noiseless": True, "seconds": WARM_UP_S + 2}))
    period = gait_period(walk.qpos[walk.time >= WARM_UP_S - 1][:, evaluator.env.robot.qpos_index], dt)
    times = [WARM_UP_S + round((period or 0) * phase / _PHASES / dt) * dt for phase in range(_PHASES if period else 1)]
    branch = template.model_copy(update={"noiseless": True, "seconds": round(times[-1] + _RECOVERY_S, 6)})
    top, angles = round(evaluator.env.robot.mass * _LARGEST_MPS / PUNCH_S), np.arange(_DIRECTIONS) * 360 / _DIRECTIONS
    searches = [_largest(branch, round(at, 6), np.radians(angle), top) for angle in angles for at in times]
    brackets = log.solve(searches, "Pushes by direction", fork_s=WARM_UP_S)
    directions = []
    for index, angle in enumerate(angles.tolist()):
        survived, failed = zip(*brackets[index * len(times) : (index + 1) * len(times)])
        weakest = int(np.argmin(survived))
        row = {"direction_deg": angle, "survived_n": survived[weakest], "failed_n": failed[weakest]}
        directions.append(row | {"by_phase_n": survived})
    return {
        "body": evaluator.env.robot.scene.model.body(evaluator.env.robot.trunk).name,
        "duration_s": PUNCH_S,
        "gait_period_s": period,
        "phases": len(times),
        "directions": directions,
    }
