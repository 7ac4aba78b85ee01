"""Everything that happened in one trial, kept only on request."""

import dataclasses
import io
from typing import Any, NamedTuple

import numpy as np

from gkjax.core.result import Result
from gkjax.envs.outcome import Outcome
from gkjax.envs.trial import Trial
from gkjax.recorder.manifest import describe, write_archive
from gkjax.rollout.loop import Step, stack
from gkjax.rollout.runner import BatchRunner


class Trajectory(NamedTuple):
    """Row k holds the state that observation k was built from, and what the policy did about it.

    `qpos` and `qvel` are the scene's. `target` and `effort` are in the order of the robot's joints.
    """

    time: np.ndarray
    qpos: np.ndarray
    qvel: np.ndarray
    command: np.ndarray
    obs: np.ndarray
    action: np.ndarray
    target: np.ndarray
    effort: np.ndarray  # during the first physics step


def record(runner: BatchRunner, trial: Trial) -> tuple[Outcome, Trajectory]:
    dofs, dt = runner.subject.robot.dof_index, runner.contract(trial)[0].policy_dt
    rows: list[Trajectory] = []

    def keep(step: Step) -> None:
        state = step.state()
        parts: tuple[Any, ...] = (state.qpos, state.qvel, state.command, step.obs, step.action, state.target)
        effort = np.asarray(step.reading.effort)[0, 0, dofs]
        rows.append(Trajectory(np.array(len(rows) * dt), *(np.asarray(part)[0].copy() for part in parts), effort))  # type: ignore[call-arg]

    (outcome,) = runner.run([trial], "Recording", watch=keep)
    return outcome, stack(rows)


def with_trace(result: Result, runner: BatchRunner, trial: Trial) -> Result:
    """`result` with `trial` among its files, as trace.npz."""
    robot, (_, rows) = runner.subject.robot, record(runner, trial)
    steps = np.arange(len(rows.obs))
    arrays = {name: getattr(rows, name) for name in ("obs", "action", "command", "target", "effort")}
    arrays |= {
        "qpos": rows.qpos[:, np.append(robot.base_qpos + np.arange(7), robot.qpos_index)],
        "qvel": rows.qvel[:, np.append(robot.base_dof + np.arange(6), robot.dof_index)],
        "reset": steps == 0,
        "episode_step": steps,
    }
    manifest = describe("harness", robot.joint_names, runner.contract(trial)[0].policy_dt)
    write_archive(stream := io.BytesIO(), arrays, manifest | {"written_by_gkjax": True, "schedule": trial.schedule})
    return dataclasses.replace(result, files={**result.files, "trace.npz": stream.getvalue()})
