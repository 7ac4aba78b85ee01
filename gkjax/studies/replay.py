"""`replay`: one stored trial again, natively, with its trajectory."""

import io
import math
from typing import Any, Literal

import numpy as np

from gkjax.core import rotations
from gkjax.core.errors import Unsupported
from gkjax.core.result import Finding, Result
from gkjax.envs.outcome import Outcome
from gkjax.envs.trial import Trial
from gkjax.rollout import tables
from gkjax.rollout.evaluator import Evaluator
from gkjax.rollout.recording import Trajectory, record
from gkjax.rollout.stored import StoredRow
from gkjax.sim.film import Stage, film

TRAJECTORY_SCHEMA = "gkjax/trajectory/v1"
Video = Literal["auto", "gif", "mp4", "none"]
_PLOTTED_POINTS = 1000


def _archive(evaluator: Evaluator, trajectory: Trajectory) -> bytes:
    labels = {"schema": TRAJECTORY_SCHEMA, "joint_names": evaluator.robot.joint_names}
    np.savez_compressed(stream := io.BytesIO(), **labels, **trajectory._asdict())  # type: ignore[arg-type]
    return stream.getvalue()


def thinned(series: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Few enough points to plot."""
    return {
        name: rows[:: math.ceil(len(rows) / _PLOTTED_POINTS)].astype(float).round(4) for name, rows in series.items()
    }


def add_video(
    video: Video, stage: Stage | None, qpos: Any, dt: Any, files: dict[str, bytes], findings: list[Finding]
) -> None:
    """Where none can be made, `auto` says why, and a named format is refused."""
    if video == "none":
        return
    suffix = "gif" if video == "auto" else video
    try:
        if stage is None:
            raise Unsupported("video: only the environment's own code can draw it; give video=none")
        files[f"replay.{suffix}"] = film(stage, qpos, dt, suffix)
    except Unsupported as error:
        if video != "auto":
            raise
        findings.append(Finding("NO_VIDEO", str(error).removeprefix("video: ")))


def _series(evaluator: Evaluator, trajectory: Trajectory) -> dict[str, np.ndarray]:
    robot = evaluator.robot
    pose = trajectory.qpos[:, robot.base_qpos : robot.base_qpos + 7].astype(float)
    twist = trajectory.qvel[:, robot.base_dof : robot.base_dof + 6].astype(float)
    series = {
        "time": trajectory.time,
        "position": pose[:, :3] - (0, 0, robot.floor_height),
        "velocity": np.column_stack([rotations.unrotate(pose[:, 3:], twist[:, :3])[:, :2], twist[:, 5]]),
        "command": trajectory.command,
    }
    return thinned(series)


def _difference(outcome: Outcome, stored: StoredRow) -> list[Finding]:
    """A native trial repeats bit for bit. One that ran on MJX only has to end in the same way."""
    same_path = stored.engine != "native" or math.isclose(outcome.distance_m, stored.distance_m, abs_tol=1e-6)
    if outcome.status == stored.status and same_path:
        return []
    before = f"{stored.status} after {stored.seconds:g} s and {stored.distance_m:.3f} m on {stored.engine}"
    cause = (
        "another machine or other library versions round differently"
        if stored.engine == "native"
        else "MJX's scene is lowered"
    )
    return [Finding("REPLAY_DIFFERS", f"the stored trial was {before}; {cause}")]


def run_replay(evaluator: Evaluator, number: int, trial: Trial, stored: StoredRow, video: Video) -> Result:
    outcome, trajectory = record(evaluator.native, trial)
    files, findings = {"trajectory.npz": _archive(evaluator, trajectory)}, _difference(outcome, stored)
    summary = tables.totals([outcome]) | {
        "trial": number,
        "status": outcome.status,
        "reproduced": not findings,
        "setup": trial.model_dump(exclude_defaults=True),
        "series": _series(evaluator, trajectory),
    }
    add_video(video, Stage.of(evaluator.robot), trajectory.qpos, evaluator.contract.policy_dt, files, findings)
    ending = {"upright": "stays upright for", "fell": "falls after", "diverged": "diverges after"}[outcome.status]
    text = f"Trial {number} {ending} {outcome.seconds:g} s and moves {outcome.distance_m:.2f} m"
    text += ", as stored." if summary["reproduced"] else ", unlike the stored trial."
    verdict = tables.verdict_of(outcome.fell, [outcome])
    return Result("replay", verdict, text, summary=summary | {"files": list(files)}, findings=findings, files=files)
