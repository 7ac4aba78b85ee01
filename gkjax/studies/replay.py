"""`replay`: one stored trial of a study again, with its trajectory."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gkjax.core import rotations
from gkjax.core.findings.simulation import REPLAY_DIFFERS
from gkjax.core.result import NOT_STORED, STORED_IF_SET, STORED_INLINE, Finding, Study
from gkjax.envs.trial import Outcome, Trial
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.recording import (
    Trajectory,
    Video,
    compressed_archive,
    make_video,
    record,
    reference_findings,
    thinned,
)
from gkjax.rollout.stored import StoredRow
from gkjax.sim.ground import Ground
from gkjax.sim.robot import Robot

TRAJECTORY_SCHEMA = "gkjax/trajectory/v1"


@dataclass(frozen=True)
class BaseSeries:
    """The base over time, thinned out for a plot."""

    time: np.ndarray
    position: np.ndarray  # (points, 3) m, with z above the ground
    velocity: np.ndarray  # (points, 3) vx, vy, wz
    command: np.ndarray


@dataclass(frozen=True)
class ClipSeries:
    """A motion tracker's clip at the times of a `BaseSeries`, and how far the robot's joints are from it in rad."""

    position: np.ndarray  # (points, 3) m, of the clip's base
    mean_error: np.ndarray
    largest_error: np.ndarray


@dataclass(frozen=True)
class TrialReplay:
    """What replaying a trial showed."""

    totals: tables.Totals = field(metadata=STORED_INLINE)
    trial: int
    status: str
    reproduced: bool
    setup: dict[str, Any]  # the row's `setup`
    series: BaseSeries
    files: list[str]
    seconds: float = field(metadata=NOT_STORED)
    distance_m: float = field(metadata=NOT_STORED)
    beside_clip: ClipSeries | None = field(default=None, metadata=STORED_IF_SET)


def _beside_clip(robot: Robot, trajectory: Trajectory, ghost: np.ndarray) -> ClipSeries:
    position = ghost[:, robot.base_qpos : robot.base_qpos + 3].copy()
    position[:, 2] -= robot.ground.height(position)
    errors = np.abs(trajectory.qpos - ghost)[:, robot.qpos_index]
    return ClipSeries(**thinned({"position": position, "mean_error": errors.mean(1), "largest_error": errors.max(1)}))


def _series(robot: Robot, ground: Ground, trajectory: Trajectory) -> BaseSeries:
    pose = trajectory.qpos[:, robot.base_qpos : robot.base_qpos + 7].astype(float)
    twist = trajectory.qvel[:, robot.base_dof : robot.base_dof + 6].astype(float)
    position = pose[:, :3].copy()
    position[:, 2] -= ground.height(position)
    velocity = np.column_stack([rotations.unrotate(pose[:, 3:], twist[:, :3])[:, :2], twist[:, 5]])
    series = {"time": trajectory.time, "position": position, "velocity": velocity, "command": trajectory.command}
    return BaseSeries(**thinned(series))


def _difference(outcome: Outcome, stored: StoredRow) -> list[Finding]:
    """On the engine that ran it, a trial repeats exactly. On another, it only has to end in the same way."""
    same_path = math.isclose(outcome.distance_m, stored.distance_m, abs_tol=1e-6)
    if outcome.status == stored.status and (same_path or stored.engine != outcome.engine):
        return []
    return [REPLAY_DIFFERS(**dict(stored))]


def run_replay(evaluator: Evaluator, number: int, trial: Trial, stored: StoredRow, video: Video) -> Study[TrialReplay]:
    """Run row `number` of a study again, and compare it with what was `stored`."""
    robot = evaluator.env.robot
    outcome, trajectory = record(evaluator, trial, exact=False)
    differences = _difference(outcome, stored)
    arrays = {"schema": TRAJECTORY_SCHEMA, "joint_names": robot.joint_names, **trajectory._asdict()}
    ghost = evaluator.env.ghost(trial, len(trajectory.time))
    if ghost is not None:
        arrays["reference_qpos"] = ghost
    stage = evaluator.env.stage(trial)
    film, film_findings = make_video(video, stage, trajectory.qpos, evaluator.env.contract.policy_dt, ghost)
    files = {"trajectory.npz": compressed_archive(arrays), **film}
    summary = TrialReplay(
        totals=tables.Totals.of([outcome]),
        trial=number,
        status=outcome.status,
        reproduced=not differences,
        setup=trial.model_dump(exclude_defaults=True),
        series=_series(robot, evaluator.env.ground(trial), trajectory),
        files=list(files),
        seconds=outcome.seconds,
        distance_m=outcome.distance_m,
        beside_clip=None if ghost is None else _beside_clip(robot, trajectory, ghost),
    )
    findings = [*differences, *reference_findings(evaluator, outcome), *film_findings]
    return Study("replay", tables.verdict_of(outcome.fell, [outcome]), summary, findings=findings, files=files)
