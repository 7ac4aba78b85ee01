"""A trial as a trace file. It is marked as gkjax's own, so it can never count as a reference."""

import dataclasses
import io

import numpy as np

from gkjax.recorder.manifest import describe, write_archive
from gkjax.result import Result
from gkjax.rollout.runner import Runner
from gkjax.rollout.trajectory import record
from gkjax.tasks.legged.trial import Trial


def with_trace(result: Result, runner: Runner, trial: Trial) -> Result:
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
