"""Everything that happened in one trial, kept only on request."""

from typing import Any, NamedTuple

import numpy as np

from gkjax.rollout.driver import Step, stack
from gkjax.rollout.runner import Runner
from gkjax.tasks.legged.outcome import Outcome
from gkjax.tasks.legged.trial import Trial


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


def record(runner: Runner, trial: Trial) -> tuple[Outcome, Trajectory]:
    dofs, dt = runner.subject.robot.dof_index, runner.contract(trial)[0].policy_dt
    rows: list[Trajectory] = []

    def keep(step: Step) -> None:
        state = step.state()
        parts: tuple[Any, ...] = (state.qpos, state.qvel, state.command, step.obs, step.action, state.target)
        effort = np.asarray(step.reading.effort)[0, 0, dofs]
        rows.append(Trajectory(np.array(len(rows) * dt), *(np.asarray(part)[0].copy() for part in parts), effort))  # type: ignore[call-arg]

    (outcome,) = runner.run([trial], "Recording", watch=keep)
    return outcome, stack(rows)
